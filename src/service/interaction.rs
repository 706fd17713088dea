//! An approval or a question from dsh: deciding whose it is, and holding it until it has an outcome.

use crate::actors::approval::{Approval, Hold, Outcome, Question, Subject};
use crate::actors::session::Session;
use crate::actors::supervisor::Seat;
use crate::base::rpc::Responder;
use crate::base::{Id, new_id};
use crate::domain::config::ApprovalControl;
use crate::domain::fold::Opener;
use crate::server::app::App;
use serde::Deserialize;
use serde_json::json;
use std::rc::Rc;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Interaction {
    /// The shim's name for it.
    key: u64,
    session_id: Id,
    /// dsh's UI already shows it, because it began while rice was down.
    shown: bool,
    #[serde(default)]
    tool_name: String,
    call_id: Option<String>,
    reason: Option<String>,
    questions: Option<Vec<Question>>,
}

/// The caller whose turn is open, if it is a caller's.
fn owner(app: &App, session: &Seat<Session>) -> Option<Id> {
    let opener = session.fold().turn.as_ref()?.opener.clone();
    match opener {
        Opener::Prompt(request) => owner_of(app, session, &request?),
        Opener::NoticeOf(request) => owner_of(app, session, &request),
        Opener::Itself => Some(app.store.creation_of(&session.id).ok()??.creator),
    }
}

fn owner_of(app: &App, session: &Seat<Session>, request: &str) -> Option<Id> {
    let job = app.job(request).ok()??;
    (job.session == session.id && !job.caller.is_empty()).then(|| job.caller.clone())
}

fn describe(app: &App, session: &Seat<Session>, asked: Interaction) -> (Id, Subject) {
    let Interaction {
        tool_name: tool,
        call_id,
        reason,
        questions,
        ..
    } = asked;
    if let Some(questions) = questions {
        return (new_id(), Subject::Questions(questions));
    }
    let fold = session.fold();
    let logged = fold
        .asked
        .iter()
        .find(|asked| asked.call_id == call_id && app.approvals.get(&asked.id).is_none());
    let arguments = call_id
        .as_ref()
        .and_then(|call| fold.open_call(call))
        .map(|call| call.arguments.clone());
    let id = logged.map_or_else(new_id, |asked| asked.id.as_str().into());
    (
        id,
        Subject::Tool {
            tool,
            call_id,
            reason,
            arguments,
        },
    )
}

/// Dropping `responder` unanswered makes the shim deny what was held, and leave the rest to dsh's UI.
pub async fn hold(app: Rc<App>, asked: Interaction, responder: Responder) {
    let Ok(session) = Session::open(&app, &asked.session_id).await else {
        return;
    };
    if session.sync().await.is_err() {
        return;
    }
    let control = app.config().approval_control;
    let owner = owner(&app, &session).filter(|_| control != ApprovalControl::Off);
    let owner_decides = match &owner {
        Some(owner) => app
            .rights_of(owner)
            .await
            .is_some_and(|rights| rights.is_full() || asked.questions.is_some()),
        None => false,
    };
    let show = asked.shown || control != ApprovalControl::Exclusive || !owner_decides;
    app.host.notify(
        "interaction.route",
        &json!({"key": asked.key, "show": show, "held": owner.is_some()}),
    );

    let (id, subject) = describe(&app, &session, asked);
    let approval = Approval::start(
        &app,
        id,
        Hold {
            subject,
            session: Some(session.id.clone()),
            owner,
        },
    );
    let (outcome, by) = approval.outcome(&responder.cancelled).await;
    match &outcome {
        Outcome::Allowed => responder.reply(&json!({"value": "allowed-once"})),
        Outcome::Answered(answers) => responder.reply(&json!({"value": {"answers": answers}})),
        Outcome::Rejected => responder.reply(&json!({"deny": "rejected"})),
        Outcome::TimedOut => responder.reply(&json!({"deny": "unavailable"})),
        Outcome::Withdrawn | Outcome::Failed => drop(responder),
    }
    // What dsh's UI decided is only in the log.
    let decided = match outcome {
        Outcome::Withdrawn if matches!(approval.subject, Subject::Tool { .. }) => {
            session.decision(&approval.id).await
        }
        _ => None,
    };
    approval.audit(&app, &by, decided.as_deref().unwrap_or(outcome.name()));
}
