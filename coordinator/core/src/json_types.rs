//! The types of JSON value that a schema allows. Tables are read by them, and plans are checked by
//! them.

use serde_json::{Map, Value};

bitflags::bitflags! {
    /// A set of JSON's types.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub(crate) struct JsonTypes: u8 {
        const NULL = 1;
        const BOOLEAN = 1 << 1;
        const INTEGER = 1 << 2;
        /// The numbers that are not whole.
        const FRACTION = 1 << 3;
        const STRING = 1 << 4;
        const LIST = 1 << 5;
        const MAP = 1 << 6;
        const NUMBER = Self::INTEGER.bits() | Self::FRACTION.bits();
    }
}

impl JsonTypes {
    pub(crate) fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(number) if number.is_f64() => Self::NUMBER,
            Value::Number(_) => Self::INTEGER,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::LIST,
            Value::Object(_) => Self::MAP,
        }
    }

    /// What a schema's own `type`, `enum` and `const` allow.
    pub(crate) fn stated_in(schema: &Map<String, Value>) -> Self {
        let by_type = match schema.get("type") {
            Some(Value::Array(names)) => names.iter().map(Self::named).collect(),
            Some(name) => Self::named(name),
            None => Self::all(),
        };
        let by_enum = match schema.get("enum") {
            Some(Value::Array(values)) => values.iter().map(Self::of).collect(),
            _ => Self::all(),
        };
        let by_const = schema.get("const").map_or(Self::all(), Self::of);
        by_type & by_enum & by_const
    }

    fn named(name: &Value) -> Self {
        match name.as_str() {
            Some("null") => Self::NULL,
            Some("boolean") => Self::BOOLEAN,
            Some("integer") => Self::INTEGER,
            Some("number") => Self::NUMBER,
            Some("string") => Self::STRING,
            Some("array") => Self::LIST,
            Some("object") => Self::MAP,
            _ => Self::all(),
        }
    }
}
