//! The part of the fold that says what must be stopped before a job is over, and follows the stop.

use super::commands::Mode;
use super::work::Status;
use super::{Fold, Item, Tracked};
use crate::base::Id;
use crate::domain::record::{Stopped, Stopping};
use serde::Serialize;

/// The work that is one job's alone and has not stopped.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Leftovers {
    pub turn: Option<u64>,
    pub goal: bool,
    /// The tool of a persistent shell that it used, and that no other job may be using.
    pub shell: Option<String>,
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
        let is_its_shell = job.has_used_shell
            && !is_shared(&|other| other.has_used_shell)
            && (is_its_turn || self.turn.is_none());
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
            shell: self.shell.clone().filter(|_| is_its_shell),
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
            shell: self.shell.clone(),
            subagents: self.subagents.keys().cloned().collect(),
            notices: notices.map(|item| item.message.clone()).collect(),
            ..Leftovers::default()
        }
    }

    /// The persistent shell, if there is one and no job is at work.
    pub fn idle_shell(&self) -> Leftovers {
        Leftovers {
            shell: self.shell.clone().filter(|_| !self.is_busy()),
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
        if stopped.shell {
            self.shell = None;
        }
        if stopped.goal {
            self.end_goal();
        }
    }
}
