//! `session_poll`: one wait over many jobs or many sessions.

use super::paging::{BODY_BYTES, flag};
use super::{Tool, result};
use crate::actors::session::Session;
use crate::actors::supervisor::Seat;
use crate::base::error::{Code, Result};
use crate::base::limits::{POLL_IDS, WAIT_MS};
use crate::base::{Id, text};
use crate::domain::config::{Detail, Toolset};
use crate::domain::fold::work::Status;
use crate::domain::job::Job;
use crate::service::{Call, Ticket};
use crate::tools::reply::{Reply, lean, merge};
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use std::borrow::Cow;
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Until {
    Change,
    Any,
    All,
}

impl Until {
    /// `done` says for each thing polled whether it has come to rest.
    fn is_met(
        self,
        mut done: impl Iterator<Item = bool>,
        has_changed: impl FnOnce() -> bool,
    ) -> bool {
        match self {
            Self::Change => has_changed(),
            Self::Any => done.any(|done| done),
            Self::All => done.all(|done| done),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Poll {
    #[schemars(length(max = POLL_IDS))]
    request_ids: Option<Vec<String>>,
    /// Instead of requestIds
    #[schemars(length(max = POLL_IDS))]
    session_ids: Option<Vec<String>>,
    /// any or all: until settled or idle. Default: any for requests, change for sessions
    until: Option<Until>,
    /// Default: 25 s for requests, 0 for sessions
    #[schemars(range(max = WAIT_MS))]
    wait_ms: Option<u64>,
    /// How much of each session's last message
    detail: Option<Detail>,
}

impl Tool for Poll {
    const NAME: &'static str = "session_poll";
    const ABOUT: &'static str = "Wait for up to 200 jobs or sessions. Settled jobs carry their result. Returns early with \
                                 pendingApprovals or pendingQuestions that you can answer.";
    const TOOLSET: Toolset = Toolset::Core;

    async fn run(self, call: &Call) -> Result<Reply> {
        match (self.request_ids, self.session_ids) {
            (Some(ids), None) => {
                let ms = self.wait_ms.unwrap_or(call.config().default_wait_ms);
                requests(call, &ids, self.until.unwrap_or(Until::Any), ms).await
            }
            (None, Some(ids)) => {
                let (until, ms) = (
                    self.until.unwrap_or(Until::Change),
                    self.wait_ms.unwrap_or(0),
                );
                Box::pin(sessions(
                    call,
                    &ids,
                    until,
                    ms,
                    self.detail.unwrap_or_default(),
                ))
                .await
            }
            _ => Err(Code::InvalidArgument.error("give either requestIds or sessionIds")),
        }
    }
}

fn can_answer(call: &Call, session: &Id) -> bool {
    call.waiting(session)
        .iter()
        .any(|waiting| waiting.answerable)
}

fn waiting_ids(call: &Call, session: &Id) -> Vec<Id> {
    call.waiting(session)
        .iter()
        .map(|waiting| waiting.approval.id.clone())
        .collect()
}

async fn requests(call: &Call, ids: &[String], until: Until, ms: u64) -> Result<Reply> {
    let mut tickets = Vec::with_capacity(ids.len());
    for id in ids {
        tickets.push(call.ticket(id).await?);
    }
    let known: Vec<Ticket> = tickets.iter().flatten().cloned().collect();
    let active = || {
        known
            .iter()
            .map(Ticket::job)
            .filter(|job| job.status.is_active())
    };
    let signs = || {
        active()
            .map(|job| (job.status, waiting_ids(call, &job.session)))
            .collect::<Vec<_>>()
    };
    let before = (until == Until::Change).then(signs);
    let is_done = || {
        let at_rest = tickets.iter().map(|ticket| {
            ticket
                .as_ref()
                .is_none_or(|ticket| !ticket.job().status.is_active())
        });
        until.is_met(at_rest, || {
            before != Some(signs()) || active().next().is_none()
        }) || active().any(|job| can_answer(call, &job.session))
    };
    let mut is_met = is_done();
    if !is_met && ms > 0 {
        let permit = call.permit_wait(active().map(|job| job.session.clone()).collect())?;
        is_met = Box::pin(permit.on_jobs(&known, ms, is_done)).await?;
    }
    let jobs: Vec<Option<Rc<Job>>> = tickets
        .iter()
        .map(|ticket| ticket.as_ref().map(Ticket::job))
        .collect();
    let rows = request_rows(call, ids, &jobs).join(",");
    Ok(Reply::raw(format!(
        r#"{{"requests":[{rows}],"remaining":{},"timedOut":{}}}"#,
        active().count(),
        !is_met
    )))
}

/// A row for each job. Where they do not all fit, the smallest stay whole and the others share what is left.
fn request_rows<'a>(call: &Call, ids: &[String], jobs: &'a [Option<Rc<Job>>]) -> Vec<Cow<'a, str>> {
    // What a session waits for is shown once: on its running job, if that is among these.
    let mut carriers: Vec<&Job> = jobs
        .iter()
        .flatten()
        .filter(|job| job.status.is_active())
        .map(|job| &**job)
        .collect();
    carriers.sort_by_key(|job| (&job.session, job.status != Status::Running));
    carriers.dedup_by_key(|job| &job.session);
    carriers.retain(|job| !call.waiting(&job.session).is_empty());
    let row = |(id, job): (&String, &'a Option<Rc<Job>>)| match job {
        Some(job) if job.status.is_settled() => Cow::Borrowed(result::summary(job)),
        Some(job) if carriers.iter().any(|carrier| carrier.id == job.id) => {
            let pending = result::pending(
                &call.waiting(&job.session),
                BODY_BYTES * 3 / 5 / carriers.len(),
            );
            merge(
                json!({"requestId": job.id, "sessionId": job.session, "status": job.status}),
                pending,
            )
            .to_string()
            .into()
        }
        Some(job) => json!({"requestId": job.id, "status": job.status})
            .to_string()
            .into(),
        None => json!({"requestId": text::head(id, 200), "status": "not-found"})
            .to_string()
            .into(),
    };
    let mut rows: Vec<Cow<str>> = ids.iter().zip(jobs).map(row).collect();
    if rows.iter().map(|row| row.len() + 1).sum::<usize>() <= BODY_BYTES {
        return rows;
    }
    let is_settled = |at: usize| jobs[at].as_ref().is_some_and(|job| job.status.is_settled());
    let mut order: Vec<usize> = (0..rows.len()).collect();
    order.sort_by_key(|at| (is_settled(*at), rows[*at].len()));
    let mut left = BODY_BYTES;
    for (done, at) in order.into_iter().enumerate() {
        let others = rows.len() - done - 1;
        // An unsettled row cannot be cut, so it may take all but the least that the others need.
        let share = if is_settled(at) {
            left / (others + 1)
        } else {
            left.saturating_sub(others * 48)
        };
        if let Some(job) = jobs[at]
            .as_ref()
            .filter(|_| is_settled(at) && rows[at].len() >= share)
        {
            rows[at] = result::brief(job, share.saturating_sub(1)).into();
        }
        if rows[at].len() >= share {
            let status = jobs[at]
                .as_ref()
                .map_or("not-found", |job| job.status.name());
            rows[at] = json!({"index": at, "status": status}).to_string().into();
        }
        left = left.saturating_sub(rows[at].len() + 1);
    }
    rows
}

async fn sessions(
    call: &Call,
    ids: &[String],
    until: Until,
    ms: u64,
    detail: Detail,
) -> Result<Reply> {
    let mut found = Vec::with_capacity(ids.len());
    for opened in join_all(ids.iter().map(|id| call.session(id))).await {
        found.push(opened.map(Some).or_else(|error| {
            if error.code == Code::NotFound {
                Ok(None)
            } else {
                Err(error)
            }
        })?);
    }
    let known: Vec<Rc<Seat<Session>>> = found.iter().flatten().cloned().collect();
    let is_at_rest =
        |session: &Seat<Session>| matches!(call.state_of(session), "idle" | "inactive");
    let sign = |session: &Rc<Seat<Session>>| {
        let fold = session.fold();
        (
            call.state_of(session),
            fold.stats.turns_ended,
            fold.prompts().count(),
            waiting_ids(call, &session.id),
        )
    };
    let signs = || known.iter().map(sign).collect::<Vec<_>>();
    let before = (ms > 0).then(signs);
    let has_changed = || before.as_ref().is_some_and(|before| *before != signs());
    let is_done = || {
        let at_rest = found
            .iter()
            .map(|session| session.as_ref().is_none_or(|session| is_at_rest(session)));
        until.is_met(at_rest, has_changed)
            || known.iter().any(|session| can_answer(call, &session.id))
    };
    let mut is_met = is_done();
    if !is_met && ms > 0 {
        let permit = call.permit_wait(known.iter().map(|session| session.id.clone()).collect())?;
        is_met = permit.on_sessions(&known, ms, is_done).await?;
    }
    let waiting = known
        .iter()
        .filter(|session| !call.waiting(&session.id).is_empty())
        .count();
    let pending_budget = if waiting > 0 { BODY_BYTES / 2 } else { 0 };
    let row = |(id, session): (&String, &Option<Rc<Seat<Session>>>)| match session {
        None => json!({"sessionId": text::head(id, 100), "state": "not-found"}),
        Some(session) => merge(
            session_row(
                call,
                session,
                detail,
                (BODY_BYTES - pending_budget) / ids.len(),
            ),
            result::pending(&call.waiting(&session.id), pending_budget / waiting.max(1)),
        ),
    };
    Ok(json!({
        "sessions": ids.iter().zip(&found).map(row).collect::<Vec<_>>(),
        "changed": has_changed(),
        "timedOut": !is_met && (ms > 0 || until != Until::Change),
        "retryAfterMs": if is_met { 0 } else { 1000 },
    })
    .into())
}

fn session_row(call: &Call, session: &Seat<Session>, detail: Detail, budget: usize) -> Value {
    let (header, fold) = (session.header(), session.fold());
    let least =
        json!({"sessionId": session.id, "state": call.state_of(session), "cursor": fold.cursor});
    let ended = fold.stats.last_turn.as_ref();
    let last_turn = json!({
        "turn": ended.map(|ended| ended.turn),
        "reason": ended.map(|ended| &ended.reason),
        "error": ended.and_then(|ended| ended.error.as_deref()).map(|error| text::head(error, 300)),
        "openTurn": fold.turn.as_ref().map(|turn| turn.number),
    });
    let counted = |count: usize| (count > 0).then_some(count);
    let more = lean(json!({
        "cwd": header.cwd,
        "preset": fold.traits.preset,
        "parentSession": header.parent_session,
        "origin": header.origin,
        "delegationDepth": header.delegation_depth,
        "lastTurn": (fold.stats.turns_started > 0).then_some(last_turn),
        "queued": counted(fold.prompts().count()),
        "parked": counted(call.parked(session).len()),
    }));
    let Some(room) = budget.checked_sub(text::json(&least).len() + text::json(&more).len() + 40)
    else {
        return merge(least, json!({"truncated": true}));
    };
    let chars = match detail {
        Detail::Summary => 600,
        Detail::Normal => 2_000,
        Detail::Full => 8_000,
    };
    let said = text::head_within(text::head(&fold.stats.last_message, chars), room);
    let is_cut = said.len() < fold.stats.last_message.len();
    merge(
        merge(least, more),
        json!({"lastMessage": (!said.is_empty()).then_some(said), "truncated": flag(is_cut)}),
    )
}
