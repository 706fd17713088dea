//! Seeing and answering the approvals and questions that sessions wait on.

use super::{Call, Service};
use crate::actors::approval::ApprovalActor;
use crate::actors::supervisor::Handle;
use crate::base::Id;
use crate::base::error::{Code, Result};
use crate::domain::approval::{Answer, Approval, Grant, Outcome, Subject, Terms};
use crate::domain::policy::Action;
use std::rc::Rc;

/// A pending approval or question, as one caller sees it.
pub struct Waiting {
    pub approval: Rc<Approval>,
    /// This caller can let the turn go on.
    pub answerable: bool,
}

impl Call {
    pub(super) fn check_grant(&self, approval: &Approval) -> Result<()> {
        let owner = approval.owner.as_deref();
        self.decide(match approval.is_question() {
            true => Action::Answer { owner },
            false => Action::Allow { owner },
        })
    }

    pub(super) fn as_waiting(&self, approval: &Rc<Approval>) -> Waiting {
        Waiting {
            answerable: approval.owner.is_some() && self.check_grant(approval).is_ok(),
            approval: approval.clone(),
        }
    }

    /// What a session waits on, oldest first. The caller must already have read the session or one
    /// of its jobs.
    pub fn waiting(&self, session: &Id) -> Vec<Waiting> {
        let pending = self.parts().approvals.of_session(session);
        let seen = pending.iter().map(|held| self.as_waiting(&held.approval));
        seen.collect()
    }

    fn held(
        &self,
        session: &Id,
        what: &str,
        is_it: impl Fn(&Approval) -> bool,
    ) -> Result<Rc<Handle<ApprovalActor>>> {
        let pending = self.parts().approvals.of_session(session);
        let Some(held) = pending.into_iter().find(|held| is_it(&held.approval)) else {
            let hint = "It may have been answered, cancelled or timed out. session_poll shows what \
                is open.";
            let fault = format!("no held {what} has this id in this session");
            return Err(Code::NotFound.error(fault).hint(hint));
        };
        self.acts_on(&held.id);
        if held.approval.owner.is_none() {
            let hint = "Its turn was not opened by a caller, or approvalControl is off.";
            let fault = format!("this {what} can only be answered in dsh's UI");
            return Err(Code::Forbidden.error(fault).hint(hint));
        }
        Ok(held)
    }

    /// Answers by `approvalId` or `callId`. Whoever controls the session may reject. Returns the
    /// approval's id.
    pub async fn decide_approval(
        &self,
        session: &str,
        id: &str,
        allow: bool,
        terms: Terms,
    ) -> Result<Id> {
        if terms.remember && !allow {
            return Err(Code::InvalidArgument.error("remember goes only with decision allow"));
        }
        if terms.reason.is_some() && allow {
            let error = Code::InvalidArgument.error("reason goes only with decision reject");
            return Err(error.hint("To tell the agent more, send a steer."));
        }
        let session = self.session(session).await?.0;
        self.acts_on(&session.id);
        let is_it = |approval: &Approval| match &approval.subject {
            Subject::Tool { call_id, .. } => *approval.id == *id || call_id.as_deref() == Some(id),
            _ => false,
        };
        let held = self.held(&session.id, "approval", is_it)?;
        let outcome = if allow {
            self.check_grant(&held.approval)?;
            let grant = Grant::of(&held.approval);
            if terms.remember && !grant.is_some_and(|grant| session.fold().is_running(&grant.job)) {
                let error = Code::Conflict.error("this call is not part of a running job");
                return Err(error.hint("Allow it without remember."));
            }
            Outcome::Allowed
        } else {
            if held.approval.owner != Some(self.caller.key()) {
                self.decide(Action::Control(&session.target().await))?;
            }
            Outcome::Rejected
        };
        held.decide_on(terms, outcome.clone(), &self.caller.name)
            .await?;
        // dsh's UI, or a cancel, may have got there first.
        match session.decision(&held.id).await {
            Some(logged) if logged != outcome.name() => {
                Err(Code::Conflict.error(format!("too late: dsh settled it as {logged}")))
            }
            _ => Ok(held.id.clone()),
        }
    }

    pub async fn answer_question(
        &self,
        session: &str,
        id: &str,
        answers: Vec<Answer>,
    ) -> Result<()> {
        let session = self.session(session).await?.0;
        self.acts_on(&session.id);
        let is_it = |approval: &Approval| approval.is_question() && *approval.id == *id;
        let held = self.held(&session.id, "question", is_it)?;
        self.check_grant(&held.approval)?;
        self.decide(Action::Control(&session.target().await))?;
        let outcome = Outcome::Answered(answers);
        held.decide(outcome, &self.caller.name).await
    }
}

impl Service {
    pub(super) fn audit_outcome(&self, approval: &Approval, by: &str, outcome: &str) {
        let id = &approval.id;
        let session = approval.session.as_deref().unwrap_or_default();
        let (action, target) = match &approval.subject {
            Subject::Tool { tool, .. } => ("approval", format!("{session} {tool} {id}")),
            Subject::Questions(_) => ("question", format!("{session} {id}")),
            Subject::Bridge { endpoint, .. } => ("bridge_approval", format!("{endpoint} {id}")),
        };
        self.parts.store.audit(by, action, &target, outcome);
    }
}
