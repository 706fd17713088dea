//! What the panel's feed shows. Each section is bounded, so an update stays small however much is
//! on record.

mod job;
pub mod markdown;

pub use job::WantedJob;
#[cfg(test)]
pub use job::WholeJob;

use super::clients::Connection;
use super::metrics::Sample;
use super::operator::Operator;
use super::status::{ServerStatus, Snapshot};
use crate::base::error::Result;
use crate::base::home::expand_tilde;
use crate::base::{Id, paths, text};
use crate::domain::approval::Subject;
use crate::domain::changes;
use crate::domain::config::{Config, PublicConfig};
use crate::domain::fold::work::Status;
use crate::domain::job::Job;
use crate::host::index::Row;
use crate::store::search::{self, Filter, Found};
use crate::store::tokens::Token;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;
use std::collections::HashSet;

const CHILDREN: usize = 12;
const JOBS: usize = 25;
const TITLE_CHARS: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Only {
    /// For the badge.
    Waiting,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Wanted {
    pub only: Option<Only>,
    /// The page of jobs to keep current.
    pub status: Option<Status>,
    pub ok: Option<bool>,
    /// Part of a job's task or id, or of its session's title or id.
    pub text: Option<String>,
    pub caller: Option<String>,
    pub folder: Option<String>,
    pub cursor: Option<i64>,
    /// The time of the last sample that the page has.
    #[serde(skip)]
    pub samples_after: i64,
}

#[skip_serializing_none]
#[derive(Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "Update", optional_fields))]
pub struct Live {
    pub status: Option<ServerStatus>,
    pub actors: Option<Vec<Snapshot>>,
    /// Only the ids: the rest may be large, and is asked for once.
    pub waiting: Vec<WaitingId>,
    pub jobs: Option<JobPage>,
    pub clients: Option<Vec<Connection>>,
    #[cfg_attr(test, ts(type = "Record<string, any>", optional))]
    pub config: Option<PublicConfig>,
    #[cfg_attr(test, ts(type = "Record<string, Field>", optional))]
    pub fields: Option<&'static Map<String, Value>>,
    pub tokens: Option<Vec<Token>>,
    pub samples: Option<Vec<Sample>>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct WaitingId {
    id: Id,
    held: bool,
}

/// Newest first, with the cursor of the page after it.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct JobPage {
    rows: Vec<JobRow>,
    next: Option<i64>,
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "Job", optional_fields))]
pub struct JobRow {
    request_id: Id,
    session_id: Id,
    title: Option<String>,
    status: Status,
    caller: Id,
    created_at: i64,
    settled_at: Option<i64>,
    task: String,
    /// It waits for an approval or an answer.
    waits: bool,
    ok: Option<bool>,
    holds_changes: bool,
}

/// The plan, if this is the review of one.
pub fn plan(subject: &Subject) -> Option<Vec<markdown::Node>> {
    let Subject::Questions(questions) = subject else {
        return None;
    };
    let [review] = &questions[..] else {
        return None;
    };
    let is_plan = review.rest.get("intent")?["kind"] == "plan-review";
    let text = review.rest.get("detail")?.as_str()?;
    is_plan.then(|| markdown::parse(text))
}

impl Operator<'_> {
    pub async fn live(&self, wanted: &Wanted) -> Live {
        let service = self.service();
        let approvals = service.parts.approvals.matching(|_| true);
        let waiting = approvals.iter().map(|held| WaitingId {
            id: held.id.clone(),
            held: held.approval.owner.is_some(),
        });
        let waiting = waiting.collect();
        if wanted.only == Some(Only::Waiting) {
            return Live {
                waiting,
                ..Live::default()
            };
        }
        let jobs = self.job_page(wanted).await.ok();
        let samples = service.parts.metrics.samples_after(wanted.samples_after);
        Live {
            status: Some(service.status()),
            actors: Some(service.supervisors(CHILDREN)),
            waiting,
            jobs,
            clients: Some(service.clients.describe(|_| true)),
            config: Some(service.config().public()),
            fields: Some(Config::fields()),
            tokens: service.list_tokens().ok(),
            samples: Some(samples).filter(|samples| !samples.is_empty()),
        }
    }

    /// Has dsh list its sessions, once, for the titles of those that are only on disk.
    pub async fn list_sessions(&self) -> Result<()> {
        self.call.sessions(|_| false, |_| ()).await
    }

    async fn job_page(&self, wanted: &Wanted) -> Result<JobPage> {
        let folder = match &wanted.folder {
            Some(folder) => Some(paths::real_or_same(expand_tilde(folder)).await),
            None => None,
        };
        let sessions_with_text = match &wanted.text {
            Some(text) => self.sessions_named(&text.to_lowercase()).await?,
            None => HashSet::new(),
        };
        let filter = Filter {
            status: wanted.status,
            ok: wanted.ok,
            text: wanted.text.clone(),
            sessions_with_text,
            caller_part: wanted.caller.clone(),
            folder,
            ..Filter::default()
        };
        let page = search::Wanted::Jobs {
            before: wanted.cursor.unwrap_or(i64::MAX),
            limit: JOBS + 1,
        };
        let Found::Jobs(jobs) = self.call.search_jobs(filter, page).await? else {
            unreachable!("jobs were asked for")
        };
        let shown = jobs.iter().take(JOBS);
        Ok(JobPage {
            rows: shown
                .map(|listed| self.job_row(&listed.job, listed.ok))
                .collect(),
            next: jobs.get(JOBS).map(|listed| listed.position + 1),
        })
    }

    /// The sessions whose id starts with `part` or whose title has it in any case.
    async fn sessions_named(&self, part: &str) -> Result<HashSet<Id>> {
        let is_named = |row: &Row| {
            let title = row.traits.title.as_deref().unwrap_or_default();
            row.header.id.starts_with(part) || title.to_lowercase().contains(part)
        };
        let ids = |rows: &[&Row]| rows.iter().map(|row| row.header.id.clone()).collect();
        self.call.sessions(is_named, ids).await
    }

    fn job_row(&self, job: &Job, ok: Option<bool>) -> JobRow {
        let session = self.call.parts().index.known(&job.session);
        let title = session.as_ref().and_then(|row| row.traits.title.as_ref());
        let approvals = &self.call.parts().approvals;
        let raised = approvals.matching(|held| held.approval.job.as_ref() == Some(&job.id));
        let changed = job.state.changes.as_ref();
        let changed = changed.filter(|changes| changes.files > 0 && job.status().is_settled());
        JobRow {
            request_id: job.id.clone(),
            session_id: job.session.clone(),
            title: title.map(|title| text::head(title, TITLE_CHARS).to_owned()),
            status: job.status(),
            caller: job.caller.clone(),
            created_at: job.created_at,
            settled_at: job.settled_at(),
            task: job.state.preview.clone(),
            waits: !raised.is_empty(),
            ok,
            holds_changes: changed.is_some_and(|changes| changes.state == changes::State::Held),
        }
    }
}
