//! Comparing cards, and what a signature covers.
#![cfg(test)]

use agent_card::{
    AgentCard, Aspect, PublicKey, SCHEMAS_URI, SignatureError, SigningKey, diff, read, verify,
};
use serde_json::{Value, json};

/// A card with one skill, whose input has a schema. The schema has an empty value, `"a": {}`.
fn card() -> Value {
    let schema = json!({"required": ["a"], "properties": {"a": {}}});
    let schemas = json!({"schemas": [{"mediaType": "application/x+json", "schema": schema}]});
    let mut card = json!(AgentCard::new(
        "A",
        "Works",
        "1.2.0",
        "https://a.example/rpc"
    ));
    card["capabilities"]["extensions"] = json!([{"uri": SCHEMAS_URI, "params": schemas}]);
    card["skills"] = json!([{
        "id": "s",
        "name": "S",
        "description": "Does",
        "tags": ["t"],
        "inputModes": ["application/x+json"],
    }]);
    card
}

/// Sets the value at a JSON pointer. If the parent is an array, the value is appended to it.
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
    const COMPATIBLE: bool = true;
    const BREAKING: bool = false;

    let requirements = json!([{"schemes": {"key": {}}}]);
    let cases = [
        (
            "/supportedInterfaces/0/url",
            json!("https://a.example/other"),
            Endpoint,
            BREAKING,
        ),
        (
            "/supportedInterfaces/0/tenant",
            json!("t"),
            Endpoint,
            BREAKING,
        ),
        ("/url", json!("https://b.example"), Endpoint, BREAKING),
        (
            "/securityRequirements",
            requirements.clone(),
            Authentication,
            BREAKING,
        ),
        (
            "/security_schemes",
            json!({"key": {"mtlsSecurityScheme": {}}}),
            Authentication,
            BREAKING,
        ),
        (
            "/skills/0/securityRequirements",
            requirements.clone(),
            Authentication,
            BREAKING,
        ),
        (
            "/skills/-",
            json!({"id": "new", "securityRequirements": requirements}),
            Authentication,
            BREAKING,
        ),
        ("/skills/-", json!({"id": "new"}), Skills, COMPATIBLE),
        ("/skills", json!([]), Skills, BREAKING),
        ("/skills/-", card()["skills"][0].clone(), Skills, BREAKING),
        (
            "/skills/0/inputModes/-",
            json!("image/png"),
            Skills,
            COMPATIBLE,
        ),
        (
            "/skills/0/inputModes",
            json!(["text/plain"]),
            Skills,
            BREAKING,
        ),
        (
            "/defaultOutputModes/-",
            json!("image/png"),
            Skills,
            BREAKING,
        ),
        (
            "/capabilities/extensions/0/params/schemas/0/schema/required",
            json!(["b"]),
            Schemas,
            BREAKING,
        ),
        (
            "/capabilities/streaming",
            json!(false),
            Capabilities,
            COMPATIBLE,
        ),
        (
            "/capabilities/extensions/-",
            json!({"uri": "urn:x"}),
            Capabilities,
            BREAKING,
        ),
        ("/version", json!("1.3.0"), Version, COMPATIBLE),
        ("/version", json!("1.1.0"), Version, BREAKING),
        ("/version", json!("2.0.0"), Version, BREAKING),
        ("/version", json!("latest"), Version, BREAKING),
        (
            "/skills/0/description",
            json!("Does more"),
            Wording,
            COMPATIBLE,
        ),
        ("/x-auth", json!("sso"), Other, BREAKING),
    ];
    for (pointer, value, aspect, compatible) in cases {
        let old = read(&card().to_string()).unwrap();
        let new = read(&with(card(), pointer, value).to_string()).unwrap();
        let differences = diff(&old, &new);
        let all_compatible = differences.iter().all(|difference| difference.compatible);
        assert_eq!(differences[0].aspect, aspect, "{pointer}: {differences:?}");
        assert_eq!(all_compatible, compatible, "{pointer}: {differences:?}");
        assert_eq!(diff(&new, &new), []);
    }
}

/// [`card`], signed with a new key.
struct SignedCard {
    json: Value,
    key: PublicKey,
    /// The card's digest before it was signed.
    digest: String,
}

fn signed_card() -> SignedCard {
    let key = SigningKey::from_pem(&SigningKey::generate().unwrap()).unwrap();
    let mut reading = read(&card().to_string()).unwrap();
    reading.card.sign(&key).unwrap();
    SignedCard {
        json: json!(reading.card),
        key: key.public().clone(),
        digest: reading.digest,
    }
}

#[test]
fn signing_does_not_change_the_digest() {
    let signed = signed_card();
    assert_eq!(
        read(&signed.json.to_string()).unwrap().digest,
        signed.digest
    );
}

#[test]
fn a_signature_in_either_form_verifies_and_reports_what_it_does_not_cover() {
    // The card has an empty value, so it gets both signatures, in this order.
    const SDK_FORM: usize = 0;
    const SPECIFICATION_FORM: usize = 1;

    let signed = signed_card();
    let trusted = [signed.key];
    let signed_only_in = |form: usize| {
        let signatures = json!([signed.json["signatures"][form]]);
        with(signed.json.clone(), "/signatures", signatures)
    };
    let uncovered = |card: Value| {
        verify(&card.to_string(), &trusted).map(|verified| verified.uncovered.join(" "))
    };

    assert_eq!(
        uncovered(signed_only_in(SPECIFICATION_FORM)),
        Ok(String::new())
    );
    let with_default = with(
        signed_only_in(SPECIFICATION_FORM),
        "/skills/0/examples",
        json!([]),
    );
    assert_eq!(uncovered(with_default), Ok(String::new()));
    assert_eq!(
        uncovered(signed_only_in(SDK_FORM)),
        Ok("capabilities.extensions[0].params.schemas[0].schema.properties".into())
    );

    assert_eq!(uncovered(card()), Err(SignatureError::Unsigned));
    let altered = with(signed.json, "/version", json!("1.2.1"));
    assert!(matches!(
        uncovered(altered),
        Err(SignatureError::Untrusted(_))
    ));
}

#[test]
fn an_unknown_field_added_after_signing_is_reported_and_dropped() {
    let signed = signed_card();
    let extended = with(signed.json, "/skills/0/output_modes", json!(["text/html"]));
    let verified = verify(&extended.to_string(), &[signed.key]).unwrap();
    assert_eq!(verified.uncovered, ["skills[0].output_modes"]);
    assert_eq!(read(&verified.text).unwrap().digest, signed.digest);
}

#[test]
fn a_shared_secret_is_not_a_public_key() {
    assert!(PublicKey::read_all(r#"{"kty": "oct", "k": "c2VjcmV0"}"#).is_err());
}
