//! The wire format: the JSON that the types write and accept, A2A 0.3, and HTTP+JSON paths.
#![cfg(test)]

use a2a_types::*;
use serde_json::{Value, from_value, json, to_value};

#[test]
fn a_task_is_written_as_it_was_read() {
    let wire = json!({
        "id": "t",
        "contextId": "c",
        "status": {
            "state": "TASK_STATE_INPUT_REQUIRED",
            "timestamp": "2026-01-01T12:00:30.000Z",
            "message": {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "which?"}]},
        },
        "artifacts": [{"artifactId": "a", "name": "n", "parts": [
            {"data": {"big": 9007199254740993u64}},
            {"data": null},
            {"url": "https://files.example/x"},
            {
                "raw": "+/8=",
                "filename": "x.bin",
                "mediaType": "application/octet-stream",
                "metadata": {"k": 1},
            },
        ]}],
        "metadata": {"k": [1]},
    });
    let task: Task = from_value(wire.clone()).unwrap();
    assert_eq!(to_value(task).unwrap(), wire);
}

#[test]
fn other_spellings_of_protojson_are_read() {
    let wire = json!({
        "id": "t", "context_id": "c", "history": null, "kind": "task",
        "status": {"state": 3, "timestamp": "2026-01-01 12:00"},
        "artifacts": [{
            "artifact_id": "a",
            "name": "",
            "parts": [{"text": "x", "data": null}, {"raw": "-_8"}],
        }],
    });
    let task: Task = from_value(wire).unwrap();
    assert_eq!(task.status.state, TaskState::Completed);
    assert_eq!(task.status.timestamp, None);
    assert_eq!(task.context_id.as_str(), "c");
    assert_eq!(
        task.artifacts[0].parts,
        [Part::text("x"), Content::Raw(vec![0xfb, 0xff]).into()]
    );
    for count in [json!(3), json!(3.0), json!("3")] {
        let request: ListTasksRequest = from_value(json!({"pageSize": count})).unwrap();
        assert_eq!(request.page_size, Some(3));
    }
}

#[test]
fn an_unknown_state_is_tolerated_in_a_task_and_refused_in_a_filter() {
    let status: TaskStatus = from_value(json!({"state": "TASK_STATE_DOZING"})).unwrap();
    assert_eq!(status.state, TaskState::Unspecified);
    assert!(from_value::<ListTasksRequest>(json!({"status": "TASK_STATE_DOZING"})).is_err());
}

