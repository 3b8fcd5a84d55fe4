//! Parses a card's text into a [`Reading`].

use crate::canonical::canonical_bytes;
use crate::fields::{FieldReader, Result};
use crate::{
    AgentCard, BYTE_ORDER_MARK, Capabilities, CardError, Extension, Security, Skill, Warning,
    interfaces, security,
};
use aws_lc_rs::digest::{SHA256, digest};
use serde_json::Value;
use std::cell::RefCell;

/// The result of [`read`]: the parsed card, its digest, and any warnings.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reading {
    /// The card, in the shape of A2A 1.0.
    pub card: AgentCard,
    /// The authentication that the agent requires.
    pub security: Security,
    /// The digest of the card's canonical JSON without its signatures, as `sha256:` and hex digits.
    /// Reformatting the card, or signing it again, does not change the digest.
    pub digest: String,
    /// The card as it was published, without its signatures.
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
    // Fields from before 1.0. The code that reads each one gives a more specific warning.
    "url",
    "protocolVersion",
    "preferredTransport",
    "additionalInterfaces",
    "security",
    "authentication",
];

/// The specification requires these, but a card is usable without them.
const EXPECTED_CARD_KEYS: &[&str] = &[
    "description",
    "version",
    "capabilities",
    "defaultInputModes",
    "defaultOutputModes",
    "skills",
];

const CAPABILITY_KEYS: &[&str] = &[
    "streaming",
    "pushNotifications",
    "extensions",
    "extendedAgentCard",
];

const SKILL_KEYS: &[&str] = &[
    "id",
    "name",
    "description",
    "tags",
    "examples",
    "inputModes",
    "outputModes",
    "securityRequirements",
];

/// Reads a card from its JSON text. Success does not mean that the agent can be called: for that,
/// see [`AgentCard::usable_interfaces`].
pub fn read(text: &str) -> Result<Reading> {
    let mut json = parse_json(text.trim_start_matches(BYTE_ORDER_MARK))?;
    let Some(map) = json.as_object_mut() else {
        return Err(CardError::NotACard("it is not a JSON object".into()));
    };
    let warnings = RefCell::default();
    let root = FieldReader::root(map, &warnings);
    check_is_a_card(&root)?;
    let card = read_card(&root)?;
    let security = security::read(&root)?;

    map.shift_remove("signatures");
    let hash = digest(&SHA256, &canonical_bytes(&json));
    Ok(Reading {
        card,
        security,
        digest: format!("sha256:{}", hex::encode(hash)),
        json,
        warnings: warnings.into_inner(),
    })
}

fn parse_json(text: &str) -> Result<Value> {
    serde_json::from_str(text).map_err(|error| {
        let reason = if a2a_types::comment_in_json(text).is_some() {
            let line = error.line();
            format!("line {line} has a comment, which JSON does not allow; remove it")
        } else {
            format!("it is not JSON ({error})")
        };
        CardError::NotACard(reason)
    })
}

/// Rejects the other kinds of manifest that people publish at a card's address, with a clearer
/// error than "a field is missing".
fn check_is_a_card(root: &FieldReader<'_>) -> Result<()> {
    let has = |key| root.get(key).is_some();
    let reason = if has("agentCard") && !has("name") {
        "it is an envelope; the card is its `agentCard`"
    } else if !has("supportedInterfaces") && !has("url") {
        "it names no endpoint, in `supportedInterfaces` or `url`"
    } else if !has("supportedInterfaces") && !has("skills") {
        "it has neither `supportedInterfaces` nor `skills`"
    } else {
        return Ok(());
    };
    Err(CardError::NotACard(reason.into()))
}

fn read_card(root: &FieldReader<'_>) -> Result<AgentCard> {
    root.warn_of_unexpected_keys(CARD_KEYS);
    root.warn_if_missing(EXPECTED_CARD_KEYS);
    // These two are not kept, but their types are checked.
    root.object("provider")?;
    root.objects("signatures")?;

    Ok(AgentCard {
        name: root.required_string("name")?.to_owned(),
        description: root.string_or_empty("description")?,
        version: root.string_or_empty("version")?,
        supported_interfaces: interfaces::read(root)?,
        capabilities: read_capabilities(root)?,
        security_schemes: root.raw_object("securitySchemes")?,
        security_requirements: read_raw_requirements(root)?,
        signatures: Vec::new(),
        default_input_modes: read_modes(root, "defaultInputModes")?,
        default_output_modes: read_modes(root, "defaultOutputModes")?,
        skills: read_skills(root)?,
    })
}

fn read_capabilities(root: &FieldReader<'_>) -> Result<Capabilities> {
    let Some(fields) = root.object("capabilities")? else {
        return Ok(Capabilities::default());
    };
    fields.warn_of_unexpected_keys(CAPABILITY_KEYS);
    Ok(Capabilities {
        streaming: fields.bool_or_false("streaming")?,
        push_notifications: fields.bool_or_false("pushNotifications")?,
        extended_agent_card: fields.bool_or_false("extendedAgentCard")?,
        extensions: fields
            .objects("extensions")?
            .iter()
            .map(read_extension)
            .collect::<Result<_>>()?,
    })
}

fn read_extension(fields: &FieldReader<'_>) -> Result<Extension> {
    fields.warn_of_unexpected_keys(&["uri", "description", "required", "params"]);
    Ok(Extension {
        uri: fields.required_string("uri")?.to_owned(),
        description: fields.string_or_empty("description")?,
        required: fields.bool_or_false("required")?,
        params: fields.raw_object("params")?,
    })
}

fn read_raw_requirements(root: &FieldReader<'_>) -> Result<Vec<Value>> {
    let requirements = root.objects("securityRequirements")?;
    let to_json = |requirement: &FieldReader<'_>| Value::Object(requirement.map.clone());
    Ok(requirements.iter().map(to_json).collect())
}

fn read_skills(root: &FieldReader<'_>) -> Result<Vec<Skill>> {
    root.objects("skills")?.iter().map(read_skill).collect()
}

fn read_skill(fields: &FieldReader<'_>) -> Result<Skill> {
    fields.warn_of_unexpected_keys(SKILL_KEYS);
    fields.warn_if_missing(&["name", "description", "tags"]);
    // Examples are only for people, so malformed ones are no reason to reject the card.
    let examples = fields.strings("examples").unwrap_or_else(|_| {
        fields.warn("examples", "is not a list of strings, and is ignored");
        Vec::new()
    });
    let requires_credentials = !fields.objects("securityRequirements")?.is_empty()
        || !fields.objects("security")?.is_empty();
    if requires_credentials {
        fields.warn(
            "securityRequirements",
            "this skill asks for credentials of its own",
        );
    }
    Ok(Skill {
        id: fields.required_string("id")?.to_owned(),
        name: fields.string_or_empty("name")?,
        description: fields.string_or_empty("description")?,
        tags: fields.strings("tags")?,
        examples,
        input_modes: read_modes(fields, "inputModes")?,
        output_modes: read_modes(fields, "outputModes")?,
    })
}

/// Reads a list of media types, in lower case.
fn read_modes(fields: &FieldReader<'_>, key: &str) -> Result<Vec<String>> {
    let mut modes = fields.strings(key)?;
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
