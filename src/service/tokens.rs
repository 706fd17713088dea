//! The operator's changes to tokens.

use super::Service;
use super::operator::Operator;
use crate::base::error::{Code, Result};
use crate::domain::policy::Sandbox;
use crate::store::tokens::{self, Scope, Token};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct TokenChange {
    pub name: String,
    pub permission: Option<Sandbox>,
    #[serde(default)]
    pub roots: Vec<String>,
    #[serde(default)]
    pub metrics: bool,
}

impl Service {
    pub(super) fn list_tokens(&self) -> Result<Vec<Token>> {
        let mut stored = self.parts.store.tokens()?;
        stored.retain(|token| !self.tokens.is_revoked(&token.digest));
        Ok(stored)
    }
}

impl Operator<'_> {
    async fn named_scope(&self, change: TokenChange) -> Result<(String, Scope)> {
        let name = change.name.trim().to_owned();
        self.call.acts_on(&name);
        let resolve = move || Scope::new(change.permission, &change.roots, change.metrics);
        Ok((name, tokio::task::spawn_blocking(resolve).await??))
    }

    fn token_named(&self, name: &str) -> Result<Token> {
        let mut known = self.service().list_tokens()?.into_iter();
        let token = known.find(|token| *token.name == *name);
        token.ok_or_else(|| tokens::unknown(name))
    }

    fn tokens_changed(&self) {
        self.service().tokens.forget();
        self.service().watch_tokens();
        self.service().changes().stir();
    }

    /// Returns the token itself, which is kept nowhere.
    pub async fn create_token(&self, change: TokenChange) -> Result<String> {
        let (name, scope) = self.named_scope(change).await?;
        self.call.explains(scope.to_string());
        let token = tokens::mint();
        let secret = token.clone();
        let store = &self.call.parts().store;
        let inserted = store.commit(move |db| tokens::insert(db, &name, &secret, &scope));
        inserted.await?;
        self.tokens_changed();
        Ok(token)
    }

    pub async fn limit_token(&self, change: TokenChange) -> Result<()> {
        let (name, scope) = self.named_scope(change).await?;
        let old = self.token_named(&name)?.scope;
        if old.metrics || scope.metrics {
            let error = Code::InvalidArgument.error("a token for /metrics has no limits to change");
            return Err(error.hint("Revoke it, and make another."));
        }
        self.call.explains(format!("{old} -> {scope}"));
        // The credential that is about to end must be one that we know.
        self.service().watch_tokens();
        let store = &self.call.parts().store;
        let limited = store.commit(move |db| tokens::limit(db, &name, &scope.rights));
        limited.await?;
        self.tokens_changed();
        Ok(())
    }

    /// It applies at once. Returns whether it is on disk; if not, it is written when there is room.
    pub async fn revoke_token(&self, name: &str) -> Result<bool> {
        let name = name.trim();
        self.call.acts_on(name);
        let token = self.token_named(name)?;
        self.call.explains(token.scope.to_string());
        let service = self.service();
        service.tokens.revoke(token.digest);
        self.tokens_changed();
        Ok(service.tokens.record_revocations().await)
    }
}
