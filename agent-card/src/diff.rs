//! Compares two cards by meaning, and says which changes could break an existing caller.
//!
//! Interfaces, skills, schemas, capabilities and the version are compared in their parsed form, so
//! that a change of spelling alone is not reported. All other fields are compared as raw JSON.

use crate::{AgentCard, Interface, Reading, SCHEMAS_URI, Skill, mode_covers};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// The part of a card that a [`Difference`] is in. The variants go from most to least serious.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Aspect {
    /// Where calls go, and in which binding and version.
    Endpoint,
    /// The credentials that the agent, or a skill, requires.
    Authentication,
    /// The skills, and the media types that they accept and produce.
    Skills,
    /// The published schemas.
    Schemas,
    /// Streaming, push notifications and extensions.
    Capabilities,
    /// The agent's own version.
    Version,
    /// Text that is only for people, such as names and descriptions.
    Wording,
    /// A field whose meaning is not known.
    Other,
}

impl fmt::Display for Aspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(json!(self).as_str().unwrap_or_default())
    }
}

/// One change between two cards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Difference {
    /// The part of the card that changed.
    pub aspect: Aspect,
    /// A description of the change, for people.
    pub what: String,
    /// Whether every call that was valid before is still valid, and still goes to the same address.
    pub compatible: bool,
}

impl Difference {
    /// An incompatible change, which no drift policy accepts automatically.
    #[doc(hidden)]
    pub fn incompatible(aspect: Aspect, what: impl Into<String>) -> Self {
        Self {
            aspect,
            what: what.into(),
            compatible: false,
        }
    }
}

/// A value that is quoted in a description is cut to this length.
const MAX_QUOTED_CHARS: usize = 500;

/// Every difference between two cards, the most serious first. If the cards' digests differ, there
/// is at least one.
pub fn diff(old: &Reading, new: &Reading) -> Vec<Difference> {
    let mut differ = Differ::default();
    differ.compare_interfaces(
        &old.card.supported_interfaces,
        &new.card.supported_interfaces,
    );
    differ.compare_skill_ids(&old.card, &new.card);
    differ.compare_modes(&old.card, &new.card);
    differ.compare_schemas(&old.card, &new.card);
    differ.compare_capabilities(&old.card, &new.card);
    differ.compare_extensions(&old.card, &new.card);
    differ.compare_versions(&old.card, &new.card);
    differ.compare_raw_fields(&old.json, &new.json, "", None);
    differ.compare_raw_skills(old, new);
    if differ.differences.is_empty() && old.digest != new.digest {
        let what = "only the order of a list, or something that Muster does not read";
        differ.report(Impact::compatible(Aspect::Wording), what.into());
    }
    let mut differences = differ.differences;
    differences.sort_by_key(|difference| difference.aspect);
    differences
}

/// How a change is classified: everything in a [`Difference`] except its description.
#[derive(Clone, Copy)]
struct Impact {
    aspect: Aspect,
    compatible: bool,
}

impl Impact {
    fn compatible(aspect: Aspect) -> Self {
        Self {
            aspect,
            compatible: true,
        }
    }

