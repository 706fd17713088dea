use super::clients::SavedClient;
use super::sessions::Creation;
use super::{MIGRATIONS, Store, audit, open, open_checked, tokens};
use crate::base::home::Home;
use crate::base::limits;
use crate::domain::policy::{Rights, Sandbox};
use crate::testing::fake_host::{FakeHost, SESSION};
use crate::testing::log::{Log, Step};
use crate::testing::{in_checkout, is_updating};
use serde_json::json;
use std::fs;
use tempfile::tempdir;

fn creation() -> Creation {
    Creation {
        session: SESSION.into(),
        request: "made".into(),
        fingerprint: "f".into(),
        creator: "ci".into(),
        depth: 1,
        ready: true,
    }
}

fn client() -> SavedClient {
    let subscriptions = ["dsh://sessions".to_owned()].into();
    SavedClient {
        id: "client".into(),
        caller: "ci".into(),
        agent: "agent".into(),
        connected_at: 1,
        seen_at: 2,
        subscriptions,
    }
}

fn rights() -> Rights {
    Rights {
        ceiling: Sandbox::WorkspaceWrite,
        roots: vec!["/srv/project".into()],
    }
}

/// Has this version write a row of every kind.
async fn write_fixture(path: &std::path::Path) {
    let home = tempdir().unwrap();
    let host = FakeHost::start(home.path(), Log::new()).await;
    let store = &host.app.store;
    store.save_creation(&creation()).await.unwrap();
    store.save_client(client()).await.unwrap();
    tokens::create(store.token_db(), "ci", &rights()).unwrap();
    for id in ["done", "stopped", "parked"] {
        host.submit(id).await;
    }
    host.act(|log| {
        [Step::Tool { denied: true }, Step::Answer, Step::Cancel]
            .into_iter()
            .for_each(|step| log.take(step))
    });
    host.settle().await;
    store.flush().await.unwrap();
    store.db.execute("VACUUM INTO ?", [path.to_str()]).unwrap();
}

/// A fixture is written once, by the version that brought its format, and never again.
#[actix::test]
async fn the_store_of_every_released_format_opens_whole() {
    for version in 1..=MIGRATIONS.len() {
        let fixture = in_checkout(&format!("tests/fixtures/store-{version}.db"));
        if is_updating() && version == MIGRATIONS.len() && !fixture.exists() {
            write_fixture(&fixture).await;
        }
        let folder = tempdir().unwrap();
        let home = Home::new(folder.path(), "web").unwrap();
        home.prepare().unwrap();
        fs::copy(fixture, home.file("store.db")).unwrap();
        let host = FakeHost::start(folder.path(), Log::new()).await;
        host.settle().await;

        let done = host
            .call(
                "session_result",
                json!({"requestId": "done", "detail": "full"}),
            )
            .await;
        assert_eq!(
            (&done["status"], &done["assistantText"]),
            (&json!("completed"), &json!("answer 14"))
        );
        assert_eq!(
            (&done["denied"][0]["cause"], &done["commands"][0]["command"]),
            (&json!("rejected"), &json!("make"))
        );
        assert_eq!(
            (&done["usage"]["totalTokens"], &done["model"]["model"]),
            (&json!(14), &json!("m"))
        );
        // A retry is still known for one.
        for (id, status) in [
            ("done", "completed"),
            ("stopped", "cancelled"),
            ("parked", "parked"),
        ] {
            assert_eq!(host.submit(id).await["status"], status);
        }
        let store = &host.app.store;
        assert_eq!(store.task("parked").unwrap(), "do parked");
        assert_eq!(
            (
                store.creation_by("made").unwrap(),
                store.client("client").unwrap()
            ),
            (Some(creation()), Some(client()))
        );
        assert_eq!(tokens::list(store.token_db()).unwrap()[0].rights, rights());
        assert!(
            store
                .audit_records(&audit::Filter::default(), 100)
                .unwrap()
                .iter()
                .any(|record| record.id == 1)
        );
    }
}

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
                bytes[4096..12288].fill(0xff);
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
        .audit_records(&audit::Filter::default(), u32::MAX)
        .unwrap();
    assert_eq!(
        (kept.len() as i64, kept.last().unwrap().target.as_str()),
        (limits::AUDIT_ROWS, "5")
    );
}
