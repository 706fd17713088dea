//! A job that a caller submitted, and the ledger that finds one: unfinished jobs in their actors, settled ones in
//! a cache in front of the store.

use crate::actors::submission::Submission;
use crate::actors::supervisor::Seat;
use crate::base::cache::Weighed;
use crate::base::error::Result;
use crate::base::{Id, limits, text};
use crate::domain::event::Image;
use crate::domain::fold::work::{Status, Work};
use crate::server::app::App;
use indexmap::IndexMap;
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

const PREVIEW_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub id: Id,
    pub session: Id,
    /// The real path of the session's folder, by which rights to read the job are judged.
    pub cwd: PathBuf,
    pub caller: Id,
    /// How many sessions the job was delegated through.
    pub depth: u32,
    /// A digest of what was asked, which tells a retry from another job under the same id.
    pub fingerprint: String,
    pub steer: bool,
    pub created_at: i64,
    pub settled_at: Option<i64>,
    pub status: Status,
    /// Its id in dsh's inbox, once it has been there.
    pub message: Option<Id>,
    /// The start of its text. The whole is in the store.
    pub preview: String,
    pub images: Vec<Image>,
    pub work: Option<Arc<Work>>,
    /// The summary result of a settled job, written once for all who read it.
    pub summary: OnceLock<String>,
}

impl Job {
    /// A job known only by its ids.
    pub fn new(id: Id, session: Id) -> Self {
        Self {
            id,
            session,
            cwd: PathBuf::new(),
            caller: Id::default(),
            depth: 0,
            fingerprint: String::new(),
            steer: false,
            created_at: crate::base::now_ms(),
            settled_at: None,
            status: Status::Pending,
            message: None,
            preview: String::new(),
            images: Vec::new(),
            work: None,
            summary: OnceLock::new(),
        }
    }

    pub fn preview_of(task: &str) -> String {
        text::head(task, PREVIEW_CHARS).to_owned()
    }

    pub fn is_preview_cut(&self) -> bool {
        self.preview.chars().count() == PREVIEW_CHARS
    }

    pub fn settled(&self, status: Status, work: Work) -> Self {
        let settled_at = self.settled_at.or(Some(work.ended_at));
        Self {
            status,
            settled_at,
            work: Some(Arc::new(work)),
            summary: OnceLock::new(),
            ..self.clone()
        }
    }

    fn weight(&self) -> usize {
        let work = self.work.as_deref();
        let listed = work.map_or(0, |work| {
            work.tool_calls.len() + work.tool_results.len() + work.commands.len()
        });
        4096 + listed * 1024
            + work.map_or(0, |work| {
                work.text.len() + work.text.len().min(limits::REPLY_BYTES)
            })
    }
}

/// A session's unfinished jobs, oldest first.
type Unfinished = IndexMap<Id, Rc<Seat<Submission>>>;

pub struct Ledger {
    unfinished: RefCell<HashMap<Id, Unfinished>>,
    settled: RefCell<Weighed<Rc<Job>>>,
}

impl Default for Ledger {
    fn default() -> Self {
        Self {
            unfinished: RefCell::default(),
            settled: RefCell::new(Weighed::new(limits::JOB_CACHE_BYTES)),
        }
    }
}

impl Ledger {
    pub fn enter(&self, seat: &Rc<Seat<Submission>>) {
        self.unfinished
            .borrow_mut()
            .entry(seat.job().session.clone())
            .or_default()
            .insert(seat.id.clone(), seat.clone());
    }

    pub fn leave(&self, job: &Job) {
        let mut unfinished = self.unfinished.borrow_mut();
        let Some(jobs) = unfinished.get_mut(&job.session) else {
            return;
        };
        jobs.shift_remove(&job.id);
        if jobs.is_empty() {
            unfinished.remove(&job.session);
        }
    }

    pub fn unfinished(&self, session: &str) -> Vec<Rc<Seat<Submission>>> {
        self.unfinished
            .borrow()
            .get(session)
            .map_or_else(Vec::new, |jobs| jobs.values().cloned().collect())
    }

    pub fn count(&self, session: &str, wanted: impl Fn(Status) -> bool) -> usize {
        self.unfinished.borrow().get(session).map_or(0, |jobs| {
            jobs.values().filter(|seat| wanted(seat.status())).count()
        })
    }

    pub fn remember(&self, job: &Rc<Job>) {
        self.settled
            .borrow_mut()
            .put(job.id.clone(), job.clone(), job.weight());
    }

    pub fn forget_settled(&self) {
        self.settled.borrow_mut().clear();
    }
}

impl App {
    /// The status now of a job that was read from the store, which cannot tell running from pending.
    pub fn status_of(&self, job: &Job) -> Status {
        self.submissions
            .get(&job.id)
            .map_or(job.status, |seat| seat.status())
    }

    pub fn job(&self, id: &str) -> Result<Option<Rc<Job>>> {
        if let Some(job) = self.ledger.settled.borrow_mut().get(id) {
            return Ok(Some(job));
        }
        if let Some(seat) = self.submissions.get(id) {
            return Ok(Some(seat.job()));
        }
        // An unfinished row with no actor is being released: dsh refused the job.
        let job = self
            .store
            .job(id)?
            .filter(|job| job.status.is_settled())
            .map(Rc::new);
        Ok(job.inspect(|job| self.ledger.remember(job)))
    }
}
