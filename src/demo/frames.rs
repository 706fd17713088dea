//! A reply as the model API streams it.

use super::script::{Block, Ending, Reply};
use crate::base::new_id;
use serde_json::{Value, json};
use std::time::Duration;

/// The events of one streamed message, each with the pause before it.
pub fn frames(model: &str, reply: Reply) -> Vec<(Duration, Value)> {
    let now = |frame| (Duration::ZERO, frame);
    let usage = json!({
        "input_tokens": reply.usage.input_tokens,
        "cache_read_input_tokens": reply.usage.cache_read_tokens,
        "cache_creation_input_tokens": reply.usage.cache_write_tokens,
        "output_tokens": 0,
    });
    let message = json!({"id": new_id(), "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage});
    let mut frames = vec![now(json!({"type": "message_start", "message": message}))];
    let is_call = |block: &Block| matches!(block, Block::Call { .. });
    let stop_reason = match reply.ending {
        Ending::MaxTokens => "max_tokens",
        _ if reply.blocks.iter().any(is_call) => "tool_use",
        _ => "end_turn",
    };
    for (index, block) in reply.blocks.into_iter().enumerate() {
        let (start, pause, deltas): (Value, Duration, Vec<Value>) = match block {
            Block::Text { parts, pause } => {
                let deltas = parts
                    .into_iter()
                    .map(|text| json!({"type": "text_delta", "text": text}));
                (json!({"type": "text", "text": ""}), pause, deltas.collect())
            }
            Block::Reasoning(text) => (
                json!({"type": "thinking", "thinking": ""}),
                Duration::ZERO,
                vec![json!({"type": "thinking_delta", "thinking": text})],
            ),
            Block::Call { name, arguments } => {
                let start = json!({"type": "tool_use", "id": format!("call_{}", new_id()), "name": name, "input": {}});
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
        if reply.ending == Ending::Cut {
            return frames;
        }
        frames.push(now(json!({"type": "content_block_stop", "index": index})));
    }
    frames.push(now(
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": reply.usage.output_tokens}}),
    ));
    frames.push(now(json!({"type": "message_stop"})));
    frames
}
