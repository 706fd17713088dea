//! What is on offer, and how the server is doing.

use super::{NATIVE_PREFIX, Tool};
use crate::base::error::{Error, Result};
use crate::base::{now_ms, text};
use crate::domain::config::Toolset;
use crate::host::catalog::Provider;
use crate::service::Call;
use crate::tools::reply::Reply;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

/// What an MCP client is told when it connects.
pub const INSTRUCTIONS: &str = "Hand coding jobs to DeepSeek Harness (dsh), an agent that edits files and runs commands \
    on this server's machine. Call model_list, then session_create with a cwd, a self-contained task and a requestId of \
    your own. Wait with session_poll {requestIds} until the job settles; it carries the result. Answer pendingApprovals \
    with approval_answer and pendingQuestions with question_answer: silence denies. Follow up with session_prompt. Jobs \
    go on when you leave, and a retry with the same requestId never runs twice.";

const GUIDE: &str = include_str!("guide.md");

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Section {
    All,
    Concepts,
    Workflows,
    Errors,
    Results,
    Limits,
}

#[derive(Deserialize, JsonSchema)]
pub struct GetStarted {
    section: Option<Section>,
}

impl Tool for GetStarted {
    const NAME: &'static str = "dsh_get_started";
    const ABOUT: &'static str = "A short guide to delegating to dsh.";

    async fn run(self, call: &Call) -> Result<Reply> {
        let heading = format!("{:?}\n", self.section.unwrap_or(Section::All));
        let section = GUIDE
            .split("## ")
            .find(|section| section.starts_with(&heading));
        let mut guide = section.map_or(GUIDE.to_owned(), |section| format!("## {section}"));
        if call.is_native() {
            guide += &format!(
                "\nInside dsh, each of these tools is named with the prefix `{NATIVE_PREFIX}`.\n"
            );
        }
        Ok(Reply::plain(guide))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Echo {
    #[schemars(length(max = 8000))]
    text: String,
}

impl Tool for Echo {
    const NAME: &'static str = "echo";
    const ABOUT: &'static str = "Test the connection.";

    async fn run(self, _: &Call) -> Result<Reply> {
        Ok(Reply::plain(format!("echo: {} @ {}", self.text, now_ms())))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct DshStatus {}

impl Tool for DshStatus {
    const NAME: &'static str = "dsh_status";
    const ABOUT: &'static str = "Read the server's state and settings, and your own rights.";

    async fn run(self, call: &Call) -> Result<Reply> {
        Ok(call.status().into())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListTools {}

impl Tool for ListTools {
    const NAME: &'static str = "dsh_list_tools";
    const ABOUT: &'static str = "List the tools registered in dsh for every session.";

    async fn run(self, call: &Call) -> Result<Reply> {
        let tools = call.host_tools().await?;
        let tools: Vec<_> = tools
            .iter()
            .map(|tool| json!({"name": tool.name, "description": text::head(&tool.description, 300)}))
            .collect();
        let note = "An agent preset adds tools of its own, such as bash, read and edit.";
        Ok(json!({"source": "global-registry", "note": note, "tools": tools}).into())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ModelList {
    provider: Option<String>,
}

impl Tool for ModelList {
    const NAME: &'static str = "model_list";
    const ABOUT: &'static str =
        "List the providers, models and agent presets that session_create takes.";
    const TOOLSET: Toolset = Toolset::Core;

    async fn run(self, call: &Call) -> Result<Reply> {
        let (models, presets, config) =
            (call.models().await?, call.presets().await?, call.config());
        let provider_row = |provider: &Provider| {
            let rows = provider.models.iter().map(|model| {
                json!({
                    "id": model.id,
                    "name": model.name,
                    "allowed": call.allows_model(&provider.id, &model.id),
                    "reasoningEfforts": Some(&model.reasoning.efforts).filter(|efforts| !efforts.is_empty()),
                    "defaultReasoningEffort": model.reasoning.default_effort,
                })
            });
            json!({"id": provider.id, "name": provider.name, "models": rows.collect::<Vec<_>>()})
        };
        let wanted = models.groups.iter().filter(|provider| {
            self.provider
                .as_ref()
                .is_none_or(|id| id.trim() == provider.id)
        });
        let providers: Vec<_> = wanted.map(provider_row).collect();
        if let Some(unknown) = self.provider.filter(|_| providers.is_empty()) {
            return Err(Error::unknown(
                "provider",
                &unknown,
                models.groups.iter().map(|provider| &provider.id),
            ));
        }
        Ok(json!({
            "source": "sessionController",
            "default": models.default,
            "routableProviders": models.routable_providers,
            "providers": providers,
            "failures": Some(&models.failures).filter(|failures| !failures.is_empty()),
            "config": {"allowedModels": config.allowed_models, "allowedModelsEnabled": config.model_allowlist().is_some()},
            "presets": presets.ids().collect::<Vec<_>>(),
        })
        .into())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct PermissionList {}

impl Tool for PermissionList {
    const NAME: &'static str = "permission_list";
    const ABOUT: &'static str = "List the permission presets (sandboxes) that a session can have.";
    const TOOLSET: Toolset = Toolset::Core;

    async fn run(self, call: &Call) -> Result<Reply> {
        let permissions = call.permissions().await?;
        Ok(json!({
            "options": permissions.options,
            "defaultOptions": permissions.default_options,
            "defaultPreset": permissions.default_preset,
            "rights": call.rights(),
            "note": "A session's permission and folder must lie within your rights. Empty roots means anywhere.",
        })
        .into())
    }
}
