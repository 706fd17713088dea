//! `job_run`: one call from a task to checked work.

use super::reply::Content;
use super::result::Shown;
use super::{Effect, Tool, jobs};
use crate::base::error::Result;
use crate::base::limits::{AFTER_IDS, IMAGES, RETRIES, WAIT_MS};
use crate::domain::config::Toolset;
use crate::domain::job::Limits;
use crate::service::{Attachment, Call, Task, Wanted};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    /// Self-contained: dsh sees none of your conversation
    pub task: String,
    /// Absolute folder. Default over stdio: yours
    pub cwd: Option<String>,
    /// Shell command that must exit 0, such as the tests; a failure goes back to the agent
    #[schemars(length(max = 10_000))]
    pub verify: Option<String>,
    /// Your unique id; makes a retry safe
    #[schemars(length(max = 200))]
    pub request_id: Option<String>,
    /// Instead of cwd: follow up in that session
    pub session_id: Option<String>,
    #[schemars(length(max = IMAGES))]
    pub attachments: Option<Vec<Attachment>>,
    /// provider/model
    pub model: Option<String>,
    pub preset: Option<String>,
    /// read-only, workspace-write (default) or danger-full-access
    pub permission: Option<String>,
    /// false works in the folder itself
    pub isolate: Option<bool>,
    /// false holds the changes for job_diff and job_apply
    pub apply: Option<bool>,
    /// JSON Schema of the result's output
    pub output_schema: Option<String>,
    /// Default 2
    #[schemars(range(max = RETRIES))]
    pub retries: Option<u32>,
    #[schemars(range(min = 1))]
    pub max_seconds: Option<u64>,
    #[schemars(range(min = 1))]
    pub max_tokens: Option<u64>,
    #[schemars(range(min = 1))]
    pub max_steps: Option<u64>,
    /// requestIds that must end ok first; their answers join the task
    #[schemars(length(max = AFTER_IDS))]
    pub after: Option<Vec<String>>,
    /// Exact commands approved in advance
    #[schemars(length(max = 100))]
    pub allow: Option<Vec<String>>,
    /// More folders that it may write
    #[schemars(length(max = 100))]
    pub writable: Option<Vec<String>>,
    #[schemars(range(max = 600_000))]
    pub approval_timeout_ms: Option<u64>,
    /// The job goes on after it
    #[schemars(range(max = WAIT_MS))]
    pub wait_ms: Option<u64>,
}

impl Tool for Run {
    const NAME: &'static str = "job_run";
    const ABOUT: &'static str = "Have the dsh coding agent do a task in a private copy of a folder, \
        check it, and land the changes if all is ok. On pending: true, go on with session_poll.";
    const EFFECT: Effect = Effect::Writes;
    const TOOLSET: Toolset = Toolset::Jobs;

    type Output = Shown;

    async fn run(self, call: &Call) -> Result<Shown> {
        let task = Task::new(self.task, self.attachments.unwrap_or_default(), false)?;
        // Asked first, so that a wait which is refused leaves no job behind.
        let waits_on = self.session_id.iter().map(|id| id.trim().into());
        let permit = call.permit_wait(waits_on.collect())?;
        let wanted = Wanted {
            cwd: self.cwd,
            session: self.session_id,
            model: self.model,
            preset: self.preset,
            permission: self.permission,
            isolate: self.isolate,
            apply: self.apply,
            verify: self.verify,
            output_schema: self.output_schema,
            retries: self.retries,
            limits: Limits {
                max_seconds: self.max_seconds,
                max_tokens: self.max_tokens,
                max_steps: self.max_steps,
            },
            after: self.after.unwrap_or_default(),
            allow: self.allow.unwrap_or_default(),
            writable: self.writable.unwrap_or_default(),
            approval_timeout_ms: self.approval_timeout_ms,
        };
        let job = Box::pin(call.run(self.request_id.as_deref(), task, wanted)).await?;
        jobs::wait_for(call, permit, &job, self.wait_ms).await?;
        Shown::of(call, &job, None, None)
    }

    fn advice(shown: &mut Shown) -> Option<&mut Option<String>> {
        shown.note()
    }

    fn write(shown: Shown) -> Content {
        shown.content()
    }
}
