//! Reads the files that users give.

use crate::plan::Source;
use crate::service::{Code, Failure};
use a2a_types::{Content, MAX_BODY_BYTES, Part};
use std::fs::File;
use std::io::Read;
use std::path::Path;

fn read(path: &Path) -> Result<Vec<u8>, String> {
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(File::open(path).map_err(|error| format!("it cannot be opened: {error}"))?),
    };
    let mut bytes = Vec::new();
    source
        .take(MAX_BODY_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| format!("it cannot be read: {error}"))?;
    if bytes.len() > MAX_BODY_BYTES {
        Err(format!("it is larger than the limit of {} MiB", MAX_BODY_BYTES >> 20))
    } else {
        Ok(bytes)
    }
}

fn read_text(path: &Path) -> Result<String, String> {
    let bytes = read(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed { Err("it is not UTF-8; save it as that".into()) } else { Ok(text.into_owned()) }
}

pub(super) fn unusable(path: &Path, why: impl std::fmt::Display) -> Failure {
    Code::Invalid.because(format!("{}: {why}", if path == "-" { Path::new("standard input") } else { path }.display()))
}

/// A file to send in a message.
pub(super) fn part(path: &Path) -> Result<Part, Failure> {
    Ok(Part {
        filename: path.file_name().map(|name| name.to_string_lossy().into_owned()),
        media_type: Some(mime_guess::from_path(path).first_or_octet_stream().to_string()),
        ..Content::Raw(read(path).map_err(|why| unusable(path, why))?).into()
    })
}

pub(super) fn text(path: &Path) -> Result<String, Failure> {
    read_text(path).map_err(|why| unusable(path, why))
}

/// A plan, with the schema files that it names.
pub(super) fn plan(path: &Path) -> Result<Source, Failure> {
    let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
    Ok(with_schemas(path.display().to_string(), text(path)?, folder))
}

pub(super) fn with_schemas(name: String, plan: String, folder: &Path) -> Source {
    Source::gather(name, plan, |file| read_text(&folder.join(file)))
}
