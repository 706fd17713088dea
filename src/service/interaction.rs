//! An approval or a question from dsh: deciding whose it is, and holding it until it has an outcome.

use super::Service;
use crate::actors::session::Lease;
use crate::base::rpc::Responder;
use crate::base::{Id, new_id, now_ms};
use crate::domain::approval::{Approval, Grant, Outcome, Subject};
use crate::domain::config::ApprovalControl;
use crate::domain::fold::Opener;
use crate::domain::job::Job;
use crate::domain::policy::name_of;
use crate::host::shim::{Interaction, answer_interaction};
use std::rc::Rc;

impl Service {
    /// The job that opened the session's turn, and the caller whose turn it is, if it is a caller's.
    fn opener(&self, session: &Lease) -> (Option<Rc<Job>>, Option<Id>) {
        let opener = session.fold().turn.as_ref().map(|turn| turn.opener.clone());
        let request = match opener {
            Some(Opener::Prompt(Some(request)) | Opener::NoticeOf(request)) => request,
            Some(Opener::Itself) => {
                let creation = self.parts.store.creation_of(&session.id).ok().flatten();
                return (None, creation.map(|creation| creation.creator));
            }
            _ => return (None, None),
        };
        let job = self.parts.submissions.job(&request).ok().flatten();
        let job = job.filter(|job| job.session == session.id && !job.caller.is_empty());
        let owner = job.as_ref().map(|job| job.owner());
        (job, owner)
    }

    /// Its id, which for an approval is the one in dsh's log, and what it is about.
    fn describe(&self, session: &Lease, asked: Interaction) -> (Id, Subject) {
        if let Some(questions) = asked.questions {
            return (new_id(), Subject::Questions(questions));
        }
        let fold = session.fold();
        let is_new = |id: &str| self.parts.approvals.get(id).is_none();
        let mut logged = fold.asked.iter();
        let logged = logged.find(|each| each.call_id == asked.call_id && is_new(&each.id));
        let call = asked.call_id.as_ref().and_then(|call| fold.open_call(call));
        let subject = Subject::Tool {
            tool: asked.tool_name,
            arguments: call.map(|call| call.arguments.clone()),
            call_id: asked.call_id,
            reason: asked.reason,
        };
        let id = logged.map_or_else(new_id, |logged| logged.id.as_str().into());
        (id, subject)
    }

    /// Dropping `responder` unanswered makes the shim deny what was held, and leave the rest to
    /// dsh's UI.
    pub async fn hold(self: Rc<Self>, asked: Interaction, responder: Responder) {
        let Ok(session) = self.parts.sessions.open(&asked.session_id).await else {
            return;
        };
        if session.sync().await.is_err() {
            return;
        }
        let config = self.config();
        let (job, owner) = self.opener(&session);
        let owner = owner.filter(|_| config.approval_control != ApprovalControl::Off);
        let rights = match &owner {
            Some(owner) => self.rights_of(owner).await,
            None => None,
        };
        let owner_decides =
            rights.is_some_and(|rights| rights.is_full() || asked.questions.is_some());
        let is_exclusive = config.approval_control == ApprovalControl::Exclusive;
        let show = asked.shown || !is_exclusive || !owner_decides;
        let is_held = owner.is_some();
        let key = asked.key;

        let (id, subject) = self.describe(&session, asked);
        let now = now_ms();
        let plan = job.as_ref().and_then(|job| job.plan.as_ref());
        let timeout_ms = plan.and_then(|plan| plan.approval_timeout_ms);
        let approval = Approval {
            id,
            subject,
            session: Some(session.id.clone()),
            job: job.as_ref().map(|job| job.id.clone()),
            owner,
            requested_at: now,
            expires_at: Approval::expiry(now, timeout_ms.unwrap_or(config.approval_timeout_ms))
                .filter(|_| is_held),
        };
        let grant = Grant::of(&approval);
        if let Some(grant) = &grant
            && owner_decides
        {
            let is_in_advance = plan.is_some_and(|plan| grant.is_one_of(&plan.allow));
            let outcome = is_in_advance.then_some("allowed-in-advance");
            let is_remembered = session.grants().contains(grant);
            if let Some(outcome) = outcome.or(is_remembered.then_some("remembered")) {
                self.audit_outcome(&approval, name_of(&grant.by), outcome);
                return answer_interaction(responder, &Outcome::Allowed, None);
            }
        }

        self.parts.host.route_interaction(key, show, is_held);
        let withdrawn = responder.cancelled.clone();
        let held = self.parts.approvals.hold(approval, withdrawn);
        let (outcome, by) = held.outcome().await;
        let terms = held.terms.get().cloned().unwrap_or_default();
        if let Some(grant) = grant.filter(|_| terms.remember && outcome == Outcome::Allowed) {
            session.remember(grant);
        }
        answer_interaction(responder, &outcome, terms.reason.as_deref());
        // What dsh's UI decided is only in the log.
        let logged = match outcome {
            Outcome::Withdrawn if !held.approval.is_question() => session.decision(&held.id).await,
            _ => None,
        };
        let outcome = logged.as_deref().unwrap_or(outcome.name());
        self.audit_outcome(&held.approval, &by, outcome);
    }
}
