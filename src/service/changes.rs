//! A job's changes to its folder: reading them, applying them, and taking them out again.

use super::Call;
use crate::base::error::{Code, Result};
use crate::base::text;
use crate::domain::changes::{Changes, Reach, State};
use crate::domain::job::Job;
use crate::domain::policy::{Action, Sandbox, Target};
use crate::workspace::Diff;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

/// The subject of a branch's commit is the start of the job's task.
const SUBJECT_CHARS: usize = 72;

impl Call {
    /// Has `read` take what it wants of the diff below `path`. A job that has called no tool has none.
    /// `afresh` looks at a running job's files again.
    pub async fn diff<T: Send + 'static>(
        &self,
        id: &str,
        path: &str,
        afresh: bool,
        read: impl FnOnce(Diff) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let job = self.job(None, Some(id)).await?.job();
        let Some(changes) = changes_of(&job)? else {
            return Ok(None);
        };
        let path = inside(&changes.root, path)?;
        let folders = &self.parts().folders;
        folders
            .diff(&job.id, changes, path, afresh, read)
            .await
            .map(Some)
    }

    /// After a conflict nothing is written, and the answer has `conflicts`.
    pub async fn apply(&self, id: &str) -> Result<Changes> {
        let job = self.job_to_write(id).await?;
        let Some(changes) = changes_of(&job)? else {
            return Ok(nothing(State::Applied));
        };
        let moved = self.parts().folders.apply(&job.id, changes).await?;
        self.keep(&job, moved).await
    }

    pub async fn undo(&self, id: &str) -> Result<Changes> {
        let job = self.job_to_write(id).await?;
        let Some(changes) = changes_of(&job)? else {
            return Ok(nothing(State::Undone));
        };
        let moved = self.parts().folders.undo(&job.id, changes).await?;
        self.keep(&job, moved).await
    }

    pub async fn branch(&self, id: &str, name: String) -> Result<Changes> {
        let job = self.job_to_write(id).await?;
        let Some(changes) = changes_of(&job)?.filter(|changes| changes.files > 0) else {
            return Err(Code::InvalidArgument
                .error("the job changed no file, so there is nothing to commit"));
        };
        // The branch is written in the repository, which may lie above the job's folder or elsewhere.
        self.check_write(&job, &changes.root)?;
        let reach = Reach {
            roots: self.rights().folders().map(<[PathBuf]>::to_vec),
            hidden: Vec::new(),
        };
        let first_line = job
            .state
            .preview
            .trim()
            .lines()
            .next()
            .unwrap_or("A job's changes");
        let subject = text::printable(text::head(first_line, SUBJECT_CHARS));
        let message = format!("{subject}\n\nRice-Job: {}\n", text::printable(&job.id));
        let folders = &self.parts().folders;
        let moved = folders
            .branch(&job.id, changes, name, message, reach)
            .await?;
        self.keep(&job, moved).await
    }

    async fn job_to_write(&self, id: &str) -> Result<Rc<Job>> {
        let job = self.job(None, Some(id)).await?.job();
        self.acts_on(&job.id);
        // A job that an isolated job has delegated writes in that one's copy.
        let changes = job.state.changes.as_ref();
        self.check_write(&job, changes.map_or(&job.cwd, |changes| &changes.cwd))?;
        if !job.status().is_settled() {
            let error = Code::Conflict.error("the job has not ended");
            return Err(
                error.hint("Wait for it with session_poll, or stop it with session_cancel.")
            );
        }
        Ok(job)
    }

    /// It takes the rights that a session which writes there would take.
    fn check_write(&self, job: &Job, folder: &Path) -> Result<()> {
        self.decide(Action::Control(&Target {
            id: job.session.clone(),
            cwd: folder.to_owned(),
            sandbox: Some(Sandbox::WorkspaceWrite),
            preset: None,
            originals: self.parts().store.originals_of(folder),
        }))
    }

    async fn keep(&self, job: &Job, changes: Changes) -> Result<Changes> {
        self.parts()
            .submissions
            .set_changes(&job.id, changes.clone())
            .await?;
        Ok(changes)
    }
}

fn changes_of(job: &Job) -> Result<Option<&Changes>> {
    let changes = job.state.changes.as_ref();
    match changes.and_then(|changes| changes.unavailable.as_ref()) {
        Some(reason) => Err(Code::NotFound.error(format!("this job has no diff: {reason}"))),
        None => Ok(changes),
    }
}

fn nothing(state: State) -> Changes {
    Changes {
        state,
        ..Changes::default()
    }
}

/// A path relative to the checkout, from one that is so already or is as in `filesChanged`.
fn inside(root: &Path, given: &str) -> Result<Vec<u8>> {
    let path = Path::new(given);
    let parts = path.strip_prefix(root).unwrap_or(path).components();
    let path: PathBuf = parts.filter(|part| *part != Component::CurDir).collect();
    let is_plain = path
        .components()
        .all(|part| matches!(part, Component::Normal(_)));
    if !is_plain || given.contains('\0') {
        let error = Code::InvalidArgument.error(format!(
            "{} is not in the job's checkout",
            text::quote(given)
        ));
        return Err(error.hint("Give a path as job_diff lists it."));
    }
    Ok(path.into_os_string().into_encoded_bytes())
}
