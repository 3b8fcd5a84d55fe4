//! Tells from its wording what a short text is: a whole statement, a piece of one, or a note on progress.

use super::spans::is_json;
use serde_json::Value;

const SENTENCE_ENDS: [char; 7] = ['.', '!', '?', '…', '。', '！', '？'];
/// No text starts with one of these.
const CONTINUATIONS: &str = ",.;:!?)]}'’，。、；：！？）";
const LONGEST_NOTE_BYTES: usize = 200;
/// How a note on progress starts, in lower case. Such a note needs no ellipsis to be known.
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
/// With one of these verbs, a line that starts like a note is a statement, such as "Processing takes two days".
const VERBS: [&str; 10] = [
    "is", "are", "was", "were", "has", "have", "takes", "costs", "will", "can",
];
/// Words that say only that the work is over.
const ENDINGS: [&str; 9] = [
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
/// Words that may stand beside those, and add nothing.
const FILLERS: [&str; 12] = [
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

/// Whether it is a phrase such as "Success!" or "The task has been completed", with which agents end after their answer.
pub(super) fn is_closing_phrase(text: &str) -> bool {
    let is_among =
        |known: &[&str], word: &str| known.iter().any(|one| word.eq_ignore_ascii_case(one));
    let mut words = text.trim().trim_end_matches(SENTENCE_ENDS).split(' ');
    words
        .clone()
        .all(|word| is_among(&ENDINGS, word) || is_among(&FILLERS, word))
        && words.any(|word| is_among(&ENDINGS, word))
}

/// The text in lower case, if it is one short line with no JSON in it.
fn short_line(text: &str) -> Option<String> {
    let line = text.trim_end();
    let is_short = line.len() <= LONGEST_NOTE_BYTES && !line.starts_with(char::is_whitespace);
    (is_short && !line.contains(['\n', '{', '['])).then(|| line.to_lowercase())
}

fn has_verb(line: &str) -> bool {
    line.split(' ').any(|word| VERBS.contains(&word))
}

/// Whether it may tell of work to come, as "Reserving a seat" and "I'll send it now" do. That is too weak a sign to
/// pass over an only message.
pub(super) fn announces_work(text: &str) -> bool {
    short_line(text).is_some_and(|line| {
        let starts_with_activity = line
            .split([' ', '.'])
            .next()
            .is_some_and(|word| word.ends_with("ing"));
        starts_with_activity && !has_verb(&line)
            || ["let me ", "i'll ", "i will "]
                .iter()
                .any(|one| line.starts_with(one))
    })
}

/// Whether it is a line such as "Looking up the rates...".
pub(super) fn is_ellipsis_note(text: &str) -> bool {
    short_line(text).is_some_and(|line| {
        let has_activity = line
            .split([' ', '.', '…'])
            .any(|word| word.ends_with("ing"))
            || line.starts_with("正在");
        ends_with_ellipsis(text) && (has_activity || announces_work(text))
    })
}

/// Whether it is a short line that ends with an ellipsis, in any language.
pub(super) fn ends_with_ellipsis(text: &str) -> bool {
    short_line(text).is_some_and(|line| line.ends_with("..") || line.ends_with('…'))
}

/// Whether it is one line that ends with a question mark.
pub(super) fn looks_like_question(text: &str) -> bool {
    text.trim_end().ends_with(['?', '？']) && !text.trim().contains('\n')
}

pub(super) fn is_progress_note(text: &str) -> bool {
    let opens_as_one = |line: String| {
        let gives_a_fact =
            has_verb(&line) || line.contains(|one: char| one == ':' || one.is_ascii_digit());
        let is_one_sentence = !line.trim_end_matches(SENTENCE_ENDS).contains(SENTENCE_ENDS);
        NOTE_OPENINGS
            .iter()
            .any(|opening| line.starts_with(opening))
            && is_one_sentence
            && !gives_a_fact
    };
    is_ellipsis_note(text) || short_line(text).is_some_and(opens_as_one)
}

/// Whether it is a map such as `{"progress": 50}`.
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
pub(super) fn looks_complete(text: &str) -> bool {
    let is_collection = text.starts_with(['{', '[']) && is_json(text);
    let ends_with_code = text.trim_end().ends_with(['}', ']', '`']);
    let starts_with_words = text.starts_with(char::is_uppercase) || text.starts_with("```");
    is_sentence(text)
        || is_collection
        || starts_with_words && ends_with_code && has_several_words(text)
}

/// Whether one number could end the first text and go on in the second.
pub(super) fn may_share_a_number(first: &str, second: &str) -> bool {
    let is_digit = |one: char| one.is_ascii_digit();
    let ends_in_number = first.ends_with('-')
        || first
            .trim_end_matches(['.', 'e', 'E', '+'])
            .ends_with(is_digit);
    ends_in_number
        && second
            .trim_start_matches(['.', 'e', 'E', '+', '-'])
            .starts_with(is_digit)
}
