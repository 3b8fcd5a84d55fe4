//! What was approved for an agent. Calls go only where it says.

use crate::plan::{Contracts, PinSnapshot, Published};
use a2a_client::{Bearer, Client, HeaderName, Http};
use a2a_types::{COORDINATION_URI, Dialect, EXTENSIONS_HEADER, ProtocolVersion};
use agent_card::{AgentCard, Binding, Interface, Reading, SCHEMAS_URI};
use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};
use url::Url;

/// What calls rely on is stored beside the card, so a later release cannot read an approved card differently.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pin {
    /// The card's text, exactly as it was read.
    pub card: String,
    pub card_digest: String,
    /// The card that it shows to a caller with the token, if it has such a one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extended_card: Option<String>,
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

    /// The agent runs a `messageId` once, by its card or by the operator's word.
    pub dedupes: bool,
    #[serde(flatten)]
    pub offer: Offer,
}

/// What the agent can do, by its extended card if it has one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Offer {
    pub streaming: bool,
    pub push: bool,
    /// Those that each request activates.
    pub extensions: Vec<String>,
    text_only: bool,
    pub skills: Vec<PinnedSkill>,
    #[serde(skip_serializing_if = "Published::is_empty")]
    pub schemas: Published,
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
    pub binding: Option<Binding>,
    pub protocol: Option<ProtocolVersion>,
    /// Extensions to activate, although Muster does not know them.
    pub extensions: Vec<String>,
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

/// The first interface that the card prefers, of those that the operator's choices leave.
fn choose(card: &AgentCard, options: &PinOptions) -> Result<Interface, String> {
    let listed = |interfaces: &[&Interface]| {
        interfaces.iter().map(|one| one.protocol_binding.to_string()).collect::<Vec<_>>().join(" and ")
    };
    let all: Vec<_> = card.supported_interfaces.iter().collect();
    let (candidates, wanted) = match (options.protocol.unwrap_or(ProtocolVersion::V1_0), &options.binding) {
        (ProtocolVersion::V1_0, wanted) => {
            (card.standard_interfaces().map_err(|error| error.to_string())?, wanted.as_ref())
        }
        (ProtocolVersion::V0_3, None | Some(Binding::JsonRpc)) => {
            // The operator's word also stands against a card that claims another version.
            let (old, others): (Vec<_>, _) = all.iter().partition(|one| one.dialect() == Some(Dialect::JsonRpcV03));
            ([old, others].concat(), Some(&Binding::JsonRpc))
        }
        (ProtocolVersion::V0_3, Some(_)) => {
            return Err("Muster speaks A2A 0.3 only over JSONRPC; leave out `--binding`".into());
        }
        (other, _) => return Err(format!("Muster speaks A2A 1.0 and 0.3, and not `--protocol {other}`")),
    };
    let chosen = candidates.iter().find(|one| wanted.is_none_or(|wanted| one.protocol_binding == *wanted));
    chosen.map(|one| Interface::clone(one)).ok_or_else(|| {
        let version = options.protocol.unwrap_or(ProtocolVersion::V1_0);
        format!(
            "the card offers no {} for A2A {version}; it offers {}",
            wanted.unwrap_or(&Binding::JsonRpc),
            listed(&candidates)
        )
    })
}

impl Pin {
    /// The pin, and warnings. `fetched_from` is `None` for a card from a file.
    pub(crate) fn new(
        text: String,
        reading: &Reading,
        source: String,
        fetched_from: Option<&Url>,
        options: PinOptions,
    ) -> Result<(Self, Vec<String>), String> {
        let card = &reading.card;
        let interface = choose(card, &options)?;
        card.check_extensions(&options.extensions).map_err(|error| error.to_string())?;
        if let Some(uri) = options.extensions.iter().find(|uri| card.extension(uri).is_none()) {
            return Err(format!("the card declares no extension `{uri:.200}`"));
        }
        let semver = card.semver();
        if let Some(range) =
            options.version.as_ref().filter(|range| !semver.as_ref().is_some_and(|own| range.matches(own)))
        {
            return Err(format!("the card's version, `{:.64}`, does not meet `--version {range}`", card.version));
        }
        let endpoint = match options.endpoint {
            Some(endpoint) => endpoint,
            None => advertised_endpoint(&interface, fetched_from, options.bearer_env.is_some())?,
        };
        if !matches!(endpoint.scheme(), "http" | "https")
            || !endpoint.username().is_empty()
            || endpoint.password().is_some()
        {
            return Err("the endpoint must be an http or https URL with no user name or password in it".into());
        }
        let mut pin = Self {
            card: text,
            card_digest: reading.digest.clone(),
            extended_card: None,
            source,
            version: card.version.clone(),
            semver,
            version_range: options.version,
            endpoint,
            binding: interface.protocol_binding.clone(),
            protocol_version: options.protocol.unwrap_or(ProtocolVersion::V1_0),
            tenant: interface.tenant.clone(),
            bearer_env: options.bearer_env,
            dedupes: options.dedupes
                || card
                    .extension(COORDINATION_URI)
                    .is_some_and(|ours| ours.params.get("dedupes") == Some(&true.into())),
            offer: Offer::default(),
        };
        let mut warnings = pin.take_offer(card, options.extensions);
        if interface.dialect() != Some(pin.dialect()) {
            warnings
                .push(format!("the card does not say that {} speaks A2A 0.3, so that is on your word", pin.endpoint));
        }
        Ok((pin, warnings))
    }

