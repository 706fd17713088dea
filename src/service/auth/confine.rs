//! Binding a session to the limits of whoever sends it work.

use crate::actors::session::Lease;
use crate::base::error::{Code, Result};
use crate::base::paths;
use crate::domain::confinement::{Boundaries, Sent};
use crate::domain::policy::Action;
use crate::host::confinement::Confinements;
use crate::service::{Call, Service};
use std::path::Path;
use std::rc::Rc;

impl Service {
    pub(in crate::service) fn confinements(&self) -> Confinements {
        Confinements::at(&self.parts.home.dsh)
    }

    /// Every job needs them, and they change only with the settings.
    fn boundaries(&self) -> Rc<Boundaries> {
        self.boundaries.get(&self.config(), |config| {
            self.confinements().boundaries(config)
        })
    }

    /// Puts the settings in force for every confined session, from its next tool call.
    pub(in crate::service) fn publish_boundaries(&self) -> Result<()> {
        let profile = &self.parts.home.profile;
        self.confinements().publish(profile, &self.boundaries())
    }
}

impl Call {
    /// What keeps confinement from being enforced in full, if anything.
    pub async fn confinement_gaps(&self) -> Result<Vec<String>> {
        self.parts().host.confinement_gaps().await
    }

    /// Refuses work in a session that could not be held to this caller's limits.
    pub(in crate::service) async fn check_confinable(&self) -> Result<()> {
        if !self.caller.driver().limited || !self.config().require_confinement {
            return Ok(());
        }
        let gaps = self.confinement_gaps().await?;
        if gaps.is_empty() {
            return Ok(());
        }
        let error = format!("your jobs cannot be confined here: {}", gaps.join("; "));
        let hint = "Ask the operator to run `rice doctor`, or to switch requireConfinement off.";
        Err(Code::Forbidden.error(error).hint(hint))
    }

    /// From when this returns, the session is held to this caller's limits, and to the folder that
    /// was judged.
    pub(in crate::service) async fn confine(&self, session: &Lease) -> Result<()> {
        let target = session.target().await;
        self.decide(Action::Control(&target))?;
        self.check_confinable().await?;
        self.service.publish_boundaries()?;
        let driver = self.caller.driver();
        let sent = Sent {
            depth: self.caller.child_depth(),
            token: self.caller.token().cloned(),
        };
        let confinements = self.service.confinements();
        let confined = confinements.update(&session.id, &target.cwd, |old| {
            old.driven_by(&driver, self.rights()).sent(sent)
        });
        confined.await
    }

    /// Whether the caller may have rice read a file, given by its real path. What is hidden from its
    /// sessions is hidden from it.
    pub(in crate::service) async fn check_file(&self, file: &Path) -> Result<()> {
        if self.rights().is_full() {
            return Ok(());
        }
        let own = self.caller.driver().lent;
        if own.is_some_and(|copy| file.starts_with(copy.root)) {
            return Ok(());
        }
        self.decide(Action::Read(file))?;
        let hidden = &self.service.boundaries().hidden;
        let real = paths::all_real(hidden.iter().map(|each| each.path.clone()).collect()).await?;
        match hidden
            .iter()
            .find(|each| file.starts_with(&real[&each.path]))
        {
            Some(hidden) => Err(Code::Forbidden.error(hidden.reason)),
            None => Ok(()),
        }
    }
}
