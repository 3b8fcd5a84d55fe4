//! What `type(x)` gives, and the names that it is compared with.
//!
//! JSON has one kind of number, in which `3.0` is `3`. So every number is a `double`, a whole one is an `int` too, and
//! one of those that is not negative is also a `uint`.

use super::time::Time;
use super::value::Val;
use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ValueType {
    /// The type of a particular number.
    Number {
        is_int: bool,
        is_uint: bool,
    },
    /// The names `int`, `uint` and `double`.
    Int,
    Uint,
    Double,
    Other(&'static str),
}

impl ValueType {
    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "int" => Some(Self::Int),
            "uint" => Some(Self::Uint),
            "double" => Some(Self::Double),
            _ => ["null_type", "bool", "string", "list", "map"]
                .into_iter()
                .find(|own| *own == name)
                .map(Self::Other),
        }
    }

    pub(super) fn of(value: &Val<'_>) -> Self {
        Self::Other(match value {
            Val::Json(json) => match &**json {
                Value::Number(number) => {
                    let whole = number
                        .as_f64()
                        .filter(|float| float.fract() == 0.0 && float.abs() <= u64::MAX as f64);
                    return Self::Number {
                        is_int: whole.is_some(),
                        is_uint: whole.is_some_and(|float| float >= 0.0),
                    };
                }
                Value::Null => "null_type",
                Value::Bool(_) => "bool",
                Value::String(_) => "string",
                Value::Array(_) => "list",
                Value::Object(_) => "map",
            },
            Val::Time(Time::Timestamp(_)) => "google.protobuf.Timestamp",
            Val::Time(Time::Duration(_)) => "google.protobuf.Duration",
            Val::Type(_) => "type",
            Val::List(_) => "list",
            Val::Map(_) => "map",
        })
    }

    /// The string that it becomes when it leaves the expression.
    pub(super) fn name(self) -> &'static str {
        if let Self::Other(name) = self {
            name
        } else {
            "number"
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
