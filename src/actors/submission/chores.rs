//! What rice itself does for a job: making its copy and its session, taking its changes, running
//! its check, and landing. Each chore ends in one event for the job's state machine.

use super::{Submission, Submissions};
use crate::actors::session::{Lease, Setup};
use crate::actors::supervisor::Handle;
use crate::base::error::{Code, Result};
use crate::base::{limits, paths};
use crate::domain::changes::{Changes, Reach};
use crate::domain::confinement::{Driver, PrivateCopy, Sent};
use crate::domain::job::{Event, Job, NewSession, Plan, Stage};
use crate::domain::policy::Sandbox;
use crate::store::sessions::Creation;
use crate::workspace::Order;
use futures_util::future::join_all;
use std::path::PathBuf;
use std::time::Duration;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

impl Handle<Submission> {
    /// Waits while the job's changes are being taken.
    async fn captured(&self) {
        self.told().await;
        let is_taken = || !matches!(self.current.borrow().state.stage, Stage::Capturing { .. });
        let is_stuck = || self.save_failure.borrow().is_some();
        self.until(limits::HOST_DEADLINE, || is_taken() || is_stuck())
            .await;
    }
}

impl Submissions {
    /// Ends what rice still does for the jobs of a session whose agent has been stopped.
    pub async fn end_chores(&self, session: &str) -> Result<()> {
        for job in self.unfinished(session) {
            job.captured().await;
            if job.current.borrow().state.stage.has_chore() {
                job.cancel().await?;
            }
        }
        Ok(())
    }

