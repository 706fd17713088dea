//! Reading sessions and dsh's catalogues. Nothing here wakes a session.

use super::{Call, Service, SessionState, SessionView};
use crate::base::error::Result;
use crate::base::{Id, paths};
use crate::domain::fold::work::Status;
use crate::domain::job::Job;
use crate::domain::policy::Action;
use crate::host::catalog::{HostTool, Models, Permissions, Presets, Workspace};
use crate::host::index::Row;
use std::cell::Ref;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

impl Service {
    pub(super) async fn rows(&self) -> Result<Ref<'_, HashMap<Id, Row>>> {
        let list = async || self.parts.sessions.list().await;
        self.parts.index.rows(list).await
    }
}

impl Call {
    pub(super) fn may_read(&self, folder: &Path) -> bool {
        self.decide(Action::Read(folder)).is_ok()
    }

    pub(super) fn check_read(&self, what: &str, folder: &Path) -> Result<()> {
        let verdict = self.decide(Action::Read(folder));
        if verdict.is_err() {
            self.acts_on(what);
        }
        verdict
    }

    pub async fn session(&self, id: &str) -> Result<SessionView> {
        let session = self.parts().sessions.open(id.trim()).await?;
        if !self.caller.reads_everything() {
            self.check_read(id, Box::pin(session.target()).await.folder())?;
        }
        Ok(SessionView(session))
    }

    /// Shows `visit` the sessions that the caller may read and `wanted` accepts, newest first.
    pub async fn sessions<T>(
        &self,
        wanted: impl Fn(&Row) -> bool,
        visit: impl FnOnce(&[&Row]) -> T,
    ) -> Result<T> {
        let reads_everything = self.caller.reads_everything();
        let mut real = HashMap::new();
        if !reads_everything {
            let folders = {
                let rows = self.service.rows().await?;
                rows.values()
                    .map(|row| row.header.folder().clone())
                    .collect()
            };
            real = paths::all_real(folders).await?;
        }
        let may_read = |row: &Row| {
            reads_everything
                || real
                    .get(row.header.folder())
                    .is_some_and(|cwd| self.may_read(cwd))
        };
        let rows = self.service.rows().await?;
        let shown = rows.values().filter(|row| wanted(row) && may_read(row));
        let mut shown: Vec<&Row> = shown.collect();
        shown
            .sort_unstable_by_key(|row| std::cmp::Reverse((row.header.created_at, &row.header.id)));
        Ok(visit(&shown))
    }

    pub fn is_archived(&self, session: &str) -> bool {
        self.parts().index.is_archived(session)
    }

    /// A session is running until its jobs' results can be read, so that whoever sees it idle
    /// finds them.
    pub fn state_of(&self, session: &SessionView) -> SessionState {
        let parts = self.parts();
        let has_jobs = || parts.submissions.count_in(session.id(), Status::is_active) > 0;
        match parts.approvals.of_session(session.id()).first() {
            Some(first) if first.approval.is_question() => SessionState::WaitingQuestion,
            Some(_) => SessionState::WaitingApproval,
            None if session.fold().is_busy() || has_jobs() => SessionState::Running,
            None if session.is_live() => SessionState::Idle,
            None => SessionState::Inactive,
        }
    }

    pub fn parked(&self, session: &SessionView) -> Vec<Rc<Job>> {
        let unfinished = self.parts().submissions.unfinished(session.id());
        let jobs = unfinished.iter().map(|submission| submission.job());
        jobs.filter(|job| job.status() == Status::Parked).collect()
    }

    /// The workspaces that the caller may read.
    pub async fn workspaces<T>(&self, visit: impl FnOnce(&[&Workspace]) -> T) -> Result<T> {
        let all = self.parts().host.workspaces().await?;
        let shown = all.iter().filter(|each| self.may_read(&each.path));
        Ok(visit(&shown.collect::<Vec<_>>()))
    }

    pub async fn models(&self) -> Result<Rc<Models>> {
        self.parts().host.models().await
    }

    pub async fn presets(&self) -> Result<Rc<Presets>> {
        self.parts().host.presets().await
    }

    pub async fn permissions(&self) -> Result<Rc<Permissions>> {
        self.parts().host.permissions().await
    }

    pub async fn host_tools(&self) -> Result<Rc<Vec<HostTool>>> {
        self.parts().host.tools().await
    }
}
