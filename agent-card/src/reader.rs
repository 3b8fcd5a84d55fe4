//! From a card's text to a [`Reading`].

use crate::fields::{Fields, Result};
use crate::{
    AgentCard, Capabilities, CardError, Extension, Security, Skill, Warning, interfaces, security,
};
use aws_lc_rs::digest::{SHA256, digest};
use serde_json::Value;
use std::cell::RefCell;

/// A card, and what was found while reading it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reading {
    /// The card, in the shape of A2A 1.0.
    pub card: AgentCard,
    /// What the agent asks of its callers.
    pub security: Security,
    /// `sha256:` and the digest of the card's canonical JSON, which neither layout nor signing it again changes.
    pub digest: String,
    pub(crate) json: Value,
    /// Everything that differs from the specification.
    pub warnings: Vec<Warning>,
}

const CARD_KEYS: &[&str] = &[
    "name",
    "description",
    "supportedInterfaces",
    "provider",
    "version",
    "documentationUrl",
    "capabilities",
    "securitySchemes",
    "securityRequirements",
    "defaultInputModes",
    "defaultOutputModes",
    "skills",
    "signatures",
    "iconUrl",
    // Older fields, which are read and get warnings of their own.
    "url",
    "protocolVersion",
    "preferredTransport",
    "additionalInterfaces",
    "security",
    "authentication",
];

/// Reads a card. Whether its agent can be called is a second question: see [`AgentCard::usable_interfaces`].
pub fn read(text: &str) -> Result<Reading> {
    let text = text.trim_start_matches('\u{feff}');
    let mut json: Value = serde_json::from_str(text).map_err(|error| {
        CardError::NotACard(match a2a_types::comment_in_json(text) {
            Some(_) => format!(
                "line {} has a comment, which JSON does not allow; remove it",
                error.line()
            ),
            None => format!("it is not JSON ({error})"),
        })
    })?;
    let warnings = RefCell::default();
    let map = json
        .as_object()
        .ok_or_else(|| CardError::NotACard("it is not a JSON object".into()))?;
    let top = Fields::root(map, &warnings);
    recognise(&top)?;
    top.expect_keys(CARD_KEYS);
    top.miss(&[
        "description",
        "version",
        "capabilities",
        "defaultInputModes",
        "defaultOutputModes",
        "skills",
    ]);
    top.object("provider")?;
    top.objects("signatures")?;

    let card = AgentCard {
        name: top.required_text("name")?.to_owned(),
        description: top.text_or_empty("description")?,
        version: top.text_or_empty("version")?,
        supported_interfaces: interfaces::read(&top)?,
        capabilities: top
            .object("capabilities")?
            .map(|fields| capabilities(&fields))
            .transpose()?
            .unwrap_or_default(),
        security_schemes: top
            .object("securitySchemes")?
            .map(|schemes| schemes.map.clone())
            .unwrap_or_default(),
        security_requirements: top
            .objects("securityRequirements")?
            .iter()
            .map(|one| one.map.clone().into())
            .collect(),
        signatures: Vec::new(),
        default_input_modes: modes(&top, "defaultInputModes")?,
        default_output_modes: modes(&top, "defaultOutputModes")?,
        skills: top
            .objects("skills")?
            .iter()
            .map(skill)
            .collect::<Result<_>>()?,
    };
    let security = security::read(&top)?;
    json.as_object_mut()
        .map(|card| card.shift_remove("signatures"));
    let digest = format!(
        "sha256:{}",
        hex::encode(digest(&SHA256, &crate::canonical::bytes(&json)))
    );
    Ok(Reading {
        card,
        security,
        digest,
        json,
        warnings: warnings.into_inner(),
    })
}

/// Other manifests are published at the same address, and deserve a plainer answer than "a field is missing".
fn recognise(top: &Fields<'_>) -> Result<()> {
    let has = |key| top.get(key).is_some();
    let why = if has("agentCard") && !has("name") {
        "it is an envelope; the card is its `agentCard`"
    } else if !has("supportedInterfaces") && !has("url") {
        "it names no endpoint, in `supportedInterfaces` or `url`"
    } else if !has("supportedInterfaces") && !has("skills") {
        "it has neither `supportedInterfaces` nor `skills`"
    } else {
        return Ok(());
    };
    Err(CardError::NotACard(why.into()))
}

fn capabilities(fields: &Fields<'_>) -> Result<Capabilities> {
    fields.expect_keys(&[
        "streaming",
        "pushNotifications",
        "extensions",
        "extendedAgentCard",
    ]);

    let extension = |entry: &Fields<'_>| {
        entry.expect_keys(&["uri", "description", "required", "params"]);
        Ok(Extension {
            uri: entry.required_text("uri")?.to_owned(),
            description: entry.text_or_empty("description")?,
            required: entry.flag("required")?,
            params: entry
                .object("params")?
                .map(|params| params.map.clone())
                .unwrap_or_default(),
        })
    };
    Ok(Capabilities {
        streaming: fields.flag("streaming")?,
        push_notifications: fields.flag("pushNotifications")?,
        extended_agent_card: fields.flag("extendedAgentCard")?,
        extensions: fields
            .objects("extensions")?
            .iter()
            .map(extension)
            .collect::<Result<_>>()?,
    })
}

fn skill(fields: &Fields<'_>) -> Result<Skill> {
    let keys = [
        "id",
        "name",
        "description",
        "tags",
        "examples",
        "inputModes",
        "outputModes",
        "securityRequirements",
    ];
    fields.expect_keys(&keys);
    fields.miss(&keys[1..4]);
    // Examples are only for people, so their shape is no reason to refuse an agent.
    let examples = fields.texts("examples").unwrap_or_else(|_| {
        fields.warn("examples", "is not a list of strings, and is ignored");
        Vec::new()
    });
    if !fields.objects("securityRequirements")?.is_empty()
        || !fields.objects("security")?.is_empty()
    {
        fields.warn(
            "securityRequirements",
            "this skill asks for credentials of its own",
        );
    }
    Ok(Skill {
        id: fields.required_text("id")?.to_owned(),
        name: fields.text_or_empty("name")?,
        description: fields.text_or_empty("description")?,
        tags: fields.texts("tags")?,
        examples,
        input_modes: modes(fields, "inputModes")?,
        output_modes: modes(fields, "outputModes")?,
    })
}

fn modes(fields: &Fields<'_>, key: &str) -> Result<Vec<String>> {
    let mut modes = fields.texts(key)?;
    for mode in &mut modes {
        mode.make_ascii_lowercase();
        if mode == "text" {
            fields.warn(key, "`text` is read as text/plain");
            *mode = "text/plain".into();
        } else if !mode.contains('/') {
            fields.warn(key, format!("`{mode}` is not a media type"));
        }
    }
    Ok(modes)
}
