//! The part of the fold that follows commands, workflows and schedules, and knows which of them hold a job.

use super::evidence::{Arguments, Author, key};
use super::work::{BackgroundKind, Status};
use super::{Fold, Tracked};
use crate::base::Id;
use crate::domain::event::Command;
use serde::{Deserialize, Serialize};

/// How long a command that dsh moved to the background holds its job.
pub const SLOW_COMMAND_MS: i64 = 30 * 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Mode {
    /// Its tool call waits for it.
    Foreground,
    /// dsh moved it to the background at this time.
    Slow(i64),
    /// It was slow for too long.
    Overdue,
    /// The agent put it in the background.
    Deliberate,
    Workflow,
    /// It ends with its subagent at the latest.
    OfSubagent,
}

/// A command or a workflow that has not ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Running {
    pub id: String,
    pub label: String,
    pub mode: Mode,
    /// The session of the subagent that started it.
    pub subagent: Option<Id>,
    /// Its place in the job's `commands`.
    index: usize,
}

impl Running {
    pub fn holds_job(&self) -> bool {
        matches!(self.mode, Mode::Foreground | Mode::Slow(_) | Mode::Workflow)
    }
}

impl Tracked {
    /// A further round of a job answers for what the one before it left running.
    pub(super) fn take_over(&mut self, before: Self) {
        self.work.background = before.work.still_running().cloned().collect();
        self.children = before.children;
        // They are listed among the commands of the round that started them.
        let unlisted = |command| Running {
            index: usize::MAX,
            ..command
        };
        self.commands = before.commands.into_iter().map(unlisted).collect();
    }

    pub(super) fn schedules(&self) -> impl Iterator<Item = &String> {
        let is_schedule = |kind| kind == BackgroundKind::Schedule;
        let running = self.work.still_running();
        running.filter_map(move |item| is_schedule(item.kind).then_some(&item.job_id))
    }

    pub(super) fn end_command(
        &mut self,
        id: &str,
        exit_code: Option<i64>,
        killed: bool,
    ) -> Option<Running> {
        let at = self.commands.iter().position(|running| running.id == id)?;
        let running = self.commands.remove(at);
        if let Some(command) = self.work.commands.get_mut(running.index) {
            command.exit_code = exit_code;
            command.killed = killed;
        }
        self.work.end_background(id, killed);
        Some(running)
    }
}

/// dsh's own words start with the code. More may follow a semicolon.
pub(super) fn exit_code(command: &Command) -> Option<i64> {
    let rest = command.detail.as_deref()?.strip_prefix("exit code: ")?;
    rest.split(';').next()?.trim().parse().ok()
}

impl Fold {
    /// The slow command that is next to have held its job for too long: the job, the command, and when.
    pub fn next_overdue(&self) -> Option<(&Id, &str, i64)> {
        let running = self.jobs.iter().filter(|(_, job)| job.is_active());
        let commands =
            running.flat_map(|(id, job)| job.commands.iter().map(move |command| (id, command)));
        commands
            .filter_map(|(id, command)| match command.mode {
                Mode::Slow(since) => Some((id, command.id.as_str(), since + SLOW_COMMAND_MS)),
                _ => None,
            })
            .min_by_key(|(_, _, at)| *at)
    }

    pub(super) fn start_command(&mut self, author: Author, command: &Command) {
        let mut is_awaited = false;
        if let Some(call) = &command.tool_call
            && let Some(open) = self.calls.get_mut(&key(author, &call.call_id))
        {
            open.command = Some(command.job_id.clone());
            is_awaited = !Arguments::of(&open.call).run_in_background;
        }
        let mode = match author {
            Some(_) => Mode::OfSubagent,
            None if command.kind == "workflow" => Mode::Workflow,
            None if is_awaited => Mode::Foreground,
            None => Mode::Deliberate,
        };
        self.each_of(author, |job| {
            job.commands.push(Running {
                id: command.job_id.clone(),
                label: command.label.clone(),
                mode,
                subagent: author.map(|from| from.session.clone()),
                index: job.work.commands.len(),
            });
            job.work.ran(&command.label, None);
        });
    }

    /// The call that started a command has returned. If the command still runs, it is now in the background.
    pub(super) fn detach_command(&mut self, id: &str) {
        let now = self.stats.last_event_time;
        for job in self.jobs.values_mut() {
            let Some(command) = job.commands.iter_mut().find(|running| running.id == id) else {
                continue;
            };
            let kind = match command.mode {
                Mode::Workflow => BackgroundKind::Workflow,
                _ => BackgroundKind::Command,
            };
            if command.mode == Mode::Foreground {
                command.mode = Mode::Slow(now);
            }
            job.work.leave_running(kind, id, &command.label);
        }
    }

    /// Whether a tool call is still waiting for the command.
    pub fn is_awaited(&self, id: &str) -> bool {
        self.calls
            .values()
            .any(|open| open.command.as_deref() == Some(id))
    }

    pub(super) fn give_up_on_command(&mut self, id: &str) {
        let commands = self.jobs.values_mut().flat_map(|job| &mut job.commands);
        for command in commands.filter(|command| command.id == id) {
            command.mode = Mode::Overdue;
        }
    }

    pub(super) fn end_command(&mut self, command: &Command) {
        let id = &command.job_id;
        let detail = command.detail.as_deref().unwrap_or_default();
        if let Some(open) = self
            .calls
            .values_mut()
            .find(|open| open.command.as_ref() == Some(id))
        {
            open.refused = detail.contains("[sandbox: file access denied");
            open.exit_code = exit_code(command);
        }
        for request in self.jobs_where(|job| job.commands.iter().any(|running| running.id == *id)) {
            let job = &mut self.jobs[&request];
            let ended = job.end_command(id, exit_code(command), command.status == "killed");
            job.ended_commands.push(id.clone());
            if command.cause == "teardown" && ended.is_some_and(|ended| ended.holds_job()) {
                job.decide(Status::interrupted());
            }
            self.amend(&request);
        }
    }

    pub(super) fn end_schedule(&mut self, id: &str, killed: bool) {
        for request in self.jobs_where(|job| job.schedules().any(|known| known == id)) {
            self.jobs[&request].work.end_background(id, killed);
            self.amend(&request);
        }
    }
}
