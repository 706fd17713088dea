//! What jobs and callers ask of the folder actors. Every call is safe to repeat.

use super::{Ended, Entered, Folder, Join, Leave, State, blocking};
use crate::actors::supervisor::{Handle, Observed, Registry, Snapshot};
use crate::base::error::Result;
use crate::base::{Id, new_id};
use crate::domain::changes::{self, Changes, Reach, Turn};
use crate::workspace::{Checkout, Diff, Order, Workspace};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OnceCell;
use tokio::time::Instant;

/// A little under the 10 s for which the shim holds a tool call, so that no snapshot that is used has seen one.
const SNAPSHOT_WAIT: Duration = Duration::from_secs(9);

/// Weighing a copy looks at every file, which is wasted if the next job takes that copy at once.
const TIDY_DELAY: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Folders(pub(super) Rc<Shared>);

pub(super) struct Shared {
    registry: Rc<Registry<Folder>>,
    pub(super) stores: PathBuf,
    copies: PathBuf,
    /// Opened on first use, so that a server whose jobs write nothing makes no folders.
    workspace: OnceCell<Arc<Workspace>>,
    max_bytes: Box<dyn Fn() -> u64>,
}

/// A place in the merge queue that is given up when its holder is dropped.
struct Ticket {
    folder: Rc<Handle<Folder>>,
    who: Id,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.folder.tell(Leave(self.who.clone()));
    }
}

impl Folders {
    /// Starts the supervisor, deals with landings that a crash cut short, and prunes from then on.
    pub fn start(stores: PathBuf, copies: PathBuf, max_bytes: impl Fn() -> u64 + 'static) -> Self {
        let shared = Rc::new(Shared {
            registry: Registry::new(()),
            stores,
            copies,
            workspace: OnceCell::new(),
            max_bytes: Box::new(max_bytes),
        });
        actix::spawn(Self::keep_up(Rc::downgrade(&shared)));
        Self(shared)
    }

    pub(super) async fn workspace(&self) -> Result<&Arc<Workspace>> {
        let open = async || {
            let stores = self.0.stores.clone();
            let copies = self.0.copies.clone();
            let workspace = blocking(move || Workspace::of_profile(&stores, &copies)).await?;
            let swept = workspace.clone();
            actix::spawn(async move { log_failure(blocking(move || swept.sweep()).await) });
            Result::<_>::Ok(workspace)
        };
        let workspace = self.0.workspace.get_or_try_init(open).await?;
        workspace.set_max_bytes((self.0.max_bytes)());
        Ok(workspace)
    }

    pub(super) async fn folder(&self, root: &Path) -> Result<Rc<Handle<Folder>>> {
        let workspace = self.workspace().await?;
        let id = root.to_string_lossy();
        let start = || {
            self.0
                .registry
                .start(id.as_ref().into(), State::of(workspace.checkout(root)))
        };
        let folder = self.0.registry.get(&id).unwrap_or_else(start);
        folder.used_at.set(Instant::now());
        Ok(folder)
    }

    /// The job's folder actor, and its order with a real path as `cwd`.
    async fn place(&self, mut order: Order) -> Result<(Rc<Handle<Folder>>, Order)> {
        let workspace = self.workspace().await?.clone();
        let (root, order) = blocking(move || Ok((workspace.place(&mut order)?, order))).await?;
        Ok((self.folder(&root).await?, order))
    }

    /// Makes an isolated job's copy. An error refuses the job.
    pub async fn prepare(&self, order: Order) -> Result<Changes> {
        let started = Instant::now();
        let job = order.job.clone();
        let (folder, order) = self.place(order).await?;
        // That job has ended, but its own release may still be on its way.
        if let Some(earlier) = &order.follows {
            folder.step(earlier, Checkout::release).await?;
        }
        let changes = folder
            .step(&job, move |checkout, _| checkout.prepare(&order))
            .await?;
        log_time("copied", &job, started);
        Ok(changes)
    }

    /// Takes the snapshot before a job in place. Without one the job still runs, and the answer says why.
    pub async fn begin(&self, order: Order) -> Changes {
        let deadline = Instant::now() + SNAPSHOT_WAIT;
        let job = order.job.clone();
        let cwd = order.cwd.clone();
        let (folder, order) = match self.place(order).await {
            Ok(placed) => placed,
            Err(error) => return Changes::unavailable(&cwd, error.error),
        };
        let taken = folder.step(&job, move |checkout, _| checkout.begin(&order));
        match tokio::time::timeout_at(deadline, taken).await {
            Ok(Ok(changes)) => {
                log_failure(folder.ask(Entered(job)).await);
                changes
            }
            Ok(Err(error)) => Changes::unavailable(&cwd, error.error),
            Err(_) => {
                // The snapshot goes on, which makes the next job's quick.
                actix::spawn(
                    async move { log_failure(folder.step(&job, Checkout::abandon).await) },
                );
                Changes::unavailable(&cwd, "the first snapshot of this folder took too long")
            }
        }
    }

