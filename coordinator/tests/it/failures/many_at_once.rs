//! `tasks redrive`, `cancel` and `resolve` on many tasks or children at once.

use crate::support::harness::*;
use crate::support::mock::*;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// The `status` of each entry in the command's report.
fn statuses(output: Output) -> Value {
    column(&output.json(), "status")
}

fn count_tasks(muster: &Muster, filters: &str) -> usize {
    let tasks = muster.run(&format!("tasks list --json --limit 5000 {filters}"));
    tasks.exits(0).json().as_array().unwrap().len()
}

/// Adds the agent `a`, at which every send ends in doubt.
fn add_doubtful_agent(muster: &Muster) -> Mock {
    let agent = Mock::polled(|call| match call.is_send() {
        true => StatusCode::BAD_GATEWAY.into_response(),
        false => refuse(error_code::TASK_NOT_FOUND, "no such task"),
    });
    muster.add_agent("a", &agent.url);
    agent
}

#[test]
fn a_command_with_no_id_and_no_filter_or_with_both_is_refused() {
    let muster = Muster::new();
    muster.run_step("value: 1").exits(0);
    for command in ["redrive", "cancel", "resolve --did-not-happen"] {
        muster
            .run(&format!("tasks {command} --yes"))
            .exits(2)
            .stderr_has("give a task's id, or choose tasks with a filter");
        muster
            .run(&format!("tasks {command} 12345678 --state failed"))
            .exits(2)
            .stderr_has("cannot be used with");
    }
}

#[test]
fn a_bulk_redrive_asks_goes_on_past_a_failure_and_is_safe_to_repeat() {
    let muster = Muster::new();
    add_doubtful_agent(&muster);
    let is_mended = Arc::new(AtomicBool::new(false));
    let mended = Arc::clone(&is_mended);
    let flaky = Mock::polled(move |call| match mended.load(SeqCst) {
        true => reply(call, completed_task("t", json!(1))),
        false => reply(call, task("t", "FAILED")),
    });
    muster.add_agent("flaky", &flaky.url);
    muster.add_plan("p", "steps: { s: { agent: flaky, expect: any } }");
    // Its unresolved work keeps this one from being redriven.
    muster.run_step("agent: a, expect: any").exits(1);
    muster.run("run p").exits(1);
    muster.run("run p").exits(1);

    let unasked = muster.run("tasks redrive --state failed --json").exits(2);
    let unasked = unasked.stderr_has("add `--yes` to redrive 2 tasks");
    assert_eq!(statuses(unasked), json!(["failed", "planned", "planned"]));
    muster
        .run_at_terminal("tasks redrive --plan p", "n\n")
        .exits(1)
        .stdout_has("would redrive");
    assert_eq!(count_tasks(&muster, ""), 3);

    let agreed = muster.run("tasks redrive --state failed --yes --json");
    assert_eq!(statuses(agreed.exits(1)), json!(["failed", "done", "done"]));
    assert_eq!(count_tasks(&muster, "--plan p --state failed"), 4);
    let repeated = muster.run("tasks redrive --plan p --yes --json").exits(0);
    assert_eq!(statuses(repeated), json!(vec!["passed_over"; 4]));
    assert_eq!(flaky.calls("Send").len(), 4);

    is_mended.store(true, SeqCst);
    muster
        .run_at_terminal("tasks redrive --plan p --again", "y\n")
        .exits(0)
        .stdout_has("2 redriven, 2 passed over, 0 failed.");
    assert_eq!(count_tasks(&muster, "--plan p --state completed"), 2);
    assert_eq!(count_tasks(&muster, "--plan p --outstanding"), 0);
}

#[test]
fn a_bulk_redrive_goes_through_every_page_and_waits_out_a_busy_server() {
    const TASKS: usize = 1010;
    let muster = Muster::new();
    muster.add_plan("p", "steps: { s: { value: '${{ input.missing }}' } }");
    let server = muster.serve("");
    for _ in 0..TASKS {
        server.start_task(json!({}));
    }
    wait_until(|| count_tasks(&muster, "--state failed") == TASKS);
    drop(server);

    muster.add_plan("p", "steps: { s: { sleep: 200ms } }");
    let _server = muster.serve("--max-tasks 12");
    let report = muster.run("tasks redrive --state failed --yes --json");
    assert_eq!(statuses(report.exits(0)), json!(vec!["done"; TASKS]));
    wait_until(|| count_tasks(&muster, "--outstanding") == 0);
}

