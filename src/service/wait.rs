//! Waiting. A wait sleeps on the actors that it is about, and ending it changes nothing in dsh.

use super::views::Source;
use super::{Call, JobView, SessionView};
use crate::base::error::{Code, Error, Result};
use crate::base::{Id, limits};
use futures_util::future::select_all;
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};
use tokio::sync::watch;

#[derive(Default)]
pub struct Waits {
    open: Cell<usize>,
    last_key: Cell<u64>,
    edges: RefCell<HashMap<u64, Edge>>,
}

/// A wait by a session: the sessions that it holds up, and those that it waits on.
type Edge = (Vec<Id>, Vec<Id>);

impl Waits {
    pub fn count(&self) -> usize {
        self.open.get()
    }

    /// Whether waiting on `targets` leads back to `lineage`.
    fn would_cycle(&self, lineage: &[Id], targets: &[Id]) -> bool {
        let edges = self.edges.borrow();
        let mut frontier: Vec<&Id> = targets.iter().collect();
        let mut seen = HashSet::new();
        while let Some(session) = frontier.pop() {
            if lineage.contains(session) {
                return true;
            }
            if seen.insert(session) {
                frontier.extend(
                    edges
                        .values()
                        .filter(|(held_up, _)| held_up.contains(session))
                        .flat_map(|(_, on)| on),
                );
            }
        }
        false
    }
}

/// A place among the open waits.
pub struct Permit<'a> {
    call: &'a Call,
    key: u64,
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let waits = &self.call.service.waits;
        waits.open.update(|open| open - 1);
        waits.edges.borrow_mut().remove(&self.key);
    }
}

impl Call {
    /// Leave to wait on `sessions`.
    pub fn permit_wait(&self, sessions: Vec<Id>) -> Result<Permit<'_>> {
        let waits = &self.service.waits;
        let lineage = self.caller.lineage();
        if waits.count() >= limits::OPEN_WAITS {
            let error = Code::Overloaded.error(format!(
                "rice is at its limit of {} open waits",
                limits::OPEN_WAITS
            ));
            return Err(error.hint("Cover many jobs with one session_poll."));
        }
        waits.last_key.update(|key| key + 1);
        let key = waits.last_key.get();
        if !lineage.is_empty() {
            if waits.would_cycle(lineage, &sessions) {
                let error = Code::Forbidden
                    .error("a session cannot wait on itself, directly or through other sessions");
                return Err(error.hint("Use session_submit, and end this turn."));
            }
            waits
                .edges
                .borrow_mut()
                .insert(key, (lineage.to_vec(), sessions));
        }
        waits.open.update(|open| open + 1);
        Ok(Permit { call: self, key })
    }

    /// Refuses a call whose token has been revoked or limited since it began.
    pub(super) fn check_token(&self) -> Result<()> {
        match self.is_bearer && !self.service.upholds(&self.caller) {
            true => Err(token_ended()),
            false => Ok(()),
        }
    }

    /// Counts `waiting` as a wait, which ends with its token.
    pub(super) async fn while_waiting<T>(&self, waiting: impl Future<Output = T>) -> Result<T> {
        let started = Instant::now();
        let outcome = match self.is_bearer {
            true => {
                self.service
                    .end_of(&self.caller)
                    .run_until_cancelled_owned(waiting)
                    .await
            }
            false => Some(waiting.await),
        };
        self.waited.update(|waited| waited + started.elapsed());
        self.check_token()?;
        outcome.ok_or_else(token_ended)
    }
}

fn token_ended() -> Error {
    Code::Forbidden.error("the token was revoked or limited while this call waited")
}

impl Permit<'_> {
    /// Waits until `is_done` holds after a change to one of the jobs or to what they wait for. Returns whether it does.
    pub async fn on_jobs(
        self,
        jobs: &[JobView],
        ms: u64,
        is_done: impl FnMut() -> bool,
    ) -> Result<bool> {
        let watches = jobs.iter().filter_map(|job| match &job.0 {
            Source::Actor(submission, _) => Some(submission.watch()),
            Source::Record(_) => None,
        });
        self.until(watches.collect(), ms, is_done).await
    }

    pub async fn on_sessions(
        self,
        sessions: &[SessionView],
        ms: u64,
        is_done: impl FnMut() -> bool,
    ) -> Result<bool> {
        self.until(
            sessions.iter().map(|session| session.0.watch()).collect(),
            ms,
            is_done,
        )
        .await
    }

    async fn until(
        self,
        mut watches: Vec<watch::Receiver<()>>,
        ms: u64,
        mut is_done: impl FnMut() -> bool,
    ) -> Result<bool> {
        let call = self.call;
        let reached = async {
            while !is_done() {
                if watches.is_empty() {
                    return false;
                }
                let _ = select_all(watches.iter_mut().map(|watch| Box::pin(watch.changed()))).await;
            }
            true
        };
        call.while_waiting(async {
            tokio::select! {
                biased;
                reached = reached => reached,
                () = tokio::time::sleep(Duration::from_millis(ms)) => false,
                () = call.cancel.cancelled() => false,
                () = call.service.closing().cancelled() => false,
            }
        })
        .await
    }
}
