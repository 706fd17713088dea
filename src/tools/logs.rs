//! A job's log as a stream, for `rice logs` and the panel. It is no tool: a reply cannot follow anything.

use super::dispatch::{GatewayHandle, Request};
use crate::base::error::Result;
use crate::domain::fold::transcript::Line;
use crate::service::{Call, Who};
use futures_util::stream::{self, Stream, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

#[derive(Debug, Serialize, Deserialize)]
pub struct Wanted {
    pub id: String,
    /// Go on until the job has settled or is parked.
    #[serde(default)]
    pub follow: bool,
}

pub type Sink = mpsc::Sender<Vec<Line>>;

/// The log in batches, and last the error that ended it, if one did. It is read no faster than it
/// is taken, and dropping it ends the reading.
pub fn stream(
    gateway: &GatewayHandle,
    who: Who,
    wanted: Wanted,
) -> impl Stream<Item = Result<Vec<Line>>> + use<> {
    let (sink, mut batches) = mpsc::channel(1);
    let gone = CancellationToken::new();
    let outcome = gateway.ask((who, Request::Log(wanted, sink)), gone.clone());
    let gone = gone.drop_guard();
    let failure = stream::once(async move {
        let _gone = gone;
        outcome.await.err().map(Err)
    });
    stream::poll_fn(move |context| batches.poll_recv(context))
        .map(Ok)
        .chain(failure.filter_map(std::future::ready))
}

pub(super) async fn serve(call: &Call, wanted: Wanted, sink: Sink) -> Result<()> {
    let mut log = call.job_log(&wanted.id, wanted.follow).await?;
    while let Some(lines) = log.next().await?
        && sink.send(lines).await.is_ok()
    {}
    Ok(())
}
