//! A server that is started on a plain copy of a data directory, whose original has gone further.

use crate::support::harness::*;
use crate::support::mock::*;
use axum::Json;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

/// It completes each task with the words that it was sent, and can be searched.
fn bank() -> Mock {
    let tasks = Mutex::new(Vec::<Value>::new());
    Mock::searchable(move |call| {
        let mut tasks = tasks.lock().unwrap();
        if call.is_send() {
            let (mut new, message) = (
                done(&format!("t{}", call.nth), json!(call.subject())),
                &call.params["message"],
            );
            (new["contextId"], new["history"]) = (message["contextId"].clone(), json!([message]));
            tasks.push(new.clone());
            return reply(call, new);
        } else if call.method == "GetTask" {
            return reply(
                call,
                tasks
                    .iter()
                    .find(|task| task["id"] == call.subject())
                    .unwrap()
                    .clone(),
            );
        }
        let found: Vec<_> = tasks
            .iter()
            .filter(|task| task["contextId"] == call.params["contextId"])
            .collect();
        Json(event(json!({"tasks": found}))).into_response()
    })
}

/// The tasks that may end, each with its result.
type Released = Arc<Mutex<Vec<(&'static str, &'static str)>>>;

/// Two quotes, each of which is then paid. It gives a copy that was made while both quotes were awaited.
fn original_and_copy(bank: &Mock) -> (Muster, Muster, Released) {
    let (muster, released) = (Muster::on(None), Released::default());
    let seen = Arc::clone(&released);
    let quotes = Mock::polled(move |call| {
        match seen
            .lock()
            .unwrap()
            .iter()
            .find(|(id, _)| *id == call.subject())
        {
            Some((id, result)) => reply(call, done(id, json!(result))),
            None => reply(call, task(call.subject(), "WORKING")),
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
    server.call("SendMessage", without_waiting(message("m", json!({}))));
    muster.task_once(acknowledged(2));
    drop(server);
    let copy = Muster::on(None);
    for file in ["ledger.db", "ledger.db-wal"].map(|name| format!(".muster/{name}")) {
        copy.write(
            &file,
            std::fs::read(muster.folder.path().join(&file)).unwrap_or_default(),
        );
    }
    (muster, copy, released)
}

/// Lets the quotes arrive one after the other, and gives the task once it is at rest.
fn run_with(
    muster: &Muster,
    released: &Released,
    [first, second]: [(&'static str, &'static str); 2],
) -> Value {
    *released.lock().unwrap() = vec![first];
    let _server = muster.serve("");
    muster.task_once(|task| task["report"]["counts"]["accepted"] == 2);
    released.lock().unwrap().push(second);
    muster.task_once(|task| task["state"] != "working")
}

#[test]
fn a_copy_adopts_what_its_original_has_sent_whatever_order_its_answers_come_in() {
    let bank = bank();
    let (original, copy, released) = original_and_copy(&bank);
    // For the original this is an ordinary restart, which puts nothing in doubt.
    assert_eq!(
        run_with(&original, &released, [("a", "ten"), ("b", "five")])["result"],
        json!(["ten", "five"])
    );
    assert_eq!(
        run_with(&copy, &released, [("b", "five"), ("a", "ten")])["result"],
        json!(["ten", "five"])
    );
    assert_eq!(bank.calls("Send").len(), 2);
}

#[test]
fn a_copy_whose_message_differs_neither_sends_it_nor_takes_the_originals_result() {
    let bank = bank();
    let (original, copy, released) = original_and_copy(&bank);
    run_with(&original, &released, [("a", "ten"), ("b", "five")]);
    let task = run_with(&copy, &released, [("a", "ten"), ("b", "six")]);
    assert_eq!(
        column(&task["report"]["unresolved"], "step"),
        json!(["pay_b"])
    );
    assert!(
        task["status"]
            .as_str()
            .unwrap()
            .contains("was sent another message"),
        "{task}"
    );
    assert_eq!(bank.calls("Send").len(), 2);
}

#[test]
fn a_restart_sends_its_work_to_an_agent_whose_lists_fail() {
    let bank = Mock::searchable(|call| match call.method.as_str() {
        "ListTasks" => axum::http::StatusCode::BAD_GATEWAY.into_response(),
        "GetTask" => refuse(-32001, "no such task"),
        _ => reply(call, done("t", json!(call.subject()))),
    });
    let (original, _, released) = original_and_copy(&bank);
    assert_eq!(
        run_with(&original, &released, [("a", "ten"), ("b", "five")])["result"],
        json!(["ten", "five"])
    );
}
