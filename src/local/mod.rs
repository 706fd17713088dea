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

/// What the two ends send each other after the greeting. A command may meet a server of another version.
mod method {
    pub const REQUEST: &str = "request";
    pub const REVOKE: &str = "revoke";
    pub const OPEN_LOG: &str = "log.open";
    pub const NEXT_OF_LOG: &str = "log.next";
    pub const PANEL: &str = "panel";
    pub const FOLLOW_SETTINGS: &str = "settings.follow";
    pub const SUBSCRIPTIONS: &str = "subscriptions";
    pub const HANGUP: &str = "hangup";
    pub const WATCH: &str = "watch";
    pub const CHANGE: &str = "change";
}

/// The first line of a connection.
#[derive(Serialize, Deserialize)]
struct Greeting {
    secret: String,
    name: Id,
    program: String,
}
