//! A poll of jobs.

use super::fit::fit;
use super::{Until, can_answer, waiting_ids};
use crate::base::error::Result;
use crate::base::text;
use crate::domain::fold::work::Status;
use crate::domain::job::Job;
use crate::service::{Call, JobView};
use crate::tools::paging::BODY_BYTES;
use crate::tools::pending::Pending;
use crate::tools::result::{JobResult, Shown};
use serde::{Deserialize, Serialize};
use std::rc::Rc;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Polled<Row = JobResult> {
    pub requests: Vec<Row>,
    pub remaining: usize,
    pub timed_out: bool,
}

pub async fn poll(call: &Call, ids: &[String], until: Until, ms: u64) -> Result<Polled<Shown>> {
    let mut views = Vec::with_capacity(ids.len());
    for id in ids {
        views.push(call.find_job(id).await?);
    }
    let known: Vec<JobView> = views.iter().flatten().cloned().collect();
    let active = || {
        known
            .iter()
            .map(JobView::job)
            .filter(|job| job.status().is_active())
    };
    let signs = || {
        active()
            .map(|job| (job.status(), waiting_ids(call, &job.session)))
            .collect::<Vec<_>>()
    };
    let before = (until == Until::Change).then(signs);
    let is_done = || {
        let at_rest = views.iter().map(|view| {
            view.as_ref()
                .is_none_or(|view| !view.job().status().is_active())
        });
        until.is_met(at_rest, || {
            before != Some(signs()) || active().next().is_none()
        }) || active().any(|job| can_answer(call, &job.session))
    };
    let mut is_met = is_done();
    if !is_met && ms > 0 {
        let permit = call.permit_wait(active().map(|job| job.session.clone()).collect())?;
        is_met = Box::pin(permit.on_jobs(&known, ms, is_done)).await?;
    }
    Ok(Polled {
        requests: fit(rows(call, ids, &views)),
        remaining: active().count(),
        timed_out: !is_met,
    })
}

fn rows(call: &Call, ids: &[String], views: &[Option<JobView>]) -> Vec<Shown> {
    let jobs: Vec<Option<Rc<Job>>> = views
        .iter()
        .map(|view| view.as_ref().map(JobView::job))
        .collect();
    // What a session waits for is shown once: on its running job, if that is among these.
    let mut carriers: Vec<&Job> = jobs
        .iter()
        .flatten()
        .filter(|job| job.status().is_active())
        .map(|job| &**job)
        .collect();
    carriers.sort_by_key(|job| (&job.session, job.status() != Status::Running));
    carriers.dedup_by_key(|job| &job.session);
    carriers.retain(|job| !call.waiting(&job.session).is_empty());
    let row = |(at, id): (usize, &String)| match &jobs[at] {
        Some(job) if job.status().is_settled() => Shown::Summary(job.clone()),
        Some(job) if carriers.iter().any(|carrier| carrier.id == job.id) => {
            let budget = BODY_BYTES * 3 / 5 / carriers.len();
            Shown::from(JobResult {
                session_id: Some(job.session.clone()),
                waits_on: Pending::within(&call.waiting(&job.session), budget),
                ..JobResult::unsettled(call, job)
            })
        }
        // To resume it takes its session.
        Some(job) if job.status() == Status::Parked => Shown::from(JobResult {
            session_id: Some(job.session.clone()),
            ..JobResult::bare(job)
        }),

        Some(job) => {
            let failure = views[at].as_ref().and_then(JobView::failure);
            Shown::from(JobResult {
                error: failure
                    .as_ref()
                    .map(|failure| text::head(&failure.error, 300).to_owned()),
                code: failure.map(|failure| failure.code),
                ..JobResult::unsettled(call, job)
            })
        }
        None => Shown::from(JobResult {
            request_id: Some(text::head(id, 200).into()),
            ..JobResult::default()
        }),
    };
    ids.iter().enumerate().map(row).collect()
}
