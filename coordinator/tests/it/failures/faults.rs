//! Children that go wrong, and a ledger that is altered.

use crate::support::harness::*;
use crate::support::mock::{Mock, completed_task, error_code, hang, refuse, reply, task};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// What the `chaos` sample agent returns when it behaves.
const EXPECT_OK: &str =
    "expect: { type: object, required: [ok], properties: { ok: { const: true } } }";

#[test]
fn a_child_that_times_out_is_canceled() {
    let (muster, _) = Muster::with_samples();
    let task = muster
        .run_step(&format!(
            "agent: chaos, {EXPECT_OK}, timeout: 300ms, send: {{ mode: slow, ms: 600000 }}"
        ))
        .exits(1)
        .json();
    let child = &task["children"][0];
    assert_eq!(child["outcome"], "timed_out");
    assert_eq!(child["cancel"], "confirmed");
    assert_eq!(task["report"]["settled"], true);
}

#[test]
fn a_tasks_deadline_stops_every_child() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan(
        "p",
        "deadline: 2s\nsteps: { s: { agent: chaos, expect: any, for_each: [1, 2], \
         send: { mode: slow, ms: 600000 } } }",
    );
    let report = muster.run("run p --json --settle 2m").exits(1).json()["report"].take();
    assert_eq!(report["reason"], "deadline");
    assert_eq!(report["counts"], json!({"timed_out": 2}));
    assert_eq!(
        column(&report["exceptions"], "cancel"),
        json!(["confirmed", "confirmed"])
    );
}

#[test]
fn a_malformed_result_is_kept_out_of_the_result_and_in_the_ledger() {
    let (muster, _) = Muster::with_samples();
    let task = muster
        .run_step(&format!(
            "agent: chaos, {EXPECT_OK}, for_each: [ok, invalid], require: any"
        ))
        .exits(4)
        .json();
    assert_eq!(task["result"], json!({"s": [{"ok": true, "value": null}]}));
    assert_contains(&task["children"][1]["detail"], "at /ok");
    let ended = muster.events(&task["id"], "attempt_ended");
    let invalid = ended
        .iter()
        .find(|entry| entry["event"]["outcome"] == "invalid")
        .unwrap();
    assert_eq!(
        invalid["payload"]["answer"]["artifacts"][0]["parts"][0]["data"]["ok"],
        "not a boolean"
    );
}

#[test]
fn a_completion_that_comes_twice_counts_once() {
    let (muster, _) = Muster::with_samples();
    let task = muster
        .run_step(&format!("agent: chaos, {EXPECT_OK}, for_each: [twice]"))
        .exits(0)
        .json();
    assert_eq!(task["result"]["s"].as_array().unwrap().len(), 1);
    assert_eq!(task["children"][0]["duplicates"], 1);
    assert_eq!(
        muster.events(&task["id"], "answer_ignored")[0]["event"]["why"],
        "duplicate"
    );
}

#[test]
fn the_ledger_says_who_confirmed_refused_or_never_answered_a_cancel() {
    let (muster, _) = Muster::with_samples();
    let silent = Mock::polled(|call| {
        if call.method == "CancelTask" {
            hang()
        } else {
            reply(call, task("t", "WORKING"))
        }
    });
    muster.add_agent("silent", &silent.url);
    let chaos = "agent: chaos, expect: any, for_each: [slow, refuse_cancel, ignore_cancel], \
                 send: { mode: '${{ item }}', ms: 600000 }";
    muster.add_plan(
        "p",
        &format!("steps: {{ s: {{ {chaos} }}, t: {{ agent: silent, expect: any }} }}"),
    );
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    muster.wait_for_newest_task(has_remote_tasks(4));

    let canceled = server.call("CancelTask", json!({"id": id}));
    assert_eq!(canceled["status"]["state"], "TASK_STATE_CANCELED");
    assert_eq!(canceled["metadata"][REPORT_URI]["settled"], false);
    // This takes the whole 30 s for which Muster watches a cancel.
    let report = eventually(|| {
        let report = server.call("GetTask", json!({"id": id}))["metadata"][REPORT_URI].take();
        (report["settled"] == true).then_some(report)
    });
    assert_eq!(
        column(&report["exceptions"], "cancel"),
        json!(["confirmed", "refused", "unconfirmed", "unconfirmed"])
    );
    assert_eq!(
        column(&report["unresolved"], "agent"),
        json!(["chaos", "chaos", "silent"])
    );
    muster
        .run(&format!("ledger show {}", id.as_str().unwrap()))
        .stdout_has("s[0] (chaos) stopped, cancel confirmed")
        .stdout_has("s[1] (chaos) refused the cancel")
        .stdout_has(
            "t (silent) is unresolved, cancel unconfirmed: the agent never answered the cancel",
        );
}

