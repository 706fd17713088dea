//! Listing a folder, and saying of each thing in it how a snapshot treats it.

use super::disk::{self, Stat, Tree};
use super::index::{Class, Entry, Known};
use super::journal::STAGING;
use super::limits;
use super::repository::Repository;
use super::rules::{self, Rules};
use crate::base::error::Code;
use crate::domain::changes::Reach;
use anyhow::{Context, Result, bail};
use bstr::{BString, ByteSlice};
use cap_std::fs::Dir;
use rayon::prelude::*;
use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A checkout, as one caller may see it.
pub struct View<'a> {
    pub root: &'a Path,
    pub reach: &'a Reach,
    /// `reach.hidden`, relative to `root`.
    pub hidden: Vec<BString>,
}

impl<'a> View<'a> {
    pub fn new(root: &'a Path, reach: &'a Reach) -> Self {
        let inside = reach
            .hidden
            .iter()
            .filter_map(|path| path.strip_prefix(root).ok());
        let hidden = inside.map(disk::bytes).collect();
        Self {
            root,
            reach,
            hidden,
        }
    }

    pub fn hides(&self, path: &[u8]) -> bool {
        self.hidden
            .iter()
            .any(|hidden| disk::is_within(path, hidden))
    }

    pub fn repository(&self, folder: &[u8]) -> Option<Repository> {
        let root: std::path::PathBuf = self.root.join(disk::os(folder)).components().collect();
        Repository::at(&root, self.reach)
    }
}

/// How a path that was seen before is judged.
#[derive(Clone, Copy)]
pub enum Judge<'a> {
    /// By today's rules.
    Afresh,
    /// As it was when the job began. So an edit of `.gitignore` neither shows a secret nor reads as a deletion.
    /// `brought` are the files that a merge has put in since, which count whatever the rules say.
    AsBefore { brought: &'a BTreeSet<BString> },
}

struct Scan<'a> {
    view: &'a View<'a>,
    known: &'a Known<'a>,
    judge: Judge<'a>,
    files: AtomicUsize,
}

/// Lists `tree`, which is the checkout of `view` or a copy of it, without entering ignored folders.
pub fn scan(tree: &Tree, view: &View, known: &Known, judge: Judge) -> Result<Vec<Entry>> {
    let scan = Scan {
        view,
        known,
        judge,
        files: AtomicUsize::new(0),
    };
    let (dir, children) = list(&tree.dir, b"", b"")?;
    scan.folder(&dir, b"", children, None, false)
}

