//! Copying a ledger, and going on from the copy.

use crate::support::harness::*;
use crate::support::mock::Mock;
use crate::support::mock::gated;
use serde_json::{Value, json};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Restores the backup `file`, which is in the folder of `muster`, into a new `Muster`.
pub(crate) fn restore_backup(muster: &Muster, file: &str) -> Muster {
    let copy = Muster::new();
    let backup = muster.folder.path().join(file);
    copy.start_args(&["ledger", "restore", backup.to_str().unwrap()])
        .finish()
        .exits(0);
    copy
}

#[test]
fn a_backup_under_load_verifies_and_holds_every_task_that_had_been_answered() {
    let muster = Muster::new();
    muster.add_agent("a", &Mock::answering().url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, for_each: [1, 2, 3], expect: any } }",
    );
    let server = muster.serve("");
    let is_done = AtomicBool::new(false);
    let send = || {
        let params = message(&uuid::Uuid::new_v4().to_string(), json!({}));
        server.call("SendMessage", params)["task"]["id"].take()
    };
    let answered_before_backup = std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                // The bound ends the thread even if the test fails before it sets `is_done`.
                for _ in 0..2000 {
                    if is_done.load(Relaxed) {
                        break;
                    }
                    send();
                }
            });
        }
        let answered_before_backup = [(); 10].map(|()| send());
        muster.run("ledger backup copy.db").exits(0);
        is_done.store(true, Relaxed);
        answered_before_backup
    });
    muster
        .run("ledger backup copy.db")
        .exits(2)
        .stderr_has("there already");
    muster
        .run("ledger restore copy.db")
        .exits(1)
        .stderr_has("has a ledger already");
    muster
        .run("ledger restore p.yaml --data other")
        .exits(2)
        .stderr_has("not a backup");
    muster
        .run("keys create ann --data plain --database=")
        .exits(0);
    muster
        .run("ledger restore plain/ledger.db --data other")
        .exits(2)
        .stderr_has("plain copy");

    let copy = restore_backup(&muster, "copy.db");
    copy.run("ledger verify").exits(0);
    for id in &answered_before_backup {
        assert_eq!(copy.show_task(id), muster.show_task(id));
    }
}

#[test]
fn work_that_the_original_may_have_sent_since_comes_back_in_doubt_and_is_not_sent() {
    let muster = Muster::new();
    let (first, may_finish) = gated();
    let pay = Mock::answering();
    let look = Mock::answering();
    muster.add_agent("first", &first.url);
    muster.add_agent("pay", &pay.url);
    muster.add_agent("look", &look.url);
    let plan = "steps:
  first: { agent: first, expect: any }
  pay: { needs: first, agent: pay, expect: any }
  look: { needs: first, agent: look, expect: any, idempotent: true }";
    muster.add_plan("p", plan);
    let server = muster.serve("");
    server.call("SendMessage", without_waiting(message("m", json!({}))));
    let id = muster.wait_for_newest_task(has_remote_tasks(1))["id"].take();
    muster
        .run("ledger backup copy.db")
        .exits(0)
        .stdout_has("1 of them unsettled");
    may_finish.store(true, Relaxed);
    muster.wait_for_newest_task(|task| task["state"] == "completed");

    // The operator learns from the agent that it was paid, or else that it was not.
    for (resolution, payments) in [("--happened 1", 1), ("--did-not-happen", 2)] {
        let copy = restore_backup(&muster, "copy.db");
        let _server = copy.serve("");
        let task = copy.wait_for_newest_task(|task| {
            task["state"] == "input_required" && task["report"]["counts"]["accepted"] == 2
        });
        let doubt = &task["report"]["unresolved"][0];
        assert_eq!(doubt["step"], "pay", "{task}");
        assert!(
            task["status"].as_str().unwrap().contains("restored"),
            "{task}"
        );
        assert_eq!(first.calls("Send").len(), 1);
        assert_eq!(pay.calls("Send").len(), 1);
        copy.run(&format!(
            "tasks resolve {} {resolution}",
            id.as_str().unwrap()
        ))
        .exits(0);
        assert_eq!(pay.calls("Send").len(), payments);
        copy.run("ledger verify").exits(0);
    }
    // The idempotent step was sent by the original, and by each of the two copies.
    assert_eq!(look.calls("Send").len(), 3);
}

#[test]
fn a_redrive_in_a_copy_does_not_repeat_what_a_redrive_of_the_original_may_have_sent() {
    let muster = Muster::new();
    let pay = Mock::answering();
    muster.add_agent("pay", &pay.url);
    let redrive = |muster: &Muster, id: &Value| {
        muster.write(
            "fixed.yaml",
            "name: step\nsteps: { s: { agent: pay, expect: any } }",
        );
        muster.run(&format!(
            "tasks redrive {} --plan fixed.yaml",
            id.as_str().unwrap()
        ))
    };
    let run_failing_task = |muster: &Muster| {
        muster
            .run_step("value: '${{ input.none }}'")
            .exits(1)
            .json()["id"]
            .take()
    };
    let id = run_failing_task(&muster);
    muster.run("ledger backup copy.db").exits(0);
    redrive(&muster, &id).exits(0);

    let copy = restore_backup(&muster, "copy.db");
    copy.run("ledger show registry")
        .exits(0)
        .stdout_has("restored the ledger");
    redrive(&copy, &id)
        .exits(3)
        .stderr_has("restored from a backup");
    assert_eq!(pay.calls("Send").len(), 1);
    // A task that began after the restore is not in the original, so it is redriven as usual.
    redrive(&copy, &run_failing_task(&copy)).exits(0);
}
