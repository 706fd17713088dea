//! `rice stdio`. It is an MCP server in its own right, and sends on only what needs the running one. So it can start
//! before dsh does, and a restart of dsh costs only the calls in flight.

use crate::domain::config::Toolset;
use crate::local::Link;
use crate::mcp::{self, Mcp, Route, Visit};
use crate::service::Change;
use crate::service::clients::Conversation;
use anyhow::Result;
use futures_util::StreamExt;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use std::sync::Arc;
use std::time::Duration;

const RECONNECT_EVERY: Duration = Duration::from_secs(1);

pub async fn run(link: Link, toolset: Option<Toolset>) -> Result<()> {
    let link = Arc::new(link);
    let conversation = Arc::new(Conversation::default());
    let mut told = Box::pin(mcp::notifications(
        link.changes.subscribe(),
        conversation.clone(),
    ));
    let visit = Visit {
        route: Route::Relay(link.clone()),
        toolset,
        conversation: Some(conversation),
        subscribed: link.subscribed.clone(),
        own_share: Some(link.subscribed.share()),
        takes_progress: true,
        user_agent: None,
    };
    let handler = Mcp {
        visit: Arc::new(visit),
        changes: link.changes.clone(),
    };

    // rmcp lets open calls run on for seconds after its input ends, and a parked call must not outlive its caller.
    let (input, output) = crate::base::stdio::streams();
    let (transport, writer) = mcp::stdio::Transport::new(input, output, link.hangup.clone());
    // A client that has gone cannot be written to, and that is no failure of ours.
    let written = async { writer.await.map(|_written| ()) };
    let running = match handler.serve(transport).await {
        Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(written.await?),
        Err(refusal) => {
            written.await?;
            return Err(refusal.into());
        }
        Ok(running) => running,
    };

    // A client of 2026-07-28 is told of changes only through `subscriptions/listen`.
    let peer = running.peer().clone();
    let has_session = peer
        .peer_info()
        .is_some_and(|client| client.protocol_version < rmcp::model::ProtocolVersion::V_2026_07_28);
    tokio::spawn(async move {
        while let Some(notification) = told.next().await {
            if has_session {
                let _ = peer.send_notification(notification).await;
            }
        }
    });
    // Keeps the changes coming after a restart, even if the client calls nothing.
    tokio::spawn(async move {
        let mut known = link.connected().await.ok();
        loop {
            tokio::time::sleep(RECONNECT_EVERY).await;
            if known.as_ref().is_some_and(|server| !server.is_closed()) {
                continue;
            }
            known = link.connected().await.ok();
            // What the client listed while the server was away may not be what the server has.
            for change in [Change::Tools, Change::Settings, Change::List]
                .into_iter()
                .filter(|_| known.is_some())
            {
                let _ = link.changes.send(change);
            }
        }
    });
    running.waiting().await?;
    Ok(written.await?)
}
