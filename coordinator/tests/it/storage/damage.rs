//! An open task whose records have been damaged.

use crate::support::harness::*;
use crate::support::mock::Mock;
use crate::support::mock::gated;
use serde_json::{Value, json};
use std::sync::atomic::Ordering::Relaxed;

/// Changes the times of the first task's records, so that their hashes no longer match.
const DAMAGE: &str = "UPDATE records SET at = at + 1 WHERE chain = 1";
const REPAIR: &str = "UPDATE records SET at = at - 1 WHERE chain = 1";

/// Starts a task of one step with these extra keys, kills its server while the task is open, and
/// damages its records. Returns the task's id too.
fn with_damaged_task(agent: &Mock, step_keys: &str) -> (Muster, Value) {
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster.add_plan(
        "p",
        &format!("steps: {{ s: {{ agent: a, expect: any, {step_keys} }} }}"),
    );
    let server = muster.serve("");
    let id =
        server.call("SendMessage", without_waiting(message("m", json!({}))))["task"]["id"].take();
    muster.wait_for_newest_task(|task| task["parked"] == true || has_remote_tasks(1)(task));
    drop(server);
    muster.sql(DAMAGE);
    (muster, id)
}

/// The ids of the tasks that are set aside as damaged.
fn set_aside_tasks(muster: &Muster) -> Value {
    let listed = muster.run("tasks list --needs damaged --json").exits(0);
    column(&listed.json(), "id")
}

#[test]
fn a_damaged_task_is_set_aside_and_reported_and_goes_on_once_it_is_repaired() {
    let (agent, may_finish) = gated();
    let (muster, id) = with_damaged_task(&agent, "");
    let server = muster.serve("");
    wait_until(|| set_aside_tasks(&muster) == json!([id]));
    // A task that is set aside has a negative owner, so no search for tasks to claim finds it.
    assert_eq!(
        muster.sql("SELECT count(*) FROM chains WHERE owner >= 0"),
        "0",
        "no poll finds it"
    );
    assert_eq!(
        server.read_api(&muster.operator_token(), "/overview")["needs"]["damaged"]["total"],
        1
    );
    muster
        .run(&format!("tasks cancel {}", id.as_str().unwrap()))
        .exits(1)
        .stderr_has("`muster ledger erase");
    drop(server);

    muster.sql(REPAIR);
    may_finish.store(true, Relaxed);
    let _server = muster.serve("");
    muster.wait_for_newest_task(|task| task["state"] == "completed");
    assert_eq!(set_aside_tasks(&muster), json!([]));
}

#[test]
fn a_damaged_task_can_be_erased_with_the_approval_that_it_waited_for() {
    let (muster, id) = with_damaged_task(&Mock::answering(), "approval: { role: boss }");
    muster
        .run(&format!("ledger erase {} --yes", id.as_str().unwrap()))
        .exits(0)
        .stderr_has("none of its children");
    assert_eq!(muster.run("tasks list --json").exits(0).json(), json!([]));
    assert_eq!(muster.sql("SELECT count(*) FROM marks"), "0");
    assert!(!muster.stored_text().contains("ROLE_USER"));
}
