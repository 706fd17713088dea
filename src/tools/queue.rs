//! `session_queue`: jobs that have not started, whether dsh has them or they are parked.

use super::paging::{fit, flag, page};
use super::{Effect, Tool};
use crate::base::Id;
use crate::base::error::{Code, Result};
use crate::domain::config::Toolset;
use crate::service::Call;
use crate::tools::reply::{Reply, merge};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Edit,
    Remove,
    Steer,
    Resume,
    Clear,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Queue {
    session_id: String,
    action: Action,
    /// A requestId or messageId; resume without it runs all
    item_id: Option<String>,
    /// New text, for edit
    content: Option<String>,
    cursor: Option<String>,
}

impl Tool for Queue {
    const NAME: &'static str = "session_queue";
    const ABOUT: &'static str =
        "Manage jobs that have not started. Parked jobs run only on resume; clear drops all.";
    const EFFECT: Effect = Effect::Writes;
    const TOOLSET: Toolset = Toolset::Core;

    async fn run(self, call: &Call) -> Result<Reply> {
        let (session, given) = (&self.session_id, self.item_id.as_deref());
        let needs =
            |name: &str| Code::InvalidArgument.error(format!("{name} is required for this action"));
        let item = || given.ok_or_else(|| needs("itemId").hint("Action list shows the ids."));
        let done = match self.action {
            Action::List => list(call, session, self.cursor.as_deref()).await?,
            Action::Edit => {
                let content = self
                    .content
                    .filter(|text| !text.trim().is_empty())
                    .ok_or_else(|| needs("content"))?;
                call.edit_queued(session, item()?, content)
                    .await
                    .map(|()| json!({"updated": given}))?
            }
            Action::Steer => call
                .steer_queued(session, item()?)
                .await
                .map(|()| json!({"steered": given}))?,
            Action::Remove if call.drop_queued(session, Some(item()?)).await?.is_empty() => {
                return Err(Code::Conflict
                    .error("too late: the job has started")
                    .hint("Stop it with session_cancel."));
            }
            Action::Remove => json!({"removed": given}),
            Action::Clear => affected("cleared", &call.drop_queued(session, given).await?),
            Action::Resume => affected("resumed", &call.resume(session, given).await?),
        };
        Ok(merge(json!({"sessionId": session}), done).into())
    }
}

/// `request_list` has the ids that do not fit.
fn affected(verb: &str, ids: &[Id]) -> Value {
    let shown = fit(ids.iter().map(|id| json!(id)));
    json!({"total": ids.len(), "truncated": flag(shown.len() < ids.len()), verb: shown})
}

async fn list(call: &Call, session: &str, cursor: Option<&str>) -> Result<Value> {
    let session = call.session(session).await?;
    let fold = session.fold();
    let pending = fold.prompts().map(|item| {
        (
            Some(&item.message),
            item.request.as_ref(),
            "pending",
            &item.text,
            item.truncated,
        )
    });
    let parked = call.parked(&session);
    let parked = parked.iter().map(|job| {
        (
            job.message.as_ref(),
            Some(&job.id),
            "parked",
            &job.preview,
            job.is_preview_cut(),
        )
    });
    let entries: Vec<_> = pending.chain(parked).collect();
    let (queued, next) = page(
        &entries,
        cursor,
        usize::MAX,
        |(message, request, status, text, is_cut)| json!({"messageId": message, "requestId": request, "status": status, "text": text, "truncated": flag(*is_cut)}),
    )?;
    let stepping = fold.steered.iter().filter(|item| item.is_prompt).count();
    Ok(
        json!({"total": entries.len(), "queued": queued, "stepping": stepping, "truncated": flag(next.is_some()), "nextCursor": next}),
    )
}
