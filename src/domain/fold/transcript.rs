//! What one job said and ran, line by line, for a person who watches it.

use super::commands::exit_code;
use super::evidence::{Arguments, Author, key};
use super::{Fold, Progress};
use crate::base::{Id, text};
use crate::domain::event::{Event, Kind};
use crate::domain::record::Record;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;

/// Of a tool's arguments, and of its result unless it is a command's output.
const SHOWN_CHARS: usize = 500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Line {
    /// The subagent's session, if it is not the job's own agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subagent: Option<Id>,
    pub kind: LineKind,
    /// From a model or a command, so it may hold anything.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum LineKind {
    Said,
    /// A command line.
    Command,
    /// A piece of a command's output. It need not end with a line.
    Output,
    /// Any other tool's name and arguments.
    Call,
    Result,
    Error,
    /// rice's own words: an exit code, an approval, a retry.
    Note,
}

/// Some output of a running command. It came before the session's event `seq`.
#[derive(Clone, Debug, Deserialize)]
pub struct Chunk {
    pub command: String,
    pub seq: u64,
    pub text: String,
}

pub struct Transcript {
    fold: Fold,
    job: Id,
    has_ended: bool,
    /// The commands whose output is shown as it comes, and so not again with their result.
    streamed: HashSet<String>,
}

impl Transcript {
    /// `fold` is from before the job began.
    pub fn new(fold: Fold, job: Id) -> Self {
        Self {
            fold,
            job,
            has_ended: false,
            streamed: HashSet::new(),
        }
    }

    pub fn cursor(&self) -> u64 {
        self.fold.cursor
    }

    /// The job has settled, and no later event can be its.
    pub fn is_complete(&self) -> bool {
        self.has_ended && self.fold.work_so_far(&self.job).is_none()
    }

    pub fn output(&mut self, chunk: Chunk) -> Option<Line> {
        let command = self
            .fold
            .jobs
            .get(&self.job)?
            .commands
            .iter()
            .find(|command| command.id == chunk.command)?;
        let subagent = command.subagent.clone();
        self.streamed.insert(chunk.command);
        Some(Line {
            subagent,
            kind: LineKind::Output,
            text: chunk.text,
        })
    }

    pub fn apply(&mut self, event: &Event) -> Option<Line> {
        let line = match &event.kind {
            Kind::Record(Record::Relayed { from, kind }) => self.line(Some(from), kind),
            kind => self.line(None, kind),
        };
        self.fold.apply(event);
        if let Some(progress) = self.fold.take_changes().get(&self.job) {
            self.has_ended = matches!(progress, Progress::Settled { .. });
        }
        line
    }

    fn line(&mut self, author: Author, kind: &Kind) -> Option<Line> {
        let job = self.fold.jobs.get(&self.job)?;
        let is_its = match kind {
            Kind::CommandSettled(ended) => job
                .commands
                .iter()
                .any(|command| command.id == ended.job_id),
            _ => self.fold.jobs_of(author).contains(&self.job),
        };
        let (kind, text) = is_its.then(|| self.describe(author, kind))??;
        let subagent = author.map(|from| from.session.clone());
        (!text.is_empty()).then_some(Line {
            subagent,
            kind,
            text,
        })
    }

    fn describe(&mut self, author: Author, kind: &Kind) -> Option<(LineKind, String)> {
        Some(match kind {
            Kind::Assistant { message, .. } => (LineKind::Said, message.content.text()),
            Kind::ToolCall(call) => match (call.name.as_str(), Arguments::of(call).command) {
                ("bash" | "pwsh", Some(command)) => (LineKind::Command, command),
                (name, _) => {
                    let arguments = text::head(&call.arguments, SHOWN_CHARS);
                    (LineKind::Call, format!("{name} {arguments}"))
                }
            },
            Kind::ToolResult(result) => {
                let open = self.fold.calls.get(&key(author, &result.call_id))?;
                let whole = result.content.text();
                let start = text::head(&whole, SHOWN_CHARS).to_owned();
                let is_running = |id: &String| {
                    self.fold.jobs[&self.job]
                        .commands
                        .iter()
                        .any(|command| command.id == *id)
                };
                match (open.call.name.as_str(), &open.command) {
                    _ if result.is_error => (LineKind::Error, start),
                    (_, Some(id)) if is_running(id) => {
                        (LineKind::Note, "it goes on in the background".into())
                    }
                    (_, Some(id)) if self.streamed.remove(id) => {
                        let code = open.exit_code.filter(|code| *code != 0)?;
                        (LineKind::Note, format!("exit code {code}"))
                    }
                    ("bash" | "pwsh", _) => (LineKind::Output, whole),
                    _ => (LineKind::Result, start),
                }
            }
            // A command in the foreground is told of with its result.
            Kind::CommandSettled(ended) if !self.fold.is_awaited(&ended.job_id) => {
                self.streamed.remove(&ended.job_id);
                let ending = match exit_code(ended) {
                    Some(code) => format!("exit code {code}"),
                    None => ended.status.clone(),
                };
                (
                    LineKind::Note,
                    format!("{ending}: {}", text::head(&ended.label, SHOWN_CHARS)),
                )
            }
            Kind::ApprovalAsked(asked) => (
                LineKind::Note,
                format!("{} needs an approval", asked.tool_name),
            ),
            Kind::ApprovalDecided { outcome, .. } => {
                let outcome = if outcome == "unavailable" {
                    "unanswered"
                } else {
                    outcome
                };
                (LineKind::Note, format!("approval: {outcome}"))
            }
            Kind::RetryScheduled(failure) => {
                let cause = text::head(&failure.message, SHOWN_CHARS);
                (
                    LineKind::Note,
                    format!("the model call failed, and will be retried: {cause}"),
                )
            }
            Kind::CompactionStarted => (LineKind::Note, "compacting the context".into()),
            Kind::Goal(change) => (LineKind::Note, format!("goal: {}", change.operation)),
            _ => return None,
        })
    }
}
