//! Making secrets, and the digests that stand for them wherever something is kept.

use sha2::{Digest, Sha256};
use uuid::Uuid;

pub fn mint() -> String {
    format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}

/// Secrets are compared by digest, so the time that a comparison takes says nothing about them.
pub fn digest(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}
