//! The panel's one event stream. Each event holds only the sections that have changed, and each section is bounded,
//! so an update stays small however much is on record.

use super::sse;
use crate::actors::approval::{Approval, Subject};
use crate::actors::supervisor::Seat;
use crate::base::text;
use crate::domain::config::Config;
use crate::domain::fold::work::Status;
use crate::domain::job::Job;
use crate::server::app::App;
use crate::store::tokens;
use crate::tools::reply::{lean, merge};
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
const TITLE_CHARS: usize = 80;
/// A burst of changes makes one update.
const SETTLE: Duration = Duration::from_millis(150);
const AT_LEAST_EVERY: Duration = Duration::from_millis(850);

#[derive(Deserialize)]
pub struct Wanted {
    /// One section alone, such as `waiting` for the badge.
    only: Option<String>,
    /// The page of jobs to keep current.
    status: Option<Status>,
    cursor: Option<i64>,
}

/// A pending approval, question or bridge call in full.
pub fn waiting(app: &App, approval: &Seat<Approval>) -> Value {
    let kind = match approval.subject {
        Subject::Tool { .. } => "approval",
        Subject::Questions(_) => "question",
        Subject::Bridge { .. } => "bridge",
    };
    let title = approval
        .session
        .as_ref()
        .and_then(|id| app.sessions.get(id)?.fold().traits.title.clone());
    let (caller, held) = (&approval.owner, approval.owner.is_some());
    let head = json!({"id": approval.id, "kind": kind, "caller": caller, "held": held, "sessionId": approval.session, "title": title});
    lean(merge(head, approval.describe()))
}

fn job_row(app: &App, job: &Job) -> Value {
    lean(json!({
        "requestId": job.id,
        "sessionId": job.session,
        "title": app.index.known(&job.session).and_then(|row| Some(text::head(row.traits.title.as_ref()?, TITLE_CHARS).to_owned())),
        "status": app.status_of(job),
        "caller": job.caller,
        "createdAt": job.created_at,
        "settledAt": job.settled_at,
        "task": job.preview,
    }))
}

/// One page of jobs, newest first, and the cursor of the page after it.
fn jobs(app: &App, wanted: &Wanted) -> Value {
    let (mut rows, mut next) = (Vec::new(), None);
    if let Some(status) = wanted.status.filter(|status| !status.is_settled()) {
        // The store cannot tell running from pending, so these come from their actors, and the cursor is an offset.
        let (seats, skipped) = (
            app.submissions.matching(|seat| seat.status() == status),
            wanted.cursor.unwrap_or(0),
        );
        let mut rest = seats.iter().rev().skip(skipped as usize);
        rows.extend(
            rest.by_ref()
                .take(JOBS)
                .map(|seat| job_row(app, &seat.job())),
        );
        next = rest.next().map(|_| skipped + JOBS as i64);
    } else {
        let _ = app.store.scan_jobs(
            None,
            wanted.status,
            wanted.cursor.unwrap_or(i64::MAX),
            |position, job| {
                if rows.len() == JOBS {
                    next = Some(position + 1);
                    return ControlFlow::Break(());
                }
                rows.push(job_row(app, &job));
                ControlFlow::Continue(())
            },
        );
    }
    json!({"rows": rows, "next": next})
}

type Section = (&'static str, fn(&App, &Wanted) -> Value);

const SECTIONS: [Section; 8] = [
    ("status", |app, _| {
        let mut status = app.status();
        status
            .as_object_mut()
            .map(|status| status.shift_remove("config"));
        status
    }),
    ("actors", |app, _| json!(app.supervisors(CHILDREN))),
    // Only the ids: `api/waiting` has the rest, which may be large.
    ("waiting", |app, _| {
        app.approvals
            .matching(|_| true)
            .iter()
            .map(|seat| json!({"id": seat.id, "held": seat.owner.is_some()}))
            .collect()
    }),
    ("jobs", jobs),
    ("clients", |app, _| app.clients.describe(|_| true).into()),
    ("config", |app, _| app.config().public()),
    ("fields", |_, _| json!(Config::fields())),
    ("tokens", |app, _| {
        json!(tokens::list(app.store.token_db()).unwrap_or_default())
    }),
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
            let section = read(&self.app, &self.wanted);
            if self.sent.get(name) != Some(&section) {
                self.sent.insert(name.into(), section.clone());
                update.insert(name.into(), section);
            }
        }
        let samples = self.app.metrics.samples();
        let new: Vec<_> = samples
            .iter()
            .filter(|sample| sample.time > self.last_sample)
            .collect();
        if let Some(last) = new.last().filter(|_| is_wanted("samples")) {
            self.last_sample = last.time;
            update.insert("samples".into(), json!(new));
        }
        update
    }
}

pub fn stream(app: &Rc<App>, wanted: Wanted) -> HttpResponse {
    if wanted.only.is_none() {
        // The titles of sessions that are only on disk come from dsh's list, which is read once.
        let app = app.clone();
        actix::spawn(async move { drop(app.index.rows(&app.host).await) });
    }
    let feed = Feed {
        app: app.clone(),
        wanted,
        sent: Map::new(),
        last_sample: 0,
    };
    let updates = stream::unfold(
        (feed, app.activity.subscribe(), true),
        async |(mut feed, mut activity, is_first)| {
            if !is_first {
                let _ = timeout(AT_LEAST_EVERY, activity.changed()).await;
                sleep(SETTLE).await;
            }
            activity.mark_unchanged();
            Some((feed.update(), (feed, activity, false)))
        },
    );
    let updates = updates
        .filter(|update| std::future::ready(!update.is_empty()))
        .take_until(app.closing.clone().cancelled_owned());
    sse::events(updates.map(|update| sse::event(text::json(&update).as_bytes())))
}
