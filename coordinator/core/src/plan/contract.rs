//! The schemas that an agent's card publishes for what its skills take and give.

use super::{Expect, Schema};
use a2a_types::Part;
use agent_card::AgentCard;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

/// As a pin stores them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Published {
    /// By media type.
    schemas: BTreeMap<String, Value>,
    /// By skill. Under the empty name are those for a step that names none.
    modes: BTreeMap<String, Modes>,
}

/// The media types of a skill that have a schema.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Modes {
    inputs: Vec<String>,
    /// Set if there is just one, since nothing says which of several an answer will be.
    output: Option<String>,
}

impl Published {
    /// What the card publishes, and a warning for each schema that is passed over.
    pub fn read(card: &AgentCard) -> (Self, Vec<String>) {
        let usable = |entry: serde_json::Result<agent_card::MediaSchema>| {
            let entry = entry.map_err(|error| format!("a schema that cannot be read ({error})"))?;
            let unusable = |why: &str| format!("a schema for `{:.100}` {why}", entry.media_type);
            let mut schema = entry
                .schema
                .ok_or_else(|| unusable("only by URL, and Muster fetches none"))?;
            match (entry.dialect, schema.as_object_mut()) {
                (Some(other), _) if !other.contains("//json-schema.org/") => {
                    return Err(unusable("that is not JSON Schema"));
                }
                (Some(draft), Some(keys)) => drop(keys.entry("$schema").or_insert(draft.into())),
                _ => {}
            }
            Schema::compile_published(&schema)
                .map_err(|(fault, _)| unusable(&format!("that is wrong {fault}")))?;
            Ok((entry.media_type, schema))
        };
        let (mut published, mut warnings) = (Self::default(), Vec::new());
        for entry in card.schemas().map(usable) {
            match entry {
                Ok((media_type, schema)) => drop(published.schemas.insert(media_type, schema)),
                Err(what) => warnings.push(format!(
                    "the card gives {what}; nothing is checked against it"
                )),
            }
        }
        let described = |modes: &[String]| -> Vec<String> {
            let is_named = |media_type: &&String| {
                modes
                    .iter()
                    .any(|mode| agent_card::mode_covers(media_type, mode))
            };
            published.schemas.keys().filter(is_named).cloned().collect()
        };
        let only = card
            .skills
            .first()
            .filter(|_| card.skills.len() == 1)
            .map(|skill| skill.id.as_str());
        let skills = card
            .skills
            .iter()
            .map(|skill| (skill.id.as_str(), Some(skill.id.as_str())));
        let modes = skills.chain([("", only)]).map(|(name, skill)| {
            let (inputs, outputs) = card.modes(skill);
            let output = <[String; 1]>::try_from(described(outputs))
                .ok()
                .map(|[only]| only);
            (
                name.to_owned(),
                Modes {
                    inputs: described(inputs),
                    output,
                },
            )
        });
        published.modes = modes
            .filter(|(_, modes)| *modes != Modes::default())
            .collect();
        (published, warnings)
    }

    pub fn is_empty(&self) -> bool {
        self.schemas.is_empty()
    }

    /// Whether the part is labelled with one of these media types.
    pub fn describes(&self, part: &Part) -> bool {
        part.media_type
            .as_ref()
            .is_some_and(|media_type| self.schemas.contains_key(media_type))
    }
}

/// The same, compiled.
#[derive(Default)]
pub struct Contracts {
    schemas: BTreeMap<String, Expect>,
    modes: BTreeMap<String, Modes>,
}

impl Contracts {
    pub fn of(published: &Published) -> Self {
        let compile = |(media_type, schema): (&String, _)| {
            Some((
                media_type.clone(),
                Expect::Schema(Schema::compile_published(schema).ok()?),
            ))
        };
        Self {
            schemas: published.schemas.iter().filter_map(compile).collect(),
            modes: published.modes.clone(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.modes.is_empty()
    }

    /// The media type of the skill's answer, and its schema.
    pub fn output(&self, skill: Option<&str>) -> Option<(&String, &Expect)> {
        self.schemas
            .get_key_value(self.modes.get(skill.unwrap_or_default())?.output.as_ref()?)
    }

    /// The schemas of what the skill takes and gives, as JSON.
    pub fn texts(&self, skill: Option<&str>) -> [Option<&str>; 2] {
        let modes = self.modes.get(skill.unwrap_or_default());
        [
            modes.and_then(|modes| modes.inputs.first()),
            modes.and_then(|modes| modes.output.as_ref()),
        ]
        .map(|media_type| {
            if let Expect::Schema(schema) = self.schemas.get(media_type?)? {
                Some(schema.text.as_str())
            } else {
                None
            }
        })
    }

    /// The media type to label a part with, or why the skill would not take it. Of a message's data parts, the first
    /// must pass one of the skill's schemas. Any that claims one of their types must pass that one.
    fn admit(
        &self,
        skill: Option<&str>,
        part: &Part,
        is_first: bool,
    ) -> Result<Option<&str>, String> {
        let (Some(modes), Some(data)) = (self.modes.get(skill.unwrap_or_default()), part.as_data())
        else {
            return Ok(None);
        };
        let claimed = modes.inputs.iter().find(|own| {
            part.media_type
                .as_ref()
                .is_some_and(|claimed| agent_card::mode_covers(own, claimed))
        });
        let applies =
            |media_type: &&String| claimed.map_or(is_first, |claimed| claimed == *media_type);
        let (mut fault, data) = (None, super::json::normalised(data.clone()));
        for media_type in modes.inputs.iter().filter(applies) {
            let Some(Expect::Schema(schema)) = self.schemas.get(media_type) else {
                continue;
            };
            match schema.check(&data) {
                Ok(()) => return Ok(Some(media_type)),
                Err(violation) => fault = fault.or(Some((media_type, violation))),
            }
        }
        fault.map_or(Ok(None), |(media_type, violation)| {
            Err(format!(
                "the message was not sent, because it fails the agent's schema for `{media_type:.100}` {violation}"
            ))
        })
    }

    /// What [`admit`](Self::admit) says of each part.
    pub fn labels(&self, skill: Option<&str>, parts: &[Part]) -> Result<Vec<Option<&str>>, String> {
        let first = parts.iter().position(|part| part.as_data().is_some());
        parts
            .iter()
            .enumerate()
            .map(|(at, part)| self.admit(skill, part, first == Some(at)))
            .collect()
    }
}
