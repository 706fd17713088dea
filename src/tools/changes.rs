//! `job_diff`, `job_apply` and `job_undo`: a job's changes to its folder.

use super::paging::{BODY_BYTES, fit, listed};
use super::{Effect, Tool};
use crate::base::error::{Code, Result};
use crate::base::text;
use crate::domain::changes::{Changes, Summary};
use crate::domain::config::Toolset;
use crate::service::Call;
use crate::workspace::{Change, Diff, FileChange};
use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobDiff {
    pub request_id: String,
    pub path: Option<String>,
    pub offset: Option<u64>,
}

/// The pages run through the list of files, and then through the patch. An offset counts files, and then bytes.
#[skip_serializing_none]
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DiffPage {
    pub files: Option<Vec<File>>,
    pub patch: String,
    /// The exact bytes of `patch`, where they are not UTF-8.
    pub patch_base64: Option<String>,
    pub next_offset: Option<u64>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct File {
    pub path: String,
    pub change: Change,
    pub from: Option<String>,
    /// A binary file has no counts.
    pub added: Option<u64>,
    pub removed: Option<u64>,
}

impl From<FileChange> for File {
    fn from(file: FileChange) -> Self {
        Self {
            path: file.path.to_string(),
            change: file.change,
            from: file.from.map(|from| from.to_string()),
            added: file.lines.map(|(added, _)| added),
            removed: file.lines.map(|(_, removed)| removed),
        }
    }
}

impl Tool for JobDiff {
    const NAME: &'static str = "job_diff";
    const ABOUT: &'static str = "A job's changed files and patch.";
    const TOOLSET: Toolset = Toolset::Jobs;

    type Output = DiffPage;

    async fn run(self, call: &Call) -> Result<DiffPage> {
        let offset = self.offset.unwrap_or(0);
        let read = move |diff| DiffPage::read(diff, offset);
        let path = self.path.as_deref().unwrap_or_default();
        let page = call.diff(&self.request_id, path, offset == 0, read).await?;
        Ok(page.unwrap_or_else(|| DiffPage {
            files: Some(Vec::new()),
            ..DiffPage::default()
        }))
    }
}

impl DiffPage {
    fn read(mut diff: Diff, offset: u64) -> anyhow::Result<Self> {
        let mut files = Vec::new();
        if offset < diff.file_count {
            files = fit(diff
                .files()?
                .into_iter()
                .skip(offset as usize)
                .map(File::from));
        }
        let mut page = Self::default();
        let mut end = offset + files.len() as u64;
        if let Some(start) = end.checked_sub(diff.file_count) {
            let budget = BODY_BYTES.saturating_sub(text::json(&files).len());
            let bytes = diff.read(start, budget)?;
            let is_last = start.saturating_add(bytes.len() as u64) >= diff.patch_bytes;
            end += page.set_patch(&bytes, budget, is_last) as u64;
        }
        page.files = if offset == 0 {
            Some(files)
        } else {
            listed(files)
        };
        page.next_offset = (end < diff.file_count + diff.patch_bytes).then_some(end);
        Ok(page)
    }

    /// Takes as many of `bytes` as fit `budget`, and returns how many that is.
    fn set_patch(&mut self, bytes: &[u8], budget: usize, is_last: bool) -> usize {
        let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let fitting = text::head_within(valid, budget);
        let may_be_cut = !is_last && bytes.len() - valid.len() < char::MAX_LEN_UTF8;
        if fitting.len() < valid.len() || valid.len() == bytes.len() || may_be_cut {
            self.patch = fitting.to_owned();
            return fitting.len();
        }
        // A byte takes at most six as JSON, and under two more in base64.
        let bytes = &bytes[..bytes.len().min(budget / 8)];
        self.patch = String::from_utf8_lossy(bytes).into_owned();
        self.patch_base64 = Some(BASE64_STANDARD.encode(bytes));
        bytes.len()
    }

    pub fn patch_bytes(self) -> anyhow::Result<Vec<u8>> {
        match self.patch_base64 {
            Some(exact) => Ok(BASE64_STANDARD.decode(exact)?),
            None => Ok(self.patch.into_bytes()),
        }
    }
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobApply {
    pub request_id: String,
    /// Commit to a new branch instead
    pub branch: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobUndo {
    pub request_id: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Moved {
    pub request_id: String,
    pub diff: Summary,
}

impl Moved {
    fn unless_conflict(request_id: String, changes: &Changes, hint: &str) -> Result<Self> {
        if !changes.conflicts.is_empty() {
            let paths = changes.conflicts.join(", ");
            let error = format!("nothing was written, because of a conflict in: {paths}");
            return Err(Code::Conflict.error(error).hint(hint));
        }
        let diff = changes.summary();
        Ok(Self { request_id, diff })
    }
}

impl Tool for JobApply {
    const NAME: &'static str = "job_apply";
    const ABOUT: &'static str = "Merge a job's held changes into its folder.";
    const EFFECT: Effect = Effect::Writes;
    const TOOLSET: Toolset = Toolset::Jobs;

    type Output = Moved;

    async fn run(self, call: &Call) -> Result<Moved> {
        let Self { request_id, branch } = self;
        if let Some(name) = branch {
            let diff = call.branch(&request_id, name).await?.summary();
            return Ok(Moved { request_id, diff });
        }
        let changes = call.apply(&request_id).await?;
        let hint =
            "Send a follow-up to the job's session, which resolves it in the copy, or pass branch.";
        Moved::unless_conflict(request_id, &changes, hint)
    }
}

impl Tool for JobUndo {
    const NAME: &'static str = "job_undo";
    const ABOUT: &'static str = "Revert a job's changes, or drop held ones.";
    const EFFECT: Effect = Effect::Writes;
    const TOOLSET: Toolset = Toolset::Jobs;

    type Output = Moved;

    async fn run(self, call: &Call) -> Result<Moved> {
        let changes = call.undo(&self.request_id).await?;
        let hint = "Those files have changed since. Undo the later jobs first, or revert by hand from job_diff.";
        Moved::unless_conflict(self.request_id, &changes, hint)
    }
}
