//! A session's log: reading it from dsh, folding it, and going back into it for a job that the
//! store does not have.

use super::index::Row;
use super::{Host, session_not_found};
use crate::base::Id;
use crate::base::error::{Code, Result};
use crate::domain::event::Event;
use crate::domain::fold::transcript::Chunk;
use crate::domain::fold::{Fold, Progress};
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::HashMap;
use std::path::PathBuf;

/// Events to a page, so that reading a long log does not hold dsh's thread for long.
pub const PAGE_EVENTS: u64 = 2_000;
/// A page also ends once it has this many bytes.
const PAGE_BYTES: usize = 4 * 1024 * 1024;
/// Events between bookmarks, which is about what it costs to find an old job, however long the log.
const STRIDE: usize = 200;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Header {
    pub id: Id,
    pub created_at: i64,
    pub cwd: PathBuf,
    /// The folders that `cwd` stands for, nearest first, if it lies in a private copy.
    #[serde(skip)]
    pub originals: Vec<PathBuf>,
    pub agent_preset: Option<String>,
    pub parent_session: Option<Id>,
    pub origin: Option<String>,
    pub delegation_depth: Option<u32>,
}

impl Header {
    /// The folder by which it is listed, and rights to read it are judged.
    pub fn folder(&self) -> &PathBuf {
        self.originals.last().unwrap_or(&self.cwd)
    }

    pub fn is_in_copy(&self) -> bool {
        !self.originals.is_empty()
    }

    /// The session that this one is a subagent of.
    pub fn master(&self) -> Option<&Id> {
        let is_subagent = self.origin.as_deref() == Some("subagent");
        self.parent_session.as_ref().filter(|_| is_subagent)
    }
}

#[derive(Debug, Deserialize)]
pub struct LogPage<E = Event> {
    pub header: Header,
    /// How many events the session inherited as a fork.
    pub inherited: u64,
    /// dsh has the session in memory.
    pub live: bool,
    /// Another dsh on the same home has it in memory.
    #[serde(default)]
    pub elsewhere: bool,
    pub total: u64,
    /// Where dsh writes the log.
    pub file: Option<PathBuf>,
    pub events: Vec<E>,
}

/// Where a reader has got to in the output of a session's commands. Only the shim knows its form.
#[derive(Debug, Serialize, Deserialize)]
pub struct OutputPlace(serde_json::Value);

#[derive(Debug, Deserialize)]
pub struct Output {
    pub place: OutputPlace,
    /// Some has been lost since the last read.
    pub lossy: bool,
    pub chunks: Vec<Chunk>,
}

impl Host {
    /// Adds to a header from dsh what dsh does not know.
    pub fn locate(&self, header: &mut Header) {
        header.originals = (self.originals_of)(&header.cwd);
    }

    /// What the session's commands have written since `after`, or those that are running so far.
    /// The shim collects it only for as long as this keeps being called. `None` if the session is
    /// not in dsh's memory.
    pub async fn output(
        &self,
        session: &str,
        after: Option<&OutputPlace>,
    ) -> Result<Option<Output>> {
        self.call("output.read", json!({"sessionId": session, "after": after}))
            .await
    }

    /// Reads events from `seq` `from`, without waking the session.
    pub async fn read<E: DeserializeOwned>(
        &self,
        session: &str,
        from: u64,
        limit: u64,
    ) -> Result<LogPage<E>> {
        let params =
            json!({"sessionId": session, "from": from, "limit": limit, "bytes": PAGE_BYTES});
        match self.call::<LogPage<E>>("session.read", params).await {
            Ok(mut page) => {
                self.locate(&mut page.header);
                Ok(page)
            }
            Err(error) if error.code == Code::NotFound => Err(session_not_found(session)),
            Err(error) => Err(error),
        }
    }

