//! The part of the fold that says when a job is over.
//!
//! A job completes when it has no turn and nothing holds it. Any other end is first only a verdict: the job is
//! stopping, and settles when none of its work is left. The session's actor does the stopping.

use super::commands::Mode;
use super::work::{Problem, Status};
use super::{Ended, Fold, Item, Progress, Tracked};
use crate::base::Id;
use crate::domain::event::{GoalChange, Reason};

/// A final status, with the cause where it is a failure.
pub(super) type Verdict = (Status, Option<String>);

impl Tracked {
    /// It has neither settled nor been told to stop.
    pub(super) fn is_active(&self) -> bool {
        self.settled.is_none() && self.verdict.is_none()
    }

    /// The first verdict stands.
    pub(super) fn decide(&mut self, verdict: Verdict) {
        if self.is_active() {
            self.verdict = Some(verdict);
        }
    }

    /// Something that it started will wake the session when it ends.
    fn is_waiting(&self) -> bool {
        !self.awaited.is_empty() || self.commands.iter().any(|command| command.holds_job())
    }

    /// Something that it started is in dsh's memory.
    pub(super) fn has_work(&self) -> bool {
        self.has_goal || self.is_amended || !self.awaited.is_empty() || !self.commands.is_empty()
    }
}

impl Fold {
    /// The session is not in dsh's memory, so whatever the log leaves open is over. Only schedules outlast that.
    pub fn halt(&mut self) {
        self.end_turn(&Reason {
            kind: "interrupted".into(),
            ..Reason::default()
        });
        for id in self.jobs_where(|_| true) {
            let job = &mut self.jobs[&id];
            let lost = job.commands.clone();
            for command in &lost {
                job.end_command(&command.id, None, true);
            }
            job.has_goal = false;
            job.children.clear();
            job.awaited.clear();
            let verdict = job.verdict.take().unwrap_or_else(Status::interrupted);
            if job.settled.is_none() || job.is_amended || !lost.is_empty() {
                self.settle(&id, verdict);
            }
        }
        self.jobs.retain(|_, job| job.schedules().next().is_some());
        self.calls.clear();
        self.shell = None;
        self.stalled = true;
    }

    pub(super) fn is_active(&self, request: &Id) -> bool {
        self.jobs.get(request).is_some_and(Tracked::is_active)
    }

    pub(super) fn is_in_turn(&self, request: &Id) -> bool {
        self.turn
            .as_ref()
            .is_some_and(|turn| turn.jobs.contains(request))
    }

    pub(super) fn notices_about(&self, request: &Id) -> impl Iterator<Item = &Item> {
        self.inbox()
            .filter(move |item| item.about.contains(request))
    }

    /// Whether more turns will come for a job.
    pub(super) fn is_held(&self, request: &Id) -> bool {
        let job = &self.jobs[request];
        job.has_goal || job.is_waiting() || self.notices_about(request).next().is_some()
    }

    pub(super) fn change_goal(&mut self, change: &GoalChange) {
        let by_agent = self.own_calls().any(|call| call.name.ends_with("_goal"));
        match change.operation.as_str() {
            "create" | "resume" if by_agent => {
                self.end_goal();
                self.each_of(None, |job| job.has_goal = true);
            }
            "resume" | "edit" => {}
            "block" => {
                let cause = &change.goal.blocked_reason.message;
                for job in self
                    .jobs
                    .values_mut()
                    .filter(|job| job.has_goal && job.is_active())
                {
                    job.work.add_problem(Problem::GaveUp);
                    job.work.error = Some(format!("its goal is blocked: {cause}"));
                }
                self.end_goal();
            }
            _ => self.end_goal(),
        }
    }

    pub(super) fn end_goal(&mut self) {
        for job in self.jobs.values_mut() {
            job.has_goal = false;
        }
    }

