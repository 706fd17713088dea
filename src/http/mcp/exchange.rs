//! Handing the messages of one POST to rmcp.

use super::answer::{Accepts, Answer, Statuses};
use super::{Endpoint, headers};
use crate::base::text;
use crate::domain::config::Toolset;
use crate::http::guard::header_text;
use crate::mcp::message::{self, Head, Message, Read, Sent};
use crate::mcp::{Mcp, Route, Visit};
use crate::service::Who;
use crate::service::clients::{Client, Conversation};
use actix_web::HttpRequest;
use actix_web::http::header;
use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::stream::{LocalBoxStream, Stream, StreamExt};
use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, RequestId};
use std::rc::Rc;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

pub struct Exchange {
    pub endpoint: Rc<Endpoint>,
    pub request: HttpRequest,
    pub who: Who,
    pub toolset: Option<Toolset>,
    pub client: Client,
}

/// A call that its MCP session can cancel, for as long as this lives.
struct OpenCall {
    conversation: Arc<Conversation>,
    id: String,
    cancelled: CancellationToken,
}

impl OpenCall {
    fn new(conversation: &Arc<Conversation>, id: &RequestId) -> Self {
        let id = text::json(id);
        let cancelled = CancellationToken::new();
        conversation
            .open_calls
            .lock()
            .insert(id.clone(), cancelled.clone());
        Self {
            conversation: conversation.clone(),
            id,
            cancelled,
        }
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.conversation.open_calls.lock().remove(&self.id);
    }
}

impl Exchange {
    pub async fn answer(self, sent: Sent, accepts: Accepts) -> Answer {
        let answer = match sent {
            Sent::One(read) => self.one(read, accepts.events).await,
            Sent::Batch(all) => {
                let each = all.into_iter().map(|read| self.one(read, false));
                Answer::list(Box::pin(join_all(each)).await)
            }
        };
        self.endpoint
            .service
            .clients()
            .save_if_changed(&self.client)
            .await;
        match answer {
            // A client with a stream open counts as connected.
            Answer::Events(events) => Answer::Events(holding(self.client, events)),
            whole => whole,
        }
    }

    async fn one(&self, read: Read, takes_progress: bool) -> Answer {
        let Message { head, text } = match read {
            Ok(message) => message,
            Err(refused) => return Answer::refusal(refused.error, refused.id),
        };
        let conversation = self.client.conversation.as_ref();
        if let Some((conversation, id)) = conversation.zip(head.cancels.as_ref()) {
            conversation.cancel(Some(&text::json(id)));
        }
        let call = conversation
            .zip(head.id.as_ref())
            .filter(|_| head.is("tools/call"));
        let call = call.map(|(conversation, id)| OpenCall::new(conversation, id));
        let served = match self.serve(head, &text, takes_progress) {
            Ok(served) => served,
            Err(answer) => return answer,
        };
        drop(text);
        // A cancelled call gets no reply. Dropping its future ends its wait.
        let cancelled = async {
            match &call {
                Some(call) => call.cancelled.cancelled().await,
                None => std::future::pending().await,
            }
        };
        let answer = tokio::select! {
            biased;
            answer = served => answer,
            () = cancelled => Answer::Nothing,
        };
        match (answer, call) {
            (Answer::Events(events), Some(call)) => {
                let cancelled = call.cancelled.clone().cancelled_owned();
                Answer::Events(holding(call, events.take_until(cancelled)))
            }
            (answer, _) => answer,
        }
    }

    /// Starts on a request. The error is the answer to any other message, or to one that is refused.
    fn serve(
        &self,
        head: Head,
        text: &[u8],
        takes_progress: bool,
    ) -> Result<impl Future<Output = Answer> + use<>, Answer> {
        let refuse = |error| Answer::refusal(error, head.id.clone());
        let message =
            serde_json::from_slice(text).map_err(|cause| refuse(message::unreadable(cause)))?;
        let Some(method) = &head.method else {
            return Err(refuse(ErrorData::invalid_request(
                "rice asks nothing, so it takes no response",
                None,
            )));
        };
        let revision = headers::check(self.request.headers(), method, &message).map_err(refuse)?;
        let ClientJsonRpcMessage::Request(request) = message else {
            return Err(Answer::Nothing);
        };
        let statuses = Statuses::of(&request.request);
        let visit = Visit {
            route: Route::Gateway(self.endpoint.gateway.clone(), self.who.clone()),
            toolset: self.toolset,
            conversation: self.client.conversation.clone(),
            subscribed: self.client.subscribed.clone(),
            own_share: None,
            takes_progress,
            user_agent: header_text(&self.request, header::USER_AGENT).map(Into::into),
        };
        let handler = Mcp {
            visit: Arc::new(visit),
            changes: self.endpoint.service.changes().feed.clone(),
        };
        let messages = self.endpoint.peers.serve(handler, revision, request);
        Ok(Answer::of(messages, statuses))
    }
}

/// `events`, which keep `held` until they are dropped.
fn holding(
    held: impl Sized + 'static,
    events: impl Stream<Item = Bytes> + 'static,
) -> LocalBoxStream<'static, Bytes> {
    let hold = move |event| {
        let _held = &held;
        event
    };
    events.map(hold).boxed_local()
}
