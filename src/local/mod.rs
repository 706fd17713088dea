//! The local link, by which `rice` commands reach the running server over a loopback socket.
//!
//! A command proves its right by writing to the state folder, which dsh's sandbox forbids: it leaves a file named for
//! the digest of a secret, and sends the secret. The server takes the file away, so nothing usable ever rests on disk.

use crate::base::error::{Code, Error, Result};
use crate::base::home::{Home, replace_file};
use crate::base::rpc::{Incoming, Peer, Responder};
use crate::base::secret::{digest, mint};
use crate::base::{Id, limits, net};
use crate::domain::policy::{Caller, Standing};
use crate::mcp::Relay;
use crate::service::clients::Client;
use crate::service::{BACKLOG, Change, Service, Who};
use crate::store::tokens::check_name;
use crate::tools::Tool;
use crate::tools::dispatch::{GatewayHandle, Request};
use crate::tools::operator::OperatorRequest;
use crate::tools::reply::{Content, Reply, unexpected};
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::fs;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::{Mutex, broadcast};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

const ADDRESS_FILE: &str = "link";
const PROOFS: &str = "proofs";
const GREETING_DEADLINE: Duration = Duration::from_secs(5);
const WELCOME: &str = "welcome\n";
/// The limit on a request's arguments, with room for its envelope.
const REQUEST_BYTES: usize = limits::BODY_BYTES + 4096;

/// The first line of a connection.
#[derive(Serialize, Deserialize)]
struct Greeting {
    secret: String,
    name: Id,
    program: String,
}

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
        converse(service.clone(), gateway.clone(), panel_link.clone(), stream)
    });
    Ok(())
}

pub fn withdraw(home: &Home) {
    let _ = fs::remove_file(home.file(ADDRESS_FILE));
}

async fn converse(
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
    let visitor = Visitor {
        client: service.clients().sessionless(&name, &program),
        who: Who::Trusted(Arc::new(Caller::trusted(&name))),
        peer: Peer::new(output),
        gone: CancellationToken::new(),
        service,
        gateway,
        panel_link,
    };
    let _gone = visitor.gone.clone().drop_guard();
    visitor
        .peer
        .read(input, REQUEST_BYTES, |incoming| visitor.receive(incoming))
        .await;
    Some(())
}

struct Visitor {
    service: Rc<Service>,
    gateway: GatewayHandle,
    panel_link: PanelLink,
    client: Client,
    who: Who,
    peer: Peer,
    /// The command's own client has left, or the command has.
    gone: CancellationToken,
}

impl Visitor {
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
            ("request", Some(responder)) => {
                self.client.touch();
                match incoming.callers_params() {
                    Ok(request) => self.relay(self.who.clone(), request, responder),
                    Err(error) => responder.reply(&Result::<Reply>::Err(error)),
                }
            }
            // A command could write the store itself, so this gives it no new right.
            ("revoke", Some(responder)) => {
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
            ("panel", Some(responder)) => responder.reply(&(self.panel_link)()),
            ("hangup", _) => self.gone.cancel(),
            ("watch", _) => {
                let mut feed = self.service.changes().feed.subscribe();
                let peer = self.peer.clone();
                actix::spawn(self.gone.clone().run_until_cancelled_owned(async move {
                    loop {
                        peer.notify("change", &feed.recv().await.unwrap_or(Change::List));
                    }
                }));
            }
            _ => {}
        }
    }
}

/// The refusal of a command that could not write to the state folder.
pub fn unproven(home: &Home, cause: &std::io::Error) -> Error {
    let error = Code::Forbidden.error(format!(
        "cannot write to {}: {cause}",
        home.state().display()
    ));
    error.hint("Local commands prove their right by writing there, so run them outside any sandbox. dsh's own sessions have the rice_* tools.")
}

/// A command's end of the link. It connects when first used, and again after the server restarts.
pub struct Link {
    home: Home,
    name: Id,
    program: String,
    peer: Mutex<Option<Peer>>,
    /// The server's changes, if anyone had subscribed when the link connected.
    pub changes: broadcast::Sender<Change>,
    /// Ends the waits of this link's calls. Their replies still come.
    pub hangup: CancellationToken,
}

impl Link {
    pub fn new(home: Home, name: &str, program: &str) -> Result<Self> {
        check_name(name)?;
        let (changes, hangup) = (broadcast::Sender::new(BACKLOG), CancellationToken::new());
        Ok(Self {
            home,
            name: name.into(),
            program: program.to_owned(),
            peer: Mutex::default(),
            changes,
            hangup,
        })
    }

