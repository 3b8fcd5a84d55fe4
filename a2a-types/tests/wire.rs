//! What is written, and what is read.
#![cfg(test)]

use a2a_types::*;
use serde_json::{Value, from_value, json, to_value};

#[test]
fn a_task_is_written_as_it_was_read() {
    let wire = json!({
        "id": "t", "contextId": "c",
        "status": {"state": "TASK_STATE_INPUT_REQUIRED", "timestamp": "2026-01-01T12:00:30.000Z",
                   "message": {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "which?"}]}},
        "artifacts": [{"artifactId": "a", "name": "n", "parts": [
            {"data": {"big": 9007199254740993u64}}, {"data": null}, {"url": "https://files.example/x"},
            {"raw": "+/8=", "filename": "x.bin", "mediaType": "application/octet-stream", "metadata": {"k": 1}}]}],
        "metadata": {"k": [1]}});
    assert_eq!(
        to_value(from_value::<Task>(wire.clone()).unwrap()).unwrap(),
        wire
    );
}

#[test]
fn other_spellings_of_protojson_are_read() {
    let task: Task = from_value(json!({
        "id": "t", "context_id": "c", "history": null, "kind": "task",
        "status": {"state": 3, "timestamp": "2026-01-01 12:00"},
        "artifacts": [{"artifact_id": "a", "name": "", "parts": [{"text": "x", "data": null}, {"raw": "-_8"}]}]}))
    .unwrap();
    assert_eq!(
        (
            task.status.state,
            task.status.timestamp,
            task.context_id.as_str()
        ),
        (TaskState::Completed, None, "c")
    );
    assert_eq!(
        task.artifacts[0].parts,
        [Part::text("x"), Content::Raw(vec![0xfb, 0xff]).into()]
    );
    for count in [json!(3), json!(3.0), json!("3")] {
        assert_eq!(
            from_value::<ListTasksRequest>(json!({"pageSize": count}))
                .unwrap()
                .page_size,
            Some(3)
        );
    }
}

#[test]
fn an_unknown_state_is_tolerated_in_a_task_and_refused_in_a_filter() {
    assert_eq!(
        from_value::<TaskStatus>(json!({"state": "TASK_STATE_DOZING"}))
            .unwrap()
            .state,
        TaskState::Unspecified
    );
    assert!(from_value::<ListTasksRequest>(json!({"status": "TASK_STATE_DOZING"})).is_err());
}

#[test]
fn a_part_holds_exactly_one_thing_of_bounded_depth() {
    let nested = |depth| (0..depth).fold(Value::Null, |inner, _| json!([inner]));
    assert!(from_value::<Part>(json!({"data": nested(MAX_JSON_DEPTH)})).is_ok());
    for wrong in [
        json!({}),
        json!({"text": "a", "url": "b"}),
        json!({"raw": "!"}),
        json!({"data": nested(MAX_JSON_DEPTH + 1)}),
    ] {
        assert!(from_value::<Part>(wrong.clone()).is_err(), "{wrong}");
    }
}

#[test]
fn chunks_append_and_anything_else_replaces() {
    let mut task = Task::default();
    for (id, text, append) in [
        ("a", "draft", false),
        ("a", "one", false),
        ("b", "unseen", true),
        ("a", "two", true),
    ] {
        let artifact = json!({"artifactId": id, "parts": [{"text": text}]});
        task.apply(
            from_value(
                json!({"artifactUpdate": {"taskId": "t", "append": append, "artifact": artifact}}),
            )
            .unwrap(),
        );
    }
    task.apply(
        from_value(json!({"task": {"id": "t", "status": {"state": "TASK_STATE_COMPLETED"}}}))
            .unwrap(),
    );
    assert_eq!(
        task.artifacts[0].parts,
        [Part::text("one"), Part::text("two")]
    );
    assert_eq!(task.artifacts[1].parts, [Part::text("unseen")]);
}

#[test]
fn a_patch_number_plays_no_part_in_a_version() {
    assert_eq!("1.0.1".parse(), Ok(ProtocolVersion::V1_0));
    assert!("1".parse::<ProtocolVersion>().is_err());
}

