//! What was approved for an agent. Calls go only where it says.

use super::Provider;
use super::{Access, Credentials};
use a2a_client::{Client, HeaderName, Http};
use a2a_types::{Dialect, EXTENSIONS_HEADER, ProtocolVersion};
use agent_card::{Binding, PublicKey, Reading};
use muster_base::Kind;
use muster_base::json_schemas;
use muster_core::plan::{Contracts, PinSnapshot, Published};
use schemars::JsonSchema;
use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use url::Url;

/// What calls rely on is stored beside the card, so a later release cannot read an approved card differently.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pin {
    /// The card's text, exactly as it was read.
    pub card: String,
    /// Of the card, together with the extended one if there is that.
    pub digest: String,
    /// The card that it shows to a caller with the token, if it has such a one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extended_card: Option<String>,
    /// The URL or file that the operator named.
    pub source: String,
    /// Where it is checked again. A card from a file is not.
    pub card_url: Option<Url>,
    /// The trusted key that has signed it.
    pub signed_by: Option<String>,
    pub version: String,
    pub(super) semver: Option<Version>,
    pub endpoint: Url,
    pub binding: Binding,
    pub protocol_version: ProtocolVersion,
    pub tenant: Option<String>,
    /// What the operator asked for, by which a later card is pinned too.
    pub options: PinOptions,
    pub credentials: Credentials,
    /// The agent runs a `messageId` once, by its card or by the operator's word.
    pub dedupes: bool,
    /// Set unless it is an A2A agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider: Option<Provider>,
    #[serde(flatten)]
    pub offer: Offer,
}

/// What the agent can do, by its extended card if it has one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Offer {
    pub streaming: bool,
    pub push: bool,
    /// Those that each request activates.
    pub extensions: Vec<String>,
    pub(super) text_only: bool,
    pub skills: Vec<PinnedSkill>,
    #[serde(skip_serializing_if = "Published::is_empty")]
    pub schemas: Published,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PinnedSkill {
    pub id: String,
    pub(super) text_only: bool,
}

fn binding_by_any_name<'de, D: serde::Deserializer<'de>>(
    from: D,
) -> Result<Option<Binding>, D::Error> {
    Ok(Option::<String>::deserialize(from)?
        .as_deref()
        .map(Binding::named))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PinOptions {
    pub endpoint: Option<Url>,
    #[schemars(with = "Option<String>")]
    #[serde(deserialize_with = "binding_by_any_name")]
    pub binding: Option<Binding>,
    #[schemars(with = "Option<String>")]
    pub protocol: Option<ProtocolVersion>,
    /// Extensions to activate, although Muster does not know them.
    pub extensions: Vec<String>,
    #[schemars(with = "Option<String>")]
    pub version: Option<VersionReq>,
    pub dedupes: bool,
    /// The keys that may sign its card.
    #[schemars(with = "Vec<json_schemas::Object>")]
    pub trust_keys: Vec<PublicKey>,
    pub require_signature: bool,
    /// A card with only compatible changes is approved with no person.
    pub allow_compatible: bool,
    /// Every call needs the approval of someone with this role.
    pub approval_role: Option<muster_base::Role>,
}

impl Pin {
    pub fn in_words(&self) -> String {
        match self.kind() {
            Kind::Agent => format!("version {:.64} at {}", self.version, self.endpoint),
            Kind::Model => format!("{:.64} at {}", self.version, self.endpoint),
            Kind::Tools => format!("tools at {}", self.endpoint),
        }
    }

    pub fn kind(&self) -> Kind {
        self.provider.as_ref().map_or(Kind::Agent, Provider::kind)
    }

    pub fn dialect(&self) -> Dialect {
        self.binding
            .dialect(self.protocol_version)
            .unwrap_or(Dialect::JsonRpc)
    }

    /// A client that calls where the pin says, with its credentials and extensions.
    pub fn client(&self, http: &Http, access: &Access) -> Result<Client, String> {
        let client = Client::speaking(self.dialect(), http, self.endpoint.clone())
            .map_err(|error| error.to_string())?;
        let mut client = client.with_tenant(self.tenant.clone());
        if !self.offer.extensions.is_empty() {
            let name = if self.dialect() == Dialect::JsonRpcV03 {
                "x-a2a-extensions"
            } else {
                EXTENSIONS_HEADER
            };
            let list = self
                .offer
                .extensions
                .join(",")
                .try_into()
                .map_err(|_| "an extension's URI cannot go in a header")?;
            client = client.with_header(HeaderName::from_static(name), list);
        }
        Ok(access.if_any().into_iter().fold(client, |client, access| {
            client.with_credentials(Arc::new(access.clone()))
        }))
    }

    /// Whether the two differ in nothing but the card's layout and where it was read.
    pub fn means_the_same(&self, other: &Self) -> bool {
        *self
            == Self {
                card: self.card.clone(),
                extended_card: self.extended_card.clone(),
                source: self.source.clone(),
                ..other.clone()
            }
    }

    pub(super) fn has_flags_of(&self, other: &Self) -> bool {
        (
            &self.card_url,
            &self.options,
            &self.credentials,
            &self.provider,
        ) == (
            &other.card_url,
            &other.options,
            &other.credentials,
            &other.provider,
        )
    }

    /// Whether a message that was made for this pin may be sent again now that the agent has that one.
    pub(crate) fn leads_to_the_same(&self, other: &Self) -> bool {
        (
            &self.endpoint,
            self.dialect(),
            &self.tenant,
            self.dedupes,
            &self.options.approval_role,
        ) == (
            &other.endpoint,
            other.dialect(),
            &other.tenant,
            other.dedupes,
            &other.options.approval_role,
        ) && self.provider == other.provider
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
        let skills = self
            .offer
            .skills
            .iter()
            .map(|skill| skill.id.clone())
            .collect();
        let mut blurbs = std::collections::BTreeMap::new();
        if let Ok(Reading { card, .. }) =
            agent_card::read(self.extended_card.as_ref().unwrap_or(&self.card))
        {
            let blurb = |skill: agent_card::Skill| {
                let example = skill
                    .examples
                    .first()
                    .map(|example| format!(" For example, send: {example}"))
                    .unwrap_or_default();
                (
                    skill.id,
                    muster_base::clip(&(skill.description + &example), 2000),
                )
            };
            blurbs.extend(
                card.skills
                    .into_iter()
                    .map(blurb)
                    .chain([(String::new(), muster_base::clip(&card.description, 2000))]),
            );
        }
        let (version, semver, kind) =
            (self.version.clone(), self.semver.clone(), Some(self.kind()));
        PinSnapshot {
            version,
            semver,
            skills,
            contracts,
            disabled: false,
            drifted: false,
            kind,
            blurbs: blurbs.into(),
        }
    }
}
