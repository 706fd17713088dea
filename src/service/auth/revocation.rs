//! Ending what a token has started, once it is revoked or limited.

use super::Credential;
use crate::actors::session::{Guard, Sessions};
use crate::actors::submission::Submission;
use crate::actors::supervisor::Handle;
use crate::base::error::{Code, Result};
use crate::domain::confinement::Driver;
use crate::domain::job::Job;
use crate::domain::policy::{Rights, Rules, Target};
use crate::host::confinement::Confinements;
use crate::service::Service;
use crate::store::Store;
use std::path::PathBuf;
use std::rc::Rc;

impl Service {
    /// The first call also finds the jobs of tokens that were revoked while rice was down.
    pub(super) fn end_credentials(&self, ended: Vec<Credential>) {
        let is_first = !self.tokens.is_reconciled.replace(true);
        if ended.is_empty() && !is_first {
            return;
        }
        for credential in &ended {
            credential.ended.cancel();
            self.clients.unsubscribe(&credential.caller.name);
        }
        for submission in self.parts.submissions.all() {
            let job = submission.job();
            let Some(token) = job.token.as_ref() else {
                continue;
            };
            let present = self.tokens.find(|caller| caller.token() == Some(token));
            let has_changed = |credential: &Credential| credential.caller.token() == Some(token);
            if present.is_none() || ended.iter().any(has_changed) {
                let review = Review {
                    submission,
                    rights: present.map(|credential| credential.caller.rights.clone()),
                    sessions: self.parts.sessions.clone(),
                    store: self.parts.store.clone(),
                    home: self.parts.home.dsh.clone(),
                };
                actix::spawn(review.run());
            }
        }
    }
}

/// One unfinished job, against what is left of its token.
struct Review {
    submission: Rc<Handle<Submission>>,
    /// Nothing if the token is gone.
    rights: Option<Rights>,
    sessions: Rc<Sessions>,
    store: Rc<Store>,
    home: PathBuf,
}

impl Review {
    async fn run(self) {
        let job = self.submission.job();
        let Err(reason) = self.uphold(&job).await else {
            return;
        };
        let outcome = match self.cancel(&job).await {
            Ok(()) => "ok",
            Err(error) => error.code.into(),
        };
        let target = format!("{} {}", job.session, job.id);
        let columns = ["rice", "job_cancel", &target, outcome, &reason.error];
        self.store.audit_in_detail(columns);
    }

    /// Lets the job go on, under the token's new limits, if the token could still send it.
    async fn uphold(&self, job: &Job) -> Result<()> {
        let revoked = || Code::Forbidden.error("its token was revoked");
        let rights = self.rights.as_ref().ok_or_else(revoked)?;
        if rights.is_full() {
            return Ok(());
        }
        let target = Target {
            cwd: job.cwd.clone(),
            originals: Vec::new(),
            ..self.sessions.open(&job.session).await?.target().await
        };
        Rules::control_in(&self.home, rights, &target)?;
        let mut writable = job.plan.iter().flat_map(|plan| &plan.writable);
        if !writable.all(|folder| rights.reaches(folder)) {
            let why = "its token could no longer grant its writable folders";
            return Err(Code::Forbidden.error(why));
        }
        let driver = Driver::holding(rights);
        let confinements = Confinements::at(&self.home);
        let narrowed = confinements.amend(&job.session, |old| old.driven_by(&driver, rights));
        narrowed.await
    }

    async fn cancel(&self, job: &Job) -> Result<()> {
        match self.submission.cancel().await {
            // It shares its turn, which stops only as a whole.
            Err(error) if error.code == Code::Conflict => {
                let session = self.sessions.open(&job.session).await?;
                session.cancel(Guard(Rights::FULL)).await?;
                Ok(())
            }
            outcome => outcome,
        }
    }
}
