//! From a bearer token to a caller. Other processes change the tokens, so our copy of them is
//! never old.

mod confine;
mod refusals;
mod revocation;

use super::Service;
use crate::base::Id;
use crate::base::error::Result;
use crate::base::secret::digest;
use crate::domain::policy::{Caller, Rights, SESSION_PREFIX, Standing};
use crate::store::Store;
use refusals::Refusals;
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

const MAX_AGE: Duration = Duration::from_millis(250);
/// The name of the `authToken` setting as a caller, and its id: it is one token, whatever its value.
const CONFIGURED: &str = "config";

/// A token with one set of rights.
#[derive(Clone)]
struct Credential {
    caller: Arc<Caller>,
    /// Fires when the token is revoked, or its rights change.
    ended: CancellationToken,
}

pub(super) struct Tokens {
    store: Rc<Store>,
    by_digest: RefCell<HashMap<String, Credential>>,
    read_at: Cell<Option<Instant>>,
    /// The jobs from before this start have been checked against the tokens.
    is_reconciled: Cell<bool>,
    /// The digests of tokens that were revoked while the store could not be written.
    revoked: RefCell<HashSet<String>>,
    /// The names under which local commands have proved their right.
    local_names: RefCell<HashSet<Id>>,
    refusals: Refusals,
}

impl Tokens {
    pub(super) fn new(store: Rc<Store>) -> Self {
        Self {
            store,
            by_digest: RefCell::default(),
            read_at: Cell::default(),
            is_reconciled: Cell::default(),
            revoked: RefCell::default(),
            local_names: RefCell::default(),
            refusals: Refusals::default(),
        }
    }

    pub(super) fn forget(&self) {
        self.read_at.take();
    }

    /// Ends a token now, whether or not the store can be written.
    pub(super) fn revoke(&self, digest: String) {
        self.revoked.borrow_mut().insert(digest);
        self.forget();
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

    fn find(&self, is_it: impl Fn(&Arc<Caller>) -> bool) -> Option<Credential> {
        let credentials = self.by_digest.borrow();
        credentials
            .values()
            .find(|credential| is_it(&credential.caller))
            .cloned()
    }
}

impl Service {
    /// Reads the tokens if our copy is old, and ends what the changed ones had started.
    fn refresh_tokens(&self) -> Result<()> {
        let tokens = &self.tokens;
        let is_fresh = |at: Instant| at.elapsed() <= MAX_AGE;
        if tokens.read_at.get().is_some_and(is_fresh) {
            return Ok(());
        }
        let stored = self.list_tokens()?.into_iter();
        let mut callers: Vec<_> = stored.map(|token| (token.caller(), token.digest)).collect();
        let configured = &self.config().auth_token;
        if !configured.is_empty() {
            let caller = Caller {
                standing: Standing::Token(CONFIGURED.into()),
                ..Caller::trusted(CONFIGURED)
            };
            callers.push((caller, digest(configured)));
        }

        let mut former = tokens.by_digest.take();
        for (caller, digest) in callers {
            let is_same = |credential: &Credential| *credential.caller == caller;
            let kept = former.get(&digest).is_some_and(is_same);
            let credential = kept.then(|| former.remove(&digest)).flatten();
            let credential = credential.unwrap_or_else(|| Credential {
                caller: Arc::new(caller),
                ended: CancellationToken::new(),
            });
            tokens.by_digest.borrow_mut().insert(digest, credential);
        }
        tokens.read_at.set(Some(Instant::now()));
        self.end_credentials(former.into_values().collect());
        Ok(())
    }

    /// Acts on any change to the tokens. While the store cannot be read, what it said last stands.
    pub(super) fn watch_tokens(&self) {
        let _ = self.refresh_tokens();
        self.tokens.refusals.report(&self.parts.store);
    }

    /// An error means that the store cannot be read, so that nobody knows.
    pub fn bearer(&self, token: &str) -> Result<Option<Arc<Caller>>> {
        let digest = digest(token);
        let find = || -> Result<_> {
            self.refresh_tokens()?;
            let credentials = self.tokens.by_digest.borrow();
            Ok(credentials
                .get(&digest)
                .map(|credential| credential.caller.clone()))
        };
        if let Some(caller) = find()? {
            return Ok(Some(caller));
        }
        // A token is often used the moment that it is made.
        self.tokens.forget();
        find()
    }

    /// Fires, or has fired, when the token that gave `caller` no longer gives the same rights.
    pub fn end_of(&self, caller: &Caller) -> CancellationToken {
        let _ = self.refresh_tokens();
        let credential = self.tokens.find(|known| std::ptr::eq(&**known, caller));
        credential
            .map(|credential| credential.ended)
            .unwrap_or_else(|| {
                let ended = CancellationToken::new();
                ended.cancel();
                ended
            })
    }

    /// Whether a token still gives `caller` the rights that it had.
    pub fn upholds(&self, caller: &Caller) -> bool {
        !self.end_of(caller).is_cancelled()
    }

    pub fn admit_local(&self, name: &Id) {
        self.tokens.local_names.borrow_mut().insert(name.clone());
    }

    /// The present rights of the caller with this [`Caller::key`], unless it has none any more.
    pub(super) async fn rights_of(&self, key: &str) -> Option<Rights> {
        if let Some(session) = key.strip_prefix(SESSION_PREFIX) {
            let session = self.parts.sessions.open(session).await.ok()?;
            return Some(Rights::of_session(&session.target().await));
        }
        let _ = self.refresh_tokens();
        if let Some(credential) = self.tokens.find(|caller| *caller.key() == *key) {
            return Some(credential.caller.rights.clone());
        }
        let is_local = self.tokens.local_names.borrow().contains(key);
        (is_local || ["local", "operator"].contains(&key)).then_some(Rights::FULL)
    }
}
