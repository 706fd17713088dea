//! Resolving paths off the event loop, where a slow disk would hold up every call.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use tokio::task::spawn_blocking;

/// The path with every link in it resolved.
pub async fn real(path: PathBuf) -> io::Result<PathBuf> {
    spawn_blocking(move || dunce::canonicalize(path)).await?
}

/// The same, or the path as it is if it leads nowhere.
pub async fn real_or_same(path: PathBuf) -> PathBuf {
    real(path.clone()).await.unwrap_or(path)
}

/// [`real_or_same`] of each, in one trip.
pub async fn all_real(
    paths: HashSet<PathBuf>,
) -> crate::base::error::Result<HashMap<PathBuf, PathBuf>> {
    let resolve = |path: PathBuf| {
        let real = dunce::canonicalize(&path).unwrap_or_else(|_| path.clone());
        (path, real)
    };
    Ok(spawn_blocking(move || paths.into_iter().map(resolve).collect()).await?)
}