    fn breaking(aspect: Aspect) -> Self {
        Self {
            aspect,
            compatible: false,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum ModeDirection {
    Input,
    Output,
}

/// Collects the differences that the comparisons find.
#[derive(Default)]
struct Differ {
    differences: Vec<Difference>,
}

impl Differ {
    fn report(&mut self, impact: Impact, what: String) {
        self.differences.push(Difference {
            aspect: impact.aspect,
            what,
            compatible: impact.compatible,
        });
    }

    /// Reports each path at which two values differ, recursing while both are objects. `None` is a
    /// value that the card does not have.
    fn compare_values(
        &mut self,
        impact: Impact,
        path: &str,
        old: Option<&Value>,
        new: Option<&Value>,
    ) {
        match (old, new) {
            (Some(Value::Object(old)), Some(Value::Object(new))) => {
                let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
                for key in keys {
                    let path = format!("{path}.{key}");
                    self.compare_values(impact, &path, old.get(key), new.get(key));
                }
            }
            (Some(old), Some(new)) if old != new => {
                let what = format!("{path} was {}, and is {}", quote(old), quote(new));
                self.report(impact, what);
            }
            (None, Some(new)) => self.report(impact, format!("{path} is new: {}", quote(new))),
            (Some(old), None) => {
                self.report(impact, format!("{path} is gone; it was {}", quote(old)));
            }
            _ => {}
        }
    }

    fn compare_interfaces(&mut self, old: &[Interface], new: &[Interface]) {
        let impact = Impact::breaking(Aspect::Endpoint);
        let count_before = self.differences.len();
        for removed in old.iter().filter(|interface| !new.contains(interface)) {
            self.report(impact, format!("{} is gone", describe_interface(removed)));
        }
        for added in new.iter().filter(|interface| !old.contains(interface)) {
            self.report(impact, format!("{} is new", describe_interface(added)));
        }
        let has_same_members = self.differences.len() == count_before;
        if has_same_members && old != new {
            let order: Vec<_> = new.iter().map(describe_interface).collect();
            let what = format!("the order of preference is now {}", order.join("; "));
            self.report(impact, what);
        }
    }

    /// Reports the skills that were removed or added.
    fn compare_skill_ids(&mut self, old: &AgentCard, new: &AgentCard) {
        for removed in old.skills.iter().filter(|skill| !has_skill(new, &skill.id)) {
            let what = format!("`{}` is gone", removed.id);
            self.report(Impact::breaking(Aspect::Skills), what);
        }
        for added in new.skills.iter().filter(|skill| !has_skill(old, &skill.id)) {
            let what = format!("`{}` is new: {:.200}", added.id, added.description);
            self.report(Impact::compatible(Aspect::Skills), what);
        }
    }

    /// Compares the media types of the skills that both cards have, and then the agent's defaults.
    fn compare_modes(&mut self, old: &AgentCard, new: &AgentCard) {
        for skill in &old.skills {
            let id = skill.id.as_str();
            // A skill that only inherits the defaults would repeat the differences in them.
            let has_own_modes = lists_modes(old, id) || lists_modes(new, id);
            if has_skill(new, id) && has_own_modes {
                self.compare_mode_list(old, new, Some(id), ModeDirection::Input);
                self.compare_mode_list(old, new, Some(id), ModeDirection::Output);
            }
        }
        self.compare_mode_list(old, new, None, ModeDirection::Input);
        self.compare_mode_list(old, new, None, ModeDirection::Output);
    }

    /// Compares one list of media types: that of `skill`, or the agent's default for `None`.
    fn compare_mode_list(
        &mut self,
        old: &AgentCard,
        new: &AgentCard,
        skill: Option<&str>,
        direction: ModeDirection,
    ) {
        let subject = skill.map_or("the agent".into(), |id| format!("`{id}`"));
        let verb = match direction {
            ModeDirection::Input => "takes",
            ModeDirection::Output => "gives",
        };
        let old_modes = mode_set(old, skill, direction);
        let new_modes = mode_set(new, skill, direction);
        for removed in old_modes.difference(&new_modes) {
            let what = format!("{subject} no longer {verb} {removed}");
            self.report(Impact::breaking(Aspect::Skills), what);
        }
        for added in new_modes.difference(&old_modes) {
            // A new output type may reach a caller that cannot read it. A new input type is
            // harmless, unless it brings a schema that requests may then be checked against.
            let has_schema = new
                .schemas()
                .flatten()
                .any(|entry| mode_covers(&entry.media_type, added));
            let impact = Impact {
                aspect: Aspect::Skills,
                compatible: direction == ModeDirection::Input && !has_schema,
            };
            self.report(impact, format!("{subject} now {verb} {added} too"));
        }
    }

    /// A change to a schema is compatible only if the old card did not use its media type.
    fn compare_schemas(&mut self, old: &AgentCard, new: &AgentCard) {
        let old_schemas = schemas_by_media_type(old);
        let new_schemas = schemas_by_media_type(new);
        let used_modes = all_modes(old);
        let media_types: BTreeSet<_> = old_schemas.keys().chain(new_schemas.keys()).collect();
        for media_type in media_types {
            let is_used = used_modes.iter().any(|mode| mode_covers(media_type, mode));
            let impact = Impact {
                aspect: Aspect::Schemas,
                compatible: !is_used,
            };
            self.compare_values(
                impact,
                media_type,
                old_schemas.get(media_type),
                new_schemas.get(media_type),
            );
        }
    }

    fn compare_capabilities(&mut self, old: &AgentCard, new: &AgentCard) {
        let old = &old.capabilities;
        let new = &new.capabilities;
        for (name, old_flag, new_flag) in [
            ("streaming", old.streaming, new.streaming),
            (
                "pushNotifications",
                old.push_notifications,
                new.push_notifications,
            ),
            (
                "extendedAgentCard",
                old.extended_agent_card,
                new.extended_agent_card,
            ),
        ] {
            let impact = Impact::compatible(Aspect::Capabilities);
            self.compare_values(impact, name, Some(&old_flag.into()), Some(&new_flag.into()));
        }
    }

    fn compare_extensions(&mut self, old: &AgentCard, new: &AgentCard) {
        let uris: BTreeSet<_> = [old, new]
            .into_iter()
            .flat_map(|card| &card.capabilities.extensions)
            .map(|extension| &extension.uri)
            // `compare_schemas` compares the entries of this one individually.
            .filter(|uri| *uri != SCHEMAS_URI)
            .collect();
        for uri in uris {
            let settings = |card: &AgentCard| {
                let extension = card.extension(uri)?;
                Some(json!({"required": extension.required, "params": extension.params}))
            };
            let impact = Impact::breaking(Aspect::Capabilities);
            self.compare_values(impact, uri, settings(old).as_ref(), settings(new).as_ref());
        }
    }

    /// A new version is compatible if it matches `^old` in semver, as 1.3.0 matches `^1.2.0`.
    fn compare_versions(&mut self, old: &AgentCard, new: &AgentCard) {
        let compatible_range = old
            .semver()
            .and_then(|old| semver::VersionReq::parse(&format!("^{old}")).ok());
        let compatible = match (compatible_range, new.semver()) {
            (Some(range), Some(new)) => range.matches(&new),
            _ => false,
        };
        let impact = Impact {
            aspect: Aspect::Version,
            compatible,
        };
        self.compare_values(
            impact,
            "version",
            Some(&json!(old.version)),
            Some(&json!(new.version)),
        );
    }

    /// Compares those fields of a card or a skill that no other comparison covers. If `only` is
    /// given, fields of other aspects are skipped.
    fn compare_raw_fields(&mut self, old: &Value, new: &Value, prefix: &str, only: Option<Aspect>) {
        let keys: BTreeSet<_> = [old, new]
            .into_iter()
            .filter_map(Value::as_object)
            .flat_map(|fields| fields.keys())
            .collect();
        for key in keys {
            let Some(aspect) = aspect_of_raw_field(key) else {
                continue;
            };
            if only.is_some_and(|only| only != aspect) {
                continue;
            }
            let impact = Impact {
                aspect,
                compatible: aspect == Aspect::Wording,
            };
            let path = format!("{prefix}{key}");
            self.compare_values(
                impact,
                &path,
                non_empty_field(old, key),
                non_empty_field(new, key),
            );
        }
    }

    /// Applies [`Self::compare_raw_fields`] to each skill of the new card.
    fn compare_raw_skills(&mut self, old: &Reading, new: &Reading) {
        let old_skills = raw_skills_by_id(&old.json);
        let new_skills = raw_skills_by_id(&new.json);
        let has_duplicate_ids =
            old_skills.len() < old.card.skills.len() || new_skills.len() < new.card.skills.len();
        if has_duplicate_ids && old.json["skills"] != new.json["skills"] {
            let what = "some share an id, so they cannot be compared one by one";
            self.report(Impact::breaking(Aspect::Skills), what.into());
        }
        for (id, new_skill) in new_skills {
            let prefix = format!("skills[{id}].");
            if let Some(old_skill) = old_skills.get(&id) {
                self.compare_raw_fields(old_skill, new_skill, &prefix, None);
            } else {
                // An added skill is a breaking change only if it requires credentials of its own.
                let only = Some(Aspect::Authentication);
                self.compare_raw_fields(&Value::Null, new_skill, &prefix, only);
            }
        }
    }
}

/// The aspect of a field of a card or a skill, in camelCase or snake_case. Returns `None` for the
/// fields that are compared in their parsed form.
fn aspect_of_raw_field(key: &str) -> Option<Aspect> {
    let normalized = key.replace('_', "").to_lowercase();
    match normalized.as_str() {
        "id" | "version" | "skills" | "capabilities" | "supportedinterfaces" => None,
        "inputmodes" | "outputmodes" | "defaultinputmodes" | "defaultoutputmodes" => None,
        "url" | "preferredtransport" | "additionalinterfaces" | "protocolversion" => {
            Some(Aspect::Endpoint)
        }
        "securityschemes" | "securityrequirements" | "security" | "authentication" => {
            Some(Aspect::Authentication)
        }
        "name" | "description" | "provider" | "documentationurl" | "iconurl" | "tags"
        | "examples" => Some(Aspect::Wording),
        _ => Some(Aspect::Other),
    }
}

/// `object[key]`, unless it is `null`, `[]` or `{}`, which all mean the same as an absent field.
fn non_empty_field<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    let value = object.get(key)?;
    let is_empty = value.is_null() || *value == json!([]) || *value == json!({});
    (!is_empty).then_some(value)
}

/// The value as JSON text, cut short if it is long.
fn quote(value: &Value) -> String {
    let text = value.to_string();
    if text.chars().count() > MAX_QUOTED_CHARS {
        format!("{text:.MAX_QUOTED_CHARS$}…")
    } else {
        text
    }
}

/// For example, `JSONRPC 1.0 at https://a.example/rpc`.
fn describe_interface(interface: &Interface) -> String {
    let Interface {
        url,
        protocol_binding,
        protocol_version,
        tenant,
    } = interface;
    let address = format!("{protocol_binding} {protocol_version} at {url}");
    match tenant {
        Some(tenant) => format!("{address}, tenant `{tenant}`"),
        None => address,
    }
}

fn has_skill(card: &AgentCard, id: &str) -> bool {
    card.skills.iter().any(|skill| skill.id == id)
}

/// Whether the card has a skill with this id that lists media types of its own.
fn lists_modes(card: &AgentCard, id: &str) -> bool {
    let has_modes = |skill: &Skill| !skill.input_modes.is_empty() || !skill.output_modes.is_empty();
    card.skills
        .iter()
        .any(|skill| skill.id == id && has_modes(skill))
}

fn mode_set<'a>(
    card: &'a AgentCard,
    skill: Option<&str>,
    direction: ModeDirection,
) -> BTreeSet<&'a String> {
    let (inputs, outputs) = card.modes(skill);
    match direction {
        ModeDirection::Input => inputs.iter().collect(),
        ModeDirection::Output => outputs.iter().collect(),
    }
}

/// Every media type that the agent, or any of its skills, accepts or produces.
fn all_modes(card: &AgentCard) -> Vec<&String> {
    let mut modes = Vec::new();
    for skill in &card.skills {
        let (inputs, outputs) = card.modes(Some(&skill.id));
        modes.extend(inputs);
        modes.extend(outputs);
    }
    modes.extend(&card.default_input_modes);
    modes.extend(&card.default_output_modes);
    modes
}

/// The card's readable schema entries, as JSON.
fn schemas_by_media_type(card: &AgentCard) -> BTreeMap<String, Value> {
    let entries = card.schemas().flatten();
    entries
        .map(|entry| (entry.media_type.clone(), json!(entry)))
        .collect()
}

/// Each key is a skill's id as JSON text, so it includes the quotes.
fn raw_skills_by_id(card: &Value) -> BTreeMap<String, &Value> {
    let skills = card["skills"].as_array().into_iter().flatten();
    skills
        .map(|skill| (skill["id"].to_string(), skill))
        .collect()
}
