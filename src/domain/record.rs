//! The events that the shim adds to a session's log, for what dsh does not log there itself. With them, one log
//! tells all about a job, so that a fold which reads it later agrees with the one that followed it live.

use super::event::{self, Kind};
use crate::base::Id;
use serde::Deserialize;
use serde_json::value::RawValue;

const PREFIX: &str = "plugin:rice/";

#[derive(Clone, Debug)]
pub enum Record {
    /// An event of a subagent, shortened.
    Relayed {
        from: Descendant,
        kind: Box<Kind>,
    },
    Stopping(Stopping),
    Stopped(Stopped),
    /// A slow command has held its job for as long as it may.
    Overdue {
        command: String,
    },
    /// A question got no answer.
    Denied {
        call_id: Option<String>,
        cause: String,
    },
    /// The session has handed a job to another.
    Delegated {
        request: Id,
        /// The session's own subagent that did it, or whose descendant did.
        child: Option<Id>,
    },
}

/// A subagent, at any depth.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Descendant {
    /// The session's own subagent: this one, or its ancestor.
    pub child: Id,
    pub session: Id,
}

/// rice has begun to stop a job's work, or without `request_id` all work.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stopping {
    pub request_id: Option<Id>,
    /// The turn that is cancelled for one job. The shim sets the other jobs' work going again after it.
    pub turn: Option<u64>,
}

/// The part of a stop that leaves no event of dsh's own.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Stopped {
    pub subagents: Vec<Id>,
    pub schedules: Vec<String>,
    pub goal: bool,
    pub shell: bool,
}

#[derive(Deserialize)]
struct Relayed<'a> {
    from: Descendant,
    #[serde(rename = "type")]
    name: String,
    #[serde(borrow)]
    data: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Small {
    job_id: String,
    call_id: Option<String>,
    cause: String,
    request_id: Id,
    child: Option<Id>,
}

impl Record {
    /// `None` for any other type of event.
    pub(super) fn parse(name: &str, data: &str) -> serde_json::Result<Option<Self>> {
        let small = || serde_json::from_str::<Small>(data);
        Ok(Some(match name.strip_prefix(PREFIX) {
            Some("subagent") => {
                let relayed: Relayed = serde_json::from_str(data)?;
                Self::Relayed {
                    from: relayed.from,
                    kind: Box::new(event::parse(&relayed.name, relayed.data.get())?),
                }
            }
            Some("stopping") => Self::Stopping(serde_json::from_str(data)?),
            Some("stopped") => Self::Stopped(serde_json::from_str(data)?),
            Some("overdue") => Self::Overdue {
                command: small()?.job_id,
            },
            Some("denied") => {
                let Small { call_id, cause, .. } = small()?;
                Self::Denied { call_id, cause }
            }
            Some("delegated") => {
                let Small {
                    request_id, child, ..
                } = small()?;
                Self::Delegated {
                    request: request_id,
                    child,
                }
            }
            _ => return Ok(None),
        }))
    }
}
