//! One actor for each checkout in use. It owns the order of what happens to that checkout: each
//! job's steps run one at a time, and jobs land one at a time. [`Folders`] starts it on first use,
//! and its supervisor ends it when it has been idle.
//!
//! The steps themselves block, so they run on other threads, and different jobs' steps overlap.
//! Nothing here has to outlive the process: after a restart each job asks again.

mod registry;
#[cfg(all(test, unix))]
mod tests;
mod upkeep;

pub use registry::Folders;

use super::supervisor::{Child, Handle, Monitor, Registry};
use crate::base::error::{Code, Result};
use crate::base::{Id, limits};
use crate::workspace::{self, Checkout};
use actix::prelude::*;
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use tokio::sync::Mutex;
use tokio::time::Instant;

pub struct Folder {
    monitor: Monitor<Self>,
}

pub struct State {
    /// Each step that is under way holds it too.
    checkout: Arc<Checkout>,
    /// The merge queue. Only its first may land.
    queue: RefCell<VecDeque<Id>>,
    /// The jobs that work in place, and whether another did so at the same time.
    in_place: RefCell<HashMap<Id, bool>>,
    /// Each job's step that is under way holds its lock.
    steps: RefCell<HashMap<Id, Arc<Mutex<()>>>>,
    used_at: Cell<Instant>,
}

impl State {
    fn of(checkout: Checkout) -> Self {
        Self {
            checkout: Arc::new(checkout),
            queue: RefCell::default(),
            in_place: RefCell::default(),
            steps: RefCell::default(),
            used_at: Cell::new(Instant::now()),
        }
    }

    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.checkout) > 1
            || !self.queue.borrow().is_empty()
            || !self.in_place.borrow().is_empty()
    }
}

impl Handle<Folder> {
    /// Runs `work` after the job's earlier steps. Once begun it runs to its end, whoever still waits.
    async fn step<T: Send + 'static>(
        &self,
        job: &Id,
        work: impl FnOnce(&Checkout, &str) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        let checkout = self.checkout.clone();
        let lock = self
            .steps
            .borrow_mut()
            .entry(job.clone())
            .or_default()
            .clone();
        let alone = lock.lock_owned().await;
        let job = job.clone();
        blocking(move || {
            let _alone = alone;
            work(&checkout, &job)
        })
        .await
    }

    /// Resolves when it is this one's turn to land. The turn is kept until [`Leave`].
    async fn wait_for_turn(&self, join: Join) -> Result<()> {
        let who = join.who.clone();
        self.ask(join).await?;
        let place = || self.queue.borrow().iter().position(|queued| *queued == who);
        // The sender lives as long as this handle.
        let _ = self
            .watch()
            .wait_for(|()| matches!(place(), None | Some(0)))
            .await;
        match place() {
            Some(_) => Ok(()),
            None => Err(Code::Conflict.error("the job has left the merge queue")),
        }
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome
        .unwrap_or_else(|panic| Err(panic.into()))
        .map_err(workspace::explain)
}

/// Takes a place in the merge queue, unless it has one.
#[derive(Message)]
#[rtype(result = "()")]
struct Join {
    who: Id,
    /// A caller waits for this one, and it runs no check, so it goes next.
    is_urgent: bool,
}

#[derive(Message)]
#[rtype(result = "()")]
struct Leave(Id);

/// A job starts to work in the folder itself.
#[derive(Message)]
#[rtype(result = "()")]
struct Entered(Id);

/// A job has its final status.
#[derive(Message)]
#[rtype(result = "()")]
struct Ended(Id);

impl Child for Folder {
    const KIND: &'static str = "folder";
    type Deps = ();
    type State = State;

    fn new(monitor: Monitor<Self>) -> Self {
        Self { monitor }
    }

    fn describe(folder: &Handle<Self>) -> &'static str {
        if !folder.queue.borrow().is_empty() {
            "landing"
        } else if folder.is_in_use() {
            "busy"
        } else {
            "idle"
        }
    }

    fn supervise(registry: &Rc<Registry<Self>>, folder: &Rc<Handle<Self>>) {
        folder
            .steps
            .borrow_mut()
            .retain(|_, lock| Arc::strong_count(lock) > 1);
        if !folder.is_in_use() && folder.used_at.get().elapsed() >= limits::SESSION_IDLE {
            registry.retire(folder);
        }
    }
}

impl Actor for Folder {
    type Context = Context<Self>;
}

impl Handler<Join> for Folder {
    type Result = ();

    fn handle(&mut self, Join { who, is_urgent }: Join, _: &mut Context<Self>) {
        let mut queue = self.monitor.handle.queue.borrow_mut();
        if !queue.contains(&who) {
            let place = if is_urgent {
                queue.len().min(1)
            } else {
                queue.len()
            };
            queue.insert(place, who);
        }
    }
}

impl Handler<Leave> for Folder {
    type Result = ();

    fn handle(&mut self, Leave(who): Leave, _: &mut Context<Self>) {
        let folder = &self.monitor.handle;
        folder.queue.borrow_mut().retain(|queued| *queued != who);
        folder.wake_waiters();
    }
}

impl Handler<Entered> for Folder {
    type Result = ();

    fn handle(&mut self, Entered(job): Entered, _: &mut Context<Self>) {
        let mut in_place = self.monitor.handle.in_place.borrow_mut();
        in_place.entry(job).or_default();
        if in_place.len() > 1 {
            for overlapped in in_place.values_mut() {
                *overlapped = true;
            }
        }
    }
}

impl Handler<Ended> for Folder {
    type Result = ();

    fn handle(&mut self, Ended(job): Ended, context: &mut Context<Self>) {
        self.monitor.handle.in_place.borrow_mut().remove(&job);
        self.handle(Leave(job), context);
    }
}
