//! Reads from a JSON Schema what a table needs to know: where its list goes, and what each column
//! may hold.
//!
//! This only decides how text is read. The schema itself still judges the result.

use super::InputError;
use super::error::quoted;
use crate::json_types::JsonTypes;
use serde_json::{Map, Value};
use std::collections::{HashMap, HashSet};

/// How many schemas are followed for one value. The limit ends a cycle of `$ref`s.
const MAX_FOLLOWED_SCHEMAS: usize = 256;

/// One of the schemas that describe a value.
#[derive(Clone, Copy)]
struct Part<'a> {
    keywords: &'a Map<String, Value>,
    /// False if it is one of several alternatives.
    is_certain: bool,
}

/// All that a schema says about one value, through `$ref`, `allOf`, `anyOf` and `oneOf`.
pub(super) struct Shape<'a> {
    root: &'a Value,
    parts: Vec<Part<'a>>,
    pub types: JsonTypes,
}

impl<'a> Shape<'a> {
    fn anything(root: &'a Value) -> Self {
        Self {
            root,
            parts: Vec::new(),
            types: JsonTypes::all(),
        }
    }

    /// Adds `schema` and those that it leads to, and returns the types that it allows.
    fn follow(&mut self, schema: &'a Value, is_certain: bool) -> JsonTypes {
        let has_room = self.parts.len() < MAX_FOLLOWED_SCHEMAS;
        let Some(keywords) = schema.as_object().filter(|_| has_room) else {
            return JsonTypes::all();
        };
        self.parts.push(Part {
            keywords,
            is_certain,
        });
        let mut types = JsonTypes::stated_in(keywords);
        let target = schema["$ref"]
            .as_str()
            .and_then(|reference| self.root.pointer(reference.strip_prefix('#')?));
        for other in target.into_iter().chain(members(&schema["allOf"])) {
            types &= self.follow(other, is_certain);
        }
        for alternatives in [members(&schema["anyOf"]), members(&schema["oneOf"])] {
            // Generators write a nullable value as a choice between it and null.
            let not_null = alternatives.iter().filter(|one| one["type"] != "null");
            let is_certain = is_certain && not_null.count() == 1;
            let allowed = alternatives
                .iter()
                .map(|one| self.follow(one, is_certain))
                .reduce(JsonTypes::union);
            types &= allowed.unwrap_or(JsonTypes::all());
        }
        types
    }

    /// The shape of a value inside this one. `pick` finds its schema in each part.
    fn inner(&self, pick: impl Fn(&'a Map<String, Value>) -> Option<&'a Value>) -> Self {
        let mut inner = Self::anything(self.root);
        let mut of_alternatives = None;
        for part in &self.parts {
            let Some(schema) = pick(part.keywords) else {
                continue;
            };
            let types = inner.follow(schema, part.is_certain);
            if part.is_certain {
                inner.types &= types;
            } else {
                of_alternatives = Some(types | of_alternatives.unwrap_or(JsonTypes::empty()));
            }
        }
        inner.types &= of_alternatives.unwrap_or(JsonTypes::all());
        inner
    }

    fn items(&self) -> Self {
        self.inner(|keywords| keywords.get("items"))
    }

    pub(super) fn property(&self, name: &str) -> Self {
        self.inner(|keywords| {
            let described = keywords.get("properties").and_then(|all| all.get(name));
            let has_patterns = keywords.contains_key("patternProperties");
            described.or(keywords
                .get("additionalProperties")
                .filter(|_| !has_patterns))
        })
    }

    /// The value of a keyword in each part that has it.
    pub(super) fn keyword(&self, name: &'static str) -> impl Iterator<Item = &'a Value> {
        let parts = self.parts.iter();
        parts.filter_map(move |part| part.keywords.get(name))
    }

    /// The keys that a map of this shape must have.
    pub(super) fn required(&self) -> Vec<&'a str> {
        let certain = self.parts.iter().filter(|part| part.is_certain);
        let lists = certain.filter_map(|part| part.keywords.get("required"));
        distinct(lists.flat_map(members).filter_map(Value::as_str))
    }

    /// The keys that the schema describes or requires.
    pub(super) fn property_names(&self) -> Vec<&'a str> {
        let maps = self.keyword("properties").filter_map(Value::as_object);
        let described = maps.flat_map(Map::keys).map(String::as_str);
        distinct(described.chain(self.required()))
    }

