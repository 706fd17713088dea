//! dsh's session events, typed as far as rice reads them. Unknown types and shapes become [`Kind::Other`].

mod parse;

pub(super) use parse::parse;

use super::record::Record;
use crate::base::Id;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

#[derive(Clone, Debug)]
pub struct Event {
    pub seq: u64,
    pub time: i64,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Spliced(Splice),
    TurnStart {
        turn: u64,
    },
    TurnEnd {
        reason: Reason,
    },
    StepStart,
    StepEnd,
    User(Message),
    Assistant {
        message: Message,
        usage: Usage,
        /// The model reached its output limit.
        cut: bool,
    },
    /// A model call has failed, and dsh waits before it tries again.
    RetryScheduled(TurnError),
    RetryStarted,
    CompactionStarted,
    /// What the model's summary cost.
    Compacted(Usage),
    CompactionEnded,
    Goal(GoalChange),
    Record(Record),
    ToolCall(ToolCall),
    ToolResult(ToolResult),
    CommandStarted(Command),
    CommandSettled(Command),
    ApprovalAsked(Asked),
    ApprovalDecided {
        id: String,
        outcome: String,
    },
    Subagent(Subagent),
    Title(String),
    Preset(String),
    Permission(String),
    Sandbox(String),
    ApprovalPolicy(String),
    ModelSelected(Model),
    ModelUsed(Model),
    ContextWindow(u64),
    /// What came before was read from disk or inherited by a fork: none of it is still running.
    Resumed,
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    pub provider: String,
    pub model: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
    pub total_tokens: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens += more.input_tokens;
        self.output_tokens += more.output_tokens;
        self.cache_read_tokens += more.cache_read_tokens;
        self.cache_write_tokens += more.cache_write_tokens;
        self.total_tokens += more.total_tokens;
    }
}

/// An image in dsh's attachment store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    pub attachment_id: String,
    pub media_type: String,
    pub bytes: u64,
    pub width: u64,
    pub height: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Block {
    #[serde(rename = "type")]
    pub kind: String,
    pub text: String,
    attachment: Option<Box<RawValue>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Content(pub Vec<Block>);

impl Content {
    pub fn text(&self) -> String {
        let texts: Vec<&str> = self
            .0
            .iter()
            .filter(|block| block.kind == "text")
            .map(|block| &*block.text)
            .collect();
        texts.join("\n")
    }

    pub fn images(&self) -> Vec<Image> {
        let images = self.0.iter().filter(|block| block.kind == "image");
        images
            .filter_map(|block| serde_json::from_str(block.attachment.as_ref()?.get()).ok())
            .collect()
    }

    pub fn calls_tools(&self) -> bool {
        self.0.iter().any(|block| block.kind == "tool-call")
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Source {
    pub kind: String,
    /// The [`round_id`] of a prompt.
    pub rpc_id: Option<Id>,
    pub sender_session_id: Option<Id>,
    pub provider: Option<String>,
    pub model: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Message {
    pub id: Id,
    pub content: Content,
    pub source: Source,
}

/// A change to one of the two inbox lists. A removal without an `outcome` is a turn taking the messages.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Splice {
    pub target: String,
    pub start: usize,
    pub removed_count: usize,
    pub inserted: Vec<Message>,
    pub outcome: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Reason {
    pub kind: String,
    /// Why an aborted turn was aborted.
    pub reason: Option<Box<Reason>>,
    pub error: Option<TurnError>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct TurnError {
    pub message: String,
    pub code: Option<String>,
    pub status: Option<u16>,
}

/// A model's tool call, or one that its code made under the `ptc` preset.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    #[serde(alias = "subCallId")]
    pub call_id: String,
    pub name: String,
    /// JSON text.
    #[serde(deserialize_with = "json_text")]
    pub arguments: String,
}

fn json_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let raw = <&RawValue>::deserialize(deserializer)?.get();
    Ok(serde_json::from_str(raw).unwrap_or_else(|_| raw.to_owned()))
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    #[serde(rename = "toolCallId", alias = "subCallId")]
    pub call_id: String,
    #[serde(default)]
    pub content: Content,
    #[serde(default)]
    pub is_error: bool,
    #[serde(default)]
    pub meta: ResultMeta,
    pub error: Option<TurnError>,
}

impl ToolResult {
    /// The tool did not answer: dsh closed the call because its turn was cancelled, or died.
    pub fn is_cut_short(&self) -> bool {
        let code = self.error.as_ref().and_then(|error| error.code.as_deref());
        matches!(
            code,
            Some(
                "ABORTED" | "ABORTED_BEFORE_DISPATCH" | "TOOL_NOT_STARTED" | "TOOL_OUTCOME_UNKNOWN"
            )
        )
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct ResultMeta {
    pub path: Option<String>,
}

/// What dsh calls a job: a shell command or a workflow, in the foreground or not.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Command {
    pub job_id: String,
    pub kind: String,
    pub label: String,
    pub tool_call: Option<CallRef>,
    /// How it ended: `completed`, `failed` or `killed`.
    pub status: String,
    /// What ended it: `producer`, `kill`, or the `teardown` of its session.
    pub cause: String,
    pub detail: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct GoalChange {
    pub operation: String,
    pub goal: Goal,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Goal {
    pub blocked_reason: TurnError,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallRef {
    pub call_id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Asked {
    pub id: String,
    pub tool_name: String,
    pub call_id: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subagent {
    pub child_id: Id,
    #[serde(default)]
    pub child_created_at: i64,
    pub mode: Option<String>,
    pub label: Option<String>,
}

/// The id under which dsh gets a round of a job, counted from 0. A further round's ends in a space,
/// which no `requestId` does.
pub fn round_id(job: &Id, round: usize) -> Id {
    match round {
        0 => job.clone(),
        _ => format!("{job}#{round} ").into(),
    }
}

/// The job in a [`round_id`].
pub fn job_of(round: &Id) -> Id {
    match round.strip_suffix(' ').and_then(|id| id.rsplit_once('#')) {
        Some((job, _)) => job.into(),
        None => round.clone(),
    }
}
