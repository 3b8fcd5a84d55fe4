//! Text in aligned columns, with no borders.

use super::{comma_separated, one_line};
use comfy_table::{ContentArrangement, Table, presets};
use std::fmt::Display;

/// The spaces between two columns.
const COLUMN_GAP: u16 = 2;

/// A cell with more characters than this widens its column no further. It is still printed whole,
/// and pushes the rest of its own row to the right.
const MAX_ALIGNED_CHARS: usize = 200;

/// Aligns the rows by the width that their cells take on a terminal. Rows may differ in length.
///
/// Each row gives exactly one line, whatever the terminal's width, and each cell is escaped.
pub(crate) fn render(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<String>> = rows
        .iter()
        .map(|row| row.iter().map(|cell| one_line(cell)).collect())
        .collect();

    // comfy-table can wrap a long cell, but cannot let it overflow. So it lays out a placeholder,
    // which is swapped for the cell afterwards. No escaped cell can contain a NUL.
    let placeholder = "\0".repeat(MAX_ALIGNED_CHARS);
    let overflows = |cell: &str| cell.chars().count() > MAX_ALIGNED_CHARS;

    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_content_arrangement(ContentArrangement::Disabled);
    for row in &rows {
        let cells = row
            .iter()
            .map(|cell| if overflows(cell) { &placeholder } else { cell });
        table.add_row(cells);
    }
    for column in table.column_iter_mut() {
        // comfy-table makes an empty column one space wide, so that space counts toward the gap.
        let mut cells = rows.iter().filter_map(|row| row.get(column.index));
        let is_empty = cells.all(String::is_empty);
        let gap = if is_empty { COLUMN_GAP - 1 } else { COLUMN_GAP };
        column.set_padding((0, gap));
    }

    let mut lines = Vec::new();
    for (mut line, row) in table.lines().zip(&rows) {
        for cell in row.iter().filter(|cell| overflows(cell)) {
            line = line.replacen(&placeholder, cell, 1);
        }
        lines.push(line.trim_end().to_owned());
    }
    lines.join("\n")
}

pub(crate) fn render_with_heading(
    heading: &[&str],
    body: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut rows = vec![heading.iter().map(ToString::to_string).collect()];
    rows.extend(body);
    render(&rows)
}

/// Makes a row from values of different types.
pub(crate) fn row<const N: usize>(cells: [&dyn Display; N]) -> Vec<String> {
    cells.iter().map(ToString::to_string).collect()
}

/// A table that describes one thing, with a label and a value in each row.
#[derive(Default)]
pub(crate) struct PropertyTable {
    rows: Vec<Vec<String>>,
}

impl PropertyTable {
    pub(crate) fn add(&mut self, label: &str, value: impl Display) {
        self.rows.push(row([&label, &value]));
    }

    /// Adds a row if there is a value.
    pub(crate) fn add_optional(&mut self, label: &str, value: Option<impl Display>) {
        if let Some(value) = value {
            self.add(label, value);
        }
    }

    /// Adds a row with the values separated by commas, if there are any.
    pub(crate) fn add_list(&mut self, label: &str, values: &[impl Display]) {
        let list = comma_separated(values);
        if !list.is_empty() {
            self.add(label, list);
        }
    }

    pub(crate) fn render(&self) -> String {
        render(&self.rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_two_spaces_apart_and_no_line_ends_in_a_space() {
        let rows = [
            row([&"NAME", &"", &"STATE", &"DETAIL"]),
            row([&"a", &"", &"ok", &""]),
            row([&"short"]),
        ];
        assert_eq!(render(&rows), "NAME     STATE  DETAIL\na        ok\nshort");
        assert_eq!(render(&[]), "");
    }

    #[test]
    fn wide_characters_are_aligned_by_their_width() {
        let rows = [
            row([&"台積電", &"cjk"]),
            row([&"🚀", &"emoji"]),
            row([&"e\u{301}", &"accent"]),
            row([&"abc", &"ascii"]),
        ];
        assert_eq!(
            render(&rows),
            "台積電  cjk\n🚀      emoji\ne\u{301}       accent\nabc     ascii"
        );
    }

    #[test]
    fn control_characters_in_cells_are_escaped() {
        let rows = [row([&"a\nb\tc", &"\u{1b}[2J"]), row([&"\0", &"d"])];
        assert_eq!(render(&rows), "a b c   \\u001b[2J\n\\u0000  d");
    }

    #[test]
    fn a_long_cell_is_neither_wrapped_nor_cut() {
        let long = "word ".repeat(20_000) + "end";
        let rows = [row([&long, &"a", &long]), row([&"short", &"b", &"c"])];
        assert_eq!(
            render(&rows),
            format!("{long}  a  {long}\n{:MAX_ALIGNED_CHARS$}  b  c", "short")
        );
    }
}
