//! The local link, by which `rice` commands reach the running server over a loopback socket.
//!
//! A command proves its right by writing to the state folder, which dsh's sandbox forbids: it leaves a file named for
//! the digest of a secret, and sends the secret. The server takes the file away, so nothing usable ever rests on disk.

mod command;
mod server;

pub use command::{Link, unproven};
pub use server::{is_announced, serve, withdraw};

use crate::base::Id;
use serde::{Deserialize, Serialize};
use std::time::Duration;

const ADDRESS_FILE: &str = "link";
const PROOFS: &str = "proofs";
const GREETING_DEADLINE: Duration = Duration::from_secs(5);
const WELCOME: &str = "welcome\n";
/// The first line of a connection.
#[derive(Serialize, Deserialize)]
struct Greeting {
    secret: String,
    name: Id,
    program: String,
}
