//! Registering agents.

pub(super) mod card_check;
pub(super) mod comparison;
pub(super) mod conformance;
pub(super) mod dependents;
pub(super) mod drift;
pub(super) mod pinning;
pub(super) mod providers;
pub(super) mod repinning;

use super::plans::new_problems;
use super::{AddAgent, AgentOps, Code, Done, Failure, Removed};
use jiff::Timestamp;
use muster_base::{AgentName, Caller, did_you_mean, json_schemas};
use muster_engine::registry::{Agent, Catalogue, Change, Credentials, Pace};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use url::Url;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentView {
    pub name: AgentName,
    pub kind: muster_base::Kind,
    /// Set for a model or a tool server.
    pub provider: Option<muster_engine::registry::Provider>,
    pub enabled: bool,
    #[schemars(with = "Option<json_schemas::Time>")]
    pub paused_at: Option<Timestamp>,
    pub version: String,
    pub version_range: Option<String>,
    pub endpoint: Url,
    #[schemars(with = "String")]
    pub binding: agent_card::Binding,
    #[schemars(with = "String")]
    pub protocol_version: a2a_types::ProtocolVersion,
    pub tenant: Option<String>,
    pub streaming: bool,
    pub push: bool,
    /// Those that each request activates.
    pub extensions: Vec<String>,
    pub dedupes: bool,
    #[serde(flatten)]
    pub pace: Pace,
    pub skills: Vec<String>,
    #[serde(flatten)]
    pub credentials: Credentials,
    pub digest: String,
    /// The digest of a second card that is approved.
    pub also_approved: Option<String>,
    #[schemars(with = "Option<json_schemas::Time>")]
    pub drifted_at: Option<Timestamp>,
    pub allow_compatible: bool,
    pub approval_role: Option<muster_base::Role>,
    /// The ids of the keys that may sign its card, and of the one that has.
    pub trust_keys: Vec<String>,
    pub signed_by: Option<String>,
    pub require_signature: bool,
    pub source: String,
    #[schemars(with = "json_schemas::Time")]
    pub pinned_at: Timestamp,
    /// The pinned card, when one agent is asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub card: Option<serde_json::Value>,
}

impl AgentView {
    pub(super) fn of(name: &AgentName, agent: &Agent) -> Self {
        let pin = &agent.pin;
        Self {
            name: name.clone(),
            kind: pin.kind(),
            provider: pin.provider.clone(),
            enabled: !agent.disabled,
            paused_at: agent.paused_at.map(|since| since.timestamp()),
            version: pin.version.clone(),
            version_range: pin.options.version.as_ref().map(ToString::to_string),
            endpoint: pin.endpoint.clone(),
            binding: pin.binding.clone(),
            protocol_version: pin.protocol_version,
            tenant: pin.tenant.clone(),
            streaming: pin.offer.streaming,
            push: pin.offer.push,
            extensions: pin.offer.extensions.clone(),
            dedupes: pin.dedupes,
            pace: agent.pace.clone(),
            skills: pin
                .offer
                .skills
                .iter()
                .map(|skill| skill.id.clone())
                .collect(),
            credentials: pin.credentials.clone(),
            digest: pin.digest.clone(),
            also_approved: agent.also.as_ref().map(|also| also.digest.clone()),
            drifted_at: agent.drift.as_ref().map(|drift| drift.since.timestamp()),
            allow_compatible: pin.options.allow_compatible,
            approval_role: pin.options.approval_role.clone(),
            trust_keys: pin
                .options
                .trust_keys
                .iter()
                .map(agent_card::PublicKey::id)
                .collect(),
            signed_by: pin.signed_by.clone(),
            require_signature: pin.options.require_signature,
            source: pin
                .card_url
                .as_ref()
                .map_or(pin.source.clone(), Url::to_string),
            pinned_at: agent.pinned_at.timestamp(),
            card: None,
        }
    }
}

pub(super) fn find<'a>(catalogue: &'a Catalogue, name: &AgentName) -> Result<&'a Agent, Failure> {
    catalogue.agents.get(name).ok_or_else(|| {
        let known = catalogue.agents.keys().map(AgentName::as_str);
        Code::NotFound.because(format!(
            "no agent is registered as `{name}`; {}",
            did_you_mean(name.as_str(), known)
        ))
    })
}

