//! Messages and their parts.

use crate::{ContextId, MAX_JSON_DEPTH, MessageId, TaskId, is_too_deep, lenient};
use base64::Engine as _;
use base64::engine::{
    DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig, general_purpose::STANDARD,
};
use serde::de::Error as _;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// Free-form keys and values that are attached to a message, part, artifact or task.
pub type Metadata = serde_json::Map<String, Value>;

fn too_deep_message() -> String {
    format!("the JSON nests more than {MAX_JSON_DEPTH} levels deep; flatten it")
}

/// Reads a `metadata` field. `null` is empty, and a value that nests too deeply is an error.
pub(crate) fn read_metadata<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Metadata, D::Error> {
    let metadata: Metadata = lenient::or_default(deserializer)?;
    if metadata.values().any(is_too_deep) {
        Err(D::Error::custom(too_deep_message()))
    } else {
        Ok(metadata)
    }
}

/// Who sent a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Role {
    /// The role is absent or unknown.
    #[default]
    #[serde(rename = "ROLE_UNSPECIFIED")]
    Unspecified,
    /// The client.
    #[serde(rename = "ROLE_USER")]
    User,
    /// The server.
    #[serde(rename = "ROLE_AGENT")]
    Agent,
}

impl<'de> Deserialize<'de> for Role {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Both lists are in the order of the protobuf numbers.
        const NAMES: [&str; 3] = ["UNSPECIFIED", "USER", "AGENT"];
        const ROLES: [Role; 3] = [Role::Unspecified, Role::User, Role::Agent];

        let value = Value::deserialize(deserializer)?;
        let number = lenient::enum_number(&value, "ROLE_", &NAMES);
        Ok(number.map_or(Self::Unspecified, |number| ROLES[number]))
    }
}

/// One turn of a conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "a message object")]
pub struct Message {
    /// The message's id, which the sender chooses.
    #[serde(alias = "message_id", deserialize_with = "lenient::or_default")]
    pub message_id: MessageId,
    /// The conversation that this message belongs to.
    #[serde(
        alias = "context_id",
        deserialize_with = "lenient::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub context_id: Option<ContextId>,
    /// The task that this message continues.
    #[serde(
        alias = "task_id",
        deserialize_with = "lenient::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub task_id: Option<TaskId>,
    /// Who sent it.
    pub role: Role,
    /// The message's content.
    #[serde(deserialize_with = "lenient::or_default")]
    pub parts: Vec<Part>,
    /// Free-form data, such as that of extensions.
    #[serde(
        deserialize_with = "read_metadata",
        skip_serializing_if = "Metadata::is_empty"
    )]
    pub metadata: Metadata,
    /// The URIs of the extensions that it uses.
    #[serde(
        deserialize_with = "lenient::or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub extensions: Vec<String>,
    /// Other tasks that it refers to.
    #[serde(alias = "reference_task_ids", deserialize_with = "lenient::or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reference_task_ids: Vec<TaskId>,
}

impl Message {
    /// A message from a client, with a new id.
    pub fn user(parts: Vec<Part>) -> Self {
        Self {
            message_id: MessageId::generate(),
            role: Role::User,
            parts,
            ..Self::default()
        }
    }

    /// A message from an agent, with a new id.
    pub fn agent(parts: Vec<Part>) -> Self {
        Self {
            role: Role::Agent,
            ..Self::user(parts)
        }
    }

    /// The text of all text parts, joined with newlines.
    pub fn text(&self) -> String {
        self.parts
            .iter()
            .filter_map(Part::as_text)
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The value of the first data part, if there is one.
    pub fn data(&self) -> Option<&Value> {
        self.parts.iter().find_map(Part::as_data)
    }
}

/// What a [`Part`] holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// Plain text.
    Text(String),
    /// A file's bytes.
    Raw(Vec<u8>),
    /// A file's URL.
    Url(String),
    /// Any JSON value.
    Data(Value),
}

