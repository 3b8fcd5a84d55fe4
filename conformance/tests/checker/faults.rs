//! For each check, one or more agents that break it.

use crate::edits::{
    INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR, TASK_NOT_CANCELABLE,
    TASK_NOT_FOUND, UNSUPPORTED_OPERATION, VERSION_NOT_SUPPORTED, mask_error, refuse, remove,
    replace,
};
use crate::faulty_agent::{Call, Fault, NO_FAULT, use_only};
use agent_card::{AgentCard, Binding, Interface};
use axum::http::StatusCode;
use serde_json::{Value, json};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

const GRPC_INTERNAL: i32 = 13;

// A hook is a plain function, so one that needs memory keeps it here. Each serves a single fault.
static FIRST_TASK_ID: OnceLock<Value> = OnceLock::new();
static TASK_IDS_READ_BY_JSONRPC: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// A fault, and the checks that must fail because of it. No other check may fail.
pub(crate) struct FaultCase {
    /// The id of the check that the fault is meant for.
    pub check: &'static str,
    /// Other checks that the same fault cannot help breaking.
    pub also_fails: &'static [&'static str],
    pub fault: Fault,
}

pub(crate) fn all() -> Vec<FaultCase> {
    let groups = [
        card_faults(),
        version_faults(),
        message_faults(),
        task_faults(),
        list_faults(),
        stream_faults(),
        capability_faults(),
        error_faults(),
        shape_faults(),
    ];
    groups.into_iter().flatten().collect()
}

fn breaks(check: &'static str, fault: Fault) -> FaultCase {
    FaultCase {
        check,
        also_fails: &[],
        fault,
    }
}

fn on_reply(method_prefix: &'static str, edit_reply: fn(&Call, &mut Value)) -> Fault {
    Fault {
        method_prefix,
        edit_reply,
        ..NO_FAULT
    }
}

fn on_request(method_prefix: &'static str, edit_request: fn(&mut Call)) -> Fault {
    Fault {
        method_prefix,
        edit_request,
        ..NO_FAULT
    }
}

fn use_only_rest(card: &mut AgentCard) {
    use_only(card, Binding::HttpJson);
}

fn use_only_grpc(card: &mut AgentCard) {
    use_only(card, Binding::Grpc);
}

/// Leaves out a task's artifacts on HTTP+JSON, if the task has been read on JSON-RPC before.
fn drop_artifacts_on_second_binding(_: &Call, json: &mut Value) {
    let mut seen_ids = TASK_IDS_READ_BY_JSONRPC.lock().unwrap();
    // On HTTP+JSON the top-level `id` is the task's. On JSON-RPC it is the request's, a number.
    if seen_ids.iter().any(|id| json["id"] == *id) {
        remove(json, "/artifacts");
    } else if let Some(id) = json["result"]["id"].as_str() {
        seen_ids.push(id.into());
    }
}

fn card_faults() -> Vec<FaultCase> {
    vec![
        breaks(
            "card.served",
            Fault {
                method_prefix: "card",
                edit_head: |head| head.status = StatusCode::NOT_FOUND,
                ..NO_FAULT
            },
        ),
        breaks(
            "card.required",
            on_reply("card", |_, card| remove(card, "/skills/0/tags")),
        ),
        breaks(
            "card.camel-case",
            on_reply("card", |_, card| {
                card["icon_url"] = json!("https://icon.example")
            }),
        ),
        breaks(
            "card.version",
            on_reply("card", |_, card| {
                replace(
                    card,
                    "/supportedInterfaces/0/protocolVersion",
                    json!("1.0.0"),
                )
            }),
        ),
        breaks(
            "card.max-age",
            Fault {
                edit_head: |head| {
                    head.headers.remove("cache-control");
                },
                ..NO_FAULT
            },
        ),
        breaks(
            "card.etag",
            Fault {
                edit_head: |head| {
                    head.headers.remove("etag");
                },
                ..NO_FAULT
            },
        ),
        breaks(
            "card.last-modified",
            Fault {
                edit_head: |head| {
                    head.headers.remove("last-modified");
                },
                ..NO_FAULT
            },
        ),
    ]
}

