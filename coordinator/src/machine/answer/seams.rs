//! Decides whether texts that came one after another are pieces of one document, or separate documents.
//!
//! A2A has a way to send chunks, but many agents send each token as a message or an artifact of its own. Only the texts
//! are judged, and not ids, timing or `lastChunk`. A poll sees nothing else, and must give what a stream gives.

use super::markdown::Code;
use super::reasoning::Reasoning;
use super::spans::{Kind, Ranges, is_json, quotes, spans};
use super::wording::{
    ends_a_sentence, has_several_words, is_progress_note, is_sentence, is_whole, may_share_a_number,
    starts_in_mid_text, starts_like_a_document,
};
use std::ops::Range;

/// How one text meets the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Seam {
    /// The two are pieces of one document.
    Joined,
    /// The second starts another document.
    Apart,
    /// Nothing shows which, as with `Por` and `to`.
    Unclear,
}

/// The seam between each text and the next. `ends_with_final_status` says that the last text is the task's final status.
pub(super) fn seams(texts: &[&str], ends_with_final_status: bool) -> Vec<Seam> {
    if texts.len() < 2 {
        return Vec::new();
    }
    let is_enclosed = enclosed_seams(texts);
    let mut seams: Vec<_> =
        texts.windows(2).zip(&is_enclosed).map(|(pair, enclosed)| by_wording(pair[0], pair[1], *enclosed)).collect();
    if ends_with_final_status && let [earlier @ .., last] = &mut seams[..] {
        let mut stretch = earlier.iter().rev().take_while(|seam| **seam != Seam::Apart);
        let follows_tokens = stretch.any(|seam| *seam == Seam::Joined);
        let before = texts[..texts.len() - 1].concat();
        let status = texts[texts.len() - 1];
        // A final status is whole by the specification, unless it plainly goes on from what came before.
        let goes_on = match *last {
            Seam::Apart => false,
            _ if is_enclosed.last() == Some(&true) => !is_sentence(status),
            _ if status.starts_with(&before) => false,
            _ if starts_in_mid_text(status) || before.ends_with(' ') => true,
            _ if may_share_a_number(&before, status) => follows_tokens,
            _ => follows_tokens && !starts_like_a_document(status) && !ends_a_sentence(&before),
        };
        *last = if goes_on { Seam::Joined } else { Seam::Apart };
    }
    let mut first_text = 0;
    for stretch in seams.split_mut(|seam| *seam == Seam::Apart) {
        settle(stretch, &texts[first_text..=first_text + stretch.len()]);
        first_text += stretch.len() + 1;
    }
    seams
}

/// For each seam, whether it falls inside JSON, a code fence or reasoning when the texts are read as one.
fn enclosed_seams(texts: &[&str]) -> Vec<bool> {
    let whole = texts.concat();
    let json = spans(&whole).filter(|(_, kind)| matches!(kind, Kind::Json | Kind::CutShort)).map(|(range, _)| range);
    let strings = quotes(&whole).map(|quote| quote.range);
    let fences = Code::in_text(&whole).fences.into_iter().map(|fence| fence.range);
    // `tr` and `ue` are one value, where `1` and `2` may be two.
    let scalar = (is_json(&whole) && !texts.iter().all(|text| is_json(text))).then_some(0..whole.len());
    let enclosures: Ranges =
        json.chain(strings).chain(fences).chain(Reasoning::in_text(&whole).blocks).chain(scalar).collect();
    let positions = texts[..texts.len() - 1].iter().scan(0, |end, text| {
        *end += text.len();
        Some(*end)
    });
    positions.map(|position| enclosures.surround(position)).collect()
}

fn by_wording(first: &str, second: &str, is_enclosed: bool) -> Seam {
    let has_space_between = first.ends_with(char::is_whitespace) || second.starts_with(char::is_whitespace);
    let starts_anew = starts_like_a_document(second) || second.starts_with(|first: char| first.is_ascii_digit());
    if is_enclosed {
        Seam::Joined
    } else if is_progress_note(first) && (!has_space_between || starts_like_a_document(second.trim_start())) {
        Seam::Apart
    } else if has_space_between || starts_in_mid_text(second) {
        Seam::Joined
    } else if starts_anew && !may_share_a_number(first, second) && (is_whole(first) || is_progress_note(second)) {
        Seam::Apart
    } else {
        Seam::Unclear
    }
}

/// Settles the unclear seams of a stretch of texts that has no seam `Apart`.
fn settle(stretch: &mut [Seam], texts: &[&str]) {
    if stretch.contains(&Seam::Joined) {
        // An agent that cuts its text anywhere cuts words too.
        stretch.fill(Seam::Joined);
        return;
    }
    for (seam, pair) in stretch.iter_mut().zip(texts.windows(2)) {
        let is_statement = starts_like_a_document(pair[1]) && (has_several_words(pair[1]) || is_whole(pair[1]));
        if is_statement && !pair[0].ends_with(char::is_uppercase) {
            *seam = Seam::Apart;
        }
    }
}

/// The texts that a later one repeats and extends, as from an agent that sends all of its text again with each token.
pub(super) fn superseded(texts: &[&str]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut start = 0;
    for chain in texts.chunk_by(|earlier, later| later.starts_with(earlier)) {
        // Tokens such as `[`, `[[` or `1`, `12` extend each other by chance.
        let growing: Vec<_> = chain.windows(2).filter(|pair| pair[0].len() < pair[1].len()).collect();
        if growing.len() >= 2 && growing.iter().any(|pair| pair[0].contains(char::is_alphabetic)) {
            found.push(start..start + chain.len() - 1);
        }
        start += chain.len();
    }
    found
}

/// Whether each text starts with the one before it. They may then be one growing text, or tokens that are alike.
pub(super) fn may_be_growing(texts: &[&str]) -> bool {
    texts.windows(2).all(|pair| pair[1].starts_with(pair[0])) && texts.first() != texts.last()
}

/// The one text that these chunks make. An error says why that cannot be told.
pub(super) fn join_chunks(chunks: &[&str]) -> Result<String, String> {
    let chunks: Vec<_> = chunks.iter().copied().filter(|chunk| !chunk.is_empty()).collect();
    let Some((last, earlier)) = chunks.split_last() else { return Ok(String::new()) };
    let before = earlier.concat();
    let rejoined = |text: &str| a2a_types::unreadable::rejoin(text).into_owned();
    let repeats_the_rest = !last.trim().is_empty() && rejoined(before.trim_end()) == last.trim_end();
    if !repeats_the_rest {
        Ok(rejoined(&(before + last)))
    } else if earlier.len() > 1 && last.bytes().all(|byte| byte.is_ascii_digit()) {
        Err(format!("the answer's last chunk repeats the others, so it may be {last:.40} or {last:.40}{last:.40}"))
    } else if earlier.len() > 1 || has_several_words(last) || last.len() > 2 && starts_like_a_document(last) {
        Ok((*last).to_owned())
    } else {
        // Two equal tokens, as in `1` and `1`.
        Ok(before + last)
    }
}
