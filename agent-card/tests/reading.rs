//! Reading cards that differ from the specification in the ways that published cards do.
#![cfg(test)]

use agent_card::{Binding, CardError, Reading};
use serde_json::{Value, json};

const URL: &str = "https://kettle.example/a2a";
/// As a value in the `changes` of [`card`], this removes the key.
const REMOVED: &str = "-";

/// The text of a valid card, with its top-level fields replaced by those in `changes`.
fn card(changes: Value) -> String {
    let mut card = json!({
        "name": "Kettle",
        "description": "Boils water",
        "version": "1.4.0",
        "capabilities": {"streaming": true},
        "supportedInterfaces": [interface("JSONRPC", "1.0")],
        "defaultInputModes": ["application/json"],
        "defaultOutputModes": ["application/json"],
        "skills": [{"id": "boil", "name": "Boil", "description": "Boils", "tags": ["tea"]}],
    });
    let fields = card.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| value != REMOVED);
    card.to_string()
}

fn interface(binding: &str, version: &str) -> Value {
    json!({"url": URL, "protocolBinding": binding, "protocolVersion": version})
}

/// Reads a card, and also fails if its agent cannot be called.
fn read_usable(text: &str) -> Result<Reading, CardError> {
    let reading = agent_card::read(text)?;
    reading.card.usable_interfaces()?;
    Ok(reading)
}

#[test]
fn a_clean_card_has_no_warnings_and_a_digest_that_ignores_layout() {
    let clean = read_usable(&card(json!({}))).unwrap();
    assert_eq!(clean.warnings, []);
    let mut sorted: Value = card(json!({})).parse().unwrap();
    sorted.sort_all_objects();
    assert_eq!(
        read_usable(&format!("\u{feff}{sorted:#}\r\n"))
            .unwrap()
            .digest,
        clean.digest
    );
    assert_ne!(
        read_usable(&card(json!({"version": "1.4.1"})))
            .unwrap()
            .digest,
        clean.digest
    );
}

#[test]
fn each_deviation_is_accepted_with_a_warning_at_its_path() {
    let cases = [
        (json!({"colour": "red"}), "colour"),
        (json!({"iconUrl": null}), "iconUrl"),
        (
            json!({"defaultInputModes": REMOVED, "default_input_modes": ["text/plain"]}),
            "default_input_modes",
        ),
        (json!({"defaultInputModes": ["text"]}), "defaultInputModes"),
        (json!({"defaultOutputModes": REMOVED}), "defaultOutputModes"),
        (
            json!({"skills": [{"id": "boil", "name": "Boil", "description": "Boils"}]}),
            "skills[0].tags",
        ),
        (
            json!({"supportedInterfaces": [interface("JSONRPC", "1.0.0")]}),
            "supportedInterfaces[0].protocolVersion",
        ),
        (
            json!({"supportedInterfaces": [interface("json-rpc", "1.0")]}),
            "supportedInterfaces[0].protocolBinding",
        ),
        (
            json!({"supportedInterfaces": [interface("REST", "1.0")]}),
            "supportedInterfaces[0].protocolBinding",
        ),
        (
            json!({"supportedInterfaces": [
                {"url": URL, "transport": "GRPC", "protocolVersion": "1.0"},
            ]}),
            "supportedInterfaces[0].transport",
        ),
        (
            json!({
                "protocolVersion": "1.0",
                "supportedInterfaces": [{"url": URL, "protocolBinding": "JSONRPC"}],
            }),
            "supportedInterfaces[0].protocolVersion",
        ),
        (
            json!({"securitySchemes": {"key": {"type": "apiKey"}}}),
            "securitySchemes.key",
        ),
    ];
    for (changes, path) in cases {
        let warnings = read_usable(&card(changes)).unwrap().warnings;
        let paths: Vec<_> = warnings.into_iter().map(|warning| warning.path).collect();
        assert_eq!(paths, [path]);
    }
}

#[test]
fn each_error_names_its_cause() {
    let in_old_format = |version: Value| {
        card(json!({
            "supportedInterfaces": REMOVED,
            "url": "https://kettle.example",
            "protocolVersion": version,
        }))
    };
    let cases = [
        ("<html>".to_owned(), "not an Agent Card"),
        (json!({"agentCard": {}}).to_string(), "envelope"),
        (
            card(json!({"supportedInterfaces": REMOVED})),
            "not an Agent Card",
        ),
        (in_old_format(json!("0.3.0")), "--protocol 0.3"),
        (
            in_old_format(json!("0.2.5")),
            "unsupported protocol version (0.2.5)",
        ),
        (in_old_format(json!(null)), "no protocol version"),
        (
            card(json!({"supportedInterfaces": [interface("stdio", "1.0")]})),
            "offers only stdio",
        ),
        (
            card(json!({"capabilities": {"streaming": "yes"}})),
            "`capabilities.streaming` must be true or false",
        ),
        (
            card(json!({"skills": [{"id": "boil", "tags": [7]}]})),
            "`skills[0].tags[0]` must be a string",
        ),
        (
            card(json!({"capabilities": {"extensions": [{"uri": "urn:x", "required": true}]}})),
            "extension `urn:x`",
        ),
        (
            card(json!({"securityRequirements": ["oauth"]})),
            "`securityRequirements[0]`",
        ),
        (
            card(json!({"securityRequirements": [{"oauth": "read"}]})),
            "`securityRequirements[0].oauth`",
        ),
    ];
    for (text, cause) in cases {
        let error = read_usable(&text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_requirement_in_any_format_requires_credentials() {
    let required = |changes| read_usable(&card(changes)).unwrap().security.is_required();
    assert!(required(
        json!({"securityRequirements": [{"schemes": {"oauth": {"list": ["read"]}}}]})
    ));
    assert!(required(
        json!({"securityRequirements": [{"schemes": {"oauth": ["read"], "mtls": null}}]})
    ));
    assert!(required(json!({"security": [{"bearer": []}]})));
    assert!(required(json!({"authentication": {"type": "bearer"}})));
    assert!(!required(json!({"authentication": {"schemes": ["none"]}})));
    assert!(!required(
        json!({"securityRequirements": [{"bearer": []}, {}]})
    ));
}

#[test]
fn interfaces_keep_the_agents_order_and_versions_are_read_leniently() {
    let interfaces = [
        interface("JSONRPC", "0.3"),
        interface("GRPC", "1.0"),
        interface("JSONRPC", "1.0"),
    ];
    let text = card(json!({"supportedInterfaces": interfaces, "version": "v2.1"}));
    let card = read_usable(&text).unwrap().card;
    let bindings: Vec<_> = card
        .usable_interfaces()
        .unwrap()
        .iter()
        .map(|interface| interface.protocol_binding.clone())
        .collect();
    assert_eq!(bindings, [Binding::Grpc, Binding::JsonRpc]);
    assert_eq!(card.semver().unwrap().to_string(), "2.1.0");
}
