//! Lists of sessions, jobs, subagents and workspaces.

use super::Tool;
use super::paging::{self, flag, page};
use crate::base::error::Result;
use crate::base::home::expand_tilde;
use crate::base::{Id, now_ms};
use crate::domain::config::Toolset;
use crate::domain::fold::work::Status;
use crate::host::index::Row;
use crate::service::Call;
use crate::tools::reply::Reply;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::VecDeque;

const DEFAULT_LIMIT: usize = 20;

pub fn session_row(call: &Call, Row { header, traits, .. }: &Row) -> Value {
    json!({
        "sessionId": header.id,
        "createdAt": header.created_at,
        "archived": call.is_archived(&header.id),
        "title": traits.title,
        "cwd": header.cwd,
        "agentPreset": traits.preset.as_ref().or(header.agent_preset.as_ref()),
        "permission": traits.permission,
        "parentSession": header.parent_session,
        "origin": header.origin,
        "delegationDepth": header.delegation_depth,
        "model": traits.model(),
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ArchiveList {
    #[schemars(range(min = 1, max = 100))]
    limit: Option<usize>,
    /// This folder or below
    cwd: Option<String>,
    /// Part of the title
    title: Option<String>,
    cursor: Option<String>,
    /// No effect
    #[serde(rename = "includeCold")]
    _include_cold: Option<bool>,
    /// No effect
    #[serde(rename = "coldScanMax")]
    _cold_scan_max: Option<u32>,
}

impl ArchiveList {
    async fn list(self, call: &Call, archived: Option<bool>) -> Result<Reply> {
        let folder = self
            .cwd
            .map(|given| expand_tilde(given.trim()))
            .map(|path| dunce::canonicalize(&path).unwrap_or(path));
        let title = self.title.map(|title| title.to_lowercase());
        let has_title = |row: &Row, part: &String| {
            row.traits
                .title
                .as_ref()
                .is_some_and(|title| title.to_lowercase().contains(part))
        };
        let wanted = |row: &Row| {
            archived.is_none_or(|archived| archived == call.is_archived(&row.header.id))
                && folder
                    .as_ref()
                    .is_none_or(|folder| row.header.cwd.starts_with(folder))
                && title.as_ref().is_none_or(|part| has_title(row, part))
        };
        // The cursor names a place in the order, so sessions that are created meanwhile shift nothing.
        let (time, id) = self
            .cursor
            .as_deref()
            .map(|cursor| cursor.split_once(':').unwrap_or((cursor, "")))
            .unzip();
        let after: Option<(i64, &str)> = paging::cursor(time)?.zip(id);
        let shown = call.sessions(wanted, |rows| {
            let rest = &rows[rows
                .partition_point(|row| after.is_some_and(|after| (row.header.created_at, &*row.header.id) >= after))..];
            let shown =
                paging::fit(rest.iter().take(self.limit.unwrap_or(DEFAULT_LIMIT)).map(|row| session_row(call, row)));
            let last = rest[..shown.len()].last().filter(|_| shown.len() < rest.len());
            let next = last.map(|row| format!("{}:{}", row.header.created_at, row.header.id));
            json!({"total": rows.len(), "sessions": shown, "truncated": flag(next.is_some()), "nextCursor": next})
        });
        Ok(shown.await?.into())
    }
}

impl Tool for ArchiveList {
    const NAME: &'static str = "session_archive_list";
    const ABOUT: &'static str = "List archived sessions, newest first.";

    async fn run(self, call: &Call) -> Result<Reply> {
        self.list(call, Some(true)).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct SessionList {
    #[serde(flatten)]
    filter: ArchiveList,
    archived: Option<bool>,
}

impl Tool for SessionList {
    const NAME: &'static str = "session_list";
    const ABOUT: &'static str = "List all sessions, newest first.";

    async fn run(self, call: &Call) -> Result<Reply> {
        self.filter.list(call, self.archived).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequestList {
    session_id: Option<String>,
    status: Option<Status>,
    #[schemars(range(min = 1, max = 200))]
    limit: Option<usize>,
    cursor: Option<String>,
}

impl Tool for RequestList {
    const NAME: &'static str = "request_list";
    const ABOUT: &'static str = "List jobs, newest first. Finds a requestId that you lost.";
    const TOOLSET: Toolset = Toolset::Core;

    async fn run(self, call: &Call) -> Result<Reply> {
        let (limit, before) = (
            self.limit.unwrap_or(DEFAULT_LIMIT),
            paging::cursor(self.cursor.as_deref())?,
        );
        let jobs = call.jobs(
            self.session_id.as_deref().map(str::trim),
            self.status,
            before.unwrap_or(i64::MAX),
            limit + 1,
        )?;
        let rows = paging::fit(jobs.iter().take(limit).map(|(_, job)| {
            let until = job.settled_at.or(job.status.is_active().then(now_ms));
            json!({
                "requestId": job.id,
                "sessionId": job.session,
                "status": job.status,
                "caller": job.caller,
                "createdAt": job.created_at,
                "durationMs": until.map(|until| (until - job.created_at).max(0)),
                "task": job.preview,
            })
        }));
        let next = jobs[..rows.len()]
            .last()
            .filter(|_| rows.len() < jobs.len())
            .map(|(position, _)| position.to_string());
        Ok(json!({"requests": rows, "truncated": flag(next.is_some()), "nextCursor": next}).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubagentList {
    parent_session_id: String,
    recursive: Option<bool>,
    cursor: Option<String>,
}

impl Tool for SubagentList {
    const NAME: &'static str = "subagent_list";
    const ABOUT: &'static str = "List the subagents that a session started.";

    async fn run(self, call: &Call) -> Result<Reply> {
        let recursive = self.recursive.unwrap_or(false);
        let mut parents = VecDeque::from([(call.session(&self.parent_session_id).await?, 1)]);
        let mut rows = Vec::new();
        while let Some((parent, depth)) = parents.pop_front() {
            let subagents: Vec<_> = parent.fold().subagents.values().cloned().collect();
            for subagent in subagents {
                // One that runs outside dsh has no session.
                let child = call.session(&subagent.child_id).await.ok();
                rows.push(json!({
                    "sessionId": subagent.child_id,
                    "createdAt": subagent.child_created_at,
                    "mode": subagent.mode.as_deref().unwrap_or("unknown"),
                    "label": subagent.label,
                    "parentId": parent.id,
                    "depth": depth,
                    "activity": child.as_ref().map(|child| call.state_of(child)),
                    "hasChildren": child.as_ref().map(|child| !child.fold().subagents.is_empty()),
                }));
                parents.extend(child.filter(|_| recursive).map(|child| (child, depth + 1)));
            }
        }
        let (shown, next) = page(&rows, self.cursor.as_deref(), usize::MAX, Value::clone)?;
        Ok(json!({
            "parentSessionId": self.parent_session_id,
            "recursive": recursive,
            "total": rows.len(),
            "subagents": shown,
            "truncated": flag(next.is_some()),
            "nextCursor": next,
        })
        .into())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct WorkspaceList {
    cursor: Option<String>,
}

/// `session_list` with the workspace's path has all its sessions.
const WORKSPACE_SESSIONS: usize = 100;

pub fn workspace_row(workspace: &crate::host::catalog::Workspace) -> Value {
    let shown: &[Id] =
        &workspace.session_ids[..workspace.session_ids.len().min(WORKSPACE_SESSIONS)];
    let (count, is_cut) = (
        workspace.session_ids.len(),
        shown.len() < workspace.session_ids.len(),
    );
    json!({"id": workspace.id, "path": workspace.path, "sessionCount": count, "sessionIds": shown, "truncated": flag(is_cut)})
}

impl Tool for WorkspaceList {
    const NAME: &'static str = "workspace_list";
    const ABOUT: &'static str = "List dsh's workspaces: folders with their sessions.";

    async fn run(self, call: &Call) -> Result<Reply> {
        call.workspaces(|workspaces| {
            let (shown, next) = page(workspaces, self.cursor.as_deref(), usize::MAX, |workspace| workspace_row(workspace))?;
            Ok(json!({"total": workspaces.len(), "workspaces": shown, "truncated": flag(next.is_some()), "nextCursor": next}).into())
        })
        .await?
    }
}
