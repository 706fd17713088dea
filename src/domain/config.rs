//! The settings. This type is the only schema: validation, the panel's form and the reference all come from it.

mod derived;
mod paths;

pub use derived::Derived;

use crate::base::error::{Code, Error, Result};
use crate::base::{schema, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::net::IpAddr;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Detail {
    #[default]
    Summary,
    Normal,
    Full,
}

// Each has all the tools of the next.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    PartialOrd,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Toolset {
    #[default]
    Full,
    Core,
    Jobs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ApprovalControl {
    Exclusive,
    Fallback,
    Off,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    /// Serve MCP over HTTP. When off, the panel, the native tools and the `rice` commands still work.
    pub http: bool,
    /// The address to listen on: an IP address or `localhost`.
    pub host: String,
    /// The port to listen on. 0 picks a free one, and keeps it across restarts while it stays free.
    #[schemars(range(min = 0, max = 65535))]
    pub port: u16,
    /// Require a token. Off is honoured on a loopback address only, and lets sandboxed sessions out of their sandbox.
    pub auth_enabled: bool,
    /// One more token, with full access, as the caller `config`. Unconfined sessions can read it here; prefer `rice token create`.
    pub auth_token: String,
    /// More names to accept in `Host` and `Origin`, in any case.
    pub allowed_hosts: Vec<String>,
    /// An MCP transport session that is idle this long is forgotten. 0 means never. dsh sessions are not affected.
    pub session_ttl_ms: u64,
    /// The tools that MCP clients are shown, unless their URL has `?toolset=`.
    pub toolset: Toolset,
    /// Give dsh's own sessions the tools, as `rice_*`.
    pub self_tools_enabled: bool,
    /// The tools that dsh's own sessions get.
    pub self_toolset: Toolset,
    /// How long a chain of sessions that delegate to each other may be. 0 forbids delegation by sessions.
    #[schemars(range(min = 0, max = 100))]
    pub max_delegation_depth: u32,
    /// The model of a `job_run` that names none, as `provider/model`. Unset, it is dsh's.
    pub default_model: String,
    /// How many jobs of `job_run` work at once. The rest wait.
    #[schemars(range(min = 1, max = 1000))]
    pub max_running_jobs: u32,
    /// The most time that any caller's job may take. 0 means no ceiling.
    pub max_job_seconds: u64,
    /// The most tokens that any caller's job may use. 0 means no ceiling.
    pub max_job_tokens: u64,
    /// The most disk that jobs' private copies may take together.
    pub copies_max_bytes: u64,
    /// How much a result holds when the caller does not say.
    pub default_detail: Detail,
    /// How long a prompt or a poll of requests waits when the caller does not say.
    #[schemars(range(min = 0, max = 3_600_000))]
    pub default_wait_ms: u64,
    /// Enforce `allowedModels`. Unset, it is on when the list has entries. On with an empty list allows nothing.
    pub allowed_models_enabled: Option<bool>,
    /// The models that callers may use, each as `provider/model`.
    pub allowed_models: Vec<String>,
    /// Who answers approvals and questions in callers' turns: the caller alone, the caller or dsh's UI, or the UI alone.
    pub approval_control: ApprovalControl,
    /// An approval, question or parked bridge call is denied after this long: 1000 to 600000, or 0 for no limit.
    #[schemars(range(min = 0, max = 600_000))]
    pub approval_timeout_ms: u64,
    /// Writing endpoints that `bridge_call` runs without asking, each as `namespace/method`.
    pub bridge_write_allowlist: Vec<String>,
    /// Hosts that image URLs may name although they are on a loopback, private or link-local address.
    pub attachment_allowed_hosts: Vec<String>,
    /// What callers' sandboxed sessions can neither read nor write, besides `DSH_HOME`. A list replaces the default. `~` and `$NAME` are expanded.
    pub hidden_paths: Vec<String>,
    /// What the sessions of a token with roots may read, besides the roots and the system's folders. A list replaces the default.
    pub readable_paths: Vec<String>,
    /// Refuse a limited token's jobs where they cannot be confined. When off, they run with dsh's sandbox alone, and can read every file.
    pub require_confinement: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            http: true,
            host: "127.0.0.1".into(),
            port: 5642,
            auth_enabled: true,
            auth_token: String::new(),
            allowed_hosts: Vec::new(),
            session_ttl_ms: 604_800_000,
            toolset: Toolset::Full,
            self_tools_enabled: true,
            self_toolset: Toolset::Full,
            max_delegation_depth: 3,
            default_model: String::new(),
            max_running_jobs: 8,
            max_job_seconds: 0,
            max_job_tokens: 0,
            copies_max_bytes: 20 << 30,
            default_detail: Detail::Summary,
            default_wait_ms: 25_000,
            allowed_models_enabled: None,
            allowed_models: Vec::new(),
            approval_control: ApprovalControl::Exclusive,
            approval_timeout_ms: 120_000,
            bridge_write_allowlist: Vec::new(),
            attachment_allowed_hosts: Vec::new(),
            hidden_paths: paths::HIDDEN.iter().map(ToString::to_string).collect(),
            readable_paths: paths::READABLE.iter().map(ToString::to_string).collect(),
            require_confinement: true,
        }
    }
}

