//! How a job is shown: its result at each level of detail.

use super::advice;
use super::evidence::Evidence;
use super::paging::{flag, listed};
use super::pending::Pending;
use super::reply::Content;
use crate::base::error::Code;
use crate::base::{Id, limits, now_ms, text};
use crate::domain::changes::{Changes, Summary};
use crate::domain::config::Detail;
use crate::domain::event::{Model, Usage};
use crate::domain::fold::activity::Activity;
use crate::domain::fold::work::{Problem, Status, Work};
use crate::domain::job::{Job, Limit, Phase, Verify};
use crate::service::{AnswerPage, Call, JobView};
use serde::ser::Error as _;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;
use serde_with::skip_serializing_none;
use std::rc::Rc;

const TAIL_CHARS: usize = 8_000;
/// Room for the members that are added after the rest has been measured.
const SLACK_BYTES: usize = 700;

/// A job's status, or that there is no such job.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Found {
    #[default]
    NotFound,
    #[serde(untagged)]
    Job(Status),
}

impl Found {
    pub fn name(self) -> &'static str {
        match self {
            Self::NotFound => "not-found",
            Self::Job(status) => status.name(),
        }
    }
}

/// The reply of `session_prompt` and `session_result`, and a row of `session_poll`, which may have only a part of it.
#[skip_serializing_none]
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobResult {
    /// Its place in a poll's list, where there is no room for its id.
    pub index: Option<usize>,
    pub detail: Option<Detail>,
    pub session_id: Option<Id>,
    pub request_id: Option<Id>,
    pub status: Found,
    /// On every final result, and on no other.
    pub ok: Option<bool>,
    pub problems: Option<Vec<Problem>>,
    pub limit: Option<Limit>,
    pub phase: Option<Phase>,
    pub activity: Option<Activity>,
    pub pending: Option<bool>,
    pub note: Option<String>,
    pub error: Option<String>,
    pub code: Option<Code>,
    pub verify: Option<Verify>,
    pub diff: Option<Summary>,
    /// `null` is an output too.
    #[serde(default, deserialize_with = "present")]
    pub output: Option<Value>,
    pub turn: Option<u64>,
    pub model: Option<Model>,
    pub preset: Option<String>,
    pub duration_ms: Option<i64>,
    pub usage: Option<Usage>,
    pub tool_call_count: Option<u64>,
    pub tool_result_count: Option<u64>,
    #[serde(flatten)]
    pub waits_on: Pending,
    #[serde(flatten)]
    pub evidence: Evidence,
    pub truncated: Option<bool>,
    pub offset: Option<usize>,
    pub next_offset: Option<usize>,
    pub total_bytes: Option<usize>,
    pub hint: Option<String>,
    pub assistant_tail: Option<String>,
    pub assistant_text: Option<String>,
}

fn present<'de, D: serde::Deserializer<'de>>(member: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(member).map(Some)
}

impl JobResult {
    /// The id, the status and the phase alone.
    pub fn bare(job: &Job) -> Self {
        Self {
            request_id: Some(job.id.clone()),
            status: Found::Job(job.status()),
            phase: job.phase(),
            ..Self::default()
        }
    }

    /// The same, with what the job is doing.
    pub fn unsettled(call: &Call, job: &Job) -> Self {
        Self {
            activity: job.phase().and_then(|_| call.activity_of(job)),
            ..Self::bare(job)
        }
    }

    /// Of a settled job.
    pub fn summary(job: &Job) -> Self {
        Self::of(
            job,
            job.work.as_deref(),
            Detail::Summary,
            None,
            Pending::default(),
        )
    }

    /// The job's text gets the room that everything else leaves.
    fn of(
        job: &Job,
        work: Option<&Work>,
        detail: Detail,
        page: Option<AnswerPage>,
        waits_on: Pending,
    ) -> Self {
        let mut shown = Self {
            detail: Some(detail),
            session_id: Some(job.session.clone()),
            pending: flag(job.status().is_active()),
            note: advice::note(job.status(), work).map(Into::into),
            waits_on,
            verify: job.state.run.verify.clone(),
            ..Self::bare(job)
        };
        if job.status().is_settled() {
            shown.add_verdict(job, work.unwrap_or(&Work::default()));
        }
        let Some(work) = work else {
            return shown;
        };
        shown = Self {
            error: work.error.clone(),
            code: (job.status() == Status::Errored).then(|| {
                job.state
                    .run
                    .failure
                    .as_ref()
                    .map_or(Code::HostError, |failure| failure.code)
            }),
            turn: work.turn,
            model: work.model.clone(),
            preset: work.preset.clone(),
            duration_ms: work.duration_ms(job.status(), now_ms()),
            usage: work.turn.map(|_| work.usage),
            tool_call_count: Some(work.tool_call_count),
            tool_result_count: Some(work.tool_result_count),
            ..shown
        };
        if page.as_ref().is_none_or(|page| page.offset == 0) {
            let budget = if detail == Detail::Summary {
                6_000
            } else {
                14_000
            };
            shown.evidence = Evidence::of(work, detail, budget.min(shown.room()));
        }
        match page {
            Some(page) => shown.add_page(&page),
            None => shown.add_tail(work.final_message()),
        }
        shown
    }

