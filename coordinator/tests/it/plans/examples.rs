//! The examples, on the sample agents and under `plans test`; and `plans graph`.

use crate::support::harness::*;
use serde_json::json;

/// A `Muster` in whose folder `examples` links to the repository's examples.
fn with_examples() -> Muster {
    let muster = Muster::new();
    std::os::unix::fs::symlink(
        repository().join("examples"),
        muster.folder.path().join("examples"),
    )
    .unwrap();
    muster
}

#[test]
fn each_pattern_runs_on_the_sample_agents() {
    let muster = with_examples();
    let mut samples = muster.start("samples --register --json --listen 127.0.0.1:0");
    let travel_url = samples.first_line()["travel"].take();
    let run = |name: &str, text| {
        let plan_file = format!("examples/{name}.yaml");
        let args = ["run", &plan_file, "--text", text, "--settle", "2m"];
        muster.start_args(&args).finish()
    };
    let padded = "It is really very fast.";
    let review = "The room was not bad, and the view was great.";

    assert_eq!(
        run("sequential", padded).exits(0).json(),
        json!({"text": "It is very fast.", "words": 4})
    );
    assert_eq!(
        run("maker-checker", padded).exits(0).json(),
        json!({"text": "It is fast.", "rounds": 3})
    );
    assert_eq!(
        run("concurrent", review).exits(0).json(),
        json!({"words": 10, "moods": ["positive", "positive", "neutral"], "approved": true})
    );
    assert_eq!(run("vote", review).exits(0).stdout, "positive\n");
    run("group-chat", "When?")
        .exits(0)
        .stderr_has("They meet at 14:00.");
    assert_eq!(
        run("handoff", "The lamp in order 1042 is broken.")
            .exits(0)
            .stdout,
        "Order 1042 is refunded.\n"
    );
    run("handoff", "I was charged twice.")
        .exits(3)
        .stderr_has("What is the order's number?");

    assert_eq!(run("polling", "P-1").exits(0).stdout, "delivered\n");

    // The trip to Venice is undone, so only the bookings for Lisbon remain.
    run("trip", "Venice")
        .exits(1)
        .stderr_has("no cars in Venice")
        .stderr_has("undone: hotel by travel")
        .stderr_has("undone: flight by travel");
    run("trip", "Lisbon").exits(0);
    let listed = call(
        &format!("{}/a2a", travel_url.as_str().unwrap()),
        "SendMessage",
        message("m", json!({"list": {}})),
    );
    assert_eq!(
        listed["task"]["artifacts"][0]["parts"][0]["data"]["bookings"],
        json!(["flight in Lisbon", "hotel in Lisbon", "car in Lisbon"])
    );
}

