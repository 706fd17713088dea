//! The one error form that callers see: `{error, code, hint?}`.

use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    InvalidArgument,
    NotFound,
    Forbidden,
    Conflict,
    Denied,
    TooLarge,
    Overloaded,
    HostUnavailable,
    HostError,
}

impl Code {
    pub fn error(self, message: impl Into<String>) -> Error {
        Error {
            error: message.into(),
            code: self,
            hint: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error {
    pub error: String,
    pub code: Code,
    /// The next step, or the valid values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Error {
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// `given` is not among the `valid` values of `what`.
    pub fn unknown<T: AsRef<str>>(
        what: &str,
        given: &str,
        valid: impl IntoIterator<Item = T>,
    ) -> Self {
        let valid: Vec<T> = valid.into_iter().collect();
        let valid: Vec<&str> = valid.iter().map(AsRef::as_ref).collect();
        let listed = if valid.is_empty() {
            "none".to_owned()
        } else {
            valid.join(", ")
        };
        Code::InvalidArgument
            .error(format!(
                "unknown {what} {}",
                crate::base::text::quote(given)
            ))
            .hint(format!("Valid values: {listed}."))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hint {
            Some(hint) => write!(f, "{}. {hint}", self.error),
            None => f.write_str(&self.error),
        }
    }
}

impl std::error::Error for Error {}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{DiskFull, SystemIoFailure};
        let error = format!("rice cannot use its store: {cause}");
        match cause.sqlite_error_code() {
            Some(DiskFull | SystemIoFailure) => Code::Overloaded
                .error(error)
                .hint("The disk is full or failing. Free some space, then retry."),
            _ => Code::HostError
                .error(error)
                .hint("Run `rice doctor` on the machine that runs dsh."),
        }
    }
}

impl From<actix::MailboxError> for Error {
    fn from(_: actix::MailboxError) -> Self {
        Code::HostUnavailable
            .error("the actor that handled this call stopped")
            .hint("Retry, with the same requestId.")
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(_: tokio::task::JoinError) -> Self {
        Code::HostError.error("rice failed on this call; its log has the cause")
    }
}
