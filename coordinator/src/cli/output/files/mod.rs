//! The files in a task's result: finding them, describing them, and saving them for `--save`.
//!
//! A file is an A2A part that has bytes or a URL, or has text and a file name. It may be anywhere
//! in the result, as `expect: parts` leaves it, or in the plan's `attach`.

mod names;
mod save;

pub(crate) use save::{SaveArgs, offer_to_save};

use a2a_types::{Content, Part};
use bytesize::ByteSize;
use muster_base::clip;
use muster_server::service::TaskView;
use serde::Deserialize;
use serde_json::Value;

const PART_KEYS: [&str; 6] = ["raw", "text", "url", "filename", "mediaType", "metadata"];
/// A file whose base64 is longer than this is not shown at a terminal.
const MAX_SHOWN_BASE64_CHARS: usize = 200;
const MAX_LABEL_CHARS: usize = 200;

/// The files of the task's result, and then those that only its `attach` has.
pub(super) fn of_task(task: &TaskView) -> Vec<Part> {
    let mut files = Vec::new();
    if let Some(result) = &task.result {
        collect_files(result, &mut files);
    }
    let count_in_result = files.len();
    for part in task.attached.as_deref().unwrap_or_default() {
        if is_file(part) && !files[..count_in_result].contains(part) {
            files.push(part.clone());
        }
    }
    files
}

fn collect_files(value: &Value, files: &mut Vec<Part>) {
    if let Some(file) = as_file(value) {
        files.push(file);
        return;
    }
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_files(item, files)),
        Value::Object(fields) => fields.values().for_each(|item| collect_files(item, files)),
        _ => {}
    }
}

/// `None` for ordinary data, such as an object with a key that no part has, or a `url` alone.
fn as_file(value: &Value) -> Option<Part> {
    let fields = value.as_object()?;
    let has_only_part_keys = fields.keys().all(|key| PART_KEYS.contains(&key.as_str()));
    let has_file_key = ["raw", "filename", "mediaType"]
        .into_iter()
        .any(|key| fields.contains_key(key));
    if !has_only_part_keys || !has_file_key {
        return None;
    }
    Part::deserialize(value).ok().filter(is_file)
}

pub(super) fn is_file(part: &Part) -> bool {
    match part.content {
        Content::Raw(_) | Content::Url(_) => true,
        Content::Text(_) => part.filename.is_some(),
        Content::Data(_) => false,
    }
}

/// What the file holds. `None` for a file that is only a URL.
pub(super) fn bytes_of(file: &Part) -> Option<&[u8]> {
    match &file.content {
        Content::Raw(bytes) => Some(bytes),
        Content::Text(text) => Some(text.as_bytes()),
        Content::Url(_) | Content::Data(_) => None,
    }
}

/// The file's safe name, with its size or its URL, as in `chart.png (1.5 KiB)`.
pub(super) fn label(file: &Part) -> String {
    let detail = match &file.content {
        Content::Url(url) => clip(url, MAX_LABEL_CHARS),
        _ => size(bytes_of(file).unwrap_or_default()).to_string(),
    };
    format!("{} ({detail})", names::SafeName::of(file).numbered(1))
}

fn size(bytes: &[u8]) -> ByteSize {
    ByteSize::b(bytes.len() as u64)
}

/// Puts its size in place of the base64 of each large file in `value`.
pub(super) fn hide_large_files(value: &mut Value) {
    let is_large = value["raw"]
        .as_str()
        .is_some_and(|base64| base64.len() > MAX_SHOWN_BASE64_CHARS);
    if is_large && let Some(file) = as_file(value) {
        let size = size(bytes_of(&file).unwrap_or_default());
        value["raw"] = format!("({size}, not shown)").into();
        return;
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(hide_large_files),
        Value::Object(fields) => fields.values_mut().for_each(hide_large_files),
        _ => {}
    }
}
