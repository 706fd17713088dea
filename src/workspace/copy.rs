//! Preparing an isolated job's copy: the folder as it is on disk, with its ignored folders and its history.

use super::checkout::{Checkout, Order};
use super::disk::{self, Tree};
use super::index::{self, Class, Entry, Index, Known};
use super::ledger::{Ledger, names};
use super::mirror::{self, Mirrored};
use super::pool::Slot;
use super::rules::Patterns;
use super::scan::{self, Judge, View};
use super::snapshot::Recording;
use super::{digest, history, limits};
use crate::domain::changes::{Changes, CopyPaths};
use anyhow::Result;
use bstr::{BString, ByteSlice};
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

const INCLUDE: &str = ".worktreeinclude";

pub fn index_file(home: &Path) -> PathBuf {
    home.join("index")
}

/// An ignored folder with all that is in it, or a large ignored file.
struct Bulk {
    entries: Vec<Entry>,
    bytes: u64,
}

impl Checkout {
    /// Makes the job's copy. If that fails there is no copy, and the job must not run.
    pub fn prepare(&self, order: &Order, cwd: &Path) -> Result<Changes> {
        let _objects = self.objects.read();
        if let Some(mut ledger) = self.find_ledger(&order.job)? {
            self.write_merge(&mut ledger)?;
            return Ok(ledger.changes);
        }
        let prepared = self.make_copy(order, cwd);
        if prepared.is_err() {
            self.workspace.pool.free(|slot| slot.job == *order.job)?;
            self.abandon(&order.job)?;
        }
        prepared
    }

