//! Preparing an isolated job's copy: the folder as it is on disk, with its ignored folders and its history.

use super::bulk::in_walking_order;
use super::checkout::{Checkout, Order};
use super::disk::{self, Tree};
use super::index::{self, Class, Entry, Index};
use super::ledger::names;
use super::mirror::{self, Mirrored};
use super::pool::Slot;
use super::scan::{self, View};
use super::snapshot::Recording;
use super::{digest, history};
use crate::domain::changes::{Changes, CopyPaths};
use anyhow::Result;
use bstr::BString;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub fn index_file(home: &Path) -> PathBuf {
    home.join("index")
}

impl Checkout {
    /// Makes the job's copy. If that fails there is no copy, and the job must not run.
    pub fn prepare(&self, order: &Order) -> Result<Changes> {
        let _objects = self.objects.read();
        if let Some(mut ledger) = self.find_ledger(&order.job)? {
            self.write_merge(&mut ledger)?;
            return Ok(ledger.changes);
        }
        let prepared = self.make_copy(order);
        if prepared.is_err() {
            self.workspace.pool.free(|slot| slot.job == *order.job)?;
            self.abandon(&order.job)?;
        }
        prepared
    }

    fn make_copy(&self, order: &Order) -> Result<Changes> {
        let folder = self.read_folder()?;
        let mut ledger = self.open_ledger(order)?;
        let slot = Slot {
            root: self.root.clone(),
            caller: order.caller.to_string(),
            session: order.session.to_string(),
            job: order.job.to_string(),
            ..Slot::default()
        };
        let home = self.workspace.pool.take(slot)?;
        // Some tools name a project after its folder.
        let root = home
            .join("work")
            .join(self.root.file_name().unwrap_or_default());
        std::fs::create_dir_all(&root)?;
        let copy = Tree::open(&root)?;
        disk::set_mode(&copy.dir, Path::new("."), 0o755)?;
        let view = View::new(&self.root, &ledger.reach);

        let (original, (mirrored, left_out)) = std::thread::scope(|threads| {
            let used = threads.spawn(|| (scan::survey(&copy), Index::load(&index_file(&home))));
            self.snapshot(&view, |source, entries| {
                let (bulk, left_out) = self.choose_bulk(order, source, &view, entries, &home)?;
                let (present, made) = used.join().expect("listing does not panic");
                let wanted = in_walking_order(entries, &bulk);
                let made = made.unwrap_or_default().entries;
                let mut mirrored = mirror::mirror(source, &copy, &wanted, &present?, &made)?;
                let lacking = install_history(&view, entries, &copy, &home, &mut mirrored)?;
                Ok((mirrored, [left_out, lacking].concat()))
            })
        })?;
        drop(folder);

        ledger.changes.left_out = names(left_out.iter().chain(&mirrored.unreadable));
        let index = self.index_copy(&copy, &view, original, mirrored.entries)?;
        index.save(&index_file(&home))?;
        ledger.changes.base = Some(index.snapshot.clone());
        ledger.start = index.snapshot;
        ledger.changes.copy = Some(CopyPaths {
            cwd: root
                .join(order.cwd.strip_prefix(&self.root)?)
                .components()
                .collect(),
            root,
            home,
        });
        if let Some(follows) = &order.follows {
            self.carry_over(follows, &mut ledger)?;
        }
        self.save(&mut ledger)?;
        self.write_merge(&mut ledger)?;
        Ok(ledger.changes)
    }

    /// The base has to be exactly what the copy holds, or an edit that the user made while it was being
    /// copied would count as the job's. So any file that may differ from the folder's snapshot is read again.
    fn index_copy(
        &self,
        copy: &Tree,
        view: &View,
        original: Index,
        mut entries: Vec<Entry>,
    ) -> Result<Index> {
        let unsure = original.entries.iter().filter(|entry| entry.unsure);
        let unsure: BTreeSet<&BString> = unsure.map(|entry| &entry.path).collect();
        for entry in &mut entries {
            entry.unsure |= unsure.contains(&entry.path);
        }
        let before = Index {
            snapshot: original.snapshot,
            entries,
        };
        if !before
            .entries
            .iter()
            .any(|entry| entry.unsure && entry.class == Class::File)
        {
            return Ok(before);
        }
        let copied = before.entries.iter().filter(|entry| entry.stat.mode != 0);
        let entries: Vec<Entry> = copied.cloned().collect();
        let recording = Recording {
            tree: copy,
            view,
            before: &before,
            known: &index::by_path(&before.entries),
            entries: &entries,
            scope: b"",
            with_ignored: false,
        };
        Ok(recording.store(&self.store)?.index(entries))
    }
}

/// Gives every repository in the copy its `.git`, and returns those that it could not.
fn install_history(
    view: &View,
    entries: &[Entry],
    copy: &Tree,
    home: &Path,
    mirrored: &mut Mirrored,
) -> Result<Vec<BString>> {
    let mut lacking = Vec::new();
    for git in entries
        .iter()
        .filter(|entry| entry.class == Class::Repository)
    {
        let folder = disk::parents(&git.path).next_back().unwrap_or_default();
        let Some(repository) = view.repository(folder) else {
            lacking.push(git.path.clone());
            continue;
        };
        let objects = home.join("history").join(digest(&git.path));
        history::install(&repository, view.reach, copy, &git.path, &objects)?;
        mirrored.entries.push(git.clone());
    }
    Ok(lacking)
}
