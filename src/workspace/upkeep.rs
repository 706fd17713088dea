//! Keeping stores and copies small.

use super::apply::JOURNAL;
use super::checkout::{Checkout, Workspace};
use super::disk::{self, Tree};
use super::index::Index;
use super::ledger::Ledger;
use super::queue::LANDED;
use super::store::EMPTY_BLOB;
use super::{digest, limits};
use crate::base::Id;
use crate::base::home::replace_file;
use crate::domain::changes::Snapshot;
use anyhow::Result;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The extension of the file that says whose copies a folder holds.
const OWNER: &str = "owner";

impl Workspace {
    /// Opens a profile's workspace. `copies` is shared by all profiles, and each has a folder there.
    pub fn of_profile(stores: &Path, copies: &Path) -> Result<Arc<Self>> {
        let stores = disk::private_folder(stores)?;
        let copies = disk::private_folder(copies)?;
        let own = copies.join(digest(disk::bytes(&stores)));
        replace_file(&own.with_extension(OWNER), &serde_json::to_vec(&stores)?)?;
        Self::open(&stores, &own)
    }

    /// Deletes what a crash left of copies, and the copies of profiles that have been deleted.
    pub fn sweep(&self) -> Result<()> {
        self.pool.delete_leftovers()?;
        self.pool.path.parent().map_or(Ok(()), delete_orphans)
    }

    /// The checkouts that have a store.
    pub fn roots(&self) -> Result<Vec<PathBuf>> {
        let mut roots = Vec::new();
        for store in fs::read_dir(&self.stores)? {
            roots.extend(disk::load::<PathBuf>(
                &store?.path().join("rice/root.json"),
            )?);
        }
        Ok(roots)
    }

    /// Deletes the copies that were last used before `cutoff`, and idle ones past the budget.
    pub fn prune_copies(&self, cutoff: i64) -> Result<()> {
        self.pool.free(|slot| slot.used < cutoff)?;
        self.pool.shrink_to(self.max_bytes())
    }

    /// Deletes a session's copy, if it is idle.
    pub fn free_copy(&self, session: &str) -> Result<()> {
        self.pool
            .free(|slot| !slot.is_busy && slot.session == session)
    }
}

fn delete_orphans(copies: &Path) -> Result<()> {
    for file in fs::read_dir(copies)? {
        let file = file?.path();
        let is_gone = |stores: PathBuf| matches!(stores.try_exists(), Ok(false));
        if file.extension().is_some_and(|kind| kind == OWNER)
            && disk::load(&file)?.is_some_and(is_gone)
        {
            Tree::open(copies)?.remove(file.file_stem().unwrap_or_default().as_encoded_bytes())?;
            fs::remove_file(file)?;
        }
    }
    Ok(())
}

impl Checkout {
    /// What follows a job's release, and that nobody has to wait for.
    pub fn tidy(&self, job: &str) -> Result<()> {
        if let Some(copy) = self
            .find_ledger(job)?
            .and_then(|ledger| ledger.changes.copy)
        {
            self.workspace.pool.weigh(job, &copy.root)?;
            self.workspace.pool.shrink_to(self.workspace.max_bytes())?;
        }
        self.compact()
    }

    /// Joins small packs, once there are many. It deletes no object, so other calls go on meanwhile.
    fn compact(&self) -> Result<()> {
        let _objects = self.objects.read();
        let Some(_alone) = self.packing.try_lock() else {
            return Ok(());
        };
        let files = disk::if_present(fs::read_dir(self.store.path.join("objects/pack")))?;
        if files.is_some_and(|files| files.count() > 2 * limits::PACKS) {
            self.store
                .git()
                .args(["repack", "-dq", "--geometric=2", "--window=0"])
                .run()?;
        }
        Ok(())
    }

    fn ledgers(&self) -> Result<Vec<Ledger>> {
        let mut ledgers = Vec::new();
        for file in disk::if_present(fs::read_dir(self.file("jobs")))?
            .into_iter()
            .flatten()
        {
            let file = file?.path();
            if file.extension().is_some_and(|kind| kind == "json") {
                ledgers.extend(disk::load(&file)?);
            }
        }
        Ok(ledgers)
    }

    /// The jobs that have not been released.
    pub fn open_jobs(&self) -> Result<Vec<Id>> {
        let open = self.ledgers()?.into_iter().filter(|ledger| ledger.is_open);
        Ok(open.map(|ledger| ledger.job.into()).collect())
    }

    /// Forgets the jobs that were last touched before `cutoff`, and the whole store with the last of them.
    /// A checkout that is in use is left for the next time.
    pub fn prune(&self, cutoff: i64) -> Result<()> {
        let Some(_alone) = self
            .objects
            .try_write()
            .filter(|_| !self.file(JOURNAL).exists())
        else {
            return Ok(());
        };
        let ledgers = self.ledgers()?.into_iter();
        let (expired, kept): (Vec<_>, Vec<_>) = ledgers.partition(|ledger| ledger.updated < cutoff);
        if kept.is_empty() {
            // Without these two, what a crash leaves of the store is made anew.
            disk::if_present(fs::remove_file(self.file("index")))?;
            disk::if_present(fs::remove_file(self.store.path.join("HEAD")))?;
            let name = self.store.path.file_name().unwrap_or_default();
            return Ok(Tree::open(&self.workspace.stores)?.remove(name.as_encoded_bytes())?);
        }
        disk::if_present(fs::remove_dir_all(self.file("diffs")))?;
        if !kept.iter().any(|ledger| ledger.is_open) {
            disk::if_present(fs::remove_file(self.file(LANDED)))?;
        }
        if expired.is_empty() {
            return Ok(());
        }
        for ledger in expired {
            self.abandon(&ledger.job)?;
        }
        let index = Index::load(&self.file("index")).unwrap_or_default();
        self.keep_only(
            kept.iter()
                .flat_map(Ledger::snapshots)
                .chain([&index.snapshot]),
        )
    }

    /// No ref names a snapshot, so one commit is made to hold all that must stay.
    fn keep_only<'a>(&self, snapshots: impl Iterator<Item = &'a Snapshot>) -> Result<()> {
        let mut trees = BTreeSet::new();
        let mut blobs = BTreeSet::new();
        for snapshot in snapshots {
            trees.extend([&snapshot.files, &snapshot.ignored]);
            blobs.extend(Some(&snapshot.modes).filter(|id| *id != EMPTY_BLOB));
        }
        let [commit] = self.store.import(|import| {
            import.start(super::store::EMPTY_TREE, None)?;
            for tree in trees {
                import.graft(tree.as_bytes(), tree)?;
            }
            for blob in blobs {
                import.refer(blob.as_bytes(), 0o100_644, blob)?;
            }
            Ok(import.ask_id()?)
        })?;
        replace_file(
            &self.store.path.join("refs/heads/kept"),
            format!("{commit}\n").as_bytes(),
        )?;
        self.store
            .git()
            .args(["repack", "-adq", "--window=0"])
            .run()?;
        self.store.git().args(["prune"]).run()?;
        Ok(())
    }
}
