//! The store of every released format, opened by this version.

use super::fake_host::{FakeHost, SESSION};
use crate::base::home::Home;
use crate::domain::policy::{Rights, Sandbox};
use crate::store::clients::SavedClient;
use crate::store::sessions::Creation;
use crate::store::{self, FORMAT, audit, tokens};
use crate::testing::log::{Log, Step};
use crate::testing::{in_checkout, is_updating};
use serde_json::json;
use std::path::Path;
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
    SavedClient {
        id: "client".into(),
        caller: "ci".into(),
        agent: "agent".into(),
        connected_at: 1,
        seen_at: 2,
        subscriptions: ["dsh://sessions".to_owned()].into(),
    }
}

fn rights() -> Rights {
    Rights {
        ceiling: Sandbox::WorkspaceWrite,
        roots: vec!["/srv/project".into()],
    }
}

/// Has this version write a row of every kind.
async fn write_fixture(path: &Path) {
    let folder = tempdir().unwrap();
    let home = Home::new(folder.path(), "web").unwrap();
    let host = FakeHost::start(folder.path(), Log::new());
    host.store.save_creation(&creation()).await.unwrap();
    tokens::create(&store::open(&home).unwrap(), "ci", &rights().into()).unwrap();
    host.store.save_client(client()).await.unwrap();
    for id in ["done", "stopped", "parked"] {
        host.submit(id).await;
    }
    for step in [Step::Tool { denied: true }, Step::Answer, Step::Cancel] {
        host.act(|log| log.take(step));
    }
    host.settle().await;
    // The fixture's parked job must not expire.
    let never = "UPDATE jobs SET state = json_set(state, '$.stage.since', 1 << 60) \
        WHERE status = 'parked'";
    let kept = host.store.commit(|db| Ok(db.execute_batch(never)?));
    kept.await.unwrap();
    store::backup(&home, path).unwrap();
}

/// A fixture is written once, by the version that brought its format, and never again.
#[actix::test]
async fn the_store_of_every_released_format_opens_whole() {
    for format in 1..=FORMAT {
        let fixture = in_checkout(&format!("tests/fixtures/store-{format}.db"));
        if is_updating() && format == FORMAT && !fixture.exists() {
            write_fixture(&fixture).await;
        }
        let folder = tempdir().unwrap();
        let home = Home::new(folder.path(), "web").unwrap();
        home.prepare().unwrap();
        std::fs::copy(fixture, home.file("store.db")).unwrap();
        let host = FakeHost::start(folder.path(), Log::new());
        host.settle().await;

        let args = json!({"requestId": "done", "detail": "full"});
        let done = host.call("session_result", args).await;
        assert_eq!(done["status"], "completed");
        assert_eq!(done["assistantText"], "answer 14");
        assert_eq!(done["denied"][0]["cause"], "rejected");
        assert_eq!(done["commands"][0]["command"], "make");
        assert_eq!(done["usage"]["totalTokens"], 14);
        assert_eq!(done["model"]["model"], "m");
        // A retry is still known for one.
        assert_eq!(host.submit("done").await["status"], "completed");
        assert_eq!(host.submit("stopped").await["status"], "cancelled");
        assert_eq!(host.submit("parked").await["status"], "parked");
        let store = &host.store;
        assert_eq!(store.task("parked").unwrap().unwrap(), "do parked");
        assert_eq!(store.creation_by("made").unwrap(), Some(creation()));
        assert_eq!(store.client("client").unwrap(), Some(client()));
        assert_eq!(store.tokens().unwrap()[0].scope.rights, rights());
        let records = store.audit_records(audit::Filter::default(), 100).await;
        assert!(records.unwrap().iter().any(|record| record.id == 1));

        let args = json!({"sessionId": SESSION, "action": "resume"});
        assert_eq!(host.call("session_queue", args).await["total"], 1);
        assert_eq!(host.poll("parked", 0).await["status"], "running");
    }
}
