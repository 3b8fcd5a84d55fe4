//! The official SDKs as children and as callers.

use crate::support::harness::*;
use peers::{BINDINGS, Sdk};
use serde_json::{Value, json};
use std::collections::BTreeSet;

const PLAN: &str = r#"
deadline: 1m
steps:
  total:
    agent: stock@^2.1
    skill: stock
    send: { op: total, prices: [1, 2] }
    expect: { type: object, required: [total], properties: { total: { type: integer } } }
  spell: { agent: stock, send: { op: spell, word: muster }, expect: text }
  greet: { agent: stock, send: { op: greet }, expect: text }
  throw: { agent: stock, send: { op: throw }, expect: any, on_failure: continue }
  wait: { agent: stock, send: { op: wait }, expect: any, on_failure: continue, timeout: 500ms, needs: total }
"#;

/// Runs `test` for each SDK's agent, streamed and polled, on each binding. It is registered as `stock`.
fn for_each_child(test: impl Fn(&Muster, &str)) {
    let with = |sdk: Sdk, streaming| {
        let (agent, bindings) = (
            sdk.agent(streaming).unwrap(),
            BINDINGS.map(|binding| format!("--binding {binding}")),
        );
        for flags in if sdk == Sdk::PythonV03 {
            vec!["--protocol 0.3".into()]
        } else {
            bindings.to_vec()
        } {
            let muster = Muster::new();
            muster.add_agent("stock", &format!("{} {flags}", agent.url));
            let place = format!("{sdk:?} {flags}, streaming {streaming}");
            println!("{place}");
            test(&muster, &place);
        }
    };
    for sdk in Sdk::CURRENT.into_iter().chain([Sdk::PythonV03]) {
        with(sdk, true);
        with(sdk, false);
    }
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn agents_on_the_sdks_are_children_on_each_binding_streamed_and_polled() {
    for_each_child(|muster, place| {
        muster.add_plan("p", PLAN);
        let task = muster.run("run p --json --settle 2m").exits(4).json();
        let (result, children) = (&task["result"], &task["children"]);
        assert_eq!(
            column(children, "outcome"),
            json!(["accepted", "accepted", "accepted", "failed", "timed_out"]),
            "{place}: {task}"
        );
        assert_eq!(
            [
                &result["total"]["total"],
                &result["spell"],
                &result["greet"]
            ],
            [&json!(3), &json!("muster"), &json!("good day")]
        );
        assert_eq!(
            result["total"]["metadata"][REPORT]["childId"],
            children[0]["id"]
        );
        assert_eq!(
            (&children[4]["cancel"], &task["report"]["unresolved"]),
            (&json!("confirmed"), &json!([])),
            "{place}"
        );
    });
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn a_lost_reply_is_found_again_at_the_sdks_agents_and_the_work_runs_once() {
    for sdk in [Sdk::Python, Sdk::JavaScript] {
        let (muster, agent) = (Muster::new(), sdk.agent(false).unwrap());
        let rpc = format!("{}/rpc", agent.url);
        let upstream = rpc.clone();
        let lose_replies_to_sends = move |request: String| async move {
            let is_send = request.contains("\"SendMessage\"");
            let (_, reply) = tokio::task::spawn_blocking(move || post(&upstream, &[], request))
                .await
                .unwrap();
            if is_send {
                Err(axum::http::StatusCode::BAD_GATEWAY)
            } else {
                Ok(reply)
            }
        };
        let gateway =
            host(|_| axum::Router::new().route("/", axum::routing::post(lose_replies_to_sends)));
        muster.add_agent("stock", &format!("{} --endpoint {gateway}", agent.url));
        let task = muster
            .run_step("agent: stock, expect: text, send: { op: spell, word: found }")
            .exits(0)
            .json();
        assert_eq!(
            (
                &task["result"]["s"],
                &call(&rpc, "ListTasks", json!({}))["totalSize"]
            ),
            (&json!("found"), &json!(1)),
            "{sdk:?}"
        );
        muster
            .run_step("agent: stock, expect: any, send: { op: throw }")
            .exits(1)
            .stdout_has("\"outcome\": \"failed\"");
    }
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn agents_on_the_sdks_ask_twice_and_get_each_reply() {
    for_each_child(|muster, place| {
        let task = muster
            .run_step("agent: stock, expect: text, send: { op: ask }")
            .exits(3)
            .stdout_has("Which shelf?")
            .json();
        let reply = |text| {
            muster.run(&format!(
                "tasks reply {} {text}",
                task["id"].as_str().unwrap()
            ))
        };
        reply("top").exits(3).stderr_has("Which row?");
        assert_eq!(
            reply("back").exits(0).json(),
            json!({"s": "top back"}),
            "{place}"
        );
    });
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn the_sdks_clients_send_stream_get_list_and_cancel() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan(
        "p",
        "steps: { s: { agent: chaos, expect: any } }\noutput: ${{ steps.s.result }}",
    );
    let (server, quick, slow) = (
        muster.serve("--allow-protocol 0.3"),
        json!({"value": "x"}),
        json!({"ms": 600_000}),
    );
    let result = json!([{"data": {"ok": true, "value": "x"}}]);
    let each = Sdk::CURRENT
        .into_iter()
        .flat_map(|sdk| BINDINGS.map(|binding| (sdk, binding, "/plans/p")));
    for (sdk, binding, path) in
        each.chain([(Sdk::Python, "GRPC", ""), (Sdk::JavaScript, "JSONRPC", "")])
    {
        let place = format!("{sdk:?} {binding} {path}");
        let seen = sdk
            .call(&format!("{}{path}", server.url), binding, &quick, &slow)
            .expect(&place);
        let sent = &seen["sent"];
        assert_eq!(
            (
                &sent["artifacts"][0]["parts"],
                &sent["metadata"][REPORT]["complete"]
            ),
            (&result, &json!(true)),
            "{place}"
        );
        assert_eq!(
            [
                &seen["got"],
                &seen["listed"]["tasks"][0]["id"],
                &seen["missing"]
            ],
            [sent, &sent["id"], &json!(true)],
            "{place}"
        );
        assert_eq!(
            seen["streamed"][2]["artifactUpdate"]["artifact"]["parts"], result,
            "{place}"
        );
        assert_eq!(
            seen["streamed"][3]["statusUpdate"]["status"]["state"],
            "TASK_STATE_COMPLETED"
        );
        assert_eq!(seen["canceled"]["status"]["state"], "TASK_STATE_CANCELED");
        until(|| muster.show(&seen["canceled"]["id"])["children"][0]["cancel"] == "confirmed");
    }

    let seen = Sdk::PythonV03
        .call(&format!("{}/plans/p", server.url), "JSONRPC", &quick, &slow)
        .unwrap();
    for task in ["sent", "streamed", "got"].map(|name| &seen[name]) {
        assert_eq!(
            (
                &task["status"]["state"],
                &task["artifacts"][0]["parts"][0]["data"]
            ),
            (&json!("completed"), &result[0]["data"])
        );
    }
    assert_eq!(seen["canceled"]["status"]["state"], "canceled");
    muster
        .run(&format!(
            "ledger show {}",
            seen["sent"]["id"].as_str().unwrap()
        ))
        .stdout_has("over A2A 0.3");
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn an_agent_in_0_3_is_called_only_on_request_and_a_card_that_hides_it_is_named() {
    let (muster, agent) = (Muster::new(), Sdk::PythonV03.agent(true).unwrap());
    muster
        .run(&format!("agents add stock {}", agent.url))
        .exits(1)
        .stderr_has("--protocol 0.3");
    muster
        .write(
            "claims.json",
            crate::support::mock::card(&agent.url, &json!({})).to_string(),
        )
        .add_agent("stock", "claims.json");
    let step = "agent: stock, expect: text, send: { op: spell, word: old }";
    muster
        .run_step(step)
        .exits(1)
        .stdout_has("the card says A2A 1.0, but the endpoint answers as one that speaks 0.3");

    muster
        .run("agents add stock claims.json --protocol 0.3 --replace")
        .exits(0)
        .stderr_has("on your word");
    let task = muster.run_step(step).exits(0).json();
    assert_eq!(
        (
            &task["result"]["s"],
            &muster.run("agents list --json").json()[0]["protocolVersion"]
        ),
        (&json!("old"), &json!("0.3"))
    );
    muster
        .run(&format!("ledger show {}", task["id"].as_str().unwrap()))
        .stdout_has("is being sent over A2A 0.3");
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn an_adk_agent_answers_throws_asks_wants_a_confirmation_and_is_canceled() {
    let (muster, agent) = (Muster::new(), Sdk::Adk.agent(true).unwrap());
    muster.add_agent("adk", &agent.url);
    let run = |keys: &str| {
        muster.run_step(&format!(
            "agent: adk, expect: {{ type: object }}, send: {keys}"
        ))
    };
    assert_eq!(
        run("count").exits(0).json()["result"]["s"],
        json!({"total": 3})
    );
    assert_eq!(
        run("throw").exits(1).json()["children"][0]["outcome"],
        "failed"
    );

    let answer = |order, question: &str, reply| {
        let task = run(order).exits(3).json();
        assert_eq!(task["report"]["questions"][0]["text"], question);
        muster
            .run(&format!(
                "tasks reply {} {reply}",
                task["id"].as_str().unwrap()
            ))
            .exits(0)
            .json()["s"]
            .take()
    };
    assert_eq!(
        answer(
            "ask",
            r#"The agent waits for the result of `ask` with {"question":"Which shelf?"}"#,
            "top"
        ),
        json!({"result": "top"})
    );
    let confirmation = "May the agent call `discard` with {}? Reply `yes` to allow it.";
    assert_eq!(
        answer("discard", confirmation, "yes"),
        json!({"discarded": true})
    );
    assert!(
        answer("discard", confirmation, "perhaps")["error"]
            .as_str()
            .unwrap()
            .contains("rejected")
    );

    let child = run("wait, timeout: 1s").exits(1).json()["children"][0].take();
    assert_eq!(
        (&child["outcome"], &child["cancel"]),
        (&json!("timed_out"), &json!("confirmed"))
    );
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn adk_calls_a_plan() {
    let (muster, _) = Muster::with_samples();
    muster
        .add_plan("p", "steps: { s: { agent: text, expect: any } }\noutput: It has ${{ steps.s.result.words }} words.");
    let server = muster.serve("");
    let card = format!("{}/plans/p{}", server.url, agent_card::WELL_KNOWN_PATH);
    let texts = Sdk::Adk.run("caller", &[&card, "one two three"]).unwrap();
    assert!(
        texts
            .as_array()
            .unwrap()
            .contains(&json!("It has 3 words.")),
        "{texts}"
    );
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn the_checker_finds_in_the_sdks_what_the_manual_says() {
    let manual = std::fs::read_to_string(repository().join("docs/interoperability.md")).unwrap();
    for sdk in Sdk::CURRENT {
        let (agent, messages) = (
            sdk.agent(true).unwrap(),
            r#"--message {"op":"total","prices":[1]} --slow-message {"op":"wait"}"#,
        );
        let report = Muster::new()
            .run(&format!("conformance {} {messages} --json", agent.url))
            .exits(1)
            .json();
        let is_broken =
            |finding: &&Value| finding["verdict"] == "failed" && finding["level"] == "MUST";
        let found: BTreeSet<_> = report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(is_broken)
            .map(|one| one["id"].as_str().unwrap())
            .collect();
        let rows = manual
            .lines()
            .filter_map(|line| line.strip_prefix(&format!("| {sdk:?} |")));
        let listed: BTreeSet<_> = rows
            .flat_map(|row| row.split('|').next().unwrap().split('`').skip(1).step_by(2))
            .collect();
        assert_eq!(found, listed, "{sdk:?}");
    }
}
