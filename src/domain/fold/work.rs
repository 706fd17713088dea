//! What one job did: its text, its evidence and its usage. The store keeps this as JSON, so members may be added
//! with a default but never renamed.

use crate::base::text;
use crate::domain::event::{Model, Reason, Usage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const CALLS_KEPT: usize = 50;
const RESULTS_KEPT: usize = 20;
const EVIDENCE_KEPT: usize = 1_000;
const CHARS_KEPT: usize = 2_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pending,
    Running,
    Parked,
    Completed,
    Errored,
    Blocked,
    Cancelled,
    Interrupted,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Parked => "parked",
            Self::Completed => "completed",
            Self::Errored => "errored",
            Self::Blocked => "blocked",
            Self::Cancelled => "cancelled",
            Self::Interrupted => "interrupted",
        }
    }

    /// It will move on by itself.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }

    pub fn is_settled(self) -> bool {
        !self.is_active() && self != Self::Parked
    }

    /// How a turn's end settles its jobs, with the cause where it failed.
    pub fn of(reason: &Reason) -> (Self, Option<String>) {
        let shutdown = reason
            .reason
            .as_ref()
            .is_some_and(|cause| cause.kind == "disposed");
        match (reason.kind.as_str(), &reason.error) {
            ("completed", _) => (Self::Completed, None),
            ("blocked", _) => (
                Self::Blocked,
                Some("dsh refused to start the turn; is the session archived?".into()),
            ),
            ("interrupted", _) => Self::interrupted(),
            ("aborted", _) if shutdown => Self::interrupted(),
            ("aborted" | "canceled" | "cancelled", _) => (Self::Cancelled, None),
            (_, Some(error)) => {
                let status = error.status.map(|status| format!("HTTP {status}"));
                let codes: Vec<String> = error.code.iter().cloned().chain(status).collect();
                (
                    Self::Errored,
                    Some(format!(
                        "{} ({})",
                        text::head(&error.message, CHARS_KEPT),
                        codes.join(", ")
                    )),
                )
            }
            (kind, None) => (Self::Errored, Some(format!("the turn ended with {kind:?}"))),
        }
    }

    pub fn interrupted() -> (Self, Option<String>) {
        (
            Self::Interrupted,
            Some("dsh stopped before the job ended; it may be partly done".into()),
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    pub args: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Command {
    pub command: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Background {
    pub job_id: String,
    pub command: String,
    /// Its place in `commands`.
    #[serde(skip)]
    index: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Denied {
    pub tool: String,
    pub cause: String,
}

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
    pub usage: Usage,
    /// Every message of the model, with a blank line between.
    pub text: String,
    /// Where the last message starts in `text`.
    pub final_at: usize,
    pub error: Option<String>,
    pub tool_call_count: u64,
    pub tool_result_count: u64,
    pub tool_names: Vec<String>,
    pub tool_calls: Vec<Call>,
    pub tool_results: Vec<String>,
    pub files_changed: Vec<String>,
    pub commands: Vec<Command>,
    /// Commands that have started and not ended.
    pub background: Vec<Background>,
    pub denied: Vec<Denied>,
    /// Some evidence did not fit above.
    pub overflowed: bool,
}

fn keep<T>(list: &mut Vec<T>, item: T, overflowed: &mut bool) {
    if list.len() < EVIDENCE_KEPT {
        list.push(item);
    } else {
        *overflowed = true;
    }
}

impl Work {
    pub fn final_message(&self) -> &str {
        &self.text[self.final_at..]
    }

    pub(super) fn say(&mut self, message: &str, usage: Usage) {
        self.usage.input_tokens += usage.input_tokens;
        self.usage.output_tokens += usage.output_tokens;
        self.usage.cache_read_tokens += usage.cache_read_tokens;
        self.usage.total_tokens += usage.total_tokens;
        if message.is_empty() {
            return;
        }
        if !self.text.is_empty() {
            self.text.push_str("\n\n");
        }
        self.final_at = self.text.len();
        self.text.push_str(message);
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

    pub(super) fn ran(&mut self, command: &str, exit_code: Option<i64>) {
        let command = Command {
            command: text::head(command, CHARS_KEPT).to_owned(),
            exit_code,
        };
        keep(&mut self.commands, command, &mut self.overflowed);
    }

    pub(super) fn start_command(&mut self, job_id: &str, command: &str) {
        let shown = text::head(command, CHARS_KEPT).to_owned();
        self.background.push(Background {
            job_id: job_id.to_owned(),
            command: shown,
            index: self.commands.len(),
        });
        self.ran(command, None);
    }

    /// Returns whether the command was this job's.
    pub(super) fn end_command(&mut self, job_id: &str, exit_code: Option<i64>) -> bool {
        let Some(at) = self
            .background
            .iter()
            .position(|running| running.job_id == job_id)
        else {
            return false;
        };
        if let Some(command) = self.commands.get_mut(self.background.remove(at).index) {
            command.exit_code = exit_code;
        }
        true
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
