//! Reading the values of options.

use crate::base::home::expand_tilde;
use crate::base::now_ms;
use crate::domain::fold::work::Status;
use serde::de::{Deserialize, IntoDeserializer, value};
use std::path::PathBuf;
use std::time::Duration;

/// Every option that takes a path reads it so. A client that starts us has no shell to expand `~`.
pub fn path(given: &str) -> Result<PathBuf, std::convert::Infallible> {
    Ok(expand_tilde(given))
}

pub fn status(given: &str) -> Result<Status, value::Error> {
    Status::deserialize(given.into_deserializer())
}

/// A time in epoch milliseconds.
pub fn time(given: &str) -> Result<i64, &'static str> {
    if let Ok(ago) = humantime::parse_duration(given) {
        return Ok(now_ms().saturating_sub(ago.as_millis().try_into().unwrap_or(i64::MAX)));
    }
    let midnight = |_| humantime::parse_rfc3339_weak(&format!("{given} 00:00:00"));
    match humantime::parse_rfc3339_weak(given).or_else(midnight) {
        Ok(time) => Ok(chrono::DateTime::<chrono::Utc>::from(time).timestamp_millis()),
        Err(_) => Err("give a time ago such as 2h or 7d, or a date such as 2027-01-31"),
    }
}

/// A number alone is seconds, as it is for `rice wait`.
pub fn duration(given: &str) -> Result<Duration, humantime::DurationError> {
    match given.parse() {
        Ok(seconds) => Ok(Duration::from_secs(seconds)),
        Err(_) => humantime::parse_duration(given),
    }
}
