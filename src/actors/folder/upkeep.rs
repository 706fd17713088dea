//! Recovery after a crash, and pruning.

use super::registry::{Folders, Shared, log_failure};
use super::{Folder, blocking};
use crate::actors::supervisor::Handle;
use crate::base::error::Result;
use crate::base::{Id, limits, now_ms};
use crate::workspace::Checkout;
use std::rc::{Rc, Weak};
use std::time::Duration;

const PRUNING_ROUND: Duration = Duration::from_secs(6 * 3_600);
/// Snapshots outlast their job's record, which is written a moment after them.
const KEPT_MS: i64 = limits::RETENTION_MS + 3_600_000;

impl Folders {
    /// Releases the jobs that ended just before a crash.
    pub fn release_ended(&self, is_unfinished: impl Fn(&str) -> bool + 'static) {
        let folders = self.clone();
        let release = async move {
            for folder in folders.stored().await? {
                let checkout = folder.checkout.clone();
                for job in blocking(move || checkout.open_jobs()).await? {
                    if !is_unfinished(&job) {
                        log_failure(folder.step(&job, Checkout::release).await);
                    }
                }
            }
            Ok(())
        };
        actix::spawn(async move { log_failure(release.await) });
    }

    /// The actor of each checkout that has snapshots.
    async fn stored(&self) -> Result<Vec<Rc<Handle<Folder>>>> {
        let mut folders = Vec::new();
        if self.0.stores.exists() {
            let workspace = self.workspace().await?.clone();
            for root in blocking(move || workspace.roots()).await? {
                folders.push(self.folder(&root).await?);
            }
        }
        Ok(folders)
    }

    pub(super) async fn keep_up(shared: Weak<Shared>) {
        while let Some(folders) = shared.upgrade().map(Self) {
            if folders.0.stores.exists() {
                log_failure(folders.prune().await);
            }
            drop(folders);
            tokio::time::sleep(PRUNING_ROUND).await;
        }
    }

    async fn prune(&self) -> Result<()> {
        let workspace = self.workspace().await?.clone();
        let folders = self.stored().await?;
        let checkouts: Vec<_> = folders
            .iter()
            .map(|folder| folder.checkout.clone())
            .collect();
        let cutoff = now_ms() - KEPT_MS;
        blocking(move || {
            // Half a landing is urgent, and pruning is not.
            let recovered = checkouts.iter().map(|checkout| checkout.recover());
            let pruned = checkouts.iter().map(|checkout| checkout.prune(cutoff));
            for outcome in recovered.chain(pruned) {
                log_failure(outcome.map_err(crate::workspace::explain));
            }
            workspace.prune_copies(cutoff)
        })
        .await
    }

    /// Deletes a session's copy, unless a job is using it. Its changes stay in the store.
    pub async fn free_copy(&self, session: Id) -> Result<()> {
        let workspace = self.workspace().await?.clone();
        blocking(move || workspace.free_copy(&session)).await
    }
}
