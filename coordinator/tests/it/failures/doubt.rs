//! Sends in doubt: the agent may have started the work, and Muster has not heard.

use crate::support::harness::*;
use crate::support::mock::*;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

/// A gateway's error, which does not say whether the agent got the call.
fn bad_gateway() -> Response {
    StatusCode::BAD_GATEWAY.into_response()
}

/// A Muster with `agent` registered as `a`, with these flags.
fn muster_with(agent: &Mock, flags: &str) -> Muster {
    let muster = Muster::new();
    muster.add_agent("a", &format!("{} {flags}", agent.url));
    muster
}

/// Answers `ListTasks`. It always lists somebody else's task. From the third call on, it also lists
/// `ours`, in the context that is asked for.
fn list_tasks(call: &Call) -> Response {
    let mut tasks = vec![task("strangers", "WORKING")];
    if call.nth >= 2 {
        let mut ours = task("ours", "WORKING");
        ours["contextId"] = call.params["contextId"].clone();
        tasks.push(ours);
    }
    Json(rpc_result(json!({"tasks": tasks}))).into_response()
}

#[test]
fn a_lost_reply_is_found_again_and_the_work_runs_once() {
    let (muster, samples) = Muster::with_samples();
    let task = muster
        .run_step("agent: chaos, expect: any, send: { mode: lose_reply, value: 7 }, retry: 3")
        .exits(0)
        .json();
    assert_eq!(task["result"]["s"]["value"], 7);
    assert_eq!(task["children"][0]["attempts"], 1);
    assert_eq!(
        call(&format!("{samples}/chaos/a2a"), "ListTasks", json!({}))["totalSize"],
        1
    );
}

#[test]
fn an_agent_that_cannot_list_leaves_it_unknown_and_only_idempotent_work_goes_again() {
    let agent = Mock::polled(|call| {
        if call.nth < 2 {
            bad_gateway()
        } else {
            reply(call, completed_task("t", json!(1)))
        }
    });
    let muster = muster_with(&agent, "");
    let report = muster
        .run_step("agent: a, expect: any, retry: 3")
        .exits(1)
        .stdout_has("not `idempotent`")
        .json()["report"]
        .take();
    assert_eq!(report["reason"], "unknown_outcome");
    assert_eq!(column(&report["unresolved"], "outcome"), json!(["unknown"]));
    assert_eq!(agent.calls("Send").len(), 1);
    let task = muster
        .run_step("agent: a, expect: any, idempotent: true")
        .exits(0)
        .json();
    assert_eq!(task["children"][0]["attempts"], 2);
}

#[test]
fn after_a_kill_the_open_send_is_found_by_its_context_and_no_other_task_is_adopted() {
    let agent = Mock::searchable(|call| match call.method.as_str() {
        "ListTasks" => list_tasks(call),
        "GetTask" => reply(call, completed_task(call.subject(), json!(call.subject()))),
        _ => hang(),
    });
    let muster = muster_with(&agent, "");
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    let run = muster.start("run p --id k");
    wait_until(|| agent.calls("Send").len() == 1);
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
        "ListTasks" => list_tasks(call),
        "CancelTask" if call.nth == 0 => refuse(error_code::TASK_NOT_FOUND, "not stored yet"),
        "CancelTask" => reply(call, task("ours", "CANCELED")),
        "GetTask" => reply(call, task("ours", "WORKING")),
        _ => hang(),
    });
    let muster = muster_with(&agent, "");
    let task = muster
        .run_step("agent: a, expect: any, timeout: 200ms")
        .exits(1)
        .json();
    let child = &task["children"][0];
    assert_eq!(child["outcome"], "timed_out");
    assert_eq!(child["cancel"], "confirmed");
    assert_eq!(child["remoteTaskId"], "ours");
}

#[test]
fn an_error_is_no_proof_that_the_work_ended_while_its_task_cannot_be_looked_for() {
    let agent = Mock::searchable(|call| match call.method.as_str() {
        "ListTasks" if call.nth == 0 => bad_gateway(),
        "ListTasks" => list_tasks(call),
        "GetTask" => reply(call, completed_task(call.subject(), json!(call.subject()))),
        _ => refuse(error_code::INTERNAL_ERROR, "it threw"),
    });
    let muster = muster_with(&agent, "");
    let task = muster
        .run_step("agent: a, expect: any, retry: 3")
        .exits(0)
        .json();
    assert_eq!(task["result"]["s"], "ours");
    assert_eq!(agent.calls("Send").len(), 1);
}

#[test]
fn an_agent_that_dedupes_gets_the_same_message_again() {
    let script = |call: &Call| {
        if call.nth == 0 {
            bad_gateway()
        } else {
            reply(call, completed_task("t", json!(1)))
        }
    };
    // Either the operator or the agent's card can say that the agent dedupes.
    let dedupes_card =
        json!({"capabilities": {"extensions": [{"uri": REPORT_URI, "params": {"dedupes": true}}]}});
    for (agent, flags) in [
        (Mock::polled(script), "--dedupes"),
        (Mock::with_card(dedupes_card, script), ""),
    ] {
        let muster = muster_with(&agent, flags);
        let task = muster.run_step("agent: a, expect: any").exits(0).json();
        assert_eq!(task["children"][0]["attempts"], 1);
        let [first, second] = &agent.calls("Send")[..] else {
            panic!("two sends")
        };
        assert_eq!(first.params, second.params);
    }
}

