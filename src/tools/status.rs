//! Whether the server can be reached, and how it is doing.

use super::Tool;
use super::reply::Content;
use crate::base::error::Result;
use crate::base::now_ms;
use crate::service::Call;
use crate::service::status::Status;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
pub struct Echo {
    #[schemars(length(max = 8000))]
    text: String,
}

impl Tool for Echo {
    const NAME: &'static str = "echo";
    const ABOUT: &'static str = "Test the connection.";

    type Output = String;

    async fn run(self, _: &Call) -> Result<String> {
        Ok(format!("echo: {} @ {}", self.text, now_ms()))
    }

    fn write(text: String) -> Content {
        Content::plain(text)
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DshStatus {}

impl Tool for DshStatus {
    const NAME: &'static str = "dsh_status";
    const ABOUT: &'static str = "Read the server's state and settings, and your rights.";

    type Output = Status;

    async fn run(self, call: &Call) -> Result<Status> {
        Ok(call.status())
    }
}
