//! What a child is sent, and the ways in which real agents reply.

use crate::support::harness::*;
use crate::support::mock::*;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Runs a plan of one step that calls `agent`. Returns the step's child, with the step's result
/// added as `result`.
fn run_one_child(agent: &Mock) -> Value {
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    let mut task = muster.run_step("agent: a, expect: any").json();
    task["children"][0]["result"] = task["result"]["s"].clone();
    task["children"][0].take()
}

/// The first event of a stream, which says that the task `t` is working.
fn working_event() -> Value {
    rpc_result(json!({"task": task("t", "WORKING")}))
}

fn timestamp(text: &Value) -> jiff::Timestamp {
    text.as_str().unwrap().parse().unwrap()
}

#[test]
fn a_child_is_sent_its_ancestry_its_deadline_and_its_idempotency_key() {
    let card_changes = json!({"capabilities": {"extensions": [{"uri": REPORT_URI}]}, "defaultInputModes": ["text"]});
    let agent = Mock::with_card(card_changes.clone(), |call| match call.nth {
        0 => reply(call, task("t", "FAILED")),
        _ => reply(call, completed_task("u", json!(1))),
    });
    let muster = Muster::new();
    let mut pinned = card(&agent.url, &card_changes);
    pinned["supportedInterfaces"][0]["tenant"] = "acme".into();
    muster
        .write("card.json", pinned.to_string())
        .add_agent("a", "card.json");
    muster.add_plan(
        "p",
        "deadline: 1m\n\
         steps: { s: { agent: a, skill: work, expect: any, send: { n: 1 }, retry: 1 } }",
    );
    let server = muster.serve("");
    let traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    post(
        &format!("{}/a2a", server.url),
        &[("traceparent", traceparent)],
        rpc_request("SendMessage", message("m", json!({}))),
    );
    let task = muster.wait_for_newest_task(|_| true);

    let [first, second] = &agent.calls("")[..] else {
        panic!("two sends, and nothing else")
    };
    // The retry has the first attempt's idempotency key.
    let first_key = &first.params["message"]["metadata"][REPORT_URI]["idempotencyKey"];
    let expected = json!({
        "rootTaskId": task["id"],
        "parentTaskId": task["id"],
        "childId": task["children"][0]["id"],
        "attempt": 2,
        "depth": 1,
        "deadline": format!("{:.3}", timestamp(&task["deadline"])),
        "idempotencyKey": first_key.as_str().unwrap(),
    });
    assert_eq!(
        second.params["message"]["metadata"],
        json!({REPORT_URI: expected, "skillId": "work"})
    );
    assert_eq!(second.params["tenant"], "acme");
    assert_eq!(second.params["configuration"]["returnImmediately"], true);
    assert_eq!(
        second.subject(),
        r#"{"n":1}"#,
        "a text-only agent gets JSON as text"
    );
    assert_eq!(second.headers["a2a-version"], "1.0");
    assert_eq!(second.headers["a2a-extensions"], REPORT_URI);

    // The version and the trace id, which take 36 characters, are kept. The span id is new.
    let passed_on = second.headers["traceparent"].to_str().unwrap();
    assert_eq!(passed_on[..36], traceparent[..36]);
    assert_ne!(passed_on, traceparent);
    assert_eq!(passed_on.len(), traceparent.len(), "{passed_on}");
}

#[test]
fn a_cut_or_silent_stream_is_no_success_and_get_task_is_the_truth() {
    for is_cut in [true, false] {
        let agent = Mock::streaming(move |call| {
            let artifact = json!({"artifactId": "out", "parts": [{"data": "partial"}]});
            let partial = json!({"artifactUpdate": {"taskId": "t", "artifact": artifact}});
            // A cut stream ends after these events. A silent one stays open for ever.
            let ending = if is_cut {
                stream::empty().boxed()
            } else {
                stream::pending().boxed()
            };
            let events = stream::iter([working_event(), rpc_result(partial)]).chain(ending);
            if call.is_send() {
                sse(events)
            } else {
                reply(call, completed_task("t", json!("whole")))
            }
        });
        assert_eq!(run_one_child(&agent)["result"], "whole");
    }
}

#[test]
fn a_replica_that_does_not_know_the_task_cannot_spoil_its_open_stream() {
    let polled_twice = Arc::new(tokio::sync::Notify::new());
    let agent = Mock::streaming(move |call| {
        let polled_twice = Arc::clone(&polled_twice);
        if call.is_send() {
            let last_event = async move {
                polled_twice.notified().await;
                rpc_result(json!({"task": completed_task("t", json!("whole"))}))
            };
            return sse(stream::iter([working_event()]).chain(stream::once(last_event)));
        }
        // A second poll shows that Muster did not believe the first refusal. The stream can end.
        if call.nth == 1 {
            polled_twice.notify_one();
        }
        refuse(-32001, "no such task")
    });
    assert_eq!(run_one_child(&agent)["result"], "whole");
}

#[test]
fn an_error_in_a_stream_does_not_end_work_that_goes_on() {
    let agent = Mock::streaming(|call| match call.nth {
        _ if call.is_send() => sse(stream::iter([
            working_event(),
            rpc_error(-32603, "a hiccup"),
        ])),
        0 => reply(call, task("t", "WORKING")),
        _ => reply(call, completed_task("t", json!("whole"))),
    });
    assert_eq!(run_one_child(&agent)["result"], "whole");
    assert_eq!(agent.calls("Cancel").len(), 0);
}

