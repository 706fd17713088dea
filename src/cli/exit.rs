//! The exit statuses that every command shares.

use crate::base::error::{Code, Error};

pub const FAILED: u8 = 1;
pub const WRONG_USAGE: u8 = 2;
pub const NEEDS_ANSWER: u8 = 3;
pub const TIMED_OUT: u8 = 4;
pub const UNAVAILABLE: u8 = 5;
pub const PARKED: u8 = 6;

/// Of a command whose call the server refused, or never got.
pub fn of_call(error: &Error) -> u8 {
    if error.code == Code::HostUnavailable {
        UNAVAILABLE
    } else {
        FAILED
    }
}

/// Of a command that ended in an error.
pub fn of_failure(failure: &anyhow::Error) -> u8 {
    match failure.downcast_ref::<Error>() {
        Some(error) if error.code == Code::InvalidArgument => WRONG_USAGE,
        Some(error) => of_call(error),
        None => FAILED,
    }
}
