//! Checking cards against their pins.

use super::find;
use super::pinning::Pinned;
use crate::service::{Comparison, DriftOps, Failure};
use a2a_client::FoundCard;
use agent_card::CardError;
use futures::{StreamExt, TryStreamExt, stream};
use muster_base::{AgentName, Caller, Digest};
use muster_engine::registry::{Agent, Card, Catalogue, Change, Sighting};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub(crate) const CHECKS_AT_ONCE: usize = 16;
/// The schedule takes up one compatible card in this time, and lets others pass unrecorded.
const POLICY_REST: std::time::Duration = std::time::Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Unchanged,
    Drifted,
    /// It had changed, and its policy has let that through.
    Approved,
    Unreachable,
    /// Its card came from a file.
    Unchecked,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Checked {
    pub name: AgentName,
    pub state: Finding,
    /// Of the card that it serves, or last did.
    pub digest: String,
    /// Why that could not be fetched now.
    pub error: Option<String>,
    #[serde(flatten)]
    pub comparison: Comparison,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CheckAgents {
    /// None at all means every one.
    pub names: Vec<AgentName>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Occasion {
    /// It records only that drift has begun or ended, so that a card which is never the same cannot fill the ledger.
    Schedule,
    Check,
    Review,
}

/// What follows from seeing this card.
fn consequence(
    catalogue: &Catalogue,
    name: &AgentName,
    agent: &Agent,
    seen: &Arc<Sighting>,
    occasion: Occasion,
) -> Option<Change> {
    let on_record = agent.drift.as_ref().map(|drift| &drift.seen);
    // Undos go on under compatible drift, so they must hear of a card that is not.
    let has_become_grave = || {
        agent
            .drift
            .as_ref()
            .is_some_and(|drift| drift.is_compatible)
            && !seen.is_compatible_with(&agent.pin)
    };
    match &**seen {
        Sighting::Usable(pin) if agent.approves(&pin.digest) => {
            on_record.map(|_| Change::DriftEnded { name: name.clone() })
        }
        // Old and new take turns during a rollout, and the way back is seldom compatible.
        Sighting::Usable(pin)
            if pin.options.allow_compatible
                && Comparison::of(catalogue, name, agent, seen).is_compatible() =>
        {
            let is_resting = agent.also.is_some()
                && agent.pinned_at + POLICY_REST > jiff::Timestamp::now().into();
            let (digest, pace, pin) = (
                pin.digest.clone(),
                agent.pace.clone(),
                Some(Arc::clone(pin)),
            );
            let change = Change::AgentPinned {
                name: name.clone(),
                digest,
                pace,
                keep: true,
                by_policy: true,
                pin,
            };
            (occasion != Occasion::Schedule || on_record.is_some() || !is_resting).then_some(change)
        }
        _ if on_record.is_some_and(|old| old.is_like(seen)) => None,
        _ if on_record.is_some() && occasion == Occasion::Schedule && !has_become_grave() => None,
        _ => Some(Change::AgentDrifted {
            name: name.clone(),
            digest: seen.digest().into(),
            seen: Some(Arc::clone(seen)),
        }),
    }
}

impl DriftOps<'_> {
    /// The card that the agent serves. `known` is the last reply, for a conditional request, and becomes this one.
    async fn sight(
        self,
        name: &AgentName,
        agent: &Agent,
        known: &mut Option<FoundCard>,
    ) -> Result<Option<Sighting>, String> {
        let (pin, lanes) = (&agent.pin, &self.runtime.lanes);
        let Some(url) = &pin.card_url else {
            return Ok(None);
        };
        if let Some(provider) = pin.provider.clone() {
            let now = self
                .service
                .pinning()
                .pin_provider(
                    name,
                    provider,
                    url.clone(),
                    pin.options.clone(),
                    pin.credentials.clone(),
                )
                .await?;
            return Ok(Some(Sighting::Usable(now.pin.into())));
        }
        let access = &lanes.to(name, agent.id, pin).access;
        let found = a2a_client::fetch_card(
            &lanes.http,
            url,
            access.if_any().map(|access| access as _),
            known.take().as_ref(),
        )
        .await;
        let text = known
            .insert(found.map_err(|error| error.to_string())?)
            .text
            .clone();
        let digest = match agent_card::read(&text) {
            Err(error @ CardError::NotACard(_)) => return Err(error.to_string()),
            reading => reading.map_or_else(
                |_| Digest::of(text.as_bytes()).to_string(),
                |reading| reading.digest,
            ),
        };
        let card = Card {
            text: text.clone(),
            source: pin.source.clone(),
            url: Some(url.clone()),
        };
        Ok(Some(
            match self
                .service
                .pinning()
                .pin_card(
                    name,
                    card,
                    pin.options.clone(),
                    pin.credentials.clone(),
                    Some(access),
                )
                .await
            {
                Ok(Pinned {
                    pin: new,
                    unextended: Some(why),
                    ..
                }) if agent.lacks_only_the_extended(&new) => {
                    return Err(format!("the extended card: {why}"));
                }
                Ok(Pinned {
                    unextended: Some(why),
                    ..
                }) if pin.extended_card.is_some() => Sighting::Unusable {
                    card: text,
                    digest,
                    why: format!("its extended card cannot be fetched: {why}"),
                },
                Ok(pinned) => Sighting::Usable(pinned.pin.into()),
                Err(why) => Sighting::Unusable {
                    card: text,
                    digest,
                    why,
                },
            },
        ))
    }

    pub(crate) async fn check_one(
        self,
        by: &Caller,
        name: &AgentName,
        occasion: Occasion,
        known: &mut Option<FoundCard>,
    ) -> Result<Checked, Failure> {
        let (_, catalogue) = self.runtime.registry.refresh().await?;
        let then = find(&catalogue, name)?;
        let sighted = self
            .sight(name, then, known)
            .await
            .map(|seen| seen.map(Arc::new));
        let seen = sighted.as_ref().ok().and_then(Option::as_ref);
        let propose =
            |catalogue: &Catalogue| {
                // What was seen for a pin that has been replaced since says nothing of the new one.
                let agent = find(catalogue, name)?;
                let change = seen
                    .filter(|_| agent.id == then.id)
                    .and_then(|seen| consequence(catalogue, name, agent, seen, occasion));
                let drift = catalogue.with(change.clone()).agents[name].drift.clone();
                let is_news = |shown: &Arc<Sighting>| {
                    occasion == Occasion::Review
                        && !agent
                            .reviewed
                            .as_ref()
                            .is_some_and(|old| old.is_like(shown))
                };
                let review = drift.map(|drift| drift.seen).filter(is_news).map(|shown| {
                    Change::DriftReviewed {
                        name: name.clone(),
                        digest: shown.digest().into(),
                    }
                });
                Ok::<_, Failure>(change.into_iter().chain(review))
            };
        let (before, after) = self.runtime.registry.change(by, propose).await?;
        let (was, now) = (find(&before, name)?, find(&after, name)?);
        let (state, comparison) = match (&now.drift, &sighted) {
            (Some(drift), _) => (
                Finding::Drifted,
                Comparison::of(&after, name, now, &drift.seen),
            ),
            (None, Ok(Some(seen))) if was.id != now.id => {
                (Finding::Approved, Comparison::of(&before, name, was, seen))
            }
            (None, Ok(Some(_))) => (Finding::Unchanged, Comparison::default()),
            (None, Ok(None)) => (Finding::Unchecked, Comparison::default()),
            (None, Err(_)) => (Finding::Unreachable, Comparison::default()),
        };
        let digest = now
            .drift
            .as_ref()
            .map(|drift| &drift.seen)
            .or(seen)
            .map_or(&*now.pin.digest, |seen| seen.digest())
            .to_owned();
        Ok(Checked {
            name: name.clone(),
            state,
            digest,
            error: sighted.err(),
            comparison,
        })
    }

    pub(crate) async fn check(
        self,
        by: &Caller,
        CheckAgents { mut names }: CheckAgents,
    ) -> Result<Vec<Checked>, Failure> {
        if names.is_empty() {
            names = self
                .runtime
                .registry
                .refresh()
                .await?
                .1
                .agents
                .keys()
                .cloned()
                .collect();
        }
        let check = |name: AgentName| async move {
            self.check_one(by, &name, Occasion::Check, &mut None).await
        };
        stream::iter(names)
            .map(check)
            .buffered(CHECKS_AT_ONCE)
            .try_collect()
            .await
    }

    /// Checks the agent, and notes which card has been shown, since that is the one to approve.
    pub(crate) async fn diff(self, by: &Caller, name: &AgentName) -> Result<Checked, Failure> {
        self.check_one(by, name, Occasion::Review, &mut None).await
    }
}
