//! Groups pieces, which are artifacts or messages, into the documents that the agent wrote.
//!
//! Most pieces are a document each. But some agents send each token as a piece. So pieces of plain
//! text are collected into series, and each series is split wherever `boundaries` finds that one
//! text does not continue the one before.

use super::boundaries::{Boundary, boundaries};
use super::copies::{may_be_growing, repeats_the_end, superseded};
use super::documents::{AnswerDocument, UNCLEAR_PIECES, is_plain_text};
use super::wording::{ends_a_sentence, is_progress_note, may_share_a_number};
use crate::frameworks;
use crate::frameworks::is_internal_part;
use a2a_types::{Artifact, Message, Metadata, Part};
use std::collections::BTreeMap;
use std::ops::Range;

/// The most pieces that the unfinished end of a number can span. `1e+` has three characters.
const MAX_NUMBER_TAIL_PIECES: usize = 3;

/// One artifact or one message, without its reasoning parts and tool traffic.
#[derive(Clone)]
pub(super) struct Piece<'a> {
    parts: Vec<&'a Part>,
    /// Only pieces of the same series can be joined into one document. `None` for a piece that is a
    /// document by itself.
    pub series: Option<&'a str>,
    name: Option<&'a str>,
    /// Its framework marks it as a token that a complete piece will repeat.
    pub is_partial: bool,
    /// Its position among the artifacts or messages.
    pub position: usize,
}

impl<'a> Piece<'a> {
    fn new(
        position: usize,
        parts: impl IntoIterator<Item = &'a Part>,
        metadata: &Metadata,
    ) -> Self {
        let parts = parts
            .into_iter()
            .filter(|part| !is_internal_part(part))
            .collect();
        Self {
            parts,
            series: None,
            name: None,
            is_partial: frameworks::is_partial(metadata),
            position,
        }
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &'a str> {
        self.parts.iter().filter_map(|part| part.as_text())
    }
}

fn document_of<'a>(pieces: &[&Piece<'a>]) -> AnswerDocument<'a> {
    let parts = pieces
        .iter()
        .flat_map(|piece| &piece.parts)
        .copied()
        .collect();
    let positions = pieces.iter().map(|piece| piece.position).collect();
    AnswerDocument::new(
        parts,
        positions,
        pieces.first().and_then(|piece| piece.name),
    )
}

/// The documents in the artifacts that `is_wanted` picks.
pub(super) fn documents_in_artifacts<'a>(
    artifacts: &'a [Artifact],
    is_wanted: impl Fn(&Artifact) -> bool,
) -> Vec<AnswerDocument<'a>> {
    documents_in_pieces(artifact_pieces(artifacts, is_wanted))
}

/// The documents in these pieces, which are artifacts.
pub(super) fn documents_in_pieces(pieces: Vec<Piece<'_>>) -> Vec<AnswerDocument<'_>> {
    drop_streamed_originals(assemble(pieces, None))
}

/// A piece for each of the artifacts that `is_wanted` picks.
pub(super) fn artifact_pieces(
    artifacts: &[Artifact],
    is_wanted: impl Fn(&Artifact) -> bool,
) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut position = 0;
    // Some agents store each chunk as an artifact of its own, under one id.
    for chunks in artifacts.chunk_by(|one, next| one.artifact_id == next.artifact_id) {
        let first = &chunks[0];
        if is_wanted(first) && !frameworks::is_placeholder(first) {
            pieces.push(artifact_piece(position, chunks));
        }
        position += chunks.len();
    }
    pieces
}

/// One piece for the `chunks` of an artifact, of which there is at least one.
fn artifact_piece(position: usize, chunks: &[Artifact]) -> Piece<'_> {
    let first = &chunks[0];
    let parts = chunks.iter().flat_map(|chunk| &chunk.parts);
    let mut piece = Piece::new(position, parts, &first.metadata);
    piece.name = first.name.as_deref();
    // An artifact with several parts is not a token.
    if piece.parts.len() == 1 && is_plain_text(&piece.parts) {
        // Tokens may be named `chunk-1`, `chunk-2` and so on.
        let name = piece.name.unwrap_or_default();
        piece.series = Some(name.trim_end_matches(|c: char| c.is_ascii_digit()));
    }
    piece
}

/// Many agents stream their answer in one artifact, and then send a whole copy in another. This
/// keeps the copy, with the positions of both.
pub(super) fn drop_streamed_originals(
    documents: Vec<AnswerDocument<'_>>,
) -> Vec<AnswerDocument<'_>> {
    let mut kept: Vec<AnswerDocument<'_>> = Vec::with_capacity(documents.len());
    for mut document in documents {
        if let Some(streamed) = kept.pop_if(|previous| document.is_copy_of(previous)) {
            document.positions.extend(streamed.positions);
        }
        kept.push(document);
    }
    kept
}

/// The documents in a turn's `messages` and in the final message after them, whose parts are
/// `final_parts` and whose position is `messages.len()`.
pub(super) fn documents_in_messages<'a>(
    messages: &'a [Message],
    final_parts: &'a [Part],
) -> Vec<AnswerDocument<'a>> {
    assemble(message_pieces(messages, final_parts), Some(messages.len()))
}

/// A piece for each of the `messages` that calls no tool, and then one for the `final_parts`.
pub(super) fn message_pieces<'a>(
    messages: &'a [Message],
    final_parts: &'a [Part],
) -> Vec<Piece<'a>> {
    let mut pieces = Vec::new();
    for (position, message) in messages.iter().enumerate() {
        // The text beside a tool call only announces the call.
        let calls_a_tool = message
            .parts
            .iter()
            .any(|part| is_internal_part(part) && part.as_data().is_some());
        if !calls_a_tool {
            pieces.push(Piece::new(position, &message.parts, &message.metadata));
        }
    }
    let final_position = messages.len();
    pieces.push(Piece::new(final_position, final_parts, &Metadata::new()));
    for piece in &mut pieces {
        // Messages have no names, so they are all of one series.
        piece.series = is_plain_text(&piece.parts).then_some("");
    }
    pieces
}

