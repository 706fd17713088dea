//! The operator's API and the panel's files, on a loopback port of their own that no MCP token opens.
//!
//! There are two ways in. The shim holds a secret, and relays requests that have passed dsh's login. `rice panel`
//! gives a one-time link, which is exchanged for a cookie.

mod api;
mod feed;
#[cfg(test)]
mod types;

use super::guard::{self, LOOPBACK_NAMES, Refusal};
use super::listener;
use crate::base::package::SHARED;
use crate::base::secret::{digest, mint};
use crate::base::{net, new_id};
use crate::host::shim::OperatorAccess;
use crate::service::Service;
use crate::tools::dispatch::GatewayHandle;
use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::guard::fn_guard;
use actix_web::http::{StatusCode, header};
use actix_web::middleware::{DefaultHeaders, Next, from_fn};
use actix_web::{HttpRequest, HttpResponse, ResponseError, web};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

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

type Shared = web::ThinData<Rc<Operator>>;

fn routes(operator: Rc<Operator>, routes: &mut web::ServiceConfig) {
    let headers = DefaultHeaders::new()
        .add((
            header::CONTENT_SECURITY_POLICY,
            SHARED.content_policy.as_str(),
        ))
        .add((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .add((header::REFERRER_POLICY, "no-referrer"))
        .add((header::CACHE_CONTROL, "no-store"));
    let has_secret = fn_guard(|request| request.head().headers.contains_key(header::AUTHORIZATION));
    let inside = |prefix| {
        web::scope(prefix)
            .wrap(from_fn(admit))
            .configure(api::routes)
    };
    let all = web::scope("")
        .app_data(web::ThinData(operator))
        .wrap(from_fn(check_site))
        .wrap(headers)
        .route("/enter/{link}", web::get().to(enter))
        .service(inside("").guard(has_secret))
        .service(inside("/{browser}"))
        .default_service(web::to(async |request: HttpRequest| refused(&request)));
    routes.service(all);
}

async fn check_site(
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    match guard::check_site(request.request(), &LOOPBACK_NAMES) {
        Ok(()) => next.call(request).await,
        Err(refusal) => Ok(request.error_response(refusal)),
    }
}

async fn admit(
    operator: Shared,
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    let head = request.request();
    let is_shim =
        guard::bearer(head).is_some_and(|secret| digest(secret) == digest(&operator.secret));
    if is_shim || operator.knows_browser(head) {
        return next.call(request).await;
    }
    let response = refused(head);
    Ok(request.into_response(response))
}

/// A person gets a page that says what to do, and a program gets an error.
fn refused(request: &HttpRequest) -> HttpResponse {
    let is_person = guard::header_text(request, header::ACCEPT)
        .is_some_and(|accept| accept.contains("text/html"));
    if is_person && let Ok(mut page) = api::file("spent.html") {
        *page.status_mut() = StatusCode::UNAUTHORIZED;
        return page;
    }
    let why = "open the panel in dsh, or get a new link with `rice panel`";
    Refusal::new(StatusCode::UNAUTHORIZED, why).error_response()
}

async fn enter(operator: Shared, link: web::Path<String>, request: HttpRequest) -> HttpResponse {
    let made = operator.links.borrow_mut().remove(&digest(&link));
    if made.is_none_or(|made| made.elapsed() >= LINK_LIFE) {
        return refused(&request);
    }
    let path = new_id().to_string();
    let cookie = mint();
    operator
        .browsers
        .borrow_mut()
        .insert(path.clone(), digest(&cookie));
    // A strict cookie is not sent after a click on another site. The path is secret, and a POST needs JSON.
    let cookie = format!("rice={cookie}; Path=/{path}/; HttpOnly; SameSite=Lax");
    HttpResponse::SeeOther()
        .insert_header((header::SET_COOKIE, cookie))
        .insert_header((header::LOCATION, format!("/{path}/")))
        .finish()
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
        listener::serve_routes(socket, |config| routes(operator.clone(), config)).await;
        Ok(operator)
    }

    pub fn access(&self) -> OperatorAccess<'_> {
        OperatorAccess {
            port: self.port,
            secret: &self.secret,
        }
    }

    pub fn one_time_link(&self) -> String {
        let secret = mint();
        let mut links = self.links.borrow_mut();
        links.retain(|_, made| made.elapsed() < LINK_LIFE);
        links.insert(digest(&secret), Instant::now());
        format!("http://127.0.0.1:{}/enter/{secret}", self.port)
    }

    fn knows_browser(&self, request: &HttpRequest) -> bool {
        let browsers = self.browsers.borrow();
        let Some(known) = request
            .match_info()
            .get("browser")
            .and_then(|path| browsers.get(path))
        else {
            return false;
        };
        let cookies = guard::header_text(request, header::COOKIE).unwrap_or_default();
        let mut ours = cookies
            .split(';')
            .filter_map(|cookie| cookie.trim().strip_prefix("rice="));
        ours.any(|cookie| digest(cookie) == *known)
    }
}
