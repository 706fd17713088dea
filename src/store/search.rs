//! Finding jobs by what they are and how they went, and adding them up. Each search is one pass
//! that holds one job at a time.

use super::jobs::{read, stored};
use super::json_column;
use crate::base::Id;
use crate::base::error::Result;
use crate::domain::event::Usage;
use crate::domain::fold::work::{Status, Work};
use crate::domain::job::Job;
use rusqlite::{Connection, ToSql};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Filter {
    pub session: Option<Id>,
    /// Pending and running are one to the store.
    pub status: Option<Status>,
    pub caller: Option<String>,
    /// A real path. Jobs below it count too.
    pub folder: Option<PathBuf>,
    /// By when the job was accepted. `until` itself is left out.
    pub since: Option<i64>,
    pub until: Option<i64>,
    /// Part of the caller's name, in any case.
    pub caller_part: Option<String>,
    /// Part of the task or of the id, in any case.
    pub text: Option<String>,
    /// Their jobs count as having `text`.
    pub sessions_with_text: HashSet<Id>,
    /// Only a settled job is either.
    pub ok: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    Caller,
    Model,
    Folder,
    Day,
}

pub enum Wanted {
    /// Up to `limit` jobs before position `before`, newest first.
    Jobs {
        before: i64,
        limit: usize,
    },
    Totals(Grouping),
}

pub enum Found {
    Jobs(Vec<Listed>),
    Totals(BTreeMap<String, Totals>),
}

pub struct Listed {
    pub position: i64,
    /// Without its work.
    pub job: Job,
    pub ok: Option<bool>,
    pub tokens: Option<u64>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    pub jobs: u64,
    pub ok: u64,
    /// Of the jobs that have settled.
    pub usage: Usage,
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, more: Self) {
        self.jobs += more.jobs;
        self.ok += more.ok;
        self.usage += more.usage;
    }
}

impl Grouping {
    fn key(self, job: &Job, work: &Work) -> String {
        match self {
            Self::Caller => job.caller.to_string(),
            Self::Model => match &work.model {
                Some(model) => format!("{}/{}", model.provider, model.model),
                None => "none".into(),
            },
            Self::Folder => job.cwd.display().to_string(),
            Self::Day => {
                let time = chrono::DateTime::from_timestamp_millis(job.created_at);
                time.unwrap_or_default().date_naive().to_string()
            }
        }
    }
}

/// Searches among the jobs whose id and folder `is_visible` accepts.
pub fn search(
    db: &Connection,
    filter: &Filter,
    wanted: Wanted,
    is_visible: impl Fn(&str, &Path) -> bool,
) -> Result<Found> {
    match wanted {
        Wanted::Jobs { before, limit } => {
            let mut found = Vec::new();
            each(db, filter, before, is_visible, |listed, _| {
                found.push(listed);
                match found.len() < limit {
                    true => ControlFlow::Continue(()),
                    false => ControlFlow::Break(()),
                }
            })?;
            Ok(Found::Jobs(found))
        }
        Wanted::Totals(grouping) => {
            let mut groups = BTreeMap::<String, Totals>::new();
            each(db, filter, i64::MAX, is_visible, |listed, work| {
                *groups.entry(grouping.key(&listed.job, work)).or_default() += Totals {
                    jobs: 1,
                    ok: u64::from(listed.ok == Some(true)),
                    usage: work.usage,
                };
                ControlFlow::Continue(())
            })?;
            Ok(Found::Totals(groups))
        }
    }
}

fn each(
    db: &Connection,
    filter: &Filter,
    before: i64,
    is_visible: impl Fn(&str, &Path) -> bool,
    mut visit: impl FnMut(Listed, &Work) -> ControlFlow<()>,
) -> Result<()> {
    fn given(value: &Option<impl ToSql>) -> Option<&dyn ToSql> {
        value.as_ref().map(|value| value as &dyn ToSql)
    }
    let status = filter.status.map(stored);
    // Each condition is written in or left out, so that SQLite can pick an index.
    let conditions = [
        ("position < ?", Some(&before as &dyn ToSql)),
        ("session = ?", given(&filter.session)),
        ("status = ?", given(&status)),
        ("caller = ?", given(&filter.caller)),
        ("created_at >= ?", given(&filter.since)),
        ("created_at < ?", given(&filter.until)),
    ];
    let (conditions, values): (Vec<_>, Vec<_>) = conditions
        .into_iter()
        .filter_map(|(condition, value)| Some((condition, value?)))
        .unzip();
    let mut query = db.prepare_cached(&format!(
        "SELECT position, id, cwd, session, caller FROM jobs WHERE {} ORDER BY position DESC",
        conditions.join(" AND ")
    ))?;
    let mut rest = db.prepare_cached("SELECT spec, state, work FROM jobs WHERE position = ?")?;
    let mut task = db.prepare_cached(
        "SELECT coalesce((SELECT text FROM tasks WHERE job = ?1), state ->> 'preview') \
         FROM jobs WHERE id = ?1",
    )?;
    let text = filter.text.as_deref().map(str::to_lowercase);
    let caller_part = filter.caller_part.as_deref().map(str::to_lowercase);
    let mut rows = query.query(&values[..])?;
    while let Some(row) = rows.next()? {
        let (position, id, cwd, session, caller): (i64, String, String, Id, String) =
            row.try_into()?;
        let cwd = Path::new(&cwd);
        let is_inside = filter
            .folder
            .as_ref()
            .is_none_or(|folder| cwd.starts_with(folder));
        let is_callers = caller_part
            .as_ref()
            .is_none_or(|part| caller.to_lowercase().contains(part));
        if !is_inside || !is_callers || !is_visible(&id, cwd) {
            continue;
        }
        if let Some(text) = &text
            && !filter.sessions_with_text.contains(&session)
            && !id.to_lowercase().contains(text)
        {
            let task: String = task.query_row([&id], |row| row.get(0))?;
            if !task.to_lowercase().contains(text) {
                continue;
            }
        }
        let (job, work): (Job, Option<Work>) = rest.query_row([position], |row| {
            Ok((read(row)?, json_column(row, "work")?))
        })?;
        let work = work.unwrap_or_default();
        let is_settled = job.status().is_settled();
        let ok = is_settled.then(|| work.is_ok(job.status()));
        if filter.ok.is_some() && filter.ok != ok {
            continue;
        }
        let tokens = is_settled.then_some(work.usage.total_tokens);
        if visit(
            Listed {
                position,
                job,
                ok,
                tokens,
            },
            &work,
        )
        .is_break()
        {
            break;
        }
    }
    Ok(())
}
