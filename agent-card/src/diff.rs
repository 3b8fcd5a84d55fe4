//! What has changed from one card to another, by meaning.

use crate::{AgentCard, Interface, Reading, SCHEMAS_URI, Skill};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// What a [`Difference`] is about, from the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Aspect {
    /// Where calls go, and in which binding and version.
    Endpoint,
    /// What the agent, or a skill, asks of its callers.
    Authentication,
    /// The skills, and the media types that they take and give.
    Skills,
    /// The published schemas.
    Schemas,
    /// Streaming, pushes and extensions.
    Capabilities,
    /// The agent's own version.
    Version,
    /// What is only for people.
    Wording,
    /// A field whose meaning is not known.
    Other,
}

impl fmt::Display for Aspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(json!(self).as_str().unwrap_or_default())
    }
}

/// One change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Difference {
    /// What it is about.
    pub aspect: Aspect,
    /// The change, in words.
    pub what: String,
    /// Whether every call that was right before still is, and goes where it did.
    pub compatible: bool,
}

impl Difference {
    /// A change that no policy lets through.
    #[doc(hidden)]
    pub fn grave(aspect: Aspect, what: impl Into<String>) -> Self {
        Self {
            aspect,
            what: what.into(),
            compatible: false,
        }
    }
}

#[derive(Default)]
struct Found(Vec<Difference>);

/// Every difference between two cards, the gravest first. There is at least one unless their digests are the same.
pub fn diff(old: &Reading, new: &Reading) -> Vec<Difference> {
    let mut found = Found::default();
    found.interfaces(&old.card, &new.card);
    found.skills(&old.card, &new.card);
    found.capabilities(&old.card, &new.card);
    found.version(&old.card, &new.card);
    found.rest(&old.json, &new.json, "");
    let by_id = |card: &Value| {
        let skills = card["skills"].as_array().into_iter().flatten();
        skills
            .map(|skill| (skill["id"].to_string(), skill.clone()))
            .collect::<BTreeMap<_, _>>()
    };
    let before = by_id(&old.json);
    let has_twins =
        before.len() < old.card.skills.len() || by_id(&new.json).len() < new.card.skills.len();
    if has_twins && old.json["skills"] != new.json["skills"] {
        found.note(
            Aspect::Skills,
            false,
            "some share an id, so they cannot be compared one by one".into(),
        );
    }
    for (id, skill) in by_id(&new.json) {
        match before.get(&id) {
            Some(was) => found.rest(was, &skill, &format!("skills[{id}].")),
            // All that a new skill may not bring with it is credentials of its own.
            None => found.rest_about(
                &Value::Null,
                &skill,
                &format!("skills[{id}]."),
                Some(Aspect::Authentication),
            ),
        }
    }
    if found.0.is_empty() && old.digest != new.digest {
        found.note(
            Aspect::Wording,
            true,
            "only the order of a list, or something that Muster does not read".into(),
        );
    }
    found.0.sort_by_key(|difference| difference.aspect);
    found.0
}

/// What a key of a card or a skill is about. `None` for those that are compared as they were read.
fn aspect_of(key: &str) -> Option<Aspect> {
    Some(match key.replace('_', "").to_lowercase().as_str() {
        "id" | "version" | "skills" | "capabilities" | "supportedinterfaces" => return None,
        "inputmodes" | "outputmodes" | "defaultinputmodes" | "defaultoutputmodes" => return None,
        "url" | "preferredtransport" | "additionalinterfaces" | "protocolversion" => {
            Aspect::Endpoint
        }
        "securityschemes" | "securityrequirements" | "security" | "authentication" => {
            Aspect::Authentication
        }
        "name" | "description" | "provider" | "documentationurl" | "iconurl" | "tags"
        | "examples" => Aspect::Wording,
        _ => Aspect::Other,
    })
}

