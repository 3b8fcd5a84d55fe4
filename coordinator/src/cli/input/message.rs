//! Builds the message that `--input`, `--text` and `--file` describe.

use super::data::InputArgs;
use super::files;
use a2a_types::{Content, Message, Part};
use muster_server::service::ServiceError;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// A user's message with a data part, a text part and file parts, in that order, each if given.
/// `schema` types the columns of a table.
pub(crate) fn from_flags(
    input: &InputArgs,
    schema: Option<&Value>,
    text: Option<String>,
    attachments: &[PathBuf],
) -> Result<Message, ServiceError> {
    let mut parts = Vec::new();
    let hint = ", and plain text goes with `--text`";
    parts.extend(input.read_with_hint(schema, hint)?.map(Part::data));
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
