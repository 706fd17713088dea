//! The entries that a session's history shows. Each comes from one event alone.

use crate::domain::event::{Event, Image, Kind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    User,
    Assistant,
    ToolCall,
    ToolResult,
    TurnEnd,
}

impl Role {
    /// In the order of their numbers in the history cache.
    pub const ALL: [Self; 5] = [
        Self::User,
        Self::Assistant,
        Self::ToolCall,
        Self::ToolResult,
        Self::TurnEnd,
    ];
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// The event's `seq`.
    pub index: u64,
    pub role: Role,
    /// The tool of a call, or the kind of a turn's end.
    pub name: String,
    /// The message, or a call's arguments.
    pub text: String,
    pub images: Vec<Image>,
}

impl Entry {
    pub fn of(event: Event) -> Option<Self> {
        let (role, content) = match event.kind {
            Kind::User(message) if message.source.kind == "user" => (Role::User, message.content),
            Kind::Assistant { message, .. } => (Role::Assistant, message.content),
            Kind::ToolResult(result) => (Role::ToolResult, result.content),
            Kind::ToolCall(call) => {
                return Some(Self::named(
                    event.seq,
                    Role::ToolCall,
                    call.name,
                    call.arguments,
                ));
            }
            Kind::TurnEnd { reason } => {
                return Some(Self::named(
                    event.seq,
                    Role::TurnEnd,
                    reason.kind,
                    String::new(),
                ));
            }
            _ => return None,
        };
        let entry = Self {
            index: event.seq,
            role,
            name: String::new(),
            text: content.text(),
            images: content.images(),
        };
        (role != Role::Assistant || !entry.text.is_empty()).then_some(entry)
    }

    fn named(index: u64, role: Role, name: String, text: String) -> Self {
        Self {
            index,
            role,
            name,
            text,
            images: Vec::new(),
        }
    }
}