impl Found {
    fn note(&mut self, aspect: Aspect, compatible: bool, what: String) {
        self.0.push(Difference {
            aspect,
            what,
            compatible,
        });
    }

    /// Names each place at which two values differ, going into objects as far as both are.
    fn values(
        &mut self,
        (aspect, compatible): (Aspect, bool),
        path: &str,
        old: Option<&Value>,
        new: Option<&Value>,
    ) {
        let shown = |value: &Value| match value.to_string() {
            long if long.chars().count() > 500 => format!("{long:.500}…"),
            short => short,
        };
        match (old, new) {
            (Some(Value::Object(old)), Some(Value::Object(new))) => {
                for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                    self.values(
                        (aspect, compatible),
                        &format!("{path}.{key}"),
                        old.get(key),
                        new.get(key),
                    );
                }
            }
            (Some(old), Some(new)) if old != new => {
                self.note(
                    aspect,
                    compatible,
                    format!("{path} was {}, and is {}", shown(old), shown(new)),
                );
            }
            (None, Some(new)) => {
                self.note(aspect, compatible, format!("{path} is new: {}", shown(new)))
            }
            (Some(old), None) => self.note(
                aspect,
                compatible,
                format!("{path} is gone; it was {}", shown(old)),
            ),
            _ => {}
        }
    }

    fn rest(&mut self, old: &Value, new: &Value, path: &str) {
        self.rest_about(old, new, path, None);
    }

    fn rest_about(&mut self, old: &Value, new: &Value, path: &str, only: Option<Aspect>) {
        let keys: BTreeSet<_> = [old, new]
            .into_iter()
            .filter_map(Value::as_object)
            .flat_map(|all| all.keys())
            .collect();
        let said =
            |value: &&Value| !value.is_null() && **value != json!([]) && **value != json!({});
        for (key, aspect) in keys
            .into_iter()
            .filter_map(|key| Some((key, aspect_of(key)?)))
        {
            if only.is_none_or(|only| only == aspect) {
                let (old, new) = (old.get(key).filter(said), new.get(key).filter(said));
                self.values(
                    (aspect, aspect == Aspect::Wording),
                    &format!("{path}{key}"),
                    old,
                    new,
                );
            }
        }
    }

    fn interfaces(&mut self, old: &AgentCard, new: &AgentCard) {
        let name = |one: &Interface| {
            let tenant = one
                .tenant
                .as_ref()
                .map(|tenant| format!(", tenant `{tenant}`"))
                .unwrap_or_default();
            format!(
                "{} {} at {}{tenant}",
                one.protocol_binding, one.protocol_version, one.url
            )
        };
        let (old, new, before) = (
            &old.supported_interfaces,
            &new.supported_interfaces,
            self.0.len(),
        );
        for (these, others, word) in [(old, new, "gone"), (new, old, "new")] {
            for one in these.iter().filter(|one| !others.contains(one)) {
                self.note(Aspect::Endpoint, false, format!("{} is {word}", name(one)));
            }
        }
        if self.0.len() == before && old != new {
            let order: Vec<_> = new.iter().map(name).collect();
            self.note(
                Aspect::Endpoint,
                false,
                format!("the order of preference is now {}", order.join("; ")),
            );
        }
    }

    fn skills(&mut self, old: &AgentCard, new: &AgentCard) {
        let has =
            |card: &AgentCard, skill: &Skill| card.skills.iter().any(|own| own.id == skill.id);
        for skill in old.skills.iter().filter(|skill| !has(new, skill)) {
            self.note(Aspect::Skills, false, format!("`{}` is gone", skill.id));
        }
        for skill in new.skills.iter().filter(|skill| !has(old, skill)) {
            self.note(
                Aspect::Skills,
                true,
                format!("`{}` is new: {:.200}", skill.id, skill.description),
            );
        }
        let has_modes =
            |skill: &Skill| !skill.input_modes.is_empty() || !skill.output_modes.is_empty();
        let is_own = |id: &&str| {
            old.skills
                .iter()
                .chain(&new.skills)
                .any(|skill| skill.id == *id && has_modes(skill))
        };
        let kept = old
            .skills
            .iter()
            .filter(|skill| has(new, skill))
            .map(|skill| skill.id.as_str())
            .filter(is_own);
        for skill in kept.map(Some).chain([None]) {
            let who = skill.map_or("the agent".into(), |id| format!("`{id}`"));
            let ((took, gave), (takes, gives)) = (old.modes(skill), new.modes(skill));
            for (verb, before, now) in [("takes", took, takes), ("gives", gave, gives)] {
                let (before, now) = (BTreeSet::from_iter(before), BTreeSet::from_iter(now));
                for mode in before.difference(&now) {
                    self.note(
                        Aspect::Skills,
                        false,
                        format!("{who} no longer {verb} {mode}"),
                    );
                }
                for mode in now.difference(&before) {
                    let has_schema = new
                        .schemas()
                        .flatten()
                        .any(|entry| crate::mode_covers(&entry.media_type, mode));
                    self.note(
                        Aspect::Skills,
                        verb == "takes" && !has_schema,
                        format!("{who} now {verb} {mode} too"),
                    );
                }
            }
        }
        self.schemas(old, new);
    }

    fn schemas(&mut self, old: &AgentCard, new: &AgentCard) {
        let by_type = |card: &AgentCard| {
            let entries = card
                .schemas()
                .flatten()
                .map(|entry| (entry.media_type.clone(), json!(entry)));
            entries.collect::<BTreeMap<_, _>>()
        };
        let (before, now) = (by_type(old), by_type(new));
        let skills = old
            .skills
            .iter()
            .map(|skill| Some(skill.id.as_str()))
            .chain([None]);
        let in_use: Vec<_> = skills
            .flat_map(|skill| <[_; 2]>::from(old.modes(skill)))
            .flatten()
            .collect();
        for media_type in before.keys().chain(now.keys()).collect::<BTreeSet<_>>() {
            let is_unused = !in_use
                .iter()
                .any(|mode| crate::mode_covers(media_type, mode));
            self.values(
                (Aspect::Schemas, is_unused),
                media_type,
                before.get(media_type),
                now.get(media_type),
            );
        }
    }

    fn capabilities(&mut self, old: &AgentCard, new: &AgentCard) {
        let (was, is) = (&old.capabilities, &new.capabilities);
        for (name, was, is) in [
            ("streaming", was.streaming, is.streaming),
            (
                "pushNotifications",
                was.push_notifications,
                is.push_notifications,
            ),
            (
                "extendedAgentCard",
                was.extended_agent_card,
                is.extended_agent_card,
            ),
        ] {
            self.values(
                (Aspect::Capabilities, true),
                name,
                Some(&was.into()),
                Some(&is.into()),
            );
        }
        for uri in was
            .extensions
            .iter()
            .chain(&is.extensions)
            .map(|one| &one.uri)
            .collect::<BTreeSet<_>>()
        {
            // Those of the schemas have been compared one by one.
            let terms = |card: &AgentCard| {
                let one = card.extension(uri).filter(|_| uri != SCHEMAS_URI)?;
                Some(json!({"required": one.required, "params": one.params}))
            };
            self.values(
                (Aspect::Capabilities, false),
                uri,
                terms(old).as_ref(),
                terms(new).as_ref(),
            );
        }
    }

    fn version(&mut self, old: &AgentCard, new: &AgentCard) {
        let range = old
            .semver()
            .and_then(|old| semver::VersionReq::parse(&format!("^{old}")).ok());
        let follows = range
            .zip(new.semver())
            .is_some_and(|(range, new)| range.matches(&new));
        self.values(
            (Aspect::Version, follows),
            "version",
            Some(&json!(old.version)),
            Some(&json!(new.version)),
        );
    }
}
