//! The order of landings, with real folders and real git.

use super::Folders;
use crate::base::Id;
use crate::domain::changes::{Changes, State, Turn};
use crate::workspace::Order;
use futures_util::future::join;
use std::fs;
use std::path::PathBuf;

struct Rig {
    _temp: tempfile::TempDir,
    cwd: PathBuf,
    folders: Folders,
}

impl Rig {
    fn new() -> Self {
        let temp = tempfile::tempdir().unwrap();
        let at = |name| temp.path().join(name);
        fs::create_dir(at("project")).unwrap();
        Self {
            cwd: at("project"),
            folders: Folders::start(at("stores"), at("copies"), || u64::MAX),
            _temp: temp,
        }
    }

    fn order(&self, job: &str) -> Order {
        Order::example(job, &self.cwd)
    }

    /// A job that has written a file of its own name in its copy.
    async fn work(&self, job: &str) -> (Id, Changes) {
        let changes = self.folders.prepare(self.order(job)).await.unwrap();
        fs::write(changes.copy.as_ref().unwrap().cwd.join(job), job).unwrap();
        let job = job.into();
        let changes = self.folders.capture(&job, &changes).await.unwrap();
        (job, changes)
    }
}

#[actix::test]
async fn a_job_waits_for_the_one_before_it_and_is_given_what_that_landed() {
    let rig = Rig::new();
    let (first, changes) = rig.work("first").await;
    let (second, _) = rig.work("second").await;
    for _ in 0..2 {
        assert_eq!(
            rig.folders.take_turn(&first, &changes).await.unwrap().0,
            Turn::Ready
        );
    }
    let (turn, landed) = join(rig.folders.take_turn(&second, &changes), async {
        // Steps of other jobs go on meanwhile.
        rig.work("third").await;
        rig.folders.land(&first, &changes).await
    })
    .await;
    assert_eq!(landed.unwrap().state, State::Applied);
    assert_eq!(turn.unwrap().0, Turn::Merged);
}

#[actix::test]
async fn an_apply_waits_for_the_job_whose_turn_it_is() {
    let rig = Rig::new();
    let (held, changes) = rig.work("held").await;
    let (checking, _) = rig.work("checking").await;
    rig.folders.release(&held, &changes).await;
    rig.folders.take_turn(&checking, &changes).await.unwrap();
    let (applied, ()) = join(rig.folders.apply(&held, &changes), async {
        rig.work("other").await;
        assert!(!rig.cwd.join("held").exists());
        rig.folders.release(&checking, &changes).await;
    })
    .await;
    assert_eq!(applied.unwrap().state, State::Applied);
    assert_eq!(
        rig.folders.undo(&held, &changes).await.unwrap().state,
        State::Undone
    );
}

#[actix::test]
async fn a_job_that_ends_while_it_waits_leaves_the_queue() {
    let rig = Rig::new();
    let (first, changes) = rig.work("first").await;
    let (second, _) = rig.work("second").await;
    rig.folders.take_turn(&first, &changes).await.unwrap();
    let (turn, ()) = join(
        rig.folders.take_turn(&second, &changes),
        rig.folders.release(&second, &changes),
    )
    .await;
    assert!(turn.is_err());
}

#[actix::test]
async fn jobs_in_place_at_the_same_time_are_marked_as_shared() {
    let rig = Rig::new();
    for (jobs, is_shared) in [(&["a", "b"][..], true), (&["c"], false)] {
        let mut begun = Vec::new();
        for job in jobs {
            begun.push((Id::from(*job), rig.folders.begin(rig.order(job)).await));
            fs::write(rig.cwd.join(job), job).unwrap();
        }
        for (job, changes) in begun {
            assert_eq!(
                rig.folders.capture(&job, &changes).await.unwrap().shared,
                is_shared
            );
            rig.folders.release(&job, &changes).await;
        }
    }
}

#[actix::test]
async fn without_a_snapshot_a_job_in_place_runs_and_an_isolated_one_is_refused() {
    let rig = Rig::new();
    let order = Order {
        cwd: "/".into(),
        ..rig.order("job")
    };
    assert!(rig.folders.begin(order.clone()).await.unavailable.is_some());
    assert!(rig.folders.prepare(order).await.is_err());
}

#[actix::test]
async fn a_follow_up_does_not_depend_on_the_release_of_the_job_before_it() {
    let rig = Rig::new();
    let (first, _) = rig.work("first").await;
    let order = Order {
        session: first.clone(),
        follows: Some(first),
        ..rig.order("second")
    };
    let copy = rig.folders.prepare(order).await.unwrap().copy.unwrap();
    assert!(copy.cwd.join("first").exists());
}

#[actix::test]
async fn the_copy_of_a_job_that_ended_before_a_crash_is_released() {
    let rig = Rig::new();
    let (ended, _) = rig.work("ended").await;
    let (running, _) = rig.work("running").await;
    let has_copy = async |job: &Id| {
        let copy = rig
            .folders
            .prepare(rig.order(job))
            .await
            .unwrap()
            .copy
            .unwrap();
        rig.folders.free_copy(job.clone()).await.unwrap();
        copy.cwd.exists()
    };
    assert!(has_copy(&ended).await);
    rig.folders.release_ended(|job| job == "running");
    while has_copy(&ended).await {}
    assert!(has_copy(&running).await);
}
