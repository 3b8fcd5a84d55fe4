//! Groups, stored plans, and coordinators beneath coordinators.

use crate::support::harness::*;
use crate::support::mock::*;
use serde_json::json;

const SLOW: &str = "steps: { s: { agent: chaos, expect: any, send: { ms: 600000 } } }";

#[test]
fn a_stored_plan_runs_inside_a_group_and_shares_its_limits() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan("echo", "input: { type: integer }\nsteps: { call: { agent: chaos, expect: any, send: { value: '${{ input }}' } } }\noutput: ${{ steps.call.result.value }}");
    let group = "steps: { each: { for_each: '${{ input }}', require: any, steps: { inner: { plan: echo } }, output: '${{ [index, steps.inner.result] }}' } }";
    muster.add_plan("p", &format!("limits: {{ children: 2 }}\n{group}"));
    let run = |input: &str| {
        muster
            .write("in.json", input)
            .run("run p --input in.json --json")
    };

    let task = run("[7, {}, 9]")
        .exits(4)
        .stdout_has("input schema of plan `echo`")
        .json();
    assert_eq!(
        (&task["result"]["each"], &task["children"][1]["path"]),
        (&json!([[0, 7], [2, 9]]), &json!("each[2].inner.call"))
    );
    muster
        .run(&format!("tasks show {}", task["id"].as_str().unwrap()))
        .stdout_has("└─ each[2].inner.call");
    assert_eq!(
        run("[7, 8, 9]")
            .exits(1)
            .stdout_has("raise `limits.children`")
            .json()["report"]["reason"],
        "budget"
    );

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
    inner.add_plan("p", SLOW);
    let (server, outer) = (inner.serve(""), Muster::new());
    outer.add_agent("team", &server.url);
    outer.add_plan("call", "steps: { s: { agent: team, expect: any } }");
    let leaves = || call(&format!("{samples}/chaos/a2a"), "ListTasks", json!({}))["tasks"].take();
    let states = || column(&column(&leaves(), "status"), "state");

    outer.add_plan("p", "steps: { group: { steps: { s: { plan: call } } } }");
    let running = outer.start("run p --json --settle 2m");
    inner.task_once(acknowledged(1));
    outer.task_once(acknowledged(1));
    running.signal("INT");
    assert_eq!(
        running.finish().exits(1).json()["children"][0]["cancel"],
        "confirmed"
    );
    until(|| states() == json!(["TASK_STATE_CANCELED"]));

    outer.add_plan(
        "p",
        "steps: { group: { deadline: 5s, steps: { s: { plan: call } } } }",
    );
    outer
        .run("run p --settle 2m")
        .exits(1)
        .stderr_has("deadline");
    until(|| states() == json!(["TASK_STATE_CANCELED", "TASK_STATE_CANCELED"]));
}

#[test]
fn a_loop_of_coordinators_stops_at_the_depth_limit() {
    let muster = Muster::new();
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
    let agent = Mock::polled(|call| {
        reply(
            call,
            done(
                "t",
                if call.nth == 0 {
                    json!("three")
                } else {
                    json!(3)
                },
            ),
        )
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster
        .run_step("agent: a, send: count, expect: { type: integer }, instruct: true, retry: 1")
        .exits(0);
    let told: Vec<_> = agent
        .calls("Send")
        .iter()
        .map(|call| {
            call.params["message"]["parts"][0]["text"]
                .as_str()
                .unwrap()
                .to_owned()
        })
        .collect();
    assert!(
        told.iter()
            .all(|words| words.starts_with("count\n\n") && words.contains(r#"{"type":"integer"}"#)),
        "{told:?}"
    );
    assert_eq!(
        [0, 1].map(|nth| told[nth].contains("was refused")),
        [false, true]
    );
}

#[test]
fn work_in_doubt_beneath_another_coordinator_is_not_tried_again() {
    // The second child fails the inner task, which ends before it has found out that the first is in doubt.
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
    let (server, outer) = (inner.serve(""), Muster::new());
    outer.add_agent("team", &server.url);
    let report = outer
        .run_step("agent: team, expect: any, retry: 2")
        .exits(1)
        .json()["report"]
        .take();
    assert_eq!(
        (&report["reason"], column(&report["unresolved"], "agent")),
        (&json!("unknown_outcome"), json!(["team"]))
    );
    assert_eq!(agent.calls("Send").len(), 2);
}

#[test]
fn a_partial_result_beneath_another_coordinator_is_partial_above_it_too() {
    let agent = Mock::polled(|call| {
        reply(
            call,
            if call.subject() == "bad" {
                task("t", "FAILED")
            } else {
                done("t", json!(1))
            },
        )
    });
    let inner = Muster::new();
    inner.add_agent("a", &agent.url);
    inner.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, for_each: [good, bad], require: any } }",
    );
    let (server, outer) = (inner.serve(""), Muster::new());
    outer.add_agent("team", &server.url);
    let task = outer
        .run_step("agent: team, expect: any")
        .exits(4)
        .stdout_has("its own result is partial")
        .json();
    assert_eq!(
        (&task["result"], &task["report"]["exceptions"][0]["agent"]),
        (&json!({"s": {"s": [1]}}), &json!("team"))
    );
    outer
        .run(&format!("tasks redrive {}", task["id"].as_str().unwrap()))
        .exits(4);
    assert_eq!(agent.calls("Send").len(), 2);
}
