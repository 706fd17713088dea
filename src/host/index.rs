//! A row for every session that dsh has. It is listed from dsh once, when first wanted, and events
//! keep it current. For sessions on disk dsh's list is a cache, so no right is ever judged by a
//! row's traits.

use super::{Deadline, Header, Host};
use crate::base::Id;
use crate::base::error::Result;
use crate::domain::event::Event;
use crate::domain::fold::traits::Traits;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::cell::{Cell, Ref, RefCell};
use std::collections::{HashMap, HashSet};
use tokio::sync::Mutex;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Row {
    pub header: Header,
    pub traits: Traits,
    pub live: bool,
    /// The number of events in its log.
    pub cursor: u64,
    pub updated_at: i64,
}

impl Row {
    /// Returns whether the event changed what lists show.
    fn apply(&mut self, event: &Event) -> bool {
        self.live = true;
        self.cursor = event.seq + 1;
        self.updated_at = event.time;
        self.traits.apply(&event.kind)
    }
}

/// The sessions in dsh's memory, and the folder below which it keeps all logs.
#[derive(Deserialize)]
pub struct Live {
    pub ids: HashSet<Id>,
    pub root: std::path::PathBuf,
}

impl Host {
    /// dsh opens every log for this. The headers have not been located.
    pub async fn list_sessions(&self) -> Result<Vec<Row>> {
        self.send(Deadline::Long, "sessions.list", json!({})).await
    }

    pub async fn live_sessions(&self, only: Option<&Id>) -> Result<Live> {
        self.call("sessions.live", json!({"only": only})).await
    }
}

#[derive(Default)]
pub struct Index {
    rows: RefCell<HashMap<Id, Row>>,
    /// Events of sessions that have no row yet, while dsh is making a list that may be older than
    /// they are.
    early: RefCell<Option<Vec<(Id, Event)>>>,
    is_listed: Cell<bool>,
    listing: Mutex<()>,
    archived: RefCell<HashSet<Id>>,
}

impl Index {
    /// `list` gives every row, the first time that they are wanted.
    pub async fn rows(
        &self,
        list: impl AsyncFn() -> Result<Vec<Row>>,
    ) -> Result<Ref<'_, HashMap<Id, Row>>> {
        while !self.is_listed.get() {
            Box::pin(self.fill(&list)).await?;
        }
        Ok(self.rows.borrow())
    }

    async fn fill(&self, list: &impl AsyncFn() -> Result<Vec<Row>>) -> Result<()> {
        let _alone = self.listing.lock().await;
        if self.is_listed.get() {
            return Ok(());
        }
        self.early.replace(Some(Vec::new()));
        let listed = list().await;
        // Events were lost meanwhile, and this list may be from before them.
        let Some(early) = self.early.take() else {
            return Ok(());
        };
        for row in listed? {
            self.merge(row);
        }
        for (id, event) in early {
            if let Some(row) = self.rows.borrow_mut().get_mut(&id)
                && row.cursor <= event.seq
            {
                row.apply(&event);
            }
        }
        self.is_listed.set(true);
        Ok(())
    }

    /// A row that is already known, without asking dsh.
    pub fn known(&self, id: &str) -> Option<Ref<'_, Row>> {
        Ref::filter_map(self.rows.borrow(), |rows| rows.get(id)).ok()
    }

    /// Events were lost, so no row can be believed.
    pub fn forget(&self) {
        self.rows.borrow_mut().clear();
        self.early.take();
        self.is_listed.set(false);
    }

    /// Takes a row unless a later one is known.
    pub fn merge(&self, row: Row) {
        let known = self.known(&row.header.id).map(|known| known.cursor);
        if known.is_none_or(|cursor| cursor < row.cursor) {
            self.set(row);
        }
    }

    /// Takes a row as the truth.
    pub fn set(&self, row: Row) {
        self.rows.borrow_mut().insert(row.header.id.clone(), row);
    }

    pub fn close(&self, id: &str) {
        if let Some(row) = self.rows.borrow_mut().get_mut(id) {
            row.live = false;
        }
    }

    /// Returns whether the event changed what lists show.
    pub fn apply(&self, id: &Id, event: &Event) -> bool {
        if let Some(row) = self.rows.borrow_mut().get_mut(id) {
            return row.apply(event);
        }
        if let Some(early) = &mut *self.early.borrow_mut() {
            early.push((id.clone(), event.clone()));
        }
        false
    }

    pub fn is_archived(&self, id: &str) -> bool {
        self.archived.borrow().contains(id)
    }

    pub fn archived_count(&self) -> usize {
        self.archived.borrow().len()
    }

    pub fn set_archived(&self, ids: HashSet<Id>) {
        self.archived.replace(ids);
    }
}