fn version_faults() -> Vec<FaultCase> {
    vec![
        breaks(
            "interface.answers",
            on_reply("GetTask", |_, json| refuse(json, METHOD_NOT_FOUND)),
        ),
        breaks(
            "version.unsupported",
            on_request("", |call| {
                if call.header("a2a-version") == "99.0" {
                    call.set_header("a2a-version", "1.0")
                }
            }),
        ),
        breaks(
            "version.empty",
            on_request("", |call| {
                if call.header("a2a-version").is_empty() {
                    call.set_header("a2a-version", "1.0")
                }
            }),
        ),
        breaks(
            "version.patch",
            on_reply("", |call, json| {
                if call.header("a2a-version") == "1.0.1" {
                    refuse(json, VERSION_NOT_SUPPORTED)
                }
            }),
        ),
        breaks(
            "extension.unknown",
            on_reply("", |call, json| {
                if call.header("a2a-extensions").contains(',') {
                    refuse(json, INVALID_PARAMS)
                }
            }),
        ),
        breaks(
            "extension.required",
            on_request("", |call| call.set_header("a2a-extensions", "urn:needed")),
        ),
    ]
}

fn message_faults() -> Vec<FaultCase> {
    vec![
        breaks(
            "send.result",
            on_reply("SendMessage", |_, json| {
                if let Some(result) = json.get_mut("result") {
                    result["message"] = result["task"]["history"][0].clone();
                }
            }),
        ),
        breaks(
            "send.result",
            Fault {
                edit_card: |card| card.capabilities = Default::default(),
                ..on_reply("SendMessage", |_, json| refuse(json, METHOD_NOT_FOUND))
            },
        ),
        breaks(
            "send.blocks",
            on_reply("SendMessage", |_, json| {
                replace(
                    json,
                    "/result/task/status/state",
                    json!("TASK_STATE_WORKING"),
                )
            }),
        ),
        breaks(
            "send.returns-immediately",
            Fault {
                slow_task_time: Duration::from_secs(4),
                ..on_request("SendMessage", |call| {
                    remove(&mut call.body, "/params/configuration")
                })
            },
        ),
        breaks(
            "send.unique-ids",
            on_reply("SendMessage", |call, json| {
                let is_blocking = call.body["params"]["configuration"].is_null();
                if is_blocking && let Some(id) = json.pointer_mut("/result/task/id") {
                    *id = FIRST_TASK_ID.get_or_init(|| id.clone()).clone();
                }
            }),
        ),
        breaks(
            "send.unknown-task",
            on_reply("SendMessage", mask_error::<TASK_NOT_FOUND>),
        ),
        breaks(
            "send.ended-task",
            on_reply("SendMessage", mask_error::<UNSUPPORTED_OPERATION>),
        ),
        breaks(
            "send.validates",
            on_request("SendMessage", |call| {
                if call.message()["parts"] == json!([]) {
                    replace(
                        &mut call.body,
                        "/params/message/parts",
                        json!([{"text": ""}]),
                    );
                }
            }),
        ),
        breaks(
            "send.media-type",
            on_request("SendMessage", |call| {
                remove(&mut call.body, "/params/message/parts/0/mediaType")
            }),
        ),
        breaks(
            "send.unknown-fields",
            on_reply("SendMessage", |call, json| {
                if call.message()["fromALaterVersion"] == true {
                    refuse(json, INVALID_PARAMS)
                }
            }),
        ),
        breaks(
            "context.kept",
            on_request("SendMessage", |call| {
                if call.message()["taskId"].is_null() {
                    remove(&mut call.body, "/params/message/contextId")
                }
            }),
        ),
        breaks(
            "context.mismatch",
            on_request("SendMessage", |call| {
                if call.message()["contextId"].is_string() {
                    remove(&mut call.body, "/params/message/taskId")
                }
            }),
        ),
    ]
}

fn task_faults() -> Vec<FaultCase> {
    vec![
        breaks(
            "get.task",
            on_reply("GetTask", |_, json| remove(json, "/result/artifacts")),
        ),
        breaks(
            "get.task",
            on_reply("GetTask", |_, json| {
                replace(json, "/result/artifacts/0/parts/0/text", json!("other"))
            }),
        ),
        breaks(
            "get.unknown",
            on_reply("GetTask", |call, json| {
                if call.method == "GetTask" {
                    mask_error::<TASK_NOT_FOUND>(call, json)
                }
            }),
        ),
        breaks(
            "get.history",
            on_request("GetTask", |call| {
                remove(&mut call.body, "/params/historyLength")
            }),
        ),
        breaks(
            "get.other-binding",
            Fault {
                edit_card: |card| {
                    let url = &card.supported_interfaces[0].url;
                    let rest = Interface::new(Binding::HttpJson, url);
                    card.supported_interfaces.push(rest);
                },
                ..on_reply("GetTask", drop_artifacts_on_second_binding)
            },
        ),
        breaks(
            "cancel.running",
            on_reply("CancelTask", |_, json| {
                replace(json, "/result/id", json!("another"))
            }),
        ),
        breaks(
            "cancel.ended",
            on_reply("CancelTask", mask_error::<TASK_NOT_CANCELABLE>),
        ),
        breaks(
            "cancel.unknown",
            on_reply("CancelTask", mask_error::<TASK_NOT_FOUND>),
        ),
    ]
}

