//! Reading an event from the JSON that the shim sends.

use super::{Event, Kind, Message, Model, Reason, ResultMeta, ToolResult, TurnError, Usage};
use crate::domain::record::Record;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// The members of the events that carry only a few.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Small {
    turn: u64,
    id: String,
    outcome: String,
    #[serde(
        alias = "title",
        alias = "agentPreset",
        alias = "preset",
        alias = "mode",
        alias = "policy"
    )]
    value: String,
    context_window: u64,
}

#[derive(Deserialize)]
struct LoggedResult {
    message: ToolResult,
    meta: Option<ResultMeta>,
    error: Option<TurnError>,
}

#[derive(Deserialize)]
struct Reply {
    #[serde(default)]
    message: Message,
    usage: Option<Usage>,
    finish: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Retry {
    failure: TurnError,
}

pub fn parse(name: &str, data: &str) -> serde_json::Result<Kind> {
    use serde_json::from_str;
    #[derive(Deserialize)]
    struct Wrapped<M> {
        #[serde(alias = "reason", alias = "config")]
        message: M,
    }
    let small = || from_str::<Small>(data);
    Ok(match name {
        "agent/inbox/spliced" => Kind::Spliced(from_str(data)?),
        "turn/start" => Kind::TurnStart {
            turn: small()?.turn,
        },
        // A turn must end whatever its reason looks like, or its job would run for ever.
        "turn/end" => Kind::TurnEnd {
            reason: from_str::<Wrapped<Reason>>(data)
                .map(|end| end.message)
                .unwrap_or_default(),
        },
        "step/start" => Kind::StepStart,
        "step/end" => Kind::StepEnd,
        "user/message" => Kind::User(from_str(data)?),
        "assistant/message" => {
            let reply: Reply = from_str(data)?;
            Kind::Assistant {
                message: reply.message,
                usage: reply.usage.unwrap_or_default(),
                cut: reply.finish.as_deref() == Some("max-tokens"),
            }
        }
        "llm/retry" => Kind::RetryScheduled(from_str::<Retry>(data)?.failure),
        "llm/retry-started" => Kind::RetryStarted,
        "compaction/start" => Kind::CompactionStarted,
        "compaction/summary" => Kind::Compacted(from_str::<Reply>(data)?.usage.unwrap_or_default()),
        "compaction/end" => Kind::CompactionEnded,
        "goal/change" => Kind::Goal(from_str(data)?),
        "tool/call" | "tool/ptc-dispatch-start" => Kind::ToolCall(from_str(data)?),
        "tool/ptc-dispatch" => Kind::ToolResult(from_str(data)?),
        "tool/result" => {
            let logged: LoggedResult = from_str(data)?;
            Kind::ToolResult(ToolResult {
                meta: logged.meta.unwrap_or_default(),
                error: logged.error,
                ..logged.message
            })
        }
        "job/registered" => Kind::CommandStarted(from_str(data)?),
        "job/settled" => Kind::CommandSettled(from_str(data)?),
        "approval/asked" => Kind::ApprovalAsked(from_str(data)?),
        "approval/decided" => {
            small().map(|Small { id, outcome, .. }| Kind::ApprovalDecided { id, outcome })?
        }
        "subagent/catalog" => Kind::Subagent(from_str(data)?),
        "session/title" => Kind::Title(small()?.value),
        "agent-preset/selected" => Kind::Preset(small()?.value),
        "permission/preset" => Kind::Permission(small()?.value),
        "sandbox/mode" => Kind::Sandbox(small()?.value),
        "approval/policy" => Kind::ApprovalPolicy(small()?.value),
        "model/selection" => Kind::ModelSelected(from_str(data)?),
        "request/header" => Kind::ModelUsed(from_str::<Wrapped<Model>>(data)?.message),
        "request/context" => Kind::ContextWindow(small()?.context_window),
        "session/end-seed" => Kind::Resumed,
        _ => Record::parse(name, data)?.map_or(Kind::Other, Kind::Record),
    })
}

impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Wire<'a> {
            seq: u64,
            time: i64,
            #[serde(rename = "type")]
            name: std::borrow::Cow<'a, str>,
            #[serde(borrow)]
            data: Option<&'a RawValue>,
        }
        let Wire {
            seq,
            time,
            name,
            data,
        } = Wire::deserialize(deserializer)?;
        let kind = parse(&name, data.map_or("{}", RawValue::get)).unwrap_or_else(|error| {
            tracing::warn!(%name, seq, kind = ?error.classify(), "event has an unexpected shape");
            Kind::Other
        });
        Ok(Self { seq, time, kind })
    }
}
