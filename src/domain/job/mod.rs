//! A job: what was asked, which never changes, and how far it has got, which only
//! [`Job::step`] changes. The store keeps both as JSON, so members may be added with a default
//! but never renamed.

mod machine;
#[cfg(test)]
mod tests;

pub use machine::{Effect, Event};

use crate::base::{Id, text};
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
}

/// Where a job is. `docs/architecture.md` has the diagram.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "camelCase")]
pub enum Stage {
    /// It waits for its turn among the session's commands. `first` is false after a resume.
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
    Settled {
        status: Status,
        at: i64,
    },
}

/// What an unfinished job is doing, as callers are told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    Queued,
    Working,
}

/// An end that has been asked for and has not come yet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    /// Only if it has not started.
    Withdraw,
    Cancel,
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
}

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub spec: Arc<Spec>,
    pub state: State,
    /// What it did, once it has settled.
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
        let state = State {
            stage: Stage::Ready { first: true },
            message: None,
            preview: preview_of(task),
            sender: Some(sender),
            ending: None,
        };
        Self::of(spec, state, None)
    }

    /// A job that rice has no record of, as dsh's log shows it.
    pub fn from_log(spec: Spec, stage: Stage, work: Option<Work>) -> Self {
        let state = State {
            stage,
            message: None,
            preview: String::new(),
            sender: None,
            ending: None,
        };
        Self::of(spec, state, work)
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
        match self.state.stage {
            Stage::Ready { .. } | Stage::Sending { .. } | Stage::Queued | Stage::Recovering => {
                Status::Pending
            }
            Stage::Working => Status::Running,
            Stage::Parked { .. } => Status::Parked,
            Stage::Settled { status, .. } => status,
        }
    }

    pub fn phase(&self) -> Option<Phase> {
        match self.state.stage {
            Stage::Ready { .. } | Stage::Sending { .. } | Stage::Queued | Stage::Recovering => {
                Some(Phase::Queued)
            }
            Stage::Working => Some(Phase::Working),
            Stage::Parked { .. } | Stage::Settled { .. } => None,
        }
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
