//! The credentials that Muster presents to agents, and that none of them leaks.

use crate::support::harness::*;
use crate::support::mock::{self, Call, Mock, completed_task, error_code, gated, reply};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use std::sync::atomic::Ordering::Relaxed;

/// The secret. It has characters that change when it is encoded for a URL.
const CANARY: &str = "canary/7f3a+9c";

fn headers_as_text(headers: &HeaderMap) -> String {
    headers
        .iter()
        .map(|(name, value)| format!("{name}: {}\n", value.to_str().unwrap()))
        .collect()
}

/// A Muster that logs everything, and has the secret in `$SECRET` and in `secret.txt`.
fn muster_with_secret() -> Muster {
    let mut muster = Muster::new();
    muster.env.push(("SECRET", CANARY.into()));
    muster.env.push(("MUSTER_LOG", "trace".into()));
    muster.write("secret.txt", format!("\u{feff}{CANARY}\r\n"));
    muster
}

/// A script that quotes the call's headers and query string. The message's text chooses how the
/// call ends.
fn echo_credentials(call: &Call) -> Response {
    let echo = format!("{}{}", headers_as_text(&call.headers), call.query);
    match call.subject() {
        "refuse" => mock::refuse(error_code::INVALID_REQUEST, &echo),
        "deny" => (StatusCode::UNAUTHORIZED, echo).into_response(),
        "break" => (StatusCode::BAD_GATEWAY, echo).into_response(),
        "garble" => echo.into_response(),
        "move" => {
            let location = format!("/{}", echo.replace('\n', " "));
            (StatusCode::FOUND, [("location", location)]).into_response()
        }
        "stream" => {
            let event = mock::rpc_result(json!({"task": completed_task("t", json!(echo))}));
            mock::sse(futures::stream::iter([event]))
        }
        _ => reply(call, completed_task("t", json!(echo))),
    }
}

/// Asserts that `text` does not hold `secret`. A failure shows what comes just before the leak.
#[track_caller]
fn assert_not_leaked(text: &str, secret: &str) {
    let context_of = |at: usize| &text[text.floor_char_boundary(at.saturating_sub(200))..at];
    assert_eq!(text.find(secret).map(context_of), None, "{secret}");
}

