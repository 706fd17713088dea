//! A job's snapshots: the one before it works, and the one after.

use super::checkout::{Checkout, Order};
use super::copy;
use super::diff::{self};
use super::disk::{self, Tree};
use super::index::{self, Class, Entry, Index, Known};
use super::ledger::{Ledger, names};
use super::scan::{self, Judge, View};
use super::snapshot::Recording;
use crate::domain::changes::{Changes, Snapshot, State};
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use std::collections::BTreeSet;
use std::fs;

impl Checkout {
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
    pub fn begin(&self, order: &Order) -> Result<Changes> {
        let _objects = self.objects.read();
        if let Some(ledger) = self.find_ledger(&order.job)? {
            return Ok(ledger.changes);
        }
        let _folder = self.read_folder()?;
        let mut ledger = self.open_ledger(order)?;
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
    pub(super) fn present_state(&self, ledger: &Ledger) -> Result<(Snapshot, BTreeSet<BString>)> {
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
        let mut recorded = recording.store(&self.store)?;
        let mut uncaptured = uncaptured(&recording);
        if let Some(base) = ledger.changes.base.as_ref().filter(|_| !brought.is_empty()) {
            // What merges have brought outside the job's folder is in the base, and was not recorded just now.
            let files = &mut recorded.snapshot.files;
            (*files, _) = self.store.confine(&base.files, files, &scope)?;
            uncaptured.retain(|path| !brought.contains(path));
        }
        if copy.is_some() {
            uncaptured.extend(super::bulk::changed_ignored_folders(
                &tree, &before, &known, &entries,
            )?);
        }
        uncaptured.extend(recorded.unreadable);
        Ok((recorded.snapshot, uncaptured))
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
