//! Who may do what. Pure: paths arrive resolved and sessions arrive described, and every route asks [`Rules::decide`].

use crate::base::Id;
use crate::base::error::{Code, Result};
use crate::domain::confinement::Driver;
use crate::domain::event::Model;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// dsh's sandbox modes, weakest first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Sandbox {
    ReadOnly,
    WorkspaceWrite,
    DangerFullAccess,
}

impl Sandbox {
    pub const ALL: [Self; 3] = [Self::ReadOnly, Self::WorkspaceWrite, Self::DangerFullAccess];

    pub fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::WorkspaceWrite => "workspace-write",
            Self::DangerFullAccess => "danger-full-access",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mode| mode.name() == name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Rights {
    #[serde(rename = "permission")]
    pub ceiling: Sandbox,
    /// Real paths. Empty means everywhere.
    pub roots: Vec<PathBuf>,
}

impl Rights {
    pub const FULL: Self = Self {
        ceiling: Sandbox::DangerFullAccess,
        roots: Vec::new(),
    };

    /// A session's own rights. A mode that cannot be read gives the least.
    pub fn of_session(session: &Target) -> Self {
        match session.sandbox.unwrap_or(Sandbox::ReadOnly) {
            Sandbox::DangerFullAccess => Self::FULL,
            ceiling => Self {
                ceiling,
                roots: vec![session.cwd.clone()],
            },
        }
    }

    pub fn is_full(&self) -> bool {
        *self == Self::FULL
    }

    /// The folders that it is kept to, if it is.
    pub fn folders(&self) -> Option<&[PathBuf]> {
        (!self.roots.is_empty()).then_some(&self.roots)
    }

