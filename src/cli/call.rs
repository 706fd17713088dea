//! `rice call`.

use super::progress::Progress;
use super::{exit, show, show_json};
use crate::base::error::Code;
use crate::base::home::Home;
use crate::base::{json, text};
use crate::domain::config::Toolset;
use crate::local::Link;
use crate::tools::{self, reply::Content};
use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use std::io::IsTerminal;
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 done, 1 the tool failed, 2 wrong usage, 5 rice is not running.\n\n\
    Example: rice call session_submit '{\"sessionId\": \"session-...\", \"task\": \"Run the tests\"}'"
)]
pub struct Options {
    /// The tool. Leave it out to list the tools
    tool: Option<String>,
    /// Its arguments as a JSON object, or - to read them from standard input
    #[arg(value_name = "JSON", default_value = "{}")]
    args: String,
    /// Print compact JSON on a terminal too
    #[arg(long)]
    json: bool,
    /// The caller's name
    #[arg(long, default_value = "local")]
    name: String,
}

/// A plain reply, for those who asked for JSON.
#[derive(Serialize)]
struct Plain {
    text: String,
}

pub async fn run(home: Home, options: Options) -> Result<ExitCode> {
    let Some(tool) = options.tool else {
        for tool in tools::all(Toolset::Full) {
            say!("{:<24}{}", tool.name, tool.about);
        }
        return Ok(ExitCode::SUCCESS);
    };
    let tool = tools::find(&tool)?.name;
    let args = if options.args == "-" {
        std::io::read_to_string(std::io::stdin())?
    } else {
        options.args
    };
    let args = match json::parse(args, "the arguments are not one JSON object") {
        Err(error) if error.code == Code::InvalidArgument => {
            let hint = r#"Quote them for your shell, as in '{"text": "hi"}', or give - and send them on standard input."#;
            return Err(error.hint(hint).into());
        }
        parsed => parsed,
    };
    let link = Link::new(home, &options.name, "rice call")?;
    let outcome = async {
        let _progress = Progress::start(tool);
        link.named_tool(tool, args?).await
    };
    let (code, reply) = match outcome.await {
        Ok(reply) => (u8::from(reply.is_error), reply),
        Err(error) => (exit::of_call(&error), Content::from(error)),
    };
    match (reply.plain, options.json) {
        (true, true) => show_json(&text::json(&Plain { text: reply.text })),
        (true, false) => show(&reply.text),
        (false, false) if std::io::stdout().is_terminal() => {
            show_json(&format!("{:#}", reply.read::<Value>()?))
        }
        (false, _) => show_json(&reply.text),
    }
    Ok(code.into())
}
