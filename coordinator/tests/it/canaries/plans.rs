//! The canary of a stored plan.

use super::{add_plan_canary, agent_of_version, answer, plan_giving, result_of, send};
use crate::support::harness::*;
use serde_json::json;

/// Has the plan `p`, which gives 1.
fn with_first_version() -> Muster {
    let muster = Muster::new();
    muster.add_plan("p", &plan_giving(1));
    muster
}

#[test]
fn every_way_to_start_a_task_reaches_the_canary_and_the_card_waits_for_its_promotion() {
    let muster = with_first_version();
    muster.run("schedules add s --plan p --every 1s").exits(0);
    let next = format!("description: The second\n{}", plan_giving(2));
    add_plan_canary(&muster, "p", &next, "100%").exits(0);
    muster.run("plans list").stdout_has("100% to ");
    assert_eq!(result_of(&muster, "p"), 2);
    assert_eq!(result_of(&muster, "p.yaml"), 1);

    let server = muster.serve("");
    let tick = eventually(|| {
        let ticks = muster.run("tasks list --label schedule=s --json").json();
        Some(ticks.get(0)?["id"].clone())
    });
    assert_eq!(muster.wait_for_task(&tick, has_ended)["result"], 2);
    let task = send(&server, "1", None);
    assert_eq!(muster.show_task(&task["id"])["revisions"]["plans"]["p"], 2);

    let bearer = format!("Bearer {}", muster.operator_token());
    let headers = [
        ("authorization", bearer.as_str()),
        ("accept", "application/json, text/event-stream"),
    ];
    let call = rpc_request(
        "tools/call",
        json!({"name": "p", "arguments": {"input": {}}}),
    );
    let (_, body) = post(&format!("{}/mcp", server.url), &headers, call);
    assert!(body.contains(r#""result":2,"#), "{body}");

    let card = || server.get_body("/plans/p/.well-known/agent-card.json");
    assert!(!card().contains("The second"));
    muster.run("plans promote p").exits(0);
    assert!(card().contains("The second"));
}

#[test]
fn a_nested_plan_has_one_version_in_each_task() {
    let muster = with_first_version();
    muster.add_plan(
        "outer",
        "steps: { all: { plan: p, for_each: [a, b, c] } }\noutput: ${{ steps.all.result }}",
    );
    let next = format!("input: {{ type: string }}\n{}", plan_giving(2));
    add_plan_canary(&muster, "p", &next, "50%")
        .exits(0)
        .stderr_has("plan `outer` runs `p`");
    let server = muster.serve("");
    let url = format!("{}/plans/outer/a2a", server.url);
    let mut results = Vec::new();
    for number in 0..40 {
        let response = call(&url, "SendMessage", message(&number.to_string(), json!({})));
        results.push(answer(&response["task"]).to_string());
    }
    results.sort();
    results.dedup();
    assert_eq!(results, ["[1,1,1]", "[2,2,2]"]);
}

#[test]
fn a_task_that_the_canary_could_not_start_goes_to_the_present_version() {
    let muster = with_first_version();
    let agent = agent_of_version(2);
    muster.add_agent("a", &agent.url);
    muster.run("schedules add s --plan p --every 1d").exits(0);
    let next = "input: { type: object, required: [order] }
labels: { year: '${{ input.order.year }}' }
steps: { s: { agent: a, expect: any } }
output: ${{ steps.s.result }}";
    add_plan_canary(&muster, "p", next, "100%")
        .exits(0)
        .stderr_has("has another `input`")
        .stderr_has("schedule `s`: its ticks will never reach the canary");
    let result_for = |input: &str| {
        muster.write("in.json", input);
        result_of(&muster, "p --input in.json")
    };
    let fits = r#"{"order": {"year": 2024}}"#;
    assert_eq!(result_for(fits), 2);
    assert_eq!(result_for("{}"), 1);
    assert_eq!(result_for(r#"{"order": {"year": [1]}}"#), 1);

    let server = muster.serve("");
    let dependents = server.read_api(&muster.operator_token(), "/agents/a/dependents");
    assert_eq!(dependents["plans"], json!(["p"]));
    muster
        .run("agents remove a")
        .stderr_has("the canary of plan `p`");
    assert_eq!(result_for(fits), 1);
    muster
        .run("plans promote p")
        .exits(1)
        .stderr_has("was not promoted");
}

#[test]
fn a_redrive_stays_on_the_side_of_its_task() {
    let muster = with_first_version();
    let run = || muster.run("run p --json").exits(0).json();
    let redrive = |task| {
        let command = format!("tasks redrive {} --json", task_id(task));
        muster.run(&command).exits(0).json()["result"].take()
    };
    let before = run();
    add_plan_canary(&muster, "p", &plan_giving(2), "100%").exits(0);
    let during = run();
    assert_eq!(redrive(&before), 1);
    add_plan_canary(&muster, "p", &plan_giving(2), "0%").exits(0);
    assert_eq!(redrive(&during), 2);
    assert_eq!(run()["result"], 1);
}

#[test]
fn a_signal_that_only_the_canary_waits_for_may_come_early() {
    let muster = with_first_version();
    let next = "steps: { s: { signal: { name: paid, key: k }, expect: { type: integer } } }";
    add_plan_canary(&muster, "p", next, "100%").exits(0);
    let send = |body: &str| {
        muster.write("body.json", body);
        muster.run("signals send p paid --key k --input body.json")
    };
    send("true").exits(2).stderr_has("is refused");
    send("7").exits(0);
    assert_eq!(result_of(&muster, "p"), json!({"s": 7}));
}

#[test]
fn what_would_confuse_two_versions_is_refused_with_the_fix() {
    let muster = with_first_version();
    muster.run("plans promote p").stderr_has("has no canary");
    add_plan_canary(&muster, "q", &plan_giving(2), "10%").stderr_has("no present version");
    add_plan_canary(&muster, "p", &plan_giving(1), "10%").stderr_has("is the present version");
    add_plan_canary(&muster, "p", &plan_giving(2), "10").stderr_has("such as 10%");
    add_plan_canary(&muster, "p", &plan_giving(2), "10%").exits(0);
    add_plan_canary(&muster, "p", &plan_giving(3), "10%").stderr_has("plans rollback p");
    muster.run("plans add next.yaml").stderr_has("has a canary");
    muster.run("plans add p.yaml").exits(0);
    muster.run("plans canary p 100%").exits(0);
    assert_eq!(result_of(&muster, "p"), 2);

    muster.run("plans remove p").exits(0);
    muster.run("plans add p.yaml").exits(0);
    assert_eq!(result_of(&muster, "p"), 1);
}
