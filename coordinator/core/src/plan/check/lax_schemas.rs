//! Finds mistakes in a plan's schemas that JSON Schema allows, and that would let wrong answers
//! through: `requried` for `required`, say, or `properties` without `type: object`.
//!
//! A plan with one is refused when it is added, run from a file or proposed. A stored plan is not
//! checked again.

use crate::plan::problem::{KeyPath, Problem};
use crate::plan::{Expect, Plan, Schema};
use muster_base::nearest;
use serde_json::{Value, json};

/// The keywords of any draft that hold a schema, or a list of schemas.
const APPLICATORS: &str = "items prefixItems additionalItems contains additionalProperties \
    propertyNames allOf anyOf oneOf not if then else unevaluatedItems unevaluatedProperties \
    contentSchema";
/// The keywords that hold a map from names to schemas.
const SCHEMA_MAPS: &str = "properties patternProperties dependentSchemas dependencies $defs \
    definitions";
/// The keywords that hold no schema.
const OTHER_KEYWORDS: &str = "type enum const required dependentRequired minimum maximum \
    exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern format minItems \
    maxItems uniqueItems minContains maxContains minProperties maxProperties contentEncoding \
    contentMediaType title description default examples deprecated readOnly writeOnly id $schema \
    $id $ref $anchor $dynamicRef $dynamicAnchor $recursiveRef $recursiveAnchor $vocabulary \
    $comment";
/// What OpenAPI, editors and schema generators add. None of it is meant to check anything.
const ANNOTATIONS: &str = "discriminator example externalDocs xml nullable propertyOrdering \
    propertyOrder enumNames enumDescriptions markdownDescription markdownEnumDescriptions \
    deprecationMessage errorMessage defaultSnippets";
/// The formats that are checked. Generators write others, such as `int32`, which are only
/// annotations.
const CHECKED_FORMATS: &str = "date date-time time duration email idn-email hostname \
    idn-hostname ipv4 ipv6 uri uri-reference uri-template iri iri-reference uuid json-pointer \
    relative-json-pointer regex";

/// Whether `word` is one of the space-separated `words`.
fn lists(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

impl Plan {
    pub(crate) fn lax_schemas(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        // The input's schema needs no `type`: if it has `properties`, a caller's plain text is
        // never taken as the input.
        find_unknown_keywords_from_root(
            &self.document["input"],
            &KeyPath::default().join("input"),
            &mut problems,
        );
        for step in self.declared_steps() {
            let expect_json = &self.step_document(step)["expect"];
            let path = step.path.join("expect");
            find_unknown_keywords_from_root(expect_json, &path, &mut problems);
            if let Expect::Schema(schema) = &step.expect {
                problems.extend(missing_type(expect_json, schema, &path));
            }
        }
        problems
    }

    /// The same problems as one error, for a model to read.
    pub(crate) fn check_schemas(&self) -> Result<(), String> {
        let problems = self.lax_schemas();
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Problem::join_all(&problems))
        }
    }
}

