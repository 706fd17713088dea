//! Reading and following all that a job has said and run.

use super::wait::Permit;
use super::{Call, JobView};
use crate::actors::session::Lease;
use crate::base::error::{Code, Result};
use crate::domain::fold::transcript::{Chunk, Line, LineKind, Transcript};
use crate::host::log::{LogPage, OutputPlace, PAGE_EVENTS};
use std::collections::VecDeque;
use std::time::Duration;

/// How often a follower asks for output. dsh collects it at about this rate.
const FOLLOW_PAUSE: Duration = Duration::from_millis(150);

/// Reads one job's log, in batches.
pub struct JobLog<'a> {
    call: &'a Call,
    job: JobView,
    session: Lease,
    transcript: Transcript,
    /// A follower's leave to wait.
    following: Option<Permit<'a>>,
    place: Option<OutputPlace>,
    /// Output that is ahead of the events that have been read.
    chunks: VecDeque<Chunk>,
    is_at_end: bool,
    is_done: bool,
}

impl Call {
    /// A job's log so far, or if it `follows`, until the job has settled or is parked.
    pub async fn job_log(&self, id: &str, follows: bool) -> Result<JobLog<'_>> {
        let view = self.job(None, Some(id)).await?;
        let job = view.job();
        let session = self.parts().sessions.open(&job.session).await?;
        let before = session.log().before(&job.id);
        Ok(JobLog {
            call: self,
            job: view,
            session,
            transcript: Transcript::new(before, job.id.clone()),
            following: follows
                .then(|| self.permit_wait(vec![job.session.clone()]))
                .transpose()?,
            place: None,
            chunks: VecDeque::new(),
            is_at_end: false,
            is_done: false,
        })
    }
}

impl JobLog<'_> {
    /// The next lines, or `None` at the end. It ends early if the caller leaves.
    pub async fn next(&mut self) -> Result<Option<Vec<Line>>> {
        while !self.is_done && !self.call.cancel.is_cancelled() {
            if self.call.parts().closing.is_cancelled() {
                return Err(Code::HostUnavailable.error("rice is stopping"));
            }
            if self.is_at_end {
                self.call
                    .while_waiting(tokio::time::sleep(FOLLOW_PAUSE))
                    .await?;
            }
            let lines = self.read().await?;
            if !lines.is_empty() {
                return Ok(Some(lines));
            }
        }
        Ok(None)
    }

    async fn read(&mut self) -> Result<Vec<Line>> {
        // Looked at first: whatever is logged before the job settles must still be read.
        let is_active = self.job.job().status().is_active();
        let mut lines = Vec::new();
        // The shim collects output only from its first read on.
        if is_active && self.place.is_none() {
            self.read_output(&mut lines).await?;
        }
        let cursor = self.transcript.cursor();
        let mut events = Vec::new();
        let has_news = self.session.fold().cursor > cursor;
        if has_news || !self.is_at_end {
            let host = &self.call.parts().host;
            let page: LogPage = host.read(&self.session.id, cursor, PAGE_EVENTS).await?;
            self.is_at_end =
                page.events.is_empty() || cursor + page.events.len() as u64 >= page.total;
            events = page.events;
        }
        // After the events, so that it has all the output that came before them.
        if self.place.is_some() {
            self.read_output(&mut lines).await?;
        }
        for event in &events {
            self.take_output(&mut lines);
            lines.extend(self.transcript.apply(event));
        }
        self.take_output(&mut lines);
        let may_go_on = self.following.is_some() && is_active;
        self.is_done =
            (self.is_at_end && !may_go_on) || (!is_active && self.transcript.is_complete());
        Ok(lines)
    }

    async fn read_output(&mut self, lines: &mut Vec<Line>) -> Result<()> {
        let host = &self.call.parts().host;
        let Some(output) = host.output(&self.session.id, self.place.as_ref()).await? else {
            return Ok(());
        };
        if output.lossy {
            lines.push(Line {
                subagent: None,
                kind: LineKind::Note,
                text: "some output came too fast, and is left out".into(),
            });
        }
        self.place = Some(output.place);
        self.chunks.extend(output.chunks);
        Ok(())
    }

    /// Shows the output that came before the next event.
    fn take_output(&mut self, lines: &mut Vec<Line>) {
        let cursor = self.transcript.cursor();
        while let Some(chunk) = self.chunks.pop_front_if(|chunk| chunk.seq <= cursor) {
            lines.extend(self.transcript.output(chunk));
        }
    }
}
