//! Converts protobuf messages to and from their JSON form.
//!
//! Protobuf stores every number in data and metadata as a double. So that no number is ever
//! rounded, an integer that a double cannot hold is encoded as a string of its digits. In the other
//! direction, a whole double is decoded as an integer.

use super::nulls::WithNulls;
use super::value_count::{Shape, max_value_count};
use crate::Method;
use crate::limits::is_deeper_than;
use a2a_pb::protojson as pb;
use bytes::Bytes;
use prost::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Number, Value, json};

/// How many values one message may hold. A value can take two bytes on the wire, and about a
/// hundred times that once it is decoded.
const MAX_VALUES: usize = 500_000;
/// 2^53. From here on, a double cannot hold every integer.
const FIRST_INEXACT: u64 = 1 << f64::MANTISSA_DIGITS;
/// JSON that nests no more deeply than this is always within protobuf's recursion limit.
const SAFE_JSON_DEPTH: usize = 24;

/// Converts one type of protobuf message to and from JSON.
#[derive(Clone, Copy)]
pub struct Transcoder {
    to_json: fn(Bytes) -> Result<Value, String>,
    to_protobuf: fn(Value) -> Result<Vec<u8>, String>,
    shape: Shape,
}

impl Transcoder {
    /// For `google.protobuf.Empty`.
    const EMPTY: Self = Self {
        to_json: |_| Ok(json!({})),
        to_protobuf: |_| Ok(Vec::new()),
        shape: Shape::Unknown,
    };

    fn of<T: Message + Default + Serialize + DeserializeOwned>(shape: Shape) -> Self {
        Self {
            to_json: protobuf_to_json::<T>,
            to_protobuf: json_to_protobuf::<T>,
            shape,
        }
    }

    /// The transcoders for the method's request and for its response, in that order.
    pub fn of_method(method: Method) -> (Self, Self) {
        macro_rules! pair {
            ($request:ident, $response:ident) => {
                (
                    Self::of::<pb::$request>(Shape::of_request(method)),
                    Self::of::<pb::$response>(Shape::of_response(method)),
                )
            };
        }
        match method {
            Method::SendMessage => pair!(SendMessageRequest, SendMessageResponse),
            Method::SendStreamingMessage => pair!(SendMessageRequest, StreamResponse),
            Method::SubscribeToTask => pair!(SubscribeToTaskRequest, StreamResponse),
            Method::CancelTask => pair!(CancelTaskRequest, Task),
            Method::GetTask => pair!(GetTaskRequest, Task),
            Method::ListTasks => pair!(ListTasksRequest, ListTasksResponse),
            Method::CreateTaskPushNotificationConfig => {
                pair!(TaskPushNotificationConfig, TaskPushNotificationConfig)
            }
            Method::GetTaskPushNotificationConfig => {
                pair!(
                    GetTaskPushNotificationConfigRequest,
                    TaskPushNotificationConfig
                )
            }
            Method::ListTaskPushNotificationConfigs => {
                pair!(
                    ListTaskPushNotificationConfigsRequest,
                    ListTaskPushNotificationConfigsResponse
                )
            }
            Method::DeleteTaskPushNotificationConfig => (
                Self::of::<pb::DeleteTaskPushNotificationConfigRequest>(Shape::Unknown),
                Self::EMPTY,
            ),
            Method::GetExtendedAgentCard => pair!(GetExtendedAgentCardRequest, AgentCard),
        }
    }

    /// Decodes a message to JSON. Protobuf does not keep the order of keys, so they are sorted.
    pub fn decode(self, message: Bytes) -> Result<Value, String> {
        if max_value_count(&message, self.shape) > MAX_VALUES {
            return Err(format!(
                "the message holds more than the limit of {MAX_VALUES} values; \
                 send large data by URL"
            ));
        }
        let mut json = (self.to_json)(message).map_err(explain_error)?;
        replace_numbers(&mut json, whole_double_to_integer);
        json.sort_all_objects();
        Ok(json)
    }

    /// Encodes JSON as a message.
    pub fn encode(self, mut json: Value) -> Result<Bytes, String> {
        replace_numbers(&mut json, large_integer_to_string);
        let message = (self.to_protobuf)(json).map_err(explain_error)?;
        Ok(message.into())
    }
}

fn protobuf_to_json<T: Message + Default + Serialize>(bytes: Bytes) -> Result<Value, String> {
    let message = T::decode(bytes).map_err(|error| error.to_string())?;
    serde_json::to_value(message).map_err(|error| error.to_string())
}

