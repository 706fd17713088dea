//! Bringing changes into a job's copy: those that other jobs have landed, and those that its session holds.

use super::checkout::Checkout;
use super::disk::{self, Tree};
use super::git;
use super::landing::{self};
use super::ledger::{Ledger, names};
use super::scan::View;
use super::store::Merged;
use crate::domain::changes::{Changes, Snapshot, State, Turn};
use anyhow::Result;
use bstr::BString;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};

/// The log of every path that a landing or an undo has changed.
pub const LANDED: &str = "landed";

impl Checkout {
    pub(super) fn landed_length(&self) -> Result<u64> {
        let metadata = disk::if_present(fs::metadata(self.file(LANDED)))?;
        Ok(metadata.map_or(0, |metadata| metadata.len()))
    }

    fn landed_since(&self, offset: u64) -> Result<BTreeSet<BString>> {
        let mut log = Vec::new();
        if let Some(mut file) = disk::if_present(File::open(self.file(LANDED)))? {
            file.seek(SeekFrom::Start(offset))?;
            file.read_to_end(&mut log)?;
        }
        Ok(git::fields(&log).map(BString::from).collect())
    }

    /// Merges what other jobs have landed into the job's copy. The caller sees to it that no other job lands
    /// between this and `apply`.
    pub fn catch_up(&self, job: &str) -> Result<(Turn, Changes)> {
        let _objects = self.objects.read();
        let mut ledger = self.ledger(job)?;
        if ledger.landings > 0 {
            return Ok((Turn::Ready, ledger.changes));
        }
        self.write_merge(&mut ledger)?;
        let (base, result) = ledger.ends()?;
        let mut conflicts = self.store.unresolved(&result.files, &ledger.marked)?;
        let mut turn = Turn::Ready;
        // Markers are not merged into markers, and a job that lands nothing cannot break another.
        if conflicts.is_empty() && base.files != result.files {
            let folder = self.read_folder()?;
            let view = View::new(&self.root, &ledger.reach);
            let mut paths = self.landed_since(ledger.seen)?;
            paths.retain(|path| !view.hides(path));
            ledger.seen = self.landed_length()?;
            let now = self
                .store
                .overlay(&base.files, &Tree::open(&self.root)?, &paths)?;
            drop(folder);
            if now.tree != base.files {
                // The agent may work here again, and what a check has written is not its work.
                self.restore_copy(&ledger)?;
                let merged = self.merge_within(&ledger, &base.files, &now.tree, &result.files)?;
                if merged.tree != result.files {
                    turn = Turn::Merged;
                }
                conflicts = merged.conflicts;
                ledger.brought.extend(paths);
                ledger.changes.base = Some(Snapshot {
                    files: now.tree,
                    ..base
                });
                let joined = Snapshot {
                    files: merged.tree,
                    ..result.clone()
                };
                ledger.unwritten = Some((result, joined.clone()));
                self.set_result(&mut ledger, joined)?;
            }
        }
        if !conflicts.is_empty() {
            turn = Turn::Conflict;
        }
        let listed = names(&conflicts);
        if ledger.unwritten.is_some() || listed != ledger.changes.conflicts {
            ledger.changes.conflicts = listed;
            ledger.marked = conflicts;
            self.save(&mut ledger)?;
            self.write_merge(&mut ledger)?;
        }
        Ok((turn, ledger.changes))
    }

    /// Takes a job's copy back to what was last captured.
    pub fn restore(&self, job: &str) -> Result<()> {
        let _objects = self.objects.read();
        let mut ledger = self.ledger(job)?;
        self.write_merge(&mut ledger)?;
        self.restore_copy(&ledger)
    }

    fn restore_copy(&self, ledger: &Ledger) -> Result<()> {
        let Some(copy) = &ledger.changes.copy else {
            return Ok(());
        };
        let (present, _) = self.present_state(ledger)?;
        let (_, result) = ledger.ends()?;
        landing::overwrite(&self.store, &Tree::open(&copy.root)?, &present, &result)
    }

    /// A merge follows renames, which could carry a job's edit out of its folder. That is a conflict.
    fn merge_within(&self, ledger: &Ledger, base: &str, folder: &str, job: &str) -> Result<Merged> {
        let Merged {
            tree,
            mut conflicts,
        } = self.store.merge(base, folder, job)?;
        let (tree, outside) = self.store.confine(folder, &tree, &ledger.scope())?;
        conflicts.extend(outside);
        Ok(Merged { tree, conflicts })
    }

    /// Starts a follow-up with what the job before it left held, merged with the folder as it is now.
    pub(super) fn carry_over(&self, earlier: &str, ledger: &mut Ledger) -> Result<()> {
        let is_held = |earlier: &Ledger| earlier.changes.state == State::Held;
        let Some(earlier) = self.find_ledger(earlier)?.filter(is_held) else {
            return Ok(());
        };
        let Ok((base, result)) = earlier.ends() else {
            return Ok(());
        };
        let merged = self.merge_within(ledger, &base.files, &ledger.start.files, &result.files)?;
        ledger.marked = self.store.unresolved(&merged.tree, &earlier.marked)?;
        ledger.marked.extend(merged.conflicts);
        ledger.changes.conflicts = names(&ledger.marked);
        ledger.brought = landing::paths_of(&self.store.deltas(&ledger.start.files, &merged.tree)?);
        let from = Snapshot {
            modes: base.modes,
            ..ledger.start.clone()
        };
        ledger.unwritten = Some((
            from,
            Snapshot {
                files: merged.tree,
                ..result
            },
        ));
        Ok(())
    }

    /// The ledger has a merge before the copy does, so that a crash between the two loses nothing.
    pub(super) fn write_merge(&self, ledger: &mut Ledger) -> Result<()> {
        let (Some((from, to)), Some(copy)) = (ledger.unwritten.take(), &ledger.changes.copy) else {
            return Ok(());
        };
        landing::overwrite(&self.store, &Tree::open(&copy.root)?, &from, &to)?;
        self.save(ledger)?;
        Ok(())
    }
}
