//! From a bearer token to a caller. Other processes change the tokens, so our copy of them is
//! never old.

use super::Service;
use crate::base::Id;
use crate::base::error::Result;
use crate::base::secret::digest;
use crate::domain::policy::{Caller, Rights, SESSION_PREFIX, Standing};
use crate::store::Store;
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

const MAX_AGE: Duration = Duration::from_millis(250);

pub(super) struct Tokens {
    store: Rc<Store>,
    by_digest: RefCell<HashMap<String, Arc<Caller>>>,
    read_at: Cell<Option<Instant>>,
    /// The digests of tokens that were revoked while the store could not be written.
    revoked: RefCell<HashSet<String>>,
    /// The names under which local commands have proved their right.
    local_names: RefCell<HashSet<Id>>,
}

impl Tokens {
    pub(super) fn new(store: Rc<Store>) -> Self {
        Self {
            store,
            by_digest: RefCell::default(),
            read_at: Cell::default(),
            revoked: RefCell::default(),
            local_names: RefCell::default(),
        }
    }

    pub(super) fn forget(&self) {
        self.read_at.take();
    }

    /// Ends a token now, whether or not the store can be written.
    pub(super) fn revoke(&self, digest: String) {
        self.by_digest.borrow_mut().remove(&digest);
        self.revoked.borrow_mut().insert(digest);
    }

    pub(super) fn is_revoked(&self, digest: &str) -> bool {
        self.revoked.borrow().contains(digest)
    }

    /// Returns whether every revocation is on disk.
    pub(super) async fn record_revocations(&self) -> bool {
        let unrecorded = self.revoked.borrow().clone();
        for digest in unrecorded {
            if self.store.delete_token(digest.clone()).await.is_ok() {
                self.revoked.borrow_mut().remove(&digest);
            }
        }
        self.revoked.borrow().is_empty()
    }
}

impl Service {
    fn refresh_tokens(&self) -> Result<()> {
        let tokens = &self.tokens;
        if tokens
            .read_at
            .get()
            .is_some_and(|at| at.elapsed() <= MAX_AGE)
        {
            return Ok(());
        }
        let mut callers = HashMap::new();
        for token in self.list_tokens()? {
            let caller = Caller {
                name: token.name,
                rights: token.rights,
                standing: Standing::Token,
            };
            callers.insert(token.digest, Arc::new(caller));
        }
        let configured = &self.config().auth_token;
        if !configured.is_empty() {
            callers.insert(digest(configured), Arc::new(Caller::trusted("config")));
        }
        tokens.by_digest.replace(callers);
        tokens.read_at.set(Some(Instant::now()));
        Ok(())
    }

    /// An error means that the store cannot be read, so that nobody knows.
    pub fn bearer(&self, token: &str) -> Result<Option<Arc<Caller>>> {
        let digest = digest(token);
        let find = || -> Result<_> {
            self.refresh_tokens()?;
            Ok(self.tokens.by_digest.borrow().get(&digest).cloned())
        };
        if let Some(caller) = find()? {
            return Ok(Some(caller));
        }
        // A token is often used the moment that it is made.
        self.tokens.forget();
        find()
    }

    /// While the store cannot be read, what it said last stands.
    fn find_token(&self, is_it: impl Fn(&Caller) -> bool) -> Option<Arc<Caller>> {
        let _ = self.refresh_tokens();
        let callers = self.tokens.by_digest.borrow();
        callers.values().find(|caller| is_it(caller)).cloned()
    }

    /// Whether a token still gives `caller` the rights that it had.
    pub fn upholds(&self, caller: &Caller) -> bool {
        self.find_token(|known| known == caller).is_some()
    }

    pub fn admit_local(&self, name: &Id) {
        self.tokens.local_names.borrow_mut().insert(name.clone());
    }

    /// The present rights of the caller with this name, unless it has none any more.
    pub(super) async fn rights_of(&self, name: &str) -> Option<Rights> {
        if let Some(session) = name.strip_prefix(SESSION_PREFIX) {
            let session = self.parts.sessions.open(session).await.ok()?;
            return Some(Rights::of_session(&session.target().await));
        }
        if let Some(token) = self.find_token(|caller| *caller.name == *name) {
            return Some(token.rights.clone());
        }
        let is_local = self.tokens.local_names.borrow().contains(name);
        (is_local || ["local", "operator"].contains(&name)).then_some(Rights::FULL)
    }
}
