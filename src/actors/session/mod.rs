//! One actor for each dsh session in use. It owns the fold of the session's log, and a queue of
//! commands that it runs one at a time. Whoever first needs the session starts it, and its
//! supervisor stops it when it has been idle.
//!
//! Loading is recovery: at start, after a gap in `seq` and after a panic, it reads the log and
//! tells each unfinished job what the log says of it.

mod commands;
mod guard;
mod inbox;
mod queue;
mod registry;
mod saved;
mod stop;

pub use commands::Setup;
pub use guard::Guard;
pub use registry::{Deps, Lease, Sessions};
pub(super) use stop::cancel_holds;

use super::supervisor::{Child, Handle, Monitor};
use crate::base::error::{Code, Error, Result};
use crate::base::{Id, limits, paths};
use crate::domain::approval::Grant;
use crate::domain::event::Event;
use crate::domain::fold::work::Status;
use crate::domain::fold::{Fold, Progress};
use crate::domain::job;
use crate::domain::policy::{Sandbox, Target};
use crate::host::Header;
use crate::host::index::Row;
use crate::host::log::SessionLog;
use actix::prelude::*;
use indexmap::IndexMap;
use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::time::Duration;
use tokio::time::Instant;

/// How long dsh gets to log a decision that it has been given.
const DECISION_DEADLINE: Duration = Duration::from_secs(5);
/// The pause before a log that could not be read is tried again. It doubles up to the second.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How old the log of a session that another dsh works in may be when it is used.
const ELSEWHERE_AGE: Duration = Duration::from_secs(1);

pub struct Session {
    monitor: Monitor<Self>,
    queue: queue::Queue,
}

#[derive(Default)]
pub struct State {
    log: RefCell<SessionLog>,
    /// The log has every event that has arrived.
    is_current: Cell<bool>,
    failure: RefCell<Option<Failure>>,
    /// How many loads in a row have failed.
    failures: Cell<u32>,
    /// How many calls and commands are using it.
    leases: Cell<usize>,
    idle_since: Cell<Option<Instant>>,
    /// A command to empty the stalled inbox is queued.
    is_parking: Cell<bool>,
    /// A command to stop the work of failed jobs is queued.
    is_stopping: Cell<bool>,
    loaded_at: Cell<Option<Instant>>,
    remembered: RefCell<Vec<Grant>>,
}

/// Why the last load failed.
struct Failure {
    error: Error,
    /// Nothing while the next try is under way.
    retry_at: Option<Instant>,
}

impl Handle<Session> {
    pub fn log(&self) -> Ref<'_, SessionLog> {
        self.log.borrow()
    }

    pub fn fold(&self) -> Ref<'_, Fold> {
        Ref::map(self.log(), |log| &log.fold)
    }

    pub fn header(&self) -> Ref<'_, Header> {
        Ref::map(self.log(), |log| &log.header)
    }

    pub fn is_live(&self) -> bool {
        self.log().live
    }

    /// Why its log cannot be read, if it cannot.
    pub fn failure(&self) -> Option<Error> {
        Some(self.failure.borrow().as_ref()?.error.clone())
    }

    /// The session as the policy sees it. Its folder is resolved afresh, since a link in the path
    /// can be changed at any time.
    pub async fn target(&self) -> Target {
        let cwd = self.header().cwd.clone();
        let cwd = paths::real_or_same(cwd).await;
        let originals = self.header().originals.clone();
        let traits = &self.fold().traits;
        Target {
            id: self.id.clone(),
            cwd,
            originals,
            sandbox: traits.sandbox.as_deref().and_then(Sandbox::named),
            preset: traits.preset.clone(),
        }
    }

    pub fn row(&self) -> Row {
        self.log().row()
    }

    /// Resolves when the fold has every event that has arrived. dsh sends a call's events before
    /// its answer, so after a call this shows its effects.
    pub async fn sync(&self) -> Result<()> {
        // Another load may begin between the actor's answer and this task's next turn.
        for _ in 0..3 {
            let asked = self.ask(Ping).await;
            if let Some(failure) = self.failure() {
                return Err(failure);
            }
            asked?;
            if self.is_current.get() {
                return Ok(());
            }
        }
        Err(MailboxError::Closed.into())
    }

    /// What dsh logs as the outcome of an approval that has just been answered.
    pub async fn decision(&self, approval: &str) -> Option<String> {
        let is_decided = || self.fold().asked.iter().all(|asked| asked.id != approval);
        self.until(DECISION_DEADLINE, is_decided).await;
        self.fold().decision(approval).map(str::to_owned)
    }

    /// Keeps a grant for as long as its job runs.
    pub fn remember(&self, grant: Grant) {
        self.remembered.borrow_mut().push(grant);
    }

    /// The grants of the jobs that are running.
    pub fn grants(&self) -> Ref<'_, [Grant]> {
        let is_running = |grant: &Grant| self.fold().is_running(&grant.job);
        self.remembered.borrow_mut().retain(is_running);
        Ref::map(self.remembered.borrow(), Vec::as_slice)
    }

    /// Another dsh sends no events, so its log is read again. Returns whether that has begun.
    fn refresh_if_elsewhere(&self) -> bool {
        let is_old = |at: Instant| at.elapsed() >= ELSEWHERE_AGE;
        let is_due = self.log().elsewhere && self.loaded_at.get().is_some_and(is_old);
        if is_due {
            self.loaded_at.set(None);
            self.tell(Reload);
        }
        is_due
    }

    /// Reads a log again that could not be read, if its pause is over.
    fn retry_if_due(&self) {
        if let Some(failure) = &mut *self.failure.borrow_mut()
            && failure
                .retry_at
                .take_if(|at| *at <= Instant::now())
                .is_some()
        {
            self.tell(Reload);
        }
    }
}

