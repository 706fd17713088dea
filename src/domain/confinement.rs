//! What a session may read, write and call once a caller has driven it. Pure: the shim enforces these descriptions.
//!
//! [`Boundaries`] follow the settings and are the same for every session. A [`Confinement`] belongs to one session and
//! its subagents, and only ever narrows, since work that an earlier caller started may still be running there.

use crate::base::Id;
use crate::domain::config::Config;
use crate::domain::policy::{Rights, Sandbox, is_within};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// What any program needs in order to run. `resolv.conf` is often a link that leads out of `/etc`.
const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/etc/resolv.conf",
    "/opt",
    "/sys",
    "/snap",
    "/nix",
    "/run/current-system",
    "/home/linuxbrew",
];

/// Where things are on this machine.
pub struct Places<'a> {
    /// The real path of `DSH_HOME`.
    pub home: &'a Path,
    /// The folder that holds every job's private copy.
    pub copies: &'a Path,
    /// The value of `HOME`, `UID` or any other variable that a setting names.
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

impl Places<'_> {
    /// Reads a leading `~` and one `$NAME`. An entry whose variable is unset names nothing.
    fn expand(&self, entry: &str) -> Option<PathBuf> {
        let entry = match entry.strip_prefix('~') {
            Some(rest) => format!("$HOME{rest}"),
            None => entry.to_owned(),
        };
        let expanded = match entry.split_once('$') {
            Some((before, rest)) => {
                let is_of_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
                let (name, after) =
                    rest.split_at(rest.find(|c| !is_of_name(c)).unwrap_or(rest.len()));
                let value = (self.variable)(name).filter(|value| !value.is_empty())?;
                format!("{before}{value}{after}")
            }
            None => entry,
        };
        let path: PathBuf = Path::new(&expanded).components().collect();
        path.is_absolute().then_some(path)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Hidden {
    pub path: PathBuf,
    /// For the agent: why, and which setting changes it.
    pub reason: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Boundaries {
    /// Out of every session's reach, even inside its own folder.
    pub hidden: Vec<Hidden>,
    /// Parts of hidden folders that every session may read. No job can turn one into a link.
    pub shared: Vec<PathBuf>,
    /// Hidden folders in which a session may read a file whose name it was given.
    pub unlisted: Vec<PathBuf>,
    /// What a session with roots may read besides them.
    pub readable: Vec<PathBuf>,
    /// The models that may be called, if not all.
    pub models: Option<Vec<String>>,
    /// Whether a limited token's session must stand still where all this cannot be enforced.
    pub required: bool,
}

impl Boundaries {
    pub fn new(config: &Config, places: &Places) -> Self {
        let expand = |entries: &[String]| -> Vec<PathBuf> {
            entries
                .iter()
                .filter_map(|entry| places.expand(entry))
                .collect()
        };
        let listed = expand(&config.hidden_paths);
        let is_exception = |path: &PathBuf| {
            listed
                .iter()
                .any(|hidden| path.starts_with(hidden) && path != hidden)
                && !listed.contains(path)
        };
        let (mut shared, mut readable): (Vec<_>, Vec<_>) = expand(&config.readable_paths)
            .into_iter()
            .partition(is_exception);
        readable.extend(SYSTEM.iter().map(PathBuf::from));
        for name in ["skills", "AGENTS.md"] {
            shared.push(places.home.join(name));
            readable.extend(places.expand(&format!("~/.agents/{name}")));
        }

        let mut hidden = vec![
            Hidden {
                path: places.home.to_owned(),
                reason: "it is in DSH_HOME, which holds dsh's keys. No setting opens it, only an approval",
            },
            Hidden {
                path: places.copies.to_owned(),
                reason: "it belongs to another job's copy. No setting opens it, only an approval",
            },
        ];
        hidden.extend(listed.into_iter().map(|path| Hidden {
            path,
            reason: "the setting hiddenPaths hides it",
        }));
        Self {
            hidden,
            shared,
            unlisted: vec![places.home.join("attachments")],
            readable,
            models: config.model_allowlist().map(<[String]>::to_vec),
            required: config.require_confinement,
        }
    }
}

/// An isolated job's copy of a folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PrivateCopy {
    /// Holds `root` and whatever its `.git` borrows. It is readable, although other copies are not.
    pub home: PathBuf,
    /// The copy of `original`. Commands see it at both paths, and the file tools take one for the other.
    pub root: PathBuf,
    pub original: PathBuf,
}

impl PrivateCopy {
    /// What a path in the copy is a copy of.
    pub fn original_of(&self, path: &Path) -> PathBuf {
        let below = path.strip_prefix(&self.root).unwrap_or(Path::new(""));
        self.original
            .components()
            .chain(below.components())
            .collect()
    }
}

/// Whoever sends a session work, as far as confinement goes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Driver {
    /// All that may be read, besides [`Boundaries::readable`]. `None` is everything.
    pub roots: Option<Vec<PathBuf>>,
    /// Whether a token without full access is behind it.
    pub limited: bool,
    /// The copy that it works in, if it is a session. A session that it starts there shares the copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lent: Option<PrivateCopy>,
}

