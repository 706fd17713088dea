use super::commands::SLOW_COMMAND_MS;
use super::transcript::{Chunk, LineKind, Transcript};
use super::work::{Problem, Status, Work};
use super::{Fold, Progress};
use crate::base::Id;
use crate::domain::event::{Event, Kind};
use crate::testing::log::{Log, Step, steps};
use proptest::prelude::*;
use serde_json::json;
use std::collections::BTreeMap;

/// The last word on each job, when changes are taken after every `batch` events.
fn outcomes(fold: &mut Fold, events: &[Event], batch: usize) -> BTreeMap<Id, Progress> {
    let mut last = BTreeMap::new();
    for events in events.chunks(batch) {
        events.iter().for_each(|event| fold.apply(event));
        last.extend(fold.take_changes());
    }
    last
}

fn ends(log: &Log) -> BTreeMap<String, (Status, String)> {
    let end = |progress| match progress {
        Progress::Queued { .. } => (Status::Pending, String::new()),
        Progress::Running { .. } => (Status::Running, String::new()),
        Progress::Discarded => (Status::Parked, String::new()),
        Progress::Settled { status, work, .. } => (status, work.final_message().to_owned()),
    };
    outcomes(&mut Fold::default(), &log.typed(), 1)
        .into_iter()
        .map(|(id, progress)| (id.to_string(), end(progress)))
        .collect()
}

proptest! {
    #![proptest_config(crate::testing::seeded(300))]

    #[test]
    fn each_job_gets_the_result_of_its_own_turn(steps in steps()) {
        let log = Log::of(&steps);
        let ends = ends(&log);
        prop_assert_eq!(ends.len(), log.jobs.len());
        for (job, expected) in &log.expected {
            prop_assert_eq!(&ends[job], expected, "{}", job);
        }
    }

        #[test]
    fn a_fold_that_was_saved_at_any_point_is_the_same_fold(steps in steps(), cut in any::<prop::sample::Index>()) {
        let events = Log::of(&steps).typed();
        let mut fold = Fold::default();
        events[..cut.index(events.len())].iter().for_each(|event| fold.apply(event));
        let restored: Fold = serde_json::from_str(&crate::base::text::json(&fold)).unwrap();
        prop_assert_eq!(format!("{restored:?}"), format!("{fold:?}"));
    }

    #[test]
    fn how_events_are_batched_changes_nothing(steps in steps(), batch in 2usize..100) {
        let events = Log::of(&steps).typed();
        prop_assert_eq!(outcomes(&mut Fold::default(), &events, 1), outcomes(&mut Fold::default(), &events, batch));
    }

    #[test]
    fn a_status_is_final_and_a_halt_at_any_point_leaves_nothing_running(steps in steps(), cut in any::<prop::sample::Index>()) {
        let events = Log::of(&steps).typed();
        let (mut fold, mut settled, mut last) = (Fold::default(), BTreeMap::new(), BTreeMap::new());
        for event in events[..cut.index(events.len())].iter().map(Some).chain([None]) {
            match event {
                Some(event) => fold.apply(event),
                None => fold.halt(),
            }
            for (id, progress) in fold.take_changes() {
                let status = if let Progress::Settled { status, .. } = progress { Some(status) } else { None };
                prop_assert!(settled.insert(id.clone(), status).flatten().is_none_or(|before| Some(before) == status));
                last.insert(id, progress);
            }
        }
        let is_running = |progress: &Progress| matches!(progress, Progress::Running { .. });
        prop_assert!(!last.values().any(is_running) && fold.is_quiet());
    }

    #[test]
    fn once_all_work_has_ended_every_job_has_settled_and_is_forgotten(steps in steps()) {
        let mut log = Log::of(&steps);
        for _ in 0..=steps.len() {
            [Step::SubagentEnds, Step::BackgroundEnds, Step::FinishGoal, Step::Answer, Step::Answer].into_iter().for_each(|step| log.take(step));
        }
        prop_assert!(ends(&log).values().all(|(status, _)| !status.is_active()));
        let mut fold = Fold::default();
        outcomes(&mut fold, &log.typed(), 1);
        prop_assert!(fold.jobs.is_empty() && fold.calls.is_empty());
    }

    #[test]
    fn the_jobs_together_are_charged_what_the_model_was_asked(steps in steps()) {
        let log = Log::of(&steps);
        let mut fold = Fold::default();
        let mut tokens = BTreeMap::new();
        for (id, progress) in outcomes(&mut fold, &log.typed(), 1) {
            if let Progress::Settled { work, .. } = progress {
                tokens.insert(id, work.usage.total_tokens);
            }
        }
        tokens.extend(fold.jobs.iter().map(|(id, job)| (id.clone(), job.work.usage.total_tokens)));
        prop_assert_eq!(tokens.values().sum::<u64>(), log.tokens);
    }

    #[test]
    fn a_job_settles_with_nothing_left_but_what_it_names_and_its_answer_then_only_grows(steps in steps()) {
        let mut fold = Fold::default();
        let mut answers = BTreeMap::new();
        for event in Log::of(&steps).typed() {
            fold.apply(&event);
            for (id, progress) in fold.take_changes() {
                let Progress::Settled { status, work, .. } = progress else { continue };
                if let Some(read) = answers.insert(id.clone(), work.final_message().to_owned()) {
                    prop_assert!(work.final_message().starts_with(&read));
                    continue;
                }
                let mut left = fold.leftovers(&id);
                if status == Status::Completed {
                    left.commands.retain(|command| !work.still_running().any(|named| named.job_id == *command));
                }
                prop_assert!(left.is_empty(), "{}: {:?}", id, left);
            }
        }
    }
}

