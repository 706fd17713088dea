//! A job's state machine. It says what follows from each event, and does none of it.
//!
//! Two rules make a job run at most once. It goes to dsh only on [`Event::Turn`] while it is
//! ready, and it is ready only when new, or when resumed after dsh's log has shown that it never
//! started.

use super::{Ending, Job, Stage, preview_of};
use crate::base::error::{Code, Error};
use crate::base::{limits, text};
use crate::domain::fold::Progress;
use crate::domain::fold::work::{Status, Work};
use crate::domain::policy::Rights;
use std::sync::{Arc, OnceLock};

#[derive(Clone, Debug)]
pub enum Event {
    /// A caller has sent it, with this text.
    Accepted(String),
    /// rice has started, or the job's actor has been rebuilt.
    Restarted,
    /// Its turn has come among the session's commands.
    Turn,
    /// dsh has answered the prompt, and the log has been read up to that answer.
    Answered,
    /// dsh does not have it: the store, the policy or dsh itself said no.
    Refused(Error),
    /// What dsh's log says.
    Logged(Progress),
    /// dsh no longer has the session.
    LogGone,
    /// Its session is being cancelled.
    Park,
    Resume(Rights),
    /// New text, while it is parked.
    Edit(String),
    /// Drop it, unless it has started.
    Withdraw,
    Cancel,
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
    Save { task: Option<String> },
    /// Once it is saved, ask the session for a turn.
    AwaitTurn,
    /// Give it to dsh now.
    Send,
    /// Stop its work in dsh, without waiting for any write.
    Stop,
    /// It was never accepted: free its id.
    Forget(Error),
}

const SAVE: Effect = Effect::Save { task: None };

impl Job {
    pub fn step(&mut self, event: Event, now: i64) -> Vec<Effect> {
        if let Stage::Settled { status, .. } = self.state.stage {
            return self.amend(status, event);
        }
        match (event, self.state.stage) {
            (Event::Accepted(task), Stage::Ready { .. }) => {
                vec![Effect::Save { task: Some(task) }, Effect::AwaitTurn]
            }
            (Event::Restarted, Stage::Parked { .. }) => Vec::new(),
            (Event::Restarted, _) => {
                self.state.stage = Stage::Recovering;
                self.pending_stop()
            }
            (Event::Turn, Stage::Ready { first }) => {
                self.state.stage = Stage::Sending { first };
                vec![Effect::Send]
            }
            // dsh silently skips an id that is already in its log.
            (Event::Answered, Stage::Sending { first }) => {
                let refusal = self.used_before();
                self.refuse(first, refusal, now)
            }
            (Event::Refused(refusal), Stage::Ready { first } | Stage::Sending { first }) => {
                self.refuse(first, refusal, now)
            }
            (Event::Logged(progress), _) => self.follow(progress, now),
            (Event::LogGone, _) => {
                let work = failed("the session's log is gone from dsh");
                self.end(Status::Interrupted, work, now)
            }
            (Event::Park, Stage::Ready { .. }) => self.park(now),
            (Event::Resume(sender), Stage::Parked { .. }) => {
                self.state.stage = Stage::Ready { first: false };
                self.state.sender = Some(sender);
                vec![SAVE, Effect::AwaitTurn]
            }
            (Event::Edit(task), Stage::Parked { .. }) => self.edit(task),
            (Event::Withdraw | Event::Cancel, Stage::Ready { .. } | Stage::Parked { .. }) => {
                self.end(Status::Cancelled, Work::default(), now)
            }
            (Event::Withdraw, Stage::Queued) => {
                self.state.ending.get_or_insert(Ending::Withdraw);
                Vec::new()
            }
            (Event::Cancel, _) => {
                self.state.ending = Some(Ending::Cancel);
                vec![Effect::Stop, SAVE]
            }
            (Event::CancelRefused, _) => {
                self.state.ending = None;
                vec![SAVE]
            }
            (Event::Stopped(work), _) => self.end(Status::Cancelled, *work, now),
            (Event::Tick, Stage::Parked { .. }) if self.is_due(now) => {
                let work = failed("it was parked for 30 days, and nobody resumed it");
                self.end(Status::Cancelled, work, now)
            }
            (Event::Tick, _) => self.pending_stop(),
            _ => Vec::new(),
        }
    }

    /// Whether [`Event::Tick`] would do anything.
    pub fn is_due(&self, now: i64) -> bool {
        match self.state.stage {
            Stage::Parked { since } => now - since > limits::PARKED_MS,
            Stage::Settled { .. } => false,
            _ => self.state.ending == Some(Ending::Cancel),
        }
    }

    /// A cancel holds until the job has settled.
    fn pending_stop(&self) -> Vec<Effect> {
        match self.state.ending {
            Some(Ending::Cancel) => vec![Effect::Stop],
            _ => Vec::new(),
        }
    }

    fn follow(&mut self, progress: Progress, now: i64) -> Vec<Effect> {
        let was_parked = matches!(self.state.stage, Stage::Parked { .. });
        let mut effects = Vec::new();
        match progress {
            // That was before it was resumed, or it has not got there yet.
            Progress::Discarded if was_parked || self.is_on_its_way() => return effects,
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
            Progress::Settled {
                message,
                status,
                work,
            } => {
                self.state.message = Some(message);
                return self.settle(status, *work);
            }
        }
        // Queued and working are not worth a write: after a restart, the log tells them again.
        if was_parked {
            effects.push(SAVE);
        }
        effects
    }

    fn edit(&mut self, task: String) -> Vec<Effect> {
        self.state.preview = preview_of(&task);
        vec![Effect::Save { task: Some(task) }]
    }

    /// The job is out of dsh's inbox, and never started.
    fn park(&mut self, now: i64) -> Vec<Effect> {
        if self.state.ending.is_some() {
            return self.end(Status::Cancelled, Work::default(), now);
        }
        self.state.stage = Stage::Parked { since: now };
        vec![SAVE]
    }

    fn refuse(&mut self, first: bool, refusal: Error, now: i64) -> Vec<Effect> {
        if !first {
            return self.park(now);
        }
        self.end(Status::Errored, failed(&refusal.error), now);
        vec![Effect::Forget(refusal)]
    }

    fn used_before(&self) -> Error {
        let id = text::quote(&self.id);
        Code::Conflict
            .error(format!("requestId {id} was used in this session before"))
            .hint("session_result has that job's result. Give a new job a new id.")
    }

    /// Settles the job by rice's own word.
    fn end(&mut self, status: Status, mut work: Work, now: i64) -> Vec<Effect> {
        work.ended_at = now.max(work.started_at);
        self.settle(status, work)
    }

    fn settle(&mut self, status: Status, work: Work) -> Vec<Effect> {
        let at = work.ended_at;
        self.state.stage = Stage::Settled { status, at };
        self.state.ending = None;
        self.set_work(work)
    }

    /// A settled job gains only what its background commands bring. Its status never changes.
    fn amend(&mut self, settled: Status, event: Event) -> Vec<Effect> {
        let known = self.work.as_ref().map_or(u32::MAX, |work| work.revision);
        match event {
            Event::Logged(Progress::Settled { status, work, .. })
                if status == settled && work.revision > known =>
            {
                self.set_work(*work)
            }
            _ => Vec::new(),
        }
    }

    fn set_work(&mut self, work: Work) -> Vec<Effect> {
        self.work = Some(Arc::new(work));
        self.summary = OnceLock::new();
        vec![SAVE]
    }
}

fn failed(cause: &str) -> Work {
    Work {
        error: Some(cause.to_owned()),
        ..Work::default()
    }
}
