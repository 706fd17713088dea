//! The arguments that a caller may leave out, and whose default depends on its client.

use super::Tool;
use super::jobs::Prompt;
use super::poll::Poll;
use super::run::Run;
use crate::base::schema::is_absent;
use crate::domain::config::Config;
use serde_json::{Map, Value};

pub type Arguments = Map<String, Value>;

fn has(args: &Arguments, key: &str) -> bool {
    args.get(key).is_some_and(|value| !is_absent(value))
}

pub fn lacks_folder(tool: &str, args: &Arguments) -> bool {
    tool == Run::NAME && !has(args, "cwd") && !has(args, "sessionId")
}

/// The argument that says how long this call waits for jobs, if it was left out.
pub fn wait_argument(tool: &str, args: &Arguments) -> Option<&'static str> {
    let key = match tool {
        Run::NAME => "waitMs",
        Poll::NAME if has(args, "requestIds") => "waitMs",
        Prompt::NAME => "timeoutMs",
        _ => return None,
    };
    (!has(args, key)).then_some(key)
}

/// Lets the call wait as long as its client does. A `defaultWaitMs` that the operator has changed holds for all.
pub fn lengthen_wait(tool: &str, args: &mut Arguments, patience_ms: Option<u64>, config: &Config) {
    if let Some(patience_ms) = patience_ms
        && let Some(key) = wait_argument(tool, args)
        && config.default_wait_ms == Config::default().default_wait_ms
    {
        args.insert(key.into(), patience_ms.max(config.default_wait_ms).into());
    }
}
