//! Everything that one running server has. It lives on one thread, with every actor.

use crate::actors::approval::{Approval, Outcome};
use crate::actors::changes::Changes;
use crate::actors::gateway::{Door, Gateway};
use crate::actors::session::Session;
use crate::actors::submission::Submission;
use crate::actors::supervisor::{Roster, Snapshot};
use crate::base::home::Home;
use crate::base::rpc::Peer;
use crate::base::{NAME, VERSION, now_ms};
use crate::domain::config::Config;
use crate::domain::job::Ledger;
use crate::domain::policy::{Rights, SESSION_PREFIX};
use crate::host::Host;
use crate::host::catalog::Catalog;
use crate::host::index::Index;
use crate::service::auth::Tokens;
use crate::service::clients::Clients;
use crate::service::metrics::Metrics;
use crate::service::settings::Settings;
use crate::service::{Creations, Waits};
use crate::store::Store;
use crate::store::history::History;
use serde_json::{Value, json};
use std::rc::Rc;
use std::time::Duration;
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;

/// dsh gives its plugins about two seconds to stop.
const SHUTDOWN_DEADLINE: Duration = Duration::from_millis(700);

pub struct App {
    pub home: Home,
    pub started_at: i64,
    pub settings: Settings,
    pub host: Host,
    pub catalog: Catalog,
    pub index: Index,
    pub store: Store,
    pub history: History,
    pub ledger: Ledger,
    pub tokens: Tokens,
    pub door: Door,
    pub gateways: Roster<Gateway>,
    pub sessions: Roster<Session>,
    pub submissions: Roster<Submission>,
    pub approvals: Roster<Approval>,
    pub waits: Waits,
    pub creations: Creations,
    pub dispatcher: crate::tools::dispatch::Dispatcher,
    pub clients: Clients,
    pub changes: Changes,
    pub metrics: Metrics,
    /// Pulses when a job or an approval changes, for the panel.
    pub activity: watch::Sender<()>,
    /// Keeps additions to settled jobs in order.
    pub amending: Mutex<()>,
    /// Fires when shutdown begins.
    pub closing: CancellationToken,
}

impl App {
    /// Opens the store, starts the actors, and sets about recovering unfinished jobs.
    pub fn start(home: Home, host: Peer) -> anyhow::Result<Rc<Self>> {
        let app = Rc::new(Self {
            store: Store::open(&home)?,
            history: History::new(&home),
            home,
            started_at: now_ms(),
            host: Host::new(host),
            settings: Settings::default(),
            catalog: Catalog::default(),
            index: Index::default(),
            ledger: Ledger::default(),
            tokens: Tokens::default(),
            door: Door::default(),
            gateways: Roster::default(),
            sessions: Roster::default(),
            submissions: Roster::default(),
            approvals: Roster::default(),
            waits: Waits::default(),
            creations: Creations::default(),
            dispatcher: Default::default(),
            clients: Clients::default(),
            changes: Changes::default(),
            metrics: Metrics::default(),
            activity: watch::Sender::new(()),
            amending: Mutex::default(),
            closing: CancellationToken::new(),
        });
        app.gateways.supervise(&app);
        app.sessions.supervise(&app);
        app.submissions.supervise(&app);
        app.approvals.supervise(&app);
        app.gateways.start(&app, "gateway".into(), ());
        app.store
            .unfinished_jobs()?
            .into_iter()
            .for_each(|job| Submission::restore(&app, job));
        Ok(app)
    }

    /// Refuses new calls, denies what is held, ends the waits, and commits.
    pub async fn stop(&self) {
        self.closing.cancel();
        self.approvals
            .all()
            .iter()
            .for_each(|approval| Approval::deny(self, approval, Outcome::Failed));
        let _ = tokio::time::timeout(SHUTDOWN_DEADLINE, self.door.close()).await;
        self.clients.sweep(self);
        let _ = tokio::time::timeout(SHUTDOWN_DEADLINE, self.store.flush()).await;
    }

    pub fn config(&self) -> Rc<Config> {
        self.settings.config()
    }

    /// Wakes those who wait on a session, after a change to one of its jobs or approvals.
    pub fn touch(&self, session: &str) {
        self.activity.send_replace(());
        self.sessions
            .get(session)
            .inspect(|session| session.pulse());
    }

    /// The present rights of the caller with this name, unless it has none any more.
    pub async fn rights_of(self: &Rc<Self>, name: &str) -> Option<Rights> {
        match name.strip_prefix(SESSION_PREFIX) {
            Some(session) => Some(Rights::of_session(
                &Session::open(self, session).await.ok()?.target(),
            )),
            None => self.tokens.rights_of(self, name),
        }
    }

    /// Each supervisor, with up to `children` of its children.
    pub fn supervisors(&self, children: usize) -> [Snapshot; 4] {
        [
            self.gateways.snapshot(children),
            self.sessions.snapshot(children),
            self.submissions.snapshot(children),
            self.approvals.snapshot(children),
        ]
    }

    /// What `dsh_status`, `rice status` and the panel show.
    pub fn status(&self) -> Value {
        let (config, endpoint) = (self.config(), self.settings.endpoint());
        let (connections, subscriptions) = self.clients.counts();
        json!({
            "name": NAME,
            "version": VERSION,
            "pid": std::process::id(),
            "listening": endpoint.is_some(),
            "httpEnabled": config.http,
            "endpoint": endpoint,
            "startedAt": self.started_at,
            "uptimeMs": now_ms() - self.started_at,
            "problems": self.settings.problems(),
            "config": config.public(),
            "stats": {
                "connections": connections,
                "subscriptions": subscriptions,
                "selfTools": crate::tools::native(&config).len(),
                "jobs": crate::service::metrics::JobCounts::of(self),
                "waitingForAnswer": self.approvals.count(),
                "openCalls": self.door.open_calls(),
                "openWaits": self.waits.count(),
                "hostCalls": self.host.calls.get(),
                "openHostCalls": self.host.open_calls(),
                "hostEvents": self.host.events.get(),
                "actors": self.supervisors(0),
            },
        })
    }
}
