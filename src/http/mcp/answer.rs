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
use futures_util::{FutureExt, StreamExt};
use http_body::Body as _;
use http_body_util::{BodyExt, combinators::BoxBody};
use rmcp::ErrorData;
use rmcp::model::{RequestId, ServerJsonRpcMessage};
use std::convert::Infallible;
use std::time::Duration;

const JSON: &str = "application/json";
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

impl Answer {
    pub fn of(response: http::Response<BoxBody<Bytes, Infallible>>) -> Self {
        if response.body().size_hint().exact().is_none() {
            let chunks = response.into_body().into_data_stream();
            return Self::Events(chunks.map(|Ok(chunk)| chunk).boxed_local());
        }
        let (head, body) = response.into_parts();
        let status =
            StatusCode::from_u16(head.status.as_u16()).expect("both versions take the same codes");
        // A body whose size is known is there already.
        let body = body
            .collect()
            .now_or_never()
            .map_or_else(Bytes::new, |Ok(body)| body.to_bytes());
        if body.is_empty() && status.is_success() {
            return Self::Nothing;
        }
        if head
            .headers
            .get(http::header::CONTENT_TYPE)
            .is_some_and(|kind| kind == JSON)
        {
            return Self::Json(status, body);
        }
        let why = String::from_utf8_lossy(&body).into_owned();
        Self::error(status, ErrorData::invalid_request(why, None), None)
    }

    /// Of a message that never reached rmcp.
    pub fn refusal(error: ErrorData, id: Option<RequestId>) -> Self {
        let status = match message::is_too_large(&error) {
            true => StatusCode::PAYLOAD_TOO_LARGE,
            false => StatusCode::BAD_REQUEST,
        };
        Self::error(status, error, id)
    }

    fn error(status: StatusCode, error: ErrorData, id: Option<RequestId>) -> Self {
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
