//! The mechanics of moving jobs into and out of a session's inbox, and of stopping them. A [`Lane`] is the session's
//! turn to command: while one exists, rice sends that session nothing else. It checks no rights; `access` does.

use crate::actors::session::Session;
use crate::actors::submission::{Advance, InHand, Submission};
use crate::actors::supervisor::Seat;
use crate::base::error::{Code, Result};
use crate::base::{Id, limits, text};
use crate::domain::event::Model;
use crate::domain::fold::work::{Status, Work};
use crate::domain::fold::{Item, Progress};
use crate::domain::job::Job;
use crate::host;
use crate::server::app::App;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use std::rc::Rc;
use std::time::Duration;
use tokio::sync::OwnedMutexGuard;

/// How long a cancel waits for subagents to report that they have stopped.
const SUBAGENT_DEADLINE: Duration = Duration::from_secs(5);

pub struct Lane {
    app: Rc<App>,
    pub session: Rc<Seat<Session>>,
    _held: OwnedMutexGuard<()>,
}

/// Runs a command to its end, however long dsh takes, and waits for it only until the deadline. A prompt that dsh
/// has not answered may yet run, so its lane must stay held.
pub async fn detached<T: 'static>(command: impl Future<Output = Result<T>> + 'static) -> Result<T> {
    match tokio::time::timeout(limits::HOST_DEADLINE, actix::spawn(command)).await {
        Ok(ended) => ended.unwrap_or(Err(actix::MailboxError::Closed.into())),
        Err(_) => Err(host::timed_out("a prompt")),
    }
}

impl Lane {
    pub async fn acquire(app: &Rc<App>, session: &Rc<Seat<Session>>) -> Result<Self> {
        let held = tokio::time::timeout(limits::HOST_DEADLINE, session.lane.clone().lock_owned())
            .await
            .map_err(|_| {
                let error = Code::HostUnavailable
                    .error("dsh has not finished an earlier command to this session");
                error.hint("This call did nothing. Retry it.")
            })?;
        session.sync().await?;
        Ok(Self {
            app: app.clone(),
            session: session.clone(),
            _held: held,
        })
    }

    /// The prompts in a session's inbox that came through rice. In a fork they may be its parent's.
    pub fn ours(app: &App, session: &Seat<Session>) -> Vec<Item> {
        let is_ours = |item: &&Item| {
            item.request
                .as_ref()
                .is_some_and(|id| matches!(app.job(id), Ok(Some(_))))
        };
        session.fold().prompts().filter(is_ours).cloned().collect()
    }

    /// Reserves a job in the store, then gives it to dsh. If either refuses, its id is free again.
    /// The id is taken before this returns, so nobody else can take it between the caller's check and the reservation.
    pub fn submit(
        self,
        job: Job,
        task: String,
    ) -> impl Future<Output = Result<Rc<Seat<Submission>>>> + use<> {
        let reserved = self.app.store.reserve_job(&job, task.clone());
        let in_hand = InHand::take(&Submission::start(&self.app, job));
        async move { self.accept(in_hand, reserved, &task).await }
    }

    async fn accept(
        &self,
        in_hand: InHand,
        reserved: impl Future<Output = Result<()>>,
        task: &str,
    ) -> Result<Rc<Seat<Submission>>> {
        let (app, seat) = (&self.app, in_hand.0.clone());
        let accepted = async {
            reserved.await?;
            self.park_if_stalled().await
        };
        let refusal = match accepted.await {
            Err(refusal) => refusal,
            Ok(()) => match self.deliver(in_hand, task).await? {
                Ok(()) => return Ok(seat),
                Err(refusal) => refusal,
            },
        };
        // If this fails too the row stays, and the next start finds it parked.
        let _ = app.store.release_job(seat.id.clone()).await;
        Submission::abandon(app, &seat, &refusal);
        Err(refusal)
    }

