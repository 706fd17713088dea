//! Tells the shim what to enforce. It goes through files, not the link, so that it binds while rice is down, and in
//! every profile that can open the session. `plugin/confine/records.js` reads them.

use super::Host;
use crate::base::error::{Code, Error, Result};
use crate::base::home::{copies, replace_file};
use crate::base::secret::digest;
use crate::domain::config::Config;
use crate::domain::confinement::{Boundaries, Confinement, Places};
use serde_json::json;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

pub struct Confinements {
    /// The real path of `DSH_HOME`.
    home: PathBuf,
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

impl Host {
    /// What keeps the shim from enforcing confinement in full.
    pub async fn confinement_gaps(&self) -> Result<Vec<String>> {
        self.call("confinement.missing", json!({})).await
    }
}

impl Confinements {
    pub fn at(home: &Path) -> Self {
        Self {
            home: home.to_owned(),
            folder: home.join("rice").join(".confined"),
        }
    }

    pub fn boundaries(&self, config: &Config) -> Boundaries {
        let places = Places {
            home: &self.home,
            copies: &copies(),
            variable: &variable,
        };
        Boundaries::new(config, &places)
    }

    pub fn publish(&self, profile: &str, boundaries: &Boundaries) -> Result<()> {
        let file = self.home.join("rice").join(profile).join("boundaries.json");
        let text = serde_json::to_string(boundaries).map_err(failed)?;
        if fs::read_to_string(&file).is_ok_and(|published| published == text) {
            return Ok(());
        }
        // Only what exists can be covered, and a command may outlast the making of the first copy.
        if let Err(error) = fs::create_dir_all(copies()) {
            tracing::warn!(%error, "cannot make the folder for copies");
        }
        replace_file(&file, text.as_bytes()).map_err(failed)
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

    /// Changes a session's confinement, starting from a new one in `folder` if it has none. It is
    /// in force and durable when this returns.
    pub async fn update(
        &self,
        session: &str,
        folder: &Path,
        change: impl FnOnce(Confinement) -> Confinement,
    ) -> Result<()> {
        // Nothing is awaited between the read and the write, so no other change is lost.
        let old = self.get(session)?;
        let fresh = || Confinement::new(folder.to_owned());
        let new = change(old.clone().unwrap_or_else(fresh));
        if old.as_ref() == Some(&new) {
            return Ok(());
        }
        let mut written = Vec::new();
        if !old.is_some_and(|old| old.exposed().eq(new.exposed())) {
            written.extend(self.expose(&new).map_err(failed)?);
        }
        written.push(self.save(session, &new).map_err(failed)?);
        let sync = move || written.iter().try_for_each(File::sync_all);
        tokio::task::spawn_blocking(sync).await?.map_err(failed)
    }

    /// The same, for a session that has one.
    pub async fn amend(
        &self,
        session: &str,
        change: impl FnOnce(Confinement) -> Confinement,
    ) -> Result<()> {
        match self.get(session)? {
            Some(old) => self.update(session, &old.folder, change).await,
            None => Ok(()),
        }
    }

    fn save(&self, session: &str, confinement: &Confinement) -> io::Result<File> {
        let file = self.file(session);
        replace_file(&file, &serde_json::to_vec(confinement)?)?;
        File::options().append(true).open(file)
    }

    /// Adds to the list of folders in which dsh's git is confined. It only grows, as what a job planted may stay.
    fn expose(&self, confinement: &Confinement) -> io::Result<Option<File>> {
        fs::create_dir_all(&self.folder)?;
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
            return Ok(None);
        }
        let mut list = File::options().create(true).append(true).open(list)?;
        list.write_all(added.as_bytes())?;
        Ok(Some(list))
    }
}
