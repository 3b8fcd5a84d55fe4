//! Sends that may have started.

use crate::support::harness::*;
use crate::support::mock::*;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

fn cut() -> Response {
    StatusCode::BAD_GATEWAY.into_response()
}

fn calling(agent: &Mock, flags: &str) -> Muster {
    let muster = Muster::new();
    muster.add_agent("a", &format!("{} {flags}", agent.url));
    muster
}

/// Lists a stranger's task always, and from the third look on the one in the context that is asked for.
fn listing(call: &Call) -> Response {
    let mut ours = task("ours", "WORKING");
    ours["contextId"] = call.params["contextId"].clone();
    let tasks: Vec<_> = [task("strangers", "WORKING")]
        .into_iter()
        .chain((call.nth >= 2).then_some(ours))
        .collect();
    Json(event(json!({"tasks": tasks}))).into_response()
}

#[test]
fn a_lost_reply_is_found_again_and_the_work_runs_once() {
    let (muster, samples) = Muster::with_samples();
    let task = muster
        .run_step("agent: chaos, expect: any, send: { mode: lose_reply, value: 7 }, retry: 3")
        .exits(0)
        .json();
    assert_eq!(
        (
            &task["result"]["s"]["value"],
            &task["children"][0]["attempts"]
        ),
        (&json!(7), &json!(1))
    );
    assert_eq!(
        call(&format!("{samples}/chaos/a2a"), "ListTasks", json!({}))["totalSize"],
        1
    );
}

#[test]
fn an_agent_that_cannot_list_leaves_it_unknown_and_only_idempotent_work_goes_again() {
    let agent = Mock::polled(|call| {
        if call.nth < 2 {
            cut()
        } else {
            reply(call, done("t", json!(1)))
        }
    });
    let muster = calling(&agent, "");
    let report = muster
        .run_step("agent: a, expect: any, retry: 3")
        .exits(1)
        .stdout_has("not `idempotent`")
        .json()["report"]
        .take();
    assert_eq!(
        (&report["reason"], column(&report["unresolved"], "outcome")),
        (&json!("unknown_outcome"), json!(["unknown"]))
    );
    assert_eq!(agent.calls("Send").len(), 1);
    assert_eq!(
        muster
            .run_step("agent: a, expect: any, idempotent: true")
            .exits(0)
            .json()["children"][0]["attempts"],
        2
    );
}

#[test]
fn after_a_kill_the_open_send_is_found_by_its_context_and_no_other_task_is_adopted() {
    let agent = Mock::searchable(|call| match call.method.as_str() {
        "ListTasks" => listing(call),
        "GetTask" => reply(call, done(call.subject(), json!(call.subject()))),
        _ => hang(),
    });
    let muster = calling(&agent, "");
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    let run = muster.start("run p --id k");
    until(|| agent.calls("Send").len() == 1);
    drop(run);
    assert_eq!(
        muster.run("run p --id k").exits(0).json(),
        json!({"s": "ours"})
    );
    let [send] = &agent.calls("Send")[..] else {
        panic!("one send")
    };
    assert_eq!(
        send.params["message"]["contextId"],
        agent.calls("List")[0].params["contextId"]
    );
}

#[test]
fn a_deadline_that_meets_an_open_send_cancels_whatever_appears() {
    let agent = Mock::searchable(|call| match call.method.as_str() {
        "ListTasks" => listing(call),
        "CancelTask" if call.nth == 0 => refuse(-32001, "not stored yet"),
        "CancelTask" => reply(call, task("ours", "CANCELED")),
        "GetTask" => reply(call, task("ours", "WORKING")),
        _ => hang(),
    });
    let child = calling(&agent, "")
        .run_step("agent: a, expect: any, timeout: 200ms")
        .exits(1)
        .json()["children"][0]
        .take();
    assert_eq!(
        [&child["outcome"], &child["cancel"], &child["remoteTaskId"]],
        ["timed_out", "confirmed", "ours"]
    );
}

#[test]
fn an_error_is_no_proof_that_the_work_ended_while_its_task_cannot_be_looked_for() {
    let agent = Mock::searchable(|call| match call.method.as_str() {
        "ListTasks" if call.nth == 0 => cut(),
        "ListTasks" => listing(call),
        "GetTask" => reply(call, done(call.subject(), json!(call.subject()))),
        _ => refuse(-32603, "it threw"),
    });
    assert_eq!(
        calling(&agent, "")
            .run_step("agent: a, expect: any, retry: 3")
            .exits(0)
            .json()["result"]["s"],
        "ours"
    );
    assert_eq!(agent.calls("Send").len(), 1);
}

