//! What a failed call to dsh means to a caller.

use crate::base::error::{Code, Error};
use crate::base::rpc::{self, Failure};
use crate::base::text;

pub fn timed_out(what: &str) -> Error {
    let hint = "It may still take effect. Read the state, or retry with the same requestId.";
    Code::HostUnavailable
        .error(format!("dsh did not answer {what} in time"))
        .hint(hint)
}

pub fn stopping() -> Error {
    Code::HostUnavailable
        .error("dsh or rice is stopping")
        .hint("Retry when it is back, with the same requestId.")
}

pub fn session_not_found(id: &str) -> Error {
    Code::NotFound
        .error(format!("session not found: {}", text::quote(id)))
        .hint("Use an id from session_create or session_list.")
}

impl From<Failure> for Error {
    fn from(
        Failure {
            message,
            data: name,
            ..
        }: Failure,
    ) -> Self {
        let message = text::head(&message, 2_000);
        let (code, hint) = match name.as_str() {
            rpc::CLOSED => return stopping(),
            "shim/unsupported" => (
                Code::HostError,
                Some("This version of dsh lacks the feature. The other tools still work."),
            ),
            "shim/too-large" => (Code::TooLarge, None),
            "session/writer-held" => (
                Code::Conflict,
                Some("Another dsh process has the session open. Close it there."),
            ),
            "session/steer-unavailable" => (Code::Conflict, Some("Steering needs a running turn.")),
            "session/fork-unavailable" => (
                Code::Conflict,
                Some("Fork after a turn has ended, at an index from session_history."),
            ),
            "WorkspaceActiveSessionError" => (
                Code::Conflict,
                Some("session-active: pass stopActivity: true to stop it."),
            ),
            "session/agent-busy" | "session/conflict" | "session/migration-required" => {
                (Code::Conflict, None)
            }
            "gateway/bad-request" | "session/model-unavailable" => (Code::InvalidArgument, None),
            name if name.ends_with("not-found") || name.ends_with("NOT_FOUND") => {
                (Code::NotFound, None)
            }
            name if name.ends_with("-invalid") || name.contains("IMAGE") => {
                (Code::InvalidArgument, None)
            }
            _ => (Code::HostError, None),
        };
        let error = if name.is_empty() {
            message.to_owned()
        } else {
            format!("{message} ({name})")
        };
        Self {
            error,
            code,
            hint: hint.map(str::to_owned),
        }
    }
}