    fn down(&self) -> Error {
        let error = format!(
            "rice is not running for profile {} of {}",
            self.home.profile,
            self.home.dsh.display()
        );
        Code::HostUnavailable
            .error(error)
            .hint("Start dsh with `rice up`, then retry. `rice doctor` finds what is wrong.")
    }

    pub async fn connected(&self) -> Result<Peer> {
        let mut peer = self.peer.lock().await;
        match peer.as_ref().filter(|peer| !peer.is_closed()) {
            Some(open) => Ok(open.clone()),
            None => Ok(peer.insert(Box::pin(self.connect()).await?).clone()),
        }
    }

    async fn connect(&self) -> Result<Peer> {
        let port = fs::read_to_string(self.home.file(ADDRESS_FILE))
            .ok()
            .and_then(|port| port.parse::<u16>().ok());
        let port = port.ok_or_else(|| self.down())?;
        let greeting = Greeting {
            secret: mint(),
            name: self.name.clone(),
            program: self.program.clone(),
        };
        let proof = self.home.file(PROOFS).join(digest(&greeting.secret));
        let written =
            fs::create_dir_all(self.home.file(PROOFS)).and_then(|()| fs::write(&proof, ""));
        written.map_err(|cause| unproven(&self.home, &cause))?;
        let greet = async {
            let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.ok()?;
            stream.set_nodelay(true).ok()?;
            stream
                .write_all((crate::base::text::json(&greeting) + "\n").as_bytes())
                .await
                .ok()?;
            let mut answer = [0; WELCOME.len()];
            stream.read_exact(&mut answer).await.ok()?;
            (answer == WELCOME.as_bytes()).then_some(stream)
        };
        let greeted = timeout(GREETING_DEADLINE, greet).await.ok().flatten();
        // Whatever holds a stale port now cannot have taken the proof away.
        let was_taken = fs::remove_file(proof).is_err();
        let (input, output) = greeted
            .filter(|_| was_taken)
            .ok_or_else(|| self.down())?
            .into_split();

        let peer = Peer::new(output);
        if self.changes.receiver_count() > 0 {
            peer.notify("watch", &());
        }
        let (reader, changes, hangup) = (peer.clone(), self.changes.clone(), self.hangup.clone());
        tokio::spawn(async move {
            let pass_on = |incoming: Incoming| {
                if let Ok(change) = incoming.params() {
                    let _ = changes.send(change);
                }
            };
            let hang_up = async {
                hangup.cancelled().await;
                reader.notify("hangup", &());
                std::future::pending().await
            };
            tokio::select! {
                () = reader.read(input, limits::LINE_BYTES, pass_on) => {}
                () = hang_up => {}
            }
        });
        Ok(peer)
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        params: &(impl Serialize + Sync),
    ) -> Result<T> {
        let params = serde_json::value::to_raw_value(params)
            .map_err(|error| Code::InvalidArgument.error(error.to_string()))?;
        if params.get().len() > limits::BODY_BYTES {
            return Err(Code::TooLarge.error(format!(
                "the request is over the limit of {} MiB",
                limits::BODY_BYTES >> 20
            )));
        }
        let answer = self.connected().await?.call(method, &params).await?;
        serde_json::from_str(answer.get()).map_err(|_| unexpected())
    }

    /// Has the running server revoke a token, which it does even if the store cannot be written.
    pub async fn revoke(&self, name: &str) -> Result<crate::tools::operator::Done> {
        let reply: Result<Reply> = self.call("revoke", &name).await?;
        reply?.content()?.read()
    }

    pub async fn request(&self, request: &Request) -> Result<Reply> {
        self.call::<Result<Reply>>("request", request).await?
    }

    pub async fn named_tool(&self, name: &str, args: Map<String, Value>) -> Result<Content> {
        let name = name.to_owned();
        self.request(&Request::Tool { name, args }).await?.content()
    }

    /// Runs a tool, for a command that prints its reply as it is or reads one of several forms.
    pub async fn content<T: Tool + Serialize>(&self, tool: &T) -> Result<Content> {
        let args = serde_json::to_value(tool).and_then(serde_json::from_value);
        self.named_tool(T::NAME, args.expect("a tool's arguments are a struct"))
            .await
    }

    pub async fn tool<T>(&self, tool: &T) -> Result<T::Output>
    where
        T: Tool<Output: DeserializeOwned> + Serialize,
    {
        self.content(tool).await?.read()
    }
}

impl Relay for Link {
    fn ask<'a>(
        &'a self,
        request: &'a Request,
        cancel: &'a CancellationToken,
    ) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async {
            let asked = cancel
                .run_until_cancelled(self.call("request", request))
                .await;
            asked.ok_or_else(|| Code::Denied.error("the call was cancelled"))??
        })
    }
}
