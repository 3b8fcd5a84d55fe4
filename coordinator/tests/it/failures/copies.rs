//! A server that is started on a plain copy of a data directory, whose original has gone further.

use crate::support::harness::*;
use crate::support::mock::*;
use axum::Json;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

/// A searchable agent that completes each task with the text that it was sent.
fn bank() -> Mock {
    let tasks = Mutex::new(Vec::<Value>::new());
    Mock::searchable(move |call| {
        let mut tasks = tasks.lock().unwrap();
        if call.is_send() {
            let message = &call.params["message"];
            let mut task = completed_task(&format!("t{}", call.nth), json!(call.subject()));
            task["contextId"] = message["contextId"].clone();
            task["history"] = json!([message]);
            tasks.push(task.clone());
            reply(call, task)
        } else if call.method == "GetTask" {
            let task = tasks.iter().find(|task| task["id"] == call.subject());
            reply(call, task.unwrap().clone())
        } else {
            let in_context: Vec<_> = tasks
                .iter()
                .filter(|task| task["contextId"] == call.params["contextId"])
                .collect();
            Json(rpc_result(json!({"tasks": in_context}))).into_response()
        }
    })
}

/// The id of a task at the `quotes` agent, and its result.
type Quote = (&'static str, &'static str);

/// The quotes that are ready. The agent's other tasks keep working.
type ReadyQuotes = Arc<Mutex<Vec<Quote>>>;

/// Starts a task that gets two quotes and pays each at `bank`, and kills the server while it waits
/// for both quotes. Returns that Muster, a plain copy of its ledger, and the quotes' control.
fn original_and_copy(bank: &Mock) -> (Muster, Muster, ReadyQuotes) {
    let muster = Muster::with_database(None);
    let ready = ReadyQuotes::default();
    let quotes = Mock::polled({
        let ready = Arc::clone(&ready);
        move |call| {
            let ready = ready.lock().unwrap();
            match ready.iter().find(|(id, _)| *id == call.subject()) {
                Some((id, result)) => reply(call, completed_task(id, json!(result))),
                None => reply(call, task(call.subject(), "WORKING")),
            }
        }
    });
    muster.add_agent("quotes", &quotes.url);
    muster.add_agent("bank", &bank.url);
    let plan = "steps:
  a: { agent: quotes, send: a, expect: any }
  b: { agent: quotes, send: b, expect: any }
  pay_a: { agent: bank, send: '${{ steps.a.result }}', expect: any, on_unknown: escalate }
  pay_b: { agent: bank, send: '${{ steps.b.result }}', expect: any, on_unknown: escalate }
output: ['${{ steps.pay_a.result }}', '${{ steps.pay_b.result }}']";
    muster.add_plan("p", plan);
    let server = muster.serve("");
    server.start_task(json!({}));
    muster.wait_for_newest_task(has_remote_tasks(2));
    drop(server);
    let copy = Muster::with_database(None);
    for file in [".muster/ledger.db", ".muster/ledger.db-wal"] {
        copy.write(file, std::fs::read(muster.path(file)).unwrap_or_default());
    }
    (muster, copy, ready)
}

/// Resumes the task, with the second quote arriving only after the first has been paid. Returns the
/// task once it has stopped working.
fn resume(muster: &Muster, ready: &ReadyQuotes, [first, second]: [Quote; 2]) -> Value {
    *ready.lock().unwrap() = vec![first];
    let _server = muster.serve("");
    muster.wait_for_newest_task(|task| task["report"]["counts"]["accepted"] == 2);
    ready.lock().unwrap().push(second);
    muster.wait_for_newest_task(|task| task["state"] != "working")
}

#[test]
fn a_copy_adopts_what_its_original_has_sent_whatever_order_its_answers_come_in() {
    let bank = bank();
    let (original, copy, ready) = original_and_copy(&bank);
    // For the original this is an ordinary restart, which puts nothing in doubt.
    let in_original = resume(&original, &ready, [("a", "ten"), ("b", "five")]);
    assert_eq!(in_original["result"], json!(["ten", "five"]));
    let in_copy = resume(&copy, &ready, [("b", "five"), ("a", "ten")]);
    assert_eq!(in_copy["result"], json!(["ten", "five"]));
    assert_eq!(bank.calls("Send").len(), 2);
}

#[test]
fn a_copy_whose_message_differs_neither_sends_it_nor_takes_the_originals_result() {
    let bank = bank();
    let (original, copy, ready) = original_and_copy(&bank);
    resume(&original, &ready, [("a", "ten"), ("b", "five")]);
    let task = resume(&copy, &ready, [("a", "ten"), ("b", "six")]);
    assert_eq!(
        column(&task["report"]["unresolved"], "step"),
        json!(["pay_b"])
    );
    assert_contains(&task["status"], "was sent another message");
    assert_eq!(bank.calls("Send").len(), 2);
}

#[test]
fn a_restart_sends_its_work_to_an_agent_whose_lists_fail() {
    let bank = Mock::searchable(|call| match call.method.as_str() {
        "ListTasks" => axum::http::StatusCode::BAD_GATEWAY.into_response(),
        "GetTask" => refuse(error_code::TASK_NOT_FOUND, "no such task"),
        _ => reply(call, completed_task("t", json!(call.subject()))),
    });
    let (original, _, ready) = original_and_copy(&bank);
    let task = resume(&original, &ready, [("a", "ten"), ("b", "five")]);
    assert_eq!(task["result"], json!(["ten", "five"]));
}
