//! Judging a command when its turn comes, and a queued job when its session changes. The session's
//! permission may have changed while either waited.

use super::queue::Kind;
use super::{Lease, Reload, Sessions};
use crate::base::error::Result;
use crate::domain::fold::Item;
use crate::domain::policy::{Rights, Rules};
use crate::host::confinement::Confinements;
use std::collections::BTreeMap;
use std::rc::Rc;

/// The rights of whoever gave a command.
#[derive(Clone)]
pub struct Guard(pub Rights);

impl Guard {
    /// Resolves when the fold is current, and the rights cover the session as it is now.
    pub(super) async fn pass(&self, session: &Lease) -> Result<()> {
        session.sync().await?;
        if !self.0.is_full() {
            // Another dsh may have written to a log that ours does not hold, and sent us no event.
            if !session.is_live() {
                session.tell(Reload);
                session.sync().await?;
            }
            Rules::control_in(&session.deps().home, &self.0, &session.target().await)?;
        }
        session.record_ceilings().await
    }
}

impl Lease {
    /// Before a job goes to dsh, tells the shim the most that each of the session's jobs may start
    /// with. That holds where [`Self::park_overreaching`] comes too late, or rice is down.
    async fn record_ceilings(&self) -> Result<()> {
        let mut ceilings = BTreeMap::new();
        let mut is_sending = false;
        let mut has_plan = false;
        for submission in self.deps().submissions.unfinished(&self.id) {
            let job = submission.job();
            is_sending |= job.is_on_its_way();
            has_plan |= job.plan.is_some();
            if let Some(sender) = job.state.sender.as_ref().filter(|sender| !sender.is_full()) {
                ceilings.insert(job.round_id(), sender.ceiling);
            }
        }
        if !is_sending {
            return Ok(());
        }
        let confinements = Confinements::at(&self.deps().home);
        let amended = confinements.amend(&self.id, |mut old| {
            // `writable` was granted to one job.
            if !has_plan {
                old.writable.clear();
            }
            old.with_ceilings(ceilings)
        });
        amended.await
    }

    /// Takes out of dsh's inbox the jobs that their senders could no longer send, which parks them.
    async fn park_overreaching(&self) -> Result<()> {
        self.sync().await?;
        let deps = self.deps();
        let target = self.target().await;
        let overreaches = |item: &Item| {
            let job = item
                .request
                .as_ref()
                .and_then(|id| deps.submissions.get(id));
            let sender = job.and_then(|job| job.job().state.sender.clone());
            sender.is_some_and(|sender| Rules::control_in(&deps.home, &sender, &target).is_err())
        };
        let mut items = self.our_prompts();
        items.retain(overreaches);
        if items.is_empty() {
            return Ok(());
        }
        self.remove(&items).await?;
        self.flush().await
    }
}

impl Sessions {
    /// Judges a session's queued jobs again, after its permission or its preset has changed.
    pub fn judge_queue(self: &Rc<Self>, id: &str) {
        if !self.deps().submissions.has_unfinished(id) {
            return;
        }
        actix::spawn(self.summon(id).enqueue(Kind::Plain, async |session, _| {
            if let Err(error) = session.park_overreaching().await {
                tracing::warn!(session = %session.id, %error, "cannot judge queued jobs again");
            }
            Ok(())
        }));
    }
}
