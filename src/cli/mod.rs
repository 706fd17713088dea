//! The `rice` command.

// `eprintln!` panics when it cannot write.
#![deny(clippy::print_stderr)]

/// `println!` by way of [`show`].
macro_rules! say {
    ($($format:tt)*) => { $crate::cli::show(&format!($($format)*)) };
}

/// `eprintln!` by way of [`note`].
macro_rules! note {
    ($($format:tt)*) => { $crate::cli::note(&format!($($format)*)) };
}

mod call;
mod cancel;
mod changes;
mod config;
mod connect;
mod doctor;
mod dsh;
mod exit;
mod install;
mod jobs;
mod logs;
mod offline;
mod on_demand;
mod progress;
mod prune;
mod python;
mod run;
mod service;
mod status;
mod stdio;
mod system;
mod table;
mod token;
mod up;
mod values;
mod wait;

use crate::base::home::Home;
use crate::base::text;
use crate::demo;
use crate::domain::config::Toolset;
use crate::local::Link;
use crate::server::serve;
use crate::service::setup;
use crate::store;
use anyhow::{Result, ensure};
use clap::{CommandFactory, Parser, Subcommand};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Hand long jobs to DeepSeek Harness (dsh) over MCP.
#[derive(Parser)]
#[command(name = "rice", version)]
struct Cli {
    /// The dsh profile
    #[arg(long, global = true, default_value = crate::base::home::USUAL_PROFILE, display_order = 100)]
    profile: String,
    /// dsh's home folder [default: $DSH_HOME, or ~/.dsh]
    #[arg(long, global = true, value_name = "DIR", value_parser = values::path, display_order = 101)]
    home: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Take a task to its checked result, in this folder
    Run(Box<run::Options>),
    /// Install what is missing, start dsh with rice in it, and print how to connect
    Up(up::Options),
    /// Put the plugin into a dsh profile. Safe to repeat, and how you upgrade
    Install(dsh::Choice),
    /// Take the plugin out of a dsh profile. Jobs, tokens and settings are kept
    Uninstall(dsh::Choice),
    /// Create, list and revoke tokens for MCP over HTTP
    #[command(subcommand)]
    Token(token::Action),
    /// Read and change the settings
    #[command(subcommand)]
    Config(config::Action),
    /// Keep dsh and rice running, as a systemd user unit
    #[command(subcommand)]
    Service(service::Action),
    /// Print the set-up for an MCP client, or make it
    Connect(connect::Options),
    /// Serve MCP on standard input and output, relayed to the running server
    Stdio {
        /// The caller's name, in the audit log and for approvals
        #[arg(long, default_value = "local")]
        name: String,
        /// The tools to list [default: the `toolset` setting]
        #[arg(long)]
        toolset: Option<Toolset>,
    },
    /// Call one tool and print its reply
    Call(call::Options),
    /// Wait until jobs settle or need an answer
    Wait(wait::Options),
    /// Show what a job said and ran
    Logs(logs::Options),
    /// List jobs, newest first
    Jobs(jobs::Jobs),
    /// Add up jobs and their tokens
    Usage(jobs::Usage),
    /// Print a job's changes, as a patch that `git apply` takes
    Diff(changes::DiffOptions),
    /// Merge a job's held or undone changes into its folder
    Apply(changes::ApplyOptions),
    /// Take a job's changes out of its folder, or drop held ones
    Undo(changes::UndoOptions),
    /// Stop jobs
    Cancel(cancel::Options),
    /// Archive the sessions that callers made and no longer use, and free their copies
    Prune(prune::Options),
    /// Copy the store, with every job and token, to a new file. dsh may be running
    Backup {
        #[arg(value_parser = values::path)]
        file: PathBuf,
    },
    /// Summarise the running server
    Status(status::Options),
    /// Check dsh, the plugin, the store, the port, the sandbox and the model, and say how to fix each
    Doctor(doctor::Options),
    /// Print a one-time link that opens the panel outside dsh
    Panel,
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// The server itself. dsh starts it
    #[command(hide = true)]
    Serve,
    /// The scripted model of `up --demo` alone, for tests and benchmarks. Prints its port; stops when its input closes
    #[command(hide = true)]
    ScriptedModel,
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let system = actix::System::new();
    let code = system.block_on(run(cli)).unwrap_or_else(|error| {
        complain(format_args!("{error:#}"));
        exit::of_failure(&error).into()
    });
    // Dropping the runtime would wait for a blocked read of standard input.
    std::mem::forget(system);
    code
}

