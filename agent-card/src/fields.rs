//! Reads the fields of one JSON object, noting each oddity and naming the path of each fault.

use crate::{CardError, Warning};
use a2a_types::Metadata;
use serde_json::Value;
use std::cell::RefCell;

pub(crate) type Result<T> = std::result::Result<T, CardError>;

pub(crate) struct Fields<'a> {
    path: String,
    pub(crate) map: &'a Metadata,
    warnings: &'a RefCell<Vec<Warning>>,
}

impl<'a> Fields<'a> {
    pub(crate) fn root(map: &'a Metadata, warnings: &'a RefCell<Vec<Warning>>) -> Self {
        Self {
            path: String::new(),
            map,
            warnings,
        }
    }

    fn path_to(&self, key: &str) -> String {
        if self.path.is_empty() {
            key.to_owned()
        } else {
            format!("{}.{key}", self.path)
        }
    }

    pub(crate) fn warn(&self, key: &str, message: impl Into<String>) {
        self.warnings.borrow_mut().push(Warning {
            path: self.path_to(key),
            message: message.into(),
        });
    }

    pub(crate) fn fault(&self, key: &str, problem: impl Into<String>) -> CardError {
        CardError::BadValue {
            path: self.path_to(key),
            problem: problem.into(),
        }
    }

    pub(crate) fn wrong_type(&self, key: &str, wanted: &str, found: &Value) -> CardError {
        let found = match found {
            Value::Null => "null",
            Value::Bool(_) => "true or false",
            Value::Number(_) => "a number",
            Value::String(_) => "a string",
            Value::Array(_) => "a list",
            Value::Object(_) => "an object",
        };
        self.fault(key, format!("must be {wanted}, but is {found}"))
    }

    /// Warns of nulls, `snake_case` names and keys outside `known`.
    pub(crate) fn expect_keys(&self, known: &[&str]) {
        for (key, value) in self.map {
            match known
                .iter()
                .find(|name| *name == key || snake_case(name) == *key)
            {
                None => self.warn(key, "is not an A2A 1.0 field, and is ignored"),
                Some(_) if value.is_null() => self.warn(key, "is null, and is read as absent"),
                Some(name) if name != key => self.warn(key, format!("is read as `{name}`")),
                Some(_) => {}
            }
        }
    }

    /// Warns of each of the `required` keys that is absent.
    pub(crate) fn miss(&self, required: &[&str]) {
        for key in required.iter().filter(|key| self.get(key).is_none()) {
            self.warn(key, "is missing");
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&'a Value> {
        let present = |key: &str| self.map.get(key).filter(|value| !value.is_null());
        present(key).or_else(|| present(&snake_case(key)))
    }

    fn typed<T>(
        &self,
        key: &str,
        wanted: &str,
        read: fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        self.get(key)
            .map(|value| read(value).ok_or_else(|| self.wrong_type(key, wanted, value)))
            .transpose()
    }

    pub(crate) fn text(&self, key: &str) -> Result<Option<&'a str>> {
        Ok(self
            .typed(key, "a string", Value::as_str)?
            .filter(|text| !text.is_empty()))
    }

    pub(crate) fn text_or_empty(&self, key: &str) -> Result<String> {
        Ok(self.text(key)?.unwrap_or_default().to_owned())
    }

    pub(crate) fn required_text(&self, key: &str) -> Result<&'a str> {
        self.text(key)?.ok_or_else(|| self.fault(key, "is missing"))
    }

    pub(crate) fn flag(&self, key: &str) -> Result<bool> {
        Ok(self
            .typed(key, "true or false", Value::as_bool)?
            .unwrap_or(false))
    }

    pub(crate) fn object(&self, key: &str) -> Result<Option<Self>> {
        Ok(self
            .typed(key, "an object", Value::as_object)?
            .map(|map| self.child(key, map)))
    }

    fn child(&self, key: &str, map: &'a Metadata) -> Self {
        Self {
            path: self.path_to(key),
            map,
            warnings: self.warnings,
        }
    }

    fn list<T>(
        &self,
        key: &str,
        wanted: &str,
        read: impl Fn(&str, &'a Value) -> Option<T>,
    ) -> Result<Vec<T>> {
        let items = self
            .typed(key, "a list", Value::as_array)?
            .into_iter()
            .flatten()
            .enumerate();
        items
            .map(|(index, item)| {
                let key = format!("{key}[{index}]");
                read(&key, item).ok_or_else(|| self.wrong_type(&key, wanted, item))
            })
            .collect()
    }

    pub(crate) fn texts(&self, key: &str) -> Result<Vec<String>> {
        self.list(key, "a string", |_, item| item.as_str().map(str::to_owned))
    }

    pub(crate) fn objects(&self, key: &str) -> Result<Vec<Self>> {
        self.list(key, "an object", |key, item| {
            item.as_object().map(|map| self.child(key, map))
        })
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
