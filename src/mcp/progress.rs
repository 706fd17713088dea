//! Telling a client that its call is alive, and what the job that it waits for is doing.

use super::Visit;
use crate::base::schema::is_absent;
use crate::base::{limits, new_id};
use crate::tools::dispatch::Request;
use crate::tools::reply::Reply;
use crate::tools::watch::Watched;
use rmcp::model::{ProgressNotificationParam, ProgressToken};
use rmcp::{Peer, RoleServer};
use serde_json::{Map, Value};
use std::convert::Infallible;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

const EVERY: Duration = Duration::from_secs(2);

pub struct Progress {
    token: ProgressToken,
    watched: Watched,
}

impl Progress {
    /// For a call with these arguments. A task without a `requestId` gets its id here and not in
    /// the server, so that it can be asked after.
    pub fn of(token: ProgressToken, args: &mut Map<String, Value>) -> Box<Self> {
        let ids = |args: &Map<String, Value>, name: &str| -> Vec<String> {
            let given = match args.get(name) {
                Some(Value::Array(items)) => &items[..],
                Some(one) => std::slice::from_ref(one),
                None => &[],
            };
            let ids = given
                .iter()
                .filter_map(Value::as_str)
                .take(limits::POLL_IDS);
            ids.filter(|id| id.len() <= 1000).map(Into::into).collect()
        };
        let has = |name: &str| args.get(name).is_some_and(|value| !is_absent(value));
        if has("task") && !has("requestId") {
            args.insert("requestId".into(), (*new_id()).into());
        }
        let watched = Watched {
            jobs: [ids(args, "requestId"), ids(args, "requestIds")].concat(),
            sessions: ids(args, "sessionIds"),
        };
        Box::new(Self { token, watched })
    }

    /// Reports for as long as it is polled.
    pub async fn report(&self, visit: &Visit, peer: &Peer<RoleServer>) -> Infallible {
        let mut waited = 0;
        loop {
            tokio::time::sleep(EVERY).await;
            waited += EVERY.as_secs();
            let request = Request::Doing(self.watched.clone());
            let message = match visit.ask(request, &CancellationToken::new()).await {
                Ok(Reply::Doing(Some(doing))) => doing,
                _ => format!("waiting for {waited} s"),
            };
            let progress = ProgressNotificationParam::new(self.token.clone(), waited as f64);
            let _ = peer.notify_progress(progress.with_message(message)).await;
        }
    }
}
