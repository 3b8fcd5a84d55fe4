//! Decides whether texts that came one after another are pieces of one document, or separate
//! documents.
//!
//! A2A has a way to send chunks, but many agents send each token as a message or an artifact of its
//! own. Only the texts are judged, and not ids, timing or `lastChunk`. A poll sees nothing but the
//! texts, and must give the same result as a stream.

use super::JsonInText;
use super::copies::repeats_the_end;
use super::markdown::MarkdownCode;
use super::reasoning::Reasoning;
use super::spans::{Ranges, SpanKind, TextSpan, is_json, quotes, spans};
use super::wording::{
    ends_a_sentence, has_several_words, is_closing_phrase, is_ellipsis_note, is_progress_note,
    looks_complete, may_share_a_number, starts_in_mid_text, starts_like_a_document,
};

/// How one text meets the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Boundary {
    /// The two are pieces of one document.
    Joined,
    /// There is a line break between them, so they read the same as one document or as two.
    LineBreak,
    /// The second starts another document.
    Separate,
    /// Nothing shows which, as with `Por` and `to`.
    Unclear,
}

/// The boundary between each text and the next. `ends_with_final_status` says that the last text is
/// the task's final status.
pub(super) fn boundaries(texts: &[&str], ends_with_final_status: bool) -> Vec<Boundary> {
    if texts.len() < 2 {
        return Vec::new();
    }
    let enclosures = enclosures(texts);
    let judge = |(pair, enclosure): (&[&str], &Enclosure)| match enclosure {
        Enclosure::None => judge_by_wording(pair[0], pair[1]),
        Enclosure::Closed | Enclosure::Open => Boundary::Joined,
    };
    let mut boundaries: Vec<_> = texts.windows(2).zip(&enclosures).map(judge).collect();
    if ends_with_final_status {
        let last = boundaries.len() - 1;
        let continues = final_status_continues(texts, &boundaries, enclosures[last]);
        boundaries[last] = if continues {
            Boundary::Joined
        } else {
            Boundary::Separate
        };
    }
    let mut first_text = 0;
    for group in boundaries.split_mut(|boundary| *boundary == Boundary::Separate) {
        resolve_unclear(group, &texts[first_text..=first_text + group.len()]);
        first_text += group.len() + 1;
    }
    boundaries
}

/// Whether the last text, which is the final status, continues the messages before it. `enclosure`
/// is that of the last boundary.
fn final_status_continues(texts: &[&str], boundaries: &[Boundary], enclosure: Enclosure) -> bool {
    let ([messages @ .., status], [earlier @ .., last]) = (texts, boundaries) else {
        return false;
    };
    match enclosure {
        Enclosure::Closed => true,
        // An earlier message may quote unfinished JSON, so an open span proves little. But if the
        // status holds JSON, that would be a fragment of the span, and must not be taken alone.
        Enclosure::Open if !JsonInText::find(status).values.is_empty() => true,
        _ if *last == Boundary::Separate => false,
        _ => {
            let follows_tokens = earlier
                .iter()
                .rev()
                .take_while(|boundary| **boundary != Boundary::Separate)
                .any(|boundary| *boundary == Boundary::Joined);
            status_reads_as_continuation(&messages.concat(), status, follows_tokens)
        }
    }
}

/// The specification makes a final status complete, so it is joined only if it plainly continues
/// the text `before` it. `follows_tokens` says that the messages just before it were joined.
fn status_reads_as_continuation(before: &str, status: &str, follows_tokens: bool) -> bool {
    if status.starts_with(before) || repeats_the_end(before, status) {
        false
    } else if starts_in_mid_text(status) {
        follows_tokens || !status.starts_with('\n')
    } else if before.ends_with(' ') {
        follows_tokens || (!ends_a_sentence(before) && !looks_complete(status))
    } else {
        let splits_a_word = !is_closing_phrase(status)
            && before.ends_with(char::is_alphanumeric)
            && status.starts_with(char::is_lowercase);
        follows_tokens && (splits_a_word || may_share_a_number(before, status))
    }
}

