//! `muster agents approve`: an operator's approval of a changed card.
//!
//! It pins only a card that is already in the registry, and never one that it fetches itself. So an
//! agent cannot swap its card between the operator's review and the approval.

use super::comparison::needs_review;
use super::drift::CheckTrigger;
use super::find_agent;
use crate::service::plans::new_problems;
use crate::service::{AgentView, DriftOps, DriftState, ErrorCode, ServiceError, WithWarnings};
use muster_base::{AgentName, Caller};
use muster_engine::registry::{
    Catalogue, ChangedCatalogue, ObservedCard, Pin, RegisteredAgent, RegistryChange, diff_pins,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub(crate) const MIN_DIGEST_DIGITS: usize = 12;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[schemars(rename = "Approve")]
pub struct ApproveCard {
    /// The digest of the card to approve, or its start. The default is the card that has drifted.
    pub digest: Option<String>,
    /// Keep the present card approved beside the new one, for a rollout.
    pub keep: bool,
    /// Move running tasks off the earlier versions now. Otherwise each stays on its own.
    pub move_running: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Approved {
    #[serde(flatten)]
    pub agent: AgentView,
    /// What was done, in words.
    pub outcome: String,
}

impl DriftOps<'_> {
    pub(crate) async fn approve(
        self,
        by: &Caller,
        name: &AgentName,
        request: ApproveCard,
    ) -> Result<WithWarnings<Approved>, ServiceError> {
        let mut outcome = None;
        let propose = |catalogue: &Catalogue| -> Result<_, ServiceError> {
            let change = request.change_for(name, find_agent(catalogue, name)?)?;
            let moved = request.move_running.then_some(name);
            let changes = catalogue.with_moves(Vec::from_iter(change), moved);
            let described: Vec<_> = changes.iter().map(RegistryChange::describe).collect();
            outcome = (!described.is_empty()).then(|| described.join(", and "));
            Ok(changes)
        };
        let ChangedCatalogue { before, after } = self.runtime.registry.change(by, propose).await?;
        let mut warnings = new_problems(&before, &after);

        // The card may have changed again since it was reviewed.
        let check = self
            .check_one(by, name, CheckTrigger::Request, &mut None)
            .await;
        if check.is_ok_and(|check| check.state == DriftState::Drifted) {
            warnings.push(format!(
                "the card that `{name}` serves now is not approved, so it gets no work; see \
                 `muster agents diff {name}`"
            ));
        }
        let after_check = self.service.catalogue().current();
        let approved = Approved {
            agent: AgentView::of(name, find_agent(&after_check, name)?),
            outcome: outcome.unwrap_or_else(|| format!("`{name}` had nothing to approve")),
        };
        Ok(WithWarnings {
            value: approved,
            warnings,
        })
    }
}

impl ApproveCard {
    /// `None` if there is nothing to approve.
    fn change_for(
        &self,
        name: &AgentName,
        agent: &RegisteredAgent,
    ) -> Result<Option<RegistryChange>, ServiceError> {
        let chosen = match &self.digest {
            Some(digest) => card_with_digest(agent, &parse_digest_prefix(digest)?),
            None => self.default_card(agent),
        };
        let chosen = chosen.map_err(|why| {
            ErrorCode::Conflict.because(format!(
                "`{name}`: {why}; `muster agents diff {name}` shows its card as it is now"
            ))
        })?;
        match &*chosen {
            ObservedCard::Unusable { why, .. } => Err(ErrorCode::BadCard.because(format!(
                "the new card of `{name}` cannot be pinned with the agent's present flags: {why}. \
                 `muster agents add {name} URL --replace` takes others"
            ))),
            ObservedCard::Usable(pin) if pin.digest != agent.pin.digest => Ok(Some(
                RegistryChange::pinned(name, pin, &agent.pace, self.keep),
            )),
            ObservedCard::Usable(_) if self.would_end_rollout(agent) => {
                Ok(Some(RegistryChange::RolloutEnded { name: name.clone() }))
            }
            ObservedCard::Usable(_) => Ok(None),
        }
    }

    /// The card that is meant when no digest is given. An error says why that is not clear.
    fn default_card(&self, agent: &RegisteredAgent) -> Result<Arc<ObservedCard>, String> {
        match (&agent.drift, &agent.reviewed) {
            (Some(drift), Some(reviewed)) if reviewed.is_same_card(&drift.seen) => {
                Ok(Arc::clone(reviewed))
            }
            (None, None) => Ok(as_served(&agent.pin)),
            (None, Some(_)) if self.would_end_rollout(agent) => Ok(as_served(&agent.pin)),
            (_, Some(reviewed)) => Err(format!(
                "it no longer serves the card that was reviewed, which only `--digest {:.23}` \
                 approves",
                reviewed.digest()
            )),
            (Some(drift), None)
                if drift.replaces_earlier_card || card_needs_review(agent, &drift.seen) =>
            {
                let why = "its endpoint or authentication has changed, or its card has more than \
                           once, and none has been reviewed";
                Err(why.into())
            }
            (Some(drift), None) => Ok(Arc::clone(&drift.seen)),
        }
    }

    /// Approving the pinned card again, without `keep`, withdraws the approval of the second one.
    fn would_end_rollout(&self, agent: &RegisteredAgent) -> bool {
        agent.also_approved.is_some() && !self.keep
    }
}

/// Searches the cards that the registry has for the agent: reviewed, drifted and approved.
fn card_with_digest(agent: &RegisteredAgent, prefix: &str) -> Result<Arc<ObservedCard>, String> {
    let recorded = [
        agent.reviewed.clone(),
        agent.drift.as_ref().map(|drift| Arc::clone(&drift.seen)),
        agent.also_approved.as_ref().map(as_served),
        Some(as_served(&agent.pin)),
    ];
    let mut cards = recorded.into_iter().flatten();
    cards
        .find(|card| card.digest().starts_with(prefix))
        .ok_or_else(|| "no card with that digest is on record".into())
}

fn as_served(pin: &Arc<Pin>) -> Arc<ObservedCard> {
    Arc::new(ObservedCard::Usable(Arc::clone(pin)))
}

fn card_needs_review(agent: &RegisteredAgent, served: &ObservedCard) -> bool {
    match served {
        ObservedCard::Usable(pin) => diff_pins(&agent.pin, pin).iter().any(needs_review),
        ObservedCard::Unusable { .. } => false,
    }
}

/// Reads the start of a digest as a person types it, with or without `sha256:`. The result always
/// has that prefix.
pub(crate) fn parse_digest_prefix(given: &str) -> Result<String, ServiceError> {
    let digits = given.trim().trim_start_matches("sha256:");
    if digits.len() < MIN_DIGEST_DIGITS {
        return Err(ErrorCode::Invalid.because(format!(
            "give at least the first {MIN_DIGEST_DIGITS} digits of the digest"
        )));
    }
    Ok(format!("sha256:{digits}"))
}
