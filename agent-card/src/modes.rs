//! The media types that an agent takes and gives, and the schemas that it publishes for them.

use crate::{AgentCard, Extension};
use a2a_types::Metadata;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Names the draft extension by which a card gives a schema for each of its media types.
pub const SCHEMAS_URI: &str = "https://a2a-protocol.org/extensions/media-type-schemas/v1";

/// One entry of [`SCHEMAS_URI`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MediaSchema {
    /// The media type that it describes.
    pub media_type: String,
    /// The schema. It is absent where the card gives only its URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
    /// The URI of the schema's language, if that is not JSON Schema 2020-12.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dialect: Option<String>,
}

/// Whether a media type falls under a declared mode, which may have wildcards, and parameters that it must share.
pub fn mode_covers(mode: &str, media_type: &str) -> bool {
    let pieces = |text: &str| {
        text.split(';')
            .map(|piece| piece.trim().to_ascii_lowercase())
            .collect::<Vec<_>>()
    };
    let (mode, given) = (pieces(mode), pieces(media_type));
    let family = mode[0]
        .strip_suffix('*')
        .filter(|family| family.ends_with('/'));
    let fits = mode[0] == given[0]
        || family.is_some_and(|family| family == "*/" || given[0].starts_with(family));
    fits && mode[1..]
        .iter()
        .all(|parameter| given[1..].contains(parameter))
}

/// Whether these modes let text through, and no JSON.
pub fn is_only_text(modes: &[String]) -> bool {
    let takes_data = |mode: &String| {
        mode.contains("json") || mode == "data" || mode_covers(mode, "application/json")
    };
    modes.iter().any(|mode| mode.starts_with("text")) && !modes.iter().any(takes_data)
}

impl AgentCard {
    /// The media types that the skill takes, and those that it gives. Where it names none, they are the agent's.
    pub fn modes(&self, skill: Option<&str>) -> (&[String], &[String]) {
        fn or<'a>(own: Option<&'a Vec<String>>, default: &'a [String]) -> &'a [String] {
            own.filter(|own| !own.is_empty()).map_or(default, |own| own)
        }
        let skill = self
            .skills
            .iter()
            .find(|one| Some(one.id.as_str()) == skill);
        let (input, output) = skill
            .map(|skill| (&skill.input_modes, &skill.output_modes))
            .unzip();
        (
            or(input, &self.default_input_modes),
            or(output, &self.default_output_modes),
        )
    }

    /// Whether the agent, or that skill of it, takes nothing but text.
    pub fn takes_only_text(&self, skill: Option<&str>) -> bool {
        is_only_text(self.modes(skill).0)
    }

    /// Whether the agent, or any skill of it, takes this media type.
    pub fn takes(&self, media_type: &str) -> bool {
        let mut modes = self
            .skills
            .iter()
            .flat_map(|skill| &skill.input_modes)
            .chain(&self.default_input_modes);
        modes.any(|mode| mode_covers(mode, media_type))
    }

    /// The schemas that the card publishes. An entry that cannot be read is an error of its own.
    pub fn schemas(&self) -> impl Iterator<Item = Result<MediaSchema, serde_json::Error>> {
        let entries = self
            .extension(SCHEMAS_URI)
            .and_then(|extension| extension.params.get("schemas")?.as_array());
        entries.into_iter().flatten().map(MediaSchema::deserialize)
    }

    /// Publishes a JSON Schema for a media type, which the modes should name.
    pub fn publish_schema(&mut self, media_type: &str, schema: Value) {
        let entry = json!(MediaSchema {
            media_type: media_type.into(),
            schema: Some(schema),
            dialect: None
        });
        let extensions = &mut self.capabilities.extensions;
        let ours = extensions
            .iter_mut()
            .find(|extension| extension.uri == SCHEMAS_URI);
        match ours.and_then(|ours| ours.params.get_mut("schemas")?.as_array_mut()) {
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
