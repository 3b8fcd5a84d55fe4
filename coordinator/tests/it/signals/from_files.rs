//! Signals for a plan that is not stored, but is run from a file.

use super::{pay, signal_states};
use crate::support::harness::*;
use serde_json::json;

/// The task waits for `go` first, so a payment can come before its wait.
const PLAN: &str = "name: order
steps:
  ready: { signal: { name: go, key: k } }
  paid: { needs: ready, signal: { name: payment, key: k } }
output: ${{ steps.paid.result }}";

#[test]
fn a_signal_is_kept_for_a_task_that_has_not_begun() {
    let muster = Muster::new();
    muster.add_plan("unrelated", "steps: { s: { value: 1 } }");
    muster.write("order.yaml", PLAN);
    pay(&muster, 7, "--key k")
        .exits(0)
        .stdout_has("is pending")
        .stderr_has("no plan is stored as `order`");
    muster.run("signals send order go --key k").exits(0);
    let task = muster.run("run order.yaml --json").exits(0).json();
    assert_eq!(task["result"], json!({"amount": 7}));

    // The plan is known from that task now.
    assert_eq!(pay(&muster, 8, "--key k").exits(0).stderr, "");
    muster
        .run("signals send order paymnt --key k")
        .exits(2)
        .stderr_has("did you mean `payment`?");
    assert_eq!(signal_states(&muster), json!(["pending", "used", "used"]));
}

#[test]
fn a_signal_is_kept_for_a_later_wait_although_a_stored_plan_of_that_name_lacks_it() {
    let muster = Muster::new();
    muster.add_plan("order", "steps: { s: { value: 1 } }");
    let _server = muster.serve("");
    pay(&muster, 7, "--key k")
        .exits(2)
        .stderr_has("has no signal `payment`");

    muster.write("next.yaml", PLAN);
    let run = muster.start("run next.yaml --json");
    wait_until(|| muster.sql("SELECT count(*) FROM signal_waits") == "1");
    pay(&muster, 7, "--key k").exits(0).stdout_has("is pending");
    muster.run("signals send order go --key k").exits(0);
    assert_eq!(run.finish().exits(0).json()["result"], json!({"amount": 7}));
}
