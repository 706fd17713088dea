//! The answer to a POST, in a form that the client can read.

use crate::base::text;
use crate::http::guard::header_text;
use crate::http::sse;
use crate::mcp::message;
use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse};
use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::{self, LocalBoxStream};
use futures_util::{FutureExt, Stream, StreamExt};
use rmcp::ErrorData;
use rmcp::model::{
    ClientRequest, ErrorCode, GetMeta, ProtocolVersion, RequestId, ServerJsonRpcMessage,
};
use std::time::Duration;

pub const JSON: &str = "application/json";
/// A call that takes longer sends its headers now, since clients and proxies drop a request that stays silent.
const EARLY_HEADERS: Duration = Duration::from_secs(1);

/// The forms of reply that a client can read.
#[derive(Clone, Copy)]
pub struct Accepts {
    json: bool,
    pub events: bool,
}

impl Accepts {
    pub fn of(request: &HttpRequest) -> Self {
        let accept = header_text(request, header::ACCEPT).unwrap_or_default();
        let lists = |wanted: &str| {
            accept
                .split([',', ';'])
                .any(|range| range.trim().eq_ignore_ascii_case(wanted))
        };
        let events = lists(sse::MEDIA_TYPE);
        Self {
            json: !events || lists(JSON) || lists("*/*"),
            events,
        }
    }
}

pub enum Answer {
    /// To a notification, or a call that was cancelled.
    Nothing,
    Json(StatusCode, Bytes),
    Events(LocalBoxStream<'static, Bytes>),
}

/// Which errors of a request show in the HTTP status too.
#[derive(Clone, Copy)]
pub enum Statuses {
    /// Before revision 2026-07-28, none.
    Older,
    Current {
        lacks_meta: bool,
    },
}

impl Statuses {
    pub fn of(request: &ClientRequest) -> Self {
        let meta = request.get_meta();
        if meta.protocol_version().is_none() {
            return Self::Older;
        }
        let lacks_meta = !meta
            .missing_required_keys(&ProtocolVersion::V_2026_07_28)
            .is_empty();
        Self::Current { lacks_meta }
    }

    fn of_error(self, code: ErrorCode) -> StatusCode {
        let Self::Current { lacks_meta } = self else {
            return StatusCode::OK;
        };
        match code {
            ErrorCode::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
            ErrorCode::UNSUPPORTED_PROTOCOL_VERSION
            | ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY => StatusCode::BAD_REQUEST,
            ErrorCode::INVALID_PARAMS if lacks_meta => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        }
    }
}

impl Answer {
    /// It is a stream only if something comes before the result.
    pub async fn of(
        mut messages: impl Stream<Item = ServerJsonRpcMessage> + Unpin + 'static,
        statuses: Statuses,
    ) -> Self {
        let Some(first) = messages.next().await else {
            return Self::Nothing;
        };
        let status = match &first {
            ServerJsonRpcMessage::Response(_) => StatusCode::OK,
            ServerJsonRpcMessage::Error(refusal) => statuses.of_error(refusal.error.code),
            _ => {
                let all = stream::iter([first]).chain(messages);
                return Self::Events(all.map(|message| sse::json_event(&message)).boxed_local());
            }
        };
        Self::Json(status, text::json(&first).into())
    }

    /// Of a message that never reached rmcp.
    pub fn refusal(error: ErrorData, id: Option<RequestId>) -> Self {
        let status = match message::is_too_large(&error) {
            true => StatusCode::PAYLOAD_TOO_LARGE,
            false => StatusCode::BAD_REQUEST,
        };
        Self::error(status, error, id)
    }

    pub fn error(status: StatusCode, error: ErrorData, id: Option<RequestId>) -> Self {
        Self::Json(
            status,
            text::json(&ServerJsonRpcMessage::error(error, id)).into(),
        )
    }

    /// The answer to a batch. Its calls report no progress, so none of them is a stream.
    pub fn list(answers: Vec<Self>) -> Self {
        let bodies = answers.iter().filter_map(|answer| match answer {
            Self::Json(_, body) => Some(&body[..]),
            _ => None,
        });
        match bodies.collect::<Vec<_>>().join(&b',') {
            joined if joined.is_empty() => Self::Nothing,
            joined => Self::Json(StatusCode::OK, [b"[", &joined[..], b"]"].concat().into()),
        }
    }

    pub fn response(self, accepts: Accepts) -> HttpResponse {
        match self {
            Self::Nothing => HttpResponse::Accepted().finish(),
            Self::Json(status, body) if accepts.json || status != StatusCode::OK => {
                HttpResponse::build(status)
                    .insert_header((header::CONTENT_TYPE, header::HeaderValue::from_static(JSON)))
                    .body(body)
            }
            answer => sse::events(answer.chunks(|json| sse::event(&json))),
        }
    }

    fn chunks(self, frame: fn(Bytes) -> Bytes) -> LocalBoxStream<'static, Bytes> {
        match self {
            Self::Nothing => stream::empty().boxed_local(),
            Self::Json(_, body) => stream::iter([frame(body)]).boxed_local(),
            Self::Events(events) => events,
        }
    }
}

pub async fn respond(
    mut answer: LocalBoxFuture<'static, Answer>,
    accepts: Accepts,
) -> HttpResponse {
    if let Ok(answer) = tokio::time::timeout(EARLY_HEADERS, &mut answer).await {
        return answer.response(accepts);
    }
    let later = |frame| {
        answer
            .map(move |answer| answer.chunks(frame))
            .flatten_stream()
    };
    if accepts.events {
        sse::events(later(|json| sse::event(&json)))
    } else {
        // JSON may start with any amount of white space.
        sse::kept_alive(JSON, Bytes::from_static(b" "), later(|json| json))
    }
}
