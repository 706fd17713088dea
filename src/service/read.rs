//! Reading sessions, jobs and dsh's catalogues. Nothing here wakes a session.

use super::Call;
use crate::actors::session::Session;
use crate::actors::submission::Submission;
use crate::actors::supervisor::Seat;
use crate::base::error::{Code, Error, Result};
use crate::base::{Id, text};
use crate::domain::fold::Progress;
use crate::domain::fold::work::{Status, Work};
use crate::domain::job::Job;
use crate::domain::policy::Action;
use crate::host::Header;
use crate::host::catalog::{HostTool, Models, Permissions, Presets, Workspace};
use crate::host::index::Row;
use serde_json::{Value, json};
use std::ops::ControlFlow;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

/// A job that the caller may read, as it moves on.
#[derive(Clone)]
pub enum Ticket {
    Unfinished(Rc<Seat<Submission>>),
    Settled(Rc<Job>),
}

impl Ticket {
    pub fn job(&self) -> Rc<Job> {
        match self {
            Self::Unfinished(seat) => seat.job(),
            Self::Settled(job) => job.clone(),
        }
    }
}

pub fn unknown_request(id: &str) -> Error {
    let hint = "Check it with request_list. For a job that settled over 30 days ago, give its sessionId too.";
    Code::NotFound
        .error(format!("unknown requestId {}", text::quote(id)))
        .hint(hint)
}

impl Call {
    pub(super) fn may_read(&self, header: &Header) -> bool {
        self.caller.reads_everything() || self.decide(Action::Read(&header.real_cwd())).is_ok()
    }

    fn check_read(&self, what: &str, folder: &Path) -> Result<()> {
        self.decide(Action::Read(folder))
            .inspect_err(|_| self.acts_on(what))
    }

    pub async fn session(&self, id: &str) -> Result<Rc<Seat<Session>>> {
        let session = Session::open(&self.app, id.trim()).await?;
        if !self.caller.reads_everything() {
            self.check_read(id, &session.header().real_cwd())?;
        }
        Ok(session)
    }

    /// Shows `visit` the sessions that the caller may read and `wanted` accepts, newest first.
    pub async fn sessions<T>(
        &self,
        wanted: impl Fn(&Row) -> bool,
        visit: impl FnOnce(&[&Row]) -> T,
    ) -> Result<T> {
        let rows = self.app.index.rows(&self.app.host).await?;
        let mut rows: Vec<&Row> = rows
            .values()
            .filter(|row| wanted(row) && self.may_read(&row.header))
            .collect();
        rows.sort_unstable_by(|a, b| {
            (b.header.created_at, &b.header.id).cmp(&(a.header.created_at, &a.header.id))
        });
        Ok(visit(&rows))
    }

    pub fn is_archived(&self, session: &str) -> bool {
        self.app.index.is_archived(session)
    }

