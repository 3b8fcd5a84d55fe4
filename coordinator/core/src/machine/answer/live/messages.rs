//! Sorts an agent's messages into tokens, which join the raw text of its draft, and notes on its
//! progress.

use super::{DraftReader, text_of};
use crate::drafts::ContentPosition;
use crate::frameworks::{is_internal_part, is_partial};
use crate::machine::answer::boundaries::{Boundary, judge_by_wording};
use crate::machine::answer::wording::{
    announces_work, has_several_words, is_progress_note, is_short_line, starts_like_a_document,
};
use a2a_types::{Message, Part, Role};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum MessageOrigin {
    /// A `WORKING` status, or the task's history.
    Status,
    /// The message is an event of its own, so it is an answer or a token of one.
    Direct,
}

impl DraftReader {
    pub(super) fn read_message(&mut self, message: &Message, origin: MessageOrigin) {
        let parts = &message.parts;
        // The text beside a tool call only announces the call.
        let calls_a_tool = parts
            .iter()
            .any(|part| is_internal_part(part) && part.as_data().is_some());
        if message.role == Role::User || calls_a_tool {
            return;
        }
        let text = text_of(parts);
        let may_be_a_note = origin == MessageOrigin::Status
            && !is_partial(&message.metadata)
            && !self.visible.is_in_reasoning()
            && reads_like_a_note(&text);
        if !self.needs_history() {
            let repeats_the_draft = self.raw.text().trim_end().ends_with(text.trim());
            if may_be_a_note && !repeats_the_draft {
                self.new_note = Some(text);
            }
            return;
        }
        if text.is_empty() {
            return self.append(parts);
        }

        self.reconsider_note(&text);
        let is_new_document = self.last_piece.as_deref().is_none_or(|previous| {
            judge_by_wording(previous, &text) == Boundary::Separate
                && !self.visible.is_in_reasoning()
        });
        if self.is_document_repeated_by(&text) || self.is_document_copied_by(&text) {
            self.replace_from(self.document_start, parts);
        } else if may_be_a_note && is_progress_note(&text) {
            self.new_note = Some(text);
            return;
        } else if may_be_a_note && is_new_document {
            self.doubtful_note = Some(text.clone());
            self.new_note = Some(text);
            return;
        } else if is_new_document {
            self.begin_message_document(parts);
        } else {
            self.append(parts);
        }
        self.last_piece = Some(text);
    }

    /// If `next` goes on from what was taken for a note, that was the beginning of a text.
    fn reconsider_note(&mut self, next: &str) {
        let Some(note) = self.doubtful_note.take() else {
            return;
        };
        let goes_on = match judge_by_wording(&note, next) {
            Boundary::Joined | Boundary::LineBreak => true,
            Boundary::Unclear => next.starts_with(char::is_lowercase) && !has_several_words(next),
            Boundary::Separate => false,
        };
        let is_extended = next.len() > note.len() && next.starts_with(&note);
        if goes_on || is_extended {
            self.begin_message_document(&[Part::text(&note)]);
            self.last_piece = Some(note);
        }
    }

    /// Of a task's messages only the last is the answer, so it replaces the text of the others.
    fn begin_message_document(&mut self, parts: &[Part]) {
        self.document_start = if self.raw.text().is_empty() {
            self.raw.end()
        } else {
            ContentPosition::default()
        };
        self.replace_from(self.document_start, parts);
    }
}

/// Whether the text is one short line that stands alone, and not a token.
fn reads_like_a_note(text: &str) -> bool {
    let stands_alone =
        has_several_words(text) || (announces_work(text) && starts_like_a_document(text));
    is_progress_note(text)
        || (is_short_line(text) && stands_alone && !text.ends_with(char::is_whitespace))
}
