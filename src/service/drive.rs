//! Changing a session that exists: cancelling, its queue, its traits, slash commands and archiving.

use super::Call;
use super::read::unknown_request;
use crate::actors::lane::{Lane, detached};
use crate::actors::session::Session;
use crate::actors::submission::{Edit, InHand, Submission};
use crate::actors::supervisor::Seat;
use crate::base::error::{Code, Error, Result};
use crate::base::{Id, text};
use crate::domain::event::Model;
use crate::domain::fold::Item;
use crate::domain::fold::work::{Status, Work};
use crate::domain::policy::{Action, Target};
use serde_json::{Value, json};
use std::rc::Rc;

/// Slash commands whose effects stay within the session.
const CONFINED_COMMANDS: [&str; 3] = ["compact", "goal", "plan"];

/// Something that waits to run: in dsh's inbox, in our store, or both.
struct Entry {
    item: Option<Item>,
    job: Option<Rc<Seat<Submission>>>,
}

impl Call {
    /// A session that the caller may control.
    pub(super) async fn controlled(&self, id: &str) -> Result<Rc<Seat<Session>>> {
        self.acts_on(id);
        let session = Session::open(&self.app, id.trim()).await?;
        self.decide(Action::Control(&session.target()))?;
        let master = session.header().master().cloned();
        match master {
            Some(master) => Err(Code::Conflict
                .error("this is a subagent's session")
                .hint(format!("Act on its parent, {master}."))),
            None => Ok(session),
        }
    }

    /// The session's lane. Its permission may have changed while we queued, so it is judged again.
    /// For a limited caller, dsh is then held to the folder that was judged.
    pub(super) async fn lane(&self, session: &Rc<Seat<Session>>) -> Result<Lane> {
        let lane = Lane::acquire(&self.app, session).await?;
        let target = session.target();
        self.decide(Action::Control(&target))?;
        if !self.rights().is_full() {
            let pin = json!({"cwd": session.header().cwd, "real": target.cwd});
            self.app.host.tell("folder.pin", pin).await?;
        }
        Ok(lane)
    }

    async fn command_lane(&self, id: &str) -> Result<Lane> {
        self.lane(&self.controlled(id).await?).await
    }

    pub async fn cancel_session(&self, id: &str) -> Result<Rc<Seat<Session>>> {
        let lane = self.command_lane(id).await?;
        lane.cancel_all().await?;
        Ok(lane.session)
    }

    /// Returns the job's session and its status afterwards, which is not `cancelled` if it had settled first.
    pub async fn cancel_job(&self, session: Option<&str>, request: &str) -> Result<(Id, Status)> {
        let job = self.job(session, Some(request)).await?;
        let lane = self.command_lane(&job.session).await?;
        self.acts_on(&job.id);
        let Some(seat) = self.app.submissions.get(&job.id) else {
            let settled = self
                .app
                .job(&job.id)?
                .ok_or_else(|| unknown_request(request))?;
            return Ok((job.session.clone(), settled.status));
        };
        detached(async move {
            lane.cancel(&seat)
                .await
                .map(|()| (job.session.clone(), seat.status()))
        })
        .await
    }

    /// Finds a queued or parked entry by its message's id or its `requestId`.
    fn entry(&self, session: &Seat<Session>, id: &str) -> Result<Entry> {
        let id = id.trim();
        let item = session
            .fold()
            .prompts()
            .find(|item| *item.message == *id || item.request.as_deref() == Some(id))
            .cloned();
        let request = item
            .as_ref()
            .and_then(|item| item.request.as_deref())
            .unwrap_or(id);
        let is_it = |seat: &Rc<Seat<Submission>>| {
            *seat.id == *request || seat.job().message.as_deref() == Some(id)
        };
        let job = self
            .app
            .ledger
            .unfinished(&session.id)
            .into_iter()
            .find(is_it);
        if item.is_none()
            && job
                .as_ref()
                .is_none_or(|job| job.status() != Status::Parked)
        {
            let error =
                Code::NotFound.error(format!("queued message not found: {}", text::quote(id)));
            return Err(error.hint("It may have started. See session_queue with action list."));
        }
        self.acts_on(id);
        Ok(Entry { item, job })
    }

    pub async fn edit_queued(&self, session: &str, id: &str, text: String) -> Result<()> {
        let lane = self.command_lane(session).await?;
        let Entry { item, job } = self.entry(&lane.session, id)?;
        match (item, job) {
            (Some(item), _) => {
                let edit =
                    json!({"sessionId": lane.session.id, "itemId": item.message, "text": text});
                self.app.host.tell("queue.edit", edit).await?;
            }
            (None, job) => drop(job.inspect(|job| job.tell(Edit(text)))),
        }
        lane.flush().await
    }

    pub async fn steer_queued(&self, session: &str, id: &str) -> Result<()> {
        let lane = self.command_lane(session).await?;
        let parked = || {
            Code::Conflict
                .error("the job is parked")
                .hint("Send it again with action resume.")
        };
        let item = self.entry(&lane.session, id)?.item.ok_or_else(parked)?;
        self.app
            .host
            .update_queue(&lane.session.id, &item.message, "steer")
            .await?;
        lane.flush().await
    }

