//! Signed cards, both ways.

use crate::support::harness::*;
use crate::support::mock::{self, Mock};
use agent_card::SigningKey;
use peers::Sdk;
use serde_json::{Value, json};

fn signed(agent: &Mock, key: &SigningKey, changes: Value) -> Value {
    let mut card = agent_card::read(&mock::card(&agent.url, &changes).to_string())
        .unwrap()
        .card;
    card.sign(key).unwrap();
    json!(card)
}

#[test]
fn only_a_trusted_key_counts_and_a_required_signature_cannot_be_dropped() {
    let [trusted, other] =
        [(); 2].map(|()| SigningKey::from_pem(&SigningKey::generate().unwrap()).unwrap());
    let (muster, agent) = (Muster::new(), Mock::answering());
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
    let (muster, schemes) = (
        Muster::new(),
        json!({"key": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}}),
    );
    let extension = json!({"uri": "urn:example", "required": false, "params": {"n": 3, "x": 1e21, "none": [], "é": "\u{1f600}"}});
    let changes = json!({"capabilities": {"streaming": false, "extensions": [extension]}, "securitySchemes": schemes, "securityRequirements": [{"schemes": {"key": {}}}]});
    let card = mock::card("https://agent.example", &changes).to_string();
    for (sdk, algorithm) in [Sdk::Python, Sdk::JavaScript]
        .into_iter()
        .flat_map(|sdk| ["ES256", "RS256", "EdDSA"].map(|name| (sdk, name)))
    {
        let mut made = sdk.run("cards", &["sign", &card, algorithm]).unwrap();
        muster.write("key", made["key"].as_str().unwrap());
        let check = |card: &Value| {
            muster
                .write("card.json", card.to_string())
                .run("card check card.json --trust-key key --require-signature")
        };
        check(&made["card"])
            .exits(0)
            .stdout_has("signed by")
            .stderr_has("capabilities.extensions[0].params.none, securityRequirements");
        if sdk == Sdk::JavaScript {
            check(&made["card"]).stderr_has("securityRequirements, securitySchemes");
            check(&made["served"])
                .exits(0)
                .stderr_has("securitySchemes.key.scheme");
        }
        made["card"]["protocolVersion"] = "0.3".into();
        check(&made["card"])
            .exits(0)
            .stderr_has("ignored: protocolVersion");
        made["card"]["supportedInterfaces"][0]["url"] = "https://other.example".into();
        check(&made["card"]).exits(1).stderr_has("no trusted key");
    }
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn the_sdks_verify_musters_own_cards() {
    let muster = Muster::new();
    muster.add_plan(
        "p",
        "input: { properties: { a: {}, b: { default: '', maximum: 1.5 } }, required: [] }\nsteps: { s: { value: 1 } }",
    );
    let (key, server) = (muster.key("alice"), muster.serve("--allow-protocol 0.3"));
    let (keys, extended) = (
        server.get("/.well-known/jwks.json", &[]).1,
        server.call_as(&key, "GetExtendedAgentCard", json!({})).1,
    );
    let public = ["", "/plans/p"].map(|base| {
        server
            .get(
                &format!("{base}{}", agent_card::WELL_KNOWN_PATH),
                &[("a2a-version", "1.0")],
            )
            .1
    });
    for card in public.into_iter().chain([extended.to_string()]) {
        let verified =
            agent_card::verify(&card, &agent_card::PublicKey::read_all(&keys).unwrap()).unwrap();
        assert_eq!(verified.uncovered, [""; 0]);
        for sdk in [Sdk::Python, Sdk::JavaScript] {
            let holds = |card: &str| sdk.run("cards", &["verify", card, &keys]).unwrap();
            assert_eq!(
                [
                    holds(&card),
                    holds(&card.replace("\"caller\"", "\"other\""))
                ],
                [true, false],
                "{sdk:?}: {card}"
            );
        }
    }
}
