//! The part of the fold that knows which job each subagent works for, and adds what it does to that job.

use super::Fold;
use super::commands::Mode;
use crate::base::Id;
use crate::domain::event::{Kind, Subagent};
use crate::domain::record::Descendant;

impl Fold {
    pub(super) fn catalogue(&mut self, subagent: &Subagent) {
        let child = &subagent.child_id;
        self.subagents.insert(child.clone(), subagent.clone());
        // A workflow in the background starts subagents whoever has the turn.
        let is_called_for = self
            .own_calls()
            .any(|call| call.name.starts_with("subagent") || call.name == "workflow");
        let mut owners = self.jobs_where(|job| {
            let mut modes = job.commands.iter().map(|command| command.mode);
            modes.any(|mode| mode == Mode::Workflow)
        });
        if is_called_for || owners.is_empty() {
            owners = self.jobs_of(None);
        }
        for id in &owners {
            if let Some(job) = self.jobs.get_mut(id) {
                job.children.push(child.clone());
            }
        }
    }

    /// The open turn sends a message to `child`, which from now on works for it. Returns whether that wakes one.
    pub(super) fn address(&mut self, child: &Id) -> bool {
        if !self.subagents.contains_key(child) {
            return false;
        }
        for job in self.jobs.values_mut() {
            job.children.retain(|known| known != child);
        }
        let mut wakes = false;
        self.each_of(None, |job| {
            job.children.push(child.clone());
            if !job.awaited.contains(child) {
                job.awaited.push(child.clone());
                wakes = true;
            }
        });
        wakes
    }

    /// A subagent will report back if the call that started it answers with its id. A workflow's do not: they answer
    /// to the workflow.
    pub(super) fn await_subagents(&mut self, catalogued_before: usize, output: &str) {
        let started = self.subagents.keys().skip(catalogued_before);
        let named: Vec<Id> = started
            .filter(|child| output.contains(&***child))
            .cloned()
            .collect();
        self.each_of(None, |job| {
            // One that is no longer among its children has ended already.
            let working = named.iter().filter(|child| job.children.contains(child));
            job.awaited.extend(working.cloned());
        });
    }

    pub(super) fn end_subagent(&mut self, child: &Id) {
        for job in self.jobs.values_mut() {
            job.children.retain(|known| known != child);
            job.awaited.retain(|known| known != child);
        }
        self.calls
            .retain(|_, open| open.child.as_ref() != Some(child));
    }

    pub(super) fn relay(&mut self, from: &Descendant, kind: &Kind) {
        let author = Some(from);
        match kind {
            Kind::Assistant { usage, .. } => self.charge(author, *usage, 1),
            Kind::Compacted(usage) => self.charge(author, *usage, 0),
            Kind::ToolCall(call) => self.call_tool(author, call),
            Kind::ToolResult(result) => self.finish_tool(author, result),
            Kind::CommandStarted(command) => self.start_command(author, command),
            Kind::CommandSettled(command) => self.end_command(command),
            // dsh rejects whatever a subagent asks for.
            Kind::ApprovalAsked(asked) => {
                self.deny(
                    author,
                    &asked.tool_name,
                    asked.call_id.as_deref(),
                    "rejected",
                );
            }
            _ => {}
        }
    }
}
