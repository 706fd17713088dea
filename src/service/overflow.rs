//! The net under every tool: a reply that is over the limit is kept, and handed out in pages.

use super::Call;
use crate::base::cache::Weighed;
use crate::base::error::{Code, Result};
use crate::base::{Id, limits, new_id, text};
use crate::tools::reply::Reply;
use serde_json::json;
use std::cell::RefCell;
use std::rc::Rc;

/// Each reply with the caller that may read it.
pub struct Overflow(RefCell<Weighed<(Id, Rc<String>)>>);

impl Default for Overflow {
    fn default() -> Self {
        Self(RefCell::new(Weighed::new(limits::OVERFLOW_BYTES)))
    }
}

impl Call {
    pub(super) fn fit(&self, reply: Reply) -> Reply {
        if reply.text.len() <= limits::REPLY_BYTES {
            return reply;
        }
        let (id, whole) = (new_id(), Rc::new(reply.text));
        self.app.overflow.0.borrow_mut().put(
            id.clone(),
            (self.caller.name.clone(), whole.clone()),
            whole.len(),
        );
        Reply {
            is_error: reply.is_error,
            ..page(&id, &whole, 0)
        }
    }

    pub fn kept_reply(&self, id: &str, offset: usize) -> Result<Reply> {
        let kept = self
            .app
            .overflow
            .0
            .borrow_mut()
            .get(id)
            .filter(|(reader, _)| *reader == self.caller.name);
        let gone = || {
            Code::NotFound
                .error("no such resultId")
                .hint("Results are kept in memory, and the oldest make room.")
        };
        kept.map(|(_, whole)| page(id, &whole, offset))
            .ok_or_else(gone)
    }
}

fn page(id: &str, whole: &str, offset: usize) -> Reply {
    let (part, next) = text::page(whole, offset, limits::REPLY_BYTES - 500);
    let note = next
        .map(|_| "Read on with bridge_call {resultId, offset: nextOffset}; the pages' text joins to the whole reply.");
    json!({"truncated": next.map(|_| true), "resultId": id, "offset": offset, "nextOffset": next, "totalBytes": whole.len(), "note": note, "text": part})
        .into()
}
