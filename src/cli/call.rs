//! `rice call` and `rice wait`.

use super::show;
use crate::base::error::Code;
use crate::base::home::Home;
use crate::base::text;
use crate::domain::config::Toolset;
use crate::local::Link;
use crate::tools;
use crate::tools::reply::Reply;
use anyhow::Result;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::{Duration, Instant};

pub const FAILED: u8 = 1;
pub const WRONG_USAGE: u8 = 2;
const NEEDS_ANSWER: u8 = 3;
const TIMED_OUT: u8 = 4;
pub const UNAVAILABLE: u8 = 5;
const PARKED: u8 = 6;

/// How long `rice wait` gives a server that it has reached before to come back.
const RESTART_GRACE: Duration = Duration::from_secs(120);
/// A poll ends early only for what its own caller can answer. Short ones notice the rest, and cost dsh nothing.
const EACH_POLL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 done, 1 the tool failed, 2 wrong usage, 5 rice is not running.\n\n\
    Example: rice call session_submit '{\"sessionId\": \"session-...\", \"task\": \"Run the tests\"}'"
)]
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
#[command(
    after_help = "Exit status: 0 all completed, 1 one failed, was cancelled or is unknown, 2 wrong usage,\n\
    3 one needs an approval or an answer, 4 timed out, 5 rice is not running, 6 one is parked."
)]
pub struct WaitOptions {
    /// The jobs, by the requestId that each was given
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
    /// Stop only for the approvals and questions that this caller can answer [default: stop for any]
    #[arg(long)]
    name: Option<String>,
}

fn is_unavailable(reply: &Reply) -> bool {
    reply.is_error && reply.value()["code"] == "host_unavailable"
}

fn exit_code(reply: &Reply) -> ExitCode {
    ExitCode::from(if is_unavailable(reply) {
        UNAVAILABLE
    } else {
        u8::from(reply.is_error)
    })
}

/// Runs `work`, with a line on the terminal that says what is being waited for and for how long.
async fn with_progress<T>(since: Instant, label: &str, work: impl Future<Output = T>) -> T {
    if !std::io::stderr().is_terminal() {
        return work.await;
    }
    let spin = async {
        for mark in "|/-\\".chars().cycle() {
            tokio::time::sleep(Duration::from_millis(200)).await;
            eprint!("\r\x1b[K{mark} {label}, {} s", since.elapsed().as_secs());
        }
    };
    tokio::select! {
        outcome = work => outcome,
        () = spin => unreachable!("the spinner turns for ever"),
    }
}

fn clear_progress() {
    if std::io::stderr().is_terminal() {
        eprint!("\r\x1b[K");
    }
}

pub async fn call(home: Home, options: CallOptions) -> Result<ExitCode> {
    let Some(tool) = options.tool else {
        tools::all(Toolset::Full)
            .for_each(|tool| show(&format!("{:<24}{}", tool.name, tool.about)));
        return Ok(ExitCode::SUCCESS);
    };
    let tool = tools::find(&tool)?.name;
    let args = if options.args == "-" {
        std::io::read_to_string(std::io::stdin())?
    } else {
        options.args
    };
    let args: Map<String, Value> = serde_json::from_str(&args).map_err(|cause| {
        let error = Code::InvalidArgument.error(format!("the arguments are not one JSON object: {cause}"));
        error.hint(r#"Quote them for your shell, as in '{"text": "hi"}', or give - and send them on standard input."#)
    })?;
    let link = Link::new(home, &options.name, "rice call")?;
    let reply = with_progress(Instant::now(), tool, link.tool(tool, args)).await;
    clear_progress();
    match (reply.plain, options.json) {
        (true, true) => show(&json!({"text": reply.text}).to_string()),
        (false, false) if std::io::stdout().is_terminal() => show(&format!("{:#}", reply.value())),
        _ => show(&reply.text),
    }
    Ok(exit_code(&reply))
}

fn rows(poll: &Value) -> &[Value] {
    poll["requests"].as_array().map_or(&[], Vec::as_slice)
}

fn pending(row: &Value) -> impl Iterator<Item = &Value> {
    ["pendingApprovals", "pendingQuestions"]
        .into_iter()
        .flat_map(|kind| row[kind].as_array().into_iter().flatten())
}

fn tally(poll: &Value) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    for row in rows(poll) {
        let status = if pending(row).next().is_some() {
            "waiting for an answer"
        } else {
            row["status"].as_str().unwrap_or("?")
        };
        *counts.entry(status).or_default() += 1;
    }
    counts
        .iter()
        .map(|(status, count)| format!("{count} {status}"))
        .collect::<Vec<_>>()
        .join(", ")
}

