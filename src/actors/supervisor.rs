//! One supervisor for each kind of actor. The app starts them, and they run until the process ends.
//!
//! actix's own `Supervisor` does not survive a panic, so each child carries a [`Life`] that reports its end. The
//! supervisor then rebuilds the child or settles what it held, and each second it looks for children that are overdue.

use crate::base::error::Result;
use crate::base::{Id, limits};
use crate::host;
use crate::server::app::App;
use actix::prelude::*;
use serde::Serialize;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::Instant;

const ROUND: Duration = Duration::from_secs(1);

pub trait Child: Actor<Context = Context<Self>> {
    const KIND: &'static str;
    /// What outlives the actor.
    type State: 'static;

    fn roster(app: &App) -> &Roster<Self>;
    fn new(life: Life<Self>) -> Self;
    /// A word for the panel.
    fn state(seat: &Seat<Self>) -> &'static str;
    /// The actor panicked. Returns whether to rebuild it.
    fn bereave(_app: &Rc<App>, _seat: &Rc<Seat<Self>>) -> bool {
        true
    }
    /// Called each round, to enforce deadlines from outside the actor.
    fn inspect(_app: &Rc<App>, _seat: &Rc<Seat<Self>>) {}
}

pub struct Seat<C: Child> {
    pub id: Id,
    state: C::State,
    addr: RefCell<Option<Addr<C>>>,
    pulse: watch::Sender<()>,
    born: Instant,
    handled: Cell<u64>,
    restarts: Cell<u32>,
    restarted_at: Cell<Option<Instant>>,
}

impl<C: Child> Deref for Seat<C> {
    type Target = C::State;

    fn deref(&self) -> &C::State {
        &self.state
    }
}

impl<C: Child> Seat<C> {
    pub fn tell<M>(&self, message: M)
    where
        M: Message<Result: Send> + Send + 'static,
        C: Handler<M>,
    {
        self.count_message();
        self.addr
            .borrow()
            .as_ref()
            .inspect(|addr| addr.do_send(message));
    }

    /// Queues the message at once, behind all that were told before it.
    pub async fn ask<M>(&self, message: M) -> Result<M::Result>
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

    pub fn count_message(&self) {
        self.handled.update(|count| count + 1);
    }

    /// Wakes those who wait on this actor's state, to look at it again.
    pub fn pulse(&self) {
        self.pulse.send_replace(());
    }

    pub fn watch(&self) -> watch::Receiver<()> {
        self.pulse.subscribe()
    }

    /// Waits until `reached` holds, for at most `deadline`. Returns whether it does.
    pub async fn until(&self, deadline: Duration, mut reached: impl FnMut() -> bool) -> bool {
        tokio::time::timeout(deadline, self.watch().wait_for(|()| reached()))
            .await
            .is_ok()
    }

