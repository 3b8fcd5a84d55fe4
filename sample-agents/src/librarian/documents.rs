//! Lists and reads the files in the library's folder, and decides who may read each.

use super::caller::AssertedCaller;
use aws_lc_rs::digest::{SHA256, digest};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use walkdir::{DirEntry, WalkDir};

/// The name of a folder's access list, which covers everything in and under that folder.
const ACCESS_LIST_FILE: &str = ".readers";
const TEXT_EXTENSIONS: [&str; 4] = ["md", "markdown", "txt", "rst"];
const MAX_FILE_BYTES: u64 = 4 << 20;
/// How many bytes of a SHA-256 digest make up a version.
const VERSION_BYTES: usize = 6;

/// What is known of a file without reading it. If two listings of a file differ, the file or its
/// access lists have changed.
#[derive(Clone, PartialEq)]
pub(super) struct ListedFile {
    /// The path relative to the library's folder, which is how results name the file.
    pub source: String,
    path: PathBuf,
    /// The access lists of the folders above the file. A caller must be on all of them.
    access_lists: Vec<AccessList>,
    /// `None` if it is not a regular file, or its metadata cannot be read.
    stat: Option<FileStat>,
}

#[derive(Clone, PartialEq)]
struct FileStat {
    bytes: u64,
    modified: SystemTime,
}

/// The only callers who may read what is in a folder.
#[derive(Clone, PartialEq)]
struct AccessList {
    /// Each is a caller's subject, or `role:` and the name of a role.
    entries: Vec<String>,
}

pub(super) struct Document {
    pub file: ListedFile,
    /// The content, or the reason why the file cannot be read.
    pub content: Result<VersionedText, String>,
}

pub(super) struct VersionedText {
    /// The [`version_of`] the text.
    pub version: String,
    /// The text, with every line ending normalized to `\n`.
    pub text: String,
}

/// A short hash that changes whenever `text` does.
pub(super) fn version_of(text: &str) -> String {
    let hash = digest(&SHA256, text.as_bytes());
    hex::encode(&hash.as_ref()[..VERSION_BYTES])
}

/// Lists every file under `folder`, sorted by name. Hidden files and folders are skipped, and
/// symbolic links are not followed.
pub(super) fn list_files(folder: &Path) -> Vec<ListedFile> {
    let is_hidden = |entry: &DirEntry| entry.file_name().to_string_lossy().starts_with('.');
    WalkDir::new(folder)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| !is_hidden(entry))
        .filter_map(|entry| match entry {
            Ok(entry) if entry.file_type().is_dir() => None,
            Ok(entry) => ListedFile::new(folder, entry.path(), FileStat::of(&entry)),
            // An entry that cannot be opened is still listed, so that it is reported as unreadable.
            Err(error) => ListedFile::new(folder, error.path()?, None),
        })
        .collect()
}

impl ListedFile {
    fn new(library_folder: &Path, path: &Path, stat: Option<FileStat>) -> Option<Self> {
        let source = path.strip_prefix(library_folder).ok()?;
        let access_lists = path
            .ancestors()
            .skip(1)
            .take_while(|ancestor| ancestor.starts_with(library_folder))
            .filter_map(AccessList::of_folder)
            .collect();
        Some(Self {
            source: source.to_string_lossy().into(),
            path: path.to_owned(),
            access_lists,
            stat,
        })
    }

    pub(super) fn permits(&self, caller: &AssertedCaller) -> bool {
        self.access_lists.iter().all(|list| list.includes(caller))
    }

    pub(super) fn into_document(self) -> Document {
        Document {
            content: self.read_content(),
            file: self,
        }
    }

    fn read_content(&self) -> Result<VersionedText, String> {
        let Some(stat) = &self.stat else {
            return Err("it is not a plain file that can be opened".into());
        };
        if !has_text_extension(&self.path) {
            return Err("only .md, .txt and .rst files are read".into());
        }
        if stat.bytes > MAX_FILE_BYTES {
            return Err("it is larger than the limit of 4 MiB; split it".into());
        }
        let raw_text = read_text(&self.path)?;
        let text = raw_text.lines().collect::<Vec<_>>().join("\n");
        Ok(VersionedText {
            version: version_of(&text),
            text,
        })
    }
}

impl FileStat {
    fn of(entry: &DirEntry) -> Option<Self> {
        let metadata = entry.metadata().ok()?;
        if !metadata.is_file() {
            return None;
        }
        Some(Self {
            bytes: metadata.len(),
            modified: metadata.modified().ok()?,
        })
    }
}

impl AccessList {
    /// Returns `None` if the folder has no access list. A list that exists but cannot be read
    /// counts as empty, so it admits nobody.
    fn of_folder(folder: &Path) -> Option<Self> {
        let path = folder.join(ACCESS_LIST_FILE);
        // Unlike `exists`, this also finds a broken symbolic link.
        if path.symlink_metadata().is_err() {
            return None;
        }
        let text = read_text(&path).unwrap_or_default();
        let entries = text
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(str::to_owned)
            .collect();
        Some(Self { entries })
    }

    fn includes(&self, caller: &AssertedCaller) -> bool {
        self.entries
            .iter()
            .any(|entry| match entry.strip_prefix("role:") {
                Some(role) => caller.has_role(role.trim()),
                None => *entry == caller.subject,
            })
    }
}

fn has_text_extension(path: &Path) -> bool {
    let Some(extension) = path.extension() else {
        return false;
    };
    TEXT_EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}

/// Reads a file as UTF-8, or in the encoding that its byte order mark names.
fn read_text(path: &Path) -> Result<String, String> {
    let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
    let (text, _encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        Err("it is not UTF-8; save it so".into())
    } else {
        Ok(text.into_owned())
    }
}
