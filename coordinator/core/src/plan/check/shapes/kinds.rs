//! Sets of the kinds of value that an expression can give.

use crate::plan::expr::Kind;
use serde_json::Value;
use std::fmt;
use std::ops::{BitAnd, BitOr};

/// A set of kinds. The empty set belongs to a value that cannot occur, such as an item of `[]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Kinds(u16);

const NAMES: [(Kinds, &str); 11] = [
    (Kinds::BOOL, "a boolean"),
    (Kinds::NUMBER, "a number"),
    (Kinds::STRING, "a string"),
    (Kinds::LIST, "a list"),
    (Kinds::MAP, "a map"),
    (Kinds::TIMESTAMP, "a timestamp"),
    (Kinds::DURATION, "a duration"),
    (Kinds::BYTES, "bytes"),
    (Kinds::TYPE, "a type"),
    (Kinds::OPTIONAL, "an optional"),
    (Kinds::NULL, "null"),
];

impl Kinds {
    pub(super) const NONE: Self = Self(0);
    pub(super) const NULL: Self = Self(1);
    pub(super) const BOOL: Self = Self(1 << 1);
    pub(super) const NUMBER: Self = Self(1 << 2);
    pub(super) const STRING: Self = Self(1 << 3);
    pub(super) const LIST: Self = Self(1 << 4);
    pub(super) const MAP: Self = Self(1 << 5);
    pub(super) const TIMESTAMP: Self = Self(1 << 6);
    pub(super) const DURATION: Self = Self(1 << 7);
    pub(super) const BYTES: Self = Self(1 << 8);
    pub(super) const TYPE: Self = Self(1 << 9);
    pub(super) const OPTIONAL: Self = Self(1 << 10);
    /// From [`Self::NULL`] to [`Self::MAP`].
    pub(super) const JSON: Self = Self((1 << 6) - 1);
    pub(super) const ALL: Self = Self((1 << 11) - 1);

    pub(super) fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOL,
            Value::Number(_) => Self::NUMBER,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::LIST,
            Value::Object(_) => Self::MAP,
        }
    }

    /// Whether the two have a kind in common.
    pub(super) fn may_be(self, other: Self) -> bool {
        self & other != Self::NONE
    }

    /// Whether there is a value, and it is sure to be none of `wanted`.
    pub(super) fn is_never(self, wanted: Self) -> bool {
        self != Self::NONE && !self.may_be(wanted)
    }

    /// What these become in an expression's value, which is JSON.
    pub(super) fn as_json(self) -> Self {
        if self.may_be(Self::OPTIONAL) {
            Self::JSON
        } else if self & Self::JSON == self {
            self
        } else {
            (self & Self::JSON) | Self::STRING
        }
    }
}

impl From<Kind> for Kinds {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Any => Self::ALL,
            Kind::Null => Self::NULL,
            Kind::Bool => Self::BOOL,
            Kind::Number => Self::NUMBER,
            Kind::String => Self::STRING,
            Kind::Bytes => Self::BYTES,
            Kind::List => Self::LIST,
            Kind::Map => Self::MAP,
            Kind::Timestamp => Self::TIMESTAMP,
            Kind::Duration => Self::DURATION,
            Kind::Optional => Self::OPTIONAL,
            Kind::Type => Self::TYPE,
        }
    }
}

impl BitOr for Kinds {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Kinds {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl fmt::Display for Kinds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self & Self::JSON == Self::JSON || *self == Self::NONE {
            return f.write_str("some value");
        }
        let named = NAMES.iter().filter(|(kind, _)| self.may_be(*kind));
        let names: Vec<_> = named.map(|(_, name)| *name).collect();
        f.write_str(&names.join(" or "))
    }
}
