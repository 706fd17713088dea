//! Ignored folders, such as `node_modules`. They come along into a copy so that its tests can run, and never come back.

use super::checkout::{Checkout, Order};
use super::disk::{self, Tree};
use super::index::{Class, Entry, Index, Known};
use super::limits;
use super::rules::Patterns;
use super::scan::{self, View};
use anyhow::Result;
use bstr::{BString, ByteSlice};
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

const INCLUDE: &str = ".worktreeinclude";

/// An ignored folder with all that is in it, or a large ignored file.
pub struct Bulk {
    entries: Vec<Entry>,
    bytes: u64,
}

impl Checkout {
    /// Picks the ignored folders that come along, the smallest first, and reserves the copy's disk space.
    /// Returns them, and the names of the rest.
    pub(super) fn choose_bulk(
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

pub fn in_walking_order<'a>(entries: &'a [Entry], bulk: &'a [Bulk]) -> Vec<&'a Entry> {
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
