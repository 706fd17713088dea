//! Making a copy hold exactly a list of the original's files, writing only those that differ.

use super::disk::{self, PERMISSIONS, Stat, Tree, os};
use super::index::{self, Class, Entry, Known};
use super::scan;
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use std::collections::HashMap;
use std::io::{self, ErrorKind};

/// Fewer files than this are not worth a thread.
const FILES_PER_THREAD: usize = 128;
const THREADS: usize = 8;

pub struct Mirrored {
    /// For each wanted entry, what the copy has. One that could not be copied is unsure, and has no stat.
    pub entries: Vec<Entry>,
    pub unreadable: Vec<BString>,
}

/// All that is in a copy now.
pub fn survey(copy: &Tree) -> io::Result<Vec<Entry>> {
    let mut present = Vec::new();
    scan::walk(copy, b"", &mut |entry| {
        present.push(entry);
        true
    })?;
    Ok(present)
}

/// `made` is what the last mirroring returned. A file stays only if neither it nor its original has changed since.
pub fn mirror(
    source: &Tree,
    copy: &Tree,
    wanted: &[&Entry],
    present: &[Entry],
    made: &[Entry],
) -> Result<Mirrored> {
    let originals: Known = wanted
        .iter()
        .map(|entry| (entry.path.as_bstr(), *entry))
        .collect();
    let made = index::by_path(made);
    let mut kept = HashMap::with_capacity(present.len());
    let mut removed: Option<&BString> = None;
    for Entry {
        path, stat, class, ..
    } in present
    {
        if removed.is_some_and(|folder| disk::is_within(path, folder)) {
            continue;
        }
        let stays = originals.get(path.as_bstr()).is_some_and(|original| {
            let is_untouched =
                |made: &&Entry| made.vouches_for(stat) && made.origin == original.stat.stamp();
            match original.stat.is_folder() {
                true => stat.mode == folder_mode(original) && *class != Class::Skipped,
                false => made.get(path.as_bstr()).is_some_and(is_untouched),
            }
        });
        if stays {
            kept.insert(path.as_bstr(), *stat);
        } else {
            copy.remove(path)
                .with_context(|| format!("cannot clear {path:?} from a used copy"))?;
            removed = Some(path);
        }
    }

    let mut entries = Vec::with_capacity(wanted.len());
    for original in wanted {
        let mut entry = (*original).clone();
        let kept = kept.get(entry.path.as_bstr());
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
    let is_missing =
        |entry: &&mut Entry| !entry.stat.is_folder() && !kept.contains_key(entry.path.as_bstr());
    let mut missing: Vec<&mut Entry> = entries.iter_mut().filter(is_missing).collect();
    let unreadable = copy_all(source, copy, &mut missing)?;
    Ok(Mirrored {
        entries,
        unreadable,
    })
}

/// rice has to be able to fill and empty every folder of a copy.
fn folder_mode(original: &Entry) -> u32 {
    disk::FOLDER | original.stat.mode & PERMISSIONS | 0o700
}

fn copy_all(source: &Tree, copy: &Tree, entries: &mut [&mut Entry]) -> Result<Vec<BString>> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let share = entries
        .len()
        .div_ceil(cores.min(THREADS))
        .max(FILES_PER_THREAD);
    let copy_some = |entries: &mut [&mut Entry]| {
        let mut unreadable = Vec::new();
        for entry in entries {
            match copy_file(source, copy, &entry.path, &entry.path, &entry.stat) {
                Ok((stat, is_as_seen)) => {
                    entry.stat = stat;
                    entry.unsure |= !is_as_seen;
                    continue;
                }
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {
                    unreadable.push(entry.path.clone())
                }
                Err(cause) => {
                    return Err(cause).with_context(|| format!("cannot copy {:?}", entry.path));
                }
            }
            entry.stat = Stat::default();
            entry.unsure = true;
        }
        Ok(unreadable)
    };
    std::thread::scope(|threads| {
        let running: Vec<_> = entries
            .chunks_mut(share)
            .map(|some| threads.spawn(|| copy_some(some)))
            .collect();
        let mut unreadable = Vec::new();
        for thread in running {
            unreadable.extend(thread.join().expect("copying does not panic")?);
        }
        Ok(unreadable)
    })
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
