//! The order of a session's commands: one at a time, oldest first, and a cancel ahead of them all.

use super::{Lease, Session};
use crate::base::error::{Code, Result};
use crate::base::limits;
use actix::prelude::*;
use futures_util::future::LocalBoxFuture;
use std::collections::VecDeque;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Plain,
    /// It may take minutes, so a cancel does not wait for it.
    Slow,
    CancelJob,
    /// This one also interrupts a slow command.
    CancelSession,
}

/// It is handed its session, and a token that fires if it is interrupted.
type Work = Box<dyn FnOnce(Lease, CancellationToken) -> LocalBoxFuture<'static, ()> + Send>;

#[derive(Message)]
#[rtype(result = "()")]
struct Command {
    kind: Kind,
    work: Work,
}

#[derive(Default)]
pub(super) struct Queue {
    commands: VecDeque<Command>,
    cancels: VecDeque<Command>,
    /// The command that is running, with the token that interrupts it.
    running: Option<(Kind, CancellationToken)>,
    is_cancelling: bool,
}

impl Queue {
    fn next(&mut self) -> Option<(Command, CancellationToken)> {
        let interrupt = CancellationToken::new();
        if self.is_cancelling || matches!(self.running, Some((Kind::Plain, _))) {
            return None;
        }
        if let Some(cancel) = self.cancels.pop_front() {
            self.is_cancelling = true;
            if let (Kind::CancelSession, Some((_, slow))) = (cancel.kind, &self.running) {
                slow.cancel();
            }
            return Some((cancel, interrupt));
        }
        if self.running.is_some() {
            return None;
        }
        let command = self.commands.pop_front()?;
        self.running = Some((command.kind, interrupt.clone()));
        Some((command, interrupt))
    }

    fn finish(&mut self, kind: Kind) {
        match kind {
            Kind::Plain | Kind::Slow => self.running = None,
            Kind::CancelJob | Kind::CancelSession => self.is_cancelling = false,
        }
    }
}

impl Session {
    fn run_next(&mut self, context: &mut Context<Self>) {
        let Some((Command { kind, work }, interrupt)) = self.queue.next() else {
            return;
        };
        let lease = self.monitor.registry.lease(&self.monitor.handle);
        let running = work(lease, interrupt).into_actor(self);
        context.spawn(running.map(move |(), this, context| {
            this.queue.finish(kind);
            this.run_next(context);
        }));
    }
}

impl Handler<Command> for Session {
    type Result = ();

    fn handle(&mut self, command: Command, context: &mut Context<Self>) {
        match command.kind {
            Kind::Plain | Kind::Slow => self.queue.commands.push_back(command),
            Kind::CancelJob | Kind::CancelSession => self.queue.cancels.push_back(command),
        }
        self.run_next(context);
    }
}

impl Lease {
    /// Queues a command at once. It runs to its end, whether or not anyone waits for it.
    pub(super) fn enqueue<T, F>(
        &self,
        kind: Kind,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: AsyncFnOnce(&Lease, CancellationToken) -> Result<T> + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        let work: Work = Box::new(|session, interrupt| {
            Box::pin(async move {
                let _ = answer.send(work(&session, interrupt).await);
            })
        });
        self.tell(Command { kind, work });
        async { answered.await.unwrap_or(Err(MailboxError::Closed.into())) }
    }

    /// Runs a command for a caller who waits. If its turn does not come in time, it never runs.
    pub(super) async fn run<T, F>(&self, kind: Kind, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: AsyncFnOnce(&Lease, CancellationToken) -> Result<T> + Send + 'static,
    {
        let too_late = || {
            Code::HostUnavailable
                .error("dsh has not finished an earlier command to this session")
                .hint("This call did nothing. Retry it.")
        };
        let (start, started) = oneshot::channel();
        let ended = self.enqueue(kind, async move |session, interrupt| {
            start.send(()).map_err(|()| too_late())?;
            work(session, interrupt).await
        });
        match tokio::time::timeout(limits::HOST_DEADLINE, started).await {
            Ok(_) => ended.await,
            Err(_) => Err(too_late()),
        }
    }
}
