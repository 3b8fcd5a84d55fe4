//! What `type(x)` gives, and the type names that it is compared with.
//!
//! JSON has one kind of number, in which `3.0` is `3`. So every number is a `double`. A whole
//! number is an `int` too, and if it is not negative, also a `uint`.

use super::time::Time;
use super::value::Val;
use serde_json::Value;

const TIMESTAMP: &str = "google.protobuf.Timestamp";
const DURATION: &str = "google.protobuf.Duration";
const OTHER_NAMES: [&str; 10] = [
    "null_type",
    "bool",
    "string",
    "bytes",
    "list",
    "map",
    "type",
    "optional_type",
    TIMESTAMP,
    DURATION,
];

#[derive(Clone, Copy, PartialEq)]
pub(in crate::plan) enum ValueType {
    /// The type of a particular number.
    Number {
        is_int: bool,
        is_uint: bool,
    },
    /// The names `int`, `uint` and `double`.
    Int,
    Uint,
    Double,
    /// Any type but a number, by its name in CEL.
    Other(&'static str),
}

impl ValueType {
    /// The type that an identifier such as `string` names.
    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "int" => Some(Self::Int),
            "uint" => Some(Self::Uint),
            "double" => Some(Self::Double),
            _ => OTHER_NAMES
                .into_iter()
                .find(|known| *known == name)
                .map(Self::Other),
        }
    }

    pub(super) fn of(value: &Val<'_>) -> Self {
        Self::Other(match value {
            Val::Json(json) => match &**json {
                Value::Number(number) => return Self::of_number(number),
                Value::Null => "null_type",
                Value::Bool(_) => "bool",
                Value::String(_) => "string",
                Value::Array(_) => "list",
                Value::Object(_) => "map",
            },
            Val::Time(Time::Timestamp(_)) => TIMESTAMP,
            Val::Time(Time::Duration(_)) => DURATION,
            Val::Bytes(_) => "bytes",
            Val::Optional(_) => "optional_type",
            Val::Type(_) => "type",
            Val::List(_) => "list",
            Val::Map(_) => "map",
        })
    }

    fn of_number(number: &serde_json::Number) -> Self {
        let whole = number
            .as_f64()
            .filter(|float| float.fract() == 0.0 && float.abs() <= u64::MAX as f64);
        Self::Number {
            is_int: whole.is_some(),
            is_uint: whole.is_some_and(|float| float >= 0.0),
        }
    }

    /// The string that the type becomes when it leaves the expression.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Other(name) => name,
            _ => "number",
        }
    }

    /// Whether `==` holds between the two.
    pub(super) fn matches(self, other: Self) -> bool {
        match (self, other) {
            (Self::Number { is_int, is_uint }, name) | (name, Self::Number { is_int, is_uint }) => {
                match name {
                    Self::Int => is_int,
                    Self::Uint => is_uint,
                    Self::Double | Self::Number { .. } => true,
                    Self::Other(_) => false,
                }
            }
            _ => self == other,
        }
    }
}
