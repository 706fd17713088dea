//! Taking a snapshot: storing what has changed in a folder since its index was made.

use super::disk::{self, Tree};
use super::import::Import;
use super::index::{self, Class, Entry, Index, Known};
use super::scan::View;
use super::store::Store;
use super::{limits, modes};
use crate::base::error::Code;
use crate::domain::changes::Snapshot;
use anyhow::{Context, Result, bail};
use bstr::{BStr, BString, ByteSlice};
use std::collections::BTreeSet;
use std::io::ErrorKind;

/// What to store of a folder that has just been scanned.
pub struct Recording<'a> {
    pub tree: &'a Tree,
    pub view: &'a View<'a>,
    pub before: &'a Index,
    /// `before`, by path.
    pub known: &'a Known<'a>,
    pub entries: &'a [Entry],
    /// Changes outside this folder are left out.
    pub scope: &'a [u8],
    /// A copy's ignored files never come back, so there is no need to store them.
    pub with_ignored: bool,
}

pub struct Recorded {
    pub snapshot: Snapshot,
    /// Files that could not be read, or were not as the scan saw them. The next snapshot reads them again.
    pub doubtful: BTreeSet<BString>,
    pub unreadable: Vec<BString>,
}

#[derive(Default)]
struct Edits<'a> {
    gone: Vec<&'a BStr>,
    changed: Vec<&'a Entry>,
}

impl Recording<'_> {
    pub fn store(&self, store: &Store) -> Result<Recorded> {
        let mut recorded = Recorded {
            snapshot: self.before.snapshot.clone(),
            doubtful: BTreeSet::new(),
            unreadable: Vec::new(),
        };
        if self.entries == self.before.entries && !self.entries.iter().any(|entry| entry.unsure) {
            return Ok(recorded);
        }
        let now = index::by_path(self.entries);
        let files = self.edits(Class::File, &now);
        let ignored = match self.with_ignored {
            true => self.edits(Class::Loose, &now),
            false => Edits::default(),
        };
        let modes = modes::encode(self.entries);
        let is_idle = |edits: &Edits| edits.gone.is_empty() && edits.changed.is_empty();
        if is_idle(&files) && is_idle(&ignored) && modes == modes::encode(&self.before.entries) {
            return Ok(recorded);
        }
        self.check_size()?;
        let before = &self.before.snapshot;
        let [files, ignored, modes] = store.import(|import| {
            self.write(import, &before.files, &files, &mut recorded)?;
            self.write(import, &before.ignored, &ignored, &mut recorded)?;
            import.blob(&modes)?;
            Ok(import.ask_id()?)
        })?;
        recorded.snapshot = Snapshot {
            files,
            ignored,
            modes,
        };
        Ok(recorded)
    }

    fn edits(&self, class: Class, now: &Known) -> Edits<'_> {
        let counts =
            |entry: &&Entry| entry.class == class && disk::is_within(&entry.path, self.scope);
        let is_gone = |old: &&Entry| {
            now.get(old.path.as_bstr())
                .is_none_or(|new| new.class != class)
        };
        let has_changed = |new: &&Entry| {
            let old = self.known.get(new.path.as_bstr());
            !old.is_some_and(|old| old.class == class && old.vouches_for(&new.stat))
        };
        let gone = self.before.entries.iter().filter(counts).filter(is_gone);
        Edits {
            gone: gone.map(|old| old.path.as_bstr()).collect(),
            changed: self
                .entries
                .iter()
                .filter(counts)
                .filter(has_changed)
                .collect(),
        }
    }

    fn write(
        &self,
        import: &mut Import,
        from: &str,
        edits: &Edits,
        recorded: &mut Recorded,
    ) -> Result<()> {
        import.start(from, None)?;
        for path in &edits.gone {
            import.delete(path)?;
        }
        for Entry { path, stat, .. } in &edits.changed {
            match import.add(self.tree, path, stat) {
                Ok(read) if read == *stat => continue,
                Ok(_) => {}
                Err(cause) if cause.kind() == ErrorKind::NotFound => import.delete(path)?,
                Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {
                    recorded.unreadable.push(path.clone());
                }
                Err(cause) => return Err(cause).with_context(|| format!("cannot store {path:?}")),
            }
            recorded.doubtful.insert(path.clone());
        }
        Ok(import.ask_tree()?)
    }

    /// Asks git what is tracked only when the answer matters.
    pub fn check_size(&self) -> Result<()> {
        let is_stored = |entry: &&Entry| matches!(entry.class, Class::File | Class::Loose);
        let stored = || self.entries.iter().filter(is_stored);
        if stored().map(|entry| entry.stat.size).sum::<u64>() <= limits::UNTRACKED_BYTES {
            return Ok(());
        }
        let mut tracked = BTreeSet::new();
        for git in self
            .entries
            .iter()
            .filter(|entry| entry.class == Class::Repository)
        {
            let folder = disk::parents(&git.path).next_back().unwrap_or_default();
            if let Some(repository) = self.view.repository(folder) {
                tracked.extend(
                    repository
                        .tracked()?
                        .iter()
                        .map(|path| disk::join(folder, path)),
                );
            }
        }
        let untracked = stored().filter(|entry| !tracked.contains(&entry.path));
        if untracked.map(|entry| entry.stat.size).sum::<u64>() > limits::UNTRACKED_BYTES {
            let gib = limits::UNTRACKED_BYTES >> 30;
            bail!(
                Code::TooLarge
                    .error(format!(
                        "the folder has more than {gib} GiB of untracked files"
                    ))
                    .hint("Use a smaller folder, or list the large files in .gitignore.")
            );
        }
        Ok(())
    }
}

impl Recorded {
    pub fn index(&self, mut entries: Vec<Entry>) -> Index {
        for entry in &mut entries {
            entry.unsure |= self.doubtful.contains(&entry.path);
        }
        Index {
            snapshot: self.snapshot.clone(),
            entries,
        }
    }
}
