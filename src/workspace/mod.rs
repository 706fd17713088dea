//! Snapshots, copies and merges of checkouts, on the git command. Everything here blocks.
//!
//! git only ever sees a private bare store, with no work tree and none of the user's settings. rice reads and
//! writes the folders itself, so bytes are never converted, and nothing that a job has planted is run or followed.

mod apply;
mod branch;
mod bulk;
mod capture;
mod checkout;
mod copy;
mod diff;
mod disk;
mod git;
mod history;
mod import;
mod index;
mod journal;
mod landing;
mod ledger;
mod limits;
mod mirror;
mod modes;
mod place;
mod pool;
mod queue;
mod repository;
mod rules;
mod scan;
mod snapshot;
mod store;
#[cfg(all(test, unix))]
mod tests;
mod upkeep;

pub use checkout::{Checkout, Order, Workspace};
pub use diff::{Change, Diff, FileChange};
pub use git::version as git_version;

use crate::base::error::{Code, Error};
use sha2::{Digest, Sha256};
use std::io::ErrorKind;

/// Turns a failure of this module into what a caller is told.
pub fn explain(cause: anyhow::Error) -> Error {
    if let Some(error) = cause.downcast_ref::<Error>() {
        return error.clone();
    }
    let text = format!("{cause:#}");
    let kind = cause.downcast_ref().map(std::io::Error::kind);
    let is_full = matches!(
        kind,
        Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
    );
    if is_full || text.contains("No space left on device") {
        return disk_full(&text);
    }
    Code::HostError
        .error(text)
        .hint("Run `rice doctor` on the machine that runs dsh.")
}

fn disk_full(detail: &str) -> Error {
    Code::Overloaded
        .error(format!("the disk is full: {detail}"))
        .hint("Free some space, then retry.")
}

/// A file name for a text that a caller chose.
fn digest(text: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(text)[..10])
}
