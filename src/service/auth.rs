//! From a bearer token to a caller. Other processes change the tokens, so our copy of them is never old.

use crate::base::Id;
use crate::base::secret::digest;
use crate::domain::policy::{Caller, Rights, Standing};
use crate::server::app::App;
use crate::store::tokens;
use std::cell::{Cell, Ref, RefCell};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

const MAX_AGE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Tokens {
    by_digest: RefCell<HashMap<String, Arc<Caller>>>,
    read_at: Cell<Option<Instant>>,
    /// The names under which local commands have proved their right.
    local_names: RefCell<HashSet<Id>>,
}

impl Tokens {
    pub fn forget(&self) {
        self.read_at.take();
    }

    /// A store that cannot be read admits no token.
    fn current(&self, app: &App) -> Ref<'_, HashMap<String, Arc<Caller>>> {
        if self
            .read_at
            .get()
            .is_none_or(|read_at| read_at.elapsed() > MAX_AGE)
        {
            let stored = tokens::list(app.store.token_db())
                .unwrap_or_default()
                .into_iter();
            let stored = stored.map(|token| {
                (
                    token.digest,
                    Caller {
                        name: token.name,
                        rights: token.rights,
                        standing: Standing::Token,
                    },
                )
            });
            let config = app.config();
            let configured = (!config.auth_token.is_empty())
                .then(|| (digest(&config.auth_token), Caller::trusted("config")));
            self.by_digest.replace(
                stored
                    .chain(configured)
                    .map(|(digest, caller)| (digest, Arc::new(caller)))
                    .collect(),
            );
            self.read_at.set(Some(Instant::now()));
        }
        self.by_digest.borrow()
    }

    pub fn caller(&self, app: &App, token: &str) -> Option<Arc<Caller>> {
        let digest = digest(token);
        let known = self.current(app).get(&digest).cloned();
        // A token is often used the moment that it is made.
        known.or_else(|| {
            self.forget();
            self.current(app).get(&digest).cloned()
        })
    }

    /// Whether a token still gives `caller` the rights that it had.
    pub fn upholds(&self, app: &App, caller: &Caller) -> bool {
        self.current(app).values().any(|known| **known == *caller)
    }

    pub fn admit_local(&self, name: &Id) {
        self.local_names.borrow_mut().insert(name.clone());
    }

    pub fn rights_of(&self, app: &App, name: &str) -> Option<Rights> {
        let of_token = self
            .current(app)
            .values()
            .find(|caller| *caller.name == *name)
            .map(|caller| caller.rights.clone());
        let is_trusted =
            ["local", "operator"].contains(&name) || self.local_names.borrow().contains(name);
        of_token.or(is_trusted.then_some(Rights::FULL))
    }
}
