//! Models that stream.

use super::*;
use crate::support::chat::{MockModel, model_reply};

fn delta(delta: Value) -> Value {
    json!({"model": "small-2026-01", "choices": [{"index": 0, "delta": delta}]})
}

fn finish(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

fn muster_with(model: &MockModel) -> Muster {
    let muster = Muster::new();
    model.add_to(&muster, "m");
    muster
}

#[test]
fn a_model_s_tokens_are_relayed_without_its_reasoning_and_are_counted() {
    let script = EventScript::default();
    let chunks = script.clone();
    let model = MockModel::new(move |_, _| sse(chunks.events_from(0).take(6)));
    let muster = muster_with(&model);
    muster.add_plan("p", &streaming_plan("model: m"));
    let server = muster.serve("");
    let mut window = ChatWindow::send(&server);
    script.add(delta(
        json!({"role": "assistant", "reasoning_content": "A secret."}),
    ));
    script.add(delta(json!({"content": "<think>Another.</think>\n"})));
    script.add(delta(json!({"content": "Braga has"})));
    window.wait_for_text("Braga has");
    script.add(delta(json!({"content": " nine."})));
    script.add(finish("stop"));
    script.add(json!({"choices": [], "usage": {"prompt_tokens": 90, "completion_tokens": 7}}));
    window.wait_for_state(TaskState::Completed);

    assert_eq!(window.printed(), "Braga has nine.");
    assert_eq!(model.requests()[0]["stream"], true);
    let ended = json!(muster.events(&json!(window.task.id), "attempt_ended")).to_string();
    assert!(
        ended.contains("small-2026-01") && ended.contains(":90"),
        "{ended}"
    );
}

#[test]
fn a_stream_that_is_cut_short_or_fails_is_never_a_result() {
    let endings = [
        (None, "ended before the answer did"),
        (Some(finish("length")), "cut short at its limit"),
        (
            Some(json!({"error": {"message": "the GPU fell over"}})),
            "the GPU fell over",
        ),
    ];
    for (ending, cause) in endings {
        let model = MockModel::new(move |_, _| {
            let start = delta(json!({"content": "Braga has"}));
            sse(stream::iter([start].into_iter().chain(ending.clone())))
        });
        let output = muster_with(&model)
            .run_step("model: m, stream: true, idempotent: false, on_unavailable: fail");
        assert_contains(&output.exits(1).json()["children"][0]["detail"], cause);
    }
}

#[test]
fn a_server_that_cannot_stream_may_answer_at_once() {
    let model = MockModel::new(|_, _| model_reply("Nine."));
    let task = muster_with(&model)
        .run_step("model: m, stream: true")
        .exits(0)
        .json();
    assert_eq!(task["result"]["s"], "Nine.");
}
