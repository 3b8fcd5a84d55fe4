//! Signed cards: Muster verifies those of agents, and the official SDKs verify Muster's.

use crate::support::harness::*;
use crate::support::mock::{self, Mock};
use agent_card::SigningKey;
use peers::Sdk;
use serde_json::{Value, json};

fn new_key() -> SigningKey {
    SigningKey::from_pem(&SigningKey::generate().unwrap()).unwrap()
}

/// The agent's default card with these changes, signed with `key`.
fn signed(agent: &Mock, key: &SigningKey, changes: Value) -> Value {
    let unsigned = mock::card(&agent.url, &changes).to_string();
    let mut card = agent_card::read(&unsigned).unwrap().card;
    card.sign(key).unwrap();
    json!(card)
}

#[test]
fn only_a_trusted_key_counts_and_a_required_signature_cannot_be_dropped() {
    let trusted = new_key();
    let other = new_key();
    let muster = Muster::new();
    let agent = Mock::answering();
    muster
        .write("key.json", json!(trusted.public()).to_string())
        .write("private.pem", SigningKey::generate().unwrap());
    let add = |flags: &str| muster.run(&format!("agents add a {} --replace {flags}", agent.url));
    add("--require-signature")
        .exits(2)
        .stderr_has("--trust-key");
    add("--trust-key private.pem")
        .exits(2)
        .stderr_has("private key");
    add("--trust-key key.json")
        .exits(0)
        .stderr_has("not signed");
    add("--trust-key key.json --require-signature")
        .exits(1)
        .stderr_has("not signed");
    agent.change_card(signed(&agent, &other, json!({})));
    add("").exits(0).stderr_has("nothing checks that");
    add("--trust-key key.json")
        .exits(1)
        .stderr_has("no trusted key")
        .stderr_has(&other.public().id());

    agent.change_card(signed(&agent, &trusted, json!({})));
    add("--trust-key key.json --require-signature --allow-compatible").exits(0);
    muster
        .run("agents show a")
        .stdout_has(&trusted.public().id());
    let mut altered = signed(&agent, &trusted, json!({}));
    altered["description"] = "Altered".into();
    for (card, finding) in [
        (signed(&agent, &trusted, json!({})), "unchanged"),
        (json!({}), "a signature is required"),
        (altered, "no trusted key"),
        (signed(&agent, &other, json!({})), "no trusted key"),
        (
            signed(&agent, &trusted, json!({"version": "1.1.0"})),
            "let these through",
        ),
    ] {
        agent.change_card(card);
        // A card that fails the check cannot be approved either. Only two of these may pass.
        if muster.run("agents check").code == 1 {
            muster.run("agents diff a").stdout_has(finding);
            muster.run("agents approve a").exits(1).stderr_has(finding);
        } else {
            assert!(["unchanged", "let these through"].contains(&finding));
        }
    }
    assert_eq!(
        muster.run("agents show a --json").json()["version"],
        "1.1.0"
    );
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn the_sdks_signatures_verify_here_and_what_they_leave_out_is_named() {
    let muster = Muster::new();
    let schemes = json!({"key": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}});
    // Values that are hard to canonicalise, and empty ones that the SDKs leave out of a signature.
    let extension = json!({
        "uri": "urn:example",
        "required": false,
        "params": {"n": 3, "x": 1e21, "none": [], "é": "\u{1f600}"},
    });
    let changes = json!({
        "capabilities": {"streaming": false, "extensions": [extension]},
        "securitySchemes": schemes,
        "securityRequirements": [{"schemes": {"key": {}}}],
    });
    let card = mock::card("https://agent.example", &changes).to_string();
    let algorithms = ["ES256", "RS256", "EdDSA"];
    let cases = [Sdk::Python, Sdk::JavaScript]
        .into_iter()
        .flat_map(|sdk| algorithms.map(|algorithm| (sdk, algorithm)));
    for (sdk, algorithm) in cases {
        let mut signing = sdk.run("cards", &["sign", &card, algorithm]).unwrap();
        muster.write("key", signing["key"].as_str().unwrap());
        let check = |card: &Value| {
            muster
                .write("card.json", card.to_string())
                .run("card check card.json --trust-key key --require-signature")
        };
        check(&signing["card"])
            .exits(0)
            .stdout_has("signed by")
            .stderr_has("capabilities.extensions[0].params.none, securityRequirements");
        if sdk == Sdk::JavaScript {
            check(&signing["card"]).stderr_has("securityRequirements, securitySchemes");
            check(&signing["served"])
                .exits(0)
                .stderr_has("securitySchemes.key.scheme");
        }
        // A field that A2A 1.0 does not define is ignored. A change to one that it does is caught.
        signing["card"]["protocolVersion"] = "0.3".into();
        check(&signing["card"])
            .exits(0)
            .stderr_has("ignored: protocolVersion");
        signing["card"]["supportedInterfaces"][0]["url"] = "https://other.example".into();
        check(&signing["card"])
            .exits(1)
            .stderr_has("no trusted key");
    }
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn the_sdks_verify_musters_own_cards() {
    let muster = Muster::new();
    muster.add_plan(
        "p",
        "input: { properties: { a: {}, b: { default: '', maximum: 1.5 } }, required: [] }\n\
         steps: { s: { value: 1 } }",
    );
    let key = muster.create_key("alice");
    let server = muster.serve("--allow-protocol 0.3");
    let jwks = server.get_body("/.well-known/jwks.json");
    let (_, extended) = server.call_as(&key, "GetExtendedAgentCard", json!({}));
    let public = ["", "/plans/p"].map(|base| {
        let path = format!("{base}{}", agent_card::WELL_KNOWN_PATH);
        let (_, card) = server.get(&path, &[("a2a-version", "1.0")]);
        card
    });
    let trusted = agent_card::PublicKey::read_all(&jwks).unwrap();
    for card in public.into_iter().chain([extended.to_string()]) {
        let verified = agent_card::verify(&card, &trusted).unwrap();
        assert_eq!(verified.uncovered, [""; 0]);
        let altered = card.replace("\"caller\"", "\"other\"");
        for sdk in [Sdk::Python, Sdk::JavaScript] {
            let verifies = |card: &str| sdk.run("cards", &["verify", card, &jwks]).unwrap();
            assert_eq!(verifies(&card), true, "{sdk:?}: {card}");
            assert_eq!(verifies(&altered), false, "{sdk:?}: {card}");
        }
    }
}
