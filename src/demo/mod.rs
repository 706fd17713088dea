//! A scripted stand-in for DeepSeek's model API, for `rice up --demo`, the tests and the benchmarks. It is not an AI:
//! it follows the directives in [`script`].
//!
//! `GET /requests` lists what it was asked, and `POST /open/NAME` opens a gate.

mod script;

use crate::http::listener;
use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse, web};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use script::{Block, Gates, Input, Script};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

const REQUESTS_KEPT: usize = 20_000;

#[derive(Default)]
struct Model {
    requests: RefCell<VecDeque<String>>,
    gates: Gates,
}

/// Starts the model on a free loopback port, and returns the port.
pub async fn start() -> std::io::Result<u16> {
    let socket = listener::bind_loopback(0)?;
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
            "/requests" => HttpResponse::Ok().body(format!(
                "[{}]",
                Vec::from(self.requests.borrow().clone()).join(",")
            )),
            path if path.ends_with("/messages") => match Input::read(&body) {
                Ok(input) => self.answer(&request, input).await,
                Err(error) => failure(400, &error.to_string()),
            },
            // This includes the Files API, so dsh sends images inline.
            _ => failure(404, "not served"),
        }
    }

    async fn answer(&self, request: &HttpRequest, input: Input) -> HttpResponse {
        let session = crate::http::guard::header_text(request, "x-deepseek-harness-session-id");
        let texts: Vec<_> = input
            .texts
            .iter()
            .map(|text| crate::base::text::head(text, 500))
            .collect();
        let seen = json!({"session": session, "model": input.model, "texts": texts, "images": input.images, "messages": input.messages});
        self.requests.borrow_mut().push_back(seen.to_string());
        if self.requests.borrow().len() > REQUESTS_KEPT {
            self.requests.borrow_mut().pop_front();
        }
        match script::follow(&input, &self.gates).await {
            Err(status) => failure(status, "scripted failure"),
            Ok(script) => {
                let frames =
                    stream::iter(frames(&input.model, script)).then(async |(pause, frame)| {
                        if !pause.is_zero() {
                            tokio::time::sleep(pause).await;
                        }
                        let kind = frame["type"].as_str().unwrap_or_default();
                        Ok::<_, Infallible>(Bytes::from(format!(
                            "event: {kind}\ndata: {frame}\n\n"
                        )))
                    });
                HttpResponse::Ok()
                    .content_type("text/event-stream")
                    .streaming(frames)
            }
        }
    }
}

/// The events of one streamed message, each with the pause before it.
fn frames(model: &str, Script { blocks, cut }: Script) -> Vec<(Duration, Value)> {
    let now = |frame| (Duration::ZERO, frame);
    let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 20, "output_tokens": 0});
    let message = json!({"id": crate::base::new_id(), "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage});
    let mut frames = vec![now(json!({"type": "message_start", "message": message}))];
    let stop_reason = if blocks
        .iter()
        .any(|block| matches!(block, Block::Call { .. }))
    {
        "tool_use"
    } else {
        "end_turn"
    };
    for (index, block) in blocks.into_iter().enumerate() {
        let (start, pause, deltas): (Value, Duration, Vec<Value>) = match block {
            Block::Text { parts, pause } => {
                let deltas = parts
                    .into_iter()
                    .map(|text| json!({"type": "text_delta", "text": text}));
                (json!({"type": "text", "text": ""}), pause, deltas.collect())
            }
            Block::Call { name, arguments } => {
                let start = json!({"type": "tool_use", "id": format!("call_{}", crate::base::new_id()), "name": name, "input": {}});
                (
                    start,
                    Duration::ZERO,
                    vec![json!({"type": "input_json_delta", "partial_json": arguments})],
                )
            }
        };
        frames.push(now(
            json!({"type": "content_block_start", "index": index, "content_block": start}),
        ));
        frames.extend(deltas.into_iter().map(|delta| {
            (
                pause,
                json!({"type": "content_block_delta", "index": index, "delta": delta}),
            )
        }));
        if cut {
            return frames;
        }
        frames.push(now(json!({"type": "content_block_stop", "index": index})));
    }
    frames.push(now(
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 10}}),
    ));
    frames.push(now(json!({"type": "message_stop"})));
    frames
}
