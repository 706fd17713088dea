//! The workspace's own record of a job. It is written before each answer, which makes every step safe to repeat.

use super::{diff::FileChange, disk, limits};
use crate::domain::changes::{Changes, Reach, Snapshot};
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    pub job: String,
    pub changes: Changes,
    pub reach: Reach,
    /// The job has not been released, so its files may still change.
    pub is_open: bool,
    pub updated: i64,
    /// What the folder or the copy held when the job began. `changes.base` moves on as other jobs are merged in.
    pub start: Snapshot,
    /// How much of the log of landed paths the job has seen.
    pub seen: u64,
    /// The paths that merges have brought into the copy.
    pub brought: BTreeSet<BString>,
    /// The files that those merges left conflict markers in.
    pub marked: Vec<BString>,
    /// A merge that may not be on the copy's disk yet, as its two ends.
    pub unwritten: Option<(Snapshot, Snapshot)>,
    /// The two ends of the last diff that was read while the job was open.
    pub preview: Option<(Snapshot, Snapshot)>,
    /// The folder before and after the last apply.
    pub effect: Option<(Snapshot, Snapshot)>,
    /// How often the changes have been applied or undone.
    pub landings: u32,
    /// The commit that was made for `changes.branch`.
    pub commit: Option<String>,
}

impl Ledger {
    /// The job's folder, relative to the checkout.
    pub fn scope(&self) -> BString {
        let inside = self.changes.cwd.strip_prefix(&self.changes.root);
        inside.map(disk::bytes).unwrap_or_default()
    }

    /// The base and the result.
    pub fn ends(&self) -> Result<(Snapshot, Snapshot)> {
        let ends = self.changes.base.clone().zip(self.changes.result.clone());
        ends.context("the job's changes were never captured")
    }

    pub fn snapshots(&self) -> impl Iterator<Item = &Snapshot> {
        let pairs = [&self.unwritten, &self.preview, &self.effect]
            .into_iter()
            .flatten()
            .flat_map(|(from, to)| [from, to]);
        let ends = self.changes.base.iter().chain(&self.changes.result);
        ends.chain(pairs).chain([&self.start])
    }

    pub fn count(&mut self, files: &[FileChange]) {
        let changes = &mut self.changes;
        let lines = || files.iter().filter_map(|file| file.lines);
        changes.files = files.len() as u64;
        changes.added = lines().map(|(added, _)| added).sum();
        changes.removed = lines().map(|(_, removed)| removed).sum();
        let paths = files
            .iter()
            .flat_map(|file| file.from.iter().chain([&file.path]));
        let absolute = |path: &BString| {
            changes
                .root
                .join(disk::os(path))
                .to_string_lossy()
                .into_owned()
        };
        changes.paths = paths.take(limits::PATHS).map(absolute).collect();
    }
}

/// Paths as a result lists them: sorted, and with a count in place of the end of a long list.
pub fn names(paths: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<String> {
    let all: BTreeSet<String> = paths
        .into_iter()
        .map(|path| path.as_ref().to_str_lossy().into_owned())
        .collect();
    let more = all.len().saturating_sub(limits::NAMES);
    let rest = (more > 0).then(|| format!("and {more} more"));
    all.into_iter().take(limits::NAMES).chain(rest).collect()
}
