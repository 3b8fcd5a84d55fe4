//! Sets of the kinds of value that an expression can give.

use crate::json_types::JsonTypes;
use crate::plan::expr::Kind;
use serde_json::Value;
use std::fmt;

bitflags::bitflags! {
    /// A set of kinds. The empty set belongs to a value that cannot occur, such as an item of `[]`.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub(super) struct Kinds: u16 {
        const NULL = 1;
        const BOOL = 1 << 1;
        const NUMBER = 1 << 2;
        const STRING = 1 << 3;
        const LIST = 1 << 4;
        const MAP = 1 << 5;
        const TIMESTAMP = 1 << 6;
        const DURATION = 1 << 7;
        const BYTES = 1 << 8;
        const TYPE = 1 << 9;
        const OPTIONAL = 1 << 10;
        /// From [`Self::NULL`] to [`Self::MAP`].
        const JSON = (1 << 6) - 1;
    }
}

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
    pub(super) fn of(value: &Value) -> Self {
        JsonTypes::of(value).into()
    }

    /// Whether there is a value, and it is sure to be none of `wanted`.
    pub(super) fn is_never(self, wanted: Self) -> bool {
        !self.is_empty() && !self.intersects(wanted)
    }

    /// What these become in an expression's value, which is JSON.
    pub(super) fn as_json(self) -> Self {
        if self.intersects(Self::OPTIONAL) {
            Self::JSON
        } else if Self::JSON.contains(self) {
            self
        } else {
            (self & Self::JSON) | Self::STRING
        }
    }
}

impl From<Kind> for Kinds {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Any => Self::all(),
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

impl From<JsonTypes> for Kinds {
    fn from(types: JsonTypes) -> Self {
        let pairs = [
            (JsonTypes::NULL, Self::NULL),
            (JsonTypes::BOOLEAN, Self::BOOL),
            (JsonTypes::NUMBER, Self::NUMBER),
            (JsonTypes::STRING, Self::STRING),
            (JsonTypes::LIST, Self::LIST),
            (JsonTypes::MAP, Self::MAP),
        ];
        let allowed = pairs
            .into_iter()
            .filter(|(of_json, _)| types.intersects(*of_json));
        allowed.map(|(_, kind)| kind).collect()
    }
}

impl fmt::Display for Kinds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.contains(Self::JSON) || self.is_empty() {
            return f.write_str("some value");
        }
        let named = NAMES.iter().filter(|(kind, _)| self.intersects(*kind));
        let names: Vec<_> = named.map(|(_, name)| *name).collect();
        f.write_str(&names.join(" or "))
    }
}