impl Driver {
    /// A token, a local command or the operator. A session drives as whoever drives it.
    pub fn holding(rights: &Rights) -> Self {
        Self {
            roots: rights.folders().map(<[PathBuf]>::to_vec),
            limited: !rights.is_full(),
            lent: None,
        }
    }

    pub fn reaches(&self, path: &Path) -> bool {
        is_within(self.roots.as_deref(), path)
    }

    /// What both may do.
    fn and(&self, other: &Self) -> Self {
        let roots = (self.roots.is_some() || other.roots.is_some()).then(|| {
            let all = self.roots.iter().chain(&other.roots).flatten();
            let mut common: Vec<_> = all
                .filter(|root| self.reaches(root) && other.reaches(root))
                .cloned()
                .collect();
            common.sort();
            common.dedup();
            common
        });
        Self {
            roots,
            limited: self.limited || other.limited,
            lent: self.lent.clone().or(other.lent.clone()),
        }
    }
}

/// Where the last work that a session was sent came from. A goal or a schedule goes on from there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    pub depth: u32,
    pub token: Option<Id>,
}

/// All paths are real paths.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Confinement {
    /// The session's folder when it was first judged. Tools work there or nowhere, whatever its path leads to later.
    pub folder: PathBuf,
    /// The narrowest of all who have driven it.
    #[serde(flatten)]
    pub driver: Driver,
    /// What it may write besides its folder, if its sandbox mode allows writes at all.
    pub writable: Vec<PathBuf>,
    pub copy: Option<PrivateCopy>,
    pub last: Sent,
    /// The strongest sandbox mode in which each unfinished job of a limited caller may start.
    pub ceilings: BTreeMap<Id, Sandbox>,
}

