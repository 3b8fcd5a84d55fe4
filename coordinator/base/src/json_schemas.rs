//! JSON Schemas for types that cannot derive one: those of other crates, and ours that serialize as
//! text.
//!
//! Each is an empty marker type, for use as in `#[schemars(with = "json_schemas::Time")]`.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use std::borrow::Cow;

macro_rules! marker_types {
    ($($name:ident($generator:pat) => $schema:tt,)*) => {$(
        pub enum $name {}

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

marker_types! {
    Time(_) => {"type": "string", "format": "date-time"},
    Object(_) => {"type": "object"},
    Findings(_) => {
        "type": "object",
        "required": ["agent", "findings", "habits"],
        "properties": {
            "agent": {"description": "The name on its card", "type": ["string", "null"]},
            "findings": {"type": "array", "items": {"type": "object"}},
            "habits": {"type": "array", "items": {"type": "object"}},
        },
    },
    Sha256(_) => {"type": "string", "pattern": "^(sha256:)*[0-9a-fA-F]{64}$"},
    Name(_) => {"type": "string", "pattern": "^[A-Za-z0-9_./:-]{1,64}$"},
    Part(_) => {
        "description": "A part, as A2A 1.0 defines it",
        "type": "object",
        "anyOf": [
            {"required": ["text"]},
            {"required": ["data"]},
            {"required": ["raw"]},
            {"required": ["url"]},
        ],
        "properties": {
            "text": {"type": "string"},
            "data": {},
            "raw": {"type": "string"},
            "url": {"type": "string"},
        },
    },
    Message(generator) => {
        "description": "A message, as A2A 1.0 defines it",
        "type": "object",
        "required": ["messageId", "role", "parts"],
        "properties": {
            "messageId": {"type": "string", "minLength": 1},
            "contextId": {"type": ["string", "null"]},
            "role": {"enum": ["ROLE_USER", "ROLE_AGENT"]},
            "parts": {"type": "array", "minItems": 1, "items": generator.subschema_for::<Part>()},
        },
    },
    Difference(_) => {
        "description": "One change to a card",
        "type": "object",
        "required": ["aspect", "what", "compatible"],
        "properties": {
            "aspect": {"type": "string"},
            "what": {"type": "string"},
            "compatible": {"type": "boolean"},
        },
    },
}
