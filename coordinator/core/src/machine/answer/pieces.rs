//! Puts artifacts and messages together into the documents that the agent wrote.

use super::boundaries::{Boundary, boundaries};
use super::copies::{may_be_growing, repeats_the_end, superseded};
use super::documents::{AnswerDocument, UNCLEAR_PIECES};
use super::wording::{ends_a_sentence, is_progress_note, may_share_a_number};
use crate::frameworks;
use crate::frameworks::is_aside;
use a2a_types::{Artifact, Message, Metadata, Part};
use std::collections::BTreeMap;

/// One artifact or one message, without its reasoning parts and tool traffic.
struct Piece<'a> {
    parts: Vec<&'a Part>,
    /// Pieces can belong to one document only if they are of one series. `None` for a piece that is whole.
    series: Option<&'a str>,
    name: Option<&'a str>,
    is_partial: bool,
    /// Its position among the artifacts or messages.
    position: usize,
}

impl<'a> Piece<'a> {
    fn new(
        position: usize,
        parts: impl IntoIterator<Item = &'a Part>,
        metadata: &Metadata,
    ) -> Self {
        let parts = parts.into_iter().filter(|part| !is_aside(part)).collect();
        Self {
            parts,
            series: None,
            name: None,
            is_partial: frameworks::is_partial(metadata),
            position,
        }
    }

    fn texts(&self) -> impl Iterator<Item = &'a str> {
        self.parts.iter().filter_map(|part| part.as_text())
    }

    fn is_only_text(&self) -> bool {
        self.parts
            .iter()
            .all(|part| part.as_text().is_some() && part.filename.is_none())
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
    let mut pieces = Vec::new();
    let mut position = 0;
    // Some agents store each chunk as an artifact of its own, under one id.
    for chunks in artifacts.chunk_by(|one, next| one.artifact_id == next.artifact_id) {
        let first = &chunks[0];
        if is_wanted(first) && !frameworks::is_placeholder(first) {
            let mut piece = Piece::new(
                position,
                chunks.iter().flat_map(|chunk| &chunk.parts),
                &first.metadata,
            );
            piece.name = first.name.as_deref();
            // An artifact that has chunks of its own is no token. Tokens may be named `chunk-1`, `chunk-2` and so on.
            let series = piece
                .name
                .unwrap_or_default()
                .trim_end_matches(|last: char| last.is_ascii_digit());
            piece.series = (piece.parts.len() == 1 && piece.is_only_text()).then_some(series);
            pieces.push(piece);
        }
        position += chunks.len();
    }
    let mut documents = assemble(pieces, None);
    // Many agents stream their answer in one artifact, and then send a whole copy in another.
    documents.dedup_by(|copy, streamed| {
        let is_copy = copy.is_copy_of(streamed);
        if is_copy {
            copy.positions.append(&mut streamed.positions);
            std::mem::swap(copy, streamed);
        }
        is_copy
    });
    documents
}

/// The documents in a turn's messages, and in the `last` parts that follow them. Those have the position `messages.len()`.
pub(super) fn documents_in_messages<'a>(
    messages: &'a [Message],
    last: &'a [Part],
) -> Vec<AnswerDocument<'a>> {
    // The words beside a tool call only announce it.
    let calls_a_tool = |message: &Message| {
        message
            .parts
            .iter()
            .any(|part| is_aside(part) && part.as_data().is_some())
    };
    let earlier = messages
        .iter()
        .enumerate()
        .filter(|(_, message)| !calls_a_tool(message))
        .map(|(position, one)| Piece::new(position, &one.parts, &one.metadata));
    let mut pieces: Vec<_> = earlier
        .chain([Piece::new(messages.len(), last, &Metadata::new())])
        .collect();
    for piece in &mut pieces {
        piece.series = piece.is_only_text().then_some("");
    }
    assemble(pieces, Some(messages.len()))
}

/// `final_status` is the position of the piece that is the task's final status.
fn assemble(mut pieces: Vec<Piece<'_>>, final_status: Option<usize>) -> Vec<AnswerDocument<'_>> {
    pieces.retain(|piece| !piece.parts.is_empty());
    let last_whole = pieces
        .iter()
        .rfind(|piece| !piece.is_partial && piece.texts().next().is_some());
    let last_whole = last_whole.map(|piece| piece.position);
    pieces.retain(|piece| !piece.is_partial || Some(piece.position) > last_whole);

    let mut documents = Vec::new();
    let mut all_series: BTreeMap<&str, Vec<&Piece<'_>>> = BTreeMap::new();
    for piece in &pieces {
        match piece
            .series
            .filter(|_| piece.texts().any(|text| !text.is_empty()))
        {
            Some(series) => all_series.entry(series).or_default().push(piece),
            None => documents.push(document_of(&[piece])),
        }
    }
    for series in all_series.into_values() {
        documents.extend(split_series(series, final_status));
    }
    documents.sort_by_key(|document| document.positions.last().copied());
    documents
}

/// Divides pieces of text into documents, at the seams where they do not go on from each other.
fn split_series<'a>(
    pieces: Vec<&Piece<'a>>,
    final_status: Option<usize>,
) -> Vec<AnswerDocument<'a>> {
    if let [only] = pieces[..] {
        return vec![document_of(&[only])];
    }
    let owned: Vec<String> = pieces.iter().map(|piece| piece.texts().collect()).collect();
    let texts: Vec<&str> = owned.iter().map(String::as_str).collect();
    let mut is_kept = vec![true; pieces.len()];
    superseded(&texts)
        .into_iter()
        .for_each(|range| is_kept[range].fill(false));
    let kept = pieces
        .into_iter()
        .zip(texts)
        .zip(is_kept)
        .filter_map(|(piece, is_kept)| is_kept.then_some(piece));
    let (pieces, texts): (Vec<_>, Vec<_>) = kept.unzip();

    let boundaries = boundaries(
        &texts,
        pieces.last().map(|last| last.position) == final_status,
    );
    let mut documents = Vec::new();
    let mut start = 0;
    let goes_on = |boundary: usize| match boundaries.get(boundary) {
        Some(Boundary::Joined) => true,
        // Artifacts are separate by the specification, unless the agent gives them one name.
        Some(Boundary::LineBreak) => {
            final_status.is_some()
                || pieces[boundary]
                    .name
                    .is_some_and(|own| pieces[boundary + 1].name == Some(own))
        }
        _ => false,
    };
    for end in (1..=pieces.len()).filter(|end| !goes_on(end - 1)) {
        let mut document = document_of(&pieces[start..end]);
        if may_be_growing(&texts[start..end]) {
            document.text = Err(UNCLEAR_PIECES.into());
        }
        if let Some(previous) = start.checked_sub(1) {
            let before = texts[previous];
            let text = texts[start..end].concat();
            // A note in the middle of a text has cut that text in two.
            let is_interrupted =
                end - start > 1 && is_progress_note(texts[start]) && !ends_a_sentence(before);
            document.may_continue_previous =
                boundaries[previous] == Boundary::Unclear || is_interrupted;
            // The longest unfinished end of a number, as in `1e+`, has three characters.
            let tail = texts[start.saturating_sub(3)..start].concat();
            let is_repeated_status =
                Some(pieces[start].position) == final_status && repeats_the_end(&tail, &text);
            document.may_continue_number = may_share_a_number(&tail, &text) && !is_repeated_status;
            // A line break does no harm between sentences, even if they are pieces.
            let name = pieces[start].name.filter(|_| !ends_a_sentence(before));
            document.shares_previous_name = name.is_some() && name == pieces[previous].name;
        }
        documents.push(document);
        start = end;
    }
    documents
}
