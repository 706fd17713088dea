//! Getting a job's changes into the folder and out again, and other jobs' changes into its copy.

use super::checkout::Checkout;
use super::disk::{self, Tree};
use super::git;
use super::journal::Journal;
use super::landing::{self, Landing, Plan, Planned};
use super::ledger::{Ledger, names};
use super::scan::View;
use crate::domain::changes::{Changes, Snapshot, State, Turn};
use anyhow::{Context, Result};
use bstr::BString;
use parking_lot::{RwLockReadGuard, RwLockWriteGuard};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};

/// The log of every path that a landing or an undo has changed.
pub const LANDED: &str = "landed";
pub const JOURNAL: &str = "journal.json";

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
                let merged = self.store.merge(&base.files, &now.tree, &result.files)?;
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

    /// Starts a follow-up with what the job before it left held, merged with the folder as it is now.
    pub(super) fn carry_over(&self, earlier: &str, ledger: &mut Ledger) -> Result<()> {
        let is_held = |earlier: &Ledger| earlier.changes.state == State::Held;
        let Some(earlier) = self.find_ledger(earlier)?.filter(is_held) else {
            return Ok(());
        };
        let Ok((base, result)) = earlier.ends() else {
            return Ok(());
        };
        let merged = self
            .store
            .merge(&base.files, &ledger.start.files, &result.files)?;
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

    /// Merges the changes into the folder. On a conflict it writes nothing, and the answer has `conflicts`.
    pub fn apply(&self, job: &str) -> Result<Changes> {
        let _objects = self.objects.read();
        let _folder = self.write_folder()?;
        let mut ledger = self.ledger(job)?;
        if ledger.changes.state == State::Applied {
            return Ok(Changes {
                conflicts: Vec::new(),
                ..ledger.changes
            });
        }
        let (base, result) = ledger.ends()?;
        let unresolved = self.store.unresolved(&result.files, &ledger.marked)?;
        if !unresolved.is_empty() {
            return self.refuse(&mut ledger, &unresolved);
        }
        self.land(&mut ledger, &base, &result, State::Applied)
    }

    /// Takes applied changes out of the folder again, or drops held ones and frees their copy.
    pub fn undo(&self, job: &str) -> Result<Changes> {
        let _objects = self.objects.read();
        let folder = self.write_folder()?;
        let mut ledger = self.ledger(job)?;
        if ledger.changes.state == State::Applied {
            let (before, after) = ledger.effect.clone().map_or_else(|| ledger.ends(), Ok)?;
            return self.land(&mut ledger, &after, &before, State::Undone);
        }
        drop(folder);
        ledger.changes.state = State::Undone;
        ledger.changes.conflicts.clear();
        self.save(&mut ledger)?;
        self.workspace.pool.free(|slot| slot.job == job)?;
        Ok(ledger.changes)
    }

    fn refuse(&self, ledger: &mut Ledger, conflicts: &[BString]) -> Result<Changes> {
        ledger.changes.conflicts = names(conflicts);
        self.save(ledger)
    }

    fn land(
        &self,
        ledger: &mut Ledger,
        from: &Snapshot,
        to: &Snapshot,
        state: State,
    ) -> Result<Changes> {
        let tree = Tree::open(&self.root)?;
        let mut plan = match self.plan(&tree, ledger, from, to)? {
            Planned::Clean(plan) => plan,
            Planned::Conflict(paths) => return self.refuse(ledger, &paths),
        };
        let written = self.write(&tree, &mut plan).and_then(|overtaken| {
            if let Some(path) = overtaken {
                return self.refuse(ledger, &[path]);
            }
            ledger.landings = plan.journal.number;
            ledger.changes.state = state;
            ledger.changes.conflicts.clear();
            let earlier = ledger.changes.uncaptured.iter().map(String::as_bytes);
            if !plan.passed_over.is_empty() {
                ledger.changes.uncaptured =
                    names(earlier.chain(plan.passed_over.iter().map(|path| path.as_slice())));
            }
            ledger.effect = Some(plan.effect.clone()).filter(|_| state == State::Applied);
            self.save(ledger)
        });
        // Success, failure and a crash all end in the same way.
        self.settle_journal()?;
        written
    }

    pub(super) fn plan(
        &self,
        tree: &Tree,
        ledger: &Ledger,
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<Planned> {
        let (base, result) = ledger.ends()?;
        let landing = Landing {
            job: (&base.files, &result.files),
            store: &self.store,
            tree,
            from,
            to,
            scope: &ledger.scope(),
            with_ignored: ledger.changes.copy.is_none(),
        };
        let mut planned = landing.plan()?;
        if let Planned::Clean(plan) = &mut planned {
            plan.journal.job = ledger.job.clone();
            plan.journal.number = ledger.landings + 1;
        }
        Ok(planned)
    }

    /// Returns the path that the user wrote at this very moment, if there is one.
    fn write(&self, tree: &Tree, plan: &mut Plan) -> Result<Option<BString>> {
        self.stage(tree, plan)?;
        for (at, step) in plan.journal.steps.iter().enumerate() {
            let taken = plan.journal.take_step(tree, at);
            if !taken.with_context(|| format!("cannot write {:?}", step.path))? {
                return Ok(Some(step.path.clone()));
            }
        }
        let mut log = File::options()
            .append(true)
            .create(true)
            .open(self.file(LANDED))?;
        log.write_all(&git::joined(&plan.paths))?;
        Ok(None)
    }

    pub(super) fn stage(&self, tree: &Tree, plan: &mut Plan) -> Result<()> {
        let journal = &mut plan.journal;
        if journal.steps.is_empty() && journal.touches.is_empty() {
            return Ok(());
        }
        // Until the real journal is written, a crash has only the staging folder to clear away.
        let staging = Journal {
            staging: journal.staging.clone(),
            ..Journal::default()
        };
        crate::base::home::replace_file(&self.file(JOURNAL), &serde_json::to_vec(&staging)?)?;
        journal.stage(&self.store, tree)?;
        disk::save(&self.file(JOURNAL), journal)
    }

    /// Finishes the last landing if its job's ledger has it, and rolls it back if not.
    fn settle_journal(&self) -> Result<()> {
        let Some(journal) = disk::load::<Journal>(&self.file(JOURNAL))? else {
            return Ok(());
        };
        let tree = Tree::open(&self.root)?;
        let counts = |ledger: Ledger| ledger.landings >= journal.number;
        if !self.find_ledger(&journal.job)?.is_some_and(counts) {
            journal
                .roll_back(&tree)
                .context("cannot roll a landing back")?;
        } else if let Err(cause) = journal.finish(&tree) {
            tracing::warn!(%cause, job = journal.job, "landed, but not tidied up");
        }
        Ok(fs::remove_file(self.file(JOURNAL))?)
    }

    /// Deals with a landing that a crash cut short. Every call that reads or writes the folder does so too.
    pub fn recover(&self) -> Result<()> {
        let _folder = self.write_folder()?;
        Ok(())
    }

    fn write_folder(&self) -> Result<RwLockWriteGuard<'_, ()>> {
        let folder = self.folder.write();
        self.settle_journal()?;
        Ok(folder)
    }

    pub(super) fn read_folder(&self) -> Result<RwLockReadGuard<'_, ()>> {
        let folder = self.folder.read();
        if !self.file(JOURNAL).exists() {
            return Ok(folder);
        }
        drop(folder);
        Ok(RwLockWriteGuard::downgrade(self.write_folder()?))
    }
}
