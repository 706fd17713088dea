//! Looking across jobs and sessions: searches of the store, and all that waits for one caller.

use super::{Call, Waiting};
use crate::base::Id;
use crate::base::error::Result;
use crate::store::search::{Filter, Found, Wanted, search};
use std::collections::HashSet;
use std::path::Path;

impl Call {
    /// Searches the jobs that the caller may read.
    pub async fn search_jobs(&self, filter: Filter, wanted: Wanted) -> Result<Found> {
        let submissions = &self.parts().submissions;
        // The store cannot tell running from pending, so their actors say which is which.
        let active = filter.status.filter(|status| status.is_active());
        let with_status = active.map(|status| {
            let jobs = submissions.matching(|job| job.status() == status);
            jobs.iter()
                .map(|job| job.id.clone())
                .collect::<HashSet<Id>>()
        });
        let caller = self.caller.clone();
        let is_visible = move |id: &str, cwd: &Path| {
            with_status.as_ref().is_none_or(|ids| ids.contains(id)) && caller.may_read(cwd)
        };
        let store = &self.parts().store;
        let mut found = store
            .scan(move |db| search(db, &filter, wanted, is_visible))
            .await?;
        if let Found::Jobs(jobs) = &mut found {
            for listed in jobs.iter_mut().filter(|listed| listed.ok.is_none()) {
                if let Some(submission) = submissions.get(&listed.job.id) {
                    listed.job.state = submission.job().state.clone();
                }
            }
        }
        Ok(found)
    }

    /// The whole text of a job that the caller has read. A job from dsh's UI has none on record.
    pub fn task_of(&self, job: &super::JobView) -> Result<Option<String>> {
        self.parts().store.task(&job.job().id)
    }

    /// The sessions that wait for something that this caller can answer, the longest waiting first.
    pub fn sessions_waiting(&self) -> Vec<Id> {
        let pending = self.parts().approvals.matching(|_| true);
        let seen = pending.iter().map(|held| self.as_waiting(&held.approval));
        let mine = seen.filter(|waiting: &Waiting| waiting.answerable);
        let sessions = mine.filter_map(|waiting| waiting.approval.session.clone());
        sessions
            .collect::<indexmap::IndexSet<_>>()
            .into_iter()
            .collect()
    }
}
