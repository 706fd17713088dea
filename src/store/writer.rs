//! The one thread that writes. It commits all that is queued in one transaction, and acknowledges
//! only then.

use crate::base::error::Result;
use rusqlite::{Connection, TransactionBehavior};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;

/// How long a write that nobody waits for may wait for company, to save a disk flush.
const LINGER: Duration = Duration::from_millis(100);

/// It runs again, alone, if another write fails its transaction.
pub type Change = Box<dyn Fn(&Connection) -> Result<()> + Send>;

pub struct Write {
    pub change: Change,
    pub done: Option<oneshot::Sender<Result<()>>>,
}

pub fn write_until_closed(mut db: Connection, queued: &mpsc::Receiver<Write>) {
    while let Ok(first) = queued.recv() {
        let batch = gather(first, queued);
        let together = commit(&mut db, &batch);
        let is_alone = batch.len() == 1;
        for write in batch {
            let outcome = match &together {
                Err(_) if !is_alone => commit(&mut db, std::slice::from_ref(&write)),
                outcome => outcome.clone(),
            };
            if let Err(error) = &outcome {
                tracing::warn!(%error, "a write failed");
            }
            if let Some(done) = write.done {
                let _ = done.send(outcome);
            }
        }
    }
}

fn gather(first: Write, queued: &mpsc::Receiver<Write>) -> Vec<Write> {
    let until = Instant::now() + LINGER;
    let mut batch = vec![first];
    while batch.last().is_some_and(|write| write.done.is_none())
        && let Some(left) = until.checked_duration_since(Instant::now())
        && let Ok(next) = queued.recv_timeout(left)
    {
        batch.push(next);
    }
    batch.extend(queued.try_iter());
    batch
}

fn commit(db: &mut Connection, writes: &[Write]) -> Result<()> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for write in writes {
        (write.change)(&transaction)?;
    }
    Ok(transaction.commit()?)
}
