//! Connected clients. An MCP transport session is one small record, which the store keeps, so it can leave memory
//! when idle and come back after a restart. Clients without a session are listed too, for the operator.

use crate::base::error::Result;
use crate::base::{Id, new_id, now_ms, text};
use crate::mcp::Conversation;
use crate::server::app::App;
use crate::store::clients::SavedClient;
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;

const IDLE_MS: i64 = 60_000;
/// Past this many in memory, every client that has nothing open leaves at once.
const IN_MEMORY: usize = 2_000;
const DESCRIBED: usize = 50;

pub struct Client {
    pub id: Id,
    pub caller: Id,
    agent: String,
    /// Only a transport session has one, and only those are saved.
    pub conversation: Option<Arc<Conversation>>,
    connected_at: i64,
    seen_at: Cell<i64>,
    saved_at: Cell<i64>,
    requests: Cell<u64>,
}

impl Client {
    fn new(id: Id, caller: &Id, agent: &str, conversation: Option<Arc<Conversation>>) -> Self {
        let (now, agent) = (now_ms(), text::head(agent, 200).to_owned());
        Self {
            id,
            caller: caller.clone(),
            agent,
            conversation,
            connected_at: now,
            seen_at: now.into(),
            saved_at: 0.into(),
            requests: 0.into(),
        }
    }

    pub fn touch(&self) {
        self.seen_at.set(now_ms());
        self.requests.update(|count| count + 1);
    }

    fn subscriptions(&self) -> usize {
        self.conversation
            .as_ref()
            .map_or(0, |conversation| conversation.subscriptions.lock().len())
    }

    /// Queues the record at once. A session that cannot be saved still works until it leaves memory.
    fn save(&self, app: &App) -> Option<impl Future<Output = Result<()>> + use<>> {
        let subscriptions = self.conversation.as_ref()?.subscriptions.lock().clone();
        let (id, caller, agent) = (self.id.clone(), self.caller.clone(), self.agent.clone());
        self.saved_at.set(self.seen_at.get());
        Some(app.store.save_client(SavedClient {
            id,
            caller,
            agent,
            connected_at: self.connected_at,
            seen_at: self.seen_at.get(),
            subscriptions,
        }))
    }

    pub async fn save_if_changed(&self, app: &App) {
        let has_changed = self
            .conversation
            .as_ref()
            .is_some_and(|conversation| conversation.unsaved.swap(false, Ordering::Relaxed));
        if has_changed && let Some(saved) = self.save(app) {
            let _ = saved.await;
        }
    }
}

#[derive(Default)]
pub struct Clients(RefCell<HashMap<Id, Rc<Client>>>);

impl Clients {
    fn admit(&self, app: &App, client: Client) -> Rc<Client> {
        if self.0.borrow().len() % IN_MEMORY == IN_MEMORY - 1 {
            self.evict(app, i64::MAX);
        }
        let client = Rc::new(client);
        self.0
            .borrow_mut()
            .insert(client.id.clone(), client.clone());
        client
    }

    pub async fn open_session(&self, app: &App, caller: &Id, agent: &str) -> Rc<Client> {
        let conversation = Conversation::default();
        conversation.unsaved.store(true, Ordering::Relaxed);
        let client = self.admit(
            app,
            Client::new(new_id(), caller, agent, Some(Arc::new(conversation))),
        );
        client.save_if_changed(app).await;
        client
    }

    /// A transport session of this caller, unless it has ended or been idle too long.
    pub fn session(&self, app: &App, id: &str, caller: &Id) -> Option<Rc<Client>> {
        let in_memory = self.0.borrow().get(id).cloned();
        let client = in_memory.or_else(|| {
            let saved = app.store.client(id).ok()??;
            let conversation = Conversation::default();
            *conversation.subscriptions.lock() = saved.subscriptions;
            let client = Client::new(
                saved.id,
                &saved.caller,
                &saved.agent,
                Some(Arc::new(conversation)),
            );
            let (seen_at, saved_at) = (saved.seen_at.into(), saved.seen_at.into());
            Some(self.admit(
                app,
                Client {
                    connected_at: saved.connected_at,
                    seen_at,
                    saved_at,
                    ..client
                },
            ))
        })?;
        let ttl = app.config().session_ttl_ms;
        // The table holds one reference and this function another; any more are open requests or streams.
        let is_alive = ttl == 0
            || Rc::strong_count(&client) > 2
            || now_ms().abs_diff(client.seen_at.get()) <= ttl;
        (is_alive && client.caller == *caller && client.conversation.is_some()).then_some(client)
    }

    /// The record of a client that has no session, which is one for each caller and program.
    pub fn sessionless(&self, app: &App, caller: &Id, agent: &str) -> Rc<Client> {
        let key = format!("{caller} {}", text::head(agent, 200));
        let known = self.0.borrow().get(&*key).cloned();
        known.unwrap_or_else(|| self.admit(app, Client::new(key.into(), caller, agent, None)))
    }

    pub async fn close(&self, app: &App, client: &Client) -> Result<()> {
        client
            .conversation
            .as_ref()
            .inspect(|conversation| conversation.cancel(None));
        app.store.delete_client(client.id.clone()).await?;
        self.0.borrow_mut().remove(&client.id);
        Ok(())
    }

    pub fn is_open(&self, client: &Client) -> bool {
        self.0.borrow().contains_key(&client.id)
    }

    /// Saves when each client was last seen, and drops the idle ones from memory.
    pub fn sweep(&self, app: &App) {
        self.evict(app, now_ms() - IDLE_MS);
    }

    fn evict(&self, app: &App, seen_before: i64) {
        self.0.borrow_mut().retain(|_, client| {
            let is_in_use = Rc::strong_count(client) > 1;
            if is_in_use {
                client.seen_at.set(now_ms());
            }
            if client.saved_at.get() < client.seen_at.get() {
                drop(client.save(app));
            }
            is_in_use || client.seen_at.get() >= seen_before
        });
    }

    /// Clients in memory, and their subscriptions.
    pub fn counts(&self) -> (usize, usize) {
        let clients = self.0.borrow();
        (
            clients.len(),
            clients.values().map(|client| client.subscriptions()).sum(),
        )
    }

    /// The clients that were seen last, of the callers that `shown` accepts.
    pub fn describe(&self, shown: impl Fn(&str) -> bool) -> Vec<Value> {
        let clients = self.0.borrow();
        let mut clients: Vec<_> = clients
            .values()
            .filter(|client| shown(&client.caller))
            .collect();
        clients.sort_unstable_by_key(|client| (-client.seen_at.get(), &client.id));
        let row = |client: &&Rc<Client>| {
            json!({
                "sessionId": client.conversation.as_ref().map(|_| &client.id),
                "caller": client.caller,
                "userAgent": client.agent,
                "connectedAt": client.connected_at,
                "lastActivity": client.seen_at.get(),
                "requests": client.requests.get(),
                "subscriptions": client.subscriptions(),
            })
        };
        clients.iter().take(DESCRIBED).map(row).collect()
    }
}
