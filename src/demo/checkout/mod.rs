//! The demo's checkout. Its test fails, and the scripted model needs two tries to mend it.

use anyhow::{Context, Result, ensure};
use std::path::Path;
use std::process::Command;

pub const TASK: &str = "Fix the rounding of VAT";
pub const CHECK: &str = "sh test.sh";

const FILES: [(&str, &str); 2] = [
    ("invoice.sh", include_str!("invoice.sh")),
    ("test.sh", include_str!("test.sh")),
];

/// The directives that a message stands for: those of the repair if it is the demo's task, or else its own.
pub fn script_of(message: &str) -> &str {
    if message.lines().next() == Some(TASK) {
        include_str!("script.txt")
    } else {
        message
    }
}

/// Makes the repository in a new folder. The user's own git settings, such as signing and hooks, play no part.
pub fn make(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    for (name, content) in FILES {
        std::fs::write(folder.join(name), content)?;
    }
    for action in [&["init"][..], &["add", "."], &["commit", "-m", "Add VAT"]] {
        let ran = Command::new("git")
            .args(["-c", "user.name=rice", "-c", "user.email=demo@example.com"])
            .args(action)
            .current_dir(folder)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .output()
            .context("cannot run git")?;
        let said = String::from_utf8_lossy(&ran.stderr);
        ensure!(ran.status.success(), "git {} failed: {said}", action[0]);
    }
    Ok(())
}
