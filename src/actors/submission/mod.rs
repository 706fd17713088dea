//! One actor for each unfinished job. It runs the job's state machine, and carries out what that
//! says. A submit or a restart starts it, and it ends when the job's final status is on disk.
//!
//! The machine moves at once, and callers see a move only after it has been written. So nothing
//! that was read can be taken back, and a store that fails holds up no stop.

mod chores;
mod registry;
mod schedule;

pub use registry::{Deps, Neighbours, Submissions};

use super::supervisor::{Child, Handle, Monitor};
use crate::base::error::{Code, Error, Result};
use crate::base::{limits, now_ms};
use crate::domain::fold::work::{Status, Work};
use crate::domain::job::{Effect, Event, Job};
use actix::prelude::*;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

const RETRY: Duration = Duration::from_secs(1);

pub struct Submission {
    monitor: Monitor<Self>,
    /// The job's text, until it has been written.
    unsaved_task: Option<String>,

    /// What is to be done once the job is saved.
    wants_turn: bool,
    wants_chore: bool,
    wants_release: bool,
    is_stopping: bool,
}

pub struct State {
    /// The job as the machine has it.
    current: RefCell<Job>,
    /// The job as callers see it.
    shown: RefCell<Rc<Job>>,
    /// The store has no row for it yet.
    is_new: Cell<bool>,
    is_unsaved: Cell<bool>,
    is_saving: Cell<bool>,
    /// Why the last write failed.
    save_failure: RefCell<Option<Error>>,
    /// Why the last thing that was asked of it, sending or cancelling, was refused.
    refusal: RefCell<Option<Error>>,
}

impl State {
    fn of(job: Job) -> Self {
        Self {
            shown: RefCell::new(Rc::new(job.clone())),
            current: RefCell::new(job),
            is_new: Cell::new(false),
            is_unsaved: Cell::new(false),
            is_saving: Cell::new(false),
            save_failure: RefCell::default(),
            refusal: RefCell::default(),
        }
    }
}

impl Handle<Submission> {
    pub fn job(&self) -> Rc<Job> {
        self.shown.borrow().clone()
    }

    pub fn status(&self) -> Status {
        self.shown.borrow().status()
    }

    /// Where the machine is, which callers may not have been shown yet.
    pub(super) fn current_status(&self) -> Status {
        self.current.borrow().status()
    }

    pub(super) fn report(&self, event: Event) {
        self.tell(Step(event));
    }

    /// Tells the machine, and gives what it said.
    pub(super) async fn step(&self, event: Event) -> Vec<Effect> {
        self.ask(Step(event)).await.unwrap_or_default()
    }

    /// Resolves when the machine has taken in all that it has been told.
    async fn told(&self) {
        // The actor of a job that has settled is gone, and has nothing left to do.
        let _ = self.ask(Ping).await;
    }

    /// Resolves when all that the actor has been told is on disk and visible, or the store fails.
    pub async fn saved(&self) -> Result<()> {
        self.told().await;
        let is_done = || !self.is_unsaved.get() && !self.is_saving.get();
        let is_stuck = || self.save_failure.borrow().is_some();
        self.until(limits::HOST_DEADLINE, || is_done() || is_stuck())
            .await;
        if is_done() {
            return Ok(());
        }
        let failure = self.save_failure.borrow().clone();
        Err(failure.unwrap_or_else(|| Code::Overloaded.error("the store is slow to write")))
    }

    /// Resolves when dsh has the job, or has refused it. A job with a plan need only be on disk.
    pub async fn delivered(&self) -> Result<()> {
        let has_arrived = || {
            let job = self.shown.borrow();
            !self.is_new.get() && (job.plan.is_some() || !job.is_on_its_way())
        };
        if !self.until(limits::HOST_DEADLINE, has_arrived).await {
            let id = crate::base::text::quote(&self.id);
            let hint = format!("It may still run. Poll or retry with requestId {id}.");
            return Err(crate::host::timed_out("a prompt").hint(hint));
        }
        self.refusal.borrow().clone().map_or(Ok(()), Err)
    }

