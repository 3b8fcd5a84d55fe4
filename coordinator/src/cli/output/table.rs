//! Text in aligned columns, with no borders.

use super::{comma_separated, one_line};
use std::fmt::Display;

/// Rows in aligned columns. The last column is left as it is.
pub(crate) fn render(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| one_line(cell).chars().count())
            .max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{:width$}", one_line(cell), width = *width.min(&200)));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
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
