//! The operator's requests, which are no tools: no token and no session can make them.

use super::bridge::EndpointRow;
use super::pending::Asked;
use super::reply::{Content, Reply};
use crate::base::Id;
use crate::base::error::Result;
use crate::domain::approval::Subject;
use crate::domain::config::PublicConfig;
use crate::domain::policy::name_of;
use crate::service::operator::Decision;
use crate::service::panel::{self, Wanted, WantedJob, markdown::Node};
use crate::service::setup::Setup;
use crate::service::tokens::TokenChange;
use crate::service::{Call, Waiting};
use crate::store::audit::{Filter, Record};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

const AUDIT_PAGE: u32 = 100;

/// Their names are those in the audit log.
#[derive(Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum OperatorRequest {
    /// One update of the panel's feed.
    Live(Wanted),
    ListSessions,
    /// All that waits, or the one with this id.
    Waiting(Option<String>),
    Job(WantedJob),
    Audit(Filter),
    Endpoints,
    Setup,
    Decide(Decision),
    Settings(Map<String, Value>),
    TokenCreate(TokenChange),
    TokenLimit(TokenChange),
    TokenRevoke(String),
}

impl OperatorRequest {
    /// The panel's own reads are left out of the counts that it shows.
    pub fn changes_something(&self) -> bool {
        matches!(
            self,
            Self::Decide(_)
                | Self::Settings(_)
                | Self::TokenCreate(_)
                | Self::TokenLimit(_)
                | Self::TokenRevoke(_)
        )
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Kind {
    Approval,
    Question,
    Bridge,
}

/// A pending approval, question or bridge call in full.
#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "Waiting", optional_fields))]
pub struct Card {
    id: Id,
    kind: Kind,
    caller: Option<Id>,
    held: bool,
    session_id: Option<Id>,
    request_id: Option<Id>,
    title: Option<String>,
    plan: Option<Vec<Node>>,
    #[serde(flatten)]
    asked: Asked,
}

impl Card {
    fn of((waiting, title): (Waiting, Option<String>)) -> Self {
        let approval = &waiting.approval;
        Self {
            id: approval.id.clone(),
            kind: match approval.subject {
                Subject::Tool { .. } => Kind::Approval,
                Subject::Questions(_) => Kind::Question,
                Subject::Bridge { .. } => Kind::Bridge,
            },
            caller: approval.owner.as_deref().map(|key| name_of(key).into()),
            held: approval.owner.is_some(),
            session_id: approval.session.clone(),
            request_id: approval.job.clone(),
            title,
            plan: panel::plan(&approval.subject),
            asked: Asked::of(&waiting),
        }
    }
}

#[derive(Serialize)]
struct Cards {
    waiting: Vec<Card>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AuditPage {
    records: Vec<Record>,
    page_size: u32,
}

#[derive(Serialize)]
struct Endpoints {
    endpoints: Vec<EndpointRow>,
}

#[derive(Serialize)]
struct Setups {
    clients: Vec<Setup>,
}

/// The reply to a change.
#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Done {
    ok: bool,
    config: Option<PublicConfig>,
    token: Option<String>,
    pub note: Option<String>,
}

const DONE: Done = Done {
    ok: true,
    config: None,
    token: None,
    note: None,
};

pub async fn serve(call: &Call, request: OperatorRequest) -> Result<Reply> {
    let operator = call.operator()?;
    Ok(Reply::Content(match request {
        OperatorRequest::Live(wanted) => {
            return Ok(Reply::Live(Box::new(operator.live(&wanted).await)));
        }
        OperatorRequest::ListSessions => {
            operator.list_sessions().await?;
            Content::json(&DONE)
        }
        OperatorRequest::Waiting(id) => {
            let waiting = operator.waiting(id.as_deref()).into_iter().map(Card::of);
            let waiting = waiting.collect();
            Content::json(&Cards { waiting })
        }
        OperatorRequest::Job(wanted) => Content::json(&operator.whole_job(wanted).await?),
        OperatorRequest::Audit(filter) => Content::json(&AuditPage {
            records: operator.audit(filter, AUDIT_PAGE).await?,
            page_size: AUDIT_PAGE,
        }),
        OperatorRequest::Endpoints => {
            let config = call.config();
            let all = call.endpoints().await?;
            let endpoints = all
                .iter()
                .map(|each| EndpointRow::of(each, &config))
                .collect();
            Content::json(&Endpoints { endpoints })
        }
        OperatorRequest::Setup => Content::json(&Setups {
            clients: operator.setups(),
        }),
        OperatorRequest::Decide(decision) => {
            operator.decide(decision).await?;
            Content::json(&DONE)
        }
        OperatorRequest::Settings(values) => {
            let config = Some(operator.save_settings(values).await?);
            Content::json(&Done { config, ..DONE })
        }
        OperatorRequest::TokenCreate(change) => {
            let token = Some(operator.create_token(change).await?);
            Content::json(&Done { token, ..DONE })
        }
        OperatorRequest::TokenLimit(change) => {
            operator.limit_token(change).await?;
            Content::json(&DONE)
        }
        OperatorRequest::TokenRevoke(name) => {
            let is_recorded = operator.revoke_token(&name).await?;
            let note = "The token no longer works, but the store cannot be written. Free some \
                space before rice next stops, or it will work again.";
            let note = (!is_recorded).then(|| note.to_owned());
            Content::json(&Done { note, ..DONE })
        }
    }))
}