impl Scan<'_> {
    fn folder(
        &self,
        dir: &Dir,
        path: &[u8],
        mut children: Vec<Entry>,
        above: Option<&Rules>,
        mut rules_changed: bool,
    ) -> Result<Vec<Entry>> {
        let git = children
            .iter_mut()
            .find(|child| name(&child.path) == b".git");
        let rules = match (git, above) {
            (Some(git), _) => {
                let repository = self.view.repository(path);
                git.origin = repository.as_ref().map_or(0, Repository::rules_stamp);
                let before = self.known.get(git.path.as_bstr());
                rules_changed = before.is_none_or(|before| before.origin != git.origin);
                Rules::top(dir, path, repository)
            }
            (None, above) => {
                rules_changed |= self.known.contains_key(disk::join(path, b".git").as_bstr());
                above.map_or_else(
                    || Rules::top(dir, path, None),
                    |above| above.below(dir, path),
                )
            }
        };
        let own = disk::join(path, b".gitignore");
        let now = children.iter().find(|child| child.path == own);
        rules_changed |= match (self.known.get(own.as_bstr()), now) {
            (Some(before), Some(now)) => !before.vouches_for(&now.stat),
            (before, now) => before.is_some() || now.is_some(),
        };
        for child in &mut children {
            child.class = self.classify(child, &rules, rules_changed)?;
        }
        let is_entered = |child: &Entry| child.class == Class::Folder;
        self.count_files(children.iter().filter(|child| !is_entered(child)).count())?;
        for git in children
            .iter_mut()
            .filter(|entry| entry.class == Class::Repository)
        {
            forget_times(git);
        }
        let descend = |folder| self.descend(dir, folder, &rules, rules_changed);
        expand(children, is_entered, descend)
    }

    /// A folder, and then what it holds.
    fn descend(
        &self,
        dir: &Dir,
        mut entry: Entry,
        rules: &Rules,
        changed: bool,
    ) -> Result<Vec<Entry>> {
        forget_times(&mut entry);
        match enter(dir, &entry.path) {
            Ok((dir, children)) => {
                let mut entries = self.folder(&dir, &entry.path, children, Some(rules), changed)?;
                entries.insert(0, entry);
                Ok(entries)
            }
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            Err(cause)
                if cause.kind() == ErrorKind::PermissionDenied && !self.was_read(&entry.path) =>
            {
                entry.class = Class::Skipped;
                Ok(vec![entry])
            }
            Err(cause) => Err(cause).with_context(|| format!("cannot read {:?}", entry.path)),
        }
    }

    /// Whether skipping this folder would make the job seem to have deleted it.
    fn was_read(&self, path: &BString) -> bool {
        let before = self.known.get(path.as_bstr());
        matches!(self.judge, Judge::AsBefore { .. })
            && before.is_some_and(|before| before.class == Class::Folder)
    }

    fn count_files(&self, more: usize) -> Result<()> {
        if self.files.fetch_add(more, Ordering::Relaxed) + more > limits::FILES {
            bail!(
                Code::TooLarge
                    .error(format!("the folder has more than {} files", limits::FILES))
                    .hint("Use a smaller folder, or list what is generated in .gitignore.")
            );
        }

        Ok(())
    }

    fn classify(&self, entry: &Entry, rules: &Rules, rules_changed: bool) -> Result<Class> {
        let Entry { path, stat, .. } = entry;
        let is_folder = stat.is_folder();
        if name(path) == b".git" {
            return Ok(Class::Repository);
        }
        // Some file systems take `.GIT` for `.git`.
        let is_lookalike = name(path).eq_ignore_ascii_case(b".git");
        if is_lookalike || entry.class == Class::Skipped || self.view.hides(path) {
            return Ok(Class::Skipped);
        }
        let before = self.known.get(path.as_bstr());
        let before = before.filter(|before| before.stat.is_folder() == is_folder);
        let was_ignored = before.and_then(|before| match before.class {
            Class::File | Class::Folder => Some(false),
            Class::Loose | Class::Bulk => Some(true),
            _ => None,
        });
        let is_ignored = match (self.judge, was_ignored) {
            (Judge::AsBefore { brought }, _)
                if !brought.is_empty() && rules::holds(brought, path) =>
            {
                false
            }
            (Judge::AsBefore { .. }, Some(true))
                if before.is_some_and(|b| b.class == Class::Bulk) =>
            {
                return Ok(Class::Bulk);
            }
            (Judge::AsBefore { .. }, Some(was)) => was,
            (Judge::AsBefore { .. }, None) => rules.ignore(path, is_folder)?,
            (Judge::Afresh, Some(was)) if !rules_changed => was,
            (Judge::Afresh, _) => rules.ignore(path, is_folder)? && !rules.track(path)?,
        };
        Ok(match (is_ignored, is_folder) {
            (false, true) => Class::Folder,
            (false, false) => Class::File,
            (true, false) if stat.size <= limits::LOOSE_BYTES => Class::Loose,
            (true, _) => Class::Bulk,
        })
    }
}

