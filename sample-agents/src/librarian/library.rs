//! Answers the librarian's requests, from a snapshot of the folder.
//!
//! The folder is read at start-up, and again when an operator publishes. Access lists are also read
//! for every request, so that revoking access takes effect at once.

use super::caller::AssertedCaller;
use super::documents::{Document, ListedFile, list_files};
use super::index::SearchIndex;
use crate::skill::{JobResult, data_result, lock};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

// How many passages a question returns.
const DEFAULT_PASSAGE_LIMIT: f64 = 5.0;
const MAX_PASSAGE_LIMIT: f64 = 50.0;

#[derive(Deserialize)]
#[serde(untagged, expecting = "it needs `question`, `citations` or `publish`")]
pub(super) enum LibraryRequest {
    /// Finds the passages that are relevant to a question, up to `limit` of them.
    Retrieve {
        question: String,
        limit: Option<f64>,
    },
    /// Checks citations against the index.
    Verify { citations: Vec<Citation> },
    /// Counts the documents, after reading the folder again if `publish` is true.
    Publish { publish: bool },
}

#[derive(Deserialize)]
pub(super) struct Citation {
    /// The id of the cited passage.
    id: String,
    quote: String,
}

pub(super) struct Library {
    folder: PathBuf,
    snapshot: Mutex<FolderSnapshot>,
}

/// The documents as they were when the folder was last read.
struct FolderSnapshot {
    documents: Vec<Document>,
    /// An index for each set of documents that some caller may read, built on first use. The key
    /// says, for each of `documents`, whether it is in the set.
    indexes: HashMap<Vec<bool>, SearchIndex>,
}

impl FolderSnapshot {
    fn read(folder: &Path) -> Result<Self, String> {
        if let Err(error) = std::fs::read_dir(folder) {
            return Err(format!("the library's folder cannot be read: {error}"));
        }
        Ok(Self {
            documents: list_files(folder)
                .into_iter()
                .map(ListedFile::into_document)
                .collect(),
            indexes: HashMap::new(),
        })
    }

    /// The part of the snapshot that `caller` may read. `current_files` is the folder as it is now.
    fn view_for(
        &mut self,
        caller: &AssertedCaller,
        current_files: &[ListedFile],
    ) -> Result<CallerView<'_>, String> {
        let mut index_key = Vec::new();
        let mut documents = Vec::new();
        for document in &self.documents {
            let is_permitted = may_read(caller, document, current_files);
            index_key.push(is_permitted);
            if is_permitted {
                documents.push(document);
            }
        }
        let index = match self.indexes.entry(index_key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let index = SearchIndex::build(&documents).map_err(|error| error.to_string())?;
                entry.insert(index)
            }
        };
        Ok(CallerView { documents, index })
    }
}

/// A caller needs permission both in the snapshot and in the folder as it is now, unless the file
/// has since been deleted.
fn may_read(caller: &AssertedCaller, document: &Document, current_files: &[ListedFile]) -> bool {
    let mut current = current_files
        .iter()
        .filter(|file| file.source == document.file.source);
    document.file.permits(caller) && current.all(|file| file.permits(caller))
}

impl Library {
    pub(super) fn open(folder: &Path) -> Result<Self, String> {
        Ok(Self {
            folder: folder.to_owned(),
            snapshot: Mutex::new(FolderSnapshot::read(folder)?),
        })
    }

    /// Answers one request. This reads files, so call it where blocking is allowed.
    pub(super) fn handle(&self, caller: &AssertedCaller, request: LibraryRequest) -> JobResult {
        if let LibraryRequest::Publish { publish: true } = request {
            self.publish(caller)?;
        }
        let current_files = list_files(&self.folder);
        let mut snapshot = lock(&self.snapshot);
        let view = snapshot.view_for(caller, &current_files)?;

        let mut result = match request {
            LibraryRequest::Retrieve { question, limit } => view.retrieve(&question, limit)?,
            LibraryRequest::Verify { citations } => view.verify(&citations),
            LibraryRequest::Publish { .. } => json!({"documents": view.indexed_count()}),
        };
        result["index"] = view.index.version.as_str().into();
        result["unreadable"] = view.unreadable_documents().into();
        result["stale"] = view.is_stale(caller, &current_files).into();
        data_result(result)
    }

    /// Replaces the snapshot with the folder's current content.
    fn publish(&self, caller: &AssertedCaller) -> Result<(), String> {
        if !caller.has_role("operator") {
            return Err("only an operator may publish an index".into());
        }
        // Read before locking, so that other requests are still answered in the meantime.
        let snapshot = FolderSnapshot::read(&self.folder)?;
        *lock(&self.snapshot) = snapshot;
        Ok(())
    }
}

/// The documents that one caller may read, and their index.
struct CallerView<'a> {
    documents: Vec<&'a Document>,
    index: &'a SearchIndex,
}

impl CallerView<'_> {
    fn retrieve(&self, question: &str, limit: Option<f64>) -> Result<Value, String> {
        let limit = limit
            .unwrap_or(DEFAULT_PASSAGE_LIMIT)
            .clamp(1.0, MAX_PASSAGE_LIMIT) as usize;
        let passages = self
            .index
            .search(question, limit)
            .map_err(|error| error.to_string())?;
        let note = passages
            .is_empty()
            .then_some("No passage that you may read bears on this question.");
        Ok(json!({"passages": passages, "note": note}))
    }

    fn verify(&self, citations: &[Citation]) -> Value {
        let mut faults = Vec::new();
        for citation in citations {
            if let Err(reason) = self.check_citation(citation) {
                faults.push(json!({"id": citation.id, "why": reason}));
            }
        }
        json!({"resolved": faults.is_empty(), "faults": faults})
    }

    /// Checks that the cited passage exists and holds the quotation, ignoring how it is spaced.
    fn check_citation(&self, citation: &Citation) -> Result<(), &'static str> {
        let Some(passage) = self.index.passage(&citation.id) else {
            return Err("the index has no such passage");
        };
        let quote = collapse_whitespace(&citation.quote);
        if quote.is_empty() || !collapse_whitespace(&passage.text).contains(&quote) {
            return Err("the passage does not hold that quotation");
        }
        Ok(())
    }

    fn indexed_count(&self) -> usize {
        let documents = self.documents.iter();
        documents
            .filter(|document| document.content.is_ok())
            .count()
    }

    /// The documents that are missing from the index because their files could not be read.
    fn unreadable_documents(&self) -> Vec<Value> {
        let mut unreadable = Vec::new();
        for document in &self.documents {
            if let Err(reason) = &document.content {
                unreadable.push(json!({"source": document.file.source, "why": reason}));
            }
        }
        unreadable
    }

    /// Whether the files that `caller` may read have changed since the snapshot was taken.
    fn is_stale(&self, caller: &AssertedCaller, current_files: &[ListedFile]) -> bool {
        let permitted_now = current_files.iter().filter(|file| file.permits(caller));
        let in_snapshot = self.documents.iter().map(|document| &document.file);
        !permitted_now.eq(in_snapshot)
    }
}

fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
