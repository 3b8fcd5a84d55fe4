//! Joins chunks into one text, and drops those that only repeat others.
//!
//! Agents repeat themselves in two ways. Some stream tokens and then send the whole text once more.
//! Others send all of the text so far with each token.

use super::reasoning::without_reasoning;
use super::wording::{is_sentence, may_share_a_number, starts_in_mid_text};
use a2a_types::unreadable::rejoin_surrogates;
use std::ops::Range;

/// Whether `last` repeats the whole words with which `before` ends.
pub(super) fn repeats_the_end(before: &str, last: &str) -> bool {
    let Some(prefix) = before.trim_end().strip_suffix(last.trim()) else {
        return false;
    };
    let starts_inside_a_word =
        prefix.ends_with(char::is_alphanumeric) || may_share_a_number(prefix, last);
    !starts_in_mid_text(last) && !starts_inside_a_word
}

/// The ranges of texts that a later text repeats and extends: the first two of `Bra`, `Braga has`,
/// `Braga has nine.`
pub(super) fn superseded(texts: &[&str]) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut start = 0;
    for chain in texts.chunk_by(|earlier, later| later.starts_with(earlier)) {
        if texts_that_show_growth(chain).is_some() {
            ranges.push(start..start + chain.len() - 1);
        }
        start += chain.len();
    }
    ranges
}

/// In a `chain`, each text starts with the one before it. This gives how many of its first texts it
/// takes to show that they are one growing text, or `None` if even all of them do not.
pub(super) fn texts_that_show_growth(chain: &[&str]) -> Option<usize> {
    // Tokens such as `[`, `[[` or `1`, `12` extend each other by chance. So the text must grow at
    // least twice, and have letters in it.
    let mut growths = 0;
    let mut has_letters = false;
    for (index, pair) in chain.windows(2).enumerate() {
        if pair[0].len() < pair[1].len() {
            growths += 1;
            has_letters |= pair[0].contains(char::is_alphabetic);
        }
        if growths >= 2 && has_letters {
            return Some(index + pair.len());
        }
    }
    None
}

/// Whether each text starts with the one before it, and they are not all equal. They may then be
/// one growing text, or tokens that happen to be alike.
pub(super) fn may_be_growing(texts: &[&str]) -> bool {
    texts.windows(2).all(|pair| pair[1].starts_with(pair[0])) && texts.first() != texts.last()
}

/// The one text that these chunks make. If the last chunk is a copy of the others, it is the text.
/// An error says why the text is ambiguous.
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
    // `rejoin` restores a character whose two halves came in different chunks.
    if !is_final_copy(last, earlier.last().copied(), &rejoin_surrogates(&before)) {
        return Ok(rejoin_surrogates(&(before + last)).into_owned());
    }
    if last.trim().bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(format!(
            "the answer's last chunk repeats the others, so it may be {last:.40} or \
             {last:.40}{last:.40}"
        ));
    }
    Ok((*last).to_owned())
}

/// Whether the `last` chunk repeats the text `before` it, of which `previous` is the last chunk.
fn is_final_copy(last: &str, previous: Option<&str>, before: &str) -> bool {
    // Two equal tokens of one character, as in `1` and `1`, are joined as the specification says.
    if previous == Some(last) && last.chars().count() == 1 {
        return false;
    }
    // A chunk that starts with a space continues the text, unless the text starts with one too.
    let starts_alike =
        !last.starts_with(char::is_whitespace) || before.starts_with(char::is_whitespace);
    let equals_last = |text: &str| text.trim() == last.trim();
    let copies_everything = !last.trim().is_empty()
        && starts_alike
        && (equals_last(before)
            || without_reasoning(before).is_some_and(|text| equals_last(&text)));
    // The copy may leave out what the agent said before it called a tool.
    let follows_smaller_chunk =
        previous.is_some_and(|chunk| chunk.trim().len() < last.trim().len());
    let copies_the_end =
        is_sentence(last) && follows_smaller_chunk && repeats_the_end(before, last);
    copies_everything || copies_the_end
}
