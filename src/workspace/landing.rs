//! Working out how a change goes into a folder as it is now. Only the paths that the change touches are read.

use super::disk::{self, PERMISSIONS, Stat, Tree};
use super::journal::{Journal, STAGING, Step, Touch};
use super::modes::{self, Kind, Modes};
use super::scan;
use super::store::{Blob, Delta, Overlay, Store};
use crate::domain::changes::Snapshot;
use anyhow::Result;
use bstr::{BString, ByteSlice};
use std::collections::BTreeSet;

pub struct Landing<'a> {
    pub store: &'a Store,
    pub tree: &'a Tree,
    pub from: &'a Snapshot,
    pub to: &'a Snapshot,
    /// The trees before and after the job. An undo's ends lack the changes that the user had made too.
    pub job: (&'a str, &'a str),
    /// The job's folder.
    pub scope: &'a [u8],
    pub with_ignored: bool,
}

pub struct Plan {
    pub journal: Journal,
    /// The folder before and after. An undo takes back exactly the difference.
    pub effect: (Snapshot, Snapshot),
    /// The paths that change, without the ignored ones.
    pub paths: Vec<BString>,
    /// Ignored files that have changed since, and are left as they are.
    pub passed_over: Vec<BString>,
}

pub enum Planned {
    Clean(Box<Plan>),
    Conflict(Vec<BString>),
}

/// The modes before and after a change.
struct ModeChange {
    from: Modes,
    to: Modes,
}

