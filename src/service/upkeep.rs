//! Reading logs ahead of need, while nobody is using rice or dsh: into the history cache, so that a
//! first search has nothing to wait for, and into saved folds, for the next start.

use super::Service;
use crate::base::error::{Code, Result};
use crate::base::{Id, now_ms};
use crate::host::index::Row;
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::sleep;

/// How long there must have been no job, no call and no event before a log is read.
const REST: Duration = Duration::from_secs(5);
const BETWEEN_ROUNDS: Duration = Duration::from_secs(10);
/// A log is read whole, so one that is still being added to is left until it has rested for this long.
const LOG_REST_MS: i64 = 20_000;

struct Upkeep<'a> {
    service: &'a Service,
    /// The count of uses when they were last seen to have stopped.
    uses: Option<u64>,
    /// How long each log was when it was last read, whether or not that went well.
    read: HashMap<Id, u64>,
    has_pruned: bool,
}

impl Service {
    /// Counts a call or an event, before which the reading of logs gives way.
    pub fn count_use(&self) {
        self.uses.update(|uses| uses + 1);
    }

    pub async fn read_logs_at_rest(&self) {
        let mut upkeep = Upkeep {
            service: self,
            uses: None,
            read: HashMap::new(),
            has_pruned: false,
        };
        loop {
            if let Err(error) = upkeep.round().await {
                tracing::warn!(%error, "cannot read logs ahead");
            }
            sleep(BETWEEN_ROUNDS).await;
        }
    }
}

impl Upkeep<'_> {
    async fn wait_for_rest(&mut self) {
        loop {
            let uses = Some(self.service.uses.get());
            let jobs = self.service.job_counts();
            if std::mem::replace(&mut self.uses, uses) == uses && jobs.pending + jobs.running == 0 {
                return;
            }
            sleep(REST).await;
        }
    }

    async fn round(&mut self) -> Result<()> {
        self.wait_for_rest().await;
        let Service { parts, history, .. } = self.service;
        let is_due = |row: &&Row| {
            self.read.get(&row.header.id) != Some(&row.cursor)
                && (!row.live || row.updated_at + LOG_REST_MS < now_ms())
        };
        let due: Vec<Row> = self
            .service
            .rows()
            .await?
            .values()
            .filter(is_due)
            .cloned()
            .collect();
        if !self.has_pruned {
            // What was said in a session that has been deleted is not kept either.
            let sessions: Vec<Id> = self.service.rows().await?.keys().cloned().collect();
            history.keep_only(sessions.clone()).await?;
            parts.sessions.keep_saved(sessions).await?;
            self.has_pruned = true;
        }
        if due.is_empty() {
            return Ok(());
        }

        let saved = parts.sessions.saved().await?;
        for row in &due {
            match self.read_log(row, saved.contains(&row.header.id)).await {
                Err(error) if error.code == Code::HostUnavailable => return Err(error),
                // Whoever asks for a log that cannot be read is told why.
                _ => self.read.insert(row.header.id.clone(), row.cursor),
            };
        }
        tracing::info!(logs = due.len(), "read ahead");
        Ok(())
    }

    async fn read_log(&mut self, row: &Row, is_saved: bool) -> Result<()> {
        let id = &row.header.id;
        if !is_saved {
            self.wait_for_rest().await;
            self.service.parts.sessions.save_fold(id).await?;
        }
        self.wait_for_rest().await;
        let mark = self.service.history.mark(id.clone()).await?;
        self.service.copy_history(row, mark).await
    }
}
