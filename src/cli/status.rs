//! `rice status` and `rice connect`.

use super::{print_recipe, show_json};
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::text;
use crate::local::Link;
use crate::service::setup;
use crate::tools::status::DshStatus;
use serde_json::Value;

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

pub async fn fetch(link: &Link) -> Result<Value> {
    link.content(&DshStatus {}).await?.read()
}

pub fn problems(status: &Value) -> impl Iterator<Item = &str> {
    status["problems"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

pub async fn run(link: &Link, options: Options) -> Result<()> {
    let status = fetch(link).await?;
    if options.json {
        show_json(&status.to_string());
        return Ok(());
    }
    let (stats, minutes) = (
        &status["stats"],
        status["uptimeMs"].as_u64().unwrap_or(0) / 60_000,
    );
    let (jobs, version) = (
        &stats["jobs"],
        status["version"].as_str().unwrap_or_default(),
    );
    say!(
        "rice {version}, up {} h {} min (pid {})",
        minutes / 60,
        minutes % 60,
        status["pid"]
    );
    say!(
        "  MCP      {}",
        status["endpoint"].as_str().unwrap_or("not listening")
    );
    say!(
        "  Jobs     {} running, {} pending, {} parked",
        jobs["running"],
        jobs["pending"],
        jobs["parked"]
    );
    say!(
        "  Waiting  {} for an approval or an answer",
        stats["waitingForAnswer"]
    );
    say!("  Clients  {}", stats["connections"]);
    for problem in problems(&status) {
        say!("  Problem  {}", problem);
    }
    Ok(())
}

pub async fn connect(link: &Link, home: &Home, options: Connect) {
    let status = fetch(link).await.unwrap_or_default();
    let setup = setup::of(options.client, home, status["endpoint"].as_str());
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