/// Groups pieces into documents, in the order in which the documents end. For messages,
/// `final_status` is the position of the task's final status. For artifacts it is `None`.
pub(super) fn assemble(
    mut pieces: Vec<Piece<'_>>,
    final_status: Option<usize>,
) -> Vec<AnswerDocument<'_>> {
    pieces.retain(|piece| !piece.parts.is_empty());
    // A partial piece counts only if no complete text has come after it.
    let last_complete = pieces
        .iter()
        .rfind(|piece| !piece.is_partial && piece.texts().next().is_some())
        .map(|piece| piece.position);
    pieces.retain(|piece| {
        !piece.is_partial || last_complete.is_none_or(|last| piece.position > last)
    });

    let mut documents = Vec::new();
    let mut by_series: BTreeMap<&str, Vec<&Piece<'_>>> = BTreeMap::new();
    for piece in &pieces {
        let has_text = piece.texts().any(|text| !text.is_empty());
        match piece.series {
            Some(series) if has_text => by_series.entry(series).or_default().push(piece),
            _ => documents.push(document_of(&[piece])),
        }
    }
    for series in by_series.into_values() {
        documents.extend(split_series(&series, final_status));
    }
    documents.sort_by_key(|document| document.positions.last().copied());
    documents
}

/// Splits the pieces of one series into documents, wherever a text does not continue the one
/// before.
fn split_series<'a>(pieces: &[&Piece<'a>], final_status: Option<usize>) -> Vec<AnswerDocument<'a>> {
    if let [only] = pieces {
        return vec![document_of(&[only])];
    }
    let owned_texts: Vec<String> = pieces.iter().map(|piece| piece.texts().collect()).collect();
    let texts: Vec<&str> = owned_texts.iter().map(String::as_str).collect();
    let series = Series::new(pieces, &texts, final_status);
    let mut documents = Vec::new();
    let mut start = 0;
    for index in 0..series.pieces.len() {
        if !series.continues_after(index) {
            documents.push(series.document(start..index + 1));
            start = index + 1;
        }
    }
    documents
}

/// Pieces of plain text that may be the tokens of one or more documents.
struct Series<'s, 'a> {
    pieces: Vec<&'s Piece<'a>>,
    /// The text of each piece.
    texts: Vec<&'s str>,
    /// The boundary after each piece but the last.
    boundaries: Vec<Boundary>,
    /// As for [`assemble`].
    final_status: Option<usize>,
}

impl<'s, 'a> Series<'s, 'a> {
    /// Leaves out each piece whose text a later one repeats and extends.
    fn new(pieces: &[&'s Piece<'a>], texts: &[&'s str], final_status: Option<usize>) -> Self {
        let mut is_kept = vec![true; pieces.len()];
        for range in superseded(texts) {
            is_kept[range].fill(false);
        }
        let (pieces, texts): (Vec<_>, Vec<_>) = (0..pieces.len())
            .filter(|index| is_kept[*index])
            .map(|index| (pieces[index], texts[index]))
            .unzip();
        let ends_with_final_status = pieces.last().map(|last| last.position) == final_status;
        Self {
            boundaries: boundaries(&texts, ends_with_final_status),
            pieces,
            texts,
            final_status,
        }
    }

    /// Whether the piece after this one belongs to the same document.
    fn continues_after(&self, index: usize) -> bool {
        match self.boundaries.get(index) {
            Some(Boundary::Joined) => true,
            // The specification makes artifacts separate, unless the agent gives them one name.
            Some(Boundary::LineBreak) => {
                let are_messages = self.final_status.is_some();
                are_messages || self.have_same_name(index, index + 1)
            }
            _ => false,
        }
    }

    fn have_same_name(&self, one: usize, other: usize) -> bool {
        let name = self.pieces[one].name;
        name.is_some() && name == self.pieces[other].name
    }

    /// The document that these pieces make, marked with any sign that it continues the one before.
    fn document(&self, range: Range<usize>) -> AnswerDocument<'a> {
        let start = range.start;
        let texts = &self.texts[range.clone()];
        let mut document = document_of(&self.pieces[range]);
        if may_be_growing(texts) {
            document.text = Err(UNCLEAR_PIECES.into());
        }
        let Some(previous) = start.checked_sub(1) else {
            return document;
        };
        let follows_unfinished_sentence = !ends_a_sentence(self.texts[previous]);

        // A progress note in the middle of a text has cut that text in two.
        let is_interrupted =
            texts.len() > 1 && is_progress_note(texts[0]) && follows_unfinished_sentence;
        document.may_continue_previous =
            self.boundaries[previous] == Boundary::Unclear || is_interrupted;

        let text = texts.concat();
        let tail = self.texts[start.saturating_sub(MAX_NUMBER_TAIL_PIECES)..start].concat();
        let is_final_status = Some(self.pieces[start].position) == self.final_status;
        let is_repeated_status = is_final_status && repeats_the_end(&tail, &text);
        document.may_continue_number = may_share_a_number(&tail, &text) && !is_repeated_status;

        // After a finished sentence, a line break does no harm even if the two are one text.
        document.shares_previous_name =
            follows_unfinished_sentence && self.have_same_name(previous, start);
        document
    }
}
