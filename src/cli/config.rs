//! `rice config`: the settings, read and changed without opening their file.

use super::system::replace_through_link;
use super::{complain, exit, show_json};
use crate::base::error::{Code, Error};
use crate::base::home::Home;
use crate::base::text;
use crate::domain::config::{Config, PublicConfig, read_field};
use crate::domain::settings_file::{Sources, edit, meant};
use crate::local::Link;
use crate::service::settings::files::{Files, PROFILE_FILE};
use crate::tools::status::DshStatus;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::process::ExitCode;
use std::time::Duration;

/// The server looks at the file once a second.
const APPLY_DEADLINE: Duration = Duration::from_secs(10);

#[derive(clap::Subcommand)]
#[command(
    after_help = "Exit status: 0 done, 1 the settings have a problem, 2 a wrong key or value."
)]
pub enum Action {
    /// Print every setting
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print one setting
    Get { key: String },
    /// Change a setting. A running server follows at once
    Set {
        key: String,
        /// For a list, each of its entries
        #[arg(required = true, allow_negative_numbers = true)]
        value: Vec<String>,
    },
    /// Give a setting its default again
    Unset { key: String },
}

/// The settings in force, or with no server, those that the files would give.
struct Seen {
    config: PublicConfig,
    problems: Vec<String>,
    is_live: bool,
}

pub async fn run(link: &Link, home: &Home, action: Action) -> Result<ExitCode> {
    let seen = match action {
        Action::List { json } => {
            let seen = look(link, home).await;
            if json {
                show_json(&text::json(&seen.config));
            } else {
                for key in Config::fields().keys() {
                    say!("{key:<24} {}", shown(&seen.config, key).join(", "));
                }
            }
            seen
        }
        Action::Get { key } => {
            read_field(&key, Value::Null)?;
            let seen = look(link, home).await;
            for line in shown(&seen.config, &key) {
                say!("{line}");
            }
            seen
        }
        Action::Set { key, value } => {
            let given = match value.as_slice() {
                [one] => json!(one),
                several => json!(several),
            };
            change(link, home, &key, read_field(&key, given)?).await?
        }
        Action::Unset { key } => {
            // A key that is no setting can be taken out too, if the file has it.
            if !sources(home).mentions(&key) {
                read_field(&key, Value::Null)?;
            }
            change(link, home, &key, None).await?
        }
    };
    for problem in &seen.problems {
        complain(problem);
    }
    Ok(match seen.problems.is_empty() {
        true => ExitCode::SUCCESS,
        false => exit::FAILED.into(),
    })
}

fn shown(config: &PublicConfig, key: &str) -> Vec<String> {
    let word = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    match config.by_key.get(key).unwrap_or(&Value::Null) {
        _ if key == "authToken" && config.auth_token_set => vec!["(set)".into()],
        Value::Null => Vec::new(),
        Value::Array(entries) => entries.iter().map(word).collect(),
        value => vec![word(value)],
    }
}

fn sources(home: &Home) -> Sources {
    Sources::of_files(Files::read(home).written())
}

/// What is wrong with the settings, as far as the files alone can tell.
pub fn written_problems(home: &Home) -> Vec<String> {
    in_files(home).problems
}

/// Why dsh cannot start on these files, if it cannot.
pub fn unreadable(home: &Home) -> Option<Error> {
    let mut files = Files::read(home).written().into_iter();
    files.find_map(|file| file.fault)
}

fn in_files(home: &Home) -> Seen {
    let verdict = sources(home).judge(&Config::default());
    Seen {
        config: verdict.in_force.public(),
        problems: verdict.problems.iter().map(Error::to_string).collect(),
        is_live: false,
    }
}

async fn look(link: &Link, home: &Home) -> Seen {
    match link.tool(&DshStatus {}).await {
        Ok(status) => Seen {
            config: status.config,
            problems: status.server.problems,
            is_live: true,
        },
        Err(_) => in_files(home),
    }
}

async fn change(link: &Link, home: &Home, key: &str, value: Option<Value>) -> Result<Seen> {
    write(home, key, value.as_ref())?;
    let applied = tokio::time::timeout(APPLY_DEADLINE, link.follow_settings());
    let _ = applied.await;
    let seen = look(link, home).await;
    if let Some(key) = meant(key) {
        let when = if seen.is_live {
            ""
        } else {
            " from dsh's next start"
        };
        let now = shown(&seen.config, key).join(", ");
        note!("{key} is {}{when}.", text::quote(&now));
    }
    Ok(seen)
}

fn write(home: &Home, key: &str, value: Option<&Value>) -> Result<()> {
    let path = home.settings_file();
    ensure!(
        home.profile_dir().is_dir(),
        "there is no profile {} in {}. Run `rice install` first",
        home.profile,
        home.dsh.display()
    );
    home.prepare()?;
    let cannot_write = || format!("cannot write {}", path.display());
    let lock = File::create(home.file("settings.lock")).with_context(cannot_write)?;
    lock.lock()?;
    let before = match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => "[]".to_owned(),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let after = edit::set(PROFILE_FILE, &before, key, value)?;

    let mut values = sources(home).values();
    values.insert(key.to_owned(), value.cloned().unwrap_or_default());
    let (next, _) = Config::default().reload(&values);
    if ["host", "authEnabled"].contains(&key) && !next.auth_enabled && next.requires_token() {
        let why = "authEnabled can be off only while host is a loopback address";
        return Err(Code::InvalidArgument.error(why).into());
    }
    replace_through_link(&path, after.as_bytes()).with_context(cannot_write)
}
