//! Finds the code in a text, by CommonMark's rules.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use std::ops::Range;

/// A fenced code block.
pub(super) struct Fence {
    /// Where it is in the text, with its fence lines.
    pub range: Range<usize>,
    /// The word after the opening fence, in lower case.
    pub language: String,
    /// Its lines, without the indentation or `>` of a list or quote around it.
    pub content: String,
    /// Whether it has a closing fence. It has none if the text was cut short.
    pub is_closed: bool,
}

/// The code blocks and the inline code of a text.
#[derive(Default)]
pub(super) struct MarkdownCode {
    pub fences: Vec<Fence>,
    /// The spans between backticks within a line.
    pub inline: Vec<Range<usize>>,
}

impl MarkdownCode {
    pub(super) fn in_text(text: &str) -> Self {
        let mut code = Self::default();
        if !text.contains('`') && !text.contains("~~~") {
            return code;
        }
        // A line such as `<think>` would start an HTML block, which hides the fences that follow
        // it. The replacement keeps every position as it was.
        let without_html = text.replace('<', "(");
        let mut current_fence = None;
        for (event, range) in Parser::new(&without_html).into_offset_iter() {
            match (event, &mut current_fence) {
                (Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))), _) => {
                    let language = info
                        .split_whitespace()
                        .next()
                        .unwrap_or_default()
                        .to_lowercase();
                    let is_closed = is_closed(&text[range.clone()]);
                    current_fence = Some(Fence {
                        range,
                        language,
                        content: String::new(),
                        is_closed,
                    });
                }
                (Event::Text(_), Some(fence)) => fence.content.push_str(&text[range]),
                (Event::End(TagEnd::CodeBlock), _) => code.fences.extend(current_fence.take()),
                (Event::Code(_), _) => code.inline.push(range),
                _ => {}
            }
        }
        code
    }
}

/// Whether a block ends with a fence. The parser closes an open block at the end of the text, and
/// does not report that it did.
fn is_closed(block: &str) -> bool {
    let last_line = block
        .trim_end()
        .rsplit_once('\n')
        .map_or("", |(_, last)| last);
    last_line.ends_with("```") || last_line.ends_with("~~~")
}
