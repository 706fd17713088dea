//! The rules, as pure functions and plain data: no I/O, no runtime and no clock.

pub mod approval;
pub mod changes;
pub mod config;
pub mod confinement;
pub mod event;
pub mod fold;
pub mod job;
pub mod policy;
pub mod record;
pub mod settings_file;
