//! Fits a message's parts to an agent that reads only text, or only one text.

use a2a_types::{Content, Part};
use muster_core::frameworks::is_aside;

/// Writes the data of a part as JSON text.
pub(crate) fn data_to_text(part: &mut Part) {
    if let Content::Data(data) = &part.content {
        *part = Part {
            metadata: std::mem::take(&mut part.metadata),
            ..Part::text(data.to_string())
        };
    }
}

/// Joins the text parts into one, in the place of the first. A text that is a named file stays a part of its own.
///
/// With `quotes_data`, the text also holds each data part as JSON, for an agent that shows its model only the text.
/// The data parts stay, for an agent that reads those.
pub(crate) fn join_texts(parts: &mut Vec<Part>, quotes_data: bool) {
    let is_text =
        |part: &Part| part.as_text().is_some() && part.filename.is_none() && !is_aside(part);
    let words = |part: &Part| match &part.content {
        Content::Text(text) if is_text(part) => Some(text.clone()),
        Content::Data(data) if quotes_data && !is_aside(part) => Some(data.to_string()),
        _ => None,
    };
    let Some(first) = parts.iter().position(is_text) else {
        return;
    };
    let joined = parts
        .iter()
        .filter_map(words)
        .collect::<Vec<_>>()
        .join("\n\n");
    let rest = parts.split_off(first + 1);
    parts[first].content = Content::Text(joined);
    parts.extend(rest.into_iter().filter(|part| !is_text(part)));
}