    /// Sends a job to dsh. The inner error is a refusal: dsh does not have the job. After the outer one, nobody knows.
    async fn deliver(&self, in_hand: InHand, task: &str) -> Result<Result<()>> {
        let seat = in_hand.0.clone();
        let before = seat.job();
        let sent = self.app.host.prompt(&before, task).await;
        if let Err(error) = &sent
            && error.code == Code::HostUnavailable
        {
            return Err(error.clone());
        }
        self.session.sync().await?;
        seat.caught_up().await?;
        if seat.job().message == before.message {
            // dsh silently skips an id that is already in its log.
            let used = Code::Conflict.error(format!(
                "requestId {} was used in this session before",
                text::quote(&seat.id)
            ));
            return Ok(sent.and(Err(
                used.hint("session_result has that job's result. Give a new job a new id.")
            )));
        }
        self.put_down(in_hand).await.map(Ok)
    }

    /// Lets go of a job, which is parked if dsh does not have it.
    async fn put_down(&self, in_hand: InHand) -> Result<()> {
        let seat = in_hand.0.clone();
        drop(in_hand);
        if seat.status().is_active() && !self.session.fold().holds(&seat.id) {
            seat.tell(Advance(Progress::Discarded));
            seat.caught_up().await?;
        }
        Ok(())
    }

    /// Sends jobs again that are out of the inbox, in order. From the first failure on, they stay parked.
    pub async fn resend(&self, jobs: Vec<InHand>) -> Result<()> {
        let mut outcome = Ok(());
        for in_hand in jobs {
            let seat = in_hand.0.clone();
            if outcome.is_ok()
                && !seat.status().is_settled()
                && !self.session.fold().holds(&seat.id)
            {
                outcome = async {
                    self.deliver(in_hand, &self.app.store.task(&seat.id)?)
                        .await?
                }
                .await;
            }
            outcome = outcome.and(self.put_down(InHand::take(&seat)).await);
        }
        outcome
    }