impl AgentOps<'_> {
    pub(crate) async fn add(
        self,
        by: &Caller,
        request: AddAgent,
    ) -> Result<Done<AgentView>, Failure> {
        let (
            made,
            AddAgent {
                name,
                pace,
                replace,
                ..
            },
        ) = (self.service.pinning().make_pin(&request).await?, request);
        self.register(by, name, made, pace, replace).await
    }

    pub(super) async fn register(
        self,
        by: &Caller,
        name: AgentName,
        made: pinning::Pinned,
        pace: Pace,
        replace: bool,
    ) -> Result<Done<AgentView>, Failure> {
        let (pin, mut warnings) = (Arc::new(made.pin), made.warnings);
        let propose = |catalogue: &Catalogue| {
            let differences = match catalogue.agents.get(&name) {
                Some(old) if old.pin.kind() != pin.kind() => {
                    let why = format!(
                        "`{name}` is the name of {}; choose another, or remove that",
                        old.pin.kind().with_article()
                    );
                    return Err(Code::Conflict.because(why));
                }
                Some(old) if !old.pin.means_the_same(&pin) => {
                    Some(format!("a different pin already ({})", old.pin.in_words()))
                }
                Some(old) if old.pace != pace => {
                    Some("another `--rate` or `--max-concurrent`".to_owned())
                }
                Some(old) => {
                    return Ok(old
                        .drift
                        .as_ref()
                        .map(|_| Change::DriftEnded { name: name.clone() }));
                }
                None => None,
            };
            match differences.filter(|_| !replace) {
                Some(what) => Err(Code::Conflict.because(format!(
                    "`{name}` has {what}; add `--replace` to put this in its place"
                ))),
                None => Ok(Some(Change::pinned(&name, &pin, &pace, false))),
            }
        };
        let (before, catalogue) = self.runtime.registry.change(by, propose).await?;
        if before
            .agents
            .get(&name)
            .is_some_and(|old| old.pin.options.require_signature && !pin.options.require_signature)
        {
            warnings.push(
                "its card need no longer be signed, since `--replace` keeps no earlier flag".into(),
            );
        }
        if before.agents.get(&name).is_some_and(|old| {
            old.pin.options.approval_role.is_some() && pin.options.approval_role.is_none()
        }) {
            warnings.push(
                "calls to it need no approval now, since `--replace` keeps no earlier flag".into(),
            );
        }
        warnings.extend(new_problems(&before, &catalogue));
        Ok(Done {
            what: AgentView::of(&name, find(&catalogue, &name)?),
            warnings,
        })
    }

    pub async fn list(self) -> Result<Vec<AgentView>, Failure> {
        let (_, catalogue) = self.runtime.registry.refresh().await?;
        Ok(catalogue
            .agents
            .iter()
            .map(|(name, agent)| AgentView::of(name, agent))
            .collect())
    }

    pub async fn show(self, name: &AgentName) -> Result<AgentView, Failure> {
        let (_, catalogue) = self.runtime.registry.refresh().await?;
        let agent = find(&catalogue, name)?;
        let card = serde_json::from_str(
            agent
                .pin
                .extended_card
                .as_ref()
                .unwrap_or(&agent.pin.card)
                .trim_start_matches('\u{feff}'),
        )
        .ok();
        Ok(AgentView {
            card,
            ..AgentView::of(name, agent)
        })
    }

    pub(crate) async fn set_enabled(
        self,
        by: &Caller,
        name: &AgentName,
        enabled: bool,
    ) -> Result<Done<AgentView>, Failure> {
        let propose = |catalogue: &Catalogue| {
            let name = name.clone();
            let differs = find(catalogue, &name)?.disabled == enabled;
            Ok::<_, Failure>(differs.then_some(if enabled {
                Change::AgentEnabled { name }
            } else {
                Change::AgentDisabled { name }
            }))
        };
        let (before, catalogue) = self.runtime.registry.change(by, propose).await?;
        Ok(Done {
            what: AgentView::of(name, find(&catalogue, name)?),
            warnings: new_problems(&before, &catalogue),
        })
    }

    pub(crate) async fn remove(
        self,
        by: &Caller,
        name: &AgentName,
    ) -> Result<Done<Removed>, Failure> {
        let propose = |catalogue: &Catalogue| {
            find(catalogue, name).map(|_| Some(Change::AgentRemoved { name: name.clone() }))
        };
        let (before, catalogue) = self.runtime.registry.change(by, propose).await?;
        Ok(Done {
            what: Removed {
                removed: name.to_string(),
            },
            warnings: new_problems(&before, &catalogue),
        })
    }
}
