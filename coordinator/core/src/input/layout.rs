//! Finds a table's delimiter and its header, from the rows at its top.
//!
//! Each possible delimiter is tried. The best is the one whose header has the most of the schema's
//! names, and then the one under which the most rows are as long as the header.

use super::numbers::Spelling;
use super::records::{Record, records, trim};
use super::shape::KnownNames;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// In a tie the later one wins, since it is the less likely to be a part of a cell's text.
pub(super) const CSV_DELIMITERS: &[u8] = b"|,;\t";
pub(super) const MAX_COLUMNS: usize = 1000;
/// Spreadsheets save empty cells after the last column, up to this many in all.
pub(super) const MAX_CELLS_IN_A_ROW: usize = 16_384;
/// How many rows, not counting empty ones, may be above the header.
const MAX_TITLE_ROWS: usize = 20;
const SAMPLE_ROWS: usize = 100;

pub(super) struct Layout<'a> {
    /// The table's text, without a `sep=` line.
    text: &'a str,
    delimiter: u8,
    /// How many rows that are not empty come before the header.
    pub title_rows: usize,
}

/// How well a delimiter explains the text. The fields are compared in this order.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    known_headers: usize,
    has_several_columns: bool,
    rows_like_header: usize,
    columns: usize,
}

impl<'a> Layout<'a> {
    pub(super) fn find(text: &'a str, delimiters: &[u8], names: &KnownNames<'_>) -> Self {
        let stated = stated_delimiter(text);
        let text = stated.map_or(text, |(_, rest)| rest);
        let candidates = stated.map_or(delimiters.to_vec(), |(delimiter, _)| vec![delimiter]);
        let tried = candidates.into_iter().map(|delimiter| {
            let rows = records(text, delimiter, MAX_CELLS_IN_A_ROW);
            let sample: Vec<_> = rows.take(SAMPLE_ROWS).collect();
            let title_rows =
                header_by_names(&sample, names).unwrap_or_else(|| header_by_width(&sample));
            let layout = Self {
                text,
                delimiter,
                title_rows,
            };
            (Fit::of(&sample[title_rows..], names), layout)
        });
        let best = tried.max_by(|(one, _), (other, _)| one.cmp(other));
        best.expect("there is a delimiter to try").1
    }

    /// All the rows, from the first title.
    pub(super) fn records(&self) -> impl Iterator<Item = Record> + use<'a> {
        records(self.text, self.delimiter, MAX_CELLS_IN_A_ROW + 1)
    }
}

impl Fit {
    /// `rows` begin with the header.
    fn of(rows: &[Record], names: &KnownNames<'_>) -> Self {
        let Some(header) = rows.first() else {
            return Self::default();
        };
        let is_like_header =
            |row: &&Record| row.quote_fault.is_none() && row.cells.len() == header.cells.len();
        Self {
            known_headers: count_known(header, names),
            has_several_columns: header.cells.len() > 1,
            rows_like_header: rows.iter().filter(is_like_header).count(),
            columns: header.filled().count(),
        }
    }
}

/// Excel takes the delimiter from a first line such as `sep=;`, and does not show that line.
fn stated_delimiter(text: &str) -> Option<(u8, &str)> {
    let (line, rest) = text.split_once('\n')?;
    match line.trim_matches('"').as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter] => Some((*delimiter, rest)),
        _ => None,
    }
}

fn count_known(row: &Record, names: &KnownNames<'_>) -> usize {
    let known = row.filled().filter_map(|cell| names.find(trim(cell)));
    known.count()
}

/// The position of the row with the most of the schema's names, if any row has one.
fn header_by_names(sample: &[Record], names: &KnownNames<'_>) -> Option<usize> {
    let candidates = sample.iter().take(MAX_TITLE_ROWS + 1).enumerate();
    let (known, _, Reverse(position)) = candidates
        .map(|(position, row)| {
            let known = count_known(row, names);
            (known, row.filled().count() > 1, Reverse(position))
        })
        .max()?;
    // One name alone may be a cell's value, under a header that the schema does not know.
    let is_convincing = known > 1
        || (known == 1 && position <= header_by_width(sample))
        || (known == 1 && sample[position].filled().count() == 1);
    is_convincing.then_some(position)
}

/// The position of the first row that is no title. A title is narrower than the table, and either
/// is a single cell or has an empty row between it and the table.
fn header_by_width(sample: &[Record]) -> usize {
    let mut rows_by_extent = BTreeMap::new();
    for row in sample.iter().filter(|row| row.filled().count() > 1) {
        *rows_by_extent.entry(row.extent()).or_insert(0) += 1;
    }
    let Some((usual_extent, _)) = rows_by_extent.into_iter().max_by_key(|(_, rows)| *rows) else {
        return 0;
    };
    let is_wide = |row: &Record| row.filled().count() > 1 && row.extent() >= usual_extent;
    let first_wide = sample.iter().position(is_wide).unwrap_or(0);
    let is_title = |position: usize| {
        let rows_between = sample[first_wide].number - sample[position].number;
        sample[position].filled().count() == 1 || rows_between > first_wide - position
    };
    let header = (0..first_wide).take_while(|row| is_title(*row)).count();

    // A single column with delimiters in some of its cells must not lose its top rows.
    let below = &sample[header + 1..];
    let split_rows = below.iter().filter(|row| row.cells.len() > 1).count();
    let has_words = sample[header]
        .filled()
        .any(|cell| Spelling::parse(cell).is_none());
    if header <= MAX_TITLE_ROWS && split_rows * 2 > below.len() && has_words {
        header
    } else {
        0
    }
}
