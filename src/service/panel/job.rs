//! One job in full, for its own view. A result has to fit a model's context, and a page does not.

use super::JobRow;
use super::markdown::{self, Node};
use crate::base::error::Result;
use crate::domain::fold::work::{Command, Denied};
use crate::service::operator::Operator;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::path::PathBuf;

/// Of the end of a job's text. The page offers a longer one as a file.
const TEXT_BYTES: usize = 128 * 1024;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WantedJob {
    id: String,
    /// A task may be megabytes, so a page that follows a job asks for it once.
    #[serde(default)]
    with_task: bool,
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct WholeJob {
    row: JobRow,
    folder: PathBuf,
    task: Option<String>,
    used: Amounts,
    limits: Amounts,
    commands: Vec<Command>,
    files: Vec<String>,
    denied: Vec<Denied>,
    is_evidence_cut: bool,
    /// What the agent said before its last tool call.
    earlier: Vec<Node>,
    answer: Vec<Node>,
    is_text_cut: bool,
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Amounts {
    ms: Option<u64>,
    tokens: Option<u64>,
    steps: Option<u64>,
}

impl Operator<'_> {
    pub async fn whole_job(&self, wanted: WantedJob) -> Result<WholeJob> {
        let view = self.call.job(None, Some(&wanted.id)).await?;
        let job = view.job();
        let work = self.call.work_of(&job).unwrap_or_default();
        let start = work.text.len().saturating_sub(TEXT_BYTES);
        let start = work.text.ceil_char_boundary(start);
        let answer_at = start.max(work.text.len() - work.final_message().len());
        let task = match wanted.with_task {
            true => self.call.task_of(&view)?,
            false => None,
        };
        let ok = job.status().is_settled().then(|| work.is_ok(job.status()));
        // Limits count the jobs that it delegated too, and the time of its checks.
        let spent = self.call.parts().submissions.spent(&job);
        let ms = match (job.settled_at(), job.state.run.started_at) {
            (None, _) => Some(spent.ms),
            (Some(end), Some(start)) => Some(end.abs_diff(start)),
            (Some(end), None) => work.duration_ms(job.status(), end).map(i64::unsigned_abs),
        };
        Ok(WholeJob {
            row: self.job_row(&job, ok),
            folder: job.cwd.clone(),
            task,
            used: Amounts {
                ms,
                tokens: Some(spent.tokens),
                steps: Some(spent.steps),
            },
            limits: Amounts {
                ms: job
                    .limits
                    .max_seconds
                    .map(|seconds| seconds.saturating_mul(1000)),
                tokens: job.limits.max_tokens,
                steps: job.limits.max_steps,
            },
            commands: work.commands.clone(),
            files: work.files_changed.clone(),
            denied: work.denied.clone(),
            is_evidence_cut: work.overflowed,
            earlier: markdown::parse(&work.text[start..answer_at]),
            answer: markdown::parse(&work.text[answer_at..]),
            is_text_cut: work.text_start + start > 0,
        })
    }
}
