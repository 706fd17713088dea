//! The fold from a session's events to its inbox, its turns and the results of its jobs. It does no I/O and reads
//! no clock, and live events and stored ones go through the same code, so recovery cannot disagree with it.
//!
//! A job is a prompt that carries a `requestId`. It belongs to the turn that takes it from the inbox, to the rounds
//! of a goal that it sets, and to the turns that its subagents and commands wake. The fold forgets a job once nothing
//! more can come of it.

pub mod activity;
pub mod commands;
mod ending;
mod evidence;
pub mod history;
mod inbox;
mod rounds;
pub mod stopping;
mod subagents;
#[cfg(test)]
mod tests;
pub mod traits;
pub mod transcript;
pub mod work;

use crate::base::{Id, text};
use crate::domain::event::{Asked, Event, Kind, Message, Model, Subagent, ToolCall, Usage};
use crate::domain::record::{Descendant, Record};
use activity::Awaiting;
use commands::Running;
use ending::Verdict;
use evidence::{Author, CallKey, OpenCall};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use traits::Traits;
use work::{Status, Work};

const LAST_MESSAGE_CHARS: usize = 8_000;

/// Where a job has got to, as far as the log tells.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    /// In the inbox; `edited` is its new text if it was replaced there.
    Queued {
        message: Id,
        edited: Option<String>,
    },
    Running {
        message: Id,
    },
    /// Taken out of the inbox without having started.
    Discarded,
    Settled {
        message: Id,
        status: Status,
        work: Box<Work>,
    },
}

