//! Everything that a caller or the operator can do, each thing behind the policy.
//!
//! Tools and resources are handed a [`Call`] and nothing else. What it gives back are read-only
//! views, so they have no way to reach a session, a job or dsh that has not been past the policy.

mod answer;
pub mod auth;
mod bridge;
mod call;
mod changes;
pub mod clients;
mod create;
mod download;
mod drive;
mod history;
mod images;
mod inbound;
mod interaction;
mod jobs;
pub mod logs;
pub mod metrics;
pub mod operator;
pub mod panel;
mod prune;
mod read;
mod run;
mod search;
pub mod settings;
pub mod setup;
pub mod status;
mod submit;
pub mod tokens;
mod upkeep;
mod views;
mod wait;

pub use crate::actors::changes::{BACKLOG, Change};
pub use crate::actors::gateway;
pub use answer::Waiting;
pub use bridge::{Class, classify};
pub use call::{Call, Who};
pub use create::NewSession;
pub use images::Attachment;
pub use jobs::AnswerPage;
pub use prune::Pruned;
pub use run::Wanted;
pub use submit::Task;
pub use views::{JobView, SessionState, SessionView};
pub use wait::Permit;

use crate::actors::approval::Approvals;
use crate::actors::changes::Changes;
use crate::actors::gateway::Admission;
use crate::actors::session::Sessions;
use crate::actors::submission::Submissions;
use crate::actors::supervisor::Observed;
use crate::base::home::Home;
use crate::base::now_ms;
use crate::domain::config::{Config, Derived};
use crate::domain::confinement::Boundaries;
use crate::host::Host;
use crate::host::index::Index;
use crate::store::Store;
use crate::store::history::History;
use auth::Tokens;
use clients::Clients;
use metrics::Metrics;
use settings::Settings;
use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::time::Duration;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// dsh gives its plugins about two seconds to stop.
const SHUTDOWN_DEADLINE: Duration = Duration::from_millis(700);

/// What the service stands on. The server makes these.
pub struct Parts {
    pub home: Home,
    pub host: Rc<Host>,
    pub index: Rc<Index>,
    pub store: Rc<Store>,
    pub sessions: Rc<Sessions>,
    pub submissions: Rc<Submissions>,
    pub approvals: Rc<Approvals>,
    pub folders: crate::actors::folder::Folders,
    /// Where the settings are published for the actors.
    pub config: tokio::sync::watch::Sender<Option<Rc<Config>>>,
    pub admission: Admission,
    pub changes: Rc<Changes>,
    pub metrics: Rc<Metrics>,
    /// Fires when shutdown begins.
    pub closing: CancellationToken,
}

pub struct Service {
    parts: Parts,
    started_at: i64,
    settings: Settings,
    boundaries: Derived<Boundaries>,
    history: History,
    tokens: Tokens,
    clients: Clients,
    waits: wait::Waits,
    creations: create::Creations,
    /// How many calls and events there have been.
    uses: Cell<u64>,
    /// It is started after the service, to which it leads.
    gateway: OnceCell<Rc<dyn Observed>>,
}

impl Service {
    pub fn new(parts: Parts) -> Rc<Self> {
        Rc::new(Self {
            started_at: now_ms(),
            settings: Settings::default(),
            boundaries: Derived::default(),
            history: History::new(&parts.home),
            tokens: Tokens::new(parts.store.clone()),
            clients: Clients::new(parts.store.clone()),
            waits: Default::default(),
            creations: Default::default(),
            uses: Cell::default(),
            gateway: OnceCell::new(),
            parts,
        })
    }

    /// Tells the service of what is above it.
    pub fn connect(&self, gateway: Rc<dyn Observed>, interfaces: Box<dyn settings::Interfaces>) {
        self.gateway.get_or_init(|| gateway);
        self.settings.connect(interfaces);
    }

    pub fn config(&self) -> Rc<Config> {
        self.settings.config()
    }

    pub fn home(&self) -> &Home {
        &self.parts.home
    }

    pub fn clients(&self) -> &Clients {
        &self.clients
    }

    pub fn changes(&self) -> &Changes {
        &self.parts.changes
    }

    pub fn closing(&self) -> &CancellationToken {
        &self.parts.closing
    }

    /// The chores of one second, counted from the start.
    pub async fn keep_house(&self, second: u64) {
        self.parts.metrics.sample(self.job_counts());
        self.follow_settings().await;
        self.retry_listener().await;
        self.watch_tokens();
        self.tokens.record_revocations().await;
        if second.is_multiple_of(30) {
            self.clients.sweep();
        }
        if second.is_multiple_of(3600) {
            let ttl = self.config().session_ttl_ms;
            if self.parts.store.prune(now_ms(), ttl).await.is_ok() {
                self.parts.submissions.forget_settled();
            }
        }
    }

    /// Refuses new calls, denies what is held, ends the waits, and commits.
    pub async fn stop(&self) {
        self.parts.closing.cancel();
        self.parts.approvals.deny_all();
        let _ = timeout(SHUTDOWN_DEADLINE, self.parts.admission.close()).await;
        self.clients.sweep();
        let _ = timeout(SHUTDOWN_DEADLINE, self.parts.store.checkpoint()).await;
    }
}
