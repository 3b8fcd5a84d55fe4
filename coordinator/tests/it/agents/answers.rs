//! Answers in odd shapes, over the wire. `machine/answer/tests` has the rules themselves.

use crate::support::harness::*;
use crate::support::mock::*;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

const COUNT: &str = "expect: { type: object, required: [n], properties: { n: { type: integer } } }";

fn calling(agent: &Mock) -> Muster {
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster
}

fn said(id: &str, text: &str) -> Value {
    json!({"messageId": id, "role": "ROLE_AGENT", "parts": [{"text": text}]})
}

fn request() -> Value {
    json!({"messageId": "request", "role": "ROLE_USER", "parts": [{"text": "go"}]})
}

fn status(state: &str, message: Value) -> Value {
    json!({"statusUpdate": {"taskId": "t", "status": {"state": format!("TASK_STATE_{state}"), "message": message}}})
}

fn streamed(events: Vec<Value>) -> Response {
    sse(stream::iter(events).map(event))
}

/// The task, with its history only if the call asks for that.
fn with_history(call: &Call, mut task: Value, history: Vec<Value>) -> Response {
    if !call.is_send() && call.params["historyLength"] != 0 {
        task["history"] = history.into();
    }
    reply(call, task)
}

/// A reply whose JSON is written out, since `json!` cannot write all that agents do.
fn raw(body: &str) -> Response {
    ([("content-type", "application/json")], body.to_owned()).into_response()
}

fn raw_task(status_part: &str, artifact_parts: &str) -> Response {
    raw(&format!(
        r#"{{"jsonrpc": "2.0", "id": 1, "result": {{"task": {{"id": "t", "artifacts": [{{"parts": [{artifact_parts}]}}],
            "status": {{"state": "TASK_STATE_COMPLETED", "message": {{"parts": [{status_part}]}}}}}}}}}}"#
    ))
}