async fn run(
    Cli {
        profile,
        home,
        command,
    }: Cli,
) -> Result<ExitCode> {
    let home = home.map_or_else(
        || Home::from_env(&profile),
        |home| Home::new(&home, &profile),
    )?;
    let link = |program: &str| Link::new(home.clone(), "local", program);
    match command {
        Command::Run(options) => return run::run(home, *options).await,
        Command::Up(options) => return up::run(home, options).await,
        Command::Call(options) => return call::run(home, options).await,
        Command::Wait(options) => return wait::run(home, options).await,
        Command::Doctor(options) => {
            return Ok(doctor::run(&link("rice doctor")?, &home, options).await);
        }
        Command::Cancel(options) => return Ok(cancel::run(&link("rice cancel")?, options).await),
        Command::Prune(options) => return prune::run(&link("rice prune")?, options).await,
        Command::Logs(options) => logs::run(&link("rice logs")?, options).await?,
        Command::Jobs(options) => jobs::jobs(&link("rice jobs")?, &home, options).await?,
        Command::Usage(options) => jobs::usage(&link("rice usage")?, &home, options).await?,
        Command::Diff(options) => changes::diff(&link("rice diff")?, options).await?,
        Command::Apply(options) => changes::apply(&link("rice apply")?, options).await?,
        Command::Undo(options) => changes::undo(&link("rice undo")?, options).await?,
        Command::Backup { file } => backup(&home, &file)?,
        Command::Install(dsh) => install::run(&home, &dsh)?,
        Command::Uninstall(_) => install::uninstall(&home)?,
        Command::Token(action) => token::run(&home, action).await?,
        Command::Config(action) => return config::run(&link("rice config")?, &home, action).await,
        Command::Service(action) => service::run(&link("rice service")?, &home, action).await?,
        Command::Connect(options) => connect::run(&link("rice connect")?, &home, options).await?,
        Command::Stdio { name, toolset } => {
            stdio::run(Link::new(home, &name, "rice stdio")?, toolset).await?
        }
        Command::Status(options) => status::run(&link("rice status")?, options).await?,
        Command::Panel => show(&link("rice panel")?.panel_link().await?),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "rice", &mut script);
            show(&String::from_utf8(script)?);
        }
        Command::Serve => serve::run(home).await?,
        Command::ScriptedModel => {
            say!("{}", demo::start().await?);
            tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn backup(home: &Home, file: &Path) -> Result<()> {
    // Opening it would make an empty one, and a backup of that would pass for the real thing.
    let store = home.file("store.db");
    ensure!(store.exists(), "there is no store at {}", store.display());
    store::backup(home, file)?;
    note!("Wrote {}.", file.display());
    Ok(())
}

/// Prints a line with nothing in it that a terminal acts on. A pipe gets the same, since it often ends at one.
fn show(text: &str) {
    print_line(&text::printable(text));
}

/// Prints JSON, with what a terminal acts on written as escapes, so that it parses to the same value.
fn show_json(json: &str) {
    print_line(&text::printable_json(json));
}

/// A reader that has gone, such as `head`, is no failure of ours.
fn print_line(line: &str) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// A line for the person, beside what a command prints as its result. Losing it is no failure either.
fn note(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", text::printable(text));
}

fn complain(fault: impl std::fmt::Display) {
    note!("rice: {fault}");
}

fn print_recipe(recipe: &setup::Recipe) {
    say!("  In {}:\n    {}", recipe.place, recipe.text);
}
