//! The folder of documents, and who may read each.

use super::caller::Reader;
use aws_lc_rs::digest::{SHA256, digest};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// In a folder, it lists the only callers and roles that may read what is in and beneath that folder.
const READERS: &str = ".readers";
const MAX_BYTES: u64 = 4 << 20;

/// A file, as the folder lists it.
#[derive(Clone, PartialEq)]
pub(super) struct File {
    pub source: String,
    path: PathBuf,
    /// One list for each folder on the way to it that has one.
    readers: Vec<Vec<String>>,
    stamp: Option<(u64, SystemTime)>,
}

pub(super) struct Document {
    pub file: File,
    /// Its version and its text, or else why it cannot be read.
    pub content: Result<(String, String), String>,
}

fn text_of(path: &Path) -> Result<String, String> {
    let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
    let (text, _, is_broken) = encoding_rs::UTF_8.decode(&bytes);
    if is_broken {
        Err("it is not UTF-8; save it so".into())
    } else {
        Ok(text.into_owned())
    }
}

pub(super) fn version_of(text: &str) -> String {
    hex::encode(&digest(&SHA256, text.as_bytes()).as_ref()[..6])
}

/// A list that cannot be read lets nobody in.
fn readers_in(folder: &Path) -> Option<Vec<String>> {
    folder.join(READERS).symlink_metadata().ok()?;
    let text = text_of(&folder.join(READERS)).unwrap_or_default();
    Some(
        text.lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(str::to_owned)
            .collect(),
    )
}

/// Hidden files are passed over, and no link is followed.
pub(super) fn list(folder: &Path) -> Vec<File> {
    let entries = walkdir::WalkDir::new(folder)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter();
    let entries =
        entries.filter_entry(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    let file = |entry: walkdir::Result<walkdir::DirEntry>| {
        let (path, facts) = match entry {
            Ok(entry) if entry.file_type().is_dir() => return None,
            Ok(entry) => (
                entry.path().to_owned(),
                entry.metadata().ok().filter(|facts| facts.is_file()),
            ),
            Err(error) => (error.path()?.to_owned(), None),
        };
        let readers = path
            .ancestors()
            .skip(1)
            .take_while(|above| above.starts_with(folder))
            .filter_map(readers_in)
            .collect();
        let stamp = facts.and_then(|facts| Some((facts.len(), facts.modified().ok()?)));
        Some(File {
            source: path.strip_prefix(folder).ok()?.to_string_lossy().into(),
            path,
            readers,
            stamp,
        })
    };
    entries.filter_map(file).collect()
}

impl File {
    pub(super) fn is_open_to(&self, reader: &Reader) -> bool {
        let names = |line: &String| {
            line.strip_prefix("role:")
                .map_or(*line == reader.sub, |role| {
                    reader.roles.iter().any(|own| own == role.trim())
                })
        };
        self.readers.iter().all(|list| list.iter().any(names))
    }

    pub(super) fn read(self) -> Document {
        let is_text = self.path.extension().is_some_and(|ending| {
            ["md", "markdown", "txt", "rst"]
                .iter()
                .any(|known| ending.eq_ignore_ascii_case(known))
        });
        let text = match self.stamp {
            None => Err("it is not a plain file that can be opened".into()),
            _ if !is_text => Err("only .md, .txt and .rst files are read".into()),
            Some((bytes, _)) if bytes > MAX_BYTES => {
                Err("it is larger than the limit of 4 MiB; split it".into())
            }
            _ => text_of(&self.path).map(|text| text.lines().collect::<Vec<_>>().join("\n")),
        };
        Document {
            content: text.map(|text| (version_of(&text), text)),
            file: self,
        }
    }
}
