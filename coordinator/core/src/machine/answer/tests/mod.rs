//! Answers in the shapes that real agents give them.

mod kept;
mod pieces;
mod property;
mod pruning;
mod replies;
mod sources;
mod text;

use super::Answer;
use crate::plan::{Expect, Schema};
use a2a_types::{Task, unreadable};
use serde_json::{Value, json};

fn schema(schema: Value) -> Expect {
    Expect::Schema(Schema::compile(&schema).ok().unwrap())
}

/// Expects an object with an integer `n`.
fn count_schema() -> Expect {
    schema(json!({"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}}))
}

/// A completed task with these fields, read as a connector reads it. `<D83D>` stands for the escape
/// `\uD83D`.
fn completed(mut fields: Value) -> Task {
    fields["id"] = "t".into();
    fields["status"]["state"] = "TASK_STATE_COMPLETED".into();
    let wire = fields
        .to_string()
        .replace("<D83D>", "\\uD83D")
        .replace("<DE00>", "\\uDE00");
    serde_json::from_slice(&unreadable::mark(wire.into())).unwrap()
}

fn result_of(fields: Value, expect: &Expect) -> Result<Value, String> {
    Answer::of_task(completed(fields))?
        .result(expect, None)
        .map(|found| found.value)
}

fn agent_message(text: &str) -> Value {
    json!({"messageId": text, "role": "ROLE_AGENT", "parts": [{"text": text}]})
}

fn user_message(text: &str) -> Value {
    json!({"messageId": text, "role": "ROLE_USER", "parts": [{"text": text}]})
}

/// One artifact with these parts.
fn with_parts(parts: Value) -> Value {
    json!({"artifacts": [{"artifactId": "out", "parts": parts}]})
}

/// One artifact that came in these chunks.
fn in_chunks(chunks: &[&str]) -> Value {
    with_parts(chunks.iter().map(|text| json!({"text": text})).collect())
}

/// An artifact for each text, all with this name.
fn in_artifacts(name: Option<&str>, texts: &[&str]) -> Value {
    let artifact = |(index, text)| {
        let id = format!("a{index}");
        json!({"artifactId": id, "name": name, "parts": [{"text": text}]})
    };
    json!({"artifacts": texts.iter().enumerate().map(artifact).collect::<Value>()})
}

/// A message for each text, after the request.
fn in_history(texts: &[&str]) -> Value {
    let history: Value = [user_message("Count them.")]
        .into_iter()
        .chain(texts.iter().map(|text| agent_message(text)))
        .collect();
    json!({"history": history})
}

/// Adds a final status message with this text.
fn with_status(mut fields: Value, text: &str) -> Value {
    fields["status"]["message"] = agent_message(text);
    fields["status"]["message"]["messageId"] = "final".into();
    fields
}

#[track_caller]
fn assert_invalid(outcome: Result<Value, String>, cause: &str) {
    assert!(
        outcome.as_ref().is_err_and(|why| why.contains(cause)),
        "no `{cause}` in {outcome:?}"
    );
}
