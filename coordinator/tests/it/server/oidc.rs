//! OAuth towards agents, and OpenID Connect from callers, with a real provider.

use crate::support::harness::*;
use crate::support::mock::{Mock, completed_task, reply};
use agent_card::SigningKey;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

const AUDIENCE: &str = "urn:example:muster";

/// Gets an access token for `client` from the provider, by the client credentials grant.
fn fetch_token(provider: &peers::PeerServer, client: &str, audience: &str) -> String {
    // The secret is `canary+CLIENT/secret`, URL-encoded.
    let credentials = format!("{client}:canary%2B{client}%2Fsecret");
    let basic = format!("Basic {}", STANDARD.encode(credentials));
    let headers = [
        ("authorization", basic.as_str()),
        ("content-type", "application/x-www-form-urlencoded"),
    ];
    let (_, body) = post(
        &format!("{}/token", provider.url),
        &headers,
        format!("grant_type=client_credentials&resource={audience}"),
    );
    body.parse::<Value>().unwrap()["access_token"]
        .as_str()
        .unwrap_or_else(|| panic!("{body}"))
        .to_owned()
}

/// How many tokens the provider has issued so far.
fn tokens_issued(provider: &peers::PeerServer) -> usize {
    let (_, count) = post(&format!("{}/issued", provider.url), &[], String::new());
    count.parse().unwrap()
}

fn new_signing_key() -> SigningKey {
    SigningKey::from_pem(&SigningKey::generate().unwrap()).unwrap()
}

/// Serves a key set at every path of a new origin, and returns that origin.
fn host_issuer(key_set: Value) -> String {
    spawn_http_server(|_| Router::new().fallback(async move || Json(key_set)))
}

/// The status with which the operator API answers this token.
fn operator_api_status(server: &Server, token: &str) -> u16 {
    let bearer = format!("Bearer {token}");
    let (status, _) = server.get("/api/v1/tasks", &[("authorization", &bearer)]);
    status
}

/// Starts a server that trusts `issuer`, with more `settings` in its `[[oidc]]` table. Its plan
/// returns the caller's name.
fn serve_trusting(muster: &Muster, issuer: &str, settings: &str) -> Server {
    muster.write(
        "muster.toml",
        format!("[[oidc]]\nissuer = '{issuer}'\naudience = '{AUDIENCE}'\n{settings}"),
    );
    muster.add_plan("p", "steps: { s: { value: '${{ task.caller }}' } }");
    muster.serve("--config muster.toml")
}

#[test]
#[ignore = "needs an OpenID provider: run conformance/peers/install, then add `-- --include-ignored`"]
fn a_providers_tokens_name_callers_and_their_roles_across_a_rotation_of_its_key() {
    let muster = Muster::new();
    let provider = peers::start_oidc_provider().unwrap();
    let stranger = peers::start_oidc_provider().unwrap();
    let server = serve_trusting(
        &muster,
        &provider.url,
        "roles_claim = 'access.roles'\nsubjects = ['reader', 'admin']",
    );
    let reader = fetch_token(&provider, "reader", AUDIENCE);
    let admin = fetch_token(&provider, "admin", AUDIENCE);
    let (_, response) = server.call_as(&reader, "SendMessage", message("m", json!({})));
    let task = &response["task"];
    assert_eq!(
        task["artifacts"][0]["parts"][0]["data"]["s"],
        format!("{}#reader", provider.url)
    );
    assert_eq!(operator_api_status(&server, &reader), 403);
    assert_eq!(operator_api_status(&server, &admin), 200);
    let for_other_audience = fetch_token(&provider, "admin", "urn:example:other");
    assert_eq!(operator_api_status(&server, &for_other_audience), 401);
    let from_other_issuer = fetch_token(&stranger, "admin", AUDIENCE);
    assert_eq!(operator_api_status(&server, &from_other_issuer), 401);
    assert_eq!(server.call("ListTasks", json!({}))["code"], 401);
    let (_, card) = server.get(agent_card::WELL_KNOWN_PATH, &[]);
    let discovery_url = format!("{}/.well-known/openid-configuration", provider.url);
    assert!(card.contains(&discovery_url));

    post(&format!("{}/rotate", provider.url), &[], String::new());
    let renewed = fetch_token(&provider, "admin", AUDIENCE);
    wait_until(|| operator_api_status(&server, &renewed) == 200);
    assert_eq!(operator_api_status(&server, &admin), 401);
    assert!(!muster.stored_text().contains(&reader));
}

