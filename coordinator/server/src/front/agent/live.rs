//! Adds a task's drafts to its stream, for a plan with `stream: true`.
//!
//! The drafts go into the artifact that will hold the result. The stored updates pass through
//! unchanged, except for that artifact's: it becomes whatever this subscriber still lacks.

use super::to_a2a_error;
use crate::front::Front;
use crate::front::task::RESULT_ARTIFACT;
use crate::service::{Principal, read_ahead};
use a2a_server::{Event as Update, Events};
use a2a_types::{
    Artifact, COORDINATION_URI, ContextId, Error, Message, Metadata, Part, StreamResponse,
    TaskArtifactUpdateEvent, TaskId, TaskState, TaskStatus, TaskStatusUpdateEvent,
};
use futures::stream::{self, StreamExt};
use muster_core::drafts::{DraftChange, PROVISIONAL_KEY, TranscriptCursor};
use muster_core::machine::State;
use muster_engine::runtime::DraftFeed;
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::sync::Arc;

/// How a stream begins.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StreamStart {
    /// With the snapshot of a task that this very call has started.
    NewTask,
    /// With a snapshot. The caller may have had another stream of the task before.
    Snapshot,
    /// It goes on after the update with this id, which an earlier stream gave.
    After(u64),
}

pub(super) struct LiveStream {
    front: Arc<Front>,
    who: Principal,
    task: TaskId,
    context: ContextId,
    drafts: DraftFeed,
    /// The id of the latest stored update. `None` until the snapshot has been given.
    last_id: Option<u64>,
    /// The task's state, as this subscriber last saw it.
    state: TaskState,
    /// The caller may hold a draft from an earlier stream, although it has named none.
    may_have_earlier_draft: bool,
    has_result: bool,
    ready: VecDeque<Update>,
}

impl LiveStream {
    pub(super) fn new(
        front: Arc<Front>,
        who: Principal,
        state: &State,
        start: StreamStart,
    ) -> Self {
        let (cursor, last_id) = match start {
            StreamStart::NewTask | StreamStart::Snapshot => (TranscriptCursor::default(), None),
            StreamStart::After(id) => (TranscriptCursor::after_reconnect(), Some(id)),
        };
        Self {
            drafts: front.service.task_states().drafts(state.id, cursor),
            front,
            who,
            task: state.id.into(),
            context: state.context_id(),
            last_id,
            state: state.task_state(),
            may_have_earlier_draft: start == StreamStart::Snapshot,
            has_result: false,
            ready: VecDeque::new(),
        }
    }

    /// The `stored` updates, with the drafts among them. It ends when those do.
    pub(super) fn merge(self, stored: Events) -> Events {
        let updates = stream::try_unfold(
            (self, read_ahead(stored)),
            async |(mut live, mut stored)| {
                let update = live.next(&mut stored).await?;
                Ok(update.map(|update| (update, (live, stored))))
            },
        );
        updates.boxed()
    }

    async fn next(&mut self, stored: &mut Events) -> Result<Option<Update>, Error> {
        while self.ready.is_empty() {
            let has_ended = self.has_result || self.state.is_terminal();
            let shows_drafts = self.last_id.is_some() && !has_ended;
            let had_content = self.drafts.cursor.has_given_content();
            tokio::select! {
                biased;
                update = stored.next() => match update {
                    Some(update) => {
                        let update = update?;
                        if shows_drafts && self.begins_to_wait(&update) {
                            self.drafts.catch_up().await;
                        }
                        self.queue_stored(update);
                    }
                    None => return Ok(None),
                },
                change = self.drafts.next(), if shows_drafts => {
                    let auth = self.front.service.auth();
                    auth.recheck(&self.who).map_err(to_a2a_error)?;
                    self.queue_change(change, had_content);
                }
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Whether the task waits for a person after this update, and did not before.
    fn begins_to_wait(&self, update: &Update) -> bool {
        let status = update.body.status();
        status.is_some_and(|status| status.state.is_interrupted()) && !self.state.is_interrupted()
    }

    fn queue_stored(&mut self, mut update: Update) {
        if let StreamResponse::ArtifactUpdate(result) = &mut update.body {
            let whole = std::mem::take(&mut result.artifact.parts);
            let last = self.drafts.cursor.finish(whole);
            result.append = last.is_appended;
            result.artifact.parts = last.parts;
            self.has_result = true;
        }
        if let Some(state) = update.body.status().map(|status| status.state) {
            let ends_without_result = state.is_terminal() && state != TaskState::Completed;
            let may_have_draft =
                self.may_have_earlier_draft || self.drafts.cursor.may_hold_content();
            // Nothing may come before the snapshot.
            let has_begun = self.last_id.is_some();
            if ends_without_result && may_have_draft && has_begun {
                self.queue_change(DraftChange::Replace(Vec::new()), true);
            }
            // A question may end the stream, so all that was said before it goes first.
            if state.is_interrupted() && has_begun {
                self.queue_known_changes();
            }
            self.state = state;
        }
        self.last_id = Some(update.id);
        self.ready.push_back(update);
    }

    fn queue_known_changes(&mut self) {
        loop {
            let had_content = self.drafts.cursor.has_given_content();
            let Some(change) = self.drafts.try_next() else {
                return;
            };
            self.queue_change(change, had_content);
        }
    }

    /// `had_content` says that this stream has given text or files that stood until now.
    fn queue_change(&mut self, change: DraftChange, had_content: bool) {
        let mut marks = json!({PROVISIONAL_KEY: true});
        let body = match change {
            DraftChange::Append(parts) => self.artifact_update(parts, true, marks),
            DraftChange::Replace(mut parts) => {
                if had_content || parts.is_empty() {
                    marks["withdrawn"] = true.into();
                }
                // An artifact must have a part.
                if parts.is_empty() {
                    parts.push(Part::text(""));
                }
                self.artifact_update(parts, false, marks)
            }
            // The status must go on showing the question.
            DraftChange::Note(_) if self.state.is_interrupted() => return,
            DraftChange::Note(note) => self.note_update(note, marks),
        };
        let id = self.last_id.unwrap_or_default();
        self.ready.push_back(Update { id, body });
    }

    fn artifact_update(&self, parts: Vec<Part>, append: bool, marks: Value) -> StreamResponse {
        StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
            task_id: self.task.clone(),
            context_id: self.context.clone(),
            artifact: Artifact::named(RESULT_ARTIFACT, parts),
            append,
            last_chunk: false,
            metadata: extension_metadata(marks),
        })
    }

    fn note_update(&self, note: String, marks: Value) -> StreamResponse {
        let message = Message {
            task_id: Some(self.task.clone()),
            context_id: Some(self.context.clone()),
            ..Message::agent(vec![Part::text(note)])
        };
        StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
            task_id: self.task.clone(),
            context_id: self.context.clone(),
            status: TaskStatus {
                state: TaskState::Working,
                message: Some(message),
                timestamp: Some(jiff::Timestamp::now()),
            },
            metadata: extension_metadata(marks),
        })
    }
}

fn extension_metadata(fields: Value) -> Metadata {
    Metadata::from_iter([(COORDINATION_URI.to_owned(), fields)])
}
