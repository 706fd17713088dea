//! Counts for `/metrics`, and a sample each second for the panel's plots. Every label comes from a fixed set.

use super::status::Stats;
use crate::base::now_ms;
use crate::domain::changes::State;
use crate::domain::event::Kind;
use crate::domain::job::{Job, Phase};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;
use strum::VariantArray;

const SAMPLES_KEPT: usize = 300;
/// Latencies kept in one second, for its percentiles.
const LATENCIES_KEPT: usize = 2048;

type Label = (&'static str, &'static str);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct JobCounts {
    pub pending: usize,
    pub running: usize,
    pub parked: usize,
}

/// One second. Latencies are in milliseconds, and leave out time spent waiting for a job or a person.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Sample {
    pub time: i64,
    pub calls: usize,
    pub p50: Option<f64>,
    pub p95: Option<f64>,
    pub p99: Option<f64>,
    pub running: usize,
    pub queued: usize,
    pub tokens: u64,
}

#[derive(Default)]
struct Second {
    calls: usize,
    latencies: Vec<Duration>,
    tokens: u64,
}

pub struct Metrics {
    calls: Family<[Label; 2], Counter>,
    latency: Family<[Label; 1], Histogram>,
    jobs: Family<[Label; 1], Counter>,
    problems: Family<[Label; 1], Counter>,
    checks: Family<[Label; 1], Counter>,
    check_runs: Counter,
    copies: Family<[Label; 1], Counter>,
    tokens: Family<[Label; 1], Counter>,
    events: Cell<u64>,
    second: RefCell<Second>,
    samples: RefCell<VecDeque<Sample>>,
}

impl Default for Metrics {
    fn default() -> Self {
        let latency = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(25e-6, 4.0, 11))) as fn() -> _,
        );
        Self {
            calls: Family::default(),
            latency,
            jobs: Family::default(),
            problems: Family::default(),
            checks: Family::default(),
            check_runs: Counter::default(),
            copies: Family::default(),
            tokens: Family::default(),
            events: Cell::default(),
            second: RefCell::default(),
            samples: RefCell::default(),
        }
    }
}

impl Metrics {
    pub fn count_call(&self, tool: &'static str, outcome: &'static str, took: Duration) {
        self.calls
            .get_or_create(&[("tool", tool), ("outcome", outcome)])
            .inc();
        self.latency
            .get_or_create(&[("tool", tool)])
            .observe(took.as_secs_f64());
        let second = &mut *self.second.borrow_mut();
        match second.latencies.get_mut(second.calls % LATENCIES_KEPT) {
            Some(oldest) => *oldest = took,
            None => second.latencies.push(took),
        }
        second.calls += 1;
    }

    /// Counts a job that has settled.
    pub fn count_job(&self, job: &Job) {
        let status = job.status().name();
        self.jobs.get_or_create(&[("status", status)]).inc();
        for problem in job.work.iter().flat_map(|work| work.problems()) {
            self.problems
                .get_or_create(&[("problem", problem.into())])
                .inc();
        }
        if let Some(verify) = &job.state.run.verify {
            let outcome = match verify.has_passed() {
                true => "passed",
                false => "failed",
            };
            self.checks.get_or_create(&[("outcome", outcome)]).inc();
            self.check_runs.inc_by(verify.attempts.into());
        }
        if let Some(changes) = job.changes_in_copy() {
            let state = match changes.state {
                State::Applied => "applied",
                State::Held | State::Undone => "held",
            };
            self.copies.get_or_create(&[("state", state)]).inc();
        }
    }

    pub fn events(&self) -> u64 {
        self.events.get()
    }

    pub fn count_event(&self, event: &Kind) {
        self.events.update(|count| count + 1);
        let (Kind::Assistant { usage, .. } | Kind::Compacted(usage)) = event else {
            return;
        };
        for (kind, count) in [
            ("input", usage.input_tokens),
            ("output", usage.output_tokens),
            ("cache_read", usage.cache_read_tokens),
            ("cache_write", usage.cache_write_tokens),
        ] {
            self.tokens.get_or_create(&[("kind", kind)]).inc_by(count);
            self.second.borrow_mut().tokens += count;
        }
    }

