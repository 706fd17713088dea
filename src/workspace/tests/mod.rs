//! The engine against real git, in throwaway folders.

mod branches;
mod copies;
mod landings;
mod merges;
mod planted;
mod property;
mod repositories;
mod upkeep;

use super::{Checkout, Order, Workspace, explain};
use crate::domain::changes::{Changes, Reach, State};
use bstr::{BString, ByteSlice};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

/// A committed project with an uncommitted edit, an untracked file, a secret and an ignored folder.
const DIRTY: &str = "
    git init -q -b main
    seq 1 30 > a.txt; echo b > b.txt; mkdir src; echo code > src/lib.txt
    printf '.env\\n*.log\\nnode_modules/\\n' > .gitignore
    git add -A; git commit -qm first
    echo edit >> b.txt; echo notes > notes.txt
    echo SECRET=1 > .env; chmod 600 .env
    mkdir -p node_modules/dep; echo dep > node_modules/dep/index.js
";

impl Order {
    /// A job in a session of its own, from a caller with no limits.
    pub fn example(job: &str, cwd: &Path) -> Self {
        Self {
            job: job.into(),
            session: job.into(),
            caller: "caller".into(),
            cwd: cwd.to_owned(),
            reach: Reach::default(),
            follows: None,
        }
    }
}

struct Rig {
    _temp: tempfile::TempDir,
    top: PathBuf,
    /// Where jobs are sent.
    cwd: PathBuf,
    reach: Reach,
    workspace: Arc<Workspace>,
    checkout: Checkout,
}

impl Rig {
    fn new(script: &str) -> Self {
        Self::within(script, "")
    }

    /// Runs `script` in a new folder, and sends jobs to `cwd` below it.
    fn within(script: &str, cwd: &str) -> Self {
        let temp = tempfile::tempdir().unwrap();
        let top = dunce::canonicalize(temp.path()).unwrap();
        fs::create_dir(top.join("project")).unwrap();
        sh(&top.join("project"), script);
        let cwd = dunce::canonicalize(top.join("project").join(cwd)).unwrap();
        let workspace = Workspace::open(&top.join("stores"), &top.join("copies")).unwrap();
        Self {
            _temp: temp,
            top,

            reach: Reach::default(),
            checkout: workspace.checkout(&workspace.place(&mut Order::example("", &cwd)).unwrap()),
            cwd,
            workspace,
        }
    }

    fn restart(&mut self) {
        self.workspace =
            Workspace::open(&self.top.join("stores"), &self.top.join("copies")).unwrap();
        self.checkout = self.workspace.checkout(&self.checkout.root);
        self.checkout.recover().unwrap();
    }

    fn order(&self, job: &str) -> Order {
        Order {
            reach: self.reach.clone(),
            ..Order::example(job, &self.cwd)
        }
    }

    /// Returns the job's folder in its copy.
    fn prepare(&self, job: &str) -> PathBuf {
        let changes = self.checkout.prepare(&self.order(job)).unwrap();
        changes.copy.unwrap().cwd
    }

    /// An isolated job that runs `script`, and is captured but not released.
    fn work(&self, job: &str, script: &str) -> Changes {
        sh(&self.prepare(job), script);
        self.checkout.capture(job, false).unwrap()
    }

    /// An isolated job whose changes are held.
    fn hold(&self, job: &str, script: &str) -> Changes {
        let changes = self.work(job, script);
        self.checkout.release(job).unwrap();
        changes
    }

    fn in_place(&self, job: &str, script: &str) -> Changes {
        self.checkout.begin(&self.order(job)).unwrap();
        self.user(script);
        let changes = self.checkout.capture(job, false).unwrap();
        self.checkout.release(job).unwrap();
        changes
    }

    fn user(&self, script: &str) -> String {
        sh(&self.cwd, script)
    }

    #[track_caller]
    fn apply(&self, job: &str) {
        let changes = self.checkout.apply(job).unwrap();
        assert_eq!((changes.state, changes.conflicts), (State::Applied, vec![]));
    }

    #[track_caller]
    fn undo(&self, job: &str) -> Changes {
        let changes = self.checkout.undo(job).unwrap();
        assert_eq!(
            (changes.state, &changes.conflicts),
            (State::Undone, &vec![])
        );
        changes
    }

    fn patch(&self, job: &str) -> BString {
        self.checkout
            .diff(job, b"", true)
            .unwrap()
            .read(0, usize::MAX)
            .unwrap()
            .into()
    }

    fn changed(&self, job: &str) -> Vec<String> {
        let files = self.checkout.diff(job, b"", true).unwrap().files().unwrap();
        files.iter().map(|file| file.path.to_string()).collect()
    }

    fn contents(&self) -> Contents {
        contents(&self.checkout.root)
    }

    /// The copy starts as the folder, the folder ends as the copy, an undo takes it back, and the
    /// user's repository is never written.
    #[track_caller]
    fn round_trip(&self, script: &str) -> Changes {
        let before = self.contents();
        let repository = repositories_in(&self.top.join("project"));
        self.prepare("trip");
        let copy = self.checkout.ledger("trip").unwrap().changes.copy.unwrap();
        assert_eq!(contents(&copy.root), before);
        let changes = self.hold("trip", script);
        let after = contents(&copy.root);
        assert_ne!(after, before);
        assert_eq!(self.contents(), before);
        self.apply("trip");
        assert_eq!(self.contents(), after);
        self.undo("trip");
        assert_eq!(self.contents(), before);
        assert_eq!(repositories_in(&self.top.join("project")), repository);
        changes
    }
}

#[track_caller]
fn sh(folder: &Path, script: &str) -> String {
    let mut command = Command::new("bash");
    command.args(["-euc", script]).current_dir(folder);
    command.envs([
        ("GIT_CONFIG_GLOBAL", "/dev/null"),
        ("GIT_CONFIG_NOSYSTEM", "1"),
    ]);
    command.envs([
        ("GIT_AUTHOR_NAME", "A"),
        ("GIT_AUTHOR_EMAIL", "a@example.com"),
    ]);
    command.envs([
        ("GIT_COMMITTER_NAME", "A"),
        ("GIT_COMMITTER_EMAIL", "a@example.com"),
    ]);
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{script}\n{}",
        output.stderr.as_bstr()
    );
    output.stdout.to_str_lossy().trim_end().to_owned()
}

/// Each path's mode in octal, and its bytes or its target.
type Contents = BTreeMap<PathBuf, (String, BString)>;

fn everything(root: &Path) -> Contents {
    let mut found = Contents::new();
    let mut pending = vec![root.to_owned()];
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let metadata = fs::symlink_metadata(&path).unwrap();
            let content = match metadata.file_type() {
                kind if kind.is_symlink() => super::disk::bytes(&fs::read_link(&path).unwrap()),
                kind if kind.is_file() => fs::read(&path).unwrap().into(),
                _ => BString::default(),
            };
            let mode = format!("{:o}", metadata.mode());
            found.insert(path.strip_prefix(root).unwrap().to_owned(), (mode, content));
            pending.extend(metadata.is_dir().then_some(path));
        }
    }
    found
}

fn is_in_git(path: &Path) -> bool {
    path.iter().any(|name| name == ".git")
}

fn contents(root: &Path) -> Contents {
    let mut found = everything(root);
    found.retain(|path, _| !is_in_git(path));
    found
}

fn repositories_in(root: &Path) -> Contents {
    let mut found = everything(root);
    found.retain(|path, _| is_in_git(path));
    found
}
