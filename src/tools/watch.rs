//! What the jobs that a call waits for are doing, in a line for its progress messages.

use super::result::JobResult;
use crate::base::Id;
use crate::service::Call;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watched {
    pub jobs: Vec<String>,
    pub sessions: Vec<String>,
}

/// What the caller may not read, or is not there, is passed over: the call itself reports that.
pub async fn doing(call: &Call, mut watched: Watched) -> Option<String> {
    for id in &watched.sessions {
        if let Ok(session) = call.session(id).await {
            watched
                .jobs
                .extend(session.fold().running().map(Id::to_string));
        }
    }
    let mut rows = Vec::new();
    for id in &watched.jobs {
        if let Ok(Some(view)) = call.find_job(id).await {
            rows.push(JobResult::unsettled(call, &view.job()));
        }
    }
    line(&rows)
}

/// The words of a job's `activity` or `phase`. Of several unfinished jobs, it tells of one that works.
pub fn line(rows: &[JobResult]) -> Option<String> {
    let unfinished: Vec<_> = rows.iter().filter(|row| row.phase.is_some()).collect();
    let row = unfinished.iter().min_by_key(|row| row.activity.is_none())?;
    let doing = match &row.activity {
        Some(activity) => activity.doing.as_str(),
        None => row.phase?.into(),
    };
    Some(match (unfinished.len(), &row.request_id) {
        (2.., Some(id)) => format!("{} unfinished; {id}: {doing}", unfinished.len()),
        _ => doing.to_owned(),
    })
}
