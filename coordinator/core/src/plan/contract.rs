//! The schemas that an agent's card publishes for the input and output of its skills.
//!
//! They are read from the card once, when the agent is pinned, and stored with the pin.
//! [`Contracts`] is their compiled form. It checks each message before it is sent, and gives the
//! schema for the answer to a step that has no `expect`.

use super::schema::Violation;
use super::{Expect, Schema, json};
use a2a_types::Part;
use agent_card::{AgentCard, MediaSchema, mode_covers};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

/// The key in `modes` for a step that names no skill.
const NO_SKILL: &str = "";

/// A card's schemas, in the form in which a pin stores them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PublishedSchemas {
    /// By media type.
    schemas: BTreeMap<String, Value>,
    /// By skill id, or [`NO_SKILL`]. A skill that has no schemas is left out.
    modes: BTreeMap<String, SkillModes>,
}

/// Those media types of a skill that have a schema.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct SkillModes {
    inputs: Vec<String>,
    /// Set only if there is exactly one, since nothing says which of several an answer will have.
    output: Option<String>,
}

impl PublishedSchemas {
    /// The card's usable schemas, and a warning for each one that is ignored.
    pub fn read(card: &AgentCard) -> (Self, Vec<String>) {
        let mut published = Self::default();
        let mut warnings = Vec::new();
        for entry in card.schemas() {
            match usable_schema(entry) {
                Ok((media_type, schema)) => {
                    published.schemas.insert(media_type, schema);
                }
                Err(what) => warnings.push(format!(
                    "the card gives {what}; nothing is checked against it"
                )),
            }
        }
        for skill in &card.skills {
            published.add_modes(card, &skill.id, Some(&skill.id));
        }
        // A step that names no skill gets the card's only skill, or else the card's defaults.
        let only_skill = match &card.skills[..] {
            [only] => Some(only.id.as_str()),
            _ => None,
        };
        published.add_modes(card, NO_SKILL, only_skill);
        (published, warnings)
    }

    /// Records the media types of `skill` under `key`, if any of them has a schema.
    fn add_modes(&mut self, card: &AgentCard, key: &str, skill: Option<&str>) {
        let (inputs, outputs) = card.modes(skill);
        let mut outputs = self.media_types_among(outputs);
        let modes = SkillModes {
            inputs: self.media_types_among(inputs),
            output: if outputs.len() == 1 {
                outputs.pop()
            } else {
                None
            },
        };
        if modes != SkillModes::default() {
            self.modes.insert(key.to_owned(), modes);
        }
    }

    /// The media types that have a schema and match one of a skill's `modes`.
    fn media_types_among(&self, modes: &[String]) -> Vec<String> {
        self.schemas
            .keys()
            .filter(|media_type| modes.iter().any(|mode| mode_covers(media_type, mode)))
            .cloned()
            .collect()
    }

    pub fn is_empty(&self) -> bool {
        self.schemas.is_empty()
    }

    /// Whether there is a schema for the part's media type.
    pub fn describes(&self, part: &Part) -> bool {
        part.media_type
            .as_ref()
            .is_some_and(|media_type| self.schemas.contains_key(media_type))
    }
}

/// The media type and the schema of one entry of a card. An error completes the sentence "the card
/// gives …".
fn usable_schema(entry: serde_json::Result<MediaSchema>) -> Result<(String, Value), String> {
    let entry = entry.map_err(|error| format!("a schema that cannot be read ({error})"))?;
    let unusable = |why: &str| format!("a schema for `{:.100}` {why}", entry.media_type);
    let mut schema = entry
        .schema
        .ok_or_else(|| unusable("only by URL, and Muster fetches none"))?;
    if let Some(dialect) = entry.dialect {
        if !dialect.contains("//json-schema.org/") {
            return Err(unusable("that is not JSON Schema"));
        }
        if let Some(keywords) = schema.as_object_mut() {
            keywords.entry("$schema").or_insert(dialect.into());
        }
    }
    Schema::compile_published(&schema)
        .map_err(|(violation, _help)| unusable(&format!("that is wrong {violation}")))?;
    Ok((entry.media_type, schema))
}

