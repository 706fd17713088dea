//! `rice serve`: the server's life, from the shim spawning it until its standard input closes.

use super::wiring::{self, Server};
use crate::base::home::Home;
use crate::base::rpc::Peer;
use crate::base::{VERSION, limits, stdio};
use crate::{http, local};
use anyhow::{Context, Result, bail};
use file_rotate::{ContentLimit, FileRotate, compression::Compression, suffix::AppendCount};
use std::fs::{File, TryLockError};
use std::time::Duration;
use tokio::time::{MissedTickBehavior, interval, sleep};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

const LOG_BYTES: usize = 4 * 1024 * 1024;

pub async fn run(home: Home) -> Result<()> {
    home.prepare()?;
    let _lock = lock(&home).await?;
    start_log(&home);
    raise_file_limit();

    let (input, output) = stdio::streams();
    let peer = Peer::new(output);
    let parts = wiring::parts(home, peer.clone())?;
    let unfinished = parts.submissions.count();
    tracing::info!(version = VERSION, unfinished, "started");
    let server = Server::on(parts);
    let link = peer.read(input, limits::LINE_BYTES, |incoming| {
        server.receive(incoming)
    });
    let outcome = tokio::select! {
    () = link => Ok(()),
    () = crate::base::signal::signalled() => Ok(()),
    failure = serve_people(&server) => failure,
    };
    local::withdraw(server.service.home());
    server.service.stop().await;
    // Lets the last replies reach their sockets.
    sleep(Duration::from_millis(20)).await;
    tracing::info!("stopped");
    outcome
}

/// One server to a profile. A predecessor that is still stopping gets a moment to let go.
async fn lock(home: &Home) -> Result<File> {
    let file = File::create(home.lock_file()).context("cannot create the lock file")?;
    for _ in 0..40 {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => sleep(Duration::from_millis(50)).await,
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
    bail!(
        "another rice already serves profile {} of {}. Stop the dsh that runs it",
        home.profile,
        home.dsh.display()
    )
}

/// Only our own events are logged: rmcp's may quote what callers sent.
fn start_log(home: &Home) {
    let limit = ContentLimit::BytesSurpassed(LOG_BYTES);
    let file = FileRotate::new(
        home.file("rice.log"),
        AppendCount::new(1),
        limit,
        Compression::None,
        None,
    );
    let lines = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false)
        .log_internal_errors(false);
    let lines = lines.with_writer(std::sync::Mutex::new(file));
    tracing_subscriber::registry()
        .with(Targets::new().with_target("rice", Level::INFO))
        .with(lines)
        .init();
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "panic")));
}

/// Each open wait is a socket, and the usual soft limit is 1,024.
fn raise_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: limit.maximum.or(Some(65_536)),
                ..limit
            },
        );
    }
}

/// Serves the operator and local commands once the settings are in, then keeps house. Returns only on failure.
async fn serve_people(server: &Server) -> Result<()> {
    let Server {
        service, gateway, ..
    } = server;
    service.settings_loaded().await;
    let operator = http::operator::Operator::start(service, gateway).await?;
    server.host.announce_ready(&operator.access());
    let panel_link = std::rc::Rc::new(move || operator.one_time_link());
    local::serve(service, gateway, panel_link)?;

    let reader = service.clone();
    actix::spawn(async move { reader.read_logs_at_rest().await });
    let mut seconds = interval(Duration::from_secs(1));
    seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for second in 0u64.. {
        seconds.tick().await;
        service.keep_house(second).await;
    }
    Ok(())
}
