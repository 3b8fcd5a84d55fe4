//! Answers in odd shapes, over the wire. The unit tests of `machine::answer` cover the rules that
//! find a result in an answer.

use crate::support::harness::*;
use crate::support::mock::*;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

const EXPECT_COUNT: &str =
    "expect: { type: object, required: [n], properties: { n: { type: integer } } }";

/// A Muster with `agent` registered as `a`.
fn muster_with(agent: &Mock) -> Muster {
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster
}

/// Runs one step at `agent`, asserts that it succeeds, and returns its result.
#[track_caller]
fn result_from(agent: &Mock) -> Value {
    let muster = muster_with(agent);
    let mut task = muster.run_step("agent: a, expect: any").exits(0).json();
    task["result"]["s"].take()
}

fn agent_message(id: &str, text: &str) -> Value {
    json!({"messageId": id, "role": "ROLE_AGENT", "parts": [{"text": text}]})
}

/// The message with which a task's history begins.
fn user_message() -> Value {
    json!({"messageId": "request", "role": "ROLE_USER", "parts": [{"text": "go"}]})
}

fn status_update(state: &str, message: Value) -> Value {
    let status = json!({"state": format!("TASK_STATE_{state}"), "message": message});
    json!({"statusUpdate": {"taskId": "t", "status": status}})
}

/// Responds with a stream of these events, which then ends.
fn stream_of(events: impl IntoIterator<Item = Value>) -> Response {
    let events: Vec<_> = events.into_iter().collect();
    sse(stream::iter(events).map(rpc_result))
}

/// Responds with a completed task that has no artifacts. If the call asks for the history, that
/// holds the user's message and then `messages`.
fn completed_with_history(call: &Call, messages: impl IntoIterator<Item = Value>) -> Response {
    let mut task = task("t", "COMPLETED");
    if !call.is_send() && call.params["historyLength"] != 0 {
        task["history"] = [user_message()].into_iter().chain(messages).collect();
    }
    reply(call, task)
}

/// Responds with a completed task whose parts are given as text, because `json!` cannot write
/// everything that agents do.
fn raw_task(status_parts: &str, artifact_parts: &str) -> Response {
    let body = format!(
        r#"{{"jsonrpc": "2.0", "id": 1, "result": {{"task": {{"id": "t",
            "artifacts": [{{"parts": [{artifact_parts}]}}],
            "status": {{"state": "TASK_STATE_COMPLETED",
                "message": {{"parts": [{status_parts}]}}}}}}}}}}"#
    );
    ([("content-type", "application/json")], body).into_response()
}

