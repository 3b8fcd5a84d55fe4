//! Heuristics that tell from its wording what a short text is: a complete statement, a fragment of
//! one, a progress note or a closing phrase. They know mostly English.

use super::spans::is_json;
use serde_json::Value;

const SENTENCE_ENDS: [char; 7] = ['.', '!', '?', '…', '。', '！', '？'];
/// A text that starts with one of these continues an earlier text.
const CONTINUING_PUNCTUATION: &str = ",.;:!?)]}'’，。、；：！？）";
const MAX_NOTE_BYTES: usize = 200;
/// How a progress note starts, in lower case. Such a note is recognised even without an ellipsis.
const NOTE_OPENINGS: [&str; 24] = [
    "processing ",
    "starting ",
    "working on ",
    "looking up ",
    "looking into ",
    "searching ",
    "fetching ",
    "retrieving ",
    "analyzing ",
    "analysing ",
    "generating ",
    "loading ",
    "preparing ",
    "checking the ",
    "booking the ",
    "sending the ",
    "please wait",
    "one moment",
    "let me look",
    "let me check",
    "let me see",
    "i'll look",
    "i'll check",
    "i'll search",
];
/// With one of these verbs, a line that starts like a note is a statement, such as "Processing
/// takes two days".
const STATEMENT_VERBS: [&str; 10] = [
    "is", "are", "was", "were", "has", "have", "takes", "costs", "will", "can",
];
/// Words that say only that the work is over.
const CLOSING_WORDS: [&str; 9] = [
    "done",
    "complete",
    "completed",
    "finished",
    "processed",
    "success",
    "successful",
    "successfully",
    "succeeded",
];
/// Words that may stand beside those in a closing phrase, and add no information.
const FILLER_WORDS: [&str; 12] = [
    "the",
    "your",
    "all",
    "task",
    "request",
    "job",
    "work",
    "operation",
    "is",
    "was",
    "has",
    "been",
];

/// Whether the text is a phrase such as "Success!" or "The task has been completed", with which
/// agents end after their answer.
pub(super) fn is_closing_phrase(text: &str) -> bool {
    let is_among =
        |known: &[&str], word: &str| known.iter().any(|known| word.eq_ignore_ascii_case(known));
    let mut words = text.trim().trim_end_matches(SENTENCE_ENDS).split(' ');
    words
        .clone()
        .all(|word| is_among(&CLOSING_WORDS, word) || is_among(&FILLER_WORDS, word))
        && words.any(|word| is_among(&CLOSING_WORDS, word))
}

/// The text in lower case, if it is one short line with no JSON in it.
fn short_line(text: &str) -> Option<String> {
    let line = text.trim_end();
    let is_short = line.len() <= MAX_NOTE_BYTES && !line.starts_with(char::is_whitespace);
    (is_short && !line.contains(['\n', '{', '['])).then(|| line.to_lowercase())
}

/// Whether the text is one short line with no JSON in it.
pub(super) fn is_short_line(text: &str) -> bool {
    short_line(text).is_some()
}

fn has_statement_verb(line: &str) -> bool {
    line.split(' ').any(|word| STATEMENT_VERBS.contains(&word))
}

/// Whether the text may announce work to come, as "Reserving a seat" and "I'll send it now" do.
/// This sign is too weak to discard an agent's only message.
pub(super) fn announces_work(text: &str) -> bool {
    short_line(text).is_some_and(|line| {
        let starts_with_activity = line
            .split([' ', '.'])
            .next()
            .is_some_and(|word| word.ends_with("ing"));
        let states_intent = ["let me ", "i'll ", "i will "]
            .iter()
            .any(|opening| line.starts_with(opening));
        (starts_with_activity && !has_statement_verb(&line)) || states_intent
    })
}

/// Whether the text is a progress note that ends with an ellipsis, such as "Looking up the
/// rates...".
pub(super) fn is_ellipsis_note(text: &str) -> bool {
    short_line(text).is_some_and(|line| {
        // In Chinese, 正在 marks an action in progress, as "-ing" does in English.
        let has_activity = line
            .split([' ', '.', '…'])
            .any(|word| word.ends_with("ing"))
            || line.starts_with("正在");
        ends_with_ellipsis(text) && (has_activity || announces_work(text))
    })
}

