//! Adds an agent's artifacts to the raw text of its draft.

use super::{DraftReader, text_of};
use crate::drafts::ContentPosition;
use crate::frameworks::is_placeholder;
use crate::machine::answer::boundaries::{Boundary, judge_by_wording};
use crate::machine::answer::source::is_named;
use a2a_types::{Artifact, Part};

/// An artifact with one of these names is not relayed, unless the step's `artifact` names it.
const REASONING_NAMES: [&str; 4] = ["reasoning", "thinking", "thought", "thoughts"];
/// How many of the latest artifacts are remembered. There may be one for each token.
const MAX_KNOWN_ARTIFACTS: usize = 32;

/// Where the latest artifacts are in the raw text.
#[derive(Default)]
pub(super) struct ArtifactPieces {
    /// Oldest first.
    known: Vec<ArtifactPiece>,
    /// The agent adds to several artifacts by turns. Only the last of `known` is relayed then,
    /// since a text can grow only at its end.
    is_interleaved: bool,
}

struct ArtifactPiece {
    id: String,
    /// The end of the text before it.
    previous_end: ContentPosition,
    /// This comes after `previous_end` by any line break between the two.
    start: ContentPosition,
}

impl DraftReader {
    /// Reads these `parts` of an artifact, which either extend it or replace it.
    pub(super) fn read_artifact(&mut self, artifact: &Artifact, parts: &[Part], is_appended: bool) {
        if !self.wants(artifact) {
            return;
        }
        let text = text_of(parts);
        let mut pieces = match self.artifacts.take() {
            Some(pieces) => pieces,
            None if text.is_empty() => return self.append(parts),
            None => return self.begin_artifacts(artifact, parts, text),
        };
        let id = &artifact.artifact_id;
        match pieces.known.iter().rposition(|piece| piece.id == *id) {
            Some(index) => {
                self.drop_pieces_after(index, &mut pieces);
                self.update_piece(pieces.known[index].start, parts, text, is_appended);
            }
            None if pieces.is_interleaved => {}
            None => {
                let previous_end = self.raw.end();
                let start = self.add_piece(parts, text);
                if start.text_bytes < previous_end.text_bytes {
                    // It has taken the position of the pieces that it repeats.
                    pieces.known.clear();
                }
                if pieces.known.len() == MAX_KNOWN_ARTIFACTS {
                    pieces.known.remove(0);
                }
                pieces.known.push(ArtifactPiece {
                    id: id.clone(),
                    previous_end,
                    start,
                });
            }
        }
        self.artifacts = Some(pieces);
    }

    /// A chunk need not repeat its artifact's name, so the verdict on the name is kept by id.
    fn wants(&mut self, artifact: &Artifact) -> bool {
        let id = &artifact.artifact_id;
        let is_known = |pieces: &ArtifactPieces| pieces.known.iter().any(|piece| piece.id == *id);
        if let Some(wanted) = &self.wanted_artifact {
            return is_named(artifact, wanted) || self.artifacts.as_ref().is_some_and(is_known);
        }
        let is_reasoning = |name: &&str| {
            let label = artifact.name.as_deref().unwrap_or(id);
            label.eq_ignore_ascii_case(name)
        };
        if REASONING_NAMES.iter().any(is_reasoning) {
            self.reasoning_artifact = Some(id.clone());
        }
        self.reasoning_artifact.as_ref() != Some(id) && !is_placeholder(artifact)
    }

    /// The first text in an artifact replaces whatever came in messages.
    fn begin_artifacts(&mut self, artifact: &Artifact, parts: &[Part], text: String) {
        let has_only_files = self.raw.text().is_empty();
        let start = if has_only_files {
            self.raw.end()
        } else {
            ContentPosition::default()
        };
        self.replace_from(start, parts);
        self.document_start = start;
        self.last_piece = Some(text);
        let first = ArtifactPiece {
            id: artifact.artifact_id.clone(),
            previous_end: start,
            start,
        };
        self.artifacts = Some(ArtifactPieces {
            known: vec![first],
            is_interleaved: false,
        });
    }

    fn drop_pieces_after(&mut self, index: usize, pieces: &mut ArtifactPieces) {
        let Some(next) = pieces.known.get(index + 1) else {
            return;
        };
        self.replace_from(next.previous_end, &[]);
        self.document_start = pieces.known[index].start;
        self.last_piece = None;
        pieces.known.truncate(index + 1);
        pieces.is_interleaved = true;
    }

    fn update_piece(
        &mut self,
        start: ContentPosition,
        parts: &[Part],
        text: String,
        is_appended: bool,
    ) {
        if !is_appended {
            self.replace_from(start, parts);
            self.last_piece = Some(text);
            return;
        }
        let came_in_chunks = self.last_piece.take().is_none();
        if !(came_in_chunks && self.is_document_copied_by(&text)) {
            self.append(parts);
        }
    }

    /// Adds an artifact that is new, and returns where it starts.
    fn add_piece(&mut self, parts: &[Part], text: String) -> ContentPosition {
        let previous = self.last_piece.replace(text.clone());
        if self.is_document_repeated_by(&text) || self.is_document_copied_by(&text) {
            self.replace_from(self.document_start, parts);
            return self.document_start;
        }
        // An artifact that came in chunks is not one token among others.
        let is_separate = previous.is_none_or(|previous| {
            previous.is_empty() || judge_by_wording(&previous, &text) == Boundary::Separate
        });
        if is_separate && !text.is_empty() && !self.visible.is_in_reasoning() {
            self.raw.push_text("\n");
            self.document_start = self.raw.end();
        }
        let start = self.raw.end();
        self.append(parts);
        start
    }
}
