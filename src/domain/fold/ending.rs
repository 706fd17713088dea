//! The part of the fold that says when a job is over.
//!
//! A job completes when it has no turn and nothing holds it. Any other end is first only a verdict: the job is
//! stopping, and settles when none of its work is left. The session's actor does the stopping.

use super::commands::Mode;
use super::work::{Problem, Status};
use super::{Ended, Fold, Item, Progress, Tracked};
use crate::base::Id;
use crate::domain::event::{GoalChange, Reason};
use crate::domain::record::{Stopped, Stopping};
use serde::Serialize;

/// A final status, with the cause where it is a failure.
pub(super) type Verdict = (Status, Option<String>);

/// The work that is one job's alone and has not stopped.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Leftovers {
    pub turn: Option<u64>,
    pub goal: bool,
    pub subagents: Vec<Id>,
    pub commands: Vec<String>,
    pub schedules: Vec<String>,
    /// Messages in the inbox that would start a turn for it.
    pub notices: Vec<Id>,
}

impl Leftovers {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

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
    /// Jobs that have a verdict, and work that must be stopped first.
    pub fn stopping(&self) -> Vec<Id> {
        self.jobs_where(|job| job.verdict.is_some())
    }

    /// Another job that goes on in the open turn, if `request` is in it.
    pub fn sharing_turn_with(&self, request: &Id) -> Option<&Id> {
        let turn = self.turn.as_ref().filter(|_| self.is_in_turn(request))?;
        turn.jobs
            .iter()
            .find(|id| *id != request && self.is_active(id))
    }

    pub fn leftovers(&self, request: &Id) -> Leftovers {
        let Some(job) = self.jobs.get(request) else {
            return Leftovers::default();
        };
        let is_shared = |has_it: &dyn Fn(&Tracked) -> bool| {
            let mut others = self.jobs.iter().filter(|(id, _)| *id != request);
            others.any(|(_, other)| other.is_active() && has_it(other))
        };
        let is_its_turn = self.is_in_turn(request) && self.sharing_turn_with(request).is_none();
        let is_its_notice = |item: &&Item| {
            item.about
                .iter()
                .all(|id| id == request || !self.is_active(id))
        };
        let commands = job.commands.iter().filter(|command| {
            command.mode != Mode::OfSubagent
                && !is_shared(&|other| other.commands.iter().any(|known| known.id == command.id))
        });
        let subagents = job
            .children
            .iter()
            .filter(|child| !is_shared(&|other| other.children.contains(child)));
        let schedules = job
            .schedules()
            .filter(|id| !is_shared(&|other| other.schedules().any(|known| known == *id)));
        Leftovers {
            turn: self
                .turn
                .as_ref()
                .filter(|_| is_its_turn)
                .map(|turn| turn.number),
            goal: job.has_goal && !is_shared(&|other| other.has_goal),
            subagents: subagents.cloned().collect(),
            commands: commands.map(|command| command.id.clone()).collect(),
            schedules: schedules.cloned().collect(),
            notices: self
                .notices_about(request)
                .filter(is_its_notice)
                .map(|item| item.message.clone())
                .collect(),
        }
    }

    /// All the session's work, as far as the shim cannot find it by itself.
    pub fn all_work(&self) -> Leftovers {
        let notices = self.inbox().filter(|item| !item.about.is_empty());
        Leftovers {
            goal: true,
            subagents: self.subagents.keys().cloned().collect(),
            notices: notices.map(|item| item.message.clone()).collect(),
            ..Leftovers::default()
        }
    }

    /// Settles a stopping job and leaves its work alone, for a prompt that is not rice's to stop.
    pub fn release(&mut self, request: &Id) {
        if let Some(verdict) = self
            .jobs
            .get_mut(request)
            .and_then(|job| job.verdict.take())
        {
            self.settle(request, verdict);
        }
    }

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

    fn notices_about(&self, request: &Id) -> impl Iterator<Item = &Item> {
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

    fn end_goal(&mut self) {
        for job in self.jobs.values_mut() {
            job.has_goal = false;
        }
    }

    pub(super) fn begin_stop(&mut self, stopping: &Stopping) {
        for (id, job) in &mut self.jobs {
            if stopping
                .request_id
                .as_ref()
                .is_none_or(|request| request == id)
            {
                job.decide((Status::Cancelled, None));
            }
        }
        if let Some(turn) = &mut self.turn {
            turn.others_go_on |= stopping.turn == Some(turn.number);
        }
    }

    pub(super) fn finish_stop(&mut self, stopped: &Stopped) {
        for child in &stopped.subagents {
            // Its report is withheld, so another job that waited for it can never complete.
            for job in self
                .jobs
                .values_mut()
                .filter(|job| job.awaited.contains(child))
            {
                job.decide((Status::Cancelled, None));
            }
            self.end_subagent(child);
        }
        for schedule in &stopped.schedules {
            self.end_schedule(schedule, true);
        }
        if stopped.goal {
            self.end_goal();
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
    fn settle(&mut self, id: &Id, (status, error): Verdict) {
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
