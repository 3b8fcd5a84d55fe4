//! The three bindings and two versions, in both directions, and the cards that offer them.

use crate::support::harness::*;
use crate::support::mock::*;
use a2a_client::{Client, Delivery, Http};
use a2a_types::{Dialect, Message, Part, SendMessageRequest};
use axum::Json;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// Passes its input to the `chaos` sample agent, and returns that agent's result.
const PASS_THROUGH_PLAN: &str =
    "steps: { s: { agent: chaos, expect: any } }\noutput: ${{ steps.s.result }}";

/// The ids of the checks to which a conformance report gives this verdict.
fn checks_with<'a>(report: &'a Value, verdict: &str) -> BTreeSet<&'a str> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .filter(|finding| finding["verdict"] == verdict)
        .map(|finding| finding["id"].as_str().unwrap())
        .collect()
}

#[test]
fn muster_passes_its_own_checker_on_every_binding() {
    let (mut muster, _) = Muster::with_samples();
    muster.add_plan("p", PASS_THROUGH_PLAN);
    muster.add_plan("other", PASS_THROUGH_PLAN);
    let server = muster.serve("--allow-webhook 127.0.0.1");
    muster.env.push(("TOKEN", muster.operator_token()));
    let messages = r#"--message {"value":1} --slow-message {"ms":600000} --bearer-env TOKEN"#;
    let run = muster.run(&format!(
        "conformance {}/plans/p {messages} --json --junit out.xml",
        server.url
    ));
    let report = run.exits(0).stderr_has("sends real messages").json();
    assert_eq!(
        checks_with(&report, "failed"),
        ["card.last-modified"].into()
    );
    // These checks apply only to a card that declares other capabilities than Muster's does.
    let for_other_cards = [
        "extended.undeclared",
        "extension.required",
        "push.undeclared",
        "send.media-type",
        "stream.undeclared",
    ];
    let never_tested = &checks_with(&report, "not_tested") - &checks_with(&report, "passed");
    assert_eq!(never_tested, for_other_cards.into());
    assert_eq!(
        column(&report["habits"], "answer"),
        json!([true, true, true, true])
    );
    let xml = std::fs::read_to_string(muster.path("out.xml")).unwrap();
    assert_eq!(xml.matches("<testsuite ").count(), 4, "{xml}");
    assert!(xml.contains("not tested: "), "{xml}");
    assert!(!xml.contains("<failure"), "{xml}");

    muster
        .run(&format!(
            "conformance {} --skill p --message ok",
            server.url
        ))
        .exits(0)
        .stdout_has("GRPC 1.0: ")
        .stdout_has("No MUST");
    assert_eq!(
        server.call("ListTasks", json!({"status": "TASK_STATE_WORKING"}))["totalSize"],
        0
    );
}

