//! `rice serve`: the server's life, from the shim spawning it until its standard input closes.

use crate::base::home::Home;
use crate::base::rpc::Peer;
use crate::base::{VERSION, limits, now_ms, stdio};
use crate::server::app::App;
use crate::service::metrics::JobCounts;
use crate::service::settings;
use crate::{http, local};
use anyhow::{Context, Result, bail};
use file_rotate::{ContentLimit, FileRotate, compression::Compression, suffix::AppendCount};
use std::fs::{File, TryLockError};
use std::rc::Rc;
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
    let app = App::start(home, peer.clone())?;
    tracing::info!(
        version = VERSION,
        unfinished = app.submissions.count(),
        "started"
    );
    let link = peer.read(input, limits::LINE_BYTES, |incoming| {
        crate::server::inbound::receive(&app, incoming)
    });
    let outcome = tokio::select! {
        () = link => Ok(()),
        () = crate::base::signal::signalled() => Ok(()),
        failure = open_doors(&app) => failure,
    };
    local::withdraw(&app.home);
    app.stop().await;
    // Lets the last replies reach their sockets.
    sleep(Duration::from_millis(20)).await;
    tracing::info!("stopped");
    outcome
}

/// One server to a profile. A predecessor that is still stopping gets a moment to let go.
async fn lock(home: &Home) -> Result<File> {
    let file = File::create(home.file("lock")).context("cannot create the lock file")?;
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
async fn open_doors(app: &Rc<App>) -> Result<()> {
    app.activity
        .subscribe()
        .wait_for(|()| app.settings.is_loaded())
        .await?;
    let operator = http::operator::Operator::start(app).await?;
    app.host.notify("ready", &operator.access());
    local::serve(app, operator).await?;

    let mut seconds = interval(Duration::from_secs(1));
    seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for second in 0u64.. {
        seconds.tick().await;
        app.metrics.sample(JobCounts::of(app));
        settings::retry_listener(app).await;
        if second % 30 == 0 {
            app.clients.sweep(app);
        }
        if second % 3600 == 0
            && app
                .store
                .prune(now_ms(), app.config().session_ttl_ms)
                .await
                .is_ok()
        {
            app.ledger.forget_settled();
        }
    }
    Ok(())
}
