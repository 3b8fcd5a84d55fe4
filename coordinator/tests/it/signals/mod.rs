//! Signals: sending them, who may, and what the store keeps of them.

mod access;
mod from_files;
mod kills;
mod sending;
mod storage;

use crate::support::harness::*;
use serde_json::{Value, json};

/// Stores the plan `order`. It waits for a payment with the input's `order` as its key, and gives
/// that as its result. `step_keys` is YAML to add to the step.
fn add_order_plan(muster: &Muster, step_keys: &str) {
    let plan = format!(
        "steps:
  paid:
    signal: {{ name: payment, key: '${{{{ input.order }}}}' }}
    expect: {{ type: object, required: [amount], properties: {{ amount: {{ type: number }} }} }}
    {step_keys}
output: ${{{{ steps.paid.result }}}}"
    );
    muster.add_plan("order", &plan);
}

/// Starts an anonymous caller's task for this order, and returns once it waits for its payment.
fn start_order(muster: &Muster, server: &Server, order: &str) -> Value {
    let id = server.start_task(json!({"order": order}));
    muster.wait_for_task(&id, is_waiting);
    id
}

fn is_waiting(task: &Value) -> bool {
    task["dormant"] == true
}

/// Posts a payment, and returns the status and the reply. `query` follows the `?`.
fn post_payment(server: &Server, token: &str, query: &str, body: &Value) -> (u16, Value) {
    let url = format!("{}/api/v1/signals/order/payment?{query}", server.url);
    let bearer = format!("Bearer {token}");
    let (status, reply) = post(&url, &[("authorization", &bearer)], body.to_string());
    (status, reply.parse().unwrap())
}

/// Runs `signals send` for a payment of this amount.
fn pay(muster: &Muster, amount: i64, flags: &str) -> Output {
    muster.write("payment.json", json!({"amount": amount}).to_string());
    muster.run(&format!(
        "signals send order payment --input payment.json {flags}"
    ))
}

/// The state of each signal, newest first.
fn signal_states(muster: &Muster) -> Value {
    column(&muster.run("signals list --json").exits(0).json(), "state")
}

/// Waits for the task to end, and returns the amount that it was paid.
fn amount_paid(muster: &Muster, id: &Value) -> Value {
    muster.wait_for_task(id, has_ended)["result"]["amount"].take()
}
