//! The three bindings and two versions, in both directions, and the cards that offer them.

use crate::support::harness::*;
use crate::support::mock::*;
use a2a_client::{Client, Delivery, Http};
use a2a_types::{Dialect, Message, Part, SendMessageRequest};
use axum::Json;
use axum::response::IntoResponse;
use serde_json::{Value, json};

const RELAY: &str = "steps: { s: { agent: chaos, expect: any } }\noutput: ${{ steps.s.result }}";

#[test]
fn muster_passes_its_own_checker_on_every_binding() {
    let (mut muster, _) = Muster::with_samples();
    muster.add_plan("p", RELAY);
    muster.add_plan("other", RELAY);
    let server = muster.serve("--allow-webhook 127.0.0.1");
    muster.env.push(("TOKEN", muster.token()));
    let messages = r#"--message {"value":1} --slow-message {"ms":600000} --bearer-env TOKEN"#;
    let run = muster.run(&format!(
        "conformance {}/plans/p {messages} --json --junit out.xml",
        server.url
    ));
    let report = run.exits(0).stderr_has("sends real messages").json();
    let with = |verdict: &str| {
        let found = report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|finding| finding["verdict"] == verdict);
        found
            .map(|finding| finding["id"].as_str().unwrap())
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(with("failed"), ["card.last-modified"].into());
    let for_other_cards = [
        "extended.undeclared",
        "extension.required",
        "push.undeclared",
        "send.media-type",
        "stream.undeclared",
    ];
    assert_eq!(
        &with("not_tested") - &with("passed"),
        for_other_cards.into()
    );
    assert_eq!(
        column(&report["habits"], "answer"),
        json!([true, true, true, true])
    );
    let xml = std::fs::read_to_string(muster.folder.path().join("out.xml")).unwrap();
    assert!(
        xml.matches("<testsuite ").count() == 4
            && xml.contains("not tested: ")
            && !xml.contains("<failure"),
        "{xml}"
    );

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
    let (muster, agent) = (
        Muster::new(),
        Mock::polled(|call| reply(call, task("t\u{1b}[2J", "COMPLETED"))),
    );
    let output = muster
        .run(&format!("conformance {} --junit out.xml", agent.url))
        .exits(1);
    let output = output
        .stdout_has("FAILED      get.unknown (MUST, section 3.1.3)")
        .stdout_has(r#"> {"jsonrpc":"2.0","id":1,"method":"GetTask""#);
    assert!(output.stdout.contains("< HTTP 200 OK") && !output.stdout.contains('\u{1b}'));
    assert!(
        std::fs::read_to_string(muster.folder.path().join("out.xml"))
            .unwrap()
            .contains("<failure")
    );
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
    child.add_plan("p", RELAY);
    child.add_plan("other", RELAY);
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
        assert_eq!(
            (&pin["binding"], pin["tenant"] == "p"),
            (&json!(binding), binding == "GRPC")
        );
        let run = |order: &str| {
            muster.run_step(&format!(
                "agent: a, expect: {{ type: object }}, send: {order}"
            ))
        };
        let value = run(r#"{ value: [3, 2.5, "é\0", null, { deep: [true] }, 9007199254740993] }"#)
            .exits(0)
            .json()["result"]["s"]["value"]
            .take();
        let large = if binding == "GRPC" {
            json!("9007199254740993")
        } else {
            json!(9_007_199_254_740_993_u64)
        };
        assert_eq!(
            value,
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
        assert_eq!(
            muster
                .run(&format!(
                    "tasks reply {} this",
                    asked["id"].as_str().unwrap()
                ))
                .exits(0)
                .json()["s"]["value"],
            "this"
        );

        let slow = muster.start("run --agent a --text {\"ms\":600000} --json --settle 2m");
        muster.task_once(|task| task["state"] == "working" && acknowledged(1)(task));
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
    muster.add_plan("p", RELAY);
    let server = muster.serve("--max-tasks 1");
    server.call(
        "SendMessage",
        without_waiting(message("first", json!({"ms": 600_000}))),
    );
    let send = |dialect, path: &str, text: String| {
        let client = Client::speaking(
            dialect,
            &Http::default(),
            format!("{}{path}", server.url).parse().unwrap(),
        )
        .unwrap();
        RUNTIME
            .block_on(
                client.send_message(&SendMessageRequest::from(Message::user(vec![Part::text(
                    text,
                )]))),
            )
            .unwrap_err()
    };
    for (dialect, path) in [
        (Dialect::JsonRpc, "/a2a"),
        (Dialect::HttpJson, "/a2a"),
        (Dialect::Grpc, ""),
    ] {
        assert_eq!(
            send(dialect, path, "ok".into()).delivery(),
            Delivery::NotStarted,
            "{dialect:?}"
        );
    }
    let refusal = send(Dialect::Grpc, "", "x".repeat(5 << 20));
    assert!(
        refusal.delivery() == Delivery::Refused && refusal.to_string().contains("4 MiB"),
        "{refusal}"
    );
}

#[test]
fn version_0_3_is_served_only_when_it_is_turned_on() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan("p", RELAY);
    let old = json!({"message": {"kind": "message", "messageId": "m", "role": "user", "parts": [{"kind": "text", "text": "ok"}]}});
    let send = |server: &Server, query: &str, version, method| -> Value {
        let url = format!("{}/a2a{query}", server.url);
        post(
            &url,
            &[("a2a-version", version)],
            envelope(method, old.clone()),
        )
        .1
        .parse()
        .unwrap()
    };
    let legacy_url = |server: &Server| {
        server
            .get(agent_card::WELL_KNOWN_PATH, &[])
            .1
            .parse::<Value>()
            .unwrap()["url"]
            .take()
    };
    let server = muster.serve("");
    assert_eq!(
        (
            &send(&server, "", "", "message/send")["error"]["code"],
            legacy_url(&server)
        ),
        (&json!(-32009), Value::Null)
    );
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
    assert_eq!(
        [
            &task["kind"],
            &task["status"]["state"],
            &task["artifacts"][0]["parts"][0]["kind"]
        ],
        ["task", "completed", "data"]
    );
    assert_eq!(legacy_url(&server), format!("{}/a2a", server.url));
    for (query, version, method, words) in [
        ("?A2A-Version=1.0", "0.3", "message/send", "disagree"),
        ("", "", "SendMessage", "send `A2A-Version: 1.0`"),
        ("", "1.0", "message/send", "is from A2A 0.3"),
    ] {
        let error = send(&server, query, version, method)["error"].take();
        assert!(
            error["message"].as_str().unwrap().contains(words),
            "{error}"
        );
    }
    assert_eq!(server.get("/a2a/tasks", &[("a2a-version", "0.3")]).0, 400);
}

#[test]
fn the_extended_card_is_for_a_token_and_is_what_gets_pinned() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan("p", RELAY);
    let (server, bearer) = (muster.serve(""), format!("Bearer {}", muster.token()));
    let extended = |token: &str| {
        server.get(
            "/a2a/extendedAgentCard",
            &[("a2a-version", "1.0"), ("authorization", token)],
        )
    };
    let card: Value = extended(&bearer).1.parse().unwrap();
    assert_eq!(
        (
            extended("Bearer wrong").0,
            &card["capabilities"]["extensions"][0]["params"]["plans"]["p"]["agents"]
        ),
        (401, &json!(["chaos"]))
    );
    assert!(
        !server
            .get(agent_card::WELL_KNOWN_PATH, &[])
            .1
            .contains("chaos")
    );

    let more = json!({"skills": [{"id": "secret", "name": "Secret", "description": "For friends", "tags": ["test"]}]});
    let agent = Mock::with_card(
        json!({"capabilities": {"extendedAgentCard": true}}),
        move |_| {
            Json(event(crate::support::mock::card(
                "https://elsewhere.example",
                &more,
            )))
            .into_response()
        },
    );
    let mut parent = Muster::new();
    parent.env.push(("TOKEN", "a-token-for-the-test".into()));
    assert_eq!(
        parent
            .run(&format!("agents add public {} --json", agent.url))
            .json()["skills"],
        json!(["work"])
    );
    let pin = parent
        .run(&format!(
            "agents add friend {} --bearer-env TOKEN --json",
            agent.url
        ))
        .json();
    assert_eq!(
        (&pin["skills"], &pin["endpoint"]),
        (&json!(["secret"]), &json!(format!("{}/rpc", agent.url)))
    );
    assert_eq!(
        agent.calls("GetExtended")[0].headers["authorization"],
        "Bearer a-token-for-the-test"
    );
}

#[test]
fn a_required_extension_is_activated_only_on_the_operators_word() {
    let capabilities = json!({"capabilities": {"extensions": [{"uri": "urn:needed", "required": true}, {"uri": "urn:other"}]}});
    let (muster, agent) = (
        Muster::new(),
        Mock::with_card(capabilities, |call| {
            reply(
                call,
                if call.is_send() {
                    task("t", "WORKING")
                } else {
                    done("t", json!(1))
                },
            )
        }),
    );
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
    assert_eq!(
        agent
            .calls("")
            .iter()
            .map(|call| &call.headers["a2a-extensions"])
            .collect::<Vec<_>>(),
        ["urn:needed"; 2]
    );
}
