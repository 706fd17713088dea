//! One actor for each pending approval, question or parked bridge call. It owns that one's outcome, and ends with it.
//! Whoever has to wait for the outcome starts it.
//!
//! Only [`Outcome::Allowed`] and [`Outcome::Answered`] grant anything, and only a [`Decide`] before the deadline
//! makes them.

use super::supervisor::{Child, Life, Roster, Seat};
use crate::base::error::{Code, Error, Result};
use crate::base::{Id, now_ms, text};
use crate::server::app::App;
use actix::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::cell::OnceCell;
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub struct Approval(Life<Self>);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub id: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<Map<String, Value>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub multi_select: bool,
    /// Its text, and a plan to review.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    pub id: String,
    /// Option labels
    #[serde(default)]
    pub selected: Vec<String>,
    /// Free text
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom: Option<String>,
}

pub enum Subject {
    Tool {
        tool: String,
        call_id: Option<String>,
        reason: Option<String>,
        arguments: Option<String>,
    },
    Questions(Vec<Question>),
    Bridge {
        endpoint: String,
        args: Value,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Allowed,
    Answered(Vec<Answer>),
    Rejected,
    TimedOut,
    /// Whoever asked no longer waits: the turn or the call was cancelled, or dsh's UI answered.
    Withdrawn,
    /// The actor died, or rice is stopping.
    Failed,
}

impl Outcome {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Allowed => "allowed-once",
            Self::Answered(_) => "answered",
            Self::Rejected => "rejected",
            Self::TimedOut => "timed-out",
            Self::Withdrawn => "withdrawn",
            Self::Failed => "failed",
        }
    }
}

pub struct Hold {
    pub subject: Subject,
    pub session: Option<Id>,
    /// The caller whose turn or call it is. Without one, rice only reports what waits in dsh's UI.
    pub owner: Option<Id>,
}

pub struct State {
    hold: Hold,
    requested_at: i64,
    deadline: Option<(Instant, i64)>,
    /// The outcome, and who brought it about.
    outcome: OnceCell<(Outcome, Id)>,
}

impl Deref for State {
    type Target = Hold;

    fn deref(&self) -> &Hold {
        &self.hold
    }
}

impl Seat<Approval> {
    pub fn is_question(&self) -> bool {
        matches!(self.subject, Subject::Questions(_))
    }

    /// When it was asked, and when it will be denied.
    pub fn times(&self) -> (i64, Option<i64>) {
        (self.requested_at, self.deadline.map(|(_, at)| at))
    }

    fn is_overdue(&self) -> bool {
        self.deadline
            .is_some_and(|(deadline, _)| deadline <= Instant::now())
    }

    /// Waits for the outcome. `withdrawn` firing brings one about.
    pub async fn outcome(&self, withdrawn: &CancellationToken) -> (Outcome, Id) {
        let mut watch = self.watch();
        if withdrawn
            .run_until_cancelled(watch.wait_for(|()| self.outcome.get().is_some()))
            .await
            .is_none()
        {
            self.tell(Decide(
                Outcome::Withdrawn,
                if self.session.is_some() {
                    "dsh"
                } else {
                    "rice"
                }
                .into(),
            ));
            let _ = watch.wait_for(|()| self.outcome.get().is_some()).await;
        }
        self.outcome
            .get()
            .cloned()
            .unwrap_or((Outcome::Failed, "rice".into()))
    }

    /// Gives the outcome, unless there already is one.
    pub async fn decide(&self, outcome: Outcome, by: &Id) -> Result<()> {
        if let (Subject::Questions(questions), Outcome::Answered(answers)) =
            (&self.subject, &outcome)
        {
            check_answers(questions, answers)?;
        }
        if self.ask(Decide(outcome, by.clone())).await.unwrap_or(false) {
            return Ok(());
        }
        let outcome = self
            .outcome
            .get()
            .map_or("failed", |(outcome, _)| outcome.name());
        Err(Code::Conflict.error(format!("too late: it is already settled ({outcome})")))
    }

    pub fn audit(&self, app: &App, by: &str, outcome: &str) {
        let session = self.session.as_deref().unwrap_or_default();
        let (action, target) = match &self.subject {
            Subject::Tool { tool, .. } => ("approval", format!("{session} {tool} {}", self.id)),
            Subject::Questions(_) => ("question", format!("{session} {}", self.id)),
            Subject::Bridge { endpoint, .. } => {
                ("bridge_approval", format!("{endpoint} {}", self.id))
            }
        };
        app.store.audit(by, action, &target, outcome);
    }

