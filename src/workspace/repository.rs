//! The little that rice reads of the user's own repository. It takes no lock there.

use super::disk::{self, Stat, Tree};
use super::git::{self, Git};
use crate::base::home::expand_tilde;
use crate::domain::changes::Reach;
use anyhow::Result;
use bstr::{BString, ByteSlice};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub struct Repository {
    /// Holds `HEAD` and the index.
    pub git_dir: PathBuf,
    /// Holds the objects, refs and settings. It differs from `git_dir` in a linked worktree.
    pub common: PathBuf,
}

impl Repository {
    /// The repository whose work tree starts at `root`. A job can write a `.git` that points anywhere, so one
    /// that lies beyond the caller's reach is none.
    pub fn at(root: &Path, reach: &Reach) -> Option<Self> {
        let pointer = |folder: &Path, file: &str, prefix: &str| {
            let content = disk::read_small(&Tree::open(folder).ok()?.dir, file);
            let target = content.strip_prefix(prefix.as_bytes())?.trim_ascii();
            (!target.is_empty()).then(|| folder.join(disk::os(target)))
        };
        let real = |path: PathBuf| {
            dunce::canonicalize(path)
                .ok()
                .filter(|path| reach.covers(path))
        };
        let git_dir = real(pointer(root, ".git", "gitdir:").unwrap_or_else(|| root.join(".git")))?;
        let common = real(pointer(&git_dir, "commondir", "").unwrap_or_else(|| git_dir.clone()))?;
        let is_whole = git_dir.join("HEAD").is_file() && common.join("objects").is_dir();
        is_whole.then_some(Self { git_dir, common })
    }

    pub fn git(&self) -> Git {
        Git::in_repository(&self.git_dir)
    }

    pub fn tracked(&self) -> Result<BTreeSet<BString>> {
        let listed = self.git().args(["ls-files", "-z", "--sparse"]).run()?;
        Ok(git::fields(&listed).map(BString::from).collect())
    }

    pub fn has_sha1_ids(&self) -> Result<bool> {
        let format = self
            .git()
            .args(["rev-parse", "--show-object-format"])
            .line()?;
        Ok(format == "sha1")
    }

    /// The folders that hold its objects: its own, then those that it borrows from.
    pub fn object_folders(&self, reach: &Reach) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        let mut pending = vec![self.common.join("objects")];
        while let Some(folder) = pending.pop() {
            let Ok(folder) = dunce::canonicalize(folder) else {
                continue;
            };
            if !reach.covers(&folder) || folders.contains(&folder) {
                continue;
            }
            if let Ok(tree) = Tree::open(&folder) {
                let borrowed = disk::read_small(&tree.dir, "info/alternates");
                pending.extend(borrowed.lines().map(|line| folder.join(disk::os(line))));
                folders.push(folder);
            }
        }
        folders
    }

    /// Changes when anything does that decides, beside the `.gitignore` files, what is ignored.
    pub fn rules_stamp(&self) -> u64 {
        let files = [
            self.git_dir.join("index"),
            self.common.join("config"),
            self.common.join("info/exclude"),
            expand_tilde("~/.gitconfig"),
            default_excludes(),
        ];
        let stats = files.iter().filter_map(|file| std::fs::metadata(file).ok());
        stats
            .map(|found| Stat::of(&cap_std::fs::Metadata::from_just_metadata(found)).stamp())
            .fold(1, u64::wrapping_add)
    }
}

/// One of git's settings, as the user's own git would see it.
pub fn setting(repository: Option<&Repository>, kind: &str, name: &str) -> Result<Option<String>> {
    let git = repository.map_or_else(Git::as_user, Repository::git);
    let output = git.args(["config", kind, "--get", name]).attempt(b"")?;
    let value = output.stdout.trim_ascii().to_str_lossy().into_owned();
    Ok((output.code == Some(0)).then_some(value))
}

/// The patterns that hold below every `.gitignore`: the user's own, then the repository's.
pub fn excludes(repository: Option<&Repository>) -> Result<Vec<u8>> {
    let chosen = setting(repository, "--type=path", "core.excludesFile")?;
    let global = chosen.map_or_else(default_excludes, PathBuf::from);
    let local = repository.map(|repository| repository.common.join("info/exclude"));
    let read = |file: PathBuf| {
        let file = dunce::canonicalize(file).ok()?;
        let folder = Tree::open(file.parent()?).ok()?;
        Some(disk::read_small(&folder.dir, file.file_name()?.to_str()?))
    };
    let lists: Vec<_> = [global].into_iter().chain(local).filter_map(read).collect();
    Ok(lists.join(&b'\n'))
}

fn default_excludes() -> PathBuf {
    let chosen = std::env::var_os("XDG_CONFIG_HOME").filter(|home| !home.is_empty());
    let home = chosen.map_or_else(|| expand_tilde("~/.config"), PathBuf::from);
    home.join("git/ignore")
}
