//! Saving a session's fold while its log is at rest, and using it in place of the log for as long as
//! that has not changed. A saved fold that cannot be had is no fault: the log is then read.

use super::Sessions;
use crate::base::Id;
use crate::base::error::Result;
use crate::domain::fold::Progress;
use crate::host::index::Row;
use crate::host::log::SessionLog;
use crate::host::stamp::{self, Stamp};
use futures_util::future::try_join_all;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::time::SystemTime;
use tokio::task::spawn_blocking;

/// With more logs than this to read, dsh's own list is quicker.
const UNSAVED_LOGS: usize = 64;
/// A result with more text is found in the log again.
const RESULT_BYTES: usize = 64 * 1024;

#[derive(Serialize, Deserialize)]
struct Listing {
    stamp: Stamp,
    row: Row,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    stamp: Stamp,
    log: SessionLog,
    /// What the log adds to jobs that had settled. Their records may lack it.
    amendments: IndexMap<Id, Progress>,
}

impl Sessions {
    /// Reads on from `log`, and gives the progress that the session's jobs are to be told.
    pub(super) async fn read_on(
        &self,
        id: &Id,
        mut log: SessionLog,
    ) -> Result<(SessionLog, IndexMap<Id, Progress>)> {
        if log.fold.cursor == 0
            && let Ok(Some(saved)) = self.restore(id).await
        {
            return Ok((saved.log, saved.amendments));
        }
        let deps = self.deps();
        let wanted = |job: &Id, progress: &Progress| deps.submissions.wants(job, progress);
        let changes = log.catch_up(&deps.host, id, wanted).await?;
        Ok((log, changes))
    }

    async fn restore(&self, id: &Id) -> Result<Option<Saved>> {
        let deps = self.deps();
        let is_live = deps.index.known(id).is_some_and(|row| row.live);
        // Only the log itself says what became of an unfinished job.
        if is_live || deps.submissions.has_unfinished(id) || !deps.folds.exists() {
            return Ok(None);
        }
        let holds = |saved: &Saved| saved.stamp.still_holds();
        let Some(mut saved) = deps.folds.fold(id.clone(), holds).await? else {
            return Ok(None);
        };
        let now = deps.host.live_sessions(Some(id)).await?;
        if !now.ids.is_empty() || !saved.stamp.is_below(&now.root) {
            return Ok(None);
        }
        deps.host.locate(&mut saved.log.header);
        saved.log.restored_at = Some(saved.log.fold.cursor);
        Ok(Some(saved))
    }

    /// Reads a session's log and saves its fold, unless more is about to come of it.
    pub async fn save_fold(&self, id: &Id) -> Result<()> {
        let deps = self.deps();
        let began = SystemTime::now();
        let is_amendment = |job: &Id, progress: &Progress| deps.submissions.wants(job, progress);
        let is_in_log_alone = |job: &Id, progress: &Progress| {
            matches!(progress, Progress::Settled { work, .. } if work.text.len() <= RESULT_BYTES)
                && deps.store.has_job(job).is_ok_and(|is_stored| !is_stored)
        };
        let mut log = SessionLog::default();
        let mut results = log
            .catch_up(&deps.host, id, |job, progress| {
                is_amendment(job, progress) || is_in_log_alone(job, progress)
            })
            .await?;
        if log.elsewhere || !log.fold.is_quiet() || deps.submissions.has_unfinished(id) {
            return Ok(());
        }
        // Events that were only in dsh's memory then make the file too new.
        if log.live {
            deps.host.flush(id).await?;
        }
        let file = log.file.clone().unwrap_or_default();
        let Some(stamp) = spawn_blocking(move || Stamp::at_rest_since(&file, began)).await? else {
            return Ok(());
        };

        // As it will be found once dsh has let go of it.
        log.live = false;
        log.fold.halt();
        let mut amendments = results.clone();
        amendments.retain(|job, progress| is_amendment(job, progress));
        results
            .retain(|job, _| !amendments.contains_key(job) && log.fold.work_so_far(job).is_none());
        let listing = Listing {
            stamp: stamp.clone(),
            row: log.row(),
        };
        let saved = Saved {
            stamp,
            log,
            amendments,
        };
        deps.folds.save(id.clone(), listing, saved, results).await
    }

    /// What became of a job that only the log knows of, if that was saved with `log`.
    pub fn saved_result(
        &self,
        log: &SessionLog,
        job: &Id,
    ) -> impl Future<Output = Option<Progress>> + use<'_> {
        let is_as_saved = log.restored_at == Some(log.fold.cursor);
        let (session, job) = (log.header.id.clone(), job.clone());
        async move {
            match is_as_saved {
                true => self.deps().folds.result(session, job).await.ok()?,
                false => None,
            }
        }
    }

    /// The sessions whose saved fold still holds.
    pub async fn saved(&self) -> Result<HashSet<Id>> {
        let listings = self.listings().await?.into_iter();
        Ok(listings.map(|listing| listing.row.header.id).collect())
    }

    /// Forgets the saved folds of all other sessions.
    pub async fn keep_saved(&self, sessions: Vec<Id>) -> Result<()> {
        self.deps().folds.keep_only(sessions).await
    }

    async fn listings(&self) -> Result<Vec<Listing>> {
        if !self.deps().folds.exists() {
            return Ok(Vec::new());
        }
        let mut listings: Vec<Listing> = self.deps().folds.listings().await?;
        let checked = spawn_blocking(move || {
            listings.retain(|listing| listing.stamp.still_holds());
            listings
        });
        Ok(checked.await?)
    }

    /// A row for every session that dsh has.
    pub async fn list(&self) -> Result<Vec<Row>> {
        let host = &self.deps().host;
        let mut rows = match self.list_from_saved().await {
            Ok(Some(rows)) => rows,
            _ => host.list_sessions().await?,
        };
        for row in &mut rows {
            host.locate(&mut row.header);
        }
        Ok(rows)
    }

    async fn list_from_saved(&self) -> Result<Option<Vec<Row>>> {
        let deps = self.deps();
        if !deps.folds.exists() {
            return Ok(None);
        }
        let found = async {
            let live = deps.host.live_sessions(None).await?;
            let root = live.root.clone();
            let on_disk = spawn_blocking(move || stamp::sessions_below(&root)).await?;
            Ok((live, on_disk))
        };
        let ((live, on_disk), listings) = tokio::try_join!(found, self.listings())?;
        let Ok(on_disk) = on_disk else {
            return Ok(None);
        };
        let mut unsaved: HashSet<Id> = on_disk
            .into_iter()
            .chain(live.ids.iter().cloned())
            .collect();
        let mut rows = Vec::with_capacity(unsaved.len());
        for Listing { stamp, row } in listings {
            let id = &row.header.id;
            if stamp.is_below(&live.root) && !live.ids.contains(id) && unsaved.remove(id) {
                rows.push(row);
            }
        }
        unsaved.retain(|id| deps.index.known(id).is_none_or(|row| !row.live));
        if unsaved.len() > UNSAVED_LOGS {
            return Ok(None);
        }
        let read = unsaved.iter().map(async |id| {
            let mut log = SessionLog::default();
            log.catch_up(&deps.host, id, |_, _| false)
                .await
                .map(|_| log.row())
        });
        rows.extend(try_join_all(read).await?);
        Ok(Some(rows))
    }
}
