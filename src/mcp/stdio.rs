//! MCP over a pair of streams, one message to a line. rmcp's own transport builds a tree of whatever comes, and drops
//! what it cannot read in silence.

use crate::base::lines::{self, Line, Lines};
use crate::base::stdio::{Input, Output};
use crate::base::{json, limits, text};
use futures_util::StreamExt;
use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::{ErrorData, RoleServer};
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::io;
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// Well over the limit on a request, so that one which is too large can still be refused by its id.
const LINE_BYTES: usize = 4 * limits::BODY_BYTES;

pub struct Transport {
    input: Lines<Input>,
    output: UnboundedSender<String>,
    /// Fires when the input ends.
    ended: CancellationToken,
}

/// As much of a message as a refusal needs. Reading it keeps nothing else.
#[derive(Default, Deserialize)]
struct Head {
    id: Option<RequestId>,
    method: Option<IgnoredAny>,
}

impl Transport {
    /// Also returns the task that writes, which ends after the transport has been dropped.
    pub fn new(
        input: Input,
        output: Output,
        ended: CancellationToken,
    ) -> (Self, JoinHandle<io::Result<()>>) {
        let (output, writer) = lines::write(output);
        let input = lines::read(input, LINE_BYTES);
        (
            Self {
                input,
                output,
                ended,
            },
            writer,
        )
    }

    fn write(&self, message: &ServerJsonRpcMessage) -> io::Result<()> {
        self.output
            .send(text::json(message))
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// The message on a line. If there is none, the client is told why.
    fn read(&self, line: Line) -> io::Result<Option<ClientJsonRpcMessage>> {
        let (error, head) = match line {
            Err(fault) => (ErrorData::parse_error(fault, None), Head::default()),
            Ok(line) if line.trim().is_empty() => return Ok(None),
            Ok(line) => match parse(&line) {
                Ok(message) => return Ok(Some(message)),
                Err(error) => (error, serde_json::from_str(&line).unwrap_or_default()),
            },
        };
        let is_notification = head.method.is_some() && head.id.is_none();
        if !is_notification {
            self.write(&ServerJsonRpcMessage::error(error, head.id))?;
        }
        Ok(None)
    }
}

fn parse(line: &str) -> Result<ClientJsonRpcMessage, ErrorData> {
    serde_json::from_slice(&json::admit(line.as_bytes())?).map_err(|cause| {
        if cause.is_data() {
            ErrorData::invalid_request("this is not a JSON-RPC message", None)
        } else {
            ErrorData::parse_error(format!("this is not JSON: {cause}"), None)
        }
    })
}

impl rmcp::transport::Transport<RoleServer> for Transport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(self.write(&message))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        while let Some(Ok(line)) = self.input.next().await
            && let Ok(read) = self.read(line)
        {
            if read.is_some() {
                return read;
            }
        }
        self.ended.cancel();
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