impl Session {
    /// Reads the log on from `log`. The mailbox waits meanwhile, and readers see the state as it
    /// was.
    fn load(&self, log: SessionLog, context: &mut Context<Self>) {
        let sessions = self.monitor.registry.clone();
        let id = self.monitor.handle.id.clone();
        self.monitor.handle.is_current.set(false);
        let read = Box::pin(async move { sessions.read_on(&id, log).await });
        context.wait(read.into_actor(self).map(|read, this, _| match read {
            Ok((log, changes)) => this.loaded(log, changes),
            Err(error) => this.failed_to_load(error),
        }));
    }

    fn loaded(&self, log: SessionLog, changes: IndexMap<Id, Progress>) {
        let Monitor { registry, handle } = &self.monitor;
        handle.log.replace(log);
        let named: std::collections::HashSet<Id> = changes.keys().cloned().collect();
        handle.failure.take();
        handle.failures.set(0);
        handle.is_current.set(true);
        handle.loaded_at.set(Some(Instant::now()));
        registry.deps().index.merge(handle.row());
        self.report(changes);
        self.update(|_| {});
        // A job that dsh does not hold, and that the log has not just settled, never ran: dsh
        // writes its log before each call to a model or a tool.
        for submission in registry.deps().submissions.unfinished(&handle.id) {
            if !handle.fold().holds(&submission.id) && !named.contains(&submission.id) {
                submission.report(job::Event::Missing);
            }
        }
    }

    fn failed_to_load(&self, error: Error) {
        let Monitor { registry, handle } = &self.monitor;
        let failures = handle.failures.replace(handle.failures.get() + 1);
        let pause = match error.code {
            // The try itself has taken long enough.
            Code::HostUnavailable => Duration::ZERO,
            _ => LONGEST_PAUSE.min(FIRST_PAUSE * 2u32.pow(failures.min(10))),
        };
        if error.code == Code::NotFound {
            for submission in registry.deps().submissions.unfinished(&handle.id) {
                submission.report(job::Event::LogGone);
            }
            registry.retire(handle);
        } else {
            tracing::warn!(session = %handle.id, %error, "cannot read the session's log");
        }
        let retry_at = Some(Instant::now() + pause);
        handle.failure.replace(Some(Failure { error, retry_at }));
    }

    fn update(&self, change: impl FnOnce(&mut SessionLog)) {
        let changes = {
            let mut log = self.monitor.handle.log.borrow_mut();
            change(&mut log);
            // Work that was started in dsh's UI is left as dsh leaves it.
            let submissions = &self.monitor.registry.deps().submissions;
            for job in log.fold.stopping() {
                let is_ours = submissions
                    .get(&job)
                    .is_some_and(|ours| ours.job().session == log.header.id);
                if !is_ours && !log.elsewhere {
                    log.fold.release(&job);
                }
            }
            log.fold.take_changes()
        };
        self.report(changes);
    }

