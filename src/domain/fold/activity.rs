//! What a running job is doing, in words for a person.

use super::commands::Mode;
use super::evidence::{ASKING_TOOLS, Arguments};
use super::{Fold, Tracked};
use crate::base::{Id, text};
use crate::domain::event::{Kind, ToolCall};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Keeps a poll of one job under 300 bytes.
const DOING_BYTES: usize = 48;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    pub doing: String,
    /// How long it has been doing that.
    pub for_ms: i64,
    /// The time since its last event, streamed token or byte of output.
    pub quiet_ms: i64,
    pub steps: u64,
    pub tokens: u64,
}

/// A token or some output, which no event shows yet. With neither member it is the session's own model.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct SignOfLife {
    pub child: Option<Id>,
    pub command: Option<String>,
    pub time: i64,
}

/// What a turn waits for while it has no open tool call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Awaiting {
    #[default]
    Model,
    RateLimit,
    Retry,
    Compaction,
}

fn describe_call(call: &ToolCall) -> String {
    let arguments = Arguments::of(call);
    match (call.name.as_str(), arguments.command, arguments.file_path) {
        (name, ..) if ASKING_TOOLS.contains(&name) => "waiting for an answer".into(),
        ("bash" | "pwsh", Some(command), _) => format!("running {command}"),
        (name, _, Some(path)) => {
            let file = path.rsplit('/').next().unwrap_or_default();
            format!("calling {name} on {file}")
        }
        (name, ..) => format!("calling {name}"),
    }
}

impl Fold {
    /// `None` unless the job is running.
    pub fn activity(&self, request: &Id, now: i64) -> Option<Activity> {
        let job = self.jobs.get(request).filter(|job| job.settled.is_none())?;
        let doing = self.doing(request, job);
        let line = doing.lines().next().unwrap_or_default();
        Some(Activity {
            doing: text::head_within(line, DOING_BYTES).to_owned(),
            for_ms: (now - job.moved_at).max(0),
            quiet_ms: (now - job.heard_at.max(job.moved_at)).max(0),
            steps: job.work.steps,
            tokens: job.work.usage.total_tokens,
        })
    }

    /// Notes a sign of life. It changes nothing but `quiet_ms`.
    pub fn hear(&mut self, sign: &SignOfLife) {
        let in_turn = self.jobs_of(None);
        for (id, job) in &mut self.jobs {
            let is_its = match (&sign.child, &sign.command) {
                (Some(child), _) => job.children.contains(child),
                // A server that the agent left running must not hide a model that hangs.
                (None, Some(id)) => job
                    .commands
                    .iter()
                    .any(|command| command.id == *id && command.holds_job()),
                (None, None) => in_turn.contains(id),
            };
            if is_its {
                job.heard_at = job.heard_at.max(sign.time);
            }
        }
    }

    /// Notes the events at which the jobs in the turn go on to something else.
    pub(super) fn mark_time(&mut self, kind: &Kind) {
        let awaiting = match kind {
            Kind::RetryScheduled(failure)
                if failure.status == Some(429) || failure.code.as_deref() == Some("RATE_LIMIT") =>
            {
                Awaiting::RateLimit
            }
            Kind::RetryScheduled(_) => Awaiting::Retry,
            Kind::CompactionStarted => Awaiting::Compaction,
            Kind::StepStart
            | Kind::RetryStarted
            | Kind::CompactionEnded
            | Kind::ToolCall(_)
            | Kind::ToolResult(_)
            | Kind::ApprovalAsked(_)
            | Kind::ApprovalDecided { .. }
            | Kind::TurnEnd { .. } => Awaiting::Model,
            _ => return,
        };
        if let Some(turn) = &mut self.turn {
            turn.awaiting = awaiting;
        }
        let now = self.stats.last_event_time;
        self.each_of(None, |job| job.moved_at = now);
    }

    fn doing(&self, request: &Id, job: &Tracked) -> String {
        if job.verdict.is_some() {
            return "stopping".into();
        }
        let Some(turn) = self.turn.as_ref().filter(|_| self.is_in_turn(request)) else {
            return job.waiting_for();
        };
        if !self.asked.is_empty() {
            return "waiting for an approval".into();
        }
        if let Some(call) = self.own_calls().next_back() {
            return describe_call(call);
        }
        match turn.awaiting {
            Awaiting::Model => "thinking",
            Awaiting::RateLimit => "waiting for a rate limit",
            Awaiting::Retry => "waiting to retry a failed model call",
            Awaiting::Compaction => "compacting its context",
        }
        .into()
    }
}

impl Tracked {
    fn waiting_for(&self) -> String {
        let command = self.commands.iter().find(|command| command.holds_job());
        match (command, self.awaited.len()) {
            (Some(command), _) if command.mode == Mode::Workflow => {
                format!("running workflow {}", command.label)
            }
            (Some(command), _) => format!("running {}", command.label),
            (None, 0) => "waiting for its next turn".into(),
            (None, 1) => "waiting for a subagent".into(),
            (None, count) => format!("waiting for {count} subagents"),
        }
    }
}
