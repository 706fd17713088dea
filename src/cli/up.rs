//! `rice up`: from nothing to a running server in one command.

use super::dsh::{Dsh, Launch, OLDEST};
use super::{config, doctor, install, print_recipe};
use crate::base::NAME;
use crate::base::home::{Home, cache, replace_file};
use crate::base::signal::signalled;
use crate::demo;
use crate::domain::policy::Rights;
use crate::local::Link;
use crate::service::setup;
use crate::store::{self, tokens};
use crate::tools::status::DshStatus;
use anyhow::{Context, Result, bail};
use futures_util::FutureExt;
use std::io::IsTerminal;
use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

const WEB_FIX: (&str, &str) = (
    "pypi-web-fix.patch.yml",
    include_str!("../../config/pypi-web-fix.patch.yml"),
);
const OFFLINE: (&str, &str) = (
    "offline.patch.yml",
    include_str!("../../config/offline.patch.yml"),
);
const START_DEADLINE: Duration = Duration::from_secs(15);
const STOP_DEADLINE: Duration = Duration::from_secs(15);
/// Marks a home that has had its first run, so that revoking every token does not bring a new one.
const WELCOMED: &str = "welcomed";
/// Holds dsh's login link while `rice up` runs with no terminal to print it on.
const LOGIN: &str = "login";
const FIRST_TOKEN: &str = "default";

#[derive(clap::Args)]
pub struct Options {
    /// Use a throwaway home and a scripted model: offline, with no API key
    #[arg(long)]
    demo: bool,
    #[command(flatten)]
    launch: Launch,
    /// The port of dsh's web UI; 0 picks a free one [default: dsh's own, or a free one with --demo]
    #[arg(long)]
    port: Option<u16>,
    /// The demo's MCP port; 0 picks a free one. Outside the demo it is the `port` setting
    #[arg(long, requires = "demo", value_name = "PORT")]
    mcp_port: Option<u16>,
    /// Stop after being idle for this long. `rice run` starts a server so
    #[arg(long, hide = true)]
    until_idle: Option<humantime::Duration>,
}

pub async fn run(home: Home, options: Options) -> Result<ExitCode> {
    // Checked before anything is fetched or installed.
    options.launch.patch_arguments()?;
    // Listening from here on, so that a signal at any moment still removes the demo's home.
    let mut asked_to_stop = std::pin::pin!(signalled().fuse());
    let _ = asked_to_stop.as_mut().now_or_never();
    // Not in the system's temporary folder, which dsh's sandbox hides.
    let scratch = options.demo.then(|| {
        std::fs::create_dir_all(cache())?;
        tempfile::Builder::new().prefix("demo-").tempdir_in(cache())
    });
    let scratch = scratch.transpose()?;
    let home = scratch.as_ref().map_or(Ok(home.clone()), |scratch| {
        Home::new(&scratch.path().join("home"), &home.profile)
    })?;
    let link = Link::new(home.clone(), "local", "rice up")?;
    if options.until_idle.is_none() {
        super::on_demand::give_way(&home, &link).await;
    }
    if link.connected().await.is_ok() {
        bail!(
            "rice is already running for profile {} of {}. See `rice status`",
            home.profile,
            home.dsh.display()
        );
    }
    if let Some(fault) = config::unreadable(&home) {
        bail!("{fault} The profile is in {}", home.profile_dir().display());
    }
    let dsh = options.launch.dsh.find_or_fetch(&home)?;
    install::create_profile(&home, &dsh)?;
    install::install(&home)?;
    store::open_checked(&home)?;

    let workspace = scratch
        .as_ref()
        .map(|scratch| scratch.path().join("workspace"));
    let mut child = boot(&dsh, &home, &options, workspace.as_deref()).await?;
    let mut lines = BufReader::new(child.stdout.take().context("dsh has no output")?).split(b'\n');
    let relay = async {
        while let Some(line) = lines.next_segment().await? {
            let line = String::from_utf8_lossy(&line);
            let line = line.trim_end_matches('\r');
            match line.strip_prefix("dsh web: ") {
                Some(ui) => announce(&home, &link, ui, workspace.as_deref()).await?,
                None => say!("{line}"),
            }
        }
        anyhow::Ok(())
    };
    let outcome = tokio::select! {
        ended = relay => ended.map(|()| false),
        () = asked_to_stop => Ok(true),
        idle = super::on_demand::idle_for(&home, options.until_idle) => idle.map(|()| true),
    };
    if !matches!(outcome, Ok(false)) {
        stop(&mut child);
        if tokio::time::timeout(STOP_DEADLINE, child.wait())
            .await
            .is_err()
        {
            child.start_kill()?;
        }
    }
    let status = child.wait().await?;
    let _ = std::fs::remove_file(home.file(LOGIN));
    if !outcome? {
        bail!("dsh ended ({status}), and rice with it. `rice service install` keeps them running");
    }
    Ok(ExitCode::SUCCESS)
}

