//! What the protobuf libraries do not see to.

use prost::encoding::decode_varint;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde_json::{Error, Value};

/// Prost reads no deeper.
const MAX_DEPTH: usize = 100;

/// At least as many as the messages, strings and values in `bytes`, found without building any. It knows no schema, so
/// it looks inside strings too, where it soon meets something that is no field.
pub(super) fn count_nested(mut bytes: &[u8], depth: usize) -> usize {
    let mut count = 0;
    while let Ok(key) = decode_varint(&mut bytes) {
        let length = match key & 7 {
            0 => decode_varint(&mut bytes).map(|_| 0),
            1 => Ok(8),
            2 => decode_varint(&mut bytes),
            5 => Ok(4),
            _ => Ok(0),
        };
        let Some((field, rest)) = length
            .ok()
            .and_then(|length| bytes.split_at_checked(length.try_into().ok()?))
        else {
            break;
        };
        if key & 7 == 2 && depth < MAX_DEPTH {
            count += 1 + count_nested(field, depth + 1);
        }
        bytes = rest;
    }
    count
}

/// JSON in which a null is a value. Read as an absent one, it would go out as a `Value` of no kind, which is an error.
pub(super) struct WithNulls(pub Value);

impl<'de> Deserializer<'de> for WithNulls {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Object(all) => visitor.visit_map(MapDeserializer::new(
                all.into_iter().map(|(key, one)| (key, Self(one))),
            )),
            Value::Array(all) => visitor.visit_seq(SeqDeserializer::new(all.into_iter().map(Self))),
            plain => plain.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct seq tuple
        tuple_struct map struct enum identifier ignored_any
    }
}

impl IntoDeserializer<'_, Error> for WithNulls {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::super::*;

    fn send(data: Value) -> Result<Bytes, String> {
        Transcoder::of_method(Method::SendMessage)
            .0
            .encode(json!({"message": {"parts": [{"data": data}]}}))
    }

    #[test]
    fn a_null_goes_out_as_a_null() {
        assert!(send(Value::Null).unwrap().ends_with(&[0x22, 2, 8, 0]));
        assert!(
            send(json!({"a": null}))
                .unwrap()
                .ends_with(&[b'a', 0x12, 2, 8, 0])
        );
    }

    #[test]
    fn what_could_not_be_read_back_is_not_written() {
        let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!({"a": inner}));
        assert!(send(nested(30)).is_ok() && send(nested(35)).unwrap_err().contains("flatten"));
    }

    #[test]
    fn too_many_values_are_refused_unread_and_long_text_is_not() {
        let read = |data| {
            Transcoder::of_method(Method::SendMessage)
                .0
                .decode(send(data).unwrap())
        };
        assert!(
            read(json!(vec![true; MAX_VALUES]))
                .unwrap_err()
                .contains("limit")
        );
        assert!(
            read(json!(
                "A line, and then\n\n\tanother \u{12}\"one\".\n".repeat(100_000)
            ))
            .is_ok()
        );
    }
}
