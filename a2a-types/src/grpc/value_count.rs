//! Counts the values in an encoded protobuf message, so that one with too many can be rejected
//! before it is decoded. The protobuf libraries have no such limit.

use prost::encoding::decode_varint;

/// Prost's recursion limit. It decodes nothing deeper, so nothing deeper is counted.
const MAX_DEPTH: usize = 100;

// A field's wire type is in the low three bits of its key.
const WIRE_TYPE_MASK: u64 = 0b111;
const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const LENGTH_DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

/// An upper bound on the number of nested messages, strings and values in `message`. It allocates
/// nothing.
///
/// Without the schema a string looks like a nested message, so strings are scanned too. Text soon
/// fails to parse as fields, so it adds little to the count.
pub(super) fn max_value_count(message: &[u8]) -> usize {
    count_nested(message, 0)
}

fn count_nested(mut bytes: &[u8], depth: usize) -> usize {
    let mut count = 0;
    while let Ok(key) = decode_varint(&mut bytes) {
        let wire_type = key & WIRE_TYPE_MASK;
        let Some(payload) = consume_payload(&mut bytes, wire_type) else {
            break;
        };
        if wire_type == LENGTH_DELIMITED && depth < MAX_DEPTH {
            count += 1 + count_nested(payload, depth + 1);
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
