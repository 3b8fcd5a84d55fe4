//! Puts artifacts and messages together into the documents that the agent wrote.

use super::reasoning::{self, without_reasoning};
use super::seams::{Seam, join_chunks, may_be_growing, repeats_the_end, seams, superseded};
use super::wording::{ends_a_sentence, has_several_words, is_progress_note, may_share_a_number};
use crate::frameworks::{self, is_aside};
use a2a_types::{Artifact, Message, Metadata, Part};
use std::collections::BTreeMap;

pub(super) const UNCLEAR_PIECES: &str =
    "the answer came in several messages or artifacts, and nothing shows whether they are one text or several";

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
    fn new(position: usize, parts: impl IntoIterator<Item = &'a Part>, metadata: &Metadata) -> Self {
        let parts = parts.into_iter().filter(|part| !is_aside(part)).collect();
        Self { parts, series: None, name: None, is_partial: frameworks::is_partial(metadata), position }
    }

    fn texts(&self) -> impl Iterator<Item = &'a str> {
        self.parts.iter().filter_map(|part| part.as_text())
    }

    fn is_only_text(&self) -> bool {
        self.parts.iter().all(|part| part.as_text().is_some() && part.filename.is_none())
    }
}

/// One thing that the agent said or made.
pub(super) struct Document<'a> {
    pub parts: Vec<&'a Part>,
    /// Its text parts as one text without reasoning, or why they make none. It is empty if there are no text parts.
    pub text: Result<String, String>,
    /// The positions of the artifacts or messages that it was made of.
    pub positions: Vec<usize>,
    /// It may be the rest of the document before it.
    pub may_be_a_piece: bool,
    /// It starts with digits that may be the rest of a number in the document before it.
    pub may_split_a_number: bool,
    /// Its artifact has the same name as that of the document before it, which ends in mid-sentence.
    pub shares_a_name: bool,
    name: Option<&'a str>,
}

