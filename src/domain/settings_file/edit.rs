//! Changing one setting in a patch file's text, and as little else as can be.

use super::restrictions::meant;
use super::written::{entries, explain, indent_of, is_ours, without_bom};
use super::yaml::{self, Member, Node};
use crate::base::NAME;
use crate::base::error::{Code, Result};
use serde_json::{Value, json};

/// `text` with `key` set in the entry that counts, or with no `value`, unset. Wherever else rice's
/// entries have that key, misplaced or misspelt, it is taken out.
pub fn set(name: &str, text: &str, key: &str, value: Option<&Value>) -> Result<String> {
    let entries = entries(text).map_err(|fault| explain(name, text, fault))?;
    let counts = |entry: &Node| is_ours(entry) && entry.member("config").is_some();
    let edit = Edit {
        lines: without_bom(text).lines().collect(),
        target: entries.iter().rposition(counts),
        entries,
        key,
        value,
    };
    let wanted = edit.wanted();
    let means_wanted = |candidate: &String| {
        yaml::parse(candidate).is_ok_and(|root| root.is_some_and(|it| it.value() == json!(wanted)))
    };
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    // Each keeps less of the file's comments and layout than the one before, and works on more.
    let candidates = [
        edit.by_lines(),
        edit.by_entries(&wanted),
        edit.whole(&wanted),
    ];
    candidates
        .into_iter()
        .map(|lines| lines.join("\n").replace('\n', newline) + newline)
        .find(means_wanted)
        .ok_or_else(|| Code::InvalidArgument.error(format!("{key} cannot be written as YAML")))
}

struct Edit<'a> {
    lines: Vec<&'a str>,
    entries: Vec<Node>,
    /// The entry that dsh takes rice's `config` from.
    target: Option<usize>,
    key: &'a str,
    value: Option<&'a Value>,
}

/// The file's lines, each of which may be changed or taken out without moving the others.
struct Draft(Vec<Option<String>>);

impl Draft {
    fn replace(&mut self, first: usize, last: usize, text: Option<String>) {
        for line in self.0.iter_mut().take(last).skip(first) {
            *line = None;
        }
        if let Some(line) = self.0.get_mut(first - 1) {
            *line = text;
        }
    }

    fn finish(self, added: Option<String>) -> Vec<String> {
        self.0.into_iter().flatten().chain(added).collect()
    }
}

impl Edit<'_> {
    fn concerns(&self, key: &str) -> bool {
        key == self.key || meant(key) == Some(self.key)
    }

    /// What the entries must read as afterwards.
    fn wanted(&self) -> Vec<Value> {
        let mut wanted = Vec::new();
        for (index, node) in self.entries.iter().enumerate() {
            let mut entry = node.value();
            if let Some(members) = entry.as_object_mut().filter(|_| is_ours(node)) {
                members.retain(|key, _| !self.concerns(key));
                let value = self.value.filter(|_| self.target == Some(index));
                if let Some(config) = members.get_mut("config") {
                    if config.is_null() {
                        *config = json!({});
                    }
                    if let Some(config) = config.as_object_mut() {
                        config.retain(|key, _| !self.concerns(key));
                        config.extend(value.map(|value| (self.key.into(), value.clone())));
                    }
                }
            }
            wanted.push(entry);
        }
        wanted.extend(self.new_entry());
        wanted
    }

    fn new_entry(&self) -> Option<Value> {
        let value = self.value.filter(|_| self.target.is_none())?;
        Some(json!({"id": NAME, "config": {self.key: value}}))
    }

    fn draft(&self) -> Draft {
        Draft(self.lines.iter().map(|it| Some(it.to_string())).collect())
    }

    fn indent(&self, line: usize) -> &str {
        indent_of(self.lines.get(line - 1).unwrap_or(&""))
    }

    fn by_lines(&self) -> Vec<String> {
        let mut draft = self.draft();
        for (index, entry) in self.entries.iter().enumerate() {
            if !is_ours(entry) {
                continue;
            }
            let config = entry.member("config");
            let settings = config.map_or(&[][..], |config| config.value.members());
            let concerned = |member: &&Member| self.concerns(&member.key);
            for member in entry.members().iter().chain(settings).filter(concerned) {
                draft.replace(member.line, member.value.last_line, None);
            }
            let value = self.value.filter(|_| self.target == Some(index));
            let (Some(value), Some(last)) = (value, settings.last()) else {
                continue;
            };
            let text = format!("{}{}", self.indent(last.line), yaml::pair(self.key, value));
            match settings.iter().find(concerned) {
                Some(old) => draft.replace(old.line, old.line, Some(text + self.comment(old))),
                None => {
                    let line = last.value.last_line;
                    let before = self.lines.get(line - 1).unwrap_or(&"");
                    draft.replace(line, line, Some(format!("{before}\n{text}")));
                }
            }
        }
        draft.finish(self.new_entry().as_ref().map(block))
    }

    /// The comment at the end of a setting's line, unless the mark is inside its value.
    fn comment(&self, member: &Member) -> &str {
        let line = self.lines.get(member.line - 1).unwrap_or(&"");
        let is_in_value = member.value.value().to_string().contains(" #");
        let start = line.find(" #").filter(|_| !is_in_value);
        start.map_or("", |start| &line[start..])
    }

    fn by_entries(&self, wanted: &[Value]) -> Vec<String> {
        let mut draft = self.draft();
        for (entry, wanted) in self.entries.iter().zip(wanted) {
            if entry.value() != *wanted {
                draft.replace(entry.line, entry.last_line, Some(block(wanted)));
            }
        }
        draft.finish(self.new_entry().as_ref().map(block))
    }

    fn whole(&self, wanted: &[Value]) -> Vec<String> {
        let comments = self.lines.iter().filter(|line| line.starts_with('#'));
        let comments = comments.map(|line| line.to_string());
        comments.chain(wanted.iter().map(block)).collect()
    }
}

/// An entry with each member, and each setting, on a line of its own.
fn block(entry: &Value) -> String {
    let mut lines = Vec::new();
    for (key, value) in entry.as_object().into_iter().flatten() {
        let settings = value.as_object().filter(|settings| {
            key == "config" && !settings.is_empty() && !settings.contains_key(yaml::EXPRESSION)
        });
        match settings {
            Some(settings) => {
                lines.push("config:".into());
                for (key, value) in settings {
                    lines.push(format!("  {}", yaml::pair(key, value)));
                }
            }
            None => lines.push(yaml::pair(key, value)),
        }
    }
    format!("- {}", lines.join("\n  "))
}