#[test]
fn an_early_not_found_is_tried_again_and_a_lasting_one_is_lost() {
    for (misses, outcome) in [(2, "accepted"), (usize::MAX, "lost")] {
        let agent = Mock::polled(move |call| match call.nth {
            _ if call.is_send() => reply(call, task("t", "SUBMITTED")),
            nth if nth < misses => refuse(-32001, "no such task"),
            _ => reply(call, completed_task("t", json!(1))),
        });
        assert_eq!(run_one_child(&agent)["outcome"], outcome);
    }
}

#[test]
fn a_busy_agent_gets_the_same_message_again() {
    let agent = Mock::polled(|call| {
        if call.nth < 2 {
            StatusCode::TOO_MANY_REQUESTS.into_response()
        } else {
            reply(call, completed_task("t", json!(1)))
        }
    });
    assert_eq!(run_one_child(&agent)["attempts"], 1);
    let sends = agent.calls("Send");
    assert_eq!(sends.len(), 3);
    assert_eq!(sends[0].params, sends[2].params);
}

#[test]
fn each_other_way_to_fail_has_its_outcome_and_is_sent_once() {
    type Script = fn(&Call) -> axum::response::Response;
    let cases: [(Script, &str, &str); 6] = [
        (|_| refuse(-32603, "it threw"), "failed", "it threw"),
        (|_| refuse(-32602, "bad field"), "failed", "bad field"),
        (
            |_| (StatusCode::FORBIDDEN, "keep out").into_response(),
            "failed",
            "keep out",
        ),
        (
            |_| StatusCode::BAD_GATEWAY.into_response(),
            "unknown",
            "502",
        ),
        (|_| "<html>".into_response(), "invalid", "not valid A2A"),
        (
            |call| {
                if call.is_send() {
                    sse(stream::iter([
                        working_event(),
                        rpc_error(-32603, "it threw"),
                    ]))
                } else {
                    reply(call, task("t", "FAILED"))
                }
            },
            "failed",
            "it threw",
        ),
    ];
    for (script, outcome, detail) in cases {
        let agent = Mock::streaming(script);
        let child = run_one_child(&agent);
        assert_eq!(child["outcome"], outcome, "{child}");
        assert!(
            child["detail"].as_str().unwrap().contains(detail),
            "{child}"
        );
        assert_eq!(agent.calls("Send").len(), 1);
    }
}

#[test]
fn one_muster_is_the_child_of_another() {
    let (inner, samples) = Muster::with_samples();
    inner.add_plan(
        "inner",
        "steps: { s: { agent: chaos, expect: any } }\noutput: ${{ steps.s.result }}",
    );
    let server = inner.serve("");
    let outer = Muster::new();
    outer.add_agent("team", &format!("{}/plans/inner", server.url));
    let task = outer
        .run_step(
            "agent: team, skill: inner, expect: { type: object, required: [ok] }, deadline: 1m, \
             send: { value: 7 }",
        )
        .exits(0)
        .json();
    assert_eq!(task["result"]["s"]["value"], 7);

    let leaves = call(&format!("{samples}/chaos/a2a"), "ListTasks", json!({}));
    let leaf_metadata = &leaves["tasks"][0]["history"][0]["metadata"][REPORT_URI];
    let child = &task["children"][0];
    assert_eq!(leaf_metadata["rootTaskId"], task["id"]);
    assert_eq!(leaf_metadata["parentTaskId"], child["remoteTaskId"]);
    assert_eq!(leaf_metadata["depth"], 2);
    let time_allowed =
        timestamp(&leaf_metadata["deadline"]).duration_since(timestamp(&child["startedAt"]));
    assert_eq!(time_allowed.as_secs(), 60);
}

#[test]
fn an_agent_that_cannot_be_reached_in_mid_task_does_not_pass_for_a_slow_one() {
    let is_down = Arc::new(AtomicBool::new(true));
    let muster = Muster::new();
    let seen_by_agent = Arc::clone(&is_down);
    let agent = Mock::polled(move |call| match &*call.method {
        "GetTask" if seen_by_agent.load(Relaxed) => refuse(-32603, "the shelf fell"),
        "CancelTask" => reply(call, task("t", "CANCELED")),
        _ => reply(call, task("t", "WORKING")),
    });
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    let server = muster.serve("");
    let id =
        server.call("SendMessage", without_waiting(message("m", json!({}))))["task"]["id"].take();
    let child_shows_the_error = || {
        let task = muster.show_task(&id);
        let detail = task["children"][0]["detail"].as_str();
        detail.is_some_and(|detail| detail.contains("the shelf fell"))
    };
    for is_down_now in [true, false, true] {
        is_down.store(is_down_now, Relaxed);
        wait_until(|| child_shows_the_error() == is_down_now);
    }
    server.call("CancelTask", json!({"id": id}));
    assert!(child_shows_the_error());
    assert_eq!(muster.show_task(&id)["children"][0]["outcome"], "canceled");
    assert_eq!(muster.events(&id, "contact_lost").len(), 2);
    assert_eq!(muster.events(&id, "contact_regained").len(), 1);
}

#[test]
fn a_child_that_is_stopped_between_attempts_keeps_its_agents_error() {
    let muster = Muster::new();
    let agent = Mock::polled(|_| refuse(-32603, "out of ink"));
    muster.add_agent("a", &agent.url);
    muster.write(
        "p.yaml",
        "name: p\nlimits: { attempts: 2 }\nsteps: { s: { agent: a, retry: 4, expect: any } }",
    );
    let report = muster.run("run p.yaml --json").exits(1).json()["report"].take();
    let detail = report["exceptions"][0]["detail"].as_str().unwrap();
    assert!(detail.contains("out of ink"), "{report}");
}
