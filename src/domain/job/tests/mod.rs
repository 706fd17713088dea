//! The state machine against a model of dsh and the store, through crashes at any point.

mod plans;

use super::{Effect, Event, Job, Spec, Stage, State};
use crate::base::error::Code;
use crate::base::{limits, text};
use crate::domain::fold::Progress;
use crate::domain::fold::work::Status;
use crate::domain::policy::Rights;
use proptest::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum InDsh {
    Absent,
    Queued,
    Running,
    Ended(Status),
}

#[derive(Clone, Copy, Debug)]
enum Move {
    /// The store commits what the job has asked it to.
    Commit,
    Turn,
    /// The job's turn comes, and dsh refuses it.
    Refuse,
    Start,
    Finish,
    /// A cancel of the session, or a model error in the turn before.
    Strand,
    Resume,
    Cancel,
    /// The session gets round to a stop that the job has asked for.
    Stop,
    CrashRice,
    CrashDsh,
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    use Move::*;
    let often = [Commit, Commit, Commit, Turn, Turn, Start, Resume, Resume];
    let seldom = [Refuse, Finish, Strand, Cancel, Stop, CrashRice, CrashDsh];
    prop::collection::vec(prop::sample::select([&often[..], &seldom].concat()), 0..40)
}

struct World {
    job: Job,
    /// The state as the store has it, in JSON.
    stored: Option<String>,
    unsaved: bool,
    wants_turn: bool,
    wants_stop: bool,
    is_forgotten: bool,
    dsh: InDsh,
    runs: u32,
    /// The first final status that was on disk.
    promised: Option<Status>,
}

fn new_job() -> Job {
    Job::new(Spec::default(), "task", Rights::FULL)
}

impl World {
    fn new() -> Self {
        let mut world = Self {
            job: new_job(),
            stored: None,
            unsaved: false,
            wants_turn: false,
            wants_stop: false,
            is_forgotten: false,
            dsh: InDsh::Absent,
            runs: 0,
            promised: None,
        };
        world.tell(Event::Accepted("task".into()));
        world
    }

    /// Returns whether the job asked to be sent.
    fn tell(&mut self, event: Event) -> bool {
        let effects = self.job.step(event, 0);
        for effect in &effects {
            match effect {
                Effect::Save { .. } => self.unsaved = true,
                Effect::AwaitTurn => self.wants_turn = true,
                Effect::Stop => self.wants_stop = true,
                Effect::Forget(_) => self.is_forgotten = true,
                Effect::Send
                | Effect::Begin
                | Effect::Interrupt
                | Effect::LeaveQueue
                | Effect::Release => {}
            }
        }
        effects.contains(&Effect::Send)
    }

    fn log(&mut self, now: InDsh) {
        self.dsh = now;
        let message = "m".into();
        self.tell(Event::Logged(match now {
            InDsh::Absent => Progress::Discarded,
            InDsh::Queued => Progress::Queued {
                message,
                edited: None,
            },
            InDsh::Running => Progress::Running { message },
            InDsh::Ended(status) => Progress::Settled {
                message,
                status,
                work: Box::default(),
            },
        }));
    }

    fn restart(&mut self) {
        let Some(stored) = &self.stored else {
            self.is_forgotten = true;
            return;
        };
        let state: State = serde_json::from_str(stored).unwrap();
        self.job = Job::of(Spec::default(), state, None);
        self.unsaved = false;
        self.wants_turn = false;
        self.wants_stop = false;
        self.tell(Event::Restarted);
        self.log(self.dsh);
    }

    fn make(&mut self, next: Move) {
        match (next, self.dsh) {
            _ if self.is_forgotten => {}
            (Move::Commit, _) if self.unsaved => {
                self.unsaved = false;
                self.stored = Some(text::json(&self.job.state));
                if self.job.status().is_settled() {
                    self.promised.get_or_insert(self.job.status());
                }
            }
            (Move::Turn | Move::Refuse, _) if self.wants_turn && !self.unsaved => {
                self.wants_turn = false;
                if !self.tell(Event::Turn) {
                    return;
                }
                assert!(self.stored.is_some(), "sent before it was on disk");
                assert_eq!(self.dsh, InDsh::Absent, "sent twice");
                if matches!(next, Move::Refuse) {
                    self.tell(Event::Refused(Code::HostError.error("no")));
                } else {
                    self.log(InDsh::Queued);
                    self.tell(Event::Answered);
                }
            }
            (Move::Start, InDsh::Queued) => {
                assert_eq!(self.promised, None, "started after its final status");
                self.runs += 1;
                self.log(InDsh::Running);
            }
            (Move::Finish, InDsh::Running) => self.log(InDsh::Ended(Status::Completed)),
            (Move::Strand, InDsh::Queued) => self.log(InDsh::Absent),
            (Move::Strand, _) => {
                self.tell(Event::Park);
            }
            (Move::Resume, _) => {
                self.tell(Event::Resume(Rights::FULL));
            }
            (Move::Cancel, _) => {
                self.tell(Event::Cancel);
            }
            (Move::Stop, now) if self.wants_stop => {
                self.wants_stop = false;
                match now {
                    InDsh::Queued => self.log(InDsh::Absent),
                    InDsh::Running => self.log(InDsh::Ended(Status::Cancelled)),
                    _ => {}
                }
                self.tell(Event::Stopped(Box::default()));
            }
            (Move::CrashRice, _) => self.restart(),
            (Move::CrashDsh, now) => {
                self.dsh = match now {
                    InDsh::Queued => InDsh::Absent,
                    InDsh::Running => InDsh::Ended(Status::Interrupted),
                    other => other,
                };
                self.restart();
            }
            _ => {}
        }
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(2000))]

    #[test]
    fn from_any_cut_a_job_runs_at_most_once_and_reaches_one_final_status(moves in moves()) {
        use Move::*;
        let mut world = World::new();
        let see_through = [Stop, Commit, Resume, Commit, Turn, Start, Finish, Commit];
        for next in moves.into_iter().chain(see_through) {
            world.make(next);
            prop_assert!(world.runs <= 1);
            if let Some(promised) = world.promised {
                prop_assert_eq!(world.job.status(), promised);
            }
        }
        prop_assert!(world.promised.is_some() || (world.is_forgotten && world.runs == 0));
    }

    #[test]
    fn a_cancel_that_is_on_disk_holds_through_any_crash(before in moves(), after in moves()) {
        use Move::*;
        let mut world = World::new();
        for next in before.into_iter().chain([Cancel, Commit]).chain(after).chain([Stop]) {
            world.make(next);
        }
        prop_assert!(world.is_forgotten || world.job.status().is_settled());
        prop_assert!(!matches!(world.dsh, InDsh::Queued | InDsh::Running));
    }
}

#[test]
fn a_parked_job_is_cancelled_after_30_days() {
    let mut job = new_job();
    job.step(Event::Park, 5);
    assert_eq!(job.step(Event::Tick, 5 + limits::PARKED_MS), []);
    assert_eq!(job.state.stage, Stage::Parked { since: 5 });
    job.step(Event::Tick, 6 + limits::PARKED_MS);
    assert_eq!(job.status(), Status::Cancelled);
}

#[test]
fn a_job_that_starts_before_it_can_be_withdrawn_goes_on() {
    let mut world = World::new();
    world.make(Move::Commit);
    world.make(Move::Turn);
    world.tell(Event::Withdraw);
    world.make(Move::Start);
    assert_eq!(world.job.status(), Status::Running);
    assert!(!world.wants_stop && !world.job.is_due(0));
}
