//! Tells from its wording what a short text is: a whole statement, a piece of one, or a note on progress.

use super::spans::is_json;

const SENTENCE_ENDS: [char; 7] = ['.', '!', '?', '…', '。', '！', '？'];
/// No text starts with one of these.
const CONTINUATIONS: &str = ",.;:!?)]}'’，。、；：！？）";
const LONGEST_NOTE_BYTES: usize = 200;
/// Notes on progress that need no ellipsis to be known.
const WAITING_PHRASES: [&str; 5] =
    ["working on it", "processing your request", "processing request", "please wait", "one moment"];
/// What agents say in their final status after they have given their answer elsewhere.
const CLOSING_PHRASES: [&str; 7] =
    ["done", "complete", "completed", "finished", "task complete", "task completed", "task completed successfully"];

fn is_one_of(phrases: &[&str], text: &str) -> bool {
    let bare = text.trim().trim_end_matches(SENTENCE_ENDS);
    phrases.iter().any(|phrase| bare.eq_ignore_ascii_case(phrase))
}

pub(super) fn is_closing_phrase(text: &str) -> bool {
    is_one_of(&CLOSING_PHRASES, text)
}

/// Whether it starts as "Booking the hotel" or "Let me check" does.
pub(super) fn announces_work(text: &str) -> bool {
    let first_word = text.split(|one: char| !one.is_alphabetic()).find(|word| !word.is_empty());
    first_word.is_some_and(|word| word.ends_with("ing")) || text.starts_with("Let me ")
}

/// Whether it is a line such as "Looking up the rates...".
pub(super) fn is_progress_note(text: &str) -> bool {
    let line = text.trim_end();
    if line.len() > LONGEST_NOTE_BYTES || line.starts_with(char::is_whitespace) || line.contains(['\n', '{', '[']) {
        return false;
    }
    let trails_off = line.ends_with("..") || line.ends_with('…');
    let speaks_of_work = || announces_work(line) || line.split([' ', '.', '…']).any(|word| word.ends_with("ing"));
    trails_off && speaks_of_work() || is_one_of(&WAITING_PHRASES, line)
}

pub(super) fn has_several_words(text: &str) -> bool {
    text.trim().contains(char::is_whitespace)
}

pub(super) fn starts_like_a_document(text: &str) -> bool {
    text.starts_with(char::is_uppercase) || text.starts_with(['{', '[', '#']) || text.starts_with("```")
}

pub(super) fn starts_in_mid_text(text: &str) -> bool {
    text.starts_with(|first: char| first.is_whitespace() || CONTINUATIONS.contains(first))
        || a2a_types::unreadable::starts_with_half(text)
}

pub(super) fn ends_a_sentence(text: &str) -> bool {
    text.trim_end().ends_with(SENTENCE_ENDS)
}

pub(super) fn is_sentence(text: &str) -> bool {
    text.starts_with(char::is_uppercase) && has_several_words(text) && ends_a_sentence(text)
}

/// Whether it is whole as it stands: sentences, an object or a list, or words that lead up to one of those.
pub(super) fn is_whole(text: &str) -> bool {
    let is_collection = text.starts_with(['{', '[']) && is_json(text);
    let ends_with_code = text.trim_end().ends_with(['}', ']', '`']);
    let starts_with_words = text.starts_with(char::is_uppercase) || text.starts_with("```");
    is_sentence(text) || is_collection || starts_with_words && ends_with_code && has_several_words(text)
}

/// Whether one number could end the first text and go on in the second.
pub(super) fn may_share_a_number(first: &str, second: &str) -> bool {
    let is_digit = |one: char| one.is_ascii_digit();
    let ends_in_number = first.ends_with('-') || first.trim_end_matches(['.', 'e', 'E', '+']).ends_with(is_digit);
    ends_in_number && second.trim_start_matches(['.', 'e', 'E', '+', '-']).starts_with(is_digit)
}
