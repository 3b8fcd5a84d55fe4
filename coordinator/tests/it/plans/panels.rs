//! Several agents in one slot.

use crate::support::harness::*;
use crate::support::mock::{Mock, completed_task, reply, task};
use serde_json::{Value, json};

/// Registers an agent that answers with `value`, or for `None` works until it is canceled.
fn add_mock_agent(muster: &Muster, name: &str, value: Option<Value>) -> Mock {
    let agent = Mock::polled(move |call| match (&value, call.method.as_str()) {
        (Some(value), _) => reply(call, completed_task("t", value.clone())),
        (None, "CancelTask") => reply(call, task("t", "CANCELED")),
        (None, _) => reply(call, task("t", "WORKING")),
    });
    muster.add_agent(name, &agent.url);
    agent
}

#[test]
fn run_collects_from_agents_with_no_plan_file() {
    let muster = Muster::new();
    let one = add_mock_agent(&muster, "one", Some(json!(1)));
    add_mock_agent(&muster, "two", Some(json!("2")));
    // Results come in the order of the flags, and the text is not read as an expression.
    let results = muster
        .run("run --agent two --agent one --text ${{1}}")
        .exits(0)
        .json();
    assert_eq!(results, json!(["2", 1]));
    assert_eq!(one.calls("Send")[0].subject(), "${{1}}");
    muster
        .write("n.json", r#"{"type": "integer"}"#)
        .run("run --agent one --agent two --text x --expect n.json")
        .exits(1)
        .stderr_has("two: the answer fails");
    muster
        .run(r#"run --agent one --text x --expect {"const":1}"#)
        .exits(0);
    muster
        .run("run --agent tow --text x")
        .exits(2)
        .stderr_has("did you mean `two`?");
}

#[test]
fn a_hedges_loser_is_canceled_and_a_disabled_agent_falls_to_its_substitute() {
    let muster = Muster::new();
    let stuck = add_mock_agent(&muster, "stuck", None);
    add_mock_agent(&muster, "spare", Some(json!(1)));
    let task = muster
        .run_step("agent: [stuck, spare], expect: any, hedge: 100ms, idempotent: true")
        .exits(0)
        .json();
    assert_eq!(
        column(&task["children"], "outcome"),
        json!(["canceled", "accepted"])
    );
    assert_eq!(task["children"][0]["cancel"], "confirmed");
    muster.run("agents disable stuck").exits(0);
    let task = muster
        .run_step("agent: [stuck, spare], expect: any")
        .exits(0)
        .json();
    assert_eq!(task["result"]["s"], 1);
    assert_eq!(stuck.calls("Send").len(), 1);
}

#[test]
fn a_skill_alone_calls_everyone_who_offers_it_and_a_conflict_is_shown() {
    let muster = Muster::new();
    add_mock_agent(&muster, "b", Some(json!({"n": 2})));
    muster.add_plan(
        "p",
        "steps: { s: { skill: work, combine: merge, expect: any } }",
    );
    muster.run("run p").exits(0);
    // An agent that is registered after the plan is called too.
    add_mock_agent(&muster, "a", Some(json!({"n": 1})));
    muster
        .run("run p")
        .exits(1)
        .stderr_has("conflict: s over `n`: 1 from a; 2 from b");
}
