//! rice: an MCP server through which agents hand long jobs to DeepSeek Harness. `docs/architecture.md` is the map.

mod access;
mod actors;
mod app;
mod auth;
mod cache;
mod changes;
pub mod cli;
mod config;
mod demo;
mod error;
mod fold;
mod home;
mod host;
mod http;
mod index;
mod job;
mod lane;
mod limits;
mod local;
mod mcp;
mod metrics;
mod mirror;
mod package;
mod policy;
mod reply;
mod resources;
mod rpc;
mod schema;
mod secret;
mod serve;
mod settings;
mod setup;
mod stdio;
mod store;
#[cfg(test)]
mod testing;
mod text;
mod tools;

const NAME: &str = env!("CARGO_PKG_NAME");
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The id of a session, job, message or approval, or a caller's name.
type Id = std::sync::Arc<str>;

fn new_id() -> Id {
    uuid::Uuid::new_v4().to_string().into()
}

/// Times are epoch milliseconds everywhere.
fn now_ms() -> i64 {
    chrono::Utc::now().timestamp_millis()
}
