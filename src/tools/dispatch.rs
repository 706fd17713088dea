//! What a caller can ask for, and the way from each request to what serves it.

use super::logs;
use super::operator::{self, OperatorRequest};
use super::overflow::Overflow;
use super::reply::Reply;
use super::watch::{self, Watched};
use super::{resources, task};
use crate::base::error::Result;
use crate::domain::config::Toolset;
use crate::service::{Call, Service, Who, gateway};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::rc::Rc;
use std::time::Instant;
use tokio_util::sync::CancellationToken;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Tool {
        name: String,
        args: Map<String, Value>,
    },
    /// The same, from a client that is offered `toolset`, or else that of the settings.
    McpTool {
        name: String,
        args: Map<String, Value>,
        toolset: Option<Toolset>,
        /// How long the client lets a call wait, where that is known.
        patience_ms: Option<u64>,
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
    Doing(Watched),
    /// What dsh lacks to confine sessions. It is not in the status, which never waits for dsh.
    Confinement,
    /// The job with this `requestId`, as an MCP task.
    Task(String),
    /// Archives the sessions that callers have not used since `before`.
    Prune {
        before: i64,
        dry_run: bool,
    },
    #[serde(skip)]
    Log(logs::Wanted, logs::Sink),
    /// It cannot come over the local link.
    #[serde(skip)]
    Operator(Box<OperatorRequest>),
}

/// How the interfaces reach the gateway.
pub type GatewayHandle = gateway::GatewayHandle<Dispatcher>;

pub struct Dispatcher {
    service: Rc<Service>,
    overflow: Overflow,
}

impl gateway::Dispatcher for Dispatcher {
    type Request = (Who, Request);
    type Reply = Reply;

    async fn dispatch(
        &self,
        (who, request): (Who, Request),
        cancel: CancellationToken,
    ) -> Result<Reply> {
        self.service.count_use();
        let call = Call::begin(self.service.clone(), who, cancel).await?;
        self.serve(&call, request).await
    }
}

impl Dispatcher {
    pub fn new(service: Rc<Service>) -> Self {
        let overflow = Overflow::default();
        Self { service, overflow }
    }

    async fn run(
        &self,
        call: &Call,
        name: &str,
        args: Map<String, Value>,
        toolset: Toolset,
    ) -> Result<Reply> {
        let started = Instant::now();
        let (action, outcome) = match super::find(name) {
            Ok(tool) => (
                tool.name,
                tool.run(call, &self.overflow, toolset, args).await,
            ),
            Err(unknown) => ("unknown", Err(unknown)),
        };
        call.record(action, outcome.as_ref().err(), started.elapsed());
        outcome.map(Reply::Content)
    }

    /// Serves one request from start to end, and records it.
    async fn serve(&self, call: &Call, request: Request) -> Result<Reply> {
        let started = Instant::now();
        let (action, outcome) = match request {
            Request::Tool { name, args } => {
                let toolset = if call.is_native() {
                    call.config().self_toolset
                } else {
                    Toolset::Full
                };
                return self.run(call, &name, args, toolset).await;
            }
            Request::McpTool {
                name,
                mut args,
                toolset,
                patience_ms,
            } => {
                super::unsaid::lengthen_wait(&name, &mut args, patience_ms, &call.config());
                let toolset = toolset.unwrap_or(call.config().toolset);
                return self.run(call, &name, args, toolset).await;
            }
            Request::Confinement => {
                return Box::pin(call.confinement_gaps()).await.map(Reply::Missing);
            }
            Request::Doing(watched) => {
                return Ok(Reply::Doing(Box::pin(watch::doing(call, watched)).await));
            }
            Request::Log(wanted, sink) => {
                let read = Box::pin(logs::serve(call, wanted, sink)).await;
                ("logs", read.map(|()| Reply::Ended))
            }
            Request::Task(id) => {
                let task = Box::pin(task::read(call, &id)).await;
                ("tasks/get", task.map(|task| Reply::Task(Box::new(task))))
            }
            Request::Prune { before, dry_run } => {
                let pruned = Box::pin(call.prune(before, dry_run)).await;
                ("prune", pruned.map(Reply::Pruned))
            }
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
            Request::Operator(request) if request.changes_something() => {
                let action = (&*request).into();
                (action, Box::pin(operator::serve(call, *request)).await)
            }
            Request::Operator(request) => return Box::pin(operator::serve(call, *request)).await,
            Request::Toolset => return Ok(Reply::Toolset(call.config().toolset)),
        };
        call.record(action, outcome.as_ref().err(), started.elapsed());
        outcome
    }
}
