//! Reads an input from the text of a file: JSON, JSON Lines, YAML, CSV or TSV.
//!
//! The command line, `plans test` and the operator API all call [`InputText::read`], so a file
//! means the same to each. They turn the file's bytes into text first.
//!
//! A table becomes a list of maps, in these stages:
//!
//! | Module | Job |
//! |---|---|
//! | `shape` | Finds the list in the schema, and the type of each column |
//! | `records` | Splits the text into rows and cells, and numbers them as a spreadsheet does |
//! | `layout` | Finds the delimiter and the header |
//! | `columns` | Matches the header with the schema |
//! | `cells`, `numbers` | Give each cell its type |
//! | `table` | Joins those stages |
//! | `rows` | Checks the list against the schema |
//!
//! What must hold: a cell is read as its author meant it, or the file is refused with the row, the
//! column and the cause. A row that is left out, other than an empty one, is named in a warning.

mod cells;
mod columns;
mod documents;
mod error;
mod layout;
mod numbers;
mod records;
pub mod results_table;
mod rows;
mod shape;
mod table;
#[cfg(test)]
mod tests;

pub use error::{InputError, InputFault};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{EnumString, VariantNames};

#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, EnumString, VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum InputFormat {
    Json,
    Jsonl,
    Yaml,
    Csv,
    Tsv,
}

impl InputFormat {
    /// The format that a file's extension stands for. Any other file is taken for JSON, except a
    /// workbook, which is refused.
    pub fn of_file(name: &str) -> Result<Self, InputError> {
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        match extension.to_ascii_lowercase().as_str() {
            "csv" => Ok(Self::Csv),
            "tsv" | "tab" => Ok(Self::Tsv),
            "jsonl" | "ndjson" => Ok(Self::Jsonl),
            "yaml" | "yml" => Ok(Self::Yaml),
            "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" | "numbers" => Err(InputError::of_file(
                "it is a workbook, which Muster does not read; save the sheet as CSV (UTF-8)",
            )),
            _ => Ok(Self::Json),
        }
    }
}

/// What stands between the whole part of a number and its fraction.
#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, EnumString, VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DecimalMark {
    Point,
    Comma,
}

/// The text of an input's file, and how to read it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InputText {
    pub text: String,
    pub format: InputFormat,
    /// The decimal mark of a table's numbers. It is needed only if they do not show it themselves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decimal: Option<DecimalMark>,
}

/// An input that has been read.
#[derive(Debug)]
pub struct ParsedInput {
    pub value: Value,
    /// What its author should know, such as that a row was taken for a title.
    pub warnings: Vec<String>,
}

impl InputText {
    /// `schema` is the JSON Schema that the input must pass. It types the columns of a table. A
    /// table and JSON Lines are also checked against it here, while their rows still have numbers.
    pub fn read(&self, schema: Option<&Value>) -> Result<ParsedInput, InputError> {
        let text = self.text.trim_start_matches('\u{feff}');
        let without_warnings = |value| ParsedInput {
            value,
            warnings: Vec::new(),
        };
        match self.format {
            InputFormat::Json => documents::read_json(text).map(without_warnings),
            InputFormat::Jsonl => documents::read_json_lines(text, schema).map(without_warnings),
            InputFormat::Yaml => documents::read_yaml(text).map(without_warnings),
            InputFormat::Csv => table::read(text, layout::CSV_DELIMITERS, self.decimal, schema),
            InputFormat::Tsv => table::read(text, b"\t", self.decimal, schema),
        }
    }
}
