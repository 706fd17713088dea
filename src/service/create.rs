//! Creating and forking sessions. dsh needs several calls for either, so each is recorded as unfinished first, and
//! the session takes no job until a call with the same `requestId` has seen it through.

use super::submit::{fingerprint, request_id, taken};
use super::{Call, Task, Ticket};
use crate::actors::lane::Lane;
use crate::actors::session::Session;
use crate::actors::supervisor::Seat;
use crate::base::error::{Code, Error, Result};
use crate::base::home::expand_tilde;
use crate::base::{Id, new_id, text};
use crate::domain::event::Model;
use crate::domain::policy::{Action, Target};
use crate::server::app::App;
use crate::store::sessions::Creation;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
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
    pub session: Rc<Seat<Session>>,
    pub request: Id,
    pub job: Option<Ticket>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Made {
    session_id: Id,
}

/// The creations under way, by `requestId`. Retries of one take turns.
#[derive(Default)]
pub struct Creations(RefCell<HashMap<Id, Weak<Mutex<()>>>>);

impl Creations {
    pub(super) fn has(&self, app: &App, request: &str) -> Result<bool> {
        let under_way = self
            .0
            .borrow()
            .get(request)
            .is_some_and(|turn| turn.strong_count() > 0);
        Ok(under_way || app.store.creation_by(request)?.is_some())
    }

    /// Waits for its turn at `request`, and gives the record of an earlier try.
    async fn begin(
        &self,
        app: &App,
        request: &Id,
        content: &str,
    ) -> Result<(OwnedMutexGuard<()>, Option<Creation>)> {
        let turn = self
            .0
            .borrow()
            .get(request)
            .and_then(Weak::upgrade)
            .unwrap_or_default();
        self.0
            .borrow_mut()
            .retain(|_, turn| turn.strong_count() > 0);
        self.0
            .borrow_mut()
            .insert(request.clone(), Arc::downgrade(&turn));
        let turn = turn.lock_owned().await;
        match app.store.creation_by(request)? {
            Some(earlier) if earlier.fingerprint == content => Ok((turn, Some(earlier))),
            None if app.job(request)?.is_none() => Ok((turn, None)),
            _ => Err(taken(request)),
        }
    }
}

fn existing_folder(given: &str) -> Result<PathBuf> {
    let example = if cfg!(windows) {
        r"C:\Users\me\project"
    } else {
        "/home/me/project"
    };
    let invalid = |fault: &str| {
        let hint = format!(
            "Give an existing absolute folder on the machine that runs dsh, such as {example}."
        );
        Code::InvalidArgument
            .error(format!("cwd {} {fault}", text::quote(given)))
            .hint(hint)
    };
    let path = expand_tilde(given.trim());
    if !path.is_absolute() {
        return Err(invalid(&format!(
            "is not an absolute path on {}",
            std::env::consts::OS
        )));
    }
    let real = dunce::canonicalize(path)
        .map_err(|error| invalid(&format!("cannot be opened: {error}")))?;
    if real.is_dir() && real.to_str().is_some() {
        Ok(real)
    } else {
        Err(invalid("is not a folder with a Unicode name"))
    }
}

fn cut_short(error: Error, request: &str) -> Error {
    let advice = format!(
        "Repeat the call with requestId {} to finish it.",
        text::quote(request)
    );
    let hint = error
        .hint
        .iter()
        .cloned()
        .chain([advice])
        .collect::<Vec<_>>()
        .join(" ");
    error.hint(hint)
}

impl Call {
    /// Checks everything, then creates the session and submits its first job.
    pub async fn create(&self, wanted: NewSession, request: Option<&str>) -> Result<Created> {
        let (app, request) = (&self.app, request_id(request));
        self.acts_on(&request);
        let cwd = existing_folder(&wanted.cwd)?;
        self.acts_on(&cwd.to_string_lossy());
        app.catalog.check_model(&app.host, &wanted.model).await?;
        app.catalog.check_preset(&app.host, &wanted.preset).await?;
        let permission = match &wanted.permission {
            Some(permission) => permission.clone(),
            None => self.default_permission().await?,
        };
        let sandbox = app.catalog.check_permission(&app.host, &permission).await?;
        let session: Id = format!("session-{}", new_id()).into();
        let target = Target {
            id: session.clone(),
            cwd: cwd.clone(),
            sandbox,
            preset: Some(wanted.preset.clone()),
        };
        self.decide(Action::Control(&target))?;
        self.decide(Action::Run(&wanted.model))?;

        let content = fingerprint(&wanted);
        let (_turn, earlier) = app.creations.begin(app, &request, &content).await?;
        let mut images = Vec::new();
        if let Some(task) = &wanted.task
            && app.job(&request)?.is_none()
        {
            self.check_room(None)?;
            images = self
                .store_images(&task.attachments, &cwd, &wanted.model)
                .await?;
        }

        let is_retry = earlier.is_some();
        let creation = earlier.unwrap_or_else(|| self.creation(session, &request, content));
        self.acts_on(&creation.session);
        if !is_retry {
            app.store.save_creation(&creation).await?;
        }
        let made = async {
            if !creation.ready {
                let session = self
                    .make(&creation.session, &cwd, &wanted.preset, is_retry)
                    .await?;
                self.finish(
                    &creation,
                    &session,
                    &wanted.model,
                    Some(&permission),
                    wanted.title.as_deref(),
                )
                .await?;
            }
            let job = match wanted.task {
                Some(task) => Some(
                    self.submit_as(&creation.session, request.clone(), task, Some(images))
                        .await?,
                ),
                None => None,
            };
            Ok(Created {
                session: self.session(&creation.session).await?,
                request: request.clone(),
                job,
            })
        };
        made.await.map_err(|error| cut_short(error, &request))
    }

