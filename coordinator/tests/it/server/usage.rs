//! What agents, plans and callers have spent.

use crate::support::harness::*;
use crate::support::mock::{Mock, completed_task, reply};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

/// At `a`, an integer is a valid answer, and only a positive one is accepted.
const PLAN: &str = "steps:
  each:
    agent: a
    for_each: ${{ input.all }}
    expect: { type: integer }
    check: ${{ result > 0 }}
    require: any
  other: { agent: b, expect: any }";

#[test]
fn valid_accepted_and_unresolved_work_are_counted_apart() {
    // The agent answers with the number that it is sent. A 502 leaves the work of `cut` in doubt.
    let agent = Mock::polled(|call| {
        let mut task = completed_task("t", call.subject().parse().unwrap_or(json!("no number")));
        task["metadata"] = json!({"usage": {"input_tokens": 10, "output_tokens": 1}});
        if call.subject() == "cut" {
            StatusCode::BAD_GATEWAY.into_response()
        } else {
            reply(call, task)
        }
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster.add_agent("b", &Mock::answering().url);
    muster.add_plan("p", PLAN);
    let server = muster.serve("");
    let ann = muster.create_key("ann");
    let bob = muster.create_key("bob");
    let run_to_settled = |token: &str, id: &str, items: Value| {
        let mut params = message(id, json!({"all": items}));
        params["message"]["contextId"] = "shared".into();
        let id = server.call_as(token, "SendMessage", params).1["task"]["id"].take();
        wait_until(|| muster.show_task(&id)["report"]["settled"] == true);
        id
    };
    run_to_settled(&ann, "1", json!(["1", "0", "word"]));
    run_to_settled(&ann, "2", json!(["2"]));
    // A moment that is strictly after Ann's tasks, and before Bob's.
    let between = jiff::Timestamp::now() + std::time::Duration::from_millis(1);
    wait_until(|| jiff::Timestamp::now() > between);
    let doubtful = run_to_settled(&bob, "3", json!(["3", "cut"]));

    // Each row of the report, as a list of the values of these keys.
    let usage = |flags: &str| -> Value {
        let rows = muster.run(&format!("usage --json {flags}")).exits(0).json()["rows"].take();
        let keys = [
            "name",
            "tasks",
            "contexts",
            "calls",
            "valid",
            "accepted",
            "unresolved",
            "tokens",
        ];
        rows.as_array()
            .unwrap()
            .iter()
            .map(|row| Value::from_iter(keys.map(|key| row[key].clone())))
            .collect()
    };
    let tokens = |answers: u64| json!({"input": 10 * answers, "output": answers});
    assert_eq!(
        usage(""),
        json!([
            ["a", 3, 2, 6, 4, 3, 1, tokens(5)],
            ["b", 3, 2, 3, 3, 3, 0, null]
        ])
    );
    assert_eq!(
        usage("--by plan"),
        json!([["p", 3, 2, 9, 7, 6, 1, tokens(5)]])
    );
    let anns_row = json!(["ann", 2, 1, 4, 3, 2, 0, tokens(4)]);
    let bobs_row = json!(["bob", 1, 1, 2, 1, 1, 1, tokens(1)]);
    assert_eq!(usage("--by caller --agent a"), json!([anns_row, bobs_row]));
    assert_eq!(
        usage(&format!("--by caller --agent a --until {between}")),
        json!([anns_row])
    );
    assert_eq!(
        usage(&format!("--by caller --agent a --since {between}")),
        json!([bobs_row])
    );
    assert_eq!(usage("--plan absent"), json!([]));
    muster.run("usage").exits(0).stdout_has("UNRESOLVED");

    let tasks_in_doubt = || muster.run("tasks list --needs unknown --json").json();
    assert_eq!(column(&tasks_in_doubt(), "id"), json!([doubtful]));
    muster
        .run("contexts erase shared --caller bob")
        .stderr_has("the unresolved work of 1 task");
    muster.run(&format!(
        "tasks resolve {} --did-not-happen",
        doubtful.as_str().unwrap()
    ));
    let unresolved_column = 6;
    assert_eq!(usage("--caller bob")[0][unresolved_column], 0);
    assert_eq!(tasks_in_doubt(), json!([]));
}
