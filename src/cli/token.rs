//! `rice token`. It works on the store directly, and a running server sees the change within a second.

use crate::base::home::Home;
use crate::base::{now_ms, text};
use crate::domain::policy::{Rights, Sandbox};
use crate::local;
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
    },
    /// List the tokens and their rights
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// End a token
    Revoke { name: String },
}

pub fn create(db: &Connection, name: &str, rights: &Rights) -> Result<String> {
    let token = tokens::create(db, name, rights)?;
    audit::record(db, now_ms(), ["local", "token_create", name, "ok"])?;
    Ok(token)
}

pub async fn run(home: &Home, action: Action) -> Result<()> {
    // A running server ends a token at once, even on a full disk.
    if let Action::Revoke { name } = &action
        && let Ok(done) = local::Link::new(home.clone(), "local", "rice token")?
            .revoke(name)
            .await
    {
        eprintln!("Revoked {name}. {}", done.note.unwrap_or_default());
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
        } => {
            println!(
                "{}",
                create(&db, &name, &tokens::rights(permission, &root)?)?
            )
        }
        Action::List { json: true } => println!("{}", text::json(&tokens::list(&db)?)),
        Action::List { json: false } => {
            println!(
                "{:<20} {:<19} {:<11} ROOTS",
                "NAME", "PERMISSION", "CREATED"
            );
            for tokens::Token {
                name,
                rights,
                created_at,
                ..
            } in tokens::list(&db)?
            {
                let created = chrono::DateTime::from_timestamp_millis(created_at)
                    .unwrap_or_default()
                    .date_naive()
                    .to_string();
                let roots: Vec<_> = rights
                    .roots
                    .iter()
                    .map(|root| root.display().to_string())
                    .collect();
                let roots = if roots.is_empty() {
                    "anywhere".into()
                } else {
                    text::printable(&roots.join(", "))
                };
                println!(
                    "{name:<20} {:<19} {created:<11} {roots}",
                    rights.ceiling.name()
                );
            }
        }
        Action::Revoke { name } => {
            tokens::revoke(&db, &name)?;
            audit::record(&db, now_ms(), ["local", "token_revoke", &name, "ok"])?;
            eprintln!("Revoked {name}.");
        }
    }
    Ok(())
}