    /// A fork has its parent's history, model and present permission, and none of its queue.
    pub async fn fork(
        &self,
        source: &str,
        at_seq: Option<u64>,
        request: Option<&str>,
    ) -> Result<Id> {
        let (app, request) = (&self.app, request_id(request));
        let source = self.controlled(source).await?;
        let model = self.model_of(&source).await?;
        self.decide(Action::Run(&model))?;
        let content = fingerprint(&("fork", &source.id, at_seq));
        let (_turn, earlier) = app.creations.begin(app, &request, &content).await?;
        let creation = match earlier {
            Some(earlier) => earlier,
            None => {
                let wanted =
                    crate::tools::reply::lean(json!({"sessionId": source.id, "atSeq": at_seq}));
                let Made { session_id } = app.host.request("session/fork", wanted).await?;
                let creation = self.creation(session_id, &request, content);
                app.store.save_creation(&creation).await?;
                creation
            }
        };
        self.acts_on(&creation.session);
        if !creation.ready {
            let permission = source.fold().traits.permission.clone();
            let finished = async {
                let fork = Session::open(app, &creation.session).await?;
                self.finish(&creation, &fork, &model, permission.as_deref(), None)
                    .await
            };
            finished.await.map_err(|error| cut_short(error, &request))?;
        }
        Ok(creation.session)
    }

    fn creation(&self, session: Id, request: &Id, fingerprint: String) -> Creation {
        let (creator, depth) = (self.caller.name.clone(), self.caller.child_depth());
        Creation {
            session,
            request: request.clone(),
            fingerprint,
            creator,
            depth,
            ready: false,
        }
    }

    /// dsh's default, or the strongest preset within the caller's ceiling if the default is above it.
    async fn default_permission(&self) -> Result<String> {
        let permissions = self.permissions().await?;
        let is_within = |name: &&str| {
            self.rights().is_full()
                || permissions
                    .sandbox(name)
                    .is_some_and(|mode| mode <= self.rights().ceiling)
        };
        let strongest = || {
            permissions
                .names()
                .filter(is_within)
                .max_by_key(|name| permissions.sandbox(name))
        };
        let chosen = permissions
            .default_preset
            .as_deref()
            .filter(is_within)
            .or_else(strongest);
        chosen
            .map(str::to_owned)
            .ok_or_else(|| Code::Forbidden.error("dsh has no permission preset within your rights"))
    }

    async fn make(
        &self,
        id: &Id,
        cwd: &Path,
        preset: &str,
        may_exist: bool,
    ) -> Result<Rc<Seat<Session>>> {
        let host = &self.app.host;
        if may_exist {
            match Session::open(&self.app, id).await {
                Err(error) if error.code == Code::NotFound => {}
                found => return found,
            }
        }
        // Only a session that is created in a workspace shows under it in dsh's sidebar.
        let workspace: Option<String> = host.call("workspace.ensure", json!({"path": cwd})).await?;
        let place = workspace.map_or_else(
            || json!({"cwd": cwd}),
            |workspace| json!({"workspaceId": workspace}),
        );
        let wanted =
            crate::tools::reply::merge(place, json!({"sessionId": id, "agentPreset": preset}));
        let Made { session_id } = host.request("session/create", wanted).await?;
        self.app.catalog.forget("workspaces");
        if session_id != *id {
            return Err(
                Code::HostError.error(format!("dsh created {session_id} when asked for {id}"))
            );
        }
        Session::open(&self.app, id).await
    }

    /// Sets up a new session, makes that durable, and opens the session to jobs. Safe to repeat.
    async fn finish(
        &self,
        creation: &Creation,
        session: &Rc<Seat<Session>>,
        model: &Model,
        permission: Option<&str>,
        title: Option<&str>,
    ) -> Result<()> {
        let lane = Lane::acquire(&self.app, session).await?;
        let inherited: Vec<_> = session.fold().prompts().cloned().collect();
        lane.remove(&inherited).await?;
        lane.select_model(model).await?;
        if let Some(permission) =
            permission.filter(|name| session.fold().traits.permission.as_deref() != Some(name))
        {
            lane.set_permission(permission).await?;
        }
        // A title in which dsh finds nothing to show counts as none.
        if let Some(title) = title
            && let Err(error) = lane.rename(title).await
            && error.code != Code::InvalidArgument
        {
            return Err(error);
        }
        lane.flush().await?;
        self.decide(Action::Control(&session.target()))?;
        self.app
            .store
            .save_creation(&Creation {
                ready: true,
                ..creation.clone()
            })
            .await
    }
}
