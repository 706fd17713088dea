//! Every setting that somebody wrote into a patch file, whether or not dsh takes it from there.

use super::restrictions::meant;
use super::yaml::{self, Fault, Kind, Member, Node};
use crate::base::NAME;
use crate::base::error::{Code, Error};
use crate::domain::config::Config;
use serde_json::Value;

pub struct Written {
    /// What messages call the file.
    pub name: &'static str,
    /// Why dsh cannot read it.
    pub fault: Option<Error>,
    /// The line of the last entry that gives rice a `config`. dsh takes that one alone.
    pub entry: Option<usize>,
    pub settings: Vec<Setting>,
}

pub struct Setting {
    /// As it is spelt.
    pub key: String,
    /// `None` where it cannot be made out.
    pub value: Option<Value>,
    pub line: usize,
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// Under the `config` of the entry on this line.
    Entry(usize),
    /// In rice's entry, but not directly under its `config`.
    Outside,
    /// In an entry, on this line, that dsh does not take for rice's.
    Misnamed(usize),
    /// In a file that dsh cannot read.
    Unread,
}

/// The keys of an entry that are dsh's.
const ENTRY_KEYS: [&str; 6] = ["id", "name", "disabled", "inject", "isolate", "intercept"];

pub fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// The entries of a patch file, or why dsh refuses it.
pub fn entries(text: &str) -> Result<Vec<Node>, Fault> {
    if text.contains('\0') {
        return Err(Fault::at(1, "it is not UTF-8 text"));
    }
    let root = yaml::parse(without_bom(text))?;
    let root = root.ok_or_else(|| Fault::at(1, "it has no entries, and must then hold `[]`"))?;
    let Kind::List(entries) = root.kind else {
        return Err(Fault::at(root.line, "each entry must start with `- `"));
    };
    match entries.iter().find(|it| !matches!(it.kind, Kind::Map(_))) {
        Some(other) => Err(Fault::at(other.line, "this is not an entry; indent it")),
        None => Ok(entries),
    }
}

/// Whether dsh applies an entry to rice.
pub fn is_ours(entry: &Node) -> bool {
    entry.text("id") == Some(NAME) && entry.text("name").is_none_or(|name| name == NAME)
}

fn is_like_ours(entry: &Node) -> bool {
    let is_near = |name: &str| {
        let name = name.to_lowercase();
        ["rice", "dsh-rice"].contains(&name.as_str()) || strsim::levenshtein(&name, NAME) <= 4
    };
    let names = ["id", "name"].map(|key| entry.text(key));
    names.into_iter().flatten().any(is_near)
}

pub fn explain(name: &str, text: &str, Fault { line, what }: Fault) -> Error {
    let is_empty_list = |line: &str| without_bom(line).trim_end() == "[]";
    let (line, what, fix) = match text.lines().position(is_empty_list) {
        Some(index) => (index + 1, "`[]` ends the list", "Remove that line"),
        None if text.contains('\u{a0}') => (line, what.as_str(), "Replace any no-break spaces"),
        None => (line, what.as_str(), "Correct it"),
    };
    Code::InvalidArgument
        .error(format!("{name}, line {line}: {what}"))
        .hint(format!(
            "{fix}. Until then dsh reads nothing in the file, and cannot start."
        ))
}

impl Written {
    pub fn read(name: &'static str, text: &str) -> Self {
        let mut written = Self {
            name,
            fault: None,
            entry: None,
            settings: Vec::new(),
        };
        match entries(text) {
            Ok(entries) => {
                for entry in &entries {
                    written.read_entry(entry);
                }
            }
            Err(fault) => {
                written.fault = Some(explain(name, text, fault));
                written.salvage(&without_bom(text).replace('\0', ""));
            }
        }
        written
    }

    fn read_entry(&mut self, entry: &Node) {
        if let Some(inserted) = entry.member("insert") {
            let rows = inserted.value.items().iter();
            for row in rows.filter(|row| row.text("id") == Some(NAME)) {
                self.read_ours(row);
            }
        } else if is_ours(entry) {
            self.read_ours(entry);
        } else if entry.member("id").is_none() {
            self.gather(entry, Place::Misnamed(entry.line));
        } else {
            self.find_misnamed(entry);
        }
    }

