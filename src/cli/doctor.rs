//! `rice doctor`: each thing that a job depends on, checked in turn, with the fix for what is wrong. It calls no model.

use super::dsh::{Choice, OLDEST, unfit_on_path};
use super::{config, install, show_json};
use crate::base::error::Code;
use crate::base::home::Home;
use crate::base::{VERSION, text};
use crate::local::Link;
use crate::service::status::Status;
use crate::store;
use crate::tools::dispatch::Request;
use crate::tools::offers::ModelList;
use crate::tools::reply::{Reply, unexpected};
use crate::tools::status::DshStatus;
use serde::Serialize;
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 no check failed, 1 one did.")]
pub struct Options {
    #[command(flatten)]
    dsh: Choice,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Grade {
    Ok,
    /// Jobs can run, but someone should look.
    Warn,
    Fail,
    /// It needs the running server.
    Skip,
}

#[derive(Serialize)]
pub struct Finding {
    status: Grade,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

#[derive(Serialize)]
struct Report {
    ok: bool,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

impl Grade {
    fn found(self, detail: impl ToString) -> Finding {
        Finding {
            status: self,
            detail: detail.to_string(),
            fix: None,
        }
    }
}

impl Finding {
    fn fix(self, fix: impl Into<String>) -> Self {
        Self {
            fix: Some(fix.into()),
            ..self
        }
    }
}

pub async fn run(link: &Link, home: &Home, options: Options) -> ExitCode {
    let status = link.tool(&DshStatus {}).await;
    let running = status.as_ref().ok();
    let skipped = || Grade::Skip.found("needs the running server");
    let checks = [
        ("dsh", dsh(&options.dsh, home, running.is_some())),
        ("plugin", plugin(home)),
        ("store", store(home)),
        ("server", server(&status, home)),
        ("settings", settings(running, home)),
        (
            "port",
            running.map_or_else(skipped, |status| port(status, home)),
        ),
        ("sandbox", sandbox()),
        ("git", git()),
        (
            "confinement",
            match running {
                Some(status) => confinement(link, status).await,
                None => skipped(),
            },
        ),
        (
            "model",
            if running.is_some() {
                model(link).await
            } else {
                skipped()
            },
        ),
    ];
    let is_well = checks
        .iter()
        .all(|(_, finding)| finding.status != Grade::Fail);
    if options.json {
        let checks = checks.map(|(name, finding)| Check { name, finding }).into();
        show_json(&text::json(&Report {
            ok: is_well,
            checks,
        }));
    } else {
        for (name, finding) in checks {
            say!("{:<5} {name:<11} {}", finding.status, finding.detail);
            if let Some(fix) = finding.fix {
                say!("{:17} Fix: {fix}", "");
            }
        }
    }
    ExitCode::from(u8::from(!is_well))
}

fn dsh(choice: &Choice, home: &Home, is_running: bool) -> Finding {
    let fix = format!("Run `rice up`, which fetches dsh {OLDEST}, or pass --dsh PATH.");
    match choice.find(home) {
        Ok(Some(_))
            if !choice.is_given()
                && let Some(fault) = unfit_on_path(home) =>
        {
            Grade::Warn
                .found(format!("{fault:#}, and stays off in that one"))
                .fix("Start dsh with `rice up`, which has one that will do, or upgrade it.")
        }
        Ok(Some(dsh)) => Grade::Ok.found(format!("{} at {}", dsh.version, dsh.path.display())),
        Ok(None) if is_running => Grade::Ok.found("running, though not from PATH"),
        Ok(None) => Grade::Fail
            .found(format!("there is no dsh {OLDEST} or later on PATH"))
            .fix(fix),
        Err(error) => Grade::Fail.found(format!("{error:#}")).fix(fix),
    }
}

fn plugin(home: &Home) -> Finding {
    if let Some((fault, fix)) = install::manifest_fault(home) {
        return Grade::Fail.found(fault).fix(fix);
    }
    match install::inspect(home) {
        Ok(version) => Grade::Ok.found(format!(
            "{version} in profile {} of {}",
            home.profile,
            home.dsh.display()
        )),
        Err(fault) => Grade::Fail
            .found(format!("{fault:#}"))
            .fix("Run `rice install`, then restart dsh."),
    }
}

fn store(home: &Home) -> Finding {
    let path = home.file("store.db");
    if !path.exists() {
        return Grade::Ok.found("none yet; the first start makes it");
    }
    match store::open_checked(home) {
        Ok(_) => Grade::Ok.found(path.display()),
        Err(fault) => Grade::Fail
            .found(format!("{fault:#}"))
            .fix("Stop dsh before you replace or move it. An empty store has no tokens and no queued jobs."),
    }
}

fn server(status: &crate::base::error::Result<Status>, home: &Home) -> Finding {
    match status {
        Ok(status) if status.server.version == VERSION => {
            Grade::Ok.found(format!("{VERSION}, pid {}", status.server.pid))
        }
        Ok(status) => Grade::Warn
            .found(format!(
                "it is version {}, and this command is {VERSION}",
                status.server.version
            ))
            .fix("Run `rice install` with the newer of the two, then restart dsh."),
        Err(error) if error.code == Code::HostUnavailable && config::unreadable(home).is_some() => {
            Grade::Fail
                .found(&error.error)
                .fix("Mend the settings, as below, before you start dsh.")
        }
        Err(error) if error.code == Code::HostUnavailable => {
            Grade::Fail.found(&error.error).fix(format!(
                "Run `rice up`. If dsh is running, restart it, and read its `rice:` lines and {}.",
                home.file("rice.log").display()
            ))
        }
        Err(error) => Finding {
            fix: error.hint.clone(),
            ..Grade::Fail.found(&error.error)
        },
    }
}

fn settings(status: Option<&Status>, home: &Home) -> Finding {
    let file = home.settings_file();
    let problems = match status.map(|status| &status.server) {
        Some(server) => {
            let mut problems = server.problems.clone();
            problems.retain(|problem| Some(problem) != server.listener_problem.as_ref());
            problems
        }
        None => config::written_problems(home),
    };
    if problems.is_empty() {
        return Grade::Ok.found(file.display());
    }
    Grade::Fail.found(problems.join("; ")).fix(format!(
        "Correct {}. It applies without a restart.",
        file.display()
    ))
}

fn port(status: &Status, home: &Home) -> Finding {
    if let Some(problem) = &status.server.listener_problem {
        let fault = problem
            .split_once(". ")
            .map_or(&**problem, |(fault, _)| fault);
        let fix = format!(
            "Free the port, or set another `host` or `port` in {}.",
            home.settings_file().display()
        );
        return Grade::Fail.found(fault).fix(fix);
    }
    match &status.server.endpoint {
        None => Grade::Ok.found("HTTP is switched off; `rice stdio` still works"),
        Some(url) if !status.config.settings().auth_enabled => Grade::Warn
            .found(format!(
                "{url} has authEnabled: false, which lets a sandboxed session out of its sandbox"
            ))
            .fix(
                "Remove that setting, and give each client a token from `rice token create NAME`.",
            ),
        Some(url) => Grade::Ok.found(url),
    }
}

async fn confinement(link: &Link, status: &Status) -> Finding {
    let missing = match link.request(&Request::Confinement).await {
        Ok(Reply::Missing(missing)) if missing.is_empty() => {
            return Grade::Ok.found("callers' sessions are confined");
        }
        Ok(Reply::Missing(missing)) => missing.join("; "),
        other => {
            return Grade::Fail
                .found(other.err().unwrap_or_else(unexpected).error)
                .fix("Restart dsh.");
        }
    };
    let meanwhile = if status.config.settings().require_confinement {
        "limited tokens' jobs are refused (requireConfinement), and other callers' sessions can read every file"
    } else {
        "every caller's sessions can read every file, limited tokens' too"
    };
    Grade::Warn.found(missing).fix(format!("Confinement needs Linux, bubblewrap 0.10 or later, and a dsh that rice knows. Until then {meanwhile}."))
}

/// dsh confines commands with bubblewrap or else Landlock on Linux, and with the system's own means elsewhere.
pub fn sandbox() -> Finding {
    if !cfg!(target_os = "linux") {
        return Grade::Ok.found("dsh uses the system's own");
    }
    let trial = [
        "--ro-bind",
        "/",
        "/",
        "--dev",
        "/dev",
        "--unshare-pid",
        "--proc",
        "/proc",
        "true",
    ];
    let Err(fault) = super::system::output(std::process::Command::new("bwrap").args(trial)) else {
        return Grade::Ok.found("bubblewrap works");
    };
    let modules = std::fs::read_to_string("/sys/kernel/security/lsm");
    let (grade, fallback) = match modules.map(|modules| modules.contains("landlock")) {
        Ok(true) => (Grade::Warn, "dsh falls back on Landlock"),
        Ok(false) => (
            Grade::Fail,
            "the kernel has no Landlock, so sandboxed commands fail",
        ),
        Err(_) => (
            Grade::Warn,
            "sandboxed commands fail unless the kernel has Landlock",
        ),
    };
    grade
        .found(format!("{fault:#}; {fallback}"))
        .fix("Install bubblewrap (apt install bubblewrap) and allow it user namespaces, then restart dsh.")
}

/// dsh lists no models for a provider whose key is missing.
pub async fn model(link: &Link) -> Finding {
    let listed = match link.tool(&ModelList { provider: None }).await {
        Ok(listed) => listed,
        Err(error) => return Grade::Fail.found(error.error).fix("Restart dsh."),
    };
    let mut offered = Vec::new();
    let mut allowed = Vec::new();
    for provider in &listed.providers {
        for model in &provider.models {
            let name = format!("{}/{}", provider.id, model.id);
            if model.allowed {
                allowed.push(name.clone());
            }
            offered.push(name);
        }
    }
    match allowed.first() {
        Some(first) => Grade::Ok.found(format!("{} of {} allowed, such as {first}", allowed.len(), offered.len())),
        None if offered.is_empty() => Grade::Fail
            .found("dsh has no model that it can call")
            .fix("Add an API key under Settings in dsh's web UI, or export DEEPSEEK_API_KEY before you start dsh."),
        None => Grade::Fail
            .found("allowedModels allows none of dsh's models")
            .fix(format!("Add one to that setting, such as {}.", offered[0])),
    }
}

/// Without it, jobs in place still run.
fn git() -> Finding {
    match crate::workspace::git_version() {
        Ok(version) => Grade::Ok.found(format!("git {version}")),
        Err(error) => Grade::Warn
            .found(error.error)
            .fix(error.hint.unwrap_or_default()),
    }
}
