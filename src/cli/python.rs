//! Finding a Python that dsh's package on PyPI can be installed with.

use super::system::output;
use anyhow::{Result, bail};
use std::path::PathBuf;
use std::process::Command;

const OLDEST: (u32, u32) = (3, 10);
/// Old systems keep an old `python3`, and have newer ones under names of their own.
const NAMES: [&str; 9] = [
    "python3",
    "python",
    "python3.15",
    "python3.14",
    "python3.13",
    "python3.12",
    "python3.11",
    "python3.10",
    "py",
];

pub fn find() -> Result<PathBuf> {
    let mut too_old = Vec::new();
    for path in NAMES.iter().flat_map(which::which_all).flatten() {
        let said = output(Command::new(&path).args(["-c", "import sys; print(sys.version)"]));
        match said.ok().as_deref().and_then(version) {
            Some(version) if version >= OLDEST => return Ok(path),
            Some((major, minor)) => too_old.push(format!("{} is {major}.{minor}", path.display())),
            None => {}
        }
    }
    let found = match too_old.is_empty() {
        true => "there is none".to_owned(),
        false => too_old.join(", "),
    };
    let (major, minor) = OLDEST;
    bail!(
        "there is no dsh on PATH that is new enough. Fetching one needs Python {major}.{minor} or \
         later, and {found}. Install either, or pass --dsh PATH"
    )
}

fn version(said: &str) -> Option<(u32, u32)> {
    let mut parts = said.split('.');
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}
