//! `session_poll`: one wait over many jobs or many sessions.

mod fit;
pub mod jobs;
mod sessions;

use super::Tool;
use super::result::Shown;
use crate::base::Id;
use crate::base::error::{Code, Result};
use crate::base::limits::{POLL_IDS, WAIT_MS};
use crate::domain::config::{Detail, Toolset};
use crate::service::Call;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Until {
    Change,
    Any,
    All,
}

impl Until {
    /// `done` says for each thing polled whether it has come to rest.
    fn is_met(
        self,
        mut done: impl Iterator<Item = bool>,
        has_changed: impl FnOnce() -> bool,
    ) -> bool {
        match self {
            Self::Change => has_changed(),
            Self::Any => done.any(|done| done),
            Self::All => done.all(|done| done),
        }
    }
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Poll {
    #[schemars(length(max = POLL_IDS))]
    pub request_ids: Option<Vec<String>>,
    /// Instead of requestIds
    #[schemars(length(max = POLL_IDS))]
    pub session_ids: Option<Vec<String>>,
    /// any or all: until settled or idle. Default: any for requests, change for sessions
    pub until: Option<Until>,
    /// Default: 25 s for requests, 0 for sessions
    #[schemars(range(max = WAIT_MS))]
    pub wait_ms: Option<u64>,
    /// How much of each session's last message
    pub detail: Option<Detail>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Polled {
    Jobs(jobs::Polled<Shown>),
    Sessions(sessions::Polled),
}

impl Tool for Poll {
    const NAME: &'static str = "session_poll";
    const ABOUT: &'static str = "Wait for up to 200 jobs or sessions. Settled jobs carry their result. Returns early with \
                                 pendingApprovals or pendingQuestions that you can answer.";
    const TOOLSET: Toolset = Toolset::Jobs;

    type Output = Polled;

    async fn run(self, call: &Call) -> Result<Polled> {
        match (self.request_ids, self.session_ids) {
            (Some(ids), None) => {
                let ms = self.wait_ms.unwrap_or(call.config().default_wait_ms);
                let until = self.until.unwrap_or(Until::Any);
                jobs::poll(call, &ids, until, ms).await.map(Polled::Jobs)
            }
            (None, Some(ids)) => {
                let until = self.until.unwrap_or(Until::Change);
                let ms = self.wait_ms.unwrap_or(0);
                let detail = self.detail.unwrap_or_default();
                Box::pin(sessions::poll(call, &ids, until, ms, detail))
                    .await
                    .map(Polled::Sessions)
            }
            _ => Err(Code::InvalidArgument.error("give either requestIds or sessionIds")),
        }
    }
}

fn can_answer(call: &Call, session: &Id) -> bool {
    call.waiting(session)
        .iter()
        .any(|waiting| waiting.answerable)
}

fn waiting_ids(call: &Call, session: &Id) -> Vec<Id> {
    call.waiting(session)
        .iter()
        .map(|waiting| waiting.approval.id.clone())
        .collect()
}
