//! The bridge's two tools.

use super::{Effect, Tool};
use crate::base::error::{Code, Error, Result};
use crate::base::text;
use crate::domain::config::Config;
use crate::host::catalog::Endpoint;
use crate::service::{Call, Class, classify};
use crate::tools::reply::{Reply, lean, merge};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

const SEARCH_HITS: usize = 30;

/// What a call to the endpoint would meet.
pub fn standing(endpoint: &Endpoint, config: &Config) -> Value {
    let class = classify(&endpoint.endpoint);
    let is_listed = config.bridge_write_allowlist.contains(&endpoint.endpoint);
    let (name, blocked_by, reason) = match class {
        Class::Never(reason) => (
            "never",
            Some("permanently blacklisted"),
            Some(reason.to_owned()),
        ),
        Class::Dedicated(tool) => (
            "dedicated",
            Some("dedicated tool"),
            Some(format!("use {tool}")),
        ),
        Class::Read => ("read", endpoint.stream.then_some("stream"), None),
        _ => {
            let blocked_by = if endpoint.stream {
                Some("stream")
            } else {
                (!is_listed).then_some("requires approval")
            };
            (
                if class == Class::Unlisted {
                    "unlisted"
                } else {
                    "write"
                },
                blocked_by,
                None,
            )
        }
    };
    let sentence = endpoint
        .description
        .split_inclusive(". ")
        .next()
        .unwrap_or_default();
    lean(json!({
        "endpoint": endpoint.endpoint,
        "class": name,
        "readOnly": class == Class::Read,
        "writable": class != Class::Read && blocked_by.is_none(),
        "approvalRequired": (blocked_by == Some("requires approval")).then_some(true),
        "blockedBy": blocked_by,
        "reason": reason,
        "stream": endpoint.stream.then_some(true),
        "summary": text::head(sentence.trim(), 90),
    }))
}

fn namespace_of(endpoint: &Endpoint) -> &str {
    endpoint.endpoint.split('/').next().unwrap_or_default()
}

fn counts(rows: &[Value]) -> Value {
    let count = |wanted: fn(&Value) -> bool| rows.iter().filter(|row| wanted(row)).count();
    json!({
        "readable": count(|row| row["readOnly"] == true && row["blockedBy"].is_null()),
        "writable": count(|row| row["writable"] == true),
        "approvalRequired": count(|row| row["approvalRequired"] == true),
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct Describe {
    namespace: Option<String>,
    /// Words to search for
    query: Option<String>,
    /// namespace/method, for its contract
    endpoint: Option<String>,
}

impl Tool for Describe {
    const NAME: &'static str = "bridge_describe";
    const ABOUT: &'static str =
        "Explore dsh's other endpoints for bridge_call. With no arguments, lists the namespaces.";

    async fn run(self, call: &Call) -> Result<Reply> {
        let (endpoints, config) = (call.endpoints().await?, call.config());
        if let Some(name) = self.endpoint {
            if self.namespace.is_some() || self.query.is_some() {
                return Err(Code::InvalidArgument
                    .error("endpoint does not combine with namespace or query"));
            }
            let endpoint = Call::find_endpoint(&endpoints, name.trim())?;
            let Endpoint {
                service,
                description,
                parameters,
                result,
                ..
            } = endpoint;
            let contract = json!({"service": service, "description": description, "parameters": parameters, "result": result});
            return Ok(Reply::raw(
                merge(standing(endpoint, &config), contract).to_string(),
            ));
        }
        let words: Vec<String> = self
            .query
            .iter()
            .flat_map(|query| query.split_whitespace())
            .map(str::to_lowercase)
            .collect();
        let mut groups = BTreeMap::<&str, Vec<Value>>::new();
        for endpoint in endpoints.iter() {
            let (group, text) = (
                groups.entry(namespace_of(endpoint)).or_default(),
                format!("{} {}", endpoint.endpoint, endpoint.description).to_lowercase(),
            );
            group.extend(
                words
                    .iter()
                    .all(|word| text.contains(word))
                    .then(|| standing(endpoint, &config)),
            );
        }
        let rows = match self.namespace.as_deref().map(str::trim) {
            Some(name) => groups
                .get(name)
                .cloned()
                .ok_or_else(|| Error::unknown("namespace", name, groups.keys()))?,
            None => groups.values().flatten().cloned().collect(),
        };
        let head = merge(
            json!({"namespace": self.namespace, "query": self.query, "total": rows.len()}),
            counts(&rows),
        );
        let body = if self.query.is_some() && rows.len() > SEARCH_HITS {
            json!({"endpoints": rows[..SEARCH_HITS], "truncatedTo": SEARCH_HITS, "note": "Add a word or a namespace to see the rest."})
        } else if self.query.is_some() || self.namespace.is_some() {
            json!({"endpoints": rows, "note": "Give an endpoint to see its contract."})
        } else {
            let group = |(name, rows): (&&str, &Vec<Value>)| {
                merge(
                    json!({"namespace": name, "methods": rows.len()}),
                    counts(rows),
                )
            };
            json!({"namespaces": groups.iter().map(group).collect::<Vec<_>>(), "note": "Give a namespace or a query to see endpoints."})
        };
        Ok(merge(head, body).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BridgeCall {
    endpoint: Option<String>,
    /// JSON object, keyed by the contract's wire names
    args: Option<String>,
    /// With offset, reads on in a truncated reply
    result_id: Option<String>,
    offset: Option<usize>,
}

impl Tool for BridgeCall {
    const NAME: &'static str = "bridge_call";
    const ABOUT: &'static str = "Call a dsh endpoint. Reads run at once; a write waits for a person unless it is allowlisted.";
    const EFFECT: Effect = Effect::Writes;

    async fn run(self, call: &Call) -> Result<Reply> {
        if let Some(id) = self.result_id {
            return call.kept_reply(id.trim(), self.offset.unwrap_or(0));
        }
        let missing = || {
            Code::InvalidArgument
                .error("endpoint is required")
                .hint("Find one with bridge_describe.")
        };
        let endpoint = self.endpoint.ok_or_else(missing)?;
        let args: Map<String, Value> = serde_json::from_str(self.args.as_deref().unwrap_or("{}"))
            .map_err(|error| {
            Code::InvalidArgument.error(format!(
                "args is not a JSON object: {}",
                text::head(&error.to_string(), 200)
            ))
        })?;
        Ok(Reply::raw(
            call.bridge(endpoint.trim(), args).await?.to_string(),
        ))
    }
}
