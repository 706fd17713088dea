//! How a job stands, and why it may not be `ok`.

use super::CHARS_KEPT;
use crate::base::text;
use crate::domain::event::Reason;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "JobStatus"))]
pub enum Status {
    Pending,
    Running,
    Parked,
    Completed,
    Errored,
    Blocked,
    Cancelled,
    Interrupted,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Parked => "parked",
            Self::Completed => "completed",
            Self::Errored => "errored",
            Self::Blocked => "blocked",
            Self::Cancelled => "cancelled",
            Self::Interrupted => "interrupted",
        }
    }

    /// It will move on by itself.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }

    pub fn is_settled(self) -> bool {
        !self.is_active() && self != Self::Parked
    }

    /// How a turn's end settles its jobs, with the cause where it failed.
    pub fn of(reason: &Reason) -> (Self, Option<String>) {
        let shutdown = reason
            .reason
            .as_ref()
            .is_some_and(|cause| cause.kind == "disposed");
        match (reason.kind.as_str(), &reason.error) {
            ("completed", _) => (Self::Completed, None),
            ("blocked", _) => (
                Self::Blocked,
                Some("dsh refused to start the turn; is the session archived?".into()),
            ),
            ("interrupted", _) => Self::interrupted(),
            ("aborted", _) if shutdown => Self::interrupted(),
            ("aborted" | "canceled" | "cancelled", _) => (Self::Cancelled, None),
            ("max-tokens", _) => Self::cut(),
            (_, Some(error)) => {
                let status = error.status.map(|status| format!("HTTP {status}"));
                let codes: Vec<String> = error.code.iter().cloned().chain(status).collect();
                (
                    Self::Errored,
                    Some(format!(
                        "{} ({})",
                        text::head(&error.message, CHARS_KEPT),
                        codes.join(", ")
                    )),
                )
            }
            (kind, None) => (Self::Errored, Some(format!("the turn ended with {kind:?}"))),
        }
    }

    pub fn cut() -> (Self, Option<String>) {
        (
            Self::Errored,
            Some(
                "the model reached its output limit (max-tokens), so its answer is cut off".into(),
            ),
        )
    }

    pub fn interrupted() -> (Self, Option<String>) {
        (
            Self::Interrupted,
            Some("dsh stopped before the job ended; it may be partly done".into()),
        )
    }
}

/// Why a job is not `ok`, whatever its status.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Problem {
    /// An approval or a question timed out.
    Unanswered,
    /// A slow command outlasted the time for which it may hold a job.
    Unfinished,
    GaveUp,
    Verify,
    Output,
    Limit,
    Dependency,
    Conflict,
}
