//! `session_queue`: jobs that have not started, whether dsh has them or they are parked.

use super::paging::{More, fit, flag, page};
use super::{Effect, Tool};
use crate::base::Id;
use crate::base::error::{Code, Result};
use crate::domain::config::Toolset;
use crate::domain::fold::work::Status;
use crate::service::Call;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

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

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Queued {
    session_id: String,
    #[serde(flatten)]
    done: Done,
}

/// What each action answers.
#[skip_serializing_none]
#[derive(Serialize)]
#[serde(untagged)]
enum Done {
    Listed {
        total: usize,
        queued: Vec<Item>,
        stepping: usize,
        #[serde(flatten)]
        more: More,
    },
    Edited {
        updated: String,
    },
    Steered {
        steered: String,
    },
    Removed {
        removed: String,
    },
    Cleared {
        total: usize,
        truncated: Option<bool>,
        cleared: Vec<Id>,
    },
    Resumed {
        total: usize,
        truncated: Option<bool>,
        resumed: Vec<Id>,
    },
}

#[skip_serializing_none]
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    message_id: Option<Id>,
    request_id: Option<Id>,
    status: Status,
    text: String,
    truncated: Option<bool>,
}

impl Tool for Queue {
    const NAME: &'static str = "session_queue";
    const ABOUT: &'static str =
        "Manage jobs that have not started. Parked jobs run only on resume; clear drops all.";
    const EFFECT: Effect = Effect::Writes;
    const TOOLSET: Toolset = Toolset::Core;

    type Output = Queued;

    async fn run(self, call: &Call) -> Result<Queued> {
        let session = &self.session_id;
        let given = self.item_id.as_deref();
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
                call.edit_queued(session, item()?, content).await?;
                Done::Edited {
                    updated: item()?.into(),
                }
            }
            Action::Steer => {
                call.steer_queued(session, item()?).await?;
                Done::Steered {
                    steered: item()?.into(),
                }
            }
            Action::Remove if call.drop_queued(session, Some(item()?)).await?.is_empty() => {
                return Err(Code::Conflict
                    .error("too late: the job has started")
                    .hint("Stop it with session_cancel."));
            }
            Action::Remove => Done::Removed {
                removed: item()?.into(),
            },
            Action::Clear => {
                let (total, truncated, cleared) = affected(call.drop_queued(session, given).await?);
                Done::Cleared {
                    total,
                    truncated,
                    cleared,
                }
            }
            Action::Resume => {
                let (total, truncated, resumed) = affected(call.resume(session, given).await?);
                Done::Resumed {
                    total,
                    truncated,
                    resumed,
                }
            }
        };
        Ok(Queued {
            session_id: self.session_id,
            done,
        })
    }
}

/// How many there are, whether some are left out, and those that fit.
fn affected(ids: Vec<Id>) -> (usize, Option<bool>, Vec<Id>) {
    let total = ids.len();
    let shown = fit(ids);
    (total, flag(shown.len() < total), shown)
}

async fn list(call: &Call, session: &str, cursor: Option<&str>) -> Result<Done> {
    let session = call.session(session).await?;
    let fold = session.fold();
    let pending = fold.prompts().map(|item| Item {
        message_id: Some(item.message.clone()),
        request_id: item.request.clone(),
        status: Status::Pending,
        text: item.text.clone(),
        truncated: flag(item.truncated),
    });
    let parked = call.parked(&session).into_iter().map(|job| Item {
        message_id: job.state.message.clone(),
        request_id: Some(job.id.clone()),
        status: Status::Parked,
        text: job.state.preview.clone(),
        truncated: flag(job.is_preview_cut()),
    });
    let items: Vec<_> = pending.chain(parked).collect();
    let (queued, more) = page(&items, cursor, usize::MAX, Clone::clone)?;
    Ok(Done::Listed {
        total: items.len(),
        queued,
        stepping: fold.steered.iter().filter(|item| item.is_prompt).count(),
        more,
    })
}
