//! Approvals and questions.

use super::pending::{Asked, Pending};
use super::{Effect, Tool};
use crate::base::Id;
use crate::base::error::{Code, Result};
use crate::base::limits::POLL_IDS;
use crate::domain::approval::{Answer, Terms};
use crate::domain::config::{ApprovalControl, Toolset};
use crate::host::sessions::ApprovalPolicy;
use crate::service::Call;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct List {
    /// Default: all that wait for you
    #[schemars(length(max = POLL_IDS))]
    session_ids: Option<Vec<String>>,
}

#[derive(Serialize)]
pub struct Listed {
    control: ApprovalControl,
    sessions: Vec<SessionRow>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SessionRow {
    session_id: Id,
    state: &'static str,
    policy: Option<String>,
    approvals: Vec<Asked>,
    questions: Option<Vec<Asked>>,
}

impl Tool for List {
    const NAME: &'static str = "approval_list";
    const ABOUT: &'static str = "List pending approvals and questions, in full.";

    type Output = Listed;

    async fn run(self, call: &Call) -> Result<Listed> {
        let mut rows = Vec::new();
        let is_named = self.session_ids.is_some();
        let waiting = || call.sessions_waiting().iter().map(Id::to_string).collect();
        for id in self.session_ids.unwrap_or_else(waiting) {
            rows.push(match call.session(&id).await {
                Err(error) if error.code == Code::Forbidden && !is_named => continue,
                Err(error) if error.code == Code::NotFound => SessionRow {
                    session_id: id.into(),
                    state: "not-found",
                    policy: None,
                    approvals: Vec::new(),
                    questions: None,
                },
                opened => {
                    let session = opened?;
                    let pending = Pending::within(&call.waiting(session.id()), usize::MAX);
                    SessionRow {
                        session_id: session.id().clone(),
                        state: call.state_of(&session).into(),
                        policy: session.fold().traits.approval_policy.clone(),
                        approvals: pending.pending_approvals.unwrap_or_default(),
                        questions: pending.pending_questions,
                    }
                }
            });
        }
        Ok(Listed {
            control: call.config().approval_control,
            sessions: rows,
        })
    }
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allow,
    Reject,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AnswerApproval {
    pub session_id: String,
    pub approval_id: Option<String>,
    /// Instead of approvalId
    pub call_id: Option<String>,
    pub decision: Decision,
    /// Allow this same call for the whole job
    pub remember: Option<bool>,
    /// Told to the model on reject
    #[schemars(length(max = 2000))]
    pub reason: Option<String>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Decided {
    session_id: String,
    ok: bool,
    approval_id: Id,
    outcome: &'static str,
}

impl Tool for AnswerApproval {
    const NAME: &'static str = "approval_answer";
    const ABOUT: &'static str = "Allow once, or reject, a tool call that your job waits on. Unanswered, it is denied at expiresAt.";
    const EFFECT: Effect = Effect::Writes;
    const TOOLSET: Toolset = Toolset::Jobs;

    type Output = Decided;

    async fn run(self, call: &Call) -> Result<Decided> {
        let id = self
            .approval_id
            .or(self.call_id)
            .ok_or_else(|| Code::InvalidArgument.error("give approvalId or callId"))?;
        let allow = self.decision == Decision::Allow;
        let terms = Terms {
            remember: self.remember.unwrap_or(false),
            reason: self.reason.filter(|reason| !reason.trim().is_empty()),
        };
        let id = call
            .decide_approval(&self.session_id, id.trim(), allow, terms)
            .await?;
        let outcome = if allow { "allowed-once" } else { "rejected" };
        Ok(Decided {
            session_id: self.session_id,
            ok: true,
            approval_id: id,
            outcome,
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AnswerQuestion {
    pub session_id: String,
    pub question_id: String,
    /// One for each question
    #[schemars(length(max = 100))]
    pub answers: Vec<Answer>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answered {
    session_id: String,
    ok: bool,
    question_id: String,
}

impl Tool for AnswerQuestion {
    const NAME: &'static str = "question_answer";
    const ABOUT: &'static str = "Answer the questions, or review the plan, that your job waits on.";
    const EFFECT: Effect = Effect::Writes;
    const TOOLSET: Toolset = Toolset::Jobs;

    type Output = Answered;

    async fn run(self, call: &Call) -> Result<Answered> {
        call.answer_question(&self.session_id, self.question_id.trim(), self.answers)
            .await?;
        Ok(Answered {
            session_id: self.session_id,
            ok: true,
            question_id: self.question_id,
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum PolicyAction {
    Get,
    Set,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    session_id: String,
    action: PolicyAction,
    policy: Option<ApprovalPolicy>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyState {
    /// After `set`.
    ok: Option<bool>,
    session_id: Id,
    /// After `get`.
    live: Option<bool>,
    policy: Option<String>,
}

impl Tool for Policy {
    const NAME: &'static str = "approval_policy";
    const ABOUT: &'static str =
        "Get or set whether a session asks for approvals. With never, all are refused.";
    const EFFECT: Effect = Effect::Writes;

    type Output = PolicyState;

    async fn run(self, call: &Call) -> Result<PolicyState> {
        let policy = match (self.action, self.policy) {
            (PolicyAction::Get, _) => {
                let session = call.session(&self.session_id).await?;
                let policy = session.fold().traits.approval_policy.clone();
                return Ok(PolicyState {
                    ok: None,
                    session_id: session.id().clone(),
                    live: Some(session.is_live()),
                    policy,
                });
            }
            (PolicyAction::Set, Some(policy)) => policy,
            (PolicyAction::Set, None) => {
                return Err(Code::InvalidArgument
                    .error("policy is required for action set")
                    .hint("Valid values: ask, never."));
            }
        };
        call.set_approval_policy(&self.session_id, policy).await?;
        Ok(PolicyState {
            ok: Some(true),
            session_id: self.session_id.into(),
            live: None,
            policy: Some(<&str>::from(policy).into()),
        })
    }
}
