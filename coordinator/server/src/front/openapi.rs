//! The operator API's OpenAPI document, made from its routes and from the types of their handlers.

use super::routes::Route;
use super::wire::{Asked, Backup, ErrorBody, JSON_LINES, Lines, Named, SQLITE, Sent};
use crate::service::ServiceError;
use axum::extract::State;
use axum::{Extension, Json};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

const SCHEMAS: &str = "#/components/schemas/";
const FAILURES: [(&str, &str); 9] = [
    ("400", "The request is wrong"),
    ("401", "The token is missing or wrong"),
    ("403", "The caller may not do this"),
    ("404", "There is no such thing"),
    ("409", "It clashes with what is there"),
    ("413", "The body is past the limit"),
    ("422", "A plan or a card cannot be used, or fetched"),
    ("429", "The caller is past its quota"),
    ("503", "It may work later"),
];

#[derive(Clone)]
pub(super) struct Operation {
    pub summary: &'static str,
    pub describe: fn(&mut Draft<'_>),
}

/// One operation, as it is being described.
pub(super) struct Draft<'a> {
    operation: Value,
    parameters: Vec<Value>,
    path: &'a str,
    /// A type may read more than it writes, so the two have schemas of their own.
    requests: &'a mut SchemaGenerator,
    replies: &'a mut SchemaGenerator,
}

/// Something that a handler takes or gives.
pub(super) trait Described {
    fn describe(_: &mut Draft<'_>) {}
}

impl<T> Described for State<T> {}
impl<T> Described for Extension<T> {}

impl<T: JsonSchema, const NTH: usize> Described for Named<T, NTH> {
    fn describe(draft: &mut Draft<'_>) {
        let name = draft.path.split(['{', '}']).nth(2 * NTH + 1);
        draft
            .parameters
            .push(json!({"name": name, "in": "path", "required": true, "schema": draft.requests.subschema_for::<T>()}));
    }
}

impl<T: JsonSchema> Described for Asked<T> {
    fn describe(draft: &mut Draft<'_>) {
        let all = SchemaSettings::default()
            .with(|settings| settings.inline_subschemas = true)
            .into_generator()
            .into_root_schema_for::<T>();
        let all = all.as_value();
        for (name, mut schema) in all["properties"].as_object().cloned().into_iter().flatten() {
            // A query has no null.
            for (key, null) in [
                ("type", json!("null")),
                ("enum", Value::Null),
                ("anyOf", json!({"type": "null"})),
            ] {
                schema
                    .get_mut(key)
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .for_each(|choices| choices.retain(|one| *one != null));
            }
            schema
                .as_object_mut()
                .into_iter()
                .for_each(|keys| keys.retain(|_, value| !value.is_null()));
            let required = all["required"]
                .as_array()
                .is_some_and(|names| names.contains(&json!(name)));
            draft
                .parameters
                .push(json!({"name": name, "in": "query", "required": required, "schema": schema}));
        }
    }
}

impl<T: JsonSchema> Described for Sent<T> {
    fn describe(draft: &mut Draft<'_>) {
        let schema = draft.requests.subschema_for::<T>();
        draft.operation["requestBody"] =
            json!({"required": true, "content": {"application/json": {"schema": schema}}});
    }
}

impl Draft<'_> {
    fn reply(&mut self, description: &str, media_type: &str, content: Value) {
        self.operation["responses"]["200"] =
            json!({"description": description, "content": {media_type: content}});
    }
}

impl<T: JsonSchema> Described for Json<T> {
    fn describe(draft: &mut Draft<'_>) {
        let schema = draft.replies.subschema_for::<T>();
        draft.reply("Done", "application/json", json!({"schema": schema}));
    }
}

impl<T: JsonSchema> Described for Lines<T> {
    fn describe(draft: &mut Draft<'_>) {
        let line = json!({"anyOf": [draft.replies.subschema_for::<T>(), draft.replies.subschema_for::<ErrorBody>()]});
        draft.reply(
            "One value on each line. A failure on the way is the last",
            JSON_LINES,
            json!({"x-itemSchema": line}),
        );
    }
}

impl Described for Backup {
    fn describe(draft: &mut Draft<'_>) {
        draft.reply("A file for `muster ledger restore`", SQLITE, json!({}));
    }
}

impl<T: Described> Described for Result<T, ServiceError> {
    fn describe(draft: &mut Draft<'_>) {
        T::describe(draft);
    }
}

/// A handler that takes these arguments.
pub(super) trait Typed<Takes> {
    fn describe(draft: &mut Draft<'_>);
}

macro_rules! typed {
    ($(($($argument:ident),*))*) => {$(
        impl<H, Reply, $($argument: Described),*> Typed<($($argument,)*)> for H
        where
            H: FnOnce($($argument),*) -> Reply,
            Reply: Future<Output: Described>,
        {
            fn describe(draft: &mut Draft<'_>) {
                $($argument::describe(draft);)*
                Reply::Output::describe(draft);
            }
        }
    )*};
}

typed! { () (A) (A, B) (A, B, C) (A, B, C, D) }

/// `POST /agents/{name}/diff` is `post_agents_name_diff`.
fn operation_id(method: &str, path: &str) -> String {
    let words = path
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    [method]
        .into_iter()
        .chain(words)
        .collect::<Vec<_>>()
        .join("_")
}

pub(super) fn document(routes: &[Route]) -> Value {
    let settings = |path: &'static str| {
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = path.into())
    };
    let mut requests = settings("/requests").for_deserialize().into_generator();
    let mut replies = settings("/components/schemas")
        .for_serialize()
        .into_generator();
    let failure = json!({"application/json": {"schema": replies.subschema_for::<ErrorBody>()}});
    let responses = FAILURES.map(|(status, _)| {
        (
            status,
            json!({"$ref": format!("#/components/responses/{status}")}),
        )
    });
    let mut paths = json!({});
    for (route, Operation { summary, describe }) in routes
        .iter()
        .filter_map(|route| Some((route, route.operation.clone()?)))
    {
        let (method, short) = (
            route.method.to_lowercase(),
            route.path.trim_start_matches("/api/v1"),
        );
        let operation = json!({
            "operationId": operation_id(&method, short),
            "summary": summary,
            "responses": Value::from_iter(responses.clone()),
        });
        let mut draft = Draft {
            operation,
            parameters: Vec::new(),
            path: short,
            requests: &mut requests,
            replies: &mut replies,
        };
        describe(&mut draft);
        draft.operation["parameters"] = draft.parameters.into();
        paths[&route.path][method] = draft.operation;
    }
    let (read, mut schemas): (_, Map<_, _>) = (
        requests.take_definitions(true),
        replies.take_definitions(true),
    );
    let mut renames = Vec::new();
    for (name, schema) in read {
        let own = if schemas.get(&name).is_some_and(|written| *written != schema) {
            format!("{name}Request")
        } else {
            name.clone()
        };
        renames.push((
            format!("\"#/requests/{name}\""),
            format!("\"{SCHEMAS}{own}\""),
        ));
        schemas.insert(own, schema);
    }
    let document = json!({
        "openapi": "3.1.0",
        "info": {"title": "Muster's operator API", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": Value::from_iter(FAILURES.map(|(status, words)| (status, json!({"description": words, "content": failure})))),
            "schemas": schemas,
        },
    });
    renames
        .iter()
        .fold(document.to_string(), |text, (from, to)| {
            text.replace(from, to)
        })
        .parse()
        .unwrap_or_default()
}
