//! The items of a job's evidence.

use super::CHARS_KEPT;
use crate::base::text;
use crate::domain::event;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    pub args: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Command {
    pub command: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub killed: bool,
}

impl Command {
    pub fn has_failed(&self) -> bool {
        self.killed || self.exit_code.is_some_and(|code| code != 0)
    }
}

/// Something that went on after the tool call that started it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Background {
    pub job_id: String,
    /// A command line, a workflow's name or a schedule's prompt.
    pub command: String,
    #[serde(default, skip_serializing_if = "BackgroundKind::is_command")]
    pub kind: BackgroundKind,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub killed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BackgroundKind {
    #[default]
    Command,
    Workflow,
    Schedule,
}

impl Background {
    pub fn killed(command: &event::Command) -> Self {
        Self {
            job_id: command.job_id.clone(),
            command: text::head(&command.label, CHARS_KEPT).to_owned(),
            kind: match command.kind.as_str() {
                "workflow" => BackgroundKind::Workflow,
                _ => BackgroundKind::Command,
            },
            killed: true,
        }
    }
}

impl BackgroundKind {
    fn is_command(&self) -> bool {
        *self == Self::Command
    }
}

/// Tool calls that failed, or that the sandbox refused. Those in `denied` are not among them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolErrors {
    pub count: u64,
    pub last: ToolError,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolError {
    pub tool: String,
    pub error: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Denied {
    pub tool: String,
    pub cause: String,
}
