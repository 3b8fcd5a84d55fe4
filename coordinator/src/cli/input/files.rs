//! Reads the files that users name, with errors that name the file. The path `-` is standard input.

use a2a_types::MAX_BODY_BYTES;
use agent_card::PublicKey;
use encoding_rs_io::DecodeReaderBytes;
use muster_core::input::InputFormat;
use muster_server::service::{ErrorCode, ServiceError};
use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

/// The extensions of plans, their tests and agents' files.
pub(crate) const DOCUMENT_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// What to do about a file that is not UTF-8.
const FIX_FOR_TEXT: &str = "save the file as that";
const FIX_FOR_TABLE: &str = "in Excel, choose \"CSV UTF-8\" when you save the sheet";

/// The failure for a file or folder that cannot be used, in the form `PATH: why`.
pub(crate) fn unusable(path: &Path, why: impl Display) -> ServiceError {
    if path == "-" {
        ErrorCode::Invalid.because(format!("standard input: {why}"))
    } else {
        ErrorCode::Invalid.because(format!("{}: {why}", path.display()))
    }
}

pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>, ServiceError> {
    read_limited(path).map_err(|why| unusable(path, why))
}

pub(crate) fn read_text(path: &Path) -> Result<String, ServiceError> {
    read_text_or_reason(path).map_err(|why| unusable(path, why))
}

/// Like [`read_text`], for a task's input.
pub(crate) fn read_input(path: &Path, format: InputFormat) -> Result<String, ServiceError> {
    let fix = match format {
        InputFormat::Csv | InputFormat::Tsv => FIX_FOR_TABLE,
        InputFormat::Json | InputFormat::Jsonl | InputFormat::Yaml => FIX_FOR_TEXT,
    };
    read_decoded(path, fix).map_err(|why| unusable(path, why))
}

/// Like [`read_text`], for a caller that names the file in the error itself.
pub(super) fn read_text_or_reason(path: &Path) -> Result<String, String> {
    read_decoded(path, FIX_FOR_TEXT)
}

fn read_decoded(path: &Path, fix: &str) -> Result<String, String> {
    let bytes = read_limited(path)?;
    // This also reads UTF-16, if the file starts with a byte order mark.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let first_bad = text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
        let line = line_number(&text, first_bad);
        return Err(format!("line {line} is not UTF-8; {fix}"));
    }
    Ok(text.into_owned())
}

/// Reads a JWK, a JWK set or PEM.
pub(crate) fn read_public_keys(path: &Path) -> Result<Vec<PublicKey>, ServiceError> {
    PublicKey::read_all(&read_text(path)?).map_err(|why| unusable(path, why))
}

pub(crate) struct NumberedLine {
    /// The first line of a file is number 1.
    pub number: usize,
    pub text: String,
}

/// Reads a file of any size line by line, and skips the lines that are blank.
pub(crate) fn read_lines(
    path: &Path,
) -> Result<impl Iterator<Item = Result<NumberedLine, ServiceError>>, ServiceError> {
    let file = open(path).map_err(|why| unusable(path, why))?;
    let reader = BufReader::new(DecodeReaderBytes::new(file));
    let lines = reader.split(b'\n').zip(1..).map(move |(bytes, number)| {
        let bytes = bytes.map_err(|error| unusable(path, error))?;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        Ok(NumberedLine { number, text })
    });
    Ok(lines.filter(|line| !line.as_ref().is_ok_and(|line| line.text.trim().is_empty())))
}

/// The number of the line of `text` that holds the byte at `offset`, counted from 1.
pub(crate) fn line_number(text: &str, offset: usize) -> usize {
    text[..offset].matches('\n').count() + 1
}

fn open(path: &Path) -> Result<Box<dyn Read>, String> {
    if path.to_str() == Some("-") {
        return Ok(Box::new(std::io::stdin()));
    }
    let file = File::open(path).map_err(|error| format!("it cannot be opened: {error}"))?;
    Ok(Box::new(file))
}

/// Reads a whole file, unless it is too large to fit in a request.
fn read_limited(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    open(path)?
        .take(MAX_BODY_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| format!("it cannot be read: {error}"))?;
    if bytes.len() > MAX_BODY_BYTES {
        let limit_mib = MAX_BODY_BYTES >> 20;
        return Err(format!("it is larger than the limit of {limit_mib} MiB"));
    }
    Ok(bytes)
}
