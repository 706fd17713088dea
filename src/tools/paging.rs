//! Cutting a list to one reply, and the cursors that go on from there.

use crate::base::error::{Code, Result};
use crate::base::{limits, text};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::str::FromStr;

/// What a reply can spend on its one long list or text.
pub const BODY_BYTES: usize = limits::REPLY_BYTES - 2_000;

/// Where a list goes on, if it does.
#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct More {
    truncated: Option<bool>,
    pub next_cursor: Option<String>,
}

impl More {
    pub fn at(cursor: Option<impl ToString>) -> Self {
        Self {
            truncated: flag(cursor.is_some()),
            next_cursor: cursor.map(|cursor| cursor.to_string()),
        }
    }
}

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
pub fn fit<R: Serialize>(rows: impl IntoIterator<Item = R>) -> Vec<R> {
    let mut kept = Vec::new();
    let mut used = 0;
    for row in rows {
        used += text::json(&row).len() + 1;
        if used > BODY_BYTES && !kept.is_empty() {
            break;
        }
        kept.push(row);
    }
    kept
}

/// One page of `items`, where the cursor counts items.
pub fn page<'a, T, R: Serialize>(
    items: &'a [T],
    given: Option<&str>,
    limit: usize,
    row: impl Fn(&'a T) -> R,
) -> Result<(Vec<R>, More)> {
    let start: usize = cursor(given)?.unwrap_or(0);
    let rows = fit(items.iter().skip(start).take(limit).map(row));
    let end = start.saturating_add(rows.len());
    Ok((rows, More::at((end < items.len()).then_some(end))))
}

/// `true` or nothing, for members that are left out when false.
pub fn flag(value: bool) -> Option<bool> {
    value.then_some(true)
}

/// For lists that are left out when empty.
pub fn listed<T>(items: Vec<T>) -> Option<Vec<T>> {
    (!items.is_empty()).then_some(items)
}

/// For counts that are left out when zero.
pub fn counted(count: usize) -> Option<usize> {
    (count > 0).then_some(count)
}
