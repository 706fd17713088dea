//! Cutting text to a number of characters, or to the bytes that it takes inside a JSON string.

use serde::Serialize;

/// The first `chars` characters.
pub fn head(text: &str, chars: usize) -> &str {
    text.char_indices()
        .nth(chars)
        .map_or(text, |(at, _)| &text[..at])
}

/// The last `chars` characters.
pub fn tail(text: &str, chars: usize) -> &str {
    let from = text.len().saturating_sub(chars);
    if text.as_bytes()[from..].is_ascii() {
        return &text[from..];
    }
    text.char_indices()
        .rev()
        .nth(chars)
        .map_or(text, |(at, c)| &text[at + c.len_utf8()..])
}

fn escaped_len(byte: u8) -> usize {
    match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' | 0x08 | 0x0c => 2,
        0..0x20 => 6,
        _ => 1,
    }
}

fn count_within(bytes: impl Iterator<Item = u8>, budget: usize) -> usize {
    let mut used = 0;
    bytes
        .take_while(|byte| {
            used += escaped_len(*byte);
            used <= budget
        })
        .count()
}

/// The longest start of `text` that takes at most `budget` bytes as JSON.
pub fn head_within(text: &str, budget: usize) -> &str {
    &text[..text.floor_char_boundary(count_within(text.bytes(), budget))]
}

/// The longest end of `text` that takes at most `budget` bytes as JSON.
pub fn tail_within(text: &str, budget: usize) -> &str {
    // A sum with no early end is many times quicker, and most texts fit.
    if text.len() <= budget && text.bytes().map(escaped_len).sum::<usize>() <= budget {
        return text;
    }
    &text[text.ceil_char_boundary(text.len() - count_within(text.bytes().rev(), budget))..]
}

/// The part of `text` from byte `offset` that fits `budget`, and the offset of the rest if there is any.
pub fn page(text: &str, offset: usize, budget: usize) -> (&str, Option<usize>) {
    let start = text.floor_char_boundary(offset);
    let part = head_within(&text[start..], budget);
    let end = start + part.len();
    (part, (end < text.len()).then_some(end))
}

/// How many leading `items` fit `budget` bytes as a JSON array.
pub fn fitting<T: Serialize>(items: impl IntoIterator<Item = T>, budget: usize) -> usize {
    let mut used = 1;
    items
        .into_iter()
        .take_while(|item| {
            used += json(item).len() + 1;
            used <= budget
        })
        .count()
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types have string keys only")
}

/// A caller's value, short and escaped, for use in a message.
pub fn quote(text: &str) -> String {
    format!("{:?}", head(text, 200))
}

/// The candidate that `given` is most likely a slip for.
pub fn nearest<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = head(given, 100).to_lowercase();
    let scored = candidates
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&given, &name.to_lowercase()), name));
    scored
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// Whether a terminal acts on `c`: the C0 and C1 controls, and the marks that reorder or break the text around them.
fn is_acted_on(c: char) -> bool {
    let is_layout = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    is_layout || (c.is_control() && c != '\n' && c != '\t')
}

/// Text from a caller or a model, made safe to print.
pub fn printable(text: &str) -> String {
    text.replace("\r\n", "\n").replace(is_acted_on, "\u{fffd}")
}

/// JSON made safe to print, with the same value. Such characters can stand only inside its strings.
pub fn printable_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if is_acted_on(c) {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn pages_fit_and_join_to_the_text(text in "(?s).{0,200}", budget in 6usize..60) {
            let (mut joined, mut next) = (String::new(), Some(0));
            while let Some(offset) = next {
                let (part, rest) = page(&text, offset, budget);
                prop_assert!(json(&part).len() - 2 <= budget);
                joined.push_str(part);
                next = rest;
            }
            prop_assert_eq!(joined, text);
        }

        #[test]
        fn tails_fit(text in "(?s).{0,200}", size in 0usize..60) {
            prop_assert!(json(&tail_within(&text, size)).len() - 2 <= size);
            prop_assert_eq!(tail(&text, size).chars().count(), size.min(text.chars().count()));
            prop_assert!(text.ends_with(tail(&text, size)));
        }
    }
}
