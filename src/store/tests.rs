use super::{Store, audit, open, open_checked};
use crate::base::home::Home;
use crate::base::limits;
use std::fs;
use tempfile::tempdir;

#[test]
fn a_newer_or_damaged_store_is_reported_and_left_alone() {
    type Spoil = fn(&Home);
    let cases: [(Spoil, &str); 3] = [
        (
            |home| {
                open(home)
                    .unwrap()
                    .pragma_update(None, "user_version", 99)
                    .unwrap()
            },
            "newer rice",
        ),
        (
            |home| {
                fs::write(
                    home.file("store.db"),
                    "not a database, and longer than its header would be".repeat(9),
                )
                .unwrap()
            },
            "damaged",
        ),
        (
            |home| {
                let mut bytes = fs::read(home.file("store.db")).unwrap();
                bytes[4096..].fill(0xff);
                fs::write(home.file("store.db"), bytes).unwrap();
            },
            "damaged",
        ),
    ];
    for (spoil, expected) in cases {
        let folder = tempdir().unwrap();
        let home = Home::new(folder.path(), "web").unwrap();
        drop(open(&home).unwrap());
        spoil(&home);
        let before = fs::read(home.file("store.db")).unwrap();
        let report = format!("{:#}", open_checked(&home).unwrap_err());
        assert!(
            report.contains(expected) && report.contains("store.db"),
            "{report}"
        );
        assert!(fs::read(home.file("store.db")).unwrap() == before);
    }
}

#[actix::test]
async fn the_audit_log_keeps_only_its_newest_rows() {
    let folder = tempdir().unwrap();
    let store = Store::open(&Home::new(folder.path(), "web").unwrap()).unwrap();
    (0..limits::AUDIT_ROWS + 5).for_each(|n| store.audit("caller", "action", &n.to_string(), "ok"));
    store.flush().await.unwrap();
    let kept = store
        .audit_records(audit::Filter::default(), u32::MAX)
        .await
        .unwrap();
    assert_eq!(
        (kept.len() as i64, kept.last().unwrap().target.as_str()),
        (limits::AUDIT_ROWS, "5")
    );
}

#[actix::test]
async fn a_write_that_fails_fails_alone() {
    let folder = tempdir().unwrap();
    let store = Store::open(&Home::new(folder.path(), "web").unwrap()).unwrap();
    // A write that nobody waits for lingers, so these share a transaction.
    store.audit("caller", "action", "before", "ok");
    let failed = store.commit(|db| Ok(db.execute_batch("DELETE FROM nowhere")?));
    let after = store.commit(|db| audit::record(db, 0, ["caller", "action", "after", "ok", ""]));
    assert!(failed.await.is_err() && after.await.is_ok());
    let kept = store.audit_records(audit::Filter::default(), 9).await;
    assert_eq!(kept.unwrap().len(), 2);
}
