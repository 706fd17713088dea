//! HTTP, on actix-web: the MCP endpoint with `/metrics` on the configured port, and the operator's API on another.

pub mod guard;
pub mod listener;
mod mcp;
pub mod operator;
mod sse;