fn settled(log: &Log, job: &str) -> (Status, Work) {
    match outcomes(&mut Fold::default(), &log.typed(), 1).remove(job) {
        Some(Progress::Settled { status, work, .. }) => (status, *work),
        other => panic!("{job} is {other:?}"),
    }
}

#[test]
fn a_slow_command_holds_its_job_until_it_is_overdue() {
    let mut log = Log::of(&[Step::Queue, Step::StartSlow, Step::Answer]);
    assert_eq!(ends(&log)["job-0"].0, Status::Running);
    let mut fold = Fold::default();
    outcomes(&mut fold, &log.typed(), 1);
    let (_, command, at) = fold.next_overdue().unwrap();
    let moved = log
        .events
        .iter()
        .find(|event| event["type"] == "tool/result");
    assert_eq!(json!(at - SLOW_COMMAND_MS), moved.unwrap()["time"]);

    log.push("plugin:rice/overdue", json!({"jobId": command}));
    let (status, work) = settled(&log, "job-0");
    assert_eq!(status, Status::Completed);
    assert_eq!(work.problems(), [Problem::Unfinished]);
    assert_eq!(work.still_running().count(), 1);
}

#[test]
fn a_failed_job_is_not_final_until_its_subagent_has_been_stopped() {
    let mut log = Log::of(&[Step::Queue, Step::StartSubagent, Step::Fail]);
    let mut fold = Fold::default();
    outcomes(&mut fold, &log.typed(), 1);
    let job = Id::from("job-0");
    assert_eq!(fold.stopping(), std::slice::from_ref(&job));
    assert!(fold.is_running(&job));

    let subagents = fold.leftovers(&job).subagents;
    log.push("plugin:rice/stopping", json!({"requestId": job}));
    log.push("plugin:rice/stopped", json!({"subagents": subagents}));
    assert_eq!(settled(&log, &job).0, Status::Errored);
}

#[test]
fn a_result_from_before_there_were_problems_is_not_ok_if_an_approval_timed_out() {
    let stored = json!({"denied": [{"tool": "bash", "cause": "unanswered"}]});
    let work: Work = serde_json::from_value(stored).unwrap();
    assert!(!work.is_ok(Status::Completed));
}

#[test]
fn a_transcript_has_its_own_jobs_lines_and_shows_output_once() {
    let log = Log::of(&[
        Step::Queue,
        Step::Queue,
        Step::StartSlow,
        Step::Answer,
        Step::Answer,
    ]);
    let mut transcript = Transcript::new(Fold::default(), "job-0".into());
    let mut lines = Vec::new();
    for event in log.typed() {
        lines.extend(transcript.apply(&event));
        if let Kind::CommandStarted(command) = event.kind {
            let (seq, text) = (event.seq + 1, "compiling".into());
            let command = command.job_id;
            lines.extend(transcript.output(Chunk { command, seq, text }));
        }
    }
    let kinds: Vec<_> = lines.iter().map(|line| line.kind).collect();
    assert_eq!(
        kinds,
        [
            LineKind::Command,
            LineKind::Output,
            LineKind::Note,
            LineKind::Said
        ]
    );
    assert!(!transcript.is_complete());
}

#[test]
fn a_forks_inherited_jobs_are_not_its_own() {
    let mut log = Log::of(&[Step::Queue, Step::Queue]);
    let mut fold = Fold::new(None, log.events.len() as u64);
    log.push("session/end-seed", json!({"inherited": true}));
    assert_eq!(outcomes(&mut fold, &log.typed(), 1), BTreeMap::new());
    assert!(fold.is_stalled() && fold.item_of("job-1").is_some());
}

#[test]
fn an_inbox_is_stalled_only_while_nothing_will_empty_it() {
    let is_stalled = |log: &Log| {
        let mut fold = Fold::default();
        outcomes(&mut fold, &log.typed(), 1);
        fold.is_stalled()
    };
    let mut log = Log::new();
    log.push("turn/start", json!({"turn": 1}));
    log.push("turn/end", json!({"reason": {"kind": "completed"}}));
    assert!(is_stalled(&log));
    let prompt = json!({"id": "m", "source": {"kind": "user", "rpcId": "job"}});
    log.push(
        "agent/inbox/spliced",
        json!({"target": "next-turn", "inserted": [prompt]}),
    );
    assert!(!is_stalled(&log));
}

#[test]
fn events_of_unknown_types_and_shapes_do_no_harm() {
    let mut log = Log::of(&[Step::Queue]);
    log.push("future/event", json!([1, 2]));
    log.push("tool/call", json!({"callId": 7}));
    log.push(
        "agent/inbox/spliced",
        json!({"target": "next-turn", "start": 99, "removedCount": 99}),
    );
    log.push("turn/end", json!({"reason": "in a new form"}));
    assert_eq!(ends(&log)["job-0"].0, Status::Errored);
}
