//! What Muster shows agents, and that none of it gets out.

use crate::support::harness::*;
use crate::support::mock::{self, Mock, done, reply};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use serde_json::{Value, json};

const CANARY: &str = "canary/7f3a+9c";

fn all_of(headers: &HeaderMap) -> String {
    headers
        .iter()
        .map(|(name, value)| format!("{name}: {}\n", value.to_str().unwrap()))
        .collect()
}

fn with_secret() -> Muster {
    let mut muster = Muster::new();
    muster
        .env
        .extend([("SECRET", CANARY.into()), ("MUSTER_LOG", "trace".into())]);
    muster.write("secret.txt", format!("\u{feff}{CANARY}\r\n"));
    muster
}

#[test]
fn each_kind_reaches_its_agent_and_a_canary_gets_into_no_file_log_error_or_export() {
    let kinds = [
        (
            "--bearer-env SECRET",
            "authorization: Bearer canary/7f3a+9c\n",
        ),
        (
            "--bearer-file secret.txt",
            "authorization: Bearer canary/7f3a+9c\n",
        ),
        ("--api-key-env SECRET", "x-api-key: canary/7f3a+9c\n"),
        (
            "--api-key-file secret.txt --api-key-name id --api-key-in cookie",
            "cookie: id=canary/7f3a+9c\n",
        ),
        (
            "--api-key-env SECRET --api-key-name key --api-key-in query",
            "key=canary%2F7f3a%2B9c",
        ),
        (
            "--basic-user me --basic-password-env SECRET",
            "authorization: Basic bWU6Y2FuYXJ5LzdmM2ErOWM=\n",
        ),
    ];
    let (muster, mut seen) = (with_secret(), String::new());
    let (key, server) = (
        muster.key("caller"),
        muster.serve("--card-check 100ms --allow-webhook 127.0.0.1"),
    );
    for (number, (flags, expected)) in kinds.into_iter().enumerate() {
        // It quotes all that it was sent, in every way that a call can end.
        let agent = Mock::streaming(|call| {
            let echo = format!("{}{}", all_of(&call.headers), call.query);
            match call.subject() {
                "refuse" => mock::refuse(-32600, &echo),
                "deny" => (StatusCode::UNAUTHORIZED, echo).into_response(),
                "break" => (StatusCode::BAD_GATEWAY, echo).into_response(),
                "garble" => echo.into_response(),
                "move" => (
                    StatusCode::FOUND,
                    [("location", format!("/{}", echo.replace('\n', " ")))],
                )
                    .into_response(),
                "stream" => mock::sse(futures::stream::iter([mock::event(
                    json!({"task": done("t", json!(echo))}),
                )])),
                _ => reply(call, done("t", json!(echo))),
            }
        });
        let mut run = |words: String, code| {
            let output = muster.run(&words).exits(code);
            seen += &format!("{output:?}");
            output
        };
        run(format!("card check {} {flags}", agent.url), 0);
        run(format!("agents add a{number} {} {flags}", agent.url), 0);
        let steps = "for_each: '${{ input.all }}', require: any, expect: any";
        muster.add_plan(
            "p",
            &format!("steps: {{ s: {{ agent: a{number}, {steps} }} }}"),
        );
        let mut params = message(
            flags,
            json!({"all": ["refuse", "deny", "break", "garble", "move", "stream", "answer"]}),
        );
        params["configuration"] = json!({"taskPushNotificationConfig": {"url": format!("{}/hook", agent.url), "token": CANARY}});
        let task = server.call_as(&key, "SendMessage", params).1["task"].take();
        assert_eq!(task["metadata"][REPORT]["counts"]["accepted"], 2, "{task}");
        for words in [
            "tasks show ID --json",
            "ledger show ID --json",
            "ledger export",
        ] {
            run(words.replace("ID", task["id"].as_str().unwrap()), 0).stdout_has("[redacted]");
        }
        run(format!("agents show a{number} --json"), 0);

        let sent: Vec<_> = agent
            .calls("")
            .iter()
            .map(|call| format!("{}{}{}", all_of(&call.headers), call.query, call.params))
            .collect();
        assert!(
            sent.iter()
                .all(|sent| sent.contains(expected) && !sent.contains(&key)),
            "{sent:?}"
        );
        assert!(
            flags.contains("query")
                || agent
                    .card_requests()
                    .iter()
                    .all(|headers| all_of(headers).contains(expected))
        );
        let url = agent.url.clone();
        agent.answer_for_card(move |headers| {
            mock::card(&url, &json!({"description": all_of(headers)}))
                .to_string()
                .into_response()
        });
        run(format!("agents diff a{number}"), 0).stdout_has("has drifted");
        seen += &task.to_string();
    }
    until(|| muster.sql("SELECT count(*) FROM webhooks WHERE failures > 0") != "0");
    seen += &muster.stored();
    server.process.signal("TERM");
    seen += &format!(
        "{:?}{}",
        server
            .process
            .finish()
            .stderr_has("a webhook will be tried again"),
        muster.stored()
    );
    for secret in ["7f3a+9c", "7f3a%2B9c", "bWU6Y2FuYXJ5", &key] {
        assert_eq!(
            seen.find(secret)
                .map(|at| &seen[seen.floor_char_boundary(at.saturating_sub(200))..at]),
            None,
            "{secret}"
        );
    }
}

