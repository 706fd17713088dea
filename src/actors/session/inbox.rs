//! The commands that move jobs into and out of dsh's inbox.

use super::queue::Kind;
use super::{Guard, Lease, Sessions};
use crate::actors::submission::Submission;
use crate::actors::supervisor::Handle;
use crate::base::error::{Code, Result};
use crate::base::{Id, text};
use crate::domain::fold::Item;
use crate::domain::fold::work::Status;
use crate::domain::job::{Effect, Event, Job};
use std::rc::Rc;

type Jobs = Vec<Rc<Handle<Submission>>>;

/// Something that waits to run: in dsh's inbox, in our store, or both.
struct Entry {
    item: Option<Item>,
    job: Option<Rc<Handle<Submission>>>,
}

impl Sessions {
    /// Queues the sending of a job, however long its turn takes to come. The job is told how that
    /// went. After an error, nobody knows where it is.
    pub(in crate::actors) fn deliver(
        self: &Rc<Self>,
        job: &Handle<Submission>,
    ) -> impl Future<Output = Result<()>> + use<> {
        let id = job.id.clone();
        let session = self.summon(&job.job().session);
        session.enqueue(Kind::Plain, async move |session, _| {
            match session.deps().submissions.get(&id) {
                Some(job) => session.send(&job).await,
                None => Ok(()),
            }
        })
    }
}

impl Lease {
    async fn send(&self, submission: &Handle<Submission>) -> Result<()> {
        let deps = self.deps();
        let job = submission.job();
        let prepared = async {
            Guard(job.sender()?.clone()).pass(self).await?;
            self.check_not_archived()?;
            self.park_if_stalled().await?;
            if let Some(plan) = &job.plan {
                let is_its_own = plan.new_session.is_some() || plan.isolate;
                deps.host.equip(&self.id, is_its_own).await?;
            } else if job.steer
                && !job.writes
                && self.header().is_in_copy()
                && self.fold().turn.is_none()
            {
                // Its turn would work in a copy that is being checked, or is gone.
                let error = Code::Conflict.error("the turn that was to be steered has ended");
                return Err(error.hint("Send it without mode, as a follow-up."));
            }
            let task = deps.store.task(&job.id)?.ok_or_else(Job::not_whole)?;
            Ok(job.prompt(task, &deps.submissions.predecessors(&job)))
        };
        let task = match prepared.await {
            Ok(task) => task,
            // That is no verdict on a job which rice sees through by itself.
            Err(error) if error.code == Code::HostUnavailable && job.plan.is_some() => {
                return Err(error);
            }
            Err(refusal) => {
                submission.step(Event::Refused(refusal)).await;
                return Ok(());
            }
        };
        if !submission.step(Event::Turn).await.contains(&Effect::Send) {
            return Ok(());
        }
        let outcome = match deps.host.prompt(&job, &task).await {
            Ok(()) => Event::Answered,
            Err(error) if error.code == Code::HostUnavailable => return Err(error),
            Err(refusal) => Event::Refused(refusal),
        };
        self.sync().await?;
        submission.step(outcome).await;
        Ok(())
    }

    /// dsh would take a prompt, and then refuse its turn.
    pub fn check_not_archived(&self) -> Result<()> {
        if self.deps().index.is_archived(&self.id) {
            let error = Code::Conflict.error("the session is archived");
            return Err(error.hint("Bring it back with session_unarchive."));
        }
        Ok(())
    }

    /// The prompts in the inbox that came through rice. In a fork they may be its parent's.
    pub(super) fn our_prompts(&self) -> Vec<Item> {
        let is_known = |id: &Id| matches!(self.deps().submissions.job(id), Ok(Some(_)));
        let fold = self.fold();
        let ours = fold
            .prompts()
            .filter(|item| item.request.as_ref().is_some_and(is_known));
        ours.cloned().collect()
    }

