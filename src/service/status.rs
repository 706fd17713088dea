//! What `dsh_status`, `rice status` and the panel show of the server.

use super::clients::Connection;
use super::metrics::JobCounts;
use super::{Call, Service};
use crate::actors::supervisor::Observed;
use crate::base::{Id, NAME, VERSION, now_ms};
use crate::domain::config::PublicConfig;
use crate::domain::fold::work::Status as JobStatus;
use crate::domain::policy::Rights;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub use crate::actors::supervisor::Snapshot;

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "Status", optional_fields))]
pub struct ServerStatus {
    pub name: String,
    pub version: String,
    pub pid: u32,
    pub listening: bool,
    pub http_enabled: bool,
    pub endpoint: Option<String>,
    pub started_at: i64,
    pub uptime_ms: i64,
    /// What is wrong with the settings as written.
    pub problems: Vec<String>,
    /// The one of `problems` that keeps the port from being opened.
    pub listener_problem: Option<String>,
    pub stats: Stats,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Stats {
    pub connections: usize,
    pub subscriptions: usize,
    pub self_tools: usize,
    pub jobs: JobCounts,
    pub waiting_for_answer: usize,
    pub open_calls: usize,
    pub open_waits: usize,
    pub host_calls: u64,
    pub open_host_calls: usize,
    pub host_events: u64,
    pub actors: Vec<Snapshot>,
}

/// The server, as one caller sees it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    #[serde(flatten)]
    pub server: ServerStatus,
    pub config: PublicConfig,
    pub caller: CallerStatus,
    pub connections: Vec<Connection>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CallerStatus {
    pub name: Id,
    pub rights: Rights,
}

impl Service {
    pub(super) fn job_counts(&self) -> JobCounts {
        let mut counts = JobCounts::default();
        for job in self.parts.submissions.all() {
            match job.status() {
                JobStatus::Pending => counts.pending += 1,
                JobStatus::Running => counts.running += 1,
                JobStatus::Parked => counts.parked += 1,
                _ => {}
            }
        }
        counts
    }

    /// Each supervisor, with up to `children` of its children.
    pub(super) fn supervisors(&self, children: usize) -> Vec<Snapshot> {
        let parts = &self.parts;
        let others: [&dyn Observed; 4] = [
            &*parts.sessions,
            &*parts.submissions,
            &*parts.approvals,
            &parts.folders,
        ];
        let gateway = self.gateway.get().map(|gateway| &**gateway);
        let all = gateway.into_iter().chain(others);
        all.map(|registry| registry.snapshot(children)).collect()
    }

    pub(super) fn stats(&self) -> Stats {
        let parts = &self.parts;
        let (connections, subscriptions) = self.clients.counts();
        Stats {
            connections,
            subscriptions,
            self_tools: self.settings.native_tools(),
            jobs: self.job_counts(),
            waiting_for_answer: parts.approvals.count(),
            open_calls: parts.admission.open_calls(),
            open_waits: self.waits.count(),
            host_calls: parts.host.calls(),
            open_host_calls: parts.host.open_calls(),
            host_events: parts.metrics.events(),
            actors: self.supervisors(0),
        }
    }

    pub(super) fn status(&self) -> ServerStatus {
        let endpoint = self.settings.endpoint();
        ServerStatus {
            name: NAME.into(),
            version: VERSION.into(),
            pid: std::process::id(),
            listening: endpoint.is_some(),
            http_enabled: self.config().http,
            endpoint,
            started_at: self.started_at,
            uptime_ms: (now_ms() - self.started_at).max(0),
            problems: self.settings.problems(),
            listener_problem: self.settings.listener_problem(),
            stats: self.stats(),
        }
    }

    /// Everything that is counted, in the OpenMetrics text format.
    pub fn metrics(&self) -> String {
        let submissions = self.parts.submissions.all();
        let unfinished: Vec<_> = submissions.iter().map(|each| each.job()).collect();
        self.parts.metrics.encode(&self.stats(), &unfinished)
    }
}

impl Call {
    /// Other callers' connections are for those with full access.
    pub fn status(&self) -> Status {
        let is_shown = |caller: &str| self.rights().is_full() || *caller == *self.caller.name;
        Status {
            server: self.service.status(),
            config: self.config().public(),
            caller: CallerStatus {
                name: self.caller.name.clone(),
                rights: self.rights().clone(),
            },
            connections: self.service.clients.describe(is_shown),
        }
    }
}