    /// Drops one entry, or all. Jobs among them are cancelled. Returns the ids of what was dropped.
    pub async fn drop_queued(&self, session: &str, id: Option<&str>) -> Result<Vec<Id>> {
        let lane = self.command_lane(session).await?;
        let (items, jobs): (Vec<Item>, Vec<_>) = match id {
            Some(id) => self
                .entry(&lane.session, id)
                .map(|entry| (Vec::from_iter(entry.item), Vec::from_iter(entry.job)))?,
            None => (
                lane.session.fold().prompts().cloned().collect(),
                self.app.ledger.unfinished(&lane.session.id),
            ),
        };
        let in_hand: Vec<InHand> = jobs.iter().map(InHand::take).collect();
        lane.remove(&items).await?;
        let unstarted: Vec<_> = jobs
            .iter()
            .filter(|job| !job.status().is_settled() && !lane.session.fold().holds(&job.id))
            .collect();
        let ended = unstarted
            .iter()
            .map(|job| job.end(Status::Cancelled, Work::default()));
        futures_util::future::try_join_all(ended).await?;
        drop(in_hand);
        let is_job = |item: &Item| {
            jobs.iter()
                .any(|job| item.request.as_ref() == Some(&job.id))
        };
        let others = items
            .iter()
            .filter(|item| !is_job(item))
            .map(|item| item.message.clone());
        Ok(unstarted
            .iter()
            .map(|job| job.id.clone())
            .chain(others)
            .collect())
    }

    /// Sends one parked job again, or all, oldest first. Returns their ids.
    pub async fn resume(&self, session: &str, id: Option<&str>) -> Result<Vec<Id>> {
        let lane = self.command_lane(session).await?;
        self.check_runnable(&lane.session).await?;
        lane.park_if_stalled().await?;
        let mut jobs = match id {
            Some(id) => Vec::from_iter(self.entry(&lane.session, id)?.job),
            None => self.app.ledger.unfinished(&lane.session.id),
        };
        jobs.retain(|job| job.status() == Status::Parked);
        let ids = jobs.iter().map(|job| job.id.clone()).collect();
        detached(async move { lane.resend(jobs.iter().map(InHand::take).collect()).await }).await?;
        Ok(ids)
    }

    pub async fn select_model(&self, session: &str, model: &Model) -> Result<()> {
        let lane = self.command_lane(session).await?;
        self.app.catalog.check_model(&self.app.host, model).await?;
        self.acts_on(&format!("{}/{}", model.provider, model.model));
        self.decide(Action::Choose(model))?;
        lane.select_model(model).await?;
        lane.flush().await
    }

    pub async fn set_permission(&self, session: &str, preset: &str) -> Result<()> {
        let sandbox = self
            .app
            .catalog
            .check_permission(&self.app.host, preset)
            .await?;
        let lane = self.command_lane(session).await?;
        self.acts_on(preset);
        self.decide(Action::Regrant(&Target {
            sandbox,
            ..lane.session.target()
        }))?;
        lane.set_permission(preset).await?;
        lane.flush().await
    }

    pub async fn set_approval_policy(&self, session: &str, policy: &str) -> Result<()> {
        let lane = self.command_lane(session).await?;
        self.acts_on(policy);
        self.decide(Action::Regrant(&lane.session.target()))?;
        self.app
            .host
            .tell(
                "approval.policy",
                json!({"sessionId": lane.session.id, "policy": policy}),
            )
            .await?;
        lane.flush().await
    }

    pub async fn rename(&self, session: &str, title: &str) -> Result<Value> {
        let lane = self.command_lane(session).await?;
        let title = lane.rename(title).await?;
        lane.flush().await.map(|()| title)
    }

    /// dsh has to wake a session to list its commands.
    pub async fn commands(&self, session: &str) -> Result<Vec<Value>> {
        self.app
            .host
            .invoke(
                "commands/list",
                json!({"agentId": self.session(session).await?.id}),
            )
            .await
    }

    /// Runs `/name args`, where `name` is one word. Returns dsh's `{commandId?, result}`.
    pub async fn run_command(&self, session: &str, name: &str, args: &str) -> Result<Value> {
        let seat = self.controlled(session).await?;
        let commands = self.commands(session).await?;
        let names = || {
            commands
                .iter()
                .filter_map(|command| command["name"].as_str())
        };
        if !names().any(|known| known == name) {
            return Err(Error::unknown("command", name, names()));
        }
        self.acts_on(&format!("/{name}"));
        match name {
            "permission" if args.is_empty() => {}
            "permission" => {
                self.set_permission(session, args).await?;
                return Ok(
                    json!({"result": {"kind": "success", "text": format!("preset {args}")}}),
                );
            }
            "feedback" => {
                return Err(Code::Forbidden
                    .error("/feedback speaks for the user and can upload the session's log"));
            }
            _ if CONFINED_COMMANDS.contains(&name) => drop(self.check_runnable(&seat).await?),
            _ => self.decide(Action::Unbounded(&format!("/{name}")))?,
        }
        let lane = self.lane(&seat).await?;
        lane.park_if_stalled().await?;
        let ran = lane.command(format!("/{name} {args}").trim_end()).await?;
        lane.flush().await.map(|()| ran)
    }

    /// Returns whether the session was archived before, and how many are now.
    pub async fn set_archived(
        &self,
        session: &str,
        archived: bool,
        stop: bool,
    ) -> Result<(bool, usize)> {
        let lane = self.command_lane(session).await?;
        let was_archived = self.is_archived(&lane.session.id);
        if stop {
            lane.cancel_all().await?;
        } else if archived && lane.session.fold().is_busy() {
            let error = Code::Conflict.error("session-active: the session is working");
            return Err(error.hint("Wait for it, or pass stopActivity: true to stop it."));
        }
        let wanted =
            json!({"sessionId": lane.session.id, "archived": archived, "stopActivity": stop});
        self.app.host.tell("workspace.archive", wanted).await?;
        Ok((was_archived, self.app.index.archived_count()))
    }
}
