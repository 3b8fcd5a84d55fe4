//! More work than there are files, seats or places for.

use crate::support::harness::*;
use crate::support::mock::*;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// More than stay in memory while they wait.
const ASKERS: usize = 270;

fn parked(muster: &Muster) -> Vec<Value> {
    muster
        .sql("SELECT id FROM chains WHERE owner = 0 ORDER BY wake, key")
        .lines()
        .map(Value::from)
        .collect()
}

fn total(server: &Server, state: &str) -> Value {
    server.call(
        "ListTasks",
        json!({"status": format!("TASK_STATE_{state}"), "pageSize": 1}),
    )["totalSize"]
        .take()
}

#[test]
fn a_parked_task_takes_a_reply_and_a_cancel_meets_its_deadline_and_hears_of_its_child() {
    let has_gone_on = Arc::new(AtomicBool::new(false));
    let seen = Arc::clone(&has_gone_on);
    let agent = Mock::polled(move |call| match (&*call.method, call.subject()) {
        ("CancelTask", id) => reply(call, task(id, "CANCELED")),
        (_, "yes") => reply(call, done("t", json!("replied"))),
        ("GetTask", "restless") if seen.load(SeqCst) => {
            reply(call, done("restless", json!("by itself")))
        }
        (_, subject) => reply(
            call,
            task(
                if subject == "restless" { subject } else { "t" },
                "INPUT_REQUIRED",
            ),
        ),
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    let add_plan = |deadline, words| {
        muster.add_plan(
            "p",
            &format!(
                "deadline: {deadline}\nsteps: {{ s: {{ agent: a, expect: any, send: {words} }} }}"
            ),
        );
    };
    add_plan("24h", "ask");
    let server = muster.serve("");
    let ask = |id: &str| server.call("SendMessage", message(id, json!({})))["task"]["id"].take();
    (0..ASKERS).for_each(|number| drop(ask(&number.to_string())));
    add_plan("1h", "restless");
    let restless = ask("restless");
    add_plan("5s", "ask");
    let hasty = ask("hasty");
    until(|| parked(&muster).contains(&restless));
    drop(server);

    let (server, ids) = (muster.serve(""), parked(&muster));
    let [.., replied, canceled] = &ids[..] else {
        panic!("{ids:?}")
    };
    let words = json!({"message": {"messageId": "r", "taskId": replied, "role": "ROLE_USER", "parts": [{"text": "yes"}]}});
    assert_eq!(
        server.call("SendMessage", words)["task"]["artifacts"][0]["parts"][0]["data"],
        json!({"s": "replied"})
    );
    assert_eq!(
        server.call("CancelTask", json!({"id": canceled}))["status"]["state"],
        "TASK_STATE_CANCELED"
    );
    has_gone_on.store(true, SeqCst);
    until(|| muster.show(&restless)["result"] == json!({"s": "by itself"}));
    until(|| muster.show(&hasty)["report"]["reason"] == "deadline");
    until(|| agent.calls("CancelTask").len() == 2);
    assert_eq!(total(&server, "INPUT_REQUIRED"), ASKERS - 2);
    muster.run("ledger verify").exits(0);
}

#[test]
fn many_more_children_than_files_all_finish() {
    let (muster, samples) = Muster::with_samples();
    let names: Vec<_> = (0..12).map(|number| format!("a{number}")).collect();
    names
        .iter()
        .for_each(|name| muster.add_agent(name, &format!("{samples}/chaos")));
    let step = "for_each: '${{ input }}', combine: collect, expect: any, send: { ms: 500 }";
    muster.add_plan(
        "p",
        &format!(
            "steps: {{ s: {{ agent: [{}], {step} }} }}",
            names.join(", ")
        ),
    );
    muster.write("in.json", json!(vec![0; 40]).to_string());
    let run = [
        "-c",
        "ulimit -n 100; exec \"$@\"",
        "sh",
        env!("CARGO_BIN_EXE_muster"),
        "run",
        "p",
        "--input",
        "in.json",
        "--json",
    ];
    let task = muster.start_program("sh", &run).finish().exits(0).json();
    assert_eq!(task["report"]["counts"], json!({"accepted": 480}));
}

#[test]
fn a_task_past_the_limit_is_refused_with_retry_after_and_is_taken_later() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan(
        "p",
        "steps: { s: { agent: chaos, expect: any, send: { ms: 600000 } } }",
    );
    let server = muster.serve("--max-tasks 2");
    let send = |id| {
        post(
            &format!("{}/a2a", server.url),
            &[],
            envelope("SendMessage", without_waiting(message(id, json!({})))),
        )
    };
    let [first, _, (status, refusal)] = ["1", "2", "3"].map(send);
    assert!(
        status == 503 && refusal.contains("--max-tasks"),
        "{refusal}"
    );
    assert_eq!((send("1").0, total(&server, "WORKING")), (200, json!(2)));

    server.call(
        "CancelTask",
        json!({"id": first.1.parse::<Value>().unwrap()["result"]["task"]["id"]}),
    );
    until(|| send("3").0 == 200);
}
