//! `rice token`. It works on the store directly, and a running server sees the change within a second.

use crate::base::home::Home;
use crate::base::{now_ms, text};
use crate::domain::policy::Sandbox;
use crate::local;
use crate::store::tokens::Scope;
use crate::store::{self, audit, tokens};
use anyhow::Result;
use rusqlite::Connection;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Make a token and print it. Only its digest is kept, so it cannot be shown again
    Create {
        /// Who will hold it. The audit log and approvals use this name
        name: String,
        /// The most that its sessions may do [default: danger-full-access, or workspace-write with --root]
        #[arg(long)]
        permission: Option<Sandbox>,
        /// Keep it to this folder. May be repeated
        #[arg(long, value_name = "DIR")]
        root: Vec<String>,
        /// Let it read /metrics, and nothing else
        #[arg(long, conflicts_with_all = ["permission", "root"])]
        metrics: bool,
    },
    /// List the tokens and their rights
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// End a token, and cancel its unfinished jobs
    Revoke { name: String },
}

pub fn create(db: &Connection, name: &str, scope: &Scope) -> Result<String> {
    let token = tokens::create(db, name, scope)?;
    let columns = ["local", "token_create", name, "ok", &scope.to_string()];
    audit::record(db, now_ms(), columns)?;
    Ok(token)
}

fn print_table(tokens: &[tokens::Token]) {
    say!(
        "{:<20} {:<19} {:<11} ROOTS",
        "NAME",
        "PERMISSION",
        "CREATED"
    );
    for token in tokens {
        let created = chrono::DateTime::from_timestamp_millis(token.created_at);
        let created = created.unwrap_or_default().date_naive().to_string();
        let permission = token.scope.permission();
        let folders = token.scope.folders();
        say!(
            "{:<20} {permission:<19} {created:<11} {folders}",
            token.name
        );
    }
}

pub async fn run(home: &Home, action: Action) -> Result<()> {
    // A running server ends a token at once, even on a full disk.
    if let Action::Revoke { name } = &action
        && let Ok(done) = local::Link::new(home.clone(), "local", "rice token")?
            .revoke(name)
            .await
    {
        let warning = done.note.map(|note| format!(" {note}"));
        note!("Revoked {name}.{}", warning.unwrap_or_default());
        return Ok(());
    }
    home.prepare()?;
    // The store would refuse too, but in words that suggest damage.
    tempfile::tempfile_in(home.state()).map_err(|cause| local::unproven(home, &cause))?;
    let db = store::open(home)?;
    match action {
        Action::Create {
            name,
            permission,
            root,
            metrics,
        } => {
            let scope = Scope::new(permission, &root, metrics)?;
            say!("{}", create(&db, &name, &scope)?);
        }
        Action::List { json: true } => super::show_json(&text::json(&tokens::list(&db)?)),
        Action::List { json: false } => print_table(&tokens::list(&db)?),
        Action::Revoke { name } => {
            tokens::revoke(&db, &name)?;
            audit::record(&db, now_ms(), ["local", "token_revoke", &name, "ok", ""])?;
            note!("Revoked {name}.");
        }
    }
    Ok(())
}
