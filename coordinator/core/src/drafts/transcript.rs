//! What a task's subscribers are shown: the drafts that stand, one after another, and the latest
//! notes on progress.

use super::{ContentPosition, DraftChange, DraftContent};
use muster_base::clip;
use std::collections::VecDeque;

/// A subscriber that is further behind than this misses the older notes.
const MAX_NOTES: usize = 16;
const MAX_NOTE_CHARS: usize = 2000;

#[derive(Default)]
pub struct Transcript {
    pub(super) content: DraftContent,
    /// Rises whenever the content changes in any way but by growing.
    pub(super) revision: u64,
    /// The latest notes, oldest first.
    pub(super) notes: VecDeque<String>,
    /// How many notes there have been in all.
    pub(super) note_count: usize,
    pub(super) stage: TranscriptStage,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum TranscriptStage {
    /// It may lack text that still stands, because its task has only just been taken over. So no
    /// subscriber is told to take anything back yet.
    #[default]
    CatchingUp,
    Current,
    /// The task has ended, and the content has been dropped.
    Closed,
}

impl Transcript {
    pub fn is_closed(&self) -> bool {
        self.stage == TranscriptStage::Closed
    }

    /// Applies a change that a cursor has read from the transcript of the task's owner. This makes
    /// a copy of that transcript on another node.
    pub fn mirror(&mut self, change: DraftChange) {
        if self.is_closed() {
            return;
        }
        match change {
            DraftChange::Append(parts) => {
                let added = DraftContent::of_parts(parts);
                self.content.extend_from(&added, ContentPosition::default());
            }
            DraftChange::Replace(parts) => {
                self.set(DraftContent::of_parts(parts));
                self.stage = TranscriptStage::Current;
            }
            DraftChange::Note(note) => self.add_note(&note),
        }
    }

    pub(super) fn set(&mut self, content: DraftContent) {
        if !content.starts_with(&self.content) {
            self.revision += 1;
        }
        self.content = content;
    }

    /// A note that repeats the one before is left out.
    pub(super) fn add_note(&mut self, note: &str) {
        let note = clip(note, MAX_NOTE_CHARS);
        if self.notes.back() == Some(&note) {
            return;
        }
        if self.notes.len() == MAX_NOTES {
            self.notes.pop_front();
        }
        self.notes.push_back(note);
        self.note_count += 1;
    }

    /// Drops the content, for a task that has ended.
    pub fn close(&mut self) {
        *self = Self {
            stage: TranscriptStage::Closed,
            ..Self::default()
        };
    }
}
