//! The settings in force, and what it takes to apply them live: the listener, the tokens and the
//! native tools.

pub mod files;

use super::Service;
use crate::actors::changes::Change;
use crate::base::error::{Code, Error, Result};
use crate::domain::config::{self, Config};
use crate::domain::policy::Action;
use crate::domain::settings_file::{Origin, Sources};
use crate::host::shim::NativeTool;
use files::Files;
use futures_util::future::LocalBoxFuture;
use serde_json::{Map, Value};
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use tokio::sync::Mutex;

/// The parts above the service that follow the settings.
pub trait Interfaces {
    /// Listens where `config` says. If that fails, the old listener stays.
    fn listen<'a>(&'a self, config: &'a Config) -> LocalBoxFuture<'a, Result<()>>;
    /// The URL of MCP, while it is served.
    fn endpoint(&self) -> Option<String>;
    fn native_tools(&self, config: &Config) -> Vec<NativeTool>;
}

#[derive(Default)]
pub(super) struct Settings {
    config: RefCell<Rc<Config>>,
    /// As they read, before a restriction in doubt closed anything.
    read: RefCell<Config>,
    files: RefCell<Files>,
    sources: RefCell<Sources>,
    is_loaded: Cell<bool>,
    /// Why no job may start.
    refusal: RefCell<Option<Error>>,
    /// A `config` from dsh that waits its turn. Only the newest is applied, so a burst of saves never
    /// steps back.
    arrived: RefCell<Option<Map<String, Value>>>,
    problems: RefCell<Vec<Error>>,
    listener_problem: RefCell<Option<Error>>,
    native_tools: Cell<usize>,
    interfaces: OnceCell<Box<dyn Interfaces>>,
    changing: Mutex<()>,
}

impl Settings {
    pub(super) fn connect(&self, interfaces: Box<dyn Interfaces>) {
        self.interfaces.get_or_init(|| interfaces);
    }

    fn interfaces(&self) -> &dyn Interfaces {
        &**self
            .interfaces
            .get()
            .expect("the server connects them first")
    }

    pub(super) fn config(&self) -> Rc<Config> {
        self.config.borrow().clone()
    }

    /// What is wrong with the settings as written.
    pub(super) fn problems(&self) -> Vec<String> {
        let problems = self.problems.borrow();
        problems.iter().map(Error::to_string).collect()
    }

    /// Refuses what a restriction would have judged, while that is written but not in force.
    pub(super) fn admit(&self, action: &Action) -> Result<()> {
        match (action, &*self.refusal.borrow()) {
            (Action::Run(_) | Action::Choose(_), Some(refusal)) => Err(refusal.clone()),
            _ => Ok(()),
        }
    }

    /// Takes in the files as they are now. Returns whether they have changed.
    fn read_files(&self, files: Files) -> bool {
        if files == *self.files.borrow() {
            return false;
        }
        let mut sources = self.sources.borrow_mut();
        let (had_entry, values) = (sources.has_entry(), sources.values());
        sources.files = files.written();
        // dsh may never tell of this edit, so its last word must not come back into force.
        if sources.is_broken() {
            sources.given = values;
        } else if had_entry && !sources.has_entry() {
            sources.given.clear();
        }
        self.files.replace(files);
        true
    }

    pub(super) fn listener_problem(&self) -> Option<String> {
        Some(self.listener_problem.borrow().as_ref()?.to_string())
    }

    pub(super) fn endpoint(&self) -> Option<String> {
        self.interfaces().endpoint()
    }

    /// How many tools dsh's own sessions have.
    pub(super) fn native_tools(&self) -> usize {
        self.native_tools.get()
    }
}

impl Service {
    /// Resolves when dsh has given the settings.
    pub async fn settings_loaded(&self) {
        let is_loaded = |(): &()| self.settings.is_loaded.get();
        let _ = self.changes().activity().wait_for(is_loaded).await;
    }

    /// dsh says this before each `config`.
    pub fn settings_come_from(&self, origin: Origin) {
        self.settings.sources.borrow_mut().origin = origin;
    }

    /// Takes the plugin's whole `config` from dsh: at start, and after each change to the file.
    pub async fn reload_settings(self: Rc<Self>, given: Map<String, Value>) {
        self.settings.arrived.replace(Some(given));
        let _alone = self.settings.changing.lock().await;
        if let Some(newest) = self.settings.arrived.take() {
            let old = self.settings.is_loaded.get().then(|| self.config());
            self.take_given(newest).await;
            if let Some(old) = old {
                self.audit_edit(&old);
            }
        }
    }