    /// Takes what the agent offers from the card that it shows to this caller. Where calls go stays as it is.
    pub(crate) fn extend(&mut self, text: String) -> Result<Vec<String>, String> {
        let card = agent_card::read(&text).map_err(|error| error.to_string())?.card;
        card.check_extensions(&self.offer.extensions).map_err(|error| error.to_string())?;
        self.extended_card = Some(text);
        Ok(self.take_offer(&card, self.offer.extensions.clone()))
    }

    fn take_offer(&mut self, card: &AgentCard, mut extensions: Vec<String>) -> Vec<String> {
        let skill = |skill: &agent_card::Skill| PinnedSkill {
            id: skill.id.clone(),
            text_only: card.takes_only_text(Some(&skill.id)),
        };
        extensions.extend(
            [COORDINATION_URI, SCHEMAS_URI].map(String::from).into_iter().filter(|uri| card.extension(uri).is_some()),
        );
        extensions.sort();
        extensions.dedup();
        let (schemas, warnings) = Published::read(card);
        self.offer = Offer {
            streaming: card.capabilities.streaming,
            push: card.capabilities.push_notifications,
            extensions,
            text_only: card.takes_only_text(None),
            skills: card.skills.iter().map(skill).collect(),
            schemas,
        };
        warnings
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.binding.dialect(self.protocol_version).unwrap_or(Dialect::JsonRpc)
    }

    /// A client that calls where the pin says, with its token and extensions.
    pub(crate) fn client(&self, http: &Http) -> Result<Client, String> {
        let client =
            Client::speaking(self.dialect(), http, self.endpoint.clone()).map_err(|error| error.to_string())?;
        let mut client = client.with_tenant(self.tenant.clone());
        if !self.offer.extensions.is_empty() {
            let name = if self.dialect() == Dialect::JsonRpcV03 { "x-a2a-extensions" } else { EXTENSIONS_HEADER };
            let list =
                self.offer.extensions.join(",").try_into().map_err(|_| "an extension's URI cannot go in a header")?;
            client = client.with_header(HeaderName::from_static(name), list);
        }
        Ok(self.bearer_env.as_deref().map(bearer_from).transpose()?.into_iter().fold(client, Client::with_bearer))
    }

    /// Whether the two differ in nothing but the card's layout and where it was read.
    pub(crate) fn means_the_same(&self, other: &Self) -> bool {
        *self
            == Self {
                card: self.card.clone(),
                extended_card: self.extended_card.clone(),
                source: self.source.clone(),
                ..other.clone()
            }
    }

    pub(crate) fn takes_only_text(&self, skill: Option<&str>) -> bool {
        self.offer
            .skills
            .iter()
            .find(|known| Some(known.id.as_str()) == skill)
            .map_or(self.offer.text_only, |known| known.text_only)
    }

    pub(super) fn snapshot(&self) -> PinSnapshot {
        let contracts = Some(Contracts::of(&self.offer.schemas).into());
        let skills = self.offer.skills.iter().map(|skill| skill.id.clone()).collect();
        PinSnapshot { version: self.version.clone(), semver: self.semver.clone(), skills, contracts, disabled: false }
    }
}

/// The card's own URL, unless following it would be a mistake that only the operator can rule out.
fn advertised_endpoint(interface: &Interface, fetched_from: Option<&Url>, has_token: bool) -> Result<Url, String> {
    let endpoint =
        interface.endpoint(fetched_from).map_err(|error| format!("the card's URL cannot be read: {error}"))?;
    let is_unspecified = matches!(endpoint.host_str(), Some("0.0.0.0" | "[::]"));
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
