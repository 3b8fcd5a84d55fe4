//! Finds slips in a plan's schemas that JSON Schema allows, and that would let wrong answers through.
//!
//! A plan with one is refused when it is added, run from a file or proposed. A stored plan is not checked again.

use super::problem::{Path, Problem};
use super::{Expect, Plan, Schema};
use crate::base::did_you_mean;
use serde_json::{Value, json};

/// Keywords of any draft, by what they hold: a schema or a list of them, a map of them, or something else.
const APPLICATORS: &str = "items prefixItems additionalItems contains additionalProperties propertyNames allOf anyOf \
    oneOf not if then else unevaluatedItems unevaluatedProperties contentSchema";
const SCHEMA_MAPS: &str = "properties patternProperties dependentSchemas dependencies $defs definitions";
const OTHERS: &str = "type enum const required dependentRequired minimum maximum exclusiveMinimum exclusiveMaximum \
    multipleOf minLength maxLength pattern format minItems maxItems uniqueItems minContains maxContains minProperties \
    maxProperties contentEncoding contentMediaType title description default examples deprecated readOnly writeOnly id \
    $schema $id $ref $anchor $dynamicRef $dynamicAnchor $recursiveRef $recursiveAnchor $vocabulary $comment";
/// What OpenAPI, editors and schema generators add. None of it is meant to check anything.
const ANNOTATIONS: &str = "discriminator example externalDocs xml nullable propertyOrdering propertyOrder enumNames \
    enumDescriptions markdownDescription markdownEnumDescriptions deprecationMessage errorMessage defaultSnippets";
/// The formats that are checked. Generators write others, such as `int32`, which are only annotations.
const FORMATS: &str = "date date-time time duration email idn-email hostname idn-hostname ipv4 ipv6 uri uri-reference \
    uri-template iri iri-reference uuid json-pointer relative-json-pointer regex";

fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

impl Plan {
    pub(super) fn lax_schemas(&self) -> Vec<Problem> {
        let mut found = Vec::new();
        // Input is left out of the check on `type`, because text is never taken for an input that has `properties`.
        unknown_keywords(&self.document["input"], &Path::default().join("input"), &mut found);
        for step in self.written_steps() {
            let written = &self.written(step)["expect"];
            let path = step.path.join("expect");
            unknown_keywords(written, &path, &mut found);
            if let Expect::Schema(schema) = &step.expect {
                found.extend(missing_type(written, schema, &path));
            }
        }
        found
    }

    /// The same, in words for a model.
    pub(crate) fn check_schemas(&self) -> Result<(), String> {
        let problems: Vec<_> = self.lax_schemas().iter().map(Problem::in_words).collect();
        if problems.is_empty() { Ok(()) } else { Err(problems.join(". ")) }
    }
}

/// Keywords about keys apply only to objects, and those about items only to lists. Any other value passes them.
fn missing_type(root: &Value, schema: &Schema, path: &Path) -> Option<Problem> {
    let resolved = |part| referenced(root, part).unwrap_or(part);
    let branches = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|key| resolved(root)[key].as_array()).flatten();
    let mut untyped =
        [root, resolved(root)].into_iter().chain(branches.map(resolved)).filter(|part| part.get("type").is_none());
    let (expected, kind) =
        untyped.find_map(|part| match ["properties", "required", "items"].map(|key| part.get(key)) {
            [None, None, None] => None,
            [None, None, Some(_)] => Some(("items", "array")),
            _ => Some(("keys", "object")),
        })?;
    // Another keyword may see to the type, so the schema itself is asked.
    let accepts_any_type = [json!(0), json!("text"), json!(true)].iter().all(|other| schema.check(other).is_ok());
    let message = format!("{} expects {expected}, but would accept any number or string too", path.subject());
    accepts_any_type.then(|| Problem::new(path, message).on_key().help(format!("add `type: {kind}`")))
}

fn referenced<'a>(root: &'a Value, part: &Value) -> Option<&'a Value> {
    root.pointer(part["$ref"].as_str()?.strip_prefix('#')?)
}

/// JSON Schema passes over a keyword that it does not know, so a slip switches a check off.
fn unknown_keywords(schema: &Value, path: &Path, found: &mut Vec<Problem>) {
    for (index, one) in schema.as_array().into_iter().flatten().enumerate() {
        unknown_keywords(one, &path.join(index), found);
    }
    for (key, value) in schema.as_object().into_iter().flatten() {
        let path = path.join(key);
        if is_among(APPLICATORS, key) {
            unknown_keywords(value, &path, found);
        } else if is_among(SCHEMA_MAPS, key) {
            for (name, one) in value.as_object().into_iter().flatten() {
                unknown_keywords(one, &path.join(name), found);
            }
        } else if key == "format" {
            found.extend(value.as_str().and_then(|format| misspelt_format(format, &path)));
        } else if !is_among(OTHERS, key) && !is_among(ANNOTATIONS, key) && !key.starts_with("x-") {
            let nearest =
                did_you_mean(key, [APPLICATORS, SCHEMA_MAPS, OTHERS].into_iter().flat_map(str::split_whitespace));
            let help = match nearest.starts_with("did") {
                true => nearest,
                false => "an object's keys go under `properties`; start an annotation of your own with `x-`".into(),
            };
            let message =
                format!("{} has `{key:.64}` in its schema, which is no keyword and checks nothing", path.subject());
            found.push(Problem::new(&path, message).on_key().help(help));
        }
    }
}

/// A format that differs from a checked one only in its case or its punctuation, such as `datetime`.
fn misspelt_format(format: &str, path: &Path) -> Option<Problem> {
    let letters = |word: &str| word.replace(['-', '_', ' '], "").to_lowercase();
    let meant = FORMATS.split_whitespace().find(|known| letters(known) == letters(format) && *known != format)?;
    let message = format!("{} has the format `{format}`, which is unknown and checks nothing", path.subject());
    Some(Problem::new(path, message).help(format!("did you mean `{meant}`?")))
}
