//! Making a copy hold exactly a list of the original's files, writing only those that differ.

use super::disk::{self, PERMISSIONS, Stat, Tree, os};
use super::index::{Class, Entry};
use super::scan;
use anyhow::{Context, Result};
use bstr::BString;
use rayon::prelude::*;
use std::borrow::Borrow;
use std::io::{self, ErrorKind};

/// Fewer are copied on one thread.
const FEW_FILES: usize = 128;

pub struct Mirrored {
    /// For each wanted entry, what the copy has. One that could not be copied is unsure, and has no stat.
    pub entries: Vec<Entry>,
    pub unreadable: Vec<BString>,
}

/// Finds paths in a listing, when they are asked for in its own order.
struct Cursor<'a, T> {
    entries: &'a [T],
    at: usize,
}

impl<'a, T: Borrow<Entry>> Cursor<'a, T> {
    fn new(entries: &'a [T]) -> Self {
        Self { entries, at: 0 }
    }

    fn find(&mut self, path: &BString) -> Option<(usize, &'a Entry)> {
        loop {
            let entry: &Entry = self.entries.get(self.at)?.borrow();
            let is_it = entry.path == *path;
            if !is_it && scan::walking_order(&entry.path, path).is_gt() {
                return None;
            }
            self.at += 1;
            if is_it {
                return Some((self.at - 1, entry));
            }
        }
    }
}

/// `made` is what the last mirroring returned. A file stays only if neither it nor its original has changed since.
/// All three lists are in walking order.
pub fn mirror(
    source: &Tree,
    copy: &Tree,
    wanted: &[&Entry],
    present: &[Entry],
    made: &[Entry],
) -> Result<Mirrored> {
    let mut originals = Cursor::new(wanted);
    let mut made = Cursor::new(made);
    let mut kept = vec![None; wanted.len()];
    let mut removed: Option<&BString> = None;
    for Entry {
        path, stat, class, ..
    } in present
    {
        if removed.is_some_and(|folder| disk::is_within(path, folder)) {
            continue;
        }
        let stays = originals.find(path).filter(|(_, original)| {
            let is_untouched = |(_, made): (_, &Entry)| {
                made.vouches_for(stat) && made.origin == original.stat.stamp()
            };
            match original.stat.is_folder() {
                true => stat.mode == folder_mode(original) && *class != Class::Skipped,
                false => made.find(path).is_some_and(is_untouched),
            }
        });
        if let Some((at, _)) = stays {
            kept[at] = Some(stat);
        } else {
            copy.remove(path)
                .with_context(|| format!("cannot clear {path:?} from a used copy"))?;
            removed = Some(path);
        }
    }

    let mut entries = Vec::with_capacity(wanted.len());
    for (original, kept) in wanted.iter().zip(&kept) {
        let mut entry = (*original).clone();
        if !entry.stat.is_folder() {
            entry.origin = entry.stat.stamp();
        } else if kept.is_none() {
            copy.dir.create_dir(os(&entry.path))?;
            disk::set_mode(
                &copy.dir,
                os(&entry.path),
                folder_mode(&entry) & PERMISSIONS,
            )?;
        }
        if let Some(stat) = kept.filter(|stat| !stat.is_folder()) {
            entry.stat = *stat;
        }
        entries.push(entry);
    }
    let missing = entries
        .iter_mut()
        .zip(kept)
        .filter_map(|(entry, kept)| (kept.is_none() && !entry.stat.is_folder()).then_some(entry))
        .collect();
    let unreadable = copy_all(source, copy, missing)?;
    Ok(Mirrored {
        entries,
        unreadable,
    })
}

/// rice has to be able to fill and empty every folder of a copy.
fn folder_mode(original: &Entry) -> u32 {
    disk::FOLDER | original.stat.mode & PERMISSIONS | 0o700
}

/// Returns the paths that could not be read.
fn copy_all(source: &Tree, copy: &Tree, entries: Vec<&mut Entry>) -> Result<Vec<BString>> {
    let copy_one = |entry: &mut Entry| {
        let copied = copy_file(source, copy, &entry.path, &entry.path, &entry.stat);
        let (stat, is_as_seen) = copied.as_ref().copied().unwrap_or_default();
        entry.stat = stat;
        entry.unsure |= !is_as_seen;
        let cause = copied.err()?;
        match cause.kind() {
            ErrorKind::NotFound => None,
            ErrorKind::PermissionDenied => Some(Ok(entry.path.clone())),
            _ => Some(Err(cause).with_context(|| format!("cannot copy {:?}", entry.path))),
        }
    };
    // Not on the shared threads, where a large copy would hold up every scan.
    let threads = rayon::ThreadPoolBuilder::new()
        .num_threads(if entries.len() < FEW_FILES { 1 } else { 0 })
        .build()?;
    threads.install(|| entries.into_par_iter().filter_map(copy_one).collect())
}

/// Returns the new file's stat, and whether the original was still as `seen`. The time of the last write is
/// kept, so that build tools and git find their caches valid. `io::copy` makes a reflink where it can.
pub fn copy_file(
    source: &Tree,
    copy: &Tree,
    from: &[u8],
    to: &[u8],
    seen: &Stat,
) -> io::Result<(Stat, bool)> {
    if seen.kind() == disk::LINK {
        copy.link(to, &source.read_link(from)?)?;
        let made = copy.stat(to)?.unwrap_or_default();
        return Ok((made, source.stat(from)?.as_ref() == Some(seen)));
    }
    let (mut original, stat) = disk::open_file(&source.dir, from)?;
    let mut file = copy.create(to, stat.mode)?;
    io::copy(&mut original, &mut file)?;
    let after = original.metadata()?;
    file.set_modified(after.modified()?)?;
    let after = Stat::of(&cap_std::fs::Metadata::from_just_metadata(after));
    Ok((Stat::of_file(&file)?, after == *seen))
}
