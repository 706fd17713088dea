//! Calls that make a session, or change what it is set to.

use super::{Deadline, Host};
use crate::base::Id;
use crate::base::error::{Code, Result};
use crate::domain::event::Model;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::path::Path;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Made {
    session_id: Id,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SlashCommand {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// What its argument is, in dsh's own form.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Value>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandRun {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command_id: Option<String>,
    pub result: CommandResult,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CommandResult {
    pub kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(flatten)]
    pub rest: serde_json::Map<String, Value>,
}

impl CommandRun {
    const SUCCESS: &str = "success";

    pub fn succeeded(text: String) -> Self {
        let result = CommandResult {
            kind: Self::SUCCESS.into(),
            text: Some(text),
            rest: Default::default(),
        };
        Self {
            command_id: None,
            result,
        }
    }

    pub fn is_success(&self) -> bool {
        self.result.kind == Self::SUCCESS
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum ApprovalPolicy {
    Ask,
    Never,
}

/// No change here is durable before [`Host::flush`].
impl Host {
    /// Only a session that is created `in_workspace` shows under its folder in dsh's sidebar.
    pub async fn create_session(
        &self,
        id: &Id,
        cwd: &Path,
        preset: &str,
        in_workspace: bool,
    ) -> Result<()> {
        let workspace: Option<String> = match in_workspace {
            true => self.call("workspace.ensure", json!({"path": cwd})).await?,
            false => None,
        };
        let request = match workspace {
            Some(place) => json!({"sessionId": id, "agentPreset": preset, "workspaceId": place}),
            None => json!({"sessionId": id, "agentPreset": preset, "cwd": cwd}),
        };
        let Made { session_id } = self.request("session/create", request).await?;
        self.forget(super::catalog::Topic::Workspaces);
        if session_id != *id {
            let fault = format!("dsh created {session_id} when asked for {id}");
            return Err(Code::HostError.error(fault));
        }
        Ok(())
    }

    /// dsh picks a fork's id, so the shim remembers it by `key`, and a repeat gives the same fork.
    pub async fn fork_session(&self, source: &str, at_seq: Option<u64>, key: &str) -> Result<Id> {
        let params = json!({"sessionId": source, "atSeq": at_seq, "key": key});
        let Made { session_id } = self.call("session.fork", params).await?;
        Ok(session_id)
    }

    /// Leaves the user's default model alone, which dsh's own endpoint would not.
    pub async fn select_model(&self, session: &str, model: &Model) -> Result<()> {
        let params = json!({"sessionId": session, "model": model});
        self.tell("model.select", params).await
    }

    pub async fn set_permission(&self, session: &str, preset: &str) -> Result<()> {
        let line = format!("/permission {preset}");
        let ran = self.execute(Deadline::Usual, session, &line).await?;
        if ran.is_success() {
            return Ok(());
        }
        let said = ran.result.text.unwrap_or_default();
        Err(Code::HostError.error(format!("dsh did not change the permission: {said}")))
    }

    pub async fn set_approval_policy(&self, session: &str, policy: ApprovalPolicy) -> Result<()> {
        let params = json!({"sessionId": session, "policy": policy});
        self.tell("approval.policy", params).await
    }

    /// Returns the title as dsh took it.
    pub async fn rename(&self, session: &str, title: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Renamed {
            title: String,
        }
        let request = json!({"sessionId": session, "title": title});
        let Renamed { title } = self.request("session/rename", request).await?;
        Ok(title)
    }

    pub async fn set_archived(&self, session: &str, archived: bool, stop: bool) -> Result<()> {
        let params = json!({"sessionId": session, "archived": archived, "stopActivity": stop});
        self.tell("workspace.archive", params).await
    }

    /// dsh has to wake a session to list its commands.
    pub async fn slash_commands(&self, session: &str) -> Result<Vec<SlashCommand>> {
        let args = json!({"agentId": session});
        self.invoke(Deadline::Usual, "commands/list", args).await
    }

    /// Dropping the future aborts the command in dsh.
    pub async fn run_slash_command(&self, session: &str, line: &str) -> Result<CommandRun> {
        self.execute(Deadline::Long, session, line).await
    }

    async fn execute(&self, deadline: Deadline, session: &str, line: &str) -> Result<CommandRun> {
        let args = json!({"agentId": session, "line": line, "submittedAttachments": []});
        self.invoke(deadline, "commands/execute", args).await
    }

    /// Writes the session's log, which dsh otherwise does up to 200 ms late.
    pub async fn flush(&self, session: &str) -> Result<()> {
        let params = json!({"sessionId": session});
        self.tell("session.flush", params).await
    }
}