#[test]
fn the_checker_shows_the_exchange_that_breaks_a_must_and_exits_1() {
    let muster = Muster::new();
    let agent = Mock::polled(|call| reply(call, task("t\u{1b}[2J", "COMPLETED")));
    let output = muster
        .run(&format!("conformance {} --junit out.xml", agent.url))
        .exits(1)
        .stdout_has("FAILED      get.unknown (MUST, section 3.1.3)")
        .stdout_has(r#"> {"jsonrpc":"2.0","id":1,"method":"GetTask""#)
        .stdout_has("< HTTP 200 OK");
    // The escape sequence in the agent's task id must not reach the terminal.
    assert!(!output.stdout.contains('\u{1b}'));
    let xml = std::fs::read_to_string(muster.path("out.xml")).unwrap();
    assert!(xml.contains("<failure"));
    muster
        .run(&format!("conformance {}/nothing.json", agent.url))
        .exits(1)
        .stdout_has("card.served");
    muster
        .run(&format!(
            "conformance {} --junit no/such/folder.xml",
            agent.url
        ))
        .exits(2);
}

#[test]
fn a_child_answers_asks_fails_and_is_canceled_alike_on_each_binding_and_in_0_3() {
    let (child, _) = Muster::with_samples();
    child.add_plan("p", PASS_THROUGH_PLAN);
    child.add_plan("other", PASS_THROUGH_PLAN);
    let server = child.serve("--allow-protocol 0.3");
    let choices = [
        ("", "JSONRPC"),
        ("--binding http+json", "HTTP+JSON"),
        ("--binding grpc", "GRPC"),
        ("--protocol 0.3", "JSONRPC"),
    ];
    for (flags, binding) in choices {
        let muster = Muster::new();
        let pin = muster
            .run(&format!(
                "agents add a {}/plans/p {flags} --json",
                server.url
            ))
            .exits(0)
            .json();
        assert_eq!(pin["binding"], json!(binding));
        assert_eq!(pin["tenant"] == "p", binding == "GRPC");
        let run = |send: &str| {
            muster.run_step(&format!(
                "agent: a, expect: {{ type: object }}, send: {send}"
            ))
        };
        let echoed = run(r#"{ value: [3, 2.5, "é\0", null, { deep: [true] }, 9007199254740993] }"#)
            .exits(0)
            .json();
        // Protobuf's numbers are doubles, so gRPC carries an integer past 2^53 as a string.
        let large = if binding == "GRPC" {
            json!("9007199254740993")
        } else {
            json!(9_007_199_254_740_993_u64)
        };
        assert_eq!(
            echoed["result"]["s"]["value"],
            json!([3, 2.5, "é\0", null, {"deep": [true]}, large]),
            "{flags}"
        );

        run("{ mode: fail, value: no stock }")
            .exits(1)
            .stdout_has("no stock");

        let asked = run("{ mode: ask, value: Which? }")
            .exits(3)
            .stdout_has("Which?")
            .json();
        let replied = muster.run(&format!("tasks reply {} this", task_id(&asked)));
        assert_eq!(replied.exits(0).json()["s"]["value"], "this");

        let slow = muster.start("run --agent a --text {\"ms\":600000} --json --settle 2m");
        muster.wait_for_newest_task(|task| task["state"] == "working" && has_remote_tasks(1)(task));
        slow.signal("INT");
        assert_eq!(
            slow.finish().json()["children"][0]["cancel"],
            "confirmed",
            "{flags}"
        );
    }
}

#[test]
fn an_overloaded_server_and_a_message_past_grpcs_limit_are_told_apart_from_doubt() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan("p", PASS_THROUGH_PLAN);
    let server = muster.serve("--max-tasks 1");
    // This task never ends, so the server stays full.
    server.start_task(json!({"ms": 600_000}));
    let send_error = |dialect, path: &str, text: String| {
        let url = format!("{}{path}", server.url).parse().unwrap();
        let client = Client::speaking(dialect, &Http::default(), url).unwrap();
        let request = SendMessageRequest::from(Message::user(vec![Part::text(text)]));
        RUNTIME.block_on(client.send_message(&request)).unwrap_err()
    };
    for (dialect, path) in [
        (Dialect::JsonRpc, "/a2a"),
        (Dialect::HttpJson, "/a2a"),
        (Dialect::Grpc, ""),
    ] {
        assert_eq!(
            send_error(dialect, path, "ok".into()).delivery(),
            Delivery::NotStarted,
            "{dialect:?}"
        );
    }
    let refusal = send_error(Dialect::Grpc, "", "x".repeat(30 << 20));
    assert_eq!(refusal.delivery(), Delivery::Refused, "{refusal}");
    assert!(refusal.to_string().contains("30 MiB"), "{refusal}");
}

#[test]
fn version_0_3_is_served_only_when_it_is_turned_on() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan("p", PASS_THROUGH_PLAN);
    let params_in_0_3 = json!({
        "message": {
            "kind": "message",
            "messageId": "m",
            "role": "user",
            "parts": [{"kind": "text", "text": "ok"}],
        },
    });
    let send = |server: &Server, query: &str, version, method| -> Value {
        let url = format!("{}/a2a{query}", server.url);
        let request = rpc_request(method, params_in_0_3.clone());
        let (_, body) = post(&url, &[("a2a-version", version)], request);
        body.parse().unwrap()
    };
    // Only a card for 0.3 has a `url` at its top level.
    let legacy_url = |server: &Server| {
        let mut card: Value = server
            .get_body(agent_card::WELL_KNOWN_PATH)
            .parse()
            .unwrap();
        card["url"].take()
    };
    let server = muster.serve("");
    let refusal = send(&server, "", "", "message/send");
    assert_eq!(refusal["error"]["code"], -32009, "version not supported");
    assert_eq!(legacy_url(&server), Value::Null);
    drop(server);

    muster
        .write("old.toml", "allow_protocol = 0.3\n")
        .write("older.toml", "allow_protocol = '0.2'\n");
    muster
        .run("serve --config older.toml")
        .exits(2)
        .stderr_has("expected 0.3");
    let server = muster.serve("--config old.toml");
    let task = send(&server, "", "", "message/send")["result"].take();
    assert_eq!(task["kind"], "task");
    assert_eq!(task["status"]["state"], "completed");
    assert_eq!(task["artifacts"][0]["parts"][0]["kind"], "data");
    assert_eq!(legacy_url(&server), server.a2a_url());
    for (query, version, method, expected) in [
        ("?A2A-Version=1.0", "0.3", "message/send", "disagree"),
        ("", "", "SendMessage", "send `A2A-Version: 1.0`"),
        ("", "1.0", "message/send", "is from A2A 0.3"),
    ] {
        let error = send(&server, query, version, method)["error"].take();
        assert_contains(&error["message"], expected);
    }
    let (status, _) = server.get("/a2a/tasks", &[("a2a-version", "0.3")]);
    assert_eq!(status, 400);
}

