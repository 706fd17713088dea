//! The server's end of the local link.

use super::{ADDRESS_FILE, GREETING_DEADLINE, Greeting, PROOFS, WELCOME, method};
use crate::base::error::{Code, Result};
use crate::base::home::{Home, replace_file};
use crate::base::rpc::{Incoming, Peer, Responder};
use crate::base::secret::digest;
use crate::base::{limits, net};
use crate::domain::fold::transcript::Line;
use crate::domain::policy::{Caller, Standing};
use crate::service::clients::{Client, Share};
use crate::service::{Change, Service, Who};
use crate::store::tokens::check_name;
use crate::tools::dispatch::{GatewayHandle, Request};
use crate::tools::logs;
use crate::tools::operator::OperatorRequest;
use crate::tools::reply::Reply;
use futures_util::stream::{LocalBoxStream, StreamExt};
use std::cell::RefCell;
use std::fs;
use std::rc::Rc;
use std::sync::Arc;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// The limit on a request's arguments, with room for its envelope.
const REQUEST_BYTES: usize = limits::BODY_BYTES + 4096;

/// Makes a one-time link to the panel.
pub type PanelLink = Rc<dyn Fn() -> String>;

pub fn serve(
    service: &Rc<Service>,
    gateway: &GatewayHandle,
    panel_link: PanelLink,
) -> std::io::Result<()> {
    let socket = net::bind_loopback(0)?;
    let home = service.home();
    let _ = fs::remove_dir_all(home.file(PROOFS));
    let port = socket.local_addr()?.port().to_string();
    // A full disk must not keep the server from starting: results can still be read over HTTP.
    if let Err(error) = replace_file(&home.file(ADDRESS_FILE), port.as_bytes()) {
        eprintln!("the rice commands cannot reach this server: {error}");
    }
    let service = service.clone();
    let gateway = gateway.clone();
    net::accept(socket, move |stream, _| {
        serve_connection(service.clone(), gateway.clone(), panel_link.clone(), stream)
    });
    Ok(())
}

/// A server runs, or has ended without withdrawing.
pub fn is_announced(home: &Home) -> bool {
    home.file(ADDRESS_FILE).exists()
}

pub fn withdraw(home: &Home) {
    let _ = fs::remove_file(home.file(ADDRESS_FILE));
}

async fn serve_connection(
    service: Rc<Service>,
    gateway: GatewayHandle,
    panel_link: PanelLink,
    stream: TcpStream,
) -> Option<()> {
    let (input, mut output) = stream.into_split();
    let mut input = BufReader::with_capacity(1024, input);
    let mut line = String::new();
    timeout(
        GREETING_DEADLINE,
        (&mut input).take(1024).read_line(&mut line),
    )
    .await
    .ok()?
    .ok()?;
    let Greeting {
        secret,
        name,
        program,
    } = serde_json::from_str(&line).ok()?;
    let proof = service.home().file(PROOFS).join(digest(&secret));
    tokio::fs::remove_file(proof).await.ok()?;
    check_name(&name).ok()?;
    output.write_all(WELCOME.as_bytes()).await.ok()?;

    service.admit_local(&name);
    let client = service.clients().sessionless(&name, &program);
    let connection = Connection {
        log: RefCell::default(),
        share: client.subscribed.share(),
        client,
        who: Who::Trusted(Arc::new(Caller::trusted(&name))),
        peer: Peer::new(output),
        gone: CancellationToken::new(),
        service,
        gateway,
        panel_link,
    };
    let _gone = connection.gone.clone().drop_guard();
    connection
        .peer
        .read(input, REQUEST_BYTES, |incoming| {
            connection.receive(incoming)
        })
        .await;
    Some(())
}

type Log = Option<LocalBoxStream<'static, Result<Vec<Line>>>>;

/// One command that has proved its right.
struct Connection {
    service: Rc<Service>,
    gateway: GatewayHandle,
    panel_link: PanelLink,
    client: Client,
    /// The subscriptions that the command keeps in its own process.
    share: Share,
    /// The log that the command is reading.
    log: RefCell<Rc<Mutex<Log>>>,
    who: Who,
    peer: Peer,
    /// The command's own client has left, or the command has.
    gone: CancellationToken,
}

impl Connection {
    fn relay(&self, who: Who, request: Request, responder: Responder) {
        let cancel = self.gone.child_token();
        let reply = self.gateway.ask((who, request), cancel.clone());
        actix::spawn(async move {
            match responder.cancelled.run_until_cancelled(reply).await {
                Some(reply) => responder.reply(&reply),
                None => cancel.cancel(),
            }
        });
    }

    fn receive(&self, mut incoming: Incoming) {
        match (incoming.method, incoming.responder.take()) {
            (method::REQUEST, Some(responder)) => {
                self.client.touch();
                match incoming.callers_params() {
                    Ok(request) => self.relay(self.who.clone(), request, responder),
                    Err(error) => responder.reply(&Result::<Reply>::Err(error)),
                }
            }
            // A command could write the store itself, so this gives it no new right.
            (method::REVOKE, Some(responder)) => {
                let caller = Caller {
                    standing: Standing::Operator,
                    ..Caller::trusted(&self.client.caller)
                };
                let revoke = OperatorRequest::TokenRevoke(incoming.params().unwrap_or_default());
                self.relay(
                    Who::Trusted(Arc::new(caller)),
                    Request::Operator(Box::new(revoke)),
                    responder,
                );
            }
            (method::OPEN_LOG, Some(responder)) => {
                if let Ok(wanted) = incoming.params() {
                    let log = logs::stream(&self.gateway, self.who.clone(), wanted).fuse();
                    self.log
                        .replace(Rc::new(Mutex::new(Some(log.boxed_local()))));
                    responder.reply(&());
                }
            }
            (method::NEXT_OF_LOG, Some(responder)) => {
                let log = self.log.borrow().clone();
                actix::spawn(self.gone.clone().run_until_cancelled_owned(async move {
                    match &mut *log.lock().await {
                        Some(log) => responder.reply(&log.next().await),
                        // The command has connected again.
                        None => responder.reply(&Some(Result::<()>::Err(
                            Code::HostUnavailable.error("rice was restarted"),
                        ))),
                    }
                }));
            }
            (method::PANEL, Some(responder)) => responder.reply(&(self.panel_link)()),
            (method::SUBSCRIPTIONS, _) => self
                .share
                .set(incoming.params::<u32>().unwrap_or_default() as usize),
            (method::FOLLOW_SETTINGS, Some(responder)) => {
                let service = self.service.clone();
                actix::spawn(async move {
                    service.follow_settings().await;
                    responder.reply(&());
                });
            }
            (method::HANGUP, _) => self.gone.cancel(),
            (method::WATCH, _) => {
                let mut feed = self.service.changes().feed.subscribe();
                let peer = self.peer.clone();
                actix::spawn(self.gone.clone().run_until_cancelled_owned(async move {
                    loop {
                        peer.notify(method::CHANGE, &feed.recv().await.unwrap_or(Change::List));
                    }
                }));
            }
            _ => {}
        }
    }
}
