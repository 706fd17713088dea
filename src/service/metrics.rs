//! Counts for `/metrics`, and a sample each second for the panel's plots. Every label comes from a fixed set.

use crate::base::now_ms;
use crate::domain::event::Usage;
use crate::domain::fold::work::Status;
use crate::server::app::App;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use serde::Serialize;
use std::cell::{Ref, RefCell};
use std::collections::VecDeque;
use std::time::Duration;

const SAMPLES_KEPT: usize = 300;
/// Latencies kept in one second, for its percentiles.
const LATENCIES_KEPT: usize = 2048;

type Label = (&'static str, &'static str);

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct JobCounts {
    pub pending: usize,
    pub running: usize,
    pub parked: usize,
}

impl JobCounts {
    pub fn of(app: &App) -> Self {
        let mut counts = Self::default();
        for seat in app.submissions.all() {
            match seat.status() {
                Status::Running => counts.running += 1,
                Status::Parked => counts.parked += 1,
                _ => counts.pending += 1,
            }
        }
        counts
    }
}

/// One second. Latencies are in milliseconds, and leave out time spent waiting for a job or a person.
#[derive(Clone, Debug, Serialize)]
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
    tokens: Family<[Label; 1], Counter>,
    second: RefCell<Second>,
    samples: RefCell<VecDeque<Sample>>,
}

impl Default for Metrics {
    fn default() -> Self {
        let latency = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(25e-6, 4.0, 11))) as fn() -> _,
        );
        let (calls, jobs, tokens, second, samples) = Default::default();
        Self {
            calls,
            latency,
            jobs,
            tokens,
            second,
            samples,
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

    pub fn count_job(&self, status: Status) {
        self.jobs.get_or_create(&[("status", status.name())]).inc();
    }

    pub fn count_tokens(&self, usage: &Usage) {
        for (kind, count) in [
            ("input", usage.input_tokens),
            ("output", usage.output_tokens),
            ("cache_read", usage.cache_read_tokens),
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
        let (running, queued) = (jobs.running, jobs.pending);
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
            running,
            queued,
            tokens,
        });
    }

    pub fn samples(&self) -> Ref<'_, VecDeque<Sample>> {
        self.samples.borrow()
    }

    /// Everything, in the OpenMetrics text format.
    pub fn encode(&self, app: &App) -> String {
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

        let (jobs, counts) = (Family::<[Label; 1], Gauge>::default(), JobCounts::of(app));
        for (status, count) in [
            ("pending", counts.pending),
            ("running", counts.running),
            ("parked", counts.parked),
        ] {
            jobs.get_or_create(&[("status", status)]).set(count as i64);
        }
        registry.register("jobs", "Unfinished jobs, by status", jobs);

        let (actors, restarts) = (
            Family::<[Label; 1], Gauge>::default(),
            Family::<[Label; 1], Counter>::default(),
        );
        for supervisor in app.supervisors(0) {
            actors
                .get_or_create(&[("kind", supervisor.kind)])
                .set(supervisor.count as i64);
            restarts
                .get_or_create(&[("kind", supervisor.kind)])
                .inc_by(supervisor.restarts);
        }
        registry.register("actors", "Live actors, by kind", actors);
        registry.register("actor_restarts", "Actors that panicked, by kind", restarts);

        registry.register(
            "open_waits",
            "Calls that are waiting",
            ConstGauge::new(app.waits.count() as i64),
        );
        registry.register(
            "clients",
            "Clients seen in the last minute",
            ConstGauge::new(app.clients.counts().0 as i64),
        );
        registry.register(
            "host_calls",
            "Calls to dsh",
            ConstCounter::new(app.host.calls.get()),
        );
        registry.register(
            "host_events",
            "Events from dsh",
            ConstCounter::new(app.host.events.get()),
        );

        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .expect("a String takes any write");
        text
    }
}
