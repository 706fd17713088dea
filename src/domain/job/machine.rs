//! A job's state machine. It says what follows from each event, and does none of it. This file
//! takes the job to the agent, and `finish.rs` on from there.
//!
//! Two rules make the agent's work run at most once. A round of it goes to dsh only on
//! [`Event::Turn`] while the job is ready. And a job is ready only for a round that is new, or
//! that dsh's log has shown never to have started.

use super::{CheckRun, Ending, Job, Limit, Stage, preview_of};
use crate::base::error::{Code, Error};
use crate::base::{Id, limits, text};
use crate::domain::changes::{Changes, Turn};
use crate::domain::fold::Progress;
use crate::domain::fold::work::{Problem, Status, Work};
use crate::domain::policy::Rights;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub enum Event {
    /// A caller has sent it, with this text.
    Accepted(String),
    /// The store could not take it, so it was never accepted.
    Unrecorded(Error),
    /// rice has started, or the job's actor has been rebuilt.
    Restarted,
    /// All that it comes after is `ok`, and there is room.
    Start,
    /// This job, which it comes after, did not end `ok`.
    DependencyFailed(Id),
    /// Its session is there, and its copy if it has one.
    Prepared(Option<Changes>),
    /// Its turn has come among the session's commands.
    Turn,
    /// dsh has answered the prompt, and the log has been read up to that answer.
    Answered,
    /// dsh does not have it: the policy or dsh itself said no.
    Refused(Error),
    /// What dsh's log says.
    Logged(Progress),
    /// dsh's log has no word of it.
    Missing,
    /// dsh no longer has the session.
    LogGone,
    /// The folder in which it works in place has been recorded.
    Snapshotted(Changes),
    Captured(Option<Changes>),
    Checked(CheckRun),
    /// Its turn has come in the merge queue.
    QueueTurn(Turn, Changes),
    Landed(Changes),
    /// The chore of its stage could not be done.
    Failed(Error),
    /// A caller has applied or undone its changes.
    Changed(Changes),
    /// Its session is being cancelled.
    Park,
    Resume(Rights),
    /// New text, while it is parked.
    Edit(String),
    /// Drop it, unless it has started.
    Withdraw,
    Cancel,
    OverLimit(Limit),
    /// A cancel would stop another job too.
    CancelRefused,
    /// Nothing of it runs in dsh any more. Holds what it has done.
    Stopped(Box<Work>),
    /// Time has passed.
    Tick,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Write the job, with its text if that is new. Nobody sees the change before that.
    Save {
        task: Option<String>,
    },
    /// Once it is saved, ask the session for a turn.
    AwaitTurn,
    /// Give it to dsh now.
    Send,
    /// Once it is saved, do the chore of its stage.
    Begin,
    /// Stop its work in dsh, without waiting for any write.
    Stop,
    /// Cut the chore of its stage short.
    Interrupt,
    LeaveQueue,
    /// Once it is saved, give back its copy and its places.
    Release,
    /// It was never accepted: free its id.
    Forget(Error),
}

pub(super) const SAVE: Effect = Effect::Save { task: None };
pub(super) const BEGIN: Effect = Effect::Begin;

