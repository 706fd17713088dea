//! The actors together, with a fake host: faults that real dsh cannot be made to have, and deadlines on a paused clock.

mod cancel;
mod fake_host;
mod formats;
mod layers;

use crate::actors::approval::ApprovalActor;
use crate::actors::gateway::Gateway;
use crate::actors::session::Session;
use crate::actors::submission::Submission;
use crate::actors::supervisor::{Child, Observed, Registry};
use crate::base::{limits, now_ms};
use crate::domain::approval::{Approval, Outcome, Subject};
use crate::domain::job::{Job, Spec, Stage};
use crate::testing::log::{Log, Step, steps};
use crate::tools::dispatch::Dispatcher;
use actix::prelude::*;
use fake_host::{FakeHost, SESSION};
use proptest::prelude::*;
use serde_json::{Value, json};
use std::rc::Rc;
use std::time::Duration;
use tempfile::{TempDir, tempdir};
use tokio::time::{Instant, pause, resume, sleep};

#[derive(Message)]
#[rtype(result = "()")]
struct Panic;

macro_rules! can_panic {
    ($($actor:ty),*) => {$(
        impl Handler<Panic> for $actor {
            type Result = ();

            fn handle(&mut self, _: Panic, _: &mut Context<Self>) {
                panic!("on purpose");
            }
        }
    )*};
}
can_panic!(Gateway<Dispatcher>, Session, Submission, ApprovalActor);

/// The deadline is only so that a broken test ends. It is on the real clock, which no test pauses.
async fn until(reached: impl Fn() -> bool) {
    let started = std::time::Instant::now();
    while !reached() {
        assert!(started.elapsed().as_secs() < 90, "it never came about");
        tokio::task::yield_now().await;
    }
}

async fn kill<C: Child + Handler<Panic>>(registry: &Registry<C>) {
    let before = registry.snapshot(0).restarts;
    registry.all()[0].tell(Panic);
    until(|| registry.snapshot(0).restarts == before + 1).await;
    tokio::task::yield_now().await;
}

/// rice with the job `a` running.
async fn running() -> (TempDir, Rc<FakeHost>) {
    let home = tempdir().unwrap();
    let host = FakeHost::start(home.path(), Log::new());
    tokio::task::yield_now().await;
    assert_eq!(host.submit("a").await["status"], "running");
    (home, host)
}

/// Raises riceroval in the open turn. The task ends with what the shim is told.
async fn approval(host: &Rc<FakeHost>) -> tokio::task::JoinHandle<Result<Value, String>> {
    let (shim, asked) = (
        host.shim.clone(),
        json!({"key": 1, "sessionId": SESSION, "shown": false, "toolName": "bash"}),
    );
    let told = actix::spawn(async move {
        let answer = shim.call("interaction", &asked).await;
        answer
            .map(|answer| serde_json::from_str(answer.get()).unwrap())
            .map_err(|failure| failure.data)
    });
    until(|| host.approvals.count() == 1).await;
    told
}

#[actix::test]
async fn a_dead_session_is_rebuilt_from_the_log_and_its_waiters_are_kept() {
    let (_home, host) = running().await;
    let waiter = host.poll("a", 600_000);
    host.act_unheard(|log| log.take(Step::Answer));
    kill(&host.sessions).await;
    assert_eq!(waiter.await["status"], "completed");
    assert_eq!(host.submit("b").await["status"], "running");
}

#[actix::test]
async fn a_dead_submission_is_rebuilt_and_told_what_it_missed() {
    let (_home, host) = running().await;
    let waiter = host.poll("a", 600_000);
    host.act_unheard(|log| log.take(Step::Answer));
    kill(&host.submissions).await;
    assert_eq!(waiter.await["status"], "completed");
}

#[actix::test]
async fn a_dead_approval_denies() {
    let (_home, host) = running().await;
    let told = approval(&host).await;
    kill(&host.approvals).await;
    assert_eq!(told.await.unwrap(), Err("link/unanswered".into()));
    assert_eq!(host.approvals.count(), 0);
}

#[actix::test]
async fn a_dead_gateway_restarts_and_open_calls_go_on() {
    let (_home, host) = running().await;
    let waiter = host.poll("a", 600_000);
    kill(&host.server.gateways).await;
    assert_eq!(
        host.call("dsh_status", json!({})).await["stats"]["actors"][0]["restarts"],
        1
    );
    host.answer_turn();
    assert_eq!(waiter.await["status"], "completed");
}

