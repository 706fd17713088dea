//! The `dsh://` resources. Most are a tool's reply under an address.

use super::guide::GetStarted;
use super::history::{History, Meta};
use super::lists::{SessionFilter, WorkspaceList, WorkspaceRow};
use super::offers::{ListTools, ModelList};
use super::reply::Content;
use super::status::DshStatus;
use super::{Tool, paging};
use crate::base::error::{Code, Error, Result};
use crate::base::{Id, limits, text};
use crate::domain::config::PublicConfig;
use crate::service::clients::Connection;
use crate::service::status::{Stats, Status};
use crate::service::{Call, Change};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

const SCHEME: &str = "dsh://";
const PAGE: usize = 200;
const EVENTS_PAGE: u64 = 500;
const COMPLETIONS: usize = 30;

const FIXED: [(&str, &str); 15] = [
    ("guide", "How to delegate to dsh"),
    ("guide/concepts", "Guide: concepts"),
    ("guide/workflows", "Guide: workflows"),
    ("guide/errors", "Guide: errors"),
    ("guide/results", "Guide: results"),
    ("guide/limits", "Guide: limits"),
    ("status", "The server's state"),
    ("status/config", "Its settings"),
    ("status/stats", "Its counts"),
    ("status/connections", "Its clients"),
    ("tools", "dsh's global tools"),
    ("models", "Providers and models"),
    ("presets", "Agent presets"),
    ("workspaces", "Workspaces"),
    ("sessions", "Sessions, newest first"),
];

pub const TEMPLATES: [(&str, &str); 10] = [
    ("dsh://models/{provider}", "One provider's models"),
    ("dsh://workspaces/{id}", "One workspace"),
    ("dsh://workspaces{?cursor}", "More workspaces"),
    ("dsh://sessions{?cursor}", "Older sessions"),
    ("dsh://sessions/{sessionId}", "A session's state"),
    ("dsh://sessions/{sessionId}/history", "Its newest messages"),
    (
        "dsh://sessions/{sessionId}/history/{before}",
        "Its messages before an index",
    ),
    ("dsh://sessions/{sessionId}/events", "Its first events"),
    (
        "dsh://sessions/{sessionId}/events/{after}",
        "Its events after an index",
    ),
    ("dsh://sessions/{sessionId}/activity", "What it is doing"),
];

pub fn mime_type(uri: &str) -> &'static str {
    if uri.starts_with("dsh://guide") {
        "text/markdown"
    } else {
        "application/json"
    }
}

/// The segments of a URI's path, and its cursor.
fn parse(uri: &str) -> (Vec<&str>, Option<String>) {
    let rest = uri.strip_prefix(SCHEME).unwrap_or_default();
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let cursor = url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "cursor");
    (
        path.trim_end_matches('/').split('/').collect(),
        cursor.map(|(_, cursor)| cursor.into_owned()),
    )
}

/// Whether `uri` has the form of one of ours.
pub fn is_ours(uri: &str) -> bool {
    let given = parse(uri).0;
    let fits = |form: &str| {
        let form = form.trim_start_matches(SCHEME).split('/');
        form.clone().count() == given.len()
            && form
                .zip(&given)
                .all(|(part, given)| part.starts_with('{') || part == *given)
    };
    FIXED.iter().chain(&TEMPLATES).any(|(form, _)| fits(form))
}

/// Whether subscribers of `uri` should hear of `change`.
pub fn is_touched(uri: &str, change: &Change) -> bool {
    match (&parse(uri).0[..], change) {
        (["sessions", id, "activity" | "events", ..], Change::Activity(session)) => {
            **id == **session
        }
        (["sessions", id] | ["sessions", id, "history"], Change::Session(session)) => {
            **id == **session
        }
        (["sessions"] | ["workspaces", ..], Change::List) => true,
        (["status"] | ["status", "config"] | ["models", ..] | ["tools"], Change::Settings) => true,
        _ => false,
    }
}

