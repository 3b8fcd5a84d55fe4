//! JSON Schemas, which fetch nothing and match patterns with a bound on backtracking.

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, ValidationError, ValidationOptions, Validator};
use muster_base::clip;
use serde_json::Value;
use std::fmt;
use std::sync::LazyLock;

/// A pattern with look-around or back-references may go back this often in one string. Past that, the value is invalid.
/// Any other pattern is matched in linear time.
const MAX_BACKTRACKING: usize = 100_000;

static DURATION: LazyLock<Validator> = LazyLock::new(|| validator_of_format("duration"));
static UUID: LazyLock<Validator> = LazyLock::new(|| validator_of_format("uuid"));

fn validator_of_format(format: &str) -> Validator {
    let options = jsonschema::options()
        .offline()
        .should_validate_formats(true);
    options
        .build(&serde_json::json!({"format": format}))
        .expect("it is a schema")
}

pub struct Schema {
    validator: Box<Validator>,
    /// The keys that its top level requires or describes.
    keys: Vec<String>,
    /// As JSON, for an agent to read.
    pub text: String,
}

/// Where a value fails its schema, and how.
#[derive(Debug)]
pub struct Violation {
    /// A JSON Pointer. It is empty for the value as a whole.
    pub pointer: String,
    pub message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if self.pointer.is_empty() {
            "the top level"
        } else {
            &self.pointer
        };
        write!(f, "at {place}: {}", self.message)
    }
}

impl From<ValidationError<'_>> for Violation {
    fn from(error: ValidationError<'_>) -> Self {
        let pointer = match error.kind() {
            ValidationErrorKind::Required {
                property: Value::String(name),
            } => error.instance_path().join(name.as_str()),
            _ => error.instance_path().clone(),
        };
        // The value may be megabytes long, and comes first in the library's message.
        let shown = match error.instance().as_ref() {
            Value::Object(_) => "the object".to_owned(),
            Value::Array(_) => "the list".to_owned(),
            Value::String(text) => Value::from(clip(text, 60)).to_string(),
            scalar => scalar.to_string(),
        };
        let example = match error.kind() {
            ValidationErrorKind::Format { format } if format == "date-time" => {
                ", such as 2026-01-31T09:00:00Z with its zone"
            }
            ValidationErrorKind::Format { format } if format == "time" => {
                ", such as 09:00:00Z with its zone"
            }
            _ => "",
        };
        let message = clip(&error.masked_with(shown).to_string(), 400) + example;
        Self {
            pointer: clip(pointer.as_str(), 200),
            message,
        }
    }
}

impl Schema {
    /// A plan's own schema, in which `format` is checked. On failure, gives the cause and a hint.
    pub fn compile(schema: &Value) -> Result<Self, (Violation, &'static str)> {
        let mut options = jsonschema::options().should_validate_formats(true);
        // An older draft knows fewer formats, but generators write `uuid` under any. Pydantic adds the version to that.
        for (name, standard) in [("duration", &DURATION), ("uuid", &UUID), ("uuid4", &UUID)] {
            options = options.with_format(name, |text: &str| standard.is_valid(&text.into()));
        }
        Self::build(options, schema)
    }

    /// A schema from a card or a tool. There `format` is only an annotation, since real tools break their own formats.
    pub fn compile_published(schema: &Value) -> Result<Self, (Violation, &'static str)> {
        Self::build(jsonschema::options().should_validate_formats(false), schema)
    }

    fn build(
        options: ValidationOptions<'_>,
        schema: &Value,
    ) -> Result<Self, (Violation, &'static str)> {
        let patterns = PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKING);
        let built = options
            .offline()
            .with_pattern_options(patterns)
            .build(schema);
        let described = schema["properties"]
            .as_object()
            .into_iter()
            .flat_map(|properties| properties.keys().cloned());
        let required = schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .map(str::to_owned);
        let keys = described.chain(required).collect();
        built.map(|validator| Self { validator: Box::new(validator), keys, text: schema.to_string() }).map_err(|error| {
            let help = match error.kind() {
                ValidationErrorKind::Referencing(_) => {
                    "a `$ref` may point only inside its own schema, and nothing is fetched; copy the target into `$defs`"
                }
                ValidationErrorKind::Format { .. } => "write the pattern as a JavaScript regular expression, without the slashes",
                _ if error.instance_path().as_str().ends_with("/type") => "the types are object, array, string, number, integer, boolean and null",
                _ => "write JSON Schema 2020-12, or name an earlier draft in `$schema`",
            };
            (error.into(), help)
        })
    }

    /// Whether its top level requires or describes this key.
    pub(crate) fn mentions_key(&self, key: &str) -> bool {
        self.keys.iter().any(|own| own == key)
    }

    pub fn check(&self, value: &Value) -> Result<(), Violation> {
        if self.validator.is_valid(value) {
            Ok(())
        } else {
            Ok(self.validator.validate(value)?)
        }
    }
}
