//! One actor for each unfinished job. It owns the job's state and its waiters. A submit or recovery starts it, the
//! session's actor tells it of progress, and it ends when the job settles.
//!
//! A new status is on disk before anyone can read it, so nothing that a caller has seen can be taken back.

use super::session::{Resync, Session};
use super::supervisor::{Child, Life, Roster, Seat};
use crate::base::error::{Code, Error, Result};
use crate::base::now_ms;
use crate::domain::fold::Progress;
use crate::domain::fold::work::{Status, Work};
use crate::domain::job::Job;
use crate::server::app::App;
use crate::store::jobs::stored;
use actix::prelude::*;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

const RETRY: Duration = Duration::from_secs(1);

pub struct Submission(Life<Self>);

pub struct State {
    job: RefCell<Rc<Job>>,
    /// rice itself is moving the job into or out of dsh's inbox, so its absence there means nothing.
    in_hand: Cell<bool>,
    /// It came from the store, and has not been compared with dsh's log.
    is_unchecked: Cell<bool>,
}

/// Keeps a job from being parked while rice has it in hand.
pub struct InHand(pub Rc<Seat<Submission>>);

impl InHand {
    pub fn take(seat: &Rc<Seat<Submission>>) -> Self {
        seat.in_hand.set(true);
        Self(seat.clone())
    }
}

impl Drop for InHand {
    fn drop(&mut self) {
        self.0.in_hand.set(false);
    }
}

impl Seat<Submission> {
    pub fn job(&self) -> Rc<Job> {
        self.job.borrow().clone()
    }

    pub fn status(&self) -> Status {
        self.job.borrow().status
    }

    /// Resolves when all that the actor has been told is on disk and visible.
    pub async fn caught_up(&self) -> Result<()> {
        self.ask(Ping).await.or_else(|error| {
            if self.status().is_settled() {
                Ok(())
            } else {
                Err(error)
            }
        })
    }

    /// Resolves when the job's status can be believed. The store says `pending` of jobs that were running.
    pub async fn recover(&self, app: &Rc<App>) -> Result<()> {
        if self.is_unchecked.get() && self.status().is_active() {
            match Session::open(app, &self.job().session).await {
                Err(error) if error.code != Code::NotFound => return Err(error),
                _ => Box::pin(self.caught_up()).await?,
            }
        }
        self.is_unchecked.set(false);
        Ok(())
    }

    /// Settles the job by rice's own word, with whatever `work` it has done.
    pub async fn end(&self, status: Status, work: Work) -> Result<()> {
        self.tell(End(
            status,
            Box::new(Work {
                ended_at: now_ms(),
                ..work
            }),
        ));
        self.caught_up().await
    }
}

impl Submission {
    pub fn start(app: &Rc<App>, job: Job) -> Rc<Seat<Self>> {
        let state = State {
            job: RefCell::new(Rc::new(job.clone())),
            in_hand: false.into(),
            is_unchecked: false.into(),
        };
        let seat = app.submissions.start(app, job.id, state);
        app.ledger.enter(&seat);
        seat
    }

    /// Starts the actor of a job that the store has as unfinished, and has its session's log read.
    pub fn restore(app: &Rc<App>, job: Job) {
        Session::summon(app, &job.session);
        Self::start(app, job).is_unchecked.set(true);
    }

    /// Forgets a job that was never accepted. Anyone who found it early sees it fail.
    pub fn abandon(app: &App, seat: &Rc<Seat<Self>>, cause: &Error) {
        let work = Work {
            error: Some(cause.error.clone()),
            ..Work::default()
        };
        seat.job
            .replace_with(|job| Rc::new(job.settled(Status::Errored, work)));
        retire(app, seat);
    }

