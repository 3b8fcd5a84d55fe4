//! The differences between two JSON values, field by field, and a count of them over many pairs.
//!
//! Maps are compared by key, in any order, and lists by position. All that is kept is bounded, so a
//! diff of two large results is small. Its text is not escaped for a terminal.

use crate::plan::json;
use muster_base::clip;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// How many differences a diff lists. It counts the rest.
pub const MAX_LISTED_CHANGES: usize = 20;
/// A value that takes more characters than this is cut.
const MAX_VALUE_CHARS: usize = 200;
/// How much of a long text is kept before the place where it begins to differ.
const CONTEXT_CHARS: usize = 40;
const MAX_KEY_CHARS: usize = 64;
/// How many different fields are counted, in one diff and in a tally.
const MAX_COUNTED_FIELDS: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Diff {
    /// The first 20 differences.
    pub changes: Vec<FieldChange>,
    /// How many more there are.
    pub more: usize,
    /// The paths of all the differences, with `[]` in place of each index.
    #[serde(skip)]
    fields: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FieldChange {
    /// Such as `result.items[3].price`.
    pub path: String,
    /// Left out if the field is new.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "json::some_even_if_null")]
    pub before: Option<Value>,
    /// Left out if the field is gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "json::some_even_if_null")]
    pub after: Option<Value>,
    /// A value was too long to give whole. A string with a part of it stands in its place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub clipped: bool,
}

#[derive(Clone, Copy)]
enum Segment<'a> {
    Key(&'a str),
    Index(usize),
}

impl Diff {
    /// `root` begins each path, as `result` does in `result.total`.
    pub fn between(root: &str, before: &Value, after: &Value) -> Self {
        let mut diff = Self::default();
        diff.add(root, Some(before), Some(after));
        diff
    }

    /// Adds the differences of another pair. `None` stands for a value that is not there.
    pub fn add(&mut self, root: &str, before: Option<&Value>, after: Option<&Value>) {
        self.compare(root, &mut Vec::new(), before, after);
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    fn compare<'a>(
        &mut self,
        root: &str,
        path: &mut Vec<Segment<'a>>,
        before: Option<&'a Value>,
        after: Option<&'a Value>,
    ) {
        match (before, after) {
            (Some(Value::Object(old)), Some(Value::Object(new))) => {
                let added = new.keys().filter(|key| !old.contains_key(*key));
                for key in old.keys().chain(added) {
                    path.push(Segment::Key(key));
                    self.compare(root, path, old.get(key), new.get(key));
                    path.pop();
                }
            }
            (Some(Value::Array(old)), Some(Value::Array(new))) => {
                for index in 0..old.len().max(new.len()) {
                    path.push(Segment::Index(index));
                    self.compare(root, path, old.get(index), new.get(index));
                    path.pop();
                }
            }
            (Some(old @ Value::Number(_)), Some(new @ Value::Number(_)))
                if json::normalised(old.clone()) == json::normalised(new.clone()) => {}
            _ if before == after => {}
            _ => self.record(root, path, before, after),
        }
    }

    fn record(
        &mut self,
        root: &str,
        path: &[Segment<'_>],
        before: Option<&Value>,
        after: Option<&Value>,
    ) {
        if self.fields.len() < MAX_COUNTED_FIELDS {
            self.fields.insert(write_path(root, path, |_| "[]".into()));
        }
        if self.changes.len() == MAX_LISTED_CHANGES {
            self.more += 1;
            return;
        }
        let skipped_chars = match (before, after) {
            (Some(Value::String(old)), Some(Value::String(new))) => chars_to_skip(old, new),
            _ => 0,
        };
        let mut clipped = false;
        let mut shorten = |value: &Value| match excerpt(value, skipped_chars) {
            Some(text) => {
                clipped = true;
                Value::String(text)
            }
            None => value.clone(),
        };
        self.changes.push(FieldChange {
            path: write_path(root, path, |index| format!("[{index}]")),
            before: before.map(&mut shorten),
            after: after.map(&mut shorten),
            clipped,
        });
    }
}

/// The path as an expression would have it.
fn write_path(root: &str, path: &[Segment<'_>], write_index: fn(usize) -> String) -> String {
    let mut text = root.to_owned();
    for segment in path {
        text += &match *segment {
            Segment::Index(index) => write_index(index),
            Segment::Key(key) if is_plain_name(key) => format!(".{key}"),
            Segment::Key(key) => format!("[{}]", Value::from(clip(key, MAX_KEY_CHARS))),
        };
    }
    text
}

fn is_plain_name(key: &str) -> bool {
    key.len() <= MAX_KEY_CHARS
        && key.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// How much of their common start two texts must lose, so that their excerpts show a difference.
fn chars_to_skip(old: &str, new: &str) -> usize {
    let pairs = old.chars().zip(new.chars());
    let common = pairs.take_while(|(old, new)| old == new).count();
    if common + CONTEXT_CHARS > MAX_VALUE_CHARS && (is_long(old) || is_long(new)) {
        common - CONTEXT_CHARS
    } else {
        0
    }
}

/// `None` if the value can be given whole.
fn excerpt(value: &Value, skipped_chars: usize) -> Option<String> {
    let text = json::to_text(value);
    if skipped_chars > 0 {
        let rest = text.chars().skip(skipped_chars).take(MAX_VALUE_CHARS + 1);
        let rest: String = rest.collect();
        return Some(format!("…{}", clip(&rest, MAX_VALUE_CHARS)));
    }
    is_long(&text).then(|| clip(&text, MAX_VALUE_CHARS))
}

fn is_long(text: &str) -> bool {
    text.chars().nth(MAX_VALUE_CHARS).is_some()
}

/// Counts in how many diffs each field differs. The items of a list count as one field.
#[derive(Default)]
pub struct FieldTally(BTreeMap<String, usize>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FieldCount {
    /// Such as `result.items[].price`.
    pub field: String,
    pub count: usize,
}

impl FieldTally {
    /// The diff must have been made in this process, and not read from JSON.
    pub fn add(&mut self, diff: &Diff) {
        for field in &diff.fields {
            if let Some(count) = self.0.get_mut(field) {
                *count += 1;
            } else if self.0.len() < MAX_COUNTED_FIELDS {
                self.0.insert(field.clone(), 1);
            }
        }
    }

    /// The 20 fields that differ most often, with the most frequent first.
    pub fn most_frequent(&self) -> Vec<FieldCount> {
        let mut counts: Vec<_> = self.0.iter().collect();
        counts.sort_by_key(|(_, count)| Reverse(**count));
        let to_count = |(field, count): (&String, &usize)| FieldCount {
            field: field.clone(),
            count: *count,
        };
        let first = counts.into_iter().take(MAX_LISTED_CHANGES);
        first.map(to_count).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn changes(before: Value, after: Value) -> Value {
        json!(Diff::between("result", &before, &after).changes)
    }

    #[test]
    fn the_order_of_keys_and_the_form_of_a_number_make_no_difference() {
        let found = changes(json!({"a": 3, "b": [1]}), json!({"b": [1.0], "a": 3.0}));
        assert_eq!(found, json!([]));
    }

    #[test]
    fn each_difference_has_its_path_and_null_is_not_a_missing_field() {
        let before = json!({"items": [{"price": 1}, 2], "a b": null, "kind": [1]});
        let after = json!({"items": [{"price": 5}], "kind": {}, "new": null});
        let expected = json!([
            {"path": "result.items[0].price", "before": 1, "after": 5},
            {"path": "result.items[1]", "before": 2},
            {"path": "result[\"a b\"]", "before": null},
            {"path": "result.kind", "before": [1], "after": {}},
            {"path": "result.new", "after": null},
        ]);
        assert_eq!(changes(before, after), expected);
        let read: Vec<FieldChange> = serde_json::from_value(expected.clone()).unwrap();
        assert_eq!(json!(read), expected);
    }

    #[test]
    fn long_texts_are_cut_around_their_first_difference() {
        let text = |middle: &str| json!("é".repeat(5000) + middle + &"z".repeat(5000));
        let change = &changes(text("OLD"), text("NEW"))[0];
        assert_eq!(change["clipped"], true);
        for (side, middle) in [("before", "éOLDz"), ("after", "éNEWz")] {
            let shown = change[side].as_str().unwrap();
            assert!(shown.contains(middle), "{shown}");
            assert_eq!(shown.chars().count(), MAX_VALUE_CHARS + 2);
        }
    }

    #[test]
    fn texts_within_the_limit_are_given_whole_however_late_they_differ() {
        let text = |last: &str| json!("é".repeat(MAX_VALUE_CHARS - 1) + last);
        let expected = json!([{"path": "result", "before": text("a"), "after": text("b")}]);
        assert_eq!(changes(text("a"), text("b")), expected);
    }

    #[test]
    fn a_tally_counts_a_field_once_a_diff_even_if_it_is_not_listed() {
        let result = |price: u32, total: u32| json!({"items": vec![json!({"price": price}); 50], "total": total});
        let large = Diff::between("result", &result(1, 1), &result(2, 2));
        assert_eq!((large.changes.len(), large.more), (20, 31));

        let mut tally = FieldTally::default();
        tally.add(&large);
        tally.add(&Diff::between("result", &result(1, 1), &result(1, 2)));
        let expected = json!([
            {"field": "result.total", "count": 2},
            {"field": "result.items[].price", "count": 1},
        ]);
        assert_eq!(json!(tally.most_frequent()), expected);
    }
}
