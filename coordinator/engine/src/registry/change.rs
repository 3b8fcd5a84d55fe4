//! The registry's events.

use super::{Key, Pace, Pin, StoredPlan};
use muster_base::{AgentName, Caller, Digest, KeyName, Moment, PinId, PlanName, to_json};
use muster_ledger::{Record, RecordDraft};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The skipped fields are the record's payload.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Change {
    /// With `keep`, the card that was pinned until now stays approved beside this one.
    AgentPinned {
        name: AgentName,
        digest: String,
        pace: Pace,
        keep: bool,
        /// Nobody has reviewed it, whoever asked for the check.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        by_policy: bool,
        #[serde(skip)]
        pin: Option<Arc<Pin>>,
    },
    /// The agent serves a card that is not approved.
    AgentDrifted {
        name: AgentName,
        digest: String,
        #[serde(skip)]
        seen: Option<Arc<Sighting>>,
    },
    /// That card has been shown to someone.
    DriftReviewed {
        name: AgentName,
        digest: String,
    },
    DriftEnded {
        name: AgentName,
    },
    /// The second card is no longer approved.
    RolloutEnded {
        name: AgentName,
    },
    AgentDisabled {
        name: AgentName,
    },
    AgentEnabled {
        name: AgentName,
    },
    AgentPaused {
        name: AgentName,
    },
    AgentResumed {
        name: AgentName,
    },
    AgentRemoved {
        name: AgentName,
    },
    /// The pin's agent has named a task before it had ended, so a search there need not wait for a task's end.
    NamesTasksEarly {
        pin: PinId,
    },
    ContextRefused {
        pin: PinId,
    },
    PlanAdded {
        name: PlanName,
        digest: Digest,
        #[serde(skip)]
        plan: Option<Arc<StoredPlan>>,
    },
    PlanRemoved {
        name: PlanName,
    },
    /// If the name has a key that is not revoked, this takes its place.
    KeyCreated {
        name: KeyName,
        key: Key,
    },
    KeyRevoked {
        name: KeyName,
    },
    /// The ledger is a copy, and its original may have gone further.
    Restored {
        /// It may have revoked any key, so none of them authenticates until it is replaced.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        suspends_keys: bool,
    },
}

/// A card that an agent was seen to serve.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Sighting {
    /// What approving it would pin.
    Usable(Arc<Pin>),
    Unusable {
        card: String,
        digest: String,
        why: String,
    },
}

impl Sighting {
    /// Whether it is the same card, with the same verdict.
    pub fn is_like(&self, other: &Self) -> bool {
        self.digest() == other.digest()
            && matches!(self, Self::Usable(_)) == matches!(other, Self::Usable(_))
    }
    pub fn digest(&self) -> &str {
        match self {
            Self::Usable(pin) => &pin.digest,
            Self::Unusable { digest, .. } => digest,
        }
    }
}

/// A change, and who made it.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub change: Change,
    pub by: Caller,
}

impl Entry {
    pub(super) fn draft(&self, at: Moment) -> RecordDraft {
        let payload = match &self.change {
            Change::AgentPinned { pin, .. } => Some(to_json(pin)),
            Change::AgentDrifted { seen, .. } => Some(to_json(seen)),
            Change::PlanAdded { plan, .. } => Some(to_json(plan)),
            _ => None,
        };
        RecordDraft {
            at,
            body: to_json(self),
            payload,
        }
    }

    pub fn read(record: &Record) -> serde_json::Result<Self> {
        let payload = record
            .payload
            .as_ref()
            .map_or("", |payload| &payload.content);
        let mut entry: Self = serde_json::from_str(&record.body)?;
        match &mut entry.change {
            Change::AgentPinned { pin, .. } => *pin = Some(serde_json::from_str(payload)?),
            Change::AgentDrifted { seen, .. } => *seen = Some(serde_json::from_str(payload)?),
            Change::PlanAdded { plan, digest, .. } => {
                *plan = Some(StoredPlan::read(payload, *digest)?.into())
            }
            _ => {}
        }
        Ok(entry)
    }
}

