//! What dsh offers: models, presets, workspaces, tools and endpoints. Each is fetched when first wanted and kept
//! until the shim says that it has changed.

use super::{Deadline, Host};
use crate::base::Id;
use crate::base::error::{Code, Error, Result};
use crate::domain::event::Model;
use crate::domain::policy::Sandbox;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;
use tokio::sync::OnceCell;
use tokio::time::Instant;

/// dsh does not announce every change, such as a provider's new model, so nothing is believed for longer than this.
const MAX_AGE: Duration = Duration::from_secs(60);

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Models {
    pub default: Model,
    pub routable_providers: Vec<String>,
    pub groups: Vec<Provider>,
    #[serde(default)]
    pub failures: Vec<Value>,
}

#[derive(Debug, Deserialize)]
pub struct Provider {
    pub id: String,
    pub name: String,
    pub models: Vec<ModelEntry>,
}

#[derive(Debug, Deserialize)]
pub struct ModelEntry {
    pub id: String,
    pub name: String,
    #[serde(default)]
    pub reasoning: Reasoning,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reasoning {
    pub efforts: Vec<Effort>,
    pub default_effort: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Effort {
    pub id: String,
    pub name: String,
}

impl Models {
    fn check(&self, wanted: &Model) -> Result<()> {
        let providers = self.groups.iter().map(|provider| &provider.id);
        let provider = self
            .groups
            .iter()
            .find(|provider| provider.id == wanted.provider);
        let models = &provider
            .ok_or_else(|| Error::unknown("provider", &wanted.provider, providers))?
            .models;
        let model = models.iter().find(|model| model.id == wanted.model);
        let model = model.ok_or_else(|| {
            Error::unknown("model", &wanted.model, models.iter().map(|model| &model.id))
        })?;
        let efforts = || model.reasoning.efforts.iter().map(|effort| &effort.id);
        match &wanted.reasoning_effort {
            Some(effort) if !efforts().any(|id| id == effort) => {
                Err(Error::unknown("reasoningEffort", effort, efforts()))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Debug, Deserialize)]
pub struct Presets {
    pub presets: Vec<Value>,
}

impl Presets {
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.presets
            .iter()
            .filter_map(|preset| preset["id"].as_str())
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Permissions {
    pub options: Vec<PermissionOption>,
    #[serde(default)]
    pub default_options: Vec<PermissionOption>,
    pub default_preset: Option<String>,
    /// The sandbox mode of each preset.
    #[serde(default)]
    modes: HashMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PermissionOption {
    pub value: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

impl Permissions {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.options.iter().map(|option| option.value.as_str())
    }

    pub fn sandbox(&self, preset: &str) -> Option<Sandbox> {
        Sandbox::named(self.modes.get(preset)?)
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Workspace {
    pub id: String,
    pub path: PathBuf,
    pub session_ids: Vec<Id>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostTool {
    pub name: String,
    #[serde(default)]
    pub description: String,
}

#[derive(Debug, Deserialize)]
pub struct Endpoint {
    pub endpoint: String,
    pub service: String,
    #[serde(default)]
    pub description: String,
    pub stream: bool,
    pub parameters: Vec<Parameter>,
    pub result: Option<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameter {
    pub wire: String,
    pub required: bool,
    pub source: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lookup: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub json_schema: Option<Value>,
}

/// One value, fetched once however many ask at the same time.
struct Kept<T>(RefCell<(Instant, Rc<OnceCell<Rc<T>>>)>);

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self(RefCell::new((Instant::now(), Rc::default())))
    }
}

impl<T> Kept<T> {
    fn forget(&self) {
        self.0.replace((Instant::now(), Rc::default()));
    }

    async fn get(&self, fetch: impl AsyncFnOnce() -> Result<T>) -> Result<Rc<T>> {
        if self.0.borrow().0.elapsed() > MAX_AGE {
            self.forget();
        }
        let cell = self.0.borrow().1.clone();
        cell.get_or_try_init(|| Box::pin(async { fetch().await.map(Rc::new) }))
            .await
            .cloned()
    }
}

#[derive(Default)]
pub(super) struct Catalog {
    models: Kept<Models>,
    presets: Kept<Presets>,
    permissions: Kept<Permissions>,
    workspaces: Kept<Vec<Workspace>>,
    tools: Kept<Vec<HostTool>>,
    endpoints: Kept<Vec<Endpoint>>,
}

/// What the shim says has changed.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    Workspaces,
    Tools,
    Settings,
}

impl Host {
    pub fn forget(&self, topic: Topic) {
        let catalog = &self.catalog;
        match topic {
            Topic::Workspaces => catalog.workspaces.forget(),
            Topic::Tools => catalog.tools.forget(),
            Topic::Settings => {
                catalog.models.forget();
                catalog.presets.forget();
                catalog.permissions.forget();
                catalog.endpoints.forget();
            }
        }
    }

    pub async fn models(&self) -> Result<Rc<Models>> {
        let fetch = || self.invoke(Deadline::Usual, "session/modelCatalog", json!({}));
        self.catalog.models.get(fetch).await
    }

    pub async fn presets(&self) -> Result<Rc<Presets>> {
        let fetch = || self.invoke(Deadline::Usual, "agentPresets/list", json!({}));
        self.catalog.presets.get(fetch).await
    }

    pub async fn permissions(&self) -> Result<Rc<Permissions>> {
        let fetch = || self.call("permissions.list", json!({}));
        self.catalog.permissions.get(fetch).await
    }

    pub async fn workspaces(&self) -> Result<Rc<Vec<Workspace>>> {
        let fetch = || self.call("workspace.list", json!({}));
        self.catalog.workspaces.get(fetch).await
    }

    pub async fn tools(&self) -> Result<Rc<Vec<HostTool>>> {
        let fetch = || self.call("tools.list", json!({}));
        self.catalog.tools.get(fetch).await
    }

    pub async fn endpoints(&self) -> Result<Rc<Vec<Endpoint>>> {
        let fetch = || self.call("endpoints", json!({}));
        self.catalog.endpoints.get(fetch).await
    }

    /// Refuses only on a fresh look: what is missing from our copy may have just been added.
    async fn confirm<T>(&self, check: impl AsyncFn() -> Result<T>) -> Result<T> {
        match check().await {
            Err(error) if error.code == Code::InvalidArgument => self.forget(Topic::Settings),
            outcome => return outcome,
        }
        check().await
    }

    pub async fn check_model(&self, model: &Model) -> Result<()> {
        self.confirm(async || self.models().await?.check(model))
            .await
    }

    pub async fn check_preset(&self, preset: &str) -> Result<()> {
        self.confirm(async || {
            let presets = self.presets().await?;
            if !presets.ids().any(|id| id == preset) {
                return Err(Error::unknown("preset", preset, presets.ids()));
            }
            Ok(())
        })
        .await
    }

    /// The sandbox mode of a permission preset, if dsh tells it.
    pub async fn check_permission(&self, preset: &str) -> Result<Option<Sandbox>> {
        self.confirm(async || {
            let permissions = self.permissions().await?;
            if !permissions.names().any(|name| name == preset) {
                return Err(Error::unknown(
                    "permission preset",
                    preset,
                    permissions.names(),
                ));
            }
            Ok(permissions.sandbox(preset))
        })
        .await
    }
}
