//! Leaves out of a failure's detail what is particular to one item, so that details can be compared.

use serde_json::Value;
use std::cmp::Reverse;

const LEFT_OUT: &str = "…";
/// No more of an item's values than these are searched for.
const MAX_VALUES: usize = 100;
/// The number after one of these words says what kind of failure it is, as in `HTTP 404`.
const WORDS_BEFORE_A_CODE: [&str; 4] = ["http", "status", "code", "error"];
/// A word with letters is an id once it has this many digits. `address2` is not one.
const MIN_DIGITS_IN_AN_ID: usize = 3;

/// Leaves out the item's strings and numbers, wherever one is not just a part of a word.
pub(super) fn without_values_of(item: &Value, detail: &str) -> String {
    let mut values = Vec::new();
    collect_values(item, detail.len(), &mut values);
    // The longest goes first, since a name may have the id in it.
    values.sort_by_key(|value| Reverse(value.len()));
    let mut text = detail.to_owned();
    for value in values.iter().filter(|value| !value.is_empty()) {
        text = without_phrase(&text, value);
    }
    text
}

fn collect_values(value: &Value, max_length: usize, values: &mut Vec<String>) {
    if values.len() >= MAX_VALUES {
        return;
    }
    let collect = |inner| collect_values(inner, max_length, values);
    match value {
        Value::Array(items) => items.iter().for_each(collect),
        Value::Object(fields) => fields.values().for_each(collect),
        Value::String(text) if text.len() <= max_length => values.push(text.trim().to_owned()),
        Value::Number(number) => values.push(number.to_string()),
        _ => {}
    }
}

fn without_phrase(text: &str, phrase: &str) -> String {
    let is_in_word = |character: char| character.is_ascii_alphanumeric();
    let mut result = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(phrase) {
        let end = start + phrase.len();
        if !text[..start].ends_with(is_in_word) && !text[end..].starts_with(is_in_word) {
            result += &text[copied..start];
            result += LEFT_OUT;
            copied = end;
        }
    }
    result + &text[copied..]
}

/// Leaves out numbers, times and ids, such as that of a request. Error codes stay.
pub(super) fn without_numbers(detail: &str) -> String {
    let is_in_word =
        |character: char| character.is_ascii_alphanumeric() || "-_.:".contains(character);
    let mut result = String::new();
    let mut follows_code_word = false;
    for piece in detail.split_inclusive(|character| !is_in_word(character)) {
        let word = piece.trim_end_matches(|character: char| !character.is_ascii_alphanumeric());
        let digits = word.bytes().filter(u8::is_ascii_digit).count();
        let is_number = word.starts_with(|first: char| first.is_ascii_digit() || first == '-');
        let is_particular = digits >= MIN_DIGITS_IN_AN_ID || (digits > 0 && is_number);
        result += if is_particular && !follows_code_word {
            LEFT_OUT
        } else {
            word
        };
        result += &piece[word.len()..];
        if !word.is_empty() {
            let is_this_word = |known: &&str| known.eq_ignore_ascii_case(word);
            follows_code_word = WORDS_BEFORE_A_CODE.iter().any(is_this_word);
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn an_items_values_are_left_out_unless_they_are_part_of_a_word() {
        let item = json!({"id": 7, "name": "Müller 7 AG", "tags": ["no", ""]});
        assert_eq!(
            without_values_of(&item, "Müller 7 AG (7) is not known: no"),
            "… (…) is not known: …"
        );
    }

    #[test]
    fn numbers_and_ids_are_left_out_and_codes_stay() {
        for (detail, expected) in [
            ("score -0.5 is below 3.", "score … is below …."),
            ("request 9f3a-77c1 at 10:11:12", "request … at …"),
            ("HTTP 503 after 12ms", "HTTP 503 after …"),
            ("code: E1001, in `address2`", "code: E1001, in `address2`"),
        ] {
            assert_eq!(without_numbers(detail), expected);
        }
    }
}
