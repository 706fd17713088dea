//! The next step for a job that has not ended well, or not ended. That for a settled job names only tools that every
//! toolset has, since its summary is the same for all callers.

use crate::domain::config::Toolset;
use crate::domain::fold::work::{Problem, Status, Work};
use crate::domain::job::Job;

/// For a job whose result is not `ok`.
pub fn hint<'a>(job: &'a Job, work: &Work) -> &'a str {
    let run = &job.state.run;
    if let Some(failure) = &run.failure {
        return failure.hint.as_deref().unwrap_or(
            "Once the cause in error is mended, send the job again with a new requestId.",
        );
    }
    let is_denied = run
        .verify
        .as_ref()
        .is_some_and(|verify| verify.sandbox_denied.is_some());
    match work.problems().first() {
        Some(Problem::Verify) if is_denied => {
            return "The check wrote outside the sandbox. Send a follow-up with that folder in writable.";
        }
        Some(problem) => return about(*problem),
        None => {}
    }
    match job.status() {
        Status::Errored if work.cut => {
            "The answer was cut at the model's limit. Send this session a follow-up that asks it to go on."
        }
        Status::Errored => {
            "Once the cause in error is mended, send this session a follow-up with a new requestId."
        }
        Status::Interrupted => {
            "Check what was done, then send this session a follow-up with a new requestId. This one never runs again."
        }
        Status::Blocked => {
            "Have the session unarchived or use another, and send the job with a new requestId."
        }
        _ => {
            "It was stopped, and what it had done stays. To go on, send a follow-up with a new requestId."
        }
    }
}

fn about(problem: Problem) -> &'static str {
    match problem {
        Problem::Unanswered => {
            "What is in denied timed out, so that step did not happen. Send a follow-up, and answer what session_poll shows."
        }
        Problem::Unfinished => {
            "A command in background had not ended. Send a follow-up that checks on it, or stop it with session_cancel."
        }
        Problem::GaveUp => {
            "The agent gave up; error says why. Send a follow-up with what it lacked."
        }
        Problem::Verify => {
            "The check failed; verify has its output. Send a follow-up that says what to mend."
        }
        Problem::Output => {
            "No answer matched outputSchema. Send a follow-up, or loosen the schema."
        }
        Problem::Limit => {
            "It was stopped at a limit. Send a follow-up with a higher one, or split the task."
        }
        Problem::Dependency => {
            "A job in after did not end ok. Mend that one, then send this with a new requestId."
        }
        Problem::Conflict => {
            "Its changes conflict with the folder, and are held. Read them with job_diff."
        }
    }
}

pub fn note(status: Status, work: Option<&Work>) -> Option<&'static str> {
    match status {
        Status::Pending | Status::Running => {
            Some("It goes on without you. Wait with session_poll and this requestId.")
        }
        Status::Parked => Some(
            "It never started. Run it with session_queue action resume. To drop it, use session_cancel.",
        ),
        Status::Completed if work.is_none_or(|work| work.final_message().is_empty()) => {
            Some("The model ended without an answer.")
        }
        _ => None,
    }
}

/// Takes out the sentences that name a tool which `toolset` lacks.
pub fn narrow(advice: &mut Option<String>, toolset: Toolset) {
    let Some(whole) = advice.as_ref().filter(|_| toolset != Toolset::Full) else {
        return;
    };
    let is_lacking = |word: &str| {
        let has = |toolset| super::all(toolset).any(|tool| tool.name == word);
        word.contains('_') && has(Toolset::Full) && !has(toolset)
    };
    let is_usable = |sentence: &&str| {
        let mut words = sentence.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        !words.any(is_lacking)
    };
    let kept: String = whole.split_inclusive(". ").filter(is_usable).collect();
    *advice = (!kept.is_empty()).then(|| kept.trim_end().to_owned());
}
