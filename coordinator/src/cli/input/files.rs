//! Reads the files that users give, and writes those that they ask for.

use a2a_types::Content;
use a2a_types::{MAX_BODY_BYTES, Part};
use muster_core::plan::Source;
use muster_server::service::{Code, Failure};
use std::fs::File;
use std::io::{BufRead, Read};
use std::path::Path;

fn open(path: &Path) -> Result<Box<dyn Read>, String> {
    Ok(match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(File::open(path).map_err(|error| format!("it cannot be opened: {error}"))?),
    })
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    open(path)?
        .take(MAX_BODY_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| format!("it cannot be read: {error}"))?;
    if bytes.len() > MAX_BODY_BYTES {
        Err(format!(
            "it is larger than the limit of {} MiB",
            MAX_BODY_BYTES >> 20
        ))
    } else {
        Ok(bytes)
    }
}

fn read_text(path: &Path) -> Result<String, String> {
    let bytes = read(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        Err("it is not UTF-8; save it as that".into())
    } else {
        Ok(text.into_owned())
    }
}

pub(crate) fn unusable(path: &Path, why: impl std::fmt::Display) -> Failure {
    Code::Invalid.because(format!(
        "{}: {why}",
        if path == "-" {
            Path::new("standard input")
        } else {
            path
        }
        .display()
    ))
}

/// A file to send in a message.
pub(crate) fn part(path: &Path) -> Result<Part, Failure> {
    Ok(Part {
        filename: path
            .file_name()
            .map(|name| name.to_string_lossy().into_owned()),
        media_type: Some(
            mime_guess::from_path(path)
                .first_or_octet_stream()
                .to_string(),
        ),
        ..Content::Raw(read(path).map_err(|why| unusable(path, why))?).into()
    })
}

pub(crate) fn text(path: &Path) -> Result<String, Failure> {
    read_text(path).map_err(|why| unusable(path, why))
}

/// A plan, with the schema files that it names.
pub(crate) fn plan(path: &Path) -> Result<Source, Failure> {
    let folder = path
        .parent()
        .filter(|folder| *folder != "")
        .unwrap_or(Path::new("."));
    Ok(with_schemas(
        path.display().to_string(),
        text(path)?,
        folder,
    ))
}

pub(crate) fn with_schemas(name: String, plan: String, folder: &Path) -> Source {
    Source::gather(name, plan, |file| read_text(&folder.join(file)))
}

/// The lines of a file of any size that are not blank, with their numbers.
pub(crate) fn lines(
    path: &Path,
) -> Result<impl Iterator<Item = Result<(usize, String), Failure>>, Failure> {
    let decoded =
        encoding_rs_io::DecodeReaderBytes::new(open(path).map_err(|why| unusable(path, why))?);
    let lines =
        std::io::BufReader::new(decoded)
            .split(b'\n')
            .zip(1..)
            .map(move |(line, number)| {
                line.map(|line| (number, String::from_utf8_lossy(&line).into_owned()))
                    .map_err(|error| unusable(path, error))
            });
    Ok(lines.filter(|line| !line.as_ref().is_ok_and(|(_, line)| line.trim().is_empty())))
}

/// A new file for its owner alone, which appears whole or not at all.
pub(crate) struct Draft {
    pub file: tempfile::NamedTempFile,
    pub target: std::path::PathBuf,
}

impl Draft {
    pub(crate) fn of(target: &Path) -> Result<Self, Failure> {
        if target.exists() {
            return Err(unusable(target, "it is there already; name a new file"));
        }
        let file = tempfile::NamedTempFile::new_in(target.with_file_name("."));
        Ok(Self {
            file: file.map_err(|error| {
                unusable(target, format!("it cannot be written: {}", error.kind()))
            })?,
            target: target.into(),
        })
    }

    pub(crate) fn path(&self) -> &Path {
        self.file.path()
    }

    pub(crate) fn keep(self) -> Result<(), Failure> {
        let Self { file, target } = self;
        let kept = file
            .as_file()
            .sync_all()
            .and_then(|()| Ok(file.persist_noclobber(&target)?));
        kept.and_then(|_| File::open(target.with_file_name("."))?.sync_all())
            .map_err(|error| unusable(&target, error))
    }
}
