//! Small helpers for messages.

use serde::Serialize;
use std::borrow::Cow;

/// The first `most` characters, with an ellipsis if there were more.
pub fn clip(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// `1 child`, `2 children`, `3 steps`.
pub fn counted(count: usize, noun: &str) -> String {
    match (count, noun) {
        (1, _) => format!("1 {noun}"),
        (_, "child") => format!("{count} children"),
        _ => format!("{count} {noun}s"),
    }
}

/// The `known` name that `wrong` is probably a slip for.
pub fn nearest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = clip(wrong, 64).to_lowercase();
    let scored = known.into_iter().map(|name| {
        (
            strsim::damerau_levenshtein(&wrong, &clip(name, 64).to_lowercase()),
            name,
        )
    });
    scored
        .min()
        .filter(|(distance, _)| *distance <= wrong.len().div_ceil(3))
        .map(|(_, name)| name)
}

/// A hint that offers the nearest of the `known` names, or else lists them.
pub fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match nearest(wrong, known.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if known.is_empty() => "there are none".to_owned(),
        None => {
            let listed: Vec<_> = known
                .iter()
                .take(20)
                .map(|name| format!("`{name:.64}`"))
                .collect();
            format!(
                "the choices are {}{}",
                listed.join(", "),
                if known.len() > 20 { " and more" } else { "" }
            )
        }
    }
}

/// Spells control characters, and those that reorder text, as JSON does. So JSON keeps its meaning through this.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control() && c != '\n' && c != '\t'
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let spell = |c: char| {
        if is_unsafe(c) {
            format!("\\u{:04x}", c as u32)
        } else {
            c.to_string()
        }
    };
    text.replace("\r\n", "\n").chars().map(spell).collect()
}

/// Compact JSON of one of Muster's own types. It is printable as it is, so an export has the bytes that were hashed.
pub fn to_json(value: &impl Serialize) -> String {
    printable_json(
        serde_json::to_string(value)
            .expect("Muster's types have string keys and no failing serializers"),
    )
}

/// The same, for compact JSON that is written already.
pub fn printable_json(json: String) -> String {
    // The serializer has dealt with everything below DEL.
    if json.is_ascii() && !json.contains('\u{7f}') {
        json
    } else {
        printable(&json).into_owned()
    }
}

/// Reads a count that cannot be zero.
pub fn one_or_more<T: std::str::FromStr>(text: &str) -> Result<T, &'static str> {
    text.parse()
        .map_err(|_| "expected a whole number from 1 to about four billion")
}
