//! The `dsh://` resources. Most are a tool's reply under an address.

use crate::actors::changes::Change;
use crate::base::error::{Code, Error, Result};
use crate::base::{limits, text};
use crate::service::Call;
use crate::tools;
use crate::tools::reply::{Reply, lean};
use serde_json::{Value, json};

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

async fn tool(call: &Call, name: &str, args: Value) -> Result<Reply> {
    let Value::Object(args) = args else {
        unreachable!("arguments are written as objects")
    };
    tools::find(name)?.run(call, args).await
}

fn unknown(uri: &str) -> Error {
    Code::NotFound
        .error(format!("unknown resource {}", text::quote(uri)))
        .hint("See resources/list and its templates.")
}

pub async fn read(call: &Call, uri: &str) -> Result<Reply> {
    let (path, cursor) = parse(uri);
    let status = |members: &[&str]| {
        let status = call.status();
        Ok(Value::from_iter(members.iter().map(|name| (*name, status[name].clone()))).into())
    };
    match path[..] {
        ["guide"] => tool(call, "dsh_get_started", json!({})).await,
        ["guide", section] => tool(call, "dsh_get_started", json!({"section": section})).await,
        ["status"] => Ok(call.status().into()),
        ["status", "config"] => status(&["name", "version", "config"]),
        ["status", "stats"] => status(&["listening", "endpoint", "startedAt", "uptimeMs", "stats"]),
        ["status", "connections"] => status(&["connections"]),
        ["tools"] => tool(call, "dsh_list_tools", json!({})).await,
        ["models"] => tool(call, "model_list", json!({})).await,
        ["models", provider] => {
            let listed = tool(call, "model_list", json!({"provider": provider})).await?;
            Ok(listed.value()["providers"][0].take().into())
        }
        ["presets"] => call
            .presets()
            .await
            .map(|all| json!({"total": all.presets.len(), "presets": all.presets}).into()),
        ["workspaces"] => tool(call, "workspace_list", json!({"cursor": cursor})).await,
        ["workspaces", id] => {
            let found = call.workspaces(|all| {
                all.iter()
                    .find(|workspace| workspace.id == id)
                    .map(|found| tools::workspace_row(found))
            });
            Ok(found.await?.ok_or_else(|| unknown(uri))?.into())
        }
        ["sessions"] => {
            tool(
                call,
                "session_list",
                json!({"limit": 100, "cursor": cursor}),
            )
            .await
        }
        ["sessions", id] => tool(call, "session_meta", json!({"sessionId": id})).await,
        ["sessions", id, "history"] => {
            tool(call, "session_history", json!({"sessionId": id})).await
        }
        ["sessions", id, "history", before] => {
            tool(
                call,
                "session_history",
                json!({"sessionId": id, "beforeIndex": before}),
            )
            .await
        }
        ["sessions", id, "events"] => events(call, id, None).await,
        ["sessions", id, "events", after] => {
            events(call, id, Some(after.parse().map_err(|_| unknown(uri))?)).await
        }
        ["sessions", id, "activity"] => activity(call, id).await,
        _ => Err(unknown(uri)),
    }
}

async fn events(call: &Call, session: &str, after: Option<u32>) -> Result<Reply> {
    let from = after.map_or(0, |after| u64::from(after) + 1);
    let page = call.raw_events(session, from, EVENTS_PAGE).await?;
    let lines = tools::fit(page.events.into_iter().map(|mut event| {
        event["i"] = event["seq"].clone();
        let data = event["data"].to_string();
        if data.len() > limits::REPLY_BYTES / 4 {
            (event["data"], event["truncated"]) = (
                text::head_within(&data, limits::REPLY_BYTES / 4).into(),
                true.into(),
            );
        }
        event.to_string().into()
    }));
    let end = from + lines.len() as u64;
    let (next, truncated) = (end.checked_sub(1), end < page.total);
    let shown = json!({"sessionId": session, "total": page.total, "returned": lines.len(), "after": after, "next": next, "truncated": truncated, "lines": lines});
    Ok(shown.into())
}

async fn activity(call: &Call, session: &str) -> Result<Reply> {
    let session = call.session(session).await?;
    let fold = session.fold();
    Ok(json!({
        "sessionId": session.id,
        "active": fold.is_busy(),
        "turns": fold.stats.turns_started,
        "totalEvents": fold.cursor,
        "lastTool": fold.stats.last_tool,
        "lastEventTime": fold.stats.last_event_time,
        "assistantTail": fold.stats.last_words,
    })
    .into())
}

/// One page of `resources/list`: `{resources, nextCursor?}`.
pub async fn list(call: &Call, cursor: Option<String>) -> Result<Reply> {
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
                let (id, title) = (
                    &row.header.id,
                    row.traits.title.as_deref().unwrap_or(&row.header.id),
                );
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
    let start: usize = tools::cursor(cursor.as_deref())?.unwrap_or(0);
    let resource = |(path, name): &(String, String)| {
        let uri = format!("{SCHEME}{path}");
        json!({"mimeType": mime_type(&uri), "uri": uri, "name": name})
    };
    let resources: Vec<Value> = all.iter().skip(start).take(PAGE).map(resource).collect();
    let next = start.checked_add(PAGE).filter(|next| *next < all.len());
    Ok(
        lean(json!({"resources": resources, "nextCursor": next.map(|next| next.to_string())}))
            .into(),
    )
}

/// The values of a template's variable that start with `prefix`, as a JSON array.
pub async fn complete(call: &Call, variable: &str, prefix: &str) -> Result<Reply> {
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
    Ok(Value::from_iter(
        values
            .into_iter()
            .filter(|value| value.starts_with(prefix))
            .take(COMPLETIONS),
    )
    .into())
}
