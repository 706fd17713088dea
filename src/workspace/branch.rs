//! Making a job's changes into one commit on a new branch of the user's repository.

use super::checkout::Checkout;
use super::disk::{self, Tree};
use super::git::{self, Git};
use super::repository::{self, Repository};
use super::store::{Delta, EMPTY_TREE, Store};
use crate::base::error::Code;
use crate::base::text::quote;
use crate::domain::changes::{Changes, Reach};
use anyhow::{Result, bail};
use bstr::{BString, ByteSlice};
use std::path::PathBuf;

/// The store, with the user's objects at hand and a scratch work tree.
struct Bench<'a> {
    checkout: &'a Checkout,
    scratch: tempfile::TempDir,
    /// The user's `core.autocrlf`.
    line_ends: String,
    /// The tree of the user's `HEAD`.
    head: String,
    store: Store,
}

impl Checkout {
    /// The commit's parent is `HEAD`. It leaves the user's uncommitted edits out, except from a file in which
    /// the job's changes build on them.
    pub fn branch(&self, job: &str, name: &str, message: &str, reach: &Reach) -> Result<Changes> {
        let _objects = self.objects.read();
        let mut ledger = self.ledger(job)?;
        let refuse = |problem: String| {
            Code::InvalidArgument
                .error(problem)
                .hint("Apply the changes without branch.")
        };
        let Some(repository) = Repository::at(&self.root, reach) else {
            bail!(refuse(
                "the job's folder is in no git repository that you may write".into()
            ));
        };
        if !repository.has_sha1_ids()? {
            bail!(refuse(
                "rice makes no branch in a SHA-256 repository".into()
            ));
        }
        let full_name = format!("refs/heads/{name}");
        let is_plain = !name.starts_with('-') && name != "HEAD" && !name.contains('\0');
        if !is_plain
            || repository
                .git()
                .args(["check-ref-format", &full_name])
                .run()
                .is_err()
        {
            bail!(
                Code::InvalidArgument.error(format!("{} is not a valid branch name", quote(name)))
            );
        }
        let resolve = |name: &str| {
            repository
                .git()
                .args(["rev-parse", "--verify", "-q", name])
                .line()
                .ok()
        };
        let existing = resolve(&full_name);
        if existing.is_some() && existing == ledger.commit {
            ledger.changes.branch = Some(name.to_owned());
            return self.save(&mut ledger);
        }
        // Making the branch that an unborn `HEAD` names would move `HEAD`.
        let current = repository
            .git()
            .args(["symbolic-ref", "-q", "HEAD"])
            .line()
            .ok();
        if existing.is_some() || current.as_ref() == Some(&full_name) {
            bail!(
                Code::Conflict
                    .error(format!("the branch {} already exists", quote(name)))
                    .hint("Choose another name.")
            );
        }
        let (base, result) = ledger.ends()?;
        if !self
            .store
            .unresolved(&result.files, &ledger.marked)?
            .is_empty()
        {
            bail!(
                Code::Conflict
                    .error("the job left conflict markers in its files")
                    .hint("Ask its session to resolve them.")
            );
        }
        let parent = resolve("HEAD^{commit}");
        let line_ends = repository::setting(Some(&repository), "--no-type", "core.autocrlf")?;
        let bench = Bench {
            checkout: self,
            scratch: tempfile::tempdir_in(self.file(""))?,
            line_ends: line_ends.unwrap_or("false".into()),
            head: parent
                .as_ref()
                .and_then(|parent| resolve(&format!("{parent}^{{tree}}")))
                .unwrap_or(EMPTY_TREE.into()),
            store: self.store.borrowing(&std::env::join_paths(
                repository.object_folders(&ledger.reach),
            )?),
        };
        let before = self.store.deltas(&result.files, &base.files)?;
        let after = self.store.deltas(&base.files, &result.files)?;
        if let Some(path) = bench.unfit(&result.files, &after)? {
            bail!(refuse(format!(
                "{path:?} is in a nested repository or needs a filter such as LFS, so rice cannot commit it"
            )));
        }
        let tree = bench.merge(&bench.add(&before)?, &bench.add(&after)?)?;
        bench.send(&tree, &repository)?;

        let mut git = repository.git();
        if repository
            .git()
            .args(["var", "GIT_COMMITTER_IDENT"])
            .run()
            .is_err()
        {
            git = git.args(["-c", "user.name=rice", "-c", "user.email=rice@localhost"]);
        }
        let parents = parent.iter().flat_map(|parent| ["-p", parent]);
        let printed = git
            .args(["commit-tree", "--no-gpg-sign", &tree])
            .args(parents)
            .feed(message.as_bytes())?;
        let commit = printed.trim_ascii().to_str()?;
        ledger.commit = Some(commit.to_owned());
        self.save(&mut ledger)?;
        repository
            .git()
            .args(["update-ref", "--no-deref", &full_name, commit, ""])
            .run()?;
        ledger.changes.branch = Some(name.to_owned());
        self.save(&mut ledger)
    }
}

