//! Limits on an agent, the breaker, and fairness.

use crate::support::harness::*;
use crate::support::mock::*;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[test]
fn max_concurrent_holds_across_tasks_and_a_small_task_does_not_wait_for_a_huge_one() {
    // It finishes as many tasks as it is allowed to, in the order in which they came.
    let allowed = Arc::new(AtomicUsize::new(0));
    let limit = Arc::clone(&allowed);
    let agent = Mock::polled(move |call| {
        let number = if call.is_send() {
            call.nth
        } else {
            call.subject().parse().unwrap()
        };
        reply(
            call,
            if number < limit.load(SeqCst) {
                done(&number.to_string(), json!(1))
            } else {
                task(&number.to_string(), "WORKING")
            },
        )
    });
    let (muster, _) = Muster::with_samples();
    muster.add_agent("a", &format!("{} --max-concurrent 2", agent.url));
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, for_each: '${{ input }}' } }",
    );
    let mut server = muster.serve("");
    server.call(
        "SendMessage",
        without_waiting(message("huge", json!(vec!["huge"; 200]))),
    );
    muster.task_once(acknowledged(2));
    let small = server.call(
        "SendMessage",
        without_waiting(message("small", json!(["small"]))),
    )["task"]["id"]
        .take();
    assert_eq!(
        (
            muster.show(&small)["children"][0]["queued"].take(),
            agent.calls("Send").len()
        ),
        (json!(true), 2)
    );
    // An agent that is stuck holds up no other.
    muster
        .run_step("agent: chaos, expect: any, send: ok")
        .exits(0);

    // The work that is under way counts after a restart too, whichever task is resumed first.
    for round in 0..5 {
        drop(server);
        server = muster.serve("");
        let id = server.call(
            "SendMessage",
            without_waiting(message(&round.to_string(), json!(["late"]))),
        )["task"]["id"]
            .take();
        let canceled = server.call("CancelTask", json!({"id": id}));
        assert_eq!(
            (
                muster.show(&canceled["id"])["children"][0]["attempts"].take(),
                agent.calls("Send").len()
            ),
            (json!(0), 2)
        );
    }

    allowed.store(2, SeqCst);
    until(|| agent.calls("Send").len() == 4);
    assert!(
        agent
            .calls("Send")
            .iter()
            .any(|call| call.subject() == "small")
    );
    allowed.store(usize::MAX, SeqCst);
    until(|| {
        column(
            &muster.run("tasks list --state completed --json").json(),
            "state",
        ) == json!(vec!["completed"; 3])
    });
    assert_eq!(agent.calls("Send").len(), 201);
}

#[test]
fn a_rate_holds_messages_back_and_a_child_that_is_only_queued_is_never_in_doubt() {
    let (muster, agent) = (
        Muster::new(),
        Mock::polled(|call| reply(call, done("t", json!(1)))),
    );
    muster.add_agent("a", &format!("{} --rate 1/h", agent.url));
    muster.run("agents show a").stdout_has("1/h");
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, for_each: [1, 2, 3] } }",
    );
    let server = muster.serve("");
    let id =
        server.call("SendMessage", without_waiting(message("m", json!({}))))["task"]["id"].take();
    let task = muster.task_once(|task| task["report"]["counts"]["accepted"] == 1);
    assert_eq!(
        (
            column(&task["children"], "queued"),
            agent.calls("Send").len()
        ),
        (json!([false, true, true]), 1)
    );
    drop(server);

    muster.add_agent("a", &format!("{} --rate 100/s --replace", agent.url));
    muster
        .run(&format!("tasks watch {}", id.as_str().unwrap()))
        .exits(0);
    assert_eq!(agent.calls("Send").len(), 3);
}

#[test]
fn a_dead_agent_trips_its_breaker_and_its_substitute_takes_over() {
    let dead = Mock::polled(|_| StatusCode::BAD_GATEWAY.into_response());
    let (muster, _) = Muster::with_samples();
    muster.add_agent("dead", &dead.url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: [dead, chaos], expect: any, send: ok, idempotent: true } }",
    );
    let _server = muster.serve("");
    let is_spared = |task: &Value| {
        task["children"][0]["detail"]
            .as_str()
            .unwrap()
            .contains("is down")
    };
    let task = eventually(|| Some(muster.run("run p --json").exits(0).json()).filter(is_spared));
    assert_eq!(
        column(&task["children"], "outcome"),
        json!(["failed", "accepted"])
    );
}