    /// Closes the current second.
    pub fn sample(&self, jobs: JobCounts) {
        let Second {
            calls,
            mut latencies,
            tokens,
        } = self.second.take();
        latencies.sort_unstable();
        let at = |percent: usize| {
            latencies
                .get(latencies.len() * percent / 100)
                .map(|took| took.as_micros() as f64 / 1e3)
        };

        let mut samples = self.samples.borrow_mut();
        if samples.len() == SAMPLES_KEPT {
            samples.pop_front();
        }
        samples.push_back(Sample {
            time: now_ms(),
            calls,
            p50: at(50),
            p95: at(95),
            p99: at(99),
            running: jobs.running,
            queued: jobs.pending,
            tokens,
        });
    }

    pub fn samples_after(&self, time: i64) -> Vec<Sample> {
        let samples = self.samples.borrow();
        samples
            .iter()
            .filter(|sample| sample.time > time)
            .cloned()
            .collect()
    }

    /// Adds what is counted of jobs' phases, problems, checks and copies.
    fn register_runs(&self, registry: &mut Registry, unfinished: &[Rc<Job>]) {
        let phases = Family::<[Label; 1], Gauge>::default();
        for &phase in Phase::VARIANTS {
            let jobs = unfinished.iter().filter(|job| job.phase() == Some(phase));
            phases
                .get_or_create(&[("phase", phase.into())])
                .set(jobs.count() as i64);
        }
        registry.register("job_phases", "Pending and running jobs, by phase", phases);
        registry.register(
            "job_problems",
            "Problems of settled jobs",
            self.problems.clone(),
        );
        registry.register(
            "checks",
            "Settled jobs, by their last check",
            self.checks.clone(),
        );
        registry.register(
            "check_runs",
            "Runs of settled jobs' checks",
            self.check_runs.clone(),
        );
        let in_use = unfinished
            .iter()
            .filter_map(|job| job.changes_in_copy())
            .count();
        registry.register(
            "copies",
            "Copies that jobs work in",
            ConstGauge::new(in_use as i64),
        );
        registry.register(
            "copies_settled",
            "Isolated jobs that have settled, by where their changes went",
            self.copies.clone(),
        );
    }

    /// Everything, in the OpenMetrics text format.
    pub fn encode(&self, stats: &Stats, unfinished: &[Rc<Job>]) -> String {
        let mut registry = Registry::with_prefix("rice");
        registry.register("calls", "Calls, by tool and outcome", self.calls.clone());
        registry.register(
            "call_duration_seconds",
            "Time in a call, without its waiting",
            self.latency.clone(),
        );
        registry.register(
            "jobs_settled",
            "Jobs that have settled, by status",
            self.jobs.clone(),
        );
        registry.register(
            "model_tokens",
            "Tokens used in all of dsh's sessions",
            self.tokens.clone(),
        );

        let jobs = Family::<[Label; 1], Gauge>::default();
        let counts = stats.jobs;
        for (status, count) in [
            ("pending", counts.pending),
            ("running", counts.running),
            ("parked", counts.parked),
        ] {
            jobs.get_or_create(&[("status", status)]).set(count as i64);
        }
        registry.register("jobs", "Unfinished jobs, by status", jobs);
        self.register_runs(&mut registry, unfinished);

        let actors = Family::<[(&str, String); 1], Gauge>::default();
        let restarts = Family::<[(&str, String); 1], Counter>::default();
        for supervisor in &stats.actors {
            let kind = [("kind", supervisor.kind.clone())];
            actors.get_or_create(&kind).set(supervisor.count as i64);
            restarts.get_or_create(&kind).inc_by(supervisor.restarts);
        }
        registry.register("actors", "Live actors, by kind", actors);
        registry.register("actor_restarts", "Actors that panicked, by kind", restarts);

        registry.register(
            "open_waits",
            "Calls that are waiting",
            ConstGauge::new(stats.open_waits as i64),
        );
        registry.register(
            "clients",
            "Clients seen in the last minute",
            ConstGauge::new(stats.connections as i64),
        );
        registry.register(
            "host_calls",
            "Calls to dsh",
            ConstCounter::new(stats.host_calls),
        );
        registry.register(
            "host_events",
            "Events from dsh",
            ConstCounter::new(stats.host_events),
        );

        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .expect("a String takes any write");
        text
    }
}
