//! The fold from a session's events to its inbox, its turns and the results of its jobs. It does no I/O and reads
//! no clock, and live events and stored ones go through the same code, so recovery cannot disagree with it.
//!
//! A job is a prompt that carries a `requestId`. It belongs to the turn that takes it from the inbox, and to the
//! turns that its subagents and background commands wake. The fold forgets a job once nothing more can come of it.

mod evidence;
pub mod history;
mod inbox;
#[cfg(test)]
mod tests;
pub mod traits;
pub mod work;

use crate::base::{Id, text};
use crate::domain::event::{Asked, Event, Kind, Message, Model, Reason, Subagent, ToolCall, Usage};
use indexmap::IndexMap;
use std::collections::{HashMap, VecDeque};
use traits::Traits;
use work::{Status, Work};

const LAST_MESSAGE_CHARS: usize = 8_000;

/// Where a job has got to, as far as the log tells.
#[derive(Clone, Debug, PartialEq)]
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
#[derive(Clone, Debug)]
pub struct Item {
    pub message: Id,
    pub request: Option<Id>,
    /// A prompt, as opposed to a notice from dsh.
    pub is_prompt: bool,
    pub text: String,
    pub truncated: bool,
    /// The jobs whose subagent or background command this notice is about.
    about: Vec<Id>,
    from_subagent: bool,
    /// The subagent whose end this notice reports.
    last_word_of: Option<Id>,
}

#[derive(Clone, Debug, Default)]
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
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Opener {
    #[default]
    Itself,
    NoticeOf(Id),
    Prompt(Option<Id>),
}

#[derive(Clone, Debug)]
pub struct Ended {
    pub turn: u64,
    pub reason: String,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default)]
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

#[derive(Clone, Debug)]
struct Tracked {
    message: Id,
    settled: Option<Status>,
    work: Work,
    /// Subagents that will report back.
    subagents: Vec<Id>,
    /// Background commands that have ended, and whose notice may still come.
    ended_commands: Vec<String>,
}

#[derive(Clone, Debug)]
struct OpenCall {
    call: ToolCall,
    /// dsh reported it as a command of its own.
    registered: bool,
    /// The idle subagent that this call sets to work again.
    woke: Option<Id>,
    /// How many subagents the session had when the call began.
    catalogued: usize,
}

