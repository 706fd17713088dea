//! JSON-RPC, one message to a line, in both directions at once. It carries the host link and the local link.
//!
//! A call that is dropped sends `$/cancel`. When the input ends, open calls fail and open requests are cancelled.

use crate::base::error;
use crate::base::{json, lines, text};
use futures_util::StreamExt;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::collections::HashMap;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Failure {
    pub code: i32,
    pub message: String,
    /// The peer's own name for the failure, such as `session/not-found`.
    #[serde(default)]
    pub data: String,
}

/// The name of the failure that calls get when the link is gone.
pub const CLOSED: &str = "link/closed";

impl Failure {
    pub fn new(name: &str, message: impl ToString) -> Self {
        Self {
            code: -32000,
            message: message.to_string(),
            data: name.to_owned(),
        }
    }
}

type Answer = Result<Box<RawValue>, Failure>;

#[derive(Default)]
struct Open {
    closed: bool,
    last_id: u64,
    calls: HashMap<u64, oneshot::Sender<Answer>>,
    requests: HashMap<u64, CancellationToken>,
}

#[derive(Clone)]
pub struct Peer {
    lines: mpsc::UnboundedSender<String>,
    open: Arc<Mutex<Open>>,
}

/// A request or, without a responder, a notification.
pub struct Incoming<'a> {
    pub method: &'a str,
    params: Option<&'a RawValue>,
    pub responder: Option<Responder>,
}

impl<'a> Incoming<'a> {
    pub fn params<T: Deserialize<'a>>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.raw_params())
    }

    /// For parameters that a caller wrote, whose size has a limit.
    pub fn callers_params<T: DeserializeOwned>(&self) -> error::Result<T> {
        json::parse(self.raw_params(), "the call is not valid")
    }

    fn raw_params(&self) -> &'a str {
        self.params.map_or("null", RawValue::get)
    }
}

/// Answers one request. Dropped unused, it answers with a failure, so the other side never hangs.
pub struct Responder {
    peer: Peer,
    id: u64,
    pub cancelled: CancellationToken,
}

impl Responder {
    pub fn reply(self, result: &impl Serialize) {
        self.finish("result", result);
    }

    #[cfg(test)]
    pub fn fail(self, failure: &Failure) {
        self.finish("error", failure);
    }

    fn finish(&self, key: &str, value: &impl Serialize) {
        if self.peer.open.lock().requests.remove(&self.id).is_some() {
            self.peer
                .send(format_args!(r#""id":{},"{key}""#, self.id), value);
        }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        self.finish(
            "error",
            &Failure::new("link/unanswered", "the request was dropped"),
        );
    }
}

struct CallGuard<'a>(&'a Peer, u64);

impl Drop for CallGuard<'_> {
    fn drop(&mut self) {
        if self.0.open.lock().calls.remove(&self.1).is_some() {
            self.0.notify("$/cancel", &Cancel { id: self.1 });
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Cancel {
    id: u64,
}

#[derive(Deserialize)]
struct Line<'a> {
    id: Option<u64>,
    method: Option<&'a str>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    error: Option<Failure>,
}

impl Peer {
    /// Starts writing to `output`. The caller drives the other direction with [`Peer::read`].
    pub fn new(output: impl AsyncWrite + Send + Unpin + 'static) -> Self {
        let (lines, _writer) = lines::write(output);
        Self {
            lines,
            open: Arc::default(),
        }
    }

    fn send(&self, head: std::fmt::Arguments, body: &impl Serialize) {
        // A failed write means that the other side is gone, and the reader is about to find out.
        let _ = self.lines.send(format!(
            "{{\"jsonrpc\":\"2.0\",{head}:{}}}",
            text::json(body)
        ));
    }

    pub fn notify(&self, method: &str, params: &impl Serialize) {
        self.send(format_args!(r#""method":"{method}","params""#), params);
    }

    pub async fn call(&self, method: &str, params: &impl Serialize) -> Answer {
        let (answer, answered) = oneshot::channel();
        let id = {
            let mut open = self.open.lock();
            open.last_id += 1;
            let id = open.last_id;
            if open.closed {
                drop(answer);
            } else {
                open.calls.insert(id, answer);
            }
            id
        };
        let _guard = CallGuard(self, id);
        self.send(
            format_args!(r#""id":{id},"method":"{method}","params""#),
            params,
        );
        answered
            .await
            .unwrap_or_else(|_| Err(Failure::new(CLOSED, "the link closed")))
    }

    pub fn is_closed(&self) -> bool {
        self.open.lock().closed
    }

    /// Hands each request and notification to `handle`, in order, until the input ends. A line that is longer than
    /// `max_line`, or is not ours, ends the link too, and standard error is told why.
    pub async fn read(
        &self,
        input: impl AsyncRead + Unpin,
        max_line: usize,
        mut handle: impl FnMut(Incoming),
    ) {
        let _closer = Closer(self);
        let mut lines = lines::read(input, max_line);
        while let Some(Ok(line)) = lines.next().await {
            let read = line.and_then(|line| {
                // serde's own message may quote the line.
                let unreadable = |error: serde_json::Error| {
                    format!("a line is not JSON-RPC at column {}", error.column())
                };
                self.dispatch(
                    serde_json::from_str(&line).map_err(unreadable)?,
                    &mut handle,
                );
                Ok(())
            });
            if let Err(fault) = read {
                tracing::error!(fault, "closing the link");
                return eprintln!("rice: closing the link: {fault}");
            }
        }
    }

    fn dispatch(&self, line: Line, handle: &mut impl FnMut(Incoming)) {
        let Some(method) = line.method else {
            if let Some(answer) = line.id.and_then(|id| self.open.lock().calls.remove(&id)) {
                let _ = answer.send(
                    line.error
                        .map_or_else(|| Ok(line.result.unwrap_or(RawValue::NULL).to_owned()), Err),
                );
            }
            return;
        };
        let responder = line.id.map(|id| {
            let cancelled = CancellationToken::new();
            self.open.lock().requests.insert(id, cancelled.clone());
            Responder {
                peer: self.clone(),
                id,
                cancelled,
            }
        });
        let incoming = Incoming {
            method,
            params: line.params,
            responder,
        };
        if method != "$/cancel" {
            return handle(incoming);
        }
        if let Ok(Cancel { id }) = incoming.params()
            && let Some(request) = self.open.lock().requests.get(&id)
        {
            request.cancel();
        }
    }
}

struct Closer<'a>(&'a Peer);

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        let mut open = self.0.open.lock();
        open.closed = true;
        open.calls.clear();
        open.requests.values().for_each(CancellationToken::cancel);
    }
}
