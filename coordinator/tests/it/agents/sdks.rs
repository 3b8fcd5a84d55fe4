//! The official SDKs as children and as callers.

use crate::support::harness::*;
use crate::support::mock;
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
  wait:
    agent: stock
    send: { op: wait }
    expect: any
    on_failure: continue
    timeout: 500ms
    needs: total
"#;

/// Runs `test` for each SDK's agent, streamed and polled, on each binding.
///
/// The agent is registered as `stock`. `test` also gets a label for its failure messages.
fn for_each_child(test: impl Fn(&Muster, &str)) {
    for sdk in Sdk::CURRENT.into_iter().chain([Sdk::PythonV03]) {
        let flag_choices = match sdk {
            Sdk::PythonV03 => vec!["--protocol 0.3".into()],
            _ => BINDINGS
                .map(|binding| format!("--binding {binding}"))
                .to_vec(),
        };
        for streaming in [true, false] {
            let agent = sdk.agent(streaming).unwrap();
            for flags in &flag_choices {
                let muster = Muster::new();
                muster.add_agent("stock", &format!("{} {flags}", agent.url));
                let label = format!("{sdk:?} {flags}, streaming {streaming}");
                println!("{label}");
                test(&muster, &label);
            }
        }
    }
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn agents_on_the_sdks_are_children_on_each_binding_streamed_and_polled() {
    for_each_child(|muster, label| {
        muster.add_plan("p", PLAN);
        let task = muster.run("run p --json --settle 2m").exits(4).json();
        let result = &task["result"];
        let children = &task["children"];
        assert_eq!(
            column(children, "outcome"),
            json!(["accepted", "accepted", "accepted", "failed", "timed_out"]),
            "{label}: {task}"
        );
        assert_eq!(result["total"]["total"], 3);
        assert_eq!(result["spell"], "muster");
        assert_eq!(result["greet"], "good day");
        assert_eq!(
            result["total"]["metadata"][REPORT_URI]["childId"],
            children[0]["id"]
        );
        assert_eq!(children[4]["cancel"], "confirmed", "{label}");
        assert_eq!(task["report"]["unresolved"], json!([]), "{label}");
    });
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn a_lost_reply_is_found_again_at_the_sdks_agents_and_the_work_runs_once() {
    for sdk in [Sdk::Python, Sdk::JavaScript] {
        let muster = Muster::new();
        let agent = sdk.agent(false).unwrap();
        let rpc = format!("{}/rpc", agent.url);
        let upstream = rpc.clone();
        // A proxy that passes on every call, but answers each send with 502.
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
        let gateway = spawn_http_server(|_| {
            axum::Router::new().route("/", axum::routing::post(lose_replies_to_sends))
        });
        muster.add_agent("stock", &format!("{} --endpoint {gateway}", agent.url));
        let task = muster
            .run_step("agent: stock, expect: text, send: { op: spell, word: found }")
            .exits(0)
            .json();
        assert_eq!(task["result"]["s"], "found", "{sdk:?}");
        assert_eq!(
            call(&rpc, "ListTasks", json!({}))["totalSize"],
            1,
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
    for_each_child(|muster, label| {
        let task = muster
            .run_step("agent: stock, expect: text, send: { op: ask }")
            .exits(3)
            .stdout_has("Which shelf?")
            .json();
        let id = task_id(&task);
        let reply = |text| muster.run(&format!("tasks reply {id} {text}"));
        reply("top").exits(3).stderr_has("Which row?");
        assert_eq!(
            reply("back").exits(0).json(),
            json!({"s": "top back"}),
            "{label}"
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
    let server = muster.serve("--allow-protocol 0.3");
    let quick = json!({"value": "x"});
    let slow = json!({"ms": 600_000});
    let result = json!([{"data": {"ok": true, "value": "x"}}]);
    let at_the_plan = Sdk::CURRENT
        .into_iter()
        .flat_map(|sdk| BINDINGS.map(|binding| (sdk, binding, "/plans/p")));
    let at_the_root = [(Sdk::Python, "GRPC", ""), (Sdk::JavaScript, "JSONRPC", "")];
    for (sdk, binding, path) in at_the_plan.chain(at_the_root) {
        let label = format!("{sdk:?} {binding} {path}");
        // The client makes each kind of call, and reports what it saw.
        let seen = sdk
            .call(&format!("{}{path}", server.url), binding, &quick, &slow)
            .expect(&label);
        let sent = &seen["sent"];
        assert_eq!(sent["artifacts"][0]["parts"], result, "{label}");
        assert_eq!(sent["metadata"][REPORT_URI]["complete"], true, "{label}");
        assert_eq!(seen["got"], *sent, "{label}");
        assert_eq!(seen["listed"]["tasks"][0]["id"], sent["id"], "{label}");
        assert_eq!(seen["missing"], true, "{label}");
        assert_eq!(
            seen["streamed"][2]["artifactUpdate"]["artifact"]["parts"], result,
            "{label}"
        );
        assert_eq!(
            seen["streamed"][3]["statusUpdate"]["status"]["state"],
            "TASK_STATE_COMPLETED"
        );
        assert_eq!(seen["canceled"]["status"]["state"], "TASK_STATE_CANCELED");
        wait_until(|| {
            muster.show_task(&seen["canceled"]["id"])["children"][0]["cancel"] == "confirmed"
        });
    }

    let seen = Sdk::PythonV03
        .call(&format!("{}/plans/p", server.url), "JSONRPC", &quick, &slow)
        .unwrap();
    for task in ["sent", "streamed", "got"].map(|name| &seen[name]) {
        assert_eq!(task["status"]["state"], "completed");
        assert_eq!(task["artifacts"][0]["parts"][0]["data"], result[0]["data"]);
    }
    assert_eq!(seen["canceled"]["status"]["state"], "canceled");
    muster
        .run(&format!("ledger show {}", task_id(&seen["sent"])))
        .stdout_has("over A2A 0.3");
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn an_agent_in_0_3_is_called_only_on_request_and_a_card_that_hides_it_is_named() {
    let muster = Muster::new();
    let agent = Sdk::PythonV03.agent(true).unwrap();
    muster
        .run(&format!("agents add stock {}", agent.url))
        .exits(1)
        .stderr_has("--protocol 0.3");

    // This card claims 1.0 for the same agent.
    let false_card = mock::card(&agent.url, &json!({}));
    muster.write("claims.json", false_card.to_string());
    muster.add_agent("stock", "claims.json");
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
    assert_eq!(task["result"]["s"], "old");
    assert_eq!(
        muster.run("agents list --json").json()[0]["protocolVersion"],
        "0.3"
    );
    muster
        .run(&format!("ledger show {}", task_id(&task)))
        .stdout_has("is being sent over A2A 0.3");
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn an_adk_agent_answers_throws_asks_wants_a_confirmation_and_is_canceled() {
    let muster = Muster::new();
    let agent = Sdk::Adk.agent(true).unwrap();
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

    // Sends `request`, checks the agent's question, replies to it, and returns the result.
    let converse = |request, question: &str, reply| {
        let task = run(request).exits(3).json();
        assert_eq!(task["report"]["questions"][0]["text"], question);
        let replied = muster.run(&format!("tasks reply {} {reply}", task_id(&task)));
        replied.exits(0).json()["s"].take()
    };
    let question = r#"The agent waits for the result of `ask` with {"question":"Which shelf?"}"#;
    assert_eq!(converse("ask", question, "top"), json!({"result": "top"}));
    let confirmation = "May the agent call `discard` with {}? Reply `yes` to allow it.";
    let confirmed = converse("discard", confirmation, "yes");
    assert_eq!(confirmed, json!({"discarded": true}));
    let unconfirmed = converse("discard", confirmation, "perhaps");
    assert_contains(&unconfirmed["error"], "rejected");

    let child = run("wait, timeout: 1s").exits(1).json()["children"][0].take();
    assert_eq!(child["outcome"], "timed_out");
    assert_eq!(child["cancel"], "confirmed");
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn adk_calls_a_plan() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan(
        "p",
        "steps: { s: { agent: text, expect: any } }\n\
         output: It has ${{ steps.s.result.words }} words.",
    );
    let server = muster.serve("");
    let card = format!("{}/plans/p{}", server.url, agent_card::WELL_KNOWN_PATH);
    let texts = Sdk::Adk.run("caller", &[&card, "one two three"]).unwrap();
    let expected = json!("It has 3 words.");
    assert!(texts.as_array().unwrap().contains(&expected), "{texts}");
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn the_checker_finds_in_the_sdks_what_the_manual_says() {
    let manual = std::fs::read_to_string(repository().join("docs/interoperability.md")).unwrap();
    for sdk in Sdk::CURRENT {
        let agent = sdk.agent(true).unwrap();
        let messages = r#"--message {"op":"total","prices":[1]} --slow-message {"op":"wait"}"#;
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
            .map(|finding| finding["id"].as_str().unwrap())
            .collect();
        // The manual's table has rows such as "| Python | `check.one`, `check.two` | ...".
        let listed: BTreeSet<_> = manual
            .lines()
            .filter_map(|line| line.strip_prefix(&format!("| {sdk:?} |")))
            .map(|rest| rest.split('|').next().unwrap())
            .flat_map(|cell| cell.split('`').skip(1).step_by(2))
            .collect();
        assert_eq!(found, listed, "{sdk:?}");
    }
}