#[test]
fn each_kind_reaches_its_agent_and_a_canary_gets_into_no_file_log_error_or_export() {
    // The flags for each kind of credential, and what the agent must then receive.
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
    let muster = muster_with_secret();
    // Everything that Muster prints, returns or stores. It is searched for secrets at the end.
    let mut exposed = String::new();
    let key = muster.create_key("caller");
    let server = muster.serve("--card-check 100ms --allow-webhook 127.0.0.1");
    for (number, (flags, expected)) in kinds.into_iter().enumerate() {
        let agent = Mock::streaming(echo_credentials);
        let mut run = |command: String, code| {
            let output = muster.run(&command).exits(code);
            exposed += &format!("{output:?}");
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
        // The webhook's token is a secret too. Nothing is served at its URL, so deliveries fail.
        let webhook = json!({"url": format!("{}/hook", agent.url), "token": CANARY});
        params["configuration"] = json!({"taskPushNotificationConfig": webhook});
        let (_, mut result) = server.call_as(&key, "SendMessage", params);
        let task = result["task"].take();
        assert_eq!(
            task["metadata"][REPORT_URI]["counts"]["accepted"], 2,
            "{task}"
        );
        for command in [
            "tasks show ID --json",
            "ledger show ID --json",
            "ledger export",
        ] {
            run(command.replace("ID", task_id(&task)), 0).stdout_has("[redacted]");
        }
        run(format!("agents show a{number} --json"), 0);

        // Each call carries the agent's credential, and never the caller's key.
        for call in agent.all_calls() {
            let sent = format!(
                "{}{}{}",
                headers_as_text(&call.headers),
                call.query,
                call.params
            );
            assert!(sent.contains(expected), "{sent}");
            assert!(!sent.contains(&key), "{sent}");
        }
        // The mock records only the headers of a request for its card.
        if !flags.contains("query") {
            for headers in agent.card_requests() {
                assert!(headers_as_text(&headers).contains(expected));
            }
        }

        // Now the card quotes the credential too.
        let url = agent.url.clone();
        agent.on_card_request(move |headers| {
            let card = mock::card(&url, &json!({"description": headers_as_text(headers)}));
            card.to_string().into_response()
        });
        run(format!("agents diff a{number}"), 0).stdout_has("has drifted");
        exposed += &task.to_string();
    }
    wait_until(|| muster.sql("SELECT count(*) FROM webhooks WHERE failures > 0") != "0");
    exposed += &muster.stored_text();
    server.process.signal("TERM");
    let log = server
        .process
        .finish()
        .stderr_has("a webhook will be tried again");
    exposed += &format!("{log:?}");
    exposed += &muster.stored_text();
    // The secret as it is, encoded for a URL and encoded for basic authentication; and the key.
    for secret in ["7f3a+9c", "7f3a%2B9c", "bWU6Y2FuYXJ5", &key] {
        assert_not_leaked(&exposed, secret);
    }
}

#[test]
fn credentials_go_only_to_an_origin_that_the_operator_has_named() {
    let muster = muster_with_secret();
    let card_host = Mock::answering();
    let agent = Mock::answering();
    card_host.change_card(agent.as_endpoint());
    let add =
        |flags: &str| muster.run(&format!("agents add a {} --replace {flags}", card_host.url));
    for flags in [
        "--bearer-env SECRET",
        "--api-key-env SECRET",
        "--assert-caller",
    ] {
        add(flags).exits(1).stderr_has("another origin");
    }

    // Once the agent's origin is named, it gets the credential, and the card's host does not.
    let earlier_requests = card_host.card_requests().len();
    let with_password = agent.url.replace("//", "//:hunter2@");
    add(&format!(
        "--bearer-env SECRET --credential-origin {with_password}"
    ))
    .exits(0);
    assert!(!muster.stored_text().contains("hunter2"));
    muster.run("agents check").exits(0).stdout_has("unchanged");
    for headers in &card_host.card_requests()[earlier_requests..] {
        assert!(!headers.contains_key("authorization"));
    }
    assert!(agent.all_calls().is_empty());
    muster.run_step("agent: a, expect: any").exits(0);
    assert!(headers_as_text(&agent.all_calls()[0].headers).contains(CANARY));

    // A redirect does not take a credential to another origin either.
    let location = format!("{}/rpc", agent.url);
    let redirecting = Mock::polled(move |_| {
        let headers = [("location", location.clone())];
        (StatusCode::TEMPORARY_REDIRECT, headers).into_response()
    });
    muster.add_agent("b", &format!("{} --api-key-env SECRET", redirecting.url));
    muster
        .run_step("agent: b, expect: any")
        .exits(1)
        .stdout_has("not followed");
    assert_eq!(agent.all_calls().len(), 1);
}

#[test]
fn wrong_flags_name_the_fix_and_a_replaced_file_is_used_at_once() {
    let muster = muster_with_secret();
    let agent = Mock::answering();
    muster.write("two.txt", "one\ntwo\n");
    for (flags, fix) in [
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
            "--oauth-client-id me --oauth-secret-env SECRET --oauth-token-url \
             ftp://127.0.0.1/token",
            "must be https",
        ),
        ("--ca-file two.txt", "no certificate"),
        ("--client-cert two.txt", "a certificate and its key"),
    ] {
        let refusal = muster
            .run(&format!("agents add a {} {flags}", agent.url))
            .exits(2)
            .stderr_has(fix);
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
        agent.all_calls()[1].headers["authorization"],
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
    let muster = muster_with_secret();
    let (agent, gate) = gated();
    muster.add_agent("a", &format!("{} --assert-caller", agent.url));
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    let key = muster.create_key("alice --role trader");
    let server = muster.serve("");
    let params = without_waiting(message("m", json!({})));
    let (_, mut result) = server.call_as(&key, "SendMessage", params);
    let id = result["task"]["id"].take();
    // Wait for a poll, so that both kinds of call are checked.
    wait_until(|| !agent.calls("GetTask").is_empty());
    gate.store(true, Relaxed);

    let published: Value = server.get_body("/.well-known/jwks.json").parse().unwrap();
    assert_eq!(published, muster.run("keys public").json());
    let jwk = serde_json::from_value(published["keys"][0].clone()).unwrap();
    let public_key = jsonwebtoken::DecodingKey::from_jwk(&jwk).unwrap();
    let mut rules = jsonwebtoken::Validation::new(jsonwebtoken::Algorithm::ES256);
    rules.set_audience(&[format!("{}/rpc", agent.url)]);
    rules.set_issuer(&[published["issuer"].as_str().unwrap()]);
    for call in agent.all_calls() {
        let token = call.headers["muster-caller"].to_str().unwrap();
        assert_eq!(call.headers["authorization"], format!("Bearer {token}"));
        let claims = jsonwebtoken::decode::<Value>(token, &public_key, &rules)
            .unwrap()
            .claims;
        assert_eq!(claims["sub"], "alice");
        assert_eq!(claims["roles"], json!(["trader"]));
        assert_eq!(claims["task"], id);
        let lifetime_seconds = claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap();
        assert_eq!(lifetime_seconds, 60);
        // The agent cannot use the token to call Muster.
        let (status, _) = server.call_as(token, "ListTasks", json!({}));
        assert_eq!(status, 401);
    }
}
