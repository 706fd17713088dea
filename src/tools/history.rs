//! Reading what happened in sessions.

use super::paging::{BODY_BYTES, flag, page};
use super::{Tool, lists};
use crate::base::error::{Code, Result};
use crate::base::limits::INLINE_IMAGE_BYTES;
use crate::base::text;
use crate::domain::fold::history::{Entry, Role};
use crate::service::Call;
use crate::store::history::Wanted;
use crate::tools::reply::{Picture, Reply, lean, merge};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Meta {
    /// A dsh session may leave out its own
    session_id: Option<String>,
}

impl Tool for Meta {
    const NAME: &'static str = "session_meta";
    const ABOUT: &'static str =
        "Read a session's state, model, permission, turn counts and context use.";

    async fn run(self, call: &Call) -> Result<Reply> {
        let session = call.session(&call.session_or_own(self.session_id)?).await?;
        let fold = session.fold();
        let (stats, turn) = (&fold.stats, fold.turn.as_ref());
        let context = stats.context_tokens.map(|tokens| {
            let ratio = stats.context_window.map(|window| (tokens as f64 / window as f64 * 1e4).round() / 1e4);
            json!({"tokens": tokens, "contextWindow": stats.context_window, "ratio": ratio, "source": "log"})
        });
        let (step_open, steps) = (
            turn.is_some_and(|turn| turn.step_open),
            turn.map_or(0, |turn| turn.steps),
        );
        let more = json!({
            "live": session.is_live(),
            "state": call.state_of(&session),
            "preset": fold.traits.preset,
            "sandbox": fold.traits.sandbox,
            "turn": {"current": turn.map(|turn| turn.number), "started": stats.turns_started, "completed": stats.turns_ended, "open": turn.is_some()},
            "step": {"current": step_open.then_some(steps), "total": stats.steps, "open": step_open, "inCurrentTurn": steps},
            "context": context,
            "eventsReadable": true,
            "historyReadable": true,
        });
        Ok(merge(lists::session_row(call, &session.row()), more).into())
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Depth {
    Summary,
    Full,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct History {
    session_id: String,
    #[schemars(range(min = 1, max = 50))]
    limit: Option<usize>,
    /// Default: user, assistant
    roles: Option<Vec<Role>>,
    /// For older entries: nextBeforeIndex
    before_index: Option<u64>,
    detail: Option<Depth>,
    /// Reads on in the newest entry: its nextOffset
    offset: Option<usize>,
}

fn entry_row(entry: &Entry, depth: Depth, offset: usize) -> Value {
    let chars = match (depth, entry.role) {
        (Depth::Full, _) => usize::MAX,
        (_, Role::Assistant) => 600,
        (_, Role::ToolResult) => 300,
        _ => 200,
    };
    let mut row = json!({"index": entry.index, "role": entry.role, "images": (!entry.images.is_empty()).then_some(&entry.images)});
    let room = BODY_BYTES.saturating_sub(text::json(&row).len()).max(1_000);
    let shown = text::head_within(text::head(&entry.text, chars), room);
    let next = (shown.len() < entry.text.len()).then(|| offset + shown.len());
    row = match entry.role {
        Role::TurnEnd => merge(row, json!({"kind": entry.name})),
        Role::ToolCall => merge(row, json!({"name": entry.name, "args": shown})),
        _ => merge(row, json!({"text": shown})),
    };
    lean(merge(
        row,
        json!({"truncated": flag(next.is_some()), "nextOffset": next}),
    ))
}

impl Tool for History {
    const NAME: &'static str = "session_history";
    const ABOUT: &'static str = "Read a session's newest entries, oldest first.";

    async fn run(self, call: &Call) -> Result<Reply> {
        let offset = self.offset.unwrap_or(0);
        let (limit, depth) = if offset > 0 {
            (1, Depth::Full)
        } else {
            (
                self.limit.unwrap_or(10),
                self.detail.unwrap_or(Depth::Summary),
            )
        };
        let roles = self.roles.unwrap_or(vec![Role::User, Role::Assistant]);
        let wanted = Wanted {
            roles,
            before: self.before_index,
            limit: limit + 1,
            offset,
        };
        let (session, entries) = call.history(self.session_id.trim(), wanted).await?;
        let mut rows = super::fit(
            entries
                .iter()
                .take(limit)
                .map(|entry| entry_row(entry, depth, offset)),
        );
        let next = entries[..rows.len()]
            .last()
            .filter(|_| rows.len() < entries.len())
            .map(|oldest| oldest.index);
        rows.reverse();
        let source = if session.live { "live" } else { "persisted" };
        Ok(json!({"sessionId": session.header.id, "source": source, "totalEvents": session.cursor, "turns": rows, "nextBeforeIndex": next}).into())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    #[schemars(length(max = 1000))]
    query: String,
    cursor: Option<String>,
}

impl Tool for Search {
    const NAME: &'static str = "session_search";
    const ABOUT: &'static str = "Find sessions whose messages contain a phrase, in any case.";

    async fn run(self, call: &Call) -> Result<Reply> {
        let phrase = self.query.trim();
        if phrase.is_empty() {
            return Err(Code::InvalidArgument.error("query is blank"));
        }
        let (hits, unreadable) = call.search(phrase).await?;
        let (results, next) = page(
            &hits,
            self.cursor.as_deref(),
            20,
            |(row, index, snippet)| json!({"sessionId": row.header.id, "title": row.traits.title, "index": index, "snippet": snippet}),
        )?;
        let unreadable = (unreadable > 0).then_some(unreadable);
        Ok(json!({"query": phrase, "results": results, "hasMore": next.is_some(), "nextCursor": next, "unreadableSessions": unreadable}).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AttachmentRead {
    /// A dsh session may leave out its own
    session_id: Option<String>,
    /// From session_history or a receipt
    attachment_id: String,
    /// Also return the image itself
    inline: Option<bool>,
}

impl Tool for AttachmentRead {
    const NAME: &'static str = "attachment_read";
    const ABOUT: &'static str = "Describe an image in a session and give its path on disk.";

    async fn run(self, call: &Call) -> Result<Reply> {
        let (session, inline) = (
            call.session_or_own(self.session_id)?,
            self.inline.unwrap_or(false),
        );
        let image = call
            .image(session.trim(), self.attachment_id.trim())
            .await?;
        if inline && image.bytes > INLINE_IMAGE_BYTES {
            let error = Code::TooLarge.error(format!(
                "the image is over the limit of {} MiB inline",
                INLINE_IMAGE_BYTES >> 20
            ));
            return Err(error.hint("Leave out inline, and read the file at hostPath."));
        }
        let (path, data) = call.image_file(&image, inline && !call.is_native()).await?;
        let shown = merge(
            json!({"sessionId": session, "hostPath": path}),
            json!(image),
        );
        Ok(Reply {
            image: inline.then(|| {
                Box::new(Picture {
                    attachment: image,
                    data,
                })
            }),
            ..shown.into()
        })
    }
}
