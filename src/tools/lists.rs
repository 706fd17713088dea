//! Lists of sessions, jobs, subagents and workspaces.

use super::Tool;
use super::paging::{self, More, flag, page};
use crate::base::error::{Code, Result};
use crate::base::home::expand_tilde;
use crate::base::{Id, paths, text};
use crate::domain::event::Model;
use crate::host::catalog::Workspace;
use crate::host::index::Row;
use crate::service::Call;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::collections::VecDeque;
use std::path::PathBuf;

pub const DEFAULT_LIMIT: usize = 20;

/// The real path of a `cwd` that a list is filtered by. The folder may have gone since.
pub async fn folder_filter(given: Option<&str>) -> Result<Option<PathBuf>> {
    let Some(given) = given else {
        return Ok(None);
    };
    let path = expand_tilde(given);
    if !path.is_absolute() {
        let error =
            Code::InvalidArgument.error(format!("cwd {} is not absolute", text::quote(given)));
        return Err(error.hint("Give a folder on the server's machine, such as /home/me/project."));
    }
    Ok(Some(paths::real_or_same(path).await))
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sessions {
    pub total: usize,
    pub sessions: Vec<SessionRow>,
    #[serde(flatten)]
    pub more: More,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionRow {
    pub session_id: Id,
    created_at: i64,
    archived: bool,
    title: Option<String>,
    cwd: PathBuf,
    agent_preset: Option<String>,
    permission: Option<String>,
    parent_session: Option<Id>,
    origin: Option<String>,
    delegation_depth: Option<u32>,
    model: Option<Model>,
}

impl SessionRow {
    pub fn of(call: &Call, Row { header, traits, .. }: &Row) -> Self {
        Self {
            session_id: header.id.clone(),
            created_at: header.created_at,
            archived: call.is_archived(&header.id),
            title: traits.title.clone(),
            cwd: header.folder().clone(),
            agent_preset: traits
                .preset
                .as_ref()
                .or(header.agent_preset.as_ref())
                .cloned(),
            permission: traits.permission.clone(),
            parent_session: header.parent_session.clone(),
            origin: header.origin.clone(),
            delegation_depth: header.delegation_depth,
            model: traits.model().cloned(),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionFilter {
    #[schemars(range(min = 1, max = 100))]
    limit: Option<usize>,
    /// This folder or below
    cwd: Option<String>,
    /// Part of the title
    title: Option<String>,
    cursor: Option<String>,
}

impl SessionFilter {
    pub fn none(limit: usize, cursor: Option<String>) -> Self {
        Self {
            limit: Some(limit),
            cwd: None,
            title: None,
            cursor,
        }
    }

    pub async fn list(self, call: &Call, archived: Option<bool>) -> Result<Sessions> {
        let folder = folder_filter(self.cwd.as_deref()).await?;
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
                    .is_none_or(|folder| row.header.folder().starts_with(folder))
                && title.as_ref().is_none_or(|part| has_title(row, part))
        };
        // The cursor names a place in the order, so sessions that are created meanwhile shift nothing.
        let (time, id) = self
            .cursor
            .as_deref()
            .map(|cursor| cursor.split_once(':').unwrap_or((cursor, "")))
            .unzip();
        let after: Option<(i64, &str)> = paging::cursor(time)?.zip(id);
        let is_shown_already = |row: &&Row| {
            after.is_some_and(|after| (row.header.created_at, &*row.header.id) >= after)
        };
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        call.sessions(wanted, |rows| {
            let rest = &rows[rows.partition_point(is_shown_already)..];
            let sessions =
                paging::fit(rest.iter().take(limit).map(|row| SessionRow::of(call, row)));
            let last = sessions.last().filter(|_| sessions.len() < rest.len());
            let more = More::at(last.map(|row| format!("{}:{}", row.created_at, row.session_id)));
            Sessions {
                total: rows.len(),
                sessions,
                more,
            }
        })
        .await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ArchiveList {
    #[serde(flatten)]
    filter: SessionFilter,
}

impl Tool for ArchiveList {
    const NAME: &'static str = "session_archive_list";
    const ABOUT: &'static str = "List archived sessions, newest first.";

    type Output = Sessions;

    async fn run(self, call: &Call) -> Result<Sessions> {
        self.filter.list(call, Some(true)).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct SessionList {
    #[serde(flatten)]
    filter: SessionFilter,
    archived: Option<bool>,
}

impl Tool for SessionList {
    const NAME: &'static str = "session_list";
    const ABOUT: &'static str = "List all sessions, newest first.";

    type Output = Sessions;

    async fn run(self, call: &Call) -> Result<Sessions> {
        self.filter.list(call, self.archived).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubagentList {
    parent_session_id: String,
    recursive: Option<bool>,
    cursor: Option<String>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Subagents {
    parent_session_id: String,
    recursive: bool,
    total: usize,
    subagents: Vec<SubagentRow>,
    #[serde(flatten)]
    more: More,
}

#[skip_serializing_none]
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct SubagentRow {
    session_id: Id,
    created_at: i64,
    mode: String,
    label: Option<String>,
    parent_id: Id,
    depth: u32,
    activity: Option<&'static str>,
    has_children: Option<bool>,
}

impl Tool for SubagentList {
    const NAME: &'static str = "subagent_list";
    const ABOUT: &'static str = "List a session's subagents.";

    type Output = Subagents;

    async fn run(self, call: &Call) -> Result<Subagents> {
        let recursive = self.recursive.unwrap_or(false);
        let mut parents = VecDeque::from([(call.session(&self.parent_session_id).await?, 1)]);
        let mut rows = Vec::new();
        while let Some((parent, depth)) = parents.pop_front() {
            let subagents: Vec<_> = parent.fold().subagents.values().cloned().collect();
            for subagent in subagents {
                // One that runs outside dsh has no session.
                let child = call.session(&subagent.child_id).await.ok();
                rows.push(SubagentRow {
                    session_id: subagent.child_id,
                    created_at: subagent.child_created_at,
                    mode: subagent.mode.unwrap_or_else(|| "unknown".into()),
                    label: subagent.label,
                    parent_id: parent.id().clone(),
                    depth,
                    activity: child.as_ref().map(|child| call.state_of(child).into()),
                    has_children: child
                        .as_ref()
                        .map(|child| !child.fold().subagents.is_empty()),
                });
                parents.extend(child.filter(|_| recursive).map(|child| (child, depth + 1)));
            }
        }
        let (subagents, more) = page(&rows, self.cursor.as_deref(), usize::MAX, Clone::clone)?;
        Ok(Subagents {
            parent_session_id: self.parent_session_id,
            recursive,
            total: rows.len(),
            subagents,
            more,
        })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct WorkspaceList {
    pub cursor: Option<String>,
}

/// `session_list` with the workspace's path has all its sessions.
const WORKSPACE_SESSIONS: usize = 100;

#[derive(Serialize)]
pub struct Workspaces {
    total: usize,
    workspaces: Vec<WorkspaceRow>,
    #[serde(flatten)]
    more: More,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceRow {
    id: String,
    path: PathBuf,
    session_count: usize,
    session_ids: Vec<Id>,
    truncated: Option<bool>,
}

impl WorkspaceRow {
    pub fn of(workspace: &Workspace) -> Self {
        let all = &workspace.session_ids;
        Self {
            id: workspace.id.clone(),
            path: workspace.path.clone(),
            session_count: all.len(),
            session_ids: all.iter().take(WORKSPACE_SESSIONS).cloned().collect(),
            truncated: flag(all.len() > WORKSPACE_SESSIONS),
        }
    }
}

impl Tool for WorkspaceList {
    const NAME: &'static str = "workspace_list";
    const ABOUT: &'static str = "List dsh's workspaces: folders with their sessions.";

    type Output = Workspaces;

    async fn run(self, call: &Call) -> Result<Workspaces> {
        call.workspaces(|all| {
            let (workspaces, more) = page(all, self.cursor.as_deref(), usize::MAX, |one| {
                WorkspaceRow::of(one)
            })?;
            Ok(Workspaces {
                total: all.len(),
                workspaces,
                more,
            })
        })
        .await?
    }
}
