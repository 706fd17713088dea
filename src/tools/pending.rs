//! How the approvals and questions that a session waits on are shown.

use super::paging::listed;
use crate::base::{Id, text};
use crate::domain::approval::{Question, Subject};
use crate::service::Waiting;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

/// Room for the members of one that are never cut.
const FRAME_BYTES: usize = 400;

#[skip_serializing_none]
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pending {
    pub pending_approvals: Option<Vec<Asked>>,
    pub pending_questions: Option<Vec<Asked>>,
}

/// One approval, or one set of questions.
#[skip_serializing_none]
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Asked {
    pub approval_id: Option<Id>,
    pub question_id: Option<Id>,
    pub tool_name: Option<String>,
    pub call_id: Option<String>,
    pub endpoint: Option<String>,
    /// Exactly as the model gave them.
    #[cfg_attr(test, ts(type = "unknown", optional))]
    pub arguments: Option<Long<Value>>,
    #[cfg_attr(test, ts(type = "Question[]", optional))]
    pub questions: Option<Long<Vec<Question>>>,
    pub reason: Option<String>,
    pub requested_at: i64,
    pub expires_at: Option<i64>,
    /// Whether the caller that is shown this can let the turn go on.
    pub answerable: Option<bool>,
    pub truncated: Option<bool>,
    pub note: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Long<T> {
    Whole(T),
    /// The start of its JSON.
    Cut(String),
}

impl<T: Serialize> Long<T> {
    fn cut(&self, budget: usize) -> Self {
        Self::Cut(text::head_within(&text::json(self), budget).to_owned())
    }
}

impl Asked {
    pub fn of(waiting: &Waiting) -> Self {
        let approval = &waiting.approval;
        let id = Some(approval.id.clone());
        let common = Self {
            requested_at: approval.requested_at,
            expires_at: approval.expires_at,
            answerable: Some(waiting.answerable),
            ..Self::default()
        };
        match &approval.subject {
            Subject::Tool {
                tool,
                call_id,
                reason,
                arguments,
            } => Self {
                approval_id: id,
                tool_name: Some(tool.clone()),
                call_id: call_id.clone(),
                arguments: arguments.as_deref().map(|given| {
                    Long::Whole(serde_json::from_str(given).unwrap_or_else(|_| given.into()))
                }),
                reason: reason.clone(),
                ..common
            },
            Subject::Questions(questions) => Self {
                question_id: id,
                questions: Some(Long::Whole(questions.clone())),
                ..common
            },
            Subject::Bridge { endpoint, args } => Self {
                approval_id: id,
                endpoint: Some(endpoint.clone()),
                arguments: Some(Long::Whole(args.clone())),
                ..common
            },
        }
    }

    fn within(self, budget: usize) -> Self {
        if text::json(&self).len() <= budget {
            return self;
        }
        let half = budget / 2;
        let note = "Read it whole with session_result {sessionId, pendingId} before you answer.";
        Self {
            arguments: self.arguments.map(|arguments| arguments.cut(half)),
            questions: self.questions.map(|questions| questions.cut(half)),
            reason: self
                .reason
                .map(|reason| text::head_within(&reason, half).to_owned()),
            truncated: Some(true),
            note: Some(note.to_owned()),
            ..self
        }
    }
}

impl Pending {
    pub fn within(waiting: &[Waiting], budget: usize) -> Self {
        let share = (budget / waiting.len().max(1)).saturating_sub(FRAME_BYTES);
        let (questions, approvals) = waiting
            .iter()
            .map(|waiting| Asked::of(waiting).within(share))
            .partition(|asked| asked.question_id.is_some());
        Self {
            pending_approvals: listed(approvals),
            pending_questions: listed(questions),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Asked> {
        self.pending_approvals
            .iter()
            .chain(&self.pending_questions)
            .flatten()
    }
}
