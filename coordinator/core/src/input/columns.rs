//! Matches a table's header with the schema of its rows.

use super::cells::CellType;
use super::error::{column_letters, quoted};
use super::layout::MAX_COLUMNS;
use super::records::{Record, trim};
use super::shape::{KnownNames, Shape, listed};
use super::{InputError, InputFault, results_table};
use muster_base::{counted, nearest};
use std::collections::{HashMap, HashSet};

/// A column whose cells go into the input.
pub(super) struct Column {
    /// From 0, among all the columns of the file.
    pub position: usize,
    /// As the file has it.
    pub header: String,
    /// What its cells are called in the input.
    pub key: String,
    pub cell_type: CellType,
}

pub(super) struct Header {
    pub record: Record,
    pub columns: Vec<Column>,
    /// The table came from `tasks results`. The columns that Muster added are not in `columns`.
    pub is_of_results: bool,
}

impl Header {
    pub(super) fn read(
        record: Record,
        row: &Shape<'_>,
        names: &KnownNames<'_>,
    ) -> Result<Self, InputError> {
        if record.filled().count() > MAX_COLUMNS {
            let why = format!("it has more than the limit of {MAX_COLUMNS} columns");
            return Err(InputFault::in_row(record.number, why).into());
        }
        let headers: Vec<_> = record.cells.iter().map(|cell| trim(cell)).collect();
        let is_of_results = headers.contains(&results_table::STATE);
        if is_of_results && headers.contains(&results_table::ITEM) {
            let why = format!(
                "these results have items in `{}`, and not in columns of their own, so they \
                 cannot be read back; give the items as JSON Lines",
                results_table::ITEM
            );
            return Err(InputFault::in_row(record.number, why).into());
        }
        let written: HashSet<_> = headers.iter().copied().collect();
        let mut columns = Vec::new();
        for (position, header) in headers.into_iter().enumerate() {
            let unguarded = results_table::unguarded(header);
            let own_name = if is_of_results {
                results_table::key_of_item_column(&unguarded)
            } else {
                Some(header)
            };
            let Some(own_name) = own_name.filter(|name| !name.is_empty()) else {
                continue;
            };
            // Beside a column `name`, a column `Name` is one of its own.
            let known = names.find(own_name).filter(|name| !written.contains(name));
            let key = known.unwrap_or(own_name);
            columns.push(Column {
                position,
                header: header.to_owned(),
                key: key.to_owned(),
                cell_type: CellType::of(&row.property(key)),
            });
        }
        let header = Self {
            record,
            columns,
            is_of_results,
        };
        header.check(row, names).map(|()| header)
    }

    /// Finds what would otherwise be a fault in every row.
    fn check(&self, row: &Shape<'_>, names: &KnownNames<'_>) -> Result<(), InputError> {
        let mut error = InputError::default();
        let fault = |why: String| InputFault::in_row(self.record.number, why);
        let mut position_by_key = HashMap::new();
        let mut unknown = Vec::new();
        for column in &self.columns {
            let in_column = |why| fault(why).in_column(column.position, &column.header);
            if let Some(first) = position_by_key.insert(column.key.as_str(), column.position) {
                error.add(in_column(format!(
                    "column {} has the same name; rename or remove one of them",
                    column_letters(first)
                )));
            } else if names.find(&column.key) != Some(column.key.as_str()) {
                unknown.push(column.header.as_str());
                if row.is_closed() {
                    error.add(in_column(format!(
                        "the input schema allows no such column; its columns are {}",
                        listed(&row.property_names())
                    )));
                }
            }
        }
        for name in row.required() {
            if !position_by_key.contains_key(name) {
                let fix = match nearest(name, unknown.iter().copied()) {
                    Some(header) => format!("rename {} if it is that", quoted(header)),
                    None => "add it".to_owned(),
                };
                error.add(fault(format!(
                    "the header has no column {}, which the input schema requires; {fix}",
                    quoted(name)
                )));
            }
        }
        error.into_result()?;

        if self.columns.is_empty() {
            let why = "it has only the columns that `tasks results` adds; keep the items' own too";
            return Err(fault(why.to_owned()).into());
        }
        // With no required column, nothing else shows that the header is missing.
        let expected = row.property_names();
        if !expected.is_empty() && unknown.len() == self.columns.len() {
            let why = format!(
                "it is taken for the header, but has none of the input schema's columns, which \
                 are {}; add a header, or rename its columns",
                listed(&expected)
            );
            return Err(fault(why).into());
        }
        Ok(())
    }

    /// Fails if the row's cells may not be under the right headers. `fewest_cells` is the length of
    /// the shortest row below the header.
    pub(super) fn check_alignment(
        &self,
        row: &Record,
        fewest_cells: usize,
    ) -> Result<(), Box<InputFault>> {
        let header_row = self.record.number;
        let has_header = |position| {
            let cell: Option<&String> = self.record.cells.get(position);
            cell.is_some_and(|cell| !cell.is_empty())
        };
        let mut cells = row.cells.iter().enumerate();
        if let Some((position, cell)) =
            cells.find(|(position, cell)| !cell.is_empty() && !has_header(*position))
        {
            let why = format!(
                "{} has no header above it in row {header_row}; name the column, or put a cell \
                 that holds the delimiter in quotes",
                quoted(cell)
            );
            let fault = InputFault::in_row(row.number, why).in_column(position, "");
            return Err(fault.into());
        }
        // An empty last cell that an unquoted delimiter has pushed out leaves no other trace.
        let is_too_long = row.cells.len() > self.record.cells.len().max(fewest_cells);
        if row.cells.len() < self.record.extent() || is_too_long {
            let why = format!(
                "it has {}, and the header in row {header_row} has {}; give it one cell for each \
                 column, or remove the row",
                counted(row.cells.len(), "cell"),
                self.record.extent()
            );
            return Err(InputFault::in_row(row.number, why).into());
        }
        Ok(())
    }
}