#[test]
fn a_token_with_no_or_the_wrong_algorithm_audience_issuer_or_time_is_refused() {
    let key = new_signing_key();
    let other_key = new_signing_key();
    let muster = Muster::new();
    // The issuer also publishes a symmetric key, `secret`, with which anyone could sign.
    let key_set = json!({"keys": [key.public(), {"kty": "oct", "kid": "shared", "k": "c2VjcmV0"}]});
    let issuer = host_issuer(key_set.clone());
    let settings = format!("jwks_url = '{issuer}/keys'\nany_subject = true");
    let server = serve_trusting(&muster, &issuer, &settings);
    let now = jiff::Timestamp::now().as_second();

    // Valid claims with one of them set to `value`, or removed if that is null.
    let claims_with = |name: &str, value: Value| {
        let mut claims = json!({
            "iss": issuer,
            "aud": AUDIENCE,
            "sub": "alice",
            "exp": now + 3600,
            "roles": ["operator"],
        });
        claims[name] = value;
        claims
            .as_object_mut()
            .unwrap()
            .retain(|_, value| !value.is_null());
        claims
    };
    let valid_claims = claims_with("iat", json!(now));
    let valid_token = key.token(&valid_claims).unwrap();
    let with_claim = |name, value| key.token(&claims_with(name, value)).unwrap();
    let encode = |json: &Value| URL_SAFE_NO_PAD.encode(json.to_string());
    let with_header = |header: Value, signature: &str| {
        format!("{}.{}.{signature}", encode(&header), encode(&valid_claims))
    };
    let signed_by_hmac = |kid: String, secret: &[u8]| {
        let header = jsonwebtoken::Header {
            kid: Some(kid),
            ..Default::default()
        };
        let secret = jsonwebtoken::EncodingKey::from_secret(secret).unwrap();
        jsonwebtoken::encode(&header, &valid_claims, &secret).unwrap()
    };
    let kid = key.public().id();
    let signature = valid_token.rsplit('.').next().unwrap();
    let bobs_claims = claims_with("sub", json!("bob"));
    let tampered = valid_token.replace(&encode(&valid_claims), &encode(&bobs_claims));

    for (token, why) in [
        (with_header(json!({"alg": "none"}), ""), "its algorithm"),
        (
            with_header(json!({"alg": "none", "kid": kid}), signature),
            "its algorithm",
        ),
        (
            with_header(json!({"alg": "RS256", "kid": kid}), signature),
            "no key of its issuer",
        ),
        (
            with_header(json!({"alg": "ES384", "kid": kid}), signature),
            "no key of its issuer",
        ),
        (
            signed_by_hmac(kid.clone(), key_set["keys"][0].to_string().as_bytes()),
            "no key of its issuer",
        ),
        (
            signed_by_hmac("shared".into(), b"secret"),
            "no key of its issuer",
        ),
        (
            other_key.token(&valid_claims).unwrap(),
            "no key of its issuer",
        ),
        (tampered, "no key of its issuer"),
        (
            with_claim("aud", json!("urn:example:other")),
            "another audience",
        ),
        (with_claim("aud", Value::Null), "no `aud`"),
        (
            with_claim("iss", json!(format!("{issuer}/other"))),
            "its issuer",
        ),
        (with_claim("exp", json!(now - 3600)), "expired"),
        (with_claim("exp", Value::Null), "no `exp`"),
        (with_claim("nbf", json!(now + 3000)), "not valid yet"),
        (with_claim("sub", json!("")), "`sub`"),
    ] {
        let (status, refusal) = server.call_as(&token, "ListTasks", json!({}));
        assert_eq!(status, 401, "{why}: {refusal}");
        let reason = refusal["message"].as_str().unwrap();
        assert!(reason.contains(why), "{why}: {refusal}");
    }
    assert_eq!(server.call_as(&valid_token, "ListTasks", json!({})).0, 200);
    // No claim gives roles unless the configuration names it.
    assert_eq!(operator_api_status(&server, &valid_token), 403);
}

