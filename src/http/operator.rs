//! The operator's API and the panel's files, on a loopback port of their own that no MCP token opens.
//!
//! There are two ways in. The shim holds a secret, and relays requests that have passed dsh's login. `rice panel`
//! gives a one-time link, which is exchanged for a cookie.

use super::guard::{self, LOOPBACK_NAMES, Refusal};
use super::{listener, panel_feed};
use crate::base::error::{Code, Error, Result};
use crate::base::net;
use crate::base::package::{Package, SHARED};
use crate::base::secret::{digest, mint};
use crate::domain::policy::Caller;
use crate::host::shim::OperatorAccess;
use crate::service::tokens::TokenChange;
use crate::service::{Service, Who};
use crate::tools::dispatch::{GatewayHandle, Request};
use crate::tools::operator::OperatorRequest;
use crate::tools::reply::{Content, Reply};
use actix_web::http::{Method, StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, ResponseError, web};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

const LINK_LIFE: Duration = Duration::from_secs(300);

pub struct Operator {
    service: Rc<Service>,
    gateway: GatewayHandle,
    port: u16,
    secret: String,
    /// One-time links by digest, with when each was made.
    links: RefCell<HashMap<String, Instant>>,
    /// Browsers that came in by a link: the digest of each one's cookie, by its path. A browser sends a cookie to
    /// every port of a host, so each is tied to a path that no other server will have.
    browsers: RefCell<HashMap<String, String>>,
}

#[derive(Deserialize)]
struct Selection {
    id: Option<String>,
}

#[derive(Deserialize)]
struct ToolCall {
    tool: String,
    #[serde(default)]
    args: Map<String, Value>,
}

/// Sends a request through the gateway as the operator. Dropping the future ends its waiting.
pub(super) async fn ask(gateway: &GatewayHandle, request: Request) -> Result<Reply> {
    let gone = CancellationToken::new();
    let _guard = gone.clone().drop_guard();
    let who = Who::Trusted(Arc::new(Caller::operator()));
    gateway.ask((who, request), gone).await
}

fn query<T: DeserializeOwned>(query: &str) -> Result<T> {
    serde_urlencoded::from_str(query)
        .map_err(|error| Code::InvalidArgument.error(error.to_string()))
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    crate::base::json::parse(body, "the body is not what this route takes")
}

fn failure(error: &Error) -> HttpResponse {
    HttpResponse::build(match error.code {
        Code::InvalidArgument | Code::TooLarge => StatusCode::BAD_REQUEST,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::Forbidden | Code::Denied => StatusCode::FORBIDDEN,
        Code::Conflict => StatusCode::CONFLICT,
        Code::Overloaded | Code::HostUnavailable | Code::HostError => StatusCode::BAD_GATEWAY,
    })
    .json(error)
}

fn file(path: &str) -> Option<HttpResponse> {
    let path = if path.is_empty() { "index.html" } else { path };
    let (_, extension) = path.rsplit_once('.').filter(|_| !path.contains(".."))?;
    let media_type = SHARED.media_types.get(extension)?.as_str();
    Some(
        HttpResponse::Ok()
            .content_type(media_type)
            .body(Package::get(&format!("panel/{path}"))?.data.into_owned()),
    )
}

impl Operator {
    pub async fn start(
        service: &Rc<Service>,
        gateway: &GatewayHandle,
    ) -> std::io::Result<Rc<Self>> {
        let socket = net::bind_loopback(0)?;
        let operator = Rc::new(Self {
            service: service.clone(),
            gateway: gateway.clone(),
            port: socket.local_addr()?.port(),
            secret: mint(),
            links: RefCell::default(),
            browsers: RefCell::default(),
        });
        let served = operator.clone();
        listener::serve(socket, move |request, payload| {
            served.clone().serve(request, payload)
        })
        .await;
        Ok(operator)
    }