    /// Takes messages out of the inbox. One that a turn took first is left to run.
    pub(super) async fn remove(&self, items: &[Item]) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        // From the back, so that a turn which ends meanwhile takes the job that was next anyway.
        for item in items.iter().rev() {
            let host = &self.deps().host;
            host.remove_queued(&self.id, &item.message).await?;
        }
        self.sync().await
    }

    /// Takes our jobs out of an inbox that nothing is emptying, where the next prompt would set
    /// them off.
    pub(super) async fn park_if_stalled(&self) -> Result<()> {
        if !self.must_park() {
            return Ok(());
        }
        self.remove(&self.our_prompts()).await?;
        self.flush().await
    }

    fn must_park(&self) -> bool {
        self.is_current.get() && self.fold().is_stalled() && !self.our_prompts().is_empty()
    }

    pub(super) fn park_soon_if_stalled(&self) {
        if !self.must_park() || self.is_parking.replace(true) {
            return;
        }
        actix::spawn(self.enqueue(Kind::Plain, async |session, _| {
            if let Err(error) = session.park_if_stalled().await {
                tracing::warn!(session = %session.id, %error, "cannot park queued jobs yet");
            }
            session.is_parking.set(false);
            Ok(())
        }));
    }

    /// Finds a queued or parked entry by its message's id or its `requestId`.
    fn entry(&self, id: &str) -> Result<Entry> {
        let is_item = |item: &&Item| *item.message == *id || item.request.as_deref() == Some(id);
        let item = self.fold().prompts().find(is_item).cloned();
        let request = item.as_ref().and_then(|item| item.request.as_deref());
        let is_job = |job: &Rc<Handle<Submission>>| {
            *job.id == *request.unwrap_or(id) || job.job().state.message.as_deref() == Some(id)
        };
        let jobs = self.deps().submissions.unfinished(&self.id);
        let job = jobs.into_iter().find(is_job);
        let is_parked = job
            .as_ref()
            .is_some_and(|job| job.status() == Status::Parked);
        if item.is_none() && !is_parked {
            let error =
                Code::NotFound.error(format!("queued message not found: {}", text::quote(id)));
            return Err(error.hint("It may have started. See session_queue with action list."));
        }
        Ok(Entry { item, job })
    }

    /// One entry, or all.
    fn entries(&self, id: Option<&str>) -> Result<(Vec<Item>, Jobs)> {
        let Some(id) = id else {
            let items = self.fold().prompts().cloned().collect();
            return Ok((items, self.deps().submissions.unfinished(&self.id)));
        };
        let Entry { item, job } = self.entry(id)?;
        Ok((Vec::from_iter(item), Vec::from_iter(job)))
    }

    pub async fn edit_queued(&self, guard: Guard, id: String, text: String) -> Result<()> {
        self.change(guard, async move |session| {
            let Entry { item, job } = session.entry(&id)?;
            if let Some(item) = item {
                let host = &session.deps().host;
                host.edit_queued(&session.id, &item.message, &text).await?;
            } else if let Some(parked) = job {
                parked.report(Event::Edit(text));
                parked.saved().await?;
            }
            Ok(())
        })
        .await
    }

    pub async fn steer_queued(&self, guard: Guard, id: String) -> Result<()> {
        self.change(guard, async move |session| {
            let Some(item) = session.entry(&id)?.item else {
                let error = Code::Conflict.error("the job is parked");
                return Err(error.hint("Send it again with action resume."));
            };
            let host = &session.deps().host;
            host.steer_queued(&session.id, &item.message).await
        })
        .await
    }

    /// Drops one entry, or all. Jobs among them are cancelled. Returns the ids of what was dropped.
    pub async fn drop_queued(&self, guard: Guard, id: Option<String>) -> Result<Vec<Id>> {
        self.change(guard, async move |session| {
            let (items, jobs) = session.entries(id.as_deref())?;
            for job in &jobs {
                job.report(Event::Withdraw);
            }
            session.remove(&items).await?;
            let mut dropped = Vec::new();
            for job in &jobs {
                let _ = job.saved().await;
                dropped.extend(job.is_cancelled().then(|| job.id.clone()));
            }
            let is_job = |item: &Item| {
                jobs.iter()
                    .any(|job| item.request.as_ref() == Some(&job.id))
            };
            let others = items.iter().filter(|item| !is_job(item));
            dropped.extend(others.map(|item| item.message.clone()));
            Ok(dropped)
        })
        .await
    }

    /// Sets about sending one parked job again, or all, oldest first. Returns their ids.
    pub async fn resume(&self, guard: Guard, id: Option<String>) -> Result<Vec<Id>> {
        let sender = guard.0.clone();
        self.change(guard, async move |session| {
            session.park_if_stalled().await?;
            let (_, jobs) = session.entries(id.as_deref())?;
            let mut resumed = Vec::new();
            for job in jobs {
                let effects = job.step(Event::Resume(sender.clone())).await;
                resumed.extend(effects.contains(&Effect::AwaitTurn).then(|| job.id.clone()));
            }
            Ok(resumed)
        })
        .await
    }
}