    fn report(&self, changes: IndexMap<Id, Progress>) {
        let Monitor { registry, handle } = &self.monitor;
        for (job, progress) in changes {
            let submissions = &registry.deps().submissions;
            submissions.report(&handle.id, &job, progress);
        }
        let submissions = &registry.deps().submissions;
        for job in handle.fold().running().filter_map(|id| submissions.get(id)) {
            submissions.enforce_limits(&job);
        }
        handle.wake_waiters();
        registry.lease(handle).tidy_up();
    }
}

impl Lease {
    /// Queues the commands that the state of the fold calls for.
    fn tidy_up(&self) {
        if !self.log().elsewhere {
            self.finish_stops_soon();
            self.park_soon_if_stalled();
        }
    }
}

#[derive(Message)]
#[rtype(result = "()")]
struct Events(Vec<Event>);

/// dsh has dropped the session from its memory.
#[derive(Message)]
#[rtype(result = "()")]
struct Disposed;

/// Read the log again from its start.
#[derive(Message)]
#[rtype(result = "()")]
struct Reload;

#[derive(Message)]
#[rtype(result = "()")]
struct Ping;

impl Child for Session {
    const KIND: &'static str = "session";
    type Deps = Deps;
    type State = State;

    fn new(monitor: Monitor<Self>) -> Self {
        let queue = queue::Queue::default();
        Self { monitor, queue }
    }

    fn describe(session: &Handle<Self>) -> &'static str {
        if session.failure.borrow().is_some() {
            "unreadable"
        } else if !session.is_current.get() {
            "loading"
        } else if session.fold().is_busy() {
            "running"
        } else if session.is_live() {
            "idle"
        } else {
            "inactive"
        }
    }

    fn crashed(_: &Rc<Sessions>, session: &Rc<Handle<Self>>) -> bool {
        session.is_current.set(false);
        session.is_parking.set(false);
        session.is_stopping.set(false);
        true
    }

    fn supervise(sessions: &Rc<Sessions>, session: &Rc<Handle<Self>>) {
        let submissions = &sessions.deps().submissions;
        let in_use = session.leases.get() > 0
            || submissions.count_in(&session.id, Status::is_active) > 0
            || (session.is_current.get() && session.is_live() && !session.fold().is_quiet());
        if in_use {
            session.retry_if_due();
            session.refresh_if_elsewhere();
            let session = sessions.lease(session);
            session.release_overdue();
            return session.tidy_up();
        }
        let since = session.idle_since.get().unwrap_or_else(Instant::now);
        session.idle_since.set(Some(since));
        if since.elapsed() >= limits::SESSION_IDLE {
            sessions.retire(session);
        }
    }
}

impl Actor for Session {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.load(SessionLog::default(), context);
    }
}

impl Handler<Events> for Session {
    type Result = ();

    fn handle(&mut self, Events(events): Events, context: &mut Context<Self>) {
        if !self.monitor.handle.is_current.get() {
            return;
        }
        let mut has_gap = false;
        self.update(|log| {
            for event in &events {
                has_gap |= event.seq > log.fold.cursor;
                if event.seq == log.fold.cursor {
                    log.live = true;
                    log.elsewhere = false;
                    log.fold.apply(event);
                }
            }
        });
        if has_gap {
            let log = self.monitor.handle.log().clone();
            self.load(log, context);
        }
    }
}

impl Handler<Disposed> for Session {
    type Result = ();

    fn handle(&mut self, _: Disposed, context: &mut Context<Self>) {
        let session = &self.monitor.handle;
        // Only the log can say how a turn that is open here has ended.
        if session.is_current.get() && session.fold().is_quiet() {
            self.update(|log| log.live = false);
        } else {
            self.load(SessionLog::default(), context);
        }
    }
}

impl Handler<Reload> for Session {
    type Result = ();

    fn handle(&mut self, _: Reload, context: &mut Context<Self>) {
        self.load(SessionLog::default(), context);
    }
}

impl Handler<Ping> for Session {
    type Result = ();

    fn handle(&mut self, _: Ping, _: &mut Context<Self>) {}
}
