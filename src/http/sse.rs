//! Responses that stay open.

use actix_web::HttpResponse;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use std::convert::Infallible;
use std::time::Duration;

pub const MEDIA_TYPE: &str = "text/event-stream";
pub const KEEP_ALIVE: Duration = Duration::from_secs(10);
pub const COMMENT: Bytes = Bytes::from_static(b": waiting\n\n");

/// One event. `json` has no line break.
pub fn event(json: &[u8]) -> Bytes {
    [b"data: ", json, b"\n\n"].concat().into()
}

pub fn json_event(message: &impl serde::Serialize) -> Bytes {
    event(crate::base::text::json(message).as_bytes())
}

/// Sends `filler` at once, which takes the headers with it, and again whenever `chunks` has been quiet for a while.
pub fn kept_alive(
    media_type: &str,
    filler: Bytes,
    chunks: impl Stream<Item = Bytes> + 'static,
) -> HttpResponse {
    let first = stream::once(std::future::ready(filler.clone()));
    let rest = stream::unfold((Box::pin(chunks), filler), async |(mut chunks, filler)| {
        let chunk = tokio::time::timeout(KEEP_ALIVE, chunks.next())
            .await
            .unwrap_or(Some(filler.clone()))?;
        Some((chunk, (chunks, filler)))
    });
    let mut response = HttpResponse::Ok();
    response
        .content_type(media_type)
        .insert_header(("cache-control", "no-cache"))
        .insert_header(("x-accel-buffering", "no"));
    response.streaming(first.chain(rest).map(Ok::<_, Infallible>))
}

pub fn events(chunks: impl Stream<Item = Bytes> + 'static) -> HttpResponse {
    kept_alive(MEDIA_TYPE, COMMENT, chunks)
}
