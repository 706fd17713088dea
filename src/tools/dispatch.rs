//! What a caller can ask for, and the way from each request to what serves it.

use super::overflow::Overflow;
use super::reply::Reply;
use super::resources;
use crate::base::error::Result;
use crate::service::Call;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::time::Instant;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Tool {
        name: String,
        args: Map<String, Value>,
    },
    ListResources {
        cursor: Option<String>,
    },
    ReadResource {
        uri: String,
    },
    /// Values for a variable of a resource template.
    Complete {
        variable: String,
        prefix: String,
    },
    /// The toolset that the settings choose for MCP clients.
    Toolset,
}

#[derive(Default)]
pub struct Dispatcher {
    overflow: Overflow,
}

impl Dispatcher {
    /// Serves one request from start to end, and records it.
    pub async fn serve(&self, call: &Call, request: Request) -> Result<Reply> {
        let started = Instant::now();
        let (action, outcome) = match request {
            Request::Tool { name, args } => match super::find(&name) {
                Ok(tool) => {
                    let ran = tool.run(call, &self.overflow, args).await;
                    (tool.name, ran.map(Reply::Content))
                }
                Err(unknown) => ("unknown", Err(unknown)),
            },
            Request::ReadResource { uri } => {
                let read = Box::pin(resources::read(call, &uri)).await;
                ("resources/read", read.map(Reply::Content))
            }
            Request::ListResources { cursor } => {
                let listed = Box::pin(resources::list(call, cursor)).await;
                ("resources/list", listed.map(Reply::Resources))
            }
            Request::Complete { variable, prefix } => {
                let values = Box::pin(resources::complete(call, &variable, &prefix)).await;
                ("completion", values.map(Reply::Completions))
            }
            Request::Toolset => return Ok(Reply::Toolset(call.config().toolset)),
        };
        call.record(action, outcome.as_ref().err(), started.elapsed());
        outcome
    }
}
