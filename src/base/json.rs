//! JSON from callers. Every way in passes its text through [`admit`] before anything builds a tree of it, since a tree
//! takes some hundred bytes for each value, however short its text.

use crate::base::error::{Code, Result};
use crate::base::limits;
use serde::de::DeserializeOwned;
use std::borrow::Cow;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// The length of `\uXXXX`.
const ESCAPE: usize = 6;

/// Refuses text with too many values, in one pass that keeps nothing. It also drops a byte order mark, and turns half
/// of a surrogate pair, which JavaScript's `slice` can leave, into U+FFFD. Whether it is JSON is for the parser to say.
pub fn admit(text: &[u8]) -> Result<Cow<'_, [u8]>> {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let mut mended = Cow::Borrowed(text);
    let mut values = 0;
    let mut in_string = false;
    let mut at = 0;
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => {
                values += 1;
                if values > limits::JSON_VALUES {
                    let limit = limits::JSON_VALUES;
                    return Err(Code::TooLarge
                        .error(format!("the JSON is over the limit of {limit} values"))
                        .hint("Send a long list in several calls."));
                }
            }
            b'\\' => match (code_unit(text, at), code_unit(text, at + ESCAPE)) {
                (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => at += ESCAPE + 1,
                (Some(0xd800..0xe000), _) => {
                    mended.to_mut()[at..at + ESCAPE].copy_from_slice(br"\ufffd");
                }
                _ => at += 1,
            },
            _ => {}
        }
        at += 1;
    }
    Ok(mended)
}

/// The number in the `\uXXXX` that starts at `at`.
fn code_unit(text: &[u8], at: usize) -> Option<u16> {
    let digits = text.get(at..at + ESCAPE)?.strip_prefix(br"\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// Admits and parses `text`. `expected` says what it had to be, as in "args is not a JSON object".
pub fn parse<T: DeserializeOwned>(text: impl AsRef<[u8]>, expected: &str) -> Result<T> {
    serde_json::from_slice(&admit(text.as_ref())?).map_err(|cause| {
        let cause = cause.to_string();
        Code::InvalidArgument.error(format!("{expected}: {}", super::text::head(&cause, 200)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn values_are_counted_outside_strings_only() {
        let list = |count| serde_json::to_string(&vec![r#"a,[{\"#; count]).unwrap();
        assert!(admit(list(limits::JSON_VALUES).as_bytes()).is_ok());
        let refusal = admit(list(limits::JSON_VALUES + 1).as_bytes()).unwrap_err();
        assert_eq!(refusal.code, Code::TooLarge);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn any_utf16_is_read_as_javascript_would_encode_it(
            units in prop::collection::vec(prop_oneof![0xd7feu16..0xe002, Just(0x5c), Just(0x75)], 0..8),
        ) {
            let escaped = units.iter().map(|unit| match unit {
                0x5c => r"\\".to_owned(),
                0x75 => "u".to_owned(),
                _ => format!(r"\u{unit:04x}"),
            });
            let text = format!("\u{feff}\"{}\"", escaped.collect::<String>());
            prop_assert_eq!(parse::<String>(text, "text").unwrap(), String::from_utf16_lossy(&units));
        }
    }
}
