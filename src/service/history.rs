//! Reading conversations: history, search, raw events and images. Nothing here wakes a session.

use super::{Call, Service};
use crate::base::error::{Code, Error, Result};
use crate::base::now_ms;
use crate::domain::event::Image;
use crate::domain::fold::history::Entry;
use crate::host::LogPage;
use crate::host::index::Row;
use crate::store::history::{Mark, Wanted};
use futures_util::{StreamExt, stream};
use serde_json::Value;

/// Logs that a search reads from dsh at once.
const SEARCH_READERS: usize = 4;

impl Service {
    /// Brings the history cache up to `row`, reading from dsh only what it lacks.
    pub(super) async fn copy_history(&self, row: &Row, mark: Mark) -> Result<()> {
        if mark.cursor >= row.cursor && mark.copied_at > row.updated_at {
            return Ok(());
        }
        let host = &self.parts.host;
        let id = &row.header.id;
        let copied_at = now_ms();
        let mut from = mark.cursor;
        if let Some(last) = mark.cursor.checked_sub(1) {
            let anchor: LogPage = host.read(id, last, 1).await?;
            from = if anchor
                .events
                .first()
                .is_some_and(|event| event.time == mark.last_time)
            {
                from
            } else {
                0
            };
        }
        let mut last_time = mark.last_time;
        host.read_all(id, from, async |page| {
            let start = from;
            let total = page.total;
            from += page.events.len() as u64;
            last_time = page.events.last().map_or(last_time, |event| event.time);
            let mark = Mark {
                cursor: from,
                last_time,
                copied_at: if from >= total { copied_at } else { 0 },
            };
            self.history
                .write(
                    id.clone(),
                    start,
                    page.events.into_iter().filter_map(Entry::of).collect(),
                    mark,
                )
                .await
        })
        .await
    }
}

impl Call {
    /// The session's row, with its history copied. One that the index knows needs no actor, unless its folder must be judged.
    async fn with_history(&self, id: &str) -> Result<Row> {
        let known = self.parts().index.known(id).map(|row| row.clone());
        let row = match known.filter(|_| self.caller.reads_everything()) {
            Some(row) => row,
            None => self.session(id).await?.row(),
        };
        self.service
            .copy_history(
                &row,
                self.service.history.mark(row.header.id.clone()).await?,
            )
            .await?;
        Ok(row)
    }

    pub async fn history(&self, id: &str, wanted: Wanted) -> Result<(Row, Vec<Entry>)> {
        let row = self.with_history(id).await?;
        let entries = self
            .service
            .history
            .page(row.header.id.clone(), wanted)
            .await?;
        Ok((row, entries))
    }

    /// The sessions where `phrase` was said, newest first, each with an entry's index and a snippet; and how many
    /// logs could not be read.
    pub async fn search(&self, phrase: &str) -> Result<(Vec<(Row, u64, String)>, usize)> {
        let rows: Vec<Row> = self
            .sessions(|_| true, |rows| rows.iter().copied().cloned().collect())
            .await?;
        let marks = self.service.history.marks().await?;
        let copies = stream::iter(&rows).map(|row| {
            self.service
                .copy_history(row, marks.get(&row.header.id).copied().unwrap_or_default())
        });
        let failures: Vec<Error> = copies
            .buffer_unordered(SEARCH_READERS)
            .filter_map(|copied| std::future::ready(copied.err()))
            .collect()
            .await;
        if let Some(outage) = failures
            .iter()
            .find(|error| matches!(error.code, Code::HostUnavailable | Code::Overloaded))
        {
            return Err(outage.clone());
        }
        let mut hits = self.service.history.search(phrase).await?;
        let found = rows.into_iter().filter_map(|row| {
            hits.remove(&row.header.id)
                .map(|(index, snippet)| (row, index, snippet))
        });
        Ok((found.collect(), failures.len()))
    }

    /// Events as dsh logged them, less their bulk.
    pub async fn raw_events(&self, session: &str, from: u64, limit: u64) -> Result<LogPage<Value>> {
        self.parts()
            .host
            .read(self.session(session).await?.id(), from, limit)
            .await
    }

    /// An image that occurs in a session's conversation or waits in its queue.
    pub async fn image(&self, session: &str, attachment: &str) -> Result<Image> {
        let row = self.with_history(session).await?;
        let queued = self
            .parts()
            .submissions
            .unfinished(&row.header.id)
            .into_iter()
            .flat_map(|submission| submission.job().images.clone());
        let mut images = self
            .service
            .history
            .images(row.header.id.clone())
            .await?
            .into_iter()
            .chain(queued);
        let missing = || {
            Code::NotFound
                .error("this session has no such attachment")
                .hint("session_history lists its images.")
        };
        images
            .find(|image| image.attachment_id == attachment)
            .ok_or_else(missing)
    }

    /// Where dsh keeps an image, and its bytes in base64 if they are wanted.
    pub async fn image_file(
        &self,
        image: &Image,
        with_data: bool,
    ) -> Result<(Option<String>, String)> {
        self.parts().host.read_image(image, with_data).await
    }
}
