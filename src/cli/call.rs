//! `rice call` and `rice wait`.

use crate::config::Toolset;
use crate::home::Home;
use crate::local::Link;
use crate::reply::Reply;
use crate::{limits, text, tools};
use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

const FAILED: u8 = 1;
const NEEDS_ANSWER: u8 = 3;
const TIMED_OUT: u8 = 4;
pub const UNAVAILABLE: u8 = 5;
const PARKED: u8 = 6;

/// How long `rice wait` gives a server that it has reached before to come back.
const RESTART_GRACE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 done, 1 the tool failed, 2 wrong usage, 5 rice is not running.\n\n\
    Example: rice call session_submit '{\"sessionId\": \"session-...\", \"task\": \"Run the tests\"}'")]
pub struct CallOptions {
    /// The tool. Leave it out to list the tools
    tool: Option<String>,
    /// Its arguments as a JSON object, or - to read them from standard input
    #[arg(value_name = "JSON", default_value = "{}")]
    args: String,
    /// Print compact JSON on a terminal too
    #[arg(long)]
    json: bool,
    /// The caller's name
    #[arg(long, default_value = "local")]
    name: String,
}

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 all completed, 1 one failed, was cancelled or is unknown, 2 wrong usage,\n\
    3 one needs your approval or answer, 4 timed out, 5 rice is not running, 6 one is parked.")]
pub struct WaitOptions {
    #[arg(required = true, value_name = "REQUEST_ID")]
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
    /// The caller's name. Only the caller that sent a job is stopped for its approvals
    #[arg(long, default_value = "local")]
    name: String,
}

/// A reader that has gone, such as `head`, is no failure of ours.
fn show(text: &str) {
    let mut out = std::io::stdout().lock();
    let _ = if out.is_terminal() { writeln!(out, "{}", text::printable(text)) } else { writeln!(out, "{text}") };
}

fn parsed(reply: &Reply) -> Value {
    serde_json::from_str(&reply.text).unwrap_or_default()
}

fn is_unavailable(reply: &Reply) -> bool {
    reply.is_error && parsed(reply)["code"] == "host_unavailable"
}

fn exit_code(reply: &Reply) -> ExitCode {
    ExitCode::from(if is_unavailable(reply) { UNAVAILABLE } else { u8::from(reply.is_error) })
}

/// Runs `work`, with a line on the terminal that says what is being waited for and for how long.
async fn with_progress<T>(since: Instant, label: &str, work: impl Future<Output = T>) -> T {
    if !std::io::stderr().is_terminal() {
        return work.await;
    }
    let spin = async {
        for mark in "|/-\\".chars().cycle() {
            tokio::time::sleep(Duration::from_millis(250)).await;
            eprint!("\r\x1b[K{mark} {label}, {} s", since.elapsed().as_secs());
        }
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        () = spin => unreachable!("the spinner turns for ever"),
    };
    eprint!("\r\x1b[K");
    outcome
}

pub async fn call(home: Home, options: CallOptions) -> Result<ExitCode> {
    let Some(tool) = options.tool else {
        tools::all(Toolset::Full).for_each(|tool| show(&format!("{:<24}{}", tool.name, tool.about)));
        return Ok(ExitCode::SUCCESS);
    };
    let tool = tools::find(&tool)?.name;
    let args = if options.args == "-" { std::io::read_to_string(std::io::stdin())? } else { options.args };
    let args: Map<String, Value> = serde_json::from_str(args.trim_start_matches('\u{feff}'))
        .context("the arguments must be one JSON object, quoted for your shell, such as '{\"text\": \"hi\"}'")?;
    let link = Link::new(home, &options.name, "rice call")?;
    let reply = with_progress(Instant::now(), tool, link.tool(tool, args)).await;
    match (reply.plain, options.json) {
        (true, true) => show(&json!({"text": reply.text}).to_string()),
        (false, false) if std::io::stdout().is_terminal() => show(&format!("{:#}", parsed(&reply))),
        _ => show(&reply.text),
    }
    Ok(exit_code(&reply))
}

