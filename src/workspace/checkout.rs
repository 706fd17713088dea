//! A checkout and its jobs: where things are kept, and taking a job's snapshots.

use super::diff::{self, Diff};
use super::disk::{self, Tree};
use super::index::{self, Class, Entry, Index, Known};
use super::ledger::{Ledger, names};
use super::pool::Pool;
use super::repository::Repository;
use super::rules::Rules;
use super::scan::{self, Judge, View};
use super::snapshot::Recording;
use super::store::Store;
use super::{copy, digest};
use crate::base::error::Code;
use crate::base::{Id, now_ms};
use crate::domain::changes::{Changes, Reach, Snapshot, State};
use anyhow::{Context, Result, bail};
use bstr::{BString, ByteSlice};
use parking_lot::{Mutex, RwLock};
use std::collections::BTreeSet;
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
    pub cwd: PathBuf,
    pub reach: Reach,
    /// The session's last isolated job, whose held changes this one starts with.
    pub follows: Option<Id>,
}

/// A job's folder, and the checkout that it is in. Both are real paths.
#[derive(Clone, Debug)]
pub struct Place {
    pub root: PathBuf,
    pub cwd: PathBuf,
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

    /// Finds a job's checkout. A job that another job delegates may be sent to that one's copy, which is
    /// otherwise hidden. It then reaches that copy and nothing else.
    pub fn place(&self, order: &mut Order) -> Result<Place> {
        if let Some(home) = self.pool.home_of(&order.cwd) {
            order
                .reach
                .hidden
                .retain(|hidden| !home.starts_with(hidden));
            order.reach.roots = Some(vec![home]);
        }
        Place::find(&order.cwd, &order.reach)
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

impl Place {
    /// The checkout is the repository around `cwd`, as far up as the caller may read. It is `cwd` alone outside
    /// git, in a folder that the repository ignores, and where the repository is the user's whole home.
    pub fn find(cwd: &Path, reach: &Reach) -> Result<Self> {
        let cwd =
            dunce::canonicalize(cwd).with_context(|| format!("cannot open {}", cwd.display()))?;
        let home = std::env::home_dir().and_then(|home| dunce::canonicalize(home).ok());
        let holds_home = |folder: &Path| {
            folder.parent().is_none() || home.as_ref().is_some_and(|home| home.starts_with(folder))
        };
        if holds_home(&cwd) {
            bail!(
                Code::TooLarge
                    .error("rice takes no snapshot of a whole home folder")
                    .hint("Use a project's folder as cwd.")
            );
        }
        if !reach.covers(&cwd) {
            bail!(Code::Forbidden.error(format!("{} is hidden from jobs", cwd.display())));
        }
        let mut root = cwd.as_path();
        for folder in cwd.ancestors().take_while(|folder| !holds_home(folder)) {
            if let Some(repository) = Repository::at(folder, reach).filter(|_| reach.covers(folder))
            {
                let tree = Tree::open(folder)?;
                let inside = disk::bytes(cwd.strip_prefix(folder)?);
                if !is_ignored(
                    &tree,
                    &Rules::top(&tree.dir, b"", Some(repository)),
                    &inside,
                    0,
                )? {
                    root = folder;
                }
                break;
            }
        }
        Ok(Self {
            root: root.to_owned(),
            cwd,
        })
    }
}

/// Whether the folder `path` is ignored. `rules` are those `depth` folders down on the way to it.
fn is_ignored(tree: &Tree, rules: &Rules, path: &[u8], depth: usize) -> Result<bool> {
    match disk::parents(path).nth(depth) {
        Some(parent) => {
            let dir = tree.dir.open_dir(disk::os(parent))?;
            is_ignored(tree, &rules.below(&dir, parent), path, depth + 1)
        }
        None => Ok(!path.is_empty() && rules.ignore(path, true)? && !rules.track(path)?),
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
    pub(super) fn open_ledger(&self, order: &Order, cwd: &Path) -> Result<Ledger> {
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
                cwd: cwd.to_owned(),
                ..Changes::default()
            },
            reach,
            is_open: true,
            seen: self.landed_length()?,
            ..Ledger::default()
        })
    }

    /// Brings the folder's own index up to date. `meanwhile` is handed the listing, and runs while it is stored.
    pub(super) fn snapshot<T: Send>(
        &self,
        view: &View,
        meanwhile: impl FnOnce(&Tree, &[Entry]) -> Result<T> + Send,
    ) -> Result<(Index, T)> {
        let tree = Tree::open(&self.root)?;
        let alone = self.index.lock();
        let file = self.file("index");
        let before = Index::load(&file).unwrap_or_default();
        let known = index::by_path(&before.entries);
        let entries = scan::scan(&tree, view, &known, Judge::Afresh)?;
        let recording = Recording {
            tree: &tree,
            view,
            before: &before,
            known: &known,
            entries: &entries,
            scope: b"",
            with_ignored: true,
        };
        recording.check_size()?;
        std::thread::scope(|threads| {
            let other = threads.spawn(|| meanwhile(&tree, &entries));
            let index = recording.store(&self.store)?.index(entries.clone());
            if index != before {
                index.save(&file)?;
            }
            drop(alone);
            Ok((index, other.join().expect("copying does not panic")?))
        })
    }

