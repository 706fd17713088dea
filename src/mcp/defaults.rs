//! The defaults of a tool call that only its client decides: the folder that it works in, and how long it can wait.

use super::{Context, Route, Visit};
use crate::tools::unsaid::{self, Arguments};
use semver::Version;

/// What a wait leaves of a client's own limit, for accepting the job and for the reply.
const MARGIN_MS: u64 = 20_000;

/// A client that lets a call run for minutes.
struct Patient {
    name: &'static str,
    /// The oldest release that `scripts/clients` has tried.
    since: Version,
    limit_ms: u64,
    /// The variable with which a user lowers that limit. A server over stdio inherits it.
    limit_variable: Option<&'static str>,
}

static PATIENT: [Patient; 2] = [
    Patient {
        name: "claude-code",
        since: Version::new(2, 1, 358),
        limit_ms: 1_800_000,
        limit_variable: Some("MCP_TOOL_TIMEOUT"),
    },
    Patient {
        name: "codex-mcp-client",
        since: Version::new(0, 177, 4),
        limit_ms: 300_000,
        limit_variable: None,
    },
];

/// A client that has no project open starts its servers in the root or in the user's home. Neither is a place for a
/// job that nobody sent there.
fn own_folder() -> Option<String> {
    let folder = std::env::current_dir().ok()?;
    let home = std::env::home_dir().and_then(|home| dunce::canonicalize(home).ok());
    if folder.parent().is_none() || home.is_some_and(|home| home.starts_with(&folder)) {
        return None;
    }
    folder.into_os_string().into_string().ok()
}

impl Visit {
    fn is_stdio(&self) -> bool {
        matches!(self.route, Route::Relay(_))
    }

    /// The client's name and version.
    fn client(&self, context: &Context) -> Option<(String, String)> {
        if self.is_stdio() {
            return context
                .client_info()
                .map(|client| (client.name, client.version));
        }
        let (name, version) = self
            .user_agent
            .as_ref()?
            .split(' ')
            .next()?
            .split_once('/')?;
        Some((name.to_owned(), version.to_owned()))
    }

    /// Gives a job that names no place the folder of `rice stdio`.
    pub(super) fn add_folder(&self, tool: &str, args: &mut Arguments) {
        if self.is_stdio()
            && unsaid::lacks_folder(tool, args)
            && let Some(folder) = own_folder()
        {
            args.insert("cwd".into(), folder.into());
        }
    }

    /// How long the client lets this call wait, where we know that and the call does not say.
    pub(super) fn patience_ms(
        &self,
        tool: &str,
        args: &Arguments,
        context: &Context,
    ) -> Option<u64> {
        unsaid::wait_argument(tool, args)?;
        let (name, version) = self.client(context)?;
        let known = PATIENT.iter().find(|known| known.name == name)?;
        // Without progress, the call looks dead to the client and to any proxy on the way.
        let hears_progress = self.takes_progress && context.meta.get_progress_token().is_some();
        if !hears_progress || Version::parse(&version).ok()? < known.since {
            return None;
        }
        let variable = known.limit_variable.filter(|_| self.is_stdio());
        let lowered = variable.and_then(|name| std::env::var(name).ok()?.parse().ok());
        let limit_ms = known.limit_ms.min(lowered.unwrap_or(u64::MAX));
        Some(limit_ms.saturating_sub(MARGIN_MS))
    }
}