/// One piece of a message or artifact.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "WirePart")]
pub struct Part {
    /// The text, file or data.
    pub content: Content,
    /// Free-form data, such as that of extensions.
    pub metadata: Metadata,
    /// The file's name, if the content is a file.
    pub filename: Option<String>,
    /// The content's media type.
    pub media_type: Option<String>,
}

impl From<Content> for Part {
    fn from(content: Content) -> Self {
        Self {
            content,
            metadata: Metadata::new(),
            filename: None,
            media_type: None,
        }
    }
}

impl Part {
    /// A text part.
    pub fn text(text: impl Into<String>) -> Self {
        Content::Text(text.into()).into()
    }

    /// A data part.
    pub fn data(data: Value) -> Self {
        Content::Data(data).into()
    }

    /// The text, if this is a text part.
    pub fn as_text(&self) -> Option<&str> {
        if let Content::Text(text) = &self.content {
            Some(text)
        } else {
            None
        }
    }

    /// The value, if this is a data part.
    pub fn as_data(&self) -> Option<&Value> {
        if let Content::Data(data) = &self.content {
            Some(data)
        } else {
            None
        }
    }
}

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        match &self.content {
            Content::Text(text) => map.serialize_entry("text", text)?,
            Content::Raw(bytes) => map.serialize_entry("raw", &STANDARD.encode(bytes))?,
            Content::Url(url) => map.serialize_entry("url", url)?,
            Content::Data(data) => map.serialize_entry("data", data)?,
        }
        if !self.metadata.is_empty() {
            map.serialize_entry("metadata", &self.metadata)?;
        }
        if let Some(filename) = &self.filename {
            map.serialize_entry("filename", filename)?;
        }
        if let Some(media_type) = &self.media_type {
            map.serialize_entry("mediaType", media_type)?;
        }
        map.end()
    }
}

/// A part as it arrives, before the check that exactly one of its content fields is set.
#[derive(Default, Deserialize)]
#[serde(
    rename_all = "camelCase",
    default,
    expecting = "a part object, such as {\"text\": \"…\"}"
)]
struct WirePart {
    text: Option<String>,
    raw: Option<String>,
    url: Option<String>,
    #[serde(deserialize_with = "some_even_if_null")]
    data: Option<Value>,
    #[serde(deserialize_with = "read_metadata")]
    metadata: Metadata,
    #[serde(deserialize_with = "lenient::non_empty")]
    filename: Option<String>,
    #[serde(alias = "media_type", deserialize_with = "lenient::non_empty")]
    media_type: Option<String>,
}

/// Reads `null` as `Some(Value::Null)`, so that `"data": null` differs from an absent `data`.
fn some_even_if_null<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl TryFrom<WirePart> for Part {
    type Error = String;

    fn try_from(wire: WirePart) -> Result<Self, String> {
        // Some senders write every absent field as `null`. So `"data": null` counts as the content
        // only if the part has no other content.
        let content = match (wire.text, wire.raw, wire.url, wire.data) {
            (None, None, None, Some(data)) if is_too_deep(&data) => return Err(too_deep_message()),
            (None, None, None, Some(data)) => Content::Data(data),
            (Some(text), None, None, None | Some(Value::Null)) => Content::Text(text),
            (None, Some(raw), None, None | Some(Value::Null)) => Content::Raw(decode_base64(&raw)?),
            (None, None, Some(url), None | Some(Value::Null)) => Content::Url(url),
            _ => return Err("a part needs exactly one of `text`, `raw`, `url` and `data`".into()),
        };
        Ok(Self {
            content,
            metadata: wire.metadata,
            filename: wire.filename,
            media_type: wire.media_type,
        })
    }
}

/// Decodes base64 in the standard or the URL-safe alphabet, padded or not, as ProtoJSON requires.
fn decode_base64(raw: &str) -> Result<Vec<u8>, String> {
    let alphabet = if raw.contains('-') || raw.contains('_') {
        &base64::alphabet::URL_SAFE
    } else {
        &base64::alphabet::STANDARD
    };
    let config =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    GeneralPurpose::new(alphabet, config)
        .decode(raw)
        .map_err(|error| format!("`raw` is not base64: {error}"))
}
