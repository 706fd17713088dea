//! The net under every tool: an output that is over the limit is kept, and handed out in pages.

use super::paging::flag;
use super::reply::Content;
use crate::base::cache::Weighed;
use crate::base::error::{Code, Result};
use crate::base::{Id, limits, new_id, text};
use crate::service::Call;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::cell::RefCell;
use std::rc::Rc;

/// Each output with the caller that may read it.
pub struct Overflow(RefCell<Weighed<(Id, Rc<String>)>>);

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    truncated: Option<bool>,
    pub result_id: String,
    offset: usize,
    pub next_offset: Option<usize>,
    total_bytes: usize,
    note: Option<String>,
    pub text: String,
}

impl Default for Overflow {
    fn default() -> Self {
        Self(RefCell::new(Weighed::new(limits::OVERFLOW_BYTES)))
    }
}

impl Overflow {
    /// `content` if it fits a reply, or else its first page.
    pub fn fit(&self, call: &Call, content: Content) -> Content {
        if content.text.len() <= limits::REPLY_BYTES {
            return content;
        }
        let id = new_id();
        let first = page(&id, &content.text, 0);
        let weight = content.text.len();
        let kept = (call.caller_key(), Rc::new(content.text));
        self.0.borrow_mut().put(id, kept, weight);
        Content {
            is_error: content.is_error,
            ..first
        }
    }

    pub fn read(&self, call: &Call, id: &str, offset: usize) -> Result<Content> {
        match self.0.borrow_mut().get(id) {
            Some((reader, whole)) if reader == call.caller_key() => Ok(page(id, &whole, offset)),
            _ => Err(Code::NotFound
                .error("no such resultId")
                .hint("Results are kept in memory, and the oldest make room.")),
        }
    }
}

fn page(id: &str, whole: &str, offset: usize) -> Content {
    let (part, next) = text::page(whole, offset, limits::REPLY_BYTES - 500);
    let note = "Read on with session_result {resultId, offset: nextOffset}; the pages' text joins to the whole reply.";
    Content::json(&Page {
        truncated: flag(next.is_some()),
        result_id: id.to_owned(),
        offset,
        next_offset: next,
        total_bytes: whole.len(),
        note: next.map(|_| note.to_owned()),
        text: part.to_owned(),
    })
}
