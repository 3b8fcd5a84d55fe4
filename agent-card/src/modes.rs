//! An agent's modes, which are the media types that it accepts and produces, and the schemas that
//! it publishes for them.

use crate::{AgentCard, Extension};
use a2a_types::Metadata;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The URI of the draft extension in which a card publishes a schema for each of its media types.
pub const SCHEMAS_URI: &str = "https://a2a-protocol.org/extensions/media-type-schemas/v1";

/// One entry in the `schemas` of the [`SCHEMAS_URI`] extension.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MediaSchema {
    /// The media type that it describes.
    pub media_type: String,
    /// The schema itself, or `None` if the card gives only its URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
    /// The URI of the schema's language, if that is not JSON Schema 2020-12.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dialect: Option<String>,
}

/// Whether `media_type` matches a declared `mode`, ignoring case.
///
/// The mode may be a wildcard, such as `image/*` or `*/*`. If the mode has parameters, the media
/// type must have them all: `text/plain` covers `text/plain; charset=utf-8`, but not the reverse.
pub fn mode_covers(mode: &str, media_type: &str) -> bool {
    let mode = ParsedMediaType::parse(mode);
    let media_type = ParsedMediaType::parse(media_type);
    let essence_matches = match mode.essence.strip_suffix('*') {
        Some("*/") => true,
        Some(prefix) if prefix.ends_with('/') => media_type.essence.starts_with(prefix),
        _ => mode.essence == media_type.essence,
    };
    let has_parameter = |parameter| media_type.parameters.contains(parameter);
    essence_matches && mode.parameters.iter().all(has_parameter)
}

/// A media type or a mode, in lower case.
struct ParsedMediaType {
    /// The type and subtype, such as `text/plain`.
    essence: String,
    /// For example, `charset=utf-8`.
    parameters: Vec<String>,
}

impl ParsedMediaType {
    fn parse(text: &str) -> Self {
        let mut pieces = text
            .split(';')
            .map(|piece| piece.trim().to_ascii_lowercase());
        Self {
            essence: pieces.next().unwrap_or_default(),
            parameters: pieces.collect(),
        }
    }
}

/// Whether these modes allow text, and do not allow JSON.
pub fn is_only_text(modes: &[String]) -> bool {
    let allows_text = modes.iter().any(|mode| mode.starts_with("text"));
    let allows_json = |mode: &String| {
        mode.contains("json") || mode == "data" || mode_covers(mode, "application/json")
    };
    allows_text && !modes.iter().any(allows_json)
}

impl AgentCard {
    /// The input modes and the output modes, in that order, of the skill with this id.
    ///
    /// The agent's defaults apply where the skill lists none, and if `skill` is `None` or unknown.
    pub fn modes(&self, skill: Option<&str>) -> (&[String], &[String]) {
        let mut inputs = &self.default_input_modes;
        let mut outputs = &self.default_output_modes;
        if let Some(id) = skill
            && let Some(skill) = self.skills.iter().find(|skill| skill.id == id)
        {
            if !skill.input_modes.is_empty() {
                inputs = &skill.input_modes;
            }
            if !skill.output_modes.is_empty() {
                outputs = &skill.output_modes;
            }
        }
        (inputs, outputs)
    }

    /// Whether the skill with this id, or the agent for `None`, accepts text and not JSON.
    pub fn takes_only_text(&self, skill: Option<&str>) -> bool {
        let (inputs, _) = self.modes(skill);
        is_only_text(inputs)
    }

    /// Whether the agent, or any of its skills, accepts this media type.
    pub fn takes(&self, media_type: &str) -> bool {
        let skill_modes = self.skills.iter().flat_map(|skill| &skill.input_modes);
        let mut modes = skill_modes.chain(&self.default_input_modes);
        modes.any(|mode| mode_covers(mode, media_type))
    }

    /// The schemas that the card publishes. A malformed entry yields an error, and the iteration
    /// continues.
    pub fn schemas(&self) -> impl Iterator<Item = Result<MediaSchema, serde_json::Error>> {
        let entries = self
            .extension(SCHEMAS_URI)
            .and_then(|extension| extension.params.get("schemas")?.as_array());
        entries.into_iter().flatten().map(MediaSchema::deserialize)
    }

    /// Adds a JSON Schema for a media type to the card. The caller should also list the media type
    /// in the card's input or output modes.
    pub fn publish_schema(&mut self, media_type: &str, schema: Value) {
        let entry = json!(MediaSchema {
            media_type: media_type.into(),
            schema: Some(schema),
            dialect: None
        });
        let extensions = &mut self.capabilities.extensions;
        let existing_entries = extensions
            .iter_mut()
            .find(|extension| extension.uri == SCHEMAS_URI)
            .and_then(|extension| extension.params.get_mut("schemas")?.as_array_mut());
        match existing_entries {
            Some(entries) => entries.push(entry),
            None => {
                let params = Metadata::from_iter([("schemas".into(), json!([entry]))]);
                extensions.push(Extension {
                    uri: SCHEMAS_URI.into(),
                    params,
                    ..Extension::default()
                });
            }
        }
    }
}