fn rows(poll: &Value) -> &[Value] {
    poll["requests"].as_array().map_or(&[], Vec::as_slice)
}

fn pending(row: &Value) -> impl Iterator<Item = &Value> {
    ["pendingApprovals", "pendingQuestions"].into_iter().flat_map(|kind| row[kind].as_array().into_iter().flatten())
}

fn needs_answer(poll: &Value) -> bool {
    rows(poll).iter().flat_map(pending).any(|waiting| waiting["answerable"] == true)
}

fn tally(poll: &Value) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    for row in rows(poll) {
        let status =
            if pending(row).next().is_some() { "waiting for a person" } else { row["status"].as_str().unwrap_or("?") };
        *counts.entry(status).or_default() += 1;
    }
    counts.iter().map(|(status, count)| format!("{count} {status}")).collect::<Vec<_>>().join(", ")
}

pub async fn wait(home: Home, options: WaitOptions) -> Result<ExitCode> {
    let link = Link::new(home, &options.name, "rice wait")?;
    let (started, limit) =
        (Instant::now(), options.timeout.map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.into())));
    let poll = async |wait: Duration| {
        let wait_ms = wait.min(limit.saturating_sub(started.elapsed())).as_millis().min(limits::WAIT_MS.into()) as u64;
        let until = if options.any { "any" } else { "all" };
        let args = [("requestIds", json!(options.ids)), ("until", json!(until)), ("waitMs", json!(wait_ms))];
        link.tool("session_poll", args.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()).await
    };
    // On a terminal, short waits keep the progress line true.
    let each_wait = if std::io::stderr().is_terminal() { Duration::from_secs(1) } else { Duration::MAX };
    let mut reply = poll(Duration::ZERO).await;
    let mut down_since = None;
    while (down_since.is_some() || parsed(&reply)["timedOut"] == true) && started.elapsed() < limit {
        if down_since.is_some() {
            with_progress(started, "waiting for rice to come back", tokio::time::sleep(Duration::from_millis(500)))
                .await;
        }
        reply = with_progress(started, &tally(&parsed(&reply)), poll(each_wait)).await;
        down_since = is_unavailable(&reply)
            .then(|| down_since.unwrap_or_else(Instant::now))
            .filter(|since| since.elapsed() < RESTART_GRACE);
    }

    let poll = parsed(&reply);
    if options.json {
        show(&reply.text);
    } else if reply.is_error {
        eprintln!(
            "rice: {}. {}",
            poll["error"].as_str().unwrap_or_default(),
            poll["hint"].as_str().unwrap_or_default()
        );
    } else {
        options.ids.iter().zip(rows(&poll)).for_each(|(id, row)| report(id, row));
    }
    let has = |statuses: &[&str]| rows(&poll).iter().any(|row| statuses.iter().any(|status| row["status"] == *status));
    Ok(ExitCode::from(match () {
        () if reply.is_error => return Ok(exit_code(&reply)),
        () if needs_answer(&poll) => NEEDS_ANSWER,
        () if poll["timedOut"] == true => TIMED_OUT,
        () if has(&["errored", "blocked", "cancelled", "interrupted", "not-found"]) => FAILED,
        () if has(&["parked"]) => PARKED,
        () => 0,
    }))
}

fn report(id: &str, row: &Value) {
    let mut lines = vec![format!("{id}: {}", row["status"].as_str().unwrap_or_default())];
    lines.extend(row["error"].as_str().map(|error| format!("error: {error}")));
    lines.extend(row.get("denied").map(|denied| format!("denied: {denied}")));
    lines.extend(
        pending(row).map(|waiting| format!("waiting in {}: {waiting}", row["sessionId"].as_str().unwrap_or_default())),
    );
    lines.extend(row["assistantTail"].as_str().filter(|said| !said.is_empty()).map(str::to_owned));
    if row["truncated"] == true {
        lines.push("(truncated: session_result with detail full has all of it)".into());
    }
    show(&text::printable(&lines.join("\n")));
}
