//! The `rice run` line that `rice up --demo` offers.

use super::line;
use crate::base::home::Home;
use crate::demo::checkout::{self, CHECK, TASK};
use std::path::Path;

/// Makes the demo's checkout in `workspace`, and prints the line that repairs it.
pub fn invite(home: &Home, workspace: &Path) {
    let folder = workspace.join("invoices");
    if let Err(error) = checkout::make(&folder) {
        return say!("\nThe demo has no checkout for `rice run`: {error:#}");
    }
    let folder = folder.to_string_lossy();
    say!("\nThe demo has a checkout whose test fails. Have it repaired, from another terminal:");
    say!(
        "    {}",
        line::of(home, "run", &["-C", &folder, "--verify", CHECK, TASK])
    );
}
