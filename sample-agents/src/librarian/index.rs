//! A full-text index of passages, in SQLite's FTS5.
//!
//! An index holds only the documents that one caller may read. Other documents must not be in it
//! even if they were filtered from the results, because they would still affect the ranking.

use super::documents::{Document, VersionedText, version_of};
use crate::skill::split_words;
use rusqlite::Connection;
use serde::Serialize;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

const MAX_PASSAGE_LINES: usize = 20;
const MAX_SEARCH_TERMS: usize = 64;
/// Words that are too common to search for.
const STOP_WORDS: &str = "a about an and any are as at be by can could did do does for from get \
    has have how i if in is it its many may me much must my of on or our s should tell that the \
    their there this to was we what what's when where which who why will with would you";

/// A paragraph of a document, with any heading just above it.
#[derive(Clone, Serialize)]
pub(super) struct Passage {
    /// The id that a citation gives, such as `leave.md@0123456789ab#L1-3`.
    pub id: String,
    /// The document's path in the library.
    source: String,
    /// The document's version.
    version: String,
    /// The numbers of the first and the last line, counted from 1.
    lines: [usize; 2],
    pub text: String,
}

pub(super) struct SearchIndex {
    /// A hash of the paths and versions of the indexed documents.
    pub version: String,
    /// A passage's position here is its `rowid` in the database.
    passages: Vec<Passage>,
    db: Connection,
}

impl SearchIndex {
    /// Indexes the documents, skipping those whose content could not be read.
    pub(super) fn build(documents: &[&Document]) -> rusqlite::Result<Self> {
        let mut passages = Vec::new();
        let mut manifest = String::new();
        for document in documents {
            let Ok(content) = &document.content else {
                continue;
            };
            let source = &document.file.source;
            passages.extend(split_into_passages(source, content));
            manifest += &format!("{source}\0{}\0", content.version);
        }

        let db = Connection::open_in_memory()?;
        db.execute_batch(
            "CREATE VIRTUAL TABLE passages \
             USING fts5(text, content = '', tokenize = 'porter unicode61'); BEGIN",
        )?;
        for (row, passage) in (0u32..).zip(&passages) {
            db.execute(
                "INSERT INTO passages (rowid, text) VALUES (?, ?)",
                (row, &passage.text),
            )?;
        }
        db.execute_batch("COMMIT")?;
        Ok(Self {
            version: version_of(&manifest),
            passages,
            db,
        })
    }

    pub(super) fn passage(&self, id: &str) -> Option<&Passage> {
        self.passages.iter().find(|passage| passage.id == id)
    }

    /// Up to `limit` passages that hold at least half of the question's search terms, ranked by
    /// BM25.
    pub(super) fn search(&self, question: &str, limit: usize) -> rusqlite::Result<Vec<&Passage>> {
        let terms = search_terms(question);
        if terms.is_empty() {
            return Ok(Vec::new());
        }
        let mut terms_in_passage = vec![0; self.passages.len()];
        for term in &terms {
            for row in self.matching_rows(term)? {
                terms_in_passage[row] += 1;
            }
        }
        let min_terms = terms.len().div_ceil(2);
        let ranked_rows = self.matching_rows(&terms.join(" OR "))?;
        let passages = ranked_rows
            .into_iter()
            .filter(|row| terms_in_passage[*row] >= min_terms)
            .take(limit)
            .map(|row| &self.passages[row]);
        Ok(passages.collect())
    }

    /// The positions of the passages that match an FTS5 query, best first.
    fn matching_rows(&self, query: &str) -> rusqlite::Result<Vec<usize>> {
        self.db
            .prepare("SELECT rowid FROM passages WHERE passages MATCH ? ORDER BY rank, rowid")?
            .query_map([query], |row| Ok(row.get::<_, u32>(0)? as usize))?
            .collect()
    }
}

/// The question's distinct words, without stop words. Each is quoted, so that FTS5 cannot read it
/// as an operator.
fn search_terms(question: &str) -> Vec<String> {
    let is_stop_word = |word: &str| STOP_WORDS.split_whitespace().any(|stop| stop == word);
    let terms: BTreeSet<_> = split_words(question)
        .into_iter()
        .filter(|word| !is_stop_word(word))
        .map(|word| format!("\"{word}\""))
        .collect();
    terms.into_iter().take(MAX_SEARCH_TERMS).collect()
}

fn split_into_passages(source: &str, content: &VersionedText) -> Vec<Passage> {
    let version = &content.version;
    let lines: Vec<_> = content.text.lines().collect();
    let to_passage = |range: RangeInclusive<usize>| {
        let first_line = range.start() + 1;
        let last_line = range.end() + 1;
        Passage {
            id: format!("{source}@{version}#L{first_line}-{last_line}"),
            source: source.into(),
            version: version.clone(),
            lines: [first_line, last_line],
            text: lines[range].join("\n"),
        }
    };
    passage_ranges(&lines).into_iter().map(to_passage).collect()
}

/// The indexes of each passage's lines. A passage ends at a blank line, unless that follows a
/// heading, or when it reaches [`MAX_PASSAGE_LINES`].
fn passage_ranges(lines: &[&str]) -> Vec<RangeInclusive<usize>> {
    let is_blank = |line: &str| line.trim().is_empty();
    let mut ranges = Vec::new();
    let mut current_start = None;
    for (index, line) in lines.iter().enumerate() {
        if is_blank(line) {
            continue;
        }
        let start = *current_start.get_or_insert(index);
        let is_heading = line.starts_with('#');
        let ends_paragraph = match lines.get(index + 1) {
            Some(next) => is_blank(next) && !is_heading,
            None => true,
        };
        let is_full = index + 1 - start >= MAX_PASSAGE_LINES;
        if ends_paragraph || is_full {
            ranges.push(start..=index);
            current_start = None;
        }
    }
    ranges
}
