//! Turns the growing raw text of a draft into edits, without its reasoning.
//!
//! Most chunks have no tag in them, and are passed on or dropped as they are. Whether a tag is real
//! depends on the text around it. So near a tag, the whole text is read again.

use crate::drafts::{ContentPosition, DraftContent, DraftEdit};
use crate::machine::answer::reasoning::{
    Reasoning, last_tag, without_partial_tag, without_reasoning,
};
use a2a_types::unreadable::{unmark, without_half_character};

/// So much text after a tag shows whether the tag is only mentioned.
const TAG_CONTEXT_BYTES: usize = 8;
/// A draft stops growing once tags have had it read again so often.
const MAX_REREADS: usize = 256;

#[derive(Default)]
pub(super) struct VisibleText {
    /// How many bytes of the raw text have been dealt with. `None` if all must be read again.
    done: Option<usize>,
    /// The raw text ends inside reasoning.
    is_in_reasoning: bool,
    has_tags: bool,
    /// The last tag has too little text after it to be sure of.
    is_near_tag: bool,
    rereads: usize,
}

impl VisibleText {
    pub(super) fn is_in_reasoning(&self) -> bool {
        self.is_in_reasoning
    }

    pub(super) fn has_tags(&self) -> bool {
        self.has_tags
    }

    /// Call this when the raw text has changed in any way but by growing, or has gained a file.
    pub(super) fn start_over(&mut self) {
        self.done = None;
    }

    /// The edit that brings the draft up to date with `raw`.
    pub(super) fn catch_up(&mut self, raw: &DraftContent) -> Option<DraftEdit> {
        if self.rereads == MAX_REREADS {
            return None;
        }
        let Some(done) = self.done else {
            return Some(self.reread(raw));
        };
        let end = self.certain_end(raw);
        let added = raw
            .text()
            .get(done..end)
            .filter(|added| !added.is_empty())?;
        if self.is_near_tag || last_tag(added).is_some() {
            self.rereads += 1;
            return Some(self.reread(raw));
        }
        self.done = Some(end);
        (!self.is_in_reasoning).then(|| DraftEdit::Append(unmark(added)))
    }

    /// Where the raw text ends, apart from what the next chunk may give another meaning to.
    fn certain_end(&self, raw: &DraftContent) -> usize {
        let mut certain = without_half_character(without_partial_tag(raw.text()));
        // Blank space beside reasoning is no part of an answer.
        if self.has_tags || certain.trim_start().is_empty() {
            certain = certain.trim_end();
        }
        certain.len().max(raw.last_file_offset())
    }

    fn reread(&mut self, raw: &DraftContent) -> DraftEdit {
        let tag = last_tag(raw.text());
        self.has_tags = tag.is_some();
        let mut end = self.certain_end(raw);
        self.done = Some(end);
        self.is_near_tag = false;
        if let Some(tag) = tag
            && raw.text()[tag.range.end..].trim().len() < TAG_CONTEXT_BYTES
        {
            self.is_near_tag = true;
            if tag.is_opening {
                let before_tag = raw.text()[..tag.range.start].trim_end();
                end = before_tag.len().max(raw.last_file_offset());
            }
        }

        let mut certain = raw.clone();
        certain.truncate(ContentPosition {
            text_bytes: end,
            ..raw.end()
        });
        self.is_in_reasoning = Reasoning::in_text(raw.text()).is_cut_short;
        DraftEdit::Set(certain.map_texts(|text| unmark(&answer_so_far(text))))
    }
}

/// The text without its reasoning, even if it ends inside that.
fn answer_so_far(text: &str) -> String {
    let reasoning = Reasoning::in_text(text);
    let answer = match reasoning.blocks.last() {
        Some(open_block) if reasoning.is_cut_short => text[..open_block.start].trim_end(),
        _ => text,
    };
    without_reasoning(answer).unwrap_or_default().into_owned()
}

/// The edit for a note, unless it is nothing but reasoning.
pub(super) fn note(text: &str) -> Option<DraftEdit> {
    let note = unmark(&answer_so_far(text));
    (!note.trim().is_empty()).then_some(DraftEdit::Note(note))
}
