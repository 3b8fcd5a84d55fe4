//! Takes a model's reasoning out of a text.
//!
//! Reasoning stands between `<think>` and `</think>`. The opening tag is missing if the model's
//! prompt ended with it, and the closing tag is missing if the model was cut short. A tag in a
//! string, in code or in mid-sentence is only text.

use super::markdown::MarkdownCode;
use super::spans::{Ranges, quotes};
use std::borrow::Cow;
use std::ops::Range;

/// In Markdown, a line with this much indentation is code.
const CODE_INDENT: usize = 4;
const OPENERS: [&str; 4] = ["<think>", "<thinking>", "<thought>", "[THINK]"];
const CLOSERS: [&str; 4] = ["</think>", "</thinking>", "</thought>", "[/THINK]"];
const MAX_TAG_BYTES: usize = "</thinking>".len();

pub(super) const UNCLOSED_REASONING: &str =
    "the answer ends inside its reasoning, which has no closing tag";
pub(super) const ONLY_REASONING: &str = "the answer holds reasoning, and nothing else";

/// Where the reasoning of a text is.
#[derive(Default)]
pub(super) struct Reasoning {
    /// In order, each with its tags.
    pub blocks: Vec<Range<usize>>,
    /// The last block has no closing tag.
    pub is_cut_short: bool,
}

/// The text without its reasoning. `None` if it ends inside its reasoning, and so never came to an
/// answer.
pub fn without_reasoning(text: &str) -> Option<Cow<'_, str>> {
    let Reasoning {
        blocks,
        is_cut_short,
    } = Reasoning::in_text(text);
    if is_cut_short {
        return None;
    }
    if blocks.is_empty() {
        return Some(text.into());
    }
    let starts = [0].into_iter().chain(blocks.iter().map(|block| block.end));
    let ends = blocks.iter().map(|block| block.start).chain([text.len()]);
    let between = starts
        .zip(ends)
        .map(|(start, end)| without_blank_edges(&text[start..end]))
        .filter(|kept| !kept.is_empty());
    Some(between.collect::<Vec<_>>().join("\n").into())
}

/// Trims the text, but keeps the indentation of its first line if a line break comes before that.
fn without_blank_edges(text: &str) -> &str {
    let leading_space = &text[..text.len() - text.trim_start().len()];
    let start = leading_space
        .rfind('\n')
        .map_or(leading_space.len(), |newline| newline + 1);
    text[start..].trim_end()
}

/// Whether the text has a reasoning tag anywhere, even one that it only mentions.
pub(super) fn has_tag(text: &str) -> bool {
    tags(text).next().is_some()
}

pub(super) fn last_tag(text: &str) -> Option<ReasoningTag> {
    tags(text).last()
}

/// The text without an end such as `</thi`, which may be the beginning of a tag.
pub(super) fn without_partial_tag(text: &str) -> &str {
    let earliest = text.ceil_char_boundary(text.len().saturating_sub(MAX_TAG_BYTES));
    let Some(found) = text[earliest..].rfind(['<', '[']) else {
        return text;
    };
    let (before, end) = text.split_at(earliest + found);
    let may_become = |tag: &&str| tag.len() > end.len() && tag.starts_with(end);
    if OPENERS.iter().chain(&CLOSERS).any(may_become) {
        before
    } else {
        text
    }
}

pub(super) struct ReasoningTag {
    pub range: Range<usize>,
    pub is_opening: bool,
}

fn tags(text: &str) -> impl Iterator<Item = ReasoningTag> {
    text.match_indices(['<', '[']).filter_map(|(start, _)| {
        let tag = OPENERS
            .iter()
            .chain(&CLOSERS)
            .find(|tag| text[start..].starts_with(**tag))?;
        Some(ReasoningTag {
            range: start..start + tag.len(),
            is_opening: OPENERS.contains(tag),
        })
    })
}

