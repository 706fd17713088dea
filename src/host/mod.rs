//! The host link: typed calls into dsh through the shim. `plugin/methods.js` is the other end.

pub mod catalog;
pub mod index;
pub mod log;

use crate::base::error::{Code, Error, Result};
use crate::base::rpc::{self, Failure, Peer};
use crate::base::{Id, limits, text};
use crate::domain::event::{Event, Image, Model};
use crate::domain::job::Job;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;
use tokio::sync::Semaphore;

/// Events to a page, so that reading a long log does not hold dsh's thread for long.
const PAGE_EVENTS: u64 = 2_000;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Header {
    pub id: Id,
    pub created_at: i64,
    pub cwd: PathBuf,
    pub agent_preset: Option<String>,
    pub parent_session: Option<Id>,
    pub origin: Option<String>,
    pub delegation_depth: Option<u32>,
}

impl Header {
    /// The session that this one is a subagent of.
    pub fn master(&self) -> Option<&Id> {
        self.parent_session
            .as_ref()
            .filter(|_| self.origin.as_deref() == Some("subagent"))
    }

    /// Resolved afresh, since a link in the path can be changed at any time.
    pub fn real_cwd(&self) -> PathBuf {
        dunce::canonicalize(&self.cwd).unwrap_or_else(|_| self.cwd.clone())
    }
}

#[derive(Debug, Deserialize)]
pub struct LogPage<E = Event> {
    pub header: Header,
    /// How many events the session inherited as a fork.
    pub inherited: u64,
    /// dsh has the session in memory.
    pub live: bool,
    pub total: u64,
    pub events: Vec<E>,
}

pub struct Host {
    peer: Peer,
    slots: Semaphore,
    pub calls: Cell<u64>,
    pub events: Cell<u64>,
}

pub fn timed_out(what: &str) -> Error {
    let hint = "It may still take effect. Read the state, or retry with the same requestId.";
    Code::HostUnavailable
        .error(format!("dsh did not answer {what} in time"))
        .hint(hint)
}

pub fn stopping() -> Error {
    Code::HostUnavailable
        .error("dsh or rice is stopping")
        .hint("Retry when it is back, with the same requestId.")
}

pub fn session_not_found(id: &str) -> Error {
    Code::NotFound
        .error(format!("session not found: {}", text::quote(id)))
        .hint("Use an id from session_create or session_list.")
}

impl From<Failure> for Error {
    fn from(
        Failure {
            message,
            data: name,
            ..
        }: Failure,
    ) -> Self {
        let message = text::head(&message, 2_000);
        let (code, hint) = match name.as_str() {
            rpc::CLOSED => return stopping(),
            "shim/unsupported" => (
                Code::HostError,
                Some("This version of dsh lacks the feature. The other tools still work."),
            ),
            "session/writer-held" => (
                Code::Conflict,
                Some("Another dsh process has the session open. Close it there."),
            ),
            "session/steer-unavailable" => (Code::Conflict, Some("Steering needs a running turn.")),
            "session/fork-unavailable" => (
                Code::Conflict,
                Some("Fork after a turn has ended, at an index from session_history."),
            ),
            "WorkspaceActiveSessionError" => (
                Code::Conflict,
                Some("session-active: pass stopActivity: true to stop it."),
            ),
            "session/agent-busy" | "session/conflict" | "session/migration-required" => {
                (Code::Conflict, None)
            }
            "gateway/bad-request" | "session/model-unavailable" => (Code::InvalidArgument, None),
            name if name.ends_with("not-found") || name.ends_with("NOT_FOUND") => {
                (Code::NotFound, None)
            }
            name if name.ends_with("-invalid") || name.contains("IMAGE") => {
                (Code::InvalidArgument, None)
            }
            _ => (Code::HostError, None),
        };
        let error = if name.is_empty() {
            message.to_owned()
        } else {
            format!("{message} ({name})")
        };
        Self {
            error,
            code,
            hint: hint.map(str::to_owned),
        }
    }
}

impl Host {
    pub fn new(peer: Peer) -> Self {
        Self {
            peer,
            slots: Semaphore::new(limits::HOST_CALLS),
            calls: Cell::new(0),
            events: Cell::new(0),
        }
    }

    pub fn notify(&self, method: &str, params: &impl Serialize) {
        self.peer.notify(method, params);
    }

    pub fn open_calls(&self) -> usize {
        limits::HOST_CALLS - self.slots.available_permits()
    }

