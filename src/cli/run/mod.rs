//! `rice run`: one line from a task to its checked result. Standard output gets the result, and standard error the rest.

mod ask;
mod follow;
mod invitation;
mod line;
mod options;
mod report;
mod server;
mod terminal;

pub use invitation::invite;
pub use options::Options;

use super::{exit, note, show, show_json};
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::text;
use crate::domain::fold::work::Status;
use crate::tools::jobs::Cancel;
use crate::tools::result::{Found, JobResult};
use follow::Job;
use serde::de::IgnoredAny;
use server::Server;
use std::process::ExitCode;
use std::time::Duration;

/// What a shell gives a command that Ctrl-C has ended.
const INTERRUPTED: u8 = 130;

/// Ctrl-C, and the signal with which CI ends a step. A terminal that closes leaves the job running.
struct Interrupts {
    #[cfg(unix)]
    signals: [tokio::signal::unix::Signal; 2],
}

impl Interrupts {
    #[cfg(unix)]
    fn listen() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let signals = [
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ];
        Ok(Self { signals })
    }

    #[cfg(not(unix))]
    fn listen() -> std::io::Result<Self> {
        Ok(Self {})
    }

    async fn next(&mut self) {
        #[cfg(unix)]
        futures_util::future::select_all(
            self.signals
                .iter_mut()
                .map(|signal| Box::pin(signal.recv())),
        )
        .await;
        #[cfg(not(unix))]
        let _ = tokio::signal::ctrl_c().await;
    }
}

pub async fn run(home: Home, options: Options) -> anyhow::Result<ExitCode> {
    let outcome = take_to_result(home, &options).await;
    if options.json
        && let Some(error) = outcome
            .as_ref()
            .err()
            .and_then(|error| error.downcast_ref::<Error>())
    {
        show_json(&text::json(error));
    }
    outcome.map(ExitCode::from)
}

async fn take_to_result(home: Home, options: &Options) -> anyhow::Result<u8> {
    let run = options.job()?;
    let server = Server::reach(home, &options.name, &options.starter).await?;
    let job = Job {
        server: &server,
        id: run.request_id.as_deref().unwrap_or_default().trim(),
    };
    let mut interrupts = Interrupts::listen()?;
    // Never given up half-way: a cancel that overtook the job would leave it running.
    let mut sending = std::pin::pin!(server.call::<JobResult>(&run));
    let accepted = tokio::select! {
        accepted = &mut sending => accepted?,
        () = interrupts.next() => {
            let stopping = async {
                sending.await?;
                cancel(&job, options).await
            };
            return Ok(unless_interrupted(stopping, &job, &mut interrupts).await?);
        }
    };
    if options.detach {
        if options.json {
            show_json(&text::json(&accepted));
        } else {
            show(job.id);
        }
        return Ok(if accepted.ok == Some(false) {
            exit::FAILED
        } else {
            0
        });
    }
    if !options.json {
        note!("job {}", job.id);
    }
    let following = tokio::time::timeout(options.wait.unwrap_or(Duration::MAX), job.follow());
    let followed = tokio::select! {
        followed = following => followed.unwrap_or(Ok(())),
        () = interrupts.next() => return Ok(unless_interrupted(cancel(&job, options), &job, &mut interrupts).await?),
    };
    followed?;
    Ok(unless_interrupted(conclude(&job, options), &job, &mut interrupts).await?)
}

async fn unless_interrupted(
    work: impl Future<Output = Result<u8>>,
    job: &Job<'_>,
    interrupts: &mut Interrupts,
) -> Result<u8> {
    tokio::select! {
        status = work => status,
        () = interrupts.next() => {
            note!("\nto get the result: {}", line::of(&job.server.home, "wait", &[job.id]));
            Ok(INTERRUPTED)
        }
    }
}

/// A job that had ended ok before the cancel reached it has landed, and the exit status says so.
async fn cancel(job: &Job<'_>, options: &Options) -> Result<u8> {
    note("\ncancelling the job; Ctrl-C again leaves without waiting");
    let cancel = Cancel {
        session_id: None,
        request_id: Some(job.id.to_owned()),
    };
    job.server.call::<IgnoredAny>(&cancel).await?;
    job.follow().await?;
    let status = conclude(job, options).await?;
    Ok(if status == 0 { 0 } else { INTERRUPTED })
}

/// Prints the job as it is now, and gives the exit status.
async fn conclude(job: &Job<'_>, options: &Options) -> Result<u8> {
    let mut result = job.result().await?;
    if result.truncated.take().is_some() {
        result.assistant_text = Some(job.whole_text().await?);
        result.assistant_tail = None;
        result.hint = result.hint.filter(|_| result.ok == Some(false));
    }
    if options.json {
        show_json(&text::json(&result));
    } else {
        report::print(&job.server.home, job.id, &result);
    }
    Ok(match result.ok {
        Some(true) => 0,
        Some(false) => exit::FAILED,
        None if result.status == Found::Job(Status::Parked) => exit::PARKED,
        None => exit::TIMED_OUT,
    })
}
