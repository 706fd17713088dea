//! One checkout's private git store: comparing, merging and reading what is in it.

use super::disk::{self, Stat, Tree};
use super::git::{self, Git};
use super::repository::Repository;
use crate::domain::changes::{Reach, Snapshot};
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use parking_lot::Mutex;
use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub const EMPTY_TREE: &str = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";
pub const EMPTY_BLOB: &str = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";

const SETTINGS: &str = "\
[core]
bare = true
compression = 1
fsync = objects
protectNTFS = false
quotePath = false
[fastimport]
unpackLimit = 0
[merge]
directoryRenames = false
[repack]
writeBitmaps = false
updateServerInfo = false
";

pub fn empty_snapshot() -> Snapshot {
    Snapshot {
        files: EMPTY_TREE.into(),
        ignored: EMPTY_TREE.into(),
        modes: EMPTY_BLOB.into(),
    }
}

pub struct Store {
    pub path: PathBuf,
    /// Other folders of objects that git may read, as a search path.
    borrowed: OsString,
    /// Held while an import names its pack. git refuses a name that another is using, and equal imports get equal names.
    pub(super) naming: Arc<Mutex<()>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blob {
    /// 100644, 100755 or 120000, in octal.
    pub mode: u32,
    pub id: String,
}

/// How one path differs between two trees.
#[derive(Debug)]
pub struct Delta {
    pub path: BString,
    pub new: Option<Blob>,
}

pub struct Merged {
    /// Has conflict markers in the text files among `conflicts`.
    pub tree: String,
    pub conflicts: Vec<BString>,
}

/// A tree in which some paths are as they are on disk.
pub struct Overlay {
    pub tree: String,
    /// The files and links that were found at those paths.
    pub found: HashMap<BString, Stat>,
}

impl Store {
    pub fn at(path: PathBuf) -> Self {
        Self {
            path,
            borrowed: OsString::new(),
            naming: Arc::default(),
        }
    }

    /// What is written through the result may lean on objects that the store lacks, so no snapshot may be.
    pub fn borrowing(&self, folders: &OsStr) -> Self {
        Self {
            path: self.path.clone(),
            borrowed: folders.to_owned(),
            naming: self.naming.clone(),
        }
    }

    pub fn git(&self) -> Git {
        Git::in_store(&self.path).env("GIT_ALTERNATE_OBJECT_DIRECTORIES", &self.borrowed)
    }

    pub fn exists(&self) -> bool {
        self.path.join("HEAD").exists()
    }

    /// `HEAD` comes last, so a store that a crash left half made is made again.
    pub fn create(&self, repository: Option<&Repository>, reach: &Reach) -> Result<()> {
        git::version()?;
        for folder in ["objects/pack", "refs/heads"] {
            fs::create_dir_all(self.path.join(folder))?;
        }
        fs::write(self.path.join("config"), SETTINGS)?;
        if let Some(repository) = repository
            && repository.has_sha1_ids()?
        {
            for folder in repository.object_folders(reach) {
                if let Err(cause) = self.share_packs(&folder) {
                    tracing::debug!(%cause, "packs not shared");
                }
            }
        }
        Ok(crate::base::home::replace_file(
            &self.path.join("HEAD"),
            b"ref: refs/heads/none\n",
        )?)
    }

    /// With the user's packs at hand, the first snapshot stores only what is not committed. Packs never
    /// change, and a hard link keeps one through the user's `git gc`.
    fn share_packs(&self, objects: &Path) -> Result<()> {
        let theirs = Tree::open(objects)?;
        let ours = Tree::open(&self.path.join("objects"))?;
        for index in theirs.children(b"pack")? {
            let Some(stem) = index.strip_suffix(b".idx") else {
                continue;
            };
            for file in [&[stem, b".pack"].concat(), index.as_slice()] {
                disk::open_file(&theirs.dir, file)?;
                theirs
                    .dir
                    .hard_link(disk::os(file), &ours.dir, disk::os(file))?;
            }
        }
        Ok(())
    }

    pub fn deltas(&self, from: &str, to: &str) -> Result<Vec<Delta>> {
        if from == to {
            return Ok(Vec::new());
        }
        let listed = self.git().args(["diff-tree", "-r", "-z", from, to]).run()?;
        let mut fields = git::fields(&listed);
        let mut deltas = Vec::new();
        while let (Some(head), Some(path)) = (fields.next(), fields.next()) {
            let words: Vec<&str> = head.to_str()?.split(' ').collect();
            let mode = u32::from_str_radix(words[1], 8)?;
            let id = words[3].to_owned();
            deltas.push(Delta {
                path: path.into(),
                new: (mode != 0).then_some(Blob { mode, id }),
            });
        }
        Ok(deltas)
    }

