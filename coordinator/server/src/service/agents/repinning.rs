//! An operator's approval of a changed card. It pins one that is on record, and so never one that nobody could have seen.

use super::comparison::is_grave;
use super::drift::Occasion;
use super::find;
use crate::service::plans::new_problems;
use crate::service::{AgentView, Code, Done, DriftOps, Failure, Finding};
use muster_base::{AgentName, Caller};
use muster_engine::registry::{Agent, Catalogue, Change, Sighting, between_pins};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approve {
    /// The default is the card that has drifted.
    pub digest: Option<String>,
    pub keep: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Approved {
    #[serde(flatten)]
    pub agent: AgentView,
    /// What was done, in words.
    pub outcome: String,
}

/// The start of a digest, as a person gives it.
pub(crate) fn digest_start(given: &str) -> Result<String, Failure> {
    let digits =
        Some(given.trim().trim_start_matches("sha256:")).filter(|digits| digits.len() >= 12);
    digits
        .map(|digits| format!("sha256:{digits}"))
        .ok_or_else(|| Code::Invalid.because("give at least the first 12 digits of the digest"))
}

/// The card that is meant where no digest is given, or why that is not clear.
fn meant(agent: &Agent, keep: bool) -> Result<Arc<Sighting>, String> {
    let is_weighty = |seen: &Sighting| matches!(seen, Sighting::Usable(pin) if between_pins(&agent.pin, pin).iter().any(is_grave));
    match (&agent.drift, &agent.reviewed) {
        (Some(drift), Some(shown)) if shown.is_like(&drift.seen) => Ok(Arc::clone(shown)),
        (None, shown) if shown.is_none() || agent.also.is_some() && !keep => {
            Ok(Sighting::Usable(Arc::clone(&agent.pin)).into())
        }
        (_, Some(shown)) => Err(format!(
            "it no longer serves the card that was reviewed, which only `--digest {:.23}` approves",
            shown.digest()
        )),
        (Some(drift), _) if !drift.has_changed && !is_weighty(&drift.seen) => Ok(Arc::clone(&drift.seen)),
        _ => Err(
            "its endpoint or authentication has changed, or its card has more than once, and none has been reviewed"
                .into(),
        ),
    }
}

fn approval(
    name: &AgentName,
    agent: &Agent,
    Approve { digest, keep }: &Approve,
) -> Result<Option<Change>, Failure> {
    let own = agent
        .also
        .iter()
        .chain([&agent.pin])
        .map(|pin| Arc::new(Sighting::Usable(Arc::clone(pin))));
    let mut known = agent
        .reviewed
        .iter()
        .chain(agent.drift.iter().map(|drift| &drift.seen))
        .cloned()
        .chain(own);
    let chosen = match digest.as_deref().map(digest_start).transpose()? {
        Some(start) => known
            .find(|seen| seen.digest().starts_with(&start))
            .ok_or("no card with that digest is on record".into()),
        None => meant(agent, *keep),
    };
    let unclear = |why| {
        Code::Conflict.because(format!(
            "`{name}`: {why}; `muster agents diff {name}` shows its card as it is now"
        ))
    };
    match &*chosen.map_err(unclear)? {
        Sighting::Unusable { why, .. } => Err(Code::BadCard.because(format!(
            "the new card of `{name}` cannot be pinned with the agent's present flags: {why}. \
             `muster agents add {name} URL --replace` takes others"
        ))),
        Sighting::Usable(pin) if pin.digest != agent.pin.digest => {
            Ok(Some(Change::pinned(name, pin, &agent.pace, *keep)))
        }
        Sighting::Usable(_) => Ok(
            (agent.also.is_some() && !keep).then(|| Change::RolloutEnded { name: name.clone() })
        ),
    }
}

impl DriftOps<'_> {
    pub(crate) async fn approve(
        self,
        by: &Caller,
        name: &AgentName,
        request: Approve,
    ) -> Result<Done<Approved>, Failure> {
        let mut outcome = None;
        let propose = |catalogue: &Catalogue| {
            approval(name, find(catalogue, name)?, &request)
                .inspect(|change| outcome = change.as_ref().map(Change::in_words))
        };
        let (before, after) = self.runtime.registry.change(by, propose).await?;
        let mut warnings = new_problems(&before, &after);
        // It may have changed again since it was shown.
        if self
            .check_one(by, name, Occasion::Check, &mut None)
            .await
            .is_ok_and(|now| now.state == Finding::Drifted)
        {
            warnings.push(format!(
                "the card that `{name}` serves now is not approved, so it gets no work; see `muster agents diff {name}`"
            ));
        }
        let outcome = outcome.unwrap_or_else(|| format!("`{name}` had nothing to approve"));
        Ok(Done {
            what: Approved {
                agent: AgentView::of(name, find(&self.runtime.registry.catalogue(), name)?),
                outcome,
            },
            warnings,
        })
    }
}
