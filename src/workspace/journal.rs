//! Changing many files at once. The new content is staged beside them and the old is kept until the end, so
//! after a failure or a crash the folder goes back to how it was, or on to how it should be.

use super::disk::{self, Tree, os};
use super::store::{Blob, Store};
use anyhow::{Context, Result};
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::io::{self, ErrorKind};

/// How the staging folder's name starts. It has to be on the folder's own file system, where a rename takes one step.
pub const STAGING: &str = ".rice-landing-";
/// How many staged files are flushed together.
const OPEN_FILES: usize = 256;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Journal {
    pub job: String,
    /// The landing counts once the job's ledger has this number.
    pub number: u32,
    pub staging: BString,
    /// Removals come first, since a file may take the place of a folder, or the reverse.
    pub steps: Vec<Step>,
    /// The folders that the steps need, outermost first, with their permissions where those are odd.
    pub new_folders: Vec<(BString, Option<u32>)>,
    /// Done once the landing counts. Each is harmless to repeat.
    pub touches: Vec<Touch>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    pub path: BString,
    /// The identity of the file that was merged with.
    pub old: Option<u64>,
    /// The identity of the staged file.
    pub new: Option<u64>,
    /// What to stage, with its exact mode.
    #[serde(skip)]
    pub blob: Option<Blob>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Touch {
    RemoveIfEmpty(BString),
    MakeFolder(BString, u32),
    SetPermissions(BString, u32),
}

impl Journal {
    fn staged(&self, side: &str, step: usize) -> BString {
        disk::join(&self.staging, format!("{side}{step}").as_bytes())
    }

    pub fn stage(&mut self, store: &Store, tree: &Tree) -> Result<()> {
        tree.remove(&self.staging)?;
        tree.dir
            .create_dir(os(&self.staging))
            .context("cannot write in the folder")?;
        // So that the user's `git add -A` passes it by.
        tree.dir
            .write(os(&disk::join(&self.staging, b".gitignore")), "*\n")?;
        let numbered = self.steps.iter().enumerate();
        let blobs: Vec<(usize, Blob)> = numbered
            .filter_map(|(at, step)| Some((at, step.blob.clone()?)))
            .collect();
        let ids: Vec<&str> = blobs.iter().map(|(_, blob)| blob.id.as_str()).collect();
        let mut unsynced = Vec::new();
        store.read(&ids, |nth, content| {
            let (at, blob) = &blobs[nth];
            let staged = self.staged("new", *at);
            unsynced.extend(tree.put(&staged, blob.mode, content)?);
            self.steps[*at].new = identity(tree, &staged)?;
            if unsynced.len() == OPEN_FILES {
                disk::sync_all(&std::mem::take(&mut unsynced))?;
            }
            Ok(())
        })?;
        Ok(disk::sync_all(&unsynced)?)
    }

    /// Returns whether the step was taken. It is not if the user has just written that file.
    pub fn take_step(&self, tree: &Tree, at: usize) -> io::Result<bool> {
        let step = &self.steps[at];
        let path = os(&step.path);
        let (new, old) = (self.staged("new", at), self.staged("old", at));
        if identity(tree, &step.path)? != step.old {
            return Ok(false);
        }
        if step.old.is_none() {
            return self.place(tree, &new, &step.path);
        }
        if step.new.is_none() {
            tree.dir.rename(path, &tree.dir, os(&old))?;
        } else {
            link_or_move(tree, &step.path, &old)?;
            tree.dir.rename(os(&new), &tree.dir, path)?;
        }
        Ok(identity(tree, &old)? == step.old)
    }

    /// Puts a staged file where there is none.
    fn place(&self, tree: &Tree, staged: &[u8], path: &[u8]) -> io::Result<bool> {
        let placed = tree
            .make_parents(path)
            .and_then(|()| remove_empty_folders(tree, path))
            .and_then(|()| link_or_move(tree, staged, path));
        match placed.as_ref().map_err(io::Error::kind) {
            Err(
                ErrorKind::AlreadyExists | ErrorKind::DirectoryNotEmpty | ErrorKind::NotADirectory,
            ) => Ok(false),
            _ => placed.map(|()| true),
        }
    }

    /// Goes by what is on disk, so it works after any number of steps. A file that the user has written
    /// since is theirs, and stays.
    pub fn roll_back(&self, tree: &Tree) -> io::Result<()> {
        for (at, step) in self.steps.iter().enumerate().rev() {
            let old = self.staged("old", at);
            let is_ours = step.new.is_some() && identity(tree, &step.path)? == step.new;
            let has_old = tree.stat(&old)?.is_some();
            if is_ours && has_old {
                tree.dir.rename(os(&old), &tree.dir, os(&step.path))?;
            } else if is_ours && step.old.is_none() {
                tree.dir.remove_file(os(&step.path))?;
            } else if has_old {
                self.place(tree, &old, &step.path)?;
            }
        }
        for (folder, _) in self.new_folders.iter().rev() {
            remove_if_empty(tree, folder)?;
        }
        tree.remove(&self.staging)
    }

    pub fn finish(&self, tree: &Tree) -> io::Result<()> {
        tree.remove(&self.staging)?;
        for (folder, permissions) in &self.new_folders {
            if let Some(permissions) = permissions {
                set_permissions(tree, folder, *permissions)?;
            }
        }
        for touch in &self.touches {
            match touch {
                Touch::RemoveIfEmpty(path) => remove_if_empty(tree, path)?,
                Touch::SetPermissions(path, permissions) => {
                    set_permissions(tree, path, *permissions)?
                }
                Touch::MakeFolder(path, permissions) => {
                    if tree.stat(path)?.is_none() && tree.dir.create_dir_all(os(path)).is_ok() {
                        set_permissions(tree, path, *permissions)?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn identity(tree: &Tree, path: &[u8]) -> io::Result<Option<u64>> {
    let stat = tree.stat(path)?.filter(|stat| !stat.is_folder());
    Ok(stat.map(|stat| stat.identity))
}

/// A hard link never replaces a file, and leaves its source in place. Some file systems have none.
fn link_or_move(tree: &Tree, from: &[u8], to: &[u8]) -> io::Result<()> {
    match tree.dir.hard_link(os(from), &tree.dir, os(to)) {
        Err(_) if tree.stat(to)?.is_none() => tree.dir.rename(os(from), &tree.dir, os(to)),
        linked => linked,
    }
}

fn set_permissions(tree: &Tree, path: &[u8], permissions: u32) -> io::Result<()> {
    match tree.stat(path)? {
        Some(stat) if stat.kind() != disk::LINK => disk::set_mode(&tree.dir, os(path), permissions),
        _ => Ok(()),
    }
}

fn is_folder(tree: &Tree, path: &[u8]) -> io::Result<bool> {
    Ok(tree.stat(path)?.is_some_and(|stat| stat.is_folder()))
}

fn remove_if_empty(tree: &Tree, path: &[u8]) -> io::Result<()> {
    if !is_folder(tree, path)? {
        return Ok(());
    }
    match tree.dir.remove_dir(os(path)) {
        Err(cause) if cause.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
        removed => removed,
    }
}

/// Fails if there is any file below `path`.
fn remove_empty_folders(tree: &Tree, path: &[u8]) -> io::Result<()> {
    if !is_folder(tree, path)? {
        return Ok(());
    }
    for child in tree.children(path)? {
        remove_empty_folders(tree, &child)?;
    }
    tree.dir.remove_dir(os(path))
}
