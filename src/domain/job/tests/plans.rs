//! A job with a plan, against a model of its copy, its check and the merge queue.

use crate::base::{Id, text};
use crate::domain::changes::{self, Changes, CopyPaths, Snapshot, Turn};
use crate::domain::fold::Progress;
use crate::domain::fold::work::Status;
use crate::domain::job::{CheckRun, Effect, Event, Job, Limit, Plan, Spec, Stage};
use crate::domain::policy::Rights;
use proptest::prelude::*;

const RETRIES: u32 = 2;

#[derive(Clone, Copy, Debug)]
enum Move {
    /// What the job waits for happens, and goes well.
    Advance,
    /// The same, but a check fails, or a merge conflicts.
    Stumble,
    /// The same, but another job has landed meanwhile.
    Overtaken,
    /// What the job waits for is done, and rice dies before the job hears of it.
    CrashAfter,
    Crash,
    Cancel,
    OverLimit,
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    use Move::*;
    let mut each = vec![Advance; 24];
    each.extend([Stumble, Overtaken].repeat(4));
    each.extend([CrashAfter, Crash].repeat(2));
    each.extend([Cancel, OverLimit]);
    prop::collection::vec(prop::sample::select(each), 0..60)
}

struct World {
    job: Job,
    /// The job as the store has it.
    stored: Job,
    unsaved: bool,
    wants_chore: bool,
    wants_turn: bool,
    /// The rounds that dsh has been sent, and whether the last still runs.
    rounds: Vec<Id>,
    is_running: bool,
    /// Counts each change of the copy's files.
    files: u32,
    /// The files that a check has last passed.
    passed: Option<u32>,
    has_landed: bool,
}

impl World {
    fn new() -> Self {
        let plan = Plan {
            isolate: true,
            apply: true,
            verify: Some("make test".into()),
            retries: RETRIES,
            ..Plan::default()
        };
        let spec = Spec {
            plan: Some(plan),
            ..Spec::default()
        };
        let job = Job::new(spec, "task", Rights::FULL);
        Self {
            stored: job.clone(),
            job,
            unsaved: false,
            wants_chore: false,
            wants_turn: false,
            rounds: Vec::new(),
            is_running: false,
            files: 0,
            passed: None,
            has_landed: false,
        }
    }

    fn tell(&mut self, event: Event) {
        for effect in self.job.step(event, 0) {
            match effect {
                Effect::Save { .. } => self.unsaved = true,
                Effect::Begin => self.wants_chore = true,
                Effect::AwaitTurn => self.wants_turn = true,
                Effect::Send => {
                    let round = self.job.round_id();
                    assert!(!self.rounds.contains(&round), "a round was sent twice");
                    self.rounds.push(round);
                    self.is_running = true;
                    self.files += 1;
                }
                _ => {}
            }
        }
    }

    fn changes(&self) -> Changes {
        Changes {
            copy: Some(CopyPaths::default()),
            base: Some(Snapshot::default()),
            files: 1,
            state: match self.has_landed {
                true => changes::State::Applied,
                false => changes::State::Held,
            },
            ..Changes::default()
        }
    }

    fn log(&self) -> Event {
        let Some(message) = self.rounds.last().cloned() else {
            return Event::Missing;
        };
        Event::Logged(match self.is_running {
            true => Progress::Running { message },
            false => Progress::Settled {
                message,
                status: Status::Completed,
                work: Box::default(),
            },
        })
    }

    fn do_chore(&mut self, how: Move) -> Option<Event> {
        Some(match (self.job.state.stage, how) {
            (Stage::Preparing, _) => Event::Prepared(Some(self.changes())),
            (Stage::Capturing { .. }, _) => Event::Captured(Some(self.changes())),
            (Stage::Checking { .. }, _) => {
                let fails = matches!(how, Move::Stumble);
                self.passed = Some(self.files).filter(|_| !fails);
                Event::Checked(CheckRun {
                    exit_code: Some(fails.into()),
                    ..CheckRun::default()
                })
            }
            (Stage::Landing { has_turn: false }, _) => {
                let turn = match how {
                    _ if self.has_landed => Turn::Ready,
                    Move::Stumble => Turn::Conflict,
                    Move::Overtaken | Move::CrashAfter => Turn::Merged,
                    _ => Turn::Ready,
                };
                self.files += u32::from(turn != Turn::Ready);
                Event::QueueTurn(turn, self.changes())
            }
            (Stage::Landing { .. }, _) => {
                assert_eq!(self.passed, Some(self.files), "unchecked files landed");
                self.has_landed = true;
                Event::Landed(self.changes())
            }
            _ => return None,
        })
    }

    fn next_event(&mut self, how: Move) -> Option<Event> {
        if std::mem::take(&mut self.unsaved) {
            self.stored = self.job.clone();
            return None;
        }
        if std::mem::take(&mut self.wants_chore) {
            return self.do_chore(how);
        }
        if std::mem::take(&mut self.wants_turn) {
            return Some(Event::Turn);
        }
        match self.job.state.stage {
            Stage::Waiting => Some(Event::Start),
            Stage::Working => {
                self.is_running = false;
                Some(self.log())
            }
            Stage::Sending { .. } | Stage::Recovering => Some(self.log()),
            _ => None,
        }
    }

    fn restart(&mut self) {
        let state = serde_json::from_str(&text::json(&self.stored.state)).unwrap();
        let work = self.stored.work.as_deref().cloned();
        self.job = Job::of((*self.stored.spec).clone(), state, work);
        self.unsaved = false;
        self.wants_chore = false;
        self.wants_turn = false;
        self.tell(Event::Restarted);
    }

    fn make(&mut self, next: Move) {
        match next {
            Move::Cancel => self.tell(Event::Cancel),
            Move::OverLimit => self.tell(Event::OverLimit(Limit::Steps)),
            Move::Crash => self.restart(),
            Move::CrashAfter => {
                self.next_event(next);
                self.restart();
            }
            _ => {
                if let Some(event) = self.next_event(next) {
                    self.tell(event);
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(4000))]

    #[test]
    fn from_any_cut_only_checked_files_land_and_ok_says_whether_they_did(moves in moves()) {
        let mut world = World::new();
        for next in moves.into_iter().chain([Move::Advance; 30]) {
            world.make(next);
        }
        let job = &world.stored;
        prop_assert!(job.status().is_settled(), "it stays {:?}", job.state.stage);
        let is_ok = job.work.as_ref().is_some_and(|work| work.is_ok(job.status()));
        prop_assert_eq!(is_ok, world.has_landed);
        prop_assert!(world.rounds.len() as u32 <= RETRIES + 1);
    }
}
