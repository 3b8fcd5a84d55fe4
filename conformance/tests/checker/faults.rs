//! For each check, an agent that breaks it. After the check's own id come any others that the same fault must break.

use crate::faulty_agent::{Call, Fault, SOUND, only};
use agent_card::{AgentCard, Binding, Interface};
use axum::http::StatusCode;
use serde_json::{Value, json};
use std::sync::{Mutex, OnceLock};

/// Each is used by one fault.
static FIRST_TASK: OnceLock<Value> = OnceLock::new();
static SENT_BY_RPC: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn reply(on: &'static str, reply: fn(&Call, &mut Value)) -> Fault {
    Fault { on, reply, ..SOUND }
}

fn request(on: &'static str, request: fn(&mut Call)) -> Fault {
    Fault {
        on,
        request,
        ..SOUND
    }
}

fn remove(json: &mut Value, pointer: &str) {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    json.pointer_mut(parent)
        .and_then(Value::as_object_mut)
        .map(|fields| fields.remove(key));
}

fn set(json: &mut Value, pointer: &str, value: Value) {
    json.pointer_mut(pointer)
        .into_iter()
        .for_each(|place| *place = value.clone());
}

/// Gives one error the code of an internal one.
fn garble<const CODE: i32>(_: &Call, json: &mut Value) {
    if json["error"]["code"] == CODE {
        json["error"]["code"] = json!(-32603);
    }
}