#[test]
fn an_agent_that_dedupes_gets_the_same_message_again() {
    let script = |call: &Call| {
        if call.nth == 0 {
            cut()
        } else {
            reply(call, done("t", json!(1)))
        }
    };
    let promising =
        json!({"capabilities": {"extensions": [{"uri": REPORT, "params": {"dedupes": true}}]}});
    for (agent, flags) in [
        (Mock::polled(script), "--dedupes"),
        (Mock::with_card(promising, script), ""),
    ] {
        assert_eq!(
            calling(&agent, flags)
                .run_step("agent: a, expect: any")
                .exits(0)
                .json()["children"][0]["attempts"],
            1
        );
        let [first, second] = &agent.calls("Send")[..] else {
            panic!("two sends")
        };
        assert_eq!(first.params, second.params);
    }
}

#[test]
fn an_agent_that_refuses_a_context_is_sent_none_from_then_on() {
    let agent = Mock::polled(|call| match call.params["message"].get("contextId") {
        Some(_) => refuse(-32602, "unknown contextId"),
        None => reply(call, done("t", json!(1))),
    });
    let muster = calling(&agent, "");
    for sends in [2, 3] {
        muster.run_step("agent: a, expect: any").exits(0);
        assert_eq!(agent.calls("Send").len(), sends);
    }
}

#[test]
fn only_a_refusal_of_the_context_id_itself_costs_a_pin_its_context() {
    for (words, is_about_it) in [
        ("context window exceeded", false),
        ("Context not found", true),
    ] {
        let agent = Mock::polled(move |call| {
            if call.nth == 0 {
                refuse(-32602, words)
            } else {
                reply(call, done("t", json!(1)))
            }
        });
        let muster = calling(&agent, "");
        muster
            .run_step("agent: a, expect: any")
            .exits(i32::from(!is_about_it));
        muster.run_step("agent: a, expect: any").exits(0);
        let last = agent.calls("Send").pop().unwrap();
        assert_eq!(
            last.params["message"].get("contextId").is_none(),
            is_about_it,
            "{words}"
        );
    }
}

const ESCALATE: &str =
    "steps: { s: { agent: a, expect: { type: integer }, on_unknown: escalate, for_each: [x, y] } }";

#[test]
fn escalations_wait_across_processes_until_an_operator_resolves_them() {
    let agent = Mock::polled(|call| {
        if call.nth < 2 {
            cut()
        } else {
            reply(call, done("t", json!(2)))
        }
    });
    let muster = calling(&agent, "");
    muster.add_plan("p", ESCALATE);
    let task = muster.run("run p --id k --json").exits(3).json();
    muster
        .run("run p --id k")
        .exits(3)
        .stderr_has("muster tasks resolve");
    let resolve = |flags: String| {
        muster.run(&format!(
            "tasks resolve {} --json {flags}",
            task["id"].as_str().unwrap()
        ))
    };
    let first = task["children"][0]["id"].as_str().unwrap();

    resolve("--happened 1".into())
        .exits(2)
        .stderr_has("`0` for s[0]");
    resolve(format!("--child {first} --happened \"one\""))
        .exits(2)
        .stderr_has("still waits");
    resolve(format!("--child {first} --happened 1.0")).exits(3);
    let task = resolve("--did-not-happen".into()).exits(0).json();
    assert_eq!(
        (&task["result"], &task["report"]["unresolved"]),
        (&json!({"s": [1, 2]}), &json!([]))
    );
    resolve("--did-not-happen".into())
        .exits(1)
        .stderr_has("nothing in task");
    assert_eq!(
        agent
            .calls("Send")
            .iter()
            .skip(2)
            .map(Call::subject)
            .collect::<Vec<_>>(),
        ["y"]
    );
}

#[test]
fn a_caller_sees_an_escalation_as_input_required_and_can_cancel_it() {
    let agent = Mock::polled(|_| cut());
    let muster = calling(&agent, "");
    muster.add_plan("p", ESCALATE);
    let server = muster.serve("");
    let task = server.call("SendMessage", message("m", json!({})))["task"].take();
    assert_eq!(
        (
            &task["status"]["state"],
            &task["metadata"][REPORT]["questions"][0]["agent"]
        ),
        (&json!("TASK_STATE_INPUT_REQUIRED"), &json!("a"))
    );
    let (_, stream) = post(
        &format!("{}/a2a", server.url),
        &[],
        envelope("SendStreamingMessage", message("m", json!({}))),
    );
    assert!(
        stream
            .trim_end()
            .lines()
            .last()
            .unwrap()
            .contains("TASK_STATE_INPUT_REQUIRED"),
        "{stream}"
    );
    assert_eq!(
        server.call("ListTasks", json!({"status": "TASK_STATE_INPUT_REQUIRED"}))["totalSize"],
        1
    );

    assert_eq!(
        server.call("CancelTask", json!({"id": task["id"]}))["status"]["state"],
        "TASK_STATE_CANCELED"
    );
    let report: Value = muster.task_once(|task| task["report"]["settled"] == true)["report"].take();
    assert_eq!(
        (
            column(&report["unresolved"], "outcome"),
            &report["questions"]
        ),
        (json!(["unknown", "unknown"]), &json!([]))
    );
}
