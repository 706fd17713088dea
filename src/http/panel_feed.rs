//! The panel's one event stream. Each event holds only the sections that have changed, and each section is bounded,
//! so an update stays small however much is on record.

use super::sse;
use crate::actors::approval::{Approval, Subject};
use crate::actors::supervisor::Seat;
use crate::app::App;
use crate::config::Config;
use crate::reply::{lean, merge};
use crate::store::tokens;
use actix_web::HttpResponse;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Duration;
use tokio::time::{sleep, timeout};

const CHILDREN: usize = 12;
const JOBS: usize = 25;
/// A burst of changes makes one update.
const SETTLE: Duration = Duration::from_millis(150);
const AT_LEAST_EVERY: Duration = Duration::from_millis(850);

#[derive(Deserialize)]
pub struct Wanted {
    /// One section alone, such as `waiting` for the badge.
    only: Option<String>,
}

/// A pending approval, question or bridge call in full.
pub fn waiting(app: &App, approval: &Seat<Approval>) -> Value {
    let kind = match approval.subject {
        Subject::Tool { .. } => "approval",
        Subject::Questions(_) => "question",
        Subject::Bridge { .. } => "bridge",
    };
    let title = approval.session.as_ref().and_then(|id| app.sessions.get(id)?.fold().traits.title.clone());
    let (caller, held) = (&approval.owner, approval.owner.is_some());
    let head = json!({"id": approval.id, "kind": kind, "caller": caller, "held": held, "sessionId": approval.session, "title": title});
    lean(merge(head, approval.describe()))
}

fn jobs(app: &App) -> Value {
    let mut rows = Vec::new();
    let _ = app.store.scan_jobs(None, None, i64::MAX, |position, job| {
        rows.push(lean(json!({
            "requestId": job.id,
            "sessionId": job.session,
            "title": app.index.known(&job.session).and_then(|row| row.traits.title.clone()),
            "status": app.submissions.get(&job.id).map_or(job.status, |seat| seat.status()),
            "caller": job.caller,
            "createdAt": job.created_at,
            "settledAt": job.settled_at,
            "task": job.preview,
            "cursor": position.to_string(),
        })));
        if rows.len() < JOBS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    rows.into()
}

type Section = (&'static str, fn(&App) -> Value);

const SECTIONS: [Section; 8] = [
    ("status", |app| {
        let mut status = app.status();
        status.as_object_mut().map(|status| status.shift_remove("config"));
        status
    }),
    ("actors", |app| json!(app.supervisors(CHILDREN))),
    // Only the ids: `api/waiting` has the rest, which may be large.
    ("waiting", |app| {
        app.approvals
            .matching(|_| true)
            .iter()
            .map(|seat| json!({"id": seat.id, "held": seat.owner.is_some()}))
            .collect()
    }),
    ("jobs", jobs),
    ("clients", |app| app.clients.describe(|_| true).into()),
    ("config", |app| app.config().public()),
    ("fields", |_| json!(Config::fields())),
    ("tokens", |app| json!(tokens::list(app.store.token_db()).unwrap_or_default())),
];

struct Feed {
    app: Rc<App>,
    wanted: Wanted,
    sent: Map<String, Value>,
    last_sample: i64,
}

impl Feed {
    fn update(&mut self) -> Map<String, Value> {
        let is_wanted = |name: &str| self.wanted.only.as_ref().is_none_or(|only| only == name);
        let mut update = Map::new();
        for (name, read) in SECTIONS.into_iter().filter(|(name, _)| is_wanted(name)) {
            let section = read(&self.app);
            if self.sent.get(name) != Some(&section) {
                self.sent.insert(name.into(), section.clone());
                update.insert(name.into(), section);
            }
        }
        let samples = self.app.metrics.samples();
        let new: Vec<_> = samples.iter().filter(|sample| sample.time > self.last_sample).collect();
        if let Some(last) = new.last().filter(|_| is_wanted("samples")) {
            self.last_sample = last.time;
            update.insert("samples".into(), json!(new));
        }
        update
    }
}

pub fn stream(app: &Rc<App>, wanted: Wanted) -> HttpResponse {
    let feed = Feed { app: app.clone(), wanted, sent: Map::new(), last_sample: 0 };
    let updates = stream::unfold((feed, app.activity.subscribe(), true), async |(mut feed, mut activity, is_first)| {
        if !is_first {
            let _ = timeout(AT_LEAST_EVERY, activity.changed()).await;
            sleep(SETTLE).await;
        }
        activity.mark_unchanged();
        Some((feed.update(), (feed, activity, false)))
    });
    let updates = updates
        .filter(|update| std::future::ready(!update.is_empty()))
        .take_until(app.closing.clone().cancelled_owned());
    sse::events(updates.map(|update| sse::event(crate::text::json(&update).as_bytes())))
}
