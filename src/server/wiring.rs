//! Making every part of a server, and handing each what it uses. All live on one thread.

use crate::actors::changes::Changes;
use crate::actors::folder::Folders;
use crate::actors::gateway::{Admission, Gateway};
use crate::actors::supervisor::Registry;
use crate::actors::{approval, session, submission};
use crate::base::error::Result;
use crate::base::home::{self, Home};
use crate::base::rpc::Peer;
use crate::domain::config::Config;
use crate::host::Host;
use crate::host::confinement::Confinements;
use crate::host::index::Index;
use crate::host::shim::NativeTool;
use crate::http::listener::Listener;
use crate::service::metrics::Metrics;
use crate::service::settings::Interfaces;
use crate::service::{Parts, Service};
use crate::store::Store;
use crate::store::folds::Folds;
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
    let copies = store.clone();
    let host = Rc::new(Host::new(
        shim,
        Box::new(move |path| copies.originals_of(path)),
    ));
    let index = Rc::new(Index::default());
    let changes = Rc::new(Changes::default());
    let metrics = Rc::new(Metrics::default());
    let closing = CancellationToken::new();

    let (config, live_config) = tokio::sync::watch::channel(None::<Rc<Config>>);
    let budget = live_config.clone();
    let max_bytes = move || {
        budget
            .borrow()
            .as_ref()
            .map_or(u64::MAX, |config| config.copies_max_bytes)
    };
    let folders = Folders::start(home.file("snapshots"), home::copies(), max_bytes);

    let counted = metrics.clone();
    let submissions = Registry::new(submission::Deps::new(submission::Neighbours {
        store: store.clone(),
        host: host.clone(),
        folders: folders.clone(),
        confinements: Confinements::at(&home.dsh),
        changes: changes.clone(),
        config: live_config,
        on_settled: Box::new(move |job| counted.count_job(job)),
    }));
    let sessions = Registry::new(session::Deps {
        host: host.clone(),
        index: index.clone(),
        store: store.clone(),
        folds: Folds::new(&home),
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
    let unfinished = Rc::downgrade(&submissions);
    folders.release_ended(move |job| {
        unfinished
            .upgrade()
            .is_none_or(|jobs| jobs.get(job).is_some())
    });
    Ok(Parts {
        home,
        host,
        index,
        store,
        sessions,
        submissions,
        approvals,
        folders,
        config,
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