    /// Takes messages out of the inbox, for good. One that a turn took first is left to run.
    pub async fn remove(&self, items: &[Item]) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        // From the back, so that a turn which ends meanwhile takes the job that was next anyway.
        for item in items.iter().rev() {
            match self
                .app
                .host
                .update_queue(&self.session.id, &item.message, "remove")
                .await
            {
                Err(error) if error.code != Code::NotFound => return Err(error),
                _ => {}
            }
        }
        self.flush().await
    }

    /// Resolves when dsh's log, the fold and the session's jobs all show what has been done so far.
    pub async fn flush(&self) -> Result<()> {
        self.app.host.flush(&self.session.id).await?;
        self.session.sync().await?;
        for seat in self.app.ledger.unfinished(&self.session.id) {
            seat.caught_up().await?;
        }
        Ok(())
    }

    pub async fn park_if_stalled(&self) -> Result<()> {
        if !self.session.fold().is_stalled() {
            return Ok(());
        }
        self.remove(&Self::ours(&self.app, &self.session)).await
    }

    /// Parks what is queued, and stops what runs.
    pub async fn cancel_all(&self) -> Result<()> {
        self.remove(&Self::ours(&self.app, &self.session)).await?;
        self.stop(None, &mut Vec::new()).await?;
        self.park_if_stalled().await?;
        self.flush().await
    }

    /// Cancels one job, wherever it is. The jobs queued behind it go on.
    pub async fn cancel(&self, seat: &Rc<Seat<Submission>>) -> Result<()> {
        let in_hand = InHand::take(seat);
        let queued = self.session.fold().item_of(&seat.id).cloned();
        self.remove(queued.as_slice()).await?;
        if !self.session.fold().is_running(&seat.id) {
            return seat.end(Status::Cancelled, Work::default()).await;
        }
        drop(in_hand);
        if let Some(other) = self.sharing_turn_with(&seat.id) {
            let error = Code::Conflict.error(format!(
                "the job shares its turn with {}",
                text::quote(&other)
            ));
            return Err(
                error.hint("A turn stops as a whole: cancel without requestId to stop both.")
            );
        }
        let mut set_aside = Vec::new();
        let stopped = self.stop(Some(&seat.id), &mut set_aside).await;
        let flushed = self.flush().await;
        stopped.and(flushed).and(self.resend(set_aside).await)
    }

    /// Another unsettled job in the open turn, if `request` is in it.
    fn sharing_turn_with(&self, request: &Id) -> Option<Id> {
        let fold = self.session.fold();
        let jobs = &fold
            .turn
            .as_ref()
            .filter(|turn| turn.jobs.contains(request))?
            .jobs;
        jobs.iter()
            .find(|job| *job != request && fold.is_running(job))
            .cloned()
    }

    /// Stops one job's work, or all work: turns, subagents, and the turns that stopped subagents wake.
    /// Cancelling a turn strands the queue, so for one job the queue is first moved to `set_aside`.
    async fn stop(&self, request: Option<&Id>, set_aside: &mut Vec<InHand>) -> Result<()> {
        let (session, host) = (&self.session, &self.app.host);
        let open_turn = || {
            let turn = session.fold().turn.clone()?;
            request
                .is_none_or(|id| turn.jobs.contains(id) && self.sharing_turn_with(id).is_none())
                .then_some(turn.number)
        };
        let subagents = || session.fold().working_subagents(request.map(|id| &**id));
        let mut interrupted = Vec::new();
        loop {
            if let Some(turn) = open_turn() {
                if request.is_some() {
                    let queue = Self::ours(&self.app, session);
                    let seats = queue
                        .iter()
                        .filter_map(|item| self.app.submissions.get(item.request.as_ref()?));
                    set_aside.extend(seats.map(|seat| InHand::take(&seat)));
                    self.remove(&queue).await?;
                }
                host.tell(
                    "session.cancel",
                    json!({"sessionId": session.id, "turn": turn}),
                )
                .await?;
                let has_ended = || {
                    session
                        .fold()
                        .turn
                        .as_ref()
                        .is_none_or(|open| open.number != turn)
                };
                if !session.until(limits::HOST_DEADLINE, has_ended).await {
                    return Err(host::timed_out("the cancel"));
                }
                continue;
            }
            self.settle_waiting(request).await?;
            let working = subagents();
            for child in working.iter().filter(|child| !interrupted.contains(*child)) {
                let args = json!({"childSessionId": child, "parentSessionId": session.id, "mode": "continuable"});
                if let Err(error) = host
                    .invoke::<IgnoredAny>("subagents/interruptByParent", args)
                    .await
                {
                    tracing::warn!(%child, %error, "cannot stop a subagent");
                }
            }
            interrupted.clone_from(&working);
            let moved = || open_turn().is_some() || subagents() != working;
            if (working.is_empty() && open_turn().is_none())
                || !session.until(SUBAGENT_DEADLINE, moved).await
            {
                return Ok(());
            }
        }
    }

    /// A job that waits between turns for its subagents has no turn whose end could cancel it.
    async fn settle_waiting(&self, request: Option<&Id>) -> Result<()> {
        for seat in self.app.ledger.unfinished(&self.session.id) {
            if request.is_none_or(|id| *id == seat.id) && self.session.fold().is_running(&seat.id) {
                let work = self.session.fold().work_so_far(&seat.id).cloned();
                seat.end(Status::Cancelled, work.unwrap_or_default())
                    .await?;
            }
        }
        Ok(())
    }
}

/// Changes to the session's traits. None is durable before [`Lane::flush`].
impl Lane {
    /// Leaves the user's default model alone, which dsh's own endpoint would not.
    pub async fn select_model(&self, model: &Model) -> Result<()> {
        self.app
            .host
            .tell(
                "model.select",
                json!({"sessionId": self.session.id, "model": model}),
            )
            .await
    }

    pub async fn set_permission(&self, preset: &str) -> Result<()> {
        let ran = self.command(&format!("/permission {preset}")).await?;
        if ran["result"]["kind"] == "success" {
            return Ok(());
        }
        Err(Code::HostError.error(format!(
            "dsh did not change the permission: {}",
            ran["result"]["text"]
        )))
    }

    /// Returns the title as dsh took it.
    pub async fn rename(&self, title: &str) -> Result<Value> {
        let renamed: Value = self
            .app
            .host
            .request(
                "session/rename",
                json!({"sessionId": self.session.id, "title": title}),
            )
            .await?;
        Ok(renamed["title"].clone())
    }

    pub async fn command(&self, line: &str) -> Result<Value> {
        let args = json!({"agentId": self.session.id, "line": line, "submittedAttachments": []});
        self.app.host.invoke_slow("commands/execute", args).await
    }
}
