//! How each MCP client is pointed at rice, for `rice connect` and the panel.

use crate::base::home::{Home, expand_tilde};
use crate::base::package;
use serde::Serialize;
use serde_json::json;

const TOKEN_VARIABLE: &str = "RICE_TOKEN";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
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
pub struct Recipe {
    /// Where the text goes: a terminal, or a file.
    pub place: &'static str,
    pub text: String,
}

#[derive(Debug, Serialize)]
pub struct Setup {
    pub client: Client,
    pub title: &'static str,
    /// Needs no token.
    pub stdio: Recipe,
    /// Reads a token from the environment. Absent while rice is not listening.
    pub http: Option<Recipe>,
}

fn shell_word(word: &str) -> String {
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
    if home.profile != "web" {
        words.extend(["--profile".into(), home.profile.clone()]);
    }
    // Clients start servers with an environment of their own, so DSH_HOME may not reach it.
    if Home::new(&expand_tilde("~/.dsh"), &home.profile)
        .is_ok_and(|default| default.dsh != home.dsh)
    {
        words.extend(["--home".into(), home.dsh.display().to_string()]);
    }
    words
}

pub fn of(client: Client, home: &Home, url: Option<&str>) -> Setup {
    let words = stdio_command(home, client.into());
    let program = shell_word(&words[0]);
    let args = words[1..]
        .iter()
        .map(|word| shell_word(word))
        .collect::<Vec<_>>()
        .join(" ");
    let shell = |text: String| Recipe {
        place: "a terminal",
        text,
    };
    let file = |place, content: serde_json::Value| Recipe {
        place,
        text: content.to_string(),
    };
    let quoted = shell_word(url.unwrap_or_default());
    let header = format!("--header 'Authorization: Bearer ${{{TOKEN_VARIABLE}}}'");
    let (title, stdio, http) = match client {
        Client::ClaudeCode => (
            "Claude Code",
            shell(format!(
                "claude mcp add --scope user rice -- {program} {args}"
            )),
            shell(format!(
                "claude mcp add --scope user --transport http rice {quoted} {header}"
            )),
        ),
        Client::Codex => (
            "Codex",
            shell(format!("codex mcp add rice -- {program} {args}")),
            shell(format!(
                "codex mcp add rice --url {quoted} --bearer-token-env-var {TOKEN_VARIABLE}"
            )),
        ),
        Client::Cursor => {
            let server = |entry: serde_json::Value| {
                file("~/.cursor/mcp.json", json!({"mcpServers": {"rice": entry}}))
            };
            let headers = json!({"Authorization": format!("Bearer ${{env:{TOKEN_VARIABLE}}}")});
            (
                "Cursor",
                server(json!({"command": words[0], "args": words[1..]})),
                server(json!({"url": url, "headers": headers})),
            )
        }
        Client::Gemini => (
            "Gemini CLI",
            // Without the `--`, Gemini CLI takes `--name` for an option of its own and drops it.
            shell(format!(
                "gemini mcp add --scope user rice {program} -- {args}"
            )),
            shell(format!(
                "gemini mcp add --scope user --transport http rice {quoted} {header}"
            )),
        ),
        Client::Opencode => {
            let server = |entry: serde_json::Value| {
                file(
                    "~/.config/opencode/opencode.json",
                    json!({"mcp": {"rice": entry}}),
                )
            };
            let headers = json!({"Authorization": format!("Bearer {{env:{TOKEN_VARIABLE}}}")});
            let remote = json!({"type": "remote", "url": url, "oauth": false, "headers": headers});
            (
                "opencode",
                server(json!({"type": "local", "command": words})),
                server(remote),
            )
        }
    };
    Setup {
        client,
        title,
        stdio,
        http: url.map(|_| http),
    }
}

pub fn all(home: &Home, url: Option<&str>) -> Vec<Setup> {
    <Client as clap::ValueEnum>::value_variants()
        .iter()
        .map(|client| of(*client, home, url))
        .collect()
}
