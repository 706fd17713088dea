//! `rice diff`, `rice apply` and `rice undo`.

use super::table::counted;
use super::{show, show_json};
use crate::base::text;
use crate::domain::changes::State;
use crate::local::Link;
use crate::tools::changes::{File, JobApply, JobDiff, JobUndo, Moved};
use anyhow::Result;
use std::io::{ErrorKind, IsTerminal, Write};

#[derive(clap::Args)]
pub struct DiffOptions {
    #[arg(value_name = "REQUEST_ID")]
    id: String,
    /// Only this file or folder, relative to the top of the checkout
    path: Option<String>,
    /// List the files, with lines added and removed
    #[arg(long)]
    stat: bool,
}

#[derive(clap::Args)]
pub struct ApplyOptions {
    #[command(flatten)]
    job: UndoOptions,
    /// Make this new branch, with one commit, and leave the folder alone
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
}

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 done, 1 a conflict or another failure, with nothing written."
)]
pub struct UndoOptions {
    #[arg(value_name = "REQUEST_ID")]
    id: String,
    /// Print the tool's reply
    #[arg(long)]
    json: bool,
}

pub async fn diff(link: &Link, options: DiffOptions) -> Result<()> {
    let mut ask = JobDiff {
        request_id: options.id,
        path: options.path,
        offset: None,
    };
    loop {
        let page = link.tool(&ask).await?;
        ask.offset = page.next_offset;
        let wants_more = if options.stat {
            for file in page.files.iter().flatten() {
                show(&describe(file));
            }
            page.patch.is_empty()
        } else {
            print_patch(&page.patch_bytes()?)?
        };
        if !wants_more || ask.offset.is_none() {
            return Ok(());
        }
    }
}

fn describe(file: &File) -> String {
    let lines = file.added.zip(file.removed);
    let lines = lines.map_or("binary".into(), |(added, removed)| {
        format!("+{added} -{removed}")
    });
    let from = file.from.as_ref().map(|from| format!("{from} -> "));
    let path = format!("{}{}", from.unwrap_or_default(), file.path).replace('\n', "\\n");
    format!("{:<8} {lines:>13}  {path}", file.change)
}

/// A terminal gets nothing that it would act on. Anything else gets the exact bytes, which `git apply` needs.
/// Returns whether anyone still reads.
fn print_patch(bytes: &[u8]) -> Result<bool> {
    let mut stdout = std::io::stdout().lock();
    let written = match stdout.is_terminal() {
        true => stdout.write_all(text::printable(&String::from_utf8_lossy(bytes)).as_bytes()),
        false => stdout.write_all(bytes),
    };
    match written.and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}

pub async fn apply(link: &Link, options: ApplyOptions) -> Result<()> {
    let ask = JobApply {
        request_id: options.job.id,
        branch: options.branch,
    };
    report(
        &link.tool(&ask).await?,
        ask.branch.as_deref(),
        options.job.json,
    );
    Ok(())
}

pub async fn undo(link: &Link, options: UndoOptions) -> Result<()> {
    let ask = JobUndo {
        request_id: options.id,
    };
    report(&link.tool(&ask).await?, None, options.json);
    Ok(())
}

fn report(moved: &Moved, branch: Option<&str>, json: bool) {
    if json {
        return show_json(&text::json(moved));
    }
    let diff = &moved.diff;
    let files = counted(diff.files.unwrap_or(0), "file");
    match (branch, diff.state) {
        (Some(branch), _) => say!("Committed the changes to {files} on the new branch {branch}."),
        (None, Some(State::Undone)) => say!("Undid the changes to {files}."),
        (None, _) => say!("Applied the changes to {files}."),
    }
    if !diff.uncaptured.is_empty() {
        say!("Not included: {}", diff.uncaptured.join(", "));
    }
}