    /// Resolves when the job has stopped, wherever it was. If dsh stalls, the cancel still holds.
    pub async fn cancel(&self) -> Result<()> {
        self.refusal.take();
        self.report(Event::Cancel);
        // Its changes are taken only once the stop is on disk, and a cancel does not wait for room.
        let is_stuck = || self.is_cancelled() && self.save_failure.borrow().is_some();
        let is_over = || self.current_status().is_settled() || is_stuck();
        let is_refused = || self.refusal.borrow().is_some();
        self.until(limits::HOST_DEADLINE, || is_over() || is_refused())
            .await;
        if is_over() {
            return Ok(());
        }
        Err(self
            .refusal
            .take()
            .unwrap_or_else(super::session::cancel_holds))
    }

    /// Whether the machine has cancelled it, even if that could not be written yet.
    pub fn is_cancelled(&self) -> bool {
        let job = self.current.borrow();
        let status = match job.state.stage {
            crate::domain::job::Stage::Capturing { status } => status,
            _ => job.status(),
        };
        status == Status::Cancelled
    }
}

impl Submission {
    fn step(&mut self, event: Event, context: &mut Context<Self>) -> Vec<Effect> {
        let state = self.monitor.handle.clone();
        match &event {
            Event::Refused(refusal) if state.job().plan.is_none() => {
                *state.refusal.borrow_mut() = Some(refusal.clone())
            }
            Event::Resume(_) => *state.refusal.borrow_mut() = None,
            _ => {}
        }

        let mut effects = state.current.borrow_mut().step(event, now_ms());
        for effect in &mut effects {
            match effect {
                Effect::Save { task } => {
                    state.is_unsaved.set(true);
                    self.unsaved_task = task.take().or(self.unsaved_task.take());
                }
                Effect::AwaitTurn => self.wants_turn = true,
                // The session's command that asked does that.
                Effect::Send => {}
                Effect::Begin => self.wants_chore = true,
                Effect::Stop => self.stop(context),
                Effect::Interrupt => self.monitor.registry.interrupt(&state.current.borrow()),
                Effect::LeaveQueue => self.monitor.registry.leave_queue(&state.current.borrow()),
                Effect::Release => self.wants_release = true,
                Effect::Forget(refusal) => {
                    self.forget(refusal.clone(), context);
                    return Vec::new();
                }
            }
        }
        self.save(context);
        effects
    }

    /// Writes the job if it must be written, and then shows it.
    fn save(&mut self, context: &mut Context<Self>) {
        let state = self.monitor.handle.clone();
        if state.is_saving.get() {
            return state.wake_waiters();
        }
        let job = state.current.borrow().clone();
        if !state.is_unsaved.replace(false) {
            return self.show(job, context);
        }
        state.is_saving.set(true);
        let store = &self.monitor.registry.deps().store;
        let written = store.save_job(job, self.unsaved_task.clone(), state.is_new.get());
        let task = self.unsaved_task.take();
        let then = move |outcome, this: &mut Self, context: &mut Context<Self>| match outcome {
            Ok(job) => this.saved(job, context),
            Err(error) => this.failed_to_save(error, task, context),
        };
        context.spawn(written.into_actor(self).map(then));
    }

    fn saved(&mut self, job: Job, context: &mut Context<Self>) {
        let state = self.monitor.handle.clone();
        state.is_new.set(false);
        state.is_saving.set(false);
        state.save_failure.take();
        // The store keeps the start of a long answer, so memory need not.
        if !state.is_unsaved.get() {
            state.current.borrow_mut().work = job.work;
        }
        self.save(context);
    }

    fn failed_to_save(&mut self, error: Error, task: Option<String>, context: &mut Context<Self>) {
        let state = self.monitor.handle.clone();
        if state.is_new.get() {
            self.step(Event::Unrecorded(error), context);
            return;
        }
        self.unsaved_task = self.unsaved_task.take().or(task);
        state.is_unsaved.set(true);
        state.save_failure.replace(Some(error));
        state.wake_waiters();
        context.run_later(RETRY, move |this, context| {
            state.is_saving.set(false);
            this.save(context);
        });
    }