impl Confinement {
    /// A session in `folder` that nobody has narrowed yet.
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            driver: Driver::default(),
            writable: Vec::new(),
            copy: None,
            last: Sent::default(),
            ceilings: BTreeMap::new(),
        }
    }

    #[must_use]
    pub fn sent(self, last: Sent) -> Self {
        Self { last, ..self }
    }

    #[must_use]
    pub fn with_ceilings(self, ceilings: BTreeMap<Id, Sandbox>) -> Self {
        Self { ceilings, ..self }
    }

    /// After `driver`, who holds `rights`, has sent it work. It keeps no folder that this caller could not have granted.
    #[must_use]
    pub fn driven_by(mut self, driver: &Driver, rights: &Rights) -> Self {
        self.driver = self.driver.and(driver);
        let folder = &self.folder;
        self.driver
            .lent
            .take_if(|copy| !folder.starts_with(&copy.root));
        let copy = self.copy.as_ref();
        self.writable.retain(|path| {
            rights.reaches(path) || copy.is_some_and(|copy| path.starts_with(&copy.root))
        });
        self
    }

    /// For a job that was granted `writable`, and that works in `copy`, if it has one. The folder then lies in the copy.
    #[must_use]
    pub fn for_job(mut self, writable: &[PathBuf], copy: Option<PrivateCopy>) -> Self {
        self.writable = writable.to_vec();
        if let Some(copy) = &copy {
            for path in &mut self.writable {
                if let Ok(rest) = path.strip_prefix(&copy.original) {
                    *path = copy.root.components().chain(rest.components()).collect();
                }
            }
            self.writable.push(copy.root.join(".git"));
        }
        self.copy = copy;
        self
    }

    /// What the session is to those that it sends work.
    pub fn as_driver(&self) -> Driver {
        Driver {
            lent: self.copy.clone().or(self.driver.lent.clone()),
            ..self.driver.clone()
        }
    }

    /// The folders in which its jobs could leave something for a later program to run.
    pub fn exposed(&self) -> impl Iterator<Item = &Path> {
        let original = self.copy.iter().map(|copy| &copy.original);
        std::iter::once(&self.folder)
            .chain(&self.writable)
            .chain(original)
            .map(PathBuf::as_path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::sample::{select, subsequence};

    const FOLDERS: [&str; 6] = ["/a", "/a/b", "/a/b/c", "/a/bc", "/z", "/z/y"];

    fn boundaries(hidden: &[&str], readable: &[&str]) -> Boundaries {
        let owned = |entries: &[&str]| entries.iter().map(ToString::to_string).collect();
        let config = Config {
            hidden_paths: owned(hidden),
            readable_paths: owned(readable),
            ..Config::default()
        };
        let variable = |name: &str| match name {
            "HOME" => Some("/home/me".to_owned()),
            "UID" => Some("7".to_owned()),
            "EMPTY" => Some(String::new()),
            _ => None,
        };
        let places = Places {
            home: Path::new("/dsh"),
            copies: Path::new("/copies"),
            variable: &variable,
        };
        Boundaries::new(&config, &places)
    }

    #[test]
    fn entries_are_expanded_and_an_unset_variable_names_nothing() {
        let given = [
            "~/.ssh/",
            "/tmp/tmux-$UID/x",
            "$UNSET/etc",
            "$EMPTY/etc",
            "$UID",
        ];
        let hidden = boundaries(&given, &[]).hidden;
        let paths: Vec<_> = hidden
            .iter()
            .map(|entry| entry.path.to_str().unwrap())
            .collect();
        assert_eq!(paths, ["/dsh", "/copies", "/home/me/.ssh", "/tmp/tmux-7/x"]);
    }

    #[test]
    fn only_a_path_spelled_inside_a_hidden_one_is_an_exception_to_it() {
        let made = boundaries(&["/h", "/h/both"], &["/h", "/h/open", "/h/both", "/dsh/x"]);
        let is_shared = |path: &str| made.shared.contains(&path.into());
        assert_eq!(
            ["/h", "/h/open", "/h/both", "/dsh/x"].map(is_shared),
            [false, true, false, false]
        );
    }

    #[test]
    fn a_job_in_a_copy_is_never_granted_the_original() {
        let copy = PrivateCopy {
            home: "/copies/1".into(),
            root: "/copies/1/tree".into(),
            original: "/a".into(),
        };
        let job = Confinement::new("/copies/1/tree/b".into())
            .for_job(&["/a/cache".into(), "/z".into()], Some(copy));
        let expected = ["/copies/1/tree/cache", "/z", "/copies/1/tree/.git"];
        assert_eq!(job.writable, expected.map(PathBuf::from));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_session_reaches_exactly_what_all_its_drivers_do(
            drivers in prop::collection::vec(subsequence(&FOLDERS[..], 0..3), 1..5),
            path in select(&FOLDERS[..]),
        ) {
            let mut session = Confinement::new("/a/b/c".into()).for_job(&[path.into()], None);
            for roots in &drivers {
                let roots = roots.iter().map(PathBuf::from).collect();
                let rights = Rights { ceiling: Sandbox::WorkspaceWrite, roots };
                session = session.driven_by(&Driver::holding(&rights), &rights);
            }
            let path = Path::new(path);
            let by_all = drivers.iter().all(|roots| roots.is_empty() || roots.iter().any(|root| path.starts_with(root)));
            prop_assert_eq!(session.driver.reaches(path), by_all);
            prop_assert_eq!(!session.writable.is_empty(), by_all);
        }
    }
}