static FIELDS: LazyLock<Map<String, Value>> = LazyLock::new(|| {
    let mut fields = schema::of::<Config>()["properties"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    let defaults = json!(Config::default());
    fields
        .iter_mut()
        .for_each(|(key, field)| field["default"] = defaults[key].clone());
    fields
});

impl Config {
    /// Each key's JSON Schema, with its default.
    pub fn fields() -> &'static Map<String, Value> {
        &FIELDS
    }

    /// Reads the plugin's whole `config`. An absent key takes its default; a bad one keeps its value in `self`.
    pub fn reload(&self, given: &Map<String, Value>) -> (Self, Vec<Error>) {
        let (old, mut next, mut problems) = (json!(self), json!(Self::default()), Vec::new());
        for (key, value) in given {
            match read_field(key, value.clone()) {
                Ok(Some(value)) => next[key] = value,
                Ok(None) => {}
                Err(problem) => {
                    problems.push(problem);
                    if let Some(kept) = old.get(key) {
                        next[key] = kept.clone();
                    }
                }
            }
        }
        let mut next: Self =
            serde_json::from_value(next).expect("each field was checked against its schema");
        // Whoever wrote an unreadable allowlist meant to restrict something.
        if given
            .get("allowedModels")
            .is_some_and(|list| read_field("allowedModels", list.clone()).is_err())
        {
            next.allowed_models_enabled.get_or_insert(true);
        }
        if !next.auth_enabled && next.requires_token() {
            let ignored = format!(
                "authEnabled: false is ignored, because host {} is not a loopback address",
                next.host
            );
            problems.push(Code::InvalidArgument.error(ignored));
        }
        (next, problems)
    }

    pub fn address(&self) -> IpAddr {
        parse_host(&self.host).expect("host was checked when it was read")
    }

    pub fn requires_token(&self) -> bool {
        self.auth_enabled || !self.address().is_loopback()
    }

    /// What differs from `old`, for the audit log: so never the token, and of a list only the entries
    /// that came or went.
    pub fn changes_from(&self, old: &Self) -> String {
        let old = json!(old);
        let new = json!(self);
        let describe = |key: &String| match (&old[key], &new[key]) {
            _ if key == "authToken" => format!("{key}: changed"),
            (Value::Array(old), Value::Array(new)) => {
                let removed = old.iter().filter(|entry| !new.contains(entry));
                let added = new.iter().filter(|entry| !old.contains(entry));
                let removed = removed.map(|entry| format!(" -{entry}"));
                let added = added.map(|entry| format!(" +{entry}"));
                format!("{key}:{}", added.chain(removed).collect::<String>())
            }
            (old, new) => format!("{key}: {old} -> {new}"),
        };
        let changed = FIELDS.keys().filter(|key| old[key] != new[key]);
        changed.map(describe).collect::<Vec<_>>().join("; ")
    }

    /// The allowed models, if the allowlist is on.
    pub fn model_allowlist(&self) -> Option<&[String]> {
        self.allowed_models_enabled
            .unwrap_or(!self.allowed_models.is_empty())
            .then_some(&self.allowed_models)
    }

    pub fn allows_bridge_write(&self, endpoint: &str) -> bool {
        let mut allowed = self.bridge_write_allowlist.iter();
        allowed.any(|allowed| allowed == endpoint)
    }

    pub fn public(&self) -> PublicConfig {
        let Value::Object(mut by_key) = json!(self) else {
            unreachable!("a struct is an object")
        };
        by_key["allowedModelsEnabled"] = self.model_allowlist().is_some().into();
        by_key.shift_remove("authToken");
        PublicConfig {
            by_key,
            auth_token_set: !self.auth_token.is_empty(),
        }
    }
}

/// The settings as callers and the panel see them: without the token.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PublicConfig {
    /// Not a [`Config`], since a command may be reading those of another version.
    #[serde(flatten)]
    pub by_key: Map<String, Value>,
    pub auth_token_set: bool,
}

impl PublicConfig {
    /// Those that this version knows.
    pub fn settings(&self) -> Config {
        Config::default().reload(&self.by_key).0
    }
}

fn parse_host(host: &str) -> Option<IpAddr> {
    if host.eq_ignore_ascii_case("localhost") {
        Some([127, 0, 0, 1].into())
    } else {
        host.trim_matches(['[', ']']).parse().ok()
    }
}

