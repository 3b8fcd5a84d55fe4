//! More work than the server's memory, its file descriptors or `--max-tasks` allow at once.

use crate::support::harness::*;
use crate::support::mock::*;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// More tasks than may stay in memory while they wait for a person, so that some are parked.
const WAITING_TASKS: usize = 270;

/// The ids of the parked tasks (owner 0), with those that are to wake soonest first.
fn parked_tasks(muster: &Muster) -> Vec<Value> {
    muster
        .sql("SELECT id FROM chains WHERE owner = 0 ORDER BY wake, key")
        .lines()
        .map(Value::from)
        .collect()
}

/// How many tasks are in an A2A state, such as `WORKING`.
fn count_in_state(server: &Server, state: &str) -> Value {
    let filter = json!({"status": format!("TASK_STATE_{state}"), "pageSize": 1});
    server.call("ListTasks", filter)["totalSize"].take()
}

#[test]
fn a_parked_task_takes_a_reply_and_a_cancel_meets_its_deadline_and_hears_of_its_child() {
    let has_completed = Arc::new(AtomicBool::new(false));
    let seen_by_agent = Arc::clone(&has_completed);
    // Every task asks a question. The remote task `restless` later completes without an answer.
    let agent = Mock::polled(move |call| match (&*call.method, call.subject()) {
        ("CancelTask", id) => reply(call, task(id, "CANCELED")),
        (_, "yes") => reply(call, completed_task("t", json!("replied"))),
        ("GetTask", "restless") if seen_by_agent.load(SeqCst) => {
            reply(call, completed_task("restless", json!("by itself")))
        }
        (_, "restless") => reply(call, task("restless", "INPUT_REQUIRED")),
        _ => reply(call, task("t", "INPUT_REQUIRED")),
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    let add_plan = |deadline, text| {
        muster.add_plan(
            "p",
            &format!(
                "deadline: {deadline}\nsteps: {{ s: {{ agent: a, expect: any, send: {text} }} }}"
            ),
        );
    };
    add_plan("24h", "ask");
    let server = muster.serve("");
    let ask = |id: &str| server.call("SendMessage", message(id, json!({})))["task"]["id"].take();
    for number in 0..WAITING_TASKS {
        ask(&number.to_string());
    }
    add_plan("1h", "restless");
    let restless = ask("restless");
    add_plan("5s", "ask");
    let short_deadline = ask("hasty");
    wait_until(|| parked_tasks(&muster).contains(&restless));
    drop(server);

    let server = muster.serve("");
    let ids = parked_tasks(&muster);
    let [.., replied, canceled] = &ids[..] else {
        panic!("{ids:?}")
    };
    let answer = json!({"message": {
        "messageId": "r",
        "taskId": replied,
        "role": "ROLE_USER",
        "parts": [{"text": "yes"}],
    }});
    assert_eq!(
        server.call("SendMessage", answer)["task"]["artifacts"][0]["parts"][0]["data"],
        json!({"s": "replied"})
    );
    assert_eq!(
        server.call("CancelTask", json!({"id": canceled}))["status"]["state"],
        "TASK_STATE_CANCELED"
    );
    has_completed.store(true, SeqCst);
    wait_until(|| muster.show_task(&restless)["result"] == json!({"s": "by itself"}));
    wait_until(|| muster.show_task(&short_deadline)["report"]["reason"] == "deadline");
    // One cancel is the caller's, and the other follows from the deadline.
    wait_until(|| agent.calls("CancelTask").len() == 2);
    assert_eq!(count_in_state(&server, "INPUT_REQUIRED"), WAITING_TASKS - 2);
    muster.run("ledger verify").exits(0);
}

#[test]
fn many_more_children_than_files_all_finish() {
    let (muster, samples) = Muster::with_samples();
    let names: Vec<_> = (0..12).map(|number| format!("a{number}")).collect();
    for name in &names {
        muster.add_agent(name, &format!("{samples}/chaos"));
    }
    let step = "for_each: '${{ input }}', combine: collect, expect: any, send: { ms: 500 }";
    muster.add_plan(
        "p",
        &format!(
            "steps: {{ s: {{ agent: [{}], {step} }} }}",
            names.join(", ")
        ),
    );
    muster.write("in.json", json!(vec![0; 40]).to_string());
    // 12 agents and 40 items make 480 children, in a process that may open 100 files.
    let shell_args = [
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
    let task = muster
        .start_program("sh", &shell_args)
        .finish()
        .exits(0)
        .json();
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
            rpc_request("SendMessage", without_waiting(message(id, json!({})))),
        )
    };
    let (_, first_body) = send("1");
    send("2");
    let (status, refusal) = send("3");
    assert_eq!(status, 503, "{refusal}");
    assert!(refusal.contains("--max-tasks"), "{refusal}");
    // A repeated message makes no task, and so is not refused.
    assert_eq!(send("1").0, 200);
    assert_eq!(count_in_state(&server, "WORKING"), 2);

    let first: Value = first_body.parse().unwrap();
    server.call("CancelTask", json!({"id": first["result"]["task"]["id"]}));
    wait_until(|| send("3").0 == 200);
}
