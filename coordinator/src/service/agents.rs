//! Registering agents.

use super::plans::new_problems;
use super::{Code, Done, Failure, Removed, Service};
use crate::base::{AgentName, did_you_mean, to_json};
use crate::registry::{Agent, Catalogue, Change, Pace, Pin, PinOptions, bearer_from};
use a2a_client::{FoundCard, Http, MAX_CARD_BYTES};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use url::Url;

const EXTENDED_CARD_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum CardSource {
    /// The coordinator fetches it, which also shows that it can reach the agent.
    Url(Url),
    File {
        name: String,
        text: String,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AddAgent {
    pub name: AgentName,
    pub card: CardSource,
    #[serde(flatten)]
    pub options: PinOptions,
    #[serde(flatten)]
    pub pace: Pace,
    #[serde(default)]
    pub replace: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AgentView {
    pub name: AgentName,
    pub enabled: bool,
    pub version: String,
    pub version_range: Option<String>,
    pub endpoint: Url,
    pub binding: agent_card::Binding,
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
    pub bearer_env: Option<String>,
    pub digest: String,
    pub source: String,
    pub pinned_at: Timestamp,
    /// The pinned card, when one agent is asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub card: Option<serde_json::Value>,
}

impl AgentView {
    fn of(name: &AgentName, agent: &Agent) -> Self {
        let pin = &agent.pin;
        Self {
            name: name.clone(),
            enabled: !agent.disabled,
            version: pin.version.clone(),
            version_range: pin.version_range.as_ref().map(ToString::to_string),
            endpoint: pin.endpoint.clone(),
            binding: pin.binding.clone(),
            protocol_version: pin.protocol_version,
            tenant: pin.tenant.clone(),
            streaming: pin.offer.streaming,
            push: pin.offer.push,
            extensions: pin.offer.extensions.clone(),
            dedupes: pin.dedupes,
            pace: agent.pace.clone(),
            skills: pin.offer.skills.iter().map(|skill| skill.id.clone()).collect(),
            bearer_env: pin.bearer_env.clone(),
            digest: pin.card_digest.clone(),
            source: pin.source.clone(),
            pinned_at: agent.pinned_at.timestamp(),
            card: None,
        }
    }
}

pub(crate) async fn fetch_card(http: &Http, url: &Url, bearer_env: Option<&str>) -> Result<FoundCard, Failure> {
    if !url.username().is_empty() || url.password().is_some() {
        return Err(
            Code::Invalid.because("the URL holds a user name or password, which would be stored; use `--bearer-env`")
        );
    }
    let bearer = bearer_env.map(bearer_from).transpose().map_err(|why| Code::Invalid.because(why))?;
    a2a_client::discover(http, url, bearer.as_ref()).await.map_err(|error| {
        let hint = if error.to_string().ends_with("needs a bearer token") { "; give `--bearer-env VAR`" } else { "" };
        Code::BadCard.because(format!("{error}{hint}"))
    })
}

/// A mistyped path finds the origin's card too, so that is said, unless the card itself names the path.
pub(crate) fn fallback_warning(given: &Url, found: &FoundCard) -> Option<String> {
    let path = given.path().trim_end_matches('/');
    let names_it =
        |reading: agent_card::Reading| reading.card.supported_interfaces.iter().any(|one| one.url.contains(path));
    (found.is_fallback && !agent_card::read(&found.text).is_ok_and(names_it)).then(|| {
        format!(
            "there is no card at or beneath {path}, so this is the one at {}; is it the agent that you meant?",
            found.url
        )
    })
}

fn find<'a>(catalogue: &'a Catalogue, name: &AgentName) -> Result<&'a Agent, Failure> {
    catalogue.agents.get(name).ok_or_else(|| {
        let known = catalogue.agents.keys().map(AgentName::as_str);
        Code::NotFound.because(format!("no agent is registered as `{name}`; {}", did_you_mean(name.as_str(), known)))
    })
}

impl Service {
    pub(crate) async fn add_agent(&self, request: AddAgent) -> Result<Done<AgentView>, Failure> {
        let AddAgent { name, card, options, pace, replace } = request;
        let mut warnings = Vec::new();
        let (text, source, fetched_from) = match card {
            CardSource::File { text, .. } if text.len() > MAX_CARD_BYTES => {
                return Err(Code::BadCard.because("the card is larger than the limit of 1 MiB"));
            }
            CardSource::File { name, text } => {
                options.bearer_env.as_deref().map(bearer_from).transpose().map_err(|why| Code::Invalid.because(why))?;
                (text, name, None)
            }
            CardSource::Url(url) => {
                let found = fetch_card(&self.runtime.lanes.http, &url, options.bearer_env.as_deref()).await?;
                warnings.extend(fallback_warning(&url, &found));
                (found.text, found.url.to_string(), Some(found.url))
            }
        };
        let reading = agent_card::read(&text).map_err(|error| Code::BadCard.because(error))?;
        let (mut pin, mut remarks) = Pin::new(text, &reading, source, fetched_from.as_ref(), options)
            .map_err(|why| Code::BadCard.because(why))?;
        if reading.card.capabilities.extended_agent_card && pin.bearer_env.is_some() {
            match self.extend(&mut pin).await {
                Ok(others) => remarks = others,
                Err(why) => remarks.push(format!("the extended card is not pinned, only the public one: {why}")),
            }
        }
        warnings.extend(remarks);

        let propose = |catalogue: &Catalogue| {
            let differences = match catalogue.agents.get(&name) {
                Some(old) if !old.pin.means_the_same(&pin) => {
                    Some(format!("a different pin already (version {:.64} at {})", old.pin.version, old.pin.endpoint))
                }
                Some(old) if old.pace != pace => Some("another `--rate` or `--max-concurrent`".to_owned()),
                Some(_) => return Ok(None),
                None => None,
            };
            match differences.filter(|_| !replace) {
                Some(what) => {
                    Err(Code::Conflict
                        .because(format!("`{name}` has {what}; add `--replace` to put this in its place")))
                }
                None => Ok(Some(Change::AgentPinned {
                    name: name.clone(),
                    pace: pace.clone(),
                    pin: Some(Box::new(pin.clone())),
                })),
            }
        };
        let before = self.runtime.registry.refresh().await?.1;
        let catalogue = self.runtime.registry.change(propose).await?;

        // What is odd about the card's own address does not matter once a pin is made, unless it is unencrypted.
        let oddities = reading.warnings.iter().filter(|warning| !warning.path.ends_with("url"));
        warnings.extend(oddities.map(|warning| format!("the card's {warning}")));
        if pin.endpoint.scheme() == "http" && fetched_from.is_some_and(|url| url.scheme() == "https") {
            warnings
                .push("the card came over https, but calls will go over http; `--endpoint` can correct that".into());
        }
        if reading.security.is_required() && pin.bearer_env.is_none() {
            warnings
                .push("the card asks for credentials, and none will be sent; `--bearer-env VAR` gives a token".into());
        }
        warnings.extend(new_problems(&before, &catalogue));
        Ok(Done { what: AgentView::of(&name, find(&catalogue, &name)?), warnings })
    }

    async fn extend(&self, pin: &mut Pin) -> Result<Vec<String>, String> {
        let client = pin.client(&self.runtime.lanes.http)?;
        let card = tokio::time::timeout(EXTENDED_CARD_PATIENCE, client.get_extended_agent_card()).await;
        let text = to_json(&card.map_err(|_| "the agent did not answer in time")?.map_err(|error| error.to_string())?);
        if text.len() > MAX_CARD_BYTES { Err("it is larger than the limit of 1 MiB".into()) } else { pin.extend(text) }
    }

    pub(crate) async fn agents(&self) -> Result<Vec<AgentView>, Failure> {
        let (_, catalogue) = self.runtime.registry.refresh().await?;
        Ok(catalogue.agents.iter().map(|(name, agent)| AgentView::of(name, agent)).collect())
    }

    pub(crate) async fn agent(&self, name: &AgentName) -> Result<AgentView, Failure> {
        let (_, catalogue) = self.runtime.registry.refresh().await?;
        let agent = find(&catalogue, name)?;
        let card = serde_json::from_str(
            agent.pin.extended_card.as_ref().unwrap_or(&agent.pin.card).trim_start_matches('\u{feff}'),
        )
        .ok();
        Ok(AgentView { card, ..AgentView::of(name, agent) })
    }

    pub(crate) async fn set_enabled(&self, name: &AgentName, enabled: bool) -> Result<Done<AgentView>, Failure> {
        let propose = |catalogue: &Catalogue| {
            let name = name.clone();
            let differs = find(catalogue, &name)?.disabled == enabled;
            Ok::<_, Failure>(differs.then_some(if enabled {
                Change::AgentEnabled { name }
            } else {
                Change::AgentDisabled { name }
            }))
        };
        let before = self.runtime.registry.refresh().await?.1;
        let catalogue = self.runtime.registry.change(propose).await?;
        Ok(Done { what: AgentView::of(name, find(&catalogue, name)?), warnings: new_problems(&before, &catalogue) })
    }

    pub(crate) async fn remove_agent(&self, name: &AgentName) -> Result<Done<Removed>, Failure> {
        let propose =
            |catalogue: &Catalogue| find(catalogue, name).map(|_| Some(Change::AgentRemoved { name: name.clone() }));
        let before = self.runtime.registry.refresh().await?.1;
        let catalogue = self.runtime.registry.change(propose).await?;
        Ok(Done { what: Removed { removed: name.to_string() }, warnings: new_problems(&before, &catalogue) })
    }
}
