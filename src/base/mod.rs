//! Plumbing that knows nothing of jobs or of dsh.

pub mod cache;
pub mod error;
pub mod home;
pub mod json;
pub mod limits;
pub mod lines;
pub mod net;
pub mod package;
pub mod paths;
pub mod rpc;
pub mod schema;
pub mod secret;
pub mod signal;
pub mod stdio;
pub mod text;

pub const NAME: &str = env!("CARGO_PKG_NAME");
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The id of a session, job, message or approval, or a caller's name.
pub type Id = std::sync::Arc<str>;

pub fn new_id() -> Id {
    uuid::Uuid::new_v4().to_string().into()
}

/// Times are epoch milliseconds everywhere.
pub fn now_ms() -> i64 {
    chrono::Utc::now().timestamp_millis()
}
