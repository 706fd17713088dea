//! The work of a job that has a plan: what its agent hands in, and joining its rounds.

use super::work::{CALLS_KEPT, REPORT_TOOL, RESULTS_KEPT, Work, keep};
use crate::base::text;
use crate::domain::event::ToolCall;
use serde::Deserialize;
use serde_json::value::RawValue;
use std::sync::Arc;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    #[serde(borrow)]
    output: Option<&'a RawValue>,
    give_up: Option<String>,
}

fn add_new<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T], overflowed: &mut bool) {
    for item in more {
        if !list.contains(item) {
            keep(list, item.clone(), overflowed);
        }
    }
}

impl Work {
    /// The last report stands. Strict models fill the argument that they do not mean with nothing.
    pub(super) fn read_report(&mut self, call: &ToolCall) {
        if call.name != REPORT_TOOL {
            return;
        }
        let Ok(report) = serde_json::from_str::<Report>(&call.arguments) else {
            return;
        };
        // The output is asked for as JSON text, and often comes as the value itself.
        let as_text = |raw: &RawValue| {
            serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned())
        };
        self.reported = report.output.map(as_text);
        let reason = report.give_up.filter(|reason| !reason.trim().is_empty());
        self.gave_up = reason.map(|reason| text::head(&reason, 2_000).to_owned());
    }

    /// This work with a further round's. The answer and the errors are the later one's.
    pub fn followed_by(&self, round: &Self) -> Self {
        let mut all = self.clone();
        if round.turn.is_none() {
            return all;
        }
        if !all.text.is_empty() && !round.text.is_empty() {
            Arc::make_mut(&mut all.text).push_str("\n\n");
        }
        all.final_at = all.text.len() + round.final_at;
        Arc::make_mut(&mut all.text).push_str(&round.text);
        all.model = round.model.clone();
        all.ended_at = round.ended_at;
        all.cut = round.cut;
        all.error = round.error.clone();
        all.reported = round.reported.clone().or(all.reported);
        all.gave_up = round.gave_up.clone();
        all.usage += round.usage;
        all.steps += round.steps;
        all.tool_call_count += round.tool_call_count;
        all.tool_result_count += round.tool_result_count;
        all.add_evidence(round);
        all
    }

    fn add_evidence(&mut self, round: &Self) {
        let overflowed = &mut self.overflowed;
        *overflowed |= round.overflowed;
        add_new(&mut self.problems, &round.problems, overflowed);
        add_new(&mut self.delegated, &round.delegated, overflowed);
        add_new(&mut self.tool_names, &round.tool_names, overflowed);
        add_new(&mut self.files_changed, &round.files_changed, overflowed);
        for command in &round.commands {
            keep(&mut self.commands, command.clone(), overflowed);
        }
        for denied in &round.denied {
            keep(&mut self.denied, denied.clone(), overflowed);
        }
        // The later round has taken over what was still running.
        self.background.retain(|item| item.killed);
        self.background.extend(round.background.iter().cloned());
        self.tool_calls.extend(round.tool_calls.iter().cloned());
        self.tool_calls.truncate(CALLS_KEPT);
        self.tool_results.extend(round.tool_results.iter().cloned());
        self.tool_results.truncate(RESULTS_KEPT);
        if let Some(mut errors) = round.tool_errors.clone() {
            errors.count += self.tool_errors.as_ref().map_or(0, |earlier| earlier.count);
            self.tool_errors = Some(errors);
        }
    }
}
