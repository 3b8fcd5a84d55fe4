//! A document: one thing that an agent said or made, with its chunks joined and its reasoning taken
//! out.

use super::copies::{join_chunks, repeats_the_end};
use super::reasoning;
use super::reasoning::without_reasoning;
use super::wording::{has_several_words, is_sentence};
use a2a_types::{Content, Part};
use serde_json::Value;

pub(super) const UNCLEAR_PIECES: &str = "the answer came in several messages or artifacts, and \
    nothing shows whether they are one text or several";

/// One thing that the agent said or made.
pub(super) struct AnswerDocument<'a> {
    pub parts: Vec<&'a Part>,
    /// Its text parts as one text without reasoning, or the reason that this cannot be made. The
    /// text is empty if there are no text parts.
    pub text: Result<String, String>,
    /// The positions of the artifacts or messages that it was made of.
    pub positions: Vec<usize>,
    /// It may be the rest of the document before it, and not a document of its own.
    pub may_continue_previous: bool,
    /// It starts with digits that may be the rest of a number in the document before it.
    pub may_continue_number: bool,
    /// Its artifact has the same name as that of the document before it, which ends in
    /// mid-sentence.
    pub shares_previous_name: bool,
    /// It had reasoning, which its parts no longer hold because it was read back from the ledger.
    pub has_lost_reasoning: bool,
    /// The name of its first artifact.
    pub name: Option<&'a str>,
}

impl<'a> AnswerDocument<'a> {
    /// `positions` and `name` are those of the artifacts or messages that the parts came in.
    pub(super) fn new(parts: Vec<&'a Part>, positions: Vec<usize>, name: Option<&'a str>) -> Self {
        let text = text_of(&parts).and_then(|text| {
            if !reasoning::has_tag(&text) {
                return Ok(text);
            }
            without_reasoning(&text)
                .map(Into::into)
                .ok_or_else(|| reasoning::UNCLOSED_REASONING.to_owned())
        });
        Self {
            parts,
            text,
            positions,
            may_continue_previous: false,
            may_continue_number: false,
            shares_previous_name: false,
            has_lost_reasoning: false,
            name,
        }
    }

    /// The document for a tool's result. A tool does not reason, so a tag such as `<think>` stays
    /// in its text.
    pub(super) fn verbatim(parts: &'a [Part]) -> Self {
        let parts: Vec<_> = parts.iter().collect();
        Self {
            text: text_of(&parts),
            parts,
            ..Self::new(Vec::new(), vec![0], None)
        }
    }

    pub(super) fn nonblank_text(&self) -> Option<&str> {
        self.text
            .as_deref()
            .ok()
            .filter(|text| !text.trim().is_empty())
    }

    pub(super) fn data(&self) -> impl Iterator<Item = &'a Value> {
        self.parts.iter().filter_map(|part| part.as_data())
    }

    /// Its text parts as they came, with any reasoning still in them.
    pub(super) fn raw_texts(&self) -> impl Iterator<Item = &'a str> {
        self.parts.iter().filter_map(|part| part.as_text())
    }

    pub(super) fn has_data(&self) -> bool {
        self.data().next().is_some()
    }

    /// Whether it has data or text, even text that cannot be read. A file does not count.
    pub(super) fn has_content(&self) -> bool {
        self.has_data() || self.nonblank_text().is_some() || self.text.is_err()
    }

    /// Whether it had text, and nothing is left once the reasoning is taken out.
    pub(super) fn is_only_reasoning(&self) -> bool {
        let had_text = || self.raw_texts().any(|text| !text.trim().is_empty());
        !self.has_content() && (self.has_lost_reasoning || had_text())
    }

    /// Whether this document is a final copy of the `streamed` one before it.
    pub(super) fn is_copy_of(&self, streamed: &Self) -> bool {
        let Some((text, original)) = self.nonblank_text().zip(streamed.nonblank_text()) else {
            return false;
        };
        let came_in_chunks = streamed.parts.len() > 1;
        let copies_the_end = came_in_chunks && is_sentence(text) && repeats_the_end(original, text);
        if text.trim() != original.trim() && !copies_the_end {
            return false;
        }
        // Two short artifacts, such as `PASS` and `PASS`, can be equal by chance.
        let has_telling_name = [self.name, streamed.name]
            .into_iter()
            .flatten()
            .any(|name| name.contains("stream") || name.contains("final"));
        let is_no_coincidence = came_in_chunks || has_several_words(text) || has_telling_name;
        is_no_coincidence && is_plain_text(&streamed.parts) && !self.may_continue_previous
    }

    /// Its parts, for `expect: parts`. If reasoning or a copy was taken out of the text, the first
    /// text part holds what is left, and the other text parts are dropped. Otherwise, chunks of
    /// plain text that follow one another are joined.
    pub(super) fn cleaned_parts(&self) -> Result<Vec<Part>, String> {
        let text = self.text.as_ref()?;
        let raw_texts: Vec<_> = self.raw_texts().collect();
        // The text of several files has line breaks between them.
        let is_unchanged = raw_texts.concat() == *text || raw_texts.join("\n") == *text;
        let mut text_to_add = Some(text).filter(|text| !text.is_empty());
        let mut cleaned = Vec::new();
        for &part in &self.parts {
            if is_unchanged || part.as_text().is_none() {
                push_or_join(&mut cleaned, part);
            } else if let Some(text) = text_to_add.take() {
                cleaned.push(Part {
                    content: Content::Text(text.clone()),
                    ..part.clone()
                });
            }
        }
        Ok(cleaned)
    }
}

/// Adds `part` to `parts`, or joins it to the last of them if both are plain text of one media
/// type. Their metadata is then merged, as it is for the chunks of an artifact.
fn push_or_join(parts: &mut Vec<Part>, part: &Part) {
    if let Some(last) = parts.last_mut()
        && is_plain_text(&[last, part])
        && last.media_type == part.media_type
        && let Content::Text(text) = &mut last.content
    {
        text.push_str(part.as_text().unwrap_or_default());
        last.metadata.extend(part.metadata.clone());
    } else {
        parts.push(part.clone());
    }
}

/// Whether all the parts are text, and none of them is a file.
pub(super) fn is_plain_text(parts: &[&Part]) -> bool {
    parts
        .iter()
        .all(|part| part.as_text().is_some() && part.filename.is_none())
}

/// The text parts as one text. They are joined as chunks, unless each is a different file.
fn text_of(parts: &[&Part]) -> Result<String, String> {
    let texts: Vec<_> = parts.iter().filter_map(|part| part.as_text()).collect();
    let mut filenames: Vec<_> = parts
        .iter()
        .filter(|part| part.as_text().is_some())
        .filter_map(|part| part.filename.as_ref())
        .collect();
    filenames.dedup();
    let each_is_a_file = filenames.len() > 1 && filenames.len() == texts.len();
    if each_is_a_file {
        Ok(texts.join("\n"))
    } else {
        join_chunks(&texts)
    }
}
