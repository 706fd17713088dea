//! `rice prune`.

use super::progress::Progress;
use super::{complain, exit, show_json, table, values};
use crate::base::{now_ms, text};
use crate::local::Link;
use crate::tools::dispatch::Request;
use crate::tools::reply::{Reply, unexpected};
use anyhow::Result;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Options {
    /// Take sessions that have not been used for so long (12h, 30d), or since a date
    #[arg(long, value_name = "WHEN", default_value = "7d", value_parser = values::time)]
    older_than: i64,
    /// List them, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(link: &Link, options: Options) -> Result<ExitCode> {
    let request = Request::Prune {
        before: options.older_than,
        dry_run: options.dry_run,
    };
    let progress = Progress::start("pruning");
    let Reply::Pruned(sessions) = link.request(&request).await? else {
        return Err(unexpected().into());
    };
    drop(progress);
    let (failed, done): (Vec<_>, Vec<_>) =
        sessions.iter().partition(|session| session.error.is_some());
    let code = if failed.is_empty() { 0 } else { exit::FAILED };
    if options.json {
        show_json(&text::json(&sessions));
        return Ok(code.into());
    }
    if !done.is_empty() {
        let rows = done.iter().map(|session| {
            [
                session.session_id.to_string(),
                table::span(now_ms() - session.last_used_at),
                session.title.clone().unwrap_or_default(),
            ]
        });
        table::print(["SESSION", "UNUSED FOR", "TITLE"], rows);
    }
    let verb = if options.dry_run {
        "Would archive"
    } else {
        "Archived"
    };
    say!("{verb} {}.", table::counted(done.len() as u64, "session"));
    for session in failed {
        if let Some(error) = &session.error {
            complain(format_args!("{} stays: {error}", session.session_id));
        }
    }
    Ok(code.into())
}
