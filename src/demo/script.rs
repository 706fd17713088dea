//! What the scripted model says. Each line of a prompt that starts with `@` is a directive, and `docs/testing.md`
//! lists them. With none due, it echoes the prompt; after a tool call, it repeats the result.

use super::input::Input;
use super::steps;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::time::Duration;
use tokio::sync::watch;

/// Lets a test hold a turn for exactly as long as it needs.
#[derive(Default)]
pub struct Gates(watch::Sender<HashSet<String>>);

impl Gates {
    pub fn open(&self, name: &str) {
        self.0.send_if_modified(|open| open.insert(name.to_owned()));
    }
}

pub enum Block {
    Text { parts: Vec<String>, pause: Duration },
    Reasoning(String),
    Call { name: String, arguments: String },
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub input_tokens: usize,
    pub output_tokens: usize,
    pub cache_read_tokens: usize,
    pub cache_write_tokens: usize,
}

#[derive(PartialEq)]
pub enum Ending {
    Whole,
    MaxTokens,
    /// The stream breaks off in its first block.
    Cut,
}

pub struct Reply {
    pub blocks: Vec<Block>,
    pub ending: Ending,
    pub usage: Usage,
}

fn say(text: String) -> Block {
    Block::Text {
        parts: vec![text],
        pause: Duration::ZERO,
    }
}

fn call(name: &str, arguments: Value) -> Block {
    Block::Call {
        name: name.to_owned(),
        arguments: arguments.to_string(),
    }
}

fn bash(command: &str, mut arguments: Value) -> Block {
    arguments["description"] = "Run a scripted command".into();
    arguments["command"] = command.into();
    call("bash", arguments)
}

/// Updates the goal that a tool's result last showed.
fn update_goal(input: &Input, mut arguments: Value) -> Block {
    let mut results = input.exchanges().flat_map(|exchange| &exchange.results);
    let shown = |result: &str| {
        let value: Value = serde_json::from_str(result.strip_prefix("tool-result: ")?).ok()?;
        value.get("goal").cloned()
    };
    let goal = results
        .rfind(|result| shown(result).is_some())
        .and_then(|result| shown(result))
        .unwrap_or_default();
    arguments["goal_id"] = goal["id"].clone();
    arguments["revision"] = goal["revision"].clone();
    call("update_goal", arguments)
}

fn millis(text: &str) -> Duration {
    Duration::from_millis(text.parse().unwrap_or(0))
}

/// The block of a directive that says or calls something.
fn block(input: &Input, verb: &str, rest: &str) -> Block {
    let (first, second) = rest.split_once(' ').unwrap_or((rest, ""));
    let count: usize = first.parse().unwrap_or(0);
    match verb {
        "echo" => say(rest.to_owned()),
        "think" => Block::Reasoning(rest.to_owned()),
        "kb" => Block::Text {
            parts: (0..count).map(|line| format!("{line:x<1023}\n")).collect(),
            pause: Duration::ZERO,
        },
        "drip" => Block::Text {
            parts: (0..count).map(|part| format!("{part} ")).collect(),
            pause: millis(second),
        },
        "images" => say(format!("images: {}", input.newest.images)),
        "tools" => say(format!("tools: {}", input.tools.join(","))),
        "system" => say(input.system.clone()),
        "bash" => bash(rest, json!({})),
        "background" => bash(rest, json!({"run_in_background": true})),
        "slow" => bash(second, json!({"timeoutMs": count})),
        "approve" => bash(
            rest,
            json!({"sandbox_permissions": "danger-full-access", "justification": "The script asks for wider access."}),
        ),
        "ask" => call(
            "ask_user_question",
            json!({"questions": [{"id": "q1", "question": rest, "options": [{"label": "A"}, {"label": "B"}]}]}),
        ),
        "tool" => Block::Call {
            name: first.to_owned(),
            arguments: if second.is_empty() { "{}" } else { second }.to_owned(),
        },
        "goal-done" => update_goal(input, json!({"action": "complete"})),
        "goal-blocked" => update_goal(input, json!({"action": "blocked", "blocked_reason": rest})),
        "delegate" => {
            let session = json!({"cwd": rest, "provider": "deepseek-official", "model": input.model, "preset": "standard", "task": input.newest.prompt()});
            call("rice_session_create", session)
        }
        _ => say(format!("unknown directive @{verb}")),
    }
}

/// What the model says when no directive is due.
fn echo(input: &Input) -> Block {
    let mut lines = input.newest.results.clone();
    let prompt = input.newest.prompt();
    if prompt.is_some() || lines.is_empty() {
        lines.push(format!("echo: {}", prompt.unwrap_or_default()));
    }
    say(lines.join("\n"))
}

/// The reply, or the HTTP status to fail with.
pub async fn follow(input: &Input, gates: &Gates) -> Result<Reply, u16> {
    let mut reply = Reply {
        blocks: Vec::new(),
        ending: Ending::Whole,
        usage: Usage {
            input_tokens: 100,
            output_tokens: 10,
            cache_read_tokens: 20,
            cache_write_tokens: 0,
        },
    };
    // A request for a title has no tools. Like one for a summary, it only quotes the directives in it.
    let prompt = input.newest.prompt().unwrap_or_default();
    if input.tools.is_empty() || prompt.starts_with("You are now acting as a compaction engine") {
        reply.blocks.push(say("Scripted summary".into()));
        return Ok(reply);
    }
    for directive in steps::due(input.exchanges()) {
        let (verb, rest) = directive.split_once(' ').unwrap_or((&directive, ""));
        let argument = rest.split(' ').next().unwrap_or_default();
        match verb {
            "sleep" => tokio::time::sleep(millis(argument)).await,
            "gate" => {
                let mut open = gates.0.subscribe();
                let _ = open.wait_for(|open| open.contains(argument)).await;
            }
            "cut" => reply.ending = Ending::Cut,
            "max-tokens" => reply.ending = Ending::MaxTokens,
            "tokens" => reply.usage.input_tokens = argument.parse().unwrap_or(0),
            "cache" => reply.usage.cache_write_tokens = argument.parse().unwrap_or(0),
            "fail" => return Err(argument.parse().unwrap_or(500)),
            "again" => {}
            _ => reply.blocks.push(block(input, verb, rest)),
        }
    }
    if reply.blocks.is_empty() {
        reply.blocks.push(echo(input));
    }
    Ok(reply)
}
