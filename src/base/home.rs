//! Where a profile's state lives: `$DSH_HOME/rice/<profile>/`.

use anyhow::{Context, Result, ensure};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// dsh's own defaults.
pub const USUAL_HOME: &str = "~/.dsh";
pub const USUAL_PROFILE: &str = "web";

#[derive(Clone, Debug)]
pub struct Home {
    pub dsh: PathBuf,
    pub profile: String,
}

impl Home {
    pub fn from_env(profile: &str) -> Result<Self> {
        let given = std::env::var("DSH_HOME")
            .ok()
            .filter(|home| !home.trim().is_empty());
        Self::new(
            &expand_tilde(given.as_deref().unwrap_or(USUAL_HOME)),
            profile,
        )
    }

    /// The arguments that choose this profile, if it needs any.
    pub fn profile_flag(&self) -> Vec<&str> {
        match self.profile.as_str() {
            USUAL_PROFILE => Vec::new(),
            profile => vec!["--profile", profile],
        }
    }

    pub fn new(dsh: &Path, profile: &str) -> Result<Self> {
        let plain =
            !profile.is_empty() && !profile.starts_with('.') && !profile.contains(['/', '\\']);
        ensure!(
            plain,
            "{profile:?} is not a profile name: give one such as web"
        );
        let dsh = dunce::canonicalize(dsh).or_else(|_| std::path::absolute(dsh))?;
        Ok(Self {
            dsh,
            profile: profile.to_owned(),
        })
    }

    pub fn profile_dir(&self) -> PathBuf {
        self.dsh.join("profiles").join(&self.profile)
    }

    /// Where the profile's settings are, ours among them.
    pub fn settings_file(&self) -> PathBuf {
        self.profile_dir().join("cordis.patch.yml")
    }

    pub fn state(&self) -> PathBuf {
        self.dsh.join("rice").join(&self.profile)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.state().join(name)
    }

    /// The server holds this for as long as it runs.
    pub fn lock_file(&self) -> PathBuf {
        self.file("lock")
    }

    /// Creates the state folder, private to the user.
    pub fn prepare(&self) -> Result<()> {
        let state = self.state();
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder
            .recursive(true)
            .create(&state)
            .with_context(|| format!("cannot create {}", state.display()))
    }
}

/// Where rice keeps what it can fetch or make again.
pub fn cache() -> PathBuf {
    let base = std::env::var_os(if cfg!(windows) {
        "LOCALAPPDATA"
    } else {
        "XDG_CACHE_HOME"
    })
    .filter(|base| !base.is_empty());
    base.map_or_else(|| expand_tilde("~/.cache"), PathBuf::from)
        .join("rice")
}

/// The real path of the folder that holds every job's private copy.
pub fn copies() -> PathBuf {
    let cache = cache();
    dunce::canonicalize(&cache).unwrap_or(cache).join("copies")
}

pub fn expand_tilde(path: &str) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(path),
    }
}

/// Replaces a file in one step, so that no reader sees half of it. An existing file keeps its mode.
pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    if let Ok(existing) = fs::metadata(path) {
        file.as_file().set_permissions(existing.permissions())?;
    }
    file.persist(path)?;
    Ok(())
}
