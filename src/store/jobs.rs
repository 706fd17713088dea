//! The `jobs` table, with each job's text and the start of a long answer beside it.

use super::{Store, json_column};
use crate::base::error::Result;
use crate::base::{Id, text};
use crate::domain::fold::work::{Status, Work};
use crate::domain::job::Job;
use rusqlite::{Connection, OptionalExtension, Row, params};
use std::sync::Arc;

/// The size of a part of a long answer. A job's `work` keeps at least as much of its end, which
/// is more than a reply holds.
const PART_BYTES: usize = 64 * 1024;

/// Without its work.
pub(super) fn read(row: &Row) -> rusqlite::Result<Job> {
    let spec = json_column(row, "spec")?;
    Ok(Job::of(spec, json_column(row, "state")?, None))
}

pub(super) fn stored(status: Status) -> &'static str {
    match status {
        Status::Running => Status::Pending.name(),
        status => status.name(),
    }
}

pub fn job(db: &Connection, id: &str) -> Result<Option<Job>> {
    let mut query = db.prepare_cached("SELECT spec, state, work FROM jobs WHERE id = ?")?;
    let found = query.query_row([id], |row| {
        let work = json_column(row, "work")?;
        Ok(Job { work, ..read(row)? })
    });
    Ok(found.optional()?)
}

/// Cuts a long answer: the parts of its start, each with its offset, and the work without them.
fn cut(work: &Work) -> Option<(Vec<(usize, String)>, Work)> {
    let mut parts = Vec::new();
    let mut at = 0;
    while work.text.len() - at > 2 * PART_BYTES {
        let end = work.text.floor_char_boundary(at + PART_BYTES);
        parts.push((work.text_start + at, work.text[at..end].to_owned()));
        at = end;
    }
    (at > 0).then(|| (parts, work.without_start(at)))
}

fn write(db: &Connection, job: &Job) -> Result<()> {
    let mut save = db.prepare_cached(
        "INSERT INTO jobs VALUES (NULL,?,?,?,?,?,?,?,?,?,?) ON CONFLICT (id) DO UPDATE SET \
         status = excluded.status, settled_at = excluded.settled_at, state = excluded.state, \
         work = excluded.work",
    )?;
    save.execute(params![
        job.id,
        job.session,
        job.cwd.to_string_lossy(),
        job.caller,
        stored(job.status()),
        job.created_at,
        job.settled_at(),
        text::json(&job.spec),
        text::json(&job.state),
        job.work.as_ref().map(text::json),
    ])?;
    Ok(())
}

fn delete(db: &Connection, id: &str) -> Result<()> {
    db.prepare_cached("DELETE FROM jobs WHERE id = ?")?
        .execute([id])?;
    Ok(())
}

impl Store {
    pub fn job(&self, id: &str) -> Result<Option<Job>> {
        job(&self.db, id)
    }

    pub fn has_job(&self, id: &str) -> Result<bool> {
        Ok(self
            .db
            .prepare_cached("SELECT 1 FROM jobs WHERE id = ?")?
            .exists([id])?)
    }

    /// A job's whole text.
    pub fn task(&self, id: &str) -> Result<Option<String>> {
        let sql = "SELECT text FROM tasks WHERE job = ?";
        let mut query = self.db.prepare_cached(sql)?;
        Ok(query.query_row([id], |row| row.get(0)).optional()?)
    }

    /// The parts of a long answer that hold `bytes` from `offset` on, joined, and where they start.
    pub fn answer_from(&self, id: &str, offset: usize, bytes: usize) -> Result<(usize, String)> {
        let mut query = self.db.prepare_cached(
            "SELECT start, text FROM answers WHERE job = ?1 AND start < ?2 + ?3 AND start >= \
             (SELECT max(start) FROM answers WHERE job = ?1 AND start <= ?2) ORDER BY start",
        )?;
        let mut rows = query.query(params![id, offset as i64, bytes as i64])?;
        let mut start = offset;
        let mut joined = String::new();
        while let Some(row) = rows.next()? {
            start = start.min(row.get::<_, i64>(0)? as usize);
            joined.push_str(&row.get::<_, String>(1)?);
        }
        Ok((start, joined))
    }

    /// Oldest first. For the start, before any call is served.
    pub fn unfinished_jobs(&self) -> Result<Vec<Job>> {
        let mut query = self.db.prepare(
            "SELECT spec, state, work FROM jobs WHERE status IN ('pending', 'parked') \
             ORDER BY position",
        )?;
        let jobs = query.query_map([], |row| {
            let work = json_column(row, "work")?;
            Ok(Job { work, ..read(row)? })
        })?;
        Ok(jobs.collect::<rusqlite::Result<_>>()?)
    }

    /// The id of a session's newest job, and when it was sent.
    pub fn latest_job(&self, session: &str) -> Result<Option<(Id, i64)>> {
        let mut query = self.db.prepare_cached(
            "SELECT id, created_at FROM jobs WHERE session = ? ORDER BY position DESC LIMIT 1",
        )?;
        Ok(query
            .query_row([session], |row| row.try_into())
            .optional()?)
    }

    /// Records a job, and its text if that is new. With `is_new`, it replaces a row that a failed
    /// release left under its id. Gives the job as it is stored, without the start of a long answer.
    pub fn save_job(
        &self,
        mut job: Job,
        task: Option<String>,
        is_new: bool,
    ) -> impl Future<Output = Result<Job>> + use<> {
        let mut parts = Vec::new();
        if let Some((start, rest)) = job.work.as_deref().and_then(cut) {
            parts = start;
            job.work = Some(Arc::new(rest));
        }
        let saved = job.clone();
        let committed = self.commit(move |db| {
            if is_new {
                delete(db, &job.id)?;
            }
            write(db, &job)?;
            if let Some(task) = &task {
                db.prepare_cached("INSERT OR REPLACE INTO tasks VALUES (?,?)")?
                    .execute(params![job.id, task])?;
            }
            for (start, text) in &parts {
                db.prepare_cached("INSERT OR REPLACE INTO answers VALUES (?,?,?)")?
                    .execute(params![job.id, *start as i64, text])?;
            }
            Ok(())
        });
        async { committed.await.map(|()| saved) }
    }

    /// Frees the id of a job that was refused.
    pub fn release_job(&self, id: Id) -> impl Future<Output = Result<()>> + use<> {
        self.commit(move |db| delete(db, &id))
    }
}