    fn add_verdict(&mut self, job: &Job, work: &Work) {
        let ok = work.is_ok(job.status());
        self.limit = job.state.run.limit;
        self.diff = job.state.changes.as_ref().map(Changes::summary);
        self.output = work
            .output
            .as_ref()
            .and_then(|output| serde_json::from_str(output).ok());
        self.ok = Some(ok);
        self.problems = listed(work.problems());
        self.hint = (!ok).then(|| advice::hint(job, work).into());
    }

    fn room(&self) -> usize {
        // A large output makes the reply come in pages, and must not crowd the rest out.
        let output = self
            .output
            .as_ref()
            .map_or(0, |output| text::json(output).len());
        let paged = if output > limits::REPLY_BYTES / 2 {
            output
        } else {
            0
        };
        limits::REPLY_BYTES.saturating_sub(text::json(self).len() - paged + SLACK_BYTES)
    }

    fn add_page(&mut self, page: &AnswerPage) {
        let offset = page.offset;
        let part = text::head_within(&page.text, self.room());
        let next = Some(offset + part.len()).filter(|next| *next < page.total);
        let is_paged = next.is_some() || offset > 0;
        self.truncated = flag(next.is_some());
        self.offset = is_paged.then_some(offset);
        self.next_offset = next;
        self.total_bytes = is_paged.then_some(page.total);
        self.assistant_text = Some(part.to_owned());
    }

    fn add_tail(&mut self, answer: &str) {
        let tail = text::tail_within(text::tail(answer, TAIL_CHARS), self.room());
        if tail.len() < answer.len() {
            self.truncated = Some(true);
            let rest =
                "This is the end of the answer. session_result with detail full pages all of it.";
            self.hint = Some(
                self.hint
                    .take()
                    .map_or(rest.into(), |hint| format!("{hint} {rest}")),
            );
        }
        self.assistant_tail = Some(tail.to_owned());
    }
}

/// A [`JobResult`] on its way out.
pub enum Shown {
    /// That of a settled job. It is written once and kept with the job, since this is what callers poll for.
    Summary(Rc<Job>),
    Fresh(Box<JobResult>),
}

fn summary(job: &Job) -> &str {
    job.summary
        .get_or_init(|| text::json(&JobResult::summary(job)))
}

impl Shown {
    pub fn of(
        call: &Call,
        view: &JobView,
        detail: Option<Detail>,
        offset: Option<usize>,
    ) -> crate::base::error::Result<Self> {
        if let Some(failure) = view.failure() {
            return Err(failure);
        }
        let job = view.job();
        let offset = offset.unwrap_or(0);
        let detail = if offset > 0 {
            Detail::Full
        } else {
            detail.unwrap_or(call.config().default_detail)
        };
        if job.status().is_settled() && detail == Detail::Summary {
            return Ok(Self::Summary(job));
        }
        let waits_on = if job.status().is_active() {
            Pending::within(&call.waiting(&job.session), limits::REPLY_BYTES * 3 / 5)
        } else {
            Pending::default()
        };
        let work = call.work_of(&job);
        let page = match &work {
            Some(work) if detail == Detail::Full => Some(call.answer_page(&job, work, offset)?),
            _ => None,
        };
        Ok(Self::from(JobResult {
            activity: JobResult::unsettled(call, &job).activity,
            ..JobResult::of(&job, work.as_deref(), detail, page, waits_on)
        }))
    }

    pub fn result(&self) -> JobResult {
        match self {
            Self::Summary(job) => JobResult::summary(job),
            Self::Fresh(result) => (**result).clone(),
        }
    }

    pub fn note(&mut self) -> Option<&mut Option<String>> {
        match self {
            Self::Summary(_) => None,
            Self::Fresh(result) => Some(&mut result.note),
        }
    }

    fn status(&self) -> Found {
        match self {
            Self::Summary(job) => Found::Job(job.status()),
            Self::Fresh(result) => result.status,
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Summary(job) => summary(job).len(),
            Self::Fresh(result) => text::json(result).len(),
        }
    }

    pub fn content(self) -> Content {
        let text = match &self {
            Self::Summary(job) => summary(job).to_owned(),
            Self::Fresh(result) => text::json(result),
        };
        Content {
            text,
            is_error: self.status() == Found::Job(Status::Errored),
            ..Content::default()
        }
    }
}

impl From<JobResult> for Shown {
    fn from(result: JobResult) -> Self {
        Self::Fresh(Box::new(result))
    }
}

impl Serialize for Shown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Summary(job) => serde_json::from_str::<&RawValue>(summary(job))
                .map_err(S::Error::custom)?
                .serialize(serializer),
            Self::Fresh(result) => result.serialize(serializer),
        }
    }
}
