//! Calls that put work into a session, take it out, and stop it.
//!
//! Sending and stopping have no deadline. Until dsh answers a prompt, nobody can tell whether the
//! job will run, and a stop has to hold however long dsh stalls.

use super::{Deadline, Host};
use crate::base::Id;
use crate::base::error::{Code, Result};
use crate::domain::event::Command;
use crate::domain::fold::stopping::Leftovers;
use crate::domain::job::Job;
use serde::de::IgnoredAny;
use serde_json::json;

impl Host {
    pub async fn prompt(&self, job: &Job, task: &str) -> Result<()> {
        let params = json!({
            "sessionId": job.session,
            "requestId": job.round_id(),
        "mode": if job.steer { "steer" } else { "queue" },
            "text": task,
            "images": if job.state.run.rounds.is_empty() { &job.images[..] } else { &[] },
        });
        self.insist("session.prompt", params).await
    }

    /// Keeps the message's images, which dsh's own edit would drop.
    pub async fn edit_queued(&self, session: &str, message: &str, text: &str) -> Result<()> {
        let params = json!({"sessionId": session, "itemId": message, "text": text});
        self.tell("queue.edit", params).await
    }

    pub async fn steer_queued(&self, session: &str, message: &str) -> Result<()> {
        self.update_queue(Deadline::Usual, session, message, "steer")
            .await
    }

    /// A message that a turn has taken meanwhile is left to run.
    pub async fn remove_queued(&self, session: &str, message: &str) -> Result<()> {
        let removed = self.update_queue(Deadline::None, session, message, "remove");
        match removed.await {
            Err(error) if error.code == Code::NotFound => Ok(()),
            outcome => outcome,
        }
    }

    async fn update_queue(
        &self,
        deadline: Deadline,
        session: &str,
        message: &str,
        kind: &str,
    ) -> Result<()> {
        let request = json!({"sessionId": session, "itemId": message, "action": {"kind": kind}});
        let args = json!({"request": request});
        let IgnoredAny = self.invoke(deadline, "session/updateQueue", args).await?;
        Ok(())
    }

    /// Stops `work`, and whatever turn and commands the session has. Gives the commands that were
    /// ended.
    pub async fn stop_session(&self, session: &str, work: &Leftovers) -> Result<Vec<Command>> {
        let params = json!({"sessionId": session, "work": work});
        self.send(Deadline::None, "work.stop", params).await
    }

    /// Stops `work` for a job, after which the other jobs go on. `work` was its alone when the log
    /// had `seen` events. If a turn has taken in a message since, another job may have a share in
    /// it, so nothing is stopped.
    pub async fn stop_job(
        &self,
        session: &str,
        job: &Id,
        work: &Leftovers,
        seen: u64,
    ) -> Result<()> {
        let params = json!({"sessionId": session, "requestId": job, "work": work, "seen": seen});
        self.insist("work.stop", params).await
    }

    /// Logs that a slow command no longer holds its job.
    pub fn record_overdue(&self, session: &str, command: &str) {
        let params = json!({"sessionId": session, "jobId": command});
        self.peer.notify("command.overdue", &params);
    }

    /// Logs that a session has handed a job on, so that the job which it works for lists it.
    pub fn record_delegation(&self, session: &str, job: &str) {
        let params = json!({"sessionId": session, "requestId": job});
        self.peer.notify("job.delegated", &params);
    }

    /// Takes a job out of the inbox, or cancels its turn, where rice cannot read the log.
    pub async fn cancel_unread(&self, job: &Job) -> Result<()> {
        let params = json!({"sessionId": job.session, "requestId": job.round_id()});
        self.insist("session.cancelJob", params).await
    }
}
