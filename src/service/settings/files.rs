//! The patch files from which dsh takes the settings.

use crate::base::home::Home;
use crate::domain::settings_file::Written;
use std::path::PathBuf;

/// What messages call the profile's file.
pub const PROFILE_FILE: &str = "cordis.patch.yml";
const HOME_FILE: &str = "$DSH_HOME/cordis.patch.yml";

/// Their texts at one moment, in the order in which dsh applies them.
#[derive(Default, PartialEq)]
pub struct Files(Vec<(&'static str, String)>);

impl Files {
    pub fn read(home: &Home) -> Self {
        let read = |(name, path): (_, PathBuf)| {
            let bytes = std::fs::read(path).ok()?;
            Some((name, String::from_utf8_lossy(&bytes).into_owned()))
        };
        let files = [
            (PROFILE_FILE, home.settings_file()),
            (HOME_FILE, home.dsh.join(PROFILE_FILE)),
        ];
        Self(files.into_iter().filter_map(read).collect())
    }

    pub fn written(&self) -> Vec<Written> {
        let files = self.0.iter();
        files
            .map(|(name, text)| Written::read(name, text))
            .collect()
    }
}
