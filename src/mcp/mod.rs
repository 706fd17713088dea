//! The MCP server, on rmcp. One handler serves HTTP and stdio; only the route to the gateway differs.

mod call;
mod defaults;
mod handler;
pub mod message;
mod progress;
pub mod single;
pub mod stdio;
mod tasks;
#[cfg(test)]
mod tests;

use crate::base::error::Error;
use crate::domain::config::Toolset;
use crate::service::clients::{Conversation, Share, Subscribed};
use crate::service::{Change, Who};
use crate::tools::dispatch::GatewayHandle;
use crate::tools::dispatch::Request;
use crate::tools::reply::Reply;
use crate::tools::{self, Effect, resources};
use call::tool_result;
use futures_util::future::BoxFuture;
use futures_util::{Stream, StreamExt, stream};
use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use tokio::sync::broadcast::{self, error::RecvError};
use tokio_util::sync::CancellationToken;

type Context = RequestContext<RoleServer>;
type Answer<T> = Result<T, ErrorData>;

/// The way from another process to the gateway.
pub trait Relay: Send + Sync {
    fn ask<'a>(
        &'a self,
        request: &'a Request,
        cancel: &'a CancellationToken,
    ) -> BoxFuture<'a, crate::base::error::Result<Reply>>;
}

pub enum Route {
    Gateway(GatewayHandle, Who),
    Relay(Arc<dyn Relay>),
}

/// Who is asking, and how.
pub struct Visit {
    pub route: Route,
    /// Overrides the setting.
    pub toolset: Option<Toolset>,
    pub conversation: Option<Arc<Conversation>>,
    /// The count of the client's subscriptions that no conversation in the server holds.
    pub subscribed: Subscribed,
    /// The part of that count which is `conversation`'s, where that is in another process.
    pub own_share: Option<Share>,
    /// The client can read messages that come before the result.
    pub takes_progress: bool,
    /// Over HTTP, this has the client's name and version in every revision of MCP.
    pub user_agent: Option<String>,
}

#[derive(Clone)]
pub struct Mcp {
    /// There is one over stdio, and one for each request over HTTP.
    pub visit: Arc<Visit>,
    pub changes: broadcast::Sender<Change>,
}

static TOOLS: LazyLock<HashMap<&str, Tool>> = LazyLock::new(|| {
    let define = |entry: &tools::Entry| {
        let schema = entry
            .input_schema()
            .as_object()
            .cloned()
            .unwrap_or_default();
        let hints = ToolAnnotations::new().read_only(entry.effect == Effect::Reads);
        let hints = if entry.effect == Effect::Reads {
            hints
        } else {
            hints.destructive(entry.effect == Effect::Writes)
        };
        (
            entry.name,
            Tool::new(entry.name, entry.about, schema).with_annotations(hints),
        )
    };
    tools::all(Toolset::Full).map(define).collect()
});

pub fn tool_list(toolset: Toolset) -> Vec<Tool> {
    tools::all(toolset)
        .map(|entry| TOOLS[entry.name].clone())
        .collect()
}

/// What a subscriber is told of the changes on `feed`. One that falls behind is told that everything has changed.
pub fn notifications(
    feed: broadcast::Receiver<Change>,
    conversation: Arc<Conversation>,
) -> impl Stream<Item = ServerNotification> + Send {
    let changes = stream::unfold(feed, async |mut feed| match feed.recv().await {
        Ok(change) => Some((Some(change), feed)),
        Err(RecvError::Lagged(_)) => Some((None, feed)),
        Err(RecvError::Closed) => None,
    });
    changes.flat_map(move |change| {
        let mut told: Vec<ServerNotification> = match change {
            Some(Change::Tools) => vec![ToolListChangedNotification::default().into()],
            Some(Change::List) | None => vec![ResourceListChangedNotification::default().into()],
            _ => Vec::new(),
        };
        let subscriptions = conversation.subscriptions.lock();
        let touched = subscriptions.iter().filter(|uri| {
            change
                .as_ref()
                .is_none_or(|change| resources::is_touched(uri, change))
        });
        told.extend(touched.map(|uri| {
            ResourceUpdatedNotification::new(ResourceUpdatedNotificationParam::new(uri)).into()
        }));
        stream::iter(told)
    })
}

impl Visit {
    async fn ask(&self, request: Request, cancel: &CancellationToken) -> Result<Reply, Error> {
        match &self.route {
            Route::Gateway(gateway, who) => {
                gateway.ask((who.clone(), request), cancel.clone()).await
            }
            Route::Relay(relay) => relay.ask(&request, cancel).await,
        }
    }
}
