//! Everything that a caller can do, each thing behind the policy.
//!
//! Tools and resources are handed a [`Call`] and nothing else. Its app is private to this module, so they have no way
//! to reach a session, a job or dsh that has not been past [`Call::decide`].

mod answer;
pub mod auth;
mod bridge;
pub mod clients;
mod create;
mod download;
mod drive;
mod history;
mod images;
pub mod interaction;
pub mod metrics;
mod read;
pub mod settings;
pub mod setup;
mod submit;
mod wait;

pub use answer::Waiting;
pub use bridge::{Class, classify};
pub use create::{Creations, NewSession};
pub use images::Attachment;
pub use read::Ticket;
pub use submit::Task;
pub use wait::Waits;

use crate::actors::gateway::Who;
use crate::actors::session::Session;
use crate::base::error::{Code, Error, Result};
use crate::domain::config::Config;
use crate::domain::policy::{Action, Caller, Rights, Rules, SESSION_PREFIX, Standing};
use crate::server::app::App;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

pub struct Call {
    app: Rc<App>,
    caller: Arc<Caller>,
    /// Fires when the caller cancels or disconnects.
    cancel: CancellationToken,
    /// The caller holds a token, which may be revoked.
    is_bearer: bool,
    waited: Cell<Duration>,
    /// What the call acted on, for the audit log. Never a prompt.
    target: RefCell<Vec<String>>,
    changes_state: Cell<bool>,
}

impl Call {
    pub async fn begin(app: Rc<App>, who: Who, cancel: CancellationToken) -> Result<Self> {
        let is_bearer = matches!(who, Who::Bearer(_));
        let caller = match who {
            Who::Bearer(caller) | Who::Trusted(caller) => caller,
            Who::Session(id) => Arc::new(Box::pin(session_caller(&app, &id)).await?),
        };
        let (waited, target, changes_state) = Default::default();
        Ok(Self {
            app,
            caller,
            cancel,
            is_bearer,
            waited,
            target,
            changes_state,
        })
    }

    pub fn caller_name(&self) -> &crate::base::Id {
        &self.caller.name
    }

    /// Counts the call, and audits it if it changed something or was refused. `took` includes its waits.
    pub fn record(&self, action: &'static str, error: Option<&Error>, took: Duration) {
        let took = took.saturating_sub(self.waited.get());
        let outcome = error.map_or("ok", |error| error.code.into());
        self.app.metrics.count_call(action, outcome, took);
        if self.changes_state.get()
            || error.is_some_and(|error| matches!(error.code, Code::Forbidden | Code::Denied))
        {
            let target = self.target.borrow().join(" ");
            tracing::info!(caller = %self.caller.name, action, target, outcome, "call");
            self.app
                .store
                .audit(&self.caller.name, action, &target, outcome);
        }
    }

    /// Marks the call for the audit log, as acting on `target`.
    fn acts_on(&self, target: &str) {
        self.changes_state.set(true);
        let mut known = self.target.borrow_mut();
        if !known.iter().any(|known| known == target) {
            known.push(crate::base::text::head(target, 200).to_owned());
        }
    }

    fn rules<T>(&self, ask: impl FnOnce(Rules) -> T) -> T {
        let config = self.config();
        ask(Rules {
            home: &self.app.home.dsh,
            models: config.model_allowlist(),
            max_depth: config.max_delegation_depth,
        })
    }

    fn decide(&self, action: Action) -> Result<()> {
        self.rules(|rules| rules.decide(&self.caller, action))
    }

    pub fn config(&self) -> Rc<Config> {
        self.app.config()
    }

    pub fn allows_model(&self, provider: &str, model: &str) -> bool {
        self.rules(|rules| rules.allows(provider, model))
    }

    pub fn rights(&self) -> &Rights {
        &self.caller.rights
    }

    pub fn is_native(&self) -> bool {
        !self.caller.lineage().is_empty()
    }

    /// The given session, or else the calling one.
    pub fn session_or_own(&self, given: Option<String>) -> Result<String> {
        let missing = || {
            Code::InvalidArgument
                .error("sessionId is required")
                .hint("Only dsh's own sessions may leave it out.")
        };
        given
            .or_else(|| self.caller.lineage().first().map(ToString::to_string))
            .ok_or_else(missing)
    }
}

/// A session as a caller. It is as deep as the deepest of what it is working for: its creation, the jobs of its open
/// turn, and those of the sessions that it is a subagent of.
async fn session_caller(app: &Rc<App>, id: &str) -> Result<Caller> {
    let mut session = Session::open(app, id).await?;
    session.sync().await?;
    let rights = Rights::of_session(&session.target());
    let (mut lineage, mut depth) = (Vec::new(), 0);
    loop {
        depth = depth.max(
            app.store
                .creation_of(&session.id)?
                .map_or(0, |creation| creation.depth),
        );
        let in_turn = session
            .fold()
            .turn
            .as_ref()
            .map(|turn| turn.jobs.clone())
            .unwrap_or_default();
        for job in in_turn.iter().chain(session.fold().running()) {
            depth = depth.max(app.job(job)?.map_or(0, |job| job.depth));
        }
        lineage.push(session.id.clone());
        let master = session
            .header()
            .master()
            .filter(|master| !lineage.contains(master))
            .cloned();
        let Some(master) = master else { break };
        session = Session::open(app, &master).await?;
    }
    Ok(Caller {
        name: format!("{SESSION_PREFIX}{id}").into(),
        rights,
        standing: Standing::Session { lineage, depth },
    })
}