impl Job {
    pub fn step(&mut self, event: Event, now: i64) -> Vec<Effect> {
        use Stage::*;
        match (event, self.state.stage) {
            (Event::Changed(changes), Settled { .. }) => {
                self.state.changes = Some(changes);
                self.name_changed_files();
                vec![SAVE]
            }
            (event, Settled { status, .. }) => self.amend(status, event),
            (Event::Accepted(task), Waiting) => vec![Effect::Save { task: Some(task) }],
            (Event::Accepted(task), _) => {
                vec![Effect::Save { task: Some(task) }, Effect::AwaitTurn]
            }
            (Event::Unrecorded(refusal), _) => self.forget(refusal, now),
            (Event::Restarted, _) => self.restart(now),

            (Event::Start, Waiting) => {
                self.state.run.started_at.get_or_insert(now);
                self.state.stage = Preparing;
                vec![SAVE, BEGIN]
            }
            (Event::DependencyFailed(id), Waiting) => {
                let work = self.work_mut();
                work.add_problem(Problem::Dependency);
                work.error = Some(format!(
                    "it comes after {}, which is not ok",
                    text::quote(&id)
                ));
                self.settle(Status::Cancelled, now)
            }
            (Event::Prepared(changes), Preparing) => {
                self.state.changes = changes;
                if self.state.ending.is_some() {
                    return self.close(Status::Cancelled, now);
                }
                self.state.stage = Ready { first: false };
                vec![SAVE, Effect::AwaitTurn]
            }

            (Event::Turn, Ready { first }) => {
                self.state.stage = Sending { first };
                vec![Effect::Send]
            }
            // dsh silently skips an id that is already in its log.
            (Event::Answered, Sending { first }) => self.refuse(first, self.used_before(), now),
            (Event::Refused(refusal), Ready { first } | Sending { first }) => {
                self.refuse(first, refusal, now)
            }
            (Event::Logged(progress), stage) if stage.follows_log() => self.follow(progress, now),
            (event @ Event::Logged(_), Capturing { status }) => self.amend(status, event),
            (Event::Missing, stage) if stage.follows_log() => self.missing(now),
            (Event::LogGone, stage) if stage.follows_log() => {
                self.work_mut().error = Some("the session's log is gone from dsh".into());
                self.close(Status::Interrupted, now)
            }
            (Event::Snapshotted(changes), Working) if self.state.changes.is_none() => {
                self.state.changes = Some(changes);
                vec![SAVE]
            }

            (Event::Captured(changes), Capturing { status }) => self.captured(status, changes, now),
            (Event::Checked(run), Checking { merged }) => self.checked(merged, &run, now),
            (Event::QueueTurn(turn, changes), Landing { .. }) => self.turn_came(turn, changes, now),
            (Event::Landed(changes), Landing { .. }) => self.landed(changes, now),
            (Event::Failed(failure), stage) if stage.has_chore() => self.fail(failure, now),

            (Event::Park, Waiting | Ready { .. }) => self.park(now),
            (Event::Park, stage) if stage.has_chore() => self.end_early(Ending::Cancel, now),
            (Event::Resume(sender), Parked { .. }) => {
                self.state.sender = Some(sender);
                if self.plan.is_some() {
                    self.state.run.started_at = None;
                    self.state.stage = Waiting;
                    return vec![SAVE];
                }
                self.state.stage = Ready { first: false };
                vec![SAVE, Effect::AwaitTurn]
            }
            (Event::Edit(task), Parked { .. }) => self.edit(task),
            (Event::Withdraw, _) if self.status() == Status::Running => Vec::new(),
            (Event::Withdraw, Queued) => {
                self.state.ending.get_or_insert(Ending::Withdraw);
                Vec::new()
            }
            (Event::Withdraw, Sending { .. } | Recovering) => Vec::new(),
            (Event::Withdraw | Event::Cancel, _) => self.end_early(Ending::Cancel, now),
            (Event::OverLimit(limit), _) => self.end_early(Ending::Limit(limit), now),
            (Event::CancelRefused, _) => {
                self.state.ending = None;
                vec![SAVE]
            }
            (Event::Stopped(work), stage) if stage.follows_log() && self.is_ending() => {
                self.end_round(Status::Cancelled, *work, now)
            }
            (Event::Tick, Parked { .. }) if self.is_due(now) => {
                let why = "it was parked for 30 days, and nobody resumed it";
                self.work_mut().error = Some(why.into());
                self.close(Status::Cancelled, now)
            }
            (Event::Tick, _) => self.pending_stop(),
            _ => Vec::new(),
        }
    }

    /// Whether [`Event::Tick`] would do anything.
    pub fn is_due(&self, now: i64) -> bool {
        match self.state.stage {
            Stage::Parked { since } => now - since > limits::PARKED_MS,
            _ => !self.pending_stop().is_empty(),
        }
    }

    /// It has been told to stop, and has not settled yet.
    pub fn is_ending(&self) -> bool {
        matches!(self.state.ending, Some(Ending::Cancel | Ending::Limit(_)))
    }

    /// A cancel or a limit holds until the job has settled.
    fn pending_stop(&self) -> Vec<Effect> {
        match self.state.stage {
            _ if !self.is_ending() => Vec::new(),
            Stage::Checking { .. } | Stage::Landing { has_turn: false } => vec![Effect::Interrupt],
            stage if stage.follows_log() => vec![Effect::Stop],
            _ => Vec::new(),
        }
    }

    /// The first reason to stop stands.
    fn end_early(&mut self, ending: Ending, now: i64) -> Vec<Effect> {
        if !self.is_ending() {
            self.state.ending = Some(ending);
        }
        if let Stage::Waiting | Stage::Ready { .. } | Stage::Parked { .. } = self.state.stage {
            return self.close(Status::Cancelled, now);
        }
        let mut effects = self.pending_stop();
        effects.push(SAVE);
        effects
    }