impl Reasoning {
    pub(super) fn in_text(text: &str) -> Self {
        let mut reasoning = Self::default();
        let tags: Vec<_> = tags(text).collect();
        if tags.is_empty() {
            return reasoning;
        }
        let context = TagContext::of(text);
        let last_closer_start = tags
            .iter()
            .rfind(|tag| context.may_close(tag))
            .map_or(0, |tag| tag.range.start);
        // Where the line ends that last mentioned an opening tag. A closing tag on that line is
        // only a mention too, as in "They write <think>like this</think> and go on".
        let mut mention_end = 0;
        let mut rest = &tags[..];
        while let [tag, later_tags @ ..] = rest {
            rest = later_tags;
            let start = tag.range.start;
            let follows_mention = start < mention_end;
            let has_later_closer = start < last_closer_start;
            if !tag.is_opening {
                // A closing tag with no opening one makes everything before it reasoning.
                if !follows_mention && context.closes_block(tag) {
                    reasoning.blocks.clear();
                    reasoning.blocks.push(0..tag.range.end);
                }
            } else if context.opens_block(tag, has_later_closer) {
                let Some(closer) = context.find_closer(later_tags) else {
                    reasoning.blocks.push(start..text.len());
                    reasoning.is_cut_short = true;
                    break;
                };
                reasoning.blocks.push(start..later_tags[closer].range.end);
                rest = &later_tags[closer + 1..];
            } else if !context.is_quoted_or_code(tag) && !follows_mention {
                mention_end = tag.range.end + context.after(tag).find('\n').unwrap_or(text.len());
            }
        }
        reasoning
    }
}

/// What surrounds the tags of a text. It tells a real tag from one that the text only mentions.
struct TagContext<'a> {
    text: &'a str,
    /// Text in double quotes. A tag there is never real.
    strings: Ranges,
    /// Code, and a string that the end of the text cuts short. A stray backtick or quote in
    /// reasoning can look like these, so a tag here may still close a block if no other tag can.
    code: Ranges,
}

impl<'a> TagContext<'a> {
    fn of(text: &'a str) -> Self {
        let (closed, open): (Vec<_>, Vec<_>) = quotes(text).partition(|quote| quote.is_closed);
        let cut_short = open
            .into_iter()
            .map(|quote| quote.range)
            .filter(|range| range.end >= text.trim_end().len());
        // A fence may come straight after a tag. The replacement keeps every position as it was.
        let MarkdownCode { fences, inline } = MarkdownCode::in_text(&text.replace(">```", "\n```"));
        let closed_fences = fences
            .into_iter()
            .filter(|fence| fence.is_closed)
            .map(|fence| fence.range);
        Self {
            text,
            strings: closed.into_iter().map(|quote| quote.range).collect(),
            code: closed_fences.chain(inline).chain(cut_short).collect(),
        }
    }

