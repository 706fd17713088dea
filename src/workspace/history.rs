//! Giving a copy a `.git` of its own, in which the agent can read history and commit.
//!
//! Its objects are borrowed from hard links beside the copy, which the job cannot write. Borrowing them from the
//! original would break at the user's next `git gc`, and when the copy is mounted over the original's path.

use super::disk::{self, Tree, os};
use super::mirror::copy_file;
use super::repository::Repository;
use super::scan;
use crate::domain::changes::Reach;
use anyhow::Result;
use bstr::{BString, ByteSlice};
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

/// What all worktrees of a repository share, apart from objects, hooks and reflogs.
const SHARED: [&str; 6] = [
    "config",
    "info",
    "packed-refs",
    "refs",
    "reftable",
    "shallow",
];
/// What a worktree has of its own, beside files such as `HEAD` and `MERGE_MSG`.
const OWN: [&str; 7] = [
    "config.worktree",
    "index",
    "info",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
    "sharedindex.",
];

/// The index is the user's. It stays warm because a copied file has the size and time of its original.
const SETTINGS: &str =
    "\n[core]\n\tbare = false\n\tcheckStat = minimal\n\ttrustctime = false\n\tfsmonitor = false\n";

/// Makes `git` in `copy`. `objects` is where this repository's links are kept between jobs.
pub fn install(
    repository: &Repository,
    reach: &Reach,
    copy: &Tree,
    git: &[u8],
    objects: &Path,
) -> Result<()> {
    for folder in ["objects/info", "refs"] {
        copy.dir
            .create_dir_all(os(&disk::join(git, folder.as_bytes())))?;
    }
    let target = Tree {
        dir: copy.dir.open_dir(os(git))?,
    };
    let own = Tree::open(&repository.git_dir)?;
    for name in own.children(b"")? {
        let is_head = name
            .iter()
            .all(|byte| byte.is_ascii_uppercase() || *byte == b'_');
        if is_head || OWN.iter().any(|own| name.starts_with(own.as_bytes())) {
            copy_all(&own, &target, &name)?;
        }
    }
    let common = Tree::open(&repository.common)?;
    for name in SHARED {
        copy_all(&common, &target, name.as_bytes())?;
    }
    for file in ["config", "config.worktree"] {
        let settings = disk::read_small(&target.dir, file);
        // A submodule's settings name its work tree, by a path that is wrong here.
        let work_tree = if settings.contains_str("worktree") {
            "\tworktree = ..\n"
        } else {
            ""
        };
        target.remove(file.as_bytes())?;
        let content = [&settings, SETTINGS.as_bytes(), work_tree.as_bytes()].concat();
        target.create(file.as_bytes(), 0o644)?.write_all(&content)?;
    }
    // After the refs, so that every commit which they name is there.
    let links = disk::private_folder(objects)?;
    link_objects(repository, reach, &Tree::open(&links)?)?;
    let pointer = [disk::bytes(&links).as_slice(), b"\n"].concat();
    Ok(target.dir.write("objects/info/alternates", pointer)?)
}

/// Copies a file or a folder, without links, locks, or what is there already.
fn copy_all(source: &Tree, target: &Tree, path: &[u8]) -> io::Result<()> {
    let Some(stat) = source.stat(path)? else {
        return Ok(());
    };
    let mut found = vec![(BString::from(path), stat)];
    if stat.is_folder() {
        scan::walk(source, path, &mut |entry| {
            found.push((entry.path, entry.stat));
            true
        })?;
    }
    for (path, stat) in found {
        if stat.is_folder() {
            target.dir.create_dir_all(os(&path))?;
        } else if stat.kind() == disk::FILE
            && !path.ends_with(b".lock")
            && target.stat(&path)?.is_none()
        {
            disk::if_present(copy_file(source, target, &path, &path, &stat))?;
        }
    }
    Ok(())
}

/// An object file is named after its content, so comparing names is enough.
fn link_objects(repository: &Repository, reach: &Reach, links: &Tree) -> Result<()> {
    let present = object_files(links)?;
    let mut wanted = BTreeSet::new();
    for folder in repository.object_folders(reach) {
        let source = Tree::open(&folder)?;
        for file in object_files(&source)? {
            if !present.contains(&file) && !wanted.contains(&file) {
                disk::if_present(link(&source, links, &file))?;
            }
            wanted.insert(file);
        }
    }
    for file in present.difference(&wanted) {
        links.remove(file)?;
    }
    Ok(())
}

fn link(source: &Tree, links: &Tree, file: &[u8]) -> io::Result<()> {
    links.make_parents(file)?;
    if source.dir.hard_link(os(file), &links.dir, os(file)).is_ok() {
        return Ok(());
    }
    // Another file system. The name must not appear before the content is whole.
    links.remove(b"partial")?;
    copy_file(source, links, file, b"partial", &Default::default())?;
    links.dir.rename("partial", &links.dir, os(file))
}

fn object_files(objects: &Tree) -> io::Result<BTreeSet<BString>> {
    let mut files = BTreeSet::new();
    for folder in objects.children(b"")? {
        if folder.len() == 2 || folder == "pack" {
            files.extend(disk::if_present(objects.children(&folder))?.unwrap_or_default());
        }
    }
    files.retain(|file| !file.contains_str("tmp") && !file.contains_str("multi-pack-index"));
    Ok(files)
}