    fn restart(&mut self, now: i64) -> Vec<Effect> {
        match self.state.stage {
            Stage::Waiting | Stage::Parked { .. } => Vec::new(),
            Stage::Preparing | Stage::Capturing { .. } => vec![BEGIN],
            // It may have landed. The merge queue knows.
            Stage::Landing { has_turn: true } => {
                self.state.stage = Stage::Landing { has_turn: false };
                self.state.run.may_have_landed = true;
                vec![BEGIN]
            }
            Stage::Landing { .. } if self.state.run.may_have_landed => vec![BEGIN],
            _ if self.state.stage.has_chore() && self.is_ending() => {
                self.settle(Status::Cancelled, now)
            }
            // Its turn in the merge queue is lost, and others' work may have come into its copy.
            Stage::Checking { .. } | Stage::Landing { .. } => {
                self.state.run.was_restarted = true;
                self.check(false, now)
            }
            _ => {
                self.state.stage = Stage::Recovering;
                self.pending_stop()
            }
        }
    }

    fn follow(&mut self, progress: Progress, now: i64) -> Vec<Effect> {
        let was_parked = matches!(self.state.stage, Stage::Parked { .. });
        match progress {
            // That was before it was resumed, or it has not got there yet.
            Progress::Discarded if was_parked || self.is_on_its_way() => return Vec::new(),
            Progress::Discarded => return self.park(now),
            Progress::Queued { message, edited } => {
                self.state.stage = Stage::Queued;
                self.state.message = Some(message);
                if let Some(task) = edited {
                    return self.edit(task);
                }
            }
            Progress::Running { message } => {
                self.state.stage = Stage::Working;
                self.state.message = Some(message);
                self.state.ending.take_if(|end| *end == Ending::Withdraw);
            }
            // The log's last word is of an earlier round, so it has none of this one.
            Progress::Settled { message, .. } if self.state.run.rounds.contains(&message) => {
                return match self.state.stage {
                    Stage::Recovering => self.missing(now),
                    _ => Vec::new(),
                };
            }
            Progress::Settled {
                message,
                status,
                work,
            } => {
                self.state.message = Some(message);
                return self.end_round(status, *work, now);
            }
        }
        // Queued and working are not worth a write: after a restart, the log tells them again.
        if was_parked { vec![SAVE] } else { Vec::new() }
    }

    /// A job that rice sees through by itself goes on, since dsh has never seen this round.
    fn missing(&mut self, now: i64) -> Vec<Effect> {
        if self.plan.is_some() && self.state.stage == Stage::Recovering && !self.is_ending() {
            self.state.stage = Stage::Ready { first: false };
            return vec![Effect::AwaitTurn];
        }
        self.follow(Progress::Discarded, now)
    }

    fn edit(&mut self, task: String) -> Vec<Effect> {
        self.state.preview = preview_of(&task);
        vec![Effect::Save { task: Some(task) }]
    }

    /// The job is out of dsh's inbox. Only one that has never started can wait for a resume.
    fn park(&mut self, now: i64) -> Vec<Effect> {
        if self.state.ending.is_some() || !self.state.run.rounds.is_empty() {
            return self.close(Status::Cancelled, now);
        }
        self.state.stage = Stage::Parked { since: now };
        vec![SAVE]
    }

    fn refuse(&mut self, first: bool, refusal: Error, now: i64) -> Vec<Effect> {
        if first {
            return self.forget(refusal, now);
        }
        if self.plan.is_none() {
            return self.park(now);
        }
        self.work_mut().error = Some(refusal.error.clone());
        self.state.run.failure = Some(refusal);
        self.close(Status::Errored, now)
    }

    fn forget(&mut self, refusal: Error, now: i64) -> Vec<Effect> {
        self.fail(refusal.clone(), now);
        vec![Effect::Forget(refusal)]
    }

    fn used_before(&self) -> Error {
        let id = text::quote(&self.id);
        Code::Conflict
            .error(format!("requestId {id} was used in this session before"))
            .hint("session_result has that job's result. Give a new job a new id.")
    }

    /// A job that is over gains only what its background commands bring, and its status never
    /// changes. One with a plan has none left.
    fn amend(&mut self, ended: Status, event: Event) -> Vec<Effect> {
        let known = self.work.as_ref().map_or(u32::MAX, |work| work.revision);
        match event {
            Event::Logged(Progress::Settled { status, work, .. })
                if self.plan.is_none() && status == ended && work.revision > known =>
            {
                self.work = Some(Arc::new(*work));
                if self.state.run.limit.is_some() {
                    self.work_mut().add_problem(Problem::Limit);
                }
                self.summary.take();
                self.name_changed_files();
                vec![SAVE]
            }
            _ => Vec::new(),
        }
    }
}
