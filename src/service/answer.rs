//! Seeing and answering the approvals and questions that sessions wait on.

use super::Call;
use crate::actors::approval::{Answer, Approval, Outcome, Subject};
use crate::actors::supervisor::Seat;
use crate::base::Id;
use crate::base::error::{Code, Result};
use crate::domain::policy::Action;
use std::rc::Rc;

/// A pending approval or question, as one caller sees it.
pub struct Waiting {
    pub approval: Rc<Seat<Approval>>,
    /// This caller can let the turn go on.
    pub answerable: bool,
}

impl Call {
    fn check_grant(&self, approval: &Seat<Approval>) -> Result<()> {
        let owner = approval.owner.as_deref();
        self.decide(if approval.is_question() {
            Action::Answer { owner }
        } else {
            Action::Allow { owner }
        })
    }

    /// What a session waits on, oldest first. The caller must already have read the session or one of its jobs.
    pub fn waiting(&self, session: &Id) -> Vec<Waiting> {
        let pending = self
            .app
            .approvals
            .matching(|approval| approval.session.as_ref() == Some(session));
        let describe = |approval: Rc<Seat<Approval>>| Waiting {
            answerable: approval.owner.is_some() && self.check_grant(&approval).is_ok(),
            approval,
        };
        pending.into_iter().map(describe).collect()
    }

    fn held(
        &self,
        session: &Id,
        what: &str,
        is_it: impl Fn(&Seat<Approval>) -> bool,
    ) -> Result<Rc<Seat<Approval>>> {
        let found = self
            .waiting(session)
            .into_iter()
            .map(|waiting| waiting.approval)
            .find(|approval| is_it(approval));
        let Some(approval) = found else {
            let hint = "It may have been answered, cancelled or timed out. approval_list shows what is open.";
            return Err(Code::NotFound
                .error(format!("no held {what} has this id in this session"))
                .hint(hint));
        };
        self.acts_on(&approval.id);
        if approval.owner.is_none() {
            let hint = "Its turn was not opened by a caller, or approvalControl is off.";
            return Err(Code::Forbidden
                .error(format!("this {what} can only be answered in dsh's UI"))
                .hint(hint));
        }
        Ok(approval)
    }

    /// Answers by `approvalId` or `callId`. Whoever controls the session may reject. Returns the approval's id.
    pub async fn answer_approval(&self, session: &str, id: &str, allow: bool) -> Result<Id> {
        let session = self.session(session).await?;
        self.acts_on(&session.id);
        let approval = self.held(&session.id, "approval", |approval| {
            match &approval.subject {
                Subject::Tool { call_id, .. } => {
                    *approval.id == *id || call_id.as_deref() == Some(id)
                }
                _ => false,
            }
        })?;
        if allow {
            self.check_grant(&approval)?;
        } else if approval.owner.as_ref() != Some(&self.caller.name) {
            self.decide(Action::Control(&session.target()))?;
        }
        let outcome = if allow {
            Outcome::Allowed
        } else {
            Outcome::Rejected
        };
        approval.decide(outcome.clone(), &self.caller.name).await?;
        // dsh's UI, or a cancel, may have got there first.
        match session.decision(&approval.id).await {
            Some(logged) if logged != outcome.name() => {
                Err(Code::Conflict.error(format!("too late: dsh settled it as {logged}")))
            }
            _ => Ok(approval.id.clone()),
        }
    }

    pub async fn answer_question(
        &self,
        session: &str,
        id: &str,
        answers: Vec<Answer>,
    ) -> Result<()> {
        let session = self.session(session).await?;
        self.acts_on(&session.id);
        let question = self.held(&session.id, "question", |approval| {
            approval.is_question() && *approval.id == *id
        })?;
        self.check_grant(&question)?;
        self.decide(Action::Control(&session.target()))?;
        question
            .decide(Outcome::Answered(answers), &self.caller.name)
            .await
    }
}
