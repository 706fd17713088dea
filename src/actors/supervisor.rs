//! One supervisor for each kind of actor. The server starts them, and they run until it ends.
//!
//! actix's own `Supervisor` does not survive a panic, so each child holds a [`Monitor`] that
//! reports its end. The supervisor then rebuilds the child or settles what it held. Each second it
//! also looks for children that are overdue, idle, or left by their caller.

use crate::base::error::Result;
use crate::base::{Id, limits};
use crate::host;
use actix::prelude::*;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::Instant;

const ROUND: Duration = Duration::from_secs(1);

pub trait Child: Actor<Context = Context<Self>> {
    const KIND: &'static str;
    /// What every actor of this kind is given to work with.
    type Deps: 'static;
    /// What outlives the actor.
    type State: 'static;

    fn new(monitor: Monitor<Self>) -> Self;
    /// A word for the panel.
    fn describe(child: &Handle<Self>) -> &'static str;
    /// The actor panicked. Returns whether to rebuild it.
    fn crashed(_registry: &Rc<Registry<Self>>, _child: &Rc<Handle<Self>>) -> bool {
        true
    }
    /// Called each round, from outside the actor.
    fn supervise(_registry: &Rc<Registry<Self>>, _child: &Rc<Handle<Self>>) {}
}

/// An actor's address and its state. It stays the same when the actor is rebuilt.
pub struct Handle<C: Child> {
    pub id: Id,
    state: C::State,
    addr: RefCell<Option<Addr<C>>>,
    changed: watch::Sender<()>,
    started_at: Instant,
    messages: Cell<u64>,
    restarts: Cell<u32>,
    restarted_at: Cell<Option<Instant>>,
}

impl<C: Child> Deref for Handle<C> {
    type Target = C::State;

    fn deref(&self) -> &C::State {
        &self.state
    }
}

impl<C: Child> Handle<C> {
    pub fn tell<M>(&self, message: M)
    where
        M: Message<Result: Send> + Send + 'static,
        C: Handler<M>,
    {
        self.count_message();
        if let Some(addr) = &*self.addr.borrow() {
            addr.do_send(message);
        }
    }

    /// Queues the message behind all that were told before it.
    pub(super) async fn ask<M>(&self, message: M) -> Result<M::Result>
    where
        M: Message<Result: Send> + Send + 'static,
        C: Handler<M>,
    {
        self.count_message();
        // A fresh address always has room in the mailbox.
        let addr = self.addr.borrow().clone().ok_or(MailboxError::Closed)?;
        let answer = tokio::time::timeout(limits::HOST_DEADLINE, addr.send(message)).await;
        Ok(answer.map_err(|_| host::timed_out(&format!("for {} {}", C::KIND, self.id)))??)
    }

    pub(super) fn count_message(&self) {
        self.messages.update(|count| count + 1);
    }

    /// Wakes those who wait on this actor's state, to look at it again.
    pub(super) fn wake_waiters(&self) {
        self.changed.send_replace(());
    }

    pub fn watch(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Waits until `reached` holds, for at most `deadline`. Returns whether it does.
    pub async fn until(&self, deadline: Duration, mut reached: impl FnMut() -> bool) -> bool {
        let mut watch = self.watch();
        let waited = tokio::time::timeout(deadline, watch.wait_for(|()| reached()));
        waited.await.is_ok()
    }

    pub(super) fn is_rebuilt(&self) -> bool {
        self.restarts.get() > 0
    }

    fn snapshot(&self) -> ChildSnapshot {
        ChildSnapshot {
            id: self.id.clone(),
            state: C::describe(self).into(),
            age_ms: self.started_at.elapsed().as_millis() as u64,
            waiters: self.changed.receiver_count(),
            messages: self.messages.get(),
            restarts: self.restarts.get(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "Actor"))]
pub struct ChildSnapshot {
    pub id: Id,
    pub state: String,
    pub age_ms: u64,
    pub waiters: usize,
    pub messages: u64,
    pub restarts: u32,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "Supervisor"))]
pub struct Snapshot {
    pub kind: String,
    pub count: usize,
    pub started: u64,
    /// Children that panicked, and were rebuilt or denied.
    pub restarts: u64,
    /// The youngest few.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<ChildSnapshot>,
}

/// A registry of any kind, for those who only count and show its children.
pub trait Observed {
    fn snapshot(&self, children: usize) -> Snapshot;
}

/// An actor's tie to its handle and its registry. Dropped while the handle is still listed, it
/// reports a death.
pub struct Monitor<C: Child> {
    pub registry: Rc<Registry<C>>,
    pub handle: Rc<Handle<C>>,
}

