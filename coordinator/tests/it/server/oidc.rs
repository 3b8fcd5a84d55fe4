//! OAuth towards agents, and OpenID Connect from callers, with a real provider.

use crate::support::harness::*;
use crate::support::mock::{Mock, done, reply};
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

fn token(provider: &peers::Agent, client: &str, audience: &str) -> String {
    let basic = format!(
        "Basic {}",
        STANDARD.encode(format!("{client}:canary%2B{client}%2Fsecret"))
    );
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

fn issued(provider: &peers::Agent) -> usize {
    post(&format!("{}/issued", provider.url), &[], String::new())
        .1
        .parse()
        .unwrap()
}

fn trusting(muster: &Muster, issuer: &str, rest: &str) -> Server {
    muster.write(
        "muster.toml",
        format!("[[oidc]]\nissuer = '{issuer}'\naudience = '{AUDIENCE}'\n{rest}"),
    );
    muster.add_plan("p", "steps: { s: { value: '${{ task.caller }}' } }");
    muster.serve("--config muster.toml")
}

#[test]
#[ignore = "needs an OpenID provider: run conformance/peers/install, then add `-- --include-ignored`"]
fn a_providers_tokens_name_callers_and_their_roles_across_a_rotation_of_its_key() {
    let (muster, provider, stranger) = (
        Muster::new(),
        peers::provider().unwrap(),
        peers::provider().unwrap(),
    );
    let server = trusting(
        &muster,
        &provider.url,
        "roles_claim = 'access.roles'\nsubjects = ['reader', 'admin']",
    );
    let [reader, admin] = ["reader", "admin"].map(|client| token(&provider, client, AUDIENCE));
    let task = server
        .call_as(&reader, "SendMessage", message("m", json!({})))
        .1["task"]
        .take();
    assert_eq!(
        task["artifacts"][0]["parts"][0]["data"]["s"],
        format!("{}#reader", provider.url)
    );
    let api = |token: &str| {
        server
            .get(
                "/api/v1/tasks",
                &[("authorization", &format!("Bearer {token}"))],
            )
            .0
    };
    assert_eq!([api(&reader), api(&admin)], [403, 200]);
    assert_eq!(
        [
            api(&token(&provider, "admin", "urn:example:other")),
            api(&token(&stranger, "admin", AUDIENCE))
        ],
        [401, 401]
    );
    assert_eq!(server.call("ListTasks", json!({}))["code"], 401);
    assert!(
        server
            .get(agent_card::WELL_KNOWN_PATH, &[])
            .1
            .contains(&format!(
                "{}/.well-known/openid-configuration",
                provider.url
            ))
    );

    post(&format!("{}/rotate", provider.url), &[], String::new());
    let renewed = token(&provider, "admin", AUDIENCE);
    until(|| api(&renewed) == 200);
    assert_eq!(api(&admin), 401);
    assert!(!muster.stored().contains(&reader));
}

#[test]
fn a_token_with_no_or_the_wrong_algorithm_audience_issuer_or_time_is_refused() {
    let [key, other] =
        [(); 2].map(|()| SigningKey::from_pem(&SigningKey::generate().unwrap()).unwrap());
    let (muster, set) = (
        Muster::new(),
        json!({"keys": [key.public(), {"kty": "oct", "kid": "shared", "k": "c2VjcmV0"}]}),
    );
    let keys = Json(set.clone());
    let issuer = host(|_| Router::new().fallback(async move || keys));
    let (server, now) = (
        trusting(
            &muster,
            &issuer,
            &format!("jwks_url = '{issuer}/keys'\nany_subject = true"),
        ),
        jiff::Timestamp::now().as_second(),
    );
    let claims = |name: &str, value: Value| {
        let mut claims = json!({"iss": issuer, "aud": AUDIENCE, "sub": "alice", "exp": now + 3600, "roles": ["operator"]});
        claims[name] = value;
        claims
            .as_object_mut()
            .unwrap()
            .retain(|_, value| !value.is_null());
        claims
    };
    let (sound, with) = (claims("iat", json!(now)), |name, value| {
        key.token(&claims(name, value)).unwrap()
    });
    let (good, encode) = (key.token(&sound).unwrap(), |json: &Value| {
        URL_SAFE_NO_PAD.encode(json.to_string())
    });
    let headed = |header: Value, signature: &str| {
        format!("{}.{}.{signature}", encode(&header), encode(&sound))
    };
    let by_hmac = |kid: String, secret: &[u8]| {
        let header = jsonwebtoken::Header {
            kid: Some(kid),
            ..Default::default()
        };
        jsonwebtoken::encode(
            &header,
            &sound,
            &jsonwebtoken::EncodingKey::from_secret(secret).unwrap(),
        )
        .unwrap()
    };
    let (kid, signature) = (key.public().id(), good.rsplit('.').next().unwrap());
    for (token, why) in [
        (headed(json!({"alg": "none"}), ""), "its algorithm"),
        (
            headed(json!({"alg": "none", "kid": kid}), signature),
            "its algorithm",
        ),
        (
            headed(json!({"alg": "RS256", "kid": kid}), signature),
            "no key of its issuer",
        ),
        (
            headed(json!({"alg": "ES384", "kid": kid}), signature),
            "no key of its issuer",
        ),
        (
            by_hmac(kid.clone(), set["keys"][0].to_string().as_bytes()),
            "no key of its issuer",
        ),
        (by_hmac("shared".into(), b"secret"), "no key of its issuer"),
        (other.token(&sound).unwrap(), "no key of its issuer"),
        (
            good.replace(&encode(&sound), &encode(&claims("sub", json!("bob")))),
            "no key of its issuer",
        ),
        (with("aud", json!("urn:example:other")), "another audience"),
        (with("aud", Value::Null), "no `aud`"),
        (with("iss", json!(format!("{issuer}/other"))), "its issuer"),
        (with("exp", json!(now - 3600)), "expired"),
        (with("exp", Value::Null), "no `exp`"),
        (with("nbf", json!(now + 3000)), "not valid yet"),
        (with("sub", json!("")), "`sub`"),
    ] {
        let (status, refusal) = server.call_as(&token, "ListTasks", json!({}));
        assert!(
            status == 401 && refusal["message"].as_str().unwrap().contains(why),
            "{why}: {refusal}"
        );
    }
    assert_eq!(server.call_as(&good, "ListTasks", json!({})).0, 200);
    // No claim gives roles unless the configuration names it.
    assert_eq!(
        server
            .get(
                "/api/v1/tasks",
                &[("authorization", &format!("Bearer {good}"))]
            )
            .0,
        403
    );
}

#[test]
fn a_table_says_who_may_call_and_a_token_must_meet_all_that_it_says() {
    let key = SigningKey::from_pem(&SigningKey::generate().unwrap()).unwrap();
    let keys = Json(json!({"keys": [key.public()]}));
    let issuer = host(|_| Router::new().fallback(async move || keys));
    let people = [
        json!({"sub": "ann", "groups": ["boss"], "org": {"id": 7}, "team": ["red", "blue"]}),
        json!({"sub": "bob", "groups": "clerk", "org": {"id": "7"}, "team": "red"}),
        json!({"sub": "eve"}),
    ];
    for (who, admitted) in [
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
        let server = trusting(
            &muster,
            &issuer,
            &format!("jwks_url = '{issuer}/keys'\n{who}"),
        );
        let is_admitted = |mut claims: Value| {
            (claims["iss"], claims["aud"]) = (json!(issuer), json!(AUDIENCE));
            claims["exp"] = json!(jiff::Timestamp::now().as_second() + 3600);
            server
                .call_as(&key.token(&claims).unwrap(), "ListTasks", json!({}))
                .0
                == 200
        };
        assert_eq!(people.clone().map(is_admitted), admitted, "{who}");
    }
    for (who, why) in [
        ("", "say who from"),
        ("subjects = []", "`subjects` is empty"),
        ("roles = ['boss']", "needs `roles_claim`"),
        ("claims = { org.id = 7 }", "quote a name that has dots"),
        ("any_subject = true\nsubjects = ['ann']", "contradicts"),
    ] {
        let muster = Muster::new();
        muster.write(
            "muster.toml",
            format!("[[oidc]]\nissuer = '{issuer}'\naudience = 'a'\n{who}"),
        );
        muster
            .run("serve --config muster.toml --listen 127.0.0.1:0")
            .exits(2)
            .stderr_has(why);
    }
}

#[test]
#[ignore = "needs an OpenID provider: run conformance/peers/install, then add `-- --include-ignored`"]
fn oauth_tokens_are_shared_and_renewed_before_they_expire_and_after_a_401() {
    let (mut muster, provider, spent) = (
        Muster::new(),
        peers::provider().unwrap(),
        Arc::new(Mutex::new(String::new())),
    );
    muster.env.push(("MUSTER_LOG", "trace".into()));
    let refused = Arc::clone(&spent);
    let agent = Mock::polled(
        move |call| match call.headers["authorization"].to_str().unwrap() {
            token if token.contains(&*refused.lock().unwrap()) => {
                (StatusCode::UNAUTHORIZED, token.to_owned()).into_response()
            }
            token => reply(call, done("t", json!(token))),
        },
    );
    let tokens = || {
        agent
            .calls("")
            .iter()
            .map(|call| call.headers["authorization"].to_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let add = |client: &str, secret: &str| {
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
    add("reader", "canary+wrong/secret")
        .exits(1)
        .stderr_has("invalid_client");
    add("reader", "canary+reader/secret").exits(0);
    until(|| agent.card_requests().len() == 2);
    let (before, fan_out) = (
        issued(&provider),
        "agent: reader, expect: any, for_each: '${{ [1, 2, 3, 4, 5, 6, 7, 8] }}'",
    );
    *spent.lock().unwrap() = "none yet".into();
    muster.run_step(fan_out).exits(0);
    assert_eq!(
        (BTreeSet::from_iter(tokens()).len(), issued(&provider)),
        (1, before)
    );

    *spent.lock().unwrap() = tokens().remove(0);
    let task = muster.run_step(fan_out).exits(0).json();
    assert_eq!(
        (column(&task["children"], "attempts"), issued(&provider)),
        (json!([1, 1, 1, 1, 1, 1, 1, 1]), before + 1)
    );

    add("brief", "canary+brief/secret").exits(0);
    let used = || {
        muster
            .run_step("agent: brief, expect: any")
            .exits(0)
            .json()
            .is_object()
            .then(|| tokens().pop())
    };
    let first = used();
    until(|| used() != first);

    spent.lock().unwrap().clear();
    muster
        .run_step("agent: reader, expect: any")
        .exits(1)
        .stdout_has("HTTP 401")
        .stdout_has("check the credentials");
    server.process.signal("TERM");
    let seen = format!("{:?}{}", server.process.finish(), muster.stored());
    assert!(!seen.contains("canary") && tokens().iter().all(|token| !seen.contains(&token[7..])));
}
