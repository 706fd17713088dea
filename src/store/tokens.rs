//! The `tokens` table. The `rice token` commands use it directly, so they work whether or not the server runs.

use super::{Store, json_column, name_column};
use crate::base::error::{Code, Error, Result};
use crate::base::home::expand_tilde;
use crate::base::{Id, now_ms, secret, text};
use crate::domain::policy::{Rights, Sandbox};
use rusqlite::{Connection, params};
use serde::Serialize;

/// Callers that are not tokens.
const RESERVED: [&str; 5] = ["local", "config", "operator", "rice", "dsh"];

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub name: Id,
    #[serde(skip)]
    pub digest: String,
    #[serde(flatten)]
    pub rights: Rights,
    pub created_at: i64,
}

pub fn check_name(name: &str) -> Result<()> {
    let plain = |c: char| c.is_alphanumeric() || "._-".contains(c);
    if (1..=64).contains(&name.chars().count()) && name.chars().all(plain) {
        return Ok(());
    }
    let error = Code::InvalidArgument.error(format!("{} is not a valid name", text::quote(name)));
    Err(error.hint("Use 1 to 64 letters, digits, dots, dashes and underscores."))
}

/// The rights that an operator's choices come to. Roots imply `workspace-write`.
pub fn rights(permission: Option<Sandbox>, roots: &[String]) -> Result<Rights> {
    let ceiling = permission.unwrap_or(if roots.is_empty() {
        Sandbox::DangerFullAccess
    } else {
        Sandbox::WorkspaceWrite
    });
    if ceiling == Sandbox::DangerFullAccess && !roots.is_empty() {
        let error = Code::InvalidArgument
            .error("roots cannot confine danger-full-access, which writes anywhere");
        return Err(error.hint("Give workspace-write or read-only with roots, or give no roots."));
    }
    let resolve = |root: &String| {
        let real = dunce::canonicalize(expand_tilde(root))
            .ok()
            .filter(|real| real.is_dir() && real.to_str().is_some());
        real.ok_or_else(|| {
            Code::InvalidArgument.error(format!(
                "root {} is not an existing folder",
                text::quote(root)
            ))
        })
    };
    Ok(Rights {
        ceiling,
        roots: roots.iter().map(resolve).collect::<Result<_>>()?,
    })
}

pub fn mint() -> String {
    format!("rice_{}", secret::mint())
}

/// Returns the token itself, which is kept nowhere.
pub fn create(db: &Connection, name: &str, rights: &Rights) -> Result<String> {
    let token = mint();
    insert(db, name, &token, rights)?;
    Ok(token)
}

pub fn insert(db: &Connection, name: &str, token: &str, rights: &Rights) -> Result<()> {
    check_name(name)?;
    let row = params![
        name,
        secret::digest(token),
        rights.ceiling.name(),
        text::json(&rights.roots),
        now_ms()
    ];
    if RESERVED.contains(&name)
        || db.execute("INSERT OR IGNORE INTO tokens VALUES (?,?,?,?,?)", row)? == 0
    {
        return Err(Code::Conflict
            .error(format!("the name {name} is taken"))
            .hint("Choose another, or revoke that token."));
    }
    Ok(())
}

pub fn list(db: &Connection) -> Result<Vec<Token>> {
    let mut query = db.prepare_cached("SELECT * FROM tokens ORDER BY name")?;
    let tokens = query.query_map([], |row| {
        let rights = Rights {
            ceiling: name_column(row, "permission")?,
            roots: json_column(row, "roots")?,
        };
        Ok(Token {
            name: row.get("name")?,
            digest: row.get("digest")?,
            rights,
            created_at: row.get("created_at")?,
        })
    })?;
    Ok(tokens.collect::<rusqlite::Result<_>>()?)
}

pub fn limit(db: &Connection, name: &str, rights: &Rights) -> Result<()> {
    let row = params![rights.ceiling.name(), text::json(&rights.roots), name];
    found(
        name,
        db.execute(
            "UPDATE tokens SET permission = ?, roots = ? WHERE name = ?",
            row,
        )?,
    )
}

pub fn revoke(db: &Connection, name: &str) -> Result<()> {
    found(
        name,
        db.execute("DELETE FROM tokens WHERE name = ?", [name])?,
    )
}

pub fn unknown(name: &str) -> Error {
    Code::NotFound
        .error(format!("no token is named {}", text::quote(name)))
        .hint("See `rice token list`.")
}

fn found(name: &str, rows: usize) -> Result<()> {
    if rows == 0 {
        Err(unknown(name))
    } else {
        Ok(())
    }
}

impl Store {
    pub fn tokens(&self) -> Result<Vec<Token>> {
        list(&self.db)
    }

    pub async fn delete_token(&self, digest: String) -> Result<()> {
        self.commit(move |db| {
            db.execute("DELETE FROM tokens WHERE digest = ?", [&digest])?;
            Ok(())
        })
        .await
    }
}
