//! The one door for MCP, native, local and panel calls. The app starts it and its supervisor restarts it.
//!
//! It holds no timers and never waits. A call that cannot finish at once becomes a task of its own, which runs to its
//! end even if the caller leaves: leaving ends a wait, never a command.

use super::supervisor::{Child, Life, Roster, Seat};
use crate::base::error::{Code, Error, Result};
use crate::base::{Id, limits};
use crate::domain::policy::Caller;
use crate::host;
use crate::server::app::App;
use crate::service::Call;
use crate::tools::dispatch::Request;
use crate::tools::reply::Reply;
use actix::{prelude::*, spawn};
use futures_util::FutureExt;
use parking_lot::RwLock;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, TryAcquireError, oneshot};
use tokio_util::sync::CancellationToken;

pub struct Gateway(Life<Self>);

#[derive(Clone)]
pub enum Who {
    /// Holds a token, which may be revoked while the call waits.
    Bearer(Arc<Caller>),
    /// Proved its right some other way.
    Trusted(Arc<Caller>),
    Session(Id),
}

/// How any thread reaches the gateway, whichever actor that is by now.
#[derive(Clone)]
pub struct Door {
    gateway: Arc<RwLock<Option<Addr<Gateway>>>>,
    places: Arc<Semaphore>,
}

impl Default for Door {
    fn default() -> Self {
        Self {
            gateway: Arc::default(),
            places: Arc::new(Semaphore::new(limits::OPEN_CALLS)),
        }
    }
}

impl Door {
    /// Sends the request at once. `cancel` ends its waiting.
    pub fn ask(
        &self,
        who: Who,
        request: Request,
        cancel: CancellationToken,
    ) -> impl Future<Output = Result<Reply>> + Send + use<> {
        let (answer, answered) = oneshot::channel();
        match (
            self.places.clone().try_acquire_owned(),
            &*self.gateway.read(),
        ) {
            (Ok(_place), Some(gateway)) => gateway.do_send(Envelope {
                who,
                request,
                cancel,
                answer,
                _place,
            }),
            (Ok(_), None) => {}
            (Err(TryAcquireError::Closed), _) => drop(answer.send(Err(host::stopping()))),
            (Err(TryAcquireError::NoPermits), _) => {
                let full = Code::Overloaded.error(format!(
                    "rice is at its limit of {} open calls",
                    limits::OPEN_CALLS
                ));
                let _ = answer.send(Err(full.hint("Retry shortly.")));
            }
        }
        answered.map(|reply| reply.unwrap_or_else(|_| Err(Error::from(MailboxError::Closed))))
    }

    pub fn open_calls(&self) -> usize {
        limits::OPEN_CALLS - self.places.available_permits()
    }

    /// Lets no call in, and resolves when none is open.
    pub async fn close(&self) {
        self.places.close();
        while self.open_calls() > 0 {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

#[derive(Message)]
#[rtype(result = "()")]
struct Envelope {
    who: Who,
    request: Request,
    cancel: CancellationToken,
    answer: oneshot::Sender<Result<Reply>>,
    _place: OwnedSemaphorePermit,
}

impl Child for Gateway {
    const KIND: &'static str = "gateway";
    type State = ();

    fn roster(app: &App) -> &Roster<Self> {
        &app.gateways
    }

    fn new(life: Life<Self>) -> Self {
        Self(life)
    }

    fn state(_: &Seat<Self>) -> &'static str {
        "routing"
    }
}

impl Actor for Gateway {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        *self.0.app.door.gateway.write() = Some(context.address());
    }
}

impl Handler<Envelope> for Gateway {
    type Result = ();

    fn handle(&mut self, envelope: Envelope, _: &mut Context<Self>) {
        self.0.seat.count_message();
        let app = self.0.app.clone();
        let mut call = Box::pin(async move {
            let Envelope {
                who,
                request,
                cancel,
                answer,
                _place,
            } = envelope;
            let serve = async {
                let call = Call::begin(app.clone(), who, cancel).await?;
                app.dispatcher.serve(&call, request).await
            };
            let served = AssertUnwindSafe(serve).catch_unwind().await;
            let failed =
                |_| Err(Code::HostError.error("rice failed on this call; its log has the cause"));
            let _ = answer.send(served.unwrap_or_else(failed));
        });
        if call.as_mut().now_or_never().is_none() {
            spawn(call);
        }
    }
}