/// A message in dsh's inbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    pub message: Id,
    pub request: Option<Id>,
    /// A prompt, as opposed to a notice from dsh.
    pub is_prompt: bool,
    pub text: String,
    pub truncated: bool,
    /// The jobs whose subagent, command or goal this notice is about.
    about: Vec<Id>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Turn {
    pub number: u64,
    /// The prompt that opened the turn, or failing one, the job whose notice did.
    pub opener: Opener,
    /// The jobs that what happens now belongs to.
    pub jobs: Vec<Id>,
    pub steps: u64,
    pub step_open: bool,
    /// The model's last message called no tool, so the turn goes on only if something is steered into it.
    answered: bool,
    had_cut_reply: bool,
    /// It is being cancelled for one job, and the shim will wake the session for the others.
    others_go_on: bool,
    awaiting: Awaiting,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Opener {
    #[default]
    Itself,
    NoticeOf(Id),
    Prompt(Option<Id>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ended {
    pub turn: u64,
    pub reason: String,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stats {
    pub turns_started: u64,
    pub turns_ended: u64,
    pub steps: u64,
    pub context_tokens: Option<u64>,
    pub context_window: Option<u64>,
    pub last_turn: Option<Ended>,
    pub last_tool: Option<String>,
    /// The start and the end of the model's last message.
    pub last_message: String,
    pub last_words: String,
    pub last_event_time: i64,
    /// The newest job, and when it was sent.
    pub last_request: Option<(Id, i64)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Tracked {
    message: Id,
    /// How it will settle, once its work has been stopped.
    verdict: Option<Verdict>,
    settled: Option<Status>,
    /// It has gained something since it settled, which has not been reported yet.
    is_amended: bool,
    work: Work,
    /// Its subagents, as long as they may be at work.
    children: Vec<Id>,
    /// Subagents whose report it waits for.
    awaited: Vec<Id>,
    commands: Vec<Running>,
    /// Commands that have just ended, and whose notice may still come.
    ended_commands: Vec<String>,
    /// dsh will run more rounds of a goal that it set.
    has_goal: bool,
    /// It has run a command in the session's persistent shell.
    has_used_shell: bool,
    /// When it began what it is doing now.
    moved_at: i64,
    heard_at: i64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fold {
    /// The number of events applied, which is the `seq` of the next.
    pub cursor: u64,
    pub traits: Traits,
    pub stats: Stats,
    pub turn: Option<Turn>,
    pub queued: Vec<Item>,
    pub steered: Vec<Item>,
    pub subagents: IndexMap<Id, Subagent>,
    /// Approvals that dsh has asked for and not decided.
    pub asked: Vec<Asked>,
    /// The latest decisions, as (approval, outcome).
    decided: VecDeque<(String, String)>,
    /// The events that a fork got from its parent. Jobs among them are the parent's.
    inherited: u64,
    stalled: bool,
    /// The tool whose persistent shell is alive. dsh does not know what runs in one.
    shell: Option<String>,
    jobs: IndexMap<Id, Tracked>,
    #[serde(with = "indexmap::map::serde_seq")]
    calls: IndexMap<CallKey, OpenCall>,
    /// The last event that the fold understood was the end of a command.
    notice_due: bool,
    changes: IndexMap<Id, Progress>,
}

impl Fold {
    pub fn new(preset: Option<String>, inherited: u64) -> Self {
        Self {
            traits: Traits {
                preset,
                ..Traits::default()
            },
            inherited,
            ..Self::default()
        }
    }

    /// A point to fold on from, for jobs that come after it. It leaves out what the jobs so far have
    /// said and done, so that its size does not grow with them.
    pub fn bookmark(&self) -> Self {
        let mut bookmark = self.clone();
        for job in bookmark.jobs.values_mut() {
            let background = std::mem::take(&mut job.work.background);
            job.work = Work {
                background,
                ..Work::default()
            };
        }
        bookmark.stats.last_message = String::new();
        bookmark.stats.last_words = String::new();
        for item in bookmark.queued.iter_mut().chain(&mut bookmark.steered) {
            item.text = String::new();
        }
        bookmark
    }

    /// The latest progress of each job that has moved since the last call.
    pub fn take_changes(&mut self) -> IndexMap<Id, Progress> {
        std::mem::take(&mut self.changes)
    }

    /// Prompts in the inbox, in the order in which dsh would take them.
    pub fn prompts(&self) -> impl Iterator<Item = &Item> {
        self.inbox().filter(|item| item.is_prompt)
    }

    fn inbox(&self) -> impl Iterator<Item = &Item> {
        self.steered.iter().chain(&self.queued)
    }

    /// Nothing will empty the inbox until another prompt arrives.
    pub fn is_stalled(&self) -> bool {
        self.stalled
    }

    pub fn is_busy(&self) -> bool {
        self.turn.is_some()
            || self.running().next().is_some()
            || (!self.stalled && self.prompts().next().is_some())
    }

    /// Whether more may come of this session's jobs, counting background commands.
    pub fn is_quiet(&self) -> bool {
        !self.is_busy() && !self.jobs.values().any(Tracked::has_work)
    }

    /// Jobs that have started and not settled.
    pub fn running(&self) -> impl Iterator<Item = &Id> {
        self.jobs
            .iter()
            .filter(|(_, job)| job.settled.is_none())
            .map(|(id, _)| id)
    }

    pub fn is_running(&self, request: &str) -> bool {
        self.jobs
            .get(request)
            .is_some_and(|job| job.settled.is_none())
    }

    pub fn item_of(&self, request: &str) -> Option<&Item> {
        self.prompts()
            .find(|item| item.request.as_deref() == Some(request))
    }

    /// Whether dsh has this job, waiting or running.
    pub fn holds(&self, request: &str) -> bool {
        self.is_running(request) || self.item_of(request).is_some()
    }

    pub fn work_so_far(&self, request: &str) -> Option<&Work> {
        self.jobs.get(request).map(|job| &job.work)
    }

    pub fn open_call(&self, call_id: &str) -> Option<&ToolCall> {
        self.own_calls().find(|call| call.call_id == call_id)
    }

    pub fn decision(&self, approval: &str) -> Option<&str> {
        self.decided
            .iter()
            .find(|(id, _)| id == approval)
            .map(|(_, outcome)| outcome.as_str())
    }

    /// Applies the event whose `seq` is the cursor.
    pub fn apply(&mut self, event: &Event) {
        self.cursor = event.seq + 1;
        self.traits.apply(&event.kind);
        match &event.kind {
            // Its time is that of the restart, which says nothing about the jobs that it cuts short.
            Kind::Resumed => return self.halt(),
            _ => self.stats.last_event_time = event.time,
        }
        self.mark_time(&event.kind);
        match &event.kind {
            Kind::Spliced(splice) => self.splice(splice, event.seq >= self.inherited),
            Kind::TurnStart { turn } => {
                self.turn = Some(Turn {
                    number: *turn,
                    ..Turn::default()
                });
                self.stalled = false;
                self.stats.turns_started += 1;
            }
            Kind::TurnEnd { reason } => self.end_turn(reason),
            Kind::StepStart | Kind::StepEnd => {
                let starts = matches!(event.kind, Kind::StepStart);
                self.stats.steps += u64::from(starts);
                if let Some(turn) = &mut self.turn {
                    turn.steps += u64::from(starts);
                    turn.step_open = starts;
                }
            }
            Kind::Assistant {
                message,
                usage,
                cut,
            } => self.speak(message, *usage, *cut),
            Kind::Compacted(usage) => self.charge(None, *usage, 0),
            Kind::Goal(change) => self.change_goal(change),
            Kind::Record(record) => self.take_record(record),
            Kind::ModelUsed(model) => {
                self.each_of(None, |job| job.work.model = Some(model.clone()))
            }
            Kind::ContextWindow(tokens) => {
                self.stats.context_window = Some(*tokens).filter(|tokens| *tokens > 0)
            }
            Kind::ToolCall(call) => self.call_tool(None, call),
            Kind::ToolResult(result) => self.finish_tool(None, result),
            Kind::CommandStarted(command) => self.start_command(None, command),
            Kind::CommandSettled(command) => self.end_command(command),
            Kind::ApprovalAsked(asked) => self.asked.push(asked.clone()),
            Kind::ApprovalDecided { id, outcome } => self.decide(id, outcome),
            Kind::Subagent(subagent) if event.seq >= self.inherited => self.catalogue(subagent),
            _ => {}
        }
        if !matches!(event.kind, Kind::Other) {
            self.notice_due = matches!(event.kind, Kind::CommandSettled(_));
        }
        self.review(self.notice_due);
    }

    fn take_record(&mut self, record: &Record) {
        match record {
            Record::Relayed { from, kind } => {
                let now = self.stats.last_event_time;
                self.each_of(Some(from), |job| job.heard_at = now);
                self.relay(from, kind);
            }
            Record::Stopping(stopping) => self.begin_stop(stopping),
            Record::Stopped(stopped) => self.finish_stop(stopped),
            Record::Overdue { command } => self.give_up_on_command(command),
            Record::Denied { call_id, cause } => self.deny_question(call_id.as_deref(), cause),
            Record::Delegated { request, child } => {
                let from = child.clone().map(|child| Descendant {
                    session: child.clone(),
                    child,
                });
                self.each_of(from.as_ref(), |job| job.work.delegate(request));
            }
        }
    }

    /// Counts a call to the model once, however many jobs it served.
    fn charge(&mut self, author: Author, usage: Usage, steps: u64) {
        if let Some(payer) = self.jobs_of(author).first()
            && let Some(job) = self.jobs.get_mut(payer)
        {
            job.work.usage += usage;
            job.work.steps += steps;
        }
    }

    fn speak(&mut self, message: &Message, usage: Usage, cut: bool) {
        self.charge(None, usage, 1);
        let said = message.content.text();
        let model = message
            .source
            .provider
            .clone()
            .zip(message.source.model.clone());
        self.each_of(None, |job| {
            job.work.say(&said);
            if job.settled.is_none() {
                job.work.cut = cut;
            }
            if let Some((provider, model)) = model.clone()
                && job
                    .work
                    .model
                    .as_ref()
                    .is_none_or(|known| known.provider != provider || known.model != model)
            {
                job.work.model = Some(Model {
                    provider,
                    model,
                    reasoning_effort: None,
                });
            }
        });
        if let Some(turn) = &mut self.turn {
            turn.answered = cut || !message.content.calls_tools();
            turn.had_cut_reply |= cut;
        }
        if !said.is_empty() {
            self.stats.last_message = text::head(&said, LAST_MESSAGE_CHARS).to_owned();
            self.stats.last_words = text::tail(&said, 400).to_owned();
        }
        self.stats.context_tokens = Some(usage.total_tokens)
            .filter(|tokens| *tokens > 0)
            .or(self.stats.context_tokens);
    }
}
