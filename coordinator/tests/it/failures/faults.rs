//! Children that go wrong, and a ledger that is altered.

use crate::support::harness::*;
use crate::support::mock::{Mock, done, hang, refuse, reply, task};
use serde_json::{Value, json};

const EXPECT: &str =
    "expect: { type: object, required: [ok], properties: { ok: { const: true } } }";

#[test]
fn a_child_that_times_out_is_canceled() {
    let (muster, _) = Muster::with_samples();
    let task = muster
        .run_step(&format!(
            "agent: chaos, {EXPECT}, timeout: 300ms, send: {{ mode: slow, ms: 600000 }}"
        ))
        .exits(1)
        .json();
    let child = &task["children"][0];
    assert_eq!(
        (
            &child["outcome"],
            &child["cancel"],
            &task["report"]["settled"]
        ),
        (&json!("timed_out"), &json!("confirmed"), &json!(true))
    );
}

#[test]
fn a_tasks_deadline_stops_every_child() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan(
        "p",
        "deadline: 2s\nsteps: { s: { agent: chaos, expect: any, for_each: [1, 2], send: { mode: slow, ms: 600000 } } }",
    );
    let report = muster.run("run p --json --settle 2m").exits(1).json()["report"].take();
    assert_eq!(
        (&report["reason"], &report["counts"]),
        (&json!("deadline"), &json!({"timed_out": 2}))
    );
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
            "agent: chaos, {EXPECT}, for_each: [ok, invalid], require: any"
        ))
        .exits(4)
        .json();
    assert_eq!(task["result"], json!({"s": [{"ok": true, "value": null}]}));
    assert!(
        task["children"][1]["detail"]
            .as_str()
            .unwrap()
            .contains("at /ok")
    );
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
        .run_step(&format!("agent: chaos, {EXPECT}, for_each: [twice]"))
        .exits(0)
        .json();
    assert_eq!(
        (
            task["result"]["s"].as_array().unwrap().len(),
            &task["children"][0]["duplicates"]
        ),
        (1, &json!(1))
    );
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
    let chaos = "agent: chaos, expect: any, for_each: [slow, refuse_cancel, ignore_cancel], send: { mode: '${{ item }}', ms: 600000 }";
    muster.add_plan(
        "p",
        &format!("steps: {{ s: {{ {chaos} }}, t: {{ agent: silent, expect: any }} }}"),
    );
    let server = muster.serve("");
    let id =
        server.call("SendMessage", without_waiting(message("m", json!({}))))["task"]["id"].take();
    muster.task_once(acknowledged(4));

    let canceled = server.call("CancelTask", json!({"id": id}));
    assert_eq!(
        (
            &canceled["status"]["state"],
            &canceled["metadata"][REPORT]["settled"]
        ),
        (&json!("TASK_STATE_CANCELED"), &json!(false))
    );
    // This waits out the whole 30 s watch.
    let report = eventually(|| {
        Some(server.call("GetTask", json!({"id": id}))["metadata"][REPORT].take())
            .filter(|report| report["settled"] == true)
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
    let asked = std::sync::atomic::AtomicBool::new(false);
    let agent = Mock::polled(move |call| {
        match asked.fetch_or(
            call.method == "CancelTask",
            std::sync::atomic::Ordering::SeqCst,
        ) {
            _ if call.method == "CancelTask" => refuse(-32002, "too late"),
            true => reply(call, done("t", json!(1))),
            false => reply(call, task("t", "WORKING")),
        }
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    let task = muster
        .run_step("agent: a, expect: any, deadline: 200ms")
        .exits(1)
        .json();
    let child = &task["children"][0];
    assert_eq!(
        (
            &child["outcome"],
            &child["cancel"],
            &child["late"],
            &task["result"]
        ),
        (
            &json!("timed_out"),
            &json!("refused"),
            &json!(1),
            &Value::Null
        )
    );
}

#[test]
fn an_export_can_be_checked_by_the_documented_formula() {
    use sha2::Digest;
    fn hash(fields: &[&[u8]]) -> Vec<u8> {
        let framed = fields
            .iter()
            .flat_map(|field| [&(field.len() as u64).to_be_bytes(), *field].concat());
        sha2::Sha256::digest(framed.collect::<Vec<_>>()).to_vec()
    }
    let muster = Muster::new();
    let id: uuid::Uuid = muster.run_step(r#"value: "é\u009b\u202e""#).exits(0).json()["id"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let mut head = vec![0; 32];
    for line in muster
        .run(&format!("ledger export {id}"))
        .exits(0)
        .stdout
        .lines()
    {
        let raw: std::collections::HashMap<&str, &serde_json::value::RawValue> =
            serde_json::from_str(line).unwrap();
        let text = |key| raw[key].get().trim_matches('"');
        let salted =
            |payload: &str| hash(&[&hex::decode(text("salt")).unwrap(), payload.as_bytes()]);
        let digest = raw
            .get("payload")
            .map(|payload| salted(payload.get()))
            .unwrap_or_default();
        let seq = text("seq").parse::<u64>().unwrap().to_be_bytes();
        let at = text("at")
            .parse::<jiff::Timestamp>()
            .unwrap()
            .as_millisecond()
            .to_be_bytes();
        head = hash(&[
            &head,
            id.as_bytes(),
            &seq,
            &at,
            text("body").as_bytes(),
            &digest,
        ]);
        assert_eq!(text("hash"), format!("sha256:{}", hex::encode(&head)));
    }
    assert_ne!(head, [0; 32]);
}

#[test]
fn an_altered_row_is_named_by_verify_and_is_not_shown_as_true() {
    let muster = Muster::new();
    let ids: Vec<_> = (0..2)
        .map(|_| {
            muster.run_step("value: 1").exits(0).json()["id"]
                .as_str()
                .unwrap()
                .to_owned()
        })
        .collect();
    muster
        .run("ledger verify")
        .exits(0)
        .stdout_has("intact")
        .stdout_has("Not checked");
    let exported: Vec<Value> = muster
        .run("ledger export")
        .exits(0)
        .stdout
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    assert_eq!(
        (exported.len(), &exported[1]["payload"]["3"]),
        (2, &json!({"result": 1}))
    );

    muster.sql("UPDATE records SET body = body || ' ' WHERE chain = 2");
    muster.run("ledger verify").exits(1).stdout_has(&format!(
        "task {}, record 1: the record does not match its hash",
        ids[1]
    ));
    muster
        .run(&format!("tasks show {}", ids[1]))
        .exits(1)
        .stderr_has("damaged at record 1");
    muster.run(&format!("tasks show {}", ids[0])).exits(0);
}