#[test]
fn an_answer_after_a_refused_cancel_is_late() {
    // The agent refuses the cancel, and then completes.
    let has_refused = AtomicBool::new(false);
    let agent = Mock::polled(move |call| {
        if call.method == "CancelTask" {
            has_refused.store(true, SeqCst);
            refuse(error_code::TASK_NOT_CANCELABLE, "too late")
        } else if has_refused.load(SeqCst) {
            reply(call, completed_task("t", json!(1)))
        } else {
            reply(call, task("t", "WORKING"))
        }
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    let task = muster
        .run_step("agent: a, expect: any, deadline: 200ms")
        .exits(1)
        .json();
    let child = &task["children"][0];
    assert_eq!(child["outcome"], "timed_out");
    assert_eq!(child["cancel"], "refused");
    assert_eq!(child["late"], 1);
    assert_eq!(task["result"], Value::Null);
}

/// The ledger's hash, written afresh from the docs: SHA-256 of each field after its length.
fn hash_fields(fields: &[&[u8]]) -> Vec<u8> {
    let mut hasher = Sha256::new();
    for field in fields {
        hasher.update((field.len() as u64).to_be_bytes());
        hasher.update(field);
    }
    hasher.finalize().to_vec()
}

#[test]
fn an_export_can_be_checked_by_the_documented_formula() {
    let muster = Muster::new();
    // The value has characters that Muster escapes when it prints to a terminal.
    let task = muster.run_step(r#"value: "é\u009b\u202e""#).exits(0).json();
    let id: uuid::Uuid = task_id(&task).parse().unwrap();
    let export = muster.run(&format!("ledger export {id}")).exits(0);
    let mut head = vec![0; 32];
    for line in export.stdout.lines() {
        // The hashes are of the exact bytes, so no field may be parsed and written again.
        let record: HashMap<&str, &RawValue> = serde_json::from_str(line).unwrap();
        let field = |key| record[key].get().trim_matches('"');
        let payload_digest = match record.get("payload") {
            Some(payload) => {
                let salt = hex::decode(field("salt")).unwrap();
                hash_fields(&[&salt, payload.get().as_bytes()])
            }
            None => Vec::new(),
        };
        let seq: u64 = field("seq").parse().unwrap();
        let at: jiff::Timestamp = field("at").parse().unwrap();
        head = hash_fields(&[
            &head,
            id.as_bytes(),
            &seq.to_be_bytes(),
            &at.as_millisecond().to_be_bytes(),
            field("body").as_bytes(),
            &payload_digest,
        ]);
        assert_eq!(field("hash"), format!("sha256:{}", hex::encode(&head)));
    }
    assert_ne!(head, [0; 32]);
}

#[test]
fn an_altered_row_is_named_by_verify_and_is_not_shown_as_true() {
    let muster = Muster::new();
    let intact = muster.run_step("value: 1").exits(0).json();
    let altered = muster.run_step("value: 1").exits(0).json();
    muster
        .run("ledger verify")
        .exits(0)
        .stdout_has("intact")
        .stdout_has("Not checked");
    let export = muster.run("ledger export").exits(0);
    let exported: Vec<Value> = export
        .stdout
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    assert_eq!(exported.len(), 2);
    assert_eq!(exported[1]["payload"]["3"], json!({"result": 1}));

    // Chain 2 is the second task's.
    muster.sql("UPDATE records SET body = body || ' ' WHERE chain = 2");
    muster.run("ledger verify").exits(1).stdout_has(&format!(
        "task {}, record 1: the record does not match its hash",
        task_id(&altered)
    ));
    muster
        .run(&format!("tasks show {}", task_id(&altered)))
        .exits(1)
        .stderr_has("damaged at record 1");
    muster
        .run(&format!("tasks show {}", task_id(&intact)))
        .exits(0);
}
