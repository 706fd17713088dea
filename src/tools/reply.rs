//! A call's reply, in the one form that every interface starts from.

use crate::base::error::Error;
use crate::base::text;
use crate::domain::event::Image;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Reply {
    /// Compact JSON, unless `plain`.
    pub text: String,
    pub plain: bool,
    pub is_error: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Box<Picture>>,
}

/// An image to show beside the text. dsh's own sessions take it by reference, and get no `data`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Picture {
    pub attachment: Image,
    pub data: String,
}

impl Reply {
    pub fn plain(text: String) -> Self {
        Self {
            text,
            plain: true,
            ..Self::default()
        }
    }

    /// Text that is JSON already.
    pub fn raw(text: String) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }

    /// The text as JSON, or null where it is not JSON.
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }
}

/// Members that are null are left out.
impl From<Value> for Reply {
    fn from(value: Value) -> Self {
        Self::raw(text::json(&lean(value)))
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        Self {
            is_error: true,
            ..Self::raw(text::json(&error))
        }
    }
}

/// Drops null members, except inside a tool call's `arguments`, which are shown exactly.
pub fn lean(mut value: Value) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(strip),
            Value::Object(members) => members.retain(|name, member| {
                if name != "arguments" {
                    strip(member);
                }
                !member.is_null()
            }),
            _ => {}
        }
    }
    strip(&mut value);
    value
}

/// Adds the members of `more` to the object `base`.
pub fn merge(mut base: Value, more: Value) -> Value {
    if let (Value::Object(base), Value::Object(more)) = (&mut base, more) {
        base.extend(more);
    }
    base
}
