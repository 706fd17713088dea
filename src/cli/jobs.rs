//! `rice jobs` and `rice usage`.

use super::offline::Offline;
use super::{complain, show_json, table, values};
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::{now_ms, text};
use crate::domain::fold::work::Status;
use crate::local::Link;
use crate::store::search::{Grouping, Totals};
use crate::tools::requests::{MOST, RequestList, RequestRow, Requests};
use std::path::PathBuf;

const TASK_CHARS: usize = 60;

#[derive(clap::Args)]
struct Filters {
    /// Only jobs with this status, such as running or errored
    #[arg(long, value_parser = values::status)]
    status: Option<Status>,
    /// Only jobs that ended ok
    #[arg(long)]
    ok: bool,
    /// Only jobs that ended and are not ok
    #[arg(long, conflicts_with = "ok")]
    failed: bool,
    /// Only this caller's jobs
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Only this session's jobs
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only jobs in this folder or below
    #[arg(long, value_name = "DIR", value_parser = values::path)]
    cwd: Option<PathBuf>,
    /// Only jobs sent since then: so long ago (2h, 7d), or a date or time in UTC (2027-01-31)
    #[arg(long, value_name = "WHEN", value_parser = values::time)]
    since: Option<i64>,
    /// Only jobs sent before then
    #[arg(long, value_name = "WHEN", value_parser = values::time)]
    until: Option<i64>,
    /// Only jobs whose task or id has this text, in any case
    #[arg(long)]
    text: Option<String>,
    /// Print the reply of request_list
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Jobs {
    #[command(flatten)]
    filters: Filters,
    /// How many to list
    #[arg(long, short = 'n', default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

#[derive(clap::Args)]
pub struct Usage {
    /// What each line adds up. Days are in UTC
    #[arg(long, default_value = "model")]
    by: Grouping,
    #[command(flatten)]
    filters: Filters,
}

impl Filters {
    fn list(&self) -> std::io::Result<RequestList> {
        let cwd = self.cwd.as_ref().map(std::path::absolute).transpose()?;
        Ok(RequestList {
            session_id: self.session.clone(),
            status: self.status,
            ok: (self.ok || self.failed).then_some(self.ok),
            caller: self.caller.clone(),
            cwd: cwd.map(|cwd| cwd.display().to_string()),
            since: self.since,
            until: self.until.map(|until| until.max(1)),
            text: self.text.clone(),
            ..RequestList::default()
        })
    }
}

/// Reads pages until there are `limit` rows or no more, and joins them.
async fn fetch(link: &Link, home: &Home, mut list: RequestList, limit: usize) -> Result<Requests> {
    let offline = match link.connected().await {
        Ok(_) => None,
        Err(failure) => Some(Offline::after(failure, home)?),
    };
    if offline.is_some() {
        complain("rice is not running, so unfinished jobs are as they were last recorded");
    }
    let mut requests = Vec::new();
    let mut groups = Vec::new();
    loop {
        list.limit = Some(MOST.min(limit - requests.len()));
        let mut page = match &offline {
            Some(store) => store.list(&list).await?,
            None => link.tool(&list).await?,
        };
        requests.extend(page.requests.iter_mut().flat_map(std::mem::take));
        groups.extend(page.groups.iter_mut().flat_map(std::mem::take));
        list.cursor = page.more.next_cursor.clone();
        if list.cursor.is_none() || requests.len() >= limit {
            return Ok(Requests {
                requests: page.requests.and(Some(requests)),
                groups: page.groups.and(Some(groups)),
                ..page
            });
        }
    }
}

pub async fn jobs(link: &Link, home: &Home, options: Jobs) -> anyhow::Result<()> {
    let found = fetch(link, home, options.filters.list()?, options.limit as usize).await?;
    if options.filters.json {
        show_json(&text::json(&found));
        return Ok(());
    }
    let row = |job: RequestRow| {
        let status = match (job.status, job.ok) {
            (Status::Completed, Some(false)) => "not ok",
            (status, _) => status.name(),
        };
        [
            job.request_id.to_string(),
            status.to_owned(),
            format!("{} ago", table::span(now_ms() - job.created_at)),
            job.duration_ms.map_or("-".into(), table::span),
            job.tokens.map_or("-".into(), |tokens| tokens.to_string()),
            job.caller.to_string(),
            text::head(&job.task, TASK_CHARS).to_owned(),
        ]
    };
    let head = ["ID", "STATUS", "SENT", "TOOK", "TOKENS", "CALLER", "TASK"];
    table::print(head, found.requests.into_iter().flatten().map(row));
    if found.more.next_cursor.is_some() {
        super::note("There are older ones. Raise --limit to see them.");
    }
    Ok(())
}

pub async fn usage(link: &Link, home: &Home, options: Usage) -> anyhow::Result<()> {
    let list = RequestList {
        totals_by: Some(options.by),
        ..options.filters.list()?
    };
    let found = fetch(link, home, list, usize::MAX).await?;
    if options.filters.json {
        show_json(&text::json(&found));
        return Ok(());
    }
    let row = |key: String, Totals { jobs, ok, usage }| {
        [
            key,
            jobs.to_string(),
            ok.to_string(),
            usage.input_tokens.to_string(),
            usage.output_tokens.to_string(),
            usage.cache_read_tokens.to_string(),
            usage.cache_write_tokens.to_string(),
            usage.total_tokens.to_string(),
        ]
    };
    let groups = found.groups.into_iter().flatten();
    let rows = groups.map(|group| row(group.key, group.totals));
    let all = found.totals.map(|totals| row("all".into(), totals));
    let head = [
        "",
        "JOBS",
        "OK",
        "INPUT",
        "OUTPUT",
        "CACHE READ",
        "CACHE WRITE",
        "TOKENS",
    ];
    table::print(head, rows.chain(all));
    Ok(())
}
