//! Turns a JSON Schema into a shape.
//!
//! A keyword that only narrows what is valid, such as `not` or `minimum`, is passed over. That is
//! safe, since a shape may allow more than its schema does.

use super::kinds::Kinds;
use super::shape::{Field, Plain, Shape, ShapeId, Shapes};
use crate::json_types::JsonTypes;
use regex_automata::meta::Regex;
use serde_json::{Map, Value};
use std::collections::HashMap;

/// How many `patternProperties` are compiled for one plan, and how large each may become.
pub(super) const MAX_PATTERNS: usize = 100;
const MAX_PATTERN_BYTES: usize = 256 << 10;

/// Its cost grows with the size of the schema, however that refers to itself.
pub(super) fn read(root: &Value, shapes: &mut Shapes, patterns_left: &mut usize) -> ShapeId {
    let draft = root["$schema"].as_str().unwrap_or_default();
    let mut reader = SchemaReader {
        root,
        is_old_draft: draft.contains("draft-0"),
        shapes,
        patterns_left,
        seen: HashMap::new(),
        pending: Vec::new(),
    };
    let shape = reader.shape_of(root);
    while let Some((id, keywords)) = reader.pending.pop() {
        let shape = reader.read_keywords(keywords, id == shape);
        reader.shapes.define(id, shape);
    }
    shape
}

struct SchemaReader<'a> {
    root: &'a Value,
    /// Up to draft 7, a `$ref` hides the keywords beside it, and some keywords do not exist.
    is_old_draft: bool,
    shapes: &'a mut Shapes,
    patterns_left: &'a mut usize,
    /// The shape of each subschema, by its address.
    seen: HashMap<usize, ShapeId>,
    /// The subschemas whose shapes are reserved, and not yet defined.
    pending: Vec<(ShapeId, &'a Map<String, Value>)>,
}

impl<'a> SchemaReader<'a> {
    fn shape_of(&mut self, schema: &'a Value) -> ShapeId {
        let Value::Object(keywords) = schema else {
            return match schema {
                Value::Bool(false) => ShapeId::NEVER,
                _ => ShapeId::ANY,
            };
        };
        let address = std::ptr::from_ref(schema).addr();
        *self.seen.entry(address).or_insert_with(|| {
            let id = self.shapes.reserve();
            self.pending.push((id, keywords));
            id
        })
    }

    fn shapes_of(&mut self, schemas: impl IntoIterator<Item = &'a Value>) -> Vec<ShapeId> {
        let schemas = schemas.into_iter();
        schemas.map(|schema| self.shape_of(schema)).collect()
    }

    fn read_keywords(&mut self, keywords: &'a Map<String, Value>, is_root: bool) -> Shape {
        // Beneath an `$id`, a `$ref` starts from there and not from the root.
        let has_own_base = !is_root && keywords.contains_key("$id");
        let is_dynamic = ["$dynamicRef", "$recursiveRef"].map(|key| keywords.contains_key(key));
        if has_own_base || is_dynamic.contains(&true) {
            return Shape::Plain(Plain::of(Kinds::JSON));
        }
        let mut parts = Vec::new();
        if let Some(reference) = keywords.get("$ref") {
            parts.push(self.follow(reference));
            if self.is_old_draft {
                return Shape::AllOf(parts);
            }
        }
        let list = |key| keywords.get(key).and_then(Value::as_array);
        parts.extend(self.shapes_of(list("allOf").into_iter().flatten()));
        for alternatives in [list("anyOf"), list("oneOf")].into_iter().flatten() {
            let alternatives = self.shapes_of(alternatives);
            parts.push(self.shapes.any_of(alternatives));
        }
        parts.extend(self.conditional_parts(keywords));

        let mut shape = Shape::Plain(self.plain_part(keywords));
        if !parts.is_empty() {
            parts.push(self.shapes.add(shape));
            shape = Shape::AllOf(parts);
        }
        let is_closed = keywords.get("unevaluatedProperties") == Some(&Value::Bool(false))
            && !keywords.contains_key("additionalProperties");
        if is_closed && !self.is_old_draft {
            shape = Shape::Closed(self.shapes.add(shape));
        }
        shape
    }