/// `children`, with what `descend` gives in place of each that is entered. Those are read side by side.
fn expand(
    children: Vec<Entry>,
    is_entered: impl Fn(&Entry) -> bool,
    descend: impl Fn(Entry) -> Result<Vec<Entry>> + Send + Sync,
) -> Result<Vec<Entry>> {
    let folders: Vec<Entry> = children
        .iter()
        .filter(|child| is_entered(child))
        .cloned()
        .collect();
    if folders.is_empty() {
        return Ok(children);
    }
    let below: Vec<Vec<Entry>> = folders
        .into_par_iter()
        .map(descend)
        .collect::<Result<_>>()?;
    let mut entries =
        Vec::with_capacity(children.len() + below.iter().map(Vec::len).sum::<usize>());
    let mut below = below.into_iter();
    for child in children {
        match is_entered(&child) {
            true => entries.append(&mut below.next().unwrap_or_default()),
            false => entries.push(child),
        }
    }
    Ok(entries)
}

/// All that is in `tree`, whatever the rules say. A folder that cannot be read is listed as skipped.
pub fn survey(tree: &Tree) -> Result<Vec<Entry>> {
    fn below((dir, children): (Dir, Vec<Entry>)) -> Result<Vec<Entry>> {
        let descend = |mut folder: Entry| {
            let Ok(listed) = enter(&dir, &folder.path) else {
                folder.class = Class::Skipped;
                return Ok(vec![folder]);
            };
            let mut entries = below(listed)?;
            entries.insert(0, folder);
            Ok(entries)
        };
        expand(children, |child| child.stat.is_folder(), descend)
    }
    below(list(&tree.dir, b"", b"")?)
}

/// The order of every listing: by name, with a folder just before what it holds.
pub fn walking_order(a: &[u8], b: &[u8]) -> std::cmp::Ordering {
    a.split_str("/").cmp(b.split_str("/"))
}

/// Visits all that is below `path`, whatever the rules say, for as long as `visit` returns true.
/// A folder that cannot be read is visited as skipped.
pub fn walk(tree: &Tree, path: &[u8], visit: &mut dyn FnMut(Entry) -> bool) -> io::Result<bool> {
    fn below(dir: &Dir, children: Vec<Entry>, visit: &mut dyn FnMut(Entry) -> bool) -> bool {
        children.into_iter().all(|mut child| {
            if !child.stat.is_folder() {
                return visit(child);
            }
            let Ok((dir, children)) = enter(dir, &child.path) else {
                child.class = Class::Skipped;
                return visit(child);
            };
            visit(child) && below(&dir, children, visit)
        })
    }
    let (dir, children) = list(&tree.dir.open_dir(disk::os(path))?, b"", path)?;
    Ok(below(&dir, children, visit))
}

fn enter(parent: &Dir, path: &[u8]) -> io::Result<(Dir, Vec<Entry>)> {
    if disk::parents(path).count() >= limits::DEPTH {
        return Err(ErrorKind::PermissionDenied.into());
    }
    list(parent, name(path), path)
}

/// Opens and lists the folder `name` of `parent`, or with no name `parent` itself. Its path in the tree is `path`.
fn list(parent: &Dir, name: &[u8], path: &[u8]) -> io::Result<(Dir, Vec<Entry>)> {
    let now = chrono::Utc::now().timestamp_nanos_opt().unwrap_or(0);
    let mut children = Vec::new();
    let dir = disk::each_child(parent, disk::os(name), |name, stat| {
        if name.starts_with(STAGING.as_bytes()) {
            return;
        }
        let has_coarse_clock = stat.changed % 1_000_000_000 == 0;
        let tick = if has_coarse_clock {
            2_000_000_000
        } else {
            20_000_000
        };
        let is_plain = stat.is_folder() || stat.is_content();
        children.push(Entry {
            path: disk::join(path, name),
            class: if is_plain {
                Class::Inside
            } else {
                Class::Skipped
            },
            stat,
            unsure: stat.changed > now - tick,
            origin: 0,
        });
    })?;
    children.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok((dir, children))
}

/// These times change all day and say nothing of use, so the index is not rewritten for them.
fn forget_times(entry: &mut Entry) {
    entry.stat = Stat {
        mode: entry.stat.mode,
        ..Stat::default()
    };
    entry.unsure = false;
}

fn name(path: &[u8]) -> &[u8] {
    path.rfind_byte(b'/').map_or(path, |at| &path[at + 1..])
}
