//! What a tool is given of a session or a job that its caller may read. Neither can change it.

use crate::actors::session::Lease;
use crate::actors::submission::Submission;
use crate::actors::supervisor::Handle;
use crate::base::Id;
use crate::base::error::Error;
use crate::domain::fold::Fold;
use crate::domain::job::{Job, Stage};
use crate::host::Header;
use crate::host::index::Row;
use serde::{Deserialize, Serialize};
use std::cell::Ref;
use std::rc::Rc;

#[derive(Clone)]
pub struct SessionView(pub(super) Lease);

impl SessionView {
    pub fn id(&self) -> &Id {
        &self.0.id
    }

    pub fn fold(&self) -> Ref<'_, Fold> {
        self.0.fold()
    }

    pub fn header(&self) -> Ref<'_, Header> {
        self.0.header()
    }

    pub fn is_live(&self) -> bool {
        self.0.is_live()
    }

    pub fn row(&self) -> Row {
        self.0.row()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum SessionState {
    WaitingQuestion,
    WaitingApproval,
    Running,
    Idle,
    /// On disk only.
    Inactive,
}

/// A job as it moves on.
#[derive(Clone)]
pub struct JobView(pub(super) Source);

#[derive(Clone)]
pub(super) enum Source {
    /// With its session, if that has yet to say where the job is.
    Actor(Rc<Handle<Submission>>, Option<Lease>),
    Record(Rc<Job>),
}

impl JobView {
    pub fn job(&self) -> Rc<Job> {
        match &self.0 {
            Source::Actor(submission, _) => submission.job(),
            Source::Record(job) => job.clone(),
        }
    }

    /// Why its status cannot be known, if its session's log cannot be read.
    pub fn failure(&self) -> Option<Error> {
        match &self.0 {
            Source::Actor(job, Some(session)) if job.job().state.stage == Stage::Recovering => {
                session.failure()
            }
            _ => None,
        }
    }
}
