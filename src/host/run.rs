//! Calls for a job that has a plan: its agent's own tool, and its check.

use super::{Deadline, Host};
use crate::base::error::Result;
use crate::base::limits;
use crate::domain::fold::work::REPORT_TOOL;
use crate::domain::job::{CheckRun, Spec};
use serde_json::json;

impl Host {
    /// Gives the session's agent the tool for its report, whose calls the fold reads from the log.
    /// With `narrow`, it keeps only the `jobs` toolset of rice's other tools.
    pub async fn equip(&self, session: &str, narrow: bool) -> Result<()> {
        let output = "JSON text that fits the schema in the task";
        let give_up = "Why the task cannot be done";
        let tool = json!({
            "name": REPORT_TOOL,
            "description": "Hand in the output that the task asks for, or give up with a reason. \
                Then end with a short message.",
            "parameters": {"type": "object", "properties": {
                "output": {"type": "string", "description": output},
                "giveUp": {"type": "string", "description": give_up},
            }},
        });
        let params = json!({"sessionId": session, "tool": tool, "narrow": narrow});
        self.tell("agent.equip", params).await
    }

    /// Runs a command in the job's session's sandbox. It resolves when no process of it is left.
    pub async fn run_check(&self, job: &Spec, command: &str) -> Result<CheckRun> {
        let params = json!({
            "sessionId": job.session,
            "requestId": job.id,
            "command": command,
            "timeoutMs": limits::CHECK_MS,
        });
        self.send(Deadline::None, "check.run", params).await
    }

    /// Kills a job's check, which then resolves.
    pub fn stop_check(&self, job: &str) {
        self.peer.notify("check.stop", &json!({"requestId": job}));
    }
}
