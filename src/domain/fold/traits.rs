//! What a session is set to. The index keeps this for every session, and the fold for those in use.

use crate::domain::event::{Kind, Model};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Traits {
    pub title: Option<String>,
    pub preset: Option<String>,
    /// The name of the permission preset. Rights are judged by `sandbox`, never by this.
    pub permission: Option<String>,
    pub sandbox: Option<String>,
    pub approval_policy: Option<String>,
    pub selected_model: Option<Model>,
    pub used_model: Option<Model>,
}

impl Traits {
    /// Returns whether the event changed a trait that lists show.
    pub fn apply(&mut self, kind: &Kind) -> bool {
        match kind {
            Kind::Title(title) => self.title = Some(title.clone()),
            Kind::Preset(preset) => self.preset = Some(preset.clone()),
            Kind::Permission(preset) => self.permission = Some(preset.clone()),
            Kind::Sandbox(mode) => self.sandbox = Some(mode.clone()),
            Kind::ApprovalPolicy(policy) => self.approval_policy = Some(policy.clone()),
            Kind::ModelSelected(model) => self.selected_model = Some(model.clone()),
            Kind::ModelUsed(model) => return self.used_model.replace(model.clone()).is_none(),
            _ => return false,
        }
        true
    }

    /// The model of the next turn, unless that is dsh's default.
    pub fn model(&self) -> Option<&Model> {
        match (&self.selected_model, &self.used_model) {
            // dsh has filled in the effort that the choice left open.
            (Some(chosen), Some(used))
                if *chosen
                    == Model {
                        reasoning_effort: None,
                        ..used.clone()
                    } =>
            {
                Some(used)
            }
            (chosen, used) => chosen.as_ref().or(used.as_ref()),
        }
    }
}
