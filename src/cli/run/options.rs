//! The command line of `rice run`, and the `job_run` that it stands for.

use crate::base::error::{Code, Error, Result};
use crate::base::home::expand_tilde;
use crate::base::{limits, new_id};
use crate::cli::on_demand::Starter;
use crate::cli::values;
use crate::service::Attachment;
use crate::tools::run::Run;
use clap::ValueHint;
use std::io::{IsTerminal, Read};
use std::time::Duration;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 the job is ok, 1 it is not, 2 wrong usage, 4 --wait ran out, 5 rice cannot be reached,\n\
    6 the job is parked, 130 it was cancelled with Ctrl-C.\n\n\
    Example: rice run --verify 'npm test' --timeout 10m \"Fix the rounding of EUR invoices\""
)]
pub struct Options {
    /// What to do, self-contained [default: standard input]
    task: Option<String>,
    /// A shell command that must exit 0 before the changes land
    #[arg(long, value_name = "COMMAND", value_hint = ValueHint::CommandString)]
    verify: Option<String>,
    /// A JSON Schema for the answer: a file, or the JSON itself
    #[arg(long, visible_alias = "output-schema", value_name = "FILE", value_hint = ValueHint::FilePath)]
    schema: Option<String>,
    /// How often a failed check, an invalid answer or a conflict goes back to the agent [default: 2]
    #[arg(long, value_name = "COUNT")]
    retries: Option<u32>,
    /// An image for the task: a file or a URL. May be repeated
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    attach: Vec<String>,
    /// The folder to work in [default: this one]
    #[arg(long, short = 'C', value_name = "DIR", value_hint = ValueHint::DirPath)]
    cwd: Option<String>,
    /// Follow up in the session of an earlier job
    #[arg(long, value_name = "SESSION_ID", conflicts_with = "cwd")]
    session: Option<String>,
    /// A job that must end ok first. May be repeated
    #[arg(long, value_name = "REQUEST_ID")]
    after: Vec<String>,
    /// provider/model, or a model's id [default: the `defaultModel` setting, or dsh's]
    #[arg(long, short)]
    model: Option<String>,
    /// dsh's agent preset [default: standard]
    #[arg(long)]
    preset: Option<String>,
    /// Work in the folder itself, not in a private copy
    #[arg(long, conflicts_with = "no_apply")]
    in_place: bool,
    /// Work in a private copy even if the job is read-only
    #[arg(long, conflicts_with = "in_place")]
    isolate: bool,
    /// Hold the changes for `rice diff` and `rice apply`
    #[arg(long)]
    no_apply: bool,

    /// Stop the job after this long, such as 90s or 10m
    #[arg(long, value_name = "DURATION", value_parser = values::duration, help_heading = "Limits and rights")]
    timeout: Option<Duration>,
    /// Stop the job after this many tokens
    #[arg(long, value_name = "COUNT", help_heading = "Limits and rights")]
    max_tokens: Option<u64>,
    /// Stop the job after this many replies of the model
    #[arg(long, value_name = "COUNT", help_heading = "Limits and rights")]
    max_steps: Option<u64>,
    /// read-only, workspace-write or danger-full-access [default: workspace-write]
    #[arg(long, help_heading = "Limits and rights")]
    permission: Option<String>,
    /// An exact command that is approved in advance. May be repeated
    #[arg(long, value_name = "COMMAND", help_heading = "Limits and rights")]
    allow: Vec<String>,
    /// Another folder that the job may write. May be repeated
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "Limits and rights")]
    writable: Vec<String>,
    /// How long an approval waits before it is denied [default: the `approvalTimeoutMs` setting]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, help_heading = "Limits and rights")]
    approval_timeout: Option<Duration>,

    /// Print the result as JSON, whole
    #[arg(long, help_heading = "This command")]
    pub json: bool,
    /// Print the job's id and return at once
    #[arg(long, short, conflicts_with = "wait", help_heading = "This command")]
    pub detach: bool,
    /// Stop waiting after this long. The job goes on
    #[arg(long, value_name = "DURATION", value_parser = values::duration, help_heading = "This command")]
    pub wait: Option<Duration>,
    /// The job's id. The same line with the same id joins the same job [default: a new one]
    #[arg(long, value_name = "ID", help_heading = "This command")]
    request_id: Option<String>,
    /// The caller's name
    #[arg(long, default_value = "local", help_heading = "This command")]
    pub name: String,

    #[command(flatten)]
    pub starter: Starter,
}