impl Landing<'_> {
    pub fn plan(&self) -> Result<Planned> {
        let Self {
            store, from, to, ..
        } = *self;
        let wanted = store.deltas(&from.files, &to.files)?;
        let touched = paths_of(&wanted);
        let now = store.overlay(&from.files, self.tree, &touched)?;
        let merged = store.merge(&from.files, &now.tree, &to.files)?;
        if !merged.conflicts.is_empty() {
            return Ok(Planned::Conflict(original_names(
                merged.conflicts,
                &touched,
            )));
        }
        let deltas = match now.tree == from.files {
            true => wanted,
            false => store.deltas(&now.tree, &merged.tree)?,
        };
        let modes = ModeChange::read(store, from, to)?;
        let paths = deltas.iter().map(|delta| delta.path.clone()).collect();
        let mut steps = modes.steps(deltas, &now);
        let passed_over = self.add_ignored(&modes, &mut steps)?;
        steps.sort_by_key(|step| step.blob.is_some());
        let blocked = self.blocked(&steps)?;
        if !blocked.is_empty() {
            return Ok(Planned::Conflict(blocked));
        }
        // Another profile may be landing in the same folder.
        let staging = format!("{STAGING}{}", super::digest(disk::bytes(&store.path)));
        let journal = Journal {
            staging: disk::join(self.scope, staging.as_bytes()),
            new_folders: self.new_folders(&steps, &modes.to)?,
            touches: self.touches(&steps, &modes)?,
            steps,
            ..Journal::default()
        };
        let with_files = |files, rest: &Snapshot| Snapshot {
            files,
            ..rest.clone()
        };
        Ok(Planned::Clean(Box::new(Plan {
            journal,
            effect: (with_files(now.tree, from), with_files(merged.tree, to)),
            paths,
            passed_over,
        })))
    }

    /// Ignored files are not merged: a log that has grown since must not stand in the way of an undo.
    fn add_ignored(&self, modes: &ModeChange, steps: &mut Vec<Step>) -> Result<Vec<BString>> {
        if !self.with_ignored {
            return Ok(Vec::new());
        }
        let (from, to) = (&self.from.ignored, &self.to.ignored);
        let now = self
            .store
            .overlay(from, self.tree, &paths_of(&self.store.deltas(from, to)?))?;
        let edited = paths_of(&self.store.deltas(from, &now.tree)?);
        let remaining = self.store.deltas(&now.tree, to)?.into_iter();
        let (passed_over, deltas): (Vec<_>, _) =
            remaining.partition(|delta| edited.contains(&delta.path));
        steps.extend(modes.steps(deltas, &now));
        Ok(passed_over.into_iter().map(|delta| delta.path).collect())
    }

    /// The new files that have something in their way which no step removes.
    fn blocked(&self, steps: &[Step]) -> Result<Vec<BString>> {
        let removals = steps.iter().filter(|step| step.blob.is_none());
        let removed: BTreeSet<&[u8]> = removals.map(|step| step.path.as_slice()).collect();
        let gives_way = |path: &[u8], stat: &Stat| stat.is_folder() || removed.contains(path);
        let mut blocked = Vec::new();
        for Step { path, .. } in steps.iter().filter(|step| step.old.is_none()) {
            let mut is_free = match self.tree.stat(path)? {
                Some(stat) if stat.is_folder() => scan::walk(self.tree, path, &mut |entry| {
                    gives_way(&entry.path, &entry.stat)
                })?,
                found => found.is_none(),
            };
            for parent in disk::parents(path) {
                is_free &= self
                    .tree
                    .stat(parent)?
                    .is_none_or(|stat| gives_way(parent, &stat));
            }
            if !is_free {
                blocked.push(path.clone());
            }
        }
        Ok(blocked)
    }

    fn new_folders(&self, steps: &[Step], modes: &Modes) -> Result<Vec<(BString, Option<u32>)>> {
        let added = steps.iter().filter(|step| step.old.is_none());
        let needed: BTreeSet<_> = added.flat_map(|step| disk::parents(&step.path)).collect();
        let mut folders = Vec::new();
        for folder in needed {
            if !self.tree.stat(folder)?.is_some_and(|stat| stat.is_folder()) {
                folders.push((
                    folder.into(),
                    modes.get(folder).map(|mode| mode.permissions),
                ));
            }
        }
        Ok(folders)
    }

    fn touches(&self, steps: &[Step], modes: &ModeChange) -> Result<Vec<Touch>> {
        let is_inside = |path: &[u8]| disk::is_within(path, self.scope) && path != self.scope;
        let is_empty = |modes: &Modes, path: &[u8]| {
            modes
                .get(path.as_bstr())
                .is_some_and(|mode| mode.kind == Kind::EmptyFolder)
        };
        let listed = modes.from.keys().chain(modes.to.keys());
        let differs =
            |path: &&BString| modes.from.get(*path) != modes.to.get(*path) && is_inside(path);
        let differing: BTreeSet<&BString> = listed.filter(differs).collect();

        let removed = steps
            .iter()
            .filter(|step| step.blob.is_none())
            .map(|step| &step.path);
        let mut emptied: BTreeSet<_> = removed.flat_map(|path| disk::parents(path)).collect();
        for path in differing.iter().filter(|path| is_empty(&modes.from, path)) {
            emptied.extend(disk::parents(path).chain([path.as_bstr()]));
        }
        emptied.retain(|path| is_inside(path) && !is_empty(&modes.to, path));
        let mut touches = Vec::new();
        let stepped: BTreeSet<&BString> = steps.iter().map(|step| &step.path).collect();
        let mut touched = BTreeSet::new();
        if differing.iter().any(|path| !stepped.contains(path)) {
            touched = paths_of(&self.store.deltas(self.job.0, self.job.1)?);
        }
        for path in differing
            .into_iter()
            .filter(|path| !stepped.contains(path) || is_empty(&modes.to, path))
        {
            let (old, new) = (modes.from.get(path), modes.to.get(path));
            if let Some(new) = new.filter(|new| new.kind == Kind::EmptyFolder) {
                touches.push(Touch::MakeFolder(path.clone(), new.permissions));
            }
            let counts = match old.or(new).map(|mode| mode.kind) {
                Some(Kind::File) => !touched.contains(path),
                Some(Kind::Loose) => self.with_ignored,
                _ => false,
            };
            let Some(stat) = self
                .tree
                .stat(path)?
                .filter(|stat| counts && stat.kind() == disk::FILE)
            else {
                continue;
            };
            let usual = if stat.mode & 0o100 == 0 { 0o644 } else { 0o755 };
            if stat.mode & PERMISSIONS == old.map_or(usual, |old| old.permissions) {
                let permissions = new.map_or(usual, |new| new.permissions);
                touches.push(Touch::SetPermissions(path.clone(), permissions));
            }
        }
        touches.extend(
            emptied
                .into_iter()
                .rev()
                .map(|path| Touch::RemoveIfEmpty(path.into())),
        );
        Ok(touches)
    }
}

