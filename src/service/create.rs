//! Creating and forking sessions. dsh needs several calls for either, so each is recorded as
//! unfinished first, and the session takes no job until a call with the same `requestId` has seen
//! it through.

use super::submit::{fingerprint, request_id, taken};
use super::{Call, JobView, SessionView, Task};
use crate::actors::session::{Lease, Setup};
use crate::base::error::{Code, Error, Result};
use crate::base::home::expand_tilde;
use crate::base::{Id, new_id, paths, text};
use crate::domain::event::Model;
use crate::domain::policy::{Action, Sandbox, Target};
use crate::store::sessions::Creation;
use serde::Serialize;
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use tokio::sync::{Mutex, OwnedMutexGuard};

#[derive(Debug, Serialize)]
pub struct NewSession {
    pub cwd: String,
    pub model: Model,
    pub preset: String,
    pub title: Option<String>,
    pub permission: Option<String>,
    pub task: Option<Task>,
}

pub struct Created {
    pub session: SessionView,
    pub request: Id,
    pub job: Option<JobView>,
}

/// The creations under way, by `requestId`. Retries of one take turns.
#[derive(Default)]
pub struct Creations(RefCell<HashMap<Id, Weak<Mutex<()>>>>);

impl Creations {
    fn has(&self, request: &str) -> bool {
        let under_way = self.0.borrow();
        under_way.get(request).and_then(Weak::upgrade).is_some()
    }

