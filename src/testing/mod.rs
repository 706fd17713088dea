//! What the unit tests share.

pub mod log;

use proptest::test_runner::{Config, RngSeed};
use std::path::{Path, PathBuf};

/// Property tests try the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(5642),
        failure_persistence: None,
        ..Config::default()
    }
}

pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Whether `UPDATE=1 cargo test` is rewriting what is generated.
pub fn is_updating() -> bool {
    std::env::var_os("UPDATE").is_some_and(|value| value == "1")
}

pub fn assert_generated(path: &str, content: &str) {
    if is_updating() {
        std::fs::write(in_checkout(path), content).unwrap();
    }
    let committed = std::fs::read_to_string(in_checkout(path)).unwrap_or_default();
    assert!(
        committed == content,
        "{path} is missing or out of date. Run `UPDATE=1 cargo test`, and read the diff"
    );
}
