//! The limits of snapshots and copies. `docs/changes.md` lists the ones that callers can meet.

use std::time::Duration;

pub const FILES: usize = 500_000;
pub const UNTRACKED_BYTES: u64 = 4 << 30;
/// A larger ignored file is treated like an ignored folder.
pub const LOOSE_BYTES: u64 = 1 << 20;
pub const DEPTH: usize = 200;
/// An ignore file, or one of git's small files that point somewhere.
pub const RULES_BYTES: u64 = 4 << 20;

/// Without reflinks, one copy's ignored folders get this fraction of `copiesMaxBytes`.
pub const IGNORED_SHARE: u64 = 10;

/// Changed files in a job's record.
pub const PATHS: usize = 1_000;
/// Names in each of a result's other lists.
pub const NAMES: usize = 20;

/// A job may have put a pipe where git expects a file.
pub const USER_GIT_TIME: Duration = Duration::from_secs(60);
pub const STORE_GIT_TIME: Duration = Duration::from_secs(1_800);
/// Each import adds a pack, and each pack slows every later git command a little.
pub const PACKS: usize = 48;
