//! MCP over a pair of streams, one message to a line. rmcp's own transport builds a tree of whatever comes, and drops
//! what it cannot read in silence.

use super::message::{self, Head, Message, Read, Sent};
use crate::base::lines::{self, Line, Lines};
use crate::base::stdio::{Input, Output};
use crate::base::{limits, text};
use bytes::Bytes;
use futures_util::StreamExt;
use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::{ErrorData, RoleServer};
use std::collections::VecDeque;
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
    /// Read, and not yet taken by rmcp.
    received: VecDeque<ClientJsonRpcMessage>,
    batches: Vec<Batch>,
}

/// Replies that are held until all of their batch are in.
#[derive(Default)]
struct Batch {
    open: Vec<RequestId>,
    replies: Vec<ServerJsonRpcMessage>,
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
                received: VecDeque::new(),
                batches: Vec::new(),
            },
            writer,
        )
    }

    fn write(&self, message: &impl serde::Serialize) -> io::Result<()> {
        self.output
            .send(text::json(message))
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// Takes the messages on a line. The client is told of each that cannot be read.
    fn read(&mut self, line: Line) -> io::Result<()> {
        let line = match line {
            Ok(line) if line.trim().is_empty() => return Ok(()),
            Ok(line) => Bytes::from(line),
            Err(fault) => return self.write(&refusal(ErrorData::parse_error(fault, None), None)),
        };
        match message::read(line.clone()) {
            Err(error) => self.write(&refusal(error, Head::of(&line).id)),
            Ok(Sent::One(read)) => match self.take(read)? {
                Some(refusal) => self.write(&refusal),
                None => Ok(()),
            },
            Ok(Sent::Batch(messages)) => {
                let mut batch = Batch::default();
                for read in messages {
                    let head = read.as_ref().ok().map(|message| &message.head);
                    let call = head
                        .filter(|head| head.method.is_some())
                        .and_then(|head| head.id.clone());
                    match self.take(read)? {
                        Some(refusal) => batch.replies.push(refusal),
                        None => batch.open.extend(call),
                    }
                }
                self.batches.push(batch);
                self.write_whole_batches()
            }
        }
    }

    /// Queues a message for rmcp, or returns its refusal. A notification gets none.
    fn take(&mut self, read: Read) -> io::Result<Option<ServerJsonRpcMessage>> {
        let Message { head, text } = match read {
            Ok(message) => message,
            Err(refused) => return Ok(Some(refusal(refused.error, refused.id))),
        };
        if let Some(cancelled) = head.cancels {
            for batch in &mut self.batches {
                batch.open.retain(|id| *id != cancelled);
            }
            self.write_whole_batches()?;
        }
        let error = match serde_json::from_slice(&text) {
            Err(cause) => message::unreadable(cause),
            Ok(message) => {
                self.received.push_back(message);
                return Ok(None);
            }
        };
        let is_notification = head.method.is_some() && head.id.is_none();
        Ok((!is_notification).then(|| refusal(error, head.id)))
    }

    fn reply(&mut self, message: ServerJsonRpcMessage) -> io::Result<()> {
        let id = match &message {
            ServerJsonRpcMessage::Response(response) => Some(&response.id),
            ServerJsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        let waits = |batch: &&mut Batch| batch.open.iter().any(|open| Some(open) == id);
        let Some(batch) = self.batches.iter_mut().find(waits) else {
            return self.write(&message);
        };
        batch.open.retain(|open| Some(open) != id);
        batch.replies.push(message);
        self.write_whole_batches()
    }

    fn write_whole_batches(&mut self) -> io::Result<()> {
        let whole: Vec<Batch> = self
            .batches
            .extract_if(.., |batch| batch.open.is_empty())
            .collect();
        for batch in whole.iter().filter(|batch| !batch.replies.is_empty()) {
            self.write(&batch.replies)?;
        }
        Ok(())
    }
}

fn refusal(error: ErrorData, id: Option<RequestId>) -> ServerJsonRpcMessage {
    ServerJsonRpcMessage::error(error, id)
}

impl rmcp::transport::Transport<RoleServer> for Transport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(self.reply(message))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        while self.received.is_empty() {
            let line = self.input.next().await;
            if line.is_none_or(|line| line.and_then(|line| self.read(line)).is_err()) {
                self.ended.cancel();
                return None;
            }
        }
        self.received.pop_front()
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
