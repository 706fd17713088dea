//! Running other programs, and changing files that are the user's.

use crate::base::home::replace_file;
use anyhow::{Context, Result, bail};
use std::path::Path;
use std::process::Command;

/// What a program prints, if it succeeds.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    if !output.status.success() {
        bail!(
            "{program} failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// A file of the user's may be a link into their dotfiles, and must stay one.
pub fn replace_through_link(path: &Path, content: &[u8]) -> std::io::Result<()> {
    replace_file(&dunce::canonicalize(path).unwrap_or(path.into()), content)
}
