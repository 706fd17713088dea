//! `history.db`: a copy of the conversations, so that a page costs the same in
//! a log of any length and search needs no index in dsh. It is only a cache: deleting it loses nothing.

use super::cache::Cache;
use super::json_column;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::{Id, limits, text};
use crate::domain::fold::history::{Entry, Role};
use rusqlite::{Connection, OptionalExtension, params};
use std::collections::HashMap;

const VERSION: i32 = 2;
/// A long entry is kept in parts that start this far apart. Each runs on into the next for more than a
/// reply, so that any page, and any phrase, lies whole in one.
const STRIDE: usize = 256 * 1024;
const PART_BYTES: usize = STRIDE + limits::REPLY_BYTES + 8;
const SCHEMA: &str = "
    CREATE TABLE marks (session TEXT PRIMARY KEY, cursor INTEGER, last_time INTEGER, copied_at INTEGER);
    CREATE TABLE entries (session TEXT, seq INTEGER, role INTEGER, name TEXT, images TEXT, start INTEGER, text TEXT, PRIMARY KEY (session, seq, start));
    CREATE INDEX spoken ON entries (role) WHERE role < 2;
    CREATE INDEX illustrated ON entries (session) WHERE images != '[]';";

/// How much of a session's log has been copied.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark {
    pub cursor: u64,
    /// The time of the last event copied. A crash can take events back, and others then get their `seq`.
    pub last_time: i64,
    pub copied_at: i64,
}

/// The newest `limit` entries with one of `roles` before index `before`, each from byte `offset` of its text.
pub struct Wanted {
    pub roles: Vec<Role>,
    pub before: Option<u64>,
    pub limit: usize,
    pub offset: usize,
}

pub struct History(Cache);

fn read_mark(row: &rusqlite::Row) -> rusqlite::Result<Mark> {
    Ok(Mark {
        cursor: row.get::<_, i64>("cursor")? as u64,
        last_time: row.get("last_time")?,
        copied_at: row.get("copied_at")?,
    })
}

fn insert(db: &Connection, session: &str, entry: &Entry) -> rusqlite::Result<()> {
    let mut insert = db.prepare_cached("INSERT INTO entries VALUES (?,?,?,?,?,?,?)")?;
    let whole = &entry.text;
    for near in (0..whole.len().max(1)).step_by(STRIDE) {
        let start = whole.floor_char_boundary(near);
        let part = &whole[start..whole.ceil_char_boundary(near + PART_BYTES)];
        let images = text::json(&entry.images);
        insert.execute(params![
            session,
            entry.index as i64,
            entry.role as u8,
            entry.name,
            images,
            start as i64,
            part
        ])?;
    }
    Ok(())
}

/// As much of an entry's text from byte `offset` as fills a reply.
fn text_from(db: &Connection, session: &str, seq: i64, offset: usize) -> rusqlite::Result<String> {
    let mut query = db.prepare_cached("SELECT start, text FROM entries WHERE session = ? AND seq = ? AND start <= ? ORDER BY start DESC LIMIT 1")?;
    query.query_row(params![session, seq, offset as i64], |row| {
        let start = row.get::<_, i64>(0)? as usize;
        let (page, _) = text::page(
            row.get_ref(1)?.as_str()?,
            offset - start,
            limits::REPLY_BYTES,
        );
        Ok(page.to_owned())
    })
}

impl History {
    pub fn new(home: &Home) -> Self {
        Self(Cache::new(home.file("history.db"), SCHEMA, VERSION))
    }

    pub async fn keep_only(&self, sessions: Vec<Id>) -> Result<()> {
        self.0.keep_only(&["marks", "entries"], sessions).await
    }

    pub async fn mark(&self, session: Id) -> Result<Mark> {
        self.0
            .run(move |db| {
                let mark = db
                    .prepare_cached("SELECT * FROM marks WHERE session = ?")?
                    .query_row([session], read_mark);
                Ok(mark.optional()?.unwrap_or_default())
            })
            .await
    }

