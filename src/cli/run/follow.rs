//! Follows one job to its end: says what it is doing, and has its approvals and questions answered.

use super::server::Server;
use super::terminal::Terminal;
use super::{ask, report};
use crate::base::Id;
use crate::base::error::{Code, Result};
use crate::cli::note;
use crate::cli::progress::Progress;
use crate::domain::config::Detail;
use crate::domain::job::Phase;
use crate::tools::jobs::ReadResult;
use crate::tools::pending::Asked;
use crate::tools::poll::jobs::Polled;
use crate::tools::poll::{Poll, Until};
use crate::tools::result::JobResult;
use std::collections::HashSet;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

/// Activity wakes no poll, so it is looked at this often. A look costs dsh nothing.
const LOOK_EVERY: Duration = Duration::from_millis(300);
/// CI services end a step that prints nothing for some minutes.
const REPEAT_EVERY: Duration = Duration::from_secs(60);

pub struct Job<'a> {
    pub server: &'a Server<'a>,
    pub id: &'a str,
}

/// One line that is redrawn on a terminal, and a line for each change elsewhere.
struct Display {
    began: Instant,
    line: Option<Progress>,
    said: String,
    said_at: Instant,
    /// How many runs of the check have been told of.
    checks: u32,
}

impl Display {
    fn new() -> Self {
        Self {
            began: Instant::now(),
            line: None,
            said: String::new(),
            said_at: Instant::now(),
            checks: 0,
        }
    }

    fn show(&mut self, job: &JobResult) {
        // The last failure is not handed back, and comes with the result.
        if let Some(verify) = &job.verify
            && job.phase == Some(Phase::Working)
            && !verify.has_passed()
            && verify.attempts > self.checks
        {
            self.checks = verify.attempts;
            self.clear();
            report::print_check(verify);
        }
        let doing = doing(job);
        if std::io::stderr().is_terminal() {
            let spent = job.activity.as_ref().map_or(String::new(), |activity| {
                format!(", {} steps, {} tokens", activity.steps, activity.tokens)
            });
            let line = self
                .line
                .get_or_insert_with(|| Progress::resume(&doing, self.began.elapsed()));
            line.say(&format!("{doing}{spent}"));
        } else if doing != self.said || self.said_at.elapsed() > REPEAT_EVERY {
            note!("[{}s] {doing}", self.began.elapsed().as_secs());
            self.said = doing;
            self.said_at = Instant::now();
        }
    }

    /// Makes room for other lines.
    fn clear(&mut self) {
        self.line = None;
    }
}

fn doing(job: &JobResult) -> String {
    let phase = job.phase.map_or(job.status.name(), Into::into);
    match &job.activity {
        Some(activity) if activity.doing != phase => format!("{phase}: {}", activity.doing),
        _ => phase.to_owned(),
    }
}

impl Job<'_> {
    fn reading(&self) -> ReadResult {
        ReadResult {
            request_id: Some(self.id.to_owned()),
            detail: Some(Detail::Summary),
            ..ReadResult::default()
        }
    }

    pub async fn result(&self) -> Result<JobResult> {
        self.server.call(&self.reading()).await
    }

    /// Every message of the job, for when the end that a result carries is too little.
    pub async fn whole_text(&self) -> Result<String> {
        let mut text = String::new();
        let mut offset = Some(0);
        while offset.is_some() {
            let reading = ReadResult {
                detail: Some(Detail::Full),
                offset,
                ..self.reading()
            };
            let page: JobResult = self.server.call(&reading).await?;
            text += page.assistant_text.as_deref().unwrap_or_default();
            offset = page.next_offset;
        }
        Ok(text)
    }

    /// Returns when the job has settled or is parked.
    pub async fn follow(&self) -> Result<()> {
        let terminal = Terminal::open();
        let mut display = Display::new();
        let mut announced = HashSet::<Id>::new();
        loop {
            let job = self.result().await?;
            if job.pending != Some(true) {
                return Ok(());
            }
            let is_new =
                |asked: &&Asked| ask::id_of(asked).is_some_and(|id| announced.insert(id.clone()));
            if let Some(asked) = job.waits_on.iter().find(is_new) {
                display.clear();
                let session = job.session_id.as_deref().unwrap_or_default();
                self.attend(asked, session, terminal.as_ref()).await?;
                continue;
            }
            display.show(&job);
            self.pause(&job).await?;
        }
    }

    async fn pause(&self, job: &JobResult) -> Result<()> {
        // A poll would return at once.
        if job.waits_on.iter().next().is_some() {
            tokio::time::sleep(LOOK_EVERY).await;
            return Ok(());
        }
        let poll = Poll {
            request_ids: Some(vec![self.id.to_owned()]),
            until: Some(Until::Change),
            wait_ms: Some(LOOK_EVERY.as_millis() as u64),
            ..Poll::default()
        };
        self.server
            .call::<Polled<serde::de::IgnoredAny>>(&poll)
            .await?;
        Ok(())
    }

    /// An approval or a question with nothing cut, or `None` once it no longer waits.
    async fn pending(&self, asked: &Asked) -> Result<Option<Asked>> {
        let reading = ReadResult {
            pending_id: ask::id_of(asked).map(ToString::to_string),
            ..self.reading()
        };
        match self.server.call(&reading).await {
            Err(error) if error.code == Code::NotFound => Ok(None),
            read => read.map(Some),
        }
    }

    async fn attend(
        &self,
        asked: &Asked,
        session: &str,
        terminal: Option<&Terminal>,
    ) -> Result<()> {
        let Some(asked) = self.pending(asked).await? else {
            return Ok(());
        };
        ask::announce(&asked);
        if asked.answerable != Some(true) {
            note("it waits for an answer in dsh's own UI");
            return Ok(());
        }
        let Some(terminal) = terminal else {
            ask::point_elsewhere(&asked, session);
            return Ok(());
        };
        let ended = async {
            while self.pending(&asked).await?.is_some() {
                tokio::time::sleep(LOOK_EVERY).await;
            }
            Result::<()>::Ok(())
        };
        let reply = tokio::select! {
            reply = ask::put(terminal, &asked, session) => reply,
            ended = ended => {
                note("\nit timed out, or was answered elsewhere");
                return ended;
            }
        };
        match reply {
            Some(reply) => reply.send(self.server).await?,
            None => note("\nleft unanswered"),
        }
        Ok(())
    }
}
