//! The wiring: the one place that knows every part.

mod inbound;
pub mod serve;
#[cfg(test)]
mod tests;
mod wiring;