/// A card's schemas, compiled.
#[derive(Default)]
pub struct Contracts {
    /// By media type. Each is an [`Expect::Schema`], so that it can stand in for a step's `expect`.
    schemas: BTreeMap<String, Expect>,
    modes: BTreeMap<String, SkillModes>,
}

impl Contracts {
    pub fn of(published: &PublishedSchemas) -> Self {
        let mut schemas = BTreeMap::new();
        for (media_type, schema) in &published.schemas {
            if let Ok(schema) = Schema::compile_published(schema) {
                schemas.insert(media_type.clone(), Expect::Schema(schema));
            }
        }
        Self {
            schemas,
            modes: published.modes.clone(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.modes.is_empty()
    }

    fn modes_of(&self, skill: Option<&str>) -> Option<&SkillModes> {
        self.modes.get(skill.unwrap_or(NO_SKILL))
    }

    fn schema(&self, media_type: &str) -> Option<&Schema> {
        match self.schemas.get(media_type)? {
            Expect::Schema(schema) => Some(schema),
            _ => None,
        }
    }

    /// The media type of the skill's answer, and its schema.
    pub fn output(&self, skill: Option<&str>) -> Option<(&String, &Expect)> {
        let media_type = self.modes_of(skill)?.output.as_ref()?;
        self.schemas.get_key_value(media_type)
    }

    /// The skill's first input schema and its output schema, in that order, as JSON text.
    pub fn schema_texts(&self, skill: Option<&str>) -> [Option<&str>; 2] {
        let modes = self.modes_of(skill);
        let input = modes.and_then(|modes| modes.inputs.first());
        let output = modes.and_then(|modes| modes.output.as_ref());
        [input, output].map(|media_type| Some(self.schema(media_type?)?.text.as_str()))
    }

    /// Checks the parts of a message against the skill's input schemas. Gives the media type to
    /// label each part with, which is `None` where no schema applies.
    ///
    /// A data part that declares one of the skill's media types must pass that type's schema.
    /// Otherwise only the first data part is checked, and it must pass any one of the schemas.
    pub fn check_parts(
        &self,
        skill: Option<&str>,
        parts: &[Part],
    ) -> Result<Vec<Option<&str>>, String> {
        let inputs = self.modes_of(skill).map_or(&[][..], |modes| &modes.inputs);
        let first_data = parts.iter().position(|part| part.as_data().is_some());
        let check = |(position, part): (usize, &Part)| {
            let declared = part
                .media_type
                .as_ref()
                .and_then(|declared| inputs.iter().find(|input| mode_covers(input, declared)));
            let candidates = match declared {
                Some(media_type) => std::slice::from_ref(media_type),
                None if first_data == Some(position) => inputs,
                None => &[],
            };
            match part.as_data() {
                Some(data) if !candidates.is_empty() => self.first_passing(candidates, data),
                _ => Ok(None),
            }
        };
        parts.iter().enumerate().map(check).collect()
    }

    /// The first of the `media_types` whose schema the data passes. If it fails them all, the error
    /// is about the first.
    fn first_passing<'a>(
        &self,
        media_types: &'a [String],
        data: &Value,
    ) -> Result<Option<&'a str>, String> {
        let data = json::normalised(data.clone());
        let mut first_failure: Option<(&str, Violation)> = None;
        for media_type in media_types {
            let Some(schema) = self.schema(media_type) else {
                continue;
            };
            match schema.check(&data) {
                Ok(()) => return Ok(Some(media_type)),
                Err(violation) => {
                    first_failure.get_or_insert((media_type, violation));
                }
            }
        }
        match first_failure {
            Some((media_type, violation)) => Err(format!(
                "the message was not sent, because it fails the agent's schema for \
                 `{media_type:.100}` {violation}"
            )),
            None => Ok(None),
        }
    }
}