#[test]
fn a_bulk_cancel_ends_only_the_tasks_that_match() {
    let muster = Muster::new();
    muster.add_plan("p", "steps: { s: { ask: Go? } }");
    for shop in ["berlin", "berlin", "paris"] {
        muster.run(&format!("run p --label shop={shop}")).exits(3);
    }
    let cancel = || muster.run("tasks cancel --label shop=berlin --yes --json");
    assert_eq!(statuses(cancel().exits(0)), json!(["done", "done"]));
    assert_eq!(statuses(cancel().exits(0)), json!([]));
    assert_eq!(count_tasks(&muster, "--state canceled"), 2);
    assert_eq!(count_tasks(&muster, "--needs question"), 1);
}

#[test]
fn a_bulk_resolution_that_is_repeated_passes_over_the_attempts_that_it_started() {
    let muster = Muster::new();
    let agent = add_doubtful_agent(&muster);
    let step = "agent: a, expect: any, on_unknown: escalate, for_each: [1, 2, 3]";
    let task = muster.run_step(step).exits(3).json();
    let id = task_id(&task);
    muster
        .run(&format!("tasks resolve {id} --all --happened 1"))
        .exits(2)
        .stderr_has("one child, and 3 match");
    let other_step = format!("tasks resolve {id} --step t --did-not-happen --json");
    assert_eq!(statuses(muster.run(&other_step).exits(0)), json!([]));

    let resolve = |flags: &str| {
        let command = format!("tasks resolve {flags} --did-not-happen --json");
        statuses(muster.run(&command).exits(0))
    };
    assert_eq!(resolve("--agent a --yes"), json!(vec!["done"; 3]));
    assert_eq!(resolve("--agent a --yes"), json!(vec!["passed_over"; 3]));
    assert_eq!(
        resolve(&format!("{id} --all")),
        json!(vec!["passed_over"; 3])
    );
    assert_eq!(agent.calls("Send").len(), 6);
    let again = format!("{id} --outcome unknown --again");
    assert_eq!(resolve(&again), json!(vec!["done"; 3]));
    assert_eq!(agent.calls("Send").len(), 9);
}

#[test]
fn a_script_that_resolves_and_then_redrives_is_safe_to_repeat() {
    let muster = Muster::new();
    let agent = add_doubtful_agent(&muster);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    for _ in 0..2 {
        muster.run("run p --label k=l").exits(1);
    }
    let resolve = |flags: &str| {
        let command = format!("tasks resolve {flags} --did-not-happen --json");
        muster.run(&command).exits(0).json()
    };
    let script = || {
        let report = resolve("--label k=l --yes");
        muster.run("tasks redrive --label k=l --yes").exits(0);
        column(&report, "status")
    };
    assert_eq!(script(), json!(["done", "done"]));
    assert_eq!(script(), json!(["passed_over", "passed_over"]));
    assert_eq!(agent.calls("Send").len(), 4);

    let redrives = muster.run("tasks list --needs unknown --json").json();
    let by_id = resolve(&format!("{} --all", task_id(&redrives[0])));
    assert_eq!(column(&by_id, "status"), json!(["done"]));
    let again = resolve("--label k=l --yes --again");
    assert_eq!(column(&again, "status"), json!(["done"]));
}

#[test]
fn all_the_children_of_a_settled_task_are_resolved_in_one_commit() {
    const CHILDREN: usize = 30;
    let muster = Muster::new();
    add_doubtful_agent(&muster);
    let items = json!(vec![0; CHILDREN]);
    let step = format!("agent: a, expect: any, for_each: {items}, require: any");
    let task = muster.run_step(&step).exits(1).json();
    let command = format!("tasks resolve {} --all --did-not-happen", task_id(&task));
    muster.run(&command).exits(0).stderr_has("30 resolved");

    assert_eq!(muster.events(&task["id"], "cleared").len(), CHILDREN);
    assert_eq!(muster.events(&task["id"], "task_settled").len(), 2);
    assert_eq!(count_tasks(&muster, "--needs unknown"), 0);
}