#[test]
fn an_order_ships_once_it_is_paid_and_one_that_cannot_ship_is_undone() {
    let muster = with_examples();
    let mut samples = muster.start("samples --register --json --listen 127.0.0.1:0");
    let shop_url = samples.first_line()["shop"].take();
    muster.run("plans add examples/order/plan.yaml").exits(0);
    muster.write("payment.json", r#"{"reference": "pay", "amount": 40}"#);

    let mut last_task = json!(null);
    for (order, city, end) in [("A-1", "Porto", "completed"), ("A-2", "Atlantis", "failed")] {
        let input = json!({"order": order, "item": "lamp", "quantity": 1});
        muster.write("order.json", input.to_string());
        let task = muster
            .run("run order --input order.json --json")
            .exits(3)
            .json();
        muster
            .run(&format!("tasks reply {} {city}", task_id(&task)))
            .exits(3)
            .stderr_has("waits for the signal `payment`");
        let _server = muster.serve("");
        muster
            .run(&format!(
                "signals send order payment --key {order} --input payment.json"
            ))
            .exits(0);
        assert_eq!(muster.wait_for_task(&task["id"], is_settled)["state"], end);
        last_task = task;
    }

    let listed = call(
        &format!("{}/a2a", shop_url.as_str().unwrap()),
        "SendMessage",
        message("m", json!({"list": {}})),
    );
    assert_eq!(
        listed["task"]["artifacts"][0]["parts"][0]["data"],
        json!({"reserved": ["A-1"], "paid": ["A-1"]})
    );

    // The second order's payment was refunded, so its redrive takes a new one.
    muster.write("payment.json", r#"{"reference": "again", "amount": 40}"#);
    muster
        .run("signals send order payment --key A-2 --input payment.json")
        .exits(0);
    let redrive = muster
        .run(&format!("tasks redrive {} --json", task_id(&last_task)))
        .exits(1)
        .json();
    let results: Vec<_> = muster
        .events(&redrive["id"], "wait_ended")
        .iter()
        .map(|event| event["payload"]["result"].clone())
        .collect();
    let payment = json!({"reference": "again", "amount": 40});
    assert_eq!(results, [json!("Atlantis"), payment]);
}

#[test]
fn the_examples_pass_their_tests_with_no_agents_and_no_data_directory() {
    let muster = with_examples();
    let results = muster.run("plans test examples --json").exits(0).json();
    // One test passes a whole day in virtual time.
    let day_ms = 24 * 3600 * 1000;
    let results = results.as_array().unwrap();
    assert!(results.iter().any(|test| test["virtualMs"] == day_ms));
    muster
        .run("plans test examples/vote.yaml")
        .exits(0)
        .stdout_has("3 tests: 3 passed");
    assert!(!muster.folder.path().join(".muster").exists());
}

#[test]
fn a_test_that_fails_says_what_differs_and_what_happened() {
    let muster = Muster::new();
    muster.write(
        "inner.yaml",
        "name: inner\nsteps: { s: { agent: a, expect: any } }",
    );
    muster.write("p.yaml", "name: p\nsteps: { t: { plan: inner } }");
    // Runs one plan test with this body.
    let run_test = |body: &str| {
        muster
            .write(
                "p.test.yaml",
                format!("plans: [inner.yaml]\ntests:\n  it: {{ {body} }}"),
            )
            .run("plans test")
    };
    // Runs a plan test in which `a` answers `[1]` after two seconds.
    let run_expecting = |expect: &str| {
        run_test(&format!(
            "agents: {{ a: {{ answer: [1], after: 2s }} }}, expect: {{ {expect} }}"
        ))
    };
    run_expecting("result: { t: { s: [1] } }, within: 2s, calls: { a: 1 }").exits(0);
    for (expect, difference) in [
        (
            "result: { t: { s: [2] } }",
            "result.t.s[0]: expected 2, got 1",
        ),
        ("result: {}", "result.t: expected no such key"),
        (
            "state: failed",
            "state: expected \"failed\", got \"completed\"",
        ),
        (
            "report: { compelte: true }",
            "report.compelte: expected true, got no such key",
        ),
        ("calls: { a: 2 }", "calls.a: expected 2, got 1"),
        ("within: 1s", "within: expected 1s, but it took 2s"),
    ] {
        run_expecting(expect)
            .exits(1)
            .stdout_has(difference)
            .stdout_has("t.s (a) accepted");
    }
    run_test("expect: { state: completed }")
        .exits(1)
        .stdout_has("no rule fits");
    run_test("agents: { b: { answer: 1 } }, expect: { state: completed }")
        .exits(1)
        .stderr_has("p.test.yaml:3")
        .stderr_has("does not call");
    run_expecting("report: { counts: { failed: 0 } }").exits(0);
    run_expecting("state: complete")
        .exits(1)
        .stderr_has("completed");
    run_test("agents: { a: { step: t.z, answer: 1 } }, expect: { state: completed }")
        .exits(1)
        .stderr_has("no step of the plan");
    run_test("agents: { a: [{ answer: 1 }, { fail: x }] }, expect: { state: completed }")
        .exits(1)
        .stdout_has("rule 2");
    muster.write(
        "inner.yaml",
        "name: inner\nsteps: { s: { agent: a, expect: any, on_unknown: escalate } }",
    );
    let resolutions = "resolutions: [did_not_happen, { happened: 7 }]";
    run_test(&format!(
        "agents: {{ a: {{ fault: lose_request }} }}, {resolutions}, \
         expect: {{ result: {{ t: {{ s: 7 }} }} }}"
    ))
    .exits(0);
    run_test("expect: {}")
        .exits(1)
        .stderr_has("expects nothing");
    muster
        .run("plans test inner.yaml")
        .exits(2)
        .stderr_has("write them in inner.test.yaml");
}

#[test]
fn a_graph_is_the_same_from_a_file_and_from_the_store() {
    let muster = Muster::new();
    muster.add_plan(
        "p",
        "steps: { one: { value: 1 }, \
         end: { steps: { two: { value: '${{ steps.one.result }}' } } } }",
    );
    let chart = muster
        .run("plans graph p.yaml")
        .exits(0)
        .stdout_has("flowchart")
        .stdout_has("subgraph")
        .stdout_has("-->")
        .stdout;
    assert_eq!(muster.run("plans graph p").exits(0).stdout, chart);
}
