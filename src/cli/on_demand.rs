//! The server that `rice run` starts when it finds none: a detached `rice up`, which stops when it has been idle.
//!
//! Two file locks keep commands and that process out of each other's way, and the system frees both after a crash.
//! The process holds [`ALIVE`] for its whole life, so there is never a second. Each command shares [`IN_USE`] while it
//! needs the server, and the process takes it whole before it stops, so no command meets a server that is stopping.

use super::dsh::Launch;
use crate::base::error::{Code, Error};
use crate::base::home::{self, Home, replace_file};
use crate::base::secret::digest;
use crate::base::text;
use crate::local::{self, Link};
use crate::service::status::Status;
use crate::tools::status::DshStatus;
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};
use tokio::process::{Child, Command};
use tokio::time::sleep;

const ALIVE: &str = "on-demand.lock";
const IN_USE: &str = "in-use.lock";
/// The digest of what the process was started with. Removing it asks the process to stop once it has no work.
const STARTED_WITH: &str = "on-demand";
const LOG: &str = "on-demand.log";
/// The name under which the process looks at the server, so that it does not take itself for a caller.
const WATCHER: &str = "rice up --until-idle";
/// These differ between two commands of one shell.
const SHELL_VARIABLES: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];

const START_DEADLINE: Duration = Duration::from_secs(120);
/// How long a dsh that somebody else runs gets to start its rice again after a crash.
const CRASH_GRACE: Duration = Duration::from_secs(3);
const RETRY_EVERY: Duration = Duration::from_millis(50);
const WATCH_EVERY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(next_help_heading = "If no server is running")]
pub struct Starter {
    /// How long the server that this starts may be idle before it stops
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    idle: humantime::Duration,
    #[command(flatten)]
    launch: Launch,
}

/// Keeps a server that was started on demand from stopping.
pub struct Lease {
    _in_use: File,
    /// The server is such a one, so nobody else will start it again.
    pub is_on_demand: bool,
}

fn open(path: &Path) -> std::io::Result<File> {
    File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(path)
}

/// `None` while another process holds the lock.
fn take(path: &Path) -> std::io::Result<Option<File>> {
    let file = open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn is_held(path: &Path) -> bool {
    path.exists() && matches!(take(path), Ok(None))
}

/// Held, but not whole.
fn is_shared(path: &Path) -> bool {
    open(path).is_ok_and(|file| {
        file.try_lock_shared().is_ok() && file.unlock().is_ok() && file.try_lock().is_err()
    })
}

fn has_work(status: &Status) -> bool {
    let stats = &status.server.stats;
    stats.jobs.pending + stats.jobs.running + stats.waiting_for_answer + stats.open_waits > 0
}

async fn status(link: &Link) -> Option<Status> {
    link.tool(&DshStatus {}).await.ok()
}

impl Starter {
    /// Returns once `link` reaches a server.
    pub async fn lease(&self, home: &Home, link: &Link) -> Result<Lease> {
        home.prepare()?;
        let in_use = open(&home.file(IN_USE)).map_err(|cause| local::unproven(home, &cause))?;
        // A job's commands get the server's environment, so a new key or PATH needs a new server.
        if fs::read_to_string(home.file(STARTED_WITH)).ok() != Some(self.digest()) {
            give_way(home, link).await;
        }
        let locking = tokio::task::spawn_blocking(|| in_use.lock_shared().map(|()| in_use));
        let in_use = locking.await??;
        self.start(home, link).await?;
        Ok(Lease {
            _in_use: in_use,
            is_on_demand: is_held(&home.file(ALIVE)),
        })
    }

    fn digest(&self) -> String {
        let variables: BTreeMap<_, _> = std::env::vars_os()
            .filter(|(name, _)| SHELL_VARIABLES.iter().all(|own| name != own))
            .collect();
        digest(&format!("{variables:?} {:?}", self.launch.patch))
    }

    /// Starts a server unless one runs or is on its way, and waits until `link` reaches it.
    pub async fn start(&self, home: &Home, link: &Link) -> Result<()> {
        if link.connected().await.is_ok() {
            return Ok(());
        }
        let dsh = self.launch.dsh.find_or_fetch(home)?;
        let began = Instant::now();
        let mut process: Option<Child> = None;
        while link.connected().await.is_err() {
            let may_come_back = local::is_announced(home) && began.elapsed() < CRASH_GRACE;
            if let Some(process) = &mut process {
                if process.try_wait()?.is_some() {
                    return Err(failure(home, "dsh could not start").into());
                }
            } else if !may_come_back
                && !is_held(&home.lock_file())
                && let Some(alive) = take(&home.file(ALIVE))?
            {
                super::note("starting dsh, with rice in it");
                process = Some(self.spawn(home, &dsh.path, alive)?);
            }
            if began.elapsed() > START_DEADLINE {
                return Err(failure(home, "rice did not start in dsh").into());
            }
            sleep(RETRY_EVERY).await;
        }
        Ok(())
    }

    /// The lock goes along as standard input, so it is held from before the process exists until it ends.
    fn spawn(&self, home: &Home, dsh: &Path, alive: File) -> Result<Child> {
        replace_file(&home.file(STARTED_WITH), self.digest().as_bytes())?;
        // dsh reads settings from the folder that it starts in, and this one serves every checkout.
        let neutral = home::cache().join("empty");
        fs::create_dir_all(&neutral)?;
        let log = File::create(home.file(LOG))?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["up", "--port", "0", "--profile", &home.profile]);
        command.args(["--until-idle", &self.idle.to_string()]);
        command.arg("--home").arg(&home.dsh);
        command.arg("--dsh").arg(std::path::absolute(dsh)?);
        // `rice up` checks them, and its log then says what is wrong.
        for patch in &self.launch.patch {
            command.arg("--patch").arg(std::path::absolute(patch)?);
        }
        command.current_dir(neutral).stdin(Stdio::from(alive));
        command.stdout(log.try_clone()?).stderr(log);
        detach(&mut command);
        command.spawn().context("cannot start `rice up`")
    }
}

