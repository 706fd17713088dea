//! Accepting connections on the actors' own thread. actix-web's `HttpServer` would add a thread hop to every call,
//! and could not move to another port without dropping the calls that are open.

use super::mcp;
use crate::base::error::{Code, Result};
use crate::base::net::{accept, bind};
use crate::domain::config::Config;
use crate::tools::dispatch::GatewayHandle;
use actix_http::{ConnectionType, HttpService};
use actix_service::{IntoServiceFactory, Service, ServiceFactory, map_config};
use actix_web::dev::AppConfig;
use actix_web::{HttpRequest, HttpResponse, web};
use futures_util::TryFutureExt;
use std::cell::RefCell;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

/// Longer than any client keeps an idle connection, so that it is never we who close one as it is reused.
const KEEP_ALIVE: Duration = Duration::from_secs(120);

/// Serves HTTP/1.1 with one handler for every path.
pub async fn serve<F>(
    listener: TcpListener,
    handler: impl Fn(HttpRequest, web::Payload) -> F + Clone + 'static,
) -> JoinHandle<()>
where
    F: Future<Output = HttpResponse> + 'static,
{
    serve_routes(listener, |routes| {
        routes.default_service(web::to(handler));
    })
    .await
}

/// Serves `routes` over HTTP/1.1.
pub async fn serve_routes(
    listener: TcpListener,
    routes: impl FnOnce(&mut web::ServiceConfig),
) -> JoinHandle<()> {
    let routes = actix_web::App::new()
        .configure(routes)
        // actix closes a connection that asked for an upgrade, as Java's client does for HTTP/2. Unless the client is
        // told, it loses its next call.
        .wrap_fn(|request, routes| {
            let closes = request.head().connection_type() == ConnectionType::Upgrade;
            routes.call(request).map_ok(move |mut response| {
                if closes {
                    response
                        .response_mut()
                        .head_mut()
                        .set_connection_type(ConnectionType::Close);
                }
                response
            })
        })
        .into_factory();
    // With half-closed sockets allowed, a client that leaves would not end its wait.
    let http = HttpService::build()
        .h1_allow_half_closed(false)
        .keep_alive(KEEP_ALIVE);
    let factory = http.h1(map_config(routes, |()| AppConfig::default()));
    let service = ServiceFactory::<(TcpStream, _)>::new_service(&factory, ())
        .await
        .expect("the routes need nothing to start");
    accept(listener, move |stream, peer| {
        service.call((stream, Some(peer)))
    })
}

struct Bound {
    /// As configured: its port may be 0.
    wanted: SocketAddr,
    actual: SocketAddr,
    task: JoinHandle<()>,
}

/// The MCP listener.
pub struct Listener {
    service: Rc<crate::service::Service>,
    gateway: GatewayHandle,
    bound: RefCell<Option<Bound>>,
}

impl Listener {
    pub fn new(service: Rc<crate::service::Service>, gateway: GatewayHandle) -> Self {
        Self {
            service,
            gateway,
            bound: RefCell::default(),
        }
    }

    pub fn url(&self) -> Option<String> {
        let mut address = self.bound.borrow().as_ref()?.actual;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        Some(format!("http://{address}/mcp"))
    }

    /// Listens where `config` says. If that fails, the old listener stays.
    pub async fn follow(&self, config: &Config) -> Result<()> {
        let wanted = config
            .http
            .then(|| SocketAddr::new(config.address(), config.port));
        let old = self
            .bound
            .borrow()
            .as_ref()
            .map(|bound| (bound.wanted, bound.actual));
        if wanted == old.map(|(wanted, _)| wanted) {
            return Ok(());
        }
        let Some(wanted) = wanted else {
            self.close().await;
            return Ok(());
        };
        // Two addresses cannot share a port if one is a wildcard.
        if old.is_some_and(|(_, actual)| actual.port() == wanted.port()) {
            self.close().await;
        }
        let Err(cause) = self.open(wanted, wanted).await else {
            return Ok(());
        };
        if let Some((wanted, actual)) = old.filter(|_| self.url().is_none()) {
            let _ = self.open(wanted, actual).await;
        }
        let fault = if cause.kind() == io::ErrorKind::AddrInUse {
            "the port is in use".to_owned()
        } else {
            cause.to_string()
        };
        let hint = format!(
            "Free it, or set another host or port in {}.",
            self.service.home().settings_file().display()
        );
        Err(Code::Conflict
            .error(format!("cannot listen on {wanted}: {fault}"))
            .hint(hint))
    }

    async fn open(&self, wanted: SocketAddr, address: SocketAddr) -> io::Result<()> {
        // Clients keep their URL across a restart if a port that we picked is still free.
        let memo = self.service.home().file("port");
        let last = std::fs::read_to_string(&memo)
            .ok()
            .and_then(|port| port.parse().ok())
            .filter(|_| address.port() == 0);
        let listener = last
            .and_then(|port| bind(SocketAddr::new(address.ip(), port)).ok())
            .map_or_else(|| bind(address), Ok)?;
        let actual = listener.local_addr()?;
        if address.port() == 0 {
            let _ = std::fs::write(memo, actual.port().to_string());
        }
        let task = serve_routes(listener, |routes| {
            mcp::routes(&self.service, &self.gateway, routes)
        })
        .await;
        tracing::info!(%actual, "listening");
        if let Some(old) = self.bound.replace(Some(Bound {
            wanted,
            actual,
            task,
        })) {
            old.task.abort();
        }
        Ok(())
    }

    async fn close(&self) {
        if let Some(Bound { task, .. }) = self.bound.take() {
            task.abort();
            let _ = task.await;
        }
    }
}
