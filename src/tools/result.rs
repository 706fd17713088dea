//! How a job is shown: its result at each level of detail, and what it is waiting for.

use super::paging::flag;
use crate::base::error::Code;
use crate::base::{Id, limits, now_ms, text};
use crate::domain::config::Detail;
use crate::domain::fold::work::{Status, Work};
use crate::domain::job::Job;
use crate::service::{Call, Waiting};
use crate::tools::reply::{Reply, lean, merge};
use serde::Serialize;
use serde_json::{Value, json};

const TAIL_CHARS: usize = 8_000;
/// Room for the members that are added after the rest has been measured.
const SLACK_BYTES: usize = 400;

/// `pendingApprovals` and `pendingQuestions`, within `budget` bytes.
pub fn pending(waiting: &[Waiting], budget: usize) -> Value {
    let share = (budget / waiting.len().max(1)).saturating_sub(SLACK_BYTES);
    let shown = |questions: bool| {
        let of_kind = waiting
            .iter()
            .filter(|waiting| waiting.approval.is_question() == questions);
        let shown: Vec<Value> = of_kind
            .map(|waiting| describe_within(waiting, share))
            .collect();
        (!shown.is_empty()).then_some(shown)
    };
    lean(json!({"pendingApprovals": shown(false), "pendingQuestions": shown(true)}))
}

fn describe_within(
    Waiting {
        approval,
        answerable,
    }: &Waiting,
    budget: usize,
) -> Value {
    let mut shown = merge(approval.describe(), json!({"answerable": answerable}));
    if text::json(&shown).len() > budget {
        for long in ["arguments", "questions", "reason"] {
            if let Some(member) = shown.get_mut(long).filter(|member| !member.is_null()) {
                *member = text::head_within(&member.to_string(), budget / 2).into();
            }
        }
        shown = merge(
            shown,
            json!({"truncated": true, "note": "Read it whole with approval_list before you answer."}),
        );
    }
    shown
}

pub fn pending_in(call: &Call, session: &Id) -> Value {
    pending(&call.waiting(session), limits::REPLY_BYTES * 3 / 5)
}

fn note(job: &Job, work: Option<&Work>) -> Option<&'static str> {
    match job.status {
        Status::Pending | Status::Running => {
            Some("It goes on without you. Wait with session_poll and this requestId.")
        }
        Status::Parked => Some(
            "It never started. Run it with session_queue action resume, or drop it with clear.",
        ),
        Status::Completed if work.is_none_or(|work| work.text.is_empty()) => {
            Some("The model ended without a message.")
        }
        _ => None,
    }
}

/// Cuts the lists of a result to a shared budget, and remembers whether anything was cut.
struct Lists {
    budget: usize,
    cut: bool,
}

impl Lists {
    fn take<T: Serialize>(&mut self, items: &[T]) -> Option<Value> {
        // Half of what is left, so that no list starves those after it.
        let kept = &items[..text::fitting(items, self.budget / 2)];
        self.budget -= text::json(&kept).len().min(self.budget);
        self.cut |= kept.len() < items.len();
        (!kept.is_empty()).then(|| json!(kept))
    }
}

fn evidence(work: &Work, detail: Detail, budget: usize) -> (Value, bool) {
    let (calls, call_chars, results, result_chars, command_chars) = match detail {
        Detail::Summary => (0, 0, 0, 0, 200),
        Detail::Normal => (15, 250, 6, 400, 400),
        Detail::Full => (usize::MAX, usize::MAX, usize::MAX, usize::MAX, usize::MAX),
    };
    let calls = work.tool_calls.iter().take(calls);
    let calls: Vec<_> = calls
        .map(|call| json!({"name": call.name, "args": text::head(&call.args, call_chars)}))
        .collect();
    let results: Vec<_> = work
        .tool_results
        .iter()
        .take(results)
        .map(|result| text::head(result, result_chars))
        .collect();
    let command = |line: &str, code| {
        lean(json!({"command": text::head(line, command_chars), "exitCode": code}))
    };
    let commands: Vec<_> = work
        .commands
        .iter()
        .map(|ran| command(&ran.command, ran.exit_code))
        .collect();
    let mut lists = Lists {
        budget,
        cut: work.overflowed,
    };
    let shown = json!({
        "denied": lists.take(&work.denied),
        "background": lists.take(&work.background),
        "toolCallNames": (detail == Detail::Summary).then(|| lists.take(&work.tool_names)),
        "filesChanged": lists.take(&work.files_changed),
        "commands": lists.take(&commands),
        "toolCalls": lists.take(&calls),
        "toolResults": lists.take(&results),
    });
    (shown, lists.cut)
}

