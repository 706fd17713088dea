//! The commands that change what a session is set to. Each is in dsh's log when it returns.

use super::queue::Kind;
use super::{Guard, Lease};
use crate::base::error::{Code, Result};
use crate::domain::event::Model;
use crate::host::sessions::{ApprovalPolicy, CommandRun};

/// What a new session or a fork is set to.
pub struct Setup {
    pub model: Model,
    pub permission: Option<String>,
    pub title: Option<String>,
}

impl Lease {
    /// Runs `work` in its turn, if `guard` lets it, and makes what it did durable.
    pub(super) async fn change<T, F>(&self, guard: Guard, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: AsyncFnOnce(&Lease) -> Result<T> + Send + 'static,
    {
        self.run(Kind::Plain, async move |session, _| {
            guard.pass(session).await?;
            let done = work(session).await?;
            session.flush().await?;
            Ok(done)
        })
        .await
    }

    /// Resolves when dsh's log and the fold show what has been done so far, and so do the session's
    /// jobs unless the store is failing.
    pub(super) async fn flush(&self) -> Result<()> {
        self.deps().host.flush(&self.id).await?;
        self.sync().await?;
        for job in self.deps().submissions.unfinished(&self.id) {
            let _ = job.saved().await;
        }
        Ok(())
    }

    /// Safe to repeat. It is not judged, since a new session has dsh's default permission until
    /// this has run.
    pub async fn set_up(&self, setup: Setup) -> Result<()> {
        self.run(Kind::Plain, async move |session, _| {
            let host = &session.deps().host;
            session.sync().await?;
            let inherited: Vec<_> = session.fold().prompts().cloned().collect();
            session.remove(&inherited).await?;
            host.select_model(&session.id, &setup.model).await?;
            if let Some(permission) = setup.permission
                && session.fold().traits.permission.as_ref() != Some(&permission)
            {
                host.set_permission(&session.id, &permission).await?;
            }
            // A title in which dsh finds nothing to show counts as none.
            if let Some(title) = setup.title
                && let Err(error) = host.rename(&session.id, &title).await
                && error.code != Code::InvalidArgument
            {
                return Err(error);
            }
            session.flush().await
        })
        .await
    }

    pub async fn select_model(&self, guard: Guard, model: Model) -> Result<()> {
        self.change(guard, async move |session| {
            session.deps().host.select_model(&session.id, &model).await
        })
        .await
    }

    pub async fn set_permission(&self, guard: Guard, preset: String) -> Result<()> {
        self.change(guard, async move |session| {
            let host = &session.deps().host;
            host.set_permission(&session.id, &preset).await
        })
        .await
    }

    pub async fn set_approval_policy(&self, guard: Guard, policy: ApprovalPolicy) -> Result<()> {
        self.change(guard, async move |session| {
            let host = &session.deps().host;
            host.set_approval_policy(&session.id, policy).await
        })
        .await
    }

    /// Returns the title as dsh took it.
    pub async fn rename(&self, guard: Guard, title: String) -> Result<String> {
        self.change(guard, async move |session| {
            session.deps().host.rename(&session.id, &title).await
        })
        .await
    }

    pub async fn set_archived(&self, guard: Guard, archived: bool, stop: bool) -> Result<()> {
        self.change(guard, async move |session| {
            if archived && !stop && session.fold().is_busy() {
                let error = Code::Conflict.error("session-active: the session is working");
                return Err(error.hint("Wait for it, or pass stopActivity: true to stop it."));
            }
            let host = &session.deps().host;
            host.set_archived(&session.id, archived, stop).await
        })
        .await
    }

    pub async fn run_slash_command(&self, guard: Guard, line: String) -> Result<CommandRun> {
        self.run(Kind::Slow, async move |session, interrupt| {
            guard.pass(session).await?;
            session.park_if_stalled().await?;
            let running = session.deps().host.run_slash_command(&session.id, &line);
            let Some(ran) = interrupt.run_until_cancelled(running).await else {
                let error = Code::Conflict.error("the command was stopped by session_cancel");
                return Err(error.hint("It may be partly done."));
            };
            session.flush().await?;
            ran
        })
        .await
    }
}
