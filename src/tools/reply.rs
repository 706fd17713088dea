//! What a request is answered with, in the one form that every interface starts from.

use super::resources;
use crate::base::error::{Code, Error, Result};
use crate::base::text;
use crate::domain::config::Toolset;
use crate::domain::event::Image;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Each kind of request has its own kind of reply.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Content(Content),
    Resources(resources::Page),
    Completions(Vec<String>),
    Toolset(Toolset),
    /// All has gone to the request's own channel.
    Ended,
    Missing(Vec<String>),
    Doing(Option<String>),
    Task(Box<super::task::JobTask>),
    Pruned(Vec<crate::service::Pruned>),
    #[serde(skip)]
    Live(Box<crate::service::panel::Live>),
}

/// A tool's output or a resource, written out for the caller.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Content {
    /// Compact JSON, unless `plain`.
    pub text: String,
    pub plain: bool,
    /// It tells of a failure: the call's, or that of the job or command that it shows.
    pub is_error: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Box<Picture>>,
}

/// An image to show beside the text. dsh's own sessions take it by reference, and get no `data`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Picture {
    pub attachment: Image,
    pub data: String,
}

/// Only a command that talks to another version's server can meet a reply that it does not expect.
pub fn unexpected() -> Error {
    Code::HostError
        .error("the server is another version of rice")
        .hint("Restart dsh, and then this command.")
}

impl Reply {
    pub fn content(self) -> Result<Content> {
        match self {
            Self::Content(content) => Ok(content),
            _ => Err(unexpected()),
        }
    }
}

impl Content {
    pub fn plain(text: String) -> Self {
        Self {
            text,
            plain: true,
            ..Self::default()
        }
    }

    pub fn json(output: &impl Serialize) -> Self {
        Self {
            text: text::json(output),
            ..Self::default()
        }
    }

    /// The output that this was written from.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.text).map_err(|_| unexpected())
    }
}

impl From<Error> for Content {
    fn from(error: Error) -> Self {
        Self {
            is_error: true,
            ..Self::json(&error)
        }
    }
}

/// What a tool's caller is shown, whether the call worked or not.
impl From<Result<Reply>> for Content {
    fn from(outcome: Result<Reply>) -> Self {
        outcome.and_then(Reply::content).unwrap_or_else(Self::from)
    }
}
