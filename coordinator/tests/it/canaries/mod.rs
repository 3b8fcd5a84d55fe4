//! Canaries: which tasks reach one, and how it is started and ended.

mod agents;
mod apply;
mod plans;

use crate::support::harness::*;
use crate::support::mock::{Mock, completed_task, reply};
use serde_json::{Value, json};

/// A plan's body that calls the agent `a` twice, and gives both answers.
const TWO_CALLS: &str = "steps:
  first: { agent: a, send: x, expect: any }
  second: { agent: a, send: '${{ steps.first.result }}', expect: any }
output: ['${{ steps.first.result }}', '${{ steps.second.result }}']";

/// An agent whose card has this major version, and that answers with that number.
fn agent_of_version(major: u32) -> Mock {
    let card = json!({"version": format!("{major}.0.0")});
    Mock::with_card(card, move |call| {
        reply(call, completed_task("t", json!(major)))
    })
}

/// A plan's body that gives this number.
fn plan_giving(number: u32) -> String {
    format!("steps: {{ s: {{ value: {number} }} }}\noutput: ${{{{ steps.s.result }}}}")
}

/// Writes a new version of a stored plan, and adds it as a canary.
fn add_plan_canary(muster: &Muster, name: &str, body: &str, share: &str) -> Output {
    muster.write("next.yaml", format!("name: {name}\n{body}"));
    muster.run(&format!("plans add next.yaml --canary {share}"))
}

/// The result of `muster run` with these arguments.
#[track_caller]
fn result_of(muster: &Muster, arguments: &str) -> Value {
    let mut task = muster
        .run(&format!("run {arguments} --json"))
        .exits(0)
        .json();
    task["result"].take()
}

/// Runs a task of the server's only plan by A2A, and returns it once it has completed.
#[track_caller]
fn send(server: &Server, message_id: &str, context: Option<&str>) -> Value {
    let mut params = message(message_id, json!({}));
    if let Some(context) = context {
        params["message"]["contextId"] = context.into();
    }
    let mut response = server.call("SendMessage", params);
    let state = &response["task"]["status"]["state"];
    assert_eq!(state, "TASK_STATE_COMPLETED", "{response}");
    response["task"].take()
}

/// The result of an A2A task.
fn answer(task: &Value) -> Value {
    task["artifacts"][0]["parts"][0]["data"].clone()
}
