//! Making sessions and changing them.

use super::jobs::Receipt;
use super::paging::flag;
use super::{Effect, Tool};
use crate::base::Id;
use crate::base::error::{Code, Result};
use crate::base::limits::IMAGES;
use crate::domain::config::Toolset;
use crate::domain::event::Model;
use crate::service::{Attachment, Call, NewSession, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::path::PathBuf;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ModelChoice {
    /// From model_list
    provider: String,
    model: String,
    reasoning_effort: Option<String>,
}

impl From<ModelChoice> for Model {
    fn from(
        ModelChoice {
            provider,
            model,
            reasoning_effort,
        }: ModelChoice,
    ) -> Self {
        Self {
            provider: provider.trim().into(),
            model: model.trim().into(),
            reasoning_effort,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Create {
    /// Existing absolute folder
    cwd: String,
    #[serde(flatten)]
    model: ModelChoice,
    /// From model_list, such as standard
    preset: String,
    /// From permission_list. Default: dsh's, usually workspace-write
    permission: Option<String>,
    #[schemars(length(max = 1000))]
    title: Option<String>,
    /// A first job, self-contained. Wait with session_poll
    task: Option<String>,
    /// Images, each by path or url
    #[schemars(length(max = IMAGES))]
    attachments: Option<Vec<Attachment>>,
    /// Your unique id; makes a retry safe and names the first job
    #[schemars(length(max = 200))]
    request_id: Option<String>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Created {
    session_id: Id,
    cwd: PathBuf,
    model: Option<Model>,
    preset: Option<String>,
    permission: Option<String>,
    #[serde(flatten)]
    first: FirstJob,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum FirstJob {
    Sent(Box<Receipt>),
    None {
        request_id: Option<Id>,
        note: &'static str,
    },
}

impl Tool for Create {
    const NAME: &'static str = "session_create";
    const ABOUT: &'static str =
        "Start a dsh coding agent session in a folder, optionally with a first job.";
    const EFFECT: Effect = Effect::Writes;
    const TOOLSET: Toolset = Toolset::Core;

    type Output = Created;

    async fn run(self, call: &Call) -> Result<Created> {
        let Self {
            cwd,
            model,
            preset,
            permission,
            title,
            task,
            attachments,
            request_id,
        } = self;
        if task.is_none() && attachments.is_some() {
            return Err(Code::InvalidArgument.error("attachments need a task to go with"));
        }
        let task = task
            .map(|text| Task::new(text, attachments.unwrap_or_default(), false))
            .transpose()?;
        let wanted = NewSession {
            cwd,
            model: model.into(),
            preset,
            title,
            permission,
            task,
        };
        let created = call.create(wanted, request_id.as_deref()).await?;
        let traits = &created.session.fold().traits;
        let first = match &created.job {
            Some(view) => FirstJob::Sent(Box::new(Receipt::of(view.job()))),
            None => FirstJob::None {
                request_id: request_id.map(|_| created.request.clone()),
                note: "Send it jobs with session_prompt or session_submit.",
            },
        };
        Ok(Created {
            session_id: created.session.id().clone(),
            cwd: created.session.header().cwd.clone(),
            model: traits.model().cloned(),
            preset: traits.preset.clone(),
            permission: traits.permission.clone(),
            first,
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetPermission {
    session_id: String,
    /// From permission_list
    permission: String,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Changed {
    ok: bool,
    session_id: String,
    #[serde(flatten)]
    to: Change,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Change {
    Permission(String),
    Selected(Model),
    Title(String),
}

impl Tool for SetPermission {
    const NAME: &'static str = "session_set_permission";
    const ABOUT: &'static str = "Change a session's permission preset.";
    const EFFECT: Effect = Effect::Writes;

    type Output = Changed;

    async fn run(self, call: &Call) -> Result<Changed> {
        call.set_permission(&self.session_id, self.permission.trim())
            .await?;
        Ok(Changed {
            ok: true,
            session_id: self.session_id,
            to: Change::Permission(self.permission.trim().into()),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SelectModel {
    session_id: String,
    #[serde(flatten)]
    model: ModelChoice,
}

impl Tool for SelectModel {
    const NAME: &'static str = "session_select_model";
    const ABOUT: &'static str = "Switch a session's model from its next step.";
    const EFFECT: Effect = Effect::Writes;

    type Output = Changed;

    async fn run(self, call: &Call) -> Result<Changed> {
        let model = self.model.into();
        call.select_model(&self.session_id, &model).await?;
        Ok(Changed {
            ok: true,
            session_id: self.session_id,
            to: Change::Selected(model),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rename {
    session_id: String,
    #[schemars(length(max = 1000))]
    title: String,
}

impl Tool for Rename {
    const NAME: &'static str = "session_rename";
    const ABOUT: &'static str = "Set a session's title.";
    const EFFECT: Effect = Effect::Writes;

    type Output = Changed;

    async fn run(self, call: &Call) -> Result<Changed> {
        let title = call.rename(&self.session_id, &self.title).await?;
        Ok(Changed {
            ok: true,
            session_id: self.session_id,
            to: Change::Title(title),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Fork {
    session_id: String,
    /// History index. Default: last finished turn
    at_seq: Option<u64>,
    /// Makes a retry safe
    #[schemars(length(max = 200))]
    request_id: Option<String>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forked {
    ok: bool,
    source_session_id: String,
    session_id: Id,
}

impl Tool for Fork {
    const NAME: &'static str = "session_fork";
    const ABOUT: &'static str =
        "Copy a session with its history, model and permission, but not its queue.";
    const EFFECT: Effect = Effect::Adds;

    type Output = Forked;

    async fn run(self, call: &Call) -> Result<Forked> {
        let fork = call
            .fork(&self.session_id, self.at_seq, self.request_id.as_deref())
            .await?;
        Ok(Forked {
            ok: true,
            source_session_id: self.session_id,
            session_id: fork,
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Archive {
    session_id: String,
    /// Needed if it is working
    stop_activity: Option<bool>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Archived {
    ok: bool,
    session_id: String,
    archived: bool,
    stopped_activity: Option<bool>,
    was_archived: Option<bool>,
    archived_remaining: Option<usize>,
}

impl Tool for Archive {
    const NAME: &'static str = "session_archive";
    const ABOUT: &'static str = "Archive a session: it stays readable and takes no jobs.";
    const EFFECT: Effect = Effect::Writes;

    type Output = Archived;

    async fn run(self, call: &Call) -> Result<Archived> {
        let stop = self.stop_activity.unwrap_or(false);
        call.set_archived(&self.session_id, true, stop).await?;
        Ok(Archived {
            ok: true,
            session_id: self.session_id,
            archived: true,
            stopped_activity: flag(stop),
            was_archived: None,
            archived_remaining: None,
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Unarchive {
    session_id: String,
}

impl Tool for Unarchive {
    const NAME: &'static str = "session_unarchive";
    const ABOUT: &'static str = "Unarchive a session.";
    const EFFECT: Effect = Effect::Adds;

    type Output = Archived;

    async fn run(self, call: &Call) -> Result<Archived> {
        let (was_archived, remaining) = call.set_archived(&self.session_id, false, false).await?;
        Ok(Archived {
            ok: true,
            session_id: self.session_id,
            archived: false,
            stopped_activity: None,
            was_archived: Some(was_archived),
            archived_remaining: Some(remaining),
        })
    }
}