    pub fn overlay(&self, base: &str, tree: &Tree, paths: &BTreeSet<BString>) -> Result<Overlay> {
        let mut found = HashMap::new();
        if paths.is_empty() {
            return Ok(Overlay {
                tree: base.into(),
                found,
            });
        }
        let [tree] = self.import(|import| {
            import.start(base, None)?;
            for path in paths {
                import.delete(path)?;
            }
            for path in paths {
                let cannot = || format!("cannot read {path:?}");
                if let Some(seen) = tree
                    .stat(path)
                    .with_context(cannot)?
                    .filter(Stat::is_content)
                {
                    found.insert(
                        path.clone(),
                        import.add(tree, path, &seen).with_context(cannot)?,
                    );
                }
            }
            Ok(import.ask_tree()?)
        })?;
        Ok(Overlay { tree, found })
    }

    pub fn merge(&self, base: &str, ours: &str, theirs: &str) -> Result<Merged> {
        if ours == base || theirs == base || ours == theirs {
            let tree = if ours == base { theirs } else { ours };
            return Ok(Merged {
                tree: tree.into(),
                conflicts: Vec::new(),
            });
        }
        // git 2.39 merges only commits, and takes their common parent as the base.
        let sides: [String; 2] = self.import(|import| {
            import.start(base, None)?;
            for side in [ours, theirs] {
                import.start(side, Some(1))?;
                import.ask_id()?;
            }
            Ok(())
        })?;
        let options = ["--write-tree", "-z", "--name-only", "--no-messages"];
        let output = self
            .git()
            .args(["merge-tree"])
            .args(options)
            .args(sides)
            .attempt(b"")?;
        let is_clean = output.code != Some(1) || output.stdout.is_empty();
        let printed = if is_clean {
            output.success()?
        } else {
            output.stdout
        };
        let mut fields = git::fields(&printed);
        let tree = fields
            .next()
            .context("git printed no tree")?
            .to_str()?
            .to_owned();
        let conflicts: Vec<BString> = fields.map(BString::from).collect();
        anyhow::ensure!(
            is_clean || !conflicts.is_empty(),
            "git could not merge the changes"
        );
        Ok(Merged { tree, conflicts })
    }

    /// `to`, but like `from` outside the folder `scope`. Also returns the paths that this took back.
    pub fn confine(&self, from: &str, to: &str, scope: &[u8]) -> Result<(String, Vec<BString>)> {
        let mut outside = if scope.is_empty() {
            Vec::new()
        } else {
            self.deltas(to, from)?
        };
        outside.retain(|delta| !disk::is_within(&delta.path, scope));
        if outside.is_empty() {
            return Ok((to.into(), Vec::new()));
        }
        outside.sort_by_key(|delta| delta.new.is_some());
        let [tree] = self.import(|import| {
            import.start(to, None)?;
            for Delta { path, new } in &outside {
                match new {
                    Some(blob) => import.refer(path, blob.mode, &blob.id)?,
                    None => import.delete(path)?,
                }
            }
            Ok(import.ask_tree()?)
        })?;
        Ok((tree, outside.into_iter().map(|delta| delta.path).collect()))
    }

    /// Those of `paths` that still have the markers that `merge` wrote.
    pub fn unresolved(&self, tree: &str, paths: &[BString]) -> Result<Vec<BString>> {
        let mut found = Vec::new();
        for paths in paths.chunks(200) {
            let search = ["grep", "-lzE", "^(<{7}|>{7}) [0-9a-f]{40}", tree, "--"];
            let paths = paths.iter().map(|path| disk::os(path));
            let output = self.git().args(search).args(paths).attempt(b"")?;
            if output.code != Some(1) {
                let listed = output.success()?;
                found.extend(git::fields(&listed).map(|name| name[tree.len() + 1..].into()));
            }
        }
        Ok(found)
    }

    /// Hands each blob to `take`, with its place in `ids`, as a stream.
    pub fn read(
        &self,
        ids: &[&str],
        mut take: impl FnMut(usize, &mut dyn Read) -> Result<()>,
    ) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let mut child = self.git().args(["cat-file", "--batch"]).spawn()?;
        let mut input = child.stdin.take().context("git has no input")?;
        let mut output = BufReader::new(child.stdout.take().context("git has no output")?);
        let mut read_one = move |at: usize, id: &str| {
            input.write_all(format!("{id}\n").as_bytes())?;
            let mut head = String::new();
            output.read_line(&mut head)?;
            let size = head
                .trim_end()
                .rsplit(' ')
                .next()
                .and_then(|size| size.parse().ok());
            let mut blob =
                (&mut output).take(size.with_context(|| format!("{id} is not in the store"))?);
            take(at, &mut blob)?;
            io::copy(&mut blob, &mut io::sink())?;
            Ok(output.read_exact(&mut [0])?)
        };
        let read: Result<()> = ids
            .iter()
            .enumerate()
            .try_for_each(move |(at, id)| read_one(at, id));
        let finished = git::finish(child);
        read?;
        finished?;
        Ok(())
    }
}