    fn make_copy(&self, order: &Order, cwd: &Path) -> Result<Changes> {
        let folder = self.read_folder()?;
        let mut ledger = self.open_ledger(order, cwd)?;
        let slot = Slot {
            root: self.root.clone(),
            caller: order.caller.to_string(),
            job: order.job.to_string(),
            ..Slot::default()
        };
        let home = self.workspace.pool.take(&order.session, slot)?;
        // Some tools name a project after its folder.
        let root = home
            .join("work")
            .join(self.root.file_name().unwrap_or_default());
        std::fs::create_dir_all(&root)?;
        let copy = Tree::open(&root)?;
        disk::set_mode(&copy.dir, Path::new("."), 0o755)?;
        let view = View::new(&self.root, &ledger.reach);

        let (original, (mirrored, left_out)) = std::thread::scope(|threads| {
            let used = threads.spawn(|| (mirror::survey(&copy), Index::load(&index_file(&home))));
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
                .join(cwd.strip_prefix(&self.root)?)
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

    /// Picks the ignored folders that come along, the smallest first, and reserves the copy's disk space.
    /// Returns them, and the names of the rest.
    fn choose_bulk(
        &self,
        order: &Order,
        source: &Tree,
        view: &View,
        entries: &[Entry],
        home: &Path,
    ) -> Result<(Vec<Bulk>, Vec<BString>)> {
        let max = self.workspace.max_bytes();
        let tops: Vec<&Entry> = entries
            .iter()
            .filter(|entry| entry.class == Class::Bulk)
            .collect();
        let is_free = !tops.is_empty() && can_reflink(source, entries, home);
        let include = match entries.iter().any(|entry| entry.path == INCLUDE) {
            true => Some(Patterns::parse(&disk::read_small(&source.dir, INCLUDE))?),
            false => None,
        };
        let budget = match (is_free, &include) {
            (true, _) => u64::MAX,
            (false, Some(_)) => max,
            (false, None) => max / limits::IGNORED_SHARE,
        };
        let mut bulk: Vec<Bulk> = tops
            .iter()
            .filter_map(|top| Bulk::list(source, view, top, include.as_ref(), budget))
            .collect();
        bulk.sort_by_key(|bulk| bulk.bytes);
        let mut total = 0;
        bulk.retain(|bulk| {
            total += bulk.bytes;
            total <= budget
        });

        let copied = entries.iter().filter(|entry| is_copied(entry));
        let needed = copied.map(|entry| entry.stat.footprint()).sum();
        let costs: Vec<u64> = bulk
            .iter()
            .map(|bulk| if is_free { 0 } else { bulk.bytes })
            .collect();
        let shared = if is_free { total } else { 0 };
        bulk.truncate(
            self.workspace
                .pool
                .reserve(&order.job, needed, &costs, shared, max)?,
        );

        let chosen: BTreeSet<&BString> = bulk.iter().map(|bulk| &bulk.entries[0].path).collect();
        let lacking = entries
            .iter()
            .filter(|entry| matches!(entry.class, Class::Bulk | Class::Skipped));
        let left_out = lacking
            .map(|entry| &entry.path)
            .filter(|path| !chosen.contains(path))
            .cloned()
            .collect();
        Ok((bulk, left_out))
    }
}

fn is_copied(entry: &Entry) -> bool {
    matches!(entry.class, Class::File | Class::Loose | Class::Folder)
}

fn in_walking_order<'a>(entries: &'a [Entry], bulk: &'a [Bulk]) -> Vec<&'a Entry> {
    let chosen: HashMap<_, _> = bulk
        .iter()
        .map(|bulk| (&bulk.entries[0].path, &bulk.entries))
        .collect();
    let mut wanted = Vec::with_capacity(entries.len());
    for entry in entries {
        if is_copied(entry) {
            wanted.push(entry);
        } else if let Some(inside) = chosen.get(&entry.path) {
            wanted.extend(inside.iter());
        }
    }
    wanted
}

impl Bulk {
    /// Gives up as soon as it is over `budget`, so that a huge build folder costs little.
    fn list(
        source: &Tree,
        view: &View,
        top: &Entry,
        include: Option<&Patterns>,
        budget: u64,
    ) -> Option<Self> {
        let is_included = |entry: &Entry| {
            include.is_none_or(|include| include.cover(&entry.path, entry.stat.is_folder()))
        };
        let mut entries = vec![top.clone()];
        let mut bytes = top.stat.footprint();
        let mut visit = |entry: Entry| {
            let is_wanted = entry.stat.is_folder() || is_included(&entry);
            if is_wanted && entry.class != Class::Skipped && !view.hides(&entry.path) {
                bytes += entry.stat.footprint();
                entries.push(entry);
            }
            bytes <= budget && entries.len() <= limits::FILES
        };
        if top.stat.is_folder() && !scan::walk(source, &top.path, &mut visit).ok()? {
            return None;
        }
        if include.is_some() {
            let included = entries.iter().filter(|entry| is_included(entry));
            let paths =
                included.flat_map(|entry| disk::parents(&entry.path).chain([entry.path.as_bstr()]));
            let needed: BTreeSet<BString> = paths.map(BString::from).collect();
            entries.retain(|entry| needed.contains(&entry.path));
            bytes = entries.iter().map(|entry| entry.stat.footprint()).sum();
        }
        (!entries.is_empty()).then_some(Self { entries, bytes })
    }
}

fn can_reflink(source: &Tree, entries: &[Entry], home: &Path) -> bool {
    let sample = entries
        .iter()
        .find(|entry| entry.stat.kind() == disk::FILE && is_copied(entry));
    let sample = sample.and_then(|entry| disk::open_file(&source.dir, &entry.path).ok());
    let target = tempfile::tempfile_in(home).ok();
    sample
        .zip(target)
        .is_some_and(|((from, _), to)| disk::clone_file(&from, &to))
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

/// The ignored folders of a copy in which the job has changed something.
pub fn changed_ignored_folders(
    copy: &Tree,
    before: &Index,
    known: &Known,
    entries: &[Entry],
) -> Result<Vec<BString>> {
    let mut sizes: HashMap<&BString, usize> = HashMap::new();
    let mut top = None;
    for entry in &before.entries {
        match (entry.class, top) {
            (Class::Inside, Some(top)) => *sizes.entry(top).or_default() += 1,
            _ => top = Some(&entry.path),
        }
    }
    let mut changed = Vec::new();
    for top in entries
        .iter()
        .filter(|entry| entry.class == Class::Bulk && entry.stat.is_folder())
    {
        let mut count = 0;
        let mut is_as_made = |entry: Entry| {
            count += 1;
            let made = known.get(entry.path.as_bstr());
            made.is_some_and(|made| {
                made.stat == entry.stat || made.stat.is_folder() && entry.stat.is_folder()
            })
        };
        let is_same = scan::walk(copy, &top.path, &mut is_as_made).unwrap_or(false);
        if !is_same || count != sizes.get(&top.path).copied().unwrap_or(0) {
            changed.push(top.path.clone());
        }
    }
    Ok(changed)
}
