//! The store's file: opening it, migrating it, checking it and copying it.

use crate::base::home::Home;
use crate::base::text;
use anyhow::{Context, Result, anyhow, bail, ensure};
use rusqlite::Connection;
use rusqlite_migration::{M, Migrations};
use std::fs::File;
use std::path::Path;
use std::time::Duration;

pub const NAME: &str = "store.db";
/// Step N takes a store from format N to N + 1. Released steps never change.
const STEPS: &[M] = &[
    M::up(include_str!("migrations/1.sql")),
    M::up(include_str!("migrations/2.sql")),
];
pub const FORMAT: usize = STEPS.len();

const DAMAGED: &str = "it is damaged, and was left as it is. Restore it from a backup, or move \
    it away to start empty";
const BUSY_DEADLINE: Duration = Duration::from_secs(10);

/// Opens the store for a command, creating or migrating it. One that cannot be used is left
/// exactly as it is.
pub fn open(home: &Home) -> Result<Connection> {
    in_context(home, || {
        let mut db = connect(home)?;
        // A server of an older format must not have its tables changed under it. One that is
        // starting is about to migrate them itself.
        for _ in 0..100 {
            if format(&db)? == FORMAT {
                return Ok(db);
            }
            let lock = File::create(home.lock_file())?;
            if lock.try_lock().is_ok() {
                migrate(&mut db)?;
                return Ok(db);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        bail!("an older rice is running on it. Restart dsh, then try again")
    })
}

/// Opens the store for a command, and reads every page of it.
pub fn open_checked(home: &Home) -> Result<Connection> {
    let db = open(home)?;
    in_context(home, || check(&db))?;
    Ok(db)
}

/// Opens and checks the store for the server, which holds the profile's lock.
pub(super) fn open_locked(home: &Home) -> Result<Connection> {
    in_context(home, || {
        let mut db = connect(home)?;
        check(&db)?;
        migrate(&mut db)?;
        Ok(db)
    })
}

/// Writes a whole and consistent copy to a new file, whether or not the server runs.
pub fn backup(home: &Home, to: &Path) -> Result<()> {
    let db = open(home)?;
    let failed = || format!("cannot write {}", to.display());
    let folder = std::path::absolute(to)?.with_file_name("");
    // Private to the user from the start, and under its name only when it is whole.
    let copy = tempfile::NamedTempFile::new_in(folder).with_context(failed)?;
    db.execute("VACUUM INTO ?", [copy.path().to_str()])
        .with_context(failed)?;
    copy.as_file().sync_all().with_context(failed)?;
    copy.persist_noclobber(to)
        .map_err(|failure| failure.error)
        .with_context(failed)?;
    Ok(())
}

fn in_context<T>(home: &Home, work: impl FnOnce() -> Result<T>) -> Result<T> {
    home.prepare()?;
    work().with_context(|| format!("cannot use the store {}", home.file(NAME).display()))
}

pub(super) fn connect(home: &Home) -> Result<Connection> {
    let db = Connection::open(home.file(NAME))?;
    db.busy_timeout(BUSY_DEADLINE)?;
    let found = format(&db)?;
    ensure!(
        found <= FORMAT,
        "it has format {found}, from a newer rice; this one reads up to {FORMAT}. Upgrade rice"
    );
    db.pragma_update(None, "journal_mode", "WAL")
        .map_err(explain)?;
    db.pragma_update(None, "synchronous", "FULL")?;
    // On macOS a plain fsync leaves the data in the drive's cache. Elsewhere this does nothing.
    db.pragma_update(None, "fullfsync", true)?;
    db.pragma_update(None, "foreign_keys", true)?;
    Ok(db)
}

fn format(db: &Connection) -> Result<usize> {
    let found = db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
    Ok(found.map_err(explain)? as usize)
}

fn migrate(db: &mut Connection) -> Result<()> {
    Ok(Migrations::from_slice(STEPS).to_latest(db)?)
}

fn check(db: &Connection) -> Result<()> {
    let verdict = db.pragma_query_value(None, "quick_check", |row| row.get::<_, String>(0));
    let verdict = verdict.unwrap_or_else(|error| error.to_string());
    ensure!(verdict == "ok", "{DAMAGED} ({})", text::quote(&verdict));
    Ok(())
}

fn explain(error: rusqlite::Error) -> anyhow::Error {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    match error.sqlite_error_code() {
        Some(DatabaseCorrupt | NotADatabase) => anyhow!("{DAMAGED} ({error})"),
        _ => error.into(),
    }
}
