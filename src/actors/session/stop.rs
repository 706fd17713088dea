//! The commands that stop work. They overtake all others, wait for no write before they act, and
//! run to their end however long dsh stalls.

use super::queue::Kind;
use super::{Guard, Lease, Sessions};
use crate::base::error::{Code, Error, Result};
use crate::base::{Id, limits, text};
use crate::domain::fold::work::Work;
use crate::domain::job::{Event, Spec};
use crate::host;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

/// How long a cancel waits for subagents to report that they have stopped, and for the queue to
/// go on.
const REPORT_DEADLINE: Duration = Duration::from_secs(5);

/// What a caller is told when dsh has not answered its cancel in time.
pub fn cancel_holds() -> Error {
    host::timed_out("the cancel").hint("The cancel holds, and takes effect when dsh answers.")
}

impl Sessions {
    /// Stops one job, wherever it is in dsh, and gives what it has done. The jobs queued behind it
    /// go on. `conflict` means that it shares its turn.
    pub(in crate::actors) fn stop_job(
        self: &Rc<Self>,
        job: Arc<Spec>,
    ) -> impl Future<Output = Result<Work>> + use<> {
        let session = self.summon(&job.session);
        session.enqueue(Kind::CancelJob, async move |session, _| {
            match session.sync().await {
                Ok(()) => session.stop_one(&job.id).await,
                Err(error) if error.code == Code::HostUnavailable => Err(error),
                Err(_) => {
                    session.deps().host.cancel_unread(&job).await?;
                    Ok(Work::default())
                }
            }
        })
    }
}

impl Lease {
    /// Parks what is queued, and stops what runs.
    pub async fn cancel(&self, guard: Guard) -> Result<()> {
        let cancelled = self.enqueue(Kind::CancelSession, async move |session, _| {
            guard.pass(session).await?;
            session.stop_all().await
        });
        let in_time = tokio::time::timeout(limits::HOST_DEADLINE, cancelled).await;
        in_time.unwrap_or_else(|_| Err(cancel_holds()))
    }

    async fn stop_all(&self) -> Result<()> {
        for job in self.deps().submissions.unfinished(&self.id) {
            job.report(Event::Park);
        }
        self.remove(&self.our_prompts()).await?;
        self.stop(None).await?;
        self.remove(&self.our_prompts()).await?;
        self.record_stop().await;
        Ok(())
    }

    async fn stop_one(&self, job: &Id) -> Result<Work> {
        let queued = self.fold().item_of(job).cloned();
        self.remove(queued.as_slice()).await?;
        if self.fold().is_running(job) {
            if let Some(other) = self.sharing_turn_with(job) {
                let fault = format!("the job shares its turn with {}", text::quote(&other));
                let hint = "A turn stops as a whole: cancel without requestId to stop both.";
                return Err(Code::Conflict.error(fault).hint(hint));
            }
            self.stop(Some(job)).await?;
        }
        self.record_stop().await;
        Ok(Work::default())
    }

    /// The work has stopped whether or not the disk takes the news.
    async fn record_stop(&self) {
        if let Err(error) = self.flush().await {
            tracing::warn!(session = %self.id, %error, "cannot write the log after a cancel");
        }
    }

    /// Another unsettled job in the open turn, if `job` is in it.
    fn sharing_turn_with(&self, job: &Id) -> Option<Id> {
        let fold = self.fold();
        let turn = fold.turn.as_ref().filter(|turn| turn.jobs.contains(job))?;
        let is_other = |other: &&Id| *other != job && fold.is_running(other);
        turn.jobs.iter().find(is_other).cloned()
    }

    /// The open turn, if it is this job's alone, or if any will do.
    fn turn_of(&self, job: Option<&Id>) -> Option<u64> {
        let fold = self.fold();
        let turn = fold.turn.as_ref()?;
        let is_alone = |job: &Id| turn.jobs.contains(job) && self.sharing_turn_with(job).is_none();
        job.is_none_or(is_alone).then_some(turn.number)
    }

    /// Stops one job's work, or all work: turns, subagents, and the turns that stopped subagents
    /// wake.
    async fn stop(&self, job: Option<&Id>) -> Result<()> {
        let subagents = || self.fold().working_subagents(job.map(|id| &**id));
        let mut interrupted = Vec::new();
        loop {
            if let Some(turn) = self.turn_of(job) {
                self.cancel_turn(turn, job.is_some()).await?;
                continue;
            }
            self.settle_between_turns(job).await;
            let working = subagents();
            for child in working.iter().filter(|child| !interrupted.contains(*child)) {
                if let Err(error) = self.deps().host.interrupt_subagent(&self.id, child).await {
                    tracing::warn!(%child, %error, "cannot stop a subagent");
                }
            }
            interrupted.clone_from(&working);
            let has_moved = || self.turn_of(job).is_some() || subagents() != working;
            let is_over = working.is_empty() && self.turn_of(job).is_none();
            if is_over || !self.until(REPORT_DEADLINE, has_moved).await {
                return Ok(());
            }
        }
    }

    /// A cancelled turn leaves dsh's inbox waiting, unless dsh is told to `go_on`.
    async fn cancel_turn(&self, turn: u64, go_on: bool) -> Result<()> {
        let has_queue = || self.fold().prompts().next().is_some();
        let go_on = go_on && has_queue();
        self.deps().host.cancel_turn(&self.id, turn, go_on).await?;
        let has_ended = || self.turn_of(None) != Some(turn);
        if !self.until(limits::HOST_DEADLINE, has_ended).await {
            return Err(host::timed_out("the cancel"));
        }
        // Until the next turn starts, the inbox looks stalled, and the next command would park it.
        let has_gone_on = || !go_on || !has_queue() || !self.fold().is_stalled();
        self.until(REPORT_DEADLINE, has_gone_on).await;
        Ok(())
    }

    /// A job that waits between turns for its subagents has no turn whose end could cancel it.
    async fn settle_between_turns(&self, only: Option<&Id>) {
        for job in self.deps().submissions.unfinished(&self.id) {
            if only.is_none_or(|id| *id == job.id) && self.fold().is_running(&job.id) {
                let work = self.fold().work_so_far(&job.id).cloned();
                let work = Box::new(work.unwrap_or_default());
                job.step(Event::Stopped(work)).await;
            }
        }
    }
}
