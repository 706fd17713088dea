//! A job: what was asked, which never changes, and how far it has got, which only
//! [`Job::step`] changes. The store keeps both as JSON, so members may be added with a default
//! but never renamed.

mod finish;
mod machine;
mod plan;
mod prompts;
#[cfg(test)]
mod tests;

pub use machine::{Effect, Event};
pub use plan::{CheckRun, Limit, Limits, NewSession, OutputSchema, Plan, Spent, Verify};

use crate::base::error::{Code, Error};
use crate::base::{Id, text};
use crate::domain::changes::Changes;
use crate::domain::event::Image;
use crate::domain::fold::work::{Status, Work};
use crate::domain::policy::{self, Rights};
use serde::{Deserialize, Serialize};
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

const PREVIEW_CHARS: usize = 200;

/// What was asked, but for its text, which only the store holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    pub id: Id,
    pub session: Id,
    /// The real path of the job's folder, by which rights to read the job are judged.
    pub cwd: PathBuf,
    pub caller: Id,
    /// The id of the token that it works for, directly or through the sessions that delegated it.
    pub token: Option<Id>,
    /// How many sessions the job was delegated through.
    pub depth: u32,
    /// A digest of what was asked, which tells a retry from another job under the same id.
    pub fingerprint: String,
    pub steer: bool,
    pub created_at: i64,
    pub images: Vec<Image>,
    /// Its session could write when it was sent.
    pub writes: bool,
    #[serde(skip_serializing_if = "Limits::is_none")]
    pub limits: Limits,
    /// What rice does around the agent's work. A plain job has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,
}

/// Where a job is. `docs/architecture.md` has the diagram.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "camelCase")]
pub enum Stage {
    /// For the jobs that it comes after, or for room.
    Waiting,
    /// Its copy and its session are being made.
    Preparing,
    /// It waits for its turn among the session's commands. While `first`, its caller has no receipt.
    Ready {
        first: bool,
    },
    /// dsh has been given it, and has not yet logged it.
    Sending {
        first: bool,
    },
    /// In dsh's inbox.
    Queued,
    Working,
    /// It may have reached dsh before a restart. Only dsh's log can say.
    Recovering,
    Parked {
        since: i64,
    },
    /// The agent has stopped with `status`. What it left running is ended, and its changes are taken.
    Capturing {
        status: Status,
    },
    /// With `merged`, it holds its turn in the merge queue.
    Checking {
        merged: bool,
    },
    Landing {
        has_turn: bool,
    },
    Settled {
        status: Status,
        at: i64,
    },
}

impl Stage {
    /// Whether what dsh's log says of the job is news.
    pub fn follows_log(self) -> bool {
        use Stage::*;
        matches!(
            self,
            Ready { .. } | Sending { .. } | Queued | Working | Recovering | Parked { .. }
        )
    }

    /// Whether it is rice that works on the job now.
    pub fn has_chore(self) -> bool {
        use Stage::*;
        matches!(
            self,
            Preparing | Capturing { .. } | Checking { .. } | Landing { .. }
        )
    }
}

/// What an unfinished job is doing, as callers are told.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    Waiting,
    Preparing,
    Queued,
    Working,
    Checking,
    Landing,
}

/// An end that has been asked for and has not come yet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    /// Only if it has not started.
    Withdraw,
    Cancel,
    Limit(Limit),
}

/// What has come of a job's plan and its limits so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Run {
    /// When it stopped waiting.
    pub started_at: Option<i64>,
    /// The message that began each round of the agent's work that is over.
    pub rounds: Vec<Id>,
    /// What the agent is told in the round that has not ended, unless that is the first.
    pub feedback: Option<String>,
    pub retries: u32,
    /// The agent has been told of the commands that it left running.
    pub was_reminded: bool,
    pub verify: Option<Verify>,
    /// A restart may have cut a check short, and left what that wrote.
    pub was_restarted: bool,
    /// A restart came during its landing.
    pub may_have_landed: bool,
    /// The limit that stopped it.
    pub limit: Option<Limit>,
    /// Why rice could not do its own part.
    pub failure: Option<Error>,
}