    /// Moves the job to `next`. While the store fails, the job stays as it was and the mailbox waits.
    fn change(&self, next: Job, task: Option<String>, context: &mut Context<Self>) {
        let (app, seat) = (self.0.app.clone(), self.0.seat.clone());
        if stored(next.status) == stored(seat.status()) && task.is_none() {
            return publish(&app, &seat, next);
        }
        let save = async move {
            while app.store.update_job(&next, task.clone()).await.is_err() {
                tokio::time::sleep(RETRY).await;
            }
            publish(&app, &seat, next);
        };
        context.wait(fut::wrap_future(Box::pin(save)));
    }

    fn unsettled(&self) -> Option<Job> {
        Some(Job::clone(&self.0.seat.job())).filter(|job| !job.status.is_settled())
    }
}

fn publish(app: &App, seat: &Rc<Seat<Submission>>, job: Job) {
    let job = Rc::new(job);
    if seat.job.replace(job.clone()).status != job.status {
        tracing::info!(request = %job.id, session = %job.session, status = job.status.name(), "job");
    }
    if job.status.is_settled() {
        app.ledger.remember(&job);
        app.metrics.count_job(job.status);
        return retire(app, seat);
    }
    seat.pulse();
    app.touch(&job.session);
}

fn retire(app: &App, seat: &Rc<Seat<Submission>>) {
    let job = seat.job();
    app.ledger.leave(&job);
    app.submissions.retire(seat);
    app.touch(&job.session);
}

/// What dsh's log says of the job.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Advance(pub Progress);

/// New text for a job that has not started.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Edit(pub String);

#[derive(Message)]
#[rtype(result = "()")]
struct End(Status, Box<Work>);

#[derive(Message)]
#[rtype(result = "()")]
struct Ping;

impl Child for Submission {
    const KIND: &'static str = "submission";
    type State = State;

    fn roster(app: &App) -> &Roster<Self> {
        &app.submissions
    }

    fn new(life: Life<Self>) -> Self {
        // Whatever its predecessor was told and lost, the log tells again.
        if life.seat.snapshot().restarts > 0 {
            life.app
                .sessions
                .get(&life.seat.job().session)
                .inspect(|session| session.tell(Resync));
        }
        Self(life)
    }

    fn state(seat: &Seat<Self>) -> &'static str {
        seat.status().name()
    }
}

impl Actor for Submission {
    type Context = Context<Self>;
}

impl Handler<Advance> for Submission {
    type Result = ();

    fn handle(&mut self, Advance(progress): Advance, context: &mut Context<Self>) {
        let Some(job) = self.unsettled() else { return };
        let (next, task) = match progress {
            Progress::Queued { message, edited } => {
                let preview = edited
                    .as_deref()
                    .map_or(job.preview.clone(), Job::preview_of);
                (
                    Job {
                        status: Status::Pending,
                        message: Some(message),
                        preview,
                        ..job
                    },
                    edited,
                )
            }
            Progress::Running { message } => (
                Job {
                    status: Status::Running,
                    message: Some(message),
                    ..job
                },
                None,
            ),
            Progress::Discarded if self.0.seat.in_hand.get() => return,
            Progress::Discarded => (
                Job {
                    status: Status::Parked,
                    ..job
                },
                None,
            ),
            Progress::Settled {
                message,
                status,
                work,
            } => (
                Job {
                    message: Some(message),
                    ..job.settled(status, *work)
                },
                None,
            ),
        };
        self.change(next, task, context);
    }
}

impl Handler<Edit> for Submission {
    type Result = ();

    fn handle(&mut self, Edit(task): Edit, context: &mut Context<Self>) {
        if let Some(job) = self.unsettled() {
            self.change(
                Job {
                    preview: Job::preview_of(&task),
                    ..job
                },
                Some(task),
                context,
            );
        }
    }
}

impl Handler<End> for Submission {
    type Result = ();

    fn handle(&mut self, End(status, work): End, context: &mut Context<Self>) {
        if let Some(job) = self.unsettled() {
            self.change(job.settled(status, *work), None, context);
        }
    }
}

impl Handler<Ping> for Submission {
    type Result = ();

    fn handle(&mut self, _: Ping, _: &mut Context<Self>) {}
}
