//! Accepting a job that has a plan. Everything is judged here, before anything is made.

use super::create::existing_folder;
use super::jobs::unknown_request;
use super::submit::{fingerprint, request_id, taken};
use super::{Call, JobView, NewSession, Task};
use crate::actors::session::Lease;
use crate::base::error::{Code, Error, Result};
use crate::base::{Id, json, limits, new_id, text};
use crate::domain::event::Model;
use crate::domain::job::{self, Limits, OutputSchema, Plan, Spec};
use crate::domain::policy::{Action, Sandbox, Target};
use serde::Serialize;
use serde_with::skip_serializing_none;
use std::path::PathBuf;

const DEFAULT_PRESET: &str = "standard";
const DEFAULT_RETRIES: u32 = 2;

/// What a caller asks for. Its JSON is the job's fingerprint, so a new member must be left out
/// when it is absent.
#[skip_serializing_none]
#[derive(Default, Serialize)]
pub struct Wanted {
    pub cwd: Option<String>,
    pub session: Option<String>,
    pub model: Option<String>,
    pub preset: Option<String>,
    pub permission: Option<String>,
    pub isolate: Option<bool>,
    pub apply: Option<bool>,
    pub verify: Option<String>,
    pub output_schema: Option<String>,
    pub retries: Option<u32>,
    pub limits: Limits,
    pub after: Vec<String>,
    pub allow: Vec<String>,
    pub writable: Vec<String>,
    pub approval_timeout_ms: Option<u64>,
}

/// Where a job runs.
struct Place {
    session: Id,
    model: Model,
    writes: bool,
    /// With the members that follow from the place.
    plan: Plan,
}

fn invalid(fault: &str, hint: &str) -> Error {
    Code::InvalidArgument.error(fault).hint(hint)
}

impl Call {
    pub async fn run(&self, request: Option<&str>, task: Task, wanted: Wanted) -> Result<JobView> {
        let id = request_id(request);
        self.acts_on(&id);
        let fingerprint = fingerprint(&("run", &task.text, &task.attachments, &wanted));
        let earlier = || match self.parts().submissions.job(&id)? {
            Some(job) if job.fingerprint == fingerprint => Ok(Some(job)),
            None if !self.is_creation(&id)? => Ok(None),
            _ => Err(taken(&id)),
        };
        if let Some(job) = earlier()? {
            return self.repeat(job).await;
        }

        let place = match wanted.session.as_deref() {
            Some(session) => self.follow_up(session.trim(), &wanted).await?,
            None => self.new_place(&wanted).await?,
        };
        self.acts_on(&place.session);
        let plan = self.plan(&id, place.plan, &wanted).await?;
        let images = self.store_images(&task.attachments, &plan.folder, &place.model);
        let images = images.await?;

        // Nothing is awaited from this last look until the id is taken.
        if let Some(job) = earlier()? {
            return self.repeat(job).await;
        }
        let original = self.parts().store.originals_of(&plan.folder).pop();
        let spec = Spec {
            session: place.session,
            cwd: original.unwrap_or(plan.folder.clone()),
            images,
            writes: place.writes && !plan.isolate,
            plan: Some(plan),
            ..self.spec(id.clone(), fingerprint.clone(), wanted.limits)
        };
        self.accept(spec, task.text).await
    }

    async fn new_place(&self, wanted: &Wanted) -> Result<Place> {
        let folder = match (&wanted.cwd, self.caller.lineage().first()) {
            (Some(cwd), _) => existing_folder(cwd).await?,
            (None, Some(own)) => self.parts().sessions.open(own).await?.target().await.cwd,
            (None, None) => {
                let hint = "Give the absolute folder to work in, or a sessionId to follow up in.";
                return Err(invalid("cwd is required", hint));
            }
        };
        self.acts_on(&folder.to_string_lossy());
        let permission = match &wanted.permission {
            Some(permission) => permission.trim().to_owned(),
            None => self.strongest_permission(Sandbox::WorkspaceWrite).await?,
        };
        let preset = wanted.preset.as_deref().map_or(DEFAULT_PRESET, str::trim);
        let new = NewSession {
            cwd: String::new(),
            model: self.model_named(wanted.model.as_deref()).await?,
            preset: preset.to_owned(),
            title: None,
            permission: Some(permission.clone()),
            task: None,
        };
        let session: Id = format!("session-{}", new_id()).into();
        self.check_new_session(&session, &folder, &new).await?;
        let sandbox = self.parts().host.check_permission(&permission).await?;
        let writes = sandbox != Some(Sandbox::ReadOnly);
        let plan = Plan {
            folder,
            isolate: wanted.isolate.unwrap_or(writes),
            apply: true,
            new_session: Some(job::NewSession {
                model: new.model.clone(),
                preset: new.preset,
                permission,
            }),
            ..Plan::default()
        };
        let model = new.model;
        Ok(Place {
            session,
            model,
            writes,
            plan,
        })
    }

