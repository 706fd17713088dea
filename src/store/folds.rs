//! `folds.db`: what each session's log added up to when it was last at rest, so that after a restart
//! no log has to be read again until it changes. It is only a cache: deleting it loses nothing.

use super::cache::Cache;
use super::json_column;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::{Id, text};
use crate::domain::fold::Progress;
use indexmap::IndexMap;
use rusqlite::{OptionalExtension, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;

/// A listing has a table of its own, so that reading all of them touches no fold.
const SCHEMA: &str = "
    CREATE TABLE listings (session TEXT PRIMARY KEY, listing TEXT);
    CREATE TABLE folds (session TEXT PRIMARY KEY, fold TEXT);
    CREATE TABLE results (session TEXT, job TEXT, progress TEXT, PRIMARY KEY (session, job));";

pub struct Folds {
    cache: Cache,
    path: PathBuf,
}

/// Another build may fold the same log in another way, so each has a version of its own.
fn version_of_this_build() -> i32 {
    let binary = std::env::current_exe().and_then(std::fs::metadata).ok();
    let marks = binary.map(|binary| (binary.len(), binary.modified().ok()));
    // A new file has version 0.
    BuildHasherDefault::<DefaultHasher>::default().hash_one(marks) as i32 | 1
}

impl Folds {
    pub fn new(home: &Home) -> Self {
        let path = home.file("folds.db");
        let cache = Cache::new(path.clone(), SCHEMA, version_of_this_build());
        Self { cache, path }
    }

    /// Whether anything has ever been saved.
    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// Replaces all that is saved of a session.
    pub async fn save(
        &self,
        session: Id,
        listing: impl Serialize + Send + 'static,
        fold: impl Serialize + Send + 'static,
        results: IndexMap<Id, Progress>,
    ) -> Result<()> {
        self.cache
            .run(move |db| {
                let batch = db.transaction()?;
                batch
                    .prepare_cached("INSERT OR REPLACE INTO listings VALUES (?,?)")?
                    .execute(params![session, text::json(&listing)])?;
                batch
                    .prepare_cached("INSERT OR REPLACE INTO folds VALUES (?,?)")?
                    .execute(params![session, text::json(&fold)])?;
                batch
                    .prepare_cached("DELETE FROM results WHERE session = ?")?
                    .execute([&session])?;
                for (job, progress) in &results {
                    batch
                        .prepare_cached("INSERT INTO results VALUES (?,?,?)")?
                        .execute(params![session, job, text::json(progress)])?;
                }
                batch.commit()
            })
            .await
    }

    pub async fn listings<T: DeserializeOwned + Send + 'static>(&self) -> Result<Vec<T>> {
        self.cache
            .run(|db| {
                db.prepare("SELECT listing FROM listings")?
                    .query_map([], |row| json_column(row, "listing"))?
                    .collect()
            })
            .await
    }

    /// A session's saved fold, if `is_usable` accepts it. That runs off the event loop too.
    pub async fn fold<T: DeserializeOwned + Send + 'static>(
        &self,
        session: Id,
        is_usable: fn(&T) -> bool,
    ) -> Result<Option<T>> {
        self.cache
            .run(move |db| {
                let mut query = db.prepare_cached("SELECT fold FROM folds WHERE session = ?")?;
                let saved = query.query_row([session], |row| json_column(row, "fold"));
                Ok(saved.optional()?.filter(is_usable))
            })
            .await
    }

    pub async fn result(&self, session: Id, job: Id) -> Result<Option<Progress>> {
        self.cache
            .run(move |db| {
                db.prepare_cached("SELECT progress FROM results WHERE session = ? AND job = ?")?
                    .query_row([session, job], |row| json_column(row, "progress"))
                    .optional()
            })
            .await
    }

    pub async fn keep_only(&self, sessions: Vec<Id>) -> Result<()> {
        self.cache
            .keep_only(&["listings", "folds", "results"], sessions)
            .await
    }
}
