//! What dsh has on offer: its tools, models and permissions.

use super::Tool;
use super::paging::listed;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::domain::config::Toolset;
use crate::domain::event::Model;
use crate::domain::policy::Rights;
use crate::host::catalog::{Effort, HostTool, PermissionOption, Provider};
use crate::service::Call;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

#[derive(Deserialize, JsonSchema)]
pub struct ListTools {}

#[derive(Serialize)]
pub struct HostTools {
    note: &'static str,
    tools: Vec<HostTool>,
}

impl Tool for ListTools {
    const NAME: &'static str = "dsh_list_tools";
    const ABOUT: &'static str = "List the tools that every dsh session has.";

    type Output = HostTools;

    async fn run(self, call: &Call) -> Result<HostTools> {
        let tools = call.host_tools().await?;
        let tools: Vec<_> = tools
            .iter()
            .map(|tool| HostTool {
                name: tool.name.clone(),
                description: text::head(&tool.description, 300).to_owned(),
            })
            .collect();
        let note = "An agent preset adds tools of its own, such as bash, read and edit.";
        Ok(HostTools { note, tools })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ModelList {
    pub provider: Option<String>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Models {
    default: Model,
    routable_providers: Vec<String>,
    pub providers: Vec<ProviderRow>,
    failures: Option<Vec<Value>>,
    config: Allowlist,
    presets: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "Provider"))]
pub struct ProviderRow {
    pub id: String,
    name: String,
    pub models: Vec<ModelRow>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "Model", optional_fields))]
pub struct ModelRow {
    pub id: String,
    name: String,
    pub allowed: bool,
    reasoning_efforts: Option<Vec<Effort>>,
    default_reasoning_effort: Option<String>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Allowlist {
    allowed_models: Vec<String>,
    allowed_models_enabled: bool,
}

impl Tool for ModelList {
    const NAME: &'static str = "model_list";
    const ABOUT: &'static str = "List providers, models and agent presets for session_create.";
    const TOOLSET: Toolset = Toolset::Core;

    type Output = Models;

    async fn run(self, call: &Call) -> Result<Models> {
        let models = call.models().await?;
        let presets = call.presets().await?;
        let config = call.config();
        let provider_row = |provider: &Provider| {
            let rows = provider.models.iter().map(|model| ModelRow {
                id: model.id.clone(),
                name: model.name.clone(),
                allowed: call.allows_model(&provider.id, &model.id),
                reasoning_efforts: listed(model.reasoning.efforts.clone()),
                default_reasoning_effort: model.reasoning.default_effort.clone(),
            });
            ProviderRow {
                id: provider.id.clone(),
                name: provider.name.clone(),
                models: rows.collect(),
            }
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
        Ok(Models {
            default: models.default.clone(),
            routable_providers: models.routable_providers.clone(),
            providers,
            failures: listed(models.failures.clone()),
            config: Allowlist {
                allowed_models: config.allowed_models.clone(),
                allowed_models_enabled: config.model_allowlist().is_some(),
            },
            presets: presets.ids().map(Into::into).collect(),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct PermissionList {}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Permissions {
    options: Vec<PermissionOption>,
    default_options: Vec<PermissionOption>,
    default_preset: Option<String>,
    rights: Rights,
    note: &'static str,
}

impl Tool for PermissionList {
    const NAME: &'static str = "permission_list";
    const ABOUT: &'static str = "List the permission presets: a session's sandboxes.";
    const TOOLSET: Toolset = Toolset::Core;

    type Output = Permissions;

    async fn run(self, call: &Call) -> Result<Permissions> {
        let permissions = call.permissions().await?;
        Ok(Permissions {
            options: permissions.options.clone(),
            default_options: permissions.default_options.clone(),
            default_preset: permissions.default_preset.clone(),
            rights: call.rights().clone(),
            note: "A session's permission and folder must lie within your rights. Empty roots means anywhere.",
        })
    }
}
