//! The `requests` table.

use super::{Store, json_column, name_column};
use crate::base::error::Result;
use crate::base::{Id, text};
use crate::domain::fold::work::Status;
use crate::domain::job::Job;
use rusqlite::{OptionalExtension, Row, params};
use std::ops::ControlFlow;
use std::path::PathBuf;

const COLUMNS: &str = "id, session, cwd, caller, depth, fingerprint, steer, created_at, settled_at, status, message, preview, images";

fn read(row: &Row) -> rusqlite::Result<Job> {
    Ok(Job {
        id: row.get("id")?,
        session: row.get("session")?,
        cwd: PathBuf::from(row.get::<_, String>("cwd")?),
        caller: row.get("caller")?,
        depth: row.get("depth")?,
        fingerprint: row.get("fingerprint")?,
        steer: row.get("steer")?,
        created_at: row.get("created_at")?,
        settled_at: row.get("settled_at")?,
        status: name_column(row, "status")?,
        message: row.get("message")?,
        preview: row.get("preview")?,
        images: json_column(row, "images")?,
        work: None,
        summary: Default::default(),
    })
}

/// `running` is not stored.
pub fn stored(status: Status) -> Status {
    if status == Status::Running {
        Status::Pending
    } else {
        status
    }
}

impl Store {
    pub fn job(&self, id: &str) -> Result<Option<Job>> {
        let mut query = self.db.prepare_cached(&format!(
            "SELECT {COLUMNS}, work FROM requests WHERE id = ?"
        ))?;
        Ok(query
            .query_row([id], |row| {
                Ok(Job {
                    work: json_column(row, "work")?,
                    ..read(row)?
                })
            })
            .optional()?)
    }

    /// The text of a job that has not settled.
    pub fn task(&self, id: &str) -> Result<String> {
        Ok(self
            .db
            .prepare_cached("SELECT task FROM requests WHERE id = ?")?
            .query_row([id], |row| row.get(0))?)
    }

    /// Oldest first.
    pub fn unfinished_jobs(&self) -> Result<Vec<Job>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM requests WHERE status IN ('pending', 'parked') ORDER BY rowid"
        );
        Ok(self
            .db
            .prepare(&sql)?
            .query_map([], read)?
            .collect::<rusqlite::Result<_>>()?)
    }

    /// Shows `visit` the jobs before position `before`, newest first, without their work, until it breaks.
    pub fn scan_jobs(
        &self,
        session: Option<&str>,
        status: Option<Status>,
        before: i64,
        mut visit: impl FnMut(i64, Job) -> ControlFlow<()>,
    ) -> Result<()> {
        // Each filter is written in or left out, so that SQLite can pick an index.
        let by_session = if session.is_some() {
            "session = ?2"
        } else {
            "?2 IS NULL"
        };
        let by_status = if status.is_some() {
            "status = ?3"
        } else {
            "?3 IS NULL"
        };
        let mut query = self.db.prepare_cached(&format!(
            "SELECT rowid, {COLUMNS} FROM requests WHERE rowid < ?1 AND {by_session} AND {by_status} ORDER BY rowid DESC"
        ))?;
        let mut rows = query.query(params![
            before,
            session,
            status.map(|status| stored(status).name())
        ])?;
        while let Some(row) = rows.next()?
            && visit(row.get(0)?, read(row)?).is_continue()
        {}
        Ok(())
    }

    /// The id must be free. A row that a failed release left behind is replaced.
    pub fn reserve_job(&self, job: &Job, task: String) -> impl Future<Output = Result<()>> + use<> {
        let job = job.clone();
        self.commit(move |db| {
            let sql = format!(
                "INSERT OR REPLACE INTO requests ({COLUMNS}, task) VALUES (?,?,?,?,?,?,?,?,NULL,'pending',NULL,?,?,?)"
            );
            db.prepare_cached(&sql)?.execute(params![
                job.id,
                job.session,
                job.cwd.to_string_lossy(),
                job.caller,
                job.depth,
                job.fingerprint,
                job.steer,
                job.created_at,
                job.preview,
                text::json(&job.images),
                task,
            ])
        })
    }

    /// Records a job's status and work, and its new text if it was edited.
    pub fn update_job(
        &self,
        job: &Job,
        task: Option<String>,
    ) -> impl Future<Output = Result<()>> + use<> {
        let task = if job.status.is_settled() {
            Some(String::new())
        } else {
            task
        };
        let Job {
            id,
            status,
            message,
            settled_at,
            preview,
            work,
            ..
        } = job.clone();
        self.commit(move |db| {
            let sql = "UPDATE requests SET status = ?, message = ?, settled_at = ?, preview = ?, work = ?, \
                       task = coalesce(?, task) WHERE id = ?";
            let work = work.as_ref().map(text::json);
            db.prepare_cached(sql)?.execute(params![
                stored(status).name(),
                message,
                settled_at,
                preview,
                work,
                task,
                id
            ])
        })
    }

    /// Frees the id of a job that dsh refused.
    pub fn release_job(&self, id: Id) -> impl Future<Output = Result<()>> + use<> {
        self.commit(move |db| db.execute("DELETE FROM requests WHERE id = ?", [id]))
    }
}
