//! The part of the fold that mirrors dsh's inbox, and so learns which jobs each turn is for.

use super::work::{Status, Work};
use super::{Fold, Item, Opener, Progress, Tracked};
use crate::base::{Id, text};
use crate::domain::event::{Message, Splice, job_of};

const QUEUED_CHARS: usize = 2_000;

fn request_of(message: &Message) -> Option<Id> {
    let source = &message.source;
    source
        .rpc_id
        .as_ref()
        .filter(|_| source.kind == "user")
        .map(job_of)
}

impl Fold {
    /// `own` is false for what a fork inherited.
    pub(super) fn splice(&mut self, splice: &Splice, own: bool) {
        let inserted: Vec<Item> = splice
            .inserted
            .iter()
            .map(|message| self.admit(message))
            .collect();
        let list = if splice.target == "next-step" {
            &mut self.steered
        } else {
            &mut self.queued
        };
        let start = splice.start.min(list.len());
        let end = start.saturating_add(splice.removed_count).min(list.len());
        let removed: Vec<Item> = list.splice(start..end, inserted).collect();
        if !own {
            return;
        }
        if splice.outcome.is_none() {
            self.claim(&removed);
        } else {
            self.changes.extend(
                removed
                    .iter()
                    .filter_map(|item| Some((item.request.clone()?, Progress::Discarded))),
            );
            // dsh empties the inbox when it shuts down.
            for id in removed.iter().flat_map(|item| &item.about) {
                if self.is_active(id) && !self.is_in_turn(id) && !self.is_held(id) {
                    self.jobs[id].decide(Status::interrupted());
                }
            }
        }
        for message in &splice.inserted {
            let Some(request) = request_of(message) else {
                continue;
            };
            let edited = removed
                .iter()
                .any(|item| item.message == message.id)
                .then(|| message.content.text());
            if edited.is_none() {
                // A new prompt wakes dsh, though its turn may have to wait for a compaction.
                self.stalled = false;
                self.stats.last_request = Some((request.clone(), self.stats.last_event_time));
            }
            self.changes.insert(
                request,
                Progress::Queued {
                    message: message.id.clone(),
                    edited,
                },
            );
        }
    }

    /// Turns a new inbox message into an item, and finds the jobs that a notice is about.
    fn admit(&mut self, message: &Message) -> Item {
        let source = &message.source;
        let whole = message.content.text();
        let about =
            self.jobs_where(
                |job| match (&source.sender_session_id, source.kind.as_str()) {
                    (Some(sender), _) => {
                        job.awaited.contains(sender) || job.children.contains(sender)
                    }
                    (None, "tool-jobs") => job
                        .ended_commands
                        .iter()
                        .any(|command| whole.contains(command)),
                    (None, "goal") => job.has_goal,
                    _ => false,
                },
            );
        if let Some(sender) = &source.sender_session_id
            && source.kind == "subagent-settled"
        {
            self.end_subagent(sender);
        }
        let text = text::head(&whole, QUEUED_CHARS).to_owned();
        Item {
            message: message.id.clone(),
            request: request_of(message),
            is_prompt: source.kind == "user",
            truncated: text.len() < whole.len(),
            text,
            about,
        }
    }

    /// The open turn takes `items` from the inbox.
    fn claim(&mut self, items: &[Item]) {
        let Some(mut turn) = self.turn.take() else {
            return;
        };
        let about: Vec<&Id> = items.iter().flat_map(|item| &item.about).collect();
        let has_prompt = items.iter().any(|item| item.is_prompt);
        // Jobs that have had their answer keep it: what the model says next is for the newcomers.
        if turn.answered && (has_prompt || !about.is_empty()) {
            turn.answered = false;
            for id in turn
                .jobs
                .extract_if(.., |id| !about.contains(&&*id))
                .collect::<Vec<_>>()
            {
                self.conclude(&id, (Status::Completed, None));
            }
        }
        for item in items.iter().filter(|item| item.is_prompt) {
            if turn.steps == 0 && !matches!(turn.opener, Opener::Prompt(_)) {
                turn.opener = Opener::Prompt(item.request.clone());
            }
            let Some(request) = &item.request else {
                continue;
            };
            let work = Work {
                turn: Some(turn.number),
                model: self.traits.model().cloned(),
                preset: self.traits.preset.clone(),
                started_at: self.stats.last_event_time,
                ..Work::default()
            };
            let message = item.message.clone();
            let mut job = Tracked {
                message: message.clone(),
                moved_at: work.started_at,
                work,
                ..Tracked::default()
            };
            if let Some(round_before) = self.jobs.shift_remove(request) {
                job.take_over(round_before);
            }
            self.jobs.insert(request.clone(), job);
            self.changes
                .insert(request.clone(), Progress::Running { message });
            if !turn.jobs.contains(request) {
                turn.jobs.push(request.clone());
            }
        }
        for id in about {
            if turn.steps == 0 && turn.opener == Opener::Itself {
                turn.opener = Opener::NoticeOf(id.clone());
            }
            if !turn.jobs.contains(id) {
                turn.jobs.push(id.clone());
            }
        }
        // A job that is over gains only the turns that are its alone.
        if has_prompt || turn.jobs.iter().any(|id| self.is_active(id)) {
            turn.jobs.retain(|id| self.is_active(id));
        }
        self.turn = Some(turn);
    }
}
