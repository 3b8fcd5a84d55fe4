//! Holds a run of tokens compactly, until something needs them as parts.
//!
//! A part takes about 200 bytes besides its text, and an agent may send a part for each token. The
//! parts cannot simply be joined, since where they were cut helps to read an answer.

use a2a_types::{Artifact, Part, StreamResponse};

/// Plain text parts that are still to be appended to a task's last artifact.
#[derive(Default)]
pub(super) struct PackedChunks {
    text: String,
    /// Where each part ends in `text`.
    ends: Vec<usize>,
}

impl PackedChunks {
    /// Takes in an event that does nothing but add plain text to `last`. Returns false for any
    /// other event.
    pub(super) fn try_push(&mut self, event: &StreamResponse, last: Option<&Artifact>) -> bool {
        let (StreamResponse::ArtifactUpdate(update), Some(last)) = (event, last) else {
            return false;
        };
        let chunk = &update.artifact;
        let only_adds_parts = update.append
            && chunk.artifact_id == last.artifact_id
            && chunk.metadata.is_empty()
            && (chunk.name.is_none() || last.name.is_some());
        let [part] = &chunk.parts[..] else {
            return false;
        };
        let is_bare =
            part.metadata.is_empty() && part.filename.is_none() && part.media_type.is_none();
        let Some(text) = part.as_text().filter(|_| only_adds_parts && is_bare) else {
            return false;
        };
        self.text.push_str(text);
        self.ends.push(self.text.len());
        true
    }

    /// Appends the parts to `last`, just as they came.
    pub(super) fn unpack_into(&mut self, last: Option<&mut Artifact>) {
        let Self { text, ends } = std::mem::take(self);
        let Some(last) = last else {
            return;
        };
        let mut start = 0;
        for end in ends {
            last.parts.push(Part::text(&text[start..end]));
            start = end;
        }
    }
}