    pub(super) fn end_turn(&mut self, reason: &Reason) {
        let verdict = Status::of(reason);
        self.deny_the_rest(match verdict.0 {
            Status::Interrupted => "interrupted",
            _ => "cancelled",
        });
        let Some(turn) = self.turn.take() else { return };
        self.calls.retain(|_, open| open.child.is_some());

        // Once one reply has been cut, dsh gives that as the turn's reason, however well the later ones end.
        let ran_to_its_end = matches!(reason.kind.as_str(), "completed" | "max-tokens");
        for id in &turn.jobs {
            if ran_to_its_end && turn.had_cut_reply {
                self.conclude(id, (Status::Completed, None));
            } else {
                self.conclude(id, verdict.clone());
            }
        }
        // dsh goes on to the next message only after a turn that took a step and ran to its end.
        self.stalled = !turn.others_go_on && (turn.steps == 0 || !ran_to_its_end);
        let disarms_goal = !turn.others_go_on && verdict.0 != Status::Completed;
        for id in self.jobs_where(Tracked::is_active) {
            let has_notice = self.notices_about(&id).next().is_some();
            let job = &mut self.jobs[&id];
            let is_stranded = self.stalled && has_notice && !job.is_waiting();
            if is_stranded || (disarms_goal && job.has_goal) {
                job.decide(verdict.clone());
            }
        }
        if disarms_goal {
            self.end_goal();
        }
        self.stats.turns_ended += 1;
        self.stats.last_turn = Some(Ended {
            turn: turn.number,
            reason: reason.kind.clone(),
            error: verdict.1,
        });
    }

    /// A job's part in a turn is over.
    pub(super) fn conclude(&mut self, id: &Id, verdict: Verdict) {
        let Some(job) = self.jobs.get_mut(id) else {
            return;
        };
        if verdict.0 != Status::Completed {
            job.decide(verdict);
        } else if job.work.cut {
            job.decide(Status::cut());
        }
        self.amend(id);
    }

    /// Settles the jobs that are over, and forgets those of which nothing more can come. `notice_due` says that a
    /// command has just ended, and that dsh's notice of it may be the next event.
    pub(super) fn review(&mut self, notice_due: bool) {
        for id in self.jobs_where(|job| job.settled.is_none()) {
            if self.is_in_turn(&id) {
                continue;
            }
            let job = &self.jobs[&id];
            if job.verdict.is_some() {
                if self.leftovers(&id).is_empty() {
                    self.release(&id);
                }
            } else if !self.is_held(&id) && (!notice_due || job.ended_commands.is_empty()) {
                self.settle(&id, (Status::Completed, None));
            }
        }
        if notice_due {
            return;
        }
        for job in self.jobs.values_mut() {
            job.ended_commands.clear();
        }
        // A result goes on naming a command until the turns that its end wakes are over too.
        for id in self.jobs_where(|job| job.is_amended) {
            let job = &self.jobs[&id];
            let is_stranded = self.stalled && !job.is_waiting();
            if !self.is_in_turn(&id) && (is_stranded || !self.is_held(&id)) {
                self.settle(&id, (Status::Completed, None));
            }
        }
        let is_done = |job: &Tracked| {
            job.settled.is_some() && !job.has_work() && job.schedules().next().is_none()
        };
        for id in self.jobs_where(is_done) {
            if !self.is_in_turn(&id) && self.notices_about(&id).next().is_none() {
                self.jobs.shift_remove(&id);
            }
        }
    }

    /// Notes that a job has gained something, if it has settled.
    pub(super) fn amend(&mut self, id: &Id) {
        if let Some(job) = self.jobs.get_mut(id) {
            job.is_amended = job.settled.is_some();
        }
    }

    /// Reports a job's result. Its status is fixed the first time; later calls only add to its work.
    pub(super) fn settle(&mut self, id: &Id, (status, error): Verdict) {
        let Some(job) = self.jobs.get_mut(id) else {
            return;
        };
        if job.settled.is_some() {
            job.work.revision += 1;
            job.is_amended = false;
        } else {
            job.work.error = error.or(job.work.error.take());
            job.work.ended_at = self.stats.last_event_time;
            if job
                .commands
                .iter()
                .any(|command| command.mode == Mode::Overdue)
            {
                job.work.add_problem(Problem::Unfinished);
            }
        }
        let progress = Progress::Settled {
            message: job.message.clone(),
            status: *job.settled.get_or_insert(status),
            work: Box::new(job.work.clone()),
        };
        self.changes.insert(id.clone(), progress);
    }
}
