//! `/mcp`: rmcp's Streamable HTTP service, mounted on actix-web.
//!
//! rmcp runs without sessions, so every revision takes one path, and a closed socket drops the call's future, which
//! cancels its wait. What the older revisions need from a session (an id, cancellation, a stream of notifications)
//! is added here from the records in [`crate::service::clients`].

use super::guard::{self, Body, Refusal, header_text};
use super::sse;

use crate::base::error::Error;
use crate::base::{json, limits, text};
use crate::domain::config::Config;
use crate::domain::config::Toolset;
use crate::mcp::{self, Mcp, Route, Visit};
use crate::service::clients::Client;
use crate::service::{Service, Who};
use crate::tools::dispatch::GatewayHandle;
use actix_web::http::{Method, StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, ResponseError, web};
use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use http_body::Body as _;
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use rmcp::model::{RequestId, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use std::borrow::Cow;
use std::cell::RefCell;
use std::convert::Infallible;
use std::future::ready;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

const SESSION_HEADER: &str = "mcp-session-id";
const JSON: &str = "application/json";
/// A call that takes longer sends its headers now, since clients and proxies drop a request that stays silent.
const EARLY_HEADERS: Duration = Duration::from_secs(1);

type Answer = http::Response<BoxBody<Bytes, Infallible>>;

pub struct Endpoint {
    service: Rc<Service>,
    gateway: GatewayHandle,
    /// The names that `Host` and `Origin` may have, with the settings that they come from.
    hosts: RefCell<(Rc<Config>, Vec<String>)>,
    protocol: StreamableHttpService<Mcp, NeverSessionManager>,
}

/// The forms of reply that a client can read.
#[derive(Clone, Copy)]
struct Accepts {
    json: bool,
    events: bool,
}

impl Accepts {
    fn of(request: &HttpRequest) -> Self {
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

/// As much of a message as sessions need.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Preview {
    method: String,
    params: PreviewParams,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PreviewParams {
    request_id: Option<RequestId>,
}

impl Preview {
    fn of(body: &[u8]) -> Self {
        serde_json::from_slice(body).unwrap_or_default()
    }
}

impl Endpoint {
    pub fn new(service: &Rc<Service>, gateway: &GatewayHandle) -> Self {
        let mut config = StreamableHttpServerConfig::default();
        config.legacy_session_mode = false;
        config.json_response = true;
        config.sse_keep_alive = None;
        // The guard checks Host and Origin, against settings that can change.
        config.allowed_hosts.clear();
        config.max_request_body_bytes = limits::BODY_BYTES;
        let handler = Mcp {
            visit: None,
            changes: service.changes().feed.clone(),
        };
        Self {
            service: service.clone(),
            gateway: gateway.clone(),
            hosts: RefCell::default(),
            protocol: StreamableHttpService::new(
                move || Ok(handler.clone()),
                Arc::default(),
                config,
            ),
        }
    }

    fn check_site(&self, request: &HttpRequest, config: &Rc<Config>) -> Result<(), Refusal> {
        let mut hosts = self.hosts.borrow_mut();
        if !Rc::ptr_eq(&hosts.0, config) {
            *hosts = (config.clone(), guard::allowed_hosts(config));
        }
        guard::check_site(request, &hosts.1)
    }

    pub async fn serve(
        self: Rc<Self>,
        request: HttpRequest,
        payload: web::Payload,
    ) -> HttpResponse {
        self.route(&request, payload)
            .await
            .unwrap_or_else(|refusal| refusal.error_response())
    }

    async fn route(
        self: Rc<Self>,
        request: &HttpRequest,
        payload: web::Payload,
    ) -> Result<HttpResponse, Refusal> {
        let service = &self.service;
        let clients = service.clients();
        let config = service.config();
        if !config.http {
            return Err(Refusal::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "MCP over HTTP is switched off",
            ));
        }
        self.check_site(request, &config)?;
        let (caller, who) = guard::identify(service, request)?;
        match request.path().trim_end_matches('/') {
            "/mcp" => {}
            "/metrics" => {
                let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
                return Ok(HttpResponse::Ok()
                    .content_type(media_type)
                    .body(service.metrics()));
            }
            _ => {
                return Err(Refusal::new(
                    StatusCode::NOT_FOUND,
                    "nothing is here; MCP is at /mcp",
                ));
            }
        }
        let ended = || {
            Refusal::new(
                StatusCode::NOT_FOUND,
                "unknown MCP session; initialize again",
            )
        };
        let session = match header_text(request, SESSION_HEADER) {
            Some(id) => Some(
                clients
                    .session(id, &caller.name, config.session_ttl_ms)?
                    .ok_or_else(ended)?,
            ),
            None => None,
        };
        let agent = header_text(request, header::USER_AGENT).unwrap_or_default();
        match (request.method(), session) {
            (&Method::POST, Some(client)) => {
                self.post(request, read_message(payload).await?, who, client)
                    .await
            }
            (&Method::POST, None) => {
                let body = read_message(payload).await?;
                // Only 2026-07-28 sends this header, and it has no sessions.
                if request.headers().contains_key("mcp-method")
                    || Preview::of(&body.bytes).method != "initialize"
                {
                    let client = clients.sessionless(&caller.name, agent);
                    return self.post(request, body, who, client).await;
                }
                let client = Box::pin(clients.open_session(&caller.name, agent)).await;
                let id = header::HeaderValue::from_str(&client.id).expect("an id is a UUID");
                let mut response = Box::pin(self.post(request, body, who, client)).await?;
                response
                    .headers_mut()
                    .insert(header::HeaderName::from_static(SESSION_HEADER), id);
                Ok(response)
            }
            (&Method::GET, Some(client)) => Ok(self.notifications(client, who)),
            (&Method::DELETE, Some(client)) => match Box::pin(clients.close(&client)).await {
                Ok(()) => Ok(HttpResponse::NoContent().finish()),
                Err(error) => Err(Refusal::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    error.to_string(),
                )),
            },
            _ => Err(Refusal::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "use POST; GET and DELETE need an Mcp-Session-Id",
            )),
        }
    }

    async fn post(
        self: Rc<Self>,
        request: &HttpRequest,
        Body { bytes: body, room }: Body,
        who: Who,
        client: Client,
    ) -> Result<HttpResponse, Refusal> {
        client.touch();
        let accepts = Accepts::of(request);
        let route = Route::Gateway(self.gateway.clone(), who);
        let visit = Visit {
            route,
            toolset: toolset(request)?,
            conversation: client.conversation.clone(),
            takes_progress: accepts.events,
        };
        let inner = convert(request, body.clone(), visit)?;
        // Kept only if it could be a session's notification.
        let body = Some(body).filter(|body| body.len() < 4096 && client.conversation.is_some());
        let mut answer = Box::pin(async move {
            let answer = self.protocol.handle(inner).await;
            if let (Some(conversation), Some(body), http::StatusCode::ACCEPTED) =
                (&client.conversation, body, answer.status())
                && let Preview {
                    method,
                    params:
                        PreviewParams {
                            request_id: Some(id),
                        },
                } = Preview::of(&body)
                && method == "notifications/cancelled"
            {
                conversation.cancel(Some(&text::json(&id)));
            }
            self.service.clients().save_if_changed(&client).await;
            drop(room);
            answer
        });
        Ok(
            match tokio::time::timeout(EARLY_HEADERS, &mut answer).await {
                Ok(answer) => respond(answer, accepts).await,
                Err(_) if accepts.events => sse::events(answer.map(as_events).flatten_stream()),
                // JSON may start with any amount of white space.
                Err(_) => sse::kept_alive(
                    JSON,
                    Bytes::from_static(b" "),
                    answer.map(chunks).flatten_stream(),
                ),
            },
        )
    }

    /// The stream on which a session hears of changes, until it ends or its token does.
    fn notifications(self: Rc<Self>, client: Client, who: Who) -> HttpResponse {
        let told = mcp::notifications(
            self.service.changes().feed.subscribe(),
            client.conversation.clone().unwrap_or_default(),
        );
        let closing = self.service.closing().clone().cancelled_owned();
        let told = told.take_until(closing).take_while(move |_| {
            let is_upheld = !matches!(&who, Who::Bearer(caller) if !self.service.upholds(caller));
            ready(is_upheld && self.service.clients().is_open(&client))
        });
        sse::events(told.map(|notification| {
            sse::event(text::json(&ServerJsonRpcMessage::notification(notification)).as_bytes())
        }))
    }
}

