//! Something that waits for a yes: a tool call, a question, or a bridge call.

use crate::base::error::{Code, Error, Result};
use crate::base::{Id, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub id: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<Map<String, Value>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub multi_select: bool,
    /// Its text, and a plan to review.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    pub id: String,
    /// Option labels
    #[serde(default)]
    pub selected: Vec<String>,
    /// Free text
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom: Option<String>,
}

#[derive(Debug)]
pub enum Subject {
    Tool {
        tool: String,
        call_id: Option<String>,
        reason: Option<String>,
        arguments: Option<String>,
    },
    Questions(Vec<Question>),
    Bridge {
        endpoint: String,
        args: Value,
    },
}

/// Only `Allowed` and `Answered` grant anything.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    #[strum(serialize = "allowed-once")]
    Allowed,
    Answered(Vec<Answer>),
    Rejected,
    TimedOut,
    /// Whoever asked no longer waits: the turn or the call was cancelled, or dsh's UI answered.
    Withdrawn,
    /// The actor died, or rice is stopping.
    Failed,
}

impl Outcome {
    pub fn name(&self) -> &'static str {
        self.into()
    }
}

/// What a caller adds to its decision.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// Allow the same call for the rest of the job.
    pub remember: bool,
    /// What the model is told with a rejection.
    pub reason: Option<String>,
}

/// A call that is allowed for the rest of a job.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub job: Id,
    /// Who allowed it. It holds only while they could allow it again.
    pub by: Id,
    tool: String,
    arguments: Value,
}

impl Grant {
    /// Whether it is for a shell command that is exactly one of `commands`, run in the job's own folder.
    pub fn is_one_of(&self, commands: &[String]) -> bool {
        let command = self.arguments["command"].as_str().map(str::trim);
        let workdir = self.arguments["workdir"].as_str().unwrap_or_default();
        matches!(self.tool.as_str(), "bash" | "pwsh")
            && workdir.is_empty()
            && commands
                .iter()
                .any(|allowed| Some(allowed.as_str()) == command)
    }

    /// `None` unless the approval is a job's, and for a call whose arguments are known.
    pub fn of(approval: &Approval) -> Option<Self> {
        let Subject::Tool {
            tool, arguments, ..
        } = &approval.subject
        else {
            return None;
        };
        let mut arguments: Value = serde_json::from_str(arguments.as_ref()?).ok()?;
        // A model words these afresh each time, and they change nothing that runs.
        if let ("bash" | "pwsh", Some(members)) = (tool.as_str(), arguments.as_object_mut()) {
            members.remove("description");
            members.remove("justification");
        }
        Some(Self {
            job: approval.job.clone()?,
            by: approval.owner.clone()?,
            tool: tool.clone(),
            arguments,
        })
    }
}

#[derive(Debug)]
pub struct Approval {
    pub id: Id,
    pub subject: Subject,
    pub session: Option<Id>,
    /// The job whose work raised it.
    pub job: Option<Id>,
    /// The caller whose turn or call it is. Without one, rice only reports what waits in dsh's UI.
    pub owner: Option<Id>,
    pub requested_at: i64,
    pub expires_at: Option<i64>,
}

impl Approval {
    /// When something that rice holds from `now` is denied. A timeout of 0 means never.
    pub fn expiry(now: i64, timeout_ms: u64) -> Option<i64> {
        (timeout_ms > 0).then(|| now.saturating_add_unsigned(timeout_ms))
    }

    pub fn is_question(&self) -> bool {
        matches!(self.subject, Subject::Questions(_))
    }

    /// dsh passes any answer on to the model unchecked.
    pub fn check(&self, outcome: &Outcome) -> Result<()> {
        let (Subject::Questions(questions), Outcome::Answered(answers)) = (&self.subject, outcome)
        else {
            return Ok(());
        };
        let ids = || questions.iter().map(|question| &question.id);
        let is_stray = |answer: &&Answer| !ids().any(|id| *id == answer.id);
        if let Some(stray) = answers.iter().find(is_stray) {
            return Err(Error::unknown("question id", &stray.id, ids()));
        }
        questions
            .iter()
            .try_for_each(|question| question.check(answers))
    }
}

impl Question {
    fn check(&self, answers: &[Answer]) -> Result<()> {
        let id = text::quote(&self.id);
        let invalid =
            |fault: &str| Err(Code::InvalidArgument.error(format!("question {id} {fault}")));
        let own: Vec<_> = answers.iter().filter(|each| each.id == self.id).collect();
        let [answer] = own[..] else {
            return invalid("needs exactly one answer");
        };
        let labels = || {
            let options = self.options.iter();
            options.filter_map(|option| option.get("label")?.as_str())
        };
        let is_stray = |label: &&String| !labels().any(|known| known == *label);
        if let Some(stray) = answer.selected.iter().find(is_stray) {
            return Err(Error::unknown("option", stray, labels()));
        }
        if answer.selected.len() > 1 && !self.multi_select {
            return invalid("takes one option");
        }
        if answer.selected.is_empty() && answer.custom.is_none() {
            return invalid("needs a selected option or custom text");
        }
        Ok(())
    }
}