    /// Does the chore of the job's stage. A dsh that stalls or stops is no verdict on the job, so
    /// the chore is then done again, as it would be after a restart.
    pub(super) async fn do_chore(&self, job: &Job) -> Event {
        let mut job = job.clone();
        loop {
            match self.try_chore(&job).await {
                Err(error) if error.code == Code::HostUnavailable => {
                    job.state.run.was_restarted = true;
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
                done => return done.unwrap_or_else(Event::Failed),
            }
        }
    }

    async fn try_chore(&self, job: &Job) -> Result<Event> {
        let folders = &self.deps().folders;
        match (job.state.stage, &job.plan, &job.state.changes) {
            (Stage::Preparing, Some(plan), _) => self.prepare(job, plan).await.map(Event::Prepared),
            (Stage::Capturing { .. }, ..) => self.capture(job).await.map(Event::Captured),
            (Stage::Checking { .. }, Some(plan), _) => self.check(job, plan).await,
            (Stage::Landing { has_turn: false }, _, Some(changes)) => {
                let taken = folders.take_turn(&job.id, changes).await;
                taken.map(|(turn, changes)| Event::QueueTurn(turn, changes))
            }
            (Stage::Landing { .. }, _, Some(changes)) => {
                folders.land(&job.id, changes).await.map(Event::Landed)
            }
            _ => Err(Job::not_whole()),
        }
    }

    async fn order(&self, job: &Job, cwd: PathBuf, driver: &Driver) -> Order {
        let deps = self.deps();
        let hidden = deps.confinements.boundaries(&*deps.config().await).hidden;
        Order {
            job: job.id.clone(),
            session: job.session.clone(),
            caller: job.owner(),
            cwd,
            reach: Reach {
                roots: driver.roots.clone(),
                hidden: hidden.into_iter().map(|hidden| hidden.path).collect(),
            },
            follows: None,
        }
    }

    async fn prepare(&self, job: &Job, plan: &Plan) -> Result<Option<Changes>> {
        let deps = self.deps();
        // The job may have waited for long, and its folder was judged when it was sent.
        if paths::real(plan.folder.clone()).await.ok().as_ref() != Some(&plan.folder) {
            let fault = format!("{} has moved since the job was sent", plan.folder.display());
            return Err(Code::Conflict.error(fault).hint("Send the job again."));
        }
        if !plan.isolate {
            self.set_up_session(job, plan, None).await?;
            return Ok(None);
        }
        let order = Order {
            follows: deps.store.last_isolated_job(job)?,
            ..self.order(job, plan.folder.clone(), &plan.driver).await
        };
        let changes = deps.folders.prepare(order).await?;
        let ready = self.set_up_session(job, plan, Some(&changes)).await;
        // The next try needs the same copy.
        if let Err(error) = &ready
            && error.code != Code::HostUnavailable
        {
            deps.folders.release(&job.id, &changes).await;
        }
        ready.map(|()| Some(changes))
    }

    /// Confines the job's session, and makes it if it is new.
    async fn set_up_session(
        &self,
        job: &Job,
        plan: &Plan,
        changes: Option<&Changes>,
    ) -> Result<()> {
        let deps = self.deps();
        let mut cwd = &plan.folder;
        let mut private = None;
        if let Some(changes) = changes
            && let Some(copy) = &changes.copy
        {
            let original = changes.root.clone();
            deps.store.save_copy(copy.root.clone(), original).await?;
            cwd = &copy.cwd;
            private = Some(PrivateCopy {
                home: copy.home.clone(),
                root: copy.root.clone(),
                original: changes.root.clone(),
            });
        }
        let sender = job.sender()?;
        let sent = Sent {
            depth: job.depth,
            token: job.token.clone(),
        };
        let confined = deps.confinements.update(&job.session, cwd, |confinement| {
            let confinement = confinement.driven_by(&plan.driver, sender).sent(sent);
            confinement.for_job(&plan.writable, private)
        });
        confined.await?;
        match &plan.new_session {
            Some(wanted) if deps.store.creation_of(&job.session)?.is_none() => {
                self.make_session(job, cwd, wanted, plan.isolate).await
            }
            _ => Ok(()),
        }
    }

    async fn make_session(
        &self,
        job: &Job,
        cwd: &std::path::Path,
        wanted: &NewSession,
        is_copy: bool,
    ) -> Result<()> {
        // dsh groups sessions by their true folder, and a group for each copy would fill its sidebar.
        let session = self
            .sessions()
            .make(&job.session, cwd, &wanted.preset, !is_copy);
        let setup = Setup {
            model: wanted.model.clone(),
            permission: Some(wanted.permission.clone()),
            title: None,
        };
        session.await?.set_up(setup).await?;
        let creation = Creation {
            session: job.session.clone(),
            request: job.id.clone(),
            fingerprint: job.fingerprint.clone(),
            creator: job.owner(),
            depth: job.depth,
            ready: true,
        };
        self.deps().store.save_creation(&creation).await
    }

    /// Records the folder for each job in place of the session's open turn, before its first tool
    /// call.
    pub async fn snapshot_turn(&self, session: &Lease) -> Result<()> {
        session.sync().await?;
        let turn = session.fold().turn.clone();
        let jobs = turn.iter().flat_map(|turn| &turn.jobs);
        let can_write = session.fold().traits.sandbox.as_deref() != Some(Sandbox::ReadOnly.name());
        // The next turn's writes are no part of the job before it.
        for earlier in self.unfinished(&session.id) {
            earlier.captured().await;
        }
        for submission in jobs.filter_map(|id| self.get(id)).filter(|_| can_write) {
            self.snapshot(session, &submission).await?;
        }
        Ok(())
    }

    async fn snapshot(&self, session: &Lease, submission: &Handle<Submission>) -> Result<()> {
        let deps = self.deps();
        let job = submission.current.borrow().clone();
        // A steer in a copy adds to the changes of the job that has the copy.
        let is_steer_in_copy = job.steer && !job.writes;
        if job.state.changes.is_some() || job.state.stage != Stage::Working || is_steer_in_copy {
            return Ok(());
        }
        let confinement = deps.confinements.get(&session.id)?;
        let driver = confinement.map(|known| known.driver).unwrap_or_default();
        let cwd = session.header().cwd.clone();
        let changes = deps
            .folders
            .begin(self.order(&job, cwd, &driver).await)
            .await;
        if submission
            .step(Event::Snapshotted(changes.clone()))
            .await
            .is_empty()
        {
            deps.folders.release(&job.id, &changes).await;
        }
        Ok(())
    }

    async fn capture(&self, job: &Job) -> Result<Option<Changes>> {
        if job.plan.is_some() {
            self.end_leftovers(job).await?;
        }
        let Some(changes) = &job.state.changes else {
            return Ok(None);
        };
        match self.deps().folders.capture(&job.id, changes).await {
            // Its work is in the folder all the same.
            Err(error) if changes.copy.is_none() => {
                self.deps().folders.release(&job.id, changes).await;
                Ok(Some(Changes::unavailable(&changes.cwd, error.error)))
            }
            captured => captured.map(Some),
        }
    }

    /// Ends what the agent left running, and the jobs that it delegated.
    async fn end_leftovers(&self, job: &Job) -> Result<()> {
        let Some(work) = &job.work else { return Ok(()) };
        let delegated: Vec<_> = work
            .delegated
            .iter()
            .filter_map(|id| self.get(id))
            .collect();
        join_all(delegated.iter().map(|child| child.cancel())).await;
        let session = self.sessions().open(&job.session).await;
        // What a persistent shell has started with `&` is on no list.
        let has_shell = |session: &Lease| !session.fold().idle_shell().is_empty();
        if work.still_running().next().is_some() || session.as_ref().is_ok_and(has_shell) {
            session?.end_work(job.id.clone()).await?;
        }
        Ok(())
    }

    async fn check(&self, job: &Job, plan: &Plan) -> Result<Event> {
        let deps = self.deps();
        let copy = job.changes_in_copy();
        // The verdict belongs to the files that were captured, and what a check writes never lands.
        let restore = async || match copy {
            Some(changes) => deps.folders.restore(&job.id, changes).await,
            None => Ok(()),
        };
        if job.state.run.was_restarted {
            restore().await?;
        }
        let command = plan.verify.as_deref().unwrap_or_default();
        let run = deps.host.run_check(job, command).await?;
        if run.exit_code != Some(0) {
            restore().await?;
        }
        Ok(Event::Checked(run))
    }

    /// Cuts a check short, or a wait in the merge queue.
    pub(super) fn interrupt(&self, job: &Job) {
        match job.state.stage {
            Stage::Checking { .. } => self.deps().host.stop_check(&job.id),
            _ => self.leave_queue(job),
        }
    }

    pub(super) fn leave_queue(&self, job: &Job) {
        if let Some(changes) = &job.state.changes {
            self.deps().folders.leave_queue(&job.id, changes);
        }
    }

    pub(super) fn release(&self, job: &Job) {
        let folders = self.deps().folders.clone();
        let id = job.id.clone();
        if let Some(changes) = job.state.changes.clone() {
            actix::spawn(async move { folders.release(&id, &changes).await });
        }
    }
}
