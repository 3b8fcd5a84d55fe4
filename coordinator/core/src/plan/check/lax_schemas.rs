//! Finds slips in a plan's schemas that JSON Schema allows, and that would let wrong answers through.
//!
//! A plan with one is refused when it is added, run from a file or proposed. A stored plan is not checked again.

use crate::plan::problem::{KeyPath, Problem};
use crate::plan::{Expect, Plan, Schema};
use muster_base::nearest;
use serde_json::{Value, json};

/// Keywords of any draft, by what they hold: a schema or a list of them, a map of them, or something else.
const APPLICATORS: &str = "items prefixItems additionalItems contains additionalProperties propertyNames allOf anyOf \
    oneOf not if then else unevaluatedItems unevaluatedProperties contentSchema";
const SCHEMA_MAPS: &str =
    "properties patternProperties dependentSchemas dependencies $defs definitions";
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
    pub(crate) fn lax_schemas(&self) -> Vec<Problem> {
        let mut found = Vec::new();
        // Input is left out of the check on `type`, because text is never taken for an input that has `properties`.
        unknown_keywords_from_root(
            &self.document["input"],
            &KeyPath::default().join("input"),
            &mut found,
        );
        for step in self.declared_steps() {
            let written = &self.written(step)["expect"];
            let path = step.path.join("expect");
            unknown_keywords_from_root(written, &path, &mut found);
            if let Expect::Schema(schema) = &step.expect {
                found.extend(missing_type(written, schema, &path));
            }
        }
        found
    }

    /// The same, in words for a model.
    pub(crate) fn check_schemas(&self) -> Result<(), String> {
        let problems: Vec<_> = self.lax_schemas().iter().map(Problem::in_words).collect();
        if problems.is_empty() {
            Ok(())
        } else {
            Err(problems.join(". "))
        }
    }
}

/// Keywords about keys apply only to objects, and those about items only to lists. Any other value passes them.
fn missing_type(root: &Value, schema: &Schema, path: &KeyPath) -> Option<Problem> {
    let untyped: Vec<_> = applied_to_root(root)
        .into_iter()
        .filter(|part| part.get("type").is_none())
        .collect();
    let has_any = |keywords: &[&str]| {
        untyped
            .iter()
            .any(|part| keywords.iter().any(|key| part.get(key).is_some()))
    };
    let (expected, kind) = if has_any(&[
        "properties",
        "required",
        "additionalProperties",
        "patternProperties",
    ]) {
        ("keys", "object")
    } else if has_any(&["items", "prefixItems"]) {
        ("items", "array")
    } else {
        return None;
    };
    // Another keyword may see to the type, so the schema itself is asked.
    let accepts_other_types = [json!(0), json!("text"), json!(true)]
        .iter()
        .any(|other| schema.check(other).is_ok());
    let message = format!(
        "{} expects {expected}, but would accept a number or a string too",
        path.subject()
    );
    accepts_other_types.then(|| {
        Problem::new(path, message)
            .on_key()
            .help(format!("add `type: {kind}`"))
    })
}

/// The root, and the schemas that it applies to the same value, through `$ref`, `allOf`, `anyOf` and `oneOf`.
fn applied_to_root(root: &Value) -> Vec<&Value> {
    /// References may go round in a circle.
    const MOST: usize = 100;
    let mut parts = vec![root];
    for position in 0..MOST {
        let Some(&part) = parts.get(position) else {
            break;
        };
        if part.get("type").is_none() {
            parts.extend(
                part["$ref"]
                    .as_str()
                    .and_then(|target| root.pointer(target.strip_prefix('#')?)),
            );
            parts.extend(
                ["allOf", "anyOf", "oneOf"]
                    .into_iter()
                    .filter_map(|key| part[key].as_array())
                    .flatten(),
            );
        }
    }
    parts
}

/// At the root, a key of any name may hold the targets of references, as OpenAPI's `components` does.
fn unknown_keywords_from_root(root: &Value, path: &KeyPath, found: &mut Vec<Problem>) {
    let text = root.to_string();
    let mut checked = root.clone();
    if let Some(keys) = checked.as_object_mut() {
        keys.retain(|key, _| is_keyword(key) || !text.contains(&format!("\"#/{key}/")));
    }
    unknown_keywords(&checked, path, found);
}

fn is_keyword(word: &str) -> bool {
    [APPLICATORS, SCHEMA_MAPS, OTHERS]
        .into_iter()
        .any(|words| is_among(words, word))
}

/// JSON Schema passes over a keyword that it does not know, so a slip switches a check off.
fn unknown_keywords(schema: &Value, path: &KeyPath, found: &mut Vec<Problem>) {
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
            found.extend(
                value
                    .as_str()
                    .and_then(|format| misspelt_format(format, &path)),
            );
        } else if !is_among(OTHERS, key) && !is_among(ANNOTATIONS, key) && !key.starts_with("x-") {
            let keywords = [APPLICATORS, SCHEMA_MAPS, OTHERS]
                .into_iter()
                .flat_map(str::split_whitespace);
            let help = match nearest(key, keywords) {
                Some(keyword) => format!("did you mean `{keyword}`?"),
                None => "an object's keys go under `properties`; start an annotation of your own with `x-`".into(),
            };
            let message = format!(
                "{} has `{key:.64}` in its schema, which is no keyword and checks nothing",
                path.subject()
            );
            found.push(Problem::new(&path, message).on_key().help(help));
        }
    }
}

/// A format that is almost a checked one, such as `datetime` or `emial`. Short ones such as `cuid` are often real.
fn misspelt_format(format: &str, path: &KeyPath) -> Option<Problem> {
    let letters = |word: &str| word.replace(['-', '_', ' '], "").to_lowercase();
    let is_meant = |known: &&str| {
        let slips =
            strsim::damerau_levenshtein(&letters(known), &letters(&muster_base::clip(format, 64)));
        slips == 0 || slips == 1 && known.len() > 4
    };
    let meant = FORMATS
        .split_whitespace()
        .find(is_meant)
        .filter(|_| !is_among(FORMATS, format))?;
    let message = format!(
        "{} has the format `{format}`, which is unknown and checks nothing",
        path.subject()
    );
    Some(Problem::new(path, message).help(format!("did you mean `{meant}`?")))
}
