//! The part of the fold that follows tools: calls, commands, changed files, approvals and subagents.

use super::work::Status;
use super::{Fold, OpenCall};
use crate::base::Id;
use crate::domain::event::{Command, ToolCall, ToolResult};
use serde::Deserialize;

const DECISIONS_KEPT: usize = 32;

/// The arguments of dsh's own tools that say what a call touched.
#[derive(Default, Deserialize)]
struct Arguments {
    command: Option<String>,
    #[serde(alias = "path")]
    file_path: Option<String>,
    agent_id: Option<Id>,
}

impl Arguments {
    fn of(call: &ToolCall) -> Self {
        serde_json::from_str(&call.arguments).unwrap_or_default()
    }
}

/// The last "exit code: N" or "exit code N" in a text.
fn exit_code(text: &str) -> Option<i64> {
    let rest = text
        .rsplit_once("exit code")?
        .1
        .trim_start_matches([':', ' ']);
    rest.split(|c: char| !c.is_ascii_digit() && c != '-')
        .next()?
        .parse()
        .ok()
}

impl Fold {
    pub(super) fn call_tool(&mut self, call: &ToolCall) {
        // Noted at the call, not at its result: the subagent's report can come between the two.
        let addressed = (call.name == "send_message")
            .then(|| Arguments::of(call).agent_id)
            .flatten();
        let addressed = addressed.filter(|child| self.subagents.contains_key(child));
        let mut woke = None;
        self.each_in_turn(|job| {
            job.work.call(&call.name, &call.arguments);
            if let Some(child) = addressed
                .as_ref()
                .filter(|child| !job.subagents.contains(child))
            {
                job.subagents.push(child.clone());
                woke = Some(child.clone());
            }
        });
        self.stats.last_tool = Some(call.name.clone());
        self.calls.insert(
            call.call_id.clone(),
            OpenCall {
                call: call.clone(),
                registered: false,
                woke,
                catalogued: self.subagents.len(),
            },
        );
    }

    pub(super) fn finish_tool(&mut self, result: &ToolResult) {
        // dsh logs a result again when it shortens an old one.
        let Some(OpenCall {
            call,
            registered,
            woke,
            catalogued,
        }) = self.calls.remove(&result.call_id)
        else {
            return;
        };
        let output = result.content.text();
        self.each_in_turn(|job| job.work.result(&output));
        match (call.name.as_str(), result.is_error) {
            ("send_message", true) => {
                self.each_in_turn(|job| job.subagents.retain(|child| Some(child) != woke.as_ref()))
            }
            ("ask_user_question", true) => {
                self.each_in_turn(|job| job.work.deny(&call.name, "unanswered"))
            }
            // The `minimal` preset's shell reports no commands of its own.
            ("bash" | "pwsh", false) if !registered => {
                let command = Arguments::of(&call).command.unwrap_or_default();
                self.each_in_turn(|job| job.work.ran(&command, exit_code(&output)));
            }
            ("write" | "edit" | "str_replace_editor", false) => {
                let Arguments {
                    command, file_path, ..
                } = Arguments::of(&call);
                if let Some(path) = result
                    .meta
                    .path
                    .clone()
                    .or(file_path)
                    .filter(|_| command.as_deref() != Some("view"))
                {
                    self.each_in_turn(|job| job.work.change_file(&path));
                }
            }
            ("workflow" | "run_code", _) | (_, true) => {}
            (_, false) => self.await_subagents(catalogued, &output),
        }
    }

    pub(super) fn start_command(&mut self, command: &Command) {
        if let Some(open) = command
            .tool_call
            .as_ref()
            .and_then(|call| self.calls.get_mut(&call.call_id))
        {
            open.registered = true;
        }
        self.each_in_turn(|job| job.work.start_command(&command.job_id, &command.label));
    }

    pub(super) fn end_command(&mut self, command: &Command) {
        let code = command.detail.as_deref().and_then(exit_code);
        let mut amended = Vec::new();
        for (id, job) in &mut self.jobs {
            if job.work.end_command(&command.job_id, code) {
                job.ended_commands.push(command.job_id.clone());
                amended.extend(job.settled.map(|_| id.clone()));
            }
        }
        amended
            .iter()
            .for_each(|id| self.settle(id, Status::Completed, None));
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
            "unavailable" => "unanswered",
            other => other,
        };
        self.each_in_turn(|job| job.work.deny(&asked.tool_name, cause));
    }

    /// A subagent will report back if the call that started it answers with its id. A workflow's do not: they answer
    /// to the workflow.
    fn await_subagents(&mut self, catalogued_before: usize, output: &str) {
        let has_reported = |child: &Id| {
            self.steered
                .iter()
                .chain(&self.queued)
                .any(|item| item.last_word_of.as_ref() == Some(child))
        };
        let started = self.subagents.keys().skip(catalogued_before);
        let awaited: Vec<Id> = started
            .filter(|child| output.contains(&***child) && !has_reported(child))
            .cloned()
            .collect();
        self.each_in_turn(|job| job.subagents.extend(awaited.iter().cloned()));
    }
}
