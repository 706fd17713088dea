//! The SQLite store. Reads are point lookups on the caller's thread. Writes go to one thread, which commits all
//! that is queued in one transaction and acknowledges only then.

pub mod audit;
pub mod clients;
pub mod history;
pub mod jobs;
pub mod sessions;
#[cfg(test)]
mod tests;
pub mod tokens;

use crate::base::error::{Code, Error, Result};
use crate::base::home::Home;
use crate::base::limits;
use anyhow::{Context, bail, ensure};
use rusqlite::{Connection, Row, TransactionBehavior, types::Type};
use serde::de::DeserializeOwned;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;

/// Step N takes a store from version N to N + 1. Released steps never change.
const MIGRATIONS: [&str; 1] = [include_str!("migrations/1.sql")];
/// How long a write that nobody waits for may wait for company, to save a disk flush.
const LINGER: Duration = Duration::from_millis(100);

/// Opens the store, creating or migrating it. One that cannot be used is left exactly as it is.
pub fn open(home: &Home) -> anyhow::Result<Connection> {
    home.prepare()?;
    let path = home.file("store.db");
    let opened = Connection::open(&path)
        .map_err(Into::into)
        .and_then(migrate);
    opened.with_context(|| format!("cannot use the store {}", path.display()))
}

fn migrate(mut db: Connection) -> anyhow::Result<Connection> {
    let version =
        |db: &Connection| db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
    db.busy_timeout(Duration::from_secs(10))?;
    let found = version(&db).map_err(explain)? as usize;
    ensure!(
        found <= MIGRATIONS.len(),
        "it has format {found}, from a newer rice; this one reads up to {}. Upgrade rice",
        MIGRATIONS.len()
    );
    db.pragma_update(None, "journal_mode", "WAL")
        .map_err(explain)?;
    db.pragma_update(None, "synchronous", "FULL")?;
    if found < MIGRATIONS.len() {
        let change = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for step in MIGRATIONS.iter().skip(version(&change)? as usize) {
            change.execute_batch(step)?;
        }
        change.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
        change.commit()?;
    }
    Ok(db)
}

const DAMAGED: &str = "it is damaged, and was left as it is. Restore it from a backup, or move it away to start empty";

fn explain(error: rusqlite::Error) -> anyhow::Error {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    let damaged = matches!(
        error.sqlite_error_code(),
        Some(DatabaseCorrupt | NotADatabase)
    );
    if damaged {
        anyhow::anyhow!("{DAMAGED} ({error})")
    } else {
        error.into()
    }
}

/// Opens the store and reads every page of it.
pub fn open_checked(home: &Home) -> anyhow::Result<Connection> {
    let db = open(home)?;
    let verdict = db.pragma_query_value(None, "quick_check", |row| row.get::<_, String>(0));
    match verdict.unwrap_or_else(|error| error.to_string()).as_str() {
        "ok" => Ok(db),
        fault => {
            bail!(
                "cannot use the store {}: {DAMAGED} ({})",
                home.file("store.db").display(),
                crate::base::text::quote(fault)
            )
        }
    }
}

type Change = Box<dyn FnOnce(&Connection) -> rusqlite::Result<usize> + Send>;

struct Write {
    change: Change,
    done: Option<oneshot::Sender<Result<()>>>,
}

pub struct Store {
    db: Connection,
    writes: mpsc::Sender<Write>,
}

impl Store {
    pub fn open(home: &Home) -> anyhow::Result<Self> {
        let (writer, db) = (open_checked(home)?, open(home)?);
        let (writes, queued) = mpsc::channel();
        std::thread::Builder::new()
            .name("store".into())
            .spawn(move || write_until_closed(writer, &queued))?;
        Ok(Self { db, writes })
    }

    /// Queues a change at once; the future resolves when it is on disk.
    fn commit<F>(&self, change: F) -> impl Future<Output = Result<()>> + use<F>
    where
        F: FnOnce(&Connection) -> rusqlite::Result<usize> + Send + 'static,
    {
        let (done, committed) = oneshot::channel();
        let _ = self.writes.send(Write {
            change: Box::new(change),
            done: Some(done),
        });
        async {
            committed
                .await
                .unwrap_or_else(|_| Err(Code::HostError.error("the store's writer has stopped")))
        }
    }

    /// Queues a change that nothing waits for.
    fn commit_soon(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<usize> + Send + 'static,
    ) {
        let _ = self.writes.send(Write {
            change: Box::new(change),
            done: None,
        });
    }

    /// Resolves when everything queued so far is on disk.
    pub async fn flush(&self) -> Result<()> {
        self.commit(|_| Ok(0)).await
    }

    /// Deletes settled jobs and MCP sessions that are past their time.
    pub async fn prune(&self, now: i64, session_ttl_ms: u64) -> Result<()> {
        let idle_since = if session_ttl_ms == 0 {
            0
        } else {
            now.saturating_sub_unsigned(session_ttl_ms)
        };
        self.commit(move |db| {
            db.execute("DELETE FROM clients WHERE seen_at < ?", [idle_since])?;
            db.execute(
                "DELETE FROM requests WHERE settled_at < ?",
                [now - limits::RETENTION_MS],
            )
        })
        .await
    }
}

fn write_until_closed(mut db: Connection, queued: &mpsc::Receiver<Write>) {
    while let Ok(first) = queued.recv() {
        let until = Instant::now() + LINGER;
        let mut batch = vec![first];
        while batch.last().is_some_and(|write| write.done.is_none())
            && let Some(left) = until.checked_duration_since(Instant::now())
            && let Ok(next) = queued.recv_timeout(left)
        {
            batch.push(next);
        }
        batch.extend(queued.try_iter());
        let (changes, waiters): (Vec<_>, Vec<_>) = batch
            .into_iter()
            .map(|write| (write.change, write.done))
            .unzip();
        let outcome = apply(&mut db, changes).map_err(Error::from);
        if let Err(error) = &outcome {
            tracing::error!(%error, "commit failed");
        }
        for done in waiters.into_iter().flatten() {
            let _ = done.send(outcome.clone());
        }
    }
}

fn apply(db: &mut Connection, changes: Vec<Change>) -> rusqlite::Result<()> {
    let batch = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for change in changes {
        change(&batch)?;
    }
    batch.commit()
}

/// A column that holds JSON. NULL reads as JSON's null.
fn json_column<T: DeserializeOwned>(row: &Row, name: &str) -> rusqlite::Result<T> {
    let text = row.get_ref(name)?.as_str_or_null()?.unwrap_or("null");
    serde_json::from_str(text)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))
}

/// A column that holds the name of an enum's variant.
fn name_column<T: DeserializeOwned>(row: &Row, name: &str) -> rusqlite::Result<T> {
    let variant = serde_json::Value::String(row.get(name)?);
    serde_json::from_value(variant)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))
}
