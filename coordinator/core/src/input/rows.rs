//! What tables and JSON Lines share: a bound on their size, and the check of each row.

use super::InputError;
use super::shape::ListShape;
use crate::plan::Schema;
use a2a_types::{MAX_BODY_BYTES, MAX_JSON_VALUES};
use serde_json::Value;

/// Counts what a file comes to as JSON. A table repeats its header in every row, so that can be far
/// more than the file's own size.
#[derive(Default)]
pub(super) struct SizeBudget {
    values: usize,
    bytes: usize,
}

impl SizeBudget {
    pub(super) fn spend(&mut self, values: usize, bytes: usize) -> Result<(), InputError> {
        self.values += values;
        self.bytes += bytes;
        let limit = if self.values > MAX_JSON_VALUES {
            format!("{MAX_JSON_VALUES} values")
        } else if self.bytes > MAX_BODY_BYTES {
            format!("{} MiB", MAX_BODY_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(InputError::of_file(format!(
            "as JSON it is larger than the limit of {limit}; split it, or remove the columns that \
             the plan does not read"
        )))
    }
}

/// A place where the input fails its schema.
pub(super) struct RowViolation {
    /// The position in the list, or `None` if no single row is at fault.
    pub row: Option<usize>,
    /// The keys that lead from the row to the value.
    pub path: Vec<String>,
    /// There is no value at that path.
    pub is_missing: bool,
    pub message: String,
}

/// `input` is what [`ListShape::wrap`] gave. A schema that does not compile finds nothing here,
/// since its plan is refused anyway.
pub(super) fn violations(list: &ListShape<'_>, input: &Value) -> Vec<RowViolation> {
    let Some(Ok(schema)) = list.schema.map(Schema::compile) else {
        return Vec::new();
    };
    let (rows, list_pointer) = match list.key {
        Some(key) => {
            let escaped = key.replace('~', "~0").replace('/', "~1");
            (&input[key], format!("/{escaped}/"))
        }
        None => (input, "/".to_owned()),
    };
    let mut found = Vec::new();
    for violation in schema.violations(input) {
        let within_list = violation.pointer.strip_prefix(&list_pointer);
        let mut segments = within_list.unwrap_or_default().split('/');
        let index: Option<usize> = segments.next().and_then(|index| index.parse().ok());
        let row = index.filter(|index| rows.get(*index).is_some());
        let unescape = |key: &str| key.replace("~1", "/").replace("~0", "~");
        let path = segments.map(unescape).collect();
        found.push(RowViolation {
            row,
            path,
            is_missing: input.pointer(&violation.pointer).is_none(),
            message: match row {
                Some(_) => violation.message,
                None => format!("it fails the input schema {violation}"),
            },
        });
    }
    found
}
