//! Splits a table's text into rows and cells.
//!
//! The `csv` crate does the splitting. It accepts any text, and passes over empty lines. So this
//! module also counts those lines, and looks for quotes that would swallow the cells after them.

use super::InputFault;

/// A row that has something in it.
pub(super) struct Record {
    /// As a spreadsheet numbers it. A cell with line breaks in it is still one row.
    pub number: usize,
    /// Without the spaces around each, unless they are inside its quotes.
    pub cells: Vec<String>,
    /// Set if its quotes are wrong, so that neither its cells nor later rows can be trusted.
    pub quote_fault: Option<Box<InputFault>>,
}

impl Record {
    pub(super) fn filled(&self) -> impl Iterator<Item = &str> {
        let cells = self.cells.iter().map(String::as_str);
        cells.filter(|cell| !cell.is_empty())
    }

    /// How many cells it has, up to the last one that is not empty.
    pub(super) fn extent(&self) -> usize {
        let last = self.cells.iter().rposition(|cell| !cell.is_empty());
        last.map_or(0, |position| position + 1)
    }
}

/// The rows of `text`, whose lines must end in `\n`. Only the first `max_cells` of a row are kept.
pub(super) fn records(text: &str, delimiter: u8, max_cells: usize) -> impl Iterator<Item = Record> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut fields = csv::StringRecord::new();
    let mut number = 0;
    let all = std::iter::from_fn(move || {
        let start = reader.position().byte() as usize;
        // Reading cannot fail: the text is in memory, and its rows may have any length.
        if !reader.read_record(&mut fields).ok()? {
            return None;
        }
        let consumed = &text[start..reader.position().byte() as usize];
        let source = consumed.trim_start_matches('\n');
        number += consumed.len() - source.len() + 1;
        Some(to_record(number, source, fields.iter().take(max_cells)))
    });
    all.filter(|record| record.extent() > 0 || record.quote_fault.is_some())
}

/// Compares each field with the `source` that it was read from.
fn to_record<'a>(number: usize, source: &str, fields: impl Iterator<Item = &'a str>) -> Record {
    let mut cells = Vec::new();
    let mut quote_fault = None;
    let mut rest = source;
    for (position, field) in fields.enumerate() {
        match read_cell(field, rest) {
            Ok((cell, source_bytes)) => {
                cells.push(cell);
                // One more byte is the delimiter.
                rest = rest.get(source_bytes + 1..).unwrap_or_default();
            }
            Err(why) => {
                let fault = InputFault::in_row(number, why).in_column(position, "");
                quote_fault = Some(Box::new(fault));
                cells.push(field.to_owned());
                rest = "";
            }
        }
    }
    Record {
        number,
        cells,
        quote_fault,
    }
}

/// The cell's text, and how many bytes of `source` it takes up.
fn read_cell(field: &str, source: &str) -> Result<(String, usize), &'static str> {
    if !source.starts_with('"') {
        let cell = trim(field);
        if !source.is_empty() && cell.starts_with('"') {
            return Err("a space comes before this cell's opening quote; remove the space");
        }
        return Ok((cell.to_owned(), field.len()));
    }
    // The crate adds whatever follows the closing quote to the field. Only spaces are harmless.
    for inside in [field, field.trim_end_matches(' ')] {
        let written = format!(
            "\"{}\"{}",
            inside.replace('"', "\"\""),
            &field[inside.len()..]
        );
        if source.starts_with(&written) {
            let cell = if trim(inside).is_empty() { "" } else { inside };
            return Ok((cell.to_owned(), written.len()));
        }
    }
    Err(
        "this cell opens a quote that is not closed at its end; close it, and write a quote \
         inside a cell twice",
    )
}

/// Removes spaces from both ends, with the invisible characters that pasted text brings.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}'))
}
