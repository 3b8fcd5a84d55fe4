//! Typed access to the fields of a card's JSON. Each warning and error carries the field's path.

use crate::{CardError, Warning};
use a2a_types::Metadata;
use serde_json::Value;
use std::cell::RefCell;

pub(crate) type Result<T> = std::result::Result<T, CardError>;

/// Reads the fields of one JSON object in a card.
///
/// Keys are given in camelCase, and also match their snake_case spelling. A `null` counts as
/// absent. A value of the wrong type is an error.
pub(crate) struct FieldReader<'a> {
    /// The object's path from the root of the card, such as `skills[0]`.
    path: String,
    pub(crate) map: &'a Metadata,
    /// Shared by the readers of all the objects in one card.
    warnings: &'a RefCell<Vec<Warning>>,
}

impl<'a> FieldReader<'a> {
    pub(crate) fn root(map: &'a Metadata, warnings: &'a RefCell<Vec<Warning>>) -> Self {
        Self {
            path: String::new(),
            map,
            warnings,
        }
    }

    pub(crate) fn warn(&self, key: &str, message: impl Into<String>) {
        self.warnings.borrow_mut().push(Warning {
            path: join_path(&self.path, key),
            message: message.into(),
        });
    }

    pub(crate) fn error(&self, key: &str, problem: impl Into<String>) -> CardError {
        CardError::BadValue {
            path: join_path(&self.path, key),
            problem: problem.into(),
        }
    }

    pub(crate) fn type_error(&self, key: &str, expected: &str, found: &Value) -> CardError {
        let found = match found {
            Value::Null => "null",
            Value::Bool(_) => "true or false",
            Value::Number(_) => "a number",
            Value::String(_) => "a string",
            Value::Array(_) => "a list",
            Value::Object(_) => "an object",
        };
        self.error(key, format!("must be {expected}, but is {found}"))
    }

    /// Warns of keys that are not in `known`, keys in snake_case, and null values.
    pub(crate) fn warn_of_unexpected_keys(&self, known: &[&str]) {
        for (key, value) in self.map {
            let standard_name = known
                .iter()
                .find(|name| *name == key || snake_case(name) == *key);
            match standard_name {
                None => self.warn(key, "is not an A2A 1.0 field, and is ignored"),
                Some(_) if value.is_null() => self.warn(key, "is null, and is read as absent"),
                Some(name) if name != key => self.warn(key, format!("is read as `{name}`")),
                Some(_) => {}
            }
        }
    }

    /// Warns of each of the `required` keys that is absent.
    pub(crate) fn warn_if_missing(&self, required: &[&str]) {
        for key in required.iter().filter(|key| self.get(key).is_none()) {
            self.warn(key, "is missing");
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&'a Value> {
        let present = |key: &str| self.map.get(key).filter(|value| !value.is_null());
        present(key).or_else(|| present(&snake_case(key)))
    }

    /// Gets a field and converts it. `expected` names the type in the error, such as "a string".
    fn get_as<T>(
        &self,
        key: &str,
        expected: &str,
        convert: fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.get(key) else {
            return Ok(None);
        };
        match convert(value) {
            Some(converted) => Ok(Some(converted)),
            None => Err(self.type_error(key, expected, value)),
        }
    }

    /// An empty string counts as absent, as it does in protobuf.
    pub(crate) fn string(&self, key: &str) -> Result<Option<&'a str>> {
        let text = self.get_as(key, "a string", Value::as_str)?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    pub(crate) fn string_or_empty(&self, key: &str) -> Result<String> {
        Ok(self.string(key)?.unwrap_or_default().to_owned())
    }

    pub(crate) fn required_string(&self, key: &str) -> Result<&'a str> {
        self.string(key)?
            .ok_or_else(|| self.error(key, "is missing"))
    }

    pub(crate) fn bool_or_false(&self, key: &str) -> Result<bool> {
        let flag = self.get_as(key, "true or false", Value::as_bool)?;
        Ok(flag.unwrap_or(false))
    }

    pub(crate) fn object(&self, key: &str) -> Result<Option<Self>> {
        let map = self.get_as(key, "an object", Value::as_object)?;
        Ok(map.map(|map| self.child(key, map)))
    }

    /// A copy of an object's JSON, which is empty if the field is absent.
    pub(crate) fn raw_object(&self, key: &str) -> Result<Metadata> {
        let map = self.get_as(key, "an object", Value::as_object)?;
        Ok(map.cloned().unwrap_or_default())
    }

    fn child(&self, key: &str, map: &'a Metadata) -> Self {
        Self {
            path: join_path(&self.path, key),
            map,
            warnings: self.warnings,
        }
    }

    /// Converts each item of a list. `convert` also gets the item's key, such as `skills[0]`. An
    /// absent list is empty.
    fn list<T>(
        &self,
        key: &str,
        expected: &str,
        convert: impl Fn(&str, &'a Value) -> Option<T>,
    ) -> Result<Vec<T>> {
        let Some(items) = self.get_as(key, "a list", Value::as_array)? else {
            return Ok(Vec::new());
        };
        items
            .iter()
            .enumerate()
            .map(|(index, item)| {
                let item_key = format!("{key}[{index}]");
                convert(&item_key, item).ok_or_else(|| self.type_error(&item_key, expected, item))
            })
            .collect()
    }

    pub(crate) fn strings(&self, key: &str) -> Result<Vec<String>> {
        self.list(key, "a string", |_, item| item.as_str().map(str::to_owned))
    }

    pub(crate) fn objects(&self, key: &str) -> Result<Vec<Self>> {
        self.list(key, "an object", |key, item| {
            item.as_object().map(|map| self.child(key, map))
        })
    }
}

/// The path of the field `key` in the object at `parent`. The root's path is empty.
pub(crate) fn join_path(parent: &str, key: &str) -> String {
    if parent.is_empty() {
        key.to_owned()
    } else {
        format!("{parent}.{key}")
    }
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        if letter.is_ascii_uppercase() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}
