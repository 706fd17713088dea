//! The host link: one typed method for each call into dsh. `plugin/methods.js` is the other end.

pub mod catalog;
pub mod confinement;
mod failure;
mod images;
mod inbox;
pub mod index;
pub mod log;
mod run;
pub mod sessions;
pub mod shim;
pub mod stamp;

pub use failure::{session_not_found, stopping, timed_out};
pub use log::{Header, LogPage};

use crate::base::error::{Code, Result};
use crate::base::limits;
use crate::base::rpc::Peer;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use std::cell::Cell;
use tokio::sync::Semaphore;

#[derive(Clone, Copy)]
enum Deadline {
    Usual,
    /// For calls that may ask a model, or read every session.
    Long,
    None,
}

/// Gives the folders that a path in a private copy stands for, nearest first.
pub type OriginalsOf = Box<dyn Fn(&std::path::Path) -> Vec<std::path::PathBuf>>;

pub struct Host {
    peer: Peer,
    originals_of: OriginalsOf,
    slots: Semaphore,
    calls: Cell<u64>,
    catalog: catalog::Catalog,
}

impl Host {
    pub fn new(peer: Peer, originals_of: OriginalsOf) -> Self {
        Self {
            peer,
            originals_of,
            slots: Semaphore::new(limits::HOST_CALLS),
            calls: Cell::new(0),
            catalog: Default::default(),
        }
    }

    pub fn calls(&self) -> u64 {
        self.calls.get()
    }

    pub fn open_calls(&self) -> usize {
        limits::HOST_CALLS - self.slots.available_permits()
    }

    /// Any of dsh's remote endpoints. Only the bridge may call one that has no method here.
    pub async fn bridge(&self, endpoint: &str, args: Value) -> Result<Value> {
        self.invoke(Deadline::Long, endpoint, args).await
    }

    async fn send<T: DeserializeOwned>(
        &self,
        deadline: Deadline,
        method: &str,
        params: Value,
    ) -> Result<T> {
        let call = async {
            let _slot = self.slots.acquire().await;
            self.calls.update(|calls| calls + 1);
            let answer = self.peer.call(method, &params).await?;
            serde_json::from_str(answer.get()).map_err(|error| {
                let fault = format!("dsh answered {method} in an unexpected form: {error}");
                Code::HostError.error(fault)
            })
        };
        let limit = match deadline {
            Deadline::Usual => limits::HOST_DEADLINE,
            Deadline::Long => limits::SLOW_HOST_DEADLINE,
            Deadline::None => return call.await,
        };
        let what = params["endpoint"].as_str().unwrap_or(method);
        let answered = tokio::time::timeout(limit, call).await;
        answered.unwrap_or_else(|_| Err(timed_out(what)))
    }

    async fn call<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T> {
        self.send(Deadline::Usual, method, params).await
    }

    /// A call whose answer holds nothing.
    async fn tell(&self, method: &str, params: Value) -> Result<()> {
        let IgnoredAny = self.call(method, params).await?;
        Ok(())
    }

    /// The same, with no deadline.
    async fn insist(&self, method: &str, params: Value) -> Result<()> {
        let IgnoredAny = self.send(Deadline::None, method, params).await?;
        Ok(())
    }

    async fn invoke<T: DeserializeOwned>(
        &self,
        deadline: Deadline,
        endpoint: &str,
        args: Value,
    ) -> Result<T> {
        let params = json!({"endpoint": endpoint, "args": args});
        self.send(deadline, "invoke", params).await
    }

    /// A `session/*` endpoint, whose arguments go inside `request`.
    async fn request<T: DeserializeOwned>(&self, endpoint: &str, request: Value) -> Result<T> {
        let args = json!({"request": request});
        self.invoke(Deadline::Usual, endpoint, args).await
    }
}
