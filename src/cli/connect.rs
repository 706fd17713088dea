//! `rice connect`: prints a client's set-up, or makes it.

use super::system::{output, replace_through_link};
use super::{print_recipe, show_json};
use crate::base::error::Code;
use crate::base::home::{Home, expand_tilde};
use crate::base::text;
use crate::local::Link;
use crate::service::setup::{self, Client, Recipe, Server, Step};
use crate::tools::status::DshStatus;
use anyhow::{Context, Result};
use serde_json::{Map, Value};
use std::io::ErrorKind;
use std::process::{Command, Stdio};

/// A client cannot answer ssh's questions, and must learn within a minute of a link that has died.
const SSH: [&str; 8] = [
    "ssh",
    "-T",
    "-o",
    "BatchMode=yes",
    "-o",
    "ConnectTimeout=15",
    "-o",
    "ServerAliveInterval=15",
];

#[derive(clap::Args)]
pub struct Options {
    /// The MCP client
    client: Client,
    /// Add the server to the client, with the client's own command where it has one
    #[arg(long)]
    apply: bool,
    /// Reach the rice of another machine, as the server rice-HOST
    #[arg(long, value_name = "[USER@]HOST")]
    ssh: Option<String>,
    /// The rice command on that machine
    #[arg(long, requires = "ssh", value_name = "PATH", default_value = "rice")]
    remote_rice: String,
    /// dsh's home folder on that machine
    #[arg(long, requires = "ssh", value_name = "DIR")]
    remote_home: Option<String>,
    /// Print JSON
    #[arg(long, conflicts_with = "apply")]
    json: bool,
}

pub async fn run(link: &Link, home: &Home, options: Options) -> Result<()> {
    let client = options.client;
    let (server, endpoint) = match &options.ssh {
        Some(host) => (remote(host, home, &options)?, None),
        None => {
            let status = link.tool(&DshStatus {}).await.ok();
            let endpoint = status.and_then(|status| status.server.endpoint);
            (Server::local(client, home), endpoint)
        }
    };
    let setup = setup::for_server(client, &server, endpoint.as_deref());
    if options.json {
        show_json(&text::json(&setup));
    } else if options.apply {
        apply(client, &server, &setup.stdio)?;
        say!(
            "{} has the server {} from its next start.",
            setup.title,
            server.name
        );
    } else {
        say!(
            "{} over stdio, which needs no token. --apply does this for you.",
            setup.title
        );
        print_recipe(&setup.stdio);
        if let Some(http) = &setup.http {
            say!("\nOr over HTTP, with RICE_TOKEN set to a token from `rice token create NAME`.");
            print_recipe(http);
        } else if options.ssh.is_none() && client.keeps_tokens_out_of_its_settings() {
            say!("\nRun this again while rice is listening to see the set-up over HTTP.");
        }
    }
    Ok(())
}

/// A name that every client takes for a server, and rice for a caller.
fn plain_name(text: &str) -> String {
    let parts = text.split(|c: char| !c.is_ascii_alphanumeric());
    let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
    text::head(&parts.join("-"), 40).to_lowercase()
}

/// A word for the other machine's shell, which may expand a leading `~/` and nothing else.
fn remote_word(word: &str) -> Result<String> {
    Ok(match word.strip_prefix("~/") {
        Some(rest) => format!("~/{}", shlex::try_quote(rest)?),
        None => shlex::try_quote(word)?.into_owned(),
    })
}

fn remote(host: &str, home: &Home, options: &Options) -> Result<Server> {
    let machine = plain_name(host.rsplit('@').next().unwrap_or_default());
    let is_plain = |c: char| c.is_alphanumeric() || "@._-:/[]%".contains(c);
    if machine.is_empty() || host.starts_with('-') || !host.chars().all(is_plain) {
        let error = Code::InvalidArgument.error(format!("{} is not a host", text::quote(host)));
        let hint = "Give [USER@]HOST, and put a port or a key in ~/.ssh/config.";
        return Err(error.hint(hint).into());
    }
    let over_ssh = |words: &[&str]| -> Result<Vec<String>> {
        let mut command: Vec<String> = SSH.into_iter().chain([host]).map(String::from).collect();
        let words = [&*options.remote_rice]
            .into_iter()
            .chain(words.iter().copied());
        command.push(
            words
                .map(remote_word)
                .collect::<Result<Vec<_>>>()?
                .join(" "),
        );
        Ok(command)
    };
    if options.apply {
        output(&mut program(&over_ssh(&["--version"])?)?).with_context(|| {
            format!(
                "cannot run rice on {host}. `ssh {host}` must ask nothing, and --remote-rice PATH \
                 must name a rice that is not on its PATH"
            )
        })?;
    }
    // Approvals go to a caller by its name, so the same client on two machines needs two.
    let here = plain_name(&gethostname::gethostname().to_string_lossy());
    let caller = format!("{}-{here}", <&str>::from(options.client));
    let mut words = vec!["stdio", "--name", &caller];
    words.extend(home.profile_flag());
    if let Some(dir) = &options.remote_home {
        words.extend(["--home", dir]);
    }
    Ok(Server {
        name: format!("rice-{machine}"),
        command: over_ssh(&words)?,
    })
}

fn program(words: &[impl AsRef<str>]) -> Result<Command> {
    let name = words[0].as_ref();
    let path = which::which(name).ok();
    let mut command = Command::new(path.with_context(|| format!("there is no {name} on PATH"))?);
    command.args(words[1..].iter().map(AsRef::as_ref));
    command.stdin(Stdio::null());
    Ok(command)
}

fn apply(client: Client, server: &Server, recipe: &Recipe) -> Result<()> {
    match &recipe.step {
        Step::Run(words) => {
            let added = output(&mut program(words)?);
            let is_taken = |error: &anyhow::Error| error.to_string().contains("already exists");
            // The other clients replace an entry by themselves.
            if client == Client::ClaudeCode && added.as_ref().is_err_and(is_taken) {
                let remove = ["claude", "mcp", "remove", "--scope", "user", &server.name];
                output(&mut program(&remove)?)?;
                output(&mut program(words)?)?;
            } else {
                added?;
            }
            Ok(())
        }
        Step::Merge { section, entry } => merge(recipe.place, section, &server.name, entry)
            .with_context(|| {
                format!(
                    "{} was left as it is. Add this to it: {}\nThe cause",
                    recipe.place, recipe.text
                )
            }),
    }
}

fn merge(file: &str, section: &str, name: &str, entry: &Value) -> Result<()> {
    let path = expand_tilde(file);
    let before = match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read?,
    };
    let mut settings: Map<String, Value> = match before.trim_start_matches('\u{feff}').trim() {
        "" => Map::new(),
        json => serde_json::from_str(json)?,
    };
    let servers = settings.entry(section).or_insert(Map::new().into());
    let servers = servers.as_object_mut();
    let servers = servers.with_context(|| format!("its {section} is not an object"))?;
    servers.insert(name.to_owned(), entry.clone());
    let after = format!("{:#}\n", Value::Object(settings));
    Ok(replace_through_link(&path, after.as_bytes())?)
}
