//! A poll of sessions.

use super::{Until, can_answer, waiting_ids};
use crate::base::error::{Code, Error, Result};
use crate::base::{Id, text};
use crate::domain::config::Detail;
use crate::service::Call;
use crate::service::{SessionState, SessionView};
use crate::tools::paging::{BODY_BYTES, counted, flag};
use crate::tools::pending::Pending;
use futures_util::future::join_all;
use serde::Serialize;
use serde_with::skip_serializing_none;
use std::path::PathBuf;

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Polled {
    sessions: Vec<Row>,
    changed: bool,
    timed_out: bool,
    retry_after_ms: u32,
}

#[skip_serializing_none]
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    session_id: Id,
    state: &'static str,
    error: Option<String>,
    cursor: Option<u64>,
    #[serde(flatten)]
    about: Option<About>,
    last_message: Option<String>,
    truncated: Option<bool>,
    #[serde(flatten)]
    waits_on: Pending,
}

/// What a row has if there is room.
#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct About {
    cwd: PathBuf,
    preset: Option<String>,
    parent_session: Option<Id>,
    origin: Option<String>,
    delegation_depth: Option<u32>,
    last_turn: Option<LastTurn>,
    queued: Option<usize>,
    parked: Option<usize>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct LastTurn {
    turn: Option<u64>,
    reason: Option<String>,
    error: Option<String>,
    open_turn: Option<u64>,
}

pub async fn poll(
    call: &Call,
    ids: &[String],
    until: Until,
    ms: u64,
    detail: Detail,
) -> Result<Polled> {
    let found = join_all(ids.iter().map(|id| call.session(id))).await;
    // A session that is missing or unreadable has a row that says so. Other failures are the call's.
    let is_of_call = |error: &&Error| {
        !matches!(
            error.code,
            Code::NotFound | Code::HostError | Code::Conflict
        )
    };
    if let Some(error) = found
        .iter()
        .filter_map(|opened| opened.as_ref().err())
        .find(is_of_call)
    {
        return Err(error.clone());
    }
    let known: Vec<SessionView> = found.iter().flatten().cloned().collect();
    let is_at_rest = |session: &SessionView| {
        matches!(
            call.state_of(session),
            SessionState::Idle | SessionState::Inactive
        )
    };
    let sign = |session: &SessionView| {
        let fold = session.fold();
        (
            call.state_of(session),
            fold.stats.turns_ended,
            fold.prompts().count(),
            waiting_ids(call, session.id()),
        )
    };
    let signs = || known.iter().map(sign).collect::<Vec<_>>();
    let before = (ms > 0).then(signs);
    let has_changed = || before.as_ref().is_some_and(|before| *before != signs());
    let is_done = || {
        let at_rest = found
            .iter()
            .map(|session| session.as_ref().ok().is_none_or(is_at_rest));
        until.is_met(at_rest, has_changed)
            || known.iter().any(|session| can_answer(call, session.id()))
    };
    let mut is_met = is_done();
    if !is_met && ms > 0 {
        let permit =
            call.permit_wait(known.iter().map(|session| session.id().clone()).collect())?;
        is_met = permit.on_sessions(&known, ms, is_done).await?;
    }
    let waiting = known
        .iter()
        .filter(|session| !call.waiting(session.id()).is_empty())
        .count();
    let pending_budget = if waiting > 0 { BODY_BYTES / 2 } else { 0 };
    let row = |(id, session): (&String, &Result<SessionView>)| match session {
        Err(error) if error.code != Code::NotFound => Row {
            session_id: text::head(id, 100).into(),
            state: "unreadable",
            error: Some(text::head(&error.error, 100).to_owned()),
            ..Row::default()
        },
        Err(_) => Row {
            session_id: text::head(id, 100).into(),
            state: "not-found",
            ..Row::default()
        },
        Ok(session) => Row {
            waits_on: Pending::within(&call.waiting(session.id()), pending_budget / waiting.max(1)),
            ..row(
                call,
                session,
                detail,
                (BODY_BYTES - pending_budget) / ids.len(),
            )
        },
    };
    Ok(Polled {
        sessions: ids.iter().zip(&found).map(row).collect(),
        changed: has_changed(),
        timed_out: !is_met && (ms > 0 || until != Until::Change),
        retry_after_ms: if is_met { 0 } else { 1000 },
    })
}

fn row(call: &Call, session: &SessionView, detail: Detail, budget: usize) -> Row {
    let header = session.header();
    let fold = session.fold();
    let least = Row {
        session_id: session.id().clone(),
        state: call.state_of(session).into(),
        cursor: Some(fold.cursor),
        ..Row::default()
    };
    let ended = fold.stats.last_turn.as_ref();
    let last_turn = LastTurn {
        turn: ended.map(|ended| ended.turn),
        reason: ended.map(|ended| ended.reason.clone()),
        error: ended.and_then(|ended| Some(text::head(ended.error.as_ref()?, 300).to_owned())),
        open_turn: fold.turn.as_ref().map(|turn| turn.number),
    };
    let about = About {
        cwd: header.folder().clone(),
        preset: fold.traits.preset.clone(),
        parent_session: header.parent_session.clone(),
        origin: header.origin.clone(),
        delegation_depth: header.delegation_depth,
        last_turn: (fold.stats.turns_started > 0).then_some(last_turn),
        queued: counted(fold.prompts().count()),
        parked: counted(call.parked(session).len()),
    };
    let Some(room) = budget.checked_sub(text::json(&least).len() + text::json(&about).len() + 40)
    else {
        return Row {
            truncated: Some(true),
            ..least
        };
    };
    let chars = match detail {
        Detail::Summary => 600,
        Detail::Normal => 2_000,
        Detail::Full => 8_000,
    };
    let said = text::head_within(text::head(&fold.stats.last_message, chars), room);
    let is_cut = said.len() < fold.stats.last_message.len();
    Row {
        about: Some(about),
        last_message: (!said.is_empty()).then(|| said.to_owned()),
        truncated: flag(is_cut),
        ..least
    }
}