    async fn follow_up(&self, id: &str, wanted: &Wanted) -> Result<Place> {
        let of_session = [
            &wanted.cwd,
            &wanted.model,
            &wanted.preset,
            &wanted.permission,
        ];
        if of_session.iter().any(|given| given.is_some()) {
            let fault = "a follow-up keeps its session's cwd, model, preset and permission";
            return Err(invalid(fault, "Leave them out, or leave out sessionId."));
        }
        let place = match self.controlled(id).await {
            Ok(session) => Place {
                model: self.check_runnable(&session).await?,
                writes: session.target().await.sandbox != Some(Sandbox::ReadOnly),
                plan: self.plan_of_session(&session).await?,
                session: session.id.clone(),
            },
            Err(error) if error.code == Code::NotFound => {
                self.unmade_place(id).await?.ok_or(error)?
            }
            Err(error) => return Err(error),
        };
        if wanted
            .isolate
            .is_some_and(|isolate| isolate != place.plan.isolate)
        {
            let fault = match place.plan.isolate {
                true => "this session works in a copy",
                false => "this session works in its folder itself",
            };
            return Err(invalid(
                fault,
                "Leave out isolate, or give a cwd for a new session.",
            ));
        }
        Ok(place)
    }

    /// The place of a session whose first job has not made it yet.
    async fn unmade_place(&self, id: &str) -> Result<Option<Place>> {
        let jobs = self.parts().submissions.unfinished(id);
        let plan = jobs.first().and_then(|first| first.job().plan.clone());
        let Some((plan, new)) = plan.and_then(|plan| Some((plan.clone(), plan.new_session?)))
        else {
            return Ok(None);
        };
        let same = Wanted {
            cwd: Some(plan.folder.to_string_lossy().into_owned()),
            model: Some(format!("{}/{}", new.model.provider, new.model.model)),
            preset: Some(new.preset),
            permission: Some(new.permission),
            isolate: Some(plan.isolate),
            ..Wanted::default()
        };
        let mut place = self.new_place(&same).await?;
        place.session = id.into();
        place.plan.apply = plan.apply;
        Ok(Some(place))
    }

    /// What a further job of a session has from the jobs before it.
    pub(super) async fn plan_of_session(&self, session: &Lease) -> Result<Plan> {
        let parts = self.parts();
        let target = session.target().await;
        let confinement = self.service.confinements().get(&session.id)?;
        let copy = confinement.and_then(|confinement| confinement.copy);
        let latest = match parts.store.latest_job(&session.id)? {
            Some((id, _)) => parts.submissions.job(&id)?,
            None => None,
        };
        let earlier = latest.as_ref().and_then(|job| job.plan.as_ref());
        Ok(Plan {
            folder: match &copy {
                Some(copy) => copy.original_of(&session.header().cwd),
                None => target.cwd,
            },
            isolate: copy.is_some(),
            apply: earlier.is_none_or(|plan| plan.apply),
            retries: DEFAULT_RETRIES,
            driver: self.caller.driver(),
            ..Plan::default()
        })
    }

