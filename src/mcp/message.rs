//! What a client's text goes through before rmcp reads it, over HTTP and stdio alike.

use crate::base::error::{Code, Error};
use crate::base::{json, limits, text};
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
    One(Read),
    /// Revision 2025-03-26 has these. Their replies go back as one list.
    Batch(Vec<Read>),
}

pub type Read = Result<Message, Box<Refused>>;

pub struct Message {
    pub head: Head,
    pub text: Bytes,
}

pub struct Refused {
    pub error: ErrorData,
    pub id: Option<RequestId>,
}

/// Bounds and mends a body or a line, and splits it if it is a batch.
pub fn read(text: Bytes) -> Result<Sent, ErrorData> {
    let text = match json::admit(&text)? {
        Cow::Borrowed(admitted) => text.slice_ref(admitted),
        Cow::Owned(mended) => mended.into(),
    };
    if !text.trim_ascii_start().starts_with(b"[") {
        return Ok(Sent::One(read_one(text)));
    }
    let messages: Vec<&RawValue> = serde_json::from_slice(&text).map_err(unreadable)?;
    if !(1..=limits::BATCH).contains(&messages.len()) {
        let fault = format!("a batch holds 1 to {} messages", limits::BATCH);
        return Err(ErrorData::invalid_request(fault, None));
    }
    let each = messages
        .iter()
        .map(|message| text.slice_ref(message.get().as_bytes()));
    Ok(Sent::Batch(each.map(read_one).collect()))
}

fn read_one(text: Bytes) -> Read {
    let text = without_nulls(text);
    let refused = |error, id| Box::new(Refused { error, id });
    let envelope: Envelope =
        serde_json::from_slice(&text).map_err(|cause| refused(unreadable(cause), None))?;
    let params = envelope.params.map_or("{}", RawValue::get);
    let head = envelope.head();
    // rmcp would take it for another method, and end a connection that starts with one.
    if head.is("initialize")
        && !is_sessionless(params)
        && let Some(fault) = fault::<InitializeRequestParams>(params)
    {
        return Err(refused(fault, head.id));
    }
    Ok(Message { head, text })
}

/// Whether the parameters are of revision 2026-07-28 or later, which has no `initialize` and no `resources/subscribe`.
fn is_sessionless(params: &str) -> bool {
    #[derive(Deserialize)]
    struct Params {
        _meta: Meta,
    }
    #[derive(Deserialize)]
    struct Meta {
        #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
        _version: String,
    }
    serde_json::from_str::<Params>(params).is_ok()
}

pub fn is_too_large(error: &ErrorData) -> bool {
    let ours = error
        .data
        .as_ref()
        .and_then(|data| Error::deserialize(data).ok());
    ours.is_some_and(|error| error.code == Code::TooLarge)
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

/// Reading this keeps nothing of the parameters.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope<'a> {
    id: Option<RequestId>,
    method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cancel {
    request_id: RequestId,
}

/// As much of a message as a transport needs.
pub struct Head {
    pub id: Option<RequestId>,
    pub method: Option<String>,
    /// The request that it cancels.
    pub cancels: Option<RequestId>,
}

impl Envelope<'_> {
    fn head(self) -> Head {
        let is_cancel = self.method.as_deref() == Some("notifications/cancelled");
        let params = self.params.filter(|_| is_cancel);
        let cancel = params.and_then(|params| serde_json::from_str::<Cancel>(params.get()).ok());
        Head {
            id: self.id,
            method: self.method,
            cancels: cancel.map(|cancel| cancel.request_id),
        }
    }
}

impl Head {
    /// What can be made out of a message that was refused whole.
    pub fn of(text: &[u8]) -> Self {
        let is_object = text.trim_ascii_start().starts_with(b"{");
        let envelope = is_object.then(|| serde_json::from_slice::<Envelope>(text).ok());
        envelope.flatten().unwrap_or_default().head()
    }

    pub fn is(&self, method: &str) -> bool {
        self.method.as_deref() == Some(method)
    }
}

/// The error for a request that rmcp could not place: its method is unknown, or its parameters do not fit it.
pub fn misfit(method: &str, params: Option<Value>, has_sessions: bool) -> ErrorData {
    let params = params.map_or("{}".into(), |params| params.to_string());
    let fault = match method {
        "tools/call" => fault::<CallToolRequestParams>(&params),
        "resources/read" => fault::<ReadResourceRequestParams>(&params),
        "resources/subscribe" | "resources/unsubscribe" if has_sessions => {
            fault::<SubscribeRequestParams>(&params)
        }
        "tasks/get" | "tasks/cancel" => fault::<rmcp::model::GetTaskParams>(&params),
        "tasks/update" => fault::<rmcp::model::UpdateTaskParams>(&params),
        "completion/complete" => fault::<CompleteRequestParams>(&params),
        "tools/list" | "resources/list" | "resources/templates/list" => {
            fault::<PaginatedRequestParams>(&params)
        }
        _ => None,
    };
    fault.unwrap_or_else(|| {
        let unknown = format!("unknown method {}", text::quote(method));
        ErrorData::new(ErrorCode::METHOD_NOT_FOUND, unknown, None)
    })
}

fn fault<T: DeserializeOwned>(params: &str) -> Option<ErrorData> {
    let mut params = serde_json::Deserializer::from_str(params);
    let cause = serde_path_to_error::deserialize::<_, T>(&mut params).err()?;
    let fault = format!("params: {}", text::head(&cause.to_string(), 300));
    Some(ErrorData::invalid_params(fault, None))
}
