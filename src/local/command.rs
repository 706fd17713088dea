//! A command's end of the local link.

use super::{ADDRESS_FILE, GREETING_DEADLINE, Greeting, PROOFS, WELCOME, method};
use crate::base::error::{Code, Error, Result};
use crate::base::home::Home;
use crate::base::rpc::{Incoming, Peer};
use crate::base::secret::{digest, mint};
use crate::base::{Id, limits, text};
use crate::domain::fold::transcript::Line;
use crate::mcp::Relay;
use crate::service::clients::Subscribed;
use crate::service::{BACKLOG, Change};
use crate::store::tokens::check_name;
use crate::tools::dispatch::Request;
use crate::tools::jobs::ReadResult;
use crate::tools::operator::Done;
use crate::tools::overflow::Page;
use crate::tools::reply::{Content, Reply, unexpected};
use crate::tools::{Tool, logs};
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use std::fs;
use std::net::Ipv4Addr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Mutex, broadcast};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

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
    /// The server is kept told of this count.
    pub subscribed: Subscribed,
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
            subscribed: Subscribed::default(),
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

    /// A stream to the server, once each end has shown that it can write the state folder.
    async fn greet(&self) -> Result<TcpStream> {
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
                .write_all((text::json(&greeting) + "\n").as_bytes())
                .await
                .ok()?;
            let mut answer = [0; WELCOME.len()];
            stream.read_exact(&mut answer).await.ok()?;
            (answer == WELCOME.as_bytes()).then_some(stream)
        };
        let greeted = timeout(GREETING_DEADLINE, greet).await.ok().flatten();
        // Whatever holds a stale port now cannot have taken the proof away.
        let was_taken = fs::remove_file(proof).is_err();
        greeted.filter(|_| was_taken).ok_or_else(|| self.down())
    }

    async fn connect(&self) -> Result<Peer> {
        let (input, output) = self.greet().await?.into_split();
        let peer = Peer::new(output);
        if self.changes.receiver_count() > 0 {
            peer.notify(method::WATCH, &());
        }
        let (reader, changes, hangup) = (peer.clone(), self.changes.clone(), self.hangup.clone());
        let mut subscribed = self.subscribed.watch();
        tokio::spawn(async move {
            let pass_on = |incoming: Incoming| {
                if let Ok(change) = incoming.params() {
                    let _ = changes.send(change);
                }
            };
            let hang_up = async {
                hangup.cancelled().await;
                reader.notify(method::HANGUP, &());
                std::future::pending().await
            };
            let count = async {
                subscribed.mark_changed();
                while subscribed.changed().await.is_ok() {
                    reader.notify(method::SUBSCRIPTIONS, &*subscribed.borrow_and_update());
                }
            };
            tokio::select! {
                () = count => {}
                () = reader.read(input, limits::LINE_BYTES, pass_on) => {}
                () = hang_up => {}
            }
        });
        Ok(peer)
    }

    async fn call<T: DeserializeOwned>(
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
    pub async fn revoke(&self, name: &str) -> Result<Done> {
        let reply: Result<Reply> = self.call(method::REVOKE, &name).await?;
        reply?.content()?.read()
    }

    /// Makes a one-time link to the panel.
    pub async fn panel_link(&self) -> Result<String> {
        self.call(method::PANEL, &()).await
    }

    /// Returns once the server has applied the settings files as they are now.
    pub async fn follow_settings(&self) -> Result<()> {
        self.call(method::FOLLOW_SETTINGS, &()).await
    }

    /// A link reads one log at a time.
    pub async fn open_log(&self, wanted: &logs::Wanted) -> Result<()> {
        self.call(method::OPEN_LOG, wanted).await
    }

    /// `None` at the end of the log.
    pub async fn next_of_log(&self) -> Result<Option<Vec<Line>>> {
        let batch: Option<Result<_>> = self.call(method::NEXT_OF_LOG, &()).await?;
        batch.transpose()
    }

    pub async fn request(&self, request: &Request) -> Result<Reply> {
        self.call::<Result<Reply>>(method::REQUEST, request).await?
    }

    /// One reply, as an MCP client would get it.
    pub async fn named_tool(&self, name: &str, args: Map<String, Value>) -> Result<Content> {
        let name = name.to_owned();
        self.request(&Request::Tool { name, args }).await?.content()
    }

    async fn one_reply<T: Tool + Serialize>(&self, tool: &T) -> Result<Content> {
        let args = serde_json::to_value(tool).and_then(serde_json::from_value);
        self.named_tool(T::NAME, args.expect("a tool's arguments are a struct"))
            .await
    }

    /// A tool's whole output, with its pages joined if it is over the limit of one reply.
    pub async fn content<T: Tool + Serialize>(&self, tool: &T) -> Result<Content> {
        let mut content = self.one_reply(tool).await?;
        let Ok(mut page) = content.read::<Page>() else {
            return Ok(content);
        };
        content.text = page.text;
        while let Some(offset) = page.next_offset {
            let rest = ReadResult {
                result_id: Some(page.result_id),
                offset: Some(offset),
                ..ReadResult::default()
            };
            page = match self.one_reply(&rest).await {
                // Pages are kept in memory, so a restart has taken them and the call has to be made again.
                Err(gone) if gone.code == Code::NotFound => {
                    return Err(Code::HostUnavailable.error(gone.error));
                }
                read => read?.read()?,
            };
            content.text += &page.text;
        }
        Ok(content)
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
            let asked = cancel.run_until_cancelled(self.request(request)).await;
            asked.ok_or_else(|| Code::Denied.error("the call was cancelled"))?
        })
    }
}
