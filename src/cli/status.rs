//! `rice status` and `rice connect`.

use super::print_recipe;
use crate::base::error::{Code, Result};
use crate::base::home::Home;
use crate::base::text;
use crate::local::Link;
use crate::service::setup;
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
    link.connected().await?;
    let reply = link.tool("dsh_status", Default::default()).await;
    let status = reply.value();
    if reply.is_error {
        Err(Code::HostUnavailable.error(status["error"].as_str().unwrap_or_default()))
    } else {
        Ok(status)
    }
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
        println!("{status}");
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
    println!(
        "rice {version}, up {} h {} min (pid {})",
        minutes / 60,
        minutes % 60,
        status["pid"]
    );
    println!(
        "  MCP      {}",
        status["endpoint"].as_str().unwrap_or("not listening")
    );
    println!(
        "  Jobs     {} running, {} pending, {} parked",
        jobs["running"], jobs["pending"], jobs["parked"]
    );
    println!(
        "  Waiting  {} for an approval or an answer",
        stats["waitingForAnswer"]
    );
    println!("  Clients  {}", stats["connections"]);
    for problem in problems(&status) {
        println!("  Problem  {}", text::printable(problem));
    }
    Ok(())
}

pub async fn connect(link: &Link, home: &Home, options: Connect) {
    let status = fetch(link).await.unwrap_or_default();
    let setup = setup::of(options.client, home, status["endpoint"].as_str());
    if options.json {
        return println!("{}", text::json(&setup));
    }
    println!("{} over stdio, which needs no token.", setup.title);
    print_recipe(&setup.stdio);
    match &setup.http {
        Some(http) => {
            println!(
                "\nOr over HTTP, with RICE_TOKEN set to a token from `rice token create NAME`."
            );
            print_recipe(http);
        }
        None => println!("\nRun this again while rice is listening to see the set-up over HTTP."),
    }
}
