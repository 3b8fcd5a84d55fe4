//! Measures what a stream has delivered, in bytes, without serialising it.
//!
//! A size is the length of all the text in a thing, with files as base64, plus a fixed amount for
//! each part and value. The fixed amounts keep a flood of tiny chunks from filling memory. Sizes
//! add up, so a sum of them can be kept as things are added and replaced.

use a2a_types::{Artifact, Content, Message, Metadata, Part};
use serde_json::Value;

const BYTES_PER_VALUE: usize = 16;
const BYTES_PER_PART: usize = 64;
/// For an artifact or a message.
const BYTES_PER_PIECE: usize = 128;

pub(super) fn of_artifact(artifact: &Artifact) -> usize {
    BYTES_PER_PIECE
        + artifact.artifact_id.len()
        + of_optional(artifact.name.as_deref())
        + of_optional(artifact.description.as_deref())
        + of_strings(artifact.extensions.iter().map(String::as_str))
        + of_parts(&artifact.parts)
        + of_metadata(&artifact.metadata)
}

pub(super) fn of_message(message: &Message) -> usize {
    BYTES_PER_PIECE
        + message.message_id.as_str().len()
        + of_optional(message.task_id.as_ref().map(|id| id.as_str()))
        + of_optional(message.context_id.as_ref().map(|id| id.as_str()))
        + of_strings(message.extensions.iter().map(String::as_str))
        + of_strings(message.reference_task_ids.iter().map(|id| id.as_str()))
        + of_parts(&message.parts)
        + of_metadata(&message.metadata)
}

pub(super) fn of_parts(parts: &[Part]) -> usize {
    parts.iter().map(of_part).sum()
}

fn of_part(part: &Part) -> usize {
    let content = match &part.content {
        Content::Text(text) | Content::Url(text) => text.len(),
        Content::Raw(bytes) => bytes.len().div_ceil(3) * 4,
        Content::Data(data) => of_value(data),
    };
    BYTES_PER_PART
        + content
        + of_optional(part.filename.as_deref())
        + of_optional(part.media_type.as_deref())
        + of_metadata(&part.metadata)
}

pub(super) fn of_metadata(metadata: &Metadata) -> usize {
    metadata.iter().map(of_entry).sum()
}

/// The size of the entries of `metadata` that would be replaced if `update` were merged into it.
pub(super) fn of_replaced_entries(metadata: &Metadata, update: &Metadata) -> usize {
    let replaced = update.keys().filter_map(|key| metadata.get_key_value(key));
    replaced.map(of_entry).sum()
}

fn of_entry((key, value): (&String, &Value)) -> usize {
    key.len() + of_value(value)
}

fn of_value(value: &Value) -> usize {
    let contents = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(of_value).sum(),
        Value::Object(fields) => of_metadata(fields),
        _ => 0,
    };
    BYTES_PER_VALUE + contents
}

pub(super) fn of_optional(text: Option<&str>) -> usize {
    text.map_or(0, str::len)
}

fn of_strings<'a>(strings: impl Iterator<Item = &'a str>) -> usize {
    strings.map(|text| BYTES_PER_VALUE + text.len()).sum()
}
