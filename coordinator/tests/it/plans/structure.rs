//! Groups, stored plans, and coordinators beneath coordinators.

use crate::support::harness::*;
use crate::support::mock::*;
use serde_json::json;

/// A plan whose one child works for ten minutes, and so until it is canceled.
const SLOW_PLAN: &str = "steps: { s: { agent: chaos, expect: any, send: { ms: 600000 } } }";

#[test]
fn a_stored_plan_runs_inside_a_group_and_shares_its_limits() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan(
        "echo",
        "input: { type: integer }\n\
         steps: { call: { agent: chaos, expect: any, send: { value: '${{ input }}' } } }\n\
         output: ${{ steps.call.result.value }}",
    );
    let group = "steps: { each: { for_each: '${{ input }}', require: any, \
                 steps: { inner: { plan: echo } }, \
                 output: '${{ [index, steps.inner.result] }}' } }";
    muster.add_plan("p", &format!("limits: {{ children: 2 }}\n{group}"));
    let run = |input: &str| {
        muster
            .write("in.json", input)
            .run("run p --input in.json --json")
    };

    // The second item fails the input schema of `echo`, and so makes no child.
    let task = run("[7, {}, 9]")
        .exits(4)
        .stdout_has("input schema of plan `echo`")
        .json();
    assert_eq!(task["result"]["each"], json!([[0, 7], [2, 9]]));
    assert_eq!(task["children"][1]["path"], "each[2].inner.call");
    muster
        .run(&format!("tasks show {}", task["id"].as_str().unwrap()))
        .stdout_has("└─ each[2].inner.call");
    let over_limit = run("[7, 8, 9]")
        .exits(1)
        .stdout_has("raise `limits.children`")
        .json();
    assert_eq!(over_limit["report"]["reason"], "budget");

    muster
        .write("loop.yaml", "name: echo\nsteps: { s: { plan: p } }")
        .run("plans add loop.yaml")
        .exits(1)
        .stderr_has("circle of plans");
    muster
        .run("plans remove echo")
        .exits(0)
        .stderr_has("plan `p`");
}

#[test]
fn a_cancel_and_a_deadline_pass_through_a_group_a_plan_and_another_coordinator() {
    let (inner, samples) = Muster::with_samples();
    inner.add_plan("p", SLOW_PLAN);
    let server = inner.serve("");
    let outer = Muster::new();
    outer.add_agent("team", &server.url);
    outer.add_plan("call", "steps: { s: { agent: team, expect: any } }");
    let leaf_tasks =
        || call(&format!("{samples}/chaos/a2a"), "ListTasks", json!({}))["tasks"].take();
    let leaf_states = || column(&column(&leaf_tasks(), "status"), "state");

    outer.add_plan("p", "steps: { group: { steps: { s: { plan: call } } } }");
    let running = outer.start("run p --json --settle 2m");
    inner.wait_for_newest_task(has_remote_tasks(1));
    outer.wait_for_newest_task(has_remote_tasks(1));
    running.signal("INT");
    assert_eq!(
        running.finish().exits(1).json()["children"][0]["cancel"],
        "confirmed"
    );
    wait_until(|| leaf_states() == json!(["TASK_STATE_CANCELED"]));

    outer.add_plan(
        "p",
        "steps: { group: { deadline: 5s, steps: { s: { plan: call } } } }",
    );
    outer
        .run("run p --settle 2m")
        .exits(1)
        .stderr_has("deadline");
    wait_until(|| leaf_states() == json!(["TASK_STATE_CANCELED", "TASK_STATE_CANCELED"]));
}

#[test]
fn a_loop_of_coordinators_stops_at_the_depth_limit() {
    let muster = Muster::new();
    // The server is registered as its own agent, and then its plan is replaced by one that calls
    // it.
    muster.add_plan("p", "steps: { s: { value: 1 } }");
    let server = muster.serve("");
    muster.add_agent("me", &server.url);
    muster.add_plan("p", "steps: { s: { agent: me, expect: any } }");
    muster
        .run("run p")
        .exits(1)
        .stderr_has("call each other in a loop");
    assert_eq!(
        column(&muster.run("tasks list --json").json(), "state"),
        json!(vec!["failed"; 9])
    );
}

#[test]
fn instruct_tells_an_agent_the_schema_and_then_its_mistake() {
    let agent = Mock::polled(|call| match call.nth {
        0 => reply(call, completed_task("t", json!("three"))),
        _ => reply(call, completed_task("t", json!(3))),
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster
        .run_step("agent: a, send: count, expect: { type: integer }, instruct: true, retry: 1")
        .exits(0);
    let sends = agent.calls("Send");
    let texts: Vec<_> = sends
        .iter()
        .map(|call| call.params["message"]["parts"][0]["text"].as_str().unwrap())
        .collect();
    for text in &texts {
        assert!(text.starts_with("count\n\n"), "{texts:?}");
        assert!(text.contains(r#"{"type":"integer"}"#), "{texts:?}");
    }
    assert!(!texts[0].contains("was refused"));
    assert!(texts[1].contains("was refused"));
}

#[test]
fn work_in_doubt_beneath_another_coordinator_is_not_tried_again() {
    // The second child fails the inner task, which ends before it has found out that the first is
    // in doubt.
    let agent = Mock::polled(|call| match (&*call.method, call.subject()) {
        ("CancelTask", _) => reply(call, task("pay", "WORKING")),
        ("GetTask", "pay") if call.nth > 3 => refuse(-32001, "no such task"),
        ("GetTask", "ship") => reply(call, task("ship", "FAILED")),
        (_, subject) => reply(call, task(subject, "WORKING")),
    });
    let inner = Muster::new();
    inner.add_agent("a", &agent.url);
    inner.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, for_each: [pay, ship] } }",
    );
    let server = inner.serve("");
    let outer = Muster::new();
    outer.add_agent("team", &server.url);
    let report = outer
        .run_step("agent: team, expect: any, retry: 2")
        .exits(1)
        .json()["report"]
        .take();
    assert_eq!(report["reason"], "unknown_outcome");
    assert_eq!(column(&report["unresolved"], "agent"), json!(["team"]));
    assert_eq!(agent.calls("Send").len(), 2);
}

#[test]
fn a_partial_result_beneath_another_coordinator_is_partial_above_it_too() {
    let agent = Mock::polled(|call| match call.subject() {
        "bad" => reply(call, task("t", "FAILED")),
        _ => reply(call, completed_task("t", json!(1))),
    });
    let inner = Muster::new();
    inner.add_agent("a", &agent.url);
    inner.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, for_each: [good, bad], require: any } }",
    );
    let server = inner.serve("");
    let outer = Muster::new();
    outer.add_agent("team", &server.url);
    let task = outer
        .run_step("agent: team, expect: any")
        .exits(4)
        .stdout_has("its own result is partial")
        .json();
    assert_eq!(task["result"], json!({"s": {"s": [1]}}));
    assert_eq!(task["report"]["exceptions"][0]["agent"], "team");
    // A redrive keeps the partial result, and sends nothing more.
    outer
        .run(&format!("tasks redrive {}", task["id"].as_str().unwrap()))
        .exits(4);
    assert_eq!(agent.calls("Send").len(), 2);
}