#[test]
fn a_part_holds_exactly_one_content_of_bounded_depth() {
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
fn an_artifact_update_appends_if_flagged_and_otherwise_replaces() {
    let mut task = Task::default();
    for (id, text, append) in [
        ("a", "draft", false),
        ("a", "one", false),
        ("b", "unseen", true),
        ("a", "two", true),
    ] {
        let artifact = json!({"artifactId": id, "parts": [{"text": text}]});
        let update = json!({"taskId": "t", "append": append, "artifact": artifact});
        task.apply(from_value(json!({"artifactUpdate": update})).unwrap());
    }
    // A final snapshot with no artifacts must not erase those that were streamed.
    let snapshot = json!({"id": "t", "status": {"state": "TASK_STATE_COMPLETED"}});
    task.apply(from_value(json!({"task": snapshot})).unwrap());
    assert_eq!(
        task.artifacts[0].parts,
        [Part::text("one"), Part::text("two")]
    );
    assert_eq!(task.artifacts[1].parts, [Part::text("unseen")]);
}

#[test]
fn a_patch_number_in_a_version_is_ignored() {
    assert_eq!("1.0.1".parse(), Ok(ProtocolVersion::V1_0));
    assert!("1".parse::<ProtocolVersion>().is_err());
}

/// The same JSON, as each version of the protocol writes it.
struct InBothVersions {
    v1: Value,
    v03: Value,
}

/// A message with every type of part. The values `"mine"` are user data under keys that the
/// protocol also uses, and must not be translated.
fn message() -> InBothVersions {
    InBothVersions {
        v1: json!({
            "messageId": "m",
            "role": "ROLE_USER",
            "metadata": {"role": "mine", "kind": "mine"},
            "parts": [
                {"text": "hi"},
                {"data": {"kind": "mine"}},
                {"data": [1], "metadata": {}},
                {"raw": "AA==", "filename": "a", "mediaType": "image/png"},
                {"url": "https://f.example"},
            ],
        }),
        v03: json!({
            "kind": "message",
            "messageId": "m",
            "role": "user",
            "metadata": {"role": "mine", "kind": "mine"},
            "parts": [
                {"kind": "text", "text": "hi"},
                {"kind": "data", "data": {"kind": "mine"}},
                {"kind": "data", "data": {"value": [1]}, "metadata": {"data_part_compat": true}},
                {"kind": "file", "file": {"bytes": "AA==", "name": "a", "mimeType": "image/png"}},
                {"kind": "file", "file": {"uri": "https://f.example"}},
            ],
        }),
    }
}

fn webhook() -> InBothVersions {
    InBothVersions {
        v1: json!({"url": "u", "authentication": {"scheme": "Bearer", "credentials": "c"}}),
        v03: json!({"url": "u", "authentication": {"schemes": ["Bearer"], "credentials": "c"}}),
    }
}

#[test]
fn parameters_are_translated_to_and_from_0_3() {
    let cases = [
        (
            Method::SendMessage,
            json!({
                "message": message().v1,
                "configuration": {
                    "returnImmediately": true,
                    "taskPushNotificationConfig": webhook().v1,
                },
            }),
            json!({
                "message": message().v03,
                "configuration": {"blocking": false, "pushNotificationConfig": webhook().v03},
            }),
        ),
        (
            Method::SendMessage,
            json!({"configuration": {"returnImmediately": false}}),
            json!({"configuration": {"blocking": true}}),
        ),
        (
            Method::CreateTaskPushNotificationConfig,
            json!({"taskId": "t", "url": "u"}),
            json!({"taskId": "t", "pushNotificationConfig": {"url": "u"}}),
        ),
        (
            Method::GetTaskPushNotificationConfig,
            json!({"taskId": "t", "id": "w"}),
            json!({"id": "t", "pushNotificationConfigId": "w"}),
        ),
        (
            Method::ListTaskPushNotificationConfigs,
            json!({"taskId": "t"}),
            json!({"id": "t"}),
        ),
    ];
    for (method, v1, v03) in cases {
        assert_eq!(Translation::ToV03.params(method, v1.clone()), v03);
        assert_eq!(Translation::FromV03.params(method, v03), v1);
    }
}

#[test]
fn results_are_translated_to_and_from_0_3() {
    let cases = [
        (
            Method::GetTask,
            json!({
                "id": "t",
                "status": {"state": "TASK_STATE_UNSPECIFIED"},
                "history": [message().v1],
            }),
            json!({
                "kind": "task",
                "id": "t",
                "status": {"state": "unknown"},
                "history": [message().v03],
            }),
        ),
        (
            Method::SubscribeToTask,
            json!({"statusUpdate": {"status": {"state": "TASK_STATE_INPUT_REQUIRED"}}}),
            json!({"kind": "status-update", "status": {"state": "input-required"}, "final": true}),
        ),
        (
            Method::ListTaskPushNotificationConfigs,
            json!({"configs": [webhook().v1]}),
            json!([{"pushNotificationConfig": webhook().v03}]),
        ),
        (
            Method::DeleteTaskPushNotificationConfig,
            json!({}),
            json!(null),
        ),
    ];
    for (method, v1, v03) in cases {
        assert_eq!(Translation::ToV03.result(method, v1.clone()), v03);
        assert_eq!(Translation::FromV03.result(method, v03), v1);
    }
}

#[test]
fn any_id_and_tenant_survive_a_round_trip_through_a_path() {
    for method in Method::all() {
        let params = json!({"tenant": "tasks", "id": "a/b:cancel é%2F", "taskId": "?#"});
        let mut not_in_path = params.as_object().unwrap().clone();
        let path = method.path(&mut not_in_path);
        // The tenant is named `tasks`, so a route with no tenant may match too. Those come first.
        let (matched, mut fields) = Method::match_path(&path)
            .filter(|(candidate, _)| candidate.accepts_verb(method.verb()))
            .last()
            .unwrap();
        fields.extend(not_in_path);
        assert_eq!(matched, method, "{path}");
        assert_eq!(json!(fields), params, "{path}");
    }
}
