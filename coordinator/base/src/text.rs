//! Helpers for text that people read: messages, hints, and JSON that is safe to print.

use serde::Serialize;
use std::borrow::Cow;

/// Only this much of a name is compared, which bounds the cost of the edit distance.
const MAX_COMPARED_CHARS: usize = 64;
/// It is more than the keys of a step or of an agent's file, so that all of those are listed.
const MAX_LISTED_CHOICES: usize = 60;
/// How many are named of a longer list.
const NEAREST_CHOICES: usize = 10;

/// The first `max_chars` characters, with an ellipsis if there were more.
pub fn clip(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A count with its noun in the singular or the plural: `1 child`, `2 children`, `3 steps`.
pub fn counted(count: usize, noun: &str) -> String {
    match (count, noun) {
        (1, _) => format!("1 {noun}"),
        (_, "child") => format!("{count} children"),
        _ => format!("{count} {noun}s"),
    }
}

/// The `known` name of which `wrong` is probably a typo. About one character in three may differ.
pub fn nearest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let (distance, name) = known
        .into_iter()
        .map(|name| (edit_distance(wrong, name), name))
        .min()?;
    (distance <= comparable(wrong).len().div_ceil(3)).then_some(name)
}

fn edit_distance(one: &str, other: &str) -> usize {
    strsim::damerau_levenshtein(&comparable(one), &comparable(other))
}

fn comparable(name: &str) -> String {
    clip(name, MAX_COMPARED_CHARS).to_lowercase()
}

/// A hint that offers the nearest of the `known` names, or else lists them. Of a very long list, it
/// gives the count and the nearest few.
pub fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let mut known: Vec<_> = known.into_iter().collect();
    if known.is_empty() {
        return "there are none".to_owned();
    }
    if let Some(nearest) = nearest(wrong, known.iter().copied()) {
        return format!("did you mean `{nearest}`?");
    }
    let quoted = |names: &[&str]| {
        let names: Vec<_> = names.iter().map(|name| format!("`{name:.64}`")).collect();
        names.join(", ")
    };
    if known.len() <= MAX_LISTED_CHOICES {
        return format!("the choices are {}", quoted(&known));
    }
    known.sort_by_cached_key(|name| edit_distance(wrong, name));
    let nearest = quoted(&known[..NEAREST_CHOICES]);
    format!("of the {} choices, the nearest are {nearest}", known.len())
}

/// Makes text safe to print on a terminal, by escaping control characters and those that change the
/// direction of text. The escapes are JSON's, such as `\u001b`, so JSON keeps its meaning.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe_to_print) {
        return text.into();
    }
    let escape = |c: char| {
        if is_unsafe_to_print(c) {
            format!("\\u{:04x}", c as u32)
        } else {
            c.to_string()
        }
    };
    text.replace("\r\n", "\n").chars().map(escape).collect()
}

fn is_unsafe_to_print(c: char) -> bool {
    let is_control = c.is_control() && c != '\n' && c != '\t';
    let changes_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    is_control || changes_direction
}

/// Compact JSON of one of Muster's own types. It is already [`printable`], so an export can print
/// the very bytes that were hashed.
pub fn to_json(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value)
        .expect("Muster's types have string keys and no failing serializers");
    printable_json(json)
}

/// Escapes compact JSON that is already serialized, as [`to_json`] would have.
pub fn printable_json(json: String) -> String {
    // The serializer has already escaped every control character below DEL.
    if json.is_ascii() && !json.contains('\u{7f}') {
        json
    } else {
        printable(&json).into_owned()
    }
}

/// Parses a type such as `NonZeroU32`, with an error message for the command line.
pub fn parse_nonzero<T: std::str::FromStr>(text: &str) -> Result<T, &'static str> {
    text.parse()
        .map_err(|_| "expected a whole number from 1 to about four billion")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_very_long_list_of_choices_gives_its_count_and_the_nearest() {
        let names: Vec<_> = (0..100).map(|number| format!("agent{number}")).collect();
        let hint = did_you_mean("stock", names.iter().map(String::as_str));
        assert!(hint.starts_with("of the 100 choices, the nearest are `"));
        assert_eq!(hint.matches('`').count(), 2 * NEAREST_CHOICES);
    }
}
