//! One actor for each dsh session in use. It owns the fold of the session's log, the session's waiters and the order
//! of its commands. Whoever first needs the session starts it, and its supervisor stops it when it has been idle.
//!
//! Loading is recovery: at start, after a gap in `seq` and after a panic, it reads the log and tells each unfinished
//! job what the log says of it.

use super::submission::Advance;
use super::supervisor::{Child, Life, Roster, Seat};
use crate::actors::lane::Lane;
use crate::base::error::{Code, Error, Result};
use crate::base::{Id, limits};
use crate::domain::event::Event;
use crate::domain::fold::work::{Status, Work};
use crate::domain::fold::{Fold, Progress};
use crate::domain::policy::{Sandbox, Target};
use crate::host::Header;
use crate::host::index::Row;
use crate::host::log::Mirror;
use crate::server::app::App;
use actix::{prelude::*, spawn};
use indexmap::IndexMap;
use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// How long dsh gets to log a decision that it has been given.
const DECISION_DEADLINE: Duration = Duration::from_secs(5);

pub struct Session(Life<Self>);

pub struct State {
    mirror: RefCell<Mirror>,
    /// The mirror has every event that has arrived.
    current: Cell<bool>,
    /// Why the last load failed.
    failure: RefCell<Option<Error>>,
    /// Held for the length of each command.
    pub lane: Arc<Mutex<()>>,
    used_at: Cell<Instant>,
    parking: Cell<bool>,
}

impl Seat<Session> {
    pub fn fold(&self) -> Ref<'_, Fold> {
        Ref::map(self.mirror.borrow(), |mirror| &mirror.fold)
    }

    pub fn header(&self) -> Ref<'_, Header> {
        Ref::map(self.mirror.borrow(), |mirror| &mirror.header)
    }

    pub fn mirror(&self) -> Ref<'_, Mirror> {
        self.mirror.borrow()
    }

    pub fn is_live(&self) -> bool {
        self.mirror.borrow().live
    }

    /// The session as the policy sees it.
    pub fn target(&self) -> Target {
        let Mirror { header, fold, .. } = &*self.mirror.borrow();
        let sandbox = fold.traits.sandbox.as_deref().and_then(Sandbox::named);
        Target {
            id: self.id.clone(),
            cwd: header.real_cwd(),
            sandbox,
            preset: fold.traits.preset.clone(),
        }
    }

    pub fn row(&self) -> Row {
        let Mirror {
            header, fold, live, ..
        } = &*self.mirror.borrow();
        let (cursor, updated_at) = (fold.cursor, fold.stats.last_event_time);
        Row {
            header: header.clone(),
            traits: fold.traits.clone(),
            live: *live,
            cursor,
            updated_at,
        }
    }

    /// Resolves when the fold has every event that has arrived. dsh sends a call's events before its answer, so
    /// after a call this shows its effects.
    pub async fn sync(&self) -> Result<()> {
        let asked = self.ask(Ping).await;
        match &*self.failure.borrow() {
            Some(failure) => Err(failure.clone()),
            None if self.current.get() => asked,
            None => asked.and(Err(MailboxError::Closed.into())),
        }
    }

    /// What dsh logs as the outcome of an approval that has just been answered.
    pub async fn decision(&self, approval: &str) -> Option<String> {
        self.until(DECISION_DEADLINE, || {
            !self.fold().asked.iter().any(|asked| asked.id == approval)
        })
        .await;
        self.fold().decision(approval).map(str::to_owned)
    }
}

impl Session {
    /// Finds the session's actor or starts it, without waiting for it to load.
    pub fn summon(app: &Rc<App>, id: &str) -> Rc<Seat<Self>> {
        app.sessions.get(id).unwrap_or_else(|| {
            let (mirror, current, failure, lane, parking) = Default::default();
            app.sessions.start(
                app,
                id.into(),
                State {
                    mirror,
                    current,
                    failure,
                    lane,
                    parking,
                    used_at: Cell::new(Instant::now()),
                },
            )
        })
    }

