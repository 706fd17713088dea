//! `rice logs`.

use crate::base::error::Result;
use crate::base::{Id, text};
use crate::domain::fold::transcript::{Line, LineKind};
use crate::local::Link;
use crate::tools::logs::Wanted;
use std::io::{self, Write};

#[derive(clap::Args)]
pub struct Options {
    /// The job, by the requestId that it was given
    id: String,
    /// Go on until the job ends, with its commands' output as it comes
    #[arg(long, short)]
    follow: bool,
    /// Print one JSON object to a line: {kind, text, subagent?}
    #[arg(long)]
    json: bool,
}

/// Turns lines into text. Output comes in pieces, so it has to remember where the last one ended.
#[derive(Default)]
struct Page {
    is_in_line: bool,
    speaker: Option<Id>,
}

impl Page {
    fn add(&mut self, line: &Line) -> String {
        let mut added = String::new();
        if self.is_in_line && (line.kind != LineKind::Output || line.subagent != self.speaker) {
            added.push('\n');
        }
        if line.subagent != self.speaker {
            self.speaker = line.subagent.clone();
            added += &match &self.speaker {
                Some(session) => format!("-- subagent {session}\n"),
                None => "-- agent\n".to_owned(),
            };
        }
        added += match line.kind {
            LineKind::Said | LineKind::Output => "",
            LineKind::Command => "$ ",
            LineKind::Call => "> ",
            LineKind::Result => "< ",
            LineKind::Error => "! ",
            LineKind::Note => "-- ",
        };
        added += &line.text;
        if line.kind != LineKind::Output && !added.ends_with('\n') {
            added.push('\n');
        }
        if !added.is_empty() {
            self.is_in_line = !added.ends_with('\n');
        }
        // A progress bar's redraws become lines.
        text::printable(&added.replace("\r\n", "\n").replace('\r', "\n"))
    }
}

pub async fn run(link: &Link, Options { id, follow, json }: Options) -> Result<()> {
    link.open_log(&Wanted { id, follow }).await?;
    let mut page = Page::default();
    let mut out = io::stdout();
    while let Some(batch) = link.next_of_log().await? {
        let mut shown = String::new();
        for line in batch {
            shown += &match json {
                true => text::printable_json(&text::json(&line)) + "\n",
                false => page.add(&line),
            };
        }
        // A reader that has gone, such as `head`, ends the following.
        if out
            .write_all(shown.as_bytes())
            .and_then(|()| out.flush())
            .is_err()
        {
            return Ok(());
        }
    }
    if page.is_in_line {
        super::show("");
    }
    Ok(())
}
