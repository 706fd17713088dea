//! The operator's changes to tokens.

use super::Service;
use super::operator::Operator;
use crate::base::error::Result;
use crate::domain::policy::{Rights, Sandbox};
use crate::store::tokens::{self, Token};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct TokenChange {
    pub name: String,
    pub permission: Option<Sandbox>,
    #[serde(default)]
    pub roots: Vec<String>,
}

impl Service {
    pub(super) fn list_tokens(&self) -> Result<Vec<Token>> {
        let mut stored = self.parts.store.tokens()?;
        stored.retain(|token| !self.tokens.is_revoked(&token.digest));
        Ok(stored)
    }
}

impl Operator<'_> {
    async fn named_rights(&self, change: TokenChange) -> Result<(String, Rights)> {
        let name = change.name.trim().to_owned();
        self.call.acts_on(&name);
        let resolve = move || tokens::rights(change.permission, &change.roots);
        Ok((name, tokio::task::spawn_blocking(resolve).await??))
    }

    fn tokens_changed(&self) {
        self.service().tokens.forget();
        self.service().changes().stir();
    }

    /// Returns the token itself, which is kept nowhere.
    pub async fn create_token(&self, change: TokenChange) -> Result<String> {
        let (name, rights) = self.named_rights(change).await?;
        let token = tokens::mint();
        let secret = token.clone();
        let store = &self.call.parts().store;
        let inserted = store.commit(move |db| tokens::insert(db, &name, &secret, &rights));
        inserted.await?;
        self.tokens_changed();
        Ok(token)
    }

    pub async fn limit_token(&self, change: TokenChange) -> Result<()> {
        let (name, rights) = self.named_rights(change).await?;
        let store = &self.call.parts().store;
        let limited = store.commit(move |db| tokens::limit(db, &name, &rights));
        limited.await?;
        self.tokens_changed();
        Ok(())
    }

    /// It applies at once. Returns whether it is on disk; if not, it is written when there is room.
    pub async fn revoke_token(&self, name: &str) -> Result<bool> {
        let name = name.trim();
        self.call.acts_on(name);
        let service = self.service();
        let mut known = service.list_tokens()?.into_iter();
        let token = known.find(|token| *token.name == *name);
        let token = token.ok_or_else(|| tokens::unknown(name))?;
        service.tokens.revoke(token.digest);
        self.tokens_changed();
        Ok(service.tokens.record_revocations().await)
    }
}
