//! A row for every session that dsh has. It is listed from dsh once, when first wanted, and events keep it current.
//! For sessions on disk dsh's list is a cache, so no right is ever judged by a row's traits.

use crate::actors::changes::Changes;
use crate::base::error::Result;
use crate::base::{Id, limits};
use crate::domain::event::{Event, Kind};
use crate::domain::fold::traits::Traits;
use crate::host::{Header, Host};
use serde::Deserialize;
use serde_json::json;
use std::cell::{Ref, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use tokio::sync::OnceCell;

#[derive(Clone, Debug, Default, Deserialize)]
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
        (self.live, self.cursor, self.updated_at) = (true, event.seq + 1, event.time);
        self.traits.apply(&event.kind)
    }
}

#[derive(Default)]
pub struct Index {
    rows: RefCell<HashMap<Id, Row>>,
    /// Events of sessions that have no row yet, while dsh is making a list that may be older than they are.
    early: RefCell<Option<Vec<(Id, Event)>>>,
    listed: RefCell<Rc<OnceCell<()>>>,
    archived: RefCell<HashSet<Id>>,
}

impl Index {
    pub async fn rows(&self, host: &Host) -> Result<Ref<'_, HashMap<Id, Row>>> {
        let listed = self.listed.borrow().clone();
        let list = async {
            self.early.replace(Some(Vec::new()));
            let rows = host
                .call_within::<Vec<Row>>(limits::SLOW_HOST_DEADLINE, "sessions.list", json!({}))
                .await;
            let early = self.early.take().unwrap_or_default();
            rows?.into_iter().for_each(|row| self.merge(row));
            for (id, event) in early {
                self.rows
                    .borrow_mut()
                    .get_mut(&id)
                    .filter(|row| row.cursor <= event.seq)
                    .map(|row| row.apply(&event));
            }
            Result::<()>::Ok(())
        };
        listed.get_or_try_init(|| Box::pin(list)).await?;
        Ok(self.rows.borrow())
    }

    /// A row that is already known, without asking dsh.
    pub fn known(&self, id: &str) -> Option<Ref<'_, Row>> {
        Ref::filter_map(self.rows.borrow(), |rows| rows.get(id)).ok()
    }

    pub fn forget(&self) {
        self.listed.take();
    }

    /// Takes a row unless a later one is known.
    pub fn merge(&self, row: Row) {
        let mut rows = self.rows.borrow_mut();
        if rows
            .get(&row.header.id)
            .is_none_or(|known| known.cursor < row.cursor)
        {
            rows.insert(row.header.id.clone(), row);
        }
    }

    /// Takes a row as the truth.
    pub fn set(&self, row: Row) {
        self.rows.borrow_mut().insert(row.header.id.clone(), row);
    }

    pub fn open(&self, row: Row, changes: &Changes) {
        self.set(row);
        changes.list_changed();
    }

    pub fn close(&self, id: &str) {
        if let Some(row) = self.rows.borrow_mut().get_mut(id) {
            row.live = false;
        }
    }

    pub fn apply(&self, id: &Id, events: &[Event], changes: &Changes) {
        let mut rows = self.rows.borrow_mut();
        let mut row = rows.get_mut(id);
        for event in events {
            let is_shown = row.as_mut().is_some_and(|row| row.apply(event));
            changes.event(id, is_shown || matches!(event.kind, Kind::TurnEnd { .. }));
            if is_shown {
                changes.list_changed();
            }
        }
        if let (None, Some(early)) = (row, &mut *self.early.borrow_mut()) {
            early.extend(events.iter().map(|event| (id.clone(), event.clone())));
        }
    }

    pub fn is_archived(&self, id: &str) -> bool {
        self.archived.borrow().contains(id)
    }

    pub fn archived_count(&self) -> usize {
        self.archived.borrow().len()
    }

    pub fn set_archived(&self, ids: HashSet<Id>, changes: &Changes) {
        self.archived.replace(ids);
        changes.list_changed();
    }
}