async fn read_message(payload: web::Payload) -> Result<Body, Refusal> {
    let mut body = guard::read_body(payload).await?;
    let too_large = |error: Error| Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, error.to_string());
    body.bytes = match json::admit(&body.bytes).map_err(too_large)? {
        Cow::Borrowed(admitted) => body.bytes.slice_ref(admitted),
        Cow::Owned(mended) => mended.into(),
    };
    Ok(body)
}

fn toolset(request: &HttpRequest) -> Result<Option<Toolset>, Refusal> {
    #[derive(Deserialize)]
    struct Query {
        toolset: Option<Toolset>,
    }
    let query = serde_urlencoded::from_str::<Query>(request.query_string());
    query
        .map(|query| query.toolset)
        .map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "toolset must be full or core"))
}

/// actix-web and rmcp use different versions of the `http` crate. Only the headers that rmcp reads are carried over.
fn convert(
    request: &HttpRequest,
    body: Bytes,
    visit: Visit,
) -> Result<http::Request<Full<Bytes>>, Refusal> {
    let accept = http::HeaderValue::from_static("application/json, text/event-stream");
    let mut inner = http::Request::post(http::Uri::from_static("/"))
        .header(http::header::ACCEPT, accept)
        .extension(Arc::new(visit));
    for (name, value) in request.headers() {
        if name == header::HOST
            || name == header::CONTENT_TYPE
            || (name.as_str().starts_with("mcp-") && name != SESSION_HEADER)
        {
            inner = inner.header(name.as_str(), value.as_bytes());
        }
    }
    inner
        .body(Full::new(body))
        .map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error.to_string()))
}

fn is_events(answer: &Answer) -> bool {
    answer.body().size_hint().exact().is_none()
}

fn chunks(answer: Answer) -> impl Stream<Item = Bytes> {
    answer.into_body().into_data_stream().map(|Ok(chunk)| chunk)
}

fn as_events(answer: Answer) -> impl Stream<Item = Bytes> {
    if is_events(&answer) {
        return chunks(answer).left_stream();
    }
    stream::once(whole(answer).map(|json| sse::event(&json))).right_stream()
}

async fn whole(answer: Answer) -> Bytes {
    let Ok(body) = answer.into_body().collect().await;
    body.to_bytes()
}

async fn respond(answer: Answer, accepts: Accepts) -> HttpResponse {
    let status =
        StatusCode::from_u16(answer.status().as_u16()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    if is_events(&answer) || (status == StatusCode::OK && !accepts.json) {
        return sse::events(as_events(answer));
    }
    let is_json = answer
        .headers()
        .get(http::header::CONTENT_TYPE)
        .is_some_and(|media_type| media_type == JSON);
    let body = whole(answer).await;
    let mut response = HttpResponse::build(status);
    if is_json {
        response.insert_header((header::CONTENT_TYPE, header::HeaderValue::from_static(JSON)));
    }
    response.body(body)
}
