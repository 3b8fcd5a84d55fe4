//! The JSON-RPC binding: its errors, and how a request names its version.

use crate::{TestAgent, rpc_request};
use serde_json::{Value, json};

/// A send whose data is 50,000 arrays deep. It is built as text, since a `Value` that deep would
/// overflow the stack.
fn deeply_nested_request() -> String {
    const DEPTH: usize = 50_000;
    let data = "[".repeat(DEPTH) + &"]".repeat(DEPTH);
    let params = format!(r#"{{"message":{{"parts":[{{"data":{data}}}]}}}}"#);
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{params}}}"#)
}

#[tokio::test]
async fn each_wrong_request_gets_the_specified_error() {
    let agent = TestAgent::start().await;
    let send = |message: Value| rpc_request("SendMessage", json!({"message": message}));
    let too_deep = deeply_nested_request();
    let to_unknown_task =
        json!({"messageId": "m", "taskId": "t", "role": "ROLE_USER", "parts": [{"text": ""}]});
    let cases = [
        ("{\"jsonrpc\": ".to_owned(), -32700, "not valid JSON"),
        ("[]".into(), -32600, "one JSON object"),
        (
            r#"{"id": 1, "method": "GetTask"}"#.into(),
            -32600,
            "jsonrpc",
        ),
        (
            r#"{"jsonrpc": "2.0", "id": {}, "method": "GetTask"}"#.into(),
            -32600,
            "`id`",
        ),
        (
            rpc_request("message/send", json!({})),
            -32601,
            "SendMessage",
        ),
        (
            rpc_request("GetTask", json!(["t"])),
            -32602,
            "params: must be an object",
        ),
        (
            rpc_request("GetTask", json!({"id": 7})),
            -32602,
            "id: invalid type",
        ),
        (
            rpc_request("GetTask", json!({"id": "t", "historyLength": -1})),
            -32602,
            "historyLength",
        ),
        (
            rpc_request("ListTasks", json!({"pageSize": 101})),
            -32602,
            "pageSize",
        ),
        (
            rpc_request("ListTasks", json!({"pageToken": "nonsense"})),
            -32602,
            "pageToken",
        ),
        (
            send(json!({"messageId": "m", "role": "ROLE_USER", "parts": []})),
            -32602,
            "message.parts",
        ),
        (
            send(json!({"messageId": "m", "role": "user", "parts": [{"text": ""}]})),
            -32602,
            "message.role",
        ),
        (
            send(json!({"messageId": "m", "role": "ROLE_USER", "parts": [{"text": 1}]})),
            -32602,
            "message.parts[0].text",
        ),
        (too_deep, -32602, "nests too deeply"),
        (send(to_unknown_task), -32001, "no task"),
        (
            rpc_request("SubscribeToTask", json!({"id": "t"})),
            -32001,
            "no task",
        ),
        (
            rpc_request("CreateTaskPushNotificationConfig", json!({})),
            -32003,
            "push",
        ),
        (
            rpc_request("GetExtendedAgentCard", json!({})),
            -32004,
            "extended",
        ),
    ];
    for (body, code, expected_text) in cases {
        let error = &agent.call_raw(&body).await["error"];
        assert_eq!(error["code"], code, "{body:.200} gave {error}");
        let message = error["message"].as_str().unwrap();
        assert!(message.contains(expected_text), "{body:.200} gave {error}");
    }

    let response = agent.call("GetTask", json!({"id": "t"})).await;
    assert_eq!(response["id"], -7);
    assert_eq!(response["error"]["data"][0]["reason"], "TASK_NOT_FOUND");
}

#[tokio::test]
async fn the_version_comes_from_the_header_or_the_query() {
    const VERSION_NOT_SUPPORTED: &str = "-32009";
    let agent = TestAgent::start().await;
    for (url_suffix, header, is_refused) in [
        ("/", "1.0", false),
        ("", "1.0.1", false),
        ("?A2A-Version=1.0", "", false),
        ("", "", true),
        ("", "0.3", true),
        ("?A2A-Version=0.3", "1.0", true),
    ] {
        let request = rpc_request("ListTasks", json!({}));
        let response = agent.post(url_suffix, header, request).await;
        let body = response.text().await.unwrap();
        assert_eq!(
            body.contains(VERSION_NOT_SUPPORTED),
            is_refused,
            "{url_suffix} {header}: {body}"
        );
    }
}
