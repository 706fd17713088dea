//! Changing a session that exists: cancelling, its queue, its traits, slash commands and archiving.

use super::views::Source;
use super::{Call, SessionView};
use crate::actors::session::Lease;
use crate::base::Id;
use crate::base::error::{Code, Error, Result};
use crate::domain::event::Model;
use crate::domain::fold::work::{Background, Status};
use crate::domain::job::Job;
use crate::domain::policy::{Action, Target};
use crate::host::sessions::{ApprovalPolicy, CommandRun, SlashCommand};

/// Slash commands whose effects stay within the session.
const CONFINED_COMMANDS: [&str; 3] = ["compact", "goal", "plan"];

pub struct Cancelled {
    pub session: Id,
    /// False if the job had settled first.
    pub is_cancelled: bool,
    /// It is not final if the store could not be written.
    pub status: Status,
    /// What it had running in the background.
    pub stopped: Vec<Background>,
}

pub struct SessionCancelled {
    pub session: SessionView,
    /// What became of its jobs is on disk.
    pub is_recorded: bool,
    pub stopped: Vec<Background>,
}

impl Call {
    /// A session that the caller may control.
    pub(super) async fn controlled(&self, id: &str) -> Result<Lease> {
        self.acts_on(id);
        let session = self.parts().sessions.open(id.trim()).await?;
        if !self.rights().is_full() {
            self.decide(Action::Control(&session.target().await))?;
        }
        if let Some(master) = session.header().master() {
            let error = Code::Conflict.error("this is a subagent's session");
            return Err(error.hint(format!("Act on its parent, {master}.")));
        }
        Ok(session)
    }

    pub async fn stop_session(&self, id: &str) -> Result<SessionCancelled> {
        let session = self.controlled(id).await?;
        let stopped = session.cancel(self.guard()).await?;
        self.parts().submissions.end_chores(&session.id).await?;
        let mut is_recorded = true;
        for job in self.parts().submissions.unfinished(&session.id) {
            is_recorded &= job.saved().await.is_ok();
        }
        Ok(SessionCancelled {
            session: SessionView(session),
            is_recorded,
            stopped,
        })
    }

    pub async fn cancel_job(&self, session: Option<&str>, request: &str) -> Result<Cancelled> {
        // An unfinished job is found without its log, which a cancel must not depend on.
        let is_in = |job: &Job| session.is_none_or(|session| *job.session == *session.trim());
        let view = match self.parts().submissions.get(request.trim()) {
            Some(submission) if is_in(&submission.job()) => {
                self.check_read(request, &submission.job().cwd)?;
                self.view_of(submission.job())
            }
            _ => self.job(session, Some(request)).await?,
        };
        let job = view.job();
        self.acts_on(&job.session);
        self.acts_on(&job.id);
        // Stopping what it sent gains a caller nothing, so that needs no look at the session.
        if job.owner() != self.caller.key() && !self.rights().is_full() {
            self.controlled(&job.session).await?;
        }
        let mut is_cancelled = job.status() == Status::Cancelled;
        let mut stopped = Vec::new();
        if job.status().is_settled() {
            if job
                .work
                .as_ref()
                .is_some_and(|work| work.still_running().next().is_some())
            {
                let session = self.parts().sessions.open(&job.session).await?;
                stopped = session.end_work(job.id.clone()).await?;
            }
        } else if let Source::Actor(submission, _) = &view.0 {
            let before = self.work_of(&job).unwrap_or_default();
            submission.cancel().await?;
            let _ = submission.saved().await;
            is_cancelled = submission.is_cancelled();
            let after = self.work_of(&submission.job()).unwrap_or_default();
            let is_new = |item: &&Background| item.killed && !before.background.contains(item);
            stopped.extend(after.background.iter().filter(is_new).cloned());
        } else {
            return Err(super::jobs::unknown_request(request));
        }
        Ok(Cancelled {
            session: job.session.clone(),
            is_cancelled,
            status: view.job().status(),
            stopped,
        })
    }

    /// Lists a job in the result of the job that the calling session works for.
    pub(super) fn note_delegation(&self, job: &Id) {
        if let Some(session) = self.caller.lineage().first() {
            self.parts().host.record_delegation(session, job);
        }
    }

    /// A session that the caller may control, and the id of an entry in its queue.
    async fn with_entry(&self, session: &str, id: Option<&str>) -> Result<(Lease, Option<String>)> {
        let session = self.controlled(session).await?;
        let id = id.map(|id| id.trim().to_owned());
        if let Some(id) = &id {
            self.acts_on(id);
        }
        Ok((session, id))
    }

