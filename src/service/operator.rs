//! What only the operator can do.

use super::setup::{self, Setup};
use super::{Call, Service, Waiting};
use crate::base::error::{Code, Result};
use crate::domain::approval::{Answer, Outcome, Terms};
use crate::domain::config::PublicConfig;
use crate::domain::policy::Standing;
use crate::store::audit::{Filter, Record};
use serde::Deserialize;
use serde_json::{Map, Value};

/// A call that has been found to be the operator's.
pub struct Operator<'a> {
    pub(super) call: &'a Call,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Choice {
    Allow,
    Reject,
    Answer,
}

#[derive(Debug, Deserialize)]
pub struct Decision {
    pub id: String,
    pub decision: Choice,
    #[serde(default)]
    pub answers: Vec<Answer>,
    #[serde(default)]
    pub remember: bool,
    pub reason: Option<String>,
}

impl Call {
    pub fn operator(&self) -> Result<Operator<'_>> {
        match self.caller.standing {
            Standing::Operator => Ok(Operator { call: self }),
            _ => Err(Code::Forbidden.error("only the operator may do this")),
        }
    }
}

impl Operator<'_> {
    pub(super) fn service(&self) -> &Service {
        &self.call.service
    }

    /// All that waits, or the one with this id, each with its session's title.
    pub fn waiting(&self, id: Option<&str>) -> Vec<(Waiting, Option<String>)> {
        let parts = self.call.parts();
        let title = |session: &str| parts.sessions.get(session)?.fold().traits.title.clone();
        let mut shown = Vec::new();
        for held in parts
            .approvals
            .matching(|held| id.is_none_or(|id| *held.id == *id))
        {
            let title = held.approval.session.as_deref().and_then(title);
            shown.push((self.call.as_waiting(&held.approval), title));
        }
        shown
    }

    pub async fn decide(&self, given: Decision) -> Result<()> {
        let held = self.call.parts().approvals.get(&given.id);
        let held = held.ok_or_else(|| Code::NotFound.error("it is no longer waiting"))?;
        if held.approval.owner.is_none() {
            let why = "rice does not hold this one; answer it in its session";
            return Err(Code::Forbidden.error(why));
        }
        let outcome = match (given.decision, held.approval.is_question()) {
            (Choice::Reject, _) => Outcome::Rejected,
            (Choice::Allow, false) => Outcome::Allowed,
            (Choice::Answer, true) => Outcome::Answered(given.answers),
            _ => {
                let why = "a question takes answer or reject, and a call takes allow or reject";
                return Err(Code::InvalidArgument.error(why));
            }
        };
        let terms = Terms {
            remember: given.remember && outcome == Outcome::Allowed,
            reason: given.reason.filter(|_| outcome == Outcome::Rejected),
        };
        held.decide_on(terms, outcome, self.call.caller_name())
            .await
    }

    /// Newest first.
    pub async fn audit(&self, filter: Filter, limit: u32) -> Result<Vec<Record>> {
        let store = &self.call.parts().store;
        store.flush().await?;
        store.audit_records(filter, limit).await
    }

    pub fn setups(&self) -> Vec<Setup> {
        let service = self.service();
        setup::all(service.home(), service.settings.endpoint().as_deref())
    }

    pub async fn save_settings(&self, values: Map<String, Value>) -> Result<PublicConfig> {
        for key in values.keys() {
            self.call.acts_on(key);
        }
        let old = self.call.config();
        self.service().save_settings(values).await?;
        self.call.explains(self.call.config().changes_from(&old));
        Ok(self.call.config().public())
    }
}