/// Finds a schema that describes keys or items but has no `type`. Keywords about keys apply only to
/// objects, and those about items only to lists, so any other value would pass.
fn missing_type(root: &Value, schema: &Schema, path: &KeyPath) -> Option<Problem> {
    let untyped: Vec<_> = applied_to_root(root)
        .into_iter()
        .filter(|subschema| subschema.get("type").is_none())
        .collect();
    let has_any = |keywords: &[&str]| {
        untyped
            .iter()
            .any(|subschema| keywords.iter().any(|key| subschema.get(key).is_some()))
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
    // Another keyword, such as `enum`, may restrict the type. So try some values of other types.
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

/// The root, and the schemas that it applies to the same value, through `$ref`, `allOf`, `anyOf`
/// and `oneOf`.
fn applied_to_root(root: &Value) -> Vec<&Value> {
    /// A bound, because references may form a cycle.
    const MAX_SUBSCHEMAS: usize = 100;
    let mut subschemas = vec![root];
    for position in 0..MAX_SUBSCHEMAS {
        let Some(&subschema) = subschemas.get(position) else {
            break;
        };
        if subschema.get("type").is_none() {
            let pointer = subschema["$ref"]
                .as_str()
                .and_then(|uri| uri.strip_prefix('#'));
            if let Some(target) = pointer.and_then(|pointer| root.pointer(pointer)) {
                subschemas.push(target);
            }
            for key in ["allOf", "anyOf", "oneOf"] {
                if let Some(branches) = subschema[key].as_array() {
                    subschemas.extend(branches);
                }
            }
        }
    }
    subschemas
}

/// At the root, a key of any name is allowed if a `$ref` points into it, as with OpenAPI's
/// `components`.
fn find_unknown_keywords_from_root(root: &Value, path: &KeyPath, problems: &mut Vec<Problem>) {
    let text = root.to_string();
    let mut checked = root.clone();
    if let Some(keys) = checked.as_object_mut() {
        keys.retain(|key, _| is_keyword(key) || !text.contains(&format!("\"#/{key}/")));
    }
    find_unknown_keywords(&checked, path, problems);
}

fn keywords() -> impl Iterator<Item = &'static str> {
    [APPLICATORS, SCHEMA_MAPS, OTHER_KEYWORDS]
        .into_iter()
        .flat_map(str::split_whitespace)
}

fn is_keyword(word: &str) -> bool {
    keywords().any(|keyword| keyword == word)
}

/// JSON Schema ignores a keyword that it does not know, so a typo silently turns a check off.
/// `schema` may also be a list of schemas.
fn find_unknown_keywords(schema: &Value, path: &KeyPath, problems: &mut Vec<Problem>) {
    for (index, subschema) in schema.as_array().into_iter().flatten().enumerate() {
        find_unknown_keywords(subschema, &path.join(index), problems);
    }
    for (key, value) in schema.as_object().into_iter().flatten() {
        let path = path.join(key);
        if lists(APPLICATORS, key) {
            find_unknown_keywords(value, &path, problems);
        } else if lists(SCHEMA_MAPS, key) {
            for (name, subschema) in value.as_object().into_iter().flatten() {
                find_unknown_keywords(subschema, &path.join(name), problems);
            }
        } else if key == "format" {
            if let Some(format) = value.as_str() {
                problems.extend(misspelt_format(format, &path));
            }
        } else {
            let is_annotation = lists(ANNOTATIONS, key) || key.starts_with("x-");
            if !is_annotation && !lists(OTHER_KEYWORDS, key) {
                problems.push(unknown_keyword(key, &path));
            }
        }
    }
}

fn unknown_keyword(key: &str, path: &KeyPath) -> Problem {
    let help = match nearest(key, keywords()) {
        Some(keyword) => format!("did you mean `{keyword}`?"),
        None => "an object's keys go under `properties`; start an annotation of your own with `x-`"
            .into(),
    };
    let what = format!("has `{key:.64}` in its schema, which is no keyword and checks nothing");
    Problem::about(path, what).on_key().help(help)
}

/// Finds a format that is almost a checked one, such as `datetime` or `emial`.
fn misspelt_format(format: &str, path: &KeyPath) -> Option<Problem> {
    if lists(CHECKED_FORMATS, format) {
        return None;
    }
    let simplify = |word: &str| word.replace(['-', '_', ' '], "").to_lowercase();
    let given = simplify(&muster_base::clip(format, 64));
    let is_meant = |known: &&str| {
        // One letter away from a short name is often another real format, as with `cuid` and
        // `uuid`.
        let allowed_typos = if known.len() > 4 { 1 } else { 0 };
        strsim::damerau_levenshtein(&simplify(known), &given) <= allowed_typos
    };
    let meant = CHECKED_FORMATS.split_whitespace().find(is_meant)?;
    let what = format!("has the format `{format}`, which is unknown and checks nothing");
    Some(Problem::about(path, what).help(format!("did you mean `{meant}`?")))
}
