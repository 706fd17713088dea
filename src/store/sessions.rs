//! The `sessions` table: who created a session, and whether its creation was finished.

use super::Store;
use crate::base::Id;
use crate::base::error::Result;
use rusqlite::{OptionalExtension, params};

#[derive(Clone, Debug, PartialEq)]
pub struct Creation {
    pub session: Id,
    pub request: Id,
    pub fingerprint: String,
    pub creator: Id,
    pub depth: u32,
    pub ready: bool,
}

impl Store {
    pub fn creation_of(&self, session: &str) -> Result<Option<Creation>> {
        self.creation("SELECT * FROM sessions WHERE id = ?", session)
    }

    pub fn creation_by(&self, request: &str) -> Result<Option<Creation>> {
        self.creation("SELECT * FROM sessions WHERE request = ?", request)
    }

    fn creation(&self, sql: &str, key: &str) -> Result<Option<Creation>> {
        let found = self.db.prepare_cached(sql)?.query_row([key], |row| {
            Ok(Creation {
                session: row.get("id")?,
                request: row.get("request")?,
                fingerprint: row.get("fingerprint")?,
                creator: row.get("creator")?,
                depth: row.get("depth")?,
                ready: row.get("ready")?,
            })
        });
        Ok(found.optional()?)
    }

    pub async fn save_creation(&self, creation: &Creation) -> Result<()> {
        let Creation {
            session,
            request,
            fingerprint,
            creator,
            depth,
            ready,
        } = creation.clone();
        self.commit(move |db| {
            let mut save =
                db.prepare_cached("INSERT OR REPLACE INTO sessions VALUES (?,?,?,?,?,?)")?;
            save.execute(params![
                session,
                request,
                fingerprint,
                creator,
                depth,
                ready
            ])?;
            Ok(())
        })
        .await
    }
}