impl Change {
    pub fn pinned(name: &AgentName, pin: &Arc<Pin>, pace: &Pace, keep: bool) -> Self {
        Self::AgentPinned {
            name: name.clone(),
            digest: pin.digest.clone(),
            pace: pace.clone(),
            keep,
            by_policy: false,
            pin: Some(Arc::clone(pin)),
        }
    }

    pub fn in_words(&self) -> String {
        match self {
            Self::AgentPinned {
                name,
                digest,
                keep,
                by_policy,
                pin,
                ..
            } => {
                let how = if *by_policy {
                    " by its policy, with no review"
                } else {
                    ""
                };
                let facts = pin.as_ref().map(|pin| pin.in_words());
                let kept = if *keep {
                    ", and kept the earlier card approved"
                } else {
                    ""
                };
                let role = pin
                    .as_ref()
                    .and_then(|pin| pin.options.approval_role.as_ref());
                let guard = role
                    .map(|role| format!(", with every call approved by `{role}`"))
                    .unwrap_or_default();
                format!(
                    "pinned `{name}`{how}: {} ({digest:.19}){guard}{kept}",
                    facts.unwrap_or_default()
                )
            }
            Self::AgentDrifted { name, digest, .. } => {
                format!("found that `{name}` has drifted, to {digest:.19}")
            }
            Self::DriftReviewed { name, digest } => {
                format!("was shown how `{name}` differs at {digest:.19}")
            }
            Self::DriftEnded { name } => {
                format!("found that `{name}` serves an approved card again")
            }
            Self::RolloutEnded { name } => format!("withdrew the second approved card of `{name}`"),
            Self::AgentDisabled { name } => format!("disabled `{name}`"),
            Self::AgentEnabled { name } => format!("enabled `{name}`"),
            Self::AgentPaused { name } => format!("paused `{name}`"),
            Self::AgentResumed { name } => format!("resumed `{name}`"),
            Self::NamesTasksEarly { pin } => format!(
                "found that the agent of record {} names its tasks early",
                pin.0
            ),
            Self::AgentRemoved { name } => format!("removed `{name}`"),
            Self::ContextRefused { pin } => format!(
                "found that the agent of record {} takes no `contextId`",
                pin.0
            ),
            Self::PlanAdded { name, digest, .. } => {
                format!("stored plan `{name}` ({:.19})", digest.to_string())
            }
            Self::PlanRemoved { name } => format!("removed plan `{name}`"),
            Self::KeyCreated { name, key } => {
                format!("made the key `{name}`: {}", to_json(&key.grant))
            }
            Self::KeyRevoked { name } => format!("revoked the key `{name}`"),
            Self::Restored {
                suspends_keys: false,
            } => "restored the ledger from a backup".into(),
            Self::Restored { .. } => {
                "restored the ledger from a backup, and suspended its keys".into()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These are the ones that the ledger in `tests/recorded` lacks.
    #[test]
    fn stored_changes_are_read_whole() {
        for body in [
            r#"{"type":"agent_drifted","name":"a","digest":"d","by":"muster"}"#,
            r#"{"type":"drift_reviewed","name":"a","digest":"d","by":"operator"}"#,
            r#"{"type":"drift_ended","name":"a","by":"muster"}"#,
            r#"{"type":"rollout_ended","name":"a","by":"operator"}"#,
            r#"{"type":"agent_enabled","name":"a","by":"ann"}"#,
            r#"{"type":"context_refused","pin":3,"by":"muster"}"#,
            r#"{"type":"restored","by":"operator"}"#,
            r#"{"type":"restored","suspends_keys":true,"by":"operator"}"#,
            r#"{"type":"agent_paused","name":"a","by":"operator"}"#,
            r#"{"type":"agent_resumed","name":"a","by":"operator"}"#,
            r#"{"type":"names_tasks_early","pin":3,"by":"muster"}"#,
        ] {
            assert_eq!(to_json(&serde_json::from_str::<Entry>(body).unwrap()), body);
        }
        let seen = r#"{"unusable":{"card":"{}","digest":"d","why":"it has no name"}}"#;
        assert_eq!(
            to_json(&serde_json::from_str::<Sighting>(seen).unwrap()),
            seen
        );
    }
}