pub async fn wait(home: Home, options: WaitOptions) -> Result<ExitCode> {
    let link = Link::new(
        home,
        options.name.as_deref().unwrap_or("local"),
        "rice wait",
    )?;
    // An agent sends a job under one name over MCP and waits for it here under another. It must hear of approvals.
    let needs_answer = |poll: &Value| {
        rows(poll)
            .iter()
            .flat_map(pending)
            .any(|waiting| options.name.is_none() || waiting["answerable"] == true)
    };
    let goes_on = |poll: Value| poll["timedOut"] == true && !needs_answer(&poll);
    let (started, limit) = (
        Instant::now(),
        options
            .timeout
            .map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.into())),
    );
    let poll = async |wait: Duration| {
        let wait_ms = wait
            .min(limit.saturating_sub(started.elapsed()))
            .as_millis() as u64;
        let until = if options.any { "any" } else { "all" };
        let args = [
            ("requestIds", json!(options.ids)),
            ("until", json!(until)),
            ("waitMs", json!(wait_ms)),
        ];
        link.tool(
            "session_poll",
            args.into_iter()
                .map(|(name, value)| (name.to_owned(), value))
                .collect(),
        )
        .await
    };
    let mut reply = poll(Duration::ZERO).await;
    let mut down_since = None;
    while (down_since.is_some() || goes_on(reply.value())) && started.elapsed() < limit {
        if down_since.is_some() {
            with_progress(
                started,
                "waiting for rice to come back",
                tokio::time::sleep(Duration::from_millis(500)),
            )
            .await;
        }
        reply = with_progress(started, &tally(&reply.value()), poll(EACH_POLL)).await;
        down_since = is_unavailable(&reply)
            .then(|| down_since.unwrap_or_else(Instant::now))
            .filter(|since| since.elapsed() < RESTART_GRACE);
    }
    clear_progress();

    let poll = reply.value();
    if options.json {
        show(&reply.text);
    } else if reply.is_error {
        eprintln!(
            "rice: {}. {}",
            poll["error"].as_str().unwrap_or_default(),
            poll["hint"].as_str().unwrap_or_default()
        );
    } else {
        options
            .ids
            .iter()
            .zip(rows(&poll))
            .for_each(|(id, row)| report(id, row));
    }
    let has = |statuses: &[&str]| {
        rows(&poll)
            .iter()
            .any(|row| statuses.iter().any(|status| row["status"] == *status))
    };
    Ok(ExitCode::from(match () {
        () if reply.is_error => return Ok(exit_code(&reply)),
        () if needs_answer(&poll) => NEEDS_ANSWER,
        () if poll["timedOut"] == true => TIMED_OUT,
        () if has(&[
            "errored",
            "blocked",
            "cancelled",
            "interrupted",
            "not-found",
        ]) =>
        {
            FAILED
        }
        () if has(&["parked"]) => PARKED,
        () => 0,
    }))
}

fn report(id: &str, row: &Value) {
    let mut lines = vec![format!(
        "{id}: {}",
        row["status"].as_str().unwrap_or_default()
    )];
    lines.extend(row["error"].as_str().map(|error| format!("error: {error}")));
    lines.extend(row.get("denied").map(|denied| format!("denied: {denied}")));
    for mut waiting in pending(row).cloned() {
        // That is said of this command, and its reader may be the caller that can answer.
        waiting
            .as_object_mut()
            .map(|waiting| waiting.shift_remove("answerable"));
        let tool = if waiting.get("questionId").is_some() {
            "question_answer"
        } else {
            "approval_answer"
        };
        lines.push(format!(
            "needs {tool} in {}: {waiting}",
            row["sessionId"].as_str().unwrap_or_default()
        ));
    }
    lines.extend(
        row["assistantTail"]
            .as_str()
            .filter(|said| !said.is_empty())
            .map(str::to_owned),
    );
    if row["truncated"] == true {
        lines.push("(truncated: session_result with detail full has all of it)".into());
    }
    show(&text::printable(&lines.join("\n")));
}