    async fn send<T: DeserializeOwned>(&self, method: &str, params: &Value) -> Result<T> {
        self.calls.update(|calls| calls + 1);
        let answer = self.peer.call(method, params).await?;
        let unexpected = |error| {
            Code::HostError.error(format!(
                "dsh answered {method} in an unexpected form: {error}"
            ))
        };
        serde_json::from_str(answer.get()).map_err(unexpected)
    }

    pub async fn call_within<T: DeserializeOwned>(
        &self,
        deadline: Duration,
        method: &str,
        params: Value,
    ) -> Result<T> {
        let call = async {
            let _slot = self.slots.acquire().await;
            self.send(method, &params).await
        };
        let what = params["endpoint"].as_str().unwrap_or(method);
        tokio::time::timeout(deadline, call)
            .await
            .unwrap_or_else(|_| Err(timed_out(what)))
    }

    pub async fn call<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T> {
        self.call_within(limits::HOST_DEADLINE, method, params)
            .await
    }

    /// A call whose answer holds nothing.
    pub async fn tell(&self, method: &str, params: Value) -> Result<()> {
        self.call::<IgnoredAny>(method, params).await.map(drop)
    }

    /// One of dsh's remote endpoints.
    pub async fn invoke<T: DeserializeOwned>(&self, endpoint: &str, args: Value) -> Result<T> {
        self.call("invoke", json!({"endpoint": endpoint, "args": args}))
            .await
    }

    pub async fn invoke_slow<T: DeserializeOwned>(&self, endpoint: &str, args: Value) -> Result<T> {
        self.call_within(
            limits::SLOW_HOST_DEADLINE,
            "invoke",
            json!({"endpoint": endpoint, "args": args}),
        )
        .await
    }

    /// A `session/*` endpoint, whose arguments go inside `request`.
    pub async fn request<T: DeserializeOwned>(&self, endpoint: &str, request: Value) -> Result<T> {
        self.invoke(endpoint, json!({"request": request})).await
    }

    /// Reads events from `seq` `from`, without waking the session.
    pub async fn read<E: DeserializeOwned>(
        &self,
        session: &str,
        from: u64,
        limit: u64,
    ) -> Result<LogPage<E>> {
        let page = self
            .call(
                "session.read",
                json!({"sessionId": session, "from": from, "limit": limit}),
            )
            .await;
        page.map_err(|error| {
            if error.code == Code::NotFound {
                session_not_found(session)
            } else {
                error
            }
        })
    }

    /// Reads the log from `seq` `from` to its end, and shows `visit` each page.
    pub async fn read_all(
        &self,
        session: &str,
        mut from: u64,
        mut visit: impl AsyncFnMut(LogPage) -> Result<()>,
    ) -> Result<()> {
        loop {
            let page = self.read(session, from, PAGE_EVENTS).await?;
            from += page.events.len() as u64;
            let is_last = from >= page.total || page.events.is_empty();
            visit(page).await?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// Has no deadline: until dsh answers, nobody can tell whether the job will run.
    pub async fn prompt(&self, job: &Job, task: &str) -> Result<()> {
        let mode = if job.steer { "steer" } else { "queue" };
        let params = json!({"sessionId": job.session, "requestId": job.id, "mode": mode, "text": task, "images": job.images});
        let _slot = self.slots.acquire().await;
        self.send::<IgnoredAny>("session.prompt", &params)
            .await
            .map(drop)
    }

    pub async fn update_queue(&self, session: &str, message: &str, kind: &str) -> Result<()> {
        let request = json!({"sessionId": session, "itemId": message, "action": {"kind": kind}});
        self.request::<IgnoredAny>("session/updateQueue", request)
            .await
            .map(drop)
    }

    /// Writes the session's log, which dsh otherwise does up to 200 ms late.
    pub async fn flush(&self, session: &str) -> Result<()> {
        self.tell("session.flush", json!({"sessionId": session}))
            .await
    }

    pub async fn save_image(&self, base64: String, media_type: &str, name: &str) -> Result<Image> {
        let mut params = json!({"mediaType": media_type, "name": name});
        params["data"] = base64.into();
        self.call("image.save", params).await
    }

    pub async fn takes_images(&self, model: &Model) -> Result<bool> {
        let modalities: Option<Vec<String>> = self.call("model.modalities", json!(model)).await?;
        Ok(modalities.is_none_or(|kinds| kinds.iter().any(|kind| kind == "image")))
    }
}
