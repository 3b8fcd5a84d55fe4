//! `--input`, with the flags that say how to read it.

use super::files;
use crate::cli::client::ApiClient;
use crate::cli::output::Printer;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use muster_core::input::{DecimalMark, InputError, InputFormat, InputText};
use muster_core::plan::Source;
use muster_server::service::{ErrorCode, PlanChoice, PlanView, ServiceError};
use serde_json::Value;
use std::path::{Path, PathBuf};
use strum::VariantNames;

#[derive(Args)]
pub(crate) struct InputArgs {
    /// A file of JSON, JSON Lines, YAML, CSV or TSV, or - for standard input
    #[arg(long, value_name = "FILE")]
    pub input: Option<PathBuf>,
    /// The format of --input [default: by its extension, or else json]
    #[arg(
        long,
        value_name = "FORMAT",
        requires = "input",
        value_parser = PossibleValuesParser::new(InputFormat::VARIANTS)
            .try_map(|word| word.parse::<InputFormat>())
    )]
    pub input_format: Option<InputFormat>,
    /// The decimal mark in a table, if its numbers could be read both ways, as 1.234 can
    #[arg(
        long,
        value_name = "MARK",
        requires = "input",
        value_parser = PossibleValuesParser::new(DecimalMark::VARIANTS)
            .try_map(|word| word.parse::<DecimalMark>())
    )]
    pub input_decimal: Option<DecimalMark>,
}

impl InputArgs {
    /// Reads the input, and prints any warnings about it. `None` if there is no `--input`.
    ///
    /// `schema` is the JSON Schema that the input must pass, if that is known. It types the columns
    /// of a table.
    pub(crate) fn read(&self, schema: Option<&Value>) -> Result<Option<Value>, ServiceError> {
        self.read_with_hint(schema, "")
    }

    /// Like [`Self::read`]. `hint` ends the error for a file that is taken for JSON, and is not.
    pub(super) fn read_with_hint(
        &self,
        schema: Option<&Value>,
        hint: &str,
    ) -> Result<Option<Value>, ServiceError> {
        let Some(path) = &self.input else {
            return Ok(None);
        };
        if !path.exists() && path.to_string_lossy().starts_with(['{', '[']) {
            return Err(
                ErrorCode::Invalid.because("`--input` takes a file; pipe JSON to `--input -`")
            );
        }
        let format = self
            .format(path)
            .map_err(|why| files::unusable(path, why))?;
        let file = InputText {
            format,
            text: files::read_input(path, format)?,
            decimal: self.input_decimal,
        };
        let is_json_by_default = file.format == InputFormat::Json && self.input_format.is_none();
        let hint = if is_json_by_default && !file.text.trim_start().starts_with(['{', '[']) {
            format!("; `--input-format` names another format{hint}")
        } else {
            String::new()
        };
        let parsed = file
            .read(schema)
            .map_err(|why| files::unusable(path, format_args!("{why}{hint}")))?;
        for warning in parsed.warnings {
            Printer { json: false }.warn(files::unusable(path, warning));
        }
        Ok(Some(parsed.value))
    }

    /// Whether [`Self::read`] would use a schema, so that it is worth a request to get one.
    pub(crate) fn uses_schema(&self) -> bool {
        let format = self.input.as_deref().map(|path| self.format(path));
        matches!(
            format,
            Some(Ok(InputFormat::Csv | InputFormat::Tsv | InputFormat::Jsonl))
        )
    }

    /// The input schema of a plan, if it has one and [`Self::read`] would use it.
    pub(crate) async fn schema_of_plan(
        &self,
        api: &ApiClient,
        plan: &PlanChoice,
    ) -> Result<Option<Value>, ServiceError> {
        match plan {
            PlanChoice::Source(source) => self.schema_of_source(source),
            PlanChoice::Name(name) if self.uses_schema() => {
                let stored: PlanView = api.get(&format!("/plans/{name}")).await?;
                Ok(stored.document.and_then(|plan| plan.get("input").cloned()))
            }
            _ => Ok(None),
        }
    }

    /// Like [`Self::schema_of_plan`], for a plan that was read from a file.
    pub(crate) fn schema_of_source(&self, source: &Source) -> Result<Option<Value>, ServiceError> {
        if !self.uses_schema() {
            return Ok(None);
        }
        Ok(source.input_schema()?)
    }

    fn format(&self, path: &Path) -> Result<InputFormat, InputError> {
        let by_name = InputFormat::of_file(&path.to_string_lossy())?;
        Ok(self.input_format.unwrap_or(by_name))
    }
}