fn list_faults() -> Vec<FaultCase> {
    vec![
        breaks(
            "list.tasks",
            on_reply("ListTasks", |_, json| {
                replace(json, "/result/tasks", json!([]))
            }),
        ),
        breaks(
            "list.by-context",
            on_request("ListTasks", |call| {
                remove(&mut call.body, "/params/contextId")
            }),
        ),
        breaks(
            "list.by-state",
            on_request("ListTasks", |call| remove(&mut call.body, "/params/status")),
        ),
        breaks(
            "list.by-state",
            on_request("ListTasks", |call| {
                replace(
                    &mut call.body,
                    "/params/status",
                    json!("TASK_STATE_REJECTED"),
                )
            }),
        ),
        breaks(
            "list.page-fields",
            on_reply("ListTasks", |_, json| {
                if json["result"]["nextPageToken"] == "" {
                    remove(json, "/result/nextPageToken")
                }
            }),
        ),
        breaks(
            "list.no-artifacts",
            on_request("ListTasks", |call| {
                call.body["params"]["includeArtifacts"] = json!(true)
            }),
        ),
        breaks(
            "list.order",
            on_reply("ListTasks", |_, json| {
                if let Some(Value::Array(tasks)) = json.pointer_mut("/result/tasks") {
                    tasks.reverse();
                }
            }),
        ),
        breaks(
            "list.pages",
            on_request("ListTasks", |call| {
                remove(&mut call.body, "/params/pageToken")
            }),
        ),
        breaks(
            "list.page-size",
            on_request("ListTasks", |call| {
                if call.body["params"]["pageSize"] == 101 {
                    remove(&mut call.body, "/params/pageSize")
                }
            }),
        ),
    ]
}

fn stream_faults() -> Vec<FaultCase> {
    vec![
        breaks(
            "stream.undeclared",
            on_reply("card", |_, card| {
                replace(card, "/capabilities/streaming", json!(false))
            }),
        ),
        breaks(
            "stream.first",
            on_reply("SendStreaming", |_, json| {
                if json["result"]["task"].is_object() {
                    *json = Value::Null
                }
            }),
        ),
        FaultCase {
            check: "stream.sse",
            also_fails: &["stream.closes"],
            fault: Fault {
                method_prefix: "SendStreaming",
                is_not_sse: true,
                ..NO_FAULT
            },
        },
        breaks(
            "stream.closes",
            Fault {
                method_prefix: "SendStreaming",
                never_closes: true,
                ..NO_FAULT
            },
        ),
        breaks(
            "stream.closes",
            on_reply("SendStreaming", |_, json| {
                if json["result"]["statusUpdate"].is_object() {
                    *json = Value::Null
                }
            }),
        ),
        breaks(
            "subscribe.first",
            on_reply("Subscribe", |_, json| {
                if let Some(task) = json.pointer("/result/task").cloned() {
                    json["result"] = json!({"statusUpdate": {
                        "taskId": task["id"],
                        "contextId": task["contextId"],
                        "status": task["status"],
                    }});
                }
            }),
        ),
        breaks(
            "subscribe.same-events",
            on_reply("Subscribe", |call, json| {
                if let Some(update) = json.pointer_mut("/result/statusUpdate") {
                    update["metadata"] = json!({"for": call.number});
                }
            }),
        ),
        breaks(
            "subscribe.closes",
            Fault {
                method_prefix: "Subscribe",
                never_closes: true,
                ..NO_FAULT
            },
        ),
        breaks(
            "subscribe.ended",
            on_reply("Subscribe", mask_error::<UNSUPPORTED_OPERATION>),
        ),
        breaks(
            "subscribe.unknown",
            on_reply("Subscribe", mask_error::<TASK_NOT_FOUND>),
        ),
    ]
}

