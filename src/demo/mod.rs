//! A scripted stand-in for DeepSeek's model API, for `rice up --demo`, the tests and the benchmarks. It is not an AI:
//! it follows the directives in [`script`].
//!
//! `GET /requests` lists what it was asked, and `POST /open/NAME` opens a gate.

pub mod checkout;
mod frames;
mod input;
mod script;
mod steps;

use crate::http::listener;
use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse, web};
use bytes::Bytes;
use frames::frames;
use futures_util::{StreamExt, stream};
use input::Input;
use script::{Gates, Usage};
use serde::Serialize;
use serde_json::json;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::rc::Rc;

const REQUESTS_KEPT: usize = 20_000;

/// A row of `GET /requests`.
#[derive(Serialize)]
struct Seen {
    at: i64,
    session: Option<String>,
    model: String,
    texts: Vec<String>,
    results: Vec<String>,
    images: usize,
    messages: usize,
    /// Set when the whole reply has been sent.
    usage: Cell<Option<Usage>>,
}

#[derive(Default)]
struct Model {
    requests: RefCell<VecDeque<Rc<Seen>>>,
    gates: Gates,
}

/// Starts the model on a free loopback port, and returns the port.
pub async fn start() -> std::io::Result<u16> {
    let socket = crate::base::net::bind_loopback(0)?;
    let (port, model) = (socket.local_addr()?.port(), Rc::new(Model::default()));
    listener::serve(socket, move |request, payload| {
        model.clone().serve(request, payload)
    })
    .await;
    Ok(port)
}

/// What `config/offline.patch.yml` needs in dsh's environment.
pub fn environment(port: u16) -> [(&'static str, String); 3] {
    [
        ("MOCK_LLM_PORT", port.to_string()),
        ("MOCK_LLM_KEY", "scripted".into()),
        ("DSH_TELEMETRY_DISABLED", "1".into()),
    ]
}

fn failure(status: u16, message: &str) -> HttpResponse {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    HttpResponse::build(status)
        .json(json!({"type": "error", "error": {"type": "api_error", "message": message}}))
}

impl Model {
    async fn serve(self: Rc<Self>, request: HttpRequest, payload: web::Payload) -> HttpResponse {
        let body = payload.to_bytes().await.unwrap_or_default();
        if let Some(gate) = request.path().strip_prefix("/open/") {
            self.gates.open(gate);
            return HttpResponse::NoContent().finish();
        }
        match request.path() {
            "/requests" => HttpResponse::Ok().json(&*self.requests.borrow()),
            path if path.ends_with("/messages") => match Input::read(&body) {
                Ok(input) => self.answer(&request, input).await,
                Err(error) => failure(400, &error.to_string()),
            },
            // This includes the Files API, so dsh sends images inline.
            _ => failure(404, "not served"),
        }
    }

    fn record(&self, request: &HttpRequest, input: &Input) -> Rc<Seen> {
        let heads = |texts: &[String]| {
            let heads = texts.iter().map(|text| crate::base::text::head(text, 500));
            heads.map(str::to_owned).collect()
        };
        let session = crate::http::guard::header_text(request, "x-deepseek-harness-session-id");
        let seen = Rc::new(Seen {
            at: crate::base::now_ms(),
            session: session.map(str::to_owned),
            model: input.model.clone(),
            texts: heads(&input.newest.texts),
            results: heads(&input.newest.results),
            images: input.newest.images,
            messages: input.messages,
            usage: Cell::new(None),
        });
        let mut requests = self.requests.borrow_mut();
        requests.push_back(seen.clone());
        if requests.len() > REQUESTS_KEPT {
            requests.pop_front();
        }
        seen
    }

    async fn answer(&self, request: &HttpRequest, input: Input) -> HttpResponse {
        let seen = self.record(request, &input);
        let reply = match script::follow(&input, &self.gates).await {
            Ok(reply) => reply,
            Err(status) => return failure(status, "scripted failure"),
        };
        let usage = reply.usage;
        let frames = stream::iter(frames(&input.model, reply))
            .then(async |(pause, frame)| {
                if !pause.is_zero() {
                    tokio::time::sleep(pause).await;
                }
                frame
            })
            .map(move |frame| {
                let kind = frame["type"].as_str().unwrap_or_default();
                if kind == "message_stop" {
                    seen.usage.set(Some(usage));
                }
                Ok::<_, Infallible>(Bytes::from(format!("event: {kind}\ndata: {frame}\n\n")))
            });
        HttpResponse::Ok()
            .content_type("text/event-stream")
            .streaming(frames)
    }
}
