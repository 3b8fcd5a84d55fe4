//! Reads an answer while it is still being made, for a step with `stream: true`.
//!
//! The rest of `answer` sees a whole answer, and refuses one that is unclear. This module sees only
//! a beginning, and has to guess. A wrong guess costs little, since the result replaces the draft.
//! It guesses by the same wording, so the draft is nearly always a beginning of the result.
//!
//! A [`DraftReader`] keeps the *raw* text, in which the pieces have been joined. `artifacts` and
//! `messages` add to that. `visible` turns it into edits, without the reasoning.

mod artifacts;
mod messages;
#[cfg(test)]
mod tests;
mod visible;

use super::reasoning::without_reasoning;
use super::task::this_turn;
use super::wording::{has_several_words, starts_in_mid_text};
use crate::drafts::{
    ContentPosition, DraftContent, DraftEdit, MAX_DRAFT_BYTES, is_file, is_provisional,
};
use crate::frameworks::is_internal_part;
use a2a_types::{COORDINATION_URI, Message, Part, StreamResponse, Task, TaskState, TaskStatus};
use artifacts::ArtifactPieces;
use messages::MessageOrigin;
use visible::VisibleText;

/// A shorter text may be the beginning of the next token by chance, as `a` is of `and`.
const MIN_COPIED_CHARS: usize = 3;

/// Turns what one agent or model sends into edits of its draft. Call a `read_` method for each
/// thing that arrives, and then [`take_edits`](Self::take_edits).
#[derive(Default)]
pub struct DraftReader {
    /// The step's `artifact` key: the name of the only artifact to read.
    wanted_artifact: Option<String>,
    /// The agent is another Muster. Its statuses are for operators, unless it marks them as notes.
    is_from_muster: bool,
    raw: DraftContent,
    /// Where in `raw` the latest document begins.
    document_start: ContentPosition,
    /// The text of the latest artifact or message, unless that came in several chunks.
    last_piece: Option<String>,
    /// Its framework marked the latest message as a token that a whole message will repeat.
    was_last_partial: bool,
    /// Set once an artifact has had text. Messages are no part of the draft after that.
    artifacts: Option<ArtifactPieces>,
    /// The id of the latest artifact whose name says that it holds reasoning.
    reasoning_artifact: Option<String>,
    /// A message that was taken for a note, and that the next message may yet go on from.
    doubtful_note: Option<String>,
    /// The only message of the latest snapshot, if that was one token. It is held back unless a
    /// stream goes on from it, since the polls of an agent with no history show a token each.
    lone_token: Option<Message>,
    /// The note that has come since the last edits were taken.
    new_note: Option<String>,
    visible: VisibleText,
}

impl DraftReader {
    pub fn new(wanted_artifact: Option<String>) -> Self {
        Self {
            wanted_artifact,
            ..Self::default()
        }
    }

    /// Reads an event of the stream of the attempt's own remote task.
    pub fn read_event(&mut self, event: &StreamResponse) {
        match event {
            StreamResponse::Task(task) => self.read_snapshot(task),
            StreamResponse::Message(message) => self.read_direct_message(message),
            StreamResponse::ArtifactUpdate(update) => {
                self.read_artifact(&update.artifact, &update.artifact.parts, update.append);
            }
            StreamResponse::StatusUpdate(update) => match working_message(&update.status) {
                Some(note) if is_provisional(&update.metadata) => self.new_note = Some(note.text()),
                Some(message) => {
                    if let Some(token) = self.lone_token.take() {
                        self.read_message(&token, MessageOrigin::Status);
                    }
                    self.read_message(message, MessageOrigin::Status);
                }
                None => {}
            },
        }
    }

    /// Reads a message that is an event of its own.
    pub fn read_direct_message(&mut self, message: &Message) {
        self.read_message(message, MessageOrigin::Direct);
    }

    /// Reads the whole task, as a poll gives it.
    pub fn read_snapshot(&mut self, task: &Task) {
        let mut stored = Self::new(self.wanted_artifact.clone());
        self.is_from_muster |= task.metadata.contains_key(COORDINATION_URI);
        stored.is_from_muster = self.is_from_muster;
        stored.replay(task);
        self.new_note = stored.new_note.take();
        // An agent need not store all that it has streamed.
        if !self.raw.is_empty() && self.raw.starts_with(&stored.raw) {
            return;
        }
        self.set_raw(stored.raw);
        self.document_start = stored.document_start;
        self.last_piece = stored.last_piece;
        self.was_last_partial = stored.was_last_partial;
        self.artifacts = stored.artifacts;
        self.reasoning_artifact = stored.reasoning_artifact;
        self.doubtful_note = stored.doubtful_note;
        self.lone_token = stored.lone_token;
    }

