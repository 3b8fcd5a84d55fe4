//! Comparing cards, and what a signature covers.
#![cfg(test)]

use agent_card::{Aspect, PublicKey, SCHEMAS_URI, SignatureError, SigningKey, diff, read, verify};
use serde_json::{Value, json};

fn card() -> Value {
    let schemas = json!({"schemas": [{"mediaType": "application/x+json", "schema": {"required": ["a"], "properties": {"a": {}}}}]});
    let mut card = json!(agent_card::AgentCard::new(
        "A",
        "Works",
        "1.2.0",
        "https://a.example/rpc"
    ));
    card["capabilities"]["extensions"] = json!([{"uri": SCHEMAS_URI, "params": schemas}]);
    card["skills"] = json!([{"id": "s", "name": "S", "description": "Does", "tags": ["t"], "inputModes": ["application/x+json"]}]);
    card
}

fn with(mut card: Value, pointer: &str, value: Value) -> Value {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    match card.pointer_mut(parent).unwrap() {
        Value::Array(items) => items.push(value),
        other => other[key] = value,
    }
    card
}

#[test]
fn each_change_has_its_aspect_and_only_harmless_ones_are_compatible() {
    use Aspect::*;
    let needs = json!([{"schemes": {"key": {}}}]);
    for (pointer, value, aspect, compatible) in [
        (
            "/supportedInterfaces/0/url",
            json!("https://a.example/other"),
            Endpoint,
            false,
        ),
        ("/supportedInterfaces/0/tenant", json!("t"), Endpoint, false),
        ("/url", json!("https://b.example"), Endpoint, false),
        (
            "/securityRequirements",
            needs.clone(),
            Authentication,
            false,
        ),
        (
            "/security_schemes",
            json!({"key": {"mtlsSecurityScheme": {}}}),
            Authentication,
            false,
        ),
        (
            "/skills/0/securityRequirements",
            needs.clone(),
            Authentication,
            false,
        ),
        (
            "/skills/-",
            json!({"id": "new", "securityRequirements": needs}),
            Authentication,
            false,
        ),
        ("/skills/-", json!({"id": "new"}), Skills, true),
        ("/skills", json!([]), Skills, false),
        ("/skills/-", card()["skills"][0].clone(), Skills, false),
        ("/skills/0/inputModes/-", json!("image/png"), Skills, true),
        ("/skills/0/inputModes", json!(["text/plain"]), Skills, false),
        ("/defaultOutputModes/-", json!("image/png"), Skills, false),
        (
            "/capabilities/extensions/0/params/schemas/0/schema/required",
            json!(["b"]),
            Schemas,
            false,
        ),
        ("/capabilities/streaming", json!(false), Capabilities, true),
        (
            "/capabilities/extensions/-",
            json!({"uri": "urn:x"}),
            Capabilities,
            false,
        ),
        ("/version", json!("1.3.0"), Version, true),
        ("/version", json!("1.1.0"), Version, false),
        ("/version", json!("2.0.0"), Version, false),
        ("/version", json!("latest"), Version, false),
        ("/skills/0/description", json!("Does more"), Wording, true),
        ("/x-auth", json!("sso"), Other, false),
    ] {
        let [old, new] =
            [card(), with(card(), pointer, value)].map(|card| read(&card.to_string()).unwrap());
        let found = diff(&old, &new);
        assert_eq!(
            (found[0].aspect, found.iter().all(|one| one.compatible)),
            (aspect, compatible),
            "{pointer}: {found:?}"
        );
        assert_eq!(diff(&new, &new), []);
    }
}

#[test]
fn a_signature_in_either_form_verifies_and_what_it_leaves_out_is_named_and_not_read() {
    let (key, mut own) = (
        SigningKey::from_pem(&SigningKey::generate().unwrap()).unwrap(),
        read(&card().to_string()).unwrap(),
    );
    own.card.sign(&key).unwrap();
    let (signed, trusted) = (json!(own.card), [key.public().clone()]);
    assert_eq!(read(&signed.to_string()).unwrap().digest, own.digest);
    let only = |entry: usize| {
        with(
            signed.clone(),
            "/signatures",
            json!([signed["signatures"][entry]]),
        )
    };
    let uncovered = |card: Value| {
        verify(&card.to_string(), &trusted).map(|verified| verified.uncovered.join(" "))
    };
    assert_eq!(uncovered(only(1)), Ok(String::new()));
    assert_eq!(
        uncovered(with(only(1), "/skills/0/examples", json!([]))),
        Ok(String::new())
    );
    assert_eq!(
        uncovered(only(0)),
        Ok("capabilities.extensions[0].params.schemas[0].schema.properties".into())
    );
    assert_eq!(uncovered(card()), Err(SignatureError::Unsigned));
    assert!(matches!(
        uncovered(with(signed.clone(), "/version", json!("1.2.1"))),
        Err(SignatureError::Untrusted(_))
    ));

    let slipped_in = with(signed, "/skills/0/output_modes", json!(["text/html"]));
    let verified = verify(&slipped_in.to_string(), &trusted).unwrap();
    assert_eq!(
        (verified.uncovered, read(&verified.text).unwrap().digest),
        (vec!["skills[0].output_modes".into()], own.digest)
    );
    assert!(PublicKey::read_all(r#"{"kty": "oct", "k": "c2VjcmV0"}"#).is_err());
}