/// A job's result as JSON. `more` holds members to add, and the job's text gets the room that is left.
fn render(job: &Job, work: Option<&Work>, detail: Detail, offset: usize, more: Value) -> String {
    let mut shown = json!({
        "detail": detail,
        "sessionId": job.session,
        "requestId": job.id,
        "status": job.status,
        "pending": flag(job.status.is_active()),
        "note": note(job, work),
    });
    let Some(work) = work else {
        return lean(merge(shown, more)).to_string();
    };
    let ended_at = if job.status.is_settled() {
        work.ended_at
    } else {
        now_ms()
    };
    shown = merge(
        shown,
        json!({
            "error": work.error,
            "code": (job.status == Status::Errored).then_some(Code::HostError),
            "turn": work.turn,
            "model": work.model,
            "preset": work.preset,
            "durationMs": work.turn.map_or(0, |_| ended_at - work.started_at),
            "usage": work.turn.map(|_| work.usage),
            "toolCallCount": work.tool_call_count,
            "toolResultCount": work.tool_result_count,
        }),
    );
    shown = lean(merge(shown, more));
    let room =
        |shown: &Value| limits::REPLY_BYTES.saturating_sub(text::json(shown).len() + SLACK_BYTES);
    if offset == 0 {
        let budget = if detail == Detail::Summary {
            6_000
        } else {
            14_000
        };
        let (lists, cut) = evidence(work, detail, budget.min(room(&shown)));
        let cut =
            json!({"evidenceTruncated": cut.then_some("session_history has every tool call.")});
        shown = lean(merge(merge(shown, lists), cut));
    }
    let said = if detail == Detail::Full {
        let (part, next) = text::page(&work.text, offset, room(&shown));
        let is_paged = next.is_some() || offset > 0;
        let (offset, total) = (
            is_paged.then_some(offset),
            is_paged.then_some(work.text.len()),
        );
        json!({"truncated": flag(next.is_some()), "offset": offset, "nextOffset": next, "totalBytes": total, "assistantText": part})
    } else {
        let tail = text::tail_within(text::tail(work.final_message(), TAIL_CHARS), room(&shown));
        let is_cut = tail.len() < work.final_message().len();
        let hint = is_cut.then_some(
            "This is the end of the answer. session_result with detail full pages all of it.",
        );
        json!({"truncated": flag(is_cut), "hint": hint, "assistantTail": tail})
    };
    merge(shown, lean(said)).to_string()
}

/// The summary of a settled job. It is written once, since this is what callers poll for.
pub fn summary(job: &Job) -> &str {
    job.summary
        .get_or_init(|| render(job, job.work.as_deref(), Detail::Summary, 0, Value::Null))
}

/// A settled job in at most `budget` bytes, where its summary does not fit: the status, and as much else as will.
pub fn brief(job: &Job, budget: usize) -> String {
    let nothing = Work::default();
    let work = job.work.as_deref().unwrap_or(&nothing);
    let denied = Lists { budget, cut: false }
        .take(&work.denied)
        .or_else(|| Some(json!([work.denied.first()?])));
    let error = work
        .error
        .as_deref()
        .map(|error| text::head_within(error, budget / 4));
    let mut shown = lean(
        json!({"requestId": job.id, "status": job.status, "error": error, "denied": denied, "truncated": true}),
    );
    let room = budget.saturating_sub(text::json(&shown).len() + r#","assistantTail":"""#.len());
    if room > 0 {
        shown["assistantTail"] =
            text::tail_within(text::tail(work.final_message(), TAIL_CHARS), room).into();
    }
    shown.to_string()
}

/// The reply of `session_prompt` and `session_result`.
pub fn reply(call: &Call, job: &Job, detail: Option<Detail>, offset: Option<usize>) -> Reply {
    let detail = if offset.is_some_and(|offset| offset > 0) {
        Detail::Full
    } else {
        detail.unwrap_or(call.config().default_detail)
    };
    let text = if job.status.is_settled() && detail == Detail::Summary {
        summary(job).to_owned()
    } else {
        let more = if job.status.is_active() {
            pending_in(call, &job.session)
        } else {
            Value::Null
        };
        render(
            job,
            call.work_of(job).as_deref(),
            detail,
            offset.unwrap_or(0),
            more,
        )
    };
    Reply {
        is_error: job.status == Status::Errored,
        ..Reply::raw(text)
    }
}
