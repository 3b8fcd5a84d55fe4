//! What a child is sent, and the ways in which real agents reply.

use crate::support::harness::*;
use crate::support::mock::*;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

/// The one child of a plan that calls `agent`, with the task's result beside its own fields.
fn child_of(agent: &Mock) -> Value {
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    let mut task = muster.run_step("agent: a, expect: any").json();
    task["children"][0]["result"] = task["result"]["s"].clone();
    task["children"][0].take()
}

fn working() -> Value {
    event(json!({"task": task("t", "WORKING")}))
}

#[test]
fn a_child_is_told_its_place_its_deadline_and_its_key() {
    let card =
        json!({"capabilities": {"extensions": [{"uri": REPORT}]}, "defaultInputModes": ["text"]});
    let agent = Mock::with_card(card.clone(), |call| {
        reply(
            call,
            if call.nth == 0 {
                task("t", "FAILED")
            } else {
                done("u", json!(1))
            },
        )
    });
    let muster = Muster::new();
    let mut pinned = crate::support::mock::card(&agent.url, &card);
    pinned["supportedInterfaces"][0]["tenant"] = "acme".into();
    muster
        .write("card.json", pinned.to_string())
        .add_agent("a", "card.json");
    muster
        .add_plan("p", "deadline: 1m\nsteps: { s: { agent: a, skill: work, expect: any, send: { n: 1 }, retry: 1 } }");
    let server = muster.serve("");
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    post(
        &format!("{}/a2a", server.url),
        &[("traceparent", trace)],
        envelope("SendMessage", message("m", json!({}))),
    );
    let task = muster.task_once(|_| true);

    let [first, second] = &agent.calls("")[..] else {
        panic!("two sends, and nothing else")
    };
    let metadata = &second.params["message"]["metadata"];
    let block = json!({"rootTaskId": task["id"], "parentTaskId": task["id"], "childId": task["children"][0]["id"], "attempt": 2, "depth": 1,
                       "deadline": format!("{:.3}", task["deadline"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap()),
                       "idempotencyKey": first.params["message"]["metadata"][REPORT]["idempotencyKey"].as_str().unwrap()});
    assert_eq!(*metadata, json!({REPORT: block, "skillId": "work"}));
    assert_eq!(
        (
            &second.params["tenant"],
            &second.params["configuration"]["returnImmediately"]
        ),
        (&json!("acme"), &json!(true))
    );
    assert_eq!(
        second.subject(),
        r#"{"n":1}"#,
        "a text-only agent gets JSON as text"
    );
    assert_eq!(
        (
            &second.headers["a2a-version"],
            &second.headers["a2a-extensions"]
        ),
        (&"1.0".parse().unwrap(), &REPORT.parse().unwrap())
    );
    let passed_on = second.headers["traceparent"].to_str().unwrap();
    assert!(
        passed_on[..36] == trace[..36] && passed_on != trace && passed_on.len() == trace.len(),
        "{passed_on}"
    );
}

#[test]
fn a_cut_or_silent_stream_is_no_success_and_get_task_is_the_truth() {
    for is_cut in [true, false] {
        let agent = Mock::streaming(move |call| {
            let partial = json!({"artifactUpdate": {"taskId": "t", "artifact": {"artifactId": "out", "parts": [{"data": "partial"}]}}});
            let events = stream::iter([working(), event(partial)])
                .chain(stream::pending().take(usize::from(!is_cut)));
            if call.is_send() {
                sse(events)
            } else {
                reply(call, done("t", json!("whole")))
            }
        });
        assert_eq!(child_of(&agent)["result"], "whole");
    }
}

#[test]
fn a_replica_that_does_not_know_the_task_cannot_spoil_its_open_stream() {
    let asked = std::sync::Arc::new(tokio::sync::Notify::new());
    let agent = Mock::streaming(move |call| {
        let asked = std::sync::Arc::clone(&asked);
        if call.is_send() {
            let end = async move {
                asked.notified().await;
                event(json!({"task": done("t", json!("whole"))}))
            };
            return sse(stream::iter([working()]).chain(stream::once(end)));
        }
        // A second look shows that the first was not believed.
        if call.nth == 1 {
            asked.notify_one();
        }
        refuse(-32001, "no such task")
    });
    assert_eq!(child_of(&agent)["result"], "whole");
}

#[test]
fn an_error_in_a_stream_does_not_end_work_that_goes_on() {
    let agent = Mock::streaming(|call| match call.nth {
        _ if call.is_send() => sse(stream::iter([working(), error(-32603, "a hiccup")])),
        0 => reply(call, task("t", "WORKING")),
        _ => reply(call, done("t", json!("whole"))),
    });
    assert_eq!(
        (
            child_of(&agent)["result"].take(),
            agent.calls("Cancel").len()
        ),
        (json!("whole"), 0)
    );
}

#[test]
fn an_early_not_found_is_tried_again_and_a_lasting_one_is_lost() {
    for (misses, outcome) in [(2, "accepted"), (usize::MAX, "lost")] {
        let agent = Mock::polled(move |call| match call.nth {
            _ if call.is_send() => reply(call, task("t", "SUBMITTED")),
            nth if nth < misses => refuse(-32001, "no such task"),
            _ => reply(call, done("t", json!(1))),
        });
        assert_eq!(child_of(&agent)["outcome"], outcome);
    }
}

#[test]
fn a_busy_agent_gets_the_same_message_again() {
    let agent = Mock::polled(|call| {
        if call.nth < 2 {
            StatusCode::TOO_MANY_REQUESTS.into_response()
        } else {
            reply(call, done("t", json!(1)))
        }
    });
    assert_eq!(child_of(&agent)["attempts"], 1);
    let sends = agent.calls("Send");
    assert_eq!((sends.len(), &sends[0].params), (3, &sends[2].params));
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
                    sse(stream::iter([working(), error(-32603, "it threw")]))
                } else {
                    reply(call, task("t", "FAILED"))
                }
            },
            "failed",
            "it threw",
        ),
    ];
    for (script, outcome, words) in cases {
        let agent = Mock::streaming(script);
        let child = child_of(&agent);
        assert!(
            child["outcome"] == outcome && child["detail"].as_str().unwrap().contains(words),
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
    let (server, outer) = (inner.serve(""), Muster::new());
    outer.add_agent("team", &format!("{}/plans/inner", server.url));
    let task = outer
        .run_step(
            "agent: team, skill: inner, expect: { type: object, required: [ok] }, deadline: 1m, send: { value: 7 }",
        )
        .exits(0)
        .json();
    assert_eq!(task["result"]["s"]["value"], 7);

    let leaf = call(&format!("{samples}/chaos/a2a"), "ListTasks", json!({}))["tasks"][0]["history"]
        [0]["metadata"][REPORT]
        .take();
    assert_eq!(
        (&leaf["rootTaskId"], &leaf["parentTaskId"], &leaf["depth"]),
        (&task["id"], &task["children"][0]["remoteTaskId"], &json!(2))
    );
    let time = |text: &Value| text.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_eq!(
        time(&leaf["deadline"])
            .duration_since(time(&task["children"][0]["startedAt"]))
            .as_secs(),
        60
    );
}

#[test]
fn an_agent_that_cannot_be_reached_in_mid_task_does_not_pass_for_a_slow_one() {
    let is_down = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(true));
    let (muster, seen) = (Muster::new(), std::sync::Arc::clone(&is_down));
    let agent = Mock::polled(move |call| match &*call.method {
        "GetTask" if seen.load(std::sync::atomic::Ordering::Relaxed) => {
            refuse(-32603, "the shelf fell")
        }
        "CancelTask" => reply(call, task("t", "CANCELED")),
        _ => reply(call, task("t", "WORKING")),
    });
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    let server = muster.serve("");
    let id =
        server.call("SendMessage", without_waiting(message("m", json!({}))))["task"]["id"].take();
    let is_told = || {
        muster.show(&id)["children"][0]["detail"]
            .as_str()
            .is_some_and(|why| why.contains("the shelf fell"))
    };
    for now in [true, false, true] {
        is_down.store(now, std::sync::atomic::Ordering::Relaxed);
        until(|| is_told() == now);
    }
    server.call("CancelTask", json!({"id": id}));
    assert!(is_told() && muster.show(&id)["children"][0]["outcome"] == "canceled");
    assert_eq!(
        ["contact_lost", "contact_regained"].map(|kind| muster.events(&id, kind).len()),
        [2, 1]
    );
}

#[test]
fn a_child_that_is_stopped_between_attempts_keeps_its_agents_words() {
    let (muster, agent) = (
        Muster::new(),
        Mock::polled(|_| refuse(-32603, "out of ink")),
    );
    muster.add_agent("a", &agent.url);
    muster.write(
        "p.yaml",
        "name: p\nlimits: { attempts: 2 }\nsteps: { s: { agent: a, retry: 4, expect: any } }",
    );
    let report = muster.run("run p.yaml --json").exits(1).json()["report"].take();
    assert!(
        report["exceptions"][0]["detail"]
            .as_str()
            .unwrap()
            .contains("out of ink"),
        "{report}"
    );
}