#[test]
fn tokens_in_status_messages_give_one_result_streamed_polled_and_after_a_cut() {
    let tokens = || {
        ["Counting...", "{\"n", "\": 1", "2}"]
            .iter()
            .enumerate()
            .map(|(id, text)| agent_message(&id.to_string(), text))
    };
    let updates = move || tokens().map(|token| status_update("WORKING", token));
    let script = move |call: &Call| match (&*call.method, call.subject()) {
        ("SendStreamingMessage", "cut") => stream_of(updates().take(2)),
        ("SendStreamingMessage", _) => {
            stream_of(updates().chain([status_update("COMPLETED", Value::Null)]))
        }
        _ => completed_with_history(call, tokens()),
    };
    for (agent, send) in [
        (Mock::streaming(script), "go"),
        (Mock::streaming(script), "cut"),
        (Mock::polled(script), "go"),
    ] {
        let muster = muster_with(&agent);
        let task = muster
            .run_step(&format!("agent: a, send: {send}, {EXPECT_COUNT}"))
            .exits(0)
            .json();
        assert_eq!(task["result"]["s"], json!({"n": 12}));
        muster
            .run(&format!("ledger show {}", task_id(&task)))
            .stdout_has("accepted, from an earlier message");
        let ended = muster.events(&task["id"], "attempt_ended")[0].to_string();
        assert!(ended.contains(r#""found_in":"history""#));
    }
}

#[test]
fn a_message_in_mid_task_is_the_answer_at_an_agent_that_keeps_no_task() {
    let agent = Mock::streaming(|call| match call.is_send() {
        true => stream_of(vec![
            json!({"task": task("t", "WORKING")}),
            json!({"message": agent_message("m", "Braga has nine.")}),
            status_update("COMPLETED", Value::Null),
        ]),
        false => refuse(error_code::TASK_NOT_FOUND, "no such task"),
    });
    assert_eq!(result_from(&agent), "Braga has nine.");
}

#[test]
fn an_unreadable_history_is_waited_for_and_is_asked_for_by_length_if_the_agent_needs_that() {
    let agent = Mock::polled(|call| match call.params["historyLength"].as_u64() {
        _ if call.is_send() => reply(call, task("t", "COMPLETED")),
        _ if call.nth < 2 => StatusCode::BAD_GATEWAY.into_response(),
        None => reply(call, task("t", "COMPLETED")),
        Some(_) => completed_with_history(call, [agent_message("m", "Nine.")]),
    });
    assert_eq!(result_from(&agent), "Nine.");
}

#[test]
fn a_failed_read_of_the_history_costs_no_answer() {
    let streaming = Mock::streaming(|call| match call.nth {
        _ if call.is_send() => stream_of(vec![
            status_update("WORKING", agent_message("m", "Nine.")),
            status_update("COMPLETED", Value::Null),
        ]),
        0 => StatusCode::BAD_GATEWAY.into_response(),
        _ => reply(call, task("t", "COMPLETED")),
    });
    let polled = Mock::polled(|call| match call.nth {
        0 if !call.is_send() => StatusCode::UNAUTHORIZED.into_response(),
        _ => completed_with_history(call, [agent_message("m", "Nine.")]),
    });
    for agent in [streaming, polled] {
        assert_eq!(result_from(&agent), "Nine.");
    }
}

#[test]
fn an_answer_in_the_artifacts_costs_no_further_call() {
    let agent = Mock::answering();
    muster_with(&agent)
        .run_step("agent: a, expect: any")
        .exits(0);
    assert!(agent.calls("GetTask").is_empty());
}

#[test]
fn a_direct_message_for_each_token_is_read_to_the_end_of_the_stream() {
    let agent = Mock::streaming(|call| {
        let frames = ["Bra", "ga has", " nine."].map(|token| {
            let event = rpc_result(json!({"message": agent_message("m", token)}));
            Ok(format!("data: {event}\n\n"))
        });
        let whole = json!({"message": agent_message("m", "Braga has nine.")});
        // Yield first, so that the frames are flushed before the connection breaks.
        let cut = stream::once(async {
            tokio::task::yield_now().await;
            Err(std::io::Error::other("cut"))
        });
        let body = match call.subject() {
            "open" => return sse(stream::iter([rpc_result(whole)]).chain(stream::pending())),
            "cut" => Body::from_stream(stream::iter(frames).chain(cut)),
            _ => Body::from_stream(stream::iter(frames)),
        };
        ([("content-type", "text/event-stream")], body).into_response()
    });
    let muster = muster_with(&agent);
    for send in ["tokens", "open"] {
        let task = muster
            .run_step(&format!("agent: a, expect: text, send: {send}"))
            .exits(0)
            .json();
        assert_eq!(task["result"]["s"], "Braga has nine.");
    }
    let task = muster
        .run_step("agent: a, expect: text, send: cut")
        .exits(1)
        .json();
    assert_ne!(task["children"][0]["outcome"], "accepted");
}

#[test]
fn questions_in_artifacts_are_shown_one_at_a_time_and_are_no_part_of_the_answer() {
    const TURNS: [&str; 3] = ["Which city?", "Which day?", "Braga, on Monday."];
    // The agent adds each turn to its artifacts: as another part of one, or as another artifact.
    for is_one_artifact in [false, true] {
        let current_turn = AtomicUsize::new(0);
        let agent = Mock::polled(move |call| {
            if call.is_send() {
                current_turn.store(call.nth, SeqCst);
            }
            let turn = current_turn.load(SeqCst);
            let parts = TURNS[..=turn].iter().map(|text| json!({"text": text}));
            let state = if turn < 2 {
                "INPUT_REQUIRED"
            } else {
                "COMPLETED"
            };
            let mut task = task("t", state);
            task["artifacts"] = match is_one_artifact {
                true => json!([{"artifactId": "all", "parts": parts.collect::<Value>()}]),
                false => parts
                    .zip(TURNS)
                    .map(|(part, id)| json!({"artifactId": id, "parts": [part]}))
                    .collect(),
            };
            reply(call, task)
        });
        let muster = muster_with(&agent);
        let task = muster.run_step("agent: a, expect: text").exits(3).json();
        assert_eq!(task["report"]["questions"][0]["text"], TURNS[0]);
        let id = task_id(&task);
        let reply = |text| muster.run(&format!("tasks reply {id} {text} --json"));
        let asked_again = reply("Braga").exits(3).json();
        assert_eq!(asked_again["report"]["questions"][0]["text"], TURNS[1]);
        let completed = reply("Monday").exits(0).json();
        assert_eq!(completed["result"]["s"], TURNS[2]);
    }
}

#[test]
fn an_artifact_from_before_a_question_is_replaced_only_by_a_real_answer() {
    const ANSWER: &str = "Braga has nine.";
    struct Case {
        /// The text of the artifact that the agent makes before it asks.
        artifact: &'static str,
        /// The agent's status message when it asks.
        question: Option<&'static str>,
        /// The agent's status message when it completes.
        final_message: Option<&'static str>,
        step_keys: &'static str,
        /// The step's result, or `None` if the answer is not accepted.
        result: Option<Value>,
    }
    let cases = [
        Case {
            artifact: r#"{"n": 3}"#,
            question: Some("Is 3 right?"),
            final_message: Some(r#"{"n": 9}"#),
            step_keys: EXPECT_COUNT,
            result: Some(json!({"n": 9})),
        },
        Case {
            artifact: r#"{"n": 3}"#,
            question: Some("Is 3 right?"),
            final_message: Some("Thank you."),
            step_keys: EXPECT_COUNT,
            result: Some(json!({"n": 3})),
        },
        Case {
            artifact: "Which city?",
            question: Some("Input required"),
            final_message: Some(ANSWER),
            step_keys: "expect: text",
            result: Some(json!(ANSWER)),
        },
        Case {
            artifact: "Which city?",
            question: Some("Which city?"),
            final_message: None,
            step_keys: "expect: any",
            result: Some(Value::Null),
        },
        Case {
            artifact: ANSWER,
            question: Some("Publish it?"),
            final_message: Some("Done."),
            step_keys: "expect: text",
            result: Some(json!(ANSWER)),
        },
        Case {
            artifact: ANSWER,
            question: None,
            final_message: None,
            step_keys: "expect: any",
            result: None,
        },
        Case {
            artifact: ANSWER,
            question: None,
            final_message: None,
            step_keys: "expect: text, artifact: made",
            result: Some(json!(ANSWER)),
        },
    ];
    for case in cases {
        let has_reply = AtomicBool::new(false);
        let agent = Mock::polled(move |call| {
            if call.is_send() && call.nth > 0 {
                has_reply.store(true, SeqCst);
            }
            let (state, text) = match has_reply.load(SeqCst) {
                true => ("COMPLETED", case.final_message),
                false => ("INPUT_REQUIRED", case.question),
            };
            let mut task = task("t", state);
            task["status"]["message"] = text.map(|text| agent_message(state, text)).into();
            task["artifacts"] = json!([{"artifactId": "made", "parts": [{"text": case.artifact}]}]);
            reply(call, task)
        });
        let muster = muster_with(&agent);
        let step = format!("agent: a, {}", case.step_keys);
        let asked = muster.run_step(&step).exits(3).json();
        let task = muster
            .run(&format!("tasks reply {} yes --json", task_id(&asked)))
            .json();
        let is_accepted = task["children"][0]["outcome"] == "accepted";
        let result = is_accepted.then(|| task["result"]["s"].clone());
        assert_eq!(result, case.result, "{task}");
    }
}

#[test]
fn an_odd_value_spoils_only_an_answer_that_holds_it() {
    let agent = Mock::polled(|call| match call.subject() {
        "beside" => raw_task(
            r#"{"text": "Bye \ud83d"}, {"data": [NaN, 25000000000000000001]}"#,
            r#"{"text": "fine"}"#,
        ),
        "halves" => raw_task("", r#"{"text": "Bye \ud83d"}, {"text": "\ude00"}"#),
        "half" => raw_task("", r#"{"text": "Bye \ud83d"}"#),
        "nan" => raw_task("", r#"{"data": {"n": NaN}}"#),
        "big" => raw_task("", r#"{"data": {"n": 25000000000000000001}}"#),
        "largest" => raw_task("", r#"{"data": 18446744073709551615}"#),
        "html" => axum::response::Html("<!doctype html><title>Sign in</title>").into_response(),
        // The first bytes of a gzip stream.
        _ => b"\x1f\x8b\x08\x00\x00".to_vec().into_response(),
    });
    let muster = muster_with(&agent);
    let run = |send: &str| muster.run_step(&format!("agent: a, expect: any, send: {send}"));
    for (send, result) in [
        ("beside", json!("fine")),
        ("halves", json!("Bye 😀")),
        ("largest", json!(u64::MAX)),
    ] {
        assert_eq!(run(send).exits(0).json()["result"]["s"], result);
    }
    for (send, cause) in [
        ("half", "half of a character"),
        ("nan", "`NaN`, which is not JSON"),
        ("big", "25000000000000000001, which would be rounded"),
        ("html", "looks like an HTML page"),
        ("gzip", "compressed with gzip"),
    ] {
        let task = run(send).exits(1).stdout_has(cause).json();
        assert_eq!(task["children"][0]["outcome"], "invalid");
    }
}

#[test]
fn an_integer_past_64_bits_is_refused_wherever_it_is_given() {
    const BIG: &str = "25000000000000000001";
    let muster = Muster::new();
    muster.add_plan("p", "steps: { s: { value: '${{ input }}' } }");
    muster
        .write("in.json", format!("{{\n\"n\": {BIG}}}"))
        .run("run p --input in.json")
        .exits(2)
        .stderr_has("line 2 has the number");
    muster
        .run_step(&format!("value: [{BIG}]"))
        .exits(2)
        .stdout_has("put it in quotes");
    muster
        .run_step(&format!("value: [{BIG}{BIG}{BIG}]"))
        .exits(2)
        .stdout_has("put it in quotes");
    muster
        .run(&format!("tasks resolve --happened {BIG} 0"))
        .exits(2)
        .stderr_has("would be rounded");
    // `json!` cannot hold the number, so it goes into the text afterwards.
    let request =
        rpc_request("SendMessage", message("m", json!({"n": "BIG"}))).replace("\"BIG\"", BIG);
    let server = muster.serve("");
    let (status, body) = post(&server.a2a_url(), &[], request);
    assert_eq!(status, 400, "{body}");
    assert!(body.contains("send it as a string"), "{body}");
    assert_eq!(muster.run("tasks list --json").json(), json!([]));
}

#[test]
fn formats_are_checked_in_a_plans_schema_and_not_in_a_cards() {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "string",
        "format": "date",
    });
    let params = json!({"schemas": [{"mediaType": "application/vnd.due+json", "schema": schema}]});
    let card = json!({
        "defaultOutputModes": ["application/vnd.due+json"],
        "capabilities": {"extensions": [{"uri": agent_card::SCHEMAS_URI, "params": params}]},
    });
    let agent = Mock::with_card(card, |call| {
        reply(call, completed_task("t", json!(call.subject())))
    });
    let muster = muster_with(&agent);
    muster.run_step("agent: a, send: soon").exits(0);
    let step = "agent: a, expect: { type: string, format: date }";
    muster
        .run_step(&format!("{step}, send: soon"))
        .exits(1)
        .stdout_has("is not a \\\"date\\\"");
    muster
        .run_step(&format!("{step}, send: '2027-01-31'"))
        .exits(0);
}
