//! What dsh tells rice of its sessions, passed on to the index, the actors and the subscribers.

use super::Service;
use crate::base::Id;
use crate::domain::event::{Event, Kind};
use crate::domain::fold::activity::SignOfLife;
use crate::host::catalog::Topic;
use crate::host::index::Row;
use std::collections::HashSet;

impl Service {
    pub fn observe(&self, session: &Id, events: Vec<Event>) {
        let parts = &self.parts;
        self.count_use();
        let is_regrant = |event: &Event| matches!(event.kind, Kind::Sandbox(_) | Kind::Preset(_));
        let is_regranted = events.iter().any(is_regrant);
        for event in &events {
            parts.metrics.count_event(&event.kind);
            let is_shown = parts.index.apply(session, event);
            let ends_turn = matches!(event.kind, Kind::TurnEnd { .. });
            parts.changes.event(session, is_shown || ends_turn);
            if is_shown {
                parts.changes.list_changed();
            }
        }
        parts.sessions.take_events(session, events);
        if is_regranted {
            parts.sessions.judge_queue(session);
        }
    }

    pub fn sign_of_life(&self, (session, sign): (Id, SignOfLife)) {
        self.count_use();
        self.parts.sessions.hear(&session, &sign);
    }

    pub fn session_opened(&self, mut row: Row) {
        self.parts.host.locate(&mut row.header);
        self.parts.index.set(row);
        self.parts.changes.list_changed();
    }

    /// Resolves when a session's first tool call of a turn may run.
    pub async fn snapshot(
        self: std::rc::Rc<Self>,
        session: Id,
        responder: crate::base::rpc::Responder,
    ) {
        let parts = &self.parts;
        if parts.submissions.has_unfinished(&session)
            && let Err(error) = parts
                .submissions
                .snapshot_turn(&parts.sessions.summon(&session))
                .await
        {
            tracing::warn!(%session, %error, "cannot take a snapshot");
        }
        responder.reply(&());
    }

    pub fn session_closed(&self, id: &str) {
        self.parts.index.close(id);
        self.parts.sessions.disposed(id);
    }

    pub fn archive_changed(&self, archived: HashSet<Id>) {
        self.parts.index.set_archived(archived);
        self.parts.changes.list_changed();
    }

    pub fn catalog_changed(&self, topic: Topic) {
        self.parts.host.forget(topic);
    }

    /// The shim dropped events while the pipe was full.
    pub fn events_lost(&self) {
        let parts = &self.parts;
        parts.index.forget();
        parts.changes.list_changed();
        for session in parts.sessions.all() {
            parts.sessions.reload(&session.id);
        }
    }
}
