//! Judging a command when its turn comes. The session's permission may have changed while the
//! command waited.

use super::Lease;
use crate::base::error::Result;
use crate::domain::policy::{Rights, Rules};

/// The rights of whoever gave a command.
#[derive(Clone)]
pub struct Guard(pub Rights);

impl Guard {
    /// Resolves when the fold is current, and the rights cover the session as it is now. For a
    /// limited caller, dsh is then held to the folder that was judged.
    pub(super) async fn pass(&self, session: &Lease) -> Result<()> {
        session.sync().await?;
        if self.0.is_full() {
            return Ok(());
        }
        let deps = session.deps();
        let target = session.target().await;
        Rules::control_in(&deps.home, &self.0, &target)?;
        let cwd = session.header().cwd.clone();
        deps.host.pin_folder(&cwd, &target.cwd).await
    }
}
