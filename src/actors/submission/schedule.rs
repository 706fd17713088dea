//! When a job may start, and when it has had enough.

use super::{Submission, Submissions};
use crate::actors::supervisor::Handle;
use crate::base::{Id, now_ms};
use crate::domain::fold::work::Work;
use crate::domain::job::{Event, Job, Spent, Stage};
use indexmap::IndexSet;
use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

/// The jobs that have a plan, apart from parked ones.
#[derive(Default)]
pub(super) struct Places {
    /// Oldest first.
    waiting: RefCell<IndexSet<Id>>,
    started: RefCell<HashSet<Id>>,
    /// Those of `started` that count against `maxRunningJobs`.
    counted: RefCell<HashSet<Id>>,
}

impl Places {
    fn start(&self, job: &Job) {
        self.waiting.borrow_mut().shift_remove(&job.id);
        self.started.borrow_mut().insert(job.id.clone());
        // The job that delegated it may be waiting for it, in a place of its own.
        if job.depth == 0 {
            self.counted.borrow_mut().insert(job.id.clone());
        }
    }

    /// Follows a job's stage. Returns whether another job may now be able to start.
    pub(super) fn follow(&self, job: &Job) -> bool {
        match job.state.stage {
            Stage::Parked { .. } | Stage::Settled { .. } => {
                self.waiting.borrow_mut().shift_remove(&job.id);
                self.started.borrow_mut().remove(&job.id);
                self.counted.borrow_mut().remove(&job.id);
                true
            }
            _ if job.plan.is_none() || self.started.borrow().contains(&job.id) => false,
            Stage::Waiting => self.waiting.borrow_mut().insert(job.id.clone()),
            _ => {
                self.start(job);
                false
            }
        }
    }

    pub(super) fn is_next(&self, job: &Id) -> bool {
        self.waiting.borrow().first() == Some(job)
    }
}

impl Submissions {
    /// Starts each waiting job that can, oldest first, and ends those that never will.
    pub(super) fn schedule(&self) {
        let places = &self.deps().places;
        let Some(config) = self.deps().config.borrow().clone() else {
            return;
        };
        let waiting = places.waiting.borrow().clone();
        for submission in waiting.iter().filter_map(|id| self.get(id)) {
            let job = submission.job();
            let has_room =
                job.depth > 0 || places.counted.borrow().len() < config.max_running_jobs as usize;
            match self.predecessors_are_ok(&job) {
                Err(failed) => submission.report(Event::DependencyFailed(failed)),
                Ok(true) if has_room && self.is_next_in_its_session(&job) => {
                    places.start(&job);
                    submission.report(Event::Start);
                }
                Ok(_) => {}
            }
        }
    }

    /// False while one has not settled. The error is the id of one that is not `ok`.
    fn predecessors_are_ok(&self, job: &Job) -> Result<bool, Id> {
        let mut are_ok = true;
        for id in job.plan.iter().flat_map(|plan| &plan.after) {
            match self.job(id) {
                Ok(Some(earlier)) if earlier.is_ok() => {}
                Ok(Some(earlier)) if !earlier.status().is_settled() => are_ok = false,
                Ok(_) => return Err(id.clone()),
                Err(_) => are_ok = false,
            }
        }
        Ok(are_ok)
    }

    /// A session has one folder and one copy, so its jobs take turns.
    fn is_next_in_its_session(&self, job: &Job) -> bool {
        let started = self.deps().places.started.borrow();
        let jobs = self.unfinished(&job.session);
        let mut active = jobs.iter().filter(|other| other.status().is_active());
        jobs.iter().all(|other| !started.contains(&other.id))
            && active.next().is_some_and(|first| first.id == job.id)
    }

    /// The jobs that this one comes after, in the order given.
    pub(in crate::actors) fn predecessors(&self, job: &Job) -> Vec<Rc<Job>> {
        let ids = job.plan.iter().flat_map(|plan| &plan.after);
        ids.filter_map(|id| self.job(id).ok()?).collect()
    }

    /// What the agent has done in the round that is under way.
    fn open_round<T>(&self, job: &Job, read: impl FnOnce(&Work) -> T) -> Option<T> {
        let session = self.sessions().get(&job.session)?;
        let fold = session.fold();
        let is_open = job.state.stage == Stage::Working;
        fold.work_so_far(&job.id).filter(|_| is_open).map(read)
    }

    /// A settled job's work, or what an unfinished one has done so far.
    pub fn work_of(&self, job: &Job) -> Option<Arc<Work>> {
        let with_open_round = self.open_round(job, |round| job.work_with(round.clone()));
        with_open_round.map(Arc::new).or_else(|| job.work.clone())
    }

    /// The jobs that this one has handed on so far.
    fn delegated_by(&self, job: &Job) -> Vec<Id> {
        let mut ids = job
            .work
            .as_ref()
            .map(|work| work.delegated.clone())
            .unwrap_or_default();
        self.open_round(job, |round| ids.extend_from_slice(&round.delegated));
        ids
    }

    pub fn spent(&self, job: &Job) -> Spent {
        let mut spent = Spent::default();
        let mut add = |work: &Work| {
            spent.tokens += work.usage.total_tokens;
            spent.steps += work.steps;
            work.started_at
        };
        if let Some(earlier) = &job.work {
            add(earlier);
        }
        let round_started_at = self.open_round(job, add);
        for child in self
            .delegated_by(job)
            .iter()
            .filter_map(|id| self.job(id).ok()?)
        {
            // A job cannot be deeper than itself, so this ends.
            if child.depth > job.depth {
                let of_child = self.spent(&child);
                spent.tokens += of_child.tokens;
                spent.steps += of_child.steps;
            }
        }
        if let Some(since) = job.state.run.started_at.or(round_started_at) {
            spent.ms = (now_ms() - since).max(0) as u64;
        }
        spent
    }

    /// Stops a job that is past one of its limits.
    pub(in crate::actors) fn enforce_limits(&self, submission: &Handle<Submission>) {
        let job = submission.current.borrow();
        let is_at_work = job.status().is_active() && job.state.stage != Stage::Waiting;
        if job.limits.is_none() || !is_at_work || job.is_ending() {
            return;
        }
        if let Some(limit) = job.limits.passed_by(self.spent(&job)) {
            submission.report(Event::OverLimit(limit));
            for child in self.delegated_by(&job).iter().filter_map(|id| self.get(id)) {
                child.report(Event::Cancel);
            }
        }
    }
}
