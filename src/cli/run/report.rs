//! A job's result, for a person.

use super::line;
use crate::base::home::Home;
use crate::base::text;
use crate::cli::table::{counted, span};
use crate::cli::{note, show, show_json};
use crate::domain::changes::{State, Summary};
use crate::domain::fold::work::Status;
use crate::domain::job::Verify;
use crate::tools::result::{Found, JobResult};
use std::path::Path;

/// Standard output gets the answer and the changed files. An `output` is alone there, so that it can be piped.
pub fn print(home: &Home, id: &str, job: &JobResult) {
    if job.ok.is_none() {
        return print_unfinished(home, id, job);
    }
    let files = changed_files(job);
    let answer = job.assistant_text.as_ref().or(job.assistant_tail.as_ref());
    let answer = answer.map_or("", |answer| answer.trim_end());
    if let Some(output) = &job.output {
        show_json(&text::json(output));
        files.iter().for_each(|line| note(line));
    } else {
        let parts = [answer, &files.join("\n")];
        let parts: Vec<&str> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        if !parts.is_empty() {
            show(&parts.join("\n\n"));
        }
    }
    if let Some(verify) = &job.verify {
        print_check(verify);
    }
    for denied in job.evidence.denied.iter().flatten() {
        note!("denied: {} ({})", denied.tool, denied.cause);
    }
    if let Some(error) = &job.error {
        note!("error: {error}");
    }
    note(&verdict(job));
    print_next_steps(home, id, job);
}

fn print_unfinished(home: &Home, id: &str, job: &JobResult) {
    if job.status == Found::Job(Status::Parked) {
        note!(
            "the job is parked. {}",
            job.note.as_deref().unwrap_or_default()
        );
    } else {
        note("the job goes on");
        note!("to wait for it: {}", line::of(home, "wait", &[id]));
    }
    note!("to stop it: {}", line::of(home, "cancel", &[id]));
}

fn changed_files(job: &JobResult) -> Vec<String> {
    let here = std::env::current_dir().unwrap_or_default();
    let paths = job.evidence.files_changed.as_deref().unwrap_or_default();
    let mut lines = Vec::new();
    for path in paths {
        let short = Path::new(path)
            .strip_prefix(&here)
            .unwrap_or(Path::new(path));
        lines.push(format!(
            "  {}",
            short.to_string_lossy().replace('\n', "\\n")
        ));
    }
    let diff = job.diff.clone().unwrap_or_default();
    let total = diff.files.unwrap_or(paths.len() as u64);
    if total > paths.len() as u64 {
        lines.push(format!("  and {} more", total - paths.len() as u64));
    }
    if total > 0 {
        lines.insert(0, heading(total, &diff));
    }
    lines
}

fn heading(files: u64, diff: &Summary) -> String {
    let files = counted(files, "file");
    let (Some(added), Some(removed), Some(state)) = (diff.added, diff.removed, diff.state) else {
        return format!("{files} changed:");
    };
    let state = match state {
        State::Applied => "applied",
        State::Held => "held, not applied",
        State::Undone => "undone",
    };
    format!("{files} changed (+{added} -{removed}), {state}:")
}

pub fn print_check(verify: &Verify) {
    let how = match verify.exit_code {
        Some(0) => "passed".to_owned(),
        Some(code) => format!("failed with exit code {code}"),
        None => "did not run to its end".to_owned(),
    };
    note!("`{}` {how} on attempt {}", verify.command, verify.attempts);
    if !verify.has_passed() {
        for line in verify.output_tail.lines() {
            note!("  | {line}");
        }
    }
}

fn verdict(job: &JobResult) -> String {
    let mut causes: Vec<&str> = job.problems.iter().flatten().map(Into::into).collect();
    if job.status != Found::Job(Status::Completed) {
        causes.insert(0, job.status.name());
    }
    causes.extend(job.limit.map(<&str>::from));
    let mut line = match job.ok {
        Some(true) => "ok".to_owned(),
        _ => format!("not ok ({})", causes.join(", ")),
    };
    if let Some(ms) = job.duration_ms {
        line += &format!(" after {}", span(ms));
    }
    if let Some(usage) = &job.usage {
        line += &format!(", {}", counted(usage.total_tokens, "token"));
    }
    line
}

fn print_next_steps(home: &Home, id: &str, job: &JobResult) {
    let diff = job.diff.clone().unwrap_or_default();
    if !diff.conflicts.is_empty() {
        note!("in conflict: {}", text::json(&diff.conflicts));
    }
    if let Some(hint) = job.hint.as_ref().filter(|_| job.ok == Some(false)) {
        note!("hint: {hint}");
    }
    let offer = |purpose: &str, command: &str, arguments: &[&str]| {
        note!("to {purpose}: {}", line::of(home, command, arguments));
    };
    match diff.state.filter(|_| diff.files > Some(0)) {
        Some(State::Applied) => offer("take it out again", "undo", &[id]),
        Some(State::Held) => {
            offer("read the changes", "diff", &[id]);
            offer("take them", "apply", &[id]);
        }
        _ => {}
    }
    if let Some(session) = &job.session_id
        && job.ok == Some(false)
        && job.turn.is_some()
    {
        offer("go on", "run", &["--session", session, "TASK"]);
    }
}
