//! The part of the state machine that comes after the agent has stopped: taking its changes,
//! judging its answer, the check, the merge queue and the landing.
//!
//! Each of these stages has one chore, which is safe to repeat, so a restart begins it again.

use super::machine::{BEGIN, SAVE};
use super::{CheckRun, Effect, Ending, Job, OutputSchema, Plan, Stage, Verify, prompts};
use crate::base::error::Error;
use crate::base::text;
use crate::domain::changes::{self, Changes, Turn};
use crate::domain::fold::work::{Problem, REPORT_TOOL, Status, Work};
use std::sync::{Arc, OnceLock};

impl Job {
    /// The work of its earlier rounds, followed by this one.
    pub fn work_with(&self, round: Work) -> Work {
        match &self.work {
            Some(earlier) => earlier.followed_by(&round),
            None => round,
        }
    }

    /// A round of the agent's work is over.
    pub(super) fn end_round(&mut self, status: Status, round: Work, now: i64) -> Vec<Effect> {
        self.state.run.feedback = None;
        self.work = Some(Arc::new(self.work_with(round)));
        if self.plan.is_some() {
            self.state.run.rounds.extend(self.state.message.clone());
            let work = self.work_mut();
            let leaves_commands = work.still_running().next().is_some();
            let reminder =
                (leaves_commands && work.is_ok(status)).then(|| prompts::still_running(work));
            if let Some(reminder) = reminder
                && self.state.ending.is_none()
                && !std::mem::replace(&mut self.state.run.was_reminded, true)
            {
                return self.go_back(reminder);
            }
        }
        self.close(status, now)
    }

    /// No more is sent to the agent for now. What it has changed is taken first.
    pub(super) fn close(&mut self, status: Status, now: i64) -> Vec<Effect> {
        let has_snapshot = self
            .state
            .changes
            .as_ref()
            .is_some_and(|changes| changes.base.is_some());
        if has_snapshot || !self.state.run.rounds.is_empty() {
            self.state.stage = Stage::Capturing { status };
            return vec![SAVE, BEGIN];
        }
        self.settle(status, now)
    }

    pub(super) fn captured(
        &mut self,
        status: Status,
        changes: Option<Changes>,
        now: i64,
    ) -> Vec<Effect> {
        self.state.changes = changes;
        let spec = self.spec.clone();
        let Some(plan) = &spec.plan else {
            return self.settle(status, now);
        };
        let work = self.work_mut();
        for command in &mut work.background {
            command.killed = true;
        }
        if let Some(reason) = work.gave_up.clone() {
            work.add_problem(Problem::GaveUp);
            work.error
                .get_or_insert(format!("the agent gave up: {reason}"));
        }
        if !work.is_ok(status) {
            return self.settle(status, now);
        }
        if self.state.ending.is_some() {
            return self.settle(Status::Cancelled, now);
        }
        if let Err(fault) = self.take_output(plan) {
            self.work_mut().error = Some(format!("the output is not valid: {fault}"));
            return self.retry(Problem::Output, prompts::invalid_output(&fault), now);
        }
        self.check(false, now)
    }

    /// Keeps what the agent handed in, if it fits the schema.
    fn take_output(&mut self, plan: &Plan) -> Result<(), String> {
        let Some(schema) = &plan.output_schema else {
            return Ok(());
        };
        let schema = serde_json::from_str(schema).map_err(|error| error.to_string())?;
        let schema = OutputSchema::new(&schema).map_err(|error| error.error)?;
        let work = self.work_mut();
        let picked = match work.reported.take().or(work.output.take()) {
            // A bare string may be the JSON of a value, or the value itself.
            Some(reported) => schema.pick(&[reported.clone(), text::json(&reported)]),
            None => schema
                .pick(&[work.final_message().to_owned()])
                .map_err(|_| format!("{REPORT_TOOL} was not given an output")),
        };
        work.output = Some(picked?);
        Ok(())
    }

    /// `merged` says that the job holds its turn in the merge queue, with others' work in its copy.
    pub(super) fn check(&mut self, merged: bool, now: i64) -> Vec<Effect> {
        if self.plan.as_ref().is_none_or(|plan| plan.verify.is_none()) {
            return self.passed(merged, now);
        }
        self.state.stage = Stage::Checking { merged };
        vec![SAVE, BEGIN]
    }

    pub(super) fn checked(&mut self, merged: bool, run: &CheckRun, now: i64) -> Vec<Effect> {
        let command = self.plan.as_ref().and_then(|plan| plan.verify.as_deref());
        let earlier = self.state.run.verify.as_ref();
        let attempts = earlier.map_or(0, |verify| verify.attempts) + 1;
        let verify = Verify::of(command.unwrap_or_default(), attempts, run);
        self.state.run.verify = Some(verify.clone());
        if self.state.ending.is_some() {
            return self.settle(Status::Cancelled, now);
        }
        if verify.has_passed() {
            return self.passed(merged, now);
        }
        self.retry(Problem::Verify, prompts::failed_check(&verify, merged), now)
    }