fn json_to_protobuf<T: Message + Default + DeserializeOwned>(
    json: Value,
) -> Result<Vec<u8>, String> {
    let may_be_too_deep = is_deeper_than(&json, SAFE_JSON_DEPTH);
    let message = T::deserialize(WithNulls(json)).map_err(|error| error.to_string())?;
    let bytes = message.encode_to_vec();
    if may_be_too_deep {
        // Prost limits depth only when it decodes. Check that the receiver could decode this.
        T::decode(&bytes[..]).map_err(|error| error.to_string())?;
    }
    Ok(bytes)
}

/// Rewords Prost's recursion error to say how to fix it, and cuts any other error short.
fn explain_error(error: String) -> String {
    if error.contains("recursion limit") {
        "the data nests more deeply than protobuf reads, about 30 levels; \
         flatten it, or use another binding"
            .into()
    } else {
        format!("{error:.300}")
    }
}

/// Replaces each number in `json`, at any depth, for which `replacement` returns a value.
fn replace_numbers(json: &mut Value, replacement: fn(&Number) -> Option<Value>) {
    match json {
        Value::Number(number) if let Some(new) = replacement(number) => *json = new,
        Value::Array(items) => {
            for item in items {
                replace_numbers(item, replacement);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                replace_numbers(field, replacement);
            }
        }
        _ => {}
    }
}

fn whole_double_to_integer(number: &Number) -> Option<Value> {
    let double = number.as_f64()?;
    let is_exact_integer = double.fract() == 0.0 && double.abs() < FIRST_INEXACT as f64;
    is_exact_integer.then(|| Value::from(double as i64))
}

fn large_integer_to_string(number: &Number) -> Option<Value> {
    let is_too_large = number.as_i128()?.unsigned_abs() >= u128::from(FIRST_INEXACT);
    is_too_large.then(|| number.to_string().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Encodes a `SendMessage` request whose only part holds `data`.
    fn encode(data: Value) -> Result<Bytes, String> {
        let (request, _) = Transcoder::of_method(Method::SendMessage);
        request.encode(json!({"message": {"parts": [{"data": data}]}}))
    }

    fn round_trip(data: Value) -> Result<Value, String> {
        let (request, _) = Transcoder::of_method(Method::SendMessage);
        request.decode(encode(data).unwrap())
    }

    #[test]
    fn a_null_is_encoded_as_a_null_value() {
        // `8, 0` is a `google.protobuf.Value` whose `null_value` is set.
        let bare = encode(Value::Null).unwrap();
        assert!(bare.ends_with(&[0x22, 2, 8, 0]));
        let in_object = encode(json!({"a": null})).unwrap();
        assert!(in_object.ends_with(&[b'a', 0x12, 2, 8, 0]));
    }

    #[test]
    fn data_too_deep_to_decode_is_not_encoded() {
        let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!({"a": inner}));
        assert!(encode(nested(30)).is_ok());
        assert!(encode(nested(35)).unwrap_err().contains("flatten"));
    }

    #[test]
    fn too_many_values_are_rejected_but_long_text_is_not() {
        let many_values = json!(vec![true; MAX_VALUES]);
        assert!(round_trip(many_values).unwrap_err().contains("limit"));
        let long_text = "A line, and then\n\n\tanother \u{12}\"one\".\n".repeat(100_000);
        assert!(round_trip(json!(long_text)).is_ok());
    }

    #[test]
    fn text_and_files_are_one_value_each_even_if_they_look_like_protobuf() {
        // A line break and a zero are an empty field. `CgAKAAoA` is three of those in base64.
        let count_with = |method, repeats: usize, wrap: &dyn Fn(Value) -> Value| {
            let text = "\n\0\n\0\n\0".repeat(repeats);
            let parts = json!({"parts": [
                {"text": text},
                {"raw": "CgAKAAoA".repeat(repeats)},
                {"data": {"files": [text]}},
            ]});
            let (request, response) = Transcoder::of_method(method);
            let is_request = method == Method::SendMessage;
            let transcoder = if is_request { request } else { response };
            let message = transcoder.encode(wrap(parts)).unwrap();
            max_value_count(&message, transcoder.shape)
        };
        let check = |method, wrap: &dyn Fn(Value) -> Value| {
            assert_eq!(count_with(method, 100, wrap), count_with(method, 1, wrap));
        };
        let stream = Method::SendStreamingMessage;
        check(Method::SendMessage, &|parts| json!({"message": parts}));
        check(stream, &|parts| json!({"message": parts}));
        check(stream, &|parts| json!({"task": {"artifacts": [parts]}}));
        check(
            stream,
            &|parts| json!({"artifactUpdate": {"artifact": parts}}),
        );
        check(
            stream,
            &|parts| json!({"statusUpdate": {"status": {"message": parts}}}),
        );
        check(
            Method::GetTask,
            &|parts| json!({"status": {"message": parts}}),
        );
        check(
            Method::ListTasks,
            &|parts| json!({"tasks": [{"history": [parts]}]}),
        );
    }
}
