//! Labels: the keys and values by which people find a task, such as `order=1042`.

use crate::Digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

/// The most labels that one task may have, whoever set them.
pub const MAX_LABELS: usize = 32;
const MAX_KEY_CHARS: usize = 64;
const MAX_VALUE_BYTES: usize = 256;

/// One label, within the limits. As text it is `KEY=VALUE`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, extend("pattern" = r"^[A-Za-z0-9][A-Za-z0-9._/-]{0,63}="))]
pub struct Label {
    key: String,
    value: String,
}

impl Label {
    /// The key of the label that names the schedule which started a task. Only Muster sets it.
    pub const SCHEDULE_KEY: &str = "schedule";

    /// An error says what is wrong with the key or the value.
    pub fn new(key: &str, value: &str) -> Result<Self, String> {
        Self::check_key(key)?;
        if value.len() > MAX_VALUE_BYTES {
            return Err(format!(
                "the value of label `{key}` has {} bytes, past the limit of {MAX_VALUE_BYTES}; \
                 use something short, such as an id",
                value.len()
            ));
        }
        Ok(Self {
            key: key.to_owned(),
            value: value.to_owned(),
        })
    }

    pub fn check_key(key: &str) -> Result<(), String> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
        if key.len() <= MAX_KEY_CHARS
            && key.starts_with(|c: char| c.is_ascii_alphanumeric())
            && key.chars().all(is_allowed)
        {
            return Ok(());
        }
        Err(format!(
            "`{key:.100}` cannot be a label's key: use up to {MAX_KEY_CHARS} letters, digits, `-`, \
             `_`, `.` and `/`, starting with a letter or digit"
        ))
    }

    /// Like [`Self::check_key`], for a label that a plan or a caller wants to set.
    pub fn check_settable_key(key: &str) -> Result<(), String> {
        if key == Self::SCHEDULE_KEY {
            return Err(format!(
                "the label `{key}` is reserved: it is set by Muster on the tasks that a schedule \
                 starts; use another key"
            ));
        }
        Self::check_key(key)
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn value(&self) -> &str {
        &self.value
    }

    /// What stands for this label in the ledger's index.
    pub fn digest(&self) -> [u8; 16] {
        digest_of(&self.key, &self.value)
    }
}

fn digest_of(key: &str, value: &str) -> [u8; 16] {
    Digest::of_fields(&[key.as_bytes(), value.as_bytes()]).first_half()
}

impl FromStr for Label {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('=') {
            Some((key, value)) => Self::new(key, value),
            None => Err(format!(
                "`{text:.100}` is not a label; write KEY=VALUE, such as order=1042"
            )),
        }
    }
}

impl TryFrom<String> for Label {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Label> for String {
    fn from(label: Label) -> Self {
        label.to_string()
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.key, self.value)
    }
}

/// A task's labels: each value under its key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Labels(BTreeMap<String, String>);

impl Labels {
    /// Adds the label, or replaces the one with its key.
    pub fn insert(&mut self, label: Label) {
        self.0.insert(label.key, label.value);
    }

    pub fn remove(&mut self, key: &str) {
        self.0.remove(key);
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each key and its value, in the order of the keys.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    /// The [digest](Label::digest) of each label.
    pub fn digests(&self) -> impl Iterator<Item = [u8; 16]> {
        self.iter().map(|(key, value)| digest_of(key, value))
    }
}

impl FromIterator<Label> for Labels {
    fn from_iter<I: IntoIterator<Item = Label>>(labels: I) -> Self {
        let pairs = labels.into_iter().map(|label| (label.key, label.value));
        Self(pairs.collect())
    }
}

/// For people, as in `customer="Acme, Inc." order=1042`. A value is quoted unless it is one plain
/// word, so that it cannot pass for further labels.
impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |c: char| c.is_alphanumeric() || "-_./:@+#".contains(c);
        for (position, (key, value)) in self.iter().enumerate() {
            let separator = if position == 0 { "" } else { " " };
            if !value.is_empty() && value.chars().all(is_plain) {
                write!(f, "{separator}{key}={value}")?;
            } else {
                write!(f, "{separator}{key}={}", crate::to_json(&value))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_split_at_its_first_equals_sign_and_held_to_its_limits() {
        let label: Label = "app.example/query=a=b".parse().unwrap();
        assert_eq!((label.key(), label.value()), ("app.example/query", "a=b"));
        let longest = format!("{}={}", "k".repeat(64), "v".repeat(256));
        assert!(longest.parse::<Label>().is_ok());
        for (text, cause) in [
            ("order", "write KEY=VALUE"),
            ("=1", "cannot be a label's key"),
            ("an order=1", "cannot be a label's key"),
            (&format!("k{longest}"), "up to 64"),
            (&format!("{longest}v"), "257 bytes, past the limit of 256"),
        ] {
            assert!(text.parse::<Label>().unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn a_label_is_shown_so_that_its_value_cannot_pass_for_another() {
        let given = ["order=1042", "note=x paid=true\n", "empty="];
        let labels: Labels = given.iter().map(|text| text.parse().unwrap()).collect();
        assert_eq!(
            labels.to_string(),
            r#"empty="" note="x paid=true\n" order=1042"#
        );
    }
}