    fn passed(&mut self, has_turn: bool, now: i64) -> Vec<Effect> {
        let applies = self.plan.as_ref().is_some_and(|plan| plan.apply);
        let Some(changes) = self.changes_in_copy().filter(|_| applies) else {
            return self.settle(Status::Completed, now);
        };
        // A job that changed nothing has nothing to check against others' work.
        let has_turn = has_turn || changes.files == 0;
        self.state.stage = Stage::Landing { has_turn };
        vec![SAVE, BEGIN]
    }

    pub(super) fn turn_came(&mut self, turn: Turn, changes: Changes, now: i64) -> Vec<Effect> {
        // An earlier turn, of which a crash left no word, may have merged others' work already.
        let is_unsure = std::mem::take(&mut self.state.run.may_have_landed);
        let conflict = prompts::conflict(&changes.conflicts);
        let has_landed = changes.state == changes::State::Applied;
        self.state.changes = Some(changes);
        match turn {
            _ if has_landed => self.passed(true, now),
            _ if self.state.ending.is_some() => self.settle(Status::Cancelled, now),
            Turn::Ready if !is_unsure => self.passed(true, now),
            Turn::Ready | Turn::Merged => self.check(true, now),
            Turn::Conflict => self.retry(Problem::Conflict, conflict, now),
        }
    }

    pub(super) fn landed(&mut self, changes: Changes, now: i64) -> Vec<Effect> {
        if changes.state != changes::State::Applied {
            self.work_mut().add_problem(Problem::Conflict);
        }
        self.state.changes = Some(changes);
        // A cancel that came during the landing was too late.
        self.state.ending = None;
        self.settle(Status::Completed, now)
    }

    /// Hands a failure back to the agent, or ends with it if no retry is left.
    fn retry(&mut self, problem: Problem, feedback: String, now: i64) -> Vec<Effect> {
        let retries = self.plan.as_ref().map_or(0, |plan| plan.retries);
        if self.state.run.retries >= retries {
            self.work_mut().add_problem(problem);
            return self.settle(Status::Completed, now);
        }
        self.state.run.retries += 1;
        self.work_mut().error = None;
        let mut effects = self.go_back(feedback);
        effects.push(Effect::LeaveQueue);
        effects
    }

    fn go_back(&mut self, feedback: String) -> Vec<Effect> {
        self.state.run.feedback = Some(feedback);
        self.state.stage = Stage::Ready { first: false };
        vec![SAVE, Effect::AwaitTurn]
    }

    /// A chore could not be done.
    pub(super) fn fail(&mut self, failure: Error, now: i64) -> Vec<Effect> {
        if self.state.ending.is_some() {
            return self.settle(Status::Cancelled, now);
        }
        self.work_mut().error = Some(failure.error.clone());
        self.state.run.failure = Some(failure);
        self.settle(Status::Errored, now)
    }

    pub(super) fn settle(&mut self, status: Status, now: i64) -> Vec<Effect> {
        let limit = match self.state.ending.take() {
            Some(Ending::Limit(limit)) if status != Status::Completed => Some(limit),
            _ => None,
        };
        // A plain job ends when its log says so, however much later rice reads that.
        let is_timed_by_log = self.plan.is_none();
        let started_at = self.state.run.started_at;
        let work = self.work_mut();
        work.started_at = started_at.unwrap_or(work.started_at);
        if !is_timed_by_log || work.ended_at == 0 {
            work.ended_at = now.max(work.started_at);
        }
        work.reported = None;
        if limit.is_some() {
            work.add_problem(Problem::Limit);
        }
        let at = work.ended_at;
        self.state.run.limit = limit;
        self.state.stage = Stage::Settled { status, at };
        if self.writes && self.state.changes.is_none() && self.work_mut().tool_call_count > 0 {
            let why = "rice was not running when the job began";
            self.state.changes = Some(Changes::unavailable(&self.cwd, why));
        }
        self.name_changed_files();
        vec![SAVE, Effect::Release]
    }

    /// The snapshots know better than the log which files changed.
    pub(super) fn name_changed_files(&mut self) {
        let changes = self.state.changes.as_ref();
        if let Some(changes) = changes.filter(|changes| changes.result.is_some()) {
            let paths = changes.paths.clone();
            self.work_mut().files_changed = paths;
        }
    }

    pub(super) fn work_mut(&mut self) -> &mut Work {
        self.summary = OnceLock::new();
        Arc::make_mut(self.work.get_or_insert_default())
    }
}
