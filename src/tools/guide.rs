//! What a calling agent is told about rice.

use super::reply::Content;
use super::{NATIVE_PREFIX, Tool};
use crate::base::error::Result;
use crate::service::Call;
use schemars::JsonSchema;
use serde::Deserialize;

/// What an MCP client is told when it connects.
pub const INSTRUCTIONS: &str = "Hand coding jobs to DeepSeek Harness (dsh), an agent that edits files and runs commands \
    on this server's machine. Call job_run with a task, a verify command such as the project's tests, and a requestId of \
    your own. dsh sees none of your conversation, so put the goal, the files and the constraints into the task. It works \
    in a private copy; only work that passes lands, and job_undo takes it out again. Go by ok, not by the agent's words. \
    While a result is pending, wait with session_poll {requestIds}. Answer pendingApprovals with approval_answer and \
    pendingQuestions with question_answer: silence denies. Follow up with job_run {sessionId, task}. Jobs go on when you \
    leave, many can run at once, and a retry with the same requestId never runs twice.";

const GUIDE: &str = include_str!("guide.md");

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(ascii_case_insensitive)]
pub enum Section {
    All,
    Concepts,
    Workflows,
    Errors,
    Results,
    Limits,
}

#[derive(Deserialize, JsonSchema)]
pub struct GetStarted {
    pub section: Option<Section>,
}

impl Tool for GetStarted {
    const NAME: &'static str = "dsh_get_started";
    const ABOUT: &'static str = "A short guide to delegating to dsh.";

    type Output = String;

    async fn run(self, call: &Call) -> Result<String> {
        let heading = format!("{}\n", self.section.unwrap_or(Section::All));
        let section = GUIDE
            .split("## ")
            .find(|section| section.starts_with(&heading));
        let mut guide = section.map_or(GUIDE.to_owned(), |section| format!("## {section}"));
        if call.is_native() {
            guide += &format!(
                "\nInside dsh, each of these tools is named with the prefix `{NATIVE_PREFIX}`.\n"
            );
        }
        Ok(guide)
    }

    fn write(text: String) -> Content {
        Content::plain(text)
    }
}
