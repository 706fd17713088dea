//! The MCP port: `/mcp`, which is MCP's Streamable HTTP transport on actix-web, and `/metrics`.
//!
//! Each request is served by itself, so every revision takes one path, and a closed socket drops the call's future, which
//! cancels its wait. What the older revisions need from a session (an id, cancellation, a stream of notifications)
//! is added here from the records in [`crate::service::clients`].

mod answer;
mod exchange;
mod headers;
mod notifications;

use super::guard::{self, Refusal, header_text};
use crate::base::Id;
use crate::domain::config::{Derived, Toolset};
use crate::mcp::message::{self, Head, Sent};
use crate::mcp::single::Peers;
use crate::service::clients::Client;
use crate::service::{Service, Who};
use crate::tools::dispatch::GatewayHandle;
use actix_web::dev::Payload;
use actix_web::http::{StatusCode, header};
use actix_web::{FromRequest, HttpMessage, HttpRequest, HttpResponse, ResponseError, web};
use answer::{Accepts, Answer};
use exchange::Exchange;
use futures_util::FutureExt;
use rmcp::ErrorData;
use serde::{Deserialize, Serialize};
use std::future::{Ready, ready};
use std::rc::Rc;

const SESSION_HEADER: &str = "mcp-session-id";

type Served = Result<HttpResponse, Refusal>;

pub struct Endpoint {
    service: Rc<Service>,
    gateway: GatewayHandle,
    /// The names that `Host` and `Origin` may have.
    hosts: Derived<Vec<String>>,
    peers: Peers,
    streams: notifications::Streams,
}

pub fn routes(service: &Rc<Service>, gateway: &GatewayHandle, routes: &mut web::ServiceConfig) {
    // One resource with both paths would match them by a regular expression, on every call.
    let mcp = |path| {
        web::resource(path)
            .post(post)
            .get(notifications::stream)
            .delete(end_session)
            .default_service(web::to(async |_: Visitor| wrong_method()))
    };
    let oauth = [
        "/.well-known/{document:.*}",
        "/register",
        "/authorize",
        "/token",
    ];
    let nothing = async |_: Visitor| -> Served {
        Err(Refusal::new(
            StatusCode::NOT_FOUND,
            "nothing is here; MCP is at /mcp",
        ))
    };
    let bad_query =
        |_, _: &_| Refusal::new(StatusCode::BAD_REQUEST, "no toolset has this name").into();
    routes
        .app_data(Rc::new(Endpoint::new(service, gateway)))
        .app_data(web::QueryConfig::default().error_handler(bad_query))
        .service(mcp("/mcp"))
        .service(mcp("/mcp/"))
        .service(web::resource(["/metrics", "/metrics/"]).to(metrics))
        .service(web::resource(oauth).to(no_oauth))
        .default_service(web::to(nothing));
}

impl Endpoint {
    fn new(service: &Rc<Service>, gateway: &GatewayHandle) -> Self {
        Self {
            service: service.clone(),
            gateway: gateway.clone(),
            hosts: Derived::default(),
            peers: Peers::default(),
            streams: Default::default(),
        }
    }

    /// The endpoint, for a request from a site that may use it.
    fn of(request: &HttpRequest) -> Result<&Rc<Self>, Refusal> {
        let endpoint: &Rc<Self> = request.app_data().expect("the routes are given it");
        let config = endpoint.service.config();
        if !config.http {
            return Err(Refusal::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "MCP over HTTP is switched off",
            ));
        }
        guard::check_site(request, &endpoint.hosts.get(&config, guard::allowed_hosts))?;
        Ok(endpoint)
    }
}

/// A request that has passed the guard. It is a handler's only way to the service.
struct Visitor {
    endpoint: Rc<Endpoint>,
    request: HttpRequest,
    name: Id,
    who: Who,
}

impl FromRequest for Visitor {
    type Error = Refusal;
    type Future = Ready<Result<Self, Refusal>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Endpoint::of(request).and_then(|endpoint| {
            let (caller, who) = guard::identify(&endpoint.service, request)?;
            Ok(Self {
                endpoint: endpoint.clone(),
                request: request.clone(),
                name: caller.name.clone(),
                who,
            })
        }))
    }
}

