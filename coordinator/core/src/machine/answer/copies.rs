//! Joins chunks into one text, and finds those that only repeat others.

use super::reasoning::without_reasoning;
use super::wording::{is_sentence, may_share_a_number, starts_in_mid_text};
use std::ops::Range;

/// Whether `last` says again the whole words with which `before` ends.
pub(super) fn repeats_the_end(before: &str, last: &str) -> bool {
    let starts_inside_a_word =
        |rest: &str| rest.ends_with(char::is_alphanumeric) || may_share_a_number(rest, last);
    let rest = before.trim_end().strip_suffix(last.trim());
    !starts_in_mid_text(last) && rest.is_some_and(|rest| !starts_inside_a_word(rest))
}

/// The texts that a later one repeats and extends, as from an agent that sends all of its text again with each token.
pub(super) fn superseded(texts: &[&str]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut start = 0;
    for chain in texts.chunk_by(|earlier, later| later.starts_with(earlier)) {
        // Tokens such as `[`, `[[` or `1`, `12` extend each other by chance.
        let growing: Vec<_> = chain
            .windows(2)
            .filter(|pair| pair[0].len() < pair[1].len())
            .collect();
        if growing.len() >= 2
            && growing
                .iter()
                .any(|pair| pair[0].contains(char::is_alphabetic))
        {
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
    let chunks: Vec<_> = chunks
        .iter()
        .copied()
        .filter(|chunk| !chunk.is_empty())
        .collect();
    let Some((last, earlier)) = chunks.split_last() else {
        return Ok(String::new());
    };
    let before = earlier.concat();
    let rejoined = |text: &str| a2a_types::unreadable::rejoin_surrogates(text).into_owned();
    let whole_before = rejoined(&before);
    let is_copy_of = |text: &str| text.trim() == last.trim();
    let may_be_a_copy = !last.trim().is_empty()
        && (!last.starts_with(char::is_whitespace)
            || whole_before.starts_with(char::is_whitespace))
        && (is_copy_of(&whole_before)
            || without_reasoning(&whole_before).is_some_and(|text| is_copy_of(&text)));
    // The copy may leave out what the agent said before it called a tool.
    let follows_smaller_chunks = earlier
        .last()
        .is_some_and(|chunk| chunk.trim().len() < last.trim().len());
    let copies_the_end =
        is_sentence(last) && follows_smaller_chunks && repeats_the_end(&whole_before, last);
    // Two equal tokens, as in `1` and `1`, are what the specification says they are.
    let is_repeated_token = earlier.last() == Some(last) && last.chars().count() == 1;
    if !may_be_a_copy && !copies_the_end || is_repeated_token {
        Ok(rejoined(&(before + last)))
    } else if last.trim().bytes().all(|byte| byte.is_ascii_digit()) {
        Err(format!(
            "the answer's last chunk repeats the others, so it may be {last:.40} or {last:.40}{last:.40}"
        ))
    } else {
        Ok((*last).to_owned())
    }
}
