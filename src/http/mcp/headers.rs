//! What MCP asks of the headers of a POST. From revision 2026-07-28 they repeat parts of the body, so that a proxy can
//! route without reading it, and the two must then agree.

use crate::base::text;
use actix_web::http::header::HeaderMap;
use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, GetMeta, ProtocolVersion};
use rmcp::transport::common::http_header::{BASE64_HEADER_PREFIX, BASE64_HEADER_SUFFIX};
use std::borrow::Cow;

const VERSION: &str = "mcp-protocol-version";
pub const METHOD: &str = "mcp-method";
const NAME: &str = "mcp-name";

type Checked<T = ()> = Result<T, ErrorData>;

/// Gives the revision that the headers name. A client that names none is of the first that had this transport.
pub fn check(
    headers: &HeaderMap,
    method: &str,
    message: &ClientJsonRpcMessage,
) -> Checked<ProtocolVersion> {
    let named = only(headers, VERSION)?;
    let request = match message {
        ClientJsonRpcMessage::Request(request) => Some(&request.request),
        _ => None,
    };
    let opens = matches!(request, Some(ClientRequest::InitializeRequest(_)));
    let in_body = match request {
        Some(ClientRequest::InitializeRequest(opening)) => {
            Some(opening.params.protocol_version.clone())
        }
        _ => request.and_then(|request| request.get_meta().protocol_version()),
    };
    let mut known = ProtocolVersion::KNOWN_VERSIONS.iter();
    let known = known.find(|known| Some(known.as_str()) == named);
    // One that the body names too is answered with the list of those that rice has.
    if let (Some(named), None, None) = (named, known, &in_body) {
        let fault = format!(
            "{VERSION} is {}, which is no revision that rice has",
            text::quote(named)
        );
        return Err(ErrorData::invalid_request(fault, None));
    }

    let repeats_body =
        named.is_some_and(|named| named >= ProtocolVersion::STANDARD_HEADERS.as_str());
    if repeats_body {
        let is_required = request.is_some() && !opens;
        agree(METHOD, only(headers, METHOD)?, method, is_required)?;
        if let Some(subject) = request.and_then(subject_of) {
            let name = only(headers, NAME)?.map(decoded).transpose()?;
            agree(NAME, name.as_deref(), subject, true)?;
        }
    }
    match (request, in_body) {
        (_, Some(version)) if opens => agree(VERSION, named, version.as_str(), false)
            .map_err(|fault| ErrorData::invalid_request(fault.message, None))?,
        (_, Some(version)) => agree(VERSION, named, version.as_str(), true)?,
        (Some(request), None)
            if repeats_body || matches!(request, ClientRequest::DiscoverRequest(_)) =>
        {
            let lacking = request
                .get_meta()
                .missing_required_keys(&ProtocolVersion::V_2026_07_28);
            return Err(ErrorData::invalid_params(
                format!("_meta lacks {}", lacking.join(", ")),
                None,
            ));
        }
        _ => {}
    }
    Ok(known.cloned().unwrap_or(ProtocolVersion::V_2025_03_26))
}

/// The tool, resource or task that a request is about.
fn subject_of(request: &ClientRequest) -> Option<&str> {
    use ClientRequest::*;
    Some(match request {
        CallToolRequest(request) => &request.params.name,
        GetPromptRequest(request) => &request.params.name,
        ReadResourceRequest(request) => &request.params.uri,
        SubscribeRequest(request) => &request.params.uri,
        UnsubscribeRequest(request) => &request.params.uri,
        GetTaskRequest(request) => &request.params.task_id,
        UpdateTaskRequest(request) => &request.params.task_id,
        CancelTaskRequest(request) => &request.params.task_id,
        _ => return None,
    })
}

fn mismatch(fault: String) -> ErrorData {
    ErrorData::header_mismatch(fault, None)
}

/// A proxy could go by another of several values than rice does.
fn only<'a>(headers: &'a HeaderMap, name: &str) -> Checked<Option<&'a str>> {
    let mut values = headers.get_all(name).map(|value| value.to_str());
    match (values.next().transpose(), values.next()) {
        (Ok(value), None) => Ok(value),
        _ => Err(mismatch(format!("send {name} once, in ASCII"))),
    }
}

fn decoded(value: &str) -> Checked<Cow<'_, str>> {
    let wrapped = value.strip_prefix(BASE64_HEADER_PREFIX);
    let Some(code) = wrapped.and_then(|rest| rest.strip_suffix(BASE64_HEADER_SUFFIX)) else {
        return Ok(value.into());
    };
    let bytes = BASE64_STANDARD.decode(code).ok();
    let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
    text.map(Cow::Owned)
        .ok_or_else(|| mismatch(format!("{NAME} is not text in base64")))
}

fn agree(name: &str, sent: Option<&str>, in_body: &str, is_required: bool) -> Checked {
    if sent.map_or(!is_required, |sent| sent == in_body) {
        return Ok(());
    }
    let wanted = text::quote(in_body);
    Err(mismatch(format!(
        "the header {name} must be {wanted}, as in the body"
    )))
}
