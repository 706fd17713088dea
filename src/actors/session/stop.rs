//! The commands that stop work. They overtake all others, wait for no write before they act, and
//! run to their end however long dsh stalls.

use super::queue::Kind;
use super::{Guard, Lease, Sessions};
use crate::base::error::{Code, Error, Result};
use crate::base::{Id, limits, now_ms, text};
use crate::domain::fold::Fold;
use crate::domain::fold::stopping::Leftovers;
use crate::domain::fold::work::{Background, Work};
use crate::domain::job::{Event, Job};
use crate::host;
use std::rc::Rc;

/// Work can start between rice's look at the log and the stop, so a stop is repeated. Each pass ends
/// whatever could start more.
const PASSES: usize = 30;

/// What a caller is told when dsh has not answered its cancel in time.
pub fn cancel_holds() -> Error {
    host::timed_out("the cancel").hint("The cancel holds, and takes effect when dsh answers.")
}

impl Sessions {
    /// Stops one job, wherever it is in dsh, and gives what it has done. The jobs queued behind it
    /// go on. `conflict` means that it shares its turn.
    pub(in crate::actors) fn stop_job(
        self: &Rc<Self>,
        job: Job,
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
    /// Parks what is queued, and stops what runs. Names what had been running in the background.
    pub async fn cancel(&self, guard: Guard) -> Result<Vec<Background>> {
        let cancelled = self.enqueue(Kind::CancelSession, async move |session, _| {
            guard.pass(session).await?;
            session.stop_all().await
        });
        let in_time = tokio::time::timeout(limits::HOST_DEADLINE, cancelled).await;
        in_time.unwrap_or_else(|_| Err(cancel_holds()))
    }

    /// Ends all that a job has left running, and names it. A job that has not settled is cancelled
    /// by that.
    pub async fn end_work(&self, job: Id) -> Result<Vec<Background>> {
        let ended = self.enqueue(Kind::CancelJob, async move |session, _| {
            session.sync().await?;
            let named = left_running(&session.fold(), &job);
            if session.has_leftovers(&job) || session.fold().is_running(&job) {
                session.stop(&job).await?;
                session.record_stop().await;
            }
            // The fold has forgotten a job that left nothing else.
            let shell = session.fold().idle_shell();
            if !shell.is_empty() {
                session.stop_if_unshared(&job, shell).await?;
            }
            Ok(named)
        });
        let in_time = tokio::time::timeout(limits::HOST_DEADLINE, ended).await;
        in_time.unwrap_or_else(|_| Err(cancel_holds()))
    }

    async fn stop_all(&self) -> Result<Vec<Background>> {
        self.check_is_here()?;
        for job in self.deps().submissions.unfinished(&self.id) {
            job.report(Event::Park);
        }
        self.remove(&self.our_prompts()).await?;
        let mut named = Vec::new();
        if self.is_live() {
            let before = self.fold().clone();
            let work = before.all_work();
            let ended = self.deps().host.stop_session(&self.id, &work).await?;
            let in_background = ended
                .iter()
                .filter(|command| !before.is_awaited(&command.job_id));
            named.extend(in_background.map(Background::killed));
            self.sync().await?;
            self.finish_stops().await?;
            for job in before.running() {
                let more = left_running(&before, job).into_iter();
                let more: Vec<_> = more.filter(|item| !named.contains(item)).collect();
                named.extend(more);
            }
        }
        self.remove(&self.our_prompts()).await?;
        self.record_stop().await;
        Ok(named)
    }

    async fn stop_one(&self, job: &Id) -> Result<Work> {
        self.check_is_here()?;
        let queued = self.fold().item_of(job).cloned();
        self.remove(queued.as_slice()).await?;
        if self.fold().is_running(job) {
            self.stop(job).await?;
        }
        self.record_stop().await;
        Ok(Work::default())
    }

    fn check_is_here(&self) -> Result<()> {
        if self.log().elsewhere {
            let error = Code::Conflict.error("the session is open in another dsh process");
            return Err(error.hint("Stop it there."));
        }
        Ok(())
    }

    /// The work has stopped whether or not the disk takes the news.
    async fn record_stop(&self) {
        if let Err(error) = self.flush().await {
            tracing::warn!(session = %self.id, %error, "cannot write the log after a cancel");
        }
    }

    fn has_leftovers(&self, job: &Id) -> bool {
        !self.fold().leftovers(job).is_empty()
    }

    /// Resolves when nothing of the job runs, and the fold has settled it.
    async fn stop(&self, job: &Id) -> Result<()> {
        for _ in 0..PASSES {
            let work = {
                let fold = self.fold();
                if let Some(other) = fold.sharing_turn_with(job) {
                    let fault = format!("the job shares its turn with {}", text::quote(other));
                    let hint = "A turn stops as a whole: cancel without requestId to stop both.";
                    return Err(Code::Conflict.error(fault).hint(hint));
                }
                fold.leftovers(job)
            };
            self.stop_if_unshared(job, work).await?;
            self.sync().await?;
            if !self.has_leftovers(job) && !self.fold().is_running(job) {
                return Ok(());
            }
        }
        Err(Code::HostError.error("dsh keeps starting work for the job"))
    }

    /// Stops `work`, which the fold has just named, unless dsh is ahead of the fold in a way that
    /// may have given another job a share in it.
    async fn stop_if_unshared(&self, job: &Id, work: Leftovers) -> Result<()> {
        let seen = self.fold().cursor;
        self.deps().host.stop_job(&self.id, job, &work, seen).await
    }

    /// The jobs that have failed or been cancelled, and whose work goes on.
    fn unstopped(&self) -> Vec<Id> {
        let mut jobs = self.fold().stopping();
        jobs.retain(|job| self.is_live() && self.has_leftovers(job));
        jobs
    }

    async fn finish_stops(&self) -> Result<()> {
        for job in self.unstopped() {
            self.stop(&job).await?;
        }
        Ok(())
    }

    /// A job whose turn has failed, or was cancelled in dsh's UI, settles only after this.
    pub(super) fn finish_stops_soon(&self) {
        if !self.is_current.get() || self.unstopped().is_empty() || self.is_stopping.replace(true) {
            return;
        }
        actix::spawn(self.enqueue(Kind::CancelJob, async |session, _| {
            match session.finish_stops().await {
                Ok(()) => session.record_stop().await,
                // The supervisor's next round asks again.
                Err(error) => {
                    tracing::warn!(session = %session.id, %error, "cannot stop a job yet")
                }
            }
            session.is_stopping.set(false);
            Ok(())
        }));
    }

    /// Lets a job go on without a slow command that has had its time.
    pub(super) fn release_overdue(&self) {
        if let Some((_, command, at)) = self.fold().next_overdue()
            && at <= now_ms()
        {
            self.deps().host.record_overdue(&self.id, command);
        }
    }
}

/// What a job has in the background, as it will be listed once it has been stopped.
fn left_running(fold: &Fold, job: &Id) -> Vec<Background> {
    let items = fold
        .work_so_far(job)
        .into_iter()
        .flat_map(Work::still_running);
    let killed = items.map(|item| Background {
        killed: true,
        ..item.clone()
    });
    killed.collect()
}