/// The process gets no signal from this terminal, and keeps open no pipe whose end a CI step waits for.
#[cfg(unix)]
fn detach(command: &mut Command) {
    use rustix::io::{FdFlags, fcntl_setfd};
    let entries = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let inherited: Vec<i32> = numbers.filter(|number| *number > 2).collect();
    // SAFETY: the closure only makes system calls. A number that has been closed since is refused by them.
    unsafe {
        command.pre_exec(move || {
            for number in &inherited {
                let descriptor = std::os::fd::BorrowedFd::borrow_raw(*number);
                let _ = fcntl_setfd(descriptor, FdFlags::CLOEXEC);
            }
            rustix::process::setsid()?;
            Ok(())
        });
    }
}

#[cfg(windows)]
fn detach(command: &mut Command) {
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
    const CREATE_NO_WINDOW: u32 = 0x800_0000;
    command.creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW);
}

fn failure(home: &Home, what: &str) -> Error {
    let log = fs::read_to_string(home.file(LOG)).unwrap_or_default();
    let end = text::tail(log.trim().trim_end_matches('.'), 2_000);
    Code::HostUnavailable
        .error(format!("{what}:\n{end}"))
        .hint("`rice doctor` finds what is wrong.")
}

/// Has a server that was started on demand stop now, unless it has work or a command is using it.
pub async fn give_way(home: &Home, link: &Link) {
    let is_alive = || is_held(&home.file(ALIVE));
    let is_in_use = async || {
        is_shared(&home.file(IN_USE)) || status(link).await.is_some_and(|status| has_work(&status))
    };
    if !is_alive() || is_in_use().await {
        return;
    }
    let _ = fs::remove_file(home.file(STARTED_WITH));
    let began = Instant::now();
    while is_alive() && !is_in_use().await && began.elapsed() < START_DEADLINE {
        sleep(RETRY_EVERY).await;
    }
}

/// What changes when a caller or a session does anything.
fn signs_of_use(status: &Status) -> (u64, Option<i64>) {
    let callers = status.connections.iter();
    let others = callers.filter(|client| client.user_agent != WATCHER);
    let last_call = others.map(|client| client.last_activity).max();
    (status.server.stats.host_events, last_call)
}

/// Resolves when the server has been idle for `limit`. From then on, commands wait until this process has ended.
pub async fn idle_for(home: &Home, limit: Option<humantime::Duration>) -> Result<()> {
    let Some(limit) = limit else {
        return std::future::pending().await;
    };
    let link = Link::new(home.clone(), "local", WATCHER)?;
    let mut used_at = Instant::now();
    let mut seen = (0, None);
    loop {
        sleep(WATCH_EVERY).await;
        // Taken before the look at the server, so that no command can send a job between the look and the stop.
        let Some(in_use) = take(&home.file(IN_USE))? else {
            used_at = Instant::now();
            continue;
        };
        let status = tokio::time::timeout(CRASH_GRACE, status(&link)).await;
        let is_busy = match &status {
            Ok(Some(status)) => has_work(status),
            // A rice that is slow, or is starting again, may have jobs.
            Ok(None) => local::is_announced(home) && used_at.elapsed() < START_DEADLINE,
            Err(_) => true,
        };
        if let Ok(Some(status)) = &status {
            let signs = signs_of_use(status);
            if is_busy || signs.0 != seen.0 || signs.1 > seen.1 {
                used_at = Instant::now();
            }
            seen = signs;
        }
        let is_due = used_at.elapsed() >= *limit || !home.file(STARTED_WITH).exists();
        if is_due && !is_busy {
            let _ = fs::remove_file(home.file(STARTED_WITH));
            std::mem::forget(in_use);
            return Ok(());
        }
    }
}
