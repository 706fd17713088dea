//! Serving a request that comes by itself, as each does over HTTP. It is handed straight to rmcp's dispatch. rmcp's
//! own HTTP transport would start a service loop for it, which costs as much as all the rest of a read.

use super::Mcp;
use futures_util::future::{self, FutureExt};
use futures_util::stream::{self, Stream};
use rmcp::model::*;
use rmcp::service::{RequestContext, RunningService, serve_directly};
use rmcp::transport::Transport;
use rmcp::{Peer, RoleServer, Service};
use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::task::Poll;
use tokio::sync::mpsc;

/// Whom the requests of each revision are taken to come from, when nothing is sent before their result. rmcp asks
/// such a peer only for its revision.
#[derive(Default)]
pub struct Peers(RefCell<HashMap<ProtocolVersion, Peer<RoleServer>>>);

/// Takes what a request's handler sends before its result. Nothing comes the other way.
struct Outbox(mpsc::Sender<ServerJsonRpcMessage>);

impl Transport<RoleServer> for Outbox {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let outbox = self.0.clone();
        async move {
            outbox
                .send(message)
                .await
                .map_err(|_| io::ErrorKind::BrokenPipe.into())
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        future::pending().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A peer of a request's own, and what is sent to it.
struct Line {
    service: RunningService<RoleServer, Mcp>,
    sent: mpsc::Receiver<ServerJsonRpcMessage>,
}

impl Line {
    fn open(handler: &Mcp, revision: ProtocolVersion) -> Self {
        let client =
            InitializeRequestParams::new(ClientCapabilities::default(), Implementation::default());
        let (outbox, sent) = mpsc::channel(1);
        let client = client.with_protocol_version(revision);
        let service = serve_directly(handler.clone(), Outbox(outbox), Some(client));
        Self { service, sent }
    }
}

impl Peers {
    /// All that is sent for a request, the last of which is its result or its error. Dropping it ends the request's
    /// wait.
    pub fn serve(
        &self,
        handler: Mcp,
        revision: ProtocolVersion,
        JsonRpcRequest {
            id, mut request, ..
        }: JsonRpcRequest<ClientRequest>,
    ) -> impl Stream<Item = ServerJsonRpcMessage> + Unpin + use<> {
        let meta = std::mem::take(request.get_meta_mut());
        // `initialize` sends nothing, but changes its peer.
        let needs_line = (handler.visit.takes_progress && meta.get_progress_token().is_some())
            || matches!(
                request,
                ClientRequest::SubscriptionsListenRequest(_) | ClientRequest::InitializeRequest(_)
            );
        let mut line = needs_line.then(|| Box::new(Line::open(&handler, revision.clone())));
        let peer = match &line {
            Some(line) => line.service.peer().clone(),
            None => self.of(revision, &handler),
        };
        let mut context = RequestContext::new(id.clone(), peer);
        context.meta = meta;
        let last = async move {
            let _leaving = context.ct.clone().drop_guard();
            match handler.handle_request(request, context).await {
                Ok(result) => ServerJsonRpcMessage::response(result, id),
                Err(error) => ServerJsonRpcMessage::error(error, Some(id)),
            }
        };
        let mut last = Some(last.boxed_local());
        stream::poll_fn(move |task| {
            let Some(pending) = &mut last else {
                return Poll::Ready(None);
            };
            // A handler goes on only once its message is in the channel, so none comes after the result.
            if let Some(Poll::Ready(Some(sent))) =
                line.as_mut().map(|line| line.sent.poll_recv(task))
            {
                return Poll::Ready(Some(sent));
            }
            let message = std::task::ready!(pending.poll_unpin(task));
            last = None;
            Poll::Ready(Some(message))
        })
    }

    fn of(&self, revision: ProtocolVersion, handler: &Mcp) -> Peer<RoleServer> {
        let open = |revision: &ProtocolVersion| {
            Line::open(handler, revision.clone()).service.peer().clone()
        };
        self.0
            .borrow_mut()
            .entry(revision)
            .or_insert_with_key(open)
            .clone()
    }
}
