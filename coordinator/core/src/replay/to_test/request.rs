//! The keys of a test that say what its task is given.

use super::answers::plain_value;
use super::start_time;
use crate::machine::{EventKind, take_labels_from_message};
use crate::replay::Recording;
use a2a_types::Part;
use muster_base::Label;
use serde_json::{Map, Value, json};

pub(super) fn keys(recording: &Recording) -> Map<String, Value> {
    let state = recording.state();
    let request = recording.request();
    let mut message = request.message.clone();
    take_labels_from_message(&mut message);

    let mut given_task = json!({"id": state.id, "caller": state.caller});
    if let Some(context) = &message.context_id {
        given_task["context_id"] = json!(context);
    }
    let mut given_message = json!({"id": message.message_id});
    if !message.metadata.is_empty() {
        given_message["metadata"] = json!(message.metadata);
    }
    let content = input_and_text(&message.parts).unwrap_or_else(|| {
        given_message["parts"] = json!(message.parts);
        Map::new()
    });

    let mut test = Map::new();
    test.insert(
        "start_time".into(),
        json!(start_time(recording).timestamp()),
    );
    test.insert("task".into(), given_task);
    test.insert("message".into(), given_message);
    test.extend(content);
    let lists_and_maps = [
        ("history", request.history.clone().unwrap_or_default()),
        ("labels", callers_labels(recording).into()),
        ("skills", skills(recording)),
    ];
    for (key, value) in lists_and_maps {
        if ![Value::Null, json!([]), json!({})].contains(&value) {
            test.insert(key.into(), value);
        }
    }
    test
}

/// `None` if those two keys would not give exactly these parts.
fn input_and_text(parts: &[Part]) -> Option<Map<String, Value>> {
    let values: Option<Vec<_>> = parts.iter().map(plain_value).collect();
    let values = values?;
    let keys: &[&str] = match &values[..] {
        [Value::String(_)] => &["text"],
        [_] => &["input"],
        [data, Value::String(_)] if !data.is_string() => &["input", "text"],
        _ => return None,
    };
    Some(keys.iter().map(ToString::to_string).zip(values).collect())
}

/// The task's labels, less those that its plan or Muster gave it.
fn callers_labels(recording: &Recording) -> Map<String, Value> {
    let of_plan = &recording.program().root.labels;
    let is_callers =
        |key: &str| key != Label::SCHEDULE_KEY && of_plan.iter().all(|(own, _)| own != key);
    let labels = recording.request().labels.iter();
    labels
        .filter(|(key, _)| is_callers(key))
        .map(|(key, value)| (key.to_owned(), value.into()))
        .collect()
}

fn skills(recording: &Recording) -> Value {
    match &recording.events()[0].kind {
        EventKind::TaskCreated { offers, .. } => json!(offers),
        _ => Value::Null,
    }
}