    pub async fn edit_queued(&self, session: &str, id: &str, text: String) -> Result<()> {
        let (session, id) = self.with_entry(session, Some(id)).await?;
        let id = id.unwrap_or_default();
        self.confine(&session).await?;
        session.edit_queued(self.guard(), id, text).await
    }

    pub async fn steer_queued(&self, session: &str, id: &str) -> Result<()> {
        let (session, id) = self.with_entry(session, Some(id)).await?;
        let id = id.unwrap_or_default();
        self.confine(&session).await?;
        session.steer_queued(self.guard(), id).await
    }

    /// Drops one entry, or all. Jobs among them are cancelled. Returns the ids of what was dropped.
    pub async fn drop_queued(&self, session: &str, id: Option<&str>) -> Result<Vec<Id>> {
        let (session, id) = self.with_entry(session, id).await?;
        session.drop_queued(self.guard(), id).await
    }

    /// Sends one parked job again, or all, oldest first. One that dsh refuses stays parked.
    /// Returns their ids.
    pub async fn resume(&self, session: &str, id: Option<&str>) -> Result<Vec<Id>> {
        let (session, id) = self.with_entry(session, id).await?;
        self.check_runnable(&session).await?;
        let resumed = session.resume(self.guard(), id).await?;
        for id in &resumed {
            if let Some(job) = self.parts().submissions.get(id) {
                // A status that cannot be written yet is written later.
                let _ = job.saved().await;
                job.delivered().await?;
            }
        }
        Ok(resumed)
    }

    pub async fn select_model(&self, session: &str, model: &Model) -> Result<()> {
        let session = self.controlled(session).await?;
        self.parts().host.check_model(model).await?;
        self.acts_on(&format!("{}/{}", model.provider, model.model));
        self.decide(Action::Choose(model))?;
        session.select_model(self.guard(), model.clone()).await
    }

    pub async fn set_permission(&self, session: &str, preset: &str) -> Result<()> {
        let sandbox = self.parts().host.check_permission(preset).await?;
        let session = self.controlled(session).await?;
        self.acts_on(preset);
        let changed = Target {
            sandbox,
            ..session.target().await
        };
        self.decide(Action::Regrant(&changed))?;
        session.set_permission(self.guard(), preset.into()).await
    }

    pub async fn set_approval_policy(&self, session: &str, policy: ApprovalPolicy) -> Result<()> {
        let session = self.controlled(session).await?;
        self.acts_on(policy.into());
        self.decide(Action::Regrant(&session.target().await))?;
        session.set_approval_policy(self.guard(), policy).await
    }

    /// Returns the title as dsh took it.
    pub async fn rename(&self, session: &str, title: &str) -> Result<String> {
        let session = self.controlled(session).await?;
        session.rename(self.guard(), title.into()).await
    }

    pub async fn commands(&self, session: &str) -> Result<Vec<SlashCommand>> {
        let session = self.session(session).await?;
        self.parts().host.slash_commands(session.id()).await
    }

    /// Runs `/name args`, where `name` is one word.
    pub async fn run_command(&self, id: &str, name: &str, args: &str) -> Result<CommandRun> {
        let session = self.controlled(id).await?;
        let commands = self.commands(id).await?;
        let names = || commands.iter().map(|command| &command.name);
        if !names().any(|known| known == name) {
            return Err(Error::unknown("command", name, names()));
        }
        self.acts_on(&format!("/{name}"));
        match name {
            "permission" if args.is_empty() => {}
            "permission" => {
                self.set_permission(id, args).await?;
                return Ok(CommandRun::succeeded(format!("preset {args}")));
            }
            "feedback" => {
                let why = "/feedback speaks for the user and can upload the session's log";
                return Err(Code::Forbidden.error(why));
            }
            _ if CONFINED_COMMANDS.contains(&name) => {
                self.check_runnable(&session).await?;
            }
            _ => self.decide(Action::Unbounded(&format!("/{name}")))?,
        }
        let line = format!("/{name} {args}").trim_end().to_owned();
        session.run_slash_command(self.guard(), line).await
    }

    /// Returns whether the session was archived before, and how many are now.
    pub async fn set_archived(
        &self,
        id: &str,
        archived: bool,
        stop: bool,
    ) -> Result<(bool, usize)> {
        let session = self.controlled(id).await?;
        let was_archived = self.is_archived(&session.id);
        if stop {
            session.cancel(self.guard()).await?;
            self.parts().submissions.end_chores(&session.id).await?;
            for job in self.parts().submissions.unfinished(&session.id) {
                job.saved().await?;
            }
        }
        session.set_archived(self.guard(), archived, stop).await?;
        Ok((was_archived, self.parts().index.archived_count()))
    }
}
