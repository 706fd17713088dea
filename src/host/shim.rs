//! Calls that concern the shim itself: rice's settings, its native tools and its approvals.

use super::Host;
use crate::base::Id;
use crate::base::error::Result;
use crate::base::rpc::Responder;
use crate::domain::approval::{Outcome, Question};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// A tool of rice's, as the shim registers it in dsh.
#[derive(Debug, Serialize)]
pub struct NativeTool {
    pub name: String,
    /// Its name in rice's catalogue.
    pub tool: &'static str,
    /// Whether the agent of a `job_run` is offered it.
    pub jobs: bool,
    pub description: String,
    pub parameters: Value,
}

/// What the shim needs to relay the panel. It goes over the pipe and nowhere else.
#[derive(Serialize)]
pub struct OperatorAccess<'a> {
    pub port: u16,
    pub secret: &'a str,
}

/// An approval or a question that dsh has raised.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Interaction {
    /// The shim's name for it.
    pub key: u64,
    pub session_id: Id,
    /// dsh's UI already shows it, because it began while rice was down.
    pub shown: bool,
    #[serde(default)]
    pub tool_name: String,
    pub call_id: Option<String>,
    pub reason: Option<String>,
    pub questions: Option<Vec<Question>>,
}

/// Answers an interaction. With no answer, the shim denies what rice held, and leaves the rest to
/// dsh's UI.
pub fn answer_interaction(responder: Responder, outcome: &Outcome, reason: Option<&str>) {
    match outcome {
        Outcome::Allowed => responder.reply(&json!({"value": "allowed-once"})),
        Outcome::Answered(answers) => responder.reply(&json!({"value": {"answers": answers}})),
        Outcome::Rejected => responder.reply(&json!({"deny": "rejected", "reason": reason})),
        Outcome::TimedOut => responder.reply(&json!({"deny": "unavailable"})),
        Outcome::Withdrawn | Outcome::Failed => {}
    }
}

impl Host {
    pub fn announce_ready(&self, access: &OperatorAccess) {
        self.peer.notify("ready", access);
    }

    pub fn set_native_tools(&self, tools: &[NativeTool]) {
        self.peer.notify("tools.set", &tools);
    }

    /// Says whether dsh's UI shows an interaction, and whether rice holds it.
    pub fn route_interaction(&self, key: u64, show: bool, held: bool) {
        let params = json!({"key": key, "show": show, "held": held});
        self.peer.notify("interaction.route", &params);
    }

    /// Writes settings into the profile. A null value takes its key out.
    pub async fn save_settings(&self, values: &Map<String, Value>) -> Result<()> {
        self.tell("config.set", json!({"values": values})).await
    }
}