    /// The text before the tag, without the spaces at its end.
    fn before(&self, tag: &ReasoningTag) -> &'a str {
        self.text[..tag.range.start].trim_end_matches([' ', '\t', '\u{feff}'])
    }

    fn after(&self, tag: &ReasoningTag) -> &'a str {
        &self.text[tag.range.end..]
    }

    /// Whether the tag starts its line, or comes straight after a closing tag.
    fn starts_line(&self, tag: &ReasoningTag) -> bool {
        let before = self.before(tag);
        before.is_empty()
            || before.ends_with('\n')
            || CLOSERS.iter().any(|closer| before.ends_with(closer))
    }

    fn follows_sentence(&self, tag: &ReasoningTag) -> bool {
        self.before(tag).ends_with(['.', '!', '?', '。', '}', ']'])
    }

    /// Whether the tag ends its line, and more text follows.
    fn ends_line(&self, tag: &ReasoningTag) -> bool {
        let after = self.after(tag).trim_start_matches([' ', '\t', '\r']);
        after.starts_with('\n') && !after.trim_start().is_empty()
    }

    /// Whether the tag is in a string, or directly between a pair of marks such as backticks.
    fn is_quoted(&self, tag: &ReasoningTag) -> bool {
        let is_between = |open, close| {
            self.before(tag).ends_with(open)
                && self.after(tag).trim_start_matches(' ').starts_with(close)
        };
        let pairs = [
            ("`", "`"),
            ("'", "'"),
            ("“", "”"),
            ("(", ")"),
            ("*", "*"),
            ("|", "|"),
            ("<code>", "</code>"),
        ];
        let is_enclosed = pairs
            .into_iter()
            .any(|(open, close)| is_between(open, close));
        self.strings.surrounds(tag.range.start)
            || is_enclosed && !self.after(tag).starts_with("```")
    }

    fn is_quoted_or_code(&self, tag: &ReasoningTag) -> bool {
        let indentation = &self.text[self.before(tag).len()..tag.range.start];
        let is_indented = self.before(tag).ends_with('\n') && indentation.len() >= CODE_INDENT;
        let is_in_block_quote = self.before(tag).ends_with("\n>") || self.before(tag) == ">";
        self.is_quoted(tag)
            || self.code.surrounds(tag.range.start)
            || is_indented
            || is_in_block_quote
    }

    /// Whether an opening tag really starts reasoning. `has_closer` says whether a closing tag
    /// comes anywhere after it.
    fn opens_block(&self, tag: &ReasoningTag, has_closer: bool) -> bool {
        if self.is_quoted_or_code(tag) {
            return false;
        }
        let after = self.after(tag);
        // As in "<think> and </think> are tags", or "<think> is a tag".
        let is_described = [" is ", " tag", " block"]
            .iter()
            .any(|words| after.starts_with(words));
        if after.starts_with(" and </") || (is_described && !has_closer) {
            return false;
        }
        let starts_sentence =
            self.follows_sentence(tag) && (!after.starts_with(' ') || !has_closer);
        // As in "Assistant: <think>maybe", where the model was cut short.
        let follows_label = !has_closer
            && self.before(tag).ends_with(':')
            && after.starts_with(char::is_alphanumeric);
        self.starts_line(tag) || self.ends_line(tag) || starts_sentence || follows_label
    }

    /// Whether a closing tag clearly ends reasoning: it is not in quotes, in code or in
    /// mid-sentence.
    fn closes_block(&self, tag: &ReasoningTag) -> bool {
        // Chinese and Japanese have no spaces between their words, and their letters have no case.
        let is_caseless_letter =
            |c: char| c.is_alphabetic() && !c.is_lowercase() && !c.is_uppercase();
        let follows_word = self.text[..tag.range.start]
            .ends_with(|last: char| last == ' ' || is_caseless_letter(last));
        let after = self.after(tag).trim_start();
        let sentence_continues =
            !after.is_empty() && !after.starts_with(['{', '[']) && !after.starts_with("```");
        let is_in_sentence = follows_word
            && sentence_continues
            && !self.follows_sentence(tag)
            && !self.starts_line(tag);
        !self.is_quoted_or_code(tag) && !is_in_sentence
    }

    fn may_close(&self, tag: &ReasoningTag) -> bool {
        !tag.is_opening && !self.is_quoted(tag)
    }

    /// The index of the tag that closes a block, among the tags after its opening one.
    fn find_closer(&self, later_tags: &[ReasoningTag]) -> Option<usize> {
        let candidates =
            || (0..later_tags.len()).filter(|index| self.may_close(&later_tags[*index]));
        let clear_closer = candidates().find(|index| self.closes_block(&later_tags[*index]));
        // Reasoning may leave a fence open, or end in mid-sentence. If only one tag could close it,
        // then that tag does.
        let only_candidate = || candidates().next().filter(|_| candidates().count() == 1);
        clear_closer.or_else(only_candidate)
    }
}
