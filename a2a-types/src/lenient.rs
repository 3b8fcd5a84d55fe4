//! Field readers for the spellings that ProtoJSON allows.

use jiff::Timestamp;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serializer};
use serde_json::Value;

/// `null` stands for the field's default.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// Protobuf cannot tell an empty string from an absent one.
pub(crate) fn non_empty<'de, D: Deserializer<'de>, T: From<String>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    Ok(Option::<String>::deserialize(from)?
        .filter(|text| !text.is_empty())
        .map(T::from))
}

/// A count, which arrives as `3`, `3.0` or `"3"`.
pub(crate) fn count<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u32>, D::Error> {
    let number = match Value::deserialize(from)? {
        Value::Null => return Ok(None),
        Value::String(text) => text.parse().ok(),
        other => other.as_f64(),
    };
    number
        .filter(|n: &f64| n.fract() == 0.0 && (0.0..=f64::from(u32::MAX)).contains(n))
        .map(|n| Some(n as u32))
        .ok_or_else(|| D::Error::custom("expected a whole number, zero or more"))
}

pub(crate) fn count_or_zero<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    Ok(count(from)?.unwrap_or(0))
}

/// Finds an enum value by name or number. `names` is in the order of the protobuf numbers.
pub(crate) fn enum_number(value: &Value, prefix: &str, names: &[&str]) -> Option<usize> {
    match value {
        Value::String(text) => text
            .strip_prefix(prefix)
            .and_then(|bare| names.iter().position(|name| *name == bare)),
        other => other
            .as_u64()
            .and_then(|n| usize::try_from(n).ok())
            .filter(|n| *n < names.len()),
    }
}

/// An agent's clock is only informative, so a time with no zone does not cost us its answer.
pub(crate) fn time_if_readable<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<Timestamp>, D::Error> {
    Ok(Value::deserialize(from)?
        .as_str()
        .and_then(|text| text.parse().ok()))
}

/// Writes a time with the millisecond precision that section 5.6.1 recommends.
pub(crate) fn write_time<S: Serializer>(
    time: &Option<Timestamp>,
    to: S,
) -> Result<S::Ok, S::Error> {
    match time {
        Some(time) => to.collect_str(&format_args!("{time:.3}")),
        None => to.serialize_none(),
    }
}
