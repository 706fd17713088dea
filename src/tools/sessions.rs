//! Making sessions and changing them.

use super::{Effect, Tool, jobs};
use crate::base::error::{Code, Result};
use crate::base::limits::IMAGES;
use crate::domain::config::Toolset;
use crate::domain::event::Model;
use crate::service::{Attachment, Call, NewSession, Task};
use crate::tools::reply::{Reply, merge};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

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
    /// An existing absolute folder
    cwd: String,
    #[serde(flatten)]
    model: ModelChoice,
    /// Agent preset from model_list, such as standard
    preset: String,
    /// From permission_list; by default dsh's, usually workspace-write
    permission: Option<String>,
    #[schemars(length(max = 1000))]
    title: Option<String>,
    /// A first job, self-contained. Wait for it with session_poll
    task: Option<String>,
    /// Images for the task, each by path or url
    #[schemars(length(max = IMAGES))]
    attachments: Option<Vec<Attachment>>,
    /// Your unique id; makes a retry safe and names the first job
    #[schemars(length(max = 200))]
    request_id: Option<String>,
}

impl Tool for Create {
    const NAME: &'static str = "session_create";
    const ABOUT: &'static str =
        "Start a session of the dsh coding agent in a folder, optionally with its first job.";
    const EFFECT: Effect = Effect::Writes;
    const TOOLSET: Toolset = Toolset::Core;

    async fn run(self, call: &Call) -> Result<Reply> {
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
        let session = json!({
            "sessionId": created.session.id,
            "cwd": created.session.header().cwd,
            "model": traits.model(),
            "preset": traits.preset,
            "permission": traits.permission,
            "requestId": request_id.map(|_| created.request),
            "note": "Send it jobs with session_prompt or session_submit.",
        });
        Ok(merge(
            session,
            created
                .job
                .map(|ticket| jobs::receipt(&ticket.job()))
                .unwrap_or_default(),
        )
        .into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetPermission {
    session_id: String,
    /// From permission_list
    permission: String,
}

impl Tool for SetPermission {
    const NAME: &'static str = "session_set_permission";
    const ABOUT: &'static str = "Change a session's permission preset.";
    const EFFECT: Effect = Effect::Writes;

    async fn run(self, call: &Call) -> Result<Reply> {
        call.set_permission(&self.session_id, self.permission.trim())
            .await?;
        Ok(
            json!({"ok": true, "sessionId": self.session_id, "permission": self.permission.trim()})
                .into(),
        )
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

    async fn run(self, call: &Call) -> Result<Reply> {
        let model = self.model.into();
        call.select_model(&self.session_id, &model).await?;
        Ok(json!({"ok": true, "sessionId": self.session_id, "selected": model}).into())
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

    async fn run(self, call: &Call) -> Result<Reply> {
        let title = call.rename(&self.session_id, &self.title).await?;
        Ok(json!({"ok": true, "sessionId": self.session_id, "title": title}).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Fork {
    session_id: String,
    /// A history index; default: the last finished turn
    at_seq: Option<u64>,
    /// Makes a retry safe
    #[schemars(length(max = 200))]
    request_id: Option<String>,
}

impl Tool for Fork {
    const NAME: &'static str = "session_fork";
    const ABOUT: &'static str =
        "Copy a session with its history, model and permission, but not its queue.";
    const EFFECT: Effect = Effect::Writes;

    async fn run(self, call: &Call) -> Result<Reply> {
        let fork = call
            .fork(&self.session_id, self.at_seq, self.request_id.as_deref())
            .await?;
        Ok(json!({"ok": true, "sourceSessionId": self.session_id, "sessionId": fork}).into())
    }
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum CommandAction {
    List,
    Run,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Command {
    /// A dsh session may leave out its own
    session_id: Option<String>,
    action: CommandAction,
    /// The command, for run
    name: Option<String>,
    args: Option<String>,
}

impl Tool for Command {
    const NAME: &'static str = "session_command";
    const ABOUT: &'static str =
        "List or run a session's slash commands, such as compact, plan or goal.";
    const EFFECT: Effect = Effect::Writes;

    async fn run(self, call: &Call) -> Result<Reply> {
        let session = call.session_or_own(self.session_id)?;
        if self.action == CommandAction::List {
            let commands = call.commands(&session).await?;
            let row = |command: &serde_json::Value| json!({"name": command["name"], "description": command["description"], "input": command["input"]});
            let commands: Vec<_> = commands.iter().map(row).collect();
            return Ok(
                json!({"sessionId": session, "total": commands.len(), "commands": commands}).into(),
            );
        }
        let name = self
            .name
            .ok_or_else(|| Code::InvalidArgument.error("name is required for action run"))?;
        // The name may come as a whole line, such as "/plan off".
        let line = format!(
            "{} {}",
            name.trim().trim_start_matches('/'),
            self.args.unwrap_or_default()
        );
        let (name, args) = line.split_once(char::is_whitespace).unwrap_or_default();
        let ran = call.run_command(&session, name, args.trim()).await?;
        let ok = ran["result"]["kind"] == "success";
        let failure = (!ok).then(|| json!({"error": ran["result"]["text"].as_str().unwrap_or("the command failed"), "code": Code::HostError}));
        let shown = json!({"sessionId": session, "line": format!("/{}", line.trim()), "ok": ok});
        Ok(Reply {
            is_error: !ok,
            ..merge(merge(shown, ran), failure.unwrap_or_default()).into()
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

impl Tool for Archive {
    const NAME: &'static str = "session_archive";
    const ABOUT: &'static str = "Archive a session: it stays readable and takes no jobs.";
    const EFFECT: Effect = Effect::Destroys;

    async fn run(self, call: &Call) -> Result<Reply> {
        let stop = self.stop_activity.unwrap_or(false);
        call.set_archived(&self.session_id, true, stop).await?;
        Ok(json!({"ok": true, "sessionId": self.session_id, "archived": true, "stoppedActivity": stop.then_some(true)})
            .into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Unarchive {
    session_id: String,
}

impl Tool for Unarchive {
    const NAME: &'static str = "session_unarchive";
    const ABOUT: &'static str = "Bring an archived session back.";
    const EFFECT: Effect = Effect::Writes;

    async fn run(self, call: &Call) -> Result<Reply> {
        let (was_archived, remaining) = call.set_archived(&self.session_id, false, false).await?;
        let session = self.session_id;
        Ok(json!({"ok": true, "sessionId": session, "archived": false, "wasArchived": was_archived, "archivedRemaining": remaining}).into())
    }
}
