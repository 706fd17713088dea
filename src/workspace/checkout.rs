//! A checkout and its jobs: where things are kept, from a job's ledger to its release.

use super::diff::Diff;
use super::digest;
use super::disk::{self};
use super::ledger::Ledger;
use super::pool::Pool;
use super::repository::Repository;
use super::store::Store;
use crate::base::error::Code;
use crate::base::{Id, now_ms};
use crate::domain::changes::{Changes, Reach};
use anyhow::Result;
use parking_lot::{Mutex, RwLock};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// What all checkouts share.
pub struct Workspace {
    pub(super) stores: PathBuf,
    pub(super) pool: Pool,
    /// rice's own folders, which may lie inside a checkout.
    private: Vec<PathBuf>,
    max_bytes: AtomicU64,
}

/// A job that is about to work.
#[derive(Clone, Debug)]
pub struct Order {
    pub job: Id,
    /// Decides the copy's path, so it must be the same for all of a session's jobs.
    pub session: Id,
    pub caller: Id,
    /// [`Workspace::place`] makes it a real path.
    pub cwd: PathBuf,
    pub reach: Reach,
    /// The session's last isolated job, whose held changes this one starts with.
    pub follows: Option<Id>,
}

/// Any number of threads may call it, but only one at a time for each job.
pub struct Checkout {
    pub(super) workspace: Arc<Workspace>,
    pub(super) root: PathBuf,
    pub(super) store: Store,
    /// Held for reading by every call. Deleting objects needs it alone. The locks are taken in this order.
    pub(super) objects: RwLock<()>,
    /// Held for reading while the folder is read, so that no snapshot sees half of a landing.
    pub(super) folder: RwLock<()>,
    pub(super) index: Mutex<()>,
    pub(super) packing: Mutex<()>,
}

impl Workspace {
    pub fn open(stores: &Path, copies: &Path) -> Result<Arc<Self>> {
        let pool = Pool::open(copies)?;
        let stores = disk::private_folder(stores)?;
        Ok(Arc::new(Self {
            private: vec![stores.clone(), dunce::canonicalize(copies)?],
            stores,
            pool,
            max_bytes: AtomicU64::new(u64::MAX),
        }))
    }

    pub fn set_max_bytes(&self, bytes: u64) {
        self.max_bytes.store(bytes, Ordering::Relaxed);
    }

    pub(super) fn max_bytes(&self) -> u64 {
        self.max_bytes.load(Ordering::Relaxed)
    }

    /// There must be only one `Checkout` for a root at a time.
    pub fn checkout(self: &Arc<Self>, root: &Path) -> Checkout {
        Checkout {
            workspace: self.clone(),
            root: root.to_owned(),
            store: Store::at(self.stores.join(digest(disk::bytes(root)))),
            objects: RwLock::default(),
            folder: RwLock::default(),
            index: Mutex::default(),
            packing: Mutex::default(),
        }
    }
}

impl Checkout {
    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.store.path.join("rice").join(name)
    }

    pub(super) fn job_file(&self, job: &str, kind: &str) -> PathBuf {
        self.file(&format!("jobs/{}.{kind}", digest(job)))
    }

    pub(super) fn find_ledger(&self, job: &str) -> Result<Option<Ledger>> {
        disk::load(&self.job_file(job, "json"))
    }

    pub(super) fn ledger(&self, job: &str) -> Result<Ledger> {
        let gone = || Code::NotFound.error("this job's snapshots are no longer kept");
        Ok(self.find_ledger(job)?.ok_or_else(gone)?)
    }

    pub(super) fn save(&self, ledger: &mut Ledger) -> Result<Changes> {
        ledger.updated = now_ms();
        disk::save(&self.job_file(&ledger.job, "json"), ledger)?;
        Ok(ledger.changes.clone())
    }

    /// A new job's ledger, not saved yet. The store is made on first use.
    pub(super) fn open_ledger(&self, order: &Order) -> Result<Ledger> {
        let mut reach = order.reach.clone();
        let private = self.workspace.private.iter();
        reach.hidden.extend(
            private
                .filter(|folder| !self.root.starts_with(folder))
                .cloned(),
        );
        let _alone = self.index.lock();
        if !self.store.exists() {
            fs::create_dir_all(self.file("jobs"))?;
            disk::save(&self.file("root.json"), &self.root)?;
            self.store
                .create(Repository::at(&self.root, &reach).as_ref(), &reach)?;
        }
        Ok(Ledger {
            job: order.job.to_string(),
            changes: Changes {
                root: self.root.clone(),
                cwd: order.cwd.clone(),
                ..Changes::default()
            },
            reach,
            is_open: true,
            seen: self.landed_length()?,
            ..Ledger::default()
        })
    }

    /// The job's changes below `path`. Those of an open job are the ones so far: as of now if `afresh`, and
    /// otherwise as of the last such call, so that the pages of one patch fit together.
    pub fn diff(&self, job: &str, path: &[u8], afresh: bool) -> Result<Diff> {
        let _objects = self.objects.read();
        let mut ledger = self.ledger(job)?;
        let is_working = ledger.is_open && ledger.landings == 0;
        if is_working && (afresh || ledger.preview.is_none()) {
            self.write_merge(&mut ledger)?;
            let (now, _) = self.present_state(&ledger)?;
            ledger.preview = ledger.changes.base.clone().zip(Some(now));
            self.save(&mut ledger)?;
        }
        let preview = ledger.preview.clone().filter(|_| is_working);
        let (base, result) = preview.map_or_else(|| ledger.ends(), Ok)?;
        Diff::open(
            &self.store,
            &self.file("diffs"),
            &base.files,
            &result.files,
            path,
        )
    }

    /// Ends a job's use of the folder or its copy. Its changes stay in the store.
    pub fn release(&self, job: &str) -> Result<()> {
        let never_captured = |ledger: Ledger| ledger.changes.result.is_none();
        if self.find_ledger(job)?.is_some_and(never_captured)
            && let Err(cause) = self.capture(job, false)
        {
            tracing::warn!(job, "changes not captured: {cause:#}");
        }
        let _objects = self.objects.read();
        let Some(mut ledger) = self.find_ledger(job)? else {
            self.workspace.pool.free(|slot| slot.job == job)?;
            return Ok(());
        };
        if ledger.is_open {
            ledger.is_open = false;
            self.save(&mut ledger)?;
        }
        disk::if_present(fs::remove_file(self.job_file(job, "index")))?;
        // A copy that could not be captured holds the only trace of the work, so it is not given away.
        if ledger.changes.result.is_some() {
            self.workspace.pool.release(job)?;
        }
        Ok(())
    }
}
