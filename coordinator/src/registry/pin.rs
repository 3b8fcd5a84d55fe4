//! What was approved for an agent. Calls go only where it says.

use crate::plan::PinSnapshot;
use a2a_client::Bearer;
use a2a_types::{COORDINATION_URI, ProtocolVersion};
use agent_card::{Binding, CardError, Reading};
use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

/// What calls rely on is stored beside the card, so a later release cannot read an approved card differently.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pin {
    /// The card's text, exactly as it was read.
    pub card: String,
    pub card_digest: String,
    /// The URL or file that it came from.
    pub source: String,
    pub version: String,
    semver: Option<Version>,
    pub version_range: Option<VersionReq>,
    pub endpoint: Url,
    pub binding: Binding,
    pub protocol_version: ProtocolVersion,
    pub tenant: Option<String>,
    /// The name of a variable, never its value.
    pub bearer_env: Option<String>,
    pub streaming: bool,
    /// Whether the card declares Muster's extension.
    pub coordinates: bool,
    /// The agent runs a `messageId` once, by its card or by the operator's word.
    pub dedupes: bool,
    text_only: bool,
    pub skills: Vec<PinnedSkill>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PinnedSkill {
    pub id: String,
    text_only: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct PinOptions {
    pub endpoint: Option<Url>,
    pub version: Option<VersionReq>,
    pub bearer_env: Option<String>,
    pub dedupes: bool,
}

/// Reads a token from this process's environment.
pub(crate) fn bearer_from(variable: &str) -> Result<Bearer, String> {
    let is_name = !variable.is_empty() && variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_name {
        // It is not repeated, because it may be the token itself.
        return Err("`--bearer-env` takes the name of an environment variable, not a token".into());
    }
    let token = std::env::var(variable).ok().and_then(|token| Bearer::new(&token));
    token.ok_or_else(|| {
        format!(
            "the variable {variable} holds no token in the coordinator's environment; set it. If a server is running, it makes the calls, so restart it with the variable set"
        )
    })
}

impl Pin {
    /// `fetched_from` is `None` for a card from a file.
    pub(crate) fn new(
        text: String,
        reading: &Reading,
        source: String,
        fetched_from: Option<&Url>,
        options: PinOptions,
    ) -> Result<Self, String> {
        let card = &reading.card;
        let usable = card.usable_interfaces().map_err(|error| match error {
            CardError::NeedsV03 => {
                "the agent speaks only A2A 0.3, and this release has no `--protocol 0.3`; upgrade the agent's SDK"
                    .into()
            }
            other => other.to_string(),
        })?;
        let interface =
            usable.iter().find(|interface| interface.protocol_binding == Binding::JsonRpc).ok_or_else(|| {
                let offered: Vec<_> = usable.iter().map(|interface| interface.protocol_binding.to_string()).collect();
                format!(
                    "the agent offers A2A 1.0 only over {}, and this release calls agents only over JSONRPC",
                    offered.join(" and ")
                )
            })?;
        let semver = card.semver();
        if let Some(range) =
            options.version.as_ref().filter(|range| !semver.as_ref().is_some_and(|own| range.matches(own)))
        {
            return Err(format!("the card's version, `{:.64}`, does not meet `--version {range}`", card.version));
        }
        let endpoint = match options.endpoint {
            Some(endpoint) => endpoint,
            None => advertised_endpoint(&interface.url, fetched_from, options.bearer_env.is_some())?,
        };
        if !matches!(endpoint.scheme(), "http" | "https")
            || !endpoint.username().is_empty()
            || endpoint.password().is_some()
        {
            return Err("the endpoint must be an http or https URL with no user name or password in it".into());
        }
        let skill = |skill: &agent_card::Skill| PinnedSkill {
            id: skill.id.clone(),
            text_only: card.takes_only_text(Some(&skill.id)),
        };
        Ok(Self {
            card: text,
            card_digest: reading.digest.clone(),
            source,
            version: card.version.clone(),
            semver,
            version_range: options.version,
            endpoint,
            binding: Binding::JsonRpc,
            protocol_version: ProtocolVersion::V1_0,
            tenant: interface.tenant.clone(),
            bearer_env: options.bearer_env,
            streaming: card.capabilities.streaming,
            coordinates: card.extension(COORDINATION_URI).is_some(),
            dedupes: options.dedupes
                || card
                    .extension(COORDINATION_URI)
                    .is_some_and(|ours| ours.params.get("dedupes") == Some(&true.into())),
            text_only: card.takes_only_text(None),
            skills: card.skills.iter().map(skill).collect(),
        })
    }

    /// Whether the two differ in nothing but the card's layout and where it was read.
    pub(crate) fn means_the_same(&self, other: &Self) -> bool {
        *self == Self { card: self.card.clone(), source: self.source.clone(), ..other.clone() }
    }

    pub(crate) fn takes_only_text(&self, skill: Option<&str>) -> bool {
        self.skills
            .iter()
            .find(|known| Some(known.id.as_str()) == skill)
            .map_or(self.text_only, |known| known.text_only)
    }

    pub(super) fn snapshot(&self) -> PinSnapshot {
        let skills = self.skills.iter().map(|skill| skill.id.clone()).collect();
        PinSnapshot { version: self.version.clone(), semver: self.semver.clone(), skills, disabled: false }
    }
}

/// The card's own URL, unless following it would be a mistake that only the operator can rule out.
fn advertised_endpoint(url: &str, fetched_from: Option<&Url>, has_token: bool) -> Result<Url, String> {
    let endpoint: Url = url.parse().map_err(|error| format!("the card's URL cannot be read: {error}"))?;
    let is_unspecified = match endpoint.host() {
        Some(Host::Ipv4(ip)) => ip.is_unspecified(),
        Some(Host::Ipv6(ip)) => ip.is_unspecified(),
        _ => false,
    };
    let likely = fetched_from.and_then(|card| card.join(endpoint.path()).ok()).map_or("URL".into(), String::from);
    if is_unspecified {
        Err(format!("the card gives {endpoint}, which is an address to listen on; add `--endpoint {likely}`"))
    } else if has_token && fetched_from.is_some_and(|card| card.origin() != endpoint.origin()) {
        Err(format!(
            "the card sends calls, and so the token, to another origin: {endpoint}. \
             Say where they go with `--endpoint`: that URL if you trust it, or else perhaps {likely}"
        ))
    } else {
        Ok(endpoint)
    }
}
