//! The lists in a result that show what a job did, cut to a budget.

use super::paging::listed;
use crate::base::{Id, text};
use crate::domain::config::Detail;
use crate::domain::fold::work::{Background, Call, Command, Denied, ToolErrors, Work};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// Of each kind, in a row that has room for nothing else.
const FAILURES_KEPT: usize = 3;

#[skip_serializing_none]
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    pub denied: Option<Vec<Denied>>,
    pub tool_errors: Option<ToolErrors>,
    pub delegated: Option<Vec<Id>>,
    pub background: Option<Vec<Background>>,
    pub tool_call_names: Option<Vec<String>>,
    pub files_changed: Option<Vec<String>>,
    pub commands: Option<Vec<Command>>,
    pub tool_calls: Option<Vec<Call>>,
    pub tool_results: Option<Vec<String>>,
    pub evidence_truncated: Option<String>,
}

/// How much a level of detail shows, whatever the budget.
struct Most {
    calls: usize,
    call_chars: usize,
    results: usize,
    result_chars: usize,
    command_chars: usize,
}

impl Most {
    fn at(detail: Detail) -> Self {
        let of = |summary, normal| match detail {
            Detail::Summary => summary,
            Detail::Normal => normal,
            Detail::Full => usize::MAX,
        };
        Self {
            calls: of(0, 15),
            call_chars: of(0, 250),
            results: of(0, 6),
            result_chars: of(0, 400),
            command_chars: of(200, 400),
        }
    }
}

/// Cuts lists to a shared budget, and remembers whether anything was cut.
struct Lists {
    budget: usize,
    is_cut: bool,
}

impl Lists {
    fn take<T: Clone + Serialize>(&mut self, items: &[T]) -> Option<Vec<T>> {
        // Half of what is left, so that no list starves those after it.
        let kept = &items[..text::fitting(items, self.budget / 2)];
        self.budget -= text::json(&kept).len().min(self.budget);
        self.is_cut |= kept.len() < items.len();
        listed(kept.to_vec())
    }

    /// Where not all fit, those that failed are the last to go.
    fn take_commands(&mut self, commands: Vec<Command>) -> Option<Vec<Command>> {
        let mut order: Vec<usize> = (0..commands.len()).collect();
        order.sort_by_key(|at| !commands[*at].has_failed());
        order.truncate(text::fitting(
            order.iter().map(|at| &commands[*at]),
            self.budget / 2,
        ));
        order.sort_unstable();
        self.is_cut |= order.len() < commands.len();
        let kept: Vec<_> = order.iter().map(|at| commands[*at].clone()).collect();
        self.take(&kept)
    }
}

impl Evidence {
    pub fn of(work: &Work, detail: Detail, budget: usize) -> Self {
        let most = Most::at(detail);
        let head = |text: &str, chars| text::head(text, chars).to_owned();
        let calls = work.tool_calls.iter().take(most.calls).map(|call| Call {
            name: call.name.clone(),
            args: head(&call.args, most.call_chars),
        });
        let results = work
            .tool_results
            .iter()
            .take(most.results)
            .map(|result| head(result, most.result_chars));
        let mut commands = work.commands.clone();
        for ran in &mut commands {
            ran.command = head(&ran.command, most.command_chars);
        }
        let names: &[String] = if detail == Detail::Summary {
            &work.tool_names
        } else {
            &[]
        };
        let mut lists = Lists {
            budget,
            is_cut: work.overflowed,
        };
        Self {
            denied: lists.take(&work.denied),
            tool_errors: work.tool_errors.clone(),
            delegated: lists.take(&work.delegated),
            background: lists.take(&work.background),
            tool_call_names: lists.take(names),
            files_changed: lists.take(&work.files_changed),
            commands: lists.take_commands(commands),
            tool_calls: lists.take(&calls.collect::<Vec<_>>()),
            tool_results: lists.take(&results.collect::<Vec<_>>()),
            evidence_truncated: lists.is_cut.then(|| {
                "The resource dsh://sessions/{sessionId}/events has every tool call.".into()
            }),
        }
    }

    /// What went wrong and nothing else, in a few hundred bytes.
    pub fn failures(self) -> Self {
        let mut failed = self.commands.unwrap_or_default();
        failed.retain(Command::has_failed);
        failed.drain(..failed.len().saturating_sub(FAILURES_KEPT));
        for ran in &mut failed {
            ran.command = text::head_within(&ran.command, 60).to_owned();
        }
        let denied = self.denied.into_iter().flatten().take(FAILURES_KEPT);
        Self {
            denied: listed(denied.collect()),
            commands: listed(failed),
            ..Self::default()
        }
    }
}
