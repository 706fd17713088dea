//! `session_command`: dsh's slash commands.

use super::reply::Content;
use super::{Effect, Tool};
use crate::base::error::{Code, Result};
use crate::host::sessions::{CommandRun, SlashCommand};
use crate::service::Call;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum CommandAction {
    List,
    Run,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Command {
    /// Default in dsh: yours
    session_id: Option<String>,
    action: CommandAction,
    /// For run
    name: Option<String>,
    args: Option<String>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Commanded {
    Listed {
        session_id: String,
        total: usize,
        commands: Vec<SlashCommand>,
    },
    Ran {
        session_id: String,
        line: String,
        ok: bool,
        #[serde(flatten)]
        ran: CommandRun,
        error: Option<String>,
        code: Option<Code>,
    },
}

impl Tool for Command {
    const NAME: &'static str = "session_command";
    const ABOUT: &'static str = "List or run slash commands, such as compact, plan or goal.";
    const EFFECT: Effect = Effect::Writes;

    type Output = Commanded;

    async fn run(self, call: &Call) -> Result<Commanded> {
        let session = call.session_or_own(self.session_id)?;
        if self.action == CommandAction::List {
            let commands = call.commands(&session).await?;
            return Ok(Commanded::Listed {
                session_id: session,
                total: commands.len(),
                commands,
            });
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
        let ok = ran.is_success();
        let cause = ran.result.text.as_deref().unwrap_or("the command failed");
        Ok(Commanded::Ran {
            session_id: session,
            line: format!("/{}", line.trim()),
            ok,
            error: (!ok).then(|| cause.to_owned()),
            code: (!ok).then_some(Code::HostError),
            ran,
        })
    }

    fn write(output: Commanded) -> Content {
        Content {
            is_error: matches!(output, Commanded::Ran { ok: false, .. }),
            ..Content::json(&output)
        }
    }
}
