//! Tells the shim what to enforce. It goes through files, not the link, so that it binds while rice is down, and in
//! every profile that can open the session. `plugin/confine/records.js` reads them.

use crate::base::error::{Code, Error, Result};
use crate::base::home::{Home, copies, replace_file};
use crate::base::secret::digest;
use crate::domain::config::Config;
use crate::domain::confinement::{Boundaries, Confinement, Places};
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct Confinements {
    home: Home,
    /// No profile's name starts with a dot.
    folder: PathBuf,
}

fn failed(error: impl std::fmt::Display) -> Error {
    Code::HostError
        .error(format!("cannot use the record of confinement: {error}"))
        .hint("Check that DSH_HOME is writable and its disk has room.")
}

fn variable(name: &str) -> Option<String> {
    match name {
        "HOME" => std::env::home_dir()?.into_os_string().into_string().ok(),
        #[cfg(unix)]
        "UID" => Some(rustix::process::getuid().as_raw().to_string()),
        _ => std::env::var(name).ok(),
    }
}

fn read_if_there(file: &Path) -> io::Result<Option<String>> {
    match fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some),
    }
}

impl Confinements {
    pub fn new(home: &Home) -> Self {
        Self {
            home: home.clone(),
            folder: home.dsh.join("rice").join(".confined"),
        }
    }

    pub fn boundaries(&self, config: &Config) -> Boundaries {
        let places = Places {
            home: &self.home.dsh,
            copies: &copies(),
            variable: &variable,
        };
        Boundaries::new(config, &places)
    }

    /// Puts the settings in force for every confined session, from its next access.
    pub fn follow(&self, config: &Config) -> Result<()> {
        // Only what exists can be covered, and a command may outlast the making of the first copy.
        if let Err(error) = fs::create_dir_all(copies()) {
            tracing::warn!(%error, "cannot make the folder for copies");
        }
        let text = serde_json::to_vec(&self.boundaries(config)).map_err(failed)?;
        replace_file(&self.home.file("boundaries.json"), &text).map_err(failed)
    }

    fn file(&self, session: &str) -> PathBuf {
        self.folder.join(format!("{}.json", digest(session)))
    }

    /// Nothing for a session that no caller has driven, or for a subagent, which goes by its parent's.
    pub fn get(&self, session: &str) -> Result<Option<Confinement>> {
        let text = read_if_there(&self.file(session)).map_err(failed)?;
        text.map(|text| serde_json::from_str(&text).map_err(failed))
            .transpose()
    }

    /// Changes a session's confinement, starting from a new one in `folder` if it has none. It is durable and in force
    /// when this returns. Calls for one session must not overlap, which its queue of commands sees to.
    pub async fn update(
        &self,
        session: &str,
        folder: &Path,
        change: impl FnOnce(Confinement) -> Confinement,
    ) -> Result<()> {
        let old = self.get(session)?;
        let new = change(
            old.clone()
                .unwrap_or_else(|| Confinement::new(folder.to_owned())),
        );
        if old.as_ref() == Some(&new) {
            return Ok(());
        }
        let (this, file) = (self.clone(), self.file(session));
        let saved = tokio::task::spawn_blocking(move || this.save(&file, &new));
        saved.await.map_err(failed)?.map_err(failed)
    }

    fn save(&self, file: &Path, confinement: &Confinement) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        self.expose(confinement)?;
        replace_file(file, &serde_json::to_vec(confinement)?)?;
        File::options().append(true).open(file)?.sync_all()
    }

    /// Adds to the list of folders in which dsh's git is confined. It only grows, as what a job planted may stay.
    fn expose(&self, confinement: &Confinement) -> io::Result<()> {
        let list = self.folder.join("folders");
        let known = read_if_there(&list)?.unwrap_or_default();
        let known: HashSet<&Path> = known.split_terminator('\0').map(Path::new).collect();
        let copies = copies();
        let added: String = confinement
            .exposed()
            .map(|path| {
                if path.starts_with(&copies) {
                    &copies
                } else {
                    path
                }
            })
            .filter(|path| !path.ancestors().any(|above| known.contains(above)))
            .map(|path| format!("{}\0", path.display()))
            .collect();
        if added.is_empty() {
            return Ok(());
        }
        let mut list = File::options().create(true).append(true).open(list)?;
        list.write_all(added.as_bytes())?;
        list.sync_data()
    }
}
