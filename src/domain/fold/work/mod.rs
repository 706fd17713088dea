//! What one job did: its text, its evidence and its usage. The store keeps this as JSON, so members may be added
//! with a default but never renamed.

mod items;
mod status;

pub use items::{Background, BackgroundKind, Call, Command, Denied, ToolError, ToolErrors};
pub use status::{Problem, Status};

use crate::base::{Id, text};
use crate::domain::event::{Model, Usage};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub(super) const CALLS_KEPT: usize = 50;
pub(super) const RESULTS_KEPT: usize = 20;
const EVIDENCE_KEPT: usize = 1_000;
const CHARS_KEPT: usize = 2_000;
const ERROR_CHARS: usize = 300;

/// The cause of a denial that nobody chose.
pub(super) const UNANSWERED: &str = "unanswered";
/// The tool with which an agent hands in its result. What it said on the way there is still its answer.
pub const REPORT_TOOL: &str = "rice_report";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Work {
    /// The turn that took the job.
    pub turn: Option<u64>,
    /// Grows each time a settled job gains something from its background commands.
    pub revision: u32,
    pub model: Option<Model>,
    pub preset: Option<String>,
    pub started_at: i64,
    pub ended_at: i64,
    /// With its subagents'. A step that jobs share counts for the first of them.
    pub usage: Usage,
    /// Replies of the model, counted as `usage` is.
    pub steps: u64,
    /// Every message of the model, with a blank line between.
    pub text: Arc<String>,
    /// How many bytes came before `text`. The store keeps the start of a long one apart.
    pub text_start: usize,
    /// Where the answer starts in `text`: after the last tool call.
    pub final_at: usize,
    /// The answer stops at the model's output limit.
    pub cut: bool,
    pub error: Option<String>,
    /// Read it with [`Work::problems`].
    pub problems: Vec<Problem>,
    pub tool_errors: Option<ToolErrors>,
    /// The `output` that it last handed in, as it was given, until that has been judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported: Option<String>,
    /// Its valid output, as JSON text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// The reason that it gave for giving up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gave_up: Option<String>,
    /// The jobs that it handed to other sessions.
    pub delegated: Vec<Id>,
    pub tool_call_count: u64,
    pub tool_result_count: u64,
    pub tool_names: Vec<String>,
    pub tool_calls: Vec<Call>,
    pub tool_results: Vec<String>,
    pub files_changed: Vec<String>,
    pub commands: Vec<Command>,
    /// What still goes on, and what was killed before its end.
    pub background: Vec<Background>,
    pub denied: Vec<Denied>,
    /// Some evidence did not fit above.
    pub overflowed: bool,
}

pub(super) fn keep<T>(list: &mut Vec<T>, item: T, overflowed: &mut bool) {
    if list.len() < EVIDENCE_KEPT {
        list.push(item);
    } else {
        *overflowed = true;
    }
}

impl Work {
    /// All that the agent said after its last tool call.
    pub fn final_message(&self) -> &str {
        &self.text[self.final_at..]
    }

    /// The same work, without the first `bytes` of its text.
    pub fn without_start(&self, bytes: usize) -> Self {
        Self {
            text: Arc::new(self.text[bytes..].to_owned()),
            text_start: self.text_start + bytes,
            final_at: self.final_at.saturating_sub(bytes),
            ..self.clone()
        }
    }

    pub fn problems(&self) -> Vec<Problem> {
        let unanswered = self.denied.iter().any(|denied| denied.cause == UNANSWERED);
        let mut problems = self.problems.clone();
        // A result that was stored before steps and problems were counted has only the denial.
        if unanswered && self.steps == 0 && !problems.contains(&Problem::Unanswered) {
            problems.insert(0, Problem::Unanswered);
        }
        problems
    }