#[test]
fn the_extended_card_is_for_a_token_and_is_what_gets_pinned() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan("p", PASS_THROUGH_PLAN);
    let server = muster.serve("");
    let bearer = format!("Bearer {}", muster.operator_token());
    let get_extended_card = |authorization: &str| {
        let headers = [("a2a-version", "1.0"), ("authorization", authorization)];
        server.get("/a2a/extendedAgentCard", &headers)
    };
    // Muster's own extended card names a plan's agents, and its public card does not.
    let (_, body) = get_extended_card(&bearer);
    let extended: Value = body.parse().unwrap();
    let (status, _) = get_extended_card("Bearer wrong");
    assert_eq!(status, 401);
    let plans = &extended["capabilities"]["extensions"][0]["params"]["plans"];
    assert_eq!(plans["p"]["agents"], json!(["chaos"]));
    assert!(
        !server
            .get_body(agent_card::WELL_KNOWN_PATH)
            .contains("chaos")
    );

    // An agent's extended card is pinned if there is a token, but it cannot move the endpoint.
    let secret_skill = json!({
        "skills": [
            {"id": "secret", "name": "Secret", "description": "For friends", "tags": ["test"]},
        ],
    });
    let capabilities = json!({"capabilities": {"extendedAgentCard": true}});
    let agent = Mock::with_card(capabilities, move |_| {
        Json(rpc_result(card("https://elsewhere.example", &secret_skill))).into_response()
    });
    let mut parent = Muster::new();
    parent.env.push(("TOKEN", "a-token-for-the-test".into()));
    let public_pin = parent
        .run(&format!("agents add public {} --json", agent.url))
        .json();
    assert_eq!(public_pin["skills"], json!(["work"]));
    let pin = parent
        .run(&format!(
            "agents add friend {} --bearer-env TOKEN --json",
            agent.url
        ))
        .json();
    assert_eq!(pin["skills"], json!(["secret"]));
    assert_eq!(pin["endpoint"], json!(format!("{}/rpc", agent.url)));
    assert_eq!(
        agent.calls("GetExtended")[0].headers["authorization"],
        "Bearer a-token-for-the-test"
    );
}

#[test]
fn a_required_extension_is_activated_only_when_the_operator_names_it() {
    let capabilities = json!({
        "capabilities": {
            "extensions": [{"uri": "urn:needed", "required": true}, {"uri": "urn:other"}],
        },
    });
    let muster = Muster::new();
    let agent = Mock::with_card(capabilities, |call| match call.is_send() {
        true => reply(call, task("t", "WORKING")),
        false => reply(call, completed_task("t", json!(1))),
    });
    muster
        .run(&format!("agents add a {}", agent.url))
        .exits(1)
        .stderr_has("--extension");
    muster
        .run(&format!(
            "agents add a {} --extension urn:needed --extension urn:typo",
            agent.url
        ))
        .exits(1)
        .stderr_has("urn:typo");
    muster.add_agent("a", &format!("{} --extension urn:needed", agent.url));
    muster.run_step("agent: a, expect: any").exits(0);
    // Both the send and the poll activate it.
    let calls = agent.all_calls();
    let activated: Vec<_> = calls
        .iter()
        .map(|call| &call.headers["a2a-extensions"])
        .collect();
    assert_eq!(activated, ["urn:needed"; 2]);
}
