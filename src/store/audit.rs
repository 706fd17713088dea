//! The audit log: who did what, when, with which outcome. It never holds a prompt or a secret.

use super::Store;
use crate::base::error::Result;
use crate::base::{limits, now_ms, text};
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize)]
pub struct Record {
    pub id: i64,
    pub time: i64,
    pub caller: String,
    pub action: String,
    pub target: String,
    pub outcome: String,
    /// The reason for a refusal, or what a change was from and to.
    pub detail: String,
}

/// Each text matches anywhere in its column, in any case.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    pub caller: String,
    pub action: String,
    pub target: String,
    pub outcome: String,
    pub before: Option<i64>,
}

/// The caller, the action, its target, the outcome and the detail.
type Columns<'a> = [&'a str; 5];

pub fn record(db: &Connection, time: i64, columns: Columns) -> Result<()> {
    let [caller, action, target, outcome, _] = columns.map(|column| text::head(column, 300));
    let detail = text::head(columns[4], 2000);
    db.prepare_cached("INSERT INTO audit VALUES (NULL,?,?,?,?,?,?)")?
        .execute(params![time, caller, action, target, outcome, detail])?;
    db.prepare_cached("DELETE FROM audit WHERE id <= ?")?
        .execute([db.last_insert_rowid() - limits::AUDIT_ROWS])?;
    Ok(())
}

impl Store {
    pub fn audit(&self, caller: &str, action: &str, target: &str, outcome: &str) {
        self.audit_in_detail([caller, action, target, outcome, ""]);
    }

    pub fn audit_in_detail(&self, columns: Columns) {
        let time = now_ms();
        let columns = columns.map(str::to_owned);
        self.commit_soon(move |db| record(db, time, columns.each_ref().map(String::as_str)));
    }

    /// Newest first.
    pub async fn audit_records(&self, filter: Filter, limit: u32) -> Result<Vec<Record>> {
        self.scan(move |db| records(db, &filter, limit)).await
    }
}

fn records(db: &Connection, filter: &Filter, limit: u32) -> Result<Vec<Record>> {
    let mut query = db.prepare_cached(
            "SELECT * FROM audit WHERE id < ? AND instr(lower(caller), lower(?)) AND instr(lower(action), lower(?)) \
             AND instr(lower(target), lower(?)) AND instr(lower(outcome), lower(?)) ORDER BY id DESC LIMIT ?",
        )?;
    let Filter {
        caller,
        action,
        target,
        outcome,
        before,
    } = filter;
    let records = query.query_map(
        params![
            before.unwrap_or(i64::MAX),
            caller,
            action,
            target,
            outcome,
            limit
        ],
        |row| {
            let (id, time, caller, action, target, outcome, detail) = row.try_into()?;
            Ok(Record {
                id,
                time,
                caller,
                action,
                target,
                outcome,
                detail,
            })
        },
    )?;
    Ok(records.collect::<rusqlite::Result<_>>()?)
}
