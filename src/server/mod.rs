//! The wiring: the one place that knows every part.

pub mod app;
pub mod inbound;
pub mod serve;