    /// The session, loaded. This never wakes it in dsh.
    pub async fn open(app: &Rc<App>, id: &str) -> Result<Rc<Seat<Self>>> {
        let seat = Self::summon(app, id);
        seat.used_at.set(Instant::now());
        if !seat.current.get() {
            if seat.failure.take().is_some() {
                seat.tell(Resync);
            }
            Box::pin(seat.sync()).await?;
        }
        Ok(seat)
    }

    /// Reads the log on from `mirror`. The mailbox waits meanwhile, and readers see the state as it was.
    fn load(&self, mut mirror: Mirror, context: &mut Context<Self>) {
        let (app, seat) = (self.0.app.clone(), self.0.seat.clone());
        seat.current.set(false);
        let load = async move {
            let wanted = |id: &Id, progress: &Progress| {
                app.submissions.get(id).is_some() || amends(progress)
            };
            match mirror.catch_up(&app.host, &seat.id, wanted).await {
                Ok(changes) => {
                    seat.mirror.replace(mirror);
                    seat.failure.take();
                    seat.current.set(true);
                    app.index.merge(seat.row());
                    report(&app, &seat, changes);
                    park_missing(&app, &seat);
                }
                Err(error) => fail(&app, &seat, error),
            }
        };
        context.wait(fut::wrap_future(Box::pin(load)));
    }

    fn update(&self, change: impl FnOnce(&mut Mirror)) {
        let Life { app, seat } = &self.0;
        let changes = {
            let mut mirror = seat.mirror.borrow_mut();
            change(&mut mirror);
            mirror.fold.take_changes()
        };
        report(app, seat, changes);
    }
}

fn amends(progress: &Progress) -> bool {
    matches!(progress, Progress::Settled { work, .. } if work.revision > 0)
}

fn report(app: &Rc<App>, seat: &Rc<Seat<Session>>, changes: IndexMap<Id, Progress>) {
    for (id, progress) in changes {
        let submission = app
            .submissions
            .get(&id)
            .filter(|submission| submission.job().session == seat.id);
        if amends(&progress) {
            spawn(amend(app.clone(), seat.id.clone(), id, progress.clone()));
        }
        submission.inspect(|submission| submission.tell(Advance(progress)));
    }
    seat.pulse();
    park_stalled(app, seat);
}

/// Adds to a settled job what its background commands have brought. Its status never changes.
async fn amend(app: Rc<App>, session: Id, id: Id, progress: Progress) -> Result<()> {
    let Progress::Settled { status, work, .. } = progress else {
        return Ok(());
    };
    let _in_order = app.amending.lock().await;
    if let Some(submission) = app.submissions.get(&id) {
        submission.caught_up().await?;
    }
    let is_older = |known: &Work| known.revision < work.revision;
    if let Some(job) = app.job(&id)?
        && (job.session == session
            && job.status == status
            && job.work.as_deref().is_some_and(is_older))
    {
        let job = Rc::new(job.settled(status, *work));
        app.store.update_job(&job, None).await?;
        app.ledger.remember(&job);
    }
    Ok(())
}

/// A job that dsh does not hold, and that the log has not just settled, never ran: dsh writes its log before each
/// call to a model or a tool.
fn park_missing(app: &App, seat: &Seat<Session>) {
    for submission in app.ledger.unfinished(&seat.id) {
        if !seat.fold().holds(&submission.id) {
            submission.tell(Advance(Progress::Discarded));
        }
    }
}

/// Takes our jobs out of an inbox that nothing is emptying, where the next prompt would set them off.
fn park_stalled(app: &Rc<App>, seat: &Rc<Seat<Session>>) {
    if !seat.fold().is_stalled() || Lane::ours(app, seat).is_empty() || seat.parking.replace(true) {
        return;
    }
    let (app, seat) = (app.clone(), seat.clone());
    spawn(async move {
        let parked = async { Lane::acquire(&app, &seat).await?.park_if_stalled().await }.await;
        seat.parking.set(false);
        if let Err(error) = parked {
            tracing::warn!(session = %seat.id, %error, "cannot park queued jobs yet");
        }
    });
}

