//! `compensate`, and `tasks redrive`.

use crate::support::harness::*;
use crate::support::mock::*;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// The text of each message that the agent was sent, in order.
fn sent_texts(agent: &Mock) -> Vec<String> {
    agent
        .calls("Send")
        .iter()
        .map(|call| call.subject().to_owned())
        .collect()
}

fn idempotency_key(call: &Call) -> &Value {
    &call.params["message"]["metadata"][REPORT_URI]["idempotencyKey"]
}

/// Redrives the task, and waits for the new one to settle.
fn redrive(muster: &Muster, task: &Value) -> Output {
    muster.run(&format!(
        "tasks redrive {} --json --settle 2m",
        task["id"].as_str().unwrap()
    ))
}

/// Stores `plan` as `p`, and registers an agent `a` that acts on the text that it is sent:
/// - `flaky` fails the first time;
/// - `lost` gets a 502, which leaves the work in doubt;
/// - any other text is answered with a list of that text.
fn with_scripted_agent(plan: &str) -> (Muster, Mock) {
    let has_failed = AtomicBool::new(false);
    let agent = Mock::polled(move |call| match call.subject() {
        "flaky" if !has_failed.swap(true, SeqCst) => reply(call, task("t", "FAILED")),
        "lost" => StatusCode::BAD_GATEWAY.into_response(),
        subject => reply(call, completed_task(subject, json!([subject]))),
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", plan);
    (muster, agent)
}

#[test]
fn work_that_completes_after_the_task_has_ended_is_undone_once_across_a_kill() {
    let is_done = Arc::new(AtomicBool::new(false));
    let seen_by_agent = Arc::clone(&is_done);
    let agent = Mock::polled(move |call| match &*call.method {
        "CancelTask" => refuse(-32002, "too late"),
        // The second send is the undo.
        _ if call.is_send() && call.nth > 0 => reply(call, completed_task("undo", json!(true))),
        _ if seen_by_agent.load(SeqCst) => reply(call, completed_task("t", json!({"booking": 7}))),
        _ => reply(call, task("t", "WORKING")),
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, send: book, expect: any, compensate: { expect: any } } }",
    );
    let server = muster.serve("");
    let id =
        server.call("SendMessage", without_waiting(message("m", json!({}))))["task"]["id"].take();
    muster.wait_for_newest_task(has_remote_tasks(1));
    server.call("CancelTask", json!({"id": id}));
    muster.wait_for_newest_task(|task| task["children"][0]["cancel"] == "refused");
    drop(server);
    is_done.store(true, SeqCst);

    let _server = muster.serve("");
    let report =
        muster.wait_for_newest_task(|task| task["report"]["settled"] == true)["report"].take();
    assert_eq!(
        column(&report["compensations"], "outcome"),
        json!(["accepted"])
    );
    assert_eq!(report["unresolved"], json!([]));
    let [work, undo] = &agent.calls("Send")[..] else {
        panic!("{:?}", sent_texts(&agent))
    };
    // An undo with no `send` describes the work that it is to take back.
    let expected = json!({
        "idempotency_key": idempotency_key(work),
        "remote_task_id": "t",
        "sent": "book",
        "result": null,
    });
    assert_eq!(undo.params["message"]["parts"][0]["data"], expected);
    assert_ne!(idempotency_key(work), idempotency_key(undo));
}

#[test]
fn a_redrive_keeps_what_stands_and_does_again_what_was_undone() {
    let (muster, agent) = with_scripted_agent(
        "steps:
  one: { agent: a, expect: any, send: kept }
  two: { agent: a, expect: any, send: undone, needs: one, compensate: { send: undo, expect: any } }
  three: { agent: a, expect: any, send: flaky, needs: two }",
    );
    let first = muster.run("run p --json --settle 2m").exits(1).json();
    let second = redrive(&muster, &first).exits(0).json();
    assert_eq!(
        second["result"],
        json!({"one": ["kept"], "two": ["undone"], "three": ["flaky"]})
    );
    assert_eq!(second["redriveOf"], first["id"]);
    assert_eq!(
        column(&second["children"], "reused"),
        json!([true, false, false])
    );
    let repeated = redrive(&muster, &first).exits(0).stderr_has("made before");
    assert_eq!(repeated.json()["id"], second["id"]);
    assert_eq!(
        sent_texts(&agent),
        ["kept", "undone", "flaky", "undo", "undone", "flaky"]
    );
    let sent = agent.calls("Send");
    // Work that was undone is new work, with a new key. Work that failed keeps its key.
    assert_ne!(idempotency_key(&sent[1]), idempotency_key(&sent[4]));
    assert_eq!(idempotency_key(&sent[2]), idempotency_key(&sent[5]));
    muster.run("ledger verify").exits(0);
}

#[test]
fn a_redrive_waits_for_an_operators_word_on_unknown_work() {
    let (muster, agent) =
        with_scripted_agent("steps: { s: { agent: a, expect: { type: array }, send: lost } }");
    let first = muster.run("run p --json --settle 2m").exits(1).json();
    redrive(&muster, &first)
        .exits(1)
        .stderr_has("muster tasks resolve");
    let resolve = |result| {
        muster.run(&format!(
            "tasks resolve {} --happened {result}",
            first["id"].as_str().unwrap()
        ))
    };
    resolve("7").exits(2).stderr_has("schema");
    // The resolution is recorded, but the task has failed all the same.
    resolve("[7]").exits(1);
    assert_eq!(
        redrive(&muster, &first).exits(0).json()["result"],
        json!({"s": [7]})
    );
    assert_eq!(sent_texts(&agent), ["lost"]);
}

#[test]
fn a_redrive_follows_items_that_have_shifted_and_names_work_that_it_leaves_behind() {
    let (muster, agent) = with_scripted_agent(
        "steps: { s: { agent: a, expect: any, for_each: [x, y, z, flaky], require: any } }",
    );
    let first = muster.run("run p --json").exits(4).json();
    muster.write(
        "new.yaml",
        "name: p\nsteps: { s: { agent: a, expect: any, for_each: [flaky, z, y, y] } }",
    );
    let redrive_with_plan = |plan| {
        muster.run(&format!(
            "tasks redrive {} --plan {plan}",
            first["id"].as_str().unwrap()
        ))
    };
    redrive_with_plan("new.yaml")
        .exits(0)
        .stderr_has("left behind: the earlier task's s[0] at a");
    let mut sent_by_redrive = sent_texts(&agent).split_off(4);
    sent_by_redrive.sort();
    assert_eq!(sent_by_redrive, ["flaky", "y"]);
    redrive_with_plan("new.yaml")
        .exits(0)
        .stderr_has("made before");
    redrive_with_plan("p")
        .exits(1)
        .stderr_has("with another plan");
}

#[test]
fn a_redrive_keeps_a_substitutes_result_and_an_answer_that_passes_now() {
    let plan = "steps:
  one: { agent: [a, b], expect: any, send: flaky }
  two: { agent: a, expect: { type: object }, send: listed, needs: one }";
    let (muster, agent) = with_scripted_agent("steps: { s: { value: 1 } }");
    muster.add_agent("b", &agent.url);
    muster.add_plan("p", plan);
    let first = muster.run("run p --json").exits(1).json();
    muster.add_plan("p", &plan.replace("object", "array"));
    assert_eq!(
        redrive(&muster, &first).exits(0).json()["result"],
        json!({"one": ["flaky"], "two": ["listed"]})
    );
    assert_eq!(sent_texts(&agent), ["flaky", "flaky", "listed"]);
}

#[test]
fn a_redrive_keeps_work_that_completed_late() {
    let (muster, _) = Muster::with_samples();
    let first = muster
        .run_step(
            "agent: chaos, expect: any, deadline: 1s, send: { mode: refuse_cancel, ms: 4000 }",
        )
        .exits(1)
        .json();
    assert_eq!(first["report"]["exceptions"][0]["completedLate"], true);
    assert_eq!(
        redrive(&muster, &first).exits(0).json()["children"][0]["reused"],
        true
    );
}

#[test]
fn one_remote_task_that_answers_several_attempts_is_undone_once() {
    let (muster, agent) = with_scripted_agent(
        "steps: { s: { agent: a, expect: { type: object }, send: book, retry: 2, \
         compensate: { send: undo, expect: any } } }",
    );
    muster.run("run p --settle 2m").exits(1);
    assert_eq!(sent_texts(&agent), ["book", "book", "book", "undo"]);
}

#[test]
fn in_a_redrive_the_result_of_a_message_that_all_items_share_stays_with_its_item() {
    let has_failed = AtomicBool::new(false);
    // Each answer is the number of its call, so a reused result shows which call it came from.
    let agent = Mock::polled(move |call| match call.subject() {
        "check ann" if !has_failed.swap(true, SeqCst) => reply(call, task("t", "FAILED")),
        _ => reply(call, completed_task("t", json!([call.nth]))),
    });
    let plan = |items: &str| {
        format!(
            "steps:
  each:
    for_each: {items}
    concurrency: 1
    require: any
    steps:
      check: {{ agent: a, expect: any, send: 'check ${{{{ item.name }}}}' }}
      open: {{ agent: a, expect: any, send: account, needs: check }}
    output: ${{{{ steps.open.result[0] }}}}"
        )
    };
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", &plan("[{name: ann}, {name: bob}]"));
    let mut task = muster.run("run p --json").exits(4).json();
    assert_eq!(task["result"]["each"], json!([2]));
    for (items, accounts) in [
        ("[{name: ann}, {name: bob}]", [4, 2]),
        ("[{name: bob}, {name: ann}]", [2, 4]),
        ("[{name: bob, seen: 1}, {name: ann, seen: 1}]", [2, 4]),
    ] {
        muster.add_plan("p", &plan(items));
        task = redrive(&muster, &task).exits(0).json();
        assert_eq!(task["result"]["each"], json!(accounts), "{items}");
    }
    assert_eq!(agent.calls("Send").len(), 5);
}

/// What came of [`book_twice`].
struct Booking {
    report: Value,
    /// The data that each undo sent.
    undos: Vec<Value>,
}

/// Runs a step `hotel` whose first attempt is invalid and whose second is accepted.
///
/// `undo_keys` go into its `compensate`, and end with a comma. `later_steps` follow it in the plan.
fn book_twice(undo_keys: &str, later_steps: &str) -> Booking {
    let agent = Mock::polled(|call| match call.subject() {
        "book" if call.nth == 0 => reply(call, completed_task("first", json!("garbled"))),
        "book" => reply(call, completed_task("second", json!({"reference": "B-7"}))),
        _ => reply(call, completed_task("undo", json!(true))),
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    let step = format!(
        "agent: a, send: book, expect: {{ type: object }}, retry: 1, \
         compensate: {{ {undo_keys} expect: any }}"
    );
    muster.add_plan(
        "p",
        &format!("steps: {{ hotel: {{ {step} }}, {later_steps} }}"),
    );
    let mut task = muster.run("run p --json --settle 2m").json();
    let undos = agent
        .calls("Send")
        .into_iter()
        .skip(2)
        .map(|call| call.params["message"]["parts"][0]["data"].clone());
    Booking {
        report: task["report"].take(),
        undos: undos.collect(),
    }
}

#[test]
fn an_undo_that_could_take_back_the_attempt_that_stands_is_withheld() {
    for (send, cause) in [
        ("", "idempotency key"),
        (
            "send: { cancel: '${{ child.idempotency_key }}', \
             task: '${{ child.remote_task_id }}' },",
            "idempotency key",
        ),
        ("send: { cancel: '${{ child.sent }}' },", "read the same"),
        (
            "send: { cancel: hotel, known: '${{ result }}' },",
            "read the same",
        ),
    ] {
        let Booking { report, undos } = book_twice(send, "");
        assert!(undos.is_empty(), "{send}: {undos:?}");
        assert_eq!(
            column(&report["unresolved"], "outcome"),
            json!(["canceled"]),
            "{send}"
        );
        let detail = report["unresolved"][0]["detail"].as_str().unwrap();
        assert!(
            detail.starts_with("the undo of attempt 1 was withheld"),
            "{detail}"
        );
        assert!(detail.contains(cause), "{detail}");
    }
}

#[test]
fn an_undo_goes_ahead_if_it_names_its_own_attempt_or_nothing_stands() {
    let by_remote_id = book_twice("send: { cancel: '${{ child.remote_task_id }}' },", "");
    assert_eq!(by_remote_id.undos, [json!({"cancel": "first"})]);
    assert_eq!(by_remote_id.report["unresolved"], json!([]));

    // A later step fails the task, so both attempts are undone.
    let failed = book_twice("", "then: { value: '${{ 1 / 0 }}', needs: hotel }");
    assert_eq!(failed.undos.len(), 2);
    assert_eq!(failed.report["unresolved"], json!([]));
}

#[test]
fn the_undo_of_a_substituted_child_is_withheld_only_if_it_could_reach_the_work_that_stands() {
    // The first answer is invalid. Its undo, a third send, goes only if the substitute is another
    // agent.
    for (substitute, sends) in [("a", 2), ("b", 3)] {
        let agent = Mock::polled(|call| {
            reply(call, completed_task(&call.nth.to_string(), json!(call.nth)))
        });
        let muster = Muster::new();
        muster.add_agent("a", &agent.url);
        muster.add_agent("b", &agent.url);
        let undo = "compensate: { send: cancel the order, expect: any }";
        let task = muster
            .run_step(&format!(
                "agent: [a, {substitute}], expect: {{ const: 1 }}, {undo}"
            ))
            .json();
        assert_eq!(task["result"]["s"], 1, "{task}");
        assert_eq!(agent.calls("Send").len(), sends, "{task}");
    }
}

#[test]
fn a_redrive_does_not_undo_by_its_key_the_work_that_the_first_task_has_used() {
    let plan_expecting = |expect| {
        format!(
            "steps: {{ s: {{ agent: a, send: book, expect: {expect}, \
             compensate: {{ expect: text }} }} }}"
        )
    };
    let (muster, agent) = with_scripted_agent(&plan_expecting("any"));
    let first = muster.run("run p --json --settle 2m").exits(0).json();
    muster.add_plan("p", &plan_expecting("{ type: object }"));
    let second = redrive(&muster, &first)
        .exits(1)
        .stdout_has("was withheld")
        .json();
    assert_eq!(sent_texts(&agent), ["book", "book"]);

    let resolve = |flag| {
        muster.run(&format!(
            "tasks resolve {} {flag} --json",
            second["id"].as_str().unwrap()
        ))
    };
    resolve("--did-not-happen")
        .exits(2)
        .stderr_has("could still take back");
    assert_eq!(
        resolve("--happened null").json()["report"]["unresolved"],
        json!([])
    );
    assert_eq!(agent.calls("Send").len(), 2);
}
