//! Reading jobs: from their actors, from the store, or failing both from dsh's log.

use super::views::Source;
use super::{Call, JobView};
use crate::base::error::{Code, Error, Result};
use crate::base::{Id, limits, text};
use crate::domain::fold::Progress;
use crate::domain::fold::activity::Activity;
use crate::domain::fold::work::{Status, Work};
use crate::domain::job::{Job, Spec, Stage};
use std::rc::Rc;
use std::sync::Arc;

/// At least a reply's worth of a job's text, unless it ends before that.
pub struct AnswerPage {
    /// Where `text` starts in the whole.
    pub offset: usize,
    pub text: String,
    pub total: usize,
}

pub fn unknown_request(id: &str) -> Error {
    let hint = "Check it with request_list. For a job that settled over 30 days ago, give its \
        sessionId too.";
    Code::NotFound
        .error(format!("unknown requestId {}", text::quote(id)))
        .hint(hint)
}

impl Call {
    pub(super) fn view_of(&self, job: Rc<Job>) -> JobView {
        JobView(match self.parts().submissions.get(&job.id) {
            Some(submission) => Source::Actor(submission, None),
            None => Source::Record(job),
        })
    }

    /// A job that rice has on record.
    pub async fn find_job(&self, id: &str) -> Result<Option<JobView>> {
        let Some(job) = self.parts().submissions.job(id.trim())? else {
            return Ok(None);
        };
        self.check_read(id, &job.cwd)?;
        // Only the session's log says where a job is after a restart, and what its background
        // commands have added.
        let has_more = |work: &Work| work.still_running().next().is_some();
        if job.state.stage == Stage::Recovering || job.work.as_deref().is_some_and(has_more) {
            return Box::pin(self.checked_against_log(job)).await.map(Some);
        }
        Ok(Some(self.view_of(job)))
    }

    async fn checked_against_log(&self, job: Rc<Job>) -> Result<JobView> {
        let parts = self.parts();
        let session = parts.sessions.summon(&job.session);
        match parts.sessions.open(&job.session).await {
            Err(error) if error.code == Code::HostUnavailable && job.status().is_active() => {
                return Err(error);
            }
            _ => {}
        }
        let Some(submission) = parts.submissions.get(&job.id) else {
            let job = parts.submissions.job(&job.id)?.unwrap_or(job);
            return Ok(JobView(Source::Record(job)));
        };
        let _ = submission.saved().await;
        Ok(JobView(Source::Actor(submission, Some(session))))
    }

    /// A job by its id, its session, or both. A session alone means its latest job.
    pub async fn job(&self, session: Option<&str>, request: Option<&str>) -> Result<JobView> {
        let session = session.map(str::trim);
        let request: Id = match (request, session) {
            (Some(request), _) => request.trim().into(),
            (None, Some(session)) => Box::pin(self.latest_request(session)).await?,
            (None, None) => {
                return Err(Code::InvalidArgument.error("give a requestId, a sessionId, or both"));
            }
        };
        match (self.find_job(&request).await?, session) {
            (Some(view), Some(session)) if *view.job().session != *session => {
                let id = text::quote(&request);
                let fault = format!("requestId {id} belongs to session {}", view.job().session);
                let hint = "Use that sessionId, or leave it out.";
                Err(Code::NotFound.error(fault).hint(hint))
            }
            (Some(view), _) => Ok(view),
            (None, Some(session)) => {
                let job = Box::pin(self.replay(session, request)).await?;
                Ok(JobView(Source::Record(job)))
            }
            (None, None) => Err(unknown_request(&request)),
        }
    }

    async fn latest_request(&self, session: &str) -> Result<Id> {
        let view = self.session(session).await?;
        let logged = view.fold().stats.last_request.clone();
        let stored = self.parts().store.latest_job(session)?;
        let known = logged.into_iter().chain(stored);
        let Some((latest, _)) = known.max_by_key(|(_, sent_at)| *sent_at) else {
            let error = Code::NotFound.error("no request recorded in this session");
            return Err(error.hint("Send one with session_prompt."));
        };
        Ok(latest)
    }

    /// Finds a job in dsh's log: one that was typed in dsh's UI, or whose row is past its time.
    async fn replay(&self, session: &str, request: Id) -> Result<Rc<Job>> {
        let session = self.session(session).await?.0;
        let spec = Spec {
            id: request.clone(),
            session: session.id.clone(),
            cwd: session.target().await.folder().to_owned(),
            ..Spec::default()
        };
        if session.fold().holds(&request) {
            let stage = match session.fold().is_running(&request) {
                true => Stage::Working,
                false => Stage::Queued,
            };
            return Ok(Rc::new(Job::from_log(spec, stage, None)));
        }
        let saved = self.parts().sessions.saved_result(&session.log(), &request);
        let recalled = session.log().recall(&self.parts().host, &request);
        let progress = match saved.await {
            Some(progress) => Some(progress),
            None => recalled.await?,
        };
        let (status, work) = match progress {
            Some(Progress::Settled { status, work, .. }) => (status, *work),
            Some(Progress::Discarded) => (Status::Cancelled, Work::default()),
            Some(_) => return Ok(Rc::new(Job::from_log(spec, Stage::Queued, None))),
            None => return Err(unknown_request(&request)),
        };
        let at = work.ended_at;
        let job = Job::from_log(spec, Stage::Settled { status, at }, Some(work));
        let job = Rc::new(job);
        if self.parts().submissions.job(&request)?.is_none() {
            self.parts().submissions.remember(&job);
        }
        Ok(job)
    }

    /// A settled job's work, or what a running one has done so far.
    pub fn work_of(&self, job: &Job) -> Option<Arc<Work>> {
        self.parts().submissions.work_of(job)
    }

    /// A job's text from byte `offset` on. Its cost does not depend on the length of the whole.
    pub fn answer_page(&self, job: &Job, work: &Work, offset: usize) -> Result<AnswerPage> {
        let window = |text: &str, from: usize| {
            let from = text.floor_char_boundary(from);
            let to = text.ceil_char_boundary(from + limits::REPLY_BYTES);
            (from, text[from..to].to_owned())
        };
        let total = work.text_start + work.text.len();
        let (start, (from, text)) = match offset.checked_sub(work.text_start) {
            Some(from) => (work.text_start, window(&work.text, from)),
            None => {
                let store = &self.parts().store;
                let (start, mut parts) = store.answer_from(&job.id, offset, limits::REPLY_BYTES)?;
                if start + parts.len() == work.text_start {
                    parts.push_str(&window(&work.text, 0).1);
                }
                (start, window(&parts, offset - start))
            }
        };
        let offset = start + from;
        Ok(AnswerPage {
            offset,
            text,
            total,
        })
    }

    /// What a running job is doing.
    pub fn activity_of(&self, job: &Job) -> Option<Activity> {
        let session = self.parts().sessions.get(&job.session)?;
        session.fold().activity(&job.id, crate::base::now_ms())
    }
}
