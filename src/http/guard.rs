//! What every request passes first: `Host`, `Origin`, the token, and the limit on its body.

use crate::base::limits;
use crate::domain::config::Config;
use crate::domain::policy::{Caller, Standing};
use crate::service::{Service, Who};
use actix_web::body::{BodySize, BodyStream, MessageBody};
use actix_web::http::{StatusCode, header};
use actix_web::{HttpMessage, HttpRequest, HttpResponse, ResponseError, web};
use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, stream};
use serde_json::json;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

pub const LOOPBACK_NAMES: [&str; 3] = ["127.0.0.1", "localhost", "::1"];
/// How long a stream outlives its token, so that a wait on it can still report why it ended.
const LAST_WORDS: Duration = Duration::from_millis(200);
const BODY_DEADLINE: Duration = Duration::from_secs(60);
/// So much of each body is not counted, so that large ones can never shut out ordinary calls.
const FREE_BYTES: usize = 16 * 1024;
/// How much of a refused body is read and dropped, so that its sender gets to read the refusal.
const DRAIN_BYTES: usize = 4 * limits::BODY_BYTES;

static BODY_MEMORY: Semaphore = Semaphore::const_new(limits::BODIES_BYTES);
static LOCAL: LazyLock<Arc<Caller>> = LazyLock::new(|| Arc::new(Caller::trusted("local")));

/// A request turned away before any handler saw it, as a JSON-RPC error.
#[derive(Debug)]
pub struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self(status, message.into())
    }
}

/// rice cannot tell, which says nothing against the request.
impl From<crate::base::error::Error> for Refusal {
    fn from(error: crate::base::error::Error) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.1)
    }
}

impl ResponseError for Refusal {
    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.0);
        if self.0 == StatusCode::UNAUTHORIZED {
            response.insert_header((
                header::WWW_AUTHENTICATE,
                format!("Bearer realm=\"{}\"", crate::base::NAME),
            ));
        }
        let code = if matches!(self.0.as_u16(), 401 | 403 | 404) {
            -32001
        } else {
            -32600
        };
        response.json(json!({"jsonrpc": "2.0", "error": {"code": code, "message": self.1}}))
    }
}

pub fn header_text(request: &HttpRequest, name: impl header::AsHeaderName) -> Option<&str> {
    request.headers().get(name)?.to_str().ok()
}

/// The host in `host`, `host:port`, `[v6]:port` or a URL.
fn host_name(authority: &str) -> &str {
    let authority = authority
        .split_once("://")
        .map_or(authority, |(_, rest)| rest)
        .trim_end_matches('/');
    match authority.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next().unwrap_or_default(),
        None => authority
            .split_once(':')
            .filter(|(_, port)| port.parse::<u16>().is_ok())
            .map_or(authority, |(host, _)| host),
    }
}

pub fn allowed_hosts(config: &Config) -> Vec<String> {
    let mut names: Vec<String> = LOOPBACK_NAMES.map(String::from).into();
    names.push(config.address().to_string());
    names.extend(
        config
            .allowed_hosts
            .iter()
            .map(|entry| host_name(entry).to_owned()),
    );
    if config.address().is_unspecified() {
        names.push(gethostname::gethostname().to_string_lossy().into_owned());
        names.extend(
            if_addrs::get_if_addrs()
                .unwrap_or_default()
                .iter()
                .map(|interface| interface.ip().to_string()),
        );
    }
    names
}

/// Keeps out web pages, including those that have rebound their own name to this machine.
pub fn check_site(request: &HttpRequest, names: &[impl AsRef<str>]) -> Result<(), Refusal> {
    let is_allowed = |authority: &str| {
        names
            .iter()
            .any(|name| name.as_ref().eq_ignore_ascii_case(host_name(authority)))
    };
    let foreign = |what: &str| {
        Refusal::new(
            StatusCode::FORBIDDEN,
            format!("{what} is not allowed; add its name to allowedHosts"),
        )
    };
    let host = header_text(request, header::HOST)
        .ok_or_else(|| Refusal::new(StatusCode::BAD_REQUEST, "Host is missing"))?;
    if !is_allowed(host) {
        return Err(foreign("this Host"));
    }
    // An application's own scheme passes by a listed name, but any application may call itself localhost.
    let is_trusted = |origin: &str| {
        let is_web = origin.starts_with("http://") || origin.starts_with("https://");
        let is_loopback = |name: &&str| name.eq_ignore_ascii_case(host_name(origin));
        let is_application = origin.contains("://") && !LOOPBACK_NAMES.iter().any(is_loopback);
        (is_web || is_application) && is_allowed(origin)
    };
    match request.headers().get(header::ORIGIN) {
        Some(origin) if !origin.to_str().is_ok_and(is_trusted) => Err(foreign("this Origin")),
        _ => Ok(()),
    }
}

