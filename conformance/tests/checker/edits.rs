//! The edits that faults make to the JSON of requests and replies.

use crate::faulty_agent::Call;
use serde_json::{Value, json};

// Error codes in JSON-RPC.
pub(crate) const TASK_NOT_FOUND: i32 = -32001;
pub(crate) const TASK_NOT_CANCELABLE: i32 = -32002;
pub(crate) const UNSUPPORTED_OPERATION: i32 = -32004;
pub(crate) const VERSION_NOT_SUPPORTED: i32 = -32009;
pub(crate) const INVALID_REQUEST: i32 = -32600;
pub(crate) const METHOD_NOT_FOUND: i32 = -32601;
pub(crate) const INVALID_PARAMS: i32 = -32602;
pub(crate) const INTERNAL_ERROR: i32 = -32603;
pub(crate) const PARSE_ERROR: i32 = -32700;

/// Removes the field at this JSON pointer, if there is one.
pub(crate) fn remove(json: &mut Value, pointer: &str) {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    if let Some(Value::Object(fields)) = json.pointer_mut(parent) {
        fields.remove(key);
    }
}

/// Replaces the value at this JSON pointer, if there is one.
pub(crate) fn replace(json: &mut Value, pointer: &str, value: Value) {
    if let Some(target) = json.pointer_mut(pointer) {
        *target = value;
    }
}

/// Turns the error with this code into an internal error.
pub(crate) fn mask_error<const CODE: i32>(_: &Call, json: &mut Value) {
    if json["error"]["code"] == CODE {
        json["error"]["code"] = json!(INTERNAL_ERROR);
    }
}

/// Replaces a reply with a JSON-RPC error.
pub(crate) fn refuse(json: &mut Value, code: i32) {
    *json = json!({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": "no"}});
}
