//! A running app whose shim is played by the test. It has one session, whose log the test writes.

use super::log::Log;
use crate::actors::gateway::Who;
use crate::actors::session::Session;
use crate::base::home::Home;
use crate::base::limits;
use crate::base::rpc::{Failure, Incoming, Peer, Responder};
use crate::domain::policy::Caller;
use crate::server::app::App;
use crate::tools::dispatch::Request;
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub const SESSION: &str = "session-1";

pub struct FakeHost {
    pub app: Rc<App>,
    pub shim: Peer,
    pub log: RefCell<Log>,
    /// How much of the log exists, as far as a read can tell. `None` is all of it.
    pub written: Cell<Option<usize>>,
    sent: Cell<usize>,
    /// Calls to this method get no answer until the test gives one.
    pub hangs_on: Cell<&'static str>,
    pub hung: RefCell<Vec<Responder>>,
    pub has_hung: Notify,
}

impl FakeHost {
    pub async fn start(home: &Path, log: Log) -> Rc<Self> {
        let (app_end, shim_end) = tokio::io::duplex(1 << 20);
        let ((app_input, app_output), (shim_input, shim_output)) =
            (tokio::io::split(app_end), tokio::io::split(shim_end));
        let (link, shim) = (Peer::new(app_output), Peer::new(shim_output));
        let app = App::start(Home::new(home, "web").unwrap(), link.clone()).unwrap();
        let (sent, hangs_on, log) = (log.events.len().into(), Cell::new(""), RefCell::new(log));
        let host = Rc::new(Self {
            app: app.clone(),
            shim,
            log,
            written: None.into(),
            sent,
            hangs_on,
            hung: vec![].into(),
            has_hung: Notify::new(),
        });
        let answering = host.clone();
        actix::spawn(async move {
            link.read(app_input, limits::LINE_BYTES, |incoming| {
                crate::server::inbound::receive(&app, incoming)
            })
            .await
        });
        actix::spawn(async move {
            answering
                .shim
                .read(shim_input, limits::LINE_BYTES, |incoming| {
                    answering.answer(incoming)
                })
                .await
        });
        host
    }

    fn answer(&self, mut incoming: Incoming) {
        let (params, Some(responder)) = (
            incoming.params::<Value>().unwrap(),
            incoming.responder.take(),
        ) else {
            return;
        };
        match incoming.method {
            method if method == self.hangs_on.get() => {
                self.hung.borrow_mut().push(responder);
                self.has_hung.notify_one();
            }
            "session.read" if params["sessionId"] == SESSION => {
                let log = self.log.borrow();
                let events = &log.events[..self.written.get().unwrap_or(log.events.len())];
                let page: Vec<_> = events
                    .iter()
                    .skip(params["from"].as_u64().unwrap() as usize)
                    .take(50)
                    .collect();
                let header =
                    json!({"id": SESSION, "cwd": "/srv/project", "agentPreset": "standard"});
                responder.reply(
                    &json!({"header": header, "inherited": 0, "live": true, "total": events.len(), "events": page}),
                );
            }
            "session.prompt" => {
                self.act(|log| {
                    log.prompt(
                        params["requestId"].as_str().unwrap(),
                        params["mode"] == "steer",
                    )
                });
                responder.reply(&());
            }
            "session.flush" => responder.reply(&()),
            _ => responder.fail(&Failure::new("session/not-found", "not here")),
        }
    }

    /// Adds to the log, and sends the new events.
    pub fn act(&self, change: impl FnOnce(&mut Log)) {
        self.act_unheard(change);
        let log = self.log.borrow();
        self.send(&log.events[self.sent.replace(log.events.len())..]);
    }

    /// Adds to the log, and loses the new events on the way.
    pub fn act_unheard(&self, change: impl FnOnce(&mut Log)) {
        self.sent.set(self.log.borrow().events.len());
        change(&mut self.log.borrow_mut());
    }

    pub fn send(&self, events: &[Value]) {
        self.shim.notify("events", &json!([[SESSION, events]]));
    }

    /// Resolves when the app has taken in all that was sent, and committed what follows from it.
    pub async fn settle(&self) {
        let _ = self.shim.call("nothing", &()).await;
        Session::open(&self.app, SESSION)
            .await
            .unwrap()
            .sync()
            .await
            .unwrap();
        for submission in self.app.submissions.all() {
            submission.caught_up().await.unwrap();
        }
        drop(self.app.amending.lock().await);
    }

    pub fn call(&self, name: &str, args: Value) -> impl Future<Output = Value> + use<> {
        let request = Request::Tool {
            name: name.into(),
            args: args.as_object().cloned().unwrap(),
        };
        let reply = self.app.door.ask(
            Who::Trusted(Arc::new(Caller::trusted("local"))),
            request,
            CancellationToken::new(),
        );
        async {
            serde_json::from_str(&crate::tools::reply::Content::from(reply.await).text).unwrap()
        }
    }

    pub fn submit(&self, id: &str) -> impl Future<Output = Value> + use<> {
        self.call(
            "session_submit",
            json!({"sessionId": SESSION, "requestId": id, "task": format!("do {id}")}),
        )
    }

    pub fn poll(&self, id: &str, ms: u64) -> impl Future<Output = Value> + use<> {
        let reply = self.call("session_poll", json!({"requestIds": [id], "waitMs": ms}));
        async { reply.await["requests"][0].take() }
    }
}
