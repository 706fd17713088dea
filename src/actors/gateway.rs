//! The one way in for MCP, native, local and operator calls: it admits each, and routes it to the
//! dispatcher that it was handed at start. Its supervisor restarts it.
//!
//! It holds no timers and never waits. A call that cannot finish at once becomes a task of its
//! own, which runs to its end even if the caller leaves: leaving ends a wait, never a command.

use super::supervisor::{Child, Handle, Monitor, Registry};
use crate::base::error::{Code, Result};
use crate::base::limits;
use crate::host;
use actix::prelude::*;
use futures_util::FutureExt;
use parking_lot::RwLock;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, TryAcquireError, oneshot};
use tokio_util::sync::CancellationToken;

pub trait Dispatcher: 'static {
    type Request: Send;
    type Reply: Send;

    /// `cancel` fires when the caller cancels or disconnects.
    fn dispatch(
        &self,
        request: Self::Request,
        cancel: CancellationToken,
    ) -> impl Future<Output = Result<Self::Reply>>;
}

pub struct Gateway<D: Dispatcher>(Monitor<Self>);

/// The places for open calls.
#[derive(Clone)]
pub struct Admission(Arc<Semaphore>);

impl Default for Admission {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(limits::OPEN_CALLS)))
    }
}

impl Admission {
    fn admit(&self) -> Result<OwnedSemaphorePermit> {
        let place = self.0.clone().try_acquire_owned();
        place.map_err(|refusal| match refusal {
            TryAcquireError::Closed => host::stopping(),
            TryAcquireError::NoPermits => {
                let full = format!("rice is at its limit of {} open calls", limits::OPEN_CALLS);
                Code::Overloaded.error(full).hint("Retry shortly.")
            }
        })
    }

    pub fn open_calls(&self) -> usize {
        limits::OPEN_CALLS - self.0.available_permits()
    }

    /// Lets no call in, and resolves when none is open.
    pub async fn close(&self) {
        self.0.close();
        while self.open_calls() > 0 {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

/// How any thread reaches the gateway, whichever actor that is by now.
pub struct GatewayHandle<D: Dispatcher> {
    addr: Arc<RwLock<Option<Addr<Gateway<D>>>>>,
    admission: Admission,
}

impl<D: Dispatcher> Clone for GatewayHandle<D> {
    fn clone(&self) -> Self {
        Self {
            addr: self.addr.clone(),
            admission: self.admission.clone(),
        }
    }
}

impl<D: Dispatcher> GatewayHandle<D> {
    /// Sends the request at once. `cancel` ends its waiting.
    pub fn ask(
        &self,
        request: D::Request,
        cancel: CancellationToken,
    ) -> impl Future<Output = Result<D::Reply>> + Send + use<D> {
        let (answer, answered) = oneshot::channel();
        match (self.admission.admit(), &*self.addr.read()) {
            (Ok(place), Some(gateway)) => gateway.do_send(Envelope {
                request,
                cancel,
                answer,
                place,
            }),
            (Ok(_), None) => {}
            (Err(refusal), _) => {
                let _ = answer.send(Err(refusal));
            }
        }
        answered.map(|reply| reply.unwrap_or_else(|_| Err(MailboxError::Closed.into())))
    }
}

pub struct Deps<D: Dispatcher> {
    dispatcher: D,
    handle: GatewayHandle<D>,
}

impl<D: Dispatcher> Gateway<D> {
    pub fn launch(dispatcher: D, admission: Admission) -> (GatewayHandle<D>, Rc<Registry<Self>>) {
        let handle = GatewayHandle {
            addr: Arc::default(),
            admission,
        };
        let registry = Registry::<Self>::new(Deps {
            dispatcher,
            handle: handle.clone(),
        });
        registry.start(Self::KIND.into(), ());
        (handle, registry)
    }
}

#[derive(Message)]
#[rtype(result = "()")]
struct Envelope<D: Dispatcher> {
    request: D::Request,
    cancel: CancellationToken,
    answer: oneshot::Sender<Result<D::Reply>>,
    place: OwnedSemaphorePermit,
}

impl<D: Dispatcher> Child for Gateway<D> {
    const KIND: &'static str = "gateway";
    type Deps = Deps<D>;
    type State = ();

    fn new(monitor: Monitor<Self>) -> Self {
        Self(monitor)
    }

    fn describe(_: &Handle<Self>) -> &'static str {
        "routing"
    }
}

impl<D: Dispatcher> Actor for Gateway<D> {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        *self.0.registry.deps().handle.addr.write() = Some(context.address());
    }
}

impl<D: Dispatcher> Handler<Envelope<D>> for Gateway<D> {
    type Result = ();

    fn handle(&mut self, envelope: Envelope<D>, _: &mut Context<Self>) {
        self.0.handle.count_message();
        let registry = self.0.registry.clone();
        let mut call = Box::pin(async move {
            let _place = envelope.place;
            let dispatcher = &registry.deps().dispatcher;
            let served = AssertUnwindSafe(dispatcher.dispatch(envelope.request, envelope.cancel));
            let reply = served.catch_unwind().await.unwrap_or_else(|_| {
                Err(Code::HostError.error("rice failed on this call; its log has the cause"))
            });
            let _ = envelope.answer.send(reply);
        });
        if call.as_mut().now_or_never().is_none() {
            actix::spawn(call);
        }
    }
}
