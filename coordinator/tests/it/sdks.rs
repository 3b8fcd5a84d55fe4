//! The official SDKs as children and as callers.

use crate::harness::*;
use peers::Sdk;
use serde_json::json;

const PLAN: &str = r#"
steps:
  total:
    agent: stock@^2.1
    skill: stock
    send: { op: total, prices: [1, 2] }
    expect: { required: [total], properties: { total: { type: integer } } }
  spell: { agent: stock, send: { op: spell, word: muster }, expect: text }
  greet: { agent: stock, send: { op: greet }, expect: text }
  throw: { agent: stock, send: { op: throw }, expect: any, on_failure: continue }
  wait: { agent: stock, send: { op: wait }, expect: any, on_failure: continue, timeout: 500ms, needs: total }
"#;

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn agents_on_the_sdks_are_children_streamed_and_polled() {
    for (sdk, streaming) in
        [(Sdk::Python, true), (Sdk::Python, false), (Sdk::JavaScript, true), (Sdk::JavaScript, false)]
    {
        let (muster, agent) = (Muster::new(), sdk.agent(streaming).unwrap());
        muster.add_agent("stock", &agent.url);
        muster.add_plan("p", PLAN);
        let task = muster.run("run p --json --settle 2m").exits(4).json();
        let (result, children) = (&task["result"], &task["children"]);
        assert_eq!(
            column(children, "outcome"),
            json!(["accepted", "accepted", "accepted", "failed", "timed_out"]),
            "{sdk:?} {streaming}"
        );
        assert_eq!(
            [&result["total"]["total"], &result["spell"], &result["greet"]],
            [&json!(3), &json!("muster"), &json!("good day")]
        );
        assert_eq!(result["total"]["metadata"][REPORT]["childId"], children[0]["id"]);
        assert_eq!(
            (&children[4]["cancel"], &task["report"]["unresolved"]),
            (&json!("confirmed"), &json!([])),
            "{sdk:?} {streaming}"
        );
    }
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
            let (_, reply) = tokio::task::spawn_blocking(move || post(&upstream, &[], request)).await.unwrap();
            if is_send { Err(axum::http::StatusCode::BAD_GATEWAY) } else { Ok(reply) }
        };
        let gateway = host(|_| axum::Router::new().route("/", axum::routing::post(lose_replies_to_sends)));
        muster.add_agent("stock", &format!("{} --endpoint {gateway}", agent.url));
        let task = muster.run_step("agent: stock, expect: text, send: { op: spell, word: found }").exits(0).json();
        assert_eq!(
            (&task["result"]["s"], &call(&rpc, "ListTasks", json!({}))["totalSize"]),
            (&json!("found"), &json!(1)),
            "{sdk:?}"
        );
        muster.run_step("agent: stock, expect: any, send: { op: throw }").exits(1).says("\"outcome\": \"failed\"");
    }
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn agents_on_the_sdks_ask_twice_and_get_each_reply() {
    for (sdk, streaming) in [Sdk::Python, Sdk::JavaScript].into_iter().flat_map(|sdk| [(sdk, true), (sdk, false)]) {
        let (muster, agent) = (Muster::new(), sdk.agent(streaming).unwrap());
        muster.add_agent("stock", &agent.url);
        let task =
            muster.run_step("agent: stock, expect: text, send: { op: ask }").exits(3).says("Which shelf?").json();
        let reply = |text| muster.run(&format!("tasks reply {} {text}", task["id"].as_str().unwrap()));
        reply("top").exits(3).says("Which row?");
        assert_eq!(reply("back").exits(0).json(), json!({"s": "top back"}), "{sdk:?} {streaming}");
    }
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn the_sdks_clients_send_stream_get_list_and_cancel() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan("p", "steps: { s: { agent: chaos, expect: any } }\noutput: ${{ steps.s.result }}");
    let server = muster.serve("");
    for (sdk, path) in
        [(Sdk::Python, ""), (Sdk::Python, "/plans/p"), (Sdk::JavaScript, ""), (Sdk::JavaScript, "/plans/p")]
    {
        let seen = sdk
            .call(&format!("{}{path}", server.url), "JSONRPC", &json!({"value": "x"}), &json!({"ms": 600_000}))
            .unwrap();
        let result = json!([{"data": {"ok": true, "value": "x"}}]);
        assert_eq!(
            (&seen["sent"]["artifacts"][0]["parts"], &seen["sent"]["metadata"][REPORT]["complete"]),
            (&result, &json!(true)),
            "{sdk:?}"
        );
        assert_eq!((&seen["got"], &seen["listed"]["tasks"][0]["id"]), (&seen["sent"], &seen["sent"]["id"]));
        assert_eq!(seen["streamed"][2]["artifactUpdate"]["artifact"]["parts"], result);
        assert_eq!(seen["streamed"][3]["statusUpdate"]["status"]["state"], "TASK_STATE_COMPLETED");
        assert_eq!(seen["canceled"]["status"]["state"], "TASK_STATE_CANCELED");
        until(|| muster.show(&seen["canceled"]["id"])["children"][0]["cancel"] == "confirmed");
    }
}
