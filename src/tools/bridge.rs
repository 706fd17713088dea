//! The bridge's two tools.

use super::paging::flag;
use super::{Effect, Tool};
use crate::base::error::{Code, Error, Result};
use crate::base::{json, text};
use crate::domain::config::Config;
use crate::host::catalog::{Endpoint, Parameter};
use crate::service::{Call, Class, classify};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;
use std::collections::BTreeMap;

const SEARCH_HITS: usize = 30;

/// What a call to an endpoint would meet.
#[skip_serializing_none]
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "Endpoint", optional_fields))]
pub struct EndpointRow {
    endpoint: String,
    class: &'static str,
    read_only: bool,
    writable: bool,
    approval_required: Option<bool>,
    blocked_by: Option<Block>,
    reason: Option<String>,
    stream: Option<bool>,
    summary: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
enum Block {
    #[serde(rename = "permanently blacklisted")]
    Never,
    #[serde(rename = "dedicated tool")]
    Dedicated,
    #[serde(rename = "stream")]
    Stream,
    #[serde(rename = "requires approval")]
    Approval,
}

impl EndpointRow {
    pub fn of(endpoint: &Endpoint, config: &Config) -> Self {
        let class = classify(&endpoint.endpoint);
        let (name, reason) = match class {
            Class::Never(reason) => ("never", Some(reason.to_owned())),
            Class::Dedicated(tool) => ("dedicated", Some(format!("use {tool}"))),
            Class::Read => ("read", None),
            Class::Unlisted => ("unlisted", None),
            Class::Write | Class::Drives(_) => ("write", None),
        };
        let blocked_by = match class {
            Class::Never(_) => Some(Block::Never),
            Class::Dedicated(_) => Some(Block::Dedicated),
            _ if endpoint.stream => Some(Block::Stream),
            Class::Read => None,
            _ if config.allows_bridge_write(&endpoint.endpoint) => None,
            _ => Some(Block::Approval),
        };
        let sentence = endpoint.description.split_inclusive(". ").next();
        Self {
            endpoint: endpoint.endpoint.clone(),
            class: name,
            read_only: class == Class::Read,
            writable: class != Class::Read && blocked_by.is_none(),
            approval_required: flag(blocked_by == Some(Block::Approval)),
            blocked_by,
            reason,
            stream: flag(endpoint.stream),
            summary: text::head(sentence.unwrap_or_default().trim(), 90).to_owned(),
        }
    }
}

fn namespace_of(endpoint: &Endpoint) -> &str {
    endpoint.endpoint.split('/').next().unwrap_or_default()
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    readable: usize,
    writable: usize,
    approval_required: usize,
}

fn counts(rows: &[EndpointRow]) -> Counts {
    let count = |wanted: fn(&EndpointRow) -> bool| rows.iter().filter(|row| wanted(row)).count();
    Counts {
        readable: count(|row| row.read_only && row.blocked_by.is_none()),
        writable: count(|row| row.writable),
        approval_required: count(|row| row.approval_required.is_some()),
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Describe {
    namespace: Option<String>,
    query: Option<String>,
    /// namespace/method, for its contract
    endpoint: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Description {
    Contract(Contract),
    Found(Found),
}

#[derive(Serialize)]
pub struct Contract {
    #[serde(flatten)]
    row: EndpointRow,
    service: String,
    description: String,
    parameters: Vec<Parameter>,
    result: Option<Value>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Found {
    namespace: Option<String>,
    query: Option<String>,
    total: usize,
    #[serde(flatten)]
    counts: Counts,
    namespaces: Option<Vec<Namespace>>,
    endpoints: Option<Vec<EndpointRow>>,
    truncated_to: Option<usize>,
    note: &'static str,
}

#[derive(Serialize)]
struct Namespace {
    namespace: String,
    methods: usize,
    #[serde(flatten)]
    counts: Counts,
}

impl Tool for Describe {
    const NAME: &'static str = "bridge_describe";
    const ABOUT: &'static str =
        "Find dsh's endpoints for bridge_call. With no arguments, lists namespaces.";

    type Output = Description;

    async fn run(self, call: &Call) -> Result<Description> {
        let endpoints = call.endpoints().await?;
        let config = call.config();
        if let Some(name) = self.endpoint {
            if self.namespace.is_some() || self.query.is_some() {
                return Err(Code::InvalidArgument
                    .error("endpoint does not combine with namespace or query"));
            }
            let endpoint = Call::find_endpoint(&endpoints, name.trim())?;
            return Ok(Description::Contract(Contract {
                row: EndpointRow::of(endpoint, &config),
                service: endpoint.service.clone(),
                description: endpoint.description.clone(),
                parameters: endpoint.parameters.clone(),
                result: endpoint.result.clone(),
            }));
        }
        let words: Vec<String> = self
            .query
            .iter()
            .flat_map(|query| query.split_whitespace())
            .map(str::to_lowercase)
            .collect();
        let mut groups = BTreeMap::<&str, Vec<EndpointRow>>::new();
        for endpoint in endpoints.iter() {
            let group = groups.entry(namespace_of(endpoint)).or_default();
            let text = format!("{} {}", endpoint.endpoint, endpoint.description).to_lowercase();
            if words.iter().all(|word| text.contains(word)) {
                group.push(EndpointRow::of(endpoint, &config));
            }
        }
        let mut rows = match self.namespace.as_deref().map(str::trim) {
            Some(name) => groups
                .get(name)
                .cloned()
                .ok_or_else(|| Error::unknown("namespace", name, groups.keys()))?,
            None => groups.values().flatten().cloned().collect(),
        };
        let mut found = Found {
            namespace: self.namespace,
            query: self.query,
            total: rows.len(),
            counts: counts(&rows),
            namespaces: None,
            endpoints: None,
            truncated_to: None,
            note: "Give an endpoint to see its contract.",
        };
        if found.query.is_some() && rows.len() > SEARCH_HITS {
            rows.truncate(SEARCH_HITS);
            found.truncated_to = Some(SEARCH_HITS);
            found.note = "Add a word or a namespace to see the rest.";
        }
        if found.query.is_some() || found.namespace.is_some() {
            found.endpoints = Some(rows);
        } else {
            let namespaces = groups.iter().map(|(name, rows)| Namespace {
                namespace: name.to_string(),
                methods: rows.len(),
                counts: counts(rows),
            });
            found.namespaces = Some(namespaces.collect());
            found.note = "Give a namespace or a query to see endpoints.";
        }
        Ok(Description::Found(found))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BridgeCall {
    endpoint: Option<String>,
    /// JSON object, keyed by the contract's wire names
    args: Option<String>,
    /// With offset, reads on in a cut reply
    result_id: Option<String>,
    offset: Option<usize>,
}

impl Tool for BridgeCall {
    const NAME: &'static str = "bridge_call";
    const ABOUT: &'static str =
        "Call a dsh endpoint. Reads run at once; a write waits for a person unless allowlisted.";
    const EFFECT: Effect = Effect::Writes;

    /// Whatever dsh answered.
    type Output = Value;

    fn reads_on(&self) -> Option<(&str, Option<usize>)> {
        Some((self.result_id.as_deref()?, self.offset))
    }

    async fn run(self, call: &Call) -> Result<Value> {
        let missing = || {
            Code::InvalidArgument
                .error("endpoint is required")
                .hint("Find one with bridge_describe.")
        };
        let endpoint = self.endpoint.ok_or_else(missing)?;
        let args = self.args.as_deref().unwrap_or("{}");
        let args: Map<String, Value> = json::parse(args, "args is not a JSON object")?;
        call.bridge(endpoint.trim(), args).await
    }
}
