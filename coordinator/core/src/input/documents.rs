//! Reads the formats whose values have types of their own: JSON, JSON Lines and YAML.

use super::error::{line_at, quoted};
use super::rows::{self, SizeBudget};
use super::shape::ListShape;
use super::{InputError, InputFault};
use crate::plan::{self, json};
use a2a_types::MAX_JSON_DEPTH;
use a2a_types::unreadable::{describe_number, first_inexact_number};
use serde::de::IgnoredAny;
use serde_json::Value;

pub(super) fn read_json(text: &str) -> Result<Value, InputError> {
    if let Some((offset, number)) = first_inexact_number(text.as_bytes()) {
        let line = line_at(text, offset);
        let why = format!("line {line} has {}", describe_number(number));
        return Err(InputError::of_file(why));
    }
    serde_json::from_str(text).map_err(|error| {
        InputError::of_file(if a2a_types::comment_in_json(text).is_some() {
            let line = error.line();
            format!("line {line} has a comment, which JSON does not allow; remove it")
        } else if a2a_types::is_text_too_deep(text.as_bytes()) {
            format!("it nests more than {MAX_JSON_DEPTH} levels deep")
        } else {
            format!("it is not valid JSON: {error}")
        })
    })
}

/// Gives a list with a value for each line that is not blank.
pub(super) fn read_json_lines(text: &str, schema: Option<&Value>) -> Result<Value, InputError> {
    let list = ListShape::find(schema)?;
    let mut budget = SizeBudget::default();
    let mut error = InputError::default();
    let mut values = Vec::new();
    let mut line_numbers = Vec::new();
    let text = text.replace("\r\n", "\n");
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        if line.trim().is_empty() {
            continue;
        }
        budget.spend(1, line.len())?;
        match read_line(line) {
            Ok(value) => {
                values.push(value);
                line_numbers.push(number);
            }
            Err(why) => error.add(InputFault::in_line(number, why)),
        }
    }
    if values.is_empty() && error.faults.is_empty() {
        return Err(InputError::of_file("it is empty"));
    }
    let is_whole = error.faults.is_empty();
    if !is_whole && serde_json::from_str::<IgnoredAny>(&text).is_ok() && text.trim().contains('\n')
    {
        return Err(InputError::of_file(
            "it is one JSON value over several lines, and not JSON Lines; name it .json",
        ));
    }
    let input = list.wrap(values);
    for violation in rows::violations(&list, &input) {
        match violation.row {
            Some(row) => error.add(InputFault {
                field: (!violation.path.is_empty()).then(|| violation.path.join(".")),
                ..InputFault::in_line(line_numbers[row], violation.message)
            }),
            // A list that lacks its unreadable lines may be too short for no other reason.
            None if is_whole => error.add(InputFault::of_file(violation.message)),
            None => {}
        }
    }
    error.into_result().map(|()| input)
}

fn read_line(line: &str) -> Result<Value, String> {
    if let Some((_, number)) = first_inexact_number(line.as_bytes()) {
        return Err(format!("it has {}", describe_number(number)));
    }
    serde_json::from_str(line)
        .map(json::normalised)
        .map_err(|error| {
            // The parser has seen only this line, so its own number for the line would mislead.
            let why = error.to_string().replace(" line 1 ", " ");
            format!("it is not valid JSON: {why}; each line must hold one whole value")
        })
}

pub(super) fn read_yaml(text: &str) -> Result<Value, InputError> {
    if text.len() > plan::MAX_YAML_BYTES {
        return Err(InputError::of_file(format!(
            "it is larger than the limit of {} MiB for YAML; save it as JSON, JSON Lines or CSV",
            plan::MAX_YAML_BYTES >> 20
        )));
    }
    if text.trim().is_empty() {
        return Err(InputError::of_file("it is empty"));
    }
    if let Some((offset, number)) = plan::first_padded_number(text) {
        let why = format!(
            "YAML would read {} as a number, and drop the zero in front; put it in quotes",
            quoted(&number)
        );
        return Err(InputFault::in_line(line_at(text, offset), why).into());
    }
    plan::read_yaml("input", text).map_err(|diagnostics| {
        let mut error = InputError::default();
        for diagnostic in diagnostics {
            let message = match diagnostic.help {
                Some(help) => format!("{}; {help}", diagnostic.message),
                None => diagnostic.message,
            };
            error.add(InputFault::in_line(diagnostic.line, message));
        }
        error
    })
}
