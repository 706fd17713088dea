//! What the shim sends: events, changes to dsh's state, approvals and questions, and native tool calls.

use crate::actors::gateway::Who;
use crate::actors::session::{Disposed, Events, Resync};
use crate::base::Id;
use crate::base::rpc::Incoming;
use crate::domain::event::{Event, Kind};
use crate::host::index::Row;
use crate::server::app::App;
use crate::service::{interaction, settings};
use crate::tools::dispatch::Request;
use crate::tools::reply::Content;
use actix::spawn;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::rc::Rc;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NativeCall {
    session_id: Id,
    name: String,
    args: Map<String, Value>,
}

pub fn receive(app: &Rc<App>, incoming: Incoming) {
    let method = incoming.method;
    if let Err(error) = route(app, incoming) {
        tracing::error!(method, kind = ?error.classify(), "unreadable message from the shim");
    }
}

fn route(app: &Rc<App>, mut incoming: Incoming) -> serde_json::Result<()> {
    match (incoming.method, incoming.responder.take()) {
        ("events", _) => {
            for (session, events) in incoming.params::<Vec<(Id, Vec<Event>)>>()? {
                observe(app, &session, events);
            }
        }
        ("session.opened", _) => app.index.open(incoming.params::<Row>()?, &app.changes),
        ("session.closed", _) => {
            let id: Id = incoming.params()?;
            app.index.close(&id);
            app.sessions
                .get(&id)
                .inspect(|session| session.tell(Disposed));
        }
        ("archived", _) => app.index.set_archived(incoming.params()?, &app.changes),
        ("stale", _) => app.catalog.forget(incoming.params()?),
        // The shim dropped events while the pipe was full.
        ("resync", _) => {
            app.index.forget();
            app.sessions
                .all()
                .iter()
                .for_each(|session| session.tell(Resync));
        }
        ("config", _) => drop(spawn(settings::reload(app.clone(), incoming.params()?))),
        ("interaction", Some(responder)) => drop(spawn(interaction::hold(
            app.clone(),
            incoming.params()?,
            responder,
        ))),
        ("tool.call", Some(responder)) => {
            let NativeCall {
                session_id,
                name,
                args,
            } = match incoming.callers_params() {
                Ok(call) => call,
                Err(refusal) => {
                    responder.reply(&Content::from(refusal));
                    return Ok(());
                }
            };
            let reply = app.door.ask(
                Who::Session(session_id),
                Request::Tool { name, args },
                responder.cancelled.clone(),
            );
            spawn(async move { responder.reply(&Content::from(reply.await)) });
        }
        (method, _) => tracing::warn!(method, "unknown message from the shim"),
    }
    Ok(())
}

fn observe(app: &App, session: &Id, events: Vec<Event>) {
    app.host.events.update(|count| count + events.len() as u64);
    for event in &events {
        if let Kind::Assistant { usage, .. } = &event.kind {
            app.metrics.count_tokens(usage);
        }
    }
    app.index.apply(session, &events, &app.changes);
    if let Some(session) = app.sessions.get(session) {
        session.tell(Events(events));
    }
}
