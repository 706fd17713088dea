//! Connected clients. An MCP transport session is one small record, which the store keeps, so it
//! can leave memory when idle and come back after a restart. Clients without a session are listed
//! too, for the operator.

use crate::base::error::Result;
use crate::base::{Id, new_id, now_ms, text};
use crate::store::Store;
use crate::store::clients::SavedClient;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

const IDLE_MS: i64 = 60_000;
/// Past this many in memory, every client that has nothing open leaves at once.
const IN_MEMORY: usize = 2_000;
const DESCRIBED: usize = 50;
const AGENT_CHARS: usize = 200;

/// What one MCP session remembers between requests.
#[derive(Default)]
pub struct Conversation {
    pub subscriptions: Mutex<BTreeSet<String>>,
    /// The subscriptions have changed since they were saved.
    pub unsaved: AtomicBool,
    /// By the JSON of their ids.
    pub open_calls: Mutex<HashMap<String, CancellationToken>>,
}

impl Conversation {
    /// Ends the waiting of one call, or of all.
    pub fn cancel(&self, request: Option<&str>) {
        for (id, call) in self.open_calls.lock().iter() {
            if request.is_none_or(|request| request == id) {
                call.cancel();
            }
        }
    }
}

/// Counts a client's subscriptions that no conversation here holds: those of its `listen` streams,
/// and those that `rice stdio` keeps in its own process.
#[derive(Clone, Default)]
pub struct Subscribed(watch::Sender<usize>);

/// One holder's part of that count, which ends with it.
pub struct Share {
    total: Subscribed,
    count: AtomicUsize,
}

impl Subscribed {
    pub fn share(&self) -> Share {
        Share {
            total: self.clone(),
            count: AtomicUsize::new(0),
        }
    }

    pub fn watch(&self) -> watch::Receiver<usize> {
        self.0.subscribe()
    }
}

impl Share {
    pub fn set(&self, count: usize) {
        self.total.0.send_modify(|total| {
            *total = *total - self.count.swap(count, Ordering::Relaxed) + count;
        });
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}

pub struct Record {
    pub id: Id,
    pub caller: Id,
    agent: String,
    /// Only a transport session has one, and only those are saved.
    pub conversation: Option<Arc<Conversation>>,
    pub subscribed: Subscribed,
    connected_at: i64,
    called_at: Cell<i64>,
    /// When it last called or had something open.
    seen_at: Cell<i64>,
    saved_at: Cell<i64>,
    requests: Cell<u64>,
    /// Its open requests, streams and links.
    open: Cell<usize>,
}

/// A client that has something open, and so stays in memory.
pub struct Client(Rc<Record>);

impl Client {
    fn of(record: &Rc<Record>) -> Self {
        record.open.update(|open| open + 1);
        Self(record.clone())
    }
}

impl Deref for Client {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.0
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.open.update(|open| open - 1);
    }
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "Client", optional_fields))]
pub struct Connection {
    pub session_id: Option<Id>,
    pub caller: Id,
    pub user_agent: String,
    pub connected_at: i64,
    pub last_activity: i64,
    pub requests: u64,
    pub subscriptions: usize,
}

impl Record {
    fn new(id: Id, caller: &Id, agent: &str, conversation: Option<Conversation>) -> Self {
        let now = now_ms();
        Self {
            id,
            caller: caller.clone(),
            agent: text::head(agent, AGENT_CHARS).to_owned(),
            conversation: conversation.map(Arc::new),
            subscribed: Subscribed::default(),
            connected_at: now,
            called_at: now.into(),
            seen_at: now.into(),
            saved_at: 0.into(),
            requests: 0.into(),
            open: 0.into(),
        }
    }

    fn restored(saved: SavedClient) -> Self {
        let conversation = Conversation {
            subscriptions: Mutex::new(saved.subscriptions),
            ..Conversation::default()
        };
        Self {
            connected_at: saved.connected_at,
            called_at: saved.seen_at.into(),
            seen_at: saved.seen_at.into(),
            saved_at: saved.seen_at.into(),
            ..Self::new(saved.id, &saved.caller, &saved.agent, Some(conversation))
        }
    }

    pub fn touch(&self) {
        let now = now_ms();
        self.called_at.set(now);
        self.seen_at.set(now);
        self.requests.update(|count| count + 1);
    }

    fn subscriptions(&self) -> usize {
        let conversation = self.conversation.as_ref();
        let kept = conversation.map_or(0, |conversation| conversation.subscriptions.lock().len());
        kept + *self.subscribed.0.borrow()
    }

    /// What the store is to keep, if anything.
    fn to_save(&self) -> Option<SavedClient> {
        let subscriptions = self.conversation.as_ref()?.subscriptions.lock().clone();
        self.saved_at.set(self.seen_at.get());
        Some(SavedClient {
            id: self.id.clone(),
            caller: self.caller.clone(),
            agent: self.agent.clone(),
            connected_at: self.connected_at,
            seen_at: self.seen_at.get(),
            subscriptions,
        })
    }
}

