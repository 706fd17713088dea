//! The routes that the operator has once it is let in: the API, and the panel's files.

use super::{Shared, feed};
use crate::base::error::{Code, Error, Result};
use crate::base::json;
use crate::base::package::{Package, SHARED};
use crate::domain::policy::Caller;
use crate::http::guard::{self, Refusal};
use crate::http::sse;
use crate::service::Who;
use crate::service::panel::Wanted;
use crate::service::tokens::TokenChange;
use crate::tools::dispatch::{GatewayHandle, Request};
use crate::tools::logs;
use crate::tools::operator::OperatorRequest;
use crate::tools::reply::{Content, Reply};
use actix_web::dev::Payload;
use actix_web::http::StatusCode;
use actix_web::{FromRequest, HttpMessage, HttpRequest, HttpResponse, ResponseError, Route, web};
use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

const JSON: &str = "application/json";

pub fn routes(routes: &mut web::ServiceConfig) {
    use OperatorRequest::*;
    let bad_query = |cause: actix_web::error::QueryPayloadError, _: &_| {
        Code::InvalidArgument.error(cause.to_string()).into()
    };
    let missing = async || Err::<HttpResponse, _>(Code::NotFound.error("no such route"));
    routes
        .app_data(web::QueryConfig::default().error_handler(bad_query))
        .route("/api/events", web::get().to(events))
        .route("/api/waiting", get(|given: Selection| Waiting(given.id)))
        .route("/api/log", web::get().to(log))
        .route("/api/job", get(Job))
        .route("/api/audit", get(Audit))
        .route("/api/endpoints", get(|Nothing {}| Endpoints))
        .route("/api/setup", get(|Nothing {}| Setup))
        .route("/api/call", web::post().to(call))
        .route("/api/decide", post(Decide))
        .route("/api/settings", post(Settings))
        .route("/api/tokens/create", post(TokenCreate))
        .route("/api/tokens/limit", post(TokenLimit))
        .route(
            "/api/tokens/revoke",
            post(|given: TokenChange| TokenRevoke(given.name)),
        )
        .route("/", web::get().to(async || file("index.html")))
        .route(
            "/{name}",
            web::get().to(async |page: web::Path<Page>| file(&page.name)),
        )
        .default_service(web::to(missing));
}

#[derive(Deserialize)]
struct Nothing {}

#[derive(Deserialize)]
struct Selection {
    id: Option<String>,
}

#[derive(Deserialize)]
struct Page {
    name: String,
}

#[derive(Deserialize)]
struct ToolCall {
    tool: String,
    #[serde(default)]
    args: Map<String, Value>,
}

/// A JSON body, within the limits that every caller's has.
struct Json<T>(T);

impl<T: DeserializeOwned> FromRequest for Json<T> {
    type Error = actix_web::Error;
    type Future = LocalBoxFuture<'static, actix_web::Result<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        // A page on another port cannot send this media type without a preflight, which we never grant.
        let is_json = request.content_type() == JSON;
        let payload = web::Payload::from_request(request, payload);
        Box::pin(async move {
            if !is_json {
                return Err(Refusal::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "use GET, or POST with JSON",
                )
                .into());
            }
            let body = guard::read_body(payload.await?).await?;
            Ok(Self(json::parse(
                &body.bytes,
                "the body is not what this route takes",
            )?))
        })
    }
}

impl ResponseError for Error {
    fn status_code(&self) -> StatusCode {
        match self.code {
            Code::InvalidArgument | Code::TooLarge => StatusCode::BAD_REQUEST,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Forbidden | Code::Denied => StatusCode::FORBIDDEN,
            Code::Conflict => StatusCode::CONFLICT,
            Code::Overloaded | Code::HostUnavailable | Code::HostError => StatusCode::BAD_GATEWAY,
        }
    }

    fn error_response(&self) -> HttpResponse {
        HttpResponse::build(self.status_code()).json(self)
    }
}

/// Sends a request through the gateway as the operator. Dropping the future ends its waiting.
pub async fn ask(gateway: &GatewayHandle, request: Request) -> Result<Reply> {
    let gone = CancellationToken::new();
    let _guard = gone.clone().drop_guard();
    gateway.ask((who(), request), gone).await
}

fn who() -> Who {
    Who::Trusted(Arc::new(Caller::operator()))
}

fn get<T: DeserializeOwned + 'static>(request: fn(T) -> OperatorRequest) -> Route {
    web::get().to(move |operator, web::Query(given)| operate(operator, request(given)))
}

fn post<T: DeserializeOwned + 'static>(request: fn(T) -> OperatorRequest) -> Route {
    web::post().to(move |operator, Json(given)| operate(operator, request(given)))
}

async fn operate(operator: Shared, request: OperatorRequest) -> Result<HttpResponse> {
    let reply = ask(&operator.gateway, Request::Operator(Box::new(request))).await?;
    Ok(HttpResponse::Ok()
        .content_type(JSON)
        .body(reply.content()?.text))
}

async fn events(operator: Shared, web::Query(wanted): web::Query<Wanted>) -> HttpResponse {
    feed::stream(&operator.service, &operator.gateway, wanted)
}

/// Each event is a list of lines. The stream ends with the job, or with an event that is an error.
async fn log(operator: Shared, web::Query(wanted): web::Query<logs::Wanted>) -> HttpResponse {
    let wanted = logs::Wanted {
        follow: true,
        ..wanted
    };
    let batches = logs::stream(&operator.gateway, who(), wanted);
    sse::events(batches.map(|batch| match batch {
        Ok(lines) => sse::json_event(&lines),
        Err(error) => sse::json_event(&error),
    }))
}

/// Any tool, as the caller `operator`. The reply is the tool's own, with 422 if it is an error.
async fn call(operator: Shared, Json(ToolCall { tool, args }): Json<ToolCall>) -> HttpResponse {
    let reply = Content::from(ask(&operator.gateway, Request::Tool { name: tool, args }).await);
    let status = if reply.is_error {
        StatusCode::UNPROCESSABLE_ENTITY
    } else {
        StatusCode::OK
    };
    let media_type = if reply.plain { "text/plain" } else { JSON };
    HttpResponse::build(status)
        .content_type(media_type)
        .body(reply.text)
}

pub fn file(name: &str) -> Result<HttpResponse> {
    let found = || {
        let (_, extension) = name.rsplit_once('.').filter(|_| !name.contains(".."))?;
        Some((
            SHARED.media_types.get(extension)?,
            Package::get(&format!("panel/{name}"))?,
        ))
    };
    let (media_type, file) = found().ok_or_else(|| Code::NotFound.error("no such page"))?;
    Ok(HttpResponse::Ok()
        .content_type(media_type.as_str())
        .body(file.data.into_owned()))
}
