//! Getting a job's changes into the folder, and out again.

use super::checkout::Checkout;
use super::disk::{self, Tree};
use super::git;
use super::journal::Journal;
use super::landing::{Landing, Plan, Planned};
use super::ledger::{Ledger, names};
use super::queue::LANDED;
use crate::domain::changes::{Changes, Snapshot, State};
use anyhow::{Context, Result};
use bstr::BString;
use parking_lot::{RwLockReadGuard, RwLockWriteGuard};
use std::fs::{self, File};
use std::io::Write;

pub const JOURNAL: &str = "journal.json";

impl Checkout {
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
