//! The tool catalogue. A tool is declared once, as a struct of arguments with a [`Tool`] implementation; its schema,
//! the reading of its arguments, and its entries for MCP, dsh, the CLI and the docs all come from that.

mod advice;
pub mod approvals;
pub mod bridge;
pub mod changes;
mod command;
pub mod dispatch;
mod evidence;
mod guide;
mod history;
pub mod jobs;
pub mod lists;
pub mod logs;
pub mod offers;
pub mod operator;
pub mod overflow;
mod paging;
pub mod pending;
pub mod poll;
mod queue;
pub mod reply;
pub mod requests;
pub mod resources;
pub mod result;
pub mod run;
mod sessions;
pub mod status;
pub mod task;
pub mod unsaid;
pub mod watch;

pub use guide::INSTRUCTIONS;

use crate::base::error::{Code, Error, Result};
use crate::base::schema;
use crate::domain::config::{Config, Toolset};
use crate::host::shim::NativeTool;
use crate::service::Call;
use futures_util::future::LocalBoxFuture;
use overflow::Overflow;
use reply::Content;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use std::sync::LazyLock;

pub const NATIVE_PREFIX: &str = "rice_";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Reads,
    /// It only adds: nothing that was there is changed or lost.
    Adds,
    /// It can change or end what is there, or set an agent to do so.
    Writes,
}

/// The doc comments of the struct's fields become the descriptions of its parameters.
pub trait Tool: DeserializeOwned + JsonSchema + 'static {
    const NAME: &'static str;
    const ABOUT: &'static str;
    const EFFECT: Effect = Effect::Reads;
    /// The smallest toolset that has it.
    const TOOLSET: Toolset = Toolset::Full;

    type Output: Serialize;

    async fn run(self, call: &Call) -> Result<Self::Output>;

    fn write(output: Self::Output) -> Content {
        Content::json(&output)
    }

    /// The advice in an output that may name a tool which the caller lacks.
    fn advice(_: &mut Self::Output) -> Option<&mut Option<String>> {
        None
    }

    /// The `resultId` and the offset, where the call reads on in an earlier reply and so runs nothing.
    fn reads_on(&self) -> Option<(&str, Option<usize>)> {
        None
    }
}

type Runner =
    for<'a> fn(&'a Call, &'a Overflow, Toolset, Value) -> LocalBoxFuture<'a, Result<Content>>;

pub struct Entry {
    pub name: &'static str,
    pub about: &'static str,
    pub effect: Effect,
    pub toolset: Toolset,
    /// With its bounds.
    pub schema: Value,
    runner: Runner,
}

fn entry<T: Tool>() -> Entry {
    let runner: Runner = |call, overflow, toolset, args| {
        Box::pin(async move {
            let tool: T = serde_json::from_value(args)
                .map_err(|error| Code::InvalidArgument.error(error.to_string()))?;
            if let Some((id, offset)) = tool.reads_on() {
                return overflow.read(call, id.trim(), offset.unwrap_or(0));
            }
            let mut output = tool.run(call).await?;
            if let Some(advice) = T::advice(&mut output) {
                advice::narrow(advice, toolset);
            }
            Ok(overflow.fit(call, T::write(output)))
        })
    };
    Entry {
        name: T::NAME,
        about: T::ABOUT,
        effect: T::EFFECT,
        toolset: T::TOOLSET,
        schema: schema::of::<T>(),
        runner,
    }
}

static CATALOGUE: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    vec![
        entry::<run::Run>(),
        entry::<guide::GetStarted>(),
        entry::<offers::ModelList>(),
        entry::<offers::PermissionList>(),
        entry::<changes::JobDiff>(),
        entry::<changes::JobApply>(),
        entry::<changes::JobUndo>(),
        entry::<sessions::Create>(),
        entry::<jobs::Prompt>(),
        entry::<jobs::Submit>(),
        entry::<poll::Poll>(),
        entry::<jobs::ReadResult>(),
        entry::<jobs::Cancel>(),
        entry::<queue::Queue>(),
        entry::<requests::RequestList>(),
        entry::<approvals::List>(),
        entry::<approvals::AnswerApproval>(),
        entry::<approvals::AnswerQuestion>(),
        entry::<approvals::Policy>(),
        entry::<lists::SessionList>(),
        entry::<lists::ArchiveList>(),
        entry::<history::Meta>(),
        entry::<history::History>(),
        entry::<history::Search>(),
        entry::<history::AttachmentRead>(),
        entry::<lists::SubagentList>(),
        entry::<lists::WorkspaceList>(),
        entry::<sessions::SetPermission>(),
        entry::<sessions::SelectModel>(),
        entry::<sessions::Rename>(),
        entry::<sessions::Fork>(),
        entry::<command::Command>(),
        entry::<sessions::Archive>(),
        entry::<sessions::Unarchive>(),
        entry::<bridge::Describe>(),
        entry::<bridge::BridgeCall>(),
        entry::<offers::ListTools>(),
        entry::<status::DshStatus>(),
        entry::<status::Echo>(),
    ]
});

impl Entry {
    async fn run(
        &self,
        call: &Call,
        overflow: &Overflow,
        toolset: Toolset,
        args: Map<String, Value>,
    ) -> Result<Content> {
        let args = schema::read_members(&self.schema, "", args)?;
        let mut outcome = (self.runner)(call, overflow, toolset, args.into()).await;
        if let Err(error) = &mut outcome {
            advice::narrow(&mut error.hint, toolset);
        }
        outcome
    }

    pub fn input_schema(&self) -> Value {
        schema::published(&self.schema)
    }
}

pub fn all(toolset: Toolset) -> impl Iterator<Item = &'static Entry> {
    CATALOGUE
        .iter()
        .filter(move |entry| entry.toolset >= toolset)
}

pub fn find(name: &str) -> Result<&'static Entry> {
    let names = CATALOGUE.iter().map(|entry| entry.name);
    CATALOGUE
        .iter()
        .find(|entry| entry.name == name)
        .ok_or_else(|| Error::unknown("tool", name, names))
}

/// The definitions that the shim registers in dsh. Where they name each other, they use the prefix.
pub fn native(config: &Config) -> Vec<NativeTool> {
    let prefixed = |text: String| {
        let names = CATALOGUE
            .iter()
            .map(|entry| entry.name)
            .filter(|name| name.contains('_'));
        names.fold(text, |text, name| {
            text.replace(&format!(" {name}"), &format!(" {NATIVE_PREFIX}{name}"))
        })
    };
    let define = |entry: &Entry| {
        let parameters: Value =
            serde_json::from_str(&prefixed(entry.input_schema().to_string())).unwrap_or_default();
        NativeTool {
            name: format!("{NATIVE_PREFIX}{}", entry.name),
            tool: entry.name,
            jobs: entry.toolset == Toolset::Jobs,
            description: prefixed(entry.about.into()),
            parameters,
        }
    };
    all(config.self_toolset)
        .filter(|_| config.self_tools_enabled)
        .map(define)
        .collect()
}
