//! A full-text index, in SQLite's FTS5, of just the documents that one reader may see. No other counts towards a score.

use super::documents::{Document, version_of};
use rusqlite::Connection;
use serde::Serialize;
use std::collections::BTreeSet;

const MAX_PASSAGE_LINES: usize = 20;
const MAX_TERMS: usize = 64;
const COMMON_WORDS: &str = "a about an and any are as at be by can could did do does for from get has have how i if in is it its many \
    may me much must my of on or our s should tell that the their there this to was we what what's when where which who why will with would you";

#[derive(Clone, Serialize)]
pub(super) struct Passage {
    /// What an answer cites it by.
    pub id: String,
    source: String,
    version: String,
    /// The first and the last, from 1.
    lines: [usize; 2],
    pub text: String,
}

pub(super) struct Index {
    pub version: String,
    passages: Vec<Passage>,
    db: Connection,
}

/// A paragraph, with any heading just above it.
fn passages<'a>(source: &'a str, version: &'a str, text: &'a str) -> Vec<Passage> {
    let (lines, mut found, mut first): (Vec<_>, _, _) = (text.lines().collect(), Vec::new(), None);
    for (at, line) in lines
        .iter()
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty())
    {
        let start = *first.get_or_insert(at);
        let ends_a_paragraph = lines
            .get(at + 1)
            .is_none_or(|next| next.trim().is_empty() && !line.starts_with('#'));
        if ends_a_paragraph || at + 1 - start >= MAX_PASSAGE_LINES {
            let id = format!("{source}@{version}#L{}-{}", start + 1, at + 1);
            found.push(Passage {
                id,
                source: source.into(),
                version: version.into(),
                lines: [start + 1, at + 1],
                text: lines[start..=at].join("\n"),
            });
            first = None;
        }
    }
    found
}

impl Index {
    pub(super) fn of(documents: &[&Document]) -> rusqlite::Result<Self> {
        let readable = || {
            documents.iter().filter_map(|document| {
                Some((&document.file.source, document.content.as_ref().ok()?))
            })
        };
        let all: Vec<_> = readable()
            .flat_map(|(source, (version, text))| passages(source, version, text))
            .collect();
        let db = Connection::open_in_memory()?;
        db.execute_batch(
            "CREATE VIRTUAL TABLE passages USING fts5(text, content = '', tokenize = 'porter unicode61'); BEGIN",
        )?;
        for (row, passage) in (0u32..).zip(&all) {
            db.execute(
                "INSERT INTO passages (rowid, text) VALUES (?, ?)",
                (row, &passage.text),
            )?;
        }
        db.execute_batch("COMMIT")?;
        let listing: String = readable()
            .map(|(source, (version, _))| format!("{source}\0{version}\0"))
            .collect();
        Ok(Self {
            version: version_of(&listing),
            passages: all,
            db,
        })
    }

    pub(super) fn passage(&self, id: &str) -> Option<&Passage> {
        self.passages.iter().find(|passage| passage.id == id)
    }

    fn matches(&self, query: &str) -> rusqlite::Result<Vec<u32>> {
        self.db
            .prepare("SELECT rowid FROM passages WHERE passages MATCH ? ORDER BY rank, rowid")?
            .query_map([query], |row| row.get(0))?
            .collect()
    }

    /// The best by BM25, of those that hold at least half of the question's telling words.
    pub(super) fn search(&self, question: &str, most: usize) -> rusqlite::Result<Vec<&Passage>> {
        let telling = crate::words(question)
            .into_iter()
            .filter(|word| !COMMON_WORDS.split_whitespace().any(|common| common == word));
        // In quotes, a word is no operator.
        let terms: Vec<_> = telling
            .map(|word| format!("\"{word}\""))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .take(MAX_TERMS)
            .collect();
        if terms.is_empty() {
            return Ok(Vec::new());
        }
        let mut held = vec![0; self.passages.len()];
        for term in &terms {
            self.matches(term)?
                .into_iter()
                .for_each(|row| held[row as usize] += 1);
        }
        let relevant = self
            .matches(&terms.join(" OR "))?
            .into_iter()
            .filter(|row| 2 * held[*row as usize] >= terms.len());
        Ok(relevant
            .take(most)
            .map(|row| &self.passages[row as usize])
            .collect())
    }
}