fn fail(app: &Rc<App>, seat: &Rc<Seat<Session>>, error: Error) {
    if error.code == Code::NotFound {
        for submission in app.ledger.unfinished(&seat.id) {
            let work = Work {
                error: Some("the session's log is gone from dsh".into()),
                ..Work::default()
            };
            spawn(async move { submission.end(Status::Interrupted, work).await });
        }
        app.sessions.retire(seat);
    } else {
        tracing::warn!(session = %seat.id, %error, "cannot read the session's log");
    }
    seat.failure.replace(Some(error));
}

#[derive(Message)]
#[rtype(result = "()")]
pub struct Events(pub Vec<Event>);

/// dsh has dropped the session from its memory.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Disposed;

/// Read the log again from its start.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Resync;

#[derive(Message)]
#[rtype(result = "()")]
struct Ping;

impl Child for Session {
    const KIND: &'static str = "session";
    type State = State;

    fn roster(app: &App) -> &Roster<Self> {
        &app.sessions
    }

    fn new(life: Life<Self>) -> Self {
        Self(life)
    }

    fn state(seat: &Seat<Self>) -> &'static str {
        match () {
            () if seat.failure.borrow().is_some() => "unreadable",
            () if !seat.current.get() => "loading",
            () if seat.fold().is_busy() => "running",
            () if seat.is_live() => "idle",
            () => "inactive",
        }
    }

    fn bereave(_: &Rc<App>, seat: &Rc<Seat<Self>>) -> bool {
        seat.current.set(false);
        true
    }

    fn inspect(app: &Rc<App>, seat: &Rc<Seat<Self>>) {
        // The roster, the supervisor's list and the actor each hold one reference.
        let in_use =
            Rc::strong_count(seat) > 3 || app.ledger.count(&seat.id, Status::is_active) > 0;
        if in_use && seat.failure.take().is_some() {
            seat.tell(Resync);
        } else if in_use || (seat.current.get() && !seat.fold().is_quiet()) {
            seat.used_at.set(Instant::now());
            park_stalled(app, seat);
        } else if seat.used_at.get().elapsed() >= limits::SESSION_IDLE {
            app.sessions.retire(seat);
        }
    }
}

impl Actor for Session {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.load(Mirror::default(), context);
    }
}

impl Handler<Events> for Session {
    type Result = ();

    fn handle(&mut self, Events(events): Events, context: &mut Context<Self>) {
        if !self.0.seat.current.get() {
            return;
        }
        let mut gap = false;
        self.update(|mirror| {
            for event in &events {
                gap |= event.seq > mirror.fold.cursor;
                if event.seq == mirror.fold.cursor {
                    mirror.live = true;
                    mirror.fold.apply(event);
                }
            }
        });
        if gap {
            let mirror = self.0.seat.mirror.borrow().clone();
            self.load(mirror, context);
        }
    }
}

impl Handler<Disposed> for Session {
    type Result = ();

    fn handle(&mut self, _: Disposed, context: &mut Context<Self>) {
        // Only the log can say how a turn that is open here has ended.
        if self.0.seat.current.get() && self.0.seat.fold().is_quiet() {
            self.update(|mirror| mirror.live = false);
        } else {
            self.load(Mirror::default(), context);
        }
    }
}

impl Handler<Resync> for Session {
    type Result = ();

    fn handle(&mut self, _: Resync, context: &mut Context<Self>) {
        self.load(Mirror::default(), context);
    }
}

impl Handler<Ping> for Session {
    type Result = ();

    fn handle(&mut self, _: Ping, _: &mut Context<Self>) {}
}