async fn show<T: Tool>(call: &Call, tool: T) -> Result<Content> {
    tool.run(call).await.map(T::write)
}

fn unknown(uri: &str) -> Error {
    Code::NotFound
        .error(format!("unknown resource {}", text::quote(uri)))
        .hint("See resources/list and its templates.")
}

pub async fn read(call: &Call, uri: &str) -> Result<Content> {
    let (path, cursor) = parse(uri);
    match path[..] {
        ["guide"] => show(call, GetStarted { section: None }).await,
        ["guide", section] => {
            let section = Some(section.parse().map_err(|_| unknown(uri))?);
            show(call, GetStarted { section }).await
        }
        ["status"] => show(call, DshStatus {}).await,
        ["status", "config"] => {
            let Status { server, config, .. } = call.status();
            Ok(Content::json(&StatusPart::Config {
                name: server.name,
                version: server.version,
                config,
            }))
        }
        ["status", "stats"] => {
            let server = call.status().server;
            Ok(Content::json(&StatusPart::Stats {
                listening: server.listening,
                endpoint: server.endpoint,
                started_at: server.started_at,
                uptime_ms: server.uptime_ms,
                stats: server.stats,
            }))
        }
        ["status", "connections"] => {
            let connections = call.status().connections;
            Ok(Content::json(&StatusPart::Connections { connections }))
        }
        ["tools"] => show(call, ListTools {}).await,
        ["models"] => show(call, ModelList { provider: None }).await,
        ["models", provider] => {
            let provider = Some(provider.to_owned());
            let listed = ModelList { provider }.run(call).await?;
            Ok(Content::json(&listed.providers.first()))
        }
        ["presets"] => {
            let presets = &call.presets().await?.presets;
            Ok(Content::json(&Presets {
                total: presets.len(),
                presets,
            }))
        }
        ["workspaces"] => show(call, WorkspaceList { cursor }).await,
        ["workspaces", id] => {
            let found = call.workspaces(|all| {
                let found = all.iter().find(|workspace| workspace.id == id)?;
                Some(Content::json(&WorkspaceRow::of(found)))
            });
            found.await?.ok_or_else(|| unknown(uri))
        }
        ["sessions"] => {
            let listed = SessionFilter::none(100, cursor).list(call, None).await?;
            Ok(Content::json(&listed))
        }
        ["sessions", id] => {
            let session_id = Some(id.to_owned());
            show(call, Meta { session_id }).await
        }
        ["sessions", id, "history"] => show(call, History::before(id, None)).await,
        ["sessions", id, "history", before] => {
            let before = before.parse().map_err(|_| unknown(uri))?;
            show(call, History::before(id, Some(before))).await
        }
        ["sessions", id, "events"] => events(call, id, None).await,
        ["sessions", id, "events", after] => {
            events(call, id, Some(after.parse().map_err(|_| unknown(uri))?)).await
        }
        ["sessions", id, "activity"] => activity(call, id).await,
        _ => Err(unknown(uri)),
    }
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum StatusPart {
    Config {
        name: String,
        version: String,
        config: PublicConfig,
    },
    Stats {
        listening: bool,
        endpoint: Option<String>,
        started_at: i64,
        uptime_ms: i64,
        stats: Stats,
    },
    Connections {
        connections: Vec<Connection>,
    },
}

#[derive(Serialize)]
struct Presets<'a, T> {
    total: usize,
    presets: &'a [T],
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Events<'a> {
    session_id: &'a str,
    total: u64,
    returned: usize,
    after: Option<u32>,
    next: Option<u64>,
    truncated: bool,
    /// Each event as JSON, in the form that dsh logged it.
    lines: Vec<String>,
}