#[derive(Clone, Debug, Default)]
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
    jobs: IndexMap<Id, Tracked>,
    calls: HashMap<String, OpenCall>,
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

    /// The latest progress of each job that has moved since the last call.
    pub fn take_changes(&mut self) -> IndexMap<Id, Progress> {
        std::mem::take(&mut self.changes)
    }

    /// Prompts in the inbox, in the order in which dsh would take them.
    pub fn prompts(&self) -> impl Iterator<Item = &Item> {
        self.steered
            .iter()
            .chain(&self.queued)
            .filter(|item| item.is_prompt)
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
        !self.is_busy()
            && self
                .jobs
                .values()
                .all(|job| job.work.background.is_empty() && job.subagents.is_empty())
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

    /// The subagents at work for one job, or for any.
    pub fn working_subagents(&self, request: Option<&str>) -> Vec<Id> {
        let jobs = self
            .jobs
            .iter()
            .filter(|(id, _)| request.is_none_or(|request| request == &***id));
        jobs.flat_map(|(_, job)| job.subagents.iter().cloned())
            .collect()
    }

    pub fn open_call(&self, call_id: &str) -> Option<&ToolCall> {
        self.calls.get(call_id).map(|open| &open.call)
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
            Kind::Assistant { message, usage } => self.speak(message, *usage),
            Kind::ModelUsed(model) => self.each_in_turn(|job| job.work.model = Some(model.clone())),
            Kind::ContextWindow(tokens) => {
                self.stats.context_window = Some(*tokens).filter(|tokens| *tokens > 0)
            }
            Kind::ToolCall(call) => self.call_tool(call),
            Kind::ToolResult(result) => self.finish_tool(result),
            Kind::CommandStarted(command) => self.start_command(command),
            Kind::CommandSettled(command) => self.end_command(command),
            Kind::ApprovalAsked(asked) => self.asked.push(asked.clone()),
            Kind::ApprovalDecided { id, outcome } => self.decide(id, outcome),
            Kind::Subagent(subagent) if event.seq >= self.inherited => {
                self.subagents
                    .insert(subagent.child_id.clone(), subagent.clone());
            }
            _ => {}
        }
    }

    /// The session is not in dsh's memory, so whatever the log leaves open is over.
    pub fn halt(&mut self) {
        let mut bereft = Vec::new();
        for (id, job) in &mut self.jobs {
            if job.work.background.drain(..).count() > 0 && job.settled.is_some() {
                bereft.push(id.clone());
            }
        }
        bereft
            .iter()
            .for_each(|id| self.settle(id, Status::Completed, None));
        if self.turn.is_some() {
            self.end_turn(&Reason {
                kind: "interrupted".into(),
                ..Reason::default()
            });
        }
        let (status, error) = Status::interrupted();
        for id in self.running().cloned().collect::<Vec<_>>() {
            self.settle(&id, status, error.clone());
        }
        self.jobs.clear();
        self.stalled = true;
    }

    fn each_in_turn(&mut self, mut change: impl FnMut(&mut Tracked)) {
        for id in self.turn.iter().flat_map(|turn| &turn.jobs) {
            self.jobs.get_mut(id).map(&mut change);
        }
    }

    fn speak(&mut self, message: &Message, usage: Usage) {
        let said = message.content.text();
        let model = message
            .source
            .provider
            .clone()
            .zip(message.source.model.clone());
        self.each_in_turn(|job| {
            job.work.say(&said, usage);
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
            turn.answered = !message.content.calls_tools();
        }
        if !said.is_empty() {
            self.stats.last_message = text::head(&said, LAST_MESSAGE_CHARS).to_owned();
            self.stats.last_words = text::tail(&said, 400).to_owned();
        }
        self.stats.context_tokens = Some(usage.total_tokens)
            .filter(|tokens| *tokens > 0)
            .or(self.stats.context_tokens);
    }

    fn end_turn(&mut self, reason: &Reason) {
        let (status, error) = Status::of(reason);
        let cause = if status == Status::Interrupted {
            "interrupted"
        } else {
            "cancelled"
        };
        for asked in std::mem::take(&mut self.asked) {
            self.each_in_turn(|job| job.work.deny(&asked.tool_name, cause));
        }
        let Some(turn) = self.turn.take() else { return };
        for id in &turn.jobs {
            self.conclude(id, status, error.clone());
        }
        self.calls.clear();
        // dsh goes on to the next message only after a turn that took a step and ran to its end.
        self.stalled =
            turn.steps == 0 || !matches!(reason.kind.as_str(), "completed" | "max-tokens");
        if self.stalled {
            self.settle_stranded(status, error.clone(), true);
        }
        self.stats.turns_ended += 1;
        self.stats.last_turn = Some(Ended {
            turn: turn.number,
            reason: reason.kind.clone(),
            error,
        });

        let noticed: Vec<&Id> = self
            .steered
            .iter()
            .chain(&self.queued)
            .flat_map(|item| &item.about)
            .collect();
        self.jobs.retain(|id, job| {
            job.ended_commands.clear();
            job.settled.is_none()
                || !job.subagents.is_empty()
                || !job.work.background.is_empty()
                || noticed.contains(&id)
        });
    }

    fn has_subagent_notice(&self, id: &Id) -> bool {
        self.steered
            .iter()
            .chain(&self.queued)
            .any(|item| item.from_subagent && item.about.contains(id))
    }

    /// A job's part in a turn is over.
    fn conclude(&mut self, id: &Id, status: Status, error: Option<String>) {
        let Some(job) = self.jobs.get(id) else { return };
        let waits = !job.subagents.is_empty() || self.has_subagent_notice(id);
        if job.settled.is_some() || status != Status::Completed || !waits {
            self.settle(id, status, error);
        }
    }

    /// Settles the jobs that wait between turns for a report which can no longer wake the session.
    fn settle_stranded(&mut self, status: Status, error: Option<String>, inbox_is_stalled: bool) {
        let in_turn = |id: &Id| {
            self.turn
                .as_ref()
                .is_some_and(|turn| turn.jobs.contains(id))
        };
        let stranded = self.running().filter(|id| {
            !in_turn(id)
                && self.jobs[*id].subagents.is_empty()
                && (inbox_is_stalled || !self.has_subagent_notice(id))
        });
        for id in stranded.cloned().collect::<Vec<_>>() {
            self.settle(&id, status, error.clone());
        }
    }

    /// Reports a job's result. Its status is fixed the first time; later calls only add to its work.
    fn settle(&mut self, id: &Id, status: Status, error: Option<String>) {
        let Some(job) = self.jobs.get_mut(id) else {
            return;
        };
        if job.settled.is_some() {
            job.work.revision += 1;
        } else {
            job.work.error = error;
            job.work.ended_at = self.stats.last_event_time;
        }
        let status = *job.settled.get_or_insert(status);
        let work = Box::new(job.work.clone());
        self.changes.insert(
            id.clone(),
            Progress::Settled {
                message: job.message.clone(),
                status,
                work,
            },
        );
    }
}
