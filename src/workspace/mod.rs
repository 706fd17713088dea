//! Snapshots, copies and merges of checkouts, on the git command.