fn refuse(json: &mut Value, code: i32) {
    *json = json!({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": "no"}});
}

fn rest(card: &mut AgentCard) {
    only(card, Binding::HttpJson);
}

fn grpc(card: &mut AgentCard) {
    only(card, Binding::Grpc);
}

#[rustfmt::skip]
pub(crate) fn all() -> Vec<(&'static str, Fault)> {
    vec![
        ("card.served", Fault { on: "card", head: |head| head.status = StatusCode::NOT_FOUND, ..SOUND }),
        ("card.required", reply("card", |_, card| remove(card, "/skills/0/tags"))),
        ("card.camel-case", reply("card", |_, card| card["icon_url"] = json!("https://icon.example"))),
        ("card.version", reply("card", |_, card| set(card, "/supportedInterfaces/0/protocolVersion", json!("1.0.0")))),
        ("card.max-age", Fault { head: |head| drop(head.headers.remove("cache-control")), ..SOUND }),
        ("card.etag", Fault { head: |head| drop(head.headers.remove("etag")), ..SOUND }),
        ("card.last-modified", Fault { head: |head| drop(head.headers.remove("last-modified")), ..SOUND }),

        ("interface.answers", reply("GetTask", |_, json| refuse(json, -32601))),
        ("version.unsupported", request("", |call| if call.header("a2a-version") == "99.0" { call.set_header("a2a-version", "1.0") })),
        ("version.empty", request("", |call| if call.header("a2a-version").is_empty() { call.set_header("a2a-version", "1.0") })),
        ("version.patch", reply("", |call, json| if call.header("a2a-version") == "1.0.1" { refuse(json, -32009) })),
        ("extension.unknown", reply("", |call, json| if call.header("a2a-extensions").contains(',') { refuse(json, -32602) })),
        ("extension.required", request("", |call| call.set_header("a2a-extensions", "urn:needed"))),

        ("send.result", reply("SendMessage", |_, json| if let Some(result) = json.get_mut("result") {
            result["message"] = result["task"]["history"][0].clone();
        })),
        ("send.result", Fault { card: |card| card.capabilities = Default::default(), ..reply("SendMessage", |_, json| refuse(json, -32601)) }),
        ("send.blocks", reply("SendMessage", |_, json| set(json, "/result/task/status/state", json!("TASK_STATE_WORKING")))),
        ("send.returns-immediately", Fault { slow_seconds: 4, ..request("SendMessage", |call| remove(&mut call.body, "/params/configuration")) }),
        ("send.unique-ids", reply("SendMessage", |call, json| if call.body["params"]["configuration"].is_null() {
            json.pointer_mut("/result/task/id").into_iter().for_each(|id| *id = FIRST_TASK.get_or_init(|| id.clone()).clone());
        })),
        ("send.unknown-task", reply("SendMessage", garble::<-32001>)),
        ("send.ended-task", reply("SendMessage", garble::<-32004>)),
        ("send.validates", request("SendMessage", |call| if call.message()["parts"] == json!([]) {
            set(&mut call.body, "/params/message/parts", json!([{"text": ""}]));
        })),
        ("send.media-type", request("SendMessage", |call| remove(&mut call.body, "/params/message/parts/0/mediaType"))),
        ("send.unknown-fields", reply("SendMessage", |call, json| if call.message()["fromALaterVersion"] == true { refuse(json, -32602) })),
        ("context.kept", request("SendMessage", |call| if call.message()["taskId"].is_null() { remove(&mut call.body, "/params/message/contextId") })),
        ("context.mismatch", request("SendMessage", |call| if call.message()["contextId"].is_string() { remove(&mut call.body, "/params/message/taskId") })),

        ("get.task", reply("GetTask", |_, json| remove(json, "/result/artifacts"))),
        ("get.task", reply("GetTask", |_, json| set(json, "/result/artifacts/0/parts/0/text", json!("other")))),
        ("get.unknown", reply("GetTask", |call, json| if call.method == "GetTask" { garble::<-32001>(call, json) })),
        ("get.history", request("GetTask", |call| remove(&mut call.body, "/params/historyLength"))),
        ("get.other-binding", Fault {
            card: |card| card.supported_interfaces.push(Interface::new(Binding::HttpJson, &card.supported_interfaces[0].url)),
            // Only a reply in HTTP+JSON has an id that is text.
            ..reply("GetTask", |_, json| if json["id"].as_str().is_some_and(|id| SENT_BY_RPC.lock().unwrap().contains(&id.into())) {
                remove(json, "/artifacts");
            } else {
                SENT_BY_RPC.lock().unwrap().extend(json["result"]["id"].as_str().map(String::from));
            })
        }),
        ("cancel.running", reply("CancelTask", |_, json| set(json, "/result/id", json!("another")))),
        ("cancel.ended", reply("CancelTask", garble::<-32002>)),
        ("cancel.unknown", reply("CancelTask", garble::<-32001>)),

        ("list.tasks", reply("ListTasks", |_, json| set(json, "/result/tasks", json!([])))),
        ("list.by-context", request("ListTasks", |call| remove(&mut call.body, "/params/contextId"))),
        ("list.by-state", request("ListTasks", |call| remove(&mut call.body, "/params/status"))),
        ("list.by-state", request("ListTasks", |call| set(&mut call.body, "/params/status", json!("TASK_STATE_REJECTED")))),
        ("list.page-fields", reply("ListTasks", |_, json| if json["result"]["nextPageToken"] == "" { remove(json, "/result/nextPageToken") })),
        ("list.no-artifacts", request("ListTasks", |call| call.body["params"]["includeArtifacts"] = json!(true))),
        ("list.order", reply("ListTasks", |_, json| json.pointer_mut("/result/tasks").and_then(Value::as_array_mut).into_iter().for_each(|tasks| tasks.reverse()))),
        ("list.pages", request("ListTasks", |call| remove(&mut call.body, "/params/pageToken"))),
        ("list.page-size", request("ListTasks", |call| if call.body["params"]["pageSize"] == 101 { remove(&mut call.body, "/params/pageSize") })),

        ("stream.undeclared", reply("card", |_, card| set(card, "/capabilities/streaming", json!(false)))),
        ("stream.first", reply("SendStreaming", |_, json| if json["result"]["task"].is_object() { *json = Value::Null })),
        ("stream.sse stream.closes", Fault { on: "SendStreaming", is_not_sse: true, ..SOUND }),
        ("stream.closes", Fault { on: "SendStreaming", never_closes: true, ..SOUND }),
        ("stream.closes", reply("SendStreaming", |_, json| if json["result"]["statusUpdate"].is_object() { *json = Value::Null })),
        ("subscribe.first", reply("Subscribe", |_, json| if let Some(task) = json.pointer("/result/task").cloned() {
            json["result"] = json!({"statusUpdate": {"taskId": task["id"], "contextId": task["contextId"], "status": task["status"]}});
        })),
        ("subscribe.same-events", reply("Subscribe", |call, json| if let Some(update) = json.pointer_mut("/result/statusUpdate") {
            update["metadata"] = json!({"for": call.number});
        })),
        ("subscribe.closes", Fault { on: "Subscribe", never_closes: true, ..SOUND }),
        ("subscribe.ended", reply("Subscribe", garble::<-32004>)),
        ("subscribe.unknown", reply("Subscribe", garble::<-32001>)),

        ("push.undeclared", reply("card", |_, card| set(card, "/capabilities/pushNotifications", json!(false)))),
        ("push.create", reply("CreateTask", |_, json| remove(json, "/result/id"))),
        ("push.get", reply("GetTaskPush", |_, json| remove(json, "/result/url"))),
        ("push.list", reply("ListTaskPush", |_, json| set(json, "/result/configs", json!([])))),
        ("push.delete", request("DeleteTask", |call| set(&mut call.body, "/params/id", json!("another")))),
        ("push.unknown-task", reply("ListTaskPush", garble::<-32001>)),
        ("extended.undeclared", reply("card", |_, card| remove(card, "/capabilities/extendedAgentCard"))),
        ("extended.card", reply("GetExtended", |_, json| remove(json, "/result/name"))),
        ("extended.needs-credentials", request("GetExtended", |call| call.set_header("authorization", "any"))),

        ("jsonrpc.parse-error", reply("", garble::<-32700>)),
        ("jsonrpc.invalid-request", reply("", garble::<-32600>)),
        ("jsonrpc.unknown-method", reply("", garble::<-32601>)),
        ("jsonrpc.envelope", reply("SendStreaming", |_, json| set(json, "/id", json!("1")))),
        ("jsonrpc.content-type", Fault { on: "List", head: |head| drop(head.headers.insert("content-type", "text/plain".parse().unwrap())), ..SOUND }),
        ("rest.content-type", Fault { card: rest, ..request("", |call| call.set_header("accept", "application/json")) }),
        ("error.message", reply("Cancel", |_, json| remove(json, "/error/message"))),
        ("error.details", reply("Cancel", |_, json| set(json, "/error/data", json!({"why": "because"})))),
        ("error.info", Fault { card: rest, ..reply("", |_, json| if json["error"]["code"] == 404 { remove(json, "/error/details") }) }),
        ("error.info", Fault { card: rest, ..reply("Cancel", |_, json| if json["error"]["code"] == 400 { remove(json, "/error/details") }) }),
        ("error.info", Fault { card: grpc, head: |head| drop(head.headers.remove("grpc-status-details-bin")), ..SOUND }),
        ("error.status", Fault { card: rest, on: "Cancel", head: |head| if head.status == 400 { head.status = StatusCode::CONFLICT }, ..SOUND }),
        ("error.status", Fault { card: grpc, on: "Cancel", head: |head| if let Some(code) = head.headers.get_mut("grpc-status") { *code = 13.into() }, ..SOUND }),

        ("shape.required", reply("SendStreaming", |_, json| remove(json, "/result/statusUpdate/contextId"))),
        ("shape.parts", reply("SendStreaming", |_, json| set(json, "/result/artifactUpdate/artifact/parts", json!([{"text": "a", "url": "b"}])))),
        ("shape.camel-case", reply("SendStreaming", |_, json| json.pointer_mut("/result/artifactUpdate").into_iter().for_each(|update| update["last_chunk"] = json!(true)))),
        ("shape.enums", reply("GetTask", |_, json| set(json, "/result/history/0/role", json!("user")))),
        ("shape.timestamps", reply("GetTask", |_, json| set(json, "/result/status/timestamp", json!("2026-01-01T12:00:00+01:00")))),
    ]
}
