//! A running server whose shim is played by the test. It has one session, whose log the test writes.

use crate::actors::approval::Approvals;
use crate::actors::session::Sessions;
use crate::actors::submission::Submissions;
use crate::base::home::Home;
use crate::base::limits;
use crate::base::rpc::{Failure, Incoming, Peer, Responder};
use crate::domain::policy::Caller;
use crate::server::wiring::{self, Server};
use crate::service::Who;
use crate::store::Store;
use crate::testing::log::{Log, Step};
use crate::tools::dispatch::Request;
use crate::tools::reply::Content;
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub const SESSION: &str = "session-1";

pub struct FakeHost {
    pub server: Server,
    pub store: Rc<Store>,
    pub sessions: Rc<Sessions>,
    pub submissions: Rc<Submissions>,
    pub approvals: Rc<Approvals>,
    pub shim: Peer,
    pub log: RefCell<Log>,
    /// How much of the log exists, as far as a read can tell. `None` is all of it.
    pub written: Cell<Option<usize>>,
    pub is_unreadable: Cell<bool>,
    sent: Cell<usize>,
    /// The method, or the endpoint, of each call so far.
    pub calls: RefCell<Vec<String>>,
    /// Calls to this method or endpoint wait until the test lets them go.
    pub hangs_on: Cell<&'static str>,
    pub hung: RefCell<Vec<(String, Value, Responder)>>,
    pub has_hung: Notify,
}

impl FakeHost {
    pub fn start(home: &Path, log: Log) -> Rc<Self> {
        let (rice_end, shim_end) = tokio::io::duplex(1 << 20);
        let (rice_input, rice_output) = tokio::io::split(rice_end);
        let (shim_input, shim_output) = tokio::io::split(shim_end);
        let link = Peer::new(rice_output);
        let parts = wiring::parts(Home::new(home, "web").unwrap(), link.clone()).unwrap();
        let host = Rc::new(Self {
            store: parts.store.clone(),
            sessions: parts.sessions.clone(),
            submissions: parts.submissions.clone(),
            approvals: parts.approvals.clone(),
            server: Server::on(parts),
            shim: Peer::new(shim_output),
            sent: log.events.len().into(),
            log: RefCell::new(log),
            written: None.into(),
            is_unreadable: false.into(),
            calls: RefCell::default(),
            hangs_on: Cell::new(""),
            hung: RefCell::default(),
            has_hung: Notify::new(),
        });
        let rice = host.clone();
        actix::spawn(async move {
            let receive = |incoming: Incoming| rice.server.receive(incoming);
            link.read(rice_input, limits::LINE_BYTES, receive).await
        });
        let shim = host.clone();
        actix::spawn(async move {
            let receive = |incoming: Incoming| shim.receive(incoming);
            shim.shim
                .read(shim_input, limits::LINE_BYTES, receive)
                .await
        });
        host
    }

    fn receive(&self, mut incoming: Incoming) {
        let params: Value = incoming.params().unwrap();
        let Some(responder) = incoming.responder.take() else {
            return;
        };
        let name = params["endpoint"].as_str().unwrap_or(incoming.method);
        let name = name.to_owned();
        self.calls.borrow_mut().push(name.clone());
        if name == self.hangs_on.get() {
            self.hung.borrow_mut().push((name, params, responder));
            return self.has_hung.notify_one();
        }
        self.answer(&name, &params, responder);
    }

    /// Answers the calls that have hung, and lets no more hang.
    pub fn come_back(&self) {
        self.hangs_on.set("");
        for (name, params, responder) in self.hung.take() {
            self.answer(&name, &params, responder);
        }
    }

    pub fn times_called(&self, name: &str) -> usize {
        let calls = self.calls.borrow();
        calls.iter().filter(|call| *call == name).count()
    }

    fn answer(&self, name: &str, params: &Value, responder: Responder) {
        match name {
            "session.read" if params["sessionId"] != SESSION => {
                return responder.fail(&Failure::new("session/not-found", "not here"));
            }
            "session.read" if self.is_unreadable.get() => {
                return responder.fail(&Failure::new("SyntaxError", "the log is spoilt"));
            }
            "session.read" => return responder.reply(&self.page(params["from"].as_u64().unwrap())),
            "commands/list" => return responder.reply(&json!([{"name": "compact"}])),
            "session.prompt" => {
                let id = params["requestId"].as_str().unwrap();
                self.act(|log| log.prompt(id, params["mode"] == "steer"));
            }
            "session/updateQueue" => {
                let message = params["args"]["request"]["itemId"].as_str().unwrap();
                self.act(|log| log.withdraw(message));
            }
            "work.stop" => {
                self.act(|log| log.stop(params["requestId"].as_str()));
                return responder.reply(&json!([]));
            }
            "session.flush" | "session.cancelJob" => {}
            // No error of dsh's is like this one, so nothing takes it for success.
            _ => return responder.fail(&Failure::new("test/unscripted", name)),
        }
        responder.reply(&());
    }

    fn page(&self, from: u64) -> Value {
        let log = self.log.borrow();
        let events = &log.events[..self.written.get().unwrap_or(log.events.len())];
        let page: Vec<_> = events.iter().skip(from as usize).take(50).collect();
        let header = json!({"id": SESSION, "cwd": "/srv/project", "agentPreset": "standard"});
        json!({"header": header, "inherited": 0, "live": true, "total": events.len(), "events": page})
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

    pub fn answer_turn(&self) {
        self.act(|log| log.take(Step::Answer));
    }

    pub fn send(&self, events: &[Value]) {
        self.shim.notify("events", &json!([[SESSION, events]]));
    }

    /// Resolves when rice has taken in all that was sent, and committed what follows from it.
    pub async fn settle(&self) {
        let _ = self.shim.call("nothing", &()).await;
        let session = self.sessions.open(SESSION).await.unwrap();
        session.sync().await.unwrap();
        for submission in self.submissions.all() {
            submission.saved().await.unwrap();
        }
    }

    pub fn call(&self, name: &str, args: Value) -> impl Future<Output = Value> + use<> {
        let request = Request::Tool {
            name: name.into(),
            args: args.as_object().cloned().unwrap(),
        };
        let who = Who::Trusted(Arc::new(Caller::trusted("local")));
        let gateway = &self.server.gateway;
        let reply = gateway.ask((who, request), CancellationToken::new());
        async { serde_json::from_str(&Content::from(reply.await).text).unwrap() }
    }

    pub fn submit(&self, id: &str) -> impl Future<Output = Value> + use<> {
        let args = json!({"sessionId": SESSION, "requestId": id, "task": format!("do {id}")});
        self.call("session_submit", args)
    }

    pub fn poll(&self, id: &str, ms: u64) -> impl Future<Output = Value> + use<> {
        let reply = self.call("session_poll", json!({"requestIds": [id], "waitMs": ms}));
        async {
            let mut reply = reply.await;
            assert!(reply["requests"].is_array(), "{reply}");
            reply["requests"][0].take()
        }
    }
}
