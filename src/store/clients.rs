//! The `clients` table, which lets MCP transport sessions outlive memory and restarts.

use super::{Store, json_column};
use crate::base::error::Result;
use crate::base::{Id, text};
use rusqlite::{Connection, OptionalExtension, params};
use std::collections::BTreeSet;

#[derive(Clone, Debug, PartialEq)]
pub struct SavedClient {
    pub id: Id,
    pub caller: Id,
    pub agent: String,
    pub connected_at: i64,
    pub seen_at: i64,
    pub subscriptions: BTreeSet<String>,
}

impl Store {
    pub fn client(&self, id: &str) -> Result<Option<SavedClient>> {
        let found = self
            .db
            .prepare_cached("SELECT * FROM clients WHERE id = ?")?
            .query_row([id], |row| {
                Ok(SavedClient {
                    id: row.get("id")?,
                    caller: row.get("caller")?,
                    agent: row.get("agent")?,
                    connected_at: row.get("connected_at")?,
                    seen_at: row.get("seen_at")?,
                    subscriptions: json_column(row, "subscriptions")?,
                })
            });
        Ok(found.optional()?)
    }

    pub fn save_client(&self, client: SavedClient) -> impl Future<Output = Result<()>> + use<> {
        self.commit(move |db| save(db, &client))
    }

    pub fn save_client_soon(&self, client: SavedClient) {
        self.commit_soon(move |db| save(db, &client));
    }

    pub async fn delete_client(&self, id: Id) -> Result<()> {
        self.commit(move |db| {
            db.execute("DELETE FROM clients WHERE id = ?", [&id])?;
            Ok(())
        })
        .await
    }
}

fn save(db: &Connection, client: &SavedClient) -> Result<()> {
    let mut save = db.prepare_cached("INSERT OR REPLACE INTO clients VALUES (?,?,?,?,?,?)")?;
    save.execute(params![
        client.id,
        client.caller,
        client.agent,
        client.connected_at,
        client.seen_at,
        text::json(&client.subscriptions)
    ])?;
    Ok(())
}
