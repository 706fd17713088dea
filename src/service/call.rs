//! One call: who makes it, what the policy says to it, and its line in the audit log.

use super::{Parts, Service};
use crate::actors::session::Guard;
use crate::base::error::{Code, Error, Result};
use crate::base::{Id, text};
use crate::domain::config::Config;
use crate::domain::policy::{Action, Caller, Rights, Rules, SESSION_PREFIX, Standing};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub enum Who {
    /// Holds a token, which may be revoked while the call waits.
    Bearer(Arc<Caller>),
    /// Proved its right some other way.
    Trusted(Arc<Caller>),
    Session(Id),
}

pub struct Call {
    pub(super) service: Rc<Service>,
    pub(super) caller: Arc<Caller>,
    /// Fires when the caller cancels or disconnects.
    pub(super) cancel: CancellationToken,
    /// The caller holds a token, which may be revoked.
    pub(super) is_bearer: bool,
    pub(super) waited: Cell<Duration>,
    /// What the call acted on, for the audit log. Never a prompt.
    targets: RefCell<Vec<String>>,
}

impl Call {
    pub async fn begin(service: Rc<Service>, who: Who, cancel: CancellationToken) -> Result<Self> {
        let is_bearer = matches!(who, Who::Bearer(_));
        let caller = match who {
            Who::Bearer(caller) | Who::Trusted(caller) => caller,
            Who::Session(id) => Arc::new(Box::pin(service.session_caller(&id)).await?),
        };
        Ok(Self {
            service,
            caller,
            cancel,
            is_bearer,
            waited: Cell::default(),
            targets: RefCell::default(),
        })
    }

    pub(super) fn parts(&self) -> &Parts {
        &self.service.parts
    }

    /// Counts the call, and audits it if it changed something or was refused. `took` includes its
    /// waits.
    pub fn record(&self, action: &'static str, error: Option<&Error>, took: Duration) {
        let outcome = error.map_or("ok", |error| error.code.into());
        let took = took.saturating_sub(self.waited.get());
        self.parts().metrics.count_call(action, outcome, took);
        let targets = self.targets.borrow();
        let is_refused =
            error.is_some_and(|error| matches!(error.code, Code::Forbidden | Code::Denied));
        if is_refused || !targets.is_empty() {
            let caller = &self.caller.name;
            let target = targets.join(" ");
            tracing::info!(%caller, action, target, outcome, "call");
            self.parts().store.audit(caller, action, &target, outcome);
        }
    }

    /// Marks the call for the audit log, as acting on `target`.
    pub(super) fn acts_on(&self, target: &str) {
        let mut targets = self.targets.borrow_mut();
        if targets.iter().all(|known| known != target) {
            targets.push(text::head(target, 200).to_owned());
        }
    }

    fn rules<T>(&self, ask: impl FnOnce(Rules) -> T) -> T {
        let config = self.config();
        ask(Rules {
            home: &self.parts().home.dsh,
            models: config.model_allowlist(),
            max_depth: config.max_delegation_depth,
        })
    }

    pub(super) fn decide(&self, action: Action) -> Result<()> {
        self.rules(|rules| rules.decide(&self.caller, action))
    }

    /// What a session judges this call's commands by, when their turn comes.
    pub(super) fn guard(&self) -> Guard {
        Guard(self.rights().clone())
    }

    pub fn config(&self) -> Rc<Config> {
        self.service.config()
    }

    pub fn allows_model(&self, provider: &str, model: &str) -> bool {
        self.rules(|rules| rules.allows(provider, model))
    }

    pub fn caller_name(&self) -> &Id {
        &self.caller.name
    }

    pub fn rights(&self) -> &Rights {
        &self.caller.rights
    }

    pub fn is_native(&self) -> bool {
        !self.caller.lineage().is_empty()
    }

    /// The given session, or else the calling one.
    pub fn session_or_own(&self, given: Option<String>) -> Result<String> {
        let own = || self.caller.lineage().first().map(ToString::to_string);
        given.or_else(own).ok_or_else(|| {
            Code::InvalidArgument
                .error("sessionId is required")
                .hint("Only dsh's own sessions may leave it out.")
        })
    }
}

impl Service {
    /// A session as a caller. It is as deep as the deepest of what it is working for: its creation,
    /// the jobs of its open turn, and those of the sessions that it is a subagent of.
    async fn session_caller(&self, id: &str) -> Result<Caller> {
        let parts = &self.parts;
        let mut session = parts.sessions.open(id).await?;
        session.sync().await?;
        let rights = Rights::of_session(&session.target().await);
        let mut lineage = Vec::new();
        let mut depth = 0;
        loop {
            let creation = parts.store.creation_of(&session.id)?;
            depth = depth.max(creation.map_or(0, |creation| creation.depth));
            {
                let fold = session.fold();
                let in_turn = fold.turn.iter().flat_map(|turn| &turn.jobs);
                for job in in_turn.chain(fold.running()) {
                    depth = depth.max(parts.submissions.job(job)?.map_or(0, |job| job.depth));
                }
            }
            lineage.push(session.id.clone());
            let master = session.header().master().cloned();
            let Some(master) = master.filter(|master| !lineage.contains(master)) else {
                break;
            };
            session = parts.sessions.open(&master).await?;
        }
        Ok(Caller {
            name: format!("{SESSION_PREFIX}{id}").into(),
            rights,
            standing: Standing::Session { lineage, depth },
        })
    }
}
