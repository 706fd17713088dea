//! Markdown as a tree for a page to draw. Nothing that the text says can become markup: tags come from a closed set,
//! HTML stays text, and an image becomes a link, so that showing it fetches nothing.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag};
use serde::Serialize;

/// Deeper elements keep their text and lose their tags, since writing and drawing a tree both recurse.
const DEPTH: usize = 32;
const SCHEMES: [&str; 3] = ["https://", "http://", "mailto:"];

#[derive(Debug, Serialize)]
#[serde(untagged)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Node {
    Text(String),
    Element(Element),
}

#[derive(Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Element {
    tag: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    href: Option<String>,
    /// The first number of a list.
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<u64>,
    children: Vec<Node>,
}

impl Element {
    fn new(tag: &'static str) -> Self {
        Self {
            tag,
            ..Self::default()
        }
    }

    fn opened_by(tag: Tag, parent: &Self) -> Self {
        match tag {
            Tag::Paragraph => Self::new("p"),
            // The page's own headings are above these.
            Tag::Heading { level, .. } if level <= HeadingLevel::H2 => Self::new("h3"),
            Tag::Heading { .. } => Self::new("h4"),
            Tag::BlockQuote(_) => Self::new("blockquote"),
            Tag::CodeBlock(_) | Tag::HtmlBlock => Self::new("pre"),
            Tag::List(None) => Self::new("ul"),
            Tag::List(start) => Self {
                start,
                ..Self::new("ol")
            },
            Tag::Item => Self::new("li"),
            Tag::Table(_) => Self::new("table"),
            Tag::TableHead => Self::new("thead"),
            Tag::TableRow => Self::new("tr"),
            Tag::TableCell if parent.tag == "thead" => Self::new("th"),
            Tag::TableCell => Self::new("td"),
            Tag::Emphasis => Self::new("em"),
            Tag::Strong => Self::new("strong"),
            Tag::Strikethrough => Self::new("del"),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }
                if SCHEMES.iter().any(|scheme| dest_url.starts_with(scheme)) =>
            {
                Self {
                    href: Some(dest_url.into_string()),
                    ..Self::new("a")
                }
            }
            _ => Self::new("span"),
        }
    }

    fn say(&mut self, text: &str) {
        match self.children.last_mut() {
            Some(Node::Text(last)) => last.push_str(text),
            _ => self.children.push(Node::Text(text.to_owned())),
        }
    }

    fn adopt(&mut self, child: Self) {
        self.children.push(Node::Element(child));
    }
}

pub fn parse(text: &str) -> Vec<Node> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut current = Element::default();
    let mut parents = Vec::new();
    let mut too_deep = 0;
    for event in Parser::new_ext(text, options) {
        match event {
            Event::Start(_) if parents.len() == DEPTH => too_deep += 1,
            Event::End(_) if too_deep > 0 => too_deep -= 1,
            Event::Start(tag) => {
                let child = Element::opened_by(tag, &current);
                parents.push(std::mem::replace(&mut current, child));
            }
            Event::End(_) => {
                let parent = parents.pop().expect("the parser ends only what it started");
                let child = std::mem::replace(&mut current, parent);
                current.adopt(child);
            }
            Event::Code(code) => {
                let mut element = Element::new("code");
                element.say(&code);
                current.adopt(element);
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => current.say(&text),
            Event::SoftBreak | Event::HardBreak => current.adopt(Element::new("br")),
            Event::Rule => current.adopt(Element::new("hr")),
            Event::TaskListMarker(is_done) => current.say(if is_done { "☑ " } else { "☐ " }),
            // Their options are off.
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }
    current.children
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn html_stays_text_and_only_web_links_lead_anywhere() {
        let nodes = parse("<b>a</b> [b](javascript:c) ![d](https://e.test/f.png)");
        let children = json!([
            "<b>a</b> ",
            {"tag": "span", "children": ["b"]},
            " ",
            {"tag": "a", "href": "https://e.test/f.png", "children": ["d"]},
        ]);
        assert_eq!(json!(nodes), json!([{"tag": "p", "children": children}]));
    }

    #[test]
    fn endless_nesting_keeps_its_text_in_a_shallow_tree() {
        let written = json!(parse(&format!("{} deep", ">".repeat(50_000)))).to_string();
        assert_eq!(written.matches("blockquote").count(), DEPTH);
        assert!(written.contains("deep"));
    }
}