/// Whether an entry is an address or a name, alone, with a port or as an origin.
fn is_host(entry: &str) -> bool {
    let host = entry.split_once("://").map_or(entry, |(_, rest)| rest);
    let host = host.trim_end_matches('/');
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok() => name,
        _ => host,
    };
    let is_plain = |c: char| c.is_alphanumeric() || ".-_".contains(c);
    let is_name = !name.is_empty() && name.chars().all(is_plain);
    is_name || parse_host(host).or(parse_host(name)).is_some()
}

/// Checks one setting and gives it in its declared type, or `None` for its default.
pub fn read_field(key: &str, value: Value) -> Result<Option<Value>> {
    let Some(field) = FIELDS.get(key) else {
        let nearest = match key {
            "resourceFirst" => Some("toolset"),
            _ => text::nearest(key, FIELDS.keys().map(String::as_str)),
        };
        let hint = format!("The nearest known one is {}.", nearest.unwrap_or_default());
        return Err(Code::InvalidArgument
            .error(format!("unknown setting {}", text::quote(key)))
            .hint(hint));
    };
    if schema::is_absent(&value) {
        return Ok(None);
    }
    let mut value = schema::read(field, key, value)?;
    match &mut value {
        Value::String(text) => *text = text.trim().to_owned(),
        Value::Array(items) => {
            let entries = items
                .iter()
                .filter_map(Value::as_str)
                .flat_map(|entry| entry.split(','));
            *items = entries
                .map(str::trim)
                .filter(|entry| !entry.is_empty())
                .map(Value::from)
                .collect();
        }
        _ => {}
    }
    let expected = match (key, &value) {
        ("host", Value::String(host)) if parse_host(host).is_none() => "an IP address or localhost",
        ("approvalTimeoutMs", ms) if matches!(ms.as_u64(), Some(1..1000)) => "0, or 1000 to 600000",
        ("hiddenPaths" | "readablePaths", Value::Array(entries))
            if !entries
                .iter()
                .filter_map(Value::as_str)
                .all(paths::is_entry) =>
        {
            "a list of paths that start with /, ~/ or $NAME"
        }
        ("allowedHosts" | "attachmentAllowedHosts", Value::Array(entries))
            if !entries.iter().filter_map(Value::as_str).all(is_host) =>
        {
            "a list of host names, with commas, and without wildcards"
        }
        _ => return Ok(Some(value)),
    };
    Err(Code::InvalidArgument.error(format!("{key} must be {expected}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reload(old: &Config, given: Value) -> (Config, Vec<String>) {
        let (config, problems) = old.reload(given.as_object().unwrap());
        (config, problems.iter().map(Error::to_string).collect())
    }

    #[test]
    fn a_bad_value_is_named_and_the_old_one_stays() {
        let old = Config {
            port: 7000,
            default_wait_ms: 5,
            ..Config::default()
        };
        let (config, problems) = reload(&old, json!({"port": 70000, "toolset": "core"}));
        assert_eq!(
            config,
            Config {
                port: 7000,
                toolset: Toolset::Core,
                ..Config::default()
            }
        );
        assert!(problems[0].contains("port"), "{problems:?}");
    }

    #[test]
    fn an_unknown_key_is_reported_with_the_nearest() {
        let (_, problems) = reload(
            &Config::default(),
            json!({"allowed_models": [], "resourceFirst": true}),
        );
        assert!(
            problems[0].contains("allowedModels") && problems[1].contains("toolset"),
            "{problems:?}"
        );
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        let given = json!({"port": "80", "http": "False", "authToken": 1234, "allowedModels": " a/b, c/d ", "host": null});
        let (config, problems) = reload(&Config::default(), given);
        assert_eq!(problems, [""; 0]);
        assert_eq!(
            (config.port, config.http, config.auth_token.as_str()),
            (80, false, "1234")
        );
        assert_eq!(config.model_allowlist().unwrap(), ["a/b", "c/d"]);
    }

    #[test]
    fn a_list_of_hosts_takes_only_hosts() {
        for good in ["a.test", "https://a.test:8/", "::1", "[::1]:80", "10.0.0.1"] {
            assert!(is_host(good), "{good}");
        }
        for bad in ["a.test b.test", "*.c.test", "http://"] {
            assert!(read_field("allowedHosts", json!([bad])).is_err(), "{bad}");
        }
    }

    #[test]
    fn mistakes_never_open_anything() {
        let (config, _) = reload(&Config::default(), json!({"allowedModels": {"a": 1}}));
        assert_eq!(config.model_allowlist(), Some(&[][..]));
        let (config, problems) = reload(&Config::default(), json!({"hiddenPaths": [".env"]}));
        assert!(config == Config::default() && problems[0].contains("hiddenPaths"));
        let (config, problems) = reload(
            &Config::default(),
            json!({"authEnabled": false, "host": "0.0.0.0"}),
        );
        assert!(config.requires_token() && problems[0].contains("ignored"));
    }
}