    /// Takes the snapshot after a job of either kind. What lands is exactly what was last captured.
    pub async fn capture(&self, job: &Id, changes: &Changes) -> Result<Changes> {
        if changes.unavailable.is_some() {
            return Ok(changes.clone());
        }
        let folder = self.folder(&changes.root).await?;
        let overlapped = folder.in_place.borrow().get(job) == Some(&true);
        folder
            .step(job, move |checkout, job| checkout.capture(job, overlapped))
            .await
    }

    /// Takes the job's copy back to what was last captured.
    pub async fn restore(&self, job: &Id, changes: &Changes) -> Result<()> {
        let folder = self.folder(&changes.root).await?;
        folder.step(job, Checkout::restore).await
    }

    /// Waits for the job's turn to land, and merges into its copy what others have landed. Unless that
    /// conflicts, the job keeps its turn until [`Self::land`], [`Self::leave_queue`] or [`Self::release`].
    pub async fn take_turn(&self, job: &Id, changes: &Changes) -> Result<(Turn, Changes)> {
        let folder = self.folder(&changes.root).await?;
        let join = Join {
            who: job.clone(),
            is_urgent: false,
        };
        folder.wait_for_turn(join).await?;
        let outcome = folder.step(job, Checkout::catch_up).await;
        if matches!(outcome, Err(_) | Ok((Turn::Conflict, _))) {
            folder.tell(Leave(job.clone()));
        }
        outcome
    }

    pub fn leave_queue(&self, job: &Id, changes: &Changes) {
        if let Some(folder) = self.0.registry.get(&changes.root.to_string_lossy()) {
            folder.tell(Leave(job.clone()));
        }
    }

    /// Merges a job whose turn it is into the folder. A conflict with the user's edits leaves it held.
    pub async fn land(&self, job: &Id, changes: &Changes) -> Result<Changes> {
        let folder = self.folder(&changes.root).await?;
        let started = Instant::now();
        let landed = folder.step(job, Checkout::apply).await;
        log_time("merged", job, started);
        folder.tell(Leave(job.clone()));
        landed
    }

    /// Ends the job's use of the folder, and gives its copy back.
    pub async fn release(&self, job: &Id, changes: &Changes) {
        if changes.unavailable.is_none() {
            log_failure(self.try_release(job, &changes.root).await);
        }
    }

    async fn try_release(&self, job: &Id, root: &Path) -> Result<()> {
        let folder = self.folder(root).await?;
        // A landing that is under way ends before the next job's turn begins.
        folder.step(job, |_, _| Ok(())).await?;
        folder.tell(Ended(job.clone()));
        folder.step(job, Checkout::release).await?;
        let checkout = folder.checkout.clone();
        let job = job.clone();
        actix::spawn(async move {
            tokio::time::sleep(TIDY_DELAY).await;
            log_failure(blocking(move || checkout.tidy(&job)).await);
        });
        Ok(())
    }

    pub async fn apply(&self, job: &Id, changes: &Changes) -> Result<Changes> {
        self.in_turn(job, changes, Checkout::apply).await
    }

    pub async fn undo(&self, job: &Id, changes: &Changes) -> Result<Changes> {
        if changes.state == changes::State::Applied {
            return self.in_turn(job, changes, Checkout::undo).await;
        }
        self.folder(&changes.root)
            .await?
            .step(job, Checkout::undo)
            .await
    }

    /// A job that is being checked again in its turn must land on the very files that it was checked with.
    async fn in_turn(
        &self,
        job: &Id,
        changes: &Changes,
        write: fn(&Checkout, &str) -> anyhow::Result<Changes>,
    ) -> Result<Changes> {
        let ticket = Ticket {
            folder: self.folder(&changes.root).await?,
            who: new_id(),
        };
        let join = Join {
            who: ticket.who.clone(),
            is_urgent: true,
        };
        ticket.folder.wait_for_turn(join).await?;
        ticket.folder.step(job, write).await
    }

    pub async fn branch(
        &self,
        job: &Id,
        changes: &Changes,
        name: String,
        message: String,
        reach: Reach,
    ) -> Result<Changes> {
        let folder = self.folder(&changes.root).await?;
        folder
            .step(job, move |checkout, job| {
                checkout.branch(job, &name, &message, &reach)
            })
            .await
    }

    /// Has `read` take what it wants of the job's diff. See [`Checkout::diff`].
    pub async fn diff<T: Send + 'static>(
        &self,
        job: &Id,
        changes: &Changes,
        path: Vec<u8>,
        afresh: bool,
        read: impl FnOnce(Diff) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        let folder = self.folder(&changes.root).await?;
        folder
            .step(job, move |checkout, job| {
                read(checkout.diff(job, &path, afresh)?)
            })
            .await
    }
}

impl Observed for Folders {
    fn snapshot(&self, children: usize) -> Snapshot {
        self.0.registry.snapshot(children)
    }
}

fn log_time(step: &str, job: &str, started: Instant) {
    let micros = started.elapsed().as_micros() as u64;
    tracing::info!(job, micros, "{step}");
}

pub(super) fn log_failure(outcome: Result<()>) {
    if let Err(error) = outcome {
        tracing::warn!(%error, "a folder's upkeep failed");
    }
}
