//! `request_list`: finding jobs, and adding them up.

use super::Tool;
use super::lists::{DEFAULT_LIMIT, folder_filter};
use super::paging::{self, More, page};
use crate::base::error::Result;
use crate::base::{Id, now_ms};
use crate::domain::config::Toolset;
use crate::domain::fold::work::Status;
use crate::service::Call;
use crate::store::search::{Filter, Found, Grouping, Listed, Totals, Wanted};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::cmp::Reverse;
use std::path::PathBuf;

pub const MOST: usize = 200;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequestList {
    pub session_id: Option<String>,
    pub status: Option<Status>,
    pub ok: Option<bool>,
    pub caller: Option<String>,
    /// This folder or below
    pub cwd: Option<String>,
    /// Epoch ms
    pub since: Option<i64>,
    pub until: Option<i64>,
    /// Part of the task or id
    pub text: Option<String>,
    /// Totals instead
    pub totals_by: Option<Grouping>,
    #[schemars(range(min = 1, max = MOST))]
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

/// It has `requests`, or else `totals` and `groups`.
#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Requests {
    pub requests: Option<Vec<RequestRow>>,
    pub totals: Option<Totals>,
    pub groups: Option<Vec<Group>>,
    #[serde(flatten)]
    pub more: More,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestRow {
    pub request_id: Id,
    pub session_id: Id,
    pub status: Status,
    pub ok: Option<bool>,
    pub caller: Id,
    pub cwd: PathBuf,
    pub created_at: i64,
    /// From when it was accepted.
    pub duration_ms: Option<i64>,
    pub tokens: Option<u64>,
    /// The start of it.
    pub task: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Group {
    pub key: String,
    #[serde(flatten)]
    pub totals: Totals,
}

impl RequestRow {
    fn of(
        Listed {
            job, ok, tokens, ..
        }: &Listed,
    ) -> Self {
        let until = match job.status() {
            // No log says when dsh stopped.
            Status::Interrupted => None,
            status if status.is_active() => Some(now_ms()),
            _ => job.settled_at(),
        };
        Self {
            request_id: job.id.clone(),
            session_id: job.session.clone(),
            status: job.status(),
            ok: *ok,
            caller: job.caller.clone(),
            cwd: job.cwd.clone(),
            created_at: job.created_at,
            duration_ms: until.map(|until| (until - job.created_at).max(0)),
            tokens: *tokens,
            task: job.state.preview.clone(),
        }
    }
}

/// The two halves of the tool, which commands also run on the store itself while rice is down.
impl RequestList {
    pub async fn query(&self) -> Result<(Filter, Wanted)> {
        let filter = Filter {
            session: self.session_id.as_deref().map(|id| id.trim().into()),
            status: self.status,
            caller: self.caller.clone(),
            folder: folder_filter(self.cwd.as_deref()).await?,
            since: self.since,
            // Strict-mode clients fill a number that they do not mean with 0.
            until: self.until.filter(|until| *until > 0),
            text: self.text.clone(),
            ok: self.ok,
            ..Filter::default()
        };
        let wanted = match self.totals_by {
            Some(grouping) => Wanted::Totals(grouping),
            None => Wanted::Jobs {
                before: paging::cursor(self.cursor.as_deref())?.unwrap_or(i64::MAX),
                limit: self.limit.unwrap_or(DEFAULT_LIMIT) + 1,
            },
        };
        Ok((filter, wanted))
    }

    pub fn show(&self, found: Found) -> Result<Requests> {
        match found {
            Found::Jobs(jobs) => {
                let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
                let rows = paging::fit(jobs.iter().take(limit).map(RequestRow::of));
                let last = jobs[..rows.len()]
                    .last()
                    .filter(|_| rows.len() < jobs.len());
                let more = More::at(last.map(|listed| listed.position));
                Ok(Requests {
                    requests: Some(rows),
                    totals: None,
                    groups: None,
                    more,
                })
            }
            Found::Totals(groups) => {
                let mut all = Totals::default();
                let mut groups: Vec<_> = groups
                    .into_iter()
                    .map(|(key, totals)| Group { key, totals })
                    .collect();
                for group in &groups {
                    all += group.totals;
                }
                match self.totals_by {
                    Some(Grouping::Day) => groups.reverse(),
                    _ => groups.sort_by_key(|group| Reverse(group.totals.usage.total_tokens)),
                }
                let limit = self.limit.unwrap_or(MOST);
                let (groups, more) = page(&groups, self.cursor.as_deref(), limit, Clone::clone)?;
                Ok(Requests {
                    requests: None,
                    totals: Some(all),
                    groups: Some(groups),
                    more,
                })
            }
        }
    }
}

impl Tool for RequestList {
    const NAME: &'static str = "request_list";
    const ABOUT: &'static str = "List or total jobs, newest first. Finds a lost requestId.";
    const TOOLSET: Toolset = Toolset::Core;

    type Output = Requests;

    async fn run(self, call: &Call) -> Result<Requests> {
        let (filter, wanted) = self.query().await?;
        self.show(call.search_jobs(filter, wanted).await?)
    }
}