async fn events(call: &Call, session: &str, after: Option<u32>) -> Result<Content> {
    let from = after.map_or(0, |after| u64::from(after) + 1);
    let page = call.raw_events(session, from, EVENTS_PAGE).await?;
    let lines = paging::fit(page.events.into_iter().map(|mut event| {
        event["i"] = event["seq"].clone();
        let data = event["data"].to_string();
        if data.len() > limits::REPLY_BYTES / 4 {
            event["data"] = text::head_within(&data, limits::REPLY_BYTES / 4).into();
            event["truncated"] = true.into();
        }
        event.to_string()
    }));
    let end = from + lines.len() as u64;
    Ok(Content::json(&Events {
        session_id: session,
        total: page.total,
        returned: lines.len(),
        after,
        next: end.checked_sub(1),
        truncated: end < page.total,
        lines,
    }))
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Activity<'a> {
    session_id: &'a Id,
    active: bool,
    turns: u64,
    total_events: u64,
    last_tool: Option<&'a str>,
    last_event_time: i64,
    assistant_tail: &'a str,
}

async fn activity(call: &Call, session: &str) -> Result<Content> {
    let session = call.session(session).await?;
    let fold = session.fold();
    Ok(Content::json(&Activity {
        session_id: session.id(),
        active: fold.is_busy(),
        turns: fold.stats.turns_started,
        total_events: fold.cursor,
        last_tool: fold.stats.last_tool.as_deref(),
        last_event_time: fold.stats.last_event_time,
        assistant_tail: &fold.stats.last_words,
    }))
}

/// One page of `resources/list`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Page {
    pub resources: Vec<Resource>,
    pub next_cursor: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Resource {
    pub uri: String,
    pub name: String,
}

pub async fn list(call: &Call, cursor: Option<String>) -> Result<Page> {
    let mut all: Vec<(String, String)> = FIXED
        .iter()
        .map(|(path, name)| (path.to_string(), name.to_string()))
        .collect();
    all.extend(
        call.models()
            .await?
            .groups
            .iter()
            .map(|provider| (format!("models/{}", provider.id), provider.name.clone())),
    );
    call.workspaces(|workspaces| {
        all.extend(workspaces.iter().map(|workspace| {
            (
                format!("workspaces/{}", workspace.id),
                workspace.path.display().to_string(),
            )
        }));
    })
    .await?;
    call.sessions(
        |_| true,
        |rows| {
            // Oldest first, so that a new session shifts no page.
            for row in rows.iter().rev() {
                let id = &row.header.id;
                let title = row.traits.title.as_deref().unwrap_or(id);
                all.push((format!("sessions/{id}"), title.to_owned()));
                let parts = ["history", "events", "activity"]
                    .into_iter()
                    .filter(|_| row.live);
                all.extend(
                    parts.map(|part| (format!("sessions/{id}/{part}"), format!("{title}: {part}"))),
                );
            }
        },
    )
    .await?;
    let start: usize = paging::cursor(cursor.as_deref())?.unwrap_or(0);
    let next = start.checked_add(PAGE).filter(|next| *next < all.len());
    let resources = all
        .into_iter()
        .skip(start)
        .take(PAGE)
        .map(|(path, name)| Resource {
            uri: format!("{SCHEME}{path}"),
            name,
        });
    Ok(Page {
        resources: resources.collect(),
        next_cursor: next.map(|next| next.to_string()),
    })
}

/// The values of a template's variable that start with `prefix`.
pub async fn complete(call: &Call, variable: &str, prefix: &str) -> Result<Vec<String>> {
    let values: Vec<String> = match variable {
        "provider" => call
            .models()
            .await?
            .groups
            .iter()
            .map(|provider| provider.id.clone())
            .collect(),
        "id" => {
            call.workspaces(|all| all.iter().map(|workspace| workspace.id.clone()).collect())
                .await?
        }
        "sessionId" => {
            call.sessions(
                |_| true,
                |rows| rows.iter().map(|row| row.header.id.to_string()).collect(),
            )
            .await?
        }
        _ => Vec::new(),
    };
    let matching = values.into_iter().filter(|value| value.starts_with(prefix));
    Ok(matching.take(COMPLETIONS).collect())
}