async fn boot(
    dsh: &Dsh,
    home: &Home,
    options: &Options,
    demo_workspace: Option<&Path>,
) -> Result<Child> {
    let mut command = Command::from(dsh.command(home));
    let needs_web_fix = dsh.version.to_string() == OLDEST;
    for (name, content) in needs_web_fix
        .then_some(WEB_FIX)
        .into_iter()
        .chain(options.demo.then_some(OFFLINE))
    {
        replace_file(&home.file(name), content.as_bytes())?;
        command.arg("--patch").arg(home.file(name));
    }
    command.args(options.launch.patch_arguments()?);
    command.arg("--no-open");
    if let Some(port) = options.port.or(options.demo.then_some(0)) {
        command.args(["--port", &port.to_string()]);
    }
    if let Some(workspace) = demo_workspace {
        std::fs::create_dir_all(workspace)?;
        command
            .current_dir(workspace)
            .envs(demo::environment(demo::start().await?));
    }
    if let Some(port) = options.mcp_port {
        let settings = format!("- id: {NAME}\n  config:\n    port: {port}\n");
        replace_file(&home.settings_file(), settings.as_bytes())?;
    }
    // SAFETY: the closure makes one system call, and allocates nothing.
    #[cfg(target_os = "linux")]
    unsafe {
        use rustix::process::{Signal, set_parent_process_death_signal};
        command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?));
    }
    command
        .stdout(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot start {}", dsh.path.display()))
}

fn stop(child: &mut Child) {
    #[cfg(unix)]
    if let Some(pid) = child
        .id()
        .and_then(|id| rustix::process::Pid::from_raw(id as i32))
    {
        let _ = rustix::process::kill_process(pid, rustix::process::Signal::TERM);
    }
    #[cfg(not(unix))]
    let _ = child.start_kill();
}

/// dsh's link logs its holder in, so a log gets only the place to read it.
fn login_link(home: &Home, ui: &str) -> Result<String> {
    if std::io::stdout().is_terminal() {
        return Ok(ui.to_owned());
    }
    let file = home.file(LOGIN);
    replace_file(&file, format!("{ui}\n").as_bytes())?;
    Ok(format!("The link is in {}", file.display()))
}

/// The token of a home's first run. Only a terminal is shown one, so without a terminal none is made.
fn first_token(home: &Home, has_configured_token: bool) -> Result<Option<String>> {
    let is_first_run =
        std::io::stdout().is_terminal() && std::fs::File::create_new(home.file(WELCOMED)).is_ok();
    let db = store::open(home)?;
    if !is_first_run || has_configured_token || !tokens::list(&db)?.is_empty() {
        return Ok(None);
    }
    super::token::create(&db, FIRST_TOKEN, &Rights::FULL.into()).map(Some)
}

async fn announce(home: &Home, link: &Link, ui: &str, demo_workspace: Option<&Path>) -> Result<()> {
    let ui = login_link(home, ui)?;
    let started = async {
        while link.connected().await.is_err() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let _ = tokio::time::timeout(START_DEADLINE, started).await;
    let Ok(status) = link.tool(&DshStatus {}).await else {
        say!("\ndsh is up, but rice did not start in it. Run `rice doctor`.\n  dsh  {ui}");
        return Ok(());
    };
    let url = status.server.endpoint.as_deref();
    say!("\nrice is up.\n");
    say!("  dsh and the panel  {ui}");
    say!("  MCP                {}", url.unwrap_or("not listening"));
    if let Some(token) = first_token(home, status.config.auth_token_set)? {
        say!("  Token              {token}");
        say!("                     Shown only now. Send it as `Authorization: Bearer <token>`.");
    } else {
        say!("  Token              One that you have, or a new one from `rice token create NAME`.");
    }
    let findings = [doctor::model(link).await, doctor::sandbox()].into_iter();
    let faults =
        findings.filter_map(|finding| Some(format!("{}. {}", finding.detail, finding.fix?)));
    for problem in status.server.problems.iter().cloned().chain(faults) {
        say!("  Problem            {}", problem);
    }
    if let Some(workspace) = demo_workspace {
        say!("  Demo workspace     {}", workspace.display());
        say!("  Demo home          {}", home.dsh.display());
        say!(
            "\nThe demo's model is SCRIPTED, not an AI. It echoes a task, and `@bash COMMAND` makes it run a command."
        );
        say!(
            "To reach the demo, give other rice commands --home with the demo home. It is deleted when you stop."
        );
    }
    say!("\nConnect Claude Code (no token needed; `rice connect --help` has the other clients).");
    print_recipe(&setup::of(setup::Client::ClaudeCode, home, url).stdio);
    if let Some(workspace) = demo_workspace {
        say!(
            "  That entry ends with the demo. Remove it then with `claude mcp remove --scope user rice`."
        );
        super::run::invite(home, workspace);
    }
    say!("\nCtrl-C stops dsh and rice.");
    Ok(())
}