/// Whether a boundary lies inside JSON, a quote, a code fence or reasoning, when the texts are read
/// as one.
#[derive(Clone, Copy)]
enum Enclosure {
    None,
    Closed,
    /// JSON or a quote that never ends.
    Open,
}

/// The enclosure of the boundary between each text and the next.
fn enclosures(texts: &[&str]) -> Vec<Enclosure> {
    let whole = texts.concat();
    let mut closed = Reasoning::in_text(&whole).blocks;
    let mut open = Vec::new();
    for fence in MarkdownCode::in_text(&whole).fences {
        closed.push(fence.range);
    }
    for TextSpan { range, kind } in spans(&whole) {
        match kind {
            SpanKind::Json => closed.push(range),
            SpanKind::CutShort => open.push(range),
            _ => {}
        }
    }
    for quote in quotes(&whole) {
        if quote.is_closed {
            closed.push(quote.range);
        } else {
            open.push(quote.range);
        }
    }
    // `tr` and `ue` are one value, but `1` and `2` may be two.
    let is_fragment = |text: &&str| !is_json(text) && !text.trim().is_empty();
    if is_json(&whole) && texts.iter().any(is_fragment) {
        closed.push(0..whole.len());
    }
    let closed = Ranges::from_iter(closed);
    let open = Ranges::from_iter(open);

    let mut enclosures = Vec::with_capacity(texts.len() - 1);
    let mut position = 0;
    for text in &texts[..texts.len() - 1] {
        position += text.len();
        enclosures.push(if closed.surrounds(position) {
            Enclosure::Closed
        } else if open.surrounds(position) {
            Enclosure::Open
        } else {
            Enclosure::None
        });
    }
    enclosures
}

/// Judges a boundary by how the first text ends and how the second starts.
pub(super) fn judge_by_wording(first: &str, second: &str) -> Boundary {
    let has_space_between =
        first.ends_with(char::is_whitespace) || second.starts_with(char::is_whitespace);
    let starts_anew =
        starts_like_a_document(second) || second.starts_with(|c: char| c.is_ascii_digit());
    let first_is_a_note = if first.ends_with('\n') || second.starts_with('\n') {
        is_progress_note(first) && starts_like_a_document(second.trim_start())
    } else if has_space_between {
        is_ellipsis_note(first) && starts_like_a_document(second)
    } else {
        is_ellipsis_note(first) || (is_progress_note(first) && starts_anew)
    };
    if first_is_a_note {
        return Boundary::Separate;
    }
    let has_line_break = first.ends_with('\n') || second.starts_with(['\r', '\n']);
    if has_line_break && !first.trim().is_empty() && !second.trim().is_empty() {
        return Boundary::LineBreak;
    }
    if has_space_between || starts_in_mid_text(second) {
        return Boundary::Joined;
    }
    let is_separate = starts_anew
        && !may_share_a_number(first, second)
        && (looks_complete(first) || is_progress_note(second));
    if is_separate {
        Boundary::Separate
    } else {
        Boundary::Unclear
    }
}

/// Decides what it can of the unclear boundaries in a `group`, which has no separate ones. `texts`
/// are those on both sides of the group's boundaries.
fn resolve_unclear(group: &mut [Boundary], texts: &[&str]) {
    if group.contains(&Boundary::Joined) {
        // The agent is sending tokens, and a token may end inside a word.
        group.fill(Boundary::Joined);
        return;
    }
    for (boundary, pair) in group.iter_mut().zip(texts.windows(2)) {
        let [first, second] = pair else { continue };
        let is_statement =
            starts_like_a_document(second) && (has_several_words(second) || looks_complete(second));
        if *boundary == Boundary::Unclear && is_statement && !first.ends_with(char::is_uppercase) {
            *boundary = Boundary::Separate;
        }
    }
}