    /// What a caller or the operator needs to decide.
    pub fn describe(&self) -> Value {
        let mut shown = match &self.subject {
            Subject::Tool {
                tool,
                call_id,
                reason,
                arguments,
            } => {
                let arguments = arguments
                    .as_ref()
                    .map(|text| serde_json::from_str(text).unwrap_or_else(|_| json!(text)));
                json!({"approvalId": self.id, "toolName": tool, "callId": call_id, "arguments": arguments, "reason": reason})
            }
            Subject::Questions(questions) => json!({"questionId": self.id, "questions": questions}),
            Subject::Bridge { endpoint, args } => {
                json!({"approvalId": self.id, "endpoint": endpoint, "arguments": args})
            }
        };
        shown["requestedAt"] = self.requested_at.into();
        shown["expiresAt"] = json!(self.deadline.map(|(_, at)| at));
        shown
    }
}

/// dsh passes any answer on to the model unchecked.
fn check_answers(questions: &[Question], answers: &[Answer]) -> Result<()> {
    let ids = || questions.iter().map(|question| &question.id);
    if let Some(stray) = answers
        .iter()
        .find(|answer| !ids().any(|id| *id == answer.id))
    {
        return Err(Error::unknown("question id", &stray.id, ids()));
    }
    for Question {
        id,
        options,
        multi_select,
        ..
    } in questions
    {
        let invalid = |fault: &str| {
            Err(Code::InvalidArgument.error(format!("question {} {fault}", text::quote(id))))
        };
        let [answer] = answers
            .iter()
            .filter(|answer| answer.id == *id)
            .collect::<Vec<_>>()[..]
        else {
            return invalid("needs exactly one answer");
        };
        let labels = || {
            options
                .iter()
                .filter_map(|option| option.get("label")?.as_str())
        };
        if let Some(stray) = answer
            .selected
            .iter()
            .find(|label| !labels().any(|known| known == *label))
        {
            return Err(Error::unknown("option", stray, labels()));
        }
        if answer.selected.len() > 1 && !multi_select {
            return invalid("takes one option");
        }
        if answer.selected.is_empty() && answer.custom.is_none() {
            return invalid("needs a selected option or custom text");
        }
    }
    Ok(())
}

impl Approval {
    pub fn start(app: &Rc<App>, id: Id, hold: Hold) -> Rc<Seat<Self>> {
        let (requested_at, timeout) = (now_ms(), app.config().approval_timeout_ms);
        let deadline = (
            Instant::now() + Duration::from_millis(timeout),
            requested_at + timeout as i64,
        );
        let deadline = (hold.owner.is_some() && timeout > 0).then_some(deadline);
        let seat = app.approvals.start(
            app,
            id,
            State {
                hold,
                requested_at,
                deadline,
                outcome: OnceCell::new(),
            },
        );
        announce(app, &seat);
        if app.closing.is_cancelled() {
            Self::deny(app, &seat, Outcome::Failed);
        }
        seat
    }

    /// For the supervisor and shutdown, which cannot count on the actor.
    pub fn deny(app: &App, seat: &Rc<Seat<Self>>, outcome: Outcome) {
        conclude(app, seat, outcome, "rice".into());
    }
}

fn conclude(app: &App, seat: &Rc<Seat<Approval>>, outcome: Outcome, by: Id) -> bool {
    let is_first = seat.outcome.set((outcome, by)).is_ok();
    app.approvals.retire(seat);
    announce(app, seat);
    is_first
}

/// Wakes everyone who waits on the session or on one of its jobs.
fn announce(app: &App, seat: &Seat<Approval>) {
    app.activity.send_replace(());
    if let Some(session) = &seat.session {
        app.ledger
            .unfinished(session)
            .iter()
            .for_each(|submission| submission.pulse());
        app.touch(session);
    }
}

/// Answers whether this became the outcome.
#[derive(Message)]
#[rtype(result = "bool")]
struct Decide(Outcome, Id);

impl Child for Approval {
    const KIND: &'static str = "approval";
    type State = State;

    fn roster(app: &App) -> &Roster<Self> {
        &app.approvals
    }

    fn new(life: Life<Self>) -> Self {
        Self(life)
    }

    fn state(seat: &Seat<Self>) -> &'static str {
        if seat.owner.is_some() {
            "held"
        } else {
            "reported"
        }
    }

    fn bereave(app: &Rc<App>, seat: &Rc<Seat<Self>>) -> bool {
        Self::deny(app, seat, Outcome::Failed);
        false
    }

    fn inspect(app: &Rc<App>, seat: &Rc<Seat<Self>>) {
        if seat.is_overdue() {
            Self::deny(app, seat, Outcome::TimedOut);
        }
    }
}

impl Actor for Approval {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        if let Some((deadline, _)) = self.0.seat.deadline {
            context.run_later(deadline - Instant::now(), |this, _| {
                Self::deny(&this.0.app, &this.0.seat, Outcome::TimedOut)
            });
        }
    }
}

impl Handler<Decide> for Approval {
    type Result = bool;

    fn handle(&mut self, Decide(outcome, by): Decide, context: &mut Context<Self>) -> bool {
        let Life { app, seat } = &self.0;
        Self::inspect(app, seat);
        context.stop();
        conclude(app, seat, outcome, by)
    }
}
