//! One tool call, from its request to its result.

use super::progress::Progress;
use super::{Answer, Visit};
use crate::tools::dispatch::Request;
use crate::tools::reply::Content;
use rmcp::model::*;
use rmcp::{Peer, RoleServer};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

pub async fn run_tool(
    visit: Arc<Visit>,
    request: Request,
    Open { ct, peer, progress }: Open,
) -> Answer<CallToolResponse> {
    let report = async {
        match &progress {
            Some(progress) => Box::pin(progress.report(&visit, &peer)).await,
            None => std::future::pending().await,
        }
    };
    let reply = tokio::select! {
        biased;
        reply = visit.ask(request, &ct) => reply,
        never = report => match never {},
    };
    Ok(tool_result(reply.into()).into())
}

pub fn tool_result(content: Content) -> CallToolResult {
    let Content {
        text,
        is_error,
        image,
        ..
    } = content;
    let image =
        image.map(|picture| ContentBlock::image(picture.data, picture.attachment.media_type));
    let content = image
        .into_iter()
        .chain([ContentBlock::text(text)])
        .collect();
    if is_error {
        CallToolResult::error(content)
    } else {
        CallToolResult::success(content)
    }
}

/// The little of a request's context that a call keeps while it waits.
pub struct Open {
    pub ct: CancellationToken,
    pub peer: Peer<RoleServer>,
    pub progress: Option<Box<Progress>>,
}