    fn show(&mut self, job: Job, context: &mut Context<Self>) {
        let Monitor { registry, handle } = &self.monitor;
        if std::mem::take(&mut self.wants_turn) {
            let delivery = registry.sessions().deliver(handle);
            let then = |outcome: Result<()>, this: &mut Self, context: &mut Context<Self>| {
                // The session's actor died, or dsh went away, with the job in an unknown place.
                if outcome.is_err() && this.monitor.handle.current.borrow().is_on_its_way() {
                    this.recover(context);
                }
            };
            context.spawn(delivery.into_actor(self).map(then));
        }
        if std::mem::take(&mut self.wants_chore) && job.state.stage.has_chore() {
            let submissions = registry.clone();
            let job = job.clone();
            let chore = Box::pin(async move { submissions.do_chore(&job).await });
            context.spawn(chore.into_actor(self).map(|event, this, context| {
                this.step(event, context);
            }));
        }
        if std::mem::take(&mut self.wants_release) {
            registry.release(&job);
        }
        registry.show(handle, job);
    }

    /// Has the session's log say where the job is.
    fn recover(&mut self, context: &mut Context<Self>) {
        self.step(Event::Restarted, context);
        let session = self.monitor.handle.job().session.clone();
        self.monitor.registry.sessions().reload(&session);
    }

    fn stop(&mut self, context: &mut Context<Self>) {
        if std::mem::replace(&mut self.is_stopping, true) {
            return;
        }
        let Monitor { registry, handle } = &self.monitor;
        let stopped = registry
            .sessions()
            .stop_job(handle.current.borrow().clone());
        let then = |outcome: Result<Work>, this: &mut Self, context: &mut Context<Self>| {
            this.is_stopping = false;
            let event = match outcome {
                Ok(work) => Event::Stopped(Box::new(work)),
                Err(error) if error.code == Code::Conflict => {
                    this.monitor.handle.refusal.replace(Some(error));
                    Event::CancelRefused
                }
                // The supervisor's next round asks again.
                Err(error) => return tracing::warn!(%error, "cannot stop a job yet"),
            };
            this.step(event, context);
        };
        context.spawn(stopped.into_actor(self).map(then));
    }

    /// Frees the id of a job that was never accepted. Anyone who found it early sees it fail.
    fn forget(&mut self, refusal: Error, context: &mut Context<Self>) {
        let state = self.monitor.handle.clone();
        state.refusal.replace(Some(refusal));
        state.is_saving.set(true);
        let store = &self.monitor.registry.deps().store;
        // If this fails too the row stays, and the next start finds it parked.
        let released = store.release_job(state.id.clone()).into_actor(self);
        context.wait(released.map(move |_, this, context| {
            state.is_saving.set(false);
            state.is_unsaved.set(false);
            state.is_new.set(false);
            state.shown.replace(Rc::new(state.current.borrow().clone()));
            this.monitor.registry.remove(&state);
            context.stop();
        }));
    }
}

#[derive(Message)]
#[rtype(result = "Vec<Effect>")]
struct Step(Event);

#[derive(Message)]
#[rtype(result = "()")]
struct Ping;

impl Child for Submission {
    const KIND: &'static str = "submission";
    type Deps = Deps;
    type State = State;

    fn new(monitor: Monitor<Self>) -> Self {
        Self {
            monitor,
            unsaved_task: None,
            wants_turn: false,
            wants_chore: false,
            wants_release: false,
            is_stopping: false,
        }
    }

    fn describe(job: &Handle<Self>) -> &'static str {
        job.status().name()
    }

    fn supervise(submissions: &Rc<Submissions>, job: &Rc<Handle<Self>>) {
        submissions.enforce_limits(job);
        if submissions.deps().places.is_next(&job.id) {
            submissions.schedule();
        }
        if job.current.borrow().is_due(now_ms()) {
            job.report(Event::Tick);
        }
    }
}

impl Actor for Submission {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        // Whatever its predecessor was told and lost, the log tells again.
        let state = self.monitor.handle.clone();
        if state.is_rebuilt() {
            state.is_saving.set(false);
            state.is_unsaved.set(true);
            self.recover(context);
        }
    }
}

impl Handler<Step> for Submission {
    type Result = MessageResult<Step>;

    fn handle(&mut self, Step(event): Step, context: &mut Context<Self>) -> Self::Result {
        MessageResult(self.step(event, context))
    }
}

impl Handler<Ping> for Submission {
    type Result = ();

    fn handle(&mut self, _: Ping, _: &mut Context<Self>) {}
}
