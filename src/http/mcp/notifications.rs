//! The stream on which an MCP session hears of changes, until it ends or its token does.

use super::{Endpoint, Served, Visitor, wrong_method};
use crate::base::{Id, new_id};
use crate::http::sse;
use crate::mcp;
use crate::service::clients::Client;
use futures_util::StreamExt;
use rmcp::model::ServerJsonRpcMessage;
use std::cell::RefCell;
use std::collections::HashMap;
use std::future::ready;
use std::rc::Rc;

/// The open streams of each session, oldest first. A notification goes to the newest alone.
#[derive(Default)]
pub struct Streams(RefCell<HashMap<Id, Vec<Id>>>);

struct Open {
    endpoint: Rc<Endpoint>,
    client: Client,
    id: Id,
}

impl Open {
    fn new(visitor: &Visitor, client: Client) -> Self {
        let id = new_id();
        let mut streams = visitor.endpoint.streams.0.borrow_mut();
        streams
            .entry(client.id.clone())
            .or_default()
            .push(id.clone());
        Self {
            endpoint: visitor.endpoint.clone(),
            client,
            id,
        }
    }

    fn goes_on(&self) -> bool {
        self.endpoint.service.clients().is_open(&self.client)
    }

    fn is_newest(&self) -> bool {
        self.endpoint.streams.0.borrow()[&self.client.id].last() == Some(&self.id)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let mut streams = self.endpoint.streams.0.borrow_mut();
        let mut others = streams.remove(&self.client.id).unwrap_or_default();
        others.retain(|id| *id != self.id);
        if !others.is_empty() {
            streams.insert(self.client.id.clone(), others);
        }
    }
}

pub(super) async fn stream(visitor: Visitor) -> Served {
    let Some(client) = visitor.session()? else {
        return Ok(wrong_method());
    };
    let service = &visitor.endpoint.service;
    let conversation = client.conversation.clone().unwrap_or_default();
    let told = mcp::notifications(service.changes().feed.subscribe(), conversation);
    let open = Rc::new(Open::new(&visitor, client));
    let same = open.clone();
    let events = told
        .take_until(service.closing().clone().cancelled_owned())
        .take_while(move |_| ready(open.goes_on()))
        .filter(move |_| ready(same.is_newest()))
        .map(|told| sse::json_event(&ServerJsonRpcMessage::notification(told)));
    visitor.respond(sse::events(events))
}