    /// Whether a map of this shape may have only the keys that the schema names.
    pub(super) fn is_closed(&self) -> bool {
        self.parts.iter().any(|part| {
            part.is_certain
                && part.keywords.get("additionalProperties") == Some(&Value::Bool(false))
                && !part.keywords.contains_key("patternProperties")
        })
    }

    /// A schema with no `type` still shows by its other keywords what it is for.
    fn is_list(&self) -> bool {
        if self.types.is_all() {
            self.keyword("items").next().is_some()
        } else {
            self.types.contains(JsonTypes::LIST)
        }
    }
}

fn members(list: &Value) -> &[Value] {
    list.as_array().map_or(&[][..], Vec::as_slice)
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}

/// The list that a file's rows become.
pub(super) struct ListShape<'a> {
    /// The schema of the whole input.
    pub schema: Option<&'a Value>,
    /// If the input is a map, the key that the list goes under.
    pub key: Option<&'a str>,
    pub row: Shape<'a>,
}

impl<'a> ListShape<'a> {
    /// The input must be a list, or a map that needs nothing but one list.
    pub(super) fn find(schema: Option<&'a Value>) -> Result<Self, InputError> {
        let root = schema.unwrap_or(&Value::Null);
        let mut whole = Shape::anything(root);
        whole.types = whole.follow(root, true);
        let names = whole.property_names();
        if whole.is_list() || (whole.types.is_all() && names.is_empty()) {
            return Ok(Self {
                schema,
                key: None,
                row: whole.items(),
            });
        }

        let required = whole.required();
        let mut lists = names;
        lists.retain(|name| whole.property(name).is_list());
        if lists.len() > 1 {
            lists.retain(|name| required.contains(name) || required.is_empty());
        }
        let refuse = |why: &str| {
            InputError::of_file(format!(
                "it is a list of rows, but the input schema {why}; give the input as JSON or \
                 YAML, or change the schema"
            ))
        };
        let key = match lists[..] {
            [only] => only,
            [] => return Err(refuse("takes no list")),
            _ => return Err(refuse(&format!("takes several: {}", listed(&lists)))),
        };
        let others: Vec<_> = required.into_iter().filter(|name| *name != key).collect();
        if !others.is_empty() {
            let why = format!("requires {} beside {}", listed(&others), quoted(key));
            return Err(refuse(&why));
        }
        Ok(Self {
            schema,
            key: Some(key),
            row: whole.property(key).items(),
        })
    }

    /// The input that these rows make.
    pub(super) fn wrap(&self, rows: Vec<Value>) -> Value {
        match self.key {
            Some(key) => Value::Object(Map::from_iter([(key.to_owned(), Value::Array(rows))])),
            None => Value::Array(rows),
        }
    }
}

pub(super) fn listed(names: &[&str]) -> String {
    let names: Vec<_> = names.iter().map(|name| quoted(name)).collect();
    names.join(", ")
}

/// Finds the schema's name for a header that differs from it in case, spaces, hyphens or
/// underscores.
pub(super) struct KnownNames<'a> {
    exact: HashSet<&'a str>,
    /// `None` where several names fold to the same text.
    by_folded: HashMap<String, Option<&'a str>>,
}

impl<'a> KnownNames<'a> {
    pub(super) fn new(names: &[&'a str]) -> Self {
        let mut by_folded = HashMap::new();
        for name in names {
            by_folded
                .entry(folded(name))
                .and_modify(|only| *only = None)
                .or_insert(Some(*name));
        }
        Self {
            exact: names.iter().copied().collect(),
            by_folded,
        }
    }

    pub(super) fn find(&self, header: &str) -> Option<&'a str> {
        match self.exact.get(header) {
            Some(name) => Some(*name),
            None => *self.by_folded.get(&folded(header))?,
        }
    }
}

fn folded(name: &str) -> String {
    let is_ignored = |c: char| c.is_whitespace() || matches!(c, '_' | '-');
    name.replace(is_ignored, "").to_lowercase()
}
