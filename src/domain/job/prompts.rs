//! What rice says to the agent, around the task and after it.

use super::{Job, Verify};
use crate::base::text;
use crate::domain::fold::work::{REPORT_TOOL, Work};

/// Of each earlier job's answer, and of its output.
const ANSWER_CHARS: usize = 8_000;
const FILES_NAMED: usize = 100;

/// Marks text as somebody else's words.
fn quoted(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| format!("> {line}")).collect();
    lines.join("\n")
}

fn listed(names: &[String]) -> String {
    let shown = &names[..names.len().min(FILES_NAMED)];
    match names.len() - shown.len() {
        0 => quoted(&shown.join("\n")),
        more => format!("{}\nand {more} more", quoted(&shown.join("\n"))),
    }
}

impl Job {
    /// The message for the agent's next round. `before` holds the jobs that this one comes after.
    pub fn prompt(&self, task: String, before: &[impl AsRef<Job>]) -> String {
        let Some(plan) = &self.plan else { return task };
        if let Some(feedback) = &self.state.run.feedback {
            return feedback.clone();
        }
        let mut parts = vec![task];
        parts.extend(before.iter().map(|job| job.as_ref().as_context()));
        let left_over = self.state.changes.iter().map(|changes| &changes.conflicts);
        parts.extend(
            left_over
                .filter(|files| !files.is_empty())
                .map(|files| conflict(files)),
        );
        if let Some(command) = &plan.verify {
            let command = quoted(command);
            parts.push(format!(
                "When you stop, your work is checked with:\n{command}"
            ));
        }
        if let Some(schema) = &plan.output_schema {
            parts.push(format!(
                "Before you stop, hand in your result with {REPORT_TOOL}. Its `output` must be \
                 JSON that fits this schema:\n{}",
                quoted(schema)
            ));
        }
        parts.join("\n\n")
    }

    fn as_context(&self) -> String {
        let mut said = format!("The job {} came before this one.", text::quote(&self.id));
        let Some(work) = &self.work else { return said };
        let answer = text::tail(work.final_message(), ANSWER_CHARS);
        if !answer.is_empty() {
            said += &format!("\nIts answer:\n{}", quoted(answer));
        }
        if let Some(output) = &work.output {
            said += &format!(
                "\nIts output:\n{}",
                quoted(text::head(output, ANSWER_CHARS))
            );
        }
        if !work.files_changed.is_empty() {
            said += &format!("\nIt changed:\n{}", listed(&work.files_changed));
        }
        said
    }
}

pub(super) fn still_running(work: &Work) -> String {
    let commands: Vec<_> = work
        .still_running()
        .map(|each| each.command.clone())
        .collect();
    format!(
        "You stopped while these are still running:\n{}\nWait for them or end them, then give \
         your answer again. Whatever still runs when you next stop is ended.",
        listed(&commands)
    )
}

pub(super) fn invalid_output(fault: &str) -> String {
    format!(
        "Your result was not accepted:\n{}\nHand in one that fits the schema with {REPORT_TOOL}.",
        quoted(fault)
    )
}

pub(super) fn failed_check(verify: &Verify, after_merge: bool) -> String {
    let how = match verify.exit_code {
        Some(code) => format!("failed with exit code {code}"),
        None if verify.timed_out.is_some() => "timed out".to_owned(),
        None => "did not run to its end".to_owned(),
    };
    let when = match after_merge {
        true => " after other jobs' changes were merged into your folder",
        false => "",
    };
    format!(
        "The check {how}{when}:\n{}\nThe end of its output:\n{}\nFix the cause, and do not weaken \
         the check. If it cannot be fixed, give up with {REPORT_TOOL}.",
        quoted(&verify.command),
        quoted(&verify.output_tail)
    )
}

pub(super) fn conflict(files: &[String]) -> String {
    format!(
        "Other changes were merged into your folder, and these files conflict:\n{}\nResolve each \
         conflict so that both changes hold, and take the markers out.",
        listed(files)
    )
}
