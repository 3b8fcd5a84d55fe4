//! What the agent and the caller on the official Rust SDK share.
//!
//! Both write the specification's JSON, and have the SDK parse it into its own types.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) fn to_sdk_type<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).expect("the SDK reads the JSON of the specification")
}

pub(crate) fn new_message(role: &str, part: Value) -> Value {
    json!({"messageId": sdk::new_message_id(), "role": role, "parts": [part]})
}
