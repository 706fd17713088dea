//! The feed behind MCP's change notifications. Changes are merged before they go out, and cost nothing while
//! nobody listens.

use crate::base::Id;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;
use tokio::sync::{broadcast, watch};

const SOON: Duration = Duration::from_millis(100);
const EACH_SECOND: Duration = Duration::from_secs(1);
pub const BACKLOG: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Change {
    Tools,
    Settings,
    /// The set of sessions, or what lists show of one.
    List,
    /// A session has new events.
    Activity(Id),
    /// A session's turn has ended, or one of its traits has changed.
    Session(Id),
}

pub struct Changes {
    pub feed: broadcast::Sender<Change>,
    due: Rc<RefCell<HashSet<Change>>>,
    activity: watch::Sender<()>,
}

impl Default for Changes {
    fn default() -> Self {
        Self {
            feed: broadcast::Sender::new(BACKLOG),
            due: Rc::default(),
            activity: watch::Sender::new(()),
        }
    }
}

impl Changes {
    /// Tells the panel that a job, an approval, a token or a setting has changed.
    pub fn stir(&self) {
        self.activity.send_replace(());
    }

    pub fn activity(&self) -> watch::Receiver<()> {
        self.activity.subscribe()
    }

    pub fn list_changed(&self) {
        self.send_after(SOON, || Change::List);
    }

    pub fn event(&self, session: &Id, is_milestone: bool) {
        self.send_after(EACH_SECOND, || Change::Activity(session.clone()));
        if is_milestone {
            self.send_after(SOON, || Change::Session(session.clone()));
        }
    }

    pub fn send_now(&self, change: Change) {
        let _ = self.feed.send(change);
    }

    fn send_after(&self, delay: Duration, change: impl Fn() -> Change) {
        if self.feed.receiver_count() == 0 || !self.due.borrow_mut().insert(change()) {
            return;
        }
        let feed = self.feed.clone();
        let due = self.due.clone();
        let change = change();
        actix::spawn(async move {
            tokio::time::sleep(delay).await;
            due.borrow_mut().remove(&change);
            let _ = feed.send(change);
        });
    }
}