#[test]
fn an_agent_that_refuses_a_context_is_sent_none_from_then_on() {
    let agent = Mock::polled(|call| match call.params["message"].get("contextId") {
        Some(_) => refuse(error_code::INVALID_PARAMS, "unknown contextId"),
        None => reply(call, completed_task("t", json!(1))),
    });
    let muster = muster_with(&agent, "");
    // The first task needs two sends, and the second task only one more.
    for sends in [2, 3] {
        muster.run_step("agent: a, expect: any").exits(0);
        assert_eq!(agent.calls("Send").len(), sends);
    }
}

#[test]
fn only_a_refusal_of_the_context_id_itself_costs_a_pin_its_context() {
    for (refusal, is_about_the_id) in [
        ("context window exceeded", false),
        ("Context not found", true),
    ] {
        let agent = Mock::polled(move |call| {
            if call.nth == 0 {
                refuse(error_code::INVALID_PARAMS, refusal)
            } else {
                reply(call, completed_task("t", json!(1)))
            }
        });
        let muster = muster_with(&agent, "");
        // Only a refusal of the id is sent again without it. The other refusal fails the task.
        let exit_code = if is_about_the_id { 0 } else { 1 };
        muster.run_step("agent: a, expect: any").exits(exit_code);
        muster.run_step("agent: a, expect: any").exits(0);
        let last = agent.calls("Send").pop().unwrap();
        assert_eq!(
            last.params["message"].get("contextId").is_none(),
            is_about_the_id,
            "{refusal}"
        );
    }
}

const ESCALATING_PLAN: &str =
    "steps: { s: { agent: a, expect: { type: integer }, on_unknown: escalate, for_each: [x, y] } }";

#[test]
fn escalations_wait_across_processes_until_an_operator_resolves_them() {
    let agent = Mock::polled(|call| {
        if call.nth < 2 {
            bad_gateway()
        } else {
            reply(call, completed_task("t", json!(2)))
        }
    });
    let muster = muster_with(&agent, "");
    muster.add_plan("p", ESCALATING_PLAN);
    let task = muster.run("run p --id k --json").exits(3).json();
    muster
        .run("run p --id k")
        .exits(3)
        .stderr_has("muster tasks resolve");
    let id = task_id(&task);
    let resolve = |flags: &str| muster.run(&format!("tasks resolve {id} --json {flags}"));
    let first = task["children"][0]["id"].as_str().unwrap();

    // With two children in doubt, one must be named. Its result must pass `expect`.
    resolve("--happened 1").exits(2).stderr_has("`0` for s[0]");
    resolve(&format!("--child {first} --happened \"one\""))
        .exits(2)
        .stderr_has("still waits");
    resolve(&format!("--child {first} --happened 1.0")).exits(3);
    let task = resolve("--did-not-happen").exits(0).json();
    assert_eq!(task["result"], json!({"s": [1, 2]}));
    assert_eq!(task["report"]["unresolved"], json!([]));
    resolve("--did-not-happen")
        .exits(1)
        .stderr_has("nothing in task");
    // After the first two sends, only the work that did not happen was sent again.
    assert_eq!(agent.sent_texts()[2..], ["y"]);
}

#[test]
fn a_caller_sees_an_escalation_as_input_required_and_can_cancel_it() {
    let agent = Mock::polled(|_| bad_gateway());
    let muster = muster_with(&agent, "");
    muster.add_plan("p", ESCALATING_PLAN);
    let server = muster.serve("");
    let task = server.call("SendMessage", message("m", json!({})))["task"].take();
    assert_eq!(task["status"]["state"], "TASK_STATE_INPUT_REQUIRED");
    assert_eq!(task["metadata"][REPORT_URI]["questions"][0]["agent"], "a");
    // A stream of the same task ends in that state too.
    let request = rpc_request("SendStreamingMessage", message("m", json!({})));
    let (_, stream) = post(&server.a2a_url(), &[], request);
    let last_event = stream.trim_end().lines().last().unwrap();
    assert!(last_event.contains("TASK_STATE_INPUT_REQUIRED"), "{stream}");
    assert_eq!(
        server.call("ListTasks", json!({"status": "TASK_STATE_INPUT_REQUIRED"}))["totalSize"],
        1
    );

    assert_eq!(
        server.call("CancelTask", json!({"id": task["id"]}))["status"]["state"],
        "TASK_STATE_CANCELED"
    );
    let report: Value = muster.wait_for_newest_task(is_settled)["report"].take();
    assert_eq!(
        column(&report["unresolved"], "outcome"),
        json!(["unknown", "unknown"])
    );
    assert_eq!(report["questions"], json!([]));
}
