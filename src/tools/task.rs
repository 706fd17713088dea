//! A job as a task of MCP's tasks extension. It is read from the store each time, so a task
//! outlives a restart, and whoever may read the job may read the task.

use super::pending::Asked;
use super::reply::Content;
use super::result::{JobResult, Shown};
use super::watch;
use crate::base::error::Result;
use crate::base::{now_ms, text};
use crate::domain::fold::work::Status;
use crate::domain::job::Stage;
use crate::service::Call;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct JobTask {
    pub created_at: i64,
    pub updated_at: i64,
    pub state: State,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum State {
    /// With what it is doing, or waits for.
    Working(Option<String>),
    /// With the result of the call that made it, whether that is `ok` or not.
    Ended(Content),
    /// Somebody chose that. A job that a limit stopped has ended, since its result says why.
    Cancelled,
}

pub async fn read(call: &Call, id: &str) -> Result<JobTask> {
    let view = call.job(None, Some(id)).await?;
    let job = view.job();
    let shown = Shown::of(call, &view, None, None)?;
    let result = shown.result();
    let (updated_at, state) = match job.state.stage {
        Stage::Settled { status, at } => {
            let was_chosen = status == Status::Cancelled && result.problems.is_none();
            let state = match was_chosen {
                true => State::Cancelled,
                false => State::Ended(shown.content()),
            };
            (at, state)
        }
        _ => (now_ms(), State::Working(doing(result))),
    };
    Ok(JobTask {
        created_at: job.created_at,
        updated_at,
        state,
    })
}

/// An approval is never an input request: a client could put that to its user, or to its model,
/// outside the rules for who may answer.
fn doing(result: JobResult) -> Option<String> {
    let first = |asked: &Option<Vec<Asked>>| asked.iter().flatten().next().map(text::json);
    let session = result.session_id.as_deref().unwrap_or_default();
    if let Some(approval) = first(&result.waits_on.pending_approvals) {
        return Some(format!(
            "waits for approval_answer in session {session}: {approval}"
        ));
    }
    if let Some(question) = first(&result.waits_on.pending_questions) {
        return Some(format!(
            "waits for question_answer in session {session}: {question}"
        ));
    }
    watch::line(std::slice::from_ref(&result)).or(result.note)
}
