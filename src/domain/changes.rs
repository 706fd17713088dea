//! What a job's record keeps about the files that it changed. The content is in `workspace/`'s store.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// One state of a folder, as the ids of three git objects.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    /// The tree of tracked and untracked files.
    pub files: String,
    /// The tree of loose ignored files. It is never shown, and never applied from a copy.
    pub ignored: String,
    /// A blob with what a git tree cannot hold: exact permissions and empty folders.
    pub modes: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "ChangesState")]
pub enum State {
    /// Kept by rice, and not in the folder.
    #[default]
    Held,
    Applied,
    Undone,
}

/// Where an isolated job works. The paths depend only on its session.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CopyPaths {
    /// Holds the copy, and the history that its `.git` borrows. The job may read it, and must not write it.
    pub home: PathBuf,
    /// The copy of `Changes::root`.
    pub root: PathBuf,
    /// The copy of `Changes::cwd`.
    pub cwd: PathBuf,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Changes {
    /// The checkout: the repository around `cwd`, or `cwd` itself.
    pub root: PathBuf,
    /// The caller's folder. Only changes below it count.
    pub cwd: PathBuf,
    /// Absent for a job in place.
    pub copy: Option<CopyPaths>,
    pub base: Option<Snapshot>,
    /// Absent until the changes have been captured.
    pub result: Option<Snapshot>,
    pub state: State,
    pub files: u64,
    pub added: u64,
    pub removed: u64,
    /// The first of the changed files, as absolute paths in the caller's folder.
    pub paths: Vec<String>,
    /// Another job wrote in the folder while this one worked there.
    pub shared: bool,
    /// What the copy lacks. This list and the next two are relative to `root`, and cut short when long.
    pub left_out: Vec<String>,
    /// What changed but is not in the diff, so that it can be neither applied nor undone.
    pub uncaptured: Vec<String>,
    /// What the last merge could not join.
    pub conflicts: Vec<String>,
    /// The last branch that was made of the changes.
    pub branch: Option<String>,
    /// Why a job in place has no diff.
    pub unavailable: Option<String>,
}

/// The `diff` of a job's result.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(rename = "DiffSummary")]
pub struct Summary {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removed: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shared: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uncaptured: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
}

impl Changes {
    /// The record of a job in place that runs without a snapshot.
    pub fn unavailable(cwd: &Path, reason: impl Into<String>) -> Self {
        Self {
            root: cwd.to_owned(),
            cwd: cwd.to_owned(),
            unavailable: Some(reason.into()),
            ..Self::default()
        }
    }

    pub fn summary(&self) -> Summary {
        if self.unavailable.is_some() {
            return Summary {
                unavailable: self.unavailable.clone(),
                ..Summary::default()
            };
        }
        Summary {
            files: Some(self.files),
            added: Some(self.added),
            removed: Some(self.removed),
            state: Some(self.state),
            shared: self.shared,
            left_out: self.left_out.clone(),
            uncaptured: self.uncaptured.clone(),
            conflicts: self.conflicts.clone(),
            branch: self.branch.clone(),
            unavailable: None,
        }
    }
}

/// What rice may read on a caller's behalf. Nothing else gets into a snapshot or a copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reach {
    /// A limited token's roots, as real paths. `None` is everything.
    pub roots: Option<Vec<PathBuf>>,
    pub hidden: Vec<PathBuf>,
}

impl Reach {
    pub fn covers(&self, path: &Path) -> bool {
        let holds = |folders: &[PathBuf]| folders.iter().any(|folder| path.starts_with(folder));
        self.roots.as_deref().is_none_or(holds) && !holds(&self.hidden)
    }
}

/// What a job finds when its turn in the merge queue comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// The copy is as it was checked.
    Ready,
    /// Other jobs' changes are now in the copy, so its check has to run again.
    Merged,
    /// `Changes::conflicts` names the files that the agent has to mend.
    Conflict,
}
