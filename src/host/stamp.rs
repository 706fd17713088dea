//! Telling from the outside whether a session's log has changed. dsh keeps each log in a folder of
//! its own, two levels below one root. Everything here blocks, and nothing opens a log.

use crate::base::Id;
use serde::{Deserialize, Serialize};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// The coarsest step of a file system's clock.
const TICK: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    file: PathBuf,
    bytes: u64,
    written: SystemTime,
    /// A later dsh may go on in a new file beside this one.
    folder_written: SystemTime,
}

impl Stamp {
    fn of(file: &Path) -> Option<Self> {
        let log = fs::metadata(file).ok()?;
        Some(Self {
            file: file.to_owned(),
            bytes: log.len(),
            written: log.modified().ok()?,
            folder_written: fs::metadata(file.parent()?).ok()?.modified().ok()?,
        })
    }

    /// The stamp of a log that nobody has written since well before `time`. It vouches for any
    /// reading that began then.
    pub fn at_rest_since(file: &Path, time: SystemTime) -> Option<Self> {
        Self::of(file).filter(|stamp| stamp.written + TICK < time)
    }

    pub fn still_holds(&self) -> bool {
        Self::of(&self.file).as_ref() == Some(self)
    }

    pub fn is_below(&self, root: &Path) -> bool {
        self.file.starts_with(root)
    }
}

/// The sessions that have a folder below `root`. The name of one is its id, unless dsh had to
/// escape that.
pub fn sessions_below(root: &Path) -> io::Result<Vec<Id>> {
    let folders = |path: &Path| -> io::Result<Vec<fs::DirEntry>> {
        let mut entries: Vec<_> = fs::read_dir(path)?.collect::<io::Result<_>>()?;
        entries.retain(|entry| !entry.file_type().is_ok_and(|kind| kind.is_file()));
        Ok(entries)
    };
    let mut ids = Vec::new();
    for project in folders(root)? {
        for session in folders(&project.path())? {
            ids.push(session.file_name().to_string_lossy().into());
        }
    }
    Ok(ids)
}