impl Run {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub stage: Stage,
    /// Its id in dsh's inbox, once it has been there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<Id>,
    /// The start of its text.
    pub preview: String,
    /// The rights of whoever last sent it. Format 1 did not keep them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<Rights>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    #[serde(default, skip_serializing_if = "Run::is_empty")]
    pub run: Run,
}

impl State {
    fn at(stage: Stage) -> Self {
        Self {
            stage,
            message: None,
            preview: String::new(),
            sender: None,
            ending: None,
            changes: None,
            run: Run::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub spec: Arc<Spec>,
    pub state: State,
    /// What it did in the rounds that are over.
    pub work: Option<Arc<Work>>,
    /// The summary result of a settled job, written once for all who read it.
    pub summary: OnceLock<String>,
}

impl Deref for Job {
    type Target = Spec;

    fn deref(&self) -> &Spec {
        &self.spec
    }
}

impl Spec {
    /// The key of its caller.
    pub fn owner(&self) -> Id {
        policy::key_of(&self.caller, self.token.as_ref())
    }
}

impl Job {
    /// A job that is about to be accepted.
    pub fn new(spec: Spec, task: &str, sender: Rights) -> Self {
        let stage = match spec.plan {
            Some(_) => Stage::Waiting,
            None => Stage::Ready { first: true },
        };
        let state = State {
            preview: preview_of(task),
            sender: Some(sender),
            ..State::at(stage)
        };
        Self::of(spec, state, None)
    }

    /// A job that rice has no record of, as dsh's log shows it.
    pub fn from_log(spec: Spec, stage: Stage, work: Option<Work>) -> Self {
        Self::of(spec, State::at(stage), work)
    }

    pub fn of(spec: Spec, state: State, work: Option<Work>) -> Self {
        Self {
            spec: Arc::new(spec),
            state,
            work: work.map(Arc::new),
            summary: OnceLock::new(),
        }
    }

    pub fn status(&self) -> Status {
        match (self.state.stage, self.phase()) {
            (Stage::Settled { status, .. }, _) => status,
            (_, None) => Status::Parked,
            (_, Some(Phase::Waiting | Phase::Preparing | Phase::Queued)) => Status::Pending,
            (_, Some(Phase::Working | Phase::Checking | Phase::Landing)) => Status::Running,
        }
    }

    pub fn phase(&self) -> Option<Phase> {
        Some(match self.state.stage {
            Stage::Parked { .. } | Stage::Settled { .. } => return None,
            Stage::Waiting => Phase::Waiting,
            Stage::Preparing => Phase::Preparing,
            Stage::Checking { .. } => Phase::Checking,
            Stage::Landing { .. } => Phase::Landing,
            Stage::Working | Stage::Capturing { .. } => Phase::Working,
            _ if self.state.run.rounds.is_empty() => Phase::Queued,
            _ => Phase::Working,
        })
    }

    /// The rights by which the job is judged when it is sent to dsh.
    pub fn sender(&self) -> Result<&Rights, Error> {
        self.state.sender.as_ref().ok_or_else(Self::not_whole)
    }

    /// For a record that lacks what its stage needs.
    pub fn not_whole() -> Error {
        Code::HostError.error("the job's record is not whole")
    }

    /// Its changes, if it makes them in a copy.
    pub fn changes_in_copy(&self) -> Option<&Changes> {
        self.state
            .changes
            .as_ref()
            .filter(|changes| changes.copy.is_some())
    }

    pub fn is_ok(&self) -> bool {
        self.work
            .as_ref()
            .is_some_and(|work| work.is_ok(self.status()))
    }

    /// The id under which dsh gets the job's next round. dsh skips an id that it has seen.
    pub fn round_id(&self) -> Id {
        crate::domain::event::round_id(&self.id, self.state.run.rounds.len())
    }

    pub fn settled_at(&self) -> Option<i64> {
        match self.state.stage {
            Stage::Settled { at, .. } => Some(at),
            _ => None,
        }
    }

    /// dsh may still refuse it.
    pub fn is_on_its_way(&self) -> bool {
        matches!(
            self.state.stage,
            Stage::Ready { .. } | Stage::Sending { .. }
        )
    }

    pub fn is_preview_cut(&self) -> bool {
        self.state.preview.chars().count() == PREVIEW_CHARS
    }
}

fn preview_of(task: &str) -> String {
    text::head(task, PREVIEW_CHARS).to_owned()
}