    fn find_misnamed(&mut self, node: &Node) {
        if is_like_ours(node) {
            return self.gather(node, Place::Misnamed(node.line));
        }
        for child in node.children() {
            self.find_misnamed(child);
        }
    }

    fn read_ours(&mut self, entry: &Node) {
        for member in entry.members() {
            match (member.key.as_str(), &member.value.kind) {
                ("config", Kind::Map(_) | Kind::Scalar(Value::Null)) => {
                    self.entry = Some(entry.line);
                    for setting in member.value.members() {
                        self.push(setting, Place::Entry(entry.line));
                        self.gather(&setting.value, Place::Outside);
                    }
                }
                (key, _) if ENTRY_KEYS.contains(&key) => {}
                _ => self.gather_member(member, Place::Outside),
            }
        }
    }

    /// Takes whatever looks like a setting, at any depth.
    fn gather(&mut self, node: &Node, place: Place) {
        for member in node.members() {
            self.gather_member(member, place);
        }
        for item in node.items() {
            self.gather(item, place);
        }
    }

    fn gather_member(&mut self, member: &Member, place: Place) {
        if meant(&member.key).is_some() {
            return self.push(member, place);
        }
        // `key:value`, with no space, is a text and no member.
        if let (Kind::Scalar(Value::String(text)), "config") = (&member.value.kind, &*member.key) {
            for key in words(text).filter(|word| Config::fields().contains_key(*word)) {
                self.settings.push(Setting {
                    key: key.to_owned(),
                    value: None,
                    line: member.value.line,
                    place,
                });
            }
        }
        self.gather(&member.value, place);
    }

    fn push(&mut self, member: &Member, place: Place) {
        self.settings.push(Setting {
            key: member.key.clone(),
            value: Some(member.value.value()),
            line: member.line,
            place,
        });
    }

    /// Reads each setting of a broken file by itself, so that only those which changed are doubted.
    fn salvage(&mut self, text: &str) {
        let lines: Vec<&str> = text.lines().collect();
        let mut is_in_ours = false;
        for (index, line) in lines.iter().enumerate() {
            let line = line.split(" #").next().unwrap_or_default();
            if line.trim_start().starts_with('#') {
                continue;
            }
            if line.contains(NAME) || words(line).any(|word| word == "id") {
                is_in_ours = line.contains(NAME);
            }
            let is_setting = |(position, word): &(usize, &str)| {
                let is_key = *position == 0 && !line.trim_start().starts_with('-');
                Config::fields().contains_key(*word) || (is_key && meant(word).is_some())
            };
            let keys = words(line).enumerate().filter(is_setting);
            for (_, key) in keys.filter(|_| is_in_ours) {
                let alone = yaml::parse(&with_continuation(&lines[index..]));
                self.settings.push(Setting {
                    key: key.to_owned(),
                    value: alone.ok().flatten().and_then(|node| find(&node, key)),
                    line: index + 1,
                    place: Place::Unread,
                });
            }
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || ":=,{}[]\"'".contains(c))
        .filter(|word| !word.is_empty())
}

pub fn indent_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

/// The first line, and those after it that belong to its value.
fn with_continuation(lines: &[&str]) -> String {
    let depth = indent_of(lines[0]).len();
    let continues = |line: &&&str| {
        let rest = line.trim_start();
        let is_item = rest.starts_with('-') && !rest.contains(": ");
        indent_of(line).len() > depth || is_item || rest.is_empty() || rest.starts_with(['#', ']'])
    };
    lines[..=lines[1..].iter().take_while(continues).count()].join("\n")
}

fn find(node: &Node, key: &str) -> Option<Value> {
    let here = node.member(key).map(|member| member.value.value());
    here.or_else(|| node.children().find_map(|child| find(child, key)))
}
