//! Makes a pin from a card and the operator's choices.

use super::Credentials;
use super::Provider;
use super::pin::{Offer, Pin, PinOptions, PinnedSkill};
use a2a_types::{COORDINATION_URI, Dialect, ProtocolVersion};
use agent_card::{AgentCard, Binding, Interface, Reading, SCHEMAS_URI, SignatureError};
use muster_base::Digest;
use muster_base::Kind;
use muster_core::plan::Published;
use url::Url;

/// A card's text, and where it was read.
pub struct Card {
    pub text: String,
    /// A URL or a file.
    pub source: String,
    pub url: Option<Url>,
}

/// A card, read as far as its signature allows.
pub struct Opened {
    pub reading: Reading,
    pub signed_by: Option<String>,
    pub warnings: Vec<String>,
}

impl PinOptions {
    pub fn open(&self, text: &str) -> Result<Opened, String> {
        let read = |text| agent_card::read(text).map_err(|error| error.to_string());
        let unsigned = |reading, warning: Option<&str>| Opened {
            reading,
            signed_by: None,
            warnings: Vec::from_iter(warning.map(Into::into)),
        };
        let reading = read(text)?;
        match (
            agent_card::verify(text, &self.trust_keys),
            self.trust_keys.is_empty(),
        ) {
            (_, true) if self.require_signature => {
                Err("`--require-signature` needs a key to trust; add `--trust-key FILE`".into())
            }
            (Err(SignatureError::Unsigned), true) => Ok(unsigned(reading, None)),
            (_, true) => Ok(unsigned(
                reading,
                Some("the card is signed, but nothing checks that; `--trust-key FILE` names a key"),
            )),
            (Err(SignatureError::Unsigned), _) if self.require_signature => {
                Err("the card is not signed, and a signature is required".into())
            }
            (Err(SignatureError::Unsigned), _) => Ok(unsigned(
                reading,
                Some("the card is not signed; `--require-signature` would refuse it"),
            )),
            (Err(error), _) => Err(error.to_string()),
            (Ok(verified), _) => {
                let uncovered = muster_base::clip(&verified.uncovered.join(", "), 1000);
                let warning = format!(
                    "the signature does not cover these fields, of which any that A2A does not define are ignored: {uncovered}"
                );
                let warnings = Vec::from_iter((!uncovered.is_empty()).then_some(warning));
                Ok(Opened {
                    reading: read(&verified.text)?,
                    signed_by: Some(verified.key),
                    warnings,
                })
            }
        }
    }
}