pub struct Clients {
    store: Rc<Store>,
    records: RefCell<HashMap<Id, Rc<Record>>>,
}

impl Clients {
    pub(super) fn new(store: Rc<Store>) -> Self {
        let records = RefCell::default();
        Self { store, records }
    }

    fn known(&self, id: &str) -> Option<Client> {
        self.records.borrow().get(id).map(Client::of)
    }

    fn admit(&self, record: Record) -> Client {
        if self.records.borrow().len() % IN_MEMORY == IN_MEMORY - 1 {
            self.evict(i64::MAX);
        }
        let record = Rc::new(record);
        let client = Client::of(&record);
        self.records.borrow_mut().insert(record.id.clone(), record);
        client
    }

    /// A session that cannot be saved still works until it leaves memory.
    pub async fn save_if_changed(&self, client: &Client) {
        if let Some(conversation) = &client.conversation
            && conversation.unsaved.swap(false, Ordering::Relaxed)
            && let Some(saved) = client.to_save()
        {
            let _ = self.store.save_client(saved).await;
        }
    }

    pub async fn open_session(&self, caller: &Id, agent: &str) -> Client {
        let conversation = Conversation {
            unsaved: true.into(),
            ..Conversation::default()
        };
        let client = self.admit(Record::new(new_id(), caller, agent, Some(conversation)));
        self.save_if_changed(&client).await;
        client
    }

    /// A transport session of this caller, unless it has ended or been idle for over `ttl_ms`. An
    /// error means that the store cannot be read.
    pub fn session(&self, id: &str, caller: &Id, ttl_ms: u64) -> Result<Option<Client>> {
        let client = match self.known(id) {
            Some(client) => client,
            None => match self.store.client(id)? {
                Some(saved) => self.admit(Record::restored(saved)),
                None => return Ok(None),
            },
        };
        let has_more_open = client.open.get() > 1;
        let idle_ms = now_ms().saturating_sub(client.seen_at.get());
        let is_alive = ttl_ms == 0 || has_more_open || idle_ms <= ttl_ms as i64;
        let is_its_own = client.caller == *caller && client.conversation.is_some();
        Ok((is_alive && is_its_own).then_some(client))
    }

    /// The record of a client that has no session, which is one for each caller and program.
    pub fn sessionless(&self, caller: &Id, agent: &str) -> Client {
        let key = format!("{caller} {}", text::head(agent, AGENT_CHARS));
        let known = self.known(&key);
        known.unwrap_or_else(|| self.admit(Record::new(key.into(), caller, agent, None)))
    }

    pub async fn close(&self, client: &Client) -> Result<()> {
        if let Some(conversation) = &client.conversation {
            conversation.cancel(None);
        }
        self.store.delete_client(client.id.clone()).await?;
        self.records.borrow_mut().remove(&client.id);
        Ok(())
    }

    /// Ends the subscriptions of a caller whose rights have changed.
    pub(super) fn unsubscribe(&self, caller: &str) {
        for record in self.records.borrow().values() {
            if *record.caller == *caller
                && let Some(conversation) = &record.conversation
            {
                conversation.subscriptions.lock().clear();
                record.saved_at.set(0);
            }
        }
    }

    pub fn is_open(&self, client: &Client) -> bool {
        self.records.borrow().contains_key(&client.id)
    }

    /// Saves when each client was last seen, and drops the idle ones from memory.
    pub(super) fn sweep(&self) {
        self.evict(now_ms() - IDLE_MS);
    }

    fn evict(&self, seen_before: i64) {
        self.records.borrow_mut().retain(|_, record| {
            let is_in_use = record.open.get() > 0;
            if is_in_use {
                record.seen_at.set(now_ms());
            }
            if record.saved_at.get() < record.seen_at.get()
                && let Some(saved) = record.to_save()
            {
                self.store.save_client_soon(saved);
            }
            is_in_use || record.seen_at.get() >= seen_before
        });
    }

    /// Clients in memory, and their subscriptions.
    pub(super) fn counts(&self) -> (usize, usize) {
        let records = self.records.borrow();
        let subscriptions = records.values().map(|record| record.subscriptions());
        (records.len(), subscriptions.sum())
    }

    /// The clients that called last, of the callers that `is_shown` accepts.
    pub(super) fn describe(&self, is_shown: impl Fn(&str) -> bool) -> Vec<Connection> {
        let records = self.records.borrow();
        let shown = records.values().filter(|record| is_shown(&record.caller));
        let mut shown: Vec<_> = shown.collect();
        shown.sort_unstable_by_key(|record| (-record.called_at.get(), &record.id));
        let describe = |record: &Rc<Record>| Connection {
            session_id: record.conversation.as_ref().map(|_| record.id.clone()),
            caller: record.caller.clone(),
            user_agent: record.agent.clone(),
            connected_at: record.connected_at,
            last_activity: record.called_at.get(),
            requests: record.requests.get(),
            subscriptions: record.subscriptions(),
        };
        shown.into_iter().take(DESCRIBED).map(describe).collect()
    }
}
