//! The server as `rice run` calls it, across restarts.

use crate::base::error::{Code, Result};
use crate::base::home::Home;
use crate::cli::note;
use crate::cli::on_demand::{Lease, Starter};
use crate::cli::wait::RESTART_GRACE;
use crate::local::Link;
use crate::tools::Tool;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::time::{Duration, Instant};

const RETRY_EVERY: Duration = Duration::from_millis(250);

pub struct Server<'a> {
    pub home: Home,
    link: Link,
    starter: &'a Starter,
    lease: Lease,
}

impl<'a> Server<'a> {
    pub async fn reach(home: Home, name: &str, starter: &'a Starter) -> anyhow::Result<Self> {
        let link = Link::new(home.clone(), name, "rice run")?;
        let lease = starter.lease(&home, &link).await?;
        Ok(Self {
            home,
            link,
            starter,
            lease,
        })
    }

    /// Repeats the call until a server answers it, so it must be safe to repeat.
    pub async fn call<T: DeserializeOwned>(&self, tool: &(impl Tool + Serialize)) -> Result<T> {
        let mut lost_at = None;
        loop {
            let error = match self.link.content(tool).await {
                Err(error) if error.code == Code::HostUnavailable => error,
                outcome => return outcome?.read(),
            };
            if lost_at.is_none() {
                note("waiting for rice to come back");
            }
            if lost_at.get_or_insert_with(Instant::now).elapsed() > RESTART_GRACE {
                return Err(error);
            }
            tokio::time::sleep(RETRY_EVERY).await;
            // A server that somebody else runs is theirs to start again.
            if self.lease.is_on_demand {
                let started = self.starter.start(&self.home, &self.link).await;
                started.map_err(|cause| Code::HostUnavailable.error(format!("{cause:#}")))?;
            }
        }
    }
}
