//! `rice status` and `rice connect`.

use super::{print_recipe, show_json};
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::text;
use crate::local::Link;
use crate::service::setup;
use crate::service::status::Status;
use crate::tools::status::DshStatus;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 running, 5 not running.")]
pub struct Options {
    /// Print the reply of dsh_status
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Connect {
    /// The MCP client
    client: setup::Client,
    /// Print JSON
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

pub async fn connect(link: &Link, home: &Home, options: Connect) {
    let status = link.tool(&DshStatus {}).await.ok();
    let endpoint = status.and_then(|status| status.server.endpoint);
    let setup = setup::of(options.client, home, endpoint.as_deref());
    if options.json {
        return show_json(&text::json(&setup));
    }
    say!("{} over stdio, which needs no token.", setup.title);
    print_recipe(&setup.stdio);
    match &setup.http {
        Some(http) => {
            say!("\nOr over HTTP, with RICE_TOKEN set to a token from `rice token create NAME`.");
            print_recipe(http);
        }
        None => say!("\nRun this again while rice is listening to see the set-up over HTTP."),
    }
}