    pub fn access(&self) -> OperatorAccess<'_> {
        OperatorAccess {
            port: self.port,
            secret: &self.secret,
        }
    }

    pub fn one_time_link(&self) -> String {
        let (secret, mut links) = (mint(), self.links.borrow_mut());
        links.retain(|_, made| made.elapsed() < LINK_LIFE);
        links.insert(digest(&secret), Instant::now());
        format!("http://127.0.0.1:{}/enter/{secret}", self.port)
    }

    async fn serve(self: Rc<Self>, request: HttpRequest, payload: web::Payload) -> HttpResponse {
        let mut response = self
            .admit(&request, payload)
            .await
            .unwrap_or_else(|refusal| refusal.error_response());
        let headers = [
            (header::CONTENT_SECURITY_POLICY, &*SHARED.content_policy),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-store"),
        ];
        for (name, value) in headers {
            response
                .headers_mut()
                .insert(name, header::HeaderValue::from_static(value));
        }
        response
    }

    async fn admit(
        &self,
        request: &HttpRequest,
        payload: web::Payload,
    ) -> Result<HttpResponse, Refusal> {
        guard::check_site(request, &LOOPBACK_NAMES)?;
        let refused = || {
            Refusal::new(
                StatusCode::UNAUTHORIZED,
                "open the panel in dsh, or get a new link with `rice panel`",
            )
        };
        let path = request.path().trim_start_matches('/');
        let (first, rest) = path.split_once('/').unwrap_or((path, ""));
        let path = if guard::bearer(request)
            .is_some_and(|secret| digest(secret) == digest(&self.secret))
        {
            path
        } else if first == "enter" {
            return self.enter(rest).ok_or_else(refused);
        } else if self.knows_browser(request, first) {
            rest
        } else {
            return Err(refused());
        };
        let answer = match *request.method() {
            Method::GET => self.get(path, request.query_string()).await,
            // A page on another port cannot send this media type without a preflight, which we never grant.
            Method::POST
                if guard::header_text(request, header::CONTENT_TYPE)
                    .is_some_and(|kind| kind.starts_with("application/json")) =>
            {
                self.post(path, &guard::read_body(payload).await?.bytes)
                    .await
            }
            _ => {
                return Err(Refusal::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "use GET, or POST with JSON",
                ));
            }
        };
        Ok(answer.unwrap_or_else(|error| failure(&error)))
    }

    fn enter(&self, link: &str) -> Option<HttpResponse> {
        self.links
            .borrow_mut()
            .remove(&digest(link))
            .filter(|made| made.elapsed() < LINK_LIFE)?;
        let (path, cookie) = (crate::base::new_id().to_string(), mint());
        self.browsers
            .borrow_mut()
            .insert(path.clone(), digest(&cookie));
        let cookie = format!("rice={cookie}; Path=/{path}/; HttpOnly; SameSite=Strict");
        Some(
            HttpResponse::SeeOther()
                .insert_header((header::SET_COOKIE, cookie))
                .insert_header((header::LOCATION, format!("/{path}/")))
                .finish(),
        )
    }

    fn knows_browser(&self, request: &HttpRequest, path: &str) -> bool {
        let cookies = guard::header_text(request, header::COOKIE)
            .unwrap_or_default()
            .split(';');
        let mut ours = cookies.filter_map(|cookie| cookie.trim().strip_prefix("rice="));
        self.browsers
            .borrow()
            .get(path)
            .is_some_and(|known| ours.any(|cookie| digest(cookie) == *known))
    }

    async fn get(&self, path: &str, given: &str) -> Result<HttpResponse> {
        self.operate(match path {
            "api/events" => {
                return Ok(panel_feed::stream(
                    &self.service,
                    &self.gateway,
                    query(given)?,
                ));
            }
            "api/waiting" => OperatorRequest::Waiting(query::<Selection>(given)?.id),
            "api/audit" => OperatorRequest::Audit(query(given)?),
            "api/endpoints" => OperatorRequest::Endpoints,
            "api/setup" => OperatorRequest::Setup,
            _ => return file(path).ok_or_else(|| Code::NotFound.error("no such page")),
        })
        .await
    }

    async fn post(&self, path: &str, body: &[u8]) -> Result<HttpResponse> {
        self.operate(match path {
            "api/call" => return Ok(self.call(parse(body)?).await),
            "api/decide" => OperatorRequest::Decide(parse(body)?),
            "api/settings" => OperatorRequest::Settings(parse(body)?),
            "api/tokens/create" => OperatorRequest::TokenCreate(parse(body)?),
            "api/tokens/limit" => OperatorRequest::TokenLimit(parse(body)?),
            "api/tokens/revoke" => OperatorRequest::TokenRevoke(parse::<TokenChange>(body)?.name),
            _ => return Err(Code::NotFound.error("no such route")),
        })
        .await
    }

    async fn operate(&self, request: OperatorRequest) -> Result<HttpResponse> {
        let reply = ask(&self.gateway, Request::Operator(Box::new(request))).await?;
        Ok(HttpResponse::Ok()
            .content_type("application/json")
            .body(reply.content()?.text))
    }

    /// Any tool, as the caller `operator`. The reply is the tool's own, with 422 if it is an error.
    async fn call(&self, ToolCall { tool, args }: ToolCall) -> HttpResponse {
        let reply = Content::from(ask(&self.gateway, Request::Tool { name: tool, args }).await);
        let status = if reply.is_error {
            StatusCode::UNPROCESSABLE_ENTITY
        } else {
            StatusCode::OK
        };
        HttpResponse::build(status)
            .content_type(if reply.plain {
                "text/plain"
            } else {
                "application/json"
            })
            .body(reply.text)
    }
}