impl<C: Child> Drop for Monitor<C> {
    fn drop(&mut self) {
        if self.registry.lists(&self.handle)
            && let Some(supervisor) = self.registry.supervisor.get()
        {
            supervisor.do_send(Died(self.handle.id.clone()));
        }
    }
}

/// The children of one supervisor, by id.
pub struct Registry<C: Child> {
    deps: C::Deps,
    children: RefCell<HashMap<Id, Rc<Handle<C>>>>,
    supervisor: OnceCell<Addr<Supervisor<C>>>,
    started: Cell<u64>,
    restarts: Cell<u64>,
}

impl<C: Child> Registry<C> {
    /// Starts the supervisor.
    pub fn new(deps: C::Deps) -> Rc<Self> {
        let registry = Rc::new(Self {
            deps,
            children: RefCell::default(),
            supervisor: OnceCell::new(),
            started: Cell::new(0),
            restarts: Cell::new(0),
        });
        let supervisor = Supervisor(registry.clone()).start();
        registry.supervisor.get_or_init(|| supervisor);
        registry
    }

    pub(super) fn deps(&self) -> &C::Deps {
        &self.deps
    }

    pub(super) fn start(self: &Rc<Self>, id: Id, state: C::State) -> Rc<Handle<C>> {
        let child = Rc::new(Handle::<C> {
            id: id.clone(),
            state,
            addr: RefCell::new(None),
            changed: watch::Sender::new(()),
            started_at: Instant::now(),
            messages: Cell::new(0),
            restarts: Cell::new(0),
            restarted_at: Cell::new(None),
        });
        self.children.borrow_mut().insert(id, child.clone());
        self.started.update(|count| count + 1);
        self.launch(&child);
        child
    }

    fn launch(self: &Rc<Self>, child: &Rc<Handle<C>>) {
        let actor = C::new(Monitor {
            registry: self.clone(),
            handle: child.clone(),
        });
        child.addr.replace(Some(actor.start()));
    }

    /// Takes a child off the list. It stops when its mailbox is empty.
    pub(super) fn retire(&self, child: &Rc<Handle<C>>) {
        if self.lists(child) {
            self.children.borrow_mut().remove(&child.id);
        }
        child.addr.take();
        child.wake_waiters();
    }

    fn lists(&self, child: &Rc<Handle<C>>) -> bool {
        let listed = self.get(&child.id);
        listed.is_some_and(|listed| Rc::ptr_eq(&listed, child))
    }

    pub fn get(&self, id: &str) -> Option<Rc<Handle<C>>> {
        self.children.borrow().get(id).cloned()
    }

    pub fn all(&self) -> Vec<Rc<Handle<C>>> {
        self.children.borrow().values().cloned().collect()
    }

    /// The children for which `wanted` holds, oldest first.
    pub fn matching(&self, wanted: impl Fn(&Handle<C>) -> bool) -> Vec<Rc<Handle<C>>> {
        let children = self.children.borrow();
        let found = children.values().filter(|child| wanted(child));
        let mut found: Vec<_> = found.cloned().collect();
        found.sort_by_key(|child| child.started_at);
        found
    }

    pub fn count(&self) -> usize {
        self.children.borrow().len()
    }
}

impl<C: Child> Observed for Registry<C> {
    fn snapshot(&self, children: usize) -> Snapshot {
        let oldest_first = self.matching(|_| children > 0);
        let youngest = oldest_first.iter().rev().take(children);
        Snapshot {
            kind: C::KIND.into(),
            count: self.count(),
            started: self.started.get(),
            restarts: self.restarts.get(),
            children: youngest.map(|child| child.snapshot()).collect(),
        }
    }
}

struct Supervisor<C: Child>(Rc<Registry<C>>);

#[derive(Message)]
#[rtype(result = "()")]
struct Died(Id);

impl<C: Child> Actor for Supervisor<C> {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.run_interval(ROUND, |Self(registry), _| {
            for child in &registry.all() {
                C::supervise(registry, child);
            }
        });
    }
}

impl<C: Child> Handler<Died> for Supervisor<C> {
    type Result = ();

    fn handle(&mut self, Died(id): Died, context: &mut Context<Self>) {
        let registry = &self.0;
        let Some(child) = registry.get(&id) else {
            return;
        };
        tracing::error!(kind = C::KIND, %id, "actor died");
        registry.restarts.update(|count| count + 1);
        child.restarts.update(|count| count + 1);
        if !C::crashed(registry, &child) {
            return;
        }
        // One that dies again at once must not take the whole thread.
        let last = child.restarted_at.replace(Some(Instant::now()));
        if last.is_none_or(|last| last.elapsed() >= ROUND * 2) {
            return registry.launch(&child);
        }
        context.run_later(ROUND, move |Self(registry), _| {
            if registry.lists(&child) {
                registry.launch(&child);
            }
        });
    }
}
