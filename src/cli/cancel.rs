//! `rice cancel`.

use super::{complain, exit, show_json};
use crate::base::text;
use crate::local::Link;
use crate::tools::jobs::{Cancel, Cancelled};
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 all have stopped, 1 one could not be stopped or is unknown, 5 rice is not running."
)]
pub struct Options {
    /// The jobs, by the requestId that each was given
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    /// The ids are sessions: stop their work, and park their queued jobs
    #[arg(long)]
    session: bool,
    /// Print each reply of session_cancel
    #[arg(long)]
    json: bool,
}

pub async fn run(link: &Link, options: Options) -> ExitCode {
    let mut code = 0;
    for id in options.ids {
        let cancel = Cancel {
            session_id: options.session.then(|| id.clone()),
            request_id: (!options.session).then(|| id.clone()),
        };
        match link.tool(&cancel).await {
            Ok(cancelled) if options.json => show_json(&text::json(&cancelled)),
            Ok(cancelled) => report(&id, &cancelled),
            Err(error) => {
                code = code.max(exit::of_call(&error));
                complain(format_args!("{id}: {error}"));
            }
        }
    }
    code.into()
}

fn report(id: &str, cancelled: &Cancelled) {
    match cancelled.status {
        Some(status) if !cancelled.cancelled => say!("{id}: already {}", status.name()),
        Some(_) => say!("{id}: cancelled"),
        None => say!(
            "{id}: stopped, with {} parked",
            cancelled.parked.unwrap_or(0)
        ),
    }
    for ended in &cancelled.stopped {
        say!("  ended {}", ended.command);
    }
}