    /// Takes the snapshot before a job in place.
    pub fn begin(&self, order: &Order, cwd: &Path) -> Result<Changes> {
        let _objects = self.objects.read();
        if let Some(ledger) = self.find_ledger(&order.job)? {
            return Ok(ledger.changes);
        }
        let _folder = self.read_folder()?;
        let mut ledger = self.open_ledger(order, cwd)?;
        let (index, ()) = self.snapshot(&View::new(&self.root, &ledger.reach), |_, _| Ok(()))?;
        index.save(&self.job_file(&order.job, "index"))?;
        ledger.changes.state = State::Applied;
        ledger.changes.base = Some(index.snapshot.clone());
        ledger.start = index.snapshot;
        self.save(&mut ledger)
    }

    /// Forgets a job that got no copy, or went ahead in place without waiting for its snapshot.
    pub fn abandon(&self, job: &str) -> Result<()> {
        for kind in ["index", "json"] {
            disk::if_present(fs::remove_file(self.job_file(job, kind)))?;
        }
        Ok(())
    }

    /// Takes the snapshot after a job, in place or in its copy. `overlapped`: another job was in place meanwhile.
    pub fn capture(&self, job: &str, overlapped: bool) -> Result<Changes> {
        let _objects = self.objects.read();
        let mut ledger = self.ledger(job)?;
        if !ledger.is_open || ledger.landings > 0 {
            return Ok(ledger.changes);
        }
        self.write_merge(&mut ledger)?;
        let (result, uncaptured) = self.present_state(&ledger)?;
        if ledger.changes.copy.is_none() {
            ledger.changes.shared |= overlapped || self.landed_length()? > ledger.seen;
        }
        ledger.changes.uncaptured = names(uncaptured);
        self.set_result(&mut ledger, result)?;
        self.save(&mut ledger)
    }

    pub(super) fn set_result(&self, ledger: &mut Ledger, result: Snapshot) -> Result<()> {
        ledger.changes.result = Some(result);
        let (base, result) = ledger.ends()?;
        ledger.count(&diff::files(&self.store, &base.files, &result.files, b"")?);
        Ok(())
    }

    /// What an open job's files are now, and which of its changes that leaves out.
    fn present_state(&self, ledger: &Ledger) -> Result<(Snapshot, BTreeSet<BString>)> {
        let copy = ledger.changes.copy.as_ref();
        let (root, index_file, _folder) = match copy {
            Some(copy) => (&copy.root, copy::index_file(&copy.home), None),
            None => (
                &self.root,
                self.job_file(&ledger.job, "index"),
                Some(self.read_folder()?),
            ),
        };
        let tree = Tree::open(root)?;
        let view = View::new(&self.root, &ledger.reach);
        let before = Index::load(&index_file).context("the job's list of files is gone")?;
        let known = index::by_path(&before.entries);
        let brought = &ledger.brought;
        let entries = scan::scan(&tree, &view, &known, Judge::AsBefore { brought })?;
        let scope = ledger.scope();
        let recording = Recording {
            tree: &tree,
            view: &view,
            before: &before,
            known: &known,
            entries: &entries,
            scope: &scope,
            with_ignored: copy.is_none(),
        };
        let recorded = recording.store(&self.store)?;
        let mut uncaptured = uncaptured(&recording);
        if copy.is_some() {
            uncaptured.extend(copy::changed_ignored_folders(
                &tree, &before, &known, &entries,
            )?);
        }
        uncaptured.extend(recorded.unreadable);
        Ok((recorded.snapshot, uncaptured))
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
        match &ledger.changes.copy {
            // A copy that could not be captured holds the only trace of the work, so it is not given away.
            Some(copy) if ledger.changes.result.is_some() => {
                self.workspace
                    .pool
                    .release(job, &copy.root, self.workspace.max_bytes())
            }
            _ => Ok(()),
        }
    }
}

/// What has come, gone or changed without being stored.
fn uncaptured(recording: &Recording) -> BTreeSet<BString> {
    let is_in_place = recording.with_ignored;
    let is_left_out = |entry: &&Entry| {
        let is_inside = disk::is_within(&entry.path, recording.scope);
        match entry.class {
            Class::Folder | Class::Inside => false,
            _ if !is_inside => !is_in_place,
            Class::File => false,
            Class::Loose => !is_in_place,
            Class::Bulk | Class::Repository | Class::Skipped => true,
        }
    };
    let differs = |entry: &Entry, others: &Known| match others.get(entry.path.as_bstr()) {
        // A copy's ignored folders are compared file by file, and git's own files are not the job's work.
        Some(_) if entry.class == Class::Repository => false,
        Some(other)
            if entry.stat.is_folder() && (!is_in_place || entry.class == Class::Skipped) =>
        {
            !other.stat.is_folder()
        }
        Some(other) => other.stat != entry.stat,
        None => entry.stat.mode != 0,
    };
    let now = index::by_path(recording.entries);
    let old = recording
        .before
        .entries
        .iter()
        .filter(is_left_out)
        .filter(|old| differs(old, &now));
    let new = recording
        .entries
        .iter()
        .filter(is_left_out)
        .filter(|new| differs(new, recording.known));
    old.chain(new).map(|entry| entry.path.clone()).collect()
}
