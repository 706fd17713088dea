//! Puts a job's approvals and questions to the person at the terminal.

use super::server::Server;
use super::terminal::Terminal;
use crate::base::error::{Code, Result};
use crate::base::{Id, now_ms, text};
use crate::cli::table::span;
use crate::domain::approval::{Answer, Question};
use crate::tools::approvals::{AnswerApproval, AnswerQuestion, Decision};
use crate::tools::pending::{Asked, Long};
use serde::de::IgnoredAny;
use serde_json::Value;

const CHOICES: &str = "Allow it? [y]es, [a]lways in this job, [N]o, or no: REASON";

pub enum Reply {
    Approval(AnswerApproval),
    Question(AnswerQuestion),
}

pub fn id_of(asked: &Asked) -> Option<&Id> {
    asked.approval_id.as_ref().or(asked.question_id.as_ref())
}

/// On one line, so that no part of a command can pass for one of our lines, or push the rest out of sight.
fn one_line(value: &Value) -> String {
    match value.as_str() {
        Some(plain) if !plain.contains(char::is_control) => plain.to_owned(),
        _ => text::json(value),
    }
}

fn questions(asked: &Asked) -> &[Question] {
    match &asked.questions {
        Some(Long::Whole(questions)) => questions,
        _ => &[],
    }
}

/// Shows what an approval would allow, in full, or that there are questions.
pub fn announce(asked: &Asked) {
    let deadline = asked.expires_at.map_or(String::new(), |at| {
        format!(" (denied in {})", span(at - now_ms()))
    });
    let Some(tool) = asked.tool_name.as_ref().or(asked.endpoint.as_ref()) else {
        return note!("the agent has a question{deadline}");
    };
    note!("{tool} needs an approval{deadline}");
    match &asked.arguments {
        Some(Long::Whole(Value::Object(arguments))) => {
            for (name, value) in arguments {
                note!("  {}: {}", one_line(&name.as_str().into()), one_line(value));
            }
        }
        Some(other) => note!("  {}", text::json(other)),
        None => note!("  {}", text::json(&asked.reason)),
    }
}

/// For a log, whose reader can answer only by another way.
pub fn point_elsewhere(asked: &Asked, session: &str) {
    for question in questions(asked) {
        show_question(question);
    }
    let id = id_of(asked).map_or("", |id| id);
    note!("no terminal to ask on: answer {id} of {session} in the panel, or with `rice call`");
}

fn show_question(question: &Question) {
    for part in question.rest.values().filter_map(Value::as_str) {
        note!("  {}", part.replace('\n', "\n  "));
    }
    for (number, option) in (1..).zip(&question.options) {
        let parts = ["label", "description"].map(|key| option.get(key).map(one_line));
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        note!("    {number}. {}", parts.join(": "));
    }
}

/// Numbers choose options, and any other text is the answer itself. `None` asks again.
fn read_answer(question: &Question, line: &str) -> Option<Answer> {
    let words = line.split([',', ' ']).filter(|word| !word.is_empty());
    let numbers: Option<Vec<usize>> = words.map(|word| word.parse().ok()).collect();
    let mut answer = Answer {
        id: question.id.clone(),
        selected: Vec::new(),
        custom: None,
    };
    let Some(numbers) = numbers.filter(|_| !question.options.is_empty()) else {
        answer.custom = Some(line.to_owned());
        return (!line.is_empty()).then_some(answer);
    };
    for number in numbers {
        let option = question.options.get(number.checked_sub(1)?)?;
        answer
            .selected
            .push(option.get("label")?.as_str()?.to_owned());
    }
    let count = answer.selected.len();
    (count == 1 || (count > 1 && question.multi_select)).then_some(answer)
}

async fn put_question(terminal: &Terminal, question: &Question) -> Option<Answer> {
    show_question(question);
    let prompt = match (question.options.is_empty(), question.multi_select) {
        (true, _) => "Your answer:",
        (false, false) => "A number, or your own answer:",
        (false, true) => "Numbers, or your own answer:",
    };
    loop {
        if let Some(answer) = read_answer(question, &terminal.ask(prompt).await?) {
            return Some(answer);
        }
    }
}

/// Only a plain yes allows.
async fn put_approval(terminal: &Terminal, session: &str, id: &str) -> Option<AnswerApproval> {
    loop {
        let line = terminal.ask(CHOICES).await?;
        let (word, reason) = line.split_once([':', ',', ' ']).unwrap_or((&line, ""));
        let reason = Some(reason.trim()).filter(|reason| !reason.is_empty());
        let (decision, remember) = match (word.to_lowercase().as_str(), reason) {
            ("y" | "yes", None) => (Decision::Allow, None),
            ("a" | "always", None) => (Decision::Allow, Some(true)),
            ("" | "n" | "no", _) => (Decision::Reject, None),
            _ => continue,
        };
        return Some(AnswerApproval {
            session_id: session.to_owned(),
            approval_id: Some(id.to_owned()),
            call_id: None,
            decision,
            remember,
            reason: reason.map(|reason| text::head(reason, 2_000).to_owned()),
        });
    }
}

/// `None` if the input ends first.
pub async fn put(terminal: &Terminal, asked: &Asked, session: &str) -> Option<Reply> {
    if let Some(id) = &asked.approval_id {
        return put_approval(terminal, session, id)
            .await
            .map(Reply::Approval);
    }
    let mut answers = Vec::new();
    for question in questions(asked) {
        answers.push(put_question(terminal, question).await?);
    }
    Some(Reply::Question(AnswerQuestion {
        session_id: session.to_owned(),
        question_id: asked.question_id.as_deref()?.to_owned(),
        answers,
    }))
}

impl Reply {
    /// An answer that comes too late is no reason to stop following the job.
    pub async fn send(&self, server: &Server<'_>) -> Result<()> {
        let sent = match self {
            Self::Approval(answer) => server.call::<IgnoredAny>(answer).await,
            Self::Question(answer) => server.call::<IgnoredAny>(answer).await,
        };
        match sent {
            Err(error) if error.code == Code::HostUnavailable => return Err(error),
            Err(error) => note!("the answer was not taken: {error}"),
            Ok(_) => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_line_is_read_as_options_or_as_text_or_asked_for_again() {
        let read = |options: Value, is_multiple: bool, line| {
            let question = json!({"id": "q", "options": options, "multiSelect": is_multiple});
            let answer = read_answer(&serde_json::from_value(question).unwrap(), line)?;
            Some(answer.custom.unwrap_or(answer.selected.join("+")))
        };
        let two = || json!([{"label": "A"}, {"label": "B"}]);
        assert_eq!(read(two(), false, "2").unwrap(), "B");
        assert_eq!(read(two(), true, "2, 1").unwrap(), "B+A");
        assert_eq!(read(two(), false, "2 of them").unwrap(), "2 of them");
        assert_eq!(read(json!([]), false, "2").unwrap(), "2");
        for line in ["", "0", "3", "1 2"] {
            assert_eq!(read(two(), false, line), None, "{line}");
        }
        assert_eq!(read(json!([]), false, ""), None);
    }
}
