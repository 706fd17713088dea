//! Reading what happened in sessions.

use super::Tool;
use super::lists::SessionRow;
use super::paging::{BODY_BYTES, counted, fit, flag, listed, page};
use super::reply::{Content, Picture};
use crate::base::error::{Code, Result};
use crate::base::limits::INLINE_IMAGE_BYTES;
use crate::base::{Id, text};
use crate::domain::event::Image;
use crate::domain::fold::history::{Entry, Role};
use crate::service::Call;
use crate::store::history::Wanted;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Meta {
    /// Default in dsh: yours
    pub session_id: Option<String>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionMeta {
    #[serde(flatten)]
    row: SessionRow,
    live: bool,
    state: &'static str,
    preset: Option<String>,
    sandbox: Option<String>,
    turn: Turns,
    step: Steps,
    context: Option<Context>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Turns {
    current: Option<u64>,
    started: u64,
    completed: u64,
    open: bool,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Steps {
    current: Option<u64>,
    total: u64,
    open: bool,
    in_current_turn: u64,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Context {
    tokens: u64,
    context_window: Option<u64>,
    ratio: Option<f64>,
}

impl Tool for Meta {
    const NAME: &'static str = "session_meta";
    const ABOUT: &'static str = "Read a session's state, model, permission, turns and context use.";

    type Output = SessionMeta;

    async fn run(self, call: &Call) -> Result<SessionMeta> {
        let session = call.session(&call.session_or_own(self.session_id)?).await?;
        let fold = session.fold();
        let stats = &fold.stats;
        let turn = fold.turn.as_ref();
        let context = stats.context_tokens.map(|tokens| Context {
            tokens,
            context_window: stats.context_window,
            ratio: stats
                .context_window
                .map(|window| (tokens as f64 / window as f64 * 1e4).round() / 1e4),
        });
        let step_open = turn.is_some_and(|turn| turn.step_open);
        let steps = turn.map_or(0, |turn| turn.steps);
        Ok(SessionMeta {
            row: SessionRow::of(call, &session.row()),
            live: session.is_live(),
            state: call.state_of(&session).into(),
            preset: fold.traits.preset.clone(),
            sandbox: fold.traits.sandbox.clone(),
            turn: Turns {
                current: turn.map(|turn| turn.number),
                started: stats.turns_started,
                completed: stats.turns_ended,
                open: turn.is_some(),
            },
            step: Steps {
                current: step_open.then_some(steps),
                total: stats.steps,
                open: step_open,
                in_current_turn: steps,
            },
            context,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Depth {
    Summary,
    Full,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct History {
    session_id: String,
    #[schemars(range(min = 1, max = 50))]
    limit: Option<usize>,
    /// Default: user, assistant
    roles: Option<Vec<Role>>,
    /// nextBeforeIndex, for older ones
    before_index: Option<u64>,
    detail: Option<Depth>,
    /// nextOffset of the newest entry
    offset: Option<usize>,
}

impl History {
    pub fn before(session_id: &str, before_index: Option<u64>) -> Self {
        Self {
            session_id: session_id.to_owned(),
            before_index,
            ..Self::default()
        }
    }
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entries {
    session_id: Id,
    source: &'static str,
    total_events: u64,
    turns: Vec<EntryRow>,
    next_before_index: Option<u64>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct EntryRow {
    index: u64,
    role: Role,
    images: Option<Vec<Image>>,
    /// Of a turn's end.
    kind: Option<String>,
    /// Of a tool call, with its `args`.
    name: Option<String>,
    args: Option<String>,
    text: Option<String>,
    truncated: Option<bool>,
    next_offset: Option<usize>,
}

fn entry_row(entry: &Entry, depth: Depth, offset: usize) -> EntryRow {
    let chars = match (depth, entry.role) {
        (Depth::Full, _) => usize::MAX,
        (_, Role::Assistant) => 600,
        (_, Role::ToolResult) => 300,
        _ => 200,
    };
    let mut row = EntryRow {
        index: entry.index,
        role: entry.role,
        images: listed(entry.images.clone()),
        kind: None,
        name: None,
        args: None,
        text: None,
        truncated: None,
        next_offset: None,
    };
    let room = BODY_BYTES.saturating_sub(text::json(&row).len()).max(1_000);
    let shown = text::head_within(text::head(&entry.text, chars), room);
    row.next_offset = (shown.len() < entry.text.len()).then(|| offset + shown.len());
    row.truncated = flag(row.next_offset.is_some());
    match entry.role {
        Role::TurnEnd => row.kind = Some(entry.name.clone()),
        Role::ToolCall => {
            row.name = Some(entry.name.clone());
            row.args = Some(shown.to_owned());
        }
        _ => row.text = Some(shown.to_owned()),
    }
    row
}

impl Tool for History {
    const NAME: &'static str = "session_history";
    const ABOUT: &'static str = "Read a session's newest entries, oldest first.";

    type Output = Entries;

    async fn run(self, call: &Call) -> Result<Entries> {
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
        let mut rows = fit(entries
            .iter()
            .take(limit)
            .map(|entry| entry_row(entry, depth, offset)));
        let next = entries[..rows.len()]
            .last()
            .filter(|_| rows.len() < entries.len())
            .map(|oldest| oldest.index);
        rows.reverse();
        let source = if session.live { "live" } else { "persisted" };
        Ok(Entries {
            session_id: session.header.id,
            source,
            total_events: session.cursor,
            turns: rows,
            next_before_index: next,
        })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    #[schemars(length(max = 1000))]
    query: String,
    cursor: Option<String>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hits {
    query: String,
    results: Vec<Hit>,
    has_more: bool,
    next_cursor: Option<String>,
    unreadable_sessions: Option<usize>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Hit {
    session_id: Id,
    title: Option<String>,
    index: u64,
    snippet: String,
}

impl Tool for Search {
    const NAME: &'static str = "session_search";
    const ABOUT: &'static str = "Find sessions whose messages have a phrase, in any case.";

    type Output = Hits;

    async fn run(self, call: &Call) -> Result<Hits> {
        let phrase = self.query.trim();
        if phrase.is_empty() {
            return Err(Code::InvalidArgument.error("query is blank"));
        }
        let (hits, unreadable) = call.search(phrase).await?;
        let (results, more) = page(
            &hits,
            self.cursor.as_deref(),
            20,
            |(row, index, snippet)| Hit {
                session_id: row.header.id.clone(),
                title: row.traits.title.clone(),
                index: *index,
                snippet: snippet.clone(),
            },
        )?;
        Ok(Hits {
            query: phrase.to_owned(),
            results,
            has_more: more.next_cursor.is_some(),
            next_cursor: more.next_cursor,
            unreadable_sessions: counted(unreadable),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AttachmentRead {
    /// Default in dsh: yours
    session_id: Option<String>,
    /// From session_history or a receipt
    attachment_id: String,
    /// Also return the image
    inline: Option<bool>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Attached {
    session_id: String,
    host_path: Option<String>,
    #[serde(flatten)]
    image: Image,
    /// Its bytes in base64, which go beside the text.
    #[serde(skip)]
    inline: Option<String>,
}

impl Tool for AttachmentRead {
    const NAME: &'static str = "attachment_read";
    const ABOUT: &'static str = "Describe a session's image, with its path on disk.";

    type Output = Attached;

    async fn run(self, call: &Call) -> Result<Attached> {
        let session = call.session_or_own(self.session_id)?;
        let inline = self.inline.unwrap_or(false);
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
        Ok(Attached {
            session_id: session,
            host_path: path,
            image,
            inline: inline.then_some(data),
        })
    }

    fn write(attached: Attached) -> Content {
        let content = Content::json(&attached);
        let attachment = attached.image;
        let image = attached
            .inline
            .map(|data| Box::new(Picture { attachment, data }));
        Content { image, ..content }
    }
}
