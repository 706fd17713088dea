//! The `tokens` table. The `rice token` commands use it directly, so they work whether or not the server runs.

use super::{Store, json_column, name_column};
use crate::base::error::{Code, Error, Result};
use crate::base::home::expand_tilde;
use crate::base::{Id, now_ms, secret, text};
use crate::domain::policy::{Caller, Rights, Sandbox, Standing};
use rusqlite::{Connection, params};
use serde::Serialize;
use std::fmt;

/// A token's id is the start of its digest. `migrations/2.sql` counts on that.
const ID_CHARS: usize = 16;
/// Callers that are not tokens.
const RESERVED: [&str; 5] = ["local", "config", "operator", "rice", "dsh"];

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Token {
    pub name: Id,
    #[serde(skip)]
    pub digest: String,
    #[serde(flatten)]
    pub scope: Scope,
    pub created_at: i64,
}

impl Token {
    pub fn caller(&self) -> Caller {
        Caller {
            name: self.name.clone(),
            rights: self.scope.rights.clone(),
            standing: match self.scope.metrics {
                true => Standing::Scraper,
                false => Standing::Token(text::head(&self.digest, ID_CHARS).into()),
            },
        }
    }
}

/// What a token opens.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Scope {
    #[serde(flatten)]
    pub rights: Rights,
    /// It opens `/metrics` alone, whatever its rights say.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub metrics: bool,
}

impl Scope {
    /// What an operator's choices come to.
    pub fn new(permission: Option<Sandbox>, roots: &[String], metrics: bool) -> Result<Self> {
        if metrics && (permission.is_some() || !roots.is_empty()) {
            let why = "a token for /metrics takes no permission and no roots";
            return Err(Code::InvalidArgument.error(why));
        }
        let permission = permission.or(metrics.then_some(Sandbox::ReadOnly));
        let rights = rights(permission, roots)?;
        Ok(Self { rights, metrics })
    }

    pub fn permission(&self) -> &'static str {
        match self.metrics {
            true => "metrics only",
            false => self.rights.ceiling.name(),
        }
    }

    pub fn folders(&self) -> String {
        let roots = self.rights.roots.iter();
        let roots: Vec<_> = roots.map(|root| root.to_string_lossy()).collect();
        match roots.is_empty() {
            true if self.metrics => "nowhere".into(),
            true => "anywhere".into(),
            false => roots.join(", "),
        }
    }
}

impl From<Rights> for Scope {
    fn from(rights: Rights) -> Self {
        Self {
            rights,
            metrics: false,
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", self.permission(), self.folders())
    }
}

pub fn check_name(name: &str) -> Result<()> {
    let plain = |c: char| c.is_alphanumeric() || "._-".contains(c);
    if (1..=64).contains(&name.chars().count()) && name.chars().all(plain) {
        return Ok(());
    }
    let error = Code::InvalidArgument.error(format!("{} is not a valid name", text::quote(name)));
    Err(error.hint("Use 1 to 64 letters, digits, dots, dashes and underscores."))
}

/// Roots imply `workspace-write`.
fn rights(permission: Option<Sandbox>, roots: &[String]) -> Result<Rights> {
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
pub fn create(db: &Connection, name: &str, scope: &Scope) -> Result<String> {
    let token = mint();
    insert(db, name, &token, scope)?;
    Ok(token)
}

pub fn insert(db: &Connection, name: &str, token: &str, scope: &Scope) -> Result<()> {
    check_name(name)?;
    let row = params![
        name,
        secret::digest(token),
        scope.rights.ceiling.name(),
        text::json(&scope.rights.roots),
        now_ms(),
        scope.metrics
    ];
    let is_reserved = RESERVED.iter().any(|word| word.eq_ignore_ascii_case(name));
    if is_reserved || db.execute("INSERT OR IGNORE INTO tokens VALUES (?,?,?,?,?,?)", row)? == 0 {
        return Err(Code::Conflict
            .error(format!("the name {name} is taken"))
            .hint("Choose another, or revoke that token."));
    }
    unsubscribe(db, name)
}

/// Subscriptions were judged by the rights that this name had when they were made.
fn unsubscribe(db: &Connection, name: &str) -> Result<()> {
    db.execute(
        "UPDATE clients SET subscriptions = '[]' WHERE caller = ?",
        [name],
    )?;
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
            scope: Scope {
                rights,
                metrics: row.get("metrics")?,
            },
            created_at: row.get("created_at")?,
        })
    })?;
    Ok(tokens.collect::<rusqlite::Result<_>>()?)
}

pub fn limit(db: &Connection, name: &str, rights: &Rights) -> Result<()> {
    let row = params![rights.ceiling.name(), text::json(&rights.roots), name];
    let update = "UPDATE tokens SET permission = ?, roots = ? WHERE name = ?";
    found(name, db.execute(update, row)?)?;
    unsubscribe(db, name)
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
