//! Building the JSON of requests, and picking apart the JSON of replies.

use serde_json::{Value, json};

/// The URI of Muster's A2A extension. A task's `metadata` holds its report under this key.
pub(crate) const REPORT_URI: &str = "urn:muster:coordination:v1";

/// The body of a JSON-RPC request.
pub(crate) fn rpc_request(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
}

/// The parameters of `SendMessage`, for a message with this id and one data part.
pub(crate) fn message(id: &str, data: Value) -> Value {
    json!({"message": {"messageId": id, "role": "ROLE_USER", "parts": [{"data": data}]}})
}

/// Makes the parameters of `SendMessage` ask for a reply as soon as the task exists.
pub(crate) fn without_waiting(mut params: Value) -> Value {
    params["configuration"] = json!({"returnImmediately": true});
    params
}

/// The `error` of a JSON-RPC response if it has one, and otherwise its `result`.
pub(super) fn result_or_error(body: &str) -> Value {
    let mut response: Value = body.parse().unwrap();
    if response.get("error").is_some() {
        response["error"].take()
    } else {
        response["result"].take()
    }
}

/// The value at `key` in each item of a list: `[{"a": 1}, {"a": 2}]` and `"a"` give `[1, 2]`.
pub(crate) fn column(list: &Value, key: &str) -> Value {
    let rows = list.as_array().unwrap();
    rows.iter().map(|row| row[key].clone()).collect()
}

/// Asserts that `value` is a string that contains `expected`.
#[track_caller]
pub(crate) fn assert_contains(value: &Value, expected: &str) {
    let is_found = value.as_str().is_some_and(|text| text.contains(expected));
    assert!(is_found, "no `{expected}` in {value}");
}
