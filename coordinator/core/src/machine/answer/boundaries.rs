//! Decides whether texts that came one after another are pieces of one document, or separate documents.
//!
//! A2A has a way to send chunks, but many agents send each token as a message or an artifact of its own. Only the texts
//! are judged, and not ids, timing or `lastChunk`. A poll sees nothing else, and must give what a stream gives.

use super::JsonInText;
use super::copies::repeats_the_end;
use super::markdown::MarkdownCode;
use super::reasoning::Reasoning;
use super::spans::{Ranges, SpanKind, is_json, quotes, spans};
use super::wording::{
    ends_a_sentence, has_several_words, is_closing_phrase, is_ellipsis_note, is_progress_note,
    looks_complete, may_share_a_number, starts_in_mid_text, starts_like_a_document,
};

/// How one text meets the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Boundary {
    /// The two are pieces of one document.
    Joined,
    /// A line break parts them. It is all that they need, whether they are pieces or documents.
    LineBreak,
    /// The second starts another document.
    Separate,
    /// Nothing shows which, as with `Por` and `to`.
    Unclear,
}

/// The seam between each text and the next. `ends_with_final_status` says that the last text is the task's final status.
pub(super) fn boundaries(texts: &[&str], ends_with_final_status: bool) -> Vec<Boundary> {
    if texts.len() < 2 {
        return Vec::new();
    }
    let enclosures = enclosures(texts);
    let judge = |(pair, enclosure): (&[&str], &Enclosure)| match enclosure {
        Enclosure::None => by_wording(pair[0], pair[1]),
        Enclosure::Closed | Enclosure::Open => Boundary::Joined,
    };
    let mut boundaries: Vec<_> = texts.windows(2).zip(&enclosures).map(judge).collect();
    if ends_with_final_status && let [earlier @ .., last] = &mut boundaries[..] {
        let mut stretch = earlier
            .iter()
            .rev()
            .take_while(|boundary| **boundary != Boundary::Separate);
        let follows_tokens = stretch.any(|boundary| *boundary == Boundary::Joined);
        let status = texts[texts.len() - 1];
        let goes_on = match enclosures[earlier.len()] {
            Enclosure::Closed => true,
            // An earlier message may quote JSON in part. But JSON in the status would then be a piece of that.
            Enclosure::Open if !JsonInText::find(status).values.is_empty() => true,
            _ => {
                *last != Boundary::Separate
                    && status_goes_on(&texts[..texts.len() - 1].concat(), status, follows_tokens)
            }
        };
        *last = if goes_on {
            Boundary::Joined
        } else {
            Boundary::Separate
        };
    }
    let mut first_text = 0;
    for stretch in boundaries.split_mut(|boundary| *boundary == Boundary::Separate) {
        settle(stretch, &texts[first_text..=first_text + stretch.len()]);
        first_text += stretch.len() + 1;
    }
    boundaries
}

/// A final status is whole by the specification, unless it plainly goes on from the text `before` it.
fn status_goes_on(before: &str, status: &str, follows_tokens: bool) -> bool {
    if status.starts_with(before) || repeats_the_end(before, status) {
        false
    } else if starts_in_mid_text(status) {
        follows_tokens || !status.starts_with('\n')
    } else if before.ends_with(' ') {
        follows_tokens || !ends_a_sentence(before) && !looks_complete(status)
    } else {
        let splits_a_word = !is_closing_phrase(status)
            && before.ends_with(char::is_alphanumeric)
            && status.starts_with(char::is_lowercase);
        follows_tokens && (splits_a_word || may_share_a_number(before, status))
    }
}

/// What a seam lies inside when the texts are read as one: JSON, a quote, a code fence or reasoning.
#[derive(Clone, Copy)]
enum Enclosure {
    None,
    Closed,
    /// JSON or a quote that never ends.
    Open,
}

fn enclosures(texts: &[&str]) -> Vec<Enclosure> {
    let whole = texts.concat();
    let mut closed = Reasoning::in_text(&whole).blocks;
    let mut open = Vec::new();
    closed.extend(
        MarkdownCode::in_text(&whole)
            .fences
            .into_iter()
            .map(|fence| fence.range),
    );
    for (range, kind) in spans(&whole) {
        match kind {
            SpanKind::Json => closed.push(range),
            SpanKind::CutShort => open.push(range),
            _ => {}
        }
    }
    for quote in quotes(&whole) {
        if quote.is_closed {
            &mut closed
        } else {
            &mut open
        }
        .push(quote.range);
    }
    // `tr` and `ue` are one value, where `1` and `2` may be two.
    if is_json(&whole)
        && !texts
            .iter()
            .all(|text| is_json(text) || text.trim().is_empty())
    {
        closed.push(0..whole.len());
    }
    let [closed, open] = [closed, open].map(Ranges::from_iter);
    let positions = texts[..texts.len() - 1].iter().scan(0, |end, text| {
        *end += text.len();
        Some(*end)
    });
    let at = |position| match (closed.surrounds(position), open.surrounds(position)) {
        (true, _) => Enclosure::Closed,
        (false, true) => Enclosure::Open,
        (false, false) => Enclosure::None,
    };
    positions.map(at).collect()
}

fn by_wording(first: &str, second: &str) -> Boundary {
    let has_space_between =
        first.ends_with(char::is_whitespace) || second.starts_with(char::is_whitespace);
    let starts_anew =
        starts_like_a_document(second) || second.starts_with(|first: char| first.is_ascii_digit());
    let is_blank = |text: &str| text.trim().is_empty();
    let ends_a_note = match has_space_between {
        true if first.ends_with('\n') || second.starts_with('\n') => {
            is_progress_note(first) && starts_like_a_document(second.trim_start())
        }
        true => is_ellipsis_note(first) && starts_like_a_document(second),
        false => is_ellipsis_note(first) || is_progress_note(first) && starts_anew,
    };
    if ends_a_note {
        Boundary::Separate
    } else if (first.ends_with('\n') || second.starts_with(['\r', '\n']))
        && !is_blank(first)
        && !is_blank(second)
    {
        Boundary::LineBreak
    } else if has_space_between || starts_in_mid_text(second) {
        Boundary::Joined
    } else if starts_anew
        && !may_share_a_number(first, second)
        && (looks_complete(first) || is_progress_note(second))
    {
        Boundary::Separate
    } else {
        Boundary::Unclear
    }
}

/// Settles the unclear seams of a stretch of texts that has no seam `Apart`.
fn settle(stretch: &mut [Boundary], texts: &[&str]) {
    if stretch.contains(&Boundary::Joined) {
        // An agent that cuts its text anywhere cuts words too.
        stretch.fill(Boundary::Joined);
        return;
    }
    for (boundary, pair) in stretch.iter_mut().zip(texts.windows(2)) {
        let is_statement = starts_like_a_document(pair[1])
            && (has_several_words(pair[1]) || looks_complete(pair[1]));
        if *boundary == Boundary::Unclear && is_statement && !pair[0].ends_with(char::is_uppercase)
        {
            *boundary = Boundary::Separate;
        }
    }
}
