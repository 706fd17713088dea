//! The settings in force, and what it takes to apply them live: the listener, the tokens and the
//! native tools.

use super::Service;
use crate::actors::changes::Change;
use crate::base::error::{Code, Error, Result};
use crate::domain::config::{self, Config};
use crate::host::shim::NativeTool;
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
    /// The plugin's `config`, as dsh last gave it.
    given: RefCell<Option<Map<String, Value>>>,
    /// A newer one that waits its turn. Only the newest is applied, so a burst of saves never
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
        let is_loaded = |(): &()| self.settings.given.borrow().is_some();
        let _ = self.changes().activity().wait_for(is_loaded).await;
    }

    /// Takes the plugin's whole `config` from dsh: at start, and after each change to the file.
    pub async fn reload_settings(self: Rc<Self>, given: Map<String, Value>) {
        self.settings.arrived.replace(Some(given));
        let _alone = self.settings.changing.lock().await;
        if let Some(newest) = self.settings.arrived.take() {
            let old = self
                .settings
                .given
                .borrow()
                .is_some()
                .then(|| self.config());
            self.apply_settings(newest).await;
            if let Some(old) = old.filter(|old| *old != self.config()) {
                let changes = self.config().changes_from(&old);
                let columns = ["dsh", "settings", "cordis.patch.yml", "ok", &changes];
                self.parts.store.audit_in_detail(columns);
            }
        }
    }

    /// Tries again for a port that was in use.
    pub(super) async fn retry_listener(&self) {
        let _alone = self.settings.changing.lock().await;
        let is_down = self.config().http && self.settings.endpoint().is_none();
        let given = self.settings.given.borrow().clone();
        if let Some(given) = given.filter(|_| is_down) {
            self.apply_settings(given).await;
        }
    }

    async fn apply_settings(&self, given: Map<String, Value>) {
        let settings = &self.settings;
        let old = self.config();
        let (mut next, mut problems) = old.reload(&given);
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
        let is_first = settings.given.replace(Some(given)).is_none();
        if !is_first && next == *old {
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
        self.tokens.forget();
        self.changes().send_now(Change::Settings);
        self.changes().stir();
    }

    /// Saves changes into the profile and applies them. A null value restores the default. Nothing
    /// changes unless every value is good and the new port, if any, can be bound.
    pub(super) async fn save_settings(&self, changes: Map<String, Value>) -> Result<()> {
        let _alone = self.settings.changing.lock().await;
        let mut given = self.settings.given.borrow().clone().unwrap_or_default();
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
        self.apply_settings(given).await;
        Ok(())
    }
}