impl Bench<'_> {
    fn work_tree(&self) -> PathBuf {
        self.scratch.path().join("work")
    }

    fn in_work_tree(&self) -> Result<Git> {
        std::fs::create_dir_all(self.work_tree())?;
        Ok(self
            .store
            .git()
            .env("GIT_WORK_TREE", self.work_tree())
            .env("GIT_INDEX_FILE", self.scratch.path().join("index"))
            .within(&self.work_tree())
            .args(["-c", &format!("core.autocrlf={}", self.line_ends)]))
    }

    /// A changed path that only the user's own git could commit.
    fn unfit(&self, snapshot: &str, deltas: &[Delta]) -> Result<Option<BString>> {
        let folder = Tree::open(&self.checkout.root)?;
        for Delta { path, .. } in deltas {
            for parent in disk::parents(path) {
                if folder.stat(&disk::join(parent, b".git"))?.is_some() {
                    return Ok(Some(path.clone()));
                }
            }
        }
        self.in_work_tree()?.args(["read-tree", snapshot]).run()?;
        let written = deltas.iter().filter(|delta| delta.new.is_some());
        let paths = git::joined(written.map(|delta| &delta.path));
        let listed = self
            .in_work_tree()?
            .args(["check-attr", "--cached", "-z", "--stdin", "filter"])
            .feed(&paths)?;
        let fields: Vec<&[u8]> = git::fields(&listed).collect();
        let filtered = fields
            .chunks_exact(3)
            .find(|record| !matches!(record[2], b"unspecified" | b"unset"));
        Ok(filtered.map(|record| record[0].into()))
    }

    /// `HEAD` with these paths of a snapshot added as `git add` would: a commit has git's line ends, not the disk's.
    fn add(&self, deltas: &[Delta]) -> Result<String> {
        disk::if_present(std::fs::remove_dir_all(self.work_tree()))?;
        self.in_work_tree()?.args(["read-tree", &self.head]).run()?;
        let work = Tree::open(&self.work_tree())?;
        let written: Vec<_> = deltas
            .iter()
            .filter_map(|delta| Some((&delta.path, delta.new.as_ref()?)))
            .collect();
        let ids: Vec<&str> = written.iter().map(|(_, blob)| blob.id.as_str()).collect();
        self.store.read(&ids, |at, content| {
            let (path, blob) = written[at];
            work.make_parents(path)?;
            work.put(path, blob.mode, content)?;
            Ok(())
        })?;
        let gone = deltas
            .iter()
            .filter(|delta| delta.new.is_none())
            .map(|delta| &delta.path);
        let update = |options: &[&str], paths: Vec<u8>| {
            self.in_work_tree()?
                .args(["update-index"])
                .args(options)
                .args(["-z", "--stdin"])
                .feed(&paths)
        };
        update(&["--force-remove"], git::joined(gone))?;
        update(
            &["--add", "--replace"],
            git::joined(written.iter().map(|(path, _)| path)),
        )?;
        self.in_work_tree()?
            .args(["write-tree", "--missing-ok"])
            .line()
    }

    /// Where the merge with `HEAD` fails, the job's file is taken whole.
    fn merge(&self, before: &str, after: &str) -> Result<String> {
        let store = &self.store;
        let merged = store.merge(before, &self.head, after)?;
        if merged.conflicts.is_empty() {
            return Ok(merged.tree);
        }
        let mut records = Vec::new();
        for Delta { path, new } in store.deltas(&merged.tree, after)? {
            if merged.conflicts.contains(&path) {
                let (mode, id) =
                    new.map_or((0, EMPTY_TREE.to_owned()), |blob| (blob.mode, blob.id));
                records.push([format!("{mode:o} {id}\t").as_bytes(), &path].concat());
            }
        }
        self.in_work_tree()?
            .args(["read-tree", &merged.tree])
            .run()?;
        self.in_work_tree()?
            .args(["update-index", "-z", "--index-info"])
            .feed(&git::joined(records))?;
        self.in_work_tree()?
            .args(["write-tree", "--missing-ok"])
            .line()
    }

    /// Gives the repository the objects of `tree` that `HEAD` lacks.
    fn send(&self, tree: &str, repository: &Repository) -> Result<()> {
        let listed = self
            .store
            .git()
            .args(["diff-tree", "-r", "-t", "-z", &self.head, tree])
            .run()?;
        let mut ids = format!("{tree}\n");
        for head in git::fields(&listed).step_by(2) {
            let words: Vec<&str> = head.to_str()?.split(' ').collect();
            if words[4] != "D" {
                ids.extend([words[3], "\n"]);
            }
        }
        let stem = self.scratch.path().join("new");
        let printed = self
            .store
            .git()
            .args(["pack-objects", "-q"])
            .args([&stem])
            .feed(ids.as_bytes())?;
        let pack = std::fs::File::open(
            self.scratch
                .path()
                .join(format!("new-{}.pack", printed.trim_ascii().as_bstr())),
        )?;
        repository
            .git()
            .args(["unpack-objects", "-q"])
            .read_from(pack)
    }
}
