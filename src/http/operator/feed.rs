//! The panel's one event stream. Each event holds only the sections that have changed.

use super::api::ask;
use crate::http::sse;
use crate::service::Service;
use crate::service::panel::Wanted;
use crate::tools::dispatch::{GatewayHandle, Request};
use crate::tools::operator::OperatorRequest;
use crate::tools::reply::Reply;
use actix_web::HttpResponse;
use futures_util::{StreamExt, stream};
use serde_json::{Map, Value};
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

/// A burst of changes makes one update.
const SETTLE: Duration = Duration::from_millis(150);
const AT_LEAST_EVERY: Duration = Duration::from_millis(850);

struct Feed {
    gateway: GatewayHandle,
    wanted: Wanted,
    activity: watch::Receiver<()>,
    /// Each section as the page has it.
    sent: Map<String, Value>,
}

impl Feed {
    /// The sections that have changed, as soon as there are any.
    async fn next(&mut self) -> Option<Map<String, Value>> {
        loop {
            if !self.sent.is_empty() {
                let _ = timeout(AT_LEAST_EVERY, self.activity.changed()).await;
                sleep(SETTLE).await;
            }
            self.activity.mark_unchanged();
            let request = Request::Operator(Box::new(OperatorRequest::Live(self.wanted.clone())));
            let Ok(Reply::Live(live)) = ask(&self.gateway, request).await else {
                return None;
            };
            if let Some(last) = live.samples.iter().flatten().last() {
                self.wanted.samples_after = last.time;
            }
            let Ok(Value::Object(mut sections)) = serde_json::to_value(live) else {
                return None;
            };
            sections.retain(|name, section| self.sent.get(name) != Some(section));
            self.sent.extend(sections.clone());
            if !sections.is_empty() {
                return Some(sections);
            }
        }
    }
}

pub fn stream(service: &Service, gateway: &GatewayHandle, wanted: Wanted) -> HttpResponse {
    if wanted.only.is_none() {
        let gateway = gateway.clone();
        let request = Request::Operator(Box::new(OperatorRequest::ListSessions));
        actix::spawn(async move { ask(&gateway, request).await });
    }
    let feed = Feed {
        gateway: gateway.clone(),
        wanted,
        activity: service.changes().activity(),
        sent: Map::new(),
    };
    let updates = stream::unfold(feed, async |mut feed| Some((feed.next().await?, feed)));
    let updates = updates.take_until(service.closing().clone().cancelled_owned());
    sse::events(updates.map(|update| sse::json_event(&update)))
}
