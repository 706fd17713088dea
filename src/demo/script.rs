//! What the scripted model says. Each line of the newest prompt that starts with `@` is a directive, and
//! `docs/testing.md` lists them. With none, it echoes the prompt; after a tool call, it repeats the result.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::time::Duration;
use tokio::sync::watch;

/// How the texts begin that dsh adds to a user's message.
const ADDED_BY_DSH: [&str; 9] = [
    "<system-reminder",
    "<available_skills",
    "Current runtime context",
    "Time sampled",
    "The approval policy changed",
    "The user switched",
    "Your parent agent id is",
    "[image omitted",
    "[model changed",
];

/// What the user's side has sent since the model last spoke.
#[derive(Default)]
pub struct Input {
    pub model: String,
    pub texts: Vec<String>,
    pub images: usize,
    /// In the whole conversation.
    pub messages: usize,
    results: Vec<String>,
    tools: Vec<Tool>,
    system: String,
}

#[derive(Deserialize)]
struct Tool {
    name: String,
}

impl Input {
    pub fn read(body: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Message<'a> {
            role: &'a str,
            #[serde(borrow)]
            content: &'a RawValue,
        }
        #[derive(Deserialize)]
        struct Body<'a> {
            model: String,
            #[serde(borrow)]
            messages: Vec<Message<'a>>,
            #[serde(default)]
            tools: Vec<Tool>,
            #[serde(default)]
            system: Value,
        }
        let Body {
            model,
            messages,
            tools,
            system,
        } = serde_json::from_slice(body)?;
        let mut input = Self {
            model,
            tools,
            messages: messages.len(),
            system: text_of(&system),
            ..Self::default()
        };
        let newest = messages
            .iter()
            .rposition(|message| message.role == "assistant")
            .map_or(0, |at| at + 1);
        for message in messages[newest..]
            .iter()
            .filter(|message| message.role == "user")
        {
            match serde_json::from_str(message.content.get())? {
                Value::Array(blocks) => blocks.iter().for_each(|block| input.take(block)),
                text => input.take(&json!({"type": "text", "text": text})),
            }
        }
        Ok(input)
    }

    fn take(&mut self, block: &Value) {
        let text = block["text"].as_str().unwrap_or_default();
        let is_added = ADDED_BY_DSH
            .iter()
            .any(|start| text.trim_start().starts_with(start))
            || (text.starts_with("Image ") && text.contains("sha256:"));
        match block["type"].as_str() {
            Some("text") if !is_added => self.texts.push(text.to_owned()),
            Some("image") => self.images += 1,
            Some("tool_result") => {
                let label = if block["is_error"] == true {
                    "tool-error"
                } else {
                    "tool-result"
                };
                self.results
                    .push(format!("{label}: {}", text_of(&block["content"])));
                self.images += block["content"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter(|part| part["type"] == "image")
                    .count();
            }
            _ => {}
        }
    }
}

fn text_of(content: &Value) -> String {
    let parts = content
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|part| part["text"].as_str());
    content
        .as_str()
        .into_iter()
        .chain(parts)
        .collect::<Vec<_>>()
        .join("\n")
}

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
    Call { name: String, arguments: String },
}

pub struct Script {
    pub blocks: Vec<Block>,
    /// The stream breaks off in its first block.
    pub cut: bool,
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

/// The reply, or the HTTP status to fail with.
pub async fn follow(input: &Input, gates: &Gates) -> Result<Script, u16> {
    let mut script = Script {
        blocks: Vec::new(),
        cut: false,
    };
    // A request for a title or a summary has no tools, and only quotes the directives in it.
    if input.tools.is_empty() {
        script.blocks.push(say("Scripted summary".into()));
        return Ok(script);
    }
    let prompt = input.texts.last().map_or("", String::as_str);
    // dsh quotes a goal in the turns that it starts for it.
    let goal = prompt
        .lines()
        .find_map(|line| serde_json::from_str::<String>(line.strip_prefix("Objective: ")?).ok());
    for line in goal
        .as_deref()
        .unwrap_or(prompt)
        .lines()
        .filter_map(|line| line.strip_prefix('@'))
    {
        let (verb, rest) = line.split_once(' ').unwrap_or((line, ""));
        let (first, second) = rest.split_once(' ').unwrap_or((rest, ""));
        let (count, ms) = (first.parse().unwrap_or(0), |text: &str| {
            Duration::from_millis(text.parse().unwrap_or(0))
        });
        let bash = json!({"description": "Run a scripted command", "command": rest});
        let block = match verb {
            "sleep" => {
                tokio::time::sleep(ms(first)).await;
                continue;
            }
            "gate" => {
                let _ = gates
                    .0
                    .subscribe()
                    .wait_for(|open| open.contains(first))
                    .await;
                continue;
            }
            "cut" => {
                script.cut = true;
                continue;
            }
            "fail" => return Err(first.parse().unwrap_or(500)),
            "echo" => say(rest.to_owned()),
            "kb" => Block::Text {
                parts: (0..count).map(|line| format!("{line:x<1023}\n")).collect(),
                pause: Duration::ZERO,
            },
            "drip" => Block::Text {
                parts: (0..count).map(|part| format!("{part} ")).collect(),
                pause: ms(second),
            },
            "images" => say(format!("images: {}", input.images)),
            "tools" => say(format!(
                "tools: {}",
                input
                    .tools
                    .iter()
                    .map(|tool| &*tool.name)
                    .collect::<Vec<_>>()
                    .join(",")
            )),
            "system" => say(input.system.clone()),
            "bash" => call("bash", bash),
            "approve" => {
                let wider = json!({"sandbox_permissions": "danger-full-access", "justification": "The script asks for wider access."});
                call("bash", crate::tools::reply::merge(bash, wider))
            }
            "ask" => call(
                "ask_user_question",
                json!({"questions": [{"id": "q1", "question": rest, "options": [{"label": "A"}, {"label": "B"}]}]}),
            ),
            "tool" => Block::Call {
                name: first.to_owned(),
                arguments: if second.is_empty() { "{}" } else { second }.to_owned(),
            },
            "delegate" => {
                let session = json!({"cwd": rest, "provider": "deepseek-official", "model": input.model, "preset": "standard", "task": prompt});
                call("rice_session_create", session)
            }
            _ => say(format!("unknown directive @{verb}")),
        };
        script.blocks.push(block);
    }
    if script.blocks.is_empty() {
        let echo = (!input.texts.is_empty() || input.results.is_empty())
            .then(|| format!("echo: {prompt}"));
        script.blocks.push(say(input
            .results
            .iter()
            .cloned()
            .chain(echo)
            .collect::<Vec<_>>()
            .join("\n")));
    }
    Ok(script)
}
