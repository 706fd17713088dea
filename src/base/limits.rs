//! Every fixed limit and deadline. `docs/reliability.md` lists the ones that callers can meet.

use std::time::Duration;

const MIB: usize = 1024 * 1024;

pub const REPLY_BYTES: usize = 40_000;
pub const BODY_BYTES: usize = 10 * MIB;
/// The values in one request, or in JSON that it carries as a string.
pub const JSON_VALUES: usize = 20_000;
/// The messages in one JSON-RPC batch.
pub const BATCH: usize = 100;
/// Large request bodies, over all open calls.
pub const BODIES_BYTES: usize = 128 * MIB;
/// One line from the shim. It has to hold a model's longest answer, or an image in base64.
pub const LINE_BYTES: usize = 256 * MIB;

pub const IMAGES: usize = 20;
pub const IMAGE_BYTES: usize = 20 * MIB;
pub const INLINE_IMAGE_BYTES: u64 = 8 * MIB as u64;
pub const DOWNLOAD_TIME: Duration = Duration::from_secs(30);
pub const REDIRECTS: usize = 5;

pub const AFTER_IDS: usize = 50;
pub const SCHEMA_BYTES: usize = 64 * 1024;
pub const RETRIES: u32 = 10;
/// One run of a job's check.
pub const CHECK_MS: u64 = 30 * 60_000;

pub const POLL_IDS: usize = 200;
pub const WAIT_MS: u64 = 3_600_000;
pub const NATIVE_WAIT_MS: u64 = 600_000;

pub const UNFINISHED_PER_SESSION: usize = 1_000;
pub const UNFINISHED: usize = 10_000;
pub const OPEN_WAITS: usize = 20_000;
/// Calls past the gateway: every open wait, and room for work beside them.
pub const OPEN_CALLS: usize = OPEN_WAITS + 4_000;
pub const HELD_CALLS: usize = 100;

/// Calls to dsh at once. More would only queue on its one thread, where they cannot be refused.
pub const HOST_CALLS: usize = 64;
pub const HOST_DEADLINE: Duration = Duration::from_secs(30);
/// For host calls that may ask a model or read every session: slash commands, the bridge, the first listing.
pub const SLOW_HOST_DEADLINE: Duration = Duration::from_secs(600);

pub const SESSION_IDLE: Duration = Duration::from_secs(300);
pub const RETENTION_MS: i64 = 30 * 24 * 3_600_000;
/// A job that has been parked for this long is cancelled.
pub const PARKED_MS: i64 = RETENTION_MS;
pub const AUDIT_ROWS: i64 = 50_000;
/// Settled jobs kept in memory in front of the store: room for a whole poll of the largest.
pub const JOB_CACHE_BYTES: usize = 64 * MIB;
pub const CACHED_JOBS: usize = 2_000;
/// Oversized replies kept for paging.
pub const OVERFLOW_BYTES: usize = 64 * MIB;
pub const SUBSCRIPTIONS: usize = 1_000;
