//! The operator's API and the panel's files, on a loopback port of their own that no MCP token opens.
//!
//! There are two ways in. The shim holds a secret, and relays requests that have passed dsh's login. `rice panel`
//! gives a one-time link, which is exchanged for a cookie.

use super::guard::{self, LOOPBACK_NAMES, Refusal};
use super::{listener, panel_feed};
use crate::actors::approval::{Answer, Outcome};
use crate::actors::gateway::Who;
use crate::base::error::{Code, Error, Result};
use crate::base::package::{Package, SHARED};
use crate::base::secret::{digest, mint};
use crate::domain::policy::{Caller, Sandbox};
use crate::server::app::App;
use crate::service::{settings, setup};
use crate::store::{audit, tokens};
use crate::tools;
use crate::tools::dispatch::Request;
use crate::tools::reply::Content;
use actix_web::http::{Method, StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, ResponseError, web};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

const LINK_LIFE: Duration = Duration::from_secs(300);
const AUDIT_PAGE: u32 = 100;

pub struct Operator {
    app: Rc<App>,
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

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Allow,
    Reject,
    Answer,
}

#[derive(Deserialize)]
struct Decision {
    id: String,
    decision: Verdict,
    #[serde(default)]
    answers: Vec<Answer>,
}

#[derive(Deserialize)]
struct TokenChange {
    name: String,
    permission: Option<Sandbox>,
    #[serde(default)]
    roots: Vec<String>,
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
    pub async fn start(app: &Rc<App>) -> std::io::Result<Rc<Self>> {
        let socket = listener::bind_loopback(0)?;
        let (port, links, browsers) = (
            socket.local_addr()?.port(),
            RefCell::default(),
            RefCell::default(),
        );
        let operator = Rc::new(Self {
            app: app.clone(),
            port,
            secret: mint(),
            links,
            browsers,
        });
        let served = operator.clone();
        listener::serve(socket, move |request, payload| {
            served.clone().serve(request, payload)
        })
        .await;
        Ok(operator)
    }

    /// What the shim needs to relay. It goes over the pipe and nowhere else.
    pub fn access(&self) -> Value {
        json!({"port": self.port, "secret": self.secret})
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

    async fn get(&self, path: &str, query: &str) -> Result<HttpResponse> {
        let app = &self.app;
        let bad_query =
            |error: serde_urlencoded::de::Error| Code::InvalidArgument.error(error.to_string());
        Ok(HttpResponse::Ok().json(match path {
            "api/events" => return Ok(panel_feed::stream(app, serde_urlencoded::from_str(query).map_err(bad_query)?)),
            "api/waiting" => {
                let Selection { id } = serde_urlencoded::from_str(query).map_err(bad_query)?;
                let seats = app.approvals.matching(|seat| id.as_deref().is_none_or(|id| *seat.id == *id));
                json!({"waiting": seats.iter().map(|seat| panel_feed::waiting(app, seat)).collect::<Vec<_>>()})
            }
            "api/audit" => {
                app.store.flush().await?;
                let filter: audit::Filter = serde_urlencoded::from_str(query).map_err(bad_query)?;
                json!({"records": app.store.audit_records(&filter, AUDIT_PAGE)?, "pageSize": AUDIT_PAGE})
            }
            "api/endpoints" => {
                let (endpoints, config) = (app.catalog.endpoints(&app.host).await?, app.config());
                json!({"endpoints": endpoints.iter().map(|endpoint| tools::standing(endpoint, &config)).collect::<Vec<_>>()})
            }
            "api/setup" => json!({"clients": setup::all(&app.home, app.settings.endpoint().as_deref())}),
            _ => return file(path).ok_or_else(|| Code::NotFound.error("no such page")),
        }))
    }

    async fn post(&self, path: &str, body: &[u8]) -> Result<HttpResponse> {
        Ok(HttpResponse::Ok().json(match path {
            "api/call" => return Ok(self.call(parse(body)?).await),
            "api/decide" => self.decide(parse(body)?).await?,
            "api/settings" => self.save_settings(parse(body)?).await?,
            _ => match path.strip_prefix("api/tokens/") {
                Some(verb @ ("create" | "limit" | "revoke")) => {
                    self.change_token(verb, parse(body)?)?
                }
                _ => return Err(Code::NotFound.error("no such route")),
            },
        }))
    }

    /// Any tool, as the caller `operator`. The reply is the tool's own, with 422 if it is an error.
    async fn call(&self, ToolCall { tool, args }: ToolCall) -> HttpResponse {
        let gone = CancellationToken::new();
        let _guard = gone.clone().drop_guard();
        let reply = self
            .app
            .door
            .ask(
                Who::Trusted(Arc::new(Caller::operator())),
                Request::Tool { name: tool, args },
                gone,
            )
            .await;
        let reply = Content::from(reply);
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

    async fn decide(
        &self,
        Decision {
            id,
            decision,
            answers,
        }: Decision,
    ) -> Result<Value> {
        let approval = self
            .app
            .approvals
            .get(&id)
            .ok_or_else(|| Code::NotFound.error("it is no longer waiting"))?;
        let outcome = match (decision, approval.is_question()) {
            _ if approval.owner.is_none() => {
                return Err(
                    Code::Forbidden.error("rice does not hold this one; answer it in its session")
                );
            }
            (Verdict::Reject, _) => Outcome::Rejected,
            (Verdict::Allow, false) => Outcome::Allowed,
            (Verdict::Answer, true) => Outcome::Answered(answers),
            _ => {
                return Err(Code::InvalidArgument
                    .error("a question takes answer or reject, and a call takes allow or reject"));
            }
        };
        approval.decide(outcome, &Caller::operator().name).await?;
        Ok(json!({"ok": true}))
    }

    fn audited<T>(&self, action: &str, target: &str, outcome: Result<T>) -> Result<T> {
        self.app.store.audit(
            "operator",
            action,
            target,
            outcome
                .as_ref()
                .map_or_else(|error| error.code.into(), |_| "ok"),
        );
        self.app.activity.send_replace(());
        outcome
    }

    async fn save_settings(&self, values: Map<String, Value>) -> Result<Value> {
        let keys = values.keys().cloned().collect::<Vec<_>>().join(" ");
        self.audited("settings", &keys, settings::save(&self.app, values).await)?;
        Ok(json!({"ok": true, "config": self.app.config().public()}))
    }

    fn change_token(
        &self,
        verb: &str,
        TokenChange {
            name,
            permission,
            roots,
        }: TokenChange,
    ) -> Result<Value> {
        let (db, name) = (self.app.store.token_db(), name.trim());
        let changed = tokens::rights(permission, &roots).and_then(|rights| match verb {
            "create" => {
                tokens::create(db, name, &rights).map(|token| json!({"ok": true, "token": token}))
            }
            "limit" => tokens::limit(db, name, &rights).map(|()| json!({"ok": true})),
            _ => tokens::revoke(db, name).map(|()| json!({"ok": true})),
        });
        self.app.tokens.forget();
        self.audited(&format!("token_{verb}"), name, changed)
    }
}
