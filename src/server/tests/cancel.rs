//! Cancelling, parking and resuming, also while dsh stalls or its log cannot be read.

use super::fake_host::{FakeHost, SESSION};
use super::{running, until};
use crate::testing::log::Log;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::{Instant, pause, resume, sleep};

fn cancel(host: &FakeHost, id: &str) -> impl Future<Output = Value> + use<> {
    host.call("session_cancel", json!({"requestId": id}))
}

fn cancel_session(host: &FakeHost) -> impl Future<Output = Value> + use<> {
    host.call("session_cancel", json!({"sessionId": SESSION}))
}

async fn statuses(host: &FakeHost, ids: &[&str]) -> Vec<Value> {
    host.settle().await;
    let mut statuses = Vec::new();
    for id in ids {
        statuses.push(host.poll(id, 0).await["status"].take());
    }
    statuses
}

#[actix::test]
async fn a_cancel_by_id_lets_the_queue_go_on_without_sending_it_again() {
    let (_home, host) = running().await;
    host.submit("b").await;
    host.submit("c").await;
    assert_eq!(cancel(&host, "c").await["status"], "cancelled");
    assert_eq!(cancel(&host, "a").await["status"], "cancelled");
    assert_eq!(statuses(&host, &["b"]).await, ["running"]);
    assert_eq!(host.times_called("session.prompt"), 3);
}

#[actix::test]
async fn a_cancel_of_the_session_parks_the_queue_and_a_resume_sends_each_job_once() {
    let (_home, host) = running().await;
    host.submit("b").await;
    host.submit("c").await;
    assert_eq!(cancel_session(&host).await["parked"], 2);
    let after_cancel = statuses(&host, &["a", "b", "c"]).await;
    assert_eq!(after_cancel, ["cancelled", "parked", "parked"]);

    let args = json!({"sessionId": SESSION, "action": "resume"});
    let resume = || host.call("session_queue", args.clone());
    tokio::join!(resume(), resume());
    assert_eq!(statuses(&host, &["b", "c"]).await, ["running", "pending"]);
    assert_eq!(host.log.borrow().jobs, ["a", "b", "c", "b", "c"]);
}

#[actix::test]
async fn a_cancel_holds_while_dsh_stalls_and_the_queue_then_goes_on() {
    let (_home, host) = running().await;
    host.submit("b").await;
    host.hangs_on.set("work.stop");
    let cancelled = cancel(&host, "a");
    host.has_hung.notified().await;
    host.settle().await;
    pause();
    assert_eq!(cancelled.await["code"], "host_unavailable");
    sleep(Duration::from_secs(600)).await;
    resume();
    host.come_back();
    assert_eq!(host.poll("a", 600_000).await["status"], "cancelled");
    assert_eq!(statuses(&host, &["b"]).await, ["running"]);
}

#[actix::test]
async fn a_cancel_overtakes_a_slash_command_and_what_waits_behind_it() {
    let (_home, host) = running().await;
    host.hangs_on.set("commands/execute");
    let args = json!({"sessionId": SESSION, "action": "run", "name": "compact"});
    let command = host.call("session_command", args);
    host.has_hung.notified().await;
    let behind = host.submit("b");
    until(|| host.submissions.count() == 2).await;
    assert_eq!(cancel_session(&host).await["cancelled"], true);
    assert_eq!(command.await["code"], "conflict");
    assert_eq!(behind.await["status"], "parked");
    assert_eq!(host.times_called("session.prompt"), 1);
}

#[actix::test]
async fn an_unreadable_log_fails_one_row_is_tried_ever_more_rarely_and_stops_no_cancel() {
    let (home, before) = running().await;
    before.server.service.stop().await;
    let host = FakeHost::start(home.path(), Log::new());
    host.is_unreadable.set(true);
    // The gateway starts in a task of its own.
    tokio::task::yield_now().await;
    let row = host.poll("a", 0).await;
    assert!(row["error"].as_str().unwrap().contains("spoilt"), "{row}");

    pause();
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(120) {
        host.poll("a", 500).await;
    }
    resume();
    assert!((5..=9).contains(&host.times_called("session.read")));
    assert_eq!(cancel(&host, "a").await["status"], "cancelled");
    assert_eq!(host.times_called("session.cancelJob"), 1);
}