#[test]
fn tokens_in_status_messages_give_one_result_streamed_polled_and_after_a_cut() {
    let tokens = || {
        ["Counting...", "{\"n", "\": 1", "2}"]
            .iter()
            .enumerate()
            .map(|(id, text)| said(&id.to_string(), text))
    };
    let script = move |call: &Call| match (&*call.method, call.subject()) {
        ("SendStreamingMessage", "cut") => streamed(
            tokens()
                .take(2)
                .map(|token| status("WORKING", token))
                .collect(),
        ),
        ("SendStreamingMessage", _) => streamed(
            tokens()
                .map(|token| status("WORKING", token))
                .chain([status("COMPLETED", Value::Null)])
                .collect(),
        ),
        _ => with_history(
            call,
            task("t", "COMPLETED"),
            [request()].into_iter().chain(tokens()).collect(),
        ),
    };
    for (agent, send) in [
        (Mock::streaming(script), "go"),
        (Mock::streaming(script), "cut"),
        (Mock::polled(script), "go"),
    ] {
        let muster = calling(&agent);
        let task = muster
            .run_step(&format!("agent: a, send: {send}, {COUNT}"))
            .exits(0)
            .json();
        assert_eq!(task["result"]["s"], json!({"n": 12}));
        muster
            .run(&format!("ledger show {}", task["id"].as_str().unwrap()))
            .stdout_has("accepted, from an earlier message");
        assert!(
            muster.events(&task["id"], "attempt_ended")[0]
                .to_string()
                .contains(r#""found_in":"history""#)
        );
    }
}

#[test]
fn a_message_in_mid_task_is_the_answer_at_an_agent_that_keeps_no_task() {
    let agent = Mock::streaming(|call| match call.is_send() {
        true => streamed(vec![
            json!({"task": task("t", "WORKING")}),
            json!({"message": said("m", "Braga has nine.")}),
            status("COMPLETED", Value::Null),
        ]),
        false => refuse(-32001, "no such task"),
    });
    assert_eq!(
        calling(&agent)
            .run_step("agent: a, expect: any")
            .exits(0)
            .json()["result"]["s"],
        "Braga has nine."
    );
}

#[test]
fn a_history_that_cannot_be_read_just_now_is_waited_for_and_one_given_only_by_number_is_asked_for_so()
 {
    let agent = Mock::polled(|call| match call.params["historyLength"].as_u64() {
        _ if call.is_send() => reply(call, task("t", "COMPLETED")),
        _ if call.nth < 2 => StatusCode::BAD_GATEWAY.into_response(),
        None => reply(call, task("t", "COMPLETED")),
        Some(_) => with_history(
            call,
            task("t", "COMPLETED"),
            vec![request(), said("m", "Nine.")],
        ),
    });
    assert_eq!(
        calling(&agent)
            .run_step("agent: a, expect: any")
            .exits(0)
            .json()["result"]["s"],
        "Nine."
    );
}

#[test]
fn a_failed_read_of_the_history_costs_no_answer() {
    let streaming = Mock::streaming(|call| match call.nth {
        _ if call.is_send() => streamed(vec![
            status("WORKING", said("m", "Nine.")),
            status("COMPLETED", Value::Null),
        ]),
        0 => StatusCode::BAD_GATEWAY.into_response(),
        _ => reply(call, task("t", "COMPLETED")),
    });
    let polled = Mock::polled(|call| match call.nth {
        0 if !call.is_send() => StatusCode::UNAUTHORIZED.into_response(),
        _ => with_history(
            call,
            task("t", "COMPLETED"),
            vec![request(), said("m", "Nine.")],
        ),
    });
    for agent in [streaming, polled] {
        assert_eq!(
            calling(&agent)
                .run_step("agent: a, expect: any")
                .exits(0)
                .json()["result"]["s"],
            "Nine."
        );
    }
}

#[test]
fn an_answer_in_the_artifacts_costs_no_further_call() {
    let agent = Mock::answering();
    calling(&agent).run_step("agent: a, expect: any").exits(0);
    assert!(agent.calls("GetTask").is_empty());
}

#[test]
fn a_direct_message_for_each_token_is_read_to_the_end_of_the_stream() {
    let agent = Mock::streaming(|call| {
        let frames = ["Bra", "ga has", " nine."].map(|token| {
            Ok(format!(
                "data: {}\n\n",
                event(json!({"message": said("m", token)}))
            ))
        });
        let whole = json!({"message": said("m", "Braga has nine.")});
        let cut = stream::once(async {
            tokio::task::yield_now().await;
            Err(std::io::Error::other("cut"))
        });
        let body = match call.subject() {
            "open" => return sse(stream::iter([event(whole)]).chain(stream::pending())),
            "cut" => Body::from_stream(stream::iter(frames).chain(cut)),
            _ => Body::from_stream(stream::iter(frames)),
        };
        ([("content-type", "text/event-stream")], body).into_response()
    });
    let muster = calling(&agent);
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
    for is_one_artifact in [false, true] {
        let turn = AtomicUsize::new(0);
        let agent = Mock::polled(move |call| {
            let turn = match call.is_send() {
                true => {
                    turn.store(call.nth, SeqCst);
                    call.nth
                }
                false => turn.load(SeqCst),
            };
            let parts = TURNS[..=turn].iter().map(|text| json!({"text": text}));
            let mut task = task(
                "t",
                if turn < 2 {
                    "INPUT_REQUIRED"
                } else {
                    "COMPLETED"
                },
            );
            task["artifacts"] = match is_one_artifact {
                true => json!([{"artifactId": "all", "parts": parts.collect::<Value>()}]),
                false => parts
                    .zip(TURNS)
                    .map(|(part, id)| json!({"artifactId": id, "parts": [part]}))
                    .collect(),
            };
            reply(call, task)
        });
        let muster = calling(&agent);
        let task = muster.run_step("agent: a, expect: text").exits(3).json();
        assert_eq!(task["report"]["questions"][0]["text"], TURNS[0]);
        let reply = |text| {
            muster.run(&format!(
                "tasks reply {} {text} --json",
                task["id"].as_str().unwrap()
            ))
        };
        assert_eq!(
            reply("Braga").exits(3).json()["report"]["questions"][0]["text"],
            TURNS[1]
        );
        assert_eq!(reply("Monday").exits(0).json()["result"]["s"], TURNS[2]);
    }
}

#[test]
fn what_an_agent_made_before_its_question_gives_way_to_its_answer_and_to_nothing_less() {
    const ANSWER: &str = "Braga has nine.";
    // The artifact, the question's words, the final status, the step's keys, and its result.
    let cases = [
        (
            r#"{"n": 3}"#,
            Some("Is 3 right?"),
            Some(r#"{"n": 9}"#),
            COUNT,
            Some(json!({"n": 9})),
        ),
        (
            r#"{"n": 3}"#,
            Some("Is 3 right?"),
            Some("Thank you."),
            COUNT,
            Some(json!({"n": 3})),
        ),
        (
            "Which city?",
            Some("Input required"),
            Some(ANSWER),
            "expect: text",
            Some(json!(ANSWER)),
        ),
        (
            "Which city?",
            Some("Which city?"),
            None,
            "expect: any",
            Some(Value::Null),
        ),
        (
            ANSWER,
            Some("Publish it?"),
            Some("Done."),
            "expect: text",
            Some(json!(ANSWER)),
        ),
        (ANSWER, None, None, "expect: any", None),
        (
            ANSWER,
            None,
            None,
            "expect: text, artifact: made",
            Some(json!(ANSWER)),
        ),
    ];
    for (made, question, last, keys, result) in cases {
        let has_reply = AtomicBool::new(false);
        let agent = Mock::polled(move |call| {
            has_reply.fetch_or(call.is_send() && call.nth > 0, SeqCst);
            let (state, words) = match has_reply.load(SeqCst) {
                true => ("COMPLETED", last),
                false => ("INPUT_REQUIRED", question),
            };
            let mut task = task("t", state);
            task["status"]["message"] = words.map(|words| said(state, words)).into();
            task["artifacts"] = json!([{"artifactId": "made", "parts": [{"text": made}]}]);
            reply(call, task)
        });
        let muster = calling(&agent);
        let task = muster
            .run_step(&format!("agent: a, {keys}"))
            .exits(3)
            .json();
        let task = muster
            .run(&format!(
                "tasks reply {} yes --json",
                task["id"].as_str().unwrap()
            ))
            .json();
        let accepted =
            (task["children"][0]["outcome"] == "accepted").then(|| task["result"]["s"].clone());
        assert_eq!(accepted, result, "{task}");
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
        _ => b"\x1f\x8b\x08\x00\x00".to_vec().into_response(),
    });
    let muster = calling(&agent);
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
        assert_eq!(
            run(send).exits(1).stdout_has(cause).json()["children"][0]["outcome"],
            "invalid"
        );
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
    let request =
        envelope("SendMessage", message("m", json!({"n": "BIG"}))).replace("\"BIG\"", BIG);
    let server = muster.serve("");
    let (status, body) = post(&format!("{}/a2a", server.url), &[], request);
    assert!(
        status == 400 && body.contains("send it as a string"),
        "{body}"
    );
    assert_eq!(muster.run("tasks list --json").json(), json!([]));
}

#[test]
fn formats_are_checked_in_a_plans_schema_and_not_in_a_cards() {
    let schema = json!({"$schema": "http://json-schema.org/draft-07/schema#", "type": "string", "format": "date"});
    let params = json!({"schemas": [{"mediaType": "application/vnd.due+json", "schema": schema}]});
    let card = json!({"defaultOutputModes": ["application/vnd.due+json"],
        "capabilities": {"extensions": [{"uri": agent_card::SCHEMAS_URI, "params": params}]}});
    let agent = Mock::with_card(card, |call| reply(call, done("t", json!(call.subject()))));
    let muster = calling(&agent);
    muster.run_step("agent: a, send: soon").exits(0);
    let own = "agent: a, expect: { type: string, format: date }";
    muster
        .run_step(&format!("{own}, send: soon"))
        .exits(1)
        .stdout_has("is not a \\\"date\\\"");
    muster
        .run_step(&format!("{own}, send: '2027-01-31'"))
        .exits(0);
}
