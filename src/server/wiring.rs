//! Making every part of a server, and handing each what it uses. All live on one thread.

use crate::actors::changes::Changes;
use crate::actors::gateway::{Admission, Gateway};
use crate::actors::supervisor::Registry;
use crate::actors::{approval, session, submission};
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::rpc::Peer;
use crate::domain::config::Config;
use crate::host::Host;
use crate::host::index::Index;
use crate::host::shim::NativeTool;
use crate::http::listener::Listener;
use crate::service::metrics::Metrics;
use crate::service::settings::Interfaces;
use crate::service::{Parts, Service};
use crate::store::Store;
use crate::tools;
use crate::tools::dispatch::{Dispatcher, GatewayHandle};
use futures_util::future::LocalBoxFuture;
use std::rc::Rc;
use tokio_util::sync::CancellationToken;

pub struct Server {
    pub service: Rc<Service>,
    pub gateway: GatewayHandle,
    pub host: Rc<Host>,
    #[cfg(test)]
    pub gateways: Rc<Registry<Gateway<Dispatcher>>>,
}

/// Opens the store, starts the actors, and sets about recovering unfinished jobs.
pub fn parts(home: Home, shim: Peer) -> anyhow::Result<Parts> {
    let store = Rc::new(Store::open(&home)?);
    let host = Rc::new(Host::new(shim));
    let index = Rc::new(Index::default());
    let changes = Rc::new(Changes::default());
    let metrics = Rc::new(Metrics::default());
    let closing = CancellationToken::new();

    let counted = metrics.clone();
    let submissions = Registry::new(submission::Deps::new(
        store.clone(),
        changes.clone(),
        move |job| counted.count_job(job.status()),
    ));
    let sessions = Registry::new(session::Deps {
        host: host.clone(),
        index: index.clone(),
        store: store.clone(),
        submissions: submissions.clone(),
        home: home.dsh.clone(),
    });
    let approvals = Registry::new(approval::Deps {
        sessions: sessions.clone(),
        submissions: submissions.clone(),
        changes: changes.clone(),
        closing: closing.clone(),
    });
    submissions.recover(&sessions)?;
    Ok(Parts {
        home,
        host,
        index,
        store,
        sessions,
        submissions,
        approvals,
        admission: Admission::default(),
        changes,
        metrics,
        closing,
    })
}

impl Server {
    pub fn on(parts: Parts) -> Self {
        let host = parts.host.clone();
        let admission = parts.admission.clone();
        let service = Service::new(parts);
        let (gateway, gateways) = Gateway::launch(Dispatcher::new(service.clone()), admission);
        let listener = Listener::new(service.clone(), gateway.clone());
        service.connect(gateways.clone(), Box::new(Served(listener)));
        Self {
            service,
            gateway,
            host,
            #[cfg(test)]
            gateways,
        }
    }
}

struct Served(Listener);

impl Interfaces for Served {
    fn listen<'a>(&'a self, config: &'a Config) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(self.0.follow(config))
    }

    fn endpoint(&self) -> Option<String> {
        self.0.url()
    }

    fn native_tools(&self, config: &Config) -> Vec<NativeTool> {
        tools::native(config)
    }
}
