//! `rice status`.

use super::show_json;
use crate::base::error::Result;
use crate::local::Link;
use crate::service::status::Status;
use crate::tools::status::DshStatus;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 running, 5 not running.")]
pub struct Options {
    /// Print the reply of dsh_status
    #[arg(long)]
    json: bool,
}

pub async fn run(link: &Link, options: Options) -> Result<()> {
    let content = link.content(&DshStatus {}).await?;
    if options.json {
        show_json(&content.text);
        return Ok(());
    }
    let server = content.read::<Status>()?.server;
    let minutes = server.uptime_ms / 60_000;
    let jobs = &server.stats.jobs;
    say!(
        "rice {}, up {} h {} min (pid {})",
        server.version,
        minutes / 60,
        minutes % 60,
        server.pid
    );
    say!(
        "  MCP      {}",
        server.endpoint.as_deref().unwrap_or("not listening")
    );
    say!(
        "  Jobs     {} running, {} pending, {} parked",
        jobs.running,
        jobs.pending,
        jobs.parked
    );
    say!(
        "  Waiting  {} for an approval or an answer",
        server.stats.waiting_for_answer
    );
    say!("  Clients  {}", server.stats.connections);
    for problem in &server.problems {
        say!("  Problem  {problem}");
    }
    Ok(())
}