    async fn take_given(&self, given: Map<String, Value>) {
        self.settings.read_files(Files::read(self.home()));
        self.settings.sources.borrow_mut().given = given;
        self.apply_settings().await;
    }

    /// Applies an edit of the files, if there has been one.
    pub async fn follow_settings(&self) {
        let _alone = self.settings.changing.lock().await;
        if self.settings.is_loaded.get() && self.settings.read_files(Files::read(self.home())) {
            let old = self.config();
            self.apply_settings().await;
            self.audit_edit(&old);
        }
    }

    fn audit_edit(&self, old: &Config) {
        if *old != *self.config() {
            let changes = self.config().changes_from(old);
            let columns = ["dsh", "settings", files::PROFILE_FILE, "ok", &changes];
            self.parts.store.audit_in_detail(columns);
        }
    }

    /// Tries again for a port that was in use.
    pub(super) async fn retry_listener(&self) {
        let _alone = self.settings.changing.lock().await;
        let is_down = self.config().http && self.settings.endpoint().is_none();
        if self.settings.is_loaded.get() && is_down {
            self.apply_settings().await;
        }
    }

    async fn apply_settings(&self) {
        let settings = &self.settings;
        let old = self.config();
        let verdict = settings.sources.borrow().judge(&settings.read.borrow());
        settings.read.replace(verdict.read);
        settings.refusal.replace(verdict.refusal);
        let mut next = verdict.in_force;
        let mut problems = verdict.problems;
        let listener_problem = settings.interfaces().listen(&next).await.err();
        if listener_problem.is_some() && settings.endpoint().is_some() {
            next.host = old.host.clone();
            next.port = old.port;
        }
        problems.extend(listener_problem.clone());
        settings.listener_problem.replace(listener_problem);
        let known = settings.problems.replace(problems.clone());
        // The shim shows our standard error in dsh's terminal.
        for problem in problems.iter().filter(|problem| !known.contains(problem)) {
            eprintln!("{problem}");
            tracing::warn!(%problem, "settings");
        }
        let is_first = !settings.is_loaded.replace(true);
        if !is_first && next == *old && problems == known {
            return;
        }
        let native = |config: &Config| (config.self_tools_enabled, config.self_toolset);
        if is_first || native(&next) != native(&old) {
            let tools = settings.interfaces().native_tools(&next);
            settings.native_tools.set(tools.len());
            self.parts.host.set_native_tools(&tools);
        }
        if next.toolset != old.toolset {
            self.changes().send_now(Change::Tools);
        }
        settings.config.replace(Rc::new(next));
        if let Err(error) = self.publish_boundaries() {
            tracing::warn!(%error, "cannot apply the settings to confined sessions");
        }
        self.parts.config.send_replace(Some(self.config()));
        self.tokens.forget();
        self.changes().send_now(Change::Settings);
        self.changes().stir();
    }

    /// Saves changes into the profile and applies them. A null value restores the default. Nothing
    /// changes unless every value is good and the new port, if any, can be bound.
    pub(super) async fn save_settings(&self, changes: Map<String, Value>) -> Result<()> {
        let _alone = self.settings.changing.lock().await;
        let mut given = self.settings.sources.borrow().values();
        let mut values = Map::new();
        for (key, value) in changes {
            let value = config::read_field(&key, value)?;
            match &value {
                Some(value) => given.insert(key.clone(), value.clone()),
                None => given.shift_remove(&key),
            };
            values.insert(key, value.unwrap_or_default());
        }
        let old = self.config();
        let (next, _) = old.reload(&given);
        let changes_any = |keys: &[&str]| keys.iter().any(|key| values.contains_key(*key));
        // The listener moves before the other values apply, so tokens must be required already.
        let is_guarded = next.auth_enabled && old.requires_token();
        if changes_any(&["host", "authEnabled"]) && !next.address().is_loopback() && !is_guarded {
            let why = "authEnabled can be off only while host is a loopback address";
            return Err(Code::InvalidArgument.error(why));
        }
        // A port in the file that cannot be bound must not block other changes.
        let interfaces = self.settings.interfaces();
        if changes_any(&["http", "host", "port"]) {
            interfaces.listen(&next).await?;
        }
        if let Err(error) = self.parts.host.save_settings(&values).await {
            let _ = interfaces.listen(&old).await;
            return Err(error);
        }
        self.take_given(given).await;
        Ok(())
    }
}
