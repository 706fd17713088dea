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
        let describe = |row: &&Row| {
            let session = Pruned {
                session_id: row.header.id.clone(),
                title: row.traits.title.clone(),
                last_used_at: last_used_at(row),
                error: None,
            };
            (session, row.live)
        };
        let old: Vec<_> = self
            .sessions(is_old, |rows| rows.iter().map(describe).collect())
            .await?;
        let mut pruned = Vec::new();
        for (mut session, is_live) in old {
            if self.cancel.is_cancelled() {
                break;
            }
            let id = &session.session_id;
            let is_callers = self.parts().store.creation_of(id)?.is_some();
            if !is_callers || self.has_work(id, is_live).await {
                continue;
            }
            if !dry_run {
                match self.archive_and_free(id).await {
                    // It has been set to work meanwhile.
                    Err(error) if error.code == Code::Conflict => continue,
                    outcome => session.error = outcome.err(),
                }
            }
            pruned.push(session);
        }
        Ok(pruned)
    }

    /// A person's turn is work too, and is no job. Only a live session can be in one.
    async fn has_work(&self, id: &Id, is_live: bool) -> bool {
        if self.parts().submissions.has_unfinished(id) {
            return true;
        }
        is_live && (self.session(id).await).is_ok_and(|session| session.fold().is_busy())
    }

    async fn archive_and_free(&self, id: &Id) -> Result<()> {
        self.set_archived(id, true, false).await?;
        self.parts().folders.free_copy(id.clone()).await
    }
}