impl<'a> Document<'a> {
    fn of(pieces: &[&Piece<'a>], keeps_reasoning: bool) -> Self {
        let chunks: Vec<_> = pieces.iter().flat_map(|piece| piece.texts()).collect();
        let text = join_chunks(&chunks).and_then(|text| match keeps_reasoning || !reasoning::has_tag(&text) {
            true => Ok(text),
            false => without_reasoning(&text).map(Into::into).ok_or_else(|| reasoning::CUT_SHORT.to_owned()),
        });
        Self {
            parts: pieces.iter().flat_map(|piece| &piece.parts).copied().collect(),
            text,
            positions: pieces.iter().map(|piece| piece.position).collect(),
            may_be_a_piece: false,
            may_split_a_number: false,
            shares_a_name: false,
            name: pieces.first().and_then(|piece| piece.name),
        }
    }

    /// A tool's result, in which a tag of reasoning is only text.
    pub(super) fn verbatim(parts: &'a [Part]) -> Self {
        let piece = Piece { parts: parts.iter().collect(), ..Piece::new(0, [], &Metadata::new()) };
        Self::of(&[&piece], true)
    }

    /// Its text, if it has one that is not blank.
    pub(super) fn words(&self) -> Option<&str> {
        self.text.as_deref().ok().filter(|text| !text.trim().is_empty())
    }

    pub(super) fn has_data(&self) -> bool {
        self.parts.iter().any(|part| part.as_data().is_some())
    }

    /// Whether it has data or text. A file does not count.
    pub(super) fn says_something(&self) -> bool {
        self.has_data() || self.words().is_some() || self.text.is_err()
    }

    pub(super) fn is_only_reasoning(&self) -> bool {
        !self.says_something()
            && self.parts.iter().filter_map(|part| part.as_text()).any(|text| !text.trim().is_empty())
    }

    /// Whether it repeats a text that was streamed. Two short artifacts, such as `PASS` and `PASS`, are alike by chance.
    fn is_copy_of(&self, streamed: &Self) -> bool {
        let Some(words) = self.words().filter(|words| Some(words.trim()) == streamed.words().map(str::trim)) else {
            return false;
        };
        let is_plain_text = streamed.parts.iter().all(|part| part.as_text().is_some() && part.filename.is_none());
        let mut names = [self.name, streamed.name].into_iter().flatten();
        let is_named_so = names.any(|name| name.contains("stream") || name.contains("final"));
        is_plain_text && !self.may_be_a_piece && (streamed.parts.len() > 1 || has_several_words(words) || is_named_so)
    }

    /// Its parts as they came, unless its text is no longer just their texts in a row. Then one part holds the text.
    pub(super) fn cleaned_parts(&self) -> Result<Vec<Part>, String> {
        let text = self.text.as_ref()?;
        let is_unchanged = self.parts.iter().filter_map(|part| part.as_text()).collect::<String>() == *text;
        let mut unplaced = Some(text).filter(|text| !text.is_empty());
        let cleaned = self.parts.iter().filter_map(|&part| match part.as_text() {
            Some(_) if !is_unchanged => {
                Some(Part { content: a2a_types::Content::Text(unplaced.take()?.clone()), ..part.clone() })
            }
            _ => Some(part.clone()),
        });
        Ok(cleaned.collect())
    }
}

/// The documents in the artifacts that `is_wanted` picks.
pub(super) fn in_artifacts<'a>(artifacts: &'a [Artifact], is_wanted: impl Fn(&Artifact) -> bool) -> Vec<Document<'a>> {
    let mut pieces = Vec::new();
    let mut position = 0;
    // Some agents store each chunk as an artifact of its own, under one id.
    for chunks in artifacts.chunk_by(|one, next| one.artifact_id == next.artifact_id) {
        let first = &chunks[0];
        if is_wanted(first) && !frameworks::is_placeholder(first) {
            let mut piece = Piece::new(position, chunks.iter().flat_map(|chunk| &chunk.parts), &first.metadata);
            piece.name = first.name.as_deref();
            // An artifact that has chunks of its own is no token. Tokens may be named `chunk-1`, `chunk-2` and so on.
            let series = piece.name.unwrap_or_default().trim_end_matches(|last: char| last.is_ascii_digit());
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
pub(super) fn in_messages<'a>(messages: &'a [Message], last: &'a [Part]) -> Vec<Document<'a>> {
    // The words beside a tool call only announce it.
    let calls_a_tool = |message: &Message| message.parts.iter().any(|part| is_aside(part) && part.as_data().is_some());
    let earlier = messages
        .iter()
        .enumerate()
        .filter(|(_, message)| !calls_a_tool(message))
        .map(|(position, one)| Piece::new(position, &one.parts, &one.metadata));
    let mut pieces: Vec<_> = earlier.chain([Piece::new(messages.len(), last, &Metadata::new())]).collect();
    for piece in &mut pieces {
        piece.series = piece.is_only_text().then_some("");
    }
    assemble(pieces, Some(messages.len()))
}

/// `final_status` is the position of the piece that is the task's final status.
fn assemble(mut pieces: Vec<Piece<'_>>, final_status: Option<usize>) -> Vec<Document<'_>> {
    pieces.retain(|piece| !piece.parts.is_empty());
    let last_whole = pieces.iter().rfind(|piece| !piece.is_partial && piece.texts().next().is_some());
    let last_whole = last_whole.map(|piece| piece.position);
    pieces.retain(|piece| !piece.is_partial || Some(piece.position) > last_whole);

    let mut documents = Vec::new();
    let mut all_series: BTreeMap<&str, Vec<&Piece<'_>>> = BTreeMap::new();
    for piece in &pieces {
        match piece.series.filter(|_| piece.texts().any(|text| !text.is_empty())) {
            Some(series) => all_series.entry(series).or_default().push(piece),
            None => documents.push(Document::of(&[piece], false)),
        }
    }
    for series in all_series.into_values() {
        documents.extend(split_series(series, final_status));
    }
    documents.sort_by_key(|document| document.positions.last().copied());
    documents
}

/// Divides pieces of text into documents, at the seams where they do not go on from each other.
fn split_series<'a>(pieces: Vec<&Piece<'a>>, final_status: Option<usize>) -> Vec<Document<'a>> {
    if let [only] = pieces[..] {
        return vec![Document::of(&[only], false)];
    }
    let owned: Vec<String> = pieces.iter().map(|piece| piece.texts().collect()).collect();
    let texts: Vec<&str> = owned.iter().map(String::as_str).collect();
    let mut is_kept = vec![true; pieces.len()];
    superseded(&texts).into_iter().for_each(|range| is_kept[range].fill(false));
    let kept = pieces.into_iter().zip(texts).zip(is_kept).filter_map(|(piece, is_kept)| is_kept.then_some(piece));
    let (pieces, texts): (Vec<_>, Vec<_>) = kept.unzip();

    let seams = seams(&texts, pieces.last().map(|last| last.position) == final_status);
    let mut documents = Vec::new();
    let mut start = 0;
    for end in (1..=pieces.len()).filter(|end| !matches!(seams.get(end - 1), Some(Seam::Joined | Seam::LineBreak))) {
        let mut document = Document::of(&pieces[start..end], false);
        if may_be_growing(&texts[start..end]) {
            document.text = Err(UNCLEAR_PIECES.into());
        }
        if let Some(previous) = start.checked_sub(1) {
            let before = texts[previous];
            let text = texts[start..end].concat();
            // A note in the middle of a text has cut that text in two.
            let is_interrupted = end - start > 1 && is_progress_note(texts[start]) && !ends_a_sentence(before);
            document.may_be_a_piece = seams[previous] == Seam::Unclear || is_interrupted;
            // The longest unfinished end of a number, as in `1e+`, has three characters.
            let tail = texts[start.saturating_sub(3)..start].concat();
            let is_repeated_status = Some(pieces[start].position) == final_status && repeats_the_end(&tail, &text);
            document.may_split_a_number = may_share_a_number(&tail, &text) && !is_repeated_status;
            // A line break does no harm between sentences, even if they are pieces.
            let name = pieces[start].name.filter(|_| !ends_a_sentence(before));
            document.shares_a_name = name.is_some() && name == pieces[previous].name;
        }
        documents.push(document);
        start = end;
    }
    documents
}