    /// Reads the log from `seq` `from` to its end, and shows `visit` each page.
    pub async fn read_all(
        &self,
        session: &str,
        mut from: u64,
        mut visit: impl AsyncFnMut(LogPage) -> Result<()>,
    ) -> Result<()> {
        loop {
            let page = self.read(session, from, PAGE_EVENTS).await?;
            from += page.events.len() as u64;
            let is_last = from >= page.total || page.events.is_empty();
            visit(page).await?;
            if is_last {
                return Ok(());
            }
        }
    }
}

/// As much of a session's log as has been read, folded.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SessionLog {
    pub header: Header,
    pub fold: Fold,
    pub live: bool,
    /// Another dsh is at work in it, so no events come.
    pub elsewhere: bool,
    #[serde(skip)]
    pub file: Option<PathBuf>,
    /// Its cursor when it was taken from a saved fold, if it was.
    #[serde(skip)]
    pub restored_at: Option<u64>,
    /// The fold at points in the log, each shortly before a job. Live events add none, so a
    /// session's memory does not grow with use.
    bookmarks: Vec<Fold>,
    /// For each job that was read from the log, the last bookmark before it.
    bookmark_of: HashMap<Id, usize>,
}

impl SessionLog {
    pub fn row(&self) -> Row {
        Row {
            header: self.header.clone(),
            traits: self.fold.traits.clone(),
            live: self.live,
            cursor: self.fold.cursor,
            updated_at: self.fold.stats.last_event_time,
        }
    }

    /// Reads on to the end of the log. Returns the latest progress that `wanted` accepts for each
    /// job.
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
                self.bookmarks = vec![self.fold.bookmark()];
            }
            for events in page.events.chunks(STRIDE) {
                let moved = self.apply(events).into_iter();
                changes.extend(moved.filter(|(job, progress)| wanted(job, progress)));
            }
            self.header = page.header;
            self.file = page.file;
            self.live = page.live;
            self.elsewhere = page.elsewhere;
            Ok(())
        })
        .await?;
        if !self.live && !self.elsewhere {
            self.fold.halt();
            let moved = self.fold.take_changes().into_iter();
            changes.extend(moved.filter(|(job, progress)| wanted(job, progress)));
        }
        Ok(changes)
    }

    fn apply(&mut self, events: &[Event]) -> IndexMap<Id, Progress> {
        for event in events {
            self.fold.apply(event);
        }
        let moved = self.fold.take_changes();
        let known = self.bookmark_of.len();
        for job in moved.keys() {
            let last = self.bookmarks.len() - 1;
            self.bookmark_of.entry(job.clone()).or_insert(last);
        }
        // A bookmark that no job came after is of no use.
        if self.bookmark_of.len() == known {
            self.bookmarks.pop();
        }
        self.bookmarks.push(self.fold.bookmark());
        moved
    }

    /// The fold at a point shortly before a job.
    pub fn before(&self, job: &Id) -> Fold {
        let bookmark = match self.bookmark_of.get(job) {
            Some(at) => self.bookmarks.get(*at),
            None => self.bookmarks.last(),
        };
        bookmark.cloned().unwrap_or_default()
    }

    /// Reads from the log what became of one job. The future does not borrow `self`.
    pub fn recall<'a>(
        &self,
        host: &'a Host,
        job: &'a Id,
    ) -> impl Future<Output = Result<Option<Progress>>> + use<'a> {
        let mut fold = self.before(job);
        let session = self.header.id.clone();
        async move {
            let mut latest = None;
            loop {
                let page: LogPage = host.read(&session, fold.cursor, STRIDE as u64).await?;
                for event in &page.events {
                    fold.apply(event);
                }
                let is_last = fold.cursor >= page.total || page.events.is_empty();
                if is_last && !page.live && !page.elsewhere {
                    fold.halt();
                }
                // It is not in the store, so nobody is going to stop its work.
                if !page.elsewhere {
                    fold.release(job);
                }
                latest = fold.take_changes().swap_remove(job).or(latest);
                let is_settled = matches!(latest, Some(Progress::Settled { .. }));
                if is_last || (is_settled && fold.work_so_far(job).is_none()) {
                    return Ok(latest);
                }
            }
        }
    }
}
