//! Submitting a job: exactly once for each `requestId`.

use super::views::Source;
use super::{Attachment, Call, JobView};
use crate::actors::session::Lease;
use crate::base::error::{Code, Error, Result};
use crate::base::{Id, limits, new_id, now_ms, secret, text};
use crate::domain::event::{Image, Model};
use crate::domain::job::{Job, Limits, Plan, Spec};
use crate::domain::policy::{Action, Sandbox};
use base64::prelude::*;
use serde::Serialize;
use std::rc::Rc;

#[derive(Clone, Debug, Serialize)]
pub struct Task {
    pub text: String,
    pub attachments: Vec<Attachment>,
    pub steer: bool,
}

impl Task {
    pub fn new(text: String, attachments: Vec<Attachment>, steer: bool) -> Result<Self> {
        if text.trim().is_empty() {
            let error = Code::InvalidArgument.error("task is blank");
            return Err(error.hint("Say what the agent should do."));
        }
        check_references(&text)?;
        Ok(Self {
            text,
            attachments,
            steer,
        })
    }
}

/// dsh takes `dsh-session:` and the word after it for a reference to a session, and fails the
/// turn if that word is not an id in base64.
fn check_references(task: &str) -> Result<()> {
    const SCHEME: &str = "dsh-session:";
    for rest in task.split(SCHEME).skip(1) {
        let is_outside = |c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_';
        let word = rest.split(is_outside).next().unwrap_or_default();
        let decoded = BASE64_URL_SAFE_NO_PAD.decode(word).unwrap_or_default();
        if !word.is_empty() && serde_json::from_slice::<String>(&decoded).is_err() {
            let found = text::quote(&format!("{SCHEME}{word}"));
            let fault =
                format!("dsh would read {found} in the task as a reference to a session, and fail");
            return Err(Code::InvalidArgument
                .error(fault)
                .hint("Put a space after the colon."));
        }
    }
    Ok(())
}

pub(super) fn request_id(given: Option<&str>) -> Id {
    let given = given.map(str::trim).filter(|id| !id.is_empty());
    given.map_or_else(new_id, Id::from)
}

/// The store keeps these, so what goes into one may never change.
pub(super) fn fingerprint(content: &impl Serialize) -> String {
    secret::digest(&text::json(content))
}

pub(super) fn taken(id: &str) -> Error {
    let id = text::quote(id);
    Code::Conflict
        .error(format!(
            "requestId {id} was already used for something else"
        ))
        .hint("A retry must repeat the same arguments. Give new work a new requestId.")
}

impl Call {
    pub async fn submit(
        &self,
        session: &str,
        request: Option<&str>,
        task: Task,
    ) -> Result<JobView> {
        Box::pin(self.submit_as(session.trim(), request_id(request), task, None)).await
    }

    /// `first` holds the images of a job that is submitted with its session's creation, under the
    /// same id.
    pub(super) async fn submit_as(
        &self,
        session: &str,
        id: Id,
        task: Task,
        first: Option<Vec<Image>>,
    ) -> Result<JobView> {
        self.acts_on(session);
        self.acts_on(&id);
        let fingerprint = fingerprint(&(session, &task.text, &task.attachments, task.steer));
        let is_first = first.is_some();
        let earlier = || match self.parts().submissions.job(&id)? {
            Some(job) if job.fingerprint == fingerprint => Ok(Some(job)),
            None if is_first || !self.is_creation(&id)? => Ok(None),
            _ => Err(taken(&id)),
        };
        // What was accepted stays accepted, whatever has changed since.
        if let Ok(Some(job)) = earlier()
            && job.owner() == self.caller.key()
        {
            return self.repeat(job).await;
        }

        let session = self.controlled(session).await?;
        if let Some(job) = earlier()? {
            return self.repeat(job).await;
        }
        let model = self.check_runnable(&session).await?;
        let target = session.target().await;
        let plan = self.plan_in_copy(&session, &task).await?;
        let cwd = plan.as_ref().map_or(&target.cwd, |plan| &plan.folder);
        let images = match first {
            Some(images) => images,
            None => self.store_images(&task.attachments, cwd, &model).await?,
        };

        // Nothing is awaited from this last look until the id is taken.
        if let Some(job) = earlier()? {
            return self.repeat(job).await;
        }
        self.check_token()?;
        if session.fold().holds(&id) {
            return Err(taken(&id));
        }
        let can_write = target.sandbox != Some(Sandbox::ReadOnly);
        let is_in_copy = plan.is_some() || (task.steer && !target.originals.is_empty());
        let spec = Spec {
            session: session.id.clone(),
            cwd: target.folder().to_owned(),
            steer: task.steer && plan.is_none(),
            images,
            writes: can_write && !is_in_copy,
            plan,
            ..self.spec(id.clone(), fingerprint.clone(), Limits::default())
        };
        self.accept(spec, task.text).await
    }

