//! One subscriber's position in a transcript.

use super::content::hash_file;
use super::transcript::TranscriptStage;
use super::{ContentPosition, DraftChange, DraftContent, Transcript, is_file};
use a2a_types::{Content, Part};
use muster_base::RunningDigest;

/// A longer text is given out in several changes, so that no client finds one too large.
const MAX_CHANGE_TEXT_BYTES: usize = 256 << 10;

/// Knows what a subscriber has been given, by its length and its digest, and keeps no copy of it.
///
/// The default is for a subscriber that has nothing.
#[derive(Default)]
pub struct TranscriptCursor {
    position: ContentPosition,
    digest: RunningDigest,
    /// The subscriber may have text from an earlier connection.
    has_unknown_text: bool,
    /// The revision of the transcript that is known to begin with what the subscriber has.
    revision: Option<u64>,
    /// How many of the transcript's notes are behind it. `None` before the first read.
    notes_read: Option<usize>,
}

impl TranscriptCursor {
    /// For a subscriber that has reconnected, and may have anything. Its first text is a
    /// replacement.
    pub fn after_reconnect() -> Self {
        Self {
            has_unknown_text: true,
            ..Self::default()
        }
    }

    /// Whether this cursor has given out anything that still stands.
    pub fn has_given_content(&self) -> bool {
        self.position != ContentPosition::default()
    }

    /// Whether the subscriber has anything to take back if the task ends with no result.
    pub fn may_hold_content(&self) -> bool {
        self.has_unknown_text || self.has_given_content()
    }

    /// The next change that the subscriber lacks. Always pass the same transcript.
    pub fn read(&mut self, transcript: &Transcript) -> Option<DraftChange> {
        if transcript.is_closed() {
            return None;
        }
        if let Some(note) = self.next_note(transcript) {
            return Some(DraftChange::Note(note));
        }
        let content = &transcript.content;
        if self.revision != Some(transcript.revision) && !self.is_beginning_of(content) {
            if transcript.stage == TranscriptStage::CatchingUp {
                return None;
            }
            *self = Self {
                revision: Some(transcript.revision),
                notes_read: self.notes_read,
                ..Self::default()
            };
            let first_part = self.next_part(content);
            return Some(DraftChange::Replace(Vec::from_iter(first_part)));
        }
        self.revision = Some(transcript.revision);

        let is_first_part = !self.has_given_content();
        let parts = vec![self.next_part(content)?];
        Some(if is_first_part {
            DraftChange::Replace(parts)
        } else {
            DraftChange::Append(parts)
        })
    }

    /// The last chunk, after which the subscriber has exactly the parts of `result`, although its
    /// texts may be cut in other places. It has at least one part, as A2A requires.
    pub fn finish(&self, mut result: Vec<Part>) -> LastChunk {
        let Some(rest) = self.rest_of(&result) else {
            return LastChunk {
                parts: result,
                is_appended: false,
            };
        };
        result.drain(..rest.part);
        if result.is_empty() {
            result.push(Part::text(""));
        }
        if let Content::Text(text) = &mut result[0].content {
            text.drain(..rest.text_bytes);
        }
        LastChunk {
            parts: result,
            is_appended: true,
        }
    }

    /// Where `result` goes on from what the subscriber has. `None` if it does not.
    fn rest_of(&self, result: &[Part]) -> Option<PartsPosition> {
        if self.has_unknown_text || !self.has_given_content() {
            return None;
        }
        let mut left = self.position;
        let mut digest = RunningDigest::default();
        for (index, part) in result.iter().enumerate() {
            let rest = if is_file(part) {
                left.files = left.files.checked_sub(1)?;
                hash_file(&mut digest, part);
                PartsPosition {
                    part: index + 1,
                    text_bytes: 0,
                }
            } else {
                let text = part.as_text()?;
                let given = text.get(..left.text_bytes.min(text.len()))?;
                if given.len() < text.len() && left.files > 0 {
                    return None;
                }
                left.text_bytes -= given.len();
                digest.update(given.as_bytes());
                // Even if nothing of this text is left, its part has the media type to pass on.
                PartsPosition {
                    part: index,
                    text_bytes: given.len(),
                }
            };
            if left == ContentPosition::default() {
                return (digest.so_far() == self.digest.so_far()).then_some(rest);
            }
        }
        None
    }

    fn is_beginning_of(&self, content: &DraftContent) -> bool {
        !self.has_unknown_text && content.digest_up_to(self.position) == Some(self.digest.so_far())
    }

    fn next_part(&mut self, content: &DraftContent) -> Option<Part> {
        content.next_part(&mut self.position, &mut self.digest, MAX_CHANGE_TEXT_BYTES)
    }

    /// Of the notes from before the first read, only the latest is given.
    fn next_note(&mut self, transcript: &Transcript) -> Option<String> {
        let count = transcript.note_count;
        let read = self.notes_read.get_or_insert(count.saturating_sub(1));
        let oldest_kept = count - transcript.notes.len();
        let next = oldest_kept.max(*read);
        let note = transcript.notes.get(next - oldest_kept)?;
        *read = next + 1;
        Some(note.clone())
    }
}

/// What a subscriber is sent for the task's result.
#[derive(Debug, PartialEq)]
pub struct LastChunk {
    pub parts: Vec<Part>,
    /// The parts follow what the subscriber has. Otherwise they replace it.
    pub is_appended: bool,
}

/// A point in a list of parts.
struct PartsPosition {
    /// The index of the part that it is in.
    part: usize,
    /// How much of that part's text comes before it.
    text_bytes: usize,
}
