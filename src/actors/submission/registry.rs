//! Finding a job: an unfinished one in its actor, a settled one in a cache in front of the store.

use super::schedule::Places;
use super::{State, Submission};
use crate::actors::changes::Changes;
use crate::actors::folder::Folders;
use crate::actors::session::Sessions;
use crate::actors::supervisor::{Handle, Registry};
use crate::base::cache::Weighed;
use crate::base::error::Result;
use crate::base::{Id, limits};
use crate::domain::config::Config;
use crate::domain::fold::Progress;
use crate::domain::fold::work::Status;
use crate::domain::job::{Event, Job};
use crate::host::Host;
use crate::host::confinement::Confinements;
use crate::store::Store;
use indexmap::IndexMap;
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use tokio::sync::watch;

pub type Submissions = Registry<Submission>;

/// A session's unfinished jobs, oldest first.
type Unfinished = IndexMap<Id, Rc<Handle<Submission>>>;

/// The settings, once dsh has given them.
pub type LiveConfig = watch::Receiver<Option<Rc<Config>>>;

/// What the actors of jobs work with.
pub struct Neighbours {
    pub store: Rc<Store>,
    pub host: Rc<Host>,
    pub folders: Folders,
    pub confinements: Confinements,
    pub changes: Rc<Changes>,
    pub config: LiveConfig,
    pub on_settled: Box<dyn Fn(&Job)>,
}

pub struct Deps {
    neighbours: Neighbours,
    /// Jobs and sessions need each other, so these come after both registries exist.
    sessions: OnceCell<Rc<Sessions>>,
    unfinished: RefCell<HashMap<Id, Unfinished>>,
    settled: RefCell<Weighed<Rc<Job>>>,
    pub(super) places: Places,
}

impl std::ops::Deref for Deps {
    type Target = Neighbours;

    fn deref(&self) -> &Neighbours {
        &self.neighbours
    }
}

impl Deps {
    pub fn new(neighbours: Neighbours) -> Self {
        Self {
            neighbours,
            sessions: OnceCell::new(),
            unfinished: RefCell::default(),
            settled: RefCell::new(Weighed::new(limits::JOB_CACHE_BYTES)),
            places: Places::default(),
        }
    }

    /// Waits for them, since a default must never stand in for a restriction.
    pub(super) async fn config(&self) -> Rc<Config> {
        let mut config = self.config.clone();
        loop {
            if let Some(config) = config.borrow_and_update().clone() {
                return config;
            }
            let _ = config.changed().await;
        }
    }
}

fn weight(job: &Job) -> usize {
    let held = job.work.as_deref().map_or(0, |work| {
        let listed = work.tool_calls.len() + work.tool_results.len() + work.commands.len();
        listed * 1024
            + 2 * work.output.as_ref().map_or(0, String::len)
            + work.text.len()
            + work.text.len().min(limits::REPLY_BYTES)
    });
    (4096 + held).max(limits::JOB_CACHE_BYTES / limits::CACHED_JOBS)
}

impl Submissions {
    /// Starts the actor of each job that the store has as unfinished, and has its log read.
    pub fn recover(self: &Rc<Self>, sessions: &Rc<Sessions>) -> Result<()> {
        self.deps().sessions.get_or_init(|| sessions.clone());
        for mut job in self.deps().store.unfinished_jobs()? {
            // Here before anyone can read it, and again in its actor for what follows from it.
            if job.state.stage.follows_log() {
                job.step(Event::Restarted, crate::base::now_ms());
                sessions.summon(&job.session);
            }
            self.enter(job).report(Event::Restarted);
        }
        Ok(())
    }

    pub(super) fn sessions(&self) -> &Rc<Sessions> {
        let sessions = self.deps().sessions.get();
        sessions.expect("recovery comes before any job")
    }

    /// Takes the job's id at once, and sets about committing and sending the job.
    pub fn accept(self: &Rc<Self>, job: Job, task: String) -> Rc<Handle<Submission>> {
        let has_plan = job.plan.is_some();
        let submission = self.enter(job);
        submission.is_new.set(true);
        submission.report(Event::Accepted(task));
        if has_plan {
            self.schedule();
        }
        submission
    }

    fn enter(self: &Rc<Self>, job: Job) -> Rc<Handle<Submission>> {
        let session = job.session.clone();
        self.deps().places.follow(&job);
        let submission = self.start(job.id.clone(), State::of(job));
        let mut unfinished = self.deps().unfinished.borrow_mut();
        let jobs = unfinished.entry(session).or_default();
        jobs.insert(submission.id.clone(), submission.clone());
        submission
    }

