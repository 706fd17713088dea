//! The settings in force, and what it takes to apply them live: the listener, the tokens and the native tools.

use crate::actors::changes::Change;
use crate::base::error::{Code, Error, Result};
use crate::domain::config::{self, Config};
use crate::http::guard::allowed_hosts;
use crate::http::listener::Listener;
use crate::server::app::App;
use crate::tools;
use serde_json::{Map, Value, json};
use std::cell::{Ref, RefCell};
use std::rc::Rc;
use tokio::sync::Mutex;

#[derive(Default)]
pub struct Settings {
    config: RefCell<Rc<Config>>,
    /// The plugin's `config`, as dsh last gave it.
    given: RefCell<Option<Map<String, Value>>>,
    /// A newer one that waits its turn. Only the newest is applied, so a burst of saves never steps back.
    arrived: RefCell<Option<Map<String, Value>>>,
    problems: RefCell<Vec<Error>>,
    hosts: RefCell<Vec<String>>,
    listener: Listener,
    changing: Mutex<()>,
}

impl Settings {
    pub fn config(&self) -> Rc<Config> {
        self.config.borrow().clone()
    }

    /// What is wrong with the settings as written.
    pub fn problems(&self) -> Vec<String> {
        self.problems
            .borrow()
            .iter()
            .map(Error::to_string)
            .collect()
    }

    /// The names that `Host` and `Origin` may have, in lower case.
    pub fn hosts(&self) -> Ref<'_, Vec<String>> {
        self.hosts.borrow()
    }

    pub fn endpoint(&self) -> Option<String> {
        self.listener.url()
    }

    pub fn is_loaded(&self) -> bool {
        self.given.borrow().is_some()
    }
}

/// Takes the plugin's whole `config` from dsh: at start, and after each change to the file.
pub async fn reload(app: Rc<App>, given: Map<String, Value>) {
    app.settings.arrived.replace(Some(given));
    let _alone = app.settings.changing.lock().await;
    if let Some(newest) = app.settings.arrived.take() {
        apply(&app, newest).await;
    }
}

/// Tries again for a port that was in use.
pub async fn retry_listener(app: &Rc<App>) {
    let _alone = app.settings.changing.lock().await;
    let given = app.settings.given.borrow().clone();
    if let Some(given) = given.filter(|_| app.config().http && app.settings.endpoint().is_none()) {
        apply(app, given).await;
    }
}

async fn apply(app: &Rc<App>, given: Map<String, Value>) {
    let (settings, old) = (&app.settings, app.config());
    let (mut next, mut problems) = old.reload(&given);
    if let Err(problem) = settings.listener.follow(app, &next).await {
        problems.push(problem);
        if settings.endpoint().is_some() {
            (next.host, next.port) = (old.host.clone(), old.port);
        }
    }
    // The shim shows our standard error in dsh's terminal.
    for problem in problems
        .iter()
        .filter(|problem| !settings.problems.borrow().contains(problem))
    {
        eprintln!("{problem}");
        tracing::warn!(%problem, "settings");
    }
    let is_first = settings.given.replace(Some(given)).is_none();
    settings.problems.replace(problems);
    if !is_first && next == *old {
        return;
    }
    settings.hosts.replace(allowed_hosts(&next));
    if is_first
        || (next.self_tools_enabled, next.self_toolset)
            != (old.self_tools_enabled, old.self_toolset)
    {
        app.host.notify("tools.set", &tools::native(&next));
    }
    if next.toolset != old.toolset {
        app.changes.send_now(Change::Tools);
    }
    settings.config.replace(Rc::new(next));
    app.tokens.forget();
    app.changes.send_now(Change::Settings);
    app.activity.send_replace(());
}

/// Saves the operator's changes into the profile and applies them. A null value restores the default.
/// Nothing changes unless every value is good and the new port, if any, can be bound.
pub async fn save(app: &Rc<App>, changes: Map<String, Value>) -> Result<()> {
    let _alone = app.settings.changing.lock().await;
    let mut given = app.settings.given.borrow().clone().unwrap_or_default();
    let mut values = Map::new();
    for (key, value) in changes {
        match config::read_field(&key, value)? {
            Some(value) => given.insert(key.clone(), value),
            None => given.shift_remove(&key),
        };
        values.insert(key.clone(), given.get(&key).cloned().unwrap_or_default());
    }
    let old = app.config();
    let (next, _) = old.reload(&given);
    let changes_any = |keys: &[&str]| keys.iter().any(|key| values.contains_key(*key));
    // The listener moves before the other values apply, so tokens must be required already.
    let is_guarded = next.auth_enabled && old.requires_token();
    if changes_any(&["host", "authEnabled"]) && !next.address().is_loopback() && !is_guarded {
        return Err(Code::InvalidArgument
            .error("authEnabled can be off only while host is a loopback address"));
    }
    // A port in the file that cannot be bound must not block other changes.
    if changes_any(&["http", "host", "port"]) {
        app.settings.listener.follow(app, &next).await?;
    }
    if let Err(error) = app.host.tell("config.set", json!({"values": values})).await {
        let _ = app.settings.listener.follow(app, &old).await;
        return Err(error);
    }
    apply(app, given).await;
    Ok(())
}