    pub fn add_problem(&mut self, problem: Problem) {
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    pub fn is_ok(&self, status: Status) -> bool {
        status == Status::Completed && self.problems().is_empty()
    }

    /// `None` if dsh stopped during the job, since no log says when.
    pub fn duration_ms(&self, status: Status, now: i64) -> Option<i64> {
        match status {
            Status::Interrupted => None,
            _ if self.turn.is_none() => Some(0),
            _ if status.is_settled() => Some((self.ended_at - self.started_at).max(0)),
            _ => Some((now - self.started_at).max(0)),
        }
    }

    pub fn still_running(&self) -> impl Iterator<Item = &Background> {
        self.background.iter().filter(|item| !item.killed)
    }

    pub(super) fn say(&mut self, message: &str) {
        if message.is_empty() {
            return;
        }
        let starts_answer = self.final_message().is_empty();
        if !self.text.is_empty() {
            Arc::make_mut(&mut self.text).push_str("\n\n");
        }
        if starts_answer {
            self.final_at = self.text.len();
        }
        Arc::make_mut(&mut self.text).push_str(message);
    }

    /// What the agent said before it called `tool` is not its answer.
    pub(super) fn go_on(&mut self, tool: &str) {
        if tool != REPORT_TOOL {
            self.final_at = self.text.len();
        }
    }

    pub(super) fn call(&mut self, name: &str, arguments: &str) {
        self.tool_call_count += 1;
        if !self.tool_names.iter().any(|known| known == name) {
            keep(&mut self.tool_names, name.to_owned(), &mut self.overflowed);
        }
        if self.tool_calls.len() < CALLS_KEPT {
            self.tool_calls.push(Call {
                name: name.to_owned(),
                args: text::head(arguments, CHARS_KEPT).to_owned(),
            });
        }
    }

    pub(super) fn result(&mut self, output: &str) {
        self.tool_result_count += 1;
        if self.tool_results.len() < RESULTS_KEPT {
            self.tool_results
                .push(text::head(output, CHARS_KEPT).to_owned());
        }
    }

    pub(super) fn change_file(&mut self, path: &str) {
        if !self.files_changed.iter().any(|known| known == path) {
            keep(
                &mut self.files_changed,
                path.to_owned(),
                &mut self.overflowed,
            );
        }
    }

    pub(super) fn fail_tool(&mut self, tool: &str, error: &str) {
        self.tool_errors = Some(ToolErrors {
            count: self.tool_errors.as_ref().map_or(0, |errors| errors.count) + 1,
            last: ToolError {
                tool: tool.to_owned(),
                error: text::head(error, ERROR_CHARS).to_owned(),
            },
        });
    }

    pub(super) fn ran(&mut self, command: &str, exit_code: Option<i64>) {
        let command = Command {
            command: text::head(command, CHARS_KEPT).to_owned(),
            exit_code,
            killed: false,
        };
        keep(&mut self.commands, command, &mut self.overflowed);
    }

    pub(super) fn leave_running(&mut self, kind: BackgroundKind, id: &str, command: &str) {
        let item = Background {
            job_id: id.to_owned(),
            command: text::head(command, CHARS_KEPT).to_owned(),
            kind,
            killed: false,
        };
        keep(&mut self.background, item, &mut self.overflowed);
    }

    /// Returns whether it was running.
    pub(super) fn end_background(&mut self, id: &str, killed: bool) -> bool {
        let is_it = |item: &Background| item.job_id == id && !item.killed;
        let Some(at) = self.background.iter().position(is_it) else {
            return false;
        };
        if killed {
            self.background[at].killed = true;
        } else {
            self.background.remove(at);
        }
        true
    }

    pub(super) fn delegate(&mut self, request: &Id) {
        if !self.delegated.contains(request) {
            keep(&mut self.delegated, request.clone(), &mut self.overflowed);
        }
    }

    pub(super) fn deny(&mut self, tool: &str, cause: &str) {
        keep(
            &mut self.denied,
            Denied {
                tool: tool.to_owned(),
                cause: cause.to_owned(),
            },
            &mut self.overflowed,
        );
    }
}
