//! Builds the message that `--input`, `--text` and `--file` describe.

use super::files;
use a2a_types::unreadable::{describe_number, first_inexact_number};
use a2a_types::{Content, MAX_JSON_DEPTH, Message, Part};
use muster_server::service::{ErrorCode, ServiceError};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// A user's message with a data part, a text part and file parts, in that order, each if given.
pub(crate) fn from_flags(
    input: Option<&Path>,
    text: Option<String>,
    attachments: &[PathBuf],
) -> Result<Message, ServiceError> {
    let mut parts = Vec::new();
    if let Some(path) = input {
        parts.push(Part::data(read_input(
            path,
            "; plain text goes with `--text`",
        )?));
    }
    if let Some(text) = text {
        parts.push(Part::text(text));
    }
    for path in attachments {
        parts.push(read_attachment(path)?);
    }
    // A message needs at least one part, even for a plan that takes no input.
    if parts.is_empty() {
        parts.push(Part::data(json!({})));
    }
    Ok(Message::user(parts))
}

/// Reads the JSON file of `--input`. `hint` ends the error for a file that is not JSON.
pub(crate) fn read_input(path: &Path, hint: &str) -> Result<Value, ServiceError> {
    let is_inline_json = !path.exists() && path.to_string_lossy().starts_with(['{', '[']);
    if is_inline_json {
        return Err(ErrorCode::Invalid.because("`--input` takes a file; pipe JSON to `--input -`"));
    }
    let text = files::read_text(path)?;
    if let Some((offset, number)) = first_inexact_number(text.as_bytes()) {
        let line = files::line_number(&text, offset);
        let why = format!("line {line} has {}", describe_number(number));
        return Err(files::unusable(path, why));
    }
    serde_json::from_str(&text).map_err(|error| files::unusable(path, explain(&error, &text, hint)))
}

/// Says why `text` is not JSON, and how to fix it.
fn explain(error: &serde_json::Error, text: &str, hint: &str) -> String {
    if a2a_types::comment_in_json(text).is_some() {
        let line = error.line();
        format!("line {line} has a comment, which JSON does not allow; remove it")
    } else if a2a_types::is_text_too_deep(text.as_bytes()) {
        format!("it nests more than {MAX_JSON_DEPTH} levels deep")
    } else {
        format!("it is not valid JSON: {error}{hint}")
    }
}

fn read_attachment(path: &Path) -> Result<Part, ServiceError> {
    let content = Content::Raw(files::read_bytes(path)?);
    let filename = path.file_name().map(|name| name.to_string_lossy());
    let media_type = mime_guess::from_path(path).first_or_octet_stream();
    Ok(Part {
        filename: filename.map(String::from),
        media_type: Some(media_type.to_string()),
        ..content.into()
    })
}