impl Visitor {
    /// The MCP session that the request names, if it names one.
    fn session(&self) -> Result<Option<Client>, Refusal> {
        let Some(id) = header_text(&self.request, SESSION_HEADER) else {
            return Ok(None);
        };
        let service = &self.endpoint.service;
        match service
            .clients()
            .session(id, &self.name, service.config().session_ttl_ms)?
        {
            None => Err(Refusal::new(
                StatusCode::NOT_FOUND,
                "unknown MCP session; initialize again",
            )),
            client => Ok(client),
        }
    }

    /// For every response that may stay open.
    fn respond(&self, response: HttpResponse) -> Served {
        Ok(guard::end_with_token(&self.request, response))
    }
}

#[derive(Deserialize)]
struct Options {
    toolset: Option<Toolset>,
}

async fn post(visitor: Visitor, options: web::Query<Options>, payload: web::Payload) -> Served {
    let request = &visitor.request;
    let accepts = Accepts::of(request);
    let body = guard::read_body(payload).await?;
    // A web page can send the other types to any site without asking.
    if !request.content_type().eq_ignore_ascii_case(answer::JSON) {
        let error = ErrorData::invalid_request("send Content-Type: application/json", None);
        return Ok(
            Answer::error(StatusCode::UNSUPPORTED_MEDIA_TYPE, error, None).response(accepts),
        );
    }
    let sent = match message::read(body.bytes.clone()) {
        Ok(sent) => sent,
        Err(error) => return Ok(Answer::refusal(error, Head::of(&body.bytes).id).response(accepts)),
    };
    let clients = visitor.endpoint.service.clients();
    let agent = header_text(request, header::USER_AGENT).unwrap_or_default();
    // Only 2026-07-28 sends this header, and it has no sessions.
    let opens_session = !request.headers().contains_key(headers::METHOD)
        && matches!(&sent, Sent::One(Ok(message)) if message.head.is("initialize"));
    let client = if opens_session {
        Box::pin(clients.open_session(&visitor.name, agent)).await
    } else {
        visitor
            .session()?
            .unwrap_or_else(|| clients.sessionless(&visitor.name, agent))
    };
    client.touch();
    let session = opens_session.then(|| client.id.clone());
    let exchange = Exchange {
        endpoint: visitor.endpoint.clone(),
        request: request.clone(),
        who: visitor.who.clone(),
        toolset: options.toolset,
        client,
    };
    let room = body.room;
    drop(body.bytes);
    let answer = async move {
        let _room = room;
        exchange.answer(sent, accepts).await
    };
    let mut response = answer::respond(answer.boxed_local(), accepts).await;
    if let Some(id) = session {
        let id = header::HeaderValue::from_str(&id).expect("an id is a UUID");
        response
            .headers_mut()
            .insert(header::HeaderName::from_static(SESSION_HEADER), id);
    }
    visitor.respond(response)
}

async fn end_session(visitor: Visitor) -> Served {
    let Some(client) = visitor.session()? else {
        return Ok(wrong_method());
    };
    visitor.endpoint.service.clients().close(&client).await?;
    Ok(HttpResponse::NoContent().finish())
}

fn wrong_method() -> HttpResponse {
    let why = "use POST; GET and DELETE need an Mcp-Session-Id";
    let mut response = Refusal::new(StatusCode::METHOD_NOT_ALLOWED, why).error_response();
    let allowed = header::HeaderValue::from_static("GET, POST, DELETE");
    response.headers_mut().insert(header::ALLOW, allowed);
    response
}

async fn metrics(visitor: Visitor) -> HttpResponse {
    HttpResponse::Ok()
        .content_type("application/openmetrics-text; version=1.0.0; charset=utf-8")
        .body(visitor.endpoint.service.metrics())
}

/// A client that has OAuth answers a 401 by trying these paths, and shows its user only what the last of them says.
async fn no_oauth(request: HttpRequest) -> Served {
    #[derive(Serialize)]
    struct OAuthError {
        error: &'static str,
        error_description: &'static str,
    }
    Endpoint::of(&request)?;
    Ok(HttpResponse::NotFound().json(OAuthError {
        error: "invalid_request",
        error_description: "rice has no OAuth, and needs a valid token. Make one with `rice token create NAME`, and \
                            send it as Authorization: Bearer <token>",
    }))
}
