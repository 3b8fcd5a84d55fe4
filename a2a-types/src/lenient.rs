//! Serde helpers for single fields. The readers accept the alternative spellings that ProtoJSON
//! allows.

use jiff::Timestamp;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serializer};
use serde_json::Value;

/// Reads `null` as the field's default.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Reads `""` as `None`, because protobuf cannot distinguish an empty string from an absent one.
pub(crate) fn non_empty<'de, D: Deserializer<'de>, T: From<String>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    Ok(text.filter(|text| !text.is_empty()).map(T::from))
}

/// Reads a count that is written as `3`, `3.0` or `"3"`. `null` is `None`.
pub(crate) fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u32>, D::Error> {
    let number = match Value::deserialize(deserializer)? {
        Value::Null => return Ok(None),
        Value::String(text) => text.parse().ok(),
        other => other.as_f64(),
    };
    match number {
        Some(number) if fits_u32(number) => Ok(Some(number as u32)),
        _ => Err(D::Error::custom("expected a whole number, zero or more")),
    }
}

fn fits_u32(number: f64) -> bool {
    number.fract() == 0.0 && (0.0..=f64::from(u32::MAX)).contains(&number)
}

/// Like [`count`], but `null` is 0.
pub(crate) fn count_or_zero<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    Ok(count(deserializer)?.unwrap_or(0))
}

/// The protobuf number of an enum value that is written by name (`"ROLE_USER"`) or by number (`1`).
/// Returns `None` for an unknown value.
///
/// `names` lists the values without their `prefix`, in the order of their numbers.
pub(crate) fn enum_number(value: &Value, prefix: &str, names: &[&str]) -> Option<usize> {
    if let Value::String(text) = value {
        let unprefixed = text.strip_prefix(prefix)?;
        return names.iter().position(|name| *name == unprefixed);
    }
    let number = usize::try_from(value.as_u64()?).ok()?;
    (number < names.len()).then_some(number)
}

/// Reads a malformed timestamp, such as one with no time zone, as `None`. An agent's timestamps are
/// only informative, so a bad one must not make its whole answer unreadable.
pub(crate) fn time_if_readable<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Timestamp>, D::Error> {
    let value = Value::deserialize(deserializer)?;
    Ok(value.as_str().and_then(|text| text.parse().ok()))
}

/// Writes a timestamp with the millisecond precision that section 5.6.1 recommends.
pub(crate) fn write_time<S: Serializer>(
    time: &Option<Timestamp>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match time {
        Some(time) => serializer.collect_str(&format_args!("{time:.3}")),
        None => serializer.serialize_none(),
    }
}