fn capability_faults() -> Vec<FaultCase> {
    vec![
        breaks(
            "push.undeclared",
            on_reply("card", |_, card| {
                replace(card, "/capabilities/pushNotifications", json!(false))
            }),
        ),
        breaks(
            "push.create",
            on_reply("CreateTask", |_, json| remove(json, "/result/id")),
        ),
        breaks(
            "push.get",
            on_reply("GetTaskPush", |_, json| remove(json, "/result/url")),
        ),
        breaks(
            "push.list",
            on_reply("ListTaskPush", |_, json| {
                replace(json, "/result/configs", json!([]))
            }),
        ),
        breaks(
            "push.delete",
            on_request("DeleteTask", |call| {
                replace(&mut call.body, "/params/id", json!("another"))
            }),
        ),
        breaks(
            "push.unknown-task",
            on_reply("ListTaskPush", mask_error::<TASK_NOT_FOUND>),
        ),
        breaks(
            "extended.undeclared",
            on_reply("card", |_, card| {
                remove(card, "/capabilities/extendedAgentCard")
            }),
        ),
        breaks(
            "extended.card",
            on_reply("GetExtended", |_, json| remove(json, "/result/name")),
        ),
        breaks(
            "extended.needs-credentials",
            on_request("GetExtended", |call| {
                call.set_header("authorization", "any")
            }),
        ),
    ]
}

fn error_faults() -> Vec<FaultCase> {
    vec![
        breaks(
            "jsonrpc.parse-error",
            on_reply("", mask_error::<PARSE_ERROR>),
        ),
        breaks(
            "jsonrpc.invalid-request",
            on_reply("", mask_error::<INVALID_REQUEST>),
        ),
        breaks(
            "jsonrpc.unknown-method",
            on_reply("", mask_error::<METHOD_NOT_FOUND>),
        ),
        breaks(
            "jsonrpc.envelope",
            on_reply("SendStreaming", |_, json| replace(json, "/id", json!("1"))),
        ),
        breaks(
            "jsonrpc.content-type",
            Fault {
                method_prefix: "List",
                edit_head: |head| {
                    head.headers
                        .insert("content-type", "text/plain".parse().unwrap());
                },
                ..NO_FAULT
            },
        ),
        breaks(
            "rest.content-type",
            Fault {
                edit_card: use_only_rest,
                ..on_request("", |call| call.set_header("accept", "application/json"))
            },
        ),
        breaks(
            "error.message",
            on_reply("Cancel", |_, json| remove(json, "/error/message")),
        ),
        breaks(
            "error.details",
            on_reply("Cancel", |_, json| {
                replace(json, "/error/data", json!({"why": "because"}))
            }),
        ),
        breaks(
            "error.info",
            Fault {
                edit_card: use_only_rest,
                ..on_reply("", |_, json| {
                    if json["error"]["code"] == 404 {
                        remove(json, "/error/details")
                    }
                })
            },
        ),
        breaks(
            "error.info",
            Fault {
                edit_card: use_only_rest,
                ..on_reply("Cancel", |_, json| {
                    if json["error"]["code"] == 400 {
                        remove(json, "/error/details")
                    }
                })
            },
        ),
        breaks(
            "error.info",
            Fault {
                edit_card: use_only_grpc,
                edit_head: |head| {
                    head.headers.remove("grpc-status-details-bin");
                },
                ..NO_FAULT
            },
        ),
        breaks(
            "error.status",
            Fault {
                edit_card: use_only_rest,
                method_prefix: "Cancel",
                edit_head: |head| {
                    if head.status == 400 {
                        head.status = StatusCode::CONFLICT
                    }
                },
                ..NO_FAULT
            },
        ),
        breaks(
            "error.status",
            Fault {
                edit_card: use_only_grpc,
                method_prefix: "Cancel",
                edit_head: |head| {
                    if let Some(code) = head.headers.get_mut("grpc-status") {
                        *code = GRPC_INTERNAL.into()
                    }
                },
                ..NO_FAULT
            },
        ),
    ]
}

fn shape_faults() -> Vec<FaultCase> {
    vec![
        breaks(
            "shape.required",
            on_reply("SendStreaming", |_, json| {
                remove(json, "/result/statusUpdate/contextId")
            }),
        ),
        breaks(
            "shape.parts",
            on_reply("SendStreaming", |_, json| {
                replace(
                    json,
                    "/result/artifactUpdate/artifact/parts",
                    json!([{"text": "a", "url": "b"}]),
                )
            }),
        ),
        breaks(
            "shape.camel-case",
            on_reply("SendStreaming", |_, json| {
                if let Some(update) = json.pointer_mut("/result/artifactUpdate") {
                    update["last_chunk"] = json!(true);
                }
            }),
        ),
        breaks(
            "shape.enums",
            on_reply("GetTask", |_, json| {
                replace(json, "/result/history/0/role", json!("user"))
            }),
        ),
        breaks(
            "shape.timestamps",
            on_reply("GetTask", |_, json| {
                replace(
                    json,
                    "/result/status/timestamp",
                    json!("2026-01-01T12:00:00+01:00"),
                )
            }),
        ),
    ]
}
