//! One actor for each pending approval, question or held bridge call. It owns that one's outcome,
//! and ends with it. Whoever has to wait for the outcome starts it.
//!
//! Only a [`Decide`] before the deadline grants anything. The supervisor denies what an actor
//! leaves behind: after a panic, past the deadline, or when whoever asked has gone.

use super::changes::Changes;
use super::session::Sessions;
use super::submission::Submissions;
use super::supervisor::{Child, Handle, Monitor, Registry};
use crate::base::error::{Code, Result};
use crate::base::{Id, now_ms};
use crate::domain::approval::{Approval, Outcome, Terms};
use actix::prelude::*;
use std::cell::OnceCell;
use std::rc::Rc;
use std::time::Duration;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub struct ApprovalActor(Monitor<Self>);

pub type Approvals = Registry<ApprovalActor>;

pub struct Deps {
    pub sessions: Rc<Sessions>,
    pub submissions: Rc<Submissions>,
    pub changes: Rc<Changes>,
    /// Fires when shutdown begins.
    pub closing: CancellationToken,
}

pub struct State {
    pub approval: Rc<Approval>,
    deadline: Option<Instant>,
    /// Fires when whoever asked no longer waits.
    withdrawn: CancellationToken,
    /// The outcome, and who brought it about.
    outcome: OnceCell<(Outcome, Id)>,
    /// Those of the decision that became the outcome.
    pub terms: OnceCell<Terms>,
}

impl Handle<ApprovalActor> {
    /// Waits for the outcome, and gives it with who brought it about.
    pub async fn outcome(&self) -> (Outcome, Id) {
        let mut watch = self.watch();
        loop {
            if let Some(outcome) = self.outcome.get() {
                return outcome.clone();
            }
            let _ = watch.changed().await;
        }
    }

    /// Gives the outcome, unless there already is one.
    pub async fn decide(&self, outcome: Outcome, by: &Id) -> Result<()> {
        self.decide_on(Terms::default(), outcome, by).await
    }

    pub async fn decide_on(&self, terms: Terms, outcome: Outcome, by: &Id) -> Result<()> {
        self.approval.check(&outcome)?;
        if self
            .ask(Decide(outcome, by.clone(), terms))
            .await
            .unwrap_or(false)
        {
            return Ok(());
        }
        let earlier = self.outcome.get().map(|(outcome, _)| outcome);
        let earlier = earlier.unwrap_or(&Outcome::Failed).name();
        Err(Code::Conflict.error(format!("too late: it is already settled ({earlier})")))
    }

    /// Either clock will do. The steady one stands still while the machine sleeps, and the other
    /// can be set back.
    fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|at| at <= Instant::now())
            || self.approval.expires_at.is_some_and(|at| at <= now_ms())
    }
}

impl Approvals {
    pub fn hold(
        self: &Rc<Self>,
        approval: Approval,
        withdrawn: CancellationToken,
    ) -> Rc<Handle<ApprovalActor>> {
        let time_left = |at: i64| Duration::from_millis(at.abs_diff(approval.requested_at));
        let state = State {
            deadline: approval.expires_at.map(|at| Instant::now() + time_left(at)),
            approval: Rc::new(approval),
            withdrawn,
            outcome: OnceCell::new(),
            terms: OnceCell::new(),
        };
        let held = self.start(state.approval.id.clone(), state);
        self.announce(&held.approval);
        self.deny_if_due(&held);
        held
    }

    /// What a session waits on, oldest first.
    pub fn of_session(&self, session: &Id) -> Vec<Rc<Handle<ApprovalActor>>> {
        self.matching(|held| held.approval.session.as_ref() == Some(session))
    }

    /// For shutdown, which cannot count on the actors.
    pub fn deny_all(&self) {
        for held in &self.all() {
            self.conclude(held, Outcome::Failed, "rice".into());
        }
    }

    fn deny_if_due(&self, held: &Rc<Handle<ApprovalActor>>) {
        if self.deps().closing.is_cancelled() {
            self.conclude(held, Outcome::Failed, "rice".into());
        } else if held.withdrawn.is_cancelled() {
            let by = held.approval.session.as_ref().map_or("rice", |_| "dsh");
            self.conclude(held, Outcome::Withdrawn, by.into());
        } else if held.is_overdue() {
            self.conclude(held, Outcome::TimedOut, "rice".into());
        }
    }

    /// Returns whether this became the outcome.
    fn conclude(&self, held: &Rc<Handle<ApprovalActor>>, outcome: Outcome, by: Id) -> bool {
        let is_first = held.outcome.set((outcome, by)).is_ok();
        self.retire(held);
        self.announce(&held.approval);
        is_first
    }

    /// Wakes everyone who waits on the session or on one of its jobs.
    fn announce(&self, approval: &Approval) {
        let deps = self.deps();
        deps.changes.stir();
        let Some(session) = &approval.session else {
            return;
        };
        deps.sessions.wake_waiters_of(session);
        for job in deps.submissions.unfinished(session) {
            job.wake_waiters();
        }
    }
}

/// Answers whether this became the outcome.
#[derive(Message)]
#[rtype(result = "bool")]
struct Decide(Outcome, Id, Terms);

impl Child for ApprovalActor {
    const KIND: &'static str = "approval";
    type Deps = Deps;
    type State = State;

    fn new(monitor: Monitor<Self>) -> Self {
        Self(monitor)
    }

    fn describe(held: &Handle<Self>) -> &'static str {
        match held.approval.owner {
            Some(_) => "held",
            None => "reported",
        }
    }

    fn crashed(approvals: &Rc<Approvals>, held: &Rc<Handle<Self>>) -> bool {
        approvals.conclude(held, Outcome::Failed, "rice".into());
        false
    }

    fn supervise(approvals: &Rc<Approvals>, held: &Rc<Handle<Self>>) {
        approvals.deny_if_due(held);
    }
}

impl Actor for ApprovalActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let held = self.0.handle.clone();
        let ended = async move {
            let deadline = async {
                match held.deadline {
                    Some(at) => tokio::time::sleep_until(at).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                () = deadline => {}
                () = held.withdrawn.cancelled() => {}
                _ = held.outcome() => {}
            }
        };
        let deny = |(), Self(monitor): &mut Self, _: &mut Context<Self>| {
            monitor.registry.deny_if_due(&monitor.handle);
        };
        context.spawn(ended.into_actor(self).map(deny));
    }
}

impl Handler<Decide> for ApprovalActor {
    type Result = bool;

    fn handle(&mut self, Decide(outcome, by, terms): Decide, _: &mut Context<Self>) -> bool {
        let Monitor { registry, handle } = &self.0;
        registry.deny_if_due(handle);
        let is_first = registry.conclude(handle, outcome, by);
        is_first && handle.terms.set(terms).is_ok()
    }
}