impl ModeChange {
    fn read(store: &Store, from: &Snapshot, to: &Snapshot) -> Result<Self> {
        let before = modes::read(store, &from.modes)?;
        let after = match from.modes == to.modes {
            true => before.clone(),
            false => modes::read(store, &to.modes)?,
        };
        Ok(Self {
            from: before,
            to: after,
        })
    }

    fn steps(&self, deltas: Vec<Delta>, now: &Overlay) -> Vec<Step> {
        let step = |Delta { path, new }| {
            let found = now.found.get(&path);
            Step {
                old: found.map(|stat| stat.identity),
                new: None,
                blob: new.map(|blob: Blob| Blob {
                    mode: self.exact(&path, blob.mode, found),
                    ..blob
                }),
                path,
            }
        };
        deltas.into_iter().map(step).collect()
    }

    /// A file keeps the permissions that it has, unless the change sets them.
    fn exact(&self, path: &BString, git_mode: u32, found: Option<&Stat>) -> u32 {
        if git_mode == disk::LINK {
            return git_mode;
        }
        let wanted = self.to.get(path);
        let kept = found.filter(|stat| stat.kind() == disk::FILE && self.from.get(path) == wanted);
        let wanted = wanted.filter(|mode| matches!(mode.kind, Kind::File | Kind::Loose));
        let mode = kept
            .map(|stat| stat.mode)
            .or(wanted.map(|mode| mode.permissions));
        let permissions = mode.unwrap_or(git_mode) & PERMISSIONS;
        disk::FILE
            | match (git_mode & 0o100 != 0, permissions & 0o100 != 0) {
                (true, false) => permissions | 0o100 | (permissions & 0o044) >> 2,
                (false, true) => permissions & !0o111,
                _ => permissions,
            }
    }
}

/// Makes a copy hold `to` wherever that differs from `from`, whatever is there. It is safe to repeat.
pub fn overwrite(store: &Store, tree: &Tree, from: &Snapshot, to: &Snapshot) -> Result<()> {
    let deltas = store.deltas(&from.files, &to.files)?;
    let modes = ModeChange::read(store, from, to)?;
    let mut added = Vec::new();
    for Delta { path, new } in &deltas {
        if let Some(blob) = new {
            added.push((
                path,
                blob,
                modes.exact(path, blob.mode, tree.stat(path)?.as_ref()),
            ));
        }
        tree.remove(path)?;
    }
    let ids: Vec<&str> = added.iter().map(|(_, blob, _)| blob.id.as_str()).collect();
    store.read(&ids, |at, content| {
        let (path, _, mode) = added[at];
        for parent in disk::parents(path) {
            if tree.stat(parent)?.is_some_and(|stat| !stat.is_folder()) {
                tree.remove(parent)?;
            }
        }
        tree.make_parents(path)?;
        tree.put(path, mode, content)?;
        Ok(())
    })
}

pub fn paths_of(deltas: &[Delta]) -> BTreeSet<BString> {
    deltas.iter().map(|delta| delta.path.clone()).collect()
}

/// Where a file meets a folder, git names the conflict `path~commit`.
fn original_names(conflicts: Vec<BString>, touched: &BTreeSet<BString>) -> Vec<BString> {
    let original = |path: BString| match path.rsplit_once_str("~") {
        Some((name, _)) if !touched.contains(&path) => name.into(),
        _ => path,
    };
    let names: BTreeSet<BString> = conflicts.into_iter().map(original).collect();
    names.into_iter().collect()
}
