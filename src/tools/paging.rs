//! Cutting a list to one reply, and the cursors that go on from there.

use crate::base::error::{Code, Result};
use crate::base::{limits, text};
use crate::tools::reply::lean;
use serde_json::Value;
use std::str::FromStr;

/// What a reply can spend on its one long list or text.
pub const BODY_BYTES: usize = limits::REPLY_BYTES - 2_000;

pub fn cursor<T: FromStr>(given: Option<&str>) -> Result<Option<T>> {
    let invalid = |_| {
        Code::InvalidArgument
            .error("the cursor is not valid")
            .hint("Pass nextCursor from the reply before.")
    };
    given
        .map(|cursor| cursor.parse().map_err(invalid))
        .transpose()
}

/// The leading rows that fit one reply, and always the first.
pub fn fit(rows: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let (mut kept, mut used) = (Vec::new(), 0);
    for row in rows.into_iter().map(lean) {
        used += text::json(&row).len() + 1;
        if used > BODY_BYTES && !kept.is_empty() {
            break;
        }
        kept.push(row);
    }
    kept
}

/// One page of `items`, where the cursor counts items. Returns the rows and the next cursor.
pub fn page<T>(
    items: &[T],
    given: Option<&str>,
    limit: usize,
    row: impl Fn(&T) -> Value,
) -> Result<(Vec<Value>, Option<String>)> {
    let start: usize = cursor(given)?.unwrap_or(0);
    let rows = fit(items.iter().skip(start).take(limit).map(row));
    let end = start.saturating_add(rows.len());
    Ok((rows, (end < items.len()).then(|| end.to_string())))
}

/// `true` or nothing, for members that are left out when false.
pub fn flag(value: bool) -> Option<bool> {
    value.then_some(true)
}
