//! Approvals and questions.

use super::{Effect, Tool, result};
use crate::actors::approval::Answer;
use crate::base::error::{Code, Result};
use crate::base::limits::POLL_IDS;
use crate::domain::config::Toolset;
use crate::service::Call;
use crate::tools::reply::Reply;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct List {
    #[schemars(length(max = POLL_IDS))]
    session_ids: Vec<String>,
}

impl Tool for List {
    const NAME: &'static str = "approval_list";
    const ABOUT: &'static str = "List the approvals and questions that sessions wait on, in full.";

    async fn run(self, call: &Call) -> Result<Reply> {
        let mut rows = Vec::new();
        for id in self.session_ids {
            rows.push(match call.session(&id).await {
                Err(error) if error.code == Code::NotFound => {
                    json!({"sessionId": id, "state": "not-found", "approvals": []})
                }
                opened => {
                    let session = opened?;
                    let pending = result::pending(&call.waiting(&session.id), usize::MAX);
                    json!({
                        "sessionId": session.id,
                        "state": call.state_of(&session),
                        "policy": session.fold().traits.approval_policy,
                        "approvals": pending.get("pendingApprovals").unwrap_or(&json!([])),
                        "questions": pending.get("pendingQuestions"),
                    })
                }
            });
        }
        Ok(json!({"control": call.config().approval_control, "sessions": rows}).into())
    }
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Decision {
    Allow,
    Reject,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AnswerApproval {
    session_id: String,
    approval_id: Option<String>,
    /// Instead of approvalId
    call_id: Option<String>,
    decision: Decision,
}

impl Tool for AnswerApproval {
    const NAME: &'static str = "approval_answer";
    const ABOUT: &'static str = "Allow once, or reject, a tool call that your job waits on. Unanswered, it is denied at expiresAt.";
    const EFFECT: Effect = Effect::Writes;
    const TOOLSET: Toolset = Toolset::Core;

    async fn run(self, call: &Call) -> Result<Reply> {
        let id = self
            .approval_id
            .or(self.call_id)
            .ok_or_else(|| Code::InvalidArgument.error("give approvalId or callId"))?;
        let allow = self.decision == Decision::Allow;
        let id = call
            .answer_approval(&self.session_id, id.trim(), allow)
            .await?;
        let outcome = if allow { "allowed-once" } else { "rejected" };
        Ok(
            json!({"sessionId": self.session_id, "ok": true, "approvalId": id, "outcome": outcome})
                .into(),
        )
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AnswerQuestion {
    session_id: String,
    question_id: String,
    /// One for each question
    #[schemars(length(max = 100))]
    answers: Vec<Answer>,
}

impl Tool for AnswerQuestion {
    const NAME: &'static str = "question_answer";
    const ABOUT: &'static str = "Answer the questions, or review the plan, that your job waits on.";
    const EFFECT: Effect = Effect::Writes;
    const TOOLSET: Toolset = Toolset::Core;

    async fn run(self, call: &Call) -> Result<Reply> {
        call.answer_question(&self.session_id, self.question_id.trim(), self.answers)
            .await?;
        Ok(
            json!({"sessionId": self.session_id, "ok": true, "questionId": self.question_id})
                .into(),
        )
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum PolicyAction {
    Get,
    Set,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Asking {
    Ask,
    Never,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    session_id: String,
    action: PolicyAction,
    policy: Option<Asking>,
}

impl Tool for Policy {
    const NAME: &'static str = "approval_policy";
    const ABOUT: &'static str = "Get or set whether a session asks for approvals. never refuses them all; it allows nothing.";
    const EFFECT: Effect = Effect::Writes;

    async fn run(self, call: &Call) -> Result<Reply> {
        let policy = match (self.action, self.policy) {
            (PolicyAction::Get, _) => {
                let session = call.session(&self.session_id).await?;
                let policy = &session.fold().traits.approval_policy;
                return Ok(
                    json!({"sessionId": session.id, "live": session.is_live(), "policy": policy})
                        .into(),
                );
            }
            (PolicyAction::Set, Some(Asking::Ask)) => "ask",
            (PolicyAction::Set, Some(Asking::Never)) => "never",
            (PolicyAction::Set, None) => {
                return Err(Code::InvalidArgument
                    .error("policy is required for action set")
                    .hint("Valid values: ask, never."));
            }
        };
        call.set_approval_policy(&self.session_id, policy).await?;
        Ok(json!({"ok": true, "sessionId": self.session_id, "policy": policy}).into())
    }
}
