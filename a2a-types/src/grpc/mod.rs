//! Between gRPC's messages and their JSON, so that everything else is the same for all bindings.
//!
//! Protobuf has only doubles for the numbers in data and metadata. A whole one is read as an integer, and an integer
//! that a double cannot hold is written as a string of its digits, so that none is ever rounded.

mod nulls;

use crate::status::{BAD_REQUEST, CODES, ERROR_INFO, RETRY_INFO};
use crate::{Method, Status};
use a2a_pb::protojson as pb;
use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::collections::HashMap;
use tonic::codec::{DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic_types::{ErrorDetail, ErrorDetails, StatusExt};

/// A method's path is this and its name.
pub const SERVICE_PATH: &str = "/lf.a2a.v1.A2AService/";
/// The largest message that is read. It is gRPC's usual limit, and protobuf packs values more tightly than JSON.
pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// How many values one message may hold. Each takes some hundred times its two bytes once it is read.
const MAX_VALUES: usize = 500_000;
const EXACT_BELOW: u64 = 1 << f64::MANTISSA_DIGITS;

/// Turns one type of message into JSON, and back.
#[derive(Clone, Copy)]
pub struct Transcoder {
    decode: fn(Bytes) -> Result<Value, String>,
    encode: fn(Value) -> Result<Vec<u8>, String>,
}

impl Transcoder {
    fn of<T: Message + Default + Serialize + DeserializeOwned>() -> Self {
        Self {
            decode: |bytes| {
                let message = T::decode(bytes).map_err(|error| error.to_string())?;
                serde_json::to_value(message).map_err(|error| error.to_string())
            },
            encode: |json| {
                let may_be_too_deep = crate::limits::nests_past(&json, 24);
                let bytes = T::deserialize(nulls::WithNulls(json))
                    .map_err(|error| error.to_string())?
                    .encode_to_vec();
                if may_be_too_deep {
                    T::decode(&bytes[..]).map_err(|error| error.to_string())?;
                }
                Ok(bytes)
            },
        }
    }

    /// For the method's request, and for its response.
    pub fn of_method(method: Method) -> (Self, Self) {
        macro_rules! pair {
            ($request:ident, $response:ident) => {
                (Self::of::<pb::$request>(), Self::of::<pb::$response>())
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
                Self::of::<pb::DeleteTaskPushNotificationConfigRequest>(),
                Self {
                    decode: |_| Ok(json!({})),
                    encode: |_| Ok(Vec::new()),
                },
            ),
            Method::GetExtendedAgentCard => pair!(GetExtendedAgentCardRequest, AgentCard),
        }
    }

    /// The message as JSON. Protobuf keeps no order of keys, so they are sorted.
    pub fn decode(self, message: Bytes) -> Result<Value, String> {
        if nulls::count_nested(&message, 0) > MAX_VALUES {
            return Err(format!(
                "the message holds more than the limit of {MAX_VALUES} values; send large data by URL"
            ));
        }
        let mut json = (self.decode)(message).map_err(explain)?;
        for_each_number(&mut json, &|number| {
            let whole = number
                .as_f64()
                .filter(|float| float.fract() == 0.0 && float.abs() < EXACT_BELOW as f64)?;
            Some((whole as i64).into())
        });
        json.sort_all_objects();
        Ok(json)
    }

    /// The JSON as a message.
    pub fn encode(self, mut json: Value) -> Result<Bytes, String> {
        for_each_number(&mut json, &|number| {
            (number.as_i128()?.unsigned_abs() >= u128::from(EXACT_BELOW))
                .then(|| number.to_string().into())
        });
        (self.encode)(json).map(Bytes::from).map_err(explain)
    }
}

fn explain(why: String) -> String {
    match why.contains("recursion limit") {
        true => {
            "the data nests more deeply than protobuf reads, about 30 levels; flatten it, or use another binding".into()
        }
        false => format!("{why:.300}"),
    }
}

fn for_each_number(json: &mut Value, change: &dyn Fn(&serde_json::Number) -> Option<Value>) {
    match json {
        Value::Number(number) if let Some(new) = change(number) => *json = new,
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| for_each_number(item, change)),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|field| for_each_number(field, change)),
        _ => {}
    }
}

/// Has tonic frame messages, and leave their bytes alone.
#[derive(Clone, Copy, Debug)]
pub struct Frames;

impl Encoder for Frames {
    type Item = Bytes;
    type Error = tonic::Status;

    fn encode(&mut self, message: Bytes, to: &mut EncodeBuf<'_>) -> Result<(), tonic::Status> {
        to.put(message);
        Ok(())
    }
}

impl Decoder for Frames {
    type Item = Bytes;
    type Error = tonic::Status;

    fn decode(&mut self, from: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, tonic::Status> {
        Ok(Some(from.copy_to_bytes(from.remaining())))
    }
}

impl From<Status> for tonic::Status {
    fn from(status: Status) -> Self {
        let (mut details, text) = (ErrorDetails::new(), |value: &Value| {
            value.as_str().unwrap_or_default().to_owned()
        });
        if let Some(info) = status.detail(ERROR_INFO) {
            details.set_error_info(text(&info["reason"]), text(&info["domain"]), HashMap::new());
        }
        for one in status
            .detail(BAD_REQUEST)
            .and_then(|bad| bad["fieldViolations"].as_array())
            .into_iter()
            .flatten()
        {
            details.add_bad_request_violation(text(&one["field"]), text(&one["description"]));
        }
        if let Some(wait) = status.retry_after() {
            details.set_retry_info(Some(wait));
        }
        let number = CODES.iter().position(|(name, _)| *name == status.status);
        let code = number.map_or(tonic::Code::Unknown, |number| {
            tonic::Code::from_i32(number as i32)
        });
        // It travels in headers, of which clients take 8 KiB.
        Self::with_error_details(code, format!("{:.1000}", status.message), details)
    }
}

impl From<tonic::Status> for Status {
    fn from(status: tonic::Status) -> Self {
        let detail = |detail| match detail {
            ErrorDetail::ErrorInfo(info) => {
                Some(json!({"@type": ERROR_INFO, "reason": info.reason, "domain": info.domain}))
            }
            ErrorDetail::RetryInfo(info) => Some(
                json!({"@type": RETRY_INFO, "retryDelay": format!("{}s", info.retry_delay?.as_secs_f64())}),
            ),
            ErrorDetail::BadRequest(bad) => {
                let all = bad
                    .field_violations
                    .iter()
                    .map(|one| json!({"field": one.field, "description": one.description}));
                Some(json!({"@type": BAD_REQUEST, "fieldViolations": all.collect::<Value>()}))
            }
            _ => None,
        };
        let (name, code) = CODES[status.code() as usize];
        let details = status
            .get_error_details_vec()
            .into_iter()
            .filter_map(detail)
            .collect();
        Self {
            code,
            status: name.into(),
            message: status.message().into(),
            details,
        }
    }
}