    pub fn snapshot(&self) -> ChildSnapshot {
        ChildSnapshot {
            id: self.id.clone(),
            state: C::state(self),
            age_ms: self.born.elapsed().as_millis() as u64,
            waiters: self.pulse.receiver_count(),
            messages: self.handled.get(),
            restarts: self.restarts.get(),
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChildSnapshot {
    pub id: Id,
    pub state: &'static str,
    pub age_ms: u64,
    pub waiters: usize,
    pub messages: u64,
    pub restarts: u32,
}

#[derive(Debug, Serialize)]
pub struct Snapshot {
    pub kind: &'static str,
    pub count: usize,
    pub started: u64,
    /// Children that panicked, and were rebuilt or denied.
    pub restarts: u64,
    /// The youngest few.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<ChildSnapshot>,
}

/// An actor's tie to the app and its seat. Dropped while the seat is still listed, it reports a death.
pub struct Life<C: Child> {
    pub app: Rc<App>,
    pub seat: Rc<Seat<C>>,
}

impl<C: Child> Drop for Life<C> {
    fn drop(&mut self) {
        let roster = C::roster(&self.app);
        if roster.lists(&self.seat) {
            roster.supervisor.do_send(Died(self.seat.id.clone()));
        }
    }
}

/// The children of one supervisor.
pub struct Roster<C: Child> {
    seats: RefCell<HashMap<Id, Rc<Seat<C>>>>,
    supervisor: Addr<Supervisor<C>>,
    unstarted: Cell<Option<Context<Supervisor<C>>>>,
    started: Cell<u64>,
    restarts: Cell<u64>,
}

impl<C: Child> Default for Roster<C> {
    fn default() -> Self {
        let context = Context::<Supervisor<C>>::new();
        let (supervisor, unstarted) = (context.address(), Cell::new(Some(context)));
        Self {
            seats: RefCell::default(),
            supervisor,
            unstarted,
            started: Cell::new(0),
            restarts: Cell::new(0),
        }
    }
}

impl<C: Child> Roster<C> {
    pub fn supervise(&self, app: &Rc<App>) {
        if let Some(context) = self.unstarted.take() {
            context.run(Supervisor {
                app: app.clone(),
                child: std::marker::PhantomData,
            });
        }
    }

    pub fn start(&self, app: &Rc<App>, id: Id, state: C::State) -> Rc<Seat<C>> {
        let seat = Rc::new(Seat::<C> {
            id: id.clone(),
            state,
            addr: RefCell::new(None),
            pulse: watch::Sender::new(()),
            born: Instant::now(),
            handled: Cell::new(0),
            restarts: Cell::new(0),
            restarted_at: Cell::new(None),
        });
        self.seats.borrow_mut().insert(id, seat.clone());
        self.started.update(|count| count + 1);
        launch(app, &seat);
        seat
    }

    /// Takes a child off the roster. It stops when its mailbox is empty.
    pub fn retire(&self, seat: &Rc<Seat<C>>) {
        if self.lists(seat) {
            self.seats.borrow_mut().remove(&seat.id);
        }
        seat.addr.take();
        seat.pulse();
    }

    fn lists(&self, seat: &Rc<Seat<C>>) -> bool {
        self.get(&seat.id)
            .is_some_and(|listed| Rc::ptr_eq(&listed, seat))
    }

    pub fn get(&self, id: &str) -> Option<Rc<Seat<C>>> {
        self.seats.borrow().get(id).cloned()
    }

    pub fn all(&self) -> Vec<Rc<Seat<C>>> {
        self.seats.borrow().values().cloned().collect()
    }

    /// The children for which `wanted` holds, oldest first.
    pub fn matching(&self, wanted: impl Fn(&Seat<C>) -> bool) -> Vec<Rc<Seat<C>>> {
        let mut found: Vec<_> = self
            .seats
            .borrow()
            .values()
            .filter(|seat| wanted(seat))
            .cloned()
            .collect();
        found.sort_by_key(|seat| seat.born);
        found
    }

    pub fn count(&self) -> usize {
        self.seats.borrow().len()
    }

    pub fn snapshot(&self, children: usize) -> Snapshot {
        let seats = if children == 0 {
            Vec::new()
        } else {
            self.matching(|_| true)
        };
        let children = seats
            .iter()
            .rev()
            .take(children)
            .map(|seat| seat.snapshot())
            .collect();
        Snapshot {
            kind: C::KIND,
            count: self.count(),
            started: self.started.get(),
            restarts: self.restarts.get(),
            children,
        }
    }
}

fn launch<C: Child>(app: &Rc<App>, seat: &Rc<Seat<C>>) {
    let addr = C::new(Life {
        app: app.clone(),
        seat: seat.clone(),
    })
    .start();
    seat.addr.replace(Some(addr));
}

pub struct Supervisor<C: Child> {
    app: Rc<App>,
    child: std::marker::PhantomData<C>,
}

#[derive(Message)]
#[rtype(result = "()")]
struct Died(Id);

impl<C: Child> Actor for Supervisor<C> {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.run_interval(ROUND, |this: &mut Self, _| {
            for seat in &C::roster(&this.app).all() {
                C::inspect(&this.app, seat);
            }
        });
    }
}

impl<C: Child> Handler<Died> for Supervisor<C> {
    type Result = ();

    fn handle(&mut self, Died(id): Died, context: &mut Context<Self>) {
        let roster = C::roster(&self.app);
        let Some(seat) = roster.get(&id) else { return };
        tracing::error!(kind = C::KIND, %id, "actor died");
        roster.restarts.update(|count| count + 1);
        seat.restarts.update(|count| count + 1);
        if !C::bereave(&self.app, &seat) {
            return;
        }
        // One that dies again at once must not take the whole thread.
        let again = seat
            .restarted_at
            .replace(Some(Instant::now()))
            .is_some_and(|last| last.elapsed() < ROUND * 2);
        if !again {
            return launch(&self.app, &seat);
        }
        context.run_later(ROUND, move |this, _| {
            if C::roster(&this.app).lists(&seat) {
                launch(&this.app, &seat);
            }
        });
    }
}
