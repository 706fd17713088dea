//! `rice service`: a systemd user unit that keeps `rice up`, and so dsh and rice, running.

use super::dsh::Launch;
use super::system::output;
use super::{config, install};
use crate::base::home::{Home, USUAL_HOME, USUAL_PROFILE, expand_tilde, replace_file};
use crate::base::package::installed_binary;
use crate::base::secret::digest;
use crate::local::Link;
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

/// Holds what must not be in the unit, such as an API key. Sessions cannot read the state folder.
const ENVIRONMENT_FILE: &str = "service.env";
/// A unit starts with almost no environment, and jobs need the user's tools. None is a secret.
const KEPT_VARIABLES: [&str; 3] = ["PATH", "XDG_CACHE_HOME", "LANG"];

#[derive(clap::Subcommand)]
pub enum Action {
    /// Write the unit, enable it and start it
    Install(Options),
    /// Stop the unit and remove it. The plugin and its data stay
    Uninstall,
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    launch: Launch,
    /// The port of dsh's web UI [default: dsh's own]
    #[arg(long)]
    port: Option<u16>,
    /// Only write the unit
    #[arg(long)]
    no_start: bool,
}

pub async fn run(link: &Link, home: &Home, action: Action) -> Result<()> {
    ensure!(
        cfg!(target_os = "linux"),
        "rice service needs systemd. On this system, have your service manager run `rice up`"
    );
    let name = unit_name(home)?;
    let path = units().join(&name);
    let Action::Install(options) = action else {
        return uninstall(&name, path);
    };
    if let Some(fault) = config::unreadable(home) {
        bail!("{fault}");
    }
    let command = command_line(home, &options)?;
    replace_file(&path, unit(home, &command)?.as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))?;
    let secrets = home.file(ENVIRONMENT_FILE);
    if !secrets.exists() {
        replace_file(
            &secrets,
            b"# NAME=value on each line, such as DEEPSEEK_API_KEY.\n",
        )?;
    }
    say!("Wrote {}.", path.display());
    if options.no_start {
        say!("Start it with `systemctl --user enable --now {name}`.");
    } else {
        let was_running = link.connected().await.is_ok();
        systemctl(&["daemon-reload"])
            .and_then(|()| systemctl(&["enable", "--now", &name]))
            .with_context(|| {
                format!("it is not started. In a login session, run `systemctl --user enable --now {name}`")
            })?;
        say!("It is enabled. `journalctl --user -u {name}` shows its log.");
        if was_running {
            say!("The dsh that was running is left alone. The unit takes over when that stops.");
        }
    }
    say!(
        "Keys that dsh reads from its environment go in {}.",
        secrets.display()
    );
    say!("To keep it running while you are logged out, run `loginctl enable-linger`.");
    Ok(())
}

fn uninstall(name: &str, path: PathBuf) -> Result<()> {
    if !path.exists() {
        say!("There is no {}.", path.display());
        return Ok(());
    }
    let stopped = systemctl(&["disable", "--now", name]);
    std::fs::remove_file(&path)?;
    say!("Removed {}.", path.display());
    stopped
        .and_then(|()| systemctl(&["daemon-reload"]))
        .with_context(|| format!("if it runs, stop it with `systemctl --user stop {name}`"))
}

fn systemctl(args: &[&str]) -> Result<()> {
    output(Command::new("systemctl").arg("--user").args(args))?;
    Ok(())
}

fn units() -> PathBuf {
    let base = std::env::var_os("XDG_CONFIG_HOME").filter(|base| !base.is_empty());
    base.map_or_else(|| expand_tilde("~/.config"), PathBuf::from)
        .join("systemd/user")
}

/// Each home and profile has a unit of its own.
fn unit_name(home: &Home) -> Result<String> {
    let usual = Home::new(&expand_tilde(USUAL_HOME), USUAL_PROFILE)?.state();
    if home.state() == usual {
        return Ok("rice.service".into());
    }
    let mark = digest(&home.state().to_string_lossy());
    Ok(format!("rice-{}.service", &mark[..8]))
}

/// It runs the profile's own copy of rice, which `rice install` upgrades and no rebuild moves.
fn command_line(home: &Home, options: &Options) -> Result<Vec<String>> {
    let utf8 = |word: OsString| {
        word.into_string()
            .map_err(|word| anyhow!("{} is not UTF-8, which systemd needs", word.display()))
    };
    let text = |path: PathBuf| utf8(std::path::absolute(path)?.into());
    let patches = options.launch.patch_arguments()?.into_iter();
    let patches: Vec<String> = patches.map(utf8).collect::<Result<_>>()?;
    let dsh = options.launch.dsh.find_or_fetch(home)?;
    install::create_profile(home, &dsh)?;
    install::install(home)?;
    let binary = installed_binary(home).context("the plugin has no rice binary")?;
    let mut words = vec![text(binary)?, "up".into()];
    words.extend(["--home".into(), text(home.dsh.clone())?]);
    words.extend(["--profile".into(), home.profile.clone()]);
    // Otherwise `rice up` chooses at each start, and so follows an upgrade.
    if options.launch.dsh.is_given() {
        words.extend(["--dsh".into(), text(dsh.path)?]);
    }
    words.extend(patches);
    if let Some(port) = options.port {
        words.extend(["--port".into(), port.to_string()]);
    }
    Ok(words)
}

/// One word of a unit file, in which `%` and `\` mean nothing.
fn quoted(word: &str) -> String {
    let escaped = word.replace('\\', "\\\\").replace('"', "\\\"");
    let escaped = escaped.replace('\n', "\\n").replace('\r', "\\r");
    format!("\"{}\"", escaped.replace('%', "%%"))
}

fn unit(home: &Home, command: &[String]) -> Result<String> {
    let program = &command[0];
    ensure!(
        !program.contains(|c: char| c.is_control() || "\"'\\".contains(c)),
        "systemd runs no program that has a quote or a backslash in its path, as {program} does"
    );
    // systemd expands variables in the arguments, and not in the program.
    let arguments = command[1..].iter();
    let arguments = arguments.map(|word| quoted(&word.replace('$', "$$")));
    let mut lines = vec![
        "# Written by `rice service install`, which replaces it. Use `systemctl --user edit` to add to it.".into(),
        "[Unit]".into(),
        "Description=dsh with rice, the MCP server for long jobs".into(),
        "StartLimitIntervalSec=0".into(),
        String::new(),
        "[Service]".into(),
        format!("ExecStart={} {}", quoted(program), arguments.collect::<Vec<_>>().join(" ")),
    ];
    for name in KEPT_VARIABLES {
        if let Ok(value) = std::env::var(name) {
            lines.push(format!(
                "Environment={}",
                quoted(&format!("{name}={value}"))
            ));
        }
    }
    let secrets = home.file(ENVIRONMENT_FILE).display().to_string();
    lines.push(format!("EnvironmentFile=-{}", secrets.replace('%', "%%")));
    lines.extend(
        [
            "Restart=always",
            "RestartSec=5",
            "# rice up stops dsh in order. What is left after that is killed.",
            "KillMode=mixed",
            "# A job that runs out of memory must not take the others with it.",
            "OOMPolicy=continue",
            "",
            "[Install]",
            "WantedBy=default.target\n",
        ]
        .map(String::from),
    );
    Ok(lines.join("\n"))
}
