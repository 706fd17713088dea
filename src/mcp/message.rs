//! What a client's text goes through before rmcp reads it, over HTTP and stdio alike.

use crate::base::{json, limits};
use bytes::Bytes;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequestParams, CompleteRequestParams, ErrorCode, InitializeRequestParams,
    PaginatedRequestParams, ReadResourceRequestParams, RequestId, SubscribeRequestParams,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use std::borrow::Cow;

pub enum Sent {
    One(Bytes),
    /// Revision 2025-03-26 has these. Their replies go back as one list.
    Batch(Vec<Bytes>),
}

/// Bounds and mends a body or a line, and splits it if it is a batch.
pub fn read(text: Bytes) -> Result<Sent, ErrorData> {
    let text = match json::admit(&text)? {
        Cow::Borrowed(admitted) => text.slice_ref(admitted),
        Cow::Owned(mended) => mended.into(),
    };
    if !text.trim_ascii_start().starts_with(b"[") {
        return Ok(Sent::One(without_nulls(text)));
    }
    let messages: Vec<&RawValue> = serde_json::from_slice(&text).map_err(unreadable)?;
    if !(1..=limits::BATCH).contains(&messages.len()) {
        let fault = format!("a batch holds 1 to {} messages", limits::BATCH);
        return Err(ErrorData::invalid_request(fault, None));
    }
    let each = messages
        .iter()
        .map(|message| text.slice_ref(message.get().as_bytes()));
    Ok(Sent::Batch(each.map(without_nulls).collect()))
}

pub fn unreadable(cause: serde_json::Error) -> ErrorData {
    if cause.is_data() {
        ErrorData::invalid_request("this is not a JSON-RPC message", None)
    } else {
        ErrorData::parse_error(format!("this is not JSON: {cause}"), None)
    }
}

/// A member that is null is absent. A tool's arguments are left to its schema, since some hold JSON of the caller's own.
fn without_nulls(message: Bytes) -> Bytes {
    fn strip(value: &mut Value) {
        let Value::Object(members) = value else {
            return;
        };
        members.retain(|_, member| !member.is_null());
        for (name, member) in members {
            if name != "arguments" {
                strip(member);
            }
        }
    }
    // Most messages have none, and are not parsed twice.
    if !str::from_utf8(&message).is_ok_and(|text| text.contains("null")) {
        return message;
    }
    let Ok(mut value) = serde_json::from_slice::<Value>(&message) else {
        return message;
    };
    strip(&mut value);
    value.to_string().into()
}

/// As much of a message as a transport needs. Reading it keeps nothing else.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Head<'a> {
    pub id: Option<RequestId>,
    pub method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

impl<'a> Head<'a> {
    pub fn of(message: &'a [u8]) -> Self {
        serde_json::from_slice(message).unwrap_or_default()
    }

    pub fn is(&self, method: &str) -> bool {
        self.method.as_deref() == Some(method)
    }

    /// The request that this message cancels.
    pub fn cancels(&self) -> Option<RequestId> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Cancel {
            request_id: RequestId,
        }
        let params = self.params.filter(|_| self.is("notifications/cancelled"))?;
        serde_json::from_str::<Cancel>(params.get())
            .ok()
            .map(|cancel| cancel.request_id)
    }

    /// What is wrong with it, if it is an `initialize` that rmcp would not take for one.
    pub fn initialize_fault(&self) -> Option<ErrorData> {
        let params = self.params.map_or("{}", RawValue::get);
        self.is("initialize")
            .then(|| fault::<InitializeRequestParams>(params))?
    }
}

/// The error for a request that rmcp could not place: its method is unknown, or its parameters do not fit it.
pub fn misfit(method: &str, params: Option<Value>) -> ErrorData {
    let params = params.map_or("{}".into(), |params| params.to_string());
    let fault = match method {
        "initialize" => fault::<InitializeRequestParams>(&params),
        "tools/call" => fault::<CallToolRequestParams>(&params),
        "resources/read" => fault::<ReadResourceRequestParams>(&params),
        "resources/subscribe" | "resources/unsubscribe" => fault::<SubscribeRequestParams>(&params),
        "completion/complete" => fault::<CompleteRequestParams>(&params),
        "tools/list" | "resources/list" | "resources/templates/list" => {
            fault::<PaginatedRequestParams>(&params)
        }
        _ => None,
    };
    fault.unwrap_or_else(|| {
        let unknown = format!("unknown method {}", crate::base::text::quote(method));
        ErrorData::new(ErrorCode::METHOD_NOT_FOUND, unknown, None)
    })
}

fn fault<T: DeserializeOwned>(params: &str) -> Option<ErrorData> {
    let mut params = serde_json::Deserializer::from_str(params);
    let cause = serde_path_to_error::deserialize::<_, T>(&mut params).err()?;
    let fault = format!(
        "params: {}",
        crate::base::text::head(&cause.to_string(), 300)
    );
    Some(ErrorData::invalid_params(fault, None))
}