    /// Adds to `plan` what does not follow from the place.
    async fn plan(&self, id: &Id, plan: Plan, wanted: &Wanted) -> Result<Plan> {
        if wanted.apply == Some(false) && !plan.isolate {
            let fault = "apply: false holds the changes in a copy, and this job has none";
            return Err(invalid(fault, "Leave it out, or give isolate: true."));
        }
        if matches!(wanted.approval_timeout_ms, Some(1..1000)) {
            let fault = "approvalTimeoutMs must be 0, or 1000 to 600000";
            return Err(Code::InvalidArgument.error(fault));
        }
        if !wanted.allow.is_empty() {
            let owner = self.caller.key();
            self.decide(Action::Allow {
                owner: Some(&owner),
            })?;
        }
        let verify = wanted.verify.as_deref().map(str::trim);
        Ok(Plan {
            driver: self.caller.driver(),
            apply: wanted.apply.unwrap_or(plan.apply),
            verify: verify.filter(|command| !command.is_empty()).map(Into::into),
            output_schema: wanted
                .output_schema
                .as_deref()
                .map(read_schema)
                .transpose()?,
            retries: wanted.retries.unwrap_or(DEFAULT_RETRIES),
            after: self.predecessors(id, &wanted.after)?,
            allow: wanted.allow.iter().map(|line| line.trim().into()).collect(),
            writable: self.writable(&wanted.writable).await?,
            approval_timeout_ms: wanted.approval_timeout_ms,
            ..plan
        })
    }

    /// Each must exist already, so the only cycles are through the job itself or the work that
    /// sends it.
    fn predecessors(&self, own: &Id, given: &[String]) -> Result<Vec<Id>> {
        let mut after = Vec::new();
        for id in given.iter().map(|id| id.trim()) {
            let cycle = || {
                let fault = format!("after {} is a cycle", text::quote(id));
                invalid(
                    &fault,
                    "A job cannot wait for itself, or for the job that sends it.",
                )
            };
            if id == &**own {
                return Err(cycle());
            }
            let job = self.parts().submissions.job(id)?;
            let job = job.ok_or_else(|| unknown_request(id))?;
            self.check_read(id, &job.cwd)?;
            if self.caller.lineage().contains(&job.session) && !job.status().is_settled() {
                return Err(cycle());
            }
            if !after.contains(&job.id) {
                after.push(job.id.clone());
            }
        }
        Ok(after)
    }

    /// A caller grants only the folders in which it could start a session that writes.
    async fn writable(&self, given: &[String]) -> Result<Vec<PathBuf>> {
        let mut folders = Vec::new();
        for folder in given {
            let folder = existing_folder(folder).await.map_err(|error| Error {
                error: error.error.replacen("cwd", "writable", 1),
                ..error
            })?;
            self.acts_on(&folder.to_string_lossy());
            self.decide(Action::Control(&Target {
                id: Id::default(),
                cwd: folder.clone(),
                originals: self.parts().store.originals_of(&folder),
                sandbox: Some(Sandbox::WorkspaceWrite),
                preset: None,
            }))?;
            folders.push(folder);
        }
        Ok(folders)
    }

    /// `provider/model`, or a model's id alone where that is unique.
    async fn model_named(&self, given: Option<&str>) -> Result<Model> {
        let models = self.models().await?;
        let config = self.config();
        let name = given.unwrap_or(&config.default_model).trim();
        if name.is_empty() {
            return Ok(models.default.clone());
        }
        let mut offered = Vec::new();
        for provider in &models.groups {
            offered.extend(provider.models.iter().map(|model| Model {
                provider: provider.id.clone(),
                model: model.id.clone(),
                reasoning_effort: None,
            }));
        }
        let full_name = |model: &Model| format!("{}/{}", model.provider, model.model);
        if let Some(model) = offered.iter().find(|model| full_name(model) == name) {
            return Ok(model.clone());
        }
        let by_id: Vec<_> = offered.iter().filter(|model| model.model == name).collect();
        match by_id[..] {
            [model] => Ok(model.clone()),
            [] => Err(Error::unknown("model", name, offered.iter().map(full_name))),
            _ => Err(Error {
                error: format!("several providers have the model {}", text::quote(name)),
                ..Error::unknown("model", name, by_id.into_iter().map(full_name))
            }),
        }
    }
}

/// The schema as compact JSON, if it is valid.
fn read_schema(given: &str) -> Result<String> {
    if given.len() > limits::SCHEMA_BYTES {
        let limit = limits::SCHEMA_BYTES >> 10;
        return Err(Code::TooLarge.error(format!("outputSchema is over the limit of {limit} KiB")));
    }
    let schema = json::parse(given.as_bytes(), "outputSchema is not JSON")?;
    OutputSchema::new(&schema)?;
    Ok(text::json(&schema))
}
