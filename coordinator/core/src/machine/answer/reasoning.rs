//! Takes a model's reasoning out of a text.
//!
//! Reasoning stands between `<think>` and `</think>`. The opening tag is missing if the model's prompt ended with it,
//! and the closing tag is missing if the model was cut short. A tag in a string, in code or in mid-sentence is only text.

use super::markdown::MarkdownCode;
use super::spans::{Ranges, quotes};
use std::borrow::Cow;
use std::ops::Range;

const OPENERS: [&str; 4] = ["<think>", "<thinking>", "<thought>", "[THINK]"];
const CLOSERS: [&str; 4] = ["</think>", "</thinking>", "</thought>", "[/THINK]"];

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

/// The text without its reasoning. `None` if it ends inside its reasoning, and so never came to an answer.
pub fn without_reasoning(text: &str) -> Option<Cow<'_, str>> {
    let Reasoning {
        blocks,
        is_cut_short,
    } = Reasoning::in_text(text);
    if is_cut_short {
        return None;
    } else if blocks.is_empty() {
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

/// The first line keeps its indentation, if it is a line of its own.
fn without_blank_edges(text: &str) -> &str {
    let blank = &text[..text.len() - text.trim_start().len()];
    text[blank.rfind('\n').map_or(blank.len(), |at| at + 1)..].trim_end()
}

/// Whether the text has a tag of reasoning anywhere, even one that is only text.
pub(super) fn has_tag(text: &str) -> bool {
    tags(text).next().is_some()
}

struct Tag {
    range: Range<usize>,
    opens: bool,
}

fn tags(text: &str) -> impl Iterator<Item = Tag> {
    text.match_indices(['<', '[']).filter_map(|(start, _)| {
        let tag = OPENERS
            .iter()
            .chain(&CLOSERS)
            .find(|tag| text[start..].starts_with(**tag))?;
        Some(Tag {
            range: start..start + tag.len(),
            opens: OPENERS.contains(tag),
        })
    })
}

impl Reasoning {
    pub(super) fn in_text(text: &str) -> Self {
        let mut found = Self::default();
        let tags: Vec<_> = tags(text).collect();
        if tags.is_empty() {
            return found;
        }
        let context = TagContext::of(text);
        let last_closer = tags
            .iter()
            .rfind(|tag| !tag.opens && !context.is_quoted(tag))
            .map_or(0, |tag| tag.range.start);
        let mut rest = &tags[..];
        // A closing tag on the same line as a mention of an opening one is a mention too.
        let mut mentioned_until = 0;
        while let [tag, later @ ..] = rest {
            rest = later;
            if tag.opens && context.opens_block(tag, tag.range.start < last_closer) {
                let Some(position) = context.closer_among(later) else {
                    found.blocks.push(tag.range.start..text.len());
                    found.is_cut_short = true;
                    break;
                };
                found
                    .blocks
                    .push(tag.range.start..later[position].range.end);
                rest = &later[position + 1..];
            } else if tag.opens {
                if !context.is_quoted_or_code(tag) && tag.range.start >= mentioned_until {
                    mentioned_until =
                        tag.range.end + context.after(tag).find('\n').unwrap_or(text.len());
                }
            } else if tag.range.start >= mentioned_until && context.closes_block(tag) {
                found.blocks.clear();
                found.blocks.push(0..tag.range.end);
            }
        }
        found
    }
}

/// What surrounds the tags of a text.
struct TagContext<'a> {
    text: &'a str,
    strings: Ranges,
    /// Code, and a string that the end of the text cuts short. A stray backtick or quote in reasoning can look like these.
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
        Self {
            text,
            strings: closed.into_iter().map(|quote| quote.range).collect(),
            code: fences
                .into_iter()
                .filter(|fence| fence.is_closed)
                .map(|fence| fence.range)
                .chain(inline)
                .chain(cut_short)
                .collect(),
        }
    }

    /// The text before the tag, without the spaces at its end.
    fn before(&self, tag: &Tag) -> &'a str {
        self.text[..tag.range.start].trim_end_matches([' ', '\t', '\u{feff}'])
    }

    fn after(&self, tag: &Tag) -> &'a str {
        &self.text[tag.range.end..]
    }

    fn starts_line(&self, tag: &Tag) -> bool {
        let before = self.before(tag);
        before.is_empty()
            || before.ends_with('\n')
            || CLOSERS.iter().any(|closer| before.ends_with(closer))
    }

    fn follows_sentence(&self, tag: &Tag) -> bool {
        self.before(tag).ends_with(['.', '!', '?', '。', '}', ']'])
    }

    /// Whether the tag ends its line, and more text follows.
    fn ends_line(&self, tag: &Tag) -> bool {
        let after = self.after(tag).trim_start_matches([' ', '\t', '\r']);
        after.starts_with('\n') && !after.trim_start().is_empty()
    }

    fn is_quoted(&self, tag: &Tag) -> bool {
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

    fn is_quoted_or_code(&self, tag: &Tag) -> bool {
        let lead = &self.text[self.before(tag).len()..tag.range.start];
        let is_indented = self.before(tag).ends_with('\n') && lead.len() >= 4;
        let is_in_block_quote = self.before(tag).ends_with("\n>") || self.before(tag) == ">";
        self.is_quoted(tag)
            || self.code.surrounds(tag.range.start)
            || is_indented
            || is_in_block_quote
    }

    fn opens_block(&self, tag: &Tag, has_closer: bool) -> bool {
        let after = self.after(tag);
        let is_subject = after.starts_with(" and </")
            || !has_closer
                && [" is ", " tag", " block"]
                    .iter()
                    .any(|words| after.starts_with(words));
        let touches_words = after.starts_with(char::is_alphanumeric);
        let starts_sentence =
            self.follows_sentence(tag) && (!after.starts_with(' ') || !has_closer);
        let is_placed_so = self.starts_line(tag) || self.ends_line(tag) || starts_sentence;
        !self.is_quoted_or_code(tag)
            && !is_subject
            && (is_placed_so || touches_words && !has_closer && self.before(tag).ends_with(':'))
    }

    fn closes_block(&self, tag: &Tag) -> bool {
        let before = &self.text[..tag.range.start];
        // Chinese and Japanese have no spaces between their words.
        let follows_word = before.ends_with(|last: char| {
            last == ' ' || last.is_alphabetic() && !last.is_lowercase() && !last.is_uppercase()
        });
        let after = self.after(tag).trim_start();
        let sentence_goes_on =
            !after.is_empty() && !after.starts_with(['{', '[']) && !after.starts_with("```");
        let is_in_sentence = follows_word
            && sentence_goes_on
            && !self.follows_sentence(tag)
            && !self.starts_line(tag);
        !self.is_quoted_or_code(tag) && !is_in_sentence
    }

    /// Which of the tags that follow an opening one closes its block.
    fn closer_among(&self, later: &[Tag]) -> Option<usize> {
        let closers = || {
            later
                .iter()
                .enumerate()
                .filter(|(_, tag)| !tag.opens && !self.is_quoted(tag))
        };
        let clear = closers().find(|(_, tag)| self.closes_block(tag));
        // Reasoning may leave a fence open, or end in mid-sentence. Then the one tag that could close it does.
        let only = || closers().next().filter(|_| closers().count() == 1);
        clear.or_else(only).map(|(position, _)| position)
    }
}
