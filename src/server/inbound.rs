//! What the shim sends: events, changes to dsh's state, approvals and questions, and native tool
//! calls.

use super::wiring::Server;
use crate::base::Id;
use crate::base::rpc::{Incoming, Responder};
use crate::domain::event::Event;
use crate::service::Who;
use crate::tools::dispatch::Request;
use crate::tools::reply::Content;
use actix::spawn;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NativeCall {
    session_id: Id,
    name: String,
    args: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Named {
    session_id: Id,
}

impl Server {
    pub fn receive(&self, incoming: Incoming) {
        let method = incoming.method;
        if let Err(error) = self.route(incoming) {
            tracing::error!(method, kind = ?error.classify(), "unreadable message from the shim");
        }
    }

    fn route(&self, mut incoming: Incoming) -> serde_json::Result<()> {
        let service = &self.service;
        match (incoming.method, incoming.responder.take()) {
            ("events", _) => {
                for (session, events) in incoming.params::<Vec<(Id, Vec<Event>)>>()? {
                    service.observe(&session, events);
                }
            }
            ("alive", _) => service.sign_of_life(incoming.params()?),
            ("session.opened", _) => service.session_opened(incoming.params()?),
            ("session.closed", _) => service.session_closed(&incoming.params::<Id>()?),
            ("archived", _) => service.archive_changed(incoming.params()?),
            ("stale", _) => service.catalog_changed(incoming.params()?),
            ("resync", _) => service.events_lost(),
            ("config.origin", _) => service.settings_come_from(incoming.params()?),
            ("config", _) => {
                spawn(service.clone().reload_settings(incoming.params()?));
            }
            ("interaction", Some(responder)) => {
                spawn(service.clone().hold(incoming.params()?, responder));
            }
            ("snapshot", Some(responder)) => {
                let Named { session_id } = incoming.params()?;
                spawn(service.clone().snapshot(session_id, responder));
            }
            ("tool.call", Some(responder)) => match incoming.callers_params() {
                Ok(call) => self.call_natively(call, responder),
                Err(refusal) => responder.reply(&Content::from(refusal)),
            },
            (method, _) => tracing::warn!(method, "unknown message from the shim"),
        }
        Ok(())
    }

    fn call_natively(&self, call: NativeCall, responder: Responder) {
        let request = Request::Tool {
            name: call.name,
            args: call.args,
        };
        let asked = (Who::Session(call.session_id), request);
        let reply = self.gateway.ask(asked, responder.cancelled.clone());
        spawn(async move { responder.reply(&Content::from(reply.await)) });
    }
}
