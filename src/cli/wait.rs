//! `rice wait`.

use super::offline::Offline;
use super::progress::Progress;
use super::{complain, exit, show, show_json};
use crate::base::error::{Code, Result};
use crate::base::home::Home;
use crate::base::text;
use crate::domain::fold::work::Status;
use crate::local::Link;
use crate::tools::pending::Asked;
use crate::tools::poll::jobs::Polled;
use crate::tools::poll::{Poll, Until};
use crate::tools::result::{Found, JobResult};
use crate::tools::watch;
use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// How long `rice wait` gives a server that it has reached before to come back.
pub const RESTART_GRACE: Duration = Duration::from_secs(120);
/// A poll ends early only for what its own caller can answer. Short ones notice the rest, and cost dsh nothing.
const EACH_POLL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 all are ok, 1 one is not ok or is unknown, 2 wrong usage,\n\
    3 one needs an approval or an answer, 4 timed out, 5 rice is not running, 6 one is parked."
)]
pub struct Options {
    /// The jobs, by the requestId that each was given
    #[arg(required = true, value_name = "REQUEST_ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    ids: Vec<String>,
    /// Return when the first settles, not the last
    #[arg(long)]
    any: bool,
    /// Give up after this many seconds. The jobs go on
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u32>,
    /// Print the reply of session_poll
    #[arg(long)]
    json: bool,
    /// Stop only for the approvals and questions that this caller can answer [default: stop for any]
    #[arg(long)]
    name: Option<String>,
}

impl Options {
    /// An agent sends a job under one name over MCP and waits for it here under another. It must hear of approvals.
    fn needs_answer(&self, polled: &Polled) -> bool {
        let mut asked = polled.requests.iter().flat_map(|row| row.waits_on.iter());
        asked.any(|asked| self.name.is_none() || asked.answerable == Some(true))
    }

    async fn poll(&self, link: &Link, wait: Duration) -> Result<Polled> {
        let poll = Poll {
            request_ids: Some(self.ids.clone()),
            until: Some(if self.any { Until::Any } else { Until::All }),
            wait_ms: Some(wait.as_millis() as u64),
            ..Poll::default()
        };
        link.content(&poll).await?.read()
    }

    /// Polls until there is something to tell, or the time is up.
    async fn follow(&self, link: &Link, home: &Home) -> Result<Polled> {
        let started = Instant::now();
        let limit = self
            .timeout
            .map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.into()));
        let left = || limit.saturating_sub(started.elapsed());
        let mut outcome = self.poll(link, Duration::ZERO).await;
        if let Err(failure) = outcome {
            let settled = Offline::after(failure.clone(), home)?.poll(&self.ids, self.any)?;
            return settled.ok_or(failure);
        }
        let mut last_heard = Instant::now();
        let progress = Progress::start("");
        while !left().is_zero() {
            match &outcome {
                Ok(polled) if polled.timed_out && !self.needs_answer(polled) => {
                    last_heard = Instant::now();
                    progress.say(&tally(polled));
                }
                Err(error)
                    if error.code == Code::HostUnavailable
                        && last_heard.elapsed() < RESTART_GRACE =>
                {
                    progress.say("waiting for rice to come back");
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
                _ => break,
            }
            outcome = self.poll(link, EACH_POLL.min(left())).await;
        }
        outcome
    }

    fn exit_status(&self, polled: &Polled) -> u8 {
        let has = |wanted: fn(&JobResult) -> bool| polled.requests.iter().any(wanted);
        if self.needs_answer(polled) {
            exit::NEEDS_ANSWER
        } else if polled.timed_out {
            exit::TIMED_OUT
        } else if has(has_failed) {
            exit::FAILED
        } else if has(|row| row.status == Found::Job(Status::Parked)) {
            exit::PARKED
        } else {
            0
        }
    }
}

fn has_failed(row: &JobResult) -> bool {
    row.status == Found::NotFound || row.ok == Some(false)
}

fn tally(polled: &Polled) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    for row in &polled.requests {
        let state = match row.waits_on.iter().next() {
            Some(_) => "waiting for an answer",
            None => row.status.name(),
        };
        *counts.entry(state).or_default() += 1;
    }
    let counts = counts
        .iter()
        .map(|(state, count)| format!("{count} {state}"));
    let counts = counts.collect::<Vec<_>>().join(", ");
    match watch::line(&polled.requests) {
        Some(doing) => format!("{counts} ({doing})"),
        None => counts,
    }
}

pub async fn run(home: Home, options: Options) -> anyhow::Result<ExitCode> {
    let name = options.name.as_deref().unwrap_or("local");
    let link = Link::new(home.clone(), name, "rice wait")?;
    let polled = match options.follow(&link, &home).await {
        Ok(polled) => polled,
        Err(error) => {
            if options.json {
                show_json(&text::json(&error));
            } else {
                complain(&error);
            }
            return Ok(exit::of_call(&error).into());
        }
    };
    if options.json {
        show_json(&text::json(&polled));
    } else {
        for (id, row) in options.ids.iter().zip(&polled.requests) {
            report(id, row);
        }
    }
    Ok(options.exit_status(&polled).into())
}

fn report(id: &str, row: &JobResult) {
    say!("{id}: {}", row.status.name());
    if let Some(problems) = &row.problems {
        let names: Vec<&str> = problems.iter().map(Into::into).collect();
        say!("not ok: {}", names.join(", "));
    }
    if let Some(error) = &row.error {
        say!("error: {error}");
    }
    if let Some(denied) = &row.evidence.denied {
        say!("denied: {}", text::json(denied));
    }
    for asked in row.waits_on.iter() {
        let tool = if asked.question_id.is_some() {
            "question_answer"
        } else {
            "approval_answer"
        };
        // `answerable` is said of this command, and its reader may be the caller that can answer.
        let asked = text::json(&Asked {
            answerable: None,
            ..asked.clone()
        });
        let session = row.session_id.as_deref().unwrap_or_default();
        show_json(&format!("needs {tool} in {session}: {asked}"));
    }
    if let Some(said) = row.assistant_tail.as_ref().filter(|said| !said.is_empty()) {
        show(said);
    }
    if let Some(hint) = row.hint.as_ref().filter(|_| row.ok == Some(false)) {
        say!("hint: {hint}");
    } else if row.truncated.is_some() {
        show("(truncated: session_result with detail full has all of it)");
    }
}