pub fn bearer(request: &HttpRequest) -> Option<&str> {
    let (scheme, token) = header_text(request, header::AUTHORIZATION)?
        .trim()
        .split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// The caller, and how it came to be one. Even at an open port, a token is judged as a token.
pub fn identify(service: &Service, request: &HttpRequest) -> Result<(Arc<Caller>, Who), Refusal> {
    let unauthorized = |fault: &str| {
        let message = format!("{fault}. `rice token create NAME` makes one");
        Refusal::new(StatusCode::UNAUTHORIZED, message)
    };
    let peer = request.peer_addr().map(|peer| peer.ip());
    let Some(token) = bearer(request) else {
        let has_credentials = request.headers().contains_key(header::AUTHORIZATION);
        if has_credentials || !is_open_to(&service.config(), peer) {
            return Err(unauthorized("send Authorization: Bearer <token>"));
        }
        return Ok((LOCAL.clone(), Who::Trusted(LOCAL.clone())));
    };
    let Some(caller) = service.bearer(token)? else {
        service.audit_unknown_token(peer);
        return Err(unauthorized("the token is unknown or revoked"));
    };
    if caller.standing == Standing::Scraper && request.path().trim_end_matches('/') != "/metrics" {
        let why = "this token opens /metrics alone";
        return Err(Refusal::new(StatusCode::FORBIDDEN, why));
    }
    let ended = service.end_of(&caller);
    request.extensions_mut().insert(ended);
    Ok((caller.clone(), Who::Bearer(caller)))
}

/// A connection outlives the listener that took it, so its peer is judged too.
fn is_open_to(config: &Config, peer: Option<IpAddr>) -> bool {
    !config.requires_token() && peer.is_some_and(|peer| peer.to_canonical().is_loopback())
}

/// Ends a response that stays open when the token that [`identify`] found for its request ends.
pub fn end_with_token(request: &HttpRequest, response: HttpResponse) -> HttpResponse {
    let ended = request.extensions_mut().remove::<CancellationToken>();
    let Some(ended) = ended.filter(|_| response.body().size() == BodySize::Stream) else {
        return response;
    };
    let over = async move {
        ended.cancelled().await;
        tokio::time::sleep(LAST_WORDS).await;
    };
    response.map_body(|_, mut body| {
        let chunks = stream::poll_fn(move |context| Pin::new(&mut body).poll_next(context));
        BodyStream::new(chunks.take_until(over)).boxed()
    })
}

pub struct Body {
    pub bytes: Bytes,
    /// Its share of the memory for large bodies. What is parsed from it lives as long as the call, and so must this.
    pub room: Vec<SemaphorePermit<'static>>,
}

/// Reads a body, counting as it goes.
pub async fn read_body(mut payload: web::Payload) -> Result<Body, Refusal> {
    let read = async {
        let mut body = BytesMut::new();
        let mut held = Vec::new();
        let mut refusal = None;
        let mut size = 0;
        while size < DRAIN_BYTES
            && let Some(chunk) = payload.next().await
        {
            let chunk =
                chunk.map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error.to_string()))?;
            size += chunk.len();
            let charged = size.saturating_sub(FREE_BYTES).min(chunk.len());
            let room = BODY_MEMORY
                .try_acquire_many(charged as u32)
                .ok()
                .filter(|_| refusal.is_none());
            if let Some(room) = room.filter(|_| size <= limits::BODY_BYTES) {
                held.extend((charged > 0).then_some(room));
                body.extend_from_slice(&chunk);
                continue;
            }
            (body, held) = Default::default();
            refusal = Some(if size > limits::BODY_BYTES {
                Refusal::new(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    format!(
                        "the body is over the limit of {} MiB",
                        limits::BODY_BYTES >> 20
                    ),
                )
            } else {
                let full = format!(
                    "rice is at its limit of {} MiB of large bodies in open calls; retry",
                    limits::BODIES_BYTES >> 20
                );
                Refusal::new(StatusCode::SERVICE_UNAVAILABLE, full)
            });
        }
        refusal.map_or(
            Ok(Body {
                bytes: body.freeze(),
                room: held,
            }),
            Err,
        )
    };
    let late = |_| {
        Err(Refusal::new(
            StatusCode::REQUEST_TIMEOUT,
            "the body did not arrive in time",
        ))
    };
    tokio::time::timeout(BODY_DEADLINE, read)
        .await
        .unwrap_or_else(late)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_port_is_open_only_to_a_peer_on_loopback() {
        let open = Config {
            auth_enabled: false,
            ..Config::default()
        };
        let peers = ["127.0.0.1", "::ffff:127.0.0.1", "192.0.2.1", "none"];
        let admitted = peers.map(|peer| is_open_to(&open, peer.parse().ok()));
        assert_eq!(admitted, [true, true, false, false]);
    }

    #[test]
    fn an_origin_of_any_scheme_passes_by_a_listed_name() {
        let passes = |origin: &str| {
            let request = actix_web::test::TestRequest::default()
                .insert_header((header::HOST, "localhost"))
                .insert_header((header::ORIGIN, origin));
            check_site(&request.to_http_request(), &["localhost", "a.test", "null"]).is_ok()
        };
        let origins = [
            "app://a.test",
            "http://localhost:1",
            "app://b.test",
            "app://localhost",
            "null",
        ];
        assert_eq!(origins.map(passes), [true, true, false, false, false]);
    }

    #[test]
    fn a_host_name_is_found_in_each_form() {
        let cases = [
            ("a.test:80", "a.test"),
            ("[::1]:80", "::1"),
            ("::1", "::1"),
            ("https://a.test/", "a.test"),
            ("localhost:80@x", "localhost:80@x"),
        ];
        for (given, name) in cases {
            assert_eq!(host_name(given), name);
        }
    }
}
