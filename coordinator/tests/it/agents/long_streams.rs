//! Streams that last: those that repeat their whole text, never end, or have nothing to say.

use crate::support::harness::*;
use crate::support::mock::*;
use axum::response::Response;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use std::sync::atomic::Ordering::SeqCst;

/// Together, the texts so far of this many tokens are longer than an answer may be.
const TOKENS: usize = 100;
const WORDS_PER_TOKEN: usize = 1700;

fn text_so_far(tokens: usize) -> String {
    "word ".repeat(tokens * WORDS_PER_TOKEN)
}

fn agent_message(id: &str, text: &str) -> Value {
    json!({"messageId": id, "role": "ROLE_AGENT", "parts": [{"text": text}]})
}

/// The event that carries the first `tokens` tokens in this `shape`.
fn event_with_text_so_far(shape: &str, tokens: usize) -> Value {
    let text = text_so_far(tokens);
    let new_id = tokens.to_string();
    let artifact = |id: &str| json!({"artifactId": id, "parts": [{"text": text}]});
    let update = |id: &str| json!({"artifactUpdate": {"taskId": "t", "artifact": artifact(id)}});
    match shape {
        "replaced" => update("same"),
        "artifacts" => update(&new_id),
        "statuses" => {
            let message = agent_message(&new_id, &text);
            let status = json!({"state": "TASK_STATE_WORKING", "message": message});
            json!({"statusUpdate": {"taskId": "t", "status": status}})
        }
        "messages" => json!({"message": agent_message(&new_id, &text)}),
        "snapshots" => {
            let mut task = task("t", "WORKING");
            task["artifacts"] = json!([artifact("same")]);
            json!({"task": task})
        }
        other => panic!("there is no shape `{other}`"),
    }
}

/// Sends the whole text again with each token, in the shape that the message's text names.
fn repeating_agent(call: &Call) -> Response {
    if !call.is_send() {
        // It stores more notes than Muster keeps of the stream, but not the answer.
        let note = |number: usize| agent_message(&format!("n{number}"), "Working on it");
        let mut stored = task("t", "WORKING");
        stored["history"] = (0..TOKENS / 2).map(note).collect();
        return reply(call, stored);
    }
    let shape = call.subject().to_owned();
    let has_task = shape != "messages";
    let snapshot = |state| has_task.then(|| json!({"task": task("t", state)}));
    let tokens = (1..=TOKENS).map(move |tokens| event_with_text_so_far(&shape, tokens));
    let events = snapshot("WORKING")
        .into_iter()
        .chain(tokens)
        .chain(snapshot("COMPLETED"));
    sse(stream::iter(events).map(rpc_result))
}

#[test]
fn an_agent_may_send_its_whole_text_again_with_each_token() {
    let sent_bytes: usize = (1..=TOKENS).map(|tokens| text_so_far(tokens).len()).sum();
    assert!(sent_bytes > a2a_types::MAX_BODY_BYTES);

    let muster = Muster::new();
    let agent = Mock::streaming(repeating_agent);
    muster.add_agent("a", &agent.url);
    for shape in ["replaced", "artifacts", "statuses", "messages", "snapshots"] {
        let step = format!("agent: a, expect: text, send: {shape}");
        let task = muster.run_step(&step).exits(0).json();
        assert!(task["result"]["s"] == text_so_far(TOKENS), "{shape}");
    }
}

#[test]
fn an_endless_stream_of_notes_ends_at_its_deadline() {
    let agent = Mock::streaming(|call| match call.method.as_str() {
        "SendStreamingMessage" => {
            let note = event_with_text_so_far("statuses", 1);
            sse(stream::repeat(rpc_result(note)))
        }
        _ => reply(call, task("t", "CANCELED")),
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    let step = "agent: a, expect: text, deadline: 3s";
    let task = muster.run_step(step).exits(1).json();
    assert_eq!(task["children"][0]["outcome"], "timed_out");
}

#[test]
fn a_quiet_watch_is_kept_alive_and_each_of_its_lines_is_still_json() {
    let muster = Muster::new();
    let (agent, gate) = gated();
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    let id = id.as_str().unwrap();
    let watcher = muster.start(&format!("tasks watch {id}"));

    let url = format!("{}/api/v1/tasks/{id}/watch", server.url);
    let request = HTTP.get(url).bearer_auth(muster.operator_token());
    let body = RUNTIME.block_on(async {
        let mut response = request.send().await.unwrap();
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.unwrap() {
            body.extend_from_slice(&chunk);
            // The task goes on only once two keep-alives have come.
            if body.windows(3).any(|bytes| bytes == b"\n  ") {
                gate.store(true, SeqCst);
            }
        }
        String::from_utf8(body).unwrap()
    });
    assert!(gate.load(SeqCst), "{body}");
    for line in body.lines() {
        let progress: Value = line.parse().unwrap();
        assert!(progress["seq"].is_number(), "{line}");
    }
    watcher.finish().exits(0);
}
