//! Submitting a job: exactly once for each `requestId`.

use super::{Attachment, Call, Ticket};
use crate::actors::lane::detached;
use crate::actors::session::Session;
use crate::actors::supervisor::Seat;
use crate::base::error::{Code, Error, Result};
use crate::base::{Id, limits, new_id, secret, text};
use crate::domain::event::{Image, Model};
use crate::domain::fold::work::Status;
use crate::domain::job::Job;
use crate::domain::policy::Action;
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Task {
    pub text: String,
    pub attachments: Vec<Attachment>,
    pub steer: bool,
}

impl Task {
    pub fn new(text: String, attachments: Vec<Attachment>, steer: bool) -> Result<Self> {
        if text.trim().is_empty() {
            return Err(Code::InvalidArgument
                .error("task is blank")
                .hint("Say what the agent should do."));
        }
        Ok(Self {
            text,
            attachments,
            steer,
        })
    }
}

pub(super) fn request_id(given: Option<&str>) -> Id {
    given
        .map(str::trim)
        .filter(|id| !id.is_empty())
        .map_or_else(new_id, Id::from)
}

/// The store keeps these, so what goes into one may never change.
pub(super) fn fingerprint(content: &impl Serialize) -> String {
    secret::digest(&text::json(content))
}

pub(super) fn taken(id: &str) -> Error {
    let error = Code::Conflict.error(format!(
        "requestId {} was already used for something else",
        text::quote(id)
    ));
    error.hint("A retry must repeat the same arguments. Give new work a new requestId.")
}

impl Call {
    pub async fn submit(&self, session: &str, request: Option<&str>, task: Task) -> Result<Ticket> {
        Box::pin(self.submit_as(session, request_id(request), task, None)).await
    }

    /// `first` holds the images of a job that is submitted with its session's creation, under the same id.
    pub(super) async fn submit_as(
        &self,
        session: &str,
        id: Id,
        task: Task,
        first: Option<Vec<Image>>,
    ) -> Result<Ticket> {
        let session = self.controlled(session).await?;
        self.acts_on(&id);
        let fingerprint = fingerprint(&(&session.id, &task.text, &task.attachments, task.steer));
        let is_first = first.is_some();
        let earlier = || match self.app.job(&id)? {
            Some(job) if job.fingerprint == fingerprint => Ok(Some(job)),
            None if is_first || !self.app.creations.has(&self.app, &id)? => Ok(None),
            _ => Err(taken(&id)),
        };
        // One that dsh has not had yet may still be refused, so its retry takes its turn in the lane.
        if let Some(job) =
            earlier()?.filter(|job| job.message.is_some() || job.status != Status::Pending)
        {
            return Ok(self.ticket_of(job));
        }
        let model = self.check_runnable(&session).await?;
        let images = match first {
            Some(images) => images,
            None => {
                self.store_images(&task.attachments, &session.target().cwd, &model)
                    .await?
            }
        };

        let lane = self.lane(&session).await?;
        if let Some(job) = earlier()? {
            return Ok(self.ticket_of(job));
        }
        if session.fold().holds(&id) {
            return Err(taken(&id));
        }
        self.check_room(Some(&session.id))?;
        let job = Job {
            cwd: session.target().cwd,
            caller: self.caller.name.clone(),
            depth: self.caller.child_depth(),
            fingerprint,
            steer: task.steer,
            preview: Job::preview_of(&task.text),
            images,
            ..Job::new(id.clone(), session.id.clone())
        };
        let submitted = detached(lane.submit(job, task.text))
            .await
            .map_err(|error| match error.code {
                Code::HostUnavailable => error.hint(format!(
                    "It may still run. Poll or retry with requestId {}.",
                    text::quote(&id)
                )),
                _ => error,
            });
        submitted.map(Ticket::Unfinished)
    }

    /// Whether the caller may start work in a session that it controls. Returns the model that would do it.
    pub(super) async fn check_runnable(&self, session: &Seat<Session>) -> Result<Model> {
        if self.is_archived(&session.id) {
            return Err(Code::Conflict
                .error("the session is archived")
                .hint("Bring it back with session_unarchive."));
        }
        if let Some(creation) = self
            .app
            .store
            .creation_of(&session.id)?
            .filter(|creation| !creation.ready)
        {
            let hint = format!(
                "Repeat the call that made it, with requestId {}.",
                text::quote(&creation.request)
            );
            return Err(Code::Conflict
                .error("the session's creation was cut short")
                .hint(hint));
        }
        let model = self.model_of(session).await?;
        self.decide(Action::Run(&model))?;
        Ok(model)
    }

    pub(super) async fn model_of(&self, session: &Seat<Session>) -> Result<Model> {
        let chosen = session.fold().traits.model().cloned();
        match chosen {
            Some(model) => Ok(model),
            None => Ok(self.models().await?.default.clone()),
        }
    }

    pub(super) fn check_room(&self, session: Option<&str>) -> Result<()> {
        let in_session = session.map_or(0, |session| self.app.ledger.count(session, |_| true));
        let (scope, limit) = match () {
            () if in_session >= limits::UNFINISHED_PER_SESSION => {
                ("the session", limits::UNFINISHED_PER_SESSION)
            }
            () if self.app.submissions.count() >= limits::UNFINISHED => {
                ("rice", limits::UNFINISHED)
            }
            () => return Ok(()),
        };
        let error = Code::Overloaded.error(format!(
            "{scope} is at its limit of {limit} unfinished requests"
        ));
        Err(error.hint("Wait for some to settle, or drop parked ones with session_queue."))
    }
}
