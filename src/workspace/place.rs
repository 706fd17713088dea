//! Which checkout a job's folder belongs to.

use super::checkout::{Order, Workspace};
use super::disk::{self, Tree};
use super::repository::Repository;
use super::rules::Rules;
use crate::base::error::Code;
use crate::domain::changes::Reach;
use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};

impl Workspace {
    /// Returns the root of a job's checkout. A job that another job delegates may be sent to that one's copy, which is
    /// otherwise hidden. It then reaches that copy and nothing else.
    pub fn place(&self, order: &mut Order) -> Result<PathBuf> {
        let cannot = || format!("cannot open {}", order.cwd.display());
        order.cwd = dunce::canonicalize(&order.cwd).with_context(cannot)?;
        if let Some(home) = self.pool.home_of(&order.cwd) {
            order
                .reach
                .hidden
                .retain(|hidden| !home.starts_with(hidden));
            order.reach.roots = Some(vec![home]);
        }
        find_root(&order.cwd, &order.reach)
    }
}

/// The checkout is the repository around `cwd`, as far up as the caller may read. It is `cwd` alone outside
/// git, in a folder that the repository ignores, and where the repository is the user's whole home.
fn find_root(cwd: &Path, reach: &Reach) -> Result<PathBuf> {
    let home = std::env::home_dir().and_then(|home| dunce::canonicalize(home).ok());
    let holds_home = |folder: &Path| {
        folder.parent().is_none() || home.as_ref().is_some_and(|home| home.starts_with(folder))
    };
    if holds_home(cwd) {
        bail!(
            Code::TooLarge
                .error("rice takes no snapshot of a whole home folder")
                .hint("Use a project's folder as cwd.")
        );
    }
    if !reach.covers(cwd) {
        bail!(Code::Forbidden.error(format!("{} is hidden from jobs", cwd.display())));
    }
    let mut root = cwd;
    for folder in cwd.ancestors().take_while(|folder| !holds_home(folder)) {
        if let Some(repository) = Repository::at(folder, reach).filter(|_| reach.covers(folder)) {
            let tree = Tree::open(folder)?;
            let inside = disk::bytes(cwd.strip_prefix(folder)?);
            if !is_ignored(
                &tree,
                &Rules::top(&tree.dir, b"", Some(repository)),
                &inside,
                0,
            )? {
                root = folder;
            }
            break;
        }
    }
    Ok(root.to_owned())
}

/// Whether the folder `path` is ignored. `rules` are those `depth` folders down on the way to it.
fn is_ignored(tree: &Tree, rules: &Rules, path: &[u8], depth: usize) -> Result<bool> {
    match disk::parents(path).nth(depth) {
        Some(parent) => {
            let dir = tree.dir.open_dir(disk::os(parent))?;
            is_ignored(tree, &rules.below(&dir, parent), path, depth + 1)
        }
        None => Ok(!path.is_empty() && rules.ignore(path, true)? && !rules.track(path)?),
    }
}