    /// Only a JSON Pointer is followed. Of a reference to an anchor or a URI, nothing is known.
    fn follow(&mut self, reference: &Value) -> ShapeId {
        let pointer = reference.as_str().and_then(|text| text.strip_prefix('#'));
        let target = pointer.and_then(|pointer| self.root.pointer(pointer));
        target.map_or(ShapeId::ANY, |target| self.shape_of(target))
    }

    /// The subschemas that apply only sometimes. They name keys, and rule nothing out.
    fn conditional_parts(&mut self, keywords: &'a Map<String, Value>) -> Option<ShapeId> {
        let branches = ["if", "then", "else"].map(|key| keywords.get(key));
        let dependent = ["dependentSchemas", "dependencies"]
            .into_iter()
            .filter_map(|key| keywords.get(key)?.as_object())
            .flat_map(Map::values)
            .filter(|schema| schema.is_object());
        let mut parts = self.shapes_of(branches.into_iter().flatten().chain(dependent));
        if parts.is_empty() {
            return None;
        }
        parts.push(self.shapes.add(Shape::Plain(Plain {
            other_keys: Field::Unspecified,
            ..Plain::of(Kinds::JSON)
        })));
        Some(self.shapes.any_of(parts))
    }

    fn plain_part(&mut self, keywords: &'a Map<String, Value>) -> Plain {
        let entries = |key| keywords.get(key).and_then(Value::as_object).into_iter();
        let mut plain = Plain::of(JsonTypes::stated_in(keywords).into());
        if let Some(items) = keywords.get("items")
            && !keywords.contains_key("prefixItems")
        {
            plain.item = self.shape_of(items);
        }
        for (key, schema) in entries("properties").flatten() {
            plain.fields.insert(key.clone(), self.shape_of(schema));
        }
        plain.other_keys = match keywords.get("additionalProperties") {
            Some(Value::Bool(false)) => Field::RuledOut,
            Some(schema @ Value::Object(rules)) if !rules.is_empty() => {
                Field::Known(self.shape_of(schema))
            }
            _ => {
                for key in keys_in_requirements(keywords) {
                    plain.fields.entry(key.into()).or_insert(ShapeId::ANY);
                }
                if plain.fields.is_empty() {
                    Field::Unspecified
                } else {
                    Field::Unnamed
                }
            }
        };
        for (pattern, schema) in entries("patternProperties").flatten() {
            match self.compile_pattern(pattern) {
                Some(pattern) => plain.patterns.push((pattern, self.shape_of(schema))),
                // Any key may be one that it matches.
                None => plain.other_keys = Field::Known(ShapeId::ANY),
            }
        }
        plain
    }

    fn compile_pattern(&mut self, pattern: &str) -> Option<Regex> {
        *self.patterns_left = self.patterns_left.checked_sub(1)?;
        let config = Regex::config().nfa_size_limit(Some(MAX_PATTERN_BYTES));
        Regex::builder().configure(config).build(pattern).ok()
    }
}

/// The keys that `required` and `dependentRequired` name. Up to draft 7, the latter is a form of
/// `dependencies`.
fn keys_in_requirements(keywords: &Map<String, Value>) -> Vec<&str> {
    let mut keys = Vec::new();
    let mut lists = Vec::from_iter(keywords.get("required").and_then(Value::as_array));
    for keyword in ["dependentRequired", "dependencies"] {
        let entries = keywords.get(keyword).and_then(Value::as_object);
        for (key, dependents) in entries.into_iter().flatten() {
            if let Some(list) = dependents.as_array() {
                keys.push(key.as_str());
                lists.push(list);
            }
        }
    }
    keys.extend(lists.into_iter().flatten().filter_map(Value::as_str));
    keys
}
