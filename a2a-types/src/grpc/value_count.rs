//! Counts the values in an encoded protobuf message, so that one with too many can be rejected
//! before it is decoded. The protobuf libraries have no such limit.

use crate::Method;
use prost::encoding::decode_varint;

/// Prost's recursion limit. It decodes nothing deeper, so nothing deeper is counted.
const MAX_DEPTH: usize = 100;

// A field's wire type is in the low three bits of its key, and its number is in the rest.
const WIRE_TYPE_BITS: u32 = 3;
const WIRE_TYPE_MASK: u64 = 0b111;
const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const LENGTH_DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

/// What a length-delimited field holds. On the wire, a string looks like a nested message. So this
/// repeats just enough of `a2a.proto` to find the texts and files in parts, which can be long.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    SendMessageRequest,
    /// `SendMessageResponse` too, whose two fields are the first two of this.
    StreamResponse,
    ListTasksResponse,
    StatusUpdate,
    ArtifactUpdate,
    Task,
    Status,
    Artifact,
    Message,
    Part,
    Value,
    Struct,
    StructEntry,
    List,
    /// Text or a file. It is one value, whatever its bytes look like.
    Bytes,
    /// It is scanned as a message, in case it is one.
    Unknown,
}

impl Shape {
    pub(super) fn of_request(method: Method) -> Self {
        match method {
            Method::SendMessage | Method::SendStreamingMessage => Self::SendMessageRequest,
            _ => Self::Unknown,
        }
    }

    pub(super) fn of_response(method: Method) -> Self {
        match method {
            Method::SendMessage | Method::SendStreamingMessage | Method::SubscribeToTask => {
                Self::StreamResponse
            }
            Method::GetTask | Method::CancelTask => Self::Task,
            Method::ListTasks => Self::ListTasksResponse,
            _ => Self::Unknown,
        }
    }

    fn of_field(self, number: u64) -> Self {
        use Shape::*;
        match (self, number) {
            (StreamResponse | ListTasksResponse, 1) => Task,
            (StreamResponse | SendMessageRequest | Status, 2) | (Task, 5) => Message,
            (StreamResponse, 3) => StatusUpdate,
            (StreamResponse, 4) => ArtifactUpdate,
            (StatusUpdate | Task, 3) => Status,
            (ArtifactUpdate, 3) | (Task, 4) => Artifact,
            (Artifact, 4) | (Message, 5) => Part,
            (Part, 1..=3) | (Value, 3) => Bytes,
            (Part, 4) | (StructEntry, 2) | (List, 1) => Value,
            (Value, 5) => Struct,
            (Value, 6) => List,
            (Struct, 1) => StructEntry,
            _ => Unknown,
        }
    }
}

/// An upper bound on the number of nested messages, strings and values in `message`. It allocates
/// nothing.
pub(super) fn max_value_count(message: &[u8], shape: Shape) -> usize {
    count_nested(message, shape, 0)
}

fn count_nested(mut bytes: &[u8], shape: Shape, depth: usize) -> usize {
    if shape == Shape::Bytes {
        return 0;
    }
    let mut count = 0;
    while let Ok(key) = decode_varint(&mut bytes) {
        let wire_type = key & WIRE_TYPE_MASK;
        let Some(payload) = consume_payload(&mut bytes, wire_type) else {
            break;
        };
        if wire_type == LENGTH_DELIMITED && depth < MAX_DEPTH {
            let field_shape = shape.of_field(key >> WIRE_TYPE_BITS);
            count += 1 + count_nested(payload, field_shape, depth + 1);
        }
    }
    count
}

/// Advances `bytes` past a field's payload, and returns the payload (which is empty for a varint).
/// Returns `None` if the field is malformed or cut short.
fn consume_payload<'a>(bytes: &mut &'a [u8], wire_type: u64) -> Option<&'a [u8]> {
    let length = match wire_type {
        VARINT => {
            decode_varint(bytes).ok()?;
            0
        }
        FIXED_64 => 8,
        LENGTH_DELIMITED => decode_varint(bytes).ok()?,
        FIXED_32 => 4,
        _ => 0,
    };
    let (payload, rest) = bytes.split_at_checked(length.try_into().ok()?)?;
    *bytes = rest;
    Some(payload)
}
