//! A session's log, folded: reading it from dsh, and going back into it for a job that the store does not have.

use crate::base::Id;
use crate::base::error::Result;
use crate::domain::fold::{Fold, Progress};
use crate::host::{Header, Host, LogPage};
use indexmap::IndexMap;
use std::collections::HashMap;

/// Events between bookmarks, which is about what it costs to find an old job, however long the log.
const STRIDE: usize = 200;

#[derive(Clone, Default)]
pub struct Mirror {
    pub header: Header,
    pub fold: Fold,
    pub live: bool,
    /// The fold as it was at points in the log. Live events add none, so a session's memory does not grow with use.
    bookmarks: Vec<Fold>,
    /// For each job that was read from the log, the last bookmark before it.
    bookmark_of: HashMap<Id, usize>,
}

impl Mirror {
    /// Reads on to the end of the log. Returns the latest progress that `wanted` accepts for each job.
    pub async fn catch_up(
        &mut self,
        host: &Host,
        id: &str,
        wanted: impl Fn(&Id, &Progress) -> bool,
    ) -> Result<IndexMap<Id, Progress>> {
        let mut changes = IndexMap::new();
        host.read_all(id, self.fold.cursor, async |page| {
            if self.fold.cursor == 0 {
                self.fold = Fold::new(page.header.agent_preset.clone(), page.inherited);
                self.bookmarks = vec![self.fold.clone()];
            }
            for events in page.events.chunks(STRIDE) {
                events.iter().for_each(|event| self.fold.apply(event));
                for (job, progress) in self.fold.take_changes() {
                    self.bookmark_of
                        .entry(job.clone())
                        .or_insert(self.bookmarks.len() - 1);
                    changes.extend(wanted(&job, &progress).then_some((job, progress)));
                }
                self.bookmarks.push(self.fold.clone());
            }
            (self.header, self.live) = (page.header, page.live);
            Ok(())
        })
        .await?;
        if !self.live {
            self.fold.halt();
            changes.extend(
                self.fold
                    .take_changes()
                    .into_iter()
                    .filter(|(job, progress)| wanted(job, progress)),
            );
        }
        Ok(changes)
    }

    /// Reads from the log what became of one job. The future does not borrow the mirror.
    pub fn recall<'a>(
        &self,
        host: &'a Host,
        job: &'a Id,
    ) -> impl Future<Output = Result<Option<Progress>>> + use<'a> {
        let bookmark = self
            .bookmark_of
            .get(job)
            .map_or(self.bookmarks.last(), |at| self.bookmarks.get(*at));
        let (mut fold, session) = (
            bookmark.cloned().unwrap_or_default(),
            self.header.id.clone(),
        );
        async move {
            let mut latest = None;
            loop {
                let page: LogPage = host.read(&session, fold.cursor, STRIDE as u64).await?;
                page.events.iter().for_each(|event| fold.apply(event));
                let is_last = fold.cursor >= page.total || page.events.is_empty();
                if is_last && !page.live {
                    fold.halt();
                }
                latest = fold.take_changes().swap_remove(job).or(latest);
                if is_last
                    || (matches!(latest, Some(Progress::Settled { .. }))
                        && fold.work_so_far(job).is_none())
                {
                    return Ok(latest);
                }
            }
        }
    }
}
