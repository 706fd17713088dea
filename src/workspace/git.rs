//! Running git, with nothing inherited that could make it run another program.

use super::limits;
use crate::base::error::{Code, Error};
use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use std::ffi::OsStr;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

const OLDEST: (u32, u32) = (2, 39);

/// The variables by which git finds the user's own settings and name.
const USER_VARIABLES: [&str; 11] = [
    "HOME",
    "USERPROFILE",
    "XDG_CONFIG_HOME",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
    "EMAIL",
];

pub struct Git {
    command: Command,
    deadline: Duration,
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl Git {
    fn new(deadline: Duration) -> Self {
        // Given a bare name and an environment of its own, the standard library would fork, which
        // costs several times what most of these commands do.
        let mut command = Command::new(which::which("git").unwrap_or_else(|_| "git".into()));
        command.env_clear();
        command.env("GIT_LITERAL_PATHSPECS", "1");
        command.env("GIT_NO_REPLACE_OBJECTS", "1");
        command.env("GIT_OPTIONAL_LOCKS", "0");
        // A partial clone would fetch a missing object, with a command from its settings.
        command.env("GIT_ALLOW_PROTOCOL", "none");
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped());
        command.stderr(Stdio::piped());
        Self { command, deadline }.inherit(&["PATH", "SYSTEMROOT"])
    }

    /// In rice's own store, which has the only settings that git then reads.
    pub fn in_store(store: &Path) -> Self {
        let mut git = Self::new(limits::STORE_GIT_TIME)
            .env("GIT_DIR", store)
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_ATTR_NOSYSTEM", "1");
        git.command.current_dir(store);
        git
    }

    /// In a repository whose settings a job may have written. Only for plumbing that reads no file of the work
    /// tree: the monitor and the hooks, which are off, are then the only programs that it could start.
    pub fn in_repository(git_dir: &Path) -> Self {
        Self::as_user()
            .env("GIT_DIR", git_dir)
            .args(["-c", "core.fsmonitor=false"])
            .args(["-c", "core.hooksPath=/dev/null"])
    }

    /// With the user's own settings, and in no repository.
    pub fn as_user() -> Self {
        Self::new(limits::USER_GIT_TIME)
            .inherit(&USER_VARIABLES)
            .env("GIT_DIR", "/dev/null")
            .within(Path::new("/"))
    }

    fn inherit(mut self, names: &[&str]) -> Self {
        for name in names {
            if let Some(value) = std::env::var_os(name) {
                self.command.env(name, value);
            }
        }
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn within(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn spawn(&mut self) -> Result<Child> {
        self.command.spawn().context("cannot run git")
    }

    /// Runs to the end, whatever its exit code.
    pub fn attempt(mut self, input: &[u8]) -> Result<Output> {
        let mut child = self.spawn()?;
        let mut stdin = child.stdin.take().context("git has no input")?;
        let stdout = child.stdout.take().context("git has no output")?;
        let stderr = child.stderr.take().context("git has no output")?;
        let (done, finished) = mpsc::channel();
        std::thread::scope(|threads| {
            threads.spawn(move || stdin.write_all(input));
            threads.spawn(move || done.send(read_all(stdout)));
            let stderr = threads.spawn(move || read_all(stderr));
            let Ok(stdout) = finished.recv_timeout(self.deadline) else {
                child.kill()?;
                child.wait()?;
                bail!("git did not finish in {} s", self.deadline.as_secs());
            };
            Ok(Output {
                code: child.wait()?.code(),
                stdout: stdout?,
                stderr: stderr.join().expect("reading does not panic")?,
            })
        })
    }

    pub fn feed(self, input: &[u8]) -> Result<Vec<u8>> {
        self.attempt(input)?.success()
    }

    pub fn run(self) -> Result<Vec<u8>> {
        self.feed(b"")
    }

    /// For a command that prints one id or one value.
    pub fn line(self) -> Result<String> {
        Ok(self.run()?.trim_ascii().to_str_lossy().into_owned())
    }

    pub fn read_from(mut self, file: std::fs::File) -> Result<()> {
        self.command.stdin(file);
        finish(self.spawn()?)?;
        Ok(())
    }

    /// Sends what git prints to a file, so that rice never holds it.
    pub fn write_to(mut self, file: std::fs::File) -> Result<()> {
        self.command.stdout(file);
        finish(self.spawn()?)?;
        Ok(())
    }
}

impl Output {
    pub fn success(self) -> Result<Vec<u8>> {
        let complaint = self.stderr.trim_ascii().as_bstr();
        ensure!(self.code == Some(0), "git failed: {complaint}");
        Ok(self.stdout)
    }
}

/// Closes the input of a command that was streamed to, and returns the rest of its output.
pub fn finish(child: Child) -> Result<Vec<u8>> {
    let output = child.wait_with_output()?;
    Output {
        code: output.status.code(),
        stdout: output.stdout,
        stderr: output.stderr,
    }
    .success()
}

fn read_all(mut pipe: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The fields of git's `-z` output.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output
        .split_inclusive(|byte| *byte == 0)
        .map(|field| field.strip_suffix(b"\0").unwrap_or(field))
}

/// The input for git's `-z`.
pub fn joined(fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for field in fields {
        bytes.extend_from_slice(field.as_ref());
        bytes.push(0);
    }
    bytes
}

/// The version of the git on the `PATH`, if it will do.
pub fn version() -> Result<String, Error> {
    let (major, minor) = OLDEST;
    let refuse = |problem: String| {
        Code::HostError.error(problem).hint(format!(
            "Diffs and isolated jobs need git {major}.{minor} or later on dsh's PATH."
        ))
    };
    let printed = Git::new(limits::USER_GIT_TIME)
        .args(["version"])
        .line()
        .map_err(|cause| refuse(format!("{cause:#}")))?;
    let version = printed.trim_start_matches("git version ");
    let mut numbers = version.split('.').map(|part| part.parse().unwrap_or(0));
    let found: (u32, u32) = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    if found < OLDEST {
        return Err(refuse(format!("git {version} is too old")));
    }
    Ok(version.to_owned())
}
