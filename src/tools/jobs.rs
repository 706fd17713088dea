//! Sending jobs, reading their results, and cancelling them.

use super::{Effect, Tool, result};
use crate::base::error::{Code, Result};
use crate::base::limits::{IMAGES, NATIVE_WAIT_MS, WAIT_MS};
use crate::domain::config::{Detail, Toolset};
use crate::domain::fold::work::Status;
use crate::domain::job::Job;
use crate::service::{Attachment, Call, Task};
use crate::tools::reply::{Reply, merge};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Queue,
    Steer,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Submit {
    session_id: String,
    /// Self-contained: dsh sees none of your conversation
    task: String,
    /// Images, each by path or url
    #[schemars(length(max = IMAGES))]
    attachments: Option<Vec<Attachment>>,
    /// queue (default): own turn, in order. steer: join the running turn
    mode: Option<Mode>,
    /// Your unique id; makes a retry safe
    #[schemars(length(max = 200))]
    request_id: Option<String>,
}

impl Submit {
    async fn send(self, call: &Call) -> Result<crate::service::Ticket> {
        let task = Task::new(
            self.task,
            self.attachments.unwrap_or_default(),
            self.mode == Some(Mode::Steer),
        )?;
        call.submit(&self.session_id, self.request_id.as_deref(), task)
            .await
    }
}

/// What tells a caller that its job was accepted.
pub fn receipt(job: &Job) -> Value {
    let images: Vec<_> = job
        .images
        .iter()
        .map(|image| &image.attachment_id)
        .collect();
    let note = match job.status {
        Status::Parked => "It never started. Run it with session_queue action resume.",
        _ => "Wait for it with session_poll and this requestId.",
    };
    json!({
        "sessionId": job.session,
        "requestId": job.id,
        "messageId": job.message,
        "accepted": true,
        "status": job.status,
        "attachments": (!images.is_empty()).then_some(images),
        "note": note,
    })
}

impl Tool for Submit {
    const NAME: &'static str = "session_submit";
    const ABOUT: &'static str = "Send a job to a session and return at once with its requestId. Wait for it with session_poll.";
    const EFFECT: Effect = Effect::Writes;
    const TOOLSET: Toolset = Toolset::Core;

    async fn run(self, call: &Call) -> Result<Reply> {
        let job = self.send(call).await?.job();
        let session = call.session(&job.session).await?;
        let (state, traits) = (call.state_of(&session), &session.fold().traits);
        let resource = format!("dsh://sessions/{}/history", job.session);
        Ok(merge(
            receipt(&job),
            json!({"state": state, "model": traits.model(), "preset": traits.preset, "resource": resource}),
        )
        .into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Prompt {
    #[serde(flatten)]
    job: Submit,
    /// normal adds tool calls; full has every message
    detail: Option<Detail>,
    /// How long to wait; the job goes on after it
    #[schemars(range(max = WAIT_MS))]
    timeout_ms: Option<u64>,
}

impl Tool for Prompt {
    const NAME: &'static str = "session_prompt";
    const ABOUT: &'static str = "Send a job and wait for its result. Returns pending: true on timeout, or when the job \
                                 needs an approval or an answer; then go on with session_poll.";
    const EFFECT: Effect = Effect::Writes;
    const TOOLSET: Toolset = Toolset::Core;

    async fn run(self, call: &Call) -> Result<Reply> {
        let default_ms = if call.is_native() {
            NATIVE_WAIT_MS
        } else {
            call.config().default_wait_ms
        };
        // Asked first, so that a wait which is refused leaves no job behind.
        let permit = call.permit_wait(vec![self.job.session_id.trim().into()])?;
        let ticket = self.job.send(call).await?;
        let session = ticket.job().session.clone();
        let needs_answer = |status| {
            call.waiting(&session)
                .iter()
                .any(|waiting| waiting.answerable || status == Status::Running)
        };
        let is_done = || {
            Some(ticket.job().status)
                .is_some_and(|status| !status.is_active() || needs_answer(status))
        };
        permit
            .on_jobs(
                std::slice::from_ref(&ticket),
                self.timeout_ms.unwrap_or(default_ms),
                is_done,
            )
            .await?;
        Ok(result::reply(call, &ticket.job(), self.detail, None))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReadResult {
    /// Alone, means its latest job
    session_id: Option<String>,
    #[schemars(length(max = 200))]
    request_id: Option<String>,
    /// full pages the whole text
    detail: Option<Detail>,
    /// nextOffset of the page before
    offset: Option<usize>,
}

impl Tool for ReadResult {
    const NAME: &'static str = "session_result";
    const ABOUT: &'static str = "Read a job's status and result without waiting: answer, files changed, commands, denials, usage.";
    const TOOLSET: Toolset = Toolset::Core;

    async fn run(self, call: &Call) -> Result<Reply> {
        let job = call
            .job(self.session_id.as_deref(), self.request_id.as_deref())
            .await?;
        Ok(result::reply(call, &job, self.detail, self.offset))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cancel {
    session_id: Option<String>,
    request_id: Option<String>,
}

impl Tool for Cancel {
    const NAME: &'static str = "session_cancel";
    const ABOUT: &'static str =
        "Stop a session's work and park its queued jobs. With requestId, cancel that job alone.";
    const EFFECT: Effect = Effect::Writes;
    const TOOLSET: Toolset = Toolset::Core;

    async fn run(self, call: &Call) -> Result<Reply> {
        if let Some(request) = self.request_id {
            let (session, status) = call
                .cancel_job(self.session_id.as_deref(), &request)
                .await?;
            let cancelled = status == Status::Cancelled;
            return Ok(
                json!({"cancelled": cancelled, "sessionId": session, "requestId": request, "status": status}).into()
            );
        }
        let session = self
            .session_id
            .ok_or_else(|| Code::InvalidArgument.error("give a sessionId, a requestId, or both"))?;
        let session = call.cancel_session(&session).await?;
        let parked = call.parked(&session).len();
        let note = (parked > 0).then_some("Parked jobs run only on session_queue action resume.");
        Ok(
            json!({"cancelled": true, "sessionId": session.id, "parked": parked, "note": note})
                .into(),
        )
    }
}