    pub async fn marks(&self) -> Result<HashMap<Id, Mark>> {
        self.0
            .run(|db| {
                db.prepare("SELECT * FROM marks")?
                    .query_map([], |row| Ok((row.get(0)?, read_mark(row)?)))?
                    .collect()
            })
            .await
    }

    /// Replaces a session's entries from `seq` `from` on.
    pub async fn write(
        &self,
        session: Id,
        from: u64,
        entries: Vec<Entry>,
        mark: Mark,
    ) -> Result<()> {
        self.0
            .run(move |db| {
                let batch = db.transaction()?;
                batch
                    .prepare_cached("DELETE FROM entries WHERE session = ? AND seq >= ?")?
                    .execute(params![session, from as i64])?;
                for entry in &entries {
                    insert(&batch, &session, entry)?;
                }
                let row = params![session, mark.cursor as i64, mark.last_time, mark.copied_at];
                batch
                    .prepare_cached("INSERT OR REPLACE INTO marks VALUES (?,?,?,?)")?
                    .execute(row)?;
                batch.commit()
            })
            .await
    }

    /// The wanted entries, newest first. Each has as much of its text as can fill a reply, and a little more.
    pub async fn page(
        &self,
        session: Id,
        Wanted {
            roles,
            before,
            limit,
            offset,
        }: Wanted,
    ) -> Result<Vec<Entry>> {
        let mask = roles.iter().fold(0, |mask, role| mask | 1 << *role as u8);
        let before = before
            .and_then(|index| i64::try_from(index).ok())
            .unwrap_or(i64::MAX);
        self.0.run(move |db| {
            let sql = "SELECT seq, role, name, images FROM entries WHERE session = ? AND seq < ? \
                AND start = 0 AND (? >> role) & 1 ORDER BY seq DESC LIMIT ?";
            let db = &*db;
            let mut query = db.prepare_cached(sql)?;
            let entries = query.query_map(params![session, before, mask, limit as i64], |row| {
                Ok(Entry {
                    index: row.get::<_, i64>("seq")? as u64,
                    role: Role::ALL[usize::from(row.get::<_, u8>("role")?)],
                    name: row.get("name")?,
                    text: text_from(db, &session, row.get("seq")?, offset)?,
                    images: json_column(row, "images")?,
                })
            })?;
            entries.collect()
        })
        .await
    }

    /// For each session where a person or the model said `phrase`, in any case: the last such entry's index and a
    /// snippet.
    pub async fn search(&self, phrase: &str) -> Result<HashMap<Id, (u64, String)>> {
        let phrase = phrase.to_lowercase();
        self.0
            .run(move |db| {
                let mut query =
                    db.prepare("SELECT session, seq, text FROM entries WHERE role < 2")?;
                let (mut rows, mut hits) = (query.query([])?, HashMap::<Id, (u64, String)>::new());
                while let Some(row) = rows.next()? {
                    let said = row.get_ref(2)?.as_str()?;
                    let lowered = said.to_lowercase();
                    let Some(at) = lowered.find(&phrase) else {
                        continue;
                    };
                    let (session, index) = (row.get(0)?, row.get::<_, i64>(1)? as u64);
                    if hits.get(&session).is_none_or(|(known, _)| *known < index) {
                        let start = lowered[..at].chars().count().saturating_sub(60);
                        hits.insert(
                            session,
                            (index, said.chars().skip(start).take(200).collect()),
                        );
                    }
                }
                Ok(hits)
            })
            .await
    }

    /// The images in a session's conversation.
    pub async fn images(&self, session: Id) -> Result<Vec<crate::domain::event::Image>> {
        self.0
            .run(move |db| {
                let mut query = db.prepare_cached(
                    "SELECT images FROM entries WHERE session = ? AND images != '[]'",
                )?;
                let lists =
                    query.query_map([session], |row| json_column::<Vec<_>>(row, "images"))?;
                Ok(lists.collect::<rusqlite::Result<Vec<_>>>()?.concat())
            })
            .await
    }
}
