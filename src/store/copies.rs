//! The `copies` table: which folder each isolated session's copy stands for.

use super::Store;
use crate::base::Id;
use crate::base::error::Result;
use crate::domain::job::Spec;
use rusqlite::{OptionalExtension, params};
use std::path::{Path, PathBuf};

impl Store {
    pub async fn save_copy(&self, root: PathBuf, original: PathBuf) -> Result<()> {
        self.commit(move |db| {
            let row = params![root.to_string_lossy(), original.to_string_lossy()];
            db.prepare_cached("INSERT OR REPLACE INTO copies VALUES (?,?)")?
                .execute(row)?;
            Ok(())
        })
        .await
    }

    /// What a path in a copy stands for, then what that stands for, and so on: an isolated job may
    /// delegate one. With nothing, the path counts as itself, which no token's roots reach.
    pub fn originals_of(&self, path: &Path) -> Vec<PathBuf> {
        std::iter::successors(self.original_of(path), |path| self.original_of(path)).collect()
    }

    fn original_of(&self, path: &Path) -> Option<PathBuf> {
        if !path.starts_with(crate::base::home::copies()) {
            return None;
        }
        let sql = "SELECT original FROM copies WHERE root = ?";
        let mut query = self.db.prepare_cached(sql).ok()?;
        path.ancestors().find_map(|root| {
            let original: String = query.query_row([root.to_str()], |row| row.get(0)).ok()?;
            let below = path.strip_prefix(root).ok()?.components();
            Some(Path::new(&original).components().chain(below).collect())
        })
    }

    /// The newest other job of this one's session that has had a copy.
    pub fn last_isolated_job(&self, job: &Spec) -> Result<Option<Id>> {
        let mut query = self.db.prepare_cached(
            "SELECT id FROM jobs WHERE session = ? AND id != ? AND settled_at IS NOT NULL \
             AND state ->> '$.changes.copy' IS NOT NULL ORDER BY settled_at DESC LIMIT 1",
        )?;
        let found = query.query_row([&job.session, &job.id], |row| row.get(0));
        Ok(found.optional()?)
    }
}
