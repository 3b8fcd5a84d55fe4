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
    // The agent numbers its tasks in the order in which they come, and completes those below this.
    let may_finish = Arc::new(AtomicUsize::new(0));
    let limit = Arc::clone(&may_finish);
    let agent = Mock::polled(move |call| {
        let number = if call.is_send() {
            call.nth
        } else {
            call.subject().parse().unwrap()
        };
        let id = number.to_string();
        if number < limit.load(SeqCst) {
            reply(call, completed_task(&id, json!(1)))
        } else {
            reply(call, task(&id, "WORKING"))
        }
    });
    let (muster, _) = Muster::with_samples();
    muster.add_agent("a", &format!("{} --max-concurrent 2", agent.url));
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, for_each: '${{ input }}' } }",
    );
    let mut server = muster.serve("");
    server.start_task(json!(vec!["huge"; 200]));
    muster.wait_for_newest_task(has_remote_tasks(2));
    let small = server.start_task(json!(["small"]));
    assert_eq!(muster.show_task(&small)["children"][0]["queued"], true);
    assert_eq!(agent.calls("Send").len(), 2);
    // An agent that is stuck holds up no other.
    muster
        .run_step("agent: chaos, expect: any, send: ok")
        .exits(0);

    // The work that is under way counts after a restart too, whichever task is resumed first.
    for _ in 0..5 {
        drop(server);
        server = muster.serve("");
        let id = server.start_task(json!(["late"]));
        let canceled = server.call("CancelTask", json!({"id": id}));
        assert_eq!(
            muster.show_task(&canceled["id"])["children"][0]["attempts"],
            0
        );
        assert_eq!(agent.calls("Send").len(), 2);
    }

    // The small task gets one of the first two permits that become free.
    may_finish.store(2, SeqCst);
    wait_until(|| agent.calls("Send").len() == 4);
    assert!(agent.sent_texts().iter().any(|text| text == "small"));

    may_finish.store(usize::MAX, SeqCst);
    wait_until(|| {
        let completed = muster.run("tasks list --state completed --json").json();
        column(&completed, "state") == json!(vec!["completed"; 3])
    });
    assert_eq!(agent.calls("Send").len(), 201);
}

#[test]
fn a_rate_holds_messages_back_and_a_child_that_is_only_queued_is_never_in_doubt() {
    let muster = Muster::new();
    let agent = Mock::polled(|call| reply(call, completed_task("t", json!(1))));
    muster.add_agent("a", &format!("{} --rate 1/h", agent.url));
    muster.run("agents show a").stdout_has("1/h");
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, for_each: [1, 2, 3] } }",
    );
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    let task = muster.wait_for_newest_task(|task| task["report"]["counts"]["accepted"] == 1);
    assert_eq!(
        column(&task["children"], "queued"),
        json!([false, true, true])
    );
    assert_eq!(agent.calls("Send").len(), 1);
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
    // Run tasks until the breaker has opened, and one passes the dead agent over.
    let skipped_dead_agent = |task: &Value| {
        let detail = task["children"][0]["detail"].as_str().unwrap();
        detail.contains("is down")
    };
    let task = eventually(|| {
        let task = muster.run("run p --json").exits(0).json();
        skipped_dead_agent(&task).then_some(task)
    });
    assert_eq!(
        column(&task["children"], "outcome"),
        json!(["failed", "accepted"])
    );
}
