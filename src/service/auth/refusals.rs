//! Auditing tokens that are turned away. Anyone can present one, so they must not be able to push
//! everything else out of the log.

use crate::service::Service;
use crate::store::Store;
use std::cell::Cell;
use std::net::IpAddr;
use std::time::Duration;
use tokio::time::Instant;

const WINDOW: Duration = Duration::from_secs(60);
const RECORDED_IN_WINDOW: u64 = 10;

#[derive(Default)]
pub(super) struct Refusals {
    since: Cell<Option<Instant>>,
    count: Cell<u64>,
}

fn record(store: &Store, from: &str, detail: &str) {
    store.audit_in_detail(["unknown", "authenticate", from, "forbidden", detail]);
}

impl Refusals {
    fn add(&self, store: &Store, from: &str) {
        self.report(store);
        self.since.update(|since| since.or(Some(Instant::now())));
        self.count.update(|count| count + 1);
        if self.count.get() <= RECORDED_IN_WINDOW {
            record(store, from, "the token is unknown or revoked");
        }
    }

    /// Closes a window that has run out, with the number that it left unrecorded.
    pub(super) fn report(&self, store: &Store) {
        if self
            .since
            .get()
            .is_none_or(|since| since.elapsed() < WINDOW)
        {
            return;
        }
        self.since.take();
        let more = self.count.take().saturating_sub(RECORDED_IN_WINDOW);
        if more > 0 {
            record(
                store,
                "",
                &format!("{more} more tokens were refused in that minute"),
            );
        }
    }
}

impl Service {
    pub fn audit_unknown_token(&self, peer: Option<IpAddr>) {
        let from = peer.map(|peer| peer.to_string()).unwrap_or_default();
        self.tokens.refusals.add(&self.parts.store, &from);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::home::Home;

    #[tokio::test(start_paused = true)]
    async fn a_flood_is_counted_and_the_next_minute_starts_afresh() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::new(folder.path(), "web").unwrap();
        home.prepare().unwrap();
        let store = Store::open(&home).unwrap();
        let refusals = Refusals::default();
        for _ in 0..1000 {
            refusals.add(&store, "first");
        }
        tokio::time::advance(WINDOW).await;
        refusals.add(&store, "second");
        tokio::time::resume();

        store.flush().await.unwrap();
        let records = store.audit_records(Default::default(), 100).await.unwrap();
        assert_eq!(records.len(), 12);
        assert_eq!(records[0].target, "second");
        assert!(records[1].detail.starts_with("990 more"));
    }
}
