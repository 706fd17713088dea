//! Sending jobs, reading their results, and cancelling them.

use super::paging::listed;
use super::pending::Asked;
use super::reply::Content;
use super::result::{JobResult, Shown};
use super::{Effect, Tool};
use crate::base::Id;
use crate::base::error::{Code, Result};
use crate::base::limits::{IMAGES, NATIVE_WAIT_MS, WAIT_MS};
use crate::domain::config::{Detail, Toolset};
use crate::domain::event::Model;
use crate::domain::fold::work::{Background, Status};
use crate::domain::job::Job;
use crate::service::{Attachment, Call, JobView, Permit, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::rc::Rc;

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
    async fn send(self, call: &Call) -> Result<JobView> {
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
#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    accepted: bool,
    message_id: Option<Id>,
    attachments: Option<Vec<String>>,
    /// The job's ids and status. A repeat of the id of a settled job gets its whole result.
    #[serde(flatten)]
    job: JobResult,
}

impl Receipt {
    pub fn of(job: Rc<Job>) -> Self {
        let images = job.images.iter().map(|image| image.attachment_id.clone());
        let shown = if job.status().is_settled() {
            // What stands beside a receipt is the session's.
            JobResult {
                model: None,
                preset: None,
                ..JobResult::summary(&job)
            }
        } else {
            let note = match job.status() {
                Status::Parked => "It never started. Run it with session_queue action resume.",
                _ => "Wait for it with session_poll and this requestId.",
            };
            JobResult {
                note: Some(note.into()),
                ..JobResult::bare(&job)
            }
        };
        Self {
            accepted: true,
            message_id: job.state.message.clone(),
            attachments: listed(images.collect()),
            job: JobResult {
                session_id: None,
                ..shown
            },
        }
    }
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Submitted {
    session_id: Id,
    #[serde(flatten)]
    receipt: Receipt,
    state: &'static str,
    model: Option<Model>,
    preset: Option<String>,
    resource: String,
}

impl Tool for Submit {
    const NAME: &'static str = "session_submit";
    const ABOUT: &'static str =
        "Send a job and return its requestId at once. Wait with session_poll.";
    const EFFECT: Effect = Effect::Writes;
    const TOOLSET: Toolset = Toolset::Core;

    type Output = Submitted;

    async fn run(self, call: &Call) -> Result<Submitted> {
        let job = self.send(call).await?.job();
        let session = call.session(&job.session).await?;
        let traits = &session.fold().traits;
        Ok(Submitted {
            session_id: job.session.clone(),
            receipt: Receipt::of(job.clone()),
            state: call.state_of(&session).into(),
            model: traits.model().cloned(),
            preset: traits.preset.clone(),
            resource: format!("dsh://sessions/{}/history", job.session),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Prompt {
    #[serde(flatten)]
    job: Submit,
    /// normal adds tool calls; full has every message
    detail: Option<Detail>,
    /// The job goes on after it
    #[schemars(range(max = WAIT_MS))]
    timeout_ms: Option<u64>,
}

/// Waits until a job that was just sent has settled, is parked or needs an answer.
pub(super) async fn wait_for(
    call: &Call,
    permit: Permit<'_>,
    view: &JobView,
    ms: Option<u64>,
) -> Result<()> {
    let default_ms = if call.is_native() {
        NATIVE_WAIT_MS
    } else {
        call.config().default_wait_ms
    };
    let session = view.job().session.clone();
    let needs_answer = |status| {
        let waiting = call.waiting(&session);
        waiting
            .iter()
            .any(|waiting| waiting.answerable || status == Status::Running)
    };
    let is_done = || {
        let status = view.job().status();
        !status.is_active() || needs_answer(status)
    };
    permit
        .on_jobs(
            std::slice::from_ref(view),
            ms.unwrap_or(default_ms),
            is_done,
        )
        .await?;
    Ok(())
}

impl Tool for Prompt {
    const NAME: &'static str = "session_prompt";
    const ABOUT: &'static str = "Send a job and wait for its result. On pending: true (a timeout, an approval or a \
        question), go on with session_poll.";
    const EFFECT: Effect = Effect::Writes;
    const TOOLSET: Toolset = Toolset::Core;

    type Output = Shown;

    async fn run(self, call: &Call) -> Result<Shown> {
        // Asked first, so that a wait which is refused leaves no job behind.
        let permit = call.permit_wait(vec![self.job.session_id.trim().into()])?;
        let view = self.job.send(call).await?;
        wait_for(call, permit, &view, self.timeout_ms).await?;
        Shown::of(call, &view, self.detail, None)
    }

    fn advice(shown: &mut Shown) -> Option<&mut Option<String>> {
        shown.note()
    }

    fn write(shown: Shown) -> Content {
        shown.content()
    }
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReadResult {
    /// Alone, means its latest job
    pub session_id: Option<String>,
    #[schemars(length(max = 200))]
    pub request_id: Option<String>,
    /// full pages the whole text
    pub detail: Option<Detail>,
    /// nextOffset of the page before
    pub offset: Option<usize>,
    /// Of a cut reply
    pub result_id: Option<String>,
    /// Approval or question to read
    pub pending_id: Option<String>,
    /// Its task instead
    pub read_task: Option<bool>,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Read {
    Task { request_id: Id, task: String },
    Job(Shown),
    Pending(Box<Asked>),
}

impl ReadResult {
    async fn pending(&self, call: &Call, id: &str) -> Result<Asked> {
        let session = match &self.session_id {
            Some(session) => call.session(session).await?.id().clone(),
            None => call
                .job(None, self.request_id.as_deref())
                .await?
                .job()
                .session
                .clone(),
        };
        let waiting = call.waiting(&session);
        let found = waiting.iter().find(|waiting| *waiting.approval.id == *id);
        found.map(Asked::of).ok_or_else(|| {
            Code::NotFound
                .error("the session waits on nothing with this id")
                .hint("It may have been answered or timed out. session_poll shows what is open.")
        })
    }
}

impl Tool for ReadResult {
    const NAME: &'static str = "session_result";
    const ABOUT: &'static str =
        "Read a job's status and result without waiting: answer, files, commands, denials, usage.";
    const TOOLSET: Toolset = Toolset::Jobs;

    type Output = Read;

    async fn run(self, call: &Call) -> Result<Read> {
        if let Some(id) = &self.pending_id {
            let asked = Box::pin(self.pending(call, id.trim())).await?;
            return Ok(Read::Pending(Box::new(asked)));
        }
        let job = call
            .job(self.session_id.as_deref(), self.request_id.as_deref())
            .await?;
        if self.read_task == Some(true) {
            let request_id = job.job().id.clone();
            let unrecorded = || {
                Code::NotFound
                    .error("rice has no record of this job's task")
                    .hint("session_history has what the session was sent.")
            };
            let task = call.task_of(&job)?.ok_or_else(unrecorded)?;
            return Ok(Read::Task { request_id, task });
        }
        Ok(Read::Job(Shown::of(call, &job, self.detail, self.offset)?))
    }

    fn write(read: Read) -> Content {
        match read {
            Read::Job(shown) => shown.content(),
            other => Content::json(&other),
        }
    }

    fn advice(read: &mut Read) -> Option<&mut Option<String>> {
        match read {
            Read::Job(shown) => shown.note(),
            _ => None,
        }
    }

    fn reads_on(&self) -> Option<(&str, Option<usize>)> {
        Some((self.result_id.as_deref()?, self.offset))
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cancel {
    pub session_id: Option<String>,
    pub request_id: Option<String>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cancelled {
    pub cancelled: bool,
    pub session_id: Id,
    /// With `status`, where one job was named.
    pub request_id: Option<String>,
    pub status: Option<Status>,
    /// Where the whole session was stopped.
    pub parked: Option<usize>,
    /// What had been running in the background.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stopped: Vec<Background>,
    pub note: Option<String>,
}

const UNRECORDED: &str = "The work has stopped, but the disk is full or failing. Its status is \
    recorded when there is room.";

impl Tool for Cancel {
    const NAME: &'static str = "session_cancel";
    const ABOUT: &'static str =
        "Stop a session's work and park its queued jobs. With requestId, cancel that job alone.";
    const EFFECT: Effect = Effect::Writes;
    const TOOLSET: Toolset = Toolset::Jobs;

    type Output = Cancelled;

    fn advice(cancelled: &mut Cancelled) -> Option<&mut Option<String>> {
        Some(&mut cancelled.note)
    }

    async fn run(self, call: &Call) -> Result<Cancelled> {
        if let Some(request) = self.request_id {
            let job = call
                .cancel_job(self.session_id.as_deref(), &request)
                .await?;
            return Ok(Cancelled {
                cancelled: job.is_cancelled,
                session_id: job.session,
                request_id: Some(request),
                status: Some(job.status),
                parked: None,
                stopped: job.stopped,
                note: (!job.status.is_settled()).then(|| UNRECORDED.into()),
            });
        }
        let session = self
            .session_id
            .ok_or_else(|| Code::InvalidArgument.error("give a sessionId, a requestId, or both"))?;
        let cancelled = call.stop_session(&session).await?;
        let (session, is_recorded) = (cancelled.session, cancelled.is_recorded);
        let parked = call.parked(&session).len();
        let note = (parked > 0).then_some("Parked jobs run only on session_queue action resume.");
        Ok(Cancelled {
            cancelled: true,
            session_id: session.id().clone(),
            request_id: None,
            status: None,
            parked: Some(parked),
            stopped: cancelled.stopped,
            note: (!is_recorded)
                .then_some(UNRECORDED)
                .or(note)
                .map(Into::into),
        })
    }
}