    /// Reads a model's next tokens.
    pub fn read_tokens(&mut self, text: &str) {
        self.raw.push_text(text);
    }

    /// Whether the draft may be in the task's history, so that a poll should ask for that.
    pub fn needs_history(&self) -> bool {
        self.artifacts.is_none() && self.wanted_artifact.is_none()
    }

    /// Whether it holds as much as a task may show, so that nothing more should be read.
    pub fn is_full(&self) -> bool {
        self.raw.size() > MAX_DRAFT_BYTES
    }

    /// What has changed since the last call. The first call always sets the whole draft.
    pub fn take_edits(&mut self) -> impl Iterator<Item = DraftEdit> + use<> {
        let note = self.new_note.take().as_deref().and_then(visible::note);
        let change = self.visible.catch_up(&self.raw);
        change.into_iter().chain(note)
    }

    /// Reads the task's pieces as if each had come as an event. The visible text is kept up to date
    /// only to know which pieces are inside reasoning.
    fn replay(&mut self, task: &Task) {
        let mut previous_id = None;
        for artifact in &task.artifacts {
            for part in artifact.parts.chunks(1) {
                // Some agents store each chunk as an artifact of its own, under one id.
                let is_appended = previous_id == Some(&artifact.artifact_id);
                self.read_artifact(artifact, part, is_appended);
                self.visible.catch_up(&self.raw);
                previous_id = Some(&artifact.artifact_id);
            }
        }
        let history = this_turn(&task.id, &task.history);
        for message in &history {
            self.read_message(message, MessageOrigin::Status);
            self.visible.catch_up(&self.raw);
        }
        let Some(latest) = working_message(&task.status) else {
            return;
        };
        let text = text_of(&latest.parts);
        let is_lone_token =
            history.is_empty() && (starts_in_mid_text(&text) || !has_several_words(&text));
        if is_lone_token {
            self.lone_token = Some(latest.clone());
        } else if history.last() != Some(&latest) {
            self.read_message(latest, MessageOrigin::Status);
        }
    }
}

/// Changing the raw text.
impl DraftReader {
    fn document_text(&self) -> &str {
        &self.raw.text()[self.document_start.text_bytes..]
    }

    /// Whether `text` is the latest document once more, with or without further text.
    fn is_document_repeated_by(&self, text: &str) -> bool {
        let document = self.document_text();
        let is_long_enough = document.chars().nth(MIN_COPIED_CHARS - 1).is_some();
        is_long_enough && text.starts_with(document)
    }

    /// Whether `text` is a final copy of the latest document, without its reasoning or its edges.
    fn is_document_copied_by(&self, text: &str) -> bool {
        let document = self.document_text();
        // These tests spare most tokens a search of the whole document.
        if !has_several_words(text) || !document.trim_end().ends_with(text.trim()) {
            return false;
        }
        let answer = if self.visible.has_tags() {
            without_reasoning(document)
        } else {
            Some(document.into())
        };
        answer.is_some_and(|answer| answer.trim() == text.trim())
    }

    /// Adds the text and files among `parts`, without reasoning and tool traffic.
    fn append(&mut self, parts: &[Part]) {
        for part in parts.iter().filter(|part| !is_internal_part(part)) {
            if is_file(part) {
                self.raw.push(part.clone());
                self.visible.start_over();
            } else if let Some(text) = part.as_text() {
                self.raw.push_text(text);
            }
        }
    }

    /// Replaces all that follows `start` with `parts`.
    fn replace_from(&mut self, start: ContentPosition, parts: &[Part]) {
        let before = self.raw.clone();
        self.raw.truncate(start);
        self.append(parts);
        if !self.raw.starts_with(&before) {
            self.visible.start_over();
        }
    }

    fn set_raw(&mut self, raw: DraftContent) {
        let has_only_more_text =
            raw.starts_with(&self.raw) && raw.end().files == self.raw.end().files;
        if !has_only_more_text {
            self.visible.start_over();
        }
        self.raw = raw;
    }
}

/// The message of a status that neither ends the task nor asks a question.
fn working_message(status: &TaskStatus) -> Option<&Message> {
    let is_working = matches!(status.state, TaskState::Submitted | TaskState::Working);
    status.message.as_ref().filter(|_| is_working)
}

/// The text that is meant for people, without that of files.
fn text_of(parts: &[Part]) -> String {
    parts
        .iter()
        .filter(|part| !is_internal_part(part) && !is_file(part))
        .filter_map(Part::as_text)
        .collect()
}
