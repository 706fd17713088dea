//! Finding dsh, and fetching it where there is none.

use super::system::output;
use super::values;
use crate::base::home::{Home, cache};
use anyhow::{Context, Result, ensure};
use semver::Version;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const OLDEST: &str = "0.2.1-rc.2";
const REQUIREMENT: &str = "deepseek-harness-runtime-bin==0.2.1rc2";

#[derive(clap::Args)]
pub struct Choice {
    /// The dsh to use [default: the one on PATH if it is 0.2.1-rc.2 or later, or else one fetched from PyPI]
    #[arg(long, value_name = "PATH", value_parser = values::path)]
    dsh: Option<PathBuf>,
}

// The options of every command that starts dsh. A doc comment here would become their help.
#[derive(clap::Args)]
pub struct Launch {
    #[command(flatten)]
    pub dsh: Choice,
    /// An overlay to pass to dsh. May be repeated
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    pub patch: Vec<PathBuf>,
}

impl Launch {
    /// The overlays as arguments that hold in any folder. Each must be there.
    pub fn patch_arguments(&self) -> Result<Vec<OsString>> {
        let mut arguments = Vec::new();
        for patch in &self.patch {
            let unreadable = || format!("cannot read --patch {}", patch.display());
            let found = fs::metadata(patch).with_context(unreadable)?;
            ensure!(!found.is_dir(), unreadable());
            arguments.extend(["--patch".into(), std::path::absolute(patch)?.into()]);
        }
        Ok(arguments)
    }
}

pub struct Dsh {
    pub path: PathBuf,
    pub version: Version,
}

fn environment() -> PathBuf {
    cache().join(format!("dsh-{OLDEST}"))
}

fn in_environment(program: &str) -> PathBuf {
    environment()
        .join(if cfg!(windows) { "Scripts" } else { "bin" })
        .join(program)
        .with_extension(std::env::consts::EXE_EXTENSION)
}

/// Why rice cannot run in the dsh on PATH, if there is one and it cannot.
pub fn unfit_on_path(home: &Home) -> Option<anyhow::Error> {
    Dsh::at(&which::which("dsh").ok()?, home).err()
}

impl Choice {
    pub fn is_given(&self) -> bool {
        self.dsh.is_some()
    }

    /// The dsh that is already here, if any is new enough.
    pub fn find(&self, home: &Home) -> Result<Option<Dsh>> {
        if let Some(path) = &self.dsh {
            let found = which::which(path)
                .with_context(|| format!("--dsh {} is not a program", path.display()))?;
            return Dsh::at(&found, home).map(Some);
        }
        let candidates = which::which("dsh")
            .into_iter()
            .chain([in_environment("dsh")]);
        Ok(candidates
            .filter(|path| path.exists())
            .find_map(|path| Dsh::at(&path, home).ok()))
    }

    pub fn find_or_fetch(&self, home: &Home) -> Result<Dsh> {
        self.find(home)?.map_or_else(|| fetch(home), Ok)
    }
}

fn fetch(home: &Home) -> Result<Dsh> {
    fs::create_dir_all(cache())?;
    let lock = File::create(cache().join("fetch.lock"))?;
    lock.lock()?;
    if let Ok(fetched_meanwhile) = Dsh::at(&in_environment("dsh"), home) {
        return Ok(fetched_meanwhile);
    }
    let python = super::python::find()?;
    note!(
        "Installing dsh {OLDEST} from PyPI into {} ...",
        environment().display()
    );
    let succeeds = |command: &mut Command| {
        command
            .stdout(std::io::stderr())
            .status()
            .is_ok_and(|status| status.success())
    };
    ensure!(
        succeeds(
            Command::new(python)
                .args(["-m", "venv", "--clear"])
                .arg(environment())
        ),
        "Python could not make a virtual environment. On Debian and Ubuntu, install python3-venv"
    );
    ensure!(
        succeeds(Command::new(in_environment("python")).args([
            "-m",
            "pip",
            "install",
            REQUIREMENT
        ])),
        "pip could not install {REQUIREMENT}"
    );
    Dsh::at(&in_environment("dsh"), home)
}

impl Dsh {
    fn at(path: &Path, home: &Home) -> Result<Self> {
        let said = output(command(path, home).arg("--version"))?;
        let version = said
            .split_whitespace()
            .find_map(|word| Version::parse(word.trim_start_matches('v')).ok());
        let version = version.with_context(|| {
            format!("{} does not say which version of dsh it is", path.display())
        })?;
        ensure!(
            version >= Version::parse(OLDEST)?,
            "{} is dsh {version}; rice needs {OLDEST} or later",
            path.display()
        );
        Ok(Self {
            path: path.to_owned(),
            version,
        })
    }

    pub fn command(&self, home: &Home) -> Command {
        let mut command = command(&self.path, home);
        command.args(["--profile", &home.profile]);
        command
    }
}

fn command(path: &Path, home: &Home) -> Command {
    let mut command = Command::new(path);
    command.env("DSH_HOME", &home.dsh).stdin(Stdio::null());
    command
}
