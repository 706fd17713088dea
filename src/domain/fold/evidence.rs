//! The part of the fold that follows tools: calls, changed files and denials, a subagent's as well as the session's.

use super::work::{BackgroundKind, Problem, UNANSWERED};
use super::{Fold, Tracked};
use crate::base::Id;
use crate::domain::event::{ToolCall, ToolResult};
use crate::domain::record::Descendant;
use serde::{Deserialize, Serialize};

const DECISIONS_KEPT: usize = 32;
/// The tools that wait for a person without an approval in the log.
pub(super) const ASKING_TOOLS: [&str; 2] = ["ask_user_question", "exit_plan_mode"];

/// Whose event it is: a subagent's, or with `None` the session's own.
pub(super) type Author<'a> = Option<&'a Descendant>;

/// A call's id is unique only in its own session.
pub(super) type CallKey = (Option<Id>, String);

pub(super) fn key(author: Author, call_id: &str) -> CallKey {
    (author.map(|from| from.session.clone()), call_id.to_owned())
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct OpenCall {
    pub call: ToolCall,
    pub child: Option<Id>,
    /// dsh's id for the command that it started.
    pub command: Option<String>,
    /// The sandbox refused something that its command tried.
    pub refused: bool,
    pub exit_code: Option<i64>,
    denied: bool,
    /// The idle subagent that this call sets to work again.
    woke: Option<Id>,
    /// How many subagents the session had when the call began.
    catalogued: usize,
}

/// The arguments of dsh's own tools that say what a call touched.
#[derive(Default, Deserialize)]
pub(super) struct Arguments {
    pub command: Option<String>,
    #[serde(alias = "path")]
    pub file_path: Option<String>,
    agent_id: Option<Id>,
    #[serde(default)]
    pub run_in_background: bool,
}

impl Arguments {
    pub fn of(call: &ToolCall) -> Self {
        serde_json::from_str(&call.arguments).unwrap_or_default()
    }
}

/// What `schedule_create` and `schedule_delete` answer. Their failures are answers too, without an `id`.
#[derive(Deserialize)]
struct Schedule {
    id: String,
    #[serde(default)]
    prompt: String,
}

/// The exit code with which a persistent shell ends its output. A note on its reset may follow.
fn shell_exit_code(output: &str) -> Option<i64> {
    const MARKS: [&str; 3] = [
        "[Command finished with exit code ",
        "[shell exited: code ",
        "[exit code: ",
    ];
    output.lines().rev().take(2).find_map(|line| {
        let rest = MARKS.iter().find_map(|mark| line.strip_prefix(mark))?;
        rest.strip_suffix(']')?.parse().ok()
    })
}

impl Fold {
    /// The jobs that an event belongs to. The first pays for it.
    pub(super) fn jobs_of(&self, author: Author) -> Vec<Id> {
        match author {
            None => self
                .turn
                .iter()
                .flat_map(|turn| turn.jobs.clone())
                .collect(),
            Some(from) => self.jobs_where(|job| job.children.contains(&from.child)),
        }
    }

    pub(super) fn jobs_where(&self, wanted: impl Fn(&Tracked) -> bool) -> Vec<Id> {
        let jobs = self.jobs.iter().filter(|(_, job)| wanted(job));
        jobs.map(|(id, _)| id.clone()).collect()
    }

    pub(super) fn each_of(&mut self, author: Author, mut change: impl FnMut(&mut Tracked)) {
        for id in self.jobs_of(author) {
            if let Some(job) = self.jobs.get_mut(&id) {
                change(job);
            }
        }
    }

    pub(super) fn own_calls(&self) -> impl DoubleEndedIterator<Item = &ToolCall> {
        let own = self.calls.values().filter(|open| open.child.is_none());
        own.map(|open| &open.call)
    }

    pub(super) fn call_tool(&mut self, author: Author, call: &ToolCall) {
        self.each_of(author, |job| {
            job.work.call(&call.name, &call.arguments);
            // An answer that may have been read is only ever added to.
            if author.is_none() && job.settled.is_none() {
                job.work.go_on(&call.name);
                job.work.read_report(call);
            }
        });
        let mut woke = None;
        if author.is_none() {
            self.stats.last_tool = Some(call.name.clone());
            // Noted at the call, not at its result: the subagent's report can come between the two.
            if call.name == "send_message" {
                woke = Arguments::of(call)
                    .agent_id
                    .filter(|child| self.address(child));
            }
        }
        let open = OpenCall {
            call: call.clone(),
            child: author.map(|from| from.child.clone()),
            command: None,
            refused: false,
            exit_code: None,
            denied: false,
            woke,
            catalogued: self.subagents.len(),
        };
        self.calls.insert(key(author, &call.call_id), open);
    }

    pub(super) fn finish_tool(&mut self, author: Author, result: &ToolResult) {
        // The end of its turn tells what became of it.
        if result.is_cut_short() && self.calls.contains_key(&key(author, &result.call_id)) {
            return self.each_of(author, |job| job.work.result(&result.content.text()));
        }
        // dsh logs a result again when it shortens an old one.
        let Some(open) = self.calls.shift_remove(&key(author, &result.call_id)) else {
            return;
        };
        let call = &open.call;
        let output = result.content.text();
        self.each_of(author, |job| {
            job.work.result(&output);
            if open.refused || (result.is_error && !open.denied) {
                job.work.fail_tool(&call.name, &output);
            }
        });
        if let Some(command) = &open.command {
            return self.detach_command(command);
        }
        match (call.name.as_str(), result.is_error) {
            ("send_message", true) => self.each_of(author, |job| {
                job.awaited
                    .retain(|child| Some(child) != open.woke.as_ref());
            }),
            // The `minimal` preset's shell reports no commands of its own.
            ("bash" | "pwsh", false) => {
                let command = Arguments::of(call).command.unwrap_or_default();
                let exit_code = shell_exit_code(&output);
                let is_own_shell = author.is_none() && exit_code.is_some();
                if is_own_shell {
                    self.shell = Some(call.name.clone());
                }
                self.each_of(author, |job| {
                    job.work.ran(&command, exit_code);
                    job.has_used_shell |= is_own_shell;
                });
            }
            ("write" | "edit" | "str_replace_editor", false) => {
                let arguments = Arguments::of(call);
                if let Some(path) = result.meta.path.clone().or(arguments.file_path)
                    && arguments.command.as_deref() != Some("view")
                {
                    self.each_of(author, |job| job.work.change_file(&path));
                }
            }
            ("schedule_create", false) => {
                if let Ok(Schedule { id, prompt }) = serde_json::from_str(&output) {
                    let kind = BackgroundKind::Schedule;
                    self.each_of(author, |job| job.work.leave_running(kind, &id, &prompt));
                }
            }
            ("schedule_delete", false) => {
                if let Ok(Schedule { id, .. }) = serde_json::from_str(&output) {
                    self.end_schedule(&id, false);
                }
            }
            ("workflow" | "run_code", _) | (_, true) => {}
            (_, false) if author.is_none() => self.await_subagents(open.catalogued, &output),
            (_, false) => {}
        }
    }

    pub(super) fn decide(&mut self, id: &str, outcome: &str) {
        self.decided.push_front((id.to_owned(), outcome.to_owned()));
        self.decided.truncate(DECISIONS_KEPT);
        let Some(at) = self.asked.iter().position(|asked| asked.id == id) else {
            return;
        };
        let asked = self.asked.remove(at);
        let cause = match outcome {
            "allowed-once" => return,
            "unavailable" => UNANSWERED,
            other => other,
        };
        self.deny(None, &asked.tool_name, asked.call_id.as_deref(), cause);
    }

    pub(super) fn deny_question(&mut self, call_id: Option<&str>, cause: &str) {
        // A question need not say which call asked it.
        let is_it = |call: &&ToolCall| match call_id {
            Some(id) => call.call_id == id,
            None => ASKING_TOOLS.contains(&call.name.as_str()),
        };
        let call = self.own_calls().rfind(is_it).cloned();
        match call {
            Some(call) => self.deny(None, &call.name, Some(&call.call_id), cause),
            None => self.deny(None, ASKING_TOOLS[0], None, cause),
        }
    }

    /// Denies what still waits for a person when its turn ends.
    pub(super) fn deny_the_rest(&mut self, cause: &str) {
        for asked in std::mem::take(&mut self.asked) {
            self.deny(None, &asked.tool_name, asked.call_id.as_deref(), cause);
        }
        let is_waiting =
            |open: &&OpenCall| !open.denied && ASKING_TOOLS.contains(&open.call.name.as_str());
        let waiting: Vec<OpenCall> = self.calls.values().filter(is_waiting).cloned().collect();
        for open in waiting.iter().filter(|open| open.child.is_none()) {
            self.deny_question(Some(&open.call.call_id), cause);
        }
    }

    pub(super) fn deny(&mut self, author: Author, tool: &str, call_id: Option<&str>, cause: &str) {
        if let Some(open) = call_id.and_then(|id| self.calls.get_mut(&key(author, id))) {
            open.denied = true;
        }
        self.each_of(author, |job| {
            job.work.deny(tool, cause);
            // `ok` is as final as the status.
            if cause == UNANSWERED && job.settled.is_none() {
                job.work.add_problem(Problem::Unanswered);
            }
        });
    }
}
