//! YAML as dsh reads it, with the lines that each part stands on.

use saphyr_parser::{Event, Parser, ScalarStyle, Span};
use serde_json::{Value, json};
use std::collections::HashMap;

/// The one member of the object that stands for a `!!js` expression, here as in dsh.
pub const EXPRESSION: &str = "__jsExpr";
/// Aliases of aliases multiply, so a short file could otherwise fill the memory.
const MOST_NODES: usize = 100_000;
const DEEPEST: usize = 100;

#[derive(Clone, Debug)]
pub struct Node {
    /// Lines count from 1.
    pub line: usize,
    pub last_line: usize,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<Member>),
}

#[derive(Clone, Debug)]
pub struct Member {
    pub key: String,
    pub line: usize,
    pub value: Node,
}

#[derive(Debug)]
pub struct Fault {
    pub line: usize,
    pub what: String,
}

impl Fault {
    pub fn at(line: usize, what: impl Into<String>) -> Self {
        let what = what.into();
        Self { line, what }
    }
}

impl Node {
    pub fn members(&self) -> &[Member] {
        match &self.kind {
            Kind::Map(members) => members,
            _ => &[],
        }
    }

    pub fn items(&self) -> &[Node] {
        match &self.kind {
            Kind::List(items) => items,
            _ => &[],
        }
    }

    pub fn member(&self, key: &str) -> Option<&Member> {
        self.members().iter().find(|member| member.key == key)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        match &self.member(key)?.value.kind {
            Kind::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    pub fn children(&self) -> impl Iterator<Item = &Node> {
        let values = self.members().iter().map(|member| &member.value);
        values.chain(self.items())
    }

    pub fn value(&self) -> Value {
        match &self.kind {
            Kind::Scalar(value) => value.clone(),
            Kind::List(items) => items.iter().map(Node::value).collect(),
            Kind::Map(members) => members
                .iter()
                .map(|member| (member.key.clone(), member.value.value()))
                .collect(),
        }
    }

    fn size(&self) -> usize {
        1 + self.children().map(Node::size).sum::<usize>()
    }
}

/// The text's one document, if it has any.
pub fn parse(text: &str) -> Result<Option<Node>, Fault> {
    let mut events = Vec::new();
    for event in Parser::new_from_str(text) {
        events.push(event.map_err(|error| Fault::at(error.marker().line(), error.info()))?);
    }
    let mut reader = Reader {
        events: events.into_iter(),
        anchors: HashMap::new(),
        copied: 0,
    };
    let mut document = None;
    while let Some((event, span)) = reader.events.next() {
        if let Event::DocumentStart(_) = event {
            if document.is_some() {
                let what = "a second YAML document starts here";
                return Err(Fault::at(span.start.line(), what));
            }
            document = reader.node(0, &mut 0)?;
        }
    }
    Ok(document)
}

struct Reader<'a> {
    events: std::vec::IntoIter<(Event<'a>, Span)>,
    anchors: HashMap<usize, Node>,
    copied: usize,
}

impl Reader<'_> {
    /// The next node, or `None` at the end of a collection. `last_line` follows the text read.
    fn node(&mut self, depth: usize, last_line: &mut usize) -> Result<Option<Node>, Fault> {
        let Some((event, span)) = self.events.next() else {
            return Ok(None);
        };
        let line = span.start.line();
        if depth > DEEPEST {
            return Err(Fault::at(line, "this is nested too deeply"));
        }
        if !span.is_empty() {
            *last_line = span.end.line() - usize::from(span.end.col() == 0);
        }
        let (anchor, kind) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let value = match tag.as_ref().map(|tag| tag.suffix.as_str()) {
                    Some("js") => json!({EXPRESSION: text}),
                    Some("str") => json!(text),
                    _ if style == ScalarStyle::Plain => plain(&text),
                    _ => json!(text),
                };
                (anchor, Kind::Scalar(value))
            }
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor);
                let node = node.ok_or_else(|| Fault::at(line, "this alias holds itself"))?;
                self.copied += node.size();
                if self.copied > MOST_NODES {
                    return Err(Fault::at(line, "the aliases repeat too much"));
                }
                (0, node.kind.clone())
            }
            Event::SequenceStart(anchor, _) => {
                let mut items = Vec::new();
                while let Some(item) = self.node(depth + 1, last_line)? {
                    items.push(item);
                }
                (anchor, Kind::List(items))
            }
            Event::MappingStart(anchor, _) => (anchor, self.map(depth + 1, last_line)?),
            _ => return Ok(None),
        };
        let node = Node {
            line,
            last_line: *last_line,
            kind,
        };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn map(&mut self, depth: usize, last_line: &mut usize) -> Result<Kind, Fault> {
        let mut members = Vec::new();
        let mut lines = HashMap::new();
        while let Some(key) = self.node(depth, last_line)? {
            let line = key.line;
            let key = match key.value() {
                Value::String(key) => key,
                other => other.to_string(),
            };
            if let Some(first) = lines.insert(key.clone(), line) {
                return Err(Fault::at(line, format!("line {first} has this key too")));
            }
            if let Some(value) = self.node(depth, last_line)? {
                members.push(Member { key, line, value });
            }
        }
        Ok(Kind::Map(members))
    }
}

fn plain(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => return Value::Null,
        "true" | "True" | "TRUE" => return true.into(),
        "false" | "False" | "FALSE" => return false.into(),
        _ if text.starts_with('_') || text.ends_with('_') => return text.into(),
        _ => {}
    }
    let digits = text.replace('_', "");
    let integer = match digits.split_at_checked(2) {
        Some(("0x", digits)) => i64::from_str_radix(digits, 16),
        Some(("0o", digits)) => i64::from_str_radix(digits, 8),
        Some(("0b", digits)) => i64::from_str_radix(digits, 2),
        _ => digits.parse(),
    };
    let float = || digits.parse().ok().and_then(serde_json::Number::from_f64);
    let number = integer.ok().map(Into::into).or_else(float);
    number.map_or_else(|| text.into(), Value::Number)
}

/// A value on one line.
pub fn inline(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(inline).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(members) if members.contains_key(EXPRESSION) => {
            format!("!!js {}", members[EXPRESSION])
        }
        Value::Object(members) => {
            let members = members.iter().map(|(key, value)| pair(key, value));
            format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
        }
        Value::String(text) if is_bare(text) => text.clone(),
        _ => value.to_string(),
    }
}

pub fn pair(key: &str, value: &Value) -> String {
    format!("{}: {}", inline(&key.into()), inline(value))
}

fn is_bare(text: &str) -> bool {
    let is_harmless = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(is_harmless)
        && plain(text).is_string()
}