#[actix::test]
async fn calls_past_the_gateways_limit_are_refused_at_once() {
    let (_home, host) = running().await;
    let open: Vec<_> = (0..limits::OPEN_CALLS).map(|_| host.poll("a", 0)).collect();
    assert_eq!(host.submit("b").await["code"], "overloaded");
    for call in open {
        assert_eq!(call.await["status"], "running");
    }
    assert_eq!(host.submit("b").await["status"], "pending");
}

#[actix::test]
async fn a_gap_in_seq_is_filled_from_the_log() {
    let (_home, host) = running().await;
    host.act_unheard(|log| log.take(Step::Answer));
    host.act(|log| log.push("session/title", json!({"title": "later"})));
    assert_eq!(host.poll("a", 600_000).await["status"], "completed");
    assert_eq!(
        host.call("session_meta", json!({"sessionId": SESSION}))
            .await["title"],
        "later"
    );
}

#[actix::test]
async fn a_host_call_that_hangs_ends_at_its_deadline() {
    let (_home, host) = running().await;
    host.hangs_on.set("session/modelCatalog");
    pause();
    let started = Instant::now();
    assert_eq!(
        host.call("model_list", json!({})).await["code"],
        "host_unavailable"
    );
    assert_eq!(started.elapsed().as_secs(), limits::HOST_DEADLINE.as_secs());
}

#[actix::test]
async fn a_prompt_that_hangs_is_never_sent_twice() {
    let (_home, host) = running().await;
    host.hangs_on.set("session.prompt");
    let first = host.submit("b");
    host.has_hung.notified().await;
    pause();
    assert_eq!(first.await["code"], "host_unavailable");
    assert_eq!(host.submit("b").await["code"], "host_unavailable");
    assert_eq!(host.poll("b", 0).await["status"], "pending");
    resume();

    host.come_back();
    assert_eq!(host.submit("b").await["accepted"], true);
    assert_eq!(host.times_called("session.prompt"), 2);
}

#[actix::test]
async fn a_job_that_dsh_refuses_frees_its_id() {
    let (_home, host) = running().await;
    host.hangs_on.set("session.prompt");
    let refused = host.submit("b");
    host.has_hung.notified().await;
    host.hangs_on.set("");
    host.hung.take();
    assert_eq!(refused.await["code"], "host_error");
    assert_eq!(host.poll("b", 0).await["status"], "not-found");
    assert_eq!(host.submit("b").await["status"], "pending");
}

#[actix::test]
async fn an_approval_is_denied_at_its_deadline_and_a_late_yes_changes_nothing() {
    let (_home, host) = running().await;
    pause();
    let (started, told) = (Instant::now(), approval(&host).await);
    let held = host.approvals.all().remove(0);
    assert_eq!(told.await.unwrap(), Ok(json!({"deny": "unavailable"})));
    assert_eq!(started.elapsed().as_secs(), 120);
    assert!(
        held.decide(Outcome::Allowed, &"local".into())
            .await
            .is_err()
    );
}

#[actix::test]
async fn a_yes_is_refused_once_the_wall_clock_has_jumped_past_the_expiry() {
    let (_home, host) = running().await;
    // Asked an hour ago by the wall clock, and just now by the steady one.
    let requested_at = now_ms() - 3_600_000;
    let approval = Approval {
        id: "late".into(),
        subject: Subject::Questions(Vec::new()),
        session: None,
        job: None,
        owner: Some("local".into()),
        requested_at,
        expires_at: Approval::expiry(requested_at, 120_000),
    };
    let held = host.approvals.hold(approval, Default::default());
    assert!(
        held.decide(Outcome::Allowed, &"local".into())
            .await
            .is_err()
    );
    assert_eq!(held.outcome().await.0, Outcome::TimedOut);
}

#[actix::test]
async fn a_clock_that_is_set_back_gives_no_negative_duration() {
    let (_home, host) = running().await;
    host.act(|log| {
        log.take(Step::Answer);
        log.events.last_mut().unwrap()["time"] = 5.into();
    });
    assert_eq!(host.poll("a", 600_000).await["durationMs"], 0);
}

#[actix::test]
async fn a_default_prompt_returns_after_25_seconds_with_its_ids() {
    let (_home, host) = running().await;
    pause();
    let started = Instant::now();
    let reply = host
        .call(
            "session_prompt",
            json!({"sessionId": SESSION, "requestId": "a", "task": "do a"}),
        )
        .await;
    assert_eq!(
        (
            started.elapsed().as_secs(),
            &reply["pending"],
            &reply["requestId"]
        ),
        (25, &json!(true), &json!("a"))
    );
}

