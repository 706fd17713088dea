//! The SQLite store. A lookup by key runs on the caller's thread. A scan runs on a thread of the
//! blocking pool, and a write on the writer's, so that neither holds up the actors.

pub mod audit;
mod cache;
pub mod clients;
mod copies;
mod file;
pub mod folds;
pub mod history;
pub mod jobs;
pub mod search;
pub mod sessions;
#[cfg(test)]
mod tests;
pub mod tokens;
mod writer;

#[cfg(test)]
pub use file::FORMAT;
pub use file::{backup, open, open_checked};

use crate::base::error::{Code, Result};
use crate::base::home::Home;
use crate::base::limits;
use parking_lot::Mutex;
use rusqlite::{Connection, Row, types::Type};
use serde::de::DeserializeOwned;
use std::sync::{Arc, mpsc};
use tokio::sync::oneshot;
use writer::Write;

pub struct Store {
    db: Connection,
    scanner: Arc<Mutex<Connection>>,
    writes: mpsc::Sender<Write>,
}

impl Store {
    /// For the server, which holds the profile's lock.
    pub fn open(home: &Home) -> anyhow::Result<Self> {
        let writer = file::open_locked(home)?;
        let (writes, queued) = mpsc::channel();
        std::thread::Builder::new()
            .name("store".into())
            .spawn(move || writer::write_until_closed(writer, &queued))?;
        Ok(Self {
            db: file::connect(home)?,
            scanner: Arc::new(Mutex::new(file::connect(home)?)),
            writes,
        })
    }

    /// Queues a change at once; the future resolves when it is on disk.
    pub fn commit<F>(&self, change: F) -> impl Future<Output = Result<()>> + use<F>
    where
        F: Fn(&Connection) -> Result<()> + Send + 'static,
    {
        let (done, committed) = oneshot::channel();
        let _ = self.writes.send(Write {
            change: Box::new(change),
            done: Some(done),
        });
        let stopped = |_| Err(Code::HostError.error("the store's writer has stopped"));
        async move { committed.await.unwrap_or_else(stopped) }
    }

    /// Queues a change that nothing waits for.
    fn commit_soon(&self, change: impl Fn(&Connection) -> Result<()> + Send + 'static) {
        let _ = self.writes.send(Write {
            change: Box::new(change),
            done: None,
        });
    }

    /// Runs a query that may read many rows.
    pub async fn scan<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let scanner = self.scanner.clone();
        tokio::task::spawn_blocking(move || query(&scanner.lock())).await?
    }

    /// Resolves when everything queued so far is on disk.
    pub async fn flush(&self) -> Result<()> {
        self.commit(|_| Ok(())).await
    }

    /// Moves all that was written into `store.db` itself, so that a copy of that one file is whole.
    pub async fn checkpoint(&self) -> Result<()> {
        self.flush().await?;
        self.scan(|db| Ok(db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?))
            .await
    }

    /// Deletes settled jobs and MCP sessions that are past their time.
    pub async fn prune(&self, now: i64, session_ttl_ms: u64) -> Result<()> {
        let idle_since = match session_ttl_ms {
            0 => 0,
            ttl => now.saturating_sub_unsigned(ttl),
        };
        let settled_before = now - limits::RETENTION_MS;
        self.commit(move |db| {
            db.execute("DELETE FROM clients WHERE seen_at < ?", [idle_since])?;
            db.execute("DELETE FROM jobs WHERE settled_at < ?", [settled_before])?;
            Ok(())
        })
        .await
    }
}

fn unreadable(error: serde_json::Error) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into())
}

/// A column that holds JSON. NULL reads as JSON's null.
fn json_column<T: DeserializeOwned>(row: &Row, name: &str) -> rusqlite::Result<T> {
    let text = row.get_ref(name)?.as_str_or_null()?.unwrap_or("null");
    serde_json::from_str(text).map_err(unreadable)
}

/// A column that holds the name of an enum's variant.
fn name_column<T: DeserializeOwned>(row: &Row, name: &str) -> rusqlite::Result<T> {
    serde_json::from_value(serde_json::Value::String(row.get(name)?)).map_err(unreadable)
}
