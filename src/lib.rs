//! rice: an MCP server through which agents hand long jobs to DeepSeek Harness.
//! `docs/architecture.md` is the map.

mod actors;
mod base;
pub mod cli;
mod demo;
mod domain;
mod host;
mod http;
mod local;
mod mcp;
mod server;
mod service;
mod store;
#[cfg(test)]
mod testing;
mod tools;
mod workspace;