#[actix::test]
async fn shutdown_denies_what_is_held_ends_waits_and_refuses_new_work() {
    let (_home, host) = running().await;
    assert_eq!(host.submit("b").await["status"], "pending");
    let waiter = host.call(
        "session_poll",
        json!({"sessionIds": [SESSION], "until": "all", "waitMs": 600_000}),
    );
    let told = approval(&host).await;
    host.server.service.stop().await;
    assert!(told.await.unwrap().is_err());
    assert!(waiter.await["sessions"].is_array());
    assert_eq!(host.submit("c").await["code"], "host_unavailable");
    assert!(host.submissions.job("c").unwrap().is_none());
}

#[actix::test]
async fn a_session_stops_when_idle_but_not_while_it_works() {
    let (_home, host) = running().await;
    let idle_for_long = async || {
        pause();
        sleep(limits::SESSION_IDLE + Duration::from_secs(2)).await;
        resume();
        host.sessions.count()
    };
    assert_eq!(idle_for_long().await, 1);
    host.answer_turn();
    host.settle().await;
    assert_eq!(idle_for_long().await, 0);
    assert_eq!(
        host.call("session_meta", json!({"sessionId": SESSION}))
            .await["turn"]["completed"],
        1
    );
    assert_eq!(host.sessions.snapshot(0).restarts, 0);
}

#[actix::test]
async fn a_settled_job_past_retention_is_found_in_the_log() {
    let (_home, host) = running().await;
    host.answer_turn();
    assert_eq!(host.submit("b").await["status"], "running");
    let result = host.poll("a", 600_000).await;
    let settled_at = host
        .submissions
        .job("a")
        .unwrap()
        .unwrap()
        .settled_at()
        .unwrap();
    for (age, status) in [
        (limits::RETENTION_MS, "completed"),
        (limits::RETENTION_MS + 1, "not-found"),
    ] {
        host.store.prune(settled_at + age, 0).await.unwrap();
        host.submissions.forget_settled();
        assert_eq!(host.poll("a", 0).await["status"], status);
    }
    assert_eq!(
        host.call(
            "session_result",
            json!({"sessionId": SESSION, "requestId": "a"})
        )
        .await,
        result
    );
    assert!(host.store.job("b").unwrap().is_some());
}

/// Runs a server that hears the first `heard` events of a history one by one, and then stops.
fn live(home: &TempDir, steps: &[Step], heard: usize) {
    let log = Log::of(steps);
    let events = log.events.clone();
    System::new().block_on(async {
        let host = FakeHost::start(home.path(), Log::new());
        host.settle().await;
        for id in &log.jobs {
            let spec = Spec {
                id: id.as_str().into(),
                session: SESSION.into(),
                caller: "local".into(),
                ..Spec::default()
            };
            let job = Job::from_log(spec, Stage::Queued, None);
            host.store.save_job(job, None, true).await.unwrap();
        }
    });
    System::new().block_on(async {
        let host = FakeHost::start(home.path(), log);
        host.written.set(Some(0));
        // The log is given, so a stop must add nothing to it.
        host.hangs_on.set("work.stop");
        host.settle().await;
        for event in events[..heard].chunks(1) {
            host.send(event);
        }
        host.settle().await;
        host.server.service.stop().await;
    });
}

/// Starts rice on a store, and gives each job's result. With `is_blind`, it can read only the store.
fn results(home: &TempDir, steps: &[Step], is_blind: bool) -> Vec<Value> {
    System::new().block_on(async {
        let host = FakeHost::start(home.path(), Log::of(steps));
        host.hangs_on.set("work.stop");
        let (jobs, mut results) = (host.log.borrow().jobs.clone(), Vec::new());
        if !is_blind {
            host.settle().await;
        }
        for id in jobs {
            let job = host.store.job(&id).unwrap().unwrap();
            // The store does not tell running from pending.
            let status = Some(job.status()).filter(|status| !status.is_active());
            results.push(json!([id, status, job.work]));
        }
        tokio::task::yield_now().await;
        results
    })
}

proptest! {
    #![proptest_config(crate::testing::seeded(48))]

    #[test]
    fn recovery_from_any_cut_gives_the_results_of_the_live_path(steps in steps(), cut in any::<prop::sample::Index>()) {
        let (unbroken, broken, length) = (tempdir().unwrap(), tempdir().unwrap(), Log::of(&steps).events.len());
        live(&unbroken, &steps, length);
        live(&broken, &steps, cut.index(length));
        prop_assert_eq!(results(&broken, &steps, false), results(&unbroken, &steps, true));
    }
}