#[test]
fn credentials_go_only_to_an_origin_that_the_operator_has_named() {
    let (muster, host, agent) = (with_secret(), Mock::answering(), Mock::answering());
    host.change_card(agent.as_endpoint());
    let add = |flags: &str| muster.run(&format!("agents add a {} --replace {flags}", host.url));
    for flags in [
        "--bearer-env SECRET",
        "--api-key-env SECRET",
        "--assert-caller",
    ] {
        add(flags).exits(1).stderr_has("another origin");
    }
    let before = host.card_requests().len();
    add(&format!(
        "--bearer-env SECRET --credential-origin {}",
        agent.url.replace("//", "//:hunter2@")
    ))
    .exits(0);
    assert!(!muster.stored().contains("hunter2"));
    muster.run("agents check").exits(0).stdout_has("unchanged");
    assert!(
        host.card_requests()[before..]
            .iter()
            .all(|headers| !headers.contains_key("authorization"))
    );
    assert!(agent.calls("").is_empty());
    muster.run_step("agent: a, expect: any").exits(0);
    assert!(all_of(&agent.calls("")[0].headers).contains(CANARY));

    let place = format!("{}/rpc", agent.url);
    let mover = Mock::polled(move |_| {
        (
            StatusCode::TEMPORARY_REDIRECT,
            [("location", place.clone())],
        )
            .into_response()
    });
    muster.add_agent("b", &format!("{} --api-key-env SECRET", mover.url));
    muster
        .run_step("agent: b, expect: any")
        .exits(1)
        .stdout_has("not followed");
    assert_eq!(agent.calls("").len(), 1);
}

#[test]
fn wrong_flags_name_the_mend_and_a_replaced_file_is_used_at_once() {
    let (muster, agent) = (with_secret(), Mock::answering());
    muster.write("two.txt", "one\ntwo\n");
    for (flags, mend) in [
        ("--bearer-env UNSET", "UNSET holds no token"),
        ("--bearer-env canary/7f3a+9c", "not the secret"),
        ("--bearer-env ghp_canary0123456789", "not the secret"),
        ("--bearer-file ghp_canary0123456789", "not the secret"),
        (
            "--endpoint http://127.0.0.1:1/rpc?api_key=canary",
            "--api-key-in query",
        ),
        ("--bearer-file absent.txt", "cannot read"),
        ("--bearer-file two.txt", "on one line"),
        ("--bearer-env SECRET --bearer-file secret.txt", "not both"),
        (
            "--bearer-env SECRET --basic-user me --basic-password-env SECRET",
            "give one of them",
        ),
        ("--basic-user me", "--basic-password-env"),
        ("--api-key-name Key", "--api-key-env"),
        ("--oauth-client-id me", "--oauth-token-url"),
        (
            "--oauth-client-id me --oauth-secret-env SECRET --oauth-token-url ftp://127.0.0.1/token",
            "must be https",
        ),
        ("--ca-file two.txt", "no certificate"),
        ("--client-cert two.txt", "a certificate and its key"),
    ] {
        let refusal = muster
            .run(&format!("agents add a {} {flags}", agent.url))
            .exits(2)
            .stderr_has(mend);
        assert!(!refusal.stderr.contains("canary"));
    }
    assert!(agent.card_requests().is_empty());

    let _server = muster.serve("");
    muster.add_agent("a", &format!("{} --bearer-file secret.txt", agent.url));
    muster.run_step("agent: a, expect: any").exits(0);
    muster
        .write("secret.txt", "the-second-token")
        .run_step("agent: a, expect: any")
        .exits(0);
    assert_eq!(
        agent.calls("")[1].headers["authorization"],
        "Bearer the-second-token"
    );
    muster
        .write("secret.txt", "")
        .run_step("agent: a, expect: any")
        .exits(1)
        .stdout_has("is empty");
}

#[test]
fn an_asserted_caller_is_named_in_a_short_token_for_that_agent_alone() {
    let (muster, (agent, gate)) = (with_secret(), crate::agents::drift::gated());
    muster.add_agent("a", &format!("{} --assert-caller", agent.url));
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    let (key, server) = (muster.key("alice --role trader"), muster.serve(""));
    let id = server
        .call_as(
            &key,
            "SendMessage",
            without_waiting(message("m", json!({}))),
        )
        .1["task"]["id"]
        .take();
    until(|| !agent.calls("GetTask").is_empty());
    gate.store(true, std::sync::atomic::Ordering::Relaxed);

    let published: Value = server.get("/.well-known/jwks.json", &[]).1.parse().unwrap();
    assert_eq!(published, muster.run("keys public").json());
    let public = jsonwebtoken::DecodingKey::from_jwk(
        &serde_json::from_value(published["keys"][0].clone()).unwrap(),
    )
    .unwrap();
    let mut rules = jsonwebtoken::Validation::new(jsonwebtoken::Algorithm::ES256);
    rules.set_audience(&[format!("{}/rpc", agent.url)]);
    rules.set_issuer(&[published["issuer"].as_str().unwrap()]);
    for call in agent.calls("") {
        let token = call.headers["muster-caller"].to_str().unwrap();
        assert_eq!(call.headers["authorization"], format!("Bearer {token}"));
        let claims = jsonwebtoken::decode::<Value>(token, &public, &rules)
            .unwrap()
            .claims;
        assert_eq!(
            [&claims["sub"], &claims["roles"], &claims["task"]],
            [&json!("alice"), &json!(["trader"]), &id]
        );
        assert_eq!(
            claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap(),
            60
        );
        assert_eq!(server.call_as(token, "ListTasks", json!({})).0, 401);
    }
}
