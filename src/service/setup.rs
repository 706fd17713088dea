//! How each MCP client is pointed at rice, for `rice connect` and the panel.

use crate::base::home::{Home, USUAL_HOME, expand_tilde};
use crate::base::package;
use serde::Serialize;
use serde_json::{Value, json};

const TOKEN_VARIABLE: &str = "RICE_TOKEN";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "McpClient"))]
pub enum Client {
    #[value(alias = "claude")]
    ClaudeCode,
    Codex,
    Cursor,
    #[value(alias = "gemini-cli")]
    Gemini,
    Opencode,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Recipe {
    /// Where the text goes: a terminal, or a file.
    pub place: &'static str,
    pub text: String,
    #[serde(skip)]
    pub step: Step,
}

/// What a recipe's text says, for `rice connect --apply`.
#[derive(Debug)]
pub enum Step {
    Run(Vec<String>),
    /// Put the server's entry into this section of the recipe's file.
    Merge {
        section: &'static str,
        entry: Value,
    },
}

/// A server that a client starts.
pub struct Server {
    pub name: String,
    pub command: Vec<String>,
}

impl Server {
    pub fn local(client: Client, home: &Home) -> Self {
        Self {
            name: "rice".into(),
            command: stdio_command(home, client.into()),
        }
    }
}

impl Client {
    /// Gemini CLI writes a variable's value in place of its name when it next saves its settings.
    pub fn keeps_tokens_out_of_its_settings(self) -> bool {
        self != Self::Gemini
    }
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Setup {
    pub client: Client,
    pub title: &'static str,
    /// Needs no token.
    pub stdio: Recipe,
    /// Reads a token from the environment. Absent while rice is not listening, and for a client
    /// that would write the token down.
    pub http: Option<Recipe>,
}

pub fn shell_word(word: &str) -> String {
    match shlex::try_quote(word) {
        // cmd.exe knows no single quotes.
        Ok(quoted) if !cfg!(windows) || quoted == word => quoted.into_owned(),
        _ => format!("\"{word}\""),
    }
}

/// The command line of `rice stdio` for this home, from the copy of rice that dsh runs.
fn stdio_command(home: &Home, name: &str) -> Vec<String> {
    let installed = package::installed_binary(home);
    let binary = installed
        .or_else(|| std::env::current_exe().ok())
        .map_or("rice".into(), |path| path.display().to_string());
    let mut words = vec![binary, "stdio".into(), "--name".into(), name.into()];
    words.extend(home.profile_flag().into_iter().map(String::from));
    // Clients start servers with an environment of their own, so DSH_HOME may not reach it.
    if Home::new(&expand_tilde(USUAL_HOME), &home.profile)
        .is_ok_and(|default| default.dsh != home.dsh)
    {
        words.extend(["--home".into(), home.dsh.display().to_string()]);
    }
    words
}

pub fn of(client: Client, home: &Home, url: Option<&str>) -> Setup {
    for_server(client, &Server::local(client, home), url)
}

/// `start` is the client's command, with a space between its words.
fn in_terminal(start: &str, rest: &[impl ToString]) -> Recipe {
    let start = start.split(' ').map(String::from);
    let words: Vec<_> = start.chain(rest.iter().map(ToString::to_string)).collect();
    let quoted: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
    Recipe {
        place: "a terminal",
        text: quoted.join(" "),
        step: Step::Run(words),
    }
}

pub fn for_server(client: Client, server: &Server, url: Option<&str>) -> Setup {
    let Server { name, command } = server;
    let in_file = |place, section: &'static str, entry: Value| Recipe {
        place,
        text: json!({section: {name: entry}}).to_string(),
        step: Step::Merge { section, entry },
    };
    let (title, stdio, http) = match client {
        Client::ClaudeCode => {
            let add = "claude mcp add --scope user";
            let header = format!("Authorization: Bearer ${{{TOKEN_VARIABLE}}}");
            let http = |url| {
                in_terminal(
                    &format!("{add} --transport http {name}"),
                    &[url, "--header", &header],
                )
            };
            (
                "Claude Code",
                in_terminal(&format!("{add} {name} --"), command),
                url.map(http),
            )
        }
        Client::Codex => {
            let add = format!("codex mcp add {name}");
            let http = |url| {
                in_terminal(
                    &add,
                    &["--url", url, "--bearer-token-env-var", TOKEN_VARIABLE],
                )
            };
            (
                "Codex",
                in_terminal(&format!("{add} --"), command),
                url.map(http),
            )
        }
        Client::Cursor => {
            let entry = |entry| in_file("~/.cursor/mcp.json", "mcpServers", entry);
            let headers = json!({"Authorization": format!("Bearer ${{env:{TOKEN_VARIABLE}}}")});
            (
                "Cursor",
                entry(json!({"command": command[0], "args": command[1..]})),
                url.map(|url| entry(json!({"url": url, "headers": headers}))),
            )
        }
        Client::Gemini => {
            // Without the `--`, Gemini CLI takes `--name` for an option of its own and drops it.
            let mut words = command.clone();
            words.insert(1, "--".into());
            let add = format!("gemini mcp add --scope user {name}");
            ("Gemini CLI", in_terminal(&add, &words), None)
        }
        Client::Opencode => {
            let entry = |entry| in_file("~/.config/opencode/opencode.json", "mcp", entry);
            let headers = json!({"Authorization": format!("Bearer {{env:{TOKEN_VARIABLE}}}")});
            let remote =
                |url| json!({"type": "remote", "url": url, "oauth": false, "headers": headers});
            (
                "opencode",
                entry(json!({"type": "local", "command": command})),
                url.map(|url| entry(remote(url))),
            )
        }
    };
    Setup {
        client,
        title,
        stdio,
        http,
    }
}

pub fn all(home: &Home, url: Option<&str>) -> Vec<Setup> {
    <Client as clap::ValueEnum>::value_variants()
        .iter()
        .map(|client| of(*client, home, url))
        .collect()
}
