//! Handing the messages of one POST to rmcp.

use super::answer::{Accepts, Answer};
use super::{Endpoint, SESSION_HEADER};
use crate::base::text;
use crate::domain::config::Toolset;
use crate::mcp::message::{Message, Read, Sent};
use crate::mcp::{Route, Visit};
use crate::service::Who;
use crate::service::clients::{Client, Conversation};
use actix_web::HttpRequest;
use actix_web::http::header;
use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::stream::{LocalBoxStream, Stream, StreamExt};
use http_body_util::Full;
use rmcp::ErrorData;
use rmcp::model::RequestId;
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
        let request = match self.convert(text, takes_progress) {
            Ok(request) => request,
            Err(error) => {
                return Answer::refusal(
                    ErrorData::invalid_request(error.to_string(), None),
                    head.id,
                );
            }
        };
        // A cancelled call gets no reply. Dropping its future ends its wait.
        let cancelled = async {
            match &call {
                Some(call) => call.cancelled.cancelled().await,
                None => std::future::pending().await,
            }
        };
        let answer = tokio::select! {
            biased;
            response = self.endpoint.protocol.handle(request) => Answer::of(response),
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

    /// actix-web and rmcp use different versions of the `http` crate. Only the headers that rmcp reads are carried over.
    fn convert(
        &self,
        body: Bytes,
        takes_progress: bool,
    ) -> http::Result<http::Request<Full<Bytes>>> {
        let visit = Visit {
            route: Route::Gateway(self.endpoint.gateway.clone(), self.who.clone()),
            toolset: self.toolset,
            conversation: self.client.conversation.clone(),
            subscribed: self.client.subscribed.clone(),
            own_share: None,
            takes_progress,
        };
        let accept = http::HeaderValue::from_static("application/json, text/event-stream");
        let mut inner = http::Request::post(http::Uri::from_static("/"))
            .header(http::header::ACCEPT, accept)
            .extension(Arc::new(visit));
        for (name, value) in self.request.headers() {
            let is_mcp = name.as_str().starts_with("mcp-") && name != SESSION_HEADER;
            if is_mcp || [header::HOST, header::CONTENT_TYPE, header::USER_AGENT].contains(name) {
                inner = inner.header(name.as_str(), value.as_bytes());
            }
        }
        inner.body(Full::new(body))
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