    pub fn reaches(&self, path: &Path) -> bool {
        is_within(self.folders(), path)
    }
}

/// Whether `path` lies in one of `roots`, where `None` is everywhere.
pub fn is_within(roots: Option<&[PathBuf]>, path: &Path) -> bool {
    roots.is_none_or(|roots| roots.iter().any(|root| path.starts_with(root)))
}

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// The holder of the token with this id, which no later token of the same name has.
    Token(Id),
    /// The holder of a token that opens `/metrics` alone.
    Scraper,
    /// A local command, or anyone at an open port.
    Local,
    /// The person in the panel.
    Operator,
    Session {
        /// Its id, then those of the sessions that it is a subagent of.
        lineage: Vec<Id>,
        depth: u32,
        /// The id of the token whose work it is doing.
        token: Option<Id>,
        driver: Driver,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Caller {
    pub name: Id,
    pub rights: Rights,
    pub standing: Standing,
}

/// The names of callers that are dsh sessions start with this. No token's can.
pub const SESSION_PREFIX: &str = "session:";

/// The [`Caller::key`] of the caller with this name and [`Caller::token`].
pub fn key_of(name: &Id, token: Option<&Id>) -> Id {
    match token.filter(|_| !name.starts_with(SESSION_PREFIX)) {
        Some(token) => format!("{name}#{token}").into(),
        None => name.clone(),
    }
}

/// The name in a [`Caller::key`].
pub fn name_of(key: &str) -> &str {
    key.split_once('#').map_or(key, |(name, _)| name)
}

impl Caller {
    pub fn trusted(name: &str) -> Self {
        Self {
            name: name.into(),
            rights: Rights::FULL,
            standing: Standing::Local,
        }
    }

    /// The id of the token that it holds, or works for.
    pub fn token(&self) -> Option<&Id> {
        match &self.standing {
            Standing::Token(token) => Some(token),
            Standing::Session { token, .. } => token.as_ref(),
            _ => None,
        }
    }

    /// What it owns things by. A name will not do, as a token and a local command can share one.
    pub fn key(&self) -> Id {
        key_of(&self.name, self.token())
    }

    /// What the sessions that it drives may read.
    pub fn driver(&self) -> Driver {
        match &self.standing {
            Standing::Session { driver, .. } => driver.clone(),
            _ => Driver::holding(&self.rights),
        }
    }

    pub fn operator() -> Self {
        Self {
            standing: Standing::Operator,
            ..Self::trusted("operator")
        }
    }

    pub fn lineage(&self) -> &[Id] {
        match &self.standing {
            Standing::Session { lineage, .. } => lineage,
            _ => &[],
        }
    }

    /// The delegation depth of what this caller starts.
    pub fn child_depth(&self) -> u32 {
        match self.standing {
            Standing::Session { depth, .. } => depth + 1,
            _ => 0,
        }
    }

    /// The only folders whose sessions and files it may read, or none if it may read all. A session
    /// may read what its commands could.
    fn read_roots(&self) -> Option<&[PathBuf]> {
        match &self.standing {
            Standing::Session { driver, .. } => driver.roots.as_deref(),
            _ => self.rights.folders(),
        }
    }

    pub fn may_read(&self, path: &Path) -> bool {
        is_within(self.read_roots(), path)
    }

    pub fn reads_everything(&self) -> bool {
        self.read_roots().is_none()
    }
}

/// A session as it is, or as it would be.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub id: Id,
    /// The real path of its `header.cwd`.
    pub cwd: PathBuf,
    /// What `cwd` stands for if it lies in a private copy, then what that stands for, and so on.
    pub originals: Vec<PathBuf>,
    /// `None` when its mode is not one that rice knows.
    pub sandbox: Option<Sandbox>,
    pub preset: Option<String>,
}

impl Target {
    /// The folder that its work ends up in.
    pub fn folder(&self) -> &Path {
        self.originals.last().unwrap_or(&self.cwd)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Action<'a> {
    /// Read a session in this folder, or attach this file.
    Read(&'a Path),
    /// Create, drive or change a session.
    Control(&'a Target),
    /// Change what a session may do, leaving it as described.
    Regrant(&'a Target),
    /// Start work on a model.
    Run(&'a Model),
    /// Choose a model, starting nothing.
    Choose(&'a Model),
    /// Allow an approval in a turn of the caller whose key is `owner`.
    Allow {
        owner: Option<&'a str>,
    },
    /// Answer a question in a turn of `owner`.
    Answer {
        owner: Option<&'a str>,
    },
    BridgeRead,
    /// Something whose effects rice cannot bound: a bridge write, or a slash command that it does not know.
    Unbounded(&'a str),
}

pub struct Rules<'a> {
    /// The real path of `DSH_HOME`.
    pub home: &'a Path,
    pub models: Option<&'a [String]>,
    pub max_depth: u32,
}

fn refuse(error: impl Into<String>, hint: impl Into<String>) -> Result<()> {
    Err(Code::Forbidden.error(error).hint(hint))
}

impl Rules<'_> {
    pub fn decide(&self, caller: &Caller, action: Action) -> Result<()> {
        let rights = &caller.rights;
        let is_owner = |owner: Option<&str>| {
            caller.standing == Standing::Operator || owner == Some(&caller.key())
        };
        match action {
            Action::Read(path) if caller.may_read(path) => Ok(()),
            Action::Read(_) => outside(caller.read_roots().unwrap_or_default()),
            Action::Control(target) => Self::control_in(self.home, rights, target),
            Action::Regrant(target) if caller.lineage().contains(&target.id) => refuse(
                "a session cannot change its own permission",
                "Ask the user to change it.",
            ),
            Action::Regrant(target) => Self::control_in(self.home, rights, target),
            Action::Run(_) if caller.child_depth() > self.max_depth => refuse(
                format!(
                    "delegation is at its depth limit (maxDelegationDepth is {})",
                    self.max_depth
                ),
                "Do the work in this session.",
            ),
            Action::Run(model) | Action::Choose(model)
                if !self.allows(&model.provider, &model.model) =>
            {
                let allowed = self
                    .models
                    .filter(|list| !list.is_empty())
                    .map_or("none".into(), |list| list.join(", "));
                refuse(
                    format!("{}/{} is not in allowedModels", model.provider, model.model),
                    format!("Allowed: {allowed}."),
                )
            }
            Action::Run(_) | Action::Choose(_) => Ok(()),
            Action::Allow { .. } if !rights.is_full() => refuse(
                "an approval can widen the sandbox, so only a caller with full access may allow one",
                "A person can allow it in dsh's UI. You can reject it.",
            ),
            Action::Allow { owner } | Action::Answer { owner } if !is_owner(owner) => refuse(
                "this turn belongs to another caller",
                "Only the caller whose prompt opened the turn may answer.",
            ),
            Action::Allow { .. } | Action::Answer { .. } => Ok(()),
            Action::BridgeRead if !caller.driver().limited => Ok(()),
            Action::Unbounded(_) if rights.is_full() => Ok(()),
            Action::BridgeRead => needs_full("the bridge"),
            Action::Unbounded(what) => needs_full(what),
        }
    }

    pub fn allows(&self, provider: &str, model: &str) -> bool {
        self.models.is_none_or(|list| {
            list.iter()
                .any(|entry| entry.split_once('/') == Some((provider, model)))
        })
    }

    /// Why a session is not confined to its folder, if it is not.
    fn escape(home: &Path, target: &Target) -> Option<&'static str> {
        let over_home = home.starts_with(target.folder()) || target.folder().starts_with(home);
        match target.sandbox {
            None => Some("a session whose sandbox mode is unknown"),
            Some(Sandbox::DangerFullAccess) => Some("a danger-full-access session"),
            _ if target.preset.as_deref() == Some("cordis") => {
                Some("the cordis preset, which can load code into dsh,")
            }
            Some(Sandbox::WorkspaceWrite) if over_home => Some("a writable session over DSH_HOME"),
            _ => None,
        }
    }

    /// Whether `rights` cover driving `target`, which does not depend on the settings.
    pub fn control_in(home: &Path, rights: &Rights, target: &Target) -> Result<()> {
        if rights.is_full() {
            return Ok(());
        }
        let mut folders = target.originals.iter().chain([&target.cwd]);
        if !folders.any(|folder| rights.reaches(folder)) {
            return outside(&rights.roots);
        }
        if let Some(what) = Self::escape(home, target) {
            return needs_full(what);
        }
        if target.sandbox > Some(rights.ceiling) {
            let ceiling = rights.ceiling.name();
            return refuse(
                format!("the session's permission is above yours ({ceiling})"),
                format!("Use a {ceiling} session."),
            );
        }
        Ok(())
    }
}

fn outside(roots: &[PathBuf]) -> Result<()> {
    let roots: Vec<_> = roots
        .iter()
        .map(|root| root.display().to_string())
        .collect();
    refuse(
        "the path is outside your folders",
        format!("Stay under: {}.", roots.join(", ")),
    )
}

fn needs_full(what: &str) -> Result<()> {
    refuse(
        format!("{what} needs a caller with full access"),
        "Stay within your own permission, or ask the operator.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    const HOME: &str = "/a/home";
    const FOLDERS: [&str; 8] = [
        "/",
        "/a",
        "/a/b",
        "/a/b/c",
        "/a/bc",
        HOME,
        "/a/home/x",
        "/z",
    ];

    fn rules() -> Rules<'static> {
        Rules {
            home: Path::new(HOME),
            models: None,
            max_depth: 3,
        }
    }

    fn session() -> impl Strategy<Value = Target> {
        let sandbox = prop::option::weighted(0.9, select(&Sandbox::ALL[..]));
        (
            select(&FOLDERS[..]),
            sandbox,
            select(&["standard", "ptc", "cordis"][..]),
            0..1000u32,
        )
            .prop_map(|(cwd, sandbox, preset, n)| Target {
                id: n.to_string().into(),
                cwd: cwd.into(),
                originals: Vec::new(),
                sandbox,
                preset: Some(preset.into()),
            })
    }

    /// What a session can really write, worked out without the policy: `None` is everything.
    fn writes(session: &Target) -> Option<Vec<&'static str>> {
        let under: Vec<_> = FOLDERS
            .into_iter()
            .filter(|folder| Path::new(folder).starts_with(&session.cwd))
            .collect();
        match session.sandbox {
            _ if session.preset.as_deref() == Some("cordis") => None,
            Some(Sandbox::ReadOnly) => Some(Vec::new()),
            Some(Sandbox::WorkspaceWrite)
                if !under.iter().any(|folder| folder.starts_with(HOME)) =>
            {
                Some(under)
            }
            _ => None,
        }
    }

    #[derive(Clone, Debug)]
    enum Step {
        Create(Target),
        Drive(Index),
        Regrant(Index, Sandbox),
        Allow,
        Bridge,
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![
            session().prop_map(Step::Create),
            any::<Index>().prop_map(Step::Drive),
            (any::<Index>(), select(&Sandbox::ALL[..]))
                .prop_map(|(at, mode)| Step::Regrant(at, mode)),
            Just(Step::Allow),
            Just(Step::Bridge),
        ]
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        /// The caller acts as itself and as every session that it has come to control.
        #[test]
        fn no_sequence_of_permitted_calls_gains_anything(
            ceiling in select(&Sandbox::ALL[..]),
            roots in prop::collection::vec(select(&FOLDERS[1..]), 0..3),
            mut world in prop::collection::vec(session(), 1..6),
            steps in prop::collection::vec((any::<Index>(), step()), 0..40),
        ) {
            let rights = Rights { ceiling, roots: roots.iter().map(PathBuf::from).collect() };
            prop_assume!(!rights.is_full());
            let mut controlled: Vec<usize> = Vec::new();
            for (who, step) in steps {
                let actor = match controlled.get(who.index(controlled.len() + 1)) {
                    None => Caller { name: "t".into(), rights: rights.clone(), standing: Standing::Token("t".into()) },
                    Some(&at) => Caller {
                        name: "s".into(),
                        rights: Rights::of_session(&world[at]),
                        standing: Standing::Session { lineage: vec![world[at].id.clone()], depth: 0, token: None, driver: Driver::holding(&rights) },
                    },
                };
                let may = |action| rules().decide(&actor, action).is_ok();
                match step {
                    Step::Create(target) if may(Action::Control(&target)) => {
                        controlled.push(world.len());
                        world.push(target.clone());
                    }
                    Step::Drive(at) if may(Action::Control(at.get(&world))) => controlled.push(at.index(world.len())),
                    Step::Regrant(at, mode) => {
                        let (at, before) = (at.index(world.len()), at.get(&world).clone());
                        let after = Target { sandbox: Some(mode), ..before.clone() };
                        if rules().decide(&actor, Action::Control(&before)).and(rules().decide(&actor, Action::Regrant(&after))).is_ok() {
                            world[at] = after;
                            controlled.push(at);
                        }
                    }
                    Step::Allow => { let key = actor.key(); let own = Action::Allow { owner: Some(&key) }; prop_assert!(rules().decide(&actor, own).is_err()) }
                    Step::Bridge => prop_assert!(!may(Action::Unbounded("a bridge write")) && !may(Action::BridgeRead)),
                    _ => {}
                }
                for &at in &controlled {
                    let written = writes(&world[at]);
                    prop_assert!(written.is_some(), "{:?} controls everything through {:?}", rights, world[at]);
                    for folder in written.unwrap_or_default() {
                        prop_assert!(ceiling > Sandbox::ReadOnly);
                        prop_assert!(roots.is_empty() || roots.iter().any(|root| Path::new(folder).starts_with(root)));
                    }
                }
            }
        }
    }

    #[test]
    fn a_limited_caller_can_work_inside_its_rights() {
        let rights = Rights {
            ceiling: Sandbox::WorkspaceWrite,
            roots: vec!["/a/b".into()],
        };
        let caller = Caller {
            rights,
            ..Caller::trusted("t")
        };
        let may = |cwd: &str| {
            let target = Target {
                id: "s".into(),
                cwd: cwd.into(),
                originals: Vec::new(),
                sandbox: Some(Sandbox::WorkspaceWrite),
                preset: None,
            };
            rules().decide(&caller, Action::Control(&target)).is_ok()
        };
        assert_eq!(
            [may("/a/b"), may("/a/b/c"), may("/a/bc"), may("/a")],
            [true, true, false, false]
        );
    }

    #[test]
    fn an_empty_allowlist_allows_nothing() {
        let listed = ["p/org/m".to_owned()];
        assert!(
            Rules {
                models: Some(&listed),
                ..rules()
            }
            .allows("p", "org/m")
        );
        assert!(
            !Rules {
                models: Some(&[]),
                ..rules()
            }
            .allows("p", "m")
        );
    }
}
