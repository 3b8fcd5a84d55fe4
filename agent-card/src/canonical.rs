//! The forms of a card that a signature may be over: that of section 8.4.1, and that of the official SDKs.

use serde_json::Value;

/// A field of the protocol's messages. One that `stays` is signed even when it has its default value.
struct Field {
    name: &'static str,
    stays: bool,
    /// The fields of the message that it holds, alone, in a list or in a map. Nothing else is looked into.
    inner: &'static [Field],
    is_map: bool,
}

const fn plain(name: &'static str) -> Field {
    Field {
        name,
        stays: false,
        inner: &[],
        is_map: false,
    }
}

/// It is required, or has explicit presence.
const fn kept(name: &'static str) -> Field {
    Field {
        stays: true,
        ..plain(name)
    }
}

impl Field {
    const fn of(self, inner: &'static [Field]) -> Self {
        Self { inner, ..self }
    }

    const fn map_of(self, inner: &'static [Field]) -> Self {
        Self {
            inner,
            is_map: true,
            ..self
        }
    }
}

const FLOWS: &[Field] = &[
    kept("authorizationCode").of(&[
        kept("authorizationUrl"),
        kept("tokenUrl"),
        plain("refreshUrl"),
        kept("scopes"),
        plain("pkceRequired"),
    ]),
    kept("clientCredentials").of(&[kept("tokenUrl"), plain("refreshUrl"), kept("scopes")]),
    kept("implicit").of(&[
        plain("authorizationUrl"),
        plain("refreshUrl"),
        plain("scopes"),
    ]),
    kept("password").of(&[plain("tokenUrl"), plain("refreshUrl"), plain("scopes")]),
    kept("deviceCode").of(&[
        kept("deviceAuthorizationUrl"),
        kept("tokenUrl"),
        plain("refreshUrl"),
        kept("scopes"),
    ]),
];

const SCHEME: &[Field] = &[
    kept("apiKeySecurityScheme").of(&[plain("description"), kept("location"), kept("name")]),
    kept("httpAuthSecurityScheme").of(&[
        plain("description"),
        kept("scheme"),
        plain("bearerFormat"),
    ]),
    kept("oauth2SecurityScheme").of(&[
        plain("description"),
        kept("flows").of(FLOWS),
        plain("oauth2MetadataUrl"),
    ]),
    kept("openIdConnectSecurityScheme").of(&[plain("description"), kept("openIdConnectUrl")]),
    kept("mtlsSecurityScheme").of(&[plain("description")]),
];

const REQUIREMENT: &[Field] = &[plain("schemes").map_of(&[plain("list")])];

const CAPABILITIES: &[Field] = &[
    kept("streaming"),
    kept("pushNotifications"),
    plain("extensions").of(&[
        plain("uri"),
        plain("description"),
        plain("required"),
        kept("params"),
    ]),
    kept("extendedAgentCard"),
];

const SKILL: &[Field] = &[
    kept("id"),
    kept("name"),
    kept("description"),
    kept("tags"),
    plain("examples"),
    plain("inputModes"),
    plain("outputModes"),
    plain("securityRequirements").of(REQUIREMENT),
];

const CARD: &[Field] = &[
    kept("name"),
    kept("description"),
    kept("supportedInterfaces").of(&[
        kept("url"),
        kept("protocolBinding"),
        plain("tenant"),
        kept("protocolVersion"),
    ]),
    kept("provider").of(&[kept("url"), kept("organization")]),
    kept("version"),
    kept("documentationUrl"),
    kept("capabilities").of(CAPABILITIES),
    plain("securitySchemes").map_of(SCHEME),
    plain("securityRequirements").of(REQUIREMENT),
    kept("defaultInputModes"),
    kept("defaultOutputModes"),
    kept("skills").of(SKILL),
    kept("iconUrl"),
];

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

fn join(path: &str, key: &str) -> String {
    if path.is_empty() {
        key.to_owned()
    } else {
        format!("{path}.{key}")
    }
}

type Keeps<'a> = &'a mut dyn FnMut(Option<&Field>, &Value, &str) -> bool;

/// Goes through a message, or a list of them, and takes out each field that `keeps` does not want.
fn sift(value: &mut Value, fields: &[Field], path: &str, keeps: Keeps<'_>) {
    match value {
        _ if fields.is_empty() => {}
        Value::Array(items) => {
            items
                .iter_mut()
                .enumerate()
                .for_each(|(at, item)| sift(item, fields, &format!("{path}[{at}]"), keeps));
        }
        Value::Object(message) => message.retain(|key, value| {
            let (field, path) = (
                fields.iter().find(|field| field.name == key),
                join(path, key),
            );
            match (field, &mut *value) {
                (Some(field), Value::Object(entries)) if field.is_map => {
                    entries.iter_mut().for_each(|(key, entry)| {
                        sift(entry, field.inner, &join(&path, key), keeps)
                    });
                }
                (Some(field), value) => sift(value, field.inner, &path, keeps),
                (None, _) => {}
            }
            keeps(field, value, &path)
        }),
        _ => {}
    }
}

/// The card as section 8.4.1 has it, but for any fields that A2A does not define.
pub(crate) fn without_defaults(mut card: Value) -> Value {
    let is_default = |field: &Field, value: &Value| {
        value.is_null() || !field.stays && (is_empty(value) || *value == false)
    };
    sift(&mut card, CARD, "", &mut |field, value, _| {
        !field.is_some_and(|field| is_default(field, value))
    });
    card
}

/// The card as it is once it has been through the protocol's messages, and the paths of what that loses.
pub(crate) fn without_unknown(mut card: Value) -> (Value, Vec<String>) {
    let mut lost = Vec::new();
    sift(&mut card, CARD, "", &mut |field, _, path| {
        lost.extend(field.is_none().then(|| path.to_owned()));
        field.is_some()
    });
    (card, lost)
}

/// The SDKs take out every empty value, at any depth, and then whatever that has left empty.
pub(crate) fn without_empties(mut card: Value) -> (Value, Vec<String>) {
    fn is_left(value: &mut Value, path: String, lost: &mut Vec<String>) -> bool {
        let (before, mut positions) = (lost.len(), 0..);
        match value {
            Value::Array(items) => {
                items.retain_mut(|item| {
                    is_left(
                        item,
                        format!("{path}[{}]", positions.next().unwrap_or(0)),
                        lost,
                    )
                });
            }
            Value::Object(fields) => {
                fields.retain(|key, value| is_left(value, join(&path, key), lost))
            }
            _ => {}
        }
        if is_empty(value) {
            lost.truncate(before);
            lost.push(path);
        }
        !is_empty(value)
    }
    let mut lost = Vec::new();
    is_left(&mut card, String::new(), &mut lost);
    (card, lost)
}

/// RFC 8785.
pub(crate) fn bytes(form: &Value) -> Vec<u8> {
    serde_json_canonicalizer::to_vec(form).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_example_of_the_specification_comes_out_as_it_says() {
        let capabilities =
            json!({"streaming": false, "pushNotifications": false, "extensions": []});
        let card = json!({"name": "Example Agent", "description": "", "capabilities": capabilities, "skills": []});
        let expected = r#"{"capabilities":{"pushNotifications":false,"streaming":false},"description":"","name":"Example Agent","skills":[]}"#;
        assert_eq!(bytes(&without_defaults(card)), expected.as_bytes());
    }
}