    async fn take_turn(&self, request: &Id) -> OwnedMutexGuard<()> {
        let turn = {
            let mut under_way = self.0.borrow_mut();
            under_way.retain(|_, turn| turn.upgrade().is_some());
            let turn = under_way.get(request).and_then(Weak::upgrade);
            let turn = turn.unwrap_or_default();
            under_way.insert(request.clone(), Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }
}

pub(super) async fn existing_folder(given: &str) -> Result<PathBuf> {
    let example = match cfg!(windows) {
        true => r"C:\Users\me\project",
        false => "/home/me/project",
    };
    let invalid = |fault: &str| {
        let hint = format!(
            "Give an existing absolute folder on the machine that runs dsh, such as {example}."
        );
        Code::InvalidArgument
            .error(format!("cwd {} {fault}", text::quote(given)))
            .hint(hint)
    };
    let path = expand_tilde(given);
    if !path.is_absolute() {
        let system = std::env::consts::OS;
        return Err(invalid(&format!("is not an absolute path on {system}")));
    }
    let real = paths::real(path).await;
    let real = real.map_err(|error| invalid(&format!("cannot be opened: {error}")))?;
    let found = tokio::fs::metadata(&real).await;
    if !found.is_ok_and(|found| found.is_dir()) || real.to_str().is_none() {
        return Err(invalid("is not a folder with a Unicode name"));
    }
    Ok(real)
}

fn cut_short(error: Error, request: &str) -> Error {
    let id = text::quote(request);
    let advice = format!("Repeat the call with requestId {id} to finish it.");
    let hints: Vec<_> = error.hint.iter().cloned().chain([advice]).collect();
    error.hint(hints.join(" "))
}

impl Call {
    /// Whether a `requestId` belongs to the making of a session.
    pub(super) fn is_creation(&self, request: &str) -> Result<bool> {
        let is_under_way = self.service.creations.has(request);
        Ok(is_under_way || self.parts().store.creation_by(request)?.is_some())
    }

    /// The record of an earlier try with this id and content.
    fn earlier_creation(&self, request: &Id, content: &str) -> Result<Option<Creation>> {
        match self.parts().store.creation_by(request)? {
            Some(earlier) if earlier.fingerprint == content => Ok(Some(earlier)),
            None if self.parts().submissions.job(request)?.is_none() => Ok(None),
            _ => Err(taken(request)),
        }
    }

    /// The session of this caller's earlier try, if that was seen through. What was accepted stays
    /// accepted, whatever has changed since.
    fn finished_before(&self, request: &Id, content: &str) -> Option<Id> {
        let earlier = self.earlier_creation(request, content).ok()??;
        (earlier.ready && earlier.creator == self.caller.key()).then_some(earlier.session)
    }

    /// Checks everything, then creates the session and submits its first job.
    pub async fn create(&self, wanted: NewSession, request: Option<&str>) -> Result<Created> {
        let parts = self.parts();
        let request = request_id(request);
        self.acts_on(&request);
        let content = fingerprint(&wanted);
        let _turn = self.service.creations.take_turn(&request).await;
        let first_job = parts.submissions.job(&request)?;
        if let Some(session) = self.finished_before(&request, &content)
            && first_job.is_some() == wanted.task.is_some()
        {
            self.acts_on(&session);
            let job = match first_job {
                Some(job) => Some(self.repeat(job).await?),
                None => None,
            };
            let session = self.session(&session).await?;
            return Ok(Created {
                session,
                request,
                job,
            });
        }

        let cwd = existing_folder(&wanted.cwd).await?;
        self.acts_on(&cwd.to_string_lossy());
        let session: Id = format!("session-{}", new_id()).into();
        let setup = self.check_new_session(&session, &cwd, &wanted).await?;
        let earlier = self.earlier_creation(&request, &content)?;
        let mut images = Vec::new();
        if let Some(task) = &wanted.task
            && first_job.is_none()
        {
            self.check_room(None)?;
            let stored = self.store_images(&task.attachments, &cwd, &wanted.model);
            images = stored.await?;
        }

        let is_retry = earlier.is_some();
        let creation = earlier.unwrap_or_else(|| self.creation(session, &request, content));
        let id = &creation.session;
        self.acts_on(id);
        if !is_retry {
            parts.store.save_creation(&creation).await?;
        }
        let made = async {
            if !creation.ready {
                let session = parts.sessions.make(id, &cwd, &wanted.preset, true).await?;
                self.finish(&creation, &session, setup).await?;
            }
            let job = match wanted.task {
                Some(task) => Some(
                    self.submit_as(id, request.clone(), task, Some(images))
                        .await?,
                ),
                None => None,
            };
            Ok(Created {
                session: self.session(id).await?,
                request: request.clone(),
                job,
            })
        };
        made.await.map_err(|error| cut_short(error, &request))
    }

    /// Whether dsh can make this session, and the caller may.
    pub(super) async fn check_new_session(
        &self,
        id: &Id,
        cwd: &Path,
        wanted: &NewSession,
    ) -> Result<Setup> {
        let host = &self.parts().host;
        host.check_model(&wanted.model).await?;
        host.check_preset(&wanted.preset).await?;
        let permission = match &wanted.permission {
            Some(permission) => permission.clone(),
            None => self.default_permission().await?,
        };
        let target = Target {
            id: id.clone(),
            cwd: cwd.to_owned(),
            originals: self.parts().store.originals_of(cwd),
            sandbox: host.check_permission(&permission).await?,
            preset: Some(wanted.preset.clone()),
        };
        self.decide(Action::Control(&target))?;
        self.check_confinable().await?;
        self.service.publish_boundaries()?;
        self.decide(Action::Run(&wanted.model))?;
        Ok(Setup {
            model: wanted.model.clone(),
            permission: Some(permission),
            title: wanted.title.clone(),
        })
    }

    /// A fork has its parent's history, model and present permission, and none of its queue.
    pub async fn fork(
        &self,
        source: &str,
        at_seq: Option<u64>,
        request: Option<&str>,
    ) -> Result<Id> {
        let parts = self.parts();
        let request = request_id(request);
        let source = source.trim();
        self.acts_on(source);
        let content = fingerprint(&("fork", source, at_seq));
        let _turn = self.service.creations.take_turn(&request).await;
        if let Some(fork) = self.finished_before(&request, &content) {
            self.acts_on(&fork);
            return Ok(fork);
        }
        let source = self.controlled(source).await?;
        if source.header().is_in_copy() {
            let error = Code::Conflict.error("a session that works in a copy cannot be forked");
            return Err(error.hint("Send it a follow-up, or start another with job_run."));
        }
        let model = self.model_of(&source).await?;
        self.decide(Action::Run(&model))?;
        let creation = match self.earlier_creation(&request, &content)? {
            Some(earlier) => earlier,
            None => {
                let key = format!("{request} {content}");
                let fork = parts.host.fork_session(&source.id, at_seq, &key).await?;
                let creation = self.creation(fork, &request, content);
                let saved = parts.store.save_creation(&creation).await;
                saved.map_err(|error| cut_short(error, &request))?;
                creation
            }
        };
        self.acts_on(&creation.session);
        if !creation.ready {
            let setup = Setup {
                model,
                permission: source.fold().traits.permission.clone(),
                title: None,
            };
            let finished = async {
                let fork = parts.sessions.open(&creation.session).await?;
                self.finish(&creation, &fork, setup).await
            };
            finished.await.map_err(|error| cut_short(error, &request))?;
        }
        Ok(creation.session)
    }

    fn creation(&self, session: Id, request: &Id, fingerprint: String) -> Creation {
        Creation {
            session,
            request: request.clone(),
            fingerprint,
            creator: self.caller.key(),
            depth: self.caller.child_depth(),
            ready: false,
        }
    }

    /// dsh's default, or the strongest preset within the caller's ceiling if the default is above it.
    async fn default_permission(&self) -> Result<String> {
        let permissions = self.permissions().await?;
        let rights = self.rights();
        let is_within = |name: &&String| {
            rights.is_full()
                || permissions
                    .sandbox(name)
                    .is_some_and(|mode| mode <= rights.ceiling)
        };
        match permissions.default_preset.as_ref().filter(is_within) {
            Some(default) => Ok(default.clone()),
            None => self.strongest_permission(rights.ceiling).await,
        }
    }

    /// The strongest preset that is within both `most` and the caller's ceiling.
    pub(super) async fn strongest_permission(&self, most: Sandbox) -> Result<String> {
        let permissions = self.permissions().await?;
        let most = most.min(self.rights().ceiling);
        let within = permissions
            .names()
            .filter(|name| permissions.sandbox(name).is_some_and(|mode| mode <= most));
        let strongest = within.max_by_key(|name| permissions.sandbox(name));
        let none = || Code::Forbidden.error("dsh has no permission preset within your rights");
        Ok(strongest.ok_or_else(none)?.to_owned())
    }

    /// Sets up a new session, makes that durable, and opens the session to jobs. Safe to repeat.
    async fn finish(&self, creation: &Creation, session: &Lease, setup: Setup) -> Result<()> {
        session.set_up(setup).await?;
        self.confine(session).await?;
        let ready = Creation {
            ready: true,
            ..creation.clone()
        };
        self.parts().store.save_creation(&ready).await
    }
}