    /// A session is running until its jobs' results can be read, so that whoever sees it idle finds them.
    pub fn state_of(&self, session: &Seat<Session>) -> &'static str {
        let waiting = self
            .app
            .approvals
            .matching(|approval| approval.session.as_ref() == Some(&session.id));
        match waiting.first() {
            Some(first) if first.is_question() => "waiting-question",
            Some(_) => "waiting-approval",
            None if session.fold().is_busy()
                || self.app.ledger.count(&session.id, Status::is_active) > 0 =>
            {
                "running"
            }
            None if session.is_live() => "idle",
            None => "inactive",
        }
    }

    pub fn parked(&self, session: &Seat<Session>) -> Vec<Rc<Job>> {
        let jobs = self
            .app
            .ledger
            .unfinished(&session.id)
            .into_iter()
            .map(|seat| seat.job());
        jobs.filter(|job| job.status == Status::Parked).collect()
    }

    pub(super) fn ticket_of(&self, job: Rc<Job>) -> Ticket {
        self.app
            .submissions
            .get(&job.id)
            .map_or(Ticket::Settled(job), Ticket::Unfinished)
    }

    /// A job that rice has on record.
    pub async fn ticket(&self, id: &str) -> Result<Option<Ticket>> {
        let Some(job) = self.app.job(id.trim())? else {
            return Ok(None);
        };
        self.check_read(id, &job.cwd)?;
        // Only the session's actor hears of what background commands add.
        if job
            .work
            .as_ref()
            .is_some_and(|work| !work.background.is_empty())
            && Session::open(&self.app, &job.session).await.is_ok()
        {
            drop(self.app.amending.lock().await);
            return Ok(self.app.job(&job.id)?.map(Ticket::Settled));
        }
        let ticket = self.ticket_of(job);
        if let Ticket::Unfinished(seat) = &ticket {
            seat.recover(&self.app).await?;
        }
        Ok(Some(ticket))
    }

    /// A job by its id, its session, or both. A session alone means its latest job.
    pub async fn job(&self, session: Option<&str>, request: Option<&str>) -> Result<Rc<Job>> {
        let session = session.map(str::trim);
        let request: Id = match (request, session) {
            (Some(request), _) => request.trim().into(),
            (None, Some(session)) => self.latest_request(session).await?,
            (None, None) => {
                return Err(Code::InvalidArgument.error("give a requestId, a sessionId, or both"));
            }
        };
        match (
            self.ticket(&request).await?.map(|ticket| ticket.job()),
            session,
        ) {
            (Some(job), Some(session)) if *job.session != *session => {
                let error = format!(
                    "requestId {} belongs to session {}",
                    text::quote(&request),
                    job.session
                );
                Err(Code::NotFound
                    .error(error)
                    .hint("Use that sessionId, or leave it out."))
            }
            (Some(job), _) => Ok(job),
            (None, Some(session)) => Box::pin(self.replay(session, request)).await,
            (None, None) => Err(unknown_request(&request)),
        }
    }

    async fn latest_request(&self, session: &str) -> Result<Id> {
        let logged = self
            .session(session)
            .await?
            .fold()
            .stats
            .last_request
            .clone();
        let mut stored = None;
        self.app
            .store
            .scan_jobs(Some(session), None, i64::MAX, |_, job| {
                stored = Some((job.id, job.created_at));
                ControlFlow::Break(())
            })?;
        let latest = logged
            .into_iter()
            .chain(stored)
            .max_by_key(|(_, sent_at)| *sent_at);
        let none = || {
            Code::NotFound
                .error("no request recorded in this session")
                .hint("Send one with session_prompt.")
        };
        latest.map(|(id, _)| id).ok_or_else(none)
    }

    /// Finds a job in dsh's log: one that was typed in dsh's UI, or whose row is past its time.
    async fn replay(&self, session: &str, request: Id) -> Result<Rc<Job>> {
        let session = self.session(session).await?;
        let job = Job {
            cwd: session.target().cwd,
            ..Job::new(request.clone(), session.id.clone())
        };
        if session.fold().holds(&request) {
            let status = if session.fold().is_running(&request) {
                Status::Running
            } else {
                Status::Pending
            };
            return Ok(Rc::new(Job { status, ..job }));
        }
        let recalled = session.mirror().recall(&self.app.host, &request);
        let job = Rc::new(match recalled.await? {
            Some(Progress::Settled { status, work, .. }) => job.settled(status, *work),
            Some(Progress::Discarded) => job.settled(Status::Cancelled, Work::default()),
            Some(_) => return Ok(Rc::new(job)),
            None => return Err(unknown_request(&request)),
        });
        if self.app.job(&request)?.is_none() {
            self.app.ledger.remember(&job);
        }
        Ok(job)
    }

    /// A settled job's work, or what a running one has done so far.
    pub fn work_of(&self, job: &Job) -> Option<Arc<Work>> {
        job.work.clone().or_else(|| {
            Some(Arc::new(
                self.app
                    .sessions
                    .get(&job.session)?
                    .fold()
                    .work_so_far(&job.id)?
                    .clone(),
            ))
        })
    }

    /// Up to `limit` jobs before position `before`, newest first, with their positions.
    pub fn jobs(
        &self,
        session: Option<&str>,
        status: Option<Status>,
        before: i64,
        limit: usize,
    ) -> Result<Vec<(i64, Job)>> {
        let mut found = Vec::new();
        self.app
            .store
            .scan_jobs(session, status, before, |position, mut job| {
                job.status = self.app.status_of(&job);
                if status.is_none_or(|status| status == job.status)
                    && self.decide(Action::Read(&job.cwd)).is_ok()
                {
                    found.push((position, job));
                }
                if found.len() < limit {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            })?;
        Ok(found)
    }

    /// The workspaces that the caller may read.
    pub async fn workspaces<T>(&self, visit: impl FnOnce(&[&Workspace]) -> T) -> Result<T> {
        let all = self.app.catalog.workspaces(&self.app.host).await?;
        Ok(visit(
            &all.iter()
                .filter(|workspace| self.decide(Action::Read(&workspace.path)).is_ok())
                .collect::<Vec<_>>(),
        ))
    }

    pub async fn models(&self) -> Result<Rc<Models>> {
        self.app.catalog.models(&self.app.host).await
    }

    pub async fn presets(&self) -> Result<Rc<Presets>> {
        self.app.catalog.presets(&self.app.host).await
    }

    pub async fn permissions(&self) -> Result<Rc<Permissions>> {
        self.app.catalog.permissions(&self.app.host).await
    }

    pub async fn host_tools(&self) -> Result<Rc<Vec<HostTool>>> {
        self.app.catalog.tools(&self.app.host).await
    }

    /// Other callers' connections are for those with full access.
    pub fn status(&self) -> Value {
        let is_full = self.caller.rights.is_full();
        let connections = self
            .app
            .clients
            .describe(|caller| is_full || *caller == *self.caller.name);
        let caller = json!({"name": self.caller.name, "rights": self.caller.rights});
        crate::tools::reply::merge(
            self.app.status(),
            json!({"caller": caller, "connections": connections}),
        )
    }
}