/// The first interface that the card prefers, of those that the operator's choices leave.
fn choose(card: &AgentCard, options: &PinOptions) -> Result<Interface, String> {
    let listed = |interfaces: &[&Interface]| {
        interfaces
            .iter()
            .map(|one| one.protocol_binding.to_string())
            .collect::<Vec<_>>()
            .join(" and ")
    };
    let all: Vec<_> = card.supported_interfaces.iter().collect();
    let (candidates, wanted) = match (
        options.protocol.unwrap_or(ProtocolVersion::V1_0),
        &options.binding,
    ) {
        (ProtocolVersion::V1_0, wanted) => (
            card.standard_interfaces()
                .map_err(|error| error.to_string())?,
            wanted.as_ref(),
        ),
        (ProtocolVersion::V0_3, None | Some(Binding::JsonRpc)) => {
            // The operator's word also stands against a card that claims another version.
            let (old, others): (Vec<_>, _) = all
                .iter()
                .partition(|one| one.dialect() == Some(Dialect::JsonRpcV03));
            ([old, others].concat(), Some(&Binding::JsonRpc))
        }
        (ProtocolVersion::V0_3, Some(_)) => {
            return Err("Muster speaks A2A 0.3 only over JSONRPC; leave out `--binding`".into());
        }
        (other, _) => {
            return Err(format!(
                "Muster speaks A2A 1.0 and 0.3, and not `--protocol {other}`"
            ));
        }
    };
    let chosen = candidates
        .iter()
        .find(|one| wanted.is_none_or(|wanted| one.protocol_binding == *wanted));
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
    /// The pin, and warnings.
    pub fn new(
        Card {
            text,
            source,
            url: card_url,
        }: Card,
        Opened {
            reading, signed_by, ..
        }: &Opened,
        options: PinOptions,
        mut credentials: Credentials,
    ) -> Result<(Self, Vec<String>), String> {
        let card = &reading.card;
        let interface = choose(card, &options)?;
        card.check_extensions(&options.extensions)
            .map_err(|error| error.to_string())?;
        if let Some(uri) = options
            .extensions
            .iter()
            .find(|uri| card.extension(uri).is_none())
        {
            return Err(format!("the card declares no extension `{uri:.200}`"));
        }
        let semver = card.semver();
        if let Some(range) = options
            .version
            .as_ref()
            .filter(|range| !semver.as_ref().is_some_and(|own| range.matches(own)))
        {
            return Err(format!(
                "the card's version, `{:.64}`, does not meet `--version {range}`",
                card.version
            ));
        }
        let endpoint = options
            .endpoint
            .clone()
            .map_or_else(|| advertised_endpoint(&interface, card_url.as_ref()), Ok)?;
        if !matches!(endpoint.scheme(), "http" | "https")
            || !endpoint.username().is_empty()
            || endpoint.password().is_some()
        {
            return Err(
                "the endpoint must be an http or https URL with no user name or password in it"
                    .into(),
            );
        }
        if card_url.is_none() {
            // The operator who hands over a file names what is in it.
            credentials = credentials.bound_to([&endpoint]);
        }
        if credentials.identifies() && !credentials.may_go_to(&endpoint) {
            return Err(format!(
                "calls, and so the credentials, would go to another origin than any that you named: {endpoint}. \
                 If you trust it, name it with `--endpoint` or `--credential-origin`"
            ));
        }
        let extensions = options.extensions.clone();
        let mut pin = Self {
            card: text,
            digest: reading.digest.clone(),
            extended_card: None,
            source,
            card_url,
            signed_by: signed_by.clone(),
            version: card.version.clone(),
            semver,
            endpoint,
            binding: interface.protocol_binding.clone(),
            protocol_version: options.protocol.unwrap_or(ProtocolVersion::V1_0),
            tenant: interface.tenant.clone(),
            credentials,
            dedupes: false,
            provider: None,
            offer: Offer::default(),
            options,
        };
        let mut warnings = pin.take_offer(card, extensions);
        if interface.dialect() != Some(pin.dialect()) {
            warnings.push(format!(
                "the card does not say that {} speaks A2A 0.3, so that is on your word",
                pin.endpoint
            ));
        }
        Ok((pin, warnings))
    }

    /// The pin of a model or a tool server, with the card that Muster has written for it, and warnings.
    pub fn provided(
        card: &AgentCard,
        provider: Provider,
        endpoint: Url,
        options: PinOptions,
        credentials: Credentials,
    ) -> Result<(Self, Vec<String>), String> {
        let text = muster_base::to_json(card);
        if text.len() > a2a_client::MAX_CARD_BYTES {
            return Err("its tools take more than the limit of 1 MiB; name those that you need with `--allow`".into());
        }
        let mut pin = Self {
            digest: agent_card::read(&text)
                .map_err(|error| error.to_string())?
                .digest,
            card: text,
            extended_card: None,
            source: endpoint.to_string(),
            card_url: (provider.kind() == Kind::Tools).then(|| endpoint.clone()),
            signed_by: None,
            version: card.version.clone(),
            semver: None,
            endpoint,
            binding: card.supported_interfaces[0].protocol_binding.clone(),
            protocol_version: ProtocolVersion::V1_0,
            tenant: None,
            options,
            credentials,
            dedupes: false,
            provider: Some(provider),
            offer: Offer::default(),
        };
        let warnings = pin.take_offer(card, Vec::new());
        Ok((pin, warnings))
    }

    /// Takes what the agent offers from the card that it shows to this caller. Where calls go stays as it is.
    pub fn extend(&mut self, text: String) -> Result<Vec<String>, String> {
        let Reading { card, digest, .. } =
            agent_card::read(&text).map_err(|error| error.to_string())?;
        card.check_extensions(&self.offer.extensions)
            .map_err(|error| error.to_string())?;
        self.digest = Digest::of_fields(&[self.digest.as_bytes(), digest.as_bytes()]).to_string();
        self.extended_card = Some(text);
        Ok(self.take_offer(&card, self.offer.extensions.clone()))
    }

    fn take_offer(&mut self, card: &AgentCard, mut extensions: Vec<String>) -> Vec<String> {
        let skill = |skill: &agent_card::Skill| PinnedSkill {
            id: skill.id.clone(),
            text_only: card.takes_only_text(Some(&skill.id)),
        };
        extensions.extend(
            [COORDINATION_URI, SCHEMAS_URI]
                .map(String::from)
                .into_iter()
                .filter(|uri| card.extension(uri).is_some()),
        );
        extensions.sort();
        extensions.dedup();
        let promises = card
            .extension(COORDINATION_URI)
            .is_some_and(|ours| ours.params.get("dedupes") == Some(&true.into()));
        self.dedupes = self.options.dedupes || promises;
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
}

/// The card's own URL, unless following it would be a mistake that only the operator can rule out.
fn advertised_endpoint(interface: &Interface, fetched_from: Option<&Url>) -> Result<Url, String> {
    let endpoint = interface
        .endpoint(fetched_from)
        .map_err(|error| format!("the card's URL cannot be read: {error}"))?;
    let is_unspecified = matches!(endpoint.host_str(), Some("0.0.0.0" | "[::]"));
    let likely = fetched_from
        .and_then(|card| card.join(endpoint.path()).ok())
        .map_or("URL".into(), String::from);
    if is_unspecified {
        Err(format!(
            "the card gives {endpoint}, which is an address to listen on; add `--endpoint {likely}`"
        ))
    } else {
        Ok(endpoint)
    }
}
