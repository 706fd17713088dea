//! Finding a session's actor, and keeping it for as long as it is used.

use super::{Disposed, Events, Reload, Session, State};
use crate::actors::submission::Submissions;
use crate::actors::supervisor::{Handle, Registry};
use crate::base::error::Result;
use crate::domain::event::Event;
use crate::domain::fold::activity::SignOfLife;
use crate::host::Host;
use crate::host::index::Index;
use crate::store::Store;
use crate::store::folds::Folds;
use std::ops::Deref;
use std::path::PathBuf;
use std::rc::Rc;

pub type Sessions = Registry<Session>;

pub struct Deps {
    pub host: Rc<Host>,
    pub index: Rc<Index>,
    pub store: Rc<Store>,
    pub folds: Folds,
    pub submissions: Rc<Submissions>,
    /// The real path of `DSH_HOME`.
    pub home: PathBuf,
}

/// A session that is in use. Its actor is not stopped while one of these exists.
pub struct Lease {
    sessions: Rc<Sessions>,
    session: Rc<Handle<Session>>,
}

impl Lease {
    pub(super) fn deps(&self) -> &Deps {
        self.sessions.deps()
    }
}

impl Deref for Lease {
    type Target = Handle<Session>;

    fn deref(&self) -> &Handle<Session> {
        &self.session
    }
}

impl Clone for Lease {
    fn clone(&self) -> Self {
        self.sessions.lease(&self.session)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.session.leases.update(|count| count - 1);
    }
}

impl Sessions {
    pub(super) fn lease(self: &Rc<Self>, session: &Rc<Handle<Session>>) -> Lease {
        session.leases.update(|count| count + 1);
        session.idle_since.set(None);
        Lease {
            sessions: self.clone(),
            session: session.clone(),
        }
    }

    /// Finds the session's actor or starts it, without waiting for it to load.
    pub fn summon(self: &Rc<Self>, id: &str) -> Lease {
        let start = || self.start(id.into(), State::default());
        self.lease(&self.get(id).unwrap_or_else(start))
    }

    /// The session, loaded. This never wakes it in dsh.
    pub async fn open(self: &Rc<Self>, id: &str) -> Result<Lease> {
        let session = self.summon(id);
        if session.refresh_if_elsewhere() || !session.is_current.get() {
            session.retry_if_due();
            Box::pin(session.sync()).await?;
        }
        Ok(session)
    }

    /// Creates a session in dsh, unless an earlier try has.
    pub async fn make(
        self: &Rc<Self>,
        id: &crate::base::Id,
        cwd: &std::path::Path,
        preset: &str,
        in_workspace: bool,
    ) -> Result<Lease> {
        match self.open(id).await {
            Err(error) if error.code == crate::base::error::Code::NotFound => {}
            found => return found,
        }
        self.deps()
            .host
            .create_session(id, cwd, preset, in_workspace)
            .await?;
        self.open(id).await
    }

    pub fn take_events(&self, id: &str, events: Vec<Event>) {
        if let Some(session) = self.get(id) {
            session.tell(Events(events));
        }
    }

    /// It wakes nobody, and so needs no message.
    pub fn hear(&self, id: &str, sign: &SignOfLife) {
        if let Some(session) = self.get(id) {
            session.log.borrow_mut().fold.hear(sign);
        }
    }

    /// dsh has dropped the session from its memory.
    pub fn disposed(&self, id: &str) {
        if let Some(session) = self.get(id) {
            session.tell(Disposed);
        }
    }

    /// Has a session read its log again, and tell its jobs what that says.
    pub fn reload(self: &Rc<Self>, id: &str) {
        self.summon(id).tell(Reload);
    }

    pub(in crate::actors) fn wake_waiters_of(&self, id: &str) {
        if let Some(session) = self.get(id) {
            session.wake_waiters();
        }
    }
}