/// Whether the text is a short line that ends with an ellipsis, in any language.
pub(super) fn ends_with_ellipsis(text: &str) -> bool {
    short_line(text).is_some_and(|line| line.ends_with("..") || line.ends_with('…'))
}

/// Whether the text is one line that ends with a question mark.
pub(super) fn looks_like_question(text: &str) -> bool {
    text.trim_end().ends_with(['?', '？']) && !text.trim().contains('\n')
}

/// Whether the text only says that work is going on, such as "Working on it".
pub(super) fn is_progress_note(text: &str) -> bool {
    let opens_like_a_note = |line: String| {
        let gives_information =
            has_statement_verb(&line) || line.contains(|c: char| c == ':' || c.is_ascii_digit());
        let is_one_sentence = !line.trim_end_matches(SENTENCE_ENDS).contains(SENTENCE_ENDS);
        NOTE_OPENINGS
            .iter()
            .any(|opening| line.starts_with(opening))
            && is_one_sentence
            && !gives_information
    };
    is_ellipsis_note(text) || short_line(text).is_some_and(opens_like_a_note)
}

/// Whether the data is a map such as `{"progress": 50}`.
pub(super) fn is_progress_data(data: &Value) -> bool {
    const MEASURES: [&str; 2] = ["progress", "percent"];
    const COMPANIONS: [&str; 5] = ["total", "step", "stage", "status", "message"];
    let keys: Vec<_> = data
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys())
        .map(String::as_str)
        .collect();
    keys.iter().any(|key| MEASURES.contains(key))
        && keys
            .iter()
            .all(|key| MEASURES.contains(key) || COMPANIONS.contains(key))
}

pub(super) fn has_several_words(text: &str) -> bool {
    text.trim().contains(char::is_whitespace)
}

/// Whether the text starts with a capital, JSON or Markdown. A citation such as `[1]` does not
/// count.
pub(super) fn starts_like_a_document(text: &str) -> bool {
    let cited = text
        .strip_prefix('[')
        .and_then(|rest| rest.split_once(']'))
        .map(|(inside, _)| inside);
    let is_citation = cited.is_some_and(|inside| inside.parse::<u8>().is_ok());
    let starts_with_markup =
        text.starts_with(['{', '[', '#']) || text.starts_with("```") || text.starts_with("**");
    text.starts_with(char::is_uppercase) || starts_with_markup && !is_citation
}

/// Whether the text starts with a space, with closing punctuation, or with the second half of a
/// character.
pub(super) fn starts_in_mid_text(text: &str) -> bool {
    text.starts_with(|first: char| first.is_whitespace() || CONTINUING_PUNCTUATION.contains(first))
        || a2a_types::unreadable::starts_with_surrogate(text)
}

pub(super) fn ends_a_sentence(text: &str) -> bool {
    text.trim_end().ends_with(SENTENCE_ENDS)
}

/// Whether the text has several words, starts with a capital and ends as a sentence does.
pub(super) fn is_sentence(text: &str) -> bool {
    text.starts_with(char::is_uppercase) && has_several_words(text) && ends_a_sentence(text)
}

/// Whether the text is complete as it stands: sentences, an object or a list, or words that lead up
/// to JSON or code.
pub(super) fn looks_complete(text: &str) -> bool {
    let is_collection = text.starts_with(['{', '[']) && is_json(text);
    let ends_with_code = text.trim_end().ends_with(['}', ']', '`']);
    let starts_with_words = text.starts_with(char::is_uppercase) || text.starts_with("```");
    is_sentence(text)
        || is_collection
        || (starts_with_words && ends_with_code && has_several_words(text))
}

/// Whether one number could start at the end of the first text and continue in the second, as with
/// `1.` and `5`.
pub(super) fn may_share_a_number(first: &str, second: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let ends_in_number = first.ends_with('-')
        || first
            .trim_end_matches(['.', 'e', 'E', '+'])
            .ends_with(is_digit);
    ends_in_number
        && second
            .trim_start_matches(['.', 'e', 'E', '+', '-'])
            .starts_with(is_digit)
}
