//! A SQLite file that holds only what can be read from dsh again. One that is damaged, or of
//! another version, is thrown away.

use crate::base::error::Result;
use crate::base::{Id, text};
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode};
use std::path::PathBuf;
use std::sync::Arc;

pub(super) struct Cache(Arc<File>);

struct File {
    path: PathBuf,
    schema: &'static str,
    version: i32,
    /// Opened on first use.
    db: Mutex<Option<Connection>>,
}

impl Cache {
    pub fn new(path: PathBuf, schema: &'static str, version: i32) -> Self {
        Self(Arc::new(File {
            path,
            schema,
            version,
            db: Mutex::default(),
        }))
    }

    /// Runs a query off the event loop.
    pub async fn run<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let file = self.0.clone();
        Ok(tokio::task::spawn_blocking(move || file.run(query)).await??)
    }

    /// Deletes from each of `tables` the rows of the sessions that are not among `kept`.
    pub async fn keep_only(&self, tables: &'static [&str], kept: Vec<Id>) -> Result<()> {
        self.run(move |db| {
            let kept = text::json(&kept);
            let batch = db.transaction()?;
            // The first table has one row for each session, and so is quick to search.
            let gone = format!(
                "SELECT session FROM {} EXCEPT SELECT value FROM json_each(?)",
                tables[0]
            );
            for table in tables.iter().rev() {
                batch.execute(
                    &format!("DELETE FROM {table} WHERE session IN ({gone})"),
                    [&kept],
                )?;
            }
            batch.commit()
        })
        .await
    }
}

impl File {
    fn run<T>(
        &self,
        query: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        let mut slot = self.db.lock();
        let mut db = slot.take().map_or_else(|| self.connect(), Ok)?;
        let result = query(&mut db);
        let code = result
            .as_ref()
            .err()
            .and_then(rusqlite::Error::sqlite_error_code);
        if code == Some(ErrorCode::DatabaseCorrupt) {
            drop(db);
            self.discard();
        } else {
            *slot = Some(db);
        }
        result
    }

    fn connect(&self) -> rusqlite::Result<Connection> {
        let is_current = |db: &Connection| {
            db.pragma_query_value(None, "user_version", |row| row.get(0)) == Ok(self.version)
        };
        let db = match Connection::open(&self.path).ok().filter(is_current) {
            Some(db) => db,
            None => {
                self.discard();
                let db = Connection::open(&self.path)?;
                db.pragma_update(None, "journal_mode", "WAL")?;
                db.execute_batch(self.schema)?;
                db.pragma_update(None, "user_version", self.version)?;
                db
            }
        };
        db.pragma_update(None, "synchronous", "NORMAL")?;
        Ok(db)
    }

    fn discard(&self) {
        for suffix in ["", "-wal", "-shm"] {
            let mut name = self.path.clone().into_os_string();
            name.push(suffix);
            let _ = std::fs::remove_file(name);
        }
    }
}