#[test]
fn each_operation_in_0_3_is_written_as_that_version_has_it_and_read_back() {
    use a2a_types::{Method::*, Translation};
    let message = json!({"messageId": "m", "role": "ROLE_USER", "metadata": {"role": "mine", "kind": "mine"}, "parts": [
        {"text": "hi"}, {"data": {"kind": "mine"}}, {"data": [1], "metadata": {}},
        {"raw": "AA==", "filename": "a", "mediaType": "image/png"}, {"url": "https://f.example"}]});
    let old_message = json!({"kind": "message", "messageId": "m", "role": "user", "metadata": {"role": "mine", "kind": "mine"}, "parts": [
        {"kind": "text", "text": "hi"}, {"kind": "data", "data": {"kind": "mine"}},
        {"kind": "data", "data": {"value": [1]}, "metadata": {"data_part_compat": true}},
        {"kind": "file", "file": {"bytes": "AA==", "name": "a", "mimeType": "image/png"}},
        {"kind": "file", "file": {"uri": "https://f.example"}}]});
    let webhook = json!({"url": "u", "authentication": {"scheme": "Bearer", "credentials": "c"}});
    let old_webhook =
        json!({"url": "u", "authentication": {"schemes": ["Bearer"], "credentials": "c"}});
    let requests = [
        (
            SendMessage,
            json!({"message": message, "configuration": {"returnImmediately": true, "taskPushNotificationConfig": webhook}}),
            json!({"message": old_message, "configuration": {"blocking": false, "pushNotificationConfig": old_webhook}}),
        ),
        (
            SendMessage,
            json!({"configuration": {"returnImmediately": false}}),
            json!({"configuration": {"blocking": true}}),
        ),
        (
            CreateTaskPushNotificationConfig,
            json!({"taskId": "t", "url": "u"}),
            json!({"taskId": "t", "pushNotificationConfig": {"url": "u"}}),
        ),
        (
            GetTaskPushNotificationConfig,
            json!({"taskId": "t", "id": "w"}),
            json!({"id": "t", "pushNotificationConfigId": "w"}),
        ),
        (
            ListTaskPushNotificationConfigs,
            json!({"taskId": "t"}),
            json!({"id": "t"}),
        ),
    ];
    for (method, new, old) in requests {
        assert_eq!(
            (
                Translation::Down.params(method, new.clone()),
                Translation::Up.params(method, old.clone())
            ),
            (old, new)
        );
    }
    let results = [
        (
            GetTask,
            json!({"id": "t", "status": {"state": "TASK_STATE_UNSPECIFIED"}, "history": [message]}),
            json!({"kind": "task", "id": "t", "status": {"state": "unknown"}, "history": [old_message]}),
        ),
        (
            SubscribeToTask,
            json!({"statusUpdate": {"status": {"state": "TASK_STATE_INPUT_REQUIRED"}}}),
            json!({"kind": "status-update", "status": {"state": "input-required"}, "final": true}),
        ),
        (
            ListTaskPushNotificationConfigs,
            json!({"configs": [webhook]}),
            json!([{"pushNotificationConfig": old_webhook}]),
        ),
        (DeleteTaskPushNotificationConfig, json!({}), json!(null)),
    ];
    for (method, new, old) in results {
        assert_eq!(
            (
                Translation::Down.result(method, new.clone()),
                Translation::Up.result(method, old.clone())
            ),
            (old, new)
        );
    }
}

#[test]
fn any_id_and_tenant_come_back_from_their_path() {
    use a2a_types::Method;
    for method in Method::all() {
        let odd = json!({"tenant": "tasks", "id": "a/b:cancel é%2F", "taskId": "?#"});
        let mut rest = odd.as_object().unwrap().clone();
        let path = method.path(&mut rest);
        let (found, mut fields) = Method::at_path(&path)
            .filter(|(found, _)| found.takes_verb(method.verb()))
            .last()
            .unwrap();
        fields.extend(rest);
        assert_eq!((found, json!(fields)), (method, odd), "{path}");
    }
}