/// Rounds up, since 0 means no limit.
fn in_units(duration: Duration, unit: Duration) -> u64 {
    let count = duration.as_nanos().div_ceil(unit.as_nanos());
    count.try_into().unwrap_or(u64::MAX)
}

fn unusable(what: &str, cause: impl std::fmt::Display) -> Error {
    Code::InvalidArgument.error(format!("{what}: {cause}"))
}

/// The server has a folder of its own, so it is sent only absolute paths.
fn real_path(flag: &str, given: &str) -> Result<String> {
    let what = format!("{flag} {given}");
    let path = dunce::canonicalize(expand_tilde(given)).map_err(|cause| unusable(&what, cause))?;
    let path = path.into_os_string().into_string();
    path.map_err(|_| unusable(&what, "its path is not UTF-8"))
}

fn read_text(what: &str, source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    let mut limited = source.take(limits::BODY_BYTES as u64 + 1);
    let read = limited.read_to_end(&mut bytes);
    if read.map_err(|cause| unusable(what, cause))? > limits::BODY_BYTES {
        let limit = limits::BODY_BYTES >> 20;
        return Err(unusable(what, format!("over the limit of {limit} MiB")));
    }
    String::from_utf8(bytes).map_err(|_| unusable(what, "not UTF-8 text"))
}

fn schema(given: &str) -> Result<String> {
    if given.trim_start().starts_with('{') {
        return Ok(given.to_owned());
    }
    let what = format!("--schema {given}");
    let file = std::fs::File::open(expand_tilde(given)).map_err(|cause| unusable(&what, cause))?;
    read_text(&what, file)
}

fn attachment(given: &str) -> Result<Attachment> {
    if given.starts_with("http://") || given.starts_with("https://") {
        return Ok(Attachment::at_url(given.to_owned()));
    }
    real_path("--attach", given).map(Attachment::at_path)
}

fn each<T>(given: &[String], read: impl Fn(&str) -> Result<T>) -> Result<Option<Vec<T>>> {
    let all: Result<Vec<T>> = given.iter().map(|one| read(one)).collect();
    Ok(Some(all?).filter(|all| !all.is_empty()))
}

impl Options {
    fn task(&self) -> Result<String> {
        let input = std::io::stdin();
        let task = match self.task.as_deref() {
            None if input.is_terminal() => String::new(),
            None | Some("-") => read_text("the task", input)?,
            Some(task) => task.to_owned(),
        };
        if task.trim().is_empty() {
            let hint = "Give it as one quoted argument, or on standard input.";
            return Err(Code::InvalidArgument.error("there is no task").hint(hint));
        }
        Ok(task)
    }

    /// It has an id from the start, so sending it again after a restart is safe. It does not wait.
    pub fn job(&self) -> Result<Run> {
        let cwd = match self.session {
            Some(_) => None,
            None => Some(real_path("--cwd", self.cwd.as_deref().unwrap_or("."))?),
        };
        Ok(Run {
            cwd,
            attachments: each(&self.attach, attachment)?,
            writable: each(&self.writable, |folder| real_path("--writable", folder))?,
            output_schema: self.schema.as_deref().map(schema).transpose()?,
            task: self.task()?,
            request_id: self
                .request_id
                .clone()
                .or_else(|| Some(new_id().to_string())),
            session_id: self.session.clone(),
            model: self.model.clone(),
            preset: self.preset.clone(),
            permission: self.permission.clone(),
            isolate: (self.isolate || self.in_place).then_some(self.isolate),
            apply: self.no_apply.then_some(false),
            verify: self.verify.clone(),
            retries: self.retries,
            max_seconds: self
                .timeout
                .map(|limit| in_units(limit, Duration::from_secs(1))),
            max_tokens: self.max_tokens,
            max_steps: self.max_steps,
            after: each(&self.after, |id| Ok(id.to_owned()))?,
            allow: each(&self.allow, |command| Ok(command.to_owned()))?,
            approval_timeout_ms: self
                .approval_timeout
                .map(|limit| in_units(limit, Duration::from_millis(1))),
            wait_ms: Some(0),
        })
    }
}
