//! One call: who makes it, what the policy says to it, and its line in the audit log.

use super::{Parts, Service};
use crate::actors::session::{Guard, Lease};
use crate::base::error::{Code, Error, Result};
use crate::base::{Id, text};
use crate::domain::config::Config;
use crate::domain::confinement::{Confinement, Sent};
use crate::domain::fold::Opener;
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
    /// What it changed, for the same.
    detail: RefCell<String>,
}

/// Why a call was refused, without any URL that the error quotes, which may hold a password.
fn reason(refusal: &Error) -> String {
    let parts = refusal.error.split('"');
    let parts = parts.map(|part| {
        if part.contains("://") {
            "(a URL)"
        } else {
            part
        }
    });
    parts.collect::<Vec<_>>().join("\"")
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
            detail: RefCell::default(),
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
        let refusal = error.filter(|error| matches!(error.code, Code::Forbidden | Code::Denied));
        if refusal.is_some() || !targets.is_empty() {
            let caller = &self.caller.name;
            let target = targets.join(" ");
            tracing::info!(%caller, action, target, outcome, "call");
            let detail = refusal.map_or_else(|| self.detail.take(), reason);
            let columns = [caller, action, &target, outcome, &detail];
            self.parts().store.audit_in_detail(columns);
        }
    }

    /// Says in the audit log what the call changes. Never a secret.
    pub(super) fn explains(&self, detail: String) {
        self.detail.replace(detail);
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
        self.service.settings.admit(&action)?;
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

    /// See [`Caller::key`].
    pub fn caller_key(&self) -> Id {
        self.caller.key()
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
    /// the jobs of its open turn, whatever set off a turn that no prompt opened, and the same of the
    /// sessions that it is a subagent of. It works for the token that they do.
    async fn session_caller(&self, id: &str) -> Result<Caller> {
        let parts = &self.parts;
        let mut session = parts.sessions.open(id).await?;
        session.sync().await?;
        let rights = Rights::of_session(&session.target().await);
        let mut lineage = Vec::new();
        let mut depth = 0;
        let mut token = None;
        let mut driver = None;
        loop {
            let creation = parts.store.creation_of(&session.id)?;
            depth = depth.max(creation.map_or(0, |creation| creation.depth));
            let confinement = self.confinements().get(&session.id)?;
            for cause in self.causes(&session, confinement.as_ref())? {
                depth = depth.max(cause.depth);
                token = token.or(cause.token);
            }
            driver = driver.or(confinement.as_ref().map(Confinement::as_driver));
            lineage.push(session.id.clone());
            let master = session.header().master().cloned();
            let Some(master) = master.filter(|master| !lineage.contains(master)) else {
                break;
            };
            session = parts.sessions.open(&master).await?;
        }
        let driver = driver.filter(|_| !rights.is_full()).unwrap_or_default();
        Ok(Caller {
            name: format!("{SESSION_PREFIX}{id}").into(),
            rights,
            standing: Standing::Session {
                lineage,
                depth,
                token,
                driver,
            },
        })
    }

    /// Where the work that a session is doing came from.
    fn causes(&self, session: &Lease, confinement: Option<&Confinement>) -> Result<Vec<Sent>> {
        let fold = session.fold();
        let mut causes = Vec::new();
        let in_turn = fold.turn.iter().flat_map(|turn| &turn.jobs);
        for id in in_turn.chain(fold.running()) {
            causes.extend(self.parts.submissions.job(id)?.map(|job| Sent {
                depth: job.depth,
                token: job.token.clone(),
            }));
        }
        let opener = fold.turn.as_ref().map(|turn| &turn.opener);
        if !matches!(opener, Some(Opener::Prompt(Some(_)))) {
            causes.extend(confinement.map(|confinement| confinement.last.clone()));
        }
        Ok(causes)
    }
}
