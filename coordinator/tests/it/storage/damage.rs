//! An open task whose records have been damaged.

use crate::agents::drift::gated;
use crate::support::harness::*;
use crate::support::mock::Mock;
use serde_json::{Value, json};
use std::sync::atomic::Ordering::Relaxed;

const DAMAGE: &str = "UPDATE records SET at = at + 1 WHERE chain = 1";
const MEND: &str = "UPDATE records SET at = at - 1 WHERE chain = 1";

/// A task of this step, whose server has been killed.
fn damaged(agent: &Mock, keys: &str) -> (Muster, Value) {
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster.add_plan(
        "p",
        &format!("steps: {{ s: {{ agent: a, expect: any, {keys} }} }}"),
    );
    let server = muster.serve("");
    let id =
        server.call("SendMessage", without_waiting(message("m", json!({}))))["task"]["id"].take();
    muster.task_once(|task| task["parked"] == true || acknowledged(1)(task));
    drop(server);
    muster.sql(DAMAGE);
    (muster, id)
}

fn set_aside(muster: &Muster) -> Value {
    column(
        &muster
            .run("tasks list --needs damaged --json")
            .exits(0)
            .json(),
        "id",
    )
}

#[test]
fn it_is_set_aside_and_reported_and_goes_on_once_it_is_mended() {
    let (agent, is_open) = gated();
    let (muster, id) = damaged(&agent, "");
    let server = muster.serve("");
    until(|| set_aside(&muster) == json!([id]));
    assert_eq!(
        muster.sql("SELECT count(*) FROM chains WHERE owner >= 0"),
        "0",
        "no poll finds it"
    );
    assert_eq!(
        server.read(&muster.token(), "/overview")["needs"]["damaged"]["total"],
        1
    );
    muster
        .run(&format!("tasks cancel {}", id.as_str().unwrap()))
        .exits(1)
        .stderr_has("`muster ledger erase");
    drop(server);

    muster.sql(MEND);
    is_open.store(true, Relaxed);
    let _server = muster.serve("");
    muster.task_once(|task| task["state"] == "completed");
    assert_eq!(set_aside(&muster), json!([]));
}

#[test]
fn it_can_be_erased_with_the_approval_that_it_waited_for() {
    let (muster, id) = damaged(&Mock::answering(), "approval: { role: boss }");
    muster
        .run(&format!("ledger erase {} --yes", id.as_str().unwrap()))
        .exits(0)
        .stderr_has("none of its children");
    assert_eq!(muster.run("tasks list --json").exits(0).json(), json!([]));
    assert_eq!(muster.sql("SELECT count(*) FROM marks"), "0");
    assert!(!muster.stored().contains("ROLE_USER"));
}
