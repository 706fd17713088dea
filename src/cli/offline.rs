//! Reading jobs from the store itself, for commands that find rice down.

use crate::base::error::{Code, Error, Result};
use crate::base::home::Home;
use crate::store::{self, search::search};
use crate::tools::poll::jobs::Polled;
use crate::tools::requests::{RequestList, Requests};
use crate::tools::result::JobResult;
use rusqlite::Connection;

pub struct Offline(Connection);

impl Offline {
    /// The store, if `failure` says that rice is down and it has ever run here. Otherwise `failure`.
    pub fn after(failure: Error, home: &Home) -> Result<Self> {
        if failure.code != Code::HostUnavailable || !home.file("store.db").exists() {
            return Err(failure);
        }
        let unusable = |cause| Code::HostError.error(format!("{cause:#}"));
        store::open(home).map(Self).map_err(unusable)
    }

    pub async fn list(&self, list: &RequestList) -> Result<Requests> {
        let (filter, wanted) = list.query().await?;
        list.show(search(&self.0, &filter, wanted, |_, _| true)?)
    }

    /// The answer to a poll, if enough of its jobs have settled. Only rice can say what becomes of the others.
    pub fn poll(&self, ids: &[String], any: bool) -> Result<Option<Polled>> {
        let mut requests = Vec::new();
        for id in ids {
            requests.push(match store::jobs::job(&self.0, id.trim())? {
                Some(job) if job.status().is_settled() => JobResult::summary(&job),
                Some(job) => JobResult::bare(&job),
                None => return Ok(None),
            });
        }
        let remaining = requests.iter().filter(|row| row.ok.is_none()).count();
        let is_met = remaining == 0 || (any && remaining < ids.len());
        Ok(is_met.then_some(Polled {
            requests,
            remaining,
            timed_out: false,
        }))
    }
}
