//! The audit log: who did what, when, with which outcome. It never holds a prompt or a secret.

use super::Store;
use crate::base::error::Result;
use crate::base::{limits, now_ms, text};
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "AuditRecord"))]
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

/// Each text matches anywhere in its column, in any case. `target` also matches the detail.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    pub caller: String,
    pub action: String,
    pub target: String,
    pub outcome: String,
    /// Only what was refused, denied or failed.
    pub refused: bool,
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

/// The outcomes of what went ahead.
const GRANTED: [&str; 5] = [
    "ok",
    "allowed-once",
    "allowed-in-advance",
    "remembered",
    "answered",
];

fn records(db: &Connection, filter: &Filter, limit: u32) -> Result<Vec<Record>> {
    // SQLite's `lower` knows only ASCII.
    let [caller, action, target, outcome] = [
        &filter.caller,
        &filter.action,
        &filter.target,
        &filter.outcome,
    ]
    .map(|text| text.trim().to_lowercase());
    let has = |column: &str, wanted: &str| column.to_lowercase().contains(wanted);
    let matches = |record: &Record| {
        has(&record.caller, &caller)
            && has(&record.action, &action)
            && (has(&record.target, &target) || has(&record.detail, &target))
            && has(&record.outcome, &outcome)
            && !(filter.refused && GRANTED.contains(&&*record.outcome))
    };
    let mut query = db.prepare_cached("SELECT * FROM audit WHERE id < ? ORDER BY id DESC")?;
    let all = query.query_map([filter.before.unwrap_or(i64::MAX)], |row| {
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
    })?;
    let found = all.filter(|record| record.as_ref().map_or(true, matches));
    Ok(found
        .take(limit as usize)
        .collect::<rusqlite::Result<_>>()?)
}