#[test]
fn an_oidc_table_says_who_may_call_and_a_token_must_meet_all_that_it_says() {
    let key = new_signing_key();
    let issuer = host_issuer(json!({"keys": [key.public()]}));
    let people = [
        json!({"sub": "ann", "groups": ["boss"], "org": {"id": 7}, "team": ["red", "blue"]}),
        json!({"sub": "bob", "groups": "clerk", "org": {"id": "7"}, "team": "red"}),
        json!({"sub": "eve"}),
    ];
    // The booleans say whether the rule admits Ann, Bob and Eve.
    for (rule, admitted) in [
        ("any_subject = true", [true, true, true]),
        ("subjects = ['ann', 'bob']", [true, true, false]),
        (
            "roles_claim = 'groups'\nroles = ['boss', 'owner']",
            [true, false, false],
        ),
        ("claims = { 'org.id' = 7 }", [true, false, false]),
        ("claims = { team = ['red', 'green'] }", [true, true, false]),
        (
            "subjects = ['bob', 'eve']\nclaims = { team = 'red' }",
            [false, true, false],
        ),
    ] {
        let muster = Muster::new();
        let server = serve_trusting(
            &muster,
            &issuer,
            &format!("jwks_url = '{issuer}/keys'\n{rule}"),
        );
        let is_admitted = |mut claims: Value| {
            claims["iss"] = json!(issuer);
            claims["aud"] = json!(AUDIENCE);
            claims["exp"] = json!(jiff::Timestamp::now().as_second() + 3600);
            let token = key.token(&claims).unwrap();
            let (status, _) = server.call_as(&token, "ListTasks", json!({}));
            status == 200
        };
        assert_eq!(people.clone().map(is_admitted), admitted, "{rule}");
    }
    for (rule, expected_error) in [
        ("", "say who from"),
        ("subjects = []", "`subjects` is empty"),
        ("roles = ['boss']", "needs `roles_claim`"),
        ("claims = { org.id = 7 }", "quote a name that has dots"),
        ("any_subject = true\nsubjects = ['ann']", "contradicts"),
    ] {
        let muster = Muster::new();
        muster.write(
            "muster.toml",
            format!("[[oidc]]\nissuer = '{issuer}'\naudience = 'a'\n{rule}"),
        );
        muster
            .run("serve --config muster.toml --listen 127.0.0.1:0")
            .exits(2)
            .stderr_has(expected_error);
    }
}

#[test]
#[ignore = "needs an OpenID provider: run conformance/peers/install, then add `-- --include-ignored`"]
fn oauth_tokens_are_shared_and_renewed_before_they_expire_and_after_a_401() {
    let mut muster = Muster::new();
    let provider = peers::start_oidc_provider().unwrap();
    // The agent refuses any token that contains this text. While it is empty, that is every token.
    let refused_text = Arc::new(Mutex::new(String::new()));
    muster.env.push(("MUSTER_LOG", "trace".into()));
    let seen_by_agent = Arc::clone(&refused_text);
    // It echoes the token either way, to show that Muster neither stores nor logs it.
    let agent = Mock::polled(move |call| {
        let token = call.headers["authorization"].to_str().unwrap();
        if token.contains(seen_by_agent.lock().unwrap().as_str()) {
            (StatusCode::UNAUTHORIZED, token.to_owned()).into_response()
        } else {
            reply(call, completed_task("t", json!(token)))
        }
    });
    let bearers_received = || {
        agent
            .calls("")
            .iter()
            .map(|call| call.headers["authorization"].to_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let add_agent = |client: &str, secret: &str| {
        let oauth = format!(
            "--oauth-token-url {}/token --oauth-client-id {client} --oauth-secret-file {client}",
            provider.url
        );
        muster.write(client, secret).run(&format!(
            "agents add {client} {} {oauth} --oauth-param resource={AUDIENCE}",
            agent.url
        ))
    };
    let server = muster.serve("");
    add_agent("reader", "canary+wrong/secret")
        .exits(1)
        .stderr_has("invalid_client");
    add_agent("reader", "canary+reader/secret").exits(0);
    wait_until(|| agent.card_requests().len() == 2);
    // Eight children share the token that Muster has already.
    let issued_before = tokens_issued(&provider);
    let fan_out = "agent: reader, expect: any, for_each: '${{ [1, 2, 3, 4, 5, 6, 7, 8] }}'";
    *refused_text.lock().unwrap() = "none yet".into();
    muster.run_step(fan_out).exits(0);
    assert_eq!(BTreeSet::from_iter(bearers_received()).len(), 1);
    assert_eq!(tokens_issued(&provider), issued_before);

    // When that token is refused, it is renewed once for all eight, at the cost of no attempt.
    *refused_text.lock().unwrap() = bearers_received().remove(0);
    let task = muster.run_step(fan_out).exits(0).json();
    assert_eq!(
        column(&task["children"], "attempts"),
        json!([1, 1, 1, 1, 1, 1, 1, 1])
    );
    assert_eq!(tokens_issued(&provider), issued_before + 1);

    // The tokens of the client `brief` last two seconds.
    add_agent("brief", "canary+brief/secret").exits(0);
    let bearer_of_new_task = || {
        let task = muster.run_step("agent: brief, expect: any").exits(0).json();
        assert!(task.is_object());
        bearers_received().pop()
    };
    let first = bearer_of_new_task();
    wait_until(|| bearer_of_new_task() != first);

    // When a new token is refused too, the task fails.
    refused_text.lock().unwrap().clear();
    muster
        .run_step("agent: reader, expect: any")
        .exits(1)
        .stdout_has("HTTP 401")
        .stdout_has("check the credentials");
    server.process.signal("TERM");
    let logged_and_stored = format!("{:?}{}", server.process.finish(), muster.stored_text());
    assert!(!logged_and_stored.contains("canary"));
    for bearer in bearers_received() {
        let token = &bearer["Bearer ".len()..];
        assert!(!logged_and_stored.contains(token));
    }
}