    /// Whether [`Self::report`] would do anything with this.
    pub(in crate::actors) fn wants(&self, id: &str, progress: &Progress) -> bool {
        let amends = matches!(progress, Progress::Settled { work, .. } if work.revision > 0);
        amends || self.get(id).is_some()
    }

    /// Tells a job what its session's log says. A settled one gets an actor again for that.
    pub(in crate::actors) fn report(self: &Rc<Self>, session: &Id, id: &Id, progress: Progress) {
        if !self.wants(id, &progress) {
            return;
        }
        let Ok(Some(job)) = self.job(id) else { return };
        // A job that was found in the log alone has no record to add to.
        if job.session != *session || job.caller.is_empty() {
            return;
        }
        self.actor_of(&job).report(Event::Logged(progress));
    }

    fn actor_of(self: &Rc<Self>, job: &Job) -> Rc<Handle<Submission>> {
        let revive = || self.start(job.id.clone(), State::of(job.clone()));
        self.get(&job.id).unwrap_or_else(revive)
    }

    /// Records that a caller has applied or undone a settled job's changes.
    pub async fn set_changes(
        self: &Rc<Self>,
        id: &str,
        changes: crate::domain::changes::Changes,
    ) -> Result<()> {
        let Some(job) = self.job(id)? else {
            return Ok(());
        };
        let submission = self.actor_of(&job);
        submission.report(Event::Changed(changes));
        submission.saved().await
    }

    /// Lets callers see the job as it is now.
    pub(super) fn show(&self, submission: &Rc<Handle<Submission>>, job: Job) {
        let deps = self.deps();
        let job = Rc::new(job);
        let status = job.status();
        if submission.shown.replace(job.clone()).status() != status {
            tracing::info!(request = %job.id, session = %job.session, status = status.name(), "job");
            if status.is_settled() {
                (deps.on_settled)(&job);
            }
        }
        if status.is_settled() {
            self.remember(&job);
            return self.remove(submission);
        }
        submission.wake_waiters();
        self.announce(&job);
    }

    pub(super) fn remove(&self, submission: &Rc<Handle<Submission>>) {
        let job = submission.job();
        let mut unfinished = self.deps().unfinished.borrow_mut();
        if let Some(jobs) = unfinished.get_mut(&job.session) {
            jobs.shift_remove(&job.id);
            if jobs.is_empty() {
                unfinished.remove(&job.session);
            }
        }
        drop(unfinished);
        self.retire(submission);
        self.announce(&job);
    }

    fn announce(&self, job: &Job) {
        self.deps().changes.stir();
        self.sessions().wake_waiters_of(&job.session);
        if self.deps().places.follow(job) {
            self.schedule();
        }
    }

    /// A session's unfinished jobs, oldest first.
    pub fn unfinished(&self, session: &str) -> Vec<Rc<Handle<Submission>>> {
        let unfinished = self.deps().unfinished.borrow();
        let jobs = unfinished.get(session).into_iter();
        jobs.flat_map(IndexMap::values).cloned().collect()
    }

    pub fn has_unfinished(&self, session: &str) -> bool {
        self.count_in(session, |_| true) > 0
    }

    /// How many of a session's unfinished jobs have a status that `wanted` accepts.
    pub fn count_in(&self, session: &str, wanted: impl Fn(Status) -> bool) -> usize {
        let unfinished = self.deps().unfinished.borrow();
        let jobs = unfinished.get(session).into_iter();
        let statuses = jobs.flat_map(IndexMap::values).map(|job| job.status());
        statuses.filter(|status| wanted(*status)).count()
    }

    pub fn job(&self, id: &str) -> Result<Option<Rc<Job>>> {
        if let Some(job) = self.deps().settled.borrow_mut().get(id) {
            return Ok(Some(job));
        }
        if let Some(submission) = self.get(id) {
            return Ok(Some(submission.job()));
        }
        // An unfinished row with no actor is left over from a job that was refused.
        let stored = self.deps().store.job(id)?;
        let Some(job) = stored.filter(|job| job.status().is_settled()) else {
            return Ok(None);
        };
        let job = Rc::new(job);
        self.remember(&job);
        Ok(Some(job))
    }

    /// Keeps a settled job at hand.
    pub fn remember(&self, job: &Rc<Job>) {
        let mut settled = self.deps().settled.borrow_mut();
        settled.put(job.id.clone(), job.clone(), weight(job));
    }

    pub fn forget_settled(&self) {
        self.deps().settled.borrow_mut().clear();
    }
}
