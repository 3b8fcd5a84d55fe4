//! A document: one thing that an agent said or made, with its chunks joined and its reasoning taken out.

use super::copies::{join_chunks, repeats_the_end};
use super::reasoning;
use super::reasoning::without_reasoning;
use super::wording::{has_several_words, is_sentence};
use a2a_types::Part;

pub(super) const UNCLEAR_PIECES: &str = "the answer came in several messages or artifacts, and nothing shows whether they are one text or several";

/// One thing that the agent said or made.
pub(super) struct AnswerDocument<'a> {
    pub parts: Vec<&'a Part>,
    /// Its text parts as one text without reasoning, or why they make none. It is empty if there are no text parts.
    pub text: Result<String, String>,
    /// The positions of the artifacts or messages that it was made of.
    pub positions: Vec<usize>,
    /// It may be the rest of the document before it.
    pub may_continue_previous: bool,
    /// It starts with digits that may be the rest of a number in the document before it.
    pub may_continue_number: bool,
    /// Its artifact has the same name as that of the document before it, which ends in mid-sentence.
    pub shares_previous_name: bool,
    name: Option<&'a str>,
}

impl<'a> AnswerDocument<'a> {
    /// `positions` and `name` are those of the artifacts or messages that the parts came in.
    pub(super) fn new(parts: Vec<&'a Part>, positions: Vec<usize>, name: Option<&'a str>) -> Self {
        let text = text_of(&parts).and_then(|text| match reasoning::has_tag(&text) {
            true => without_reasoning(&text)
                .map(Into::into)
                .ok_or_else(|| reasoning::UNCLOSED_REASONING.to_owned()),
            false => Ok(text),
        });
        Self {
            parts,
            text,
            positions,
            may_continue_previous: false,
            may_continue_number: false,
            shares_previous_name: false,
            name,
        }
    }

    /// A tool's result, in which a tag of reasoning is only text.
    pub(super) fn verbatim(parts: &'a [Part]) -> Self {
        let parts: Vec<_> = parts.iter().collect();
        Self {
            text: text_of(&parts),
            parts,
            ..Self::new(Vec::new(), vec![0], None)
        }
    }

    /// Its text, if it has one that is not blank.
    pub(super) fn nonblank_text(&self) -> Option<&str> {
        self.text
            .as_deref()
            .ok()
            .filter(|text| !text.trim().is_empty())
    }

    pub(super) fn has_data(&self) -> bool {
        self.parts.iter().any(|part| part.as_data().is_some())
    }

    /// Whether it has data or text. A file does not count.
    pub(super) fn has_content(&self) -> bool {
        self.has_data() || self.nonblank_text().is_some() || self.text.is_err()
    }

    pub(super) fn is_only_reasoning(&self) -> bool {
        !self.has_content()
            && self
                .parts
                .iter()
                .filter_map(|part| part.as_text())
                .any(|text| !text.trim().is_empty())
    }

    /// Whether it repeats a text that was streamed. Two short artifacts, such as `PASS` and `PASS`, are alike by chance.
    pub(super) fn is_copy_of(&self, streamed: &Self) -> bool {
        let Some((words, original)) = self.nonblank_text().zip(streamed.nonblank_text()) else {
            return false;
        };
        let copies_the_end =
            streamed.parts.len() > 1 && is_sentence(words) && repeats_the_end(original, words);
        if words.trim() != original.trim() && !copies_the_end {
            return false;
        }
        let is_plain_text = streamed
            .parts
            .iter()
            .all(|part| part.as_text().is_some() && part.filename.is_none());
        let mut names = [self.name, streamed.name].into_iter().flatten();
        let is_named_so = names.any(|name| name.contains("stream") || name.contains("final"));
        is_plain_text
            && !self.may_continue_previous
            && (streamed.parts.len() > 1 || has_several_words(words) || is_named_so)
    }

    /// Its parts as they came, unless its text is no longer just their texts in a row. Then one part holds the text.
    pub(super) fn cleaned_parts(&self) -> Result<Vec<Part>, String> {
        let text = self.text.as_ref()?;
        let is_unchanged = self
            .parts
            .iter()
            .filter_map(|part| part.as_text())
            .collect::<String>()
            == *text;
        let mut unplaced = Some(text).filter(|text| !text.is_empty());
        let cleaned = self.parts.iter().filter_map(|&part| match part.as_text() {
            Some(_) if !is_unchanged => Some(Part {
                content: a2a_types::Content::Text(unplaced.take()?.clone()),
                ..part.clone()
            }),
            _ => Some(part.clone()),
        });
        Ok(cleaned.collect())
    }
}

/// The text parts as one text. They are chunks, unless each is a different file.
fn text_of(parts: &[&Part]) -> Result<String, String> {
    let texts: Vec<_> = parts.iter().filter_map(|part| part.as_text()).collect();
    let mut files: Vec<_> = parts
        .iter()
        .filter(|part| part.as_text().is_some())
        .filter_map(|part| part.filename.as_ref())
        .collect();
    files.dedup();
    if files.len() > 1 && files.len() == texts.len() {
        Ok(texts.join("\n"))
    } else {
        join_chunks(&texts)
    }
}
