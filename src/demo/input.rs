//! One request to the scripted model, read as the messages that the user's side sent between the model's replies.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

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

/// What the user's side sent between two replies of the model.
#[derive(Default)]
pub struct Exchange {
    pub texts: Vec<String>,
    pub results: Vec<String>,
    pub images: usize,
}

pub struct Input {
    pub model: String,
    pub earlier: Vec<Exchange>,
    /// What came since the model last spoke.
    pub newest: Exchange,
    /// In the whole conversation.
    pub messages: usize,
    pub tools: Vec<String>,
    pub system: String,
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

#[derive(Deserialize)]
struct Message<'a> {
    role: &'a str,
    #[serde(borrow)]
    content: &'a RawValue,
}

#[derive(Deserialize)]
struct Tool {
    name: String,
}

impl Input {
    pub fn read(body: &[u8]) -> serde_json::Result<Self> {
        let body: Body = serde_json::from_slice(body)?;
        let mut earlier = Vec::new();
        let mut newest = Exchange::default();
        for message in &body.messages {
            match message.role {
                "assistant" => earlier.push(std::mem::take(&mut newest)),
                "user" => match serde_json::from_str(message.content.get())? {
                    Value::Array(blocks) => blocks.iter().for_each(|block| newest.take(block)),
                    text => newest.take(&json!({"type": "text", "text": text})),
                },
                _ => {}
            }
        }
        Ok(Self {
            model: body.model,
            earlier,
            newest,
            messages: body.messages.len(),
            tools: body.tools.into_iter().map(|tool| tool.name).collect(),
            system: text_of(&body.system),
        })
    }

    /// Oldest first.
    pub fn exchanges(&self) -> impl DoubleEndedIterator<Item = &Exchange> {
        self.earlier.iter().chain([&self.newest])
    }
}

impl Exchange {
    /// The message that the model acts on.
    pub fn prompt(&self) -> Option<&str> {
        self.texts.last().map(String::as_str)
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
