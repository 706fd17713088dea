//! Archiving the sessions that callers made and have stopped using.

use super::Call;
use crate::base::Id;
use crate::base::error::{Code, Error, Result};
use crate::domain::policy::Action;
use crate::host::index::Row;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pruned {
    pub session_id: Id,
    pub title: Option<String>,
    pub last_used_at: i64,
    /// Why it was not archived after all.
    pub error: Option<Error>,
}

fn last_used_at(row: &Row) -> i64 {
    row.updated_at.max(row.header.created_at)
}

impl Call {
    /// Archives those unused since `before`, or with `dry_run` only finds them. A session that a
    /// person made, or that has work left to do, stays.
    pub async fn prune(&self, before: i64, dry_run: bool) -> Result<Vec<Pruned>> {
        self.decide(Action::Unbounded("pruning"))?;
        let is_old = |row: &Row| last_used_at(row) < before && !self.is_archived(&row.header.id);
        let describe = |row: &&Row| Pruned {
            session_id: row.header.id.clone(),
            title: row.traits.title.clone(),
            last_used_at: last_used_at(row),
            error: None,
        };
        let old: Vec<Pruned> = self
            .sessions(is_old, |rows| rows.iter().map(describe).collect())
            .await?;
        let mut pruned = Vec::new();
        for mut session in old {
            if self.cancel.is_cancelled() {
                break;
            }
            let id = &session.session_id;
            let parts = self.parts();
            if parts.store.creation_of(id)?.is_none()
                || !parts.submissions.unfinished(id).is_empty()
            {
                continue;
            }
            if !dry_run {
                let archived = self.set_archived(id, true, false).await;
                let freed = parts.folders.free_copy(id.clone()).await;
                session.error = archived.and(freed).err();
            }
            // It was at work, and so is not unused.
            if session
                .error
                .as_ref()
                .is_none_or(|error| error.code != Code::Conflict)
            {
                pruned.push(session);
            }
        }
        Ok(pruned)
    }
}