    /// Every job of an isolated session needs the copy prepared and its changes landed, unless it
    /// joins a turn that is running there.
    async fn plan_in_copy(&self, session: &Lease, task: &Task) -> Result<Option<Plan>> {
        let joins = task.steer && session.fold().running().next().is_some();
        if !session.header().is_in_copy() || joins {
            return Ok(None);
        }
        let plan = self.plan_of_session(session).await?;
        Ok(plan.isolate.then_some(plan))
    }

    /// The members that every job of this caller has.
    pub(super) fn spec(&self, id: Id, fingerprint: String, limits: Limits) -> Spec {
        let config = self.config();
        Spec {
            id,
            caller: self.caller.name.clone(),
            token: self.caller.token().cloned(),
            depth: self.caller.child_depth(),
            fingerprint,
            created_at: now_ms(),
            limits: limits.under(config.max_job_seconds, config.max_job_tokens),
            ..Spec::default()
        }
    }

    /// Takes the job's id before it first waits.
    pub(super) async fn accept(&self, spec: Spec, task: String) -> Result<JobView> {
        self.check_token()?;
        self.check_room(Some(&spec.session))?;
        let job = Job::new(spec, &task, self.rights().clone());
        let submission = self.parts().submissions.accept(job, task);
        submission.delivered().await?;
        self.note_delegation(&submission.id);
        Ok(JobView(Source::Actor(submission, None)))
    }

    /// The job that an earlier call with the same arguments made.
    pub(super) async fn repeat(&self, job: Rc<Job>) -> Result<JobView> {
        // One that dsh has not had yet may still be refused.
        if job.status() == crate::domain::fold::work::Status::Pending
            && let Some(submission) = self.parts().submissions.get(&job.id)
        {
            submission.delivered().await?;
        }
        let found = self.find_job(&job.id).await?;
        Ok(found.unwrap_or_else(|| self.view_of(job)))
    }

    /// Whether the caller may start work in a session that it controls. If so, the session is
    /// confined for it. Returns the model that would do the work.
    pub(super) async fn check_runnable(&self, session: &Lease) -> Result<Model> {
        session.check_not_archived()?;
        if let Some(creation) = self.parts().store.creation_of(&session.id)?
            && !creation.ready
        {
            let id = text::quote(&creation.request);
            let error = Code::Conflict.error("the session's creation was cut short");
            return Err(error.hint(format!(
                "Repeat the call that made it, with requestId {id}."
            )));
        }
        let model = self.model_of(session).await?;
        self.decide(Action::Run(&model))?;
        self.confine(session).await?;
        Ok(model)
    }

    pub(super) async fn model_of(&self, session: &Lease) -> Result<Model> {
        let chosen = session.fold().traits.model().cloned();
        match chosen {
            Some(model) => Ok(model),
            None => Ok(self.models().await?.default.clone()),
        }
    }

    pub(super) fn check_room(&self, session: Option<&str>) -> Result<()> {
        let submissions = &self.parts().submissions;
        let in_session = session.map_or(0, |session| submissions.count_in(session, |_| true));
        let (scope, limit) = if in_session >= limits::UNFINISHED_PER_SESSION {
            ("the session", limits::UNFINISHED_PER_SESSION)
        } else if submissions.count() >= limits::UNFINISHED {
            ("rice", limits::UNFINISHED)
        } else {
            return Ok(());
        };
        let full = format!("{scope} is at its limit of {limit} unfinished requests");
        let hint = "Wait for some to settle, or drop parked ones with session_queue.";
        Err(Code::Overloaded.error(full).hint(hint))
    }
}
