//! The registry's events, as they are stored and as they are described to people.
//!
//! A record's body is a [`RegistryEntry`] in JSON. A change's bulky part, such as a pin or a plan,
//! is skipped there and stored as the record's payload.

use super::{CallerKey, ObservedCard, Pace, Pin, Share, StoredPlan};
use muster_base::{
    AgentName, Caller, Digest, KeyName, Moment, PinId, PlanName, ScheduleName, to_json,
};
use muster_core::schedule::ScheduleDefinition;
use muster_ledger::{NewRecord, Record};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// One change to the registry. A pin, a card or a plan is stored apart, as the record's payload.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schemars(rename = "Change")]
pub enum RegistryChange {
    /// With `keep`, the card that was pinned until now stays approved beside this one.
    AgentPinned {
        name: AgentName,
        digest: String,
        pace: Pace,
        keep: bool,
        /// The agent's policy approved the card. Nobody reviewed it, whoever asked for the check.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        by_policy: bool,
        /// Running tasks stay on their versions. Otherwise they move to this pin, as in format 1.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        leaves_running: bool,
        #[serde(skip)]
        pin: Option<Arc<Pin>>,
    },
    /// A new version gets this share of new tasks, beside the present one.
    AgentCanaryStarted {
        name: AgentName,
        digest: String,
        pace: Pace,
        share: Share,
        #[serde(skip)]
        pin: Option<Arc<Pin>>,
    },
    AgentCanaryShareSet {
        name: AgentName,
        share: Share,
    },
    /// Without `leaves_running`, the tasks on earlier versions move to the promoted one.
    AgentCanaryPromoted {
        name: AgentName,
        leaves_running: bool,
    },
    /// Without `leaves_running`, the canary's tasks move to the present version.
    AgentCanaryRolledBack {
        name: AgentName,
        leaves_running: bool,
    },
    /// The agent serves a card that is not approved.
    AgentDrifted {
        name: AgentName,
        digest: String,
        #[serde(skip)]
        seen: Option<Arc<ObservedCard>>,
    },
    /// The card that is not approved has been shown to someone.
    DriftReviewed {
        name: AgentName,
        digest: String,
    },
    DriftEnded {
        name: AgentName,
    },
    /// An earlier version or a canary, which has this pin, serves another card than the pinned one.
    VersionDrifted {
        name: AgentName,
        pin: PinId,
        digest: String,
        #[serde(skip)]
        seen: Option<Arc<ObservedCard>>,
    },
    VersionDriftEnded {
        name: AgentName,
        pin: PinId,
    },
    /// The tasks on the agent's earlier versions move to the present one.
    RunningTasksMoved {
        name: AgentName,
    },
    /// The earlier card, which `keep` had left approved, no longer is.
    RolloutEnded {
        name: AgentName,
    },
    /// An earlier version is pinned again. Without `leaves_running`, running tasks move to it.
    AgentRolledBack {
        name: AgentName,
        digest: String,
        pace: Pace,
        leaves_running: bool,
        #[serde(skip)]
        pin: Option<Arc<Pin>>,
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
    /// The pin's agent has given a task's id before that task had ended, so a search there need not
    /// wait for a task's end.
    NamesTasksEarly {
        pin: PinId,
    },
    /// The pin's agent accepts no `contextId` from a client.
    ContextRefused {
        pin: PinId,
    },
    PlanAdded {
        name: PlanName,
        digest: Digest,
        #[serde(skip)]
        plan: Option<Arc<StoredPlan>>,
    },
    /// A new version gets this share of new tasks, beside the present one.
    PlanCanaryStarted {
        name: PlanName,
        digest: Digest,
        share: Share,
        #[serde(skip)]
        plan: Option<Arc<StoredPlan>>,
    },
    PlanCanaryShareSet {
        name: PlanName,
        share: Share,
    },
    PlanCanaryPromoted {
        name: PlanName,
    },
    PlanCanaryRolledBack {
        name: PlanName,
    },
    /// A version that was stored earlier is the present one again.
    PlanRolledBack {
        name: PlanName,
        digest: Digest,
    },
    PlanRemoved {
        name: PlanName,
    },
    /// If the name has a schedule, this replaces its definition.
    ScheduleSet {
        name: ScheduleName,
        schedule: ScheduleDefinition,
    },
    SchedulePaused {
        name: ScheduleName,
    },
    ScheduleResumed {
        name: ScheduleName,
    },
    ScheduleRemoved {
        name: ScheduleName,
    },
    /// If the name has a key that is not revoked, this replaces it.
    KeyCreated {
        name: KeyName,
        key: CallerKey,
    },
    KeyRevoked {
        name: KeyName,
    },
    /// The ledger is a copy, and its original may have gone further.
    Restored {
        /// The original may have revoked any key, so no key authenticates until it is replaced.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        suspends_keys: bool,
    },
}

/// A change, and who made it.
#[derive(Serialize, Deserialize)]
pub struct RegistryEntry {
    #[serde(flatten)]
    pub change: RegistryChange,
    pub by: Caller,
}

impl RegistryEntry {
    pub(super) fn to_record(&self, at: Moment) -> NewRecord {
        let payload = match &self.change {
            RegistryChange::AgentPinned { pin, .. }
            | RegistryChange::AgentRolledBack { pin, .. }
            | RegistryChange::AgentCanaryStarted { pin, .. } => Some(to_json(pin)),
            RegistryChange::AgentDrifted { seen, .. }
            | RegistryChange::VersionDrifted { seen, .. } => Some(to_json(seen)),
            RegistryChange::PlanAdded { plan, .. }
            | RegistryChange::PlanCanaryStarted { plan, .. } => Some(to_json(plan)),
            _ => None,
        };
        NewRecord {
            at,
            body: to_json(self),
            payload,
        }
    }

    /// Reads a record of the registry's chain, with its payload.
    pub fn read(record: &Record) -> serde_json::Result<Self> {
        let payload = record
            .payload
            .as_ref()
            .map_or("", |payload| &payload.content);
        let mut entry: Self = serde_json::from_str(&record.body)?;
        match &mut entry.change {
            RegistryChange::AgentPinned { pin, .. }
            | RegistryChange::AgentRolledBack { pin, .. }
            | RegistryChange::AgentCanaryStarted { pin, .. } => {
                *pin = Some(serde_json::from_str(payload)?)
            }
            RegistryChange::AgentDrifted { seen, .. }
            | RegistryChange::VersionDrifted { seen, .. } => {
                *seen = Some(serde_json::from_str(payload)?)
            }
            RegistryChange::PlanAdded { plan, digest, .. }
            | RegistryChange::PlanCanaryStarted { plan, digest, .. } => {
                *plan = Some(StoredPlan::from_payload(payload, *digest)?.into());
            }
            _ => {}
        }
        Ok(entry)
    }
}

impl RegistryChange {
    /// A pin that a person asked for. With `keep`, the card that was pinned until now stays
    /// approved.
    pub fn pinned(name: &AgentName, pin: &Arc<Pin>, pace: &Pace, keep: bool) -> Self {
        Self::AgentPinned {
            name: name.clone(),
            digest: pin.digest.clone(),
            pace: pace.clone(),
            keep,
            by_policy: false,
            leaves_running: true,
            pin: Some(Arc::clone(pin)),
        }
    }

    /// What was done, as a sentence without its subject, such as "disabled `writer`". A digest is
    /// cut to `sha256:` and twelve digits.
    pub fn describe(&self) -> String {
        match self {
            Self::AgentPinned {
                name,
                digest,
                keep,
                by_policy,
                pin,
                ..
            } => {
                let mut text = format!("pinned `{name}`");
                if *by_policy {
                    text += " by its policy, with no review";
                }
                let summary = pin.as_ref().map(|pin| pin.describe()).unwrap_or_default();
                text += &format!(": {summary} ({digest:.19})");
                if let Some(pin) = pin
                    && let Some(role) = &pin.options.approval_role
                {
                    text += &format!(", with every call approved by `{role}`");
                }
                if *keep {
                    text += ", and kept the earlier card approved";
                }
                text
            }
            Self::AgentCanaryStarted {
                name,
                digest,
                share,
                pin,
                ..
            } => {
                let summary = pin.as_ref().map(|pin| pin.describe()).unwrap_or_default();
                format!("started a canary of `{name}` at {share}: {summary} ({digest:.19})")
            }
            Self::AgentCanaryShareSet { name, share } => {
                format!("set the canary of `{name}` to {share}")
            }
            Self::AgentCanaryPromoted { name, .. } => format!("promoted the canary of `{name}`"),
            Self::AgentCanaryRolledBack { name, .. } => {
                format!("rolled back the canary of `{name}`")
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
            Self::VersionDrifted {
                name, pin, digest, ..
            } => format!(
                "found that the version of `{name}` from record {} has drifted, to {digest:.19}",
                pin.0
            ),
            Self::VersionDriftEnded { name, pin } => format!(
                "found that the version of `{name}` from record {} serves its card again",
                pin.0
            ),
            Self::RunningTasksMoved { name } => {
                format!("moved the running tasks of `{name}` off its earlier versions")
            }
            Self::RolloutEnded { name } => format!("withdrew the second approved card of `{name}`"),
            Self::AgentRolledBack {
                name, digest, pin, ..
            } => {
                let summary = pin.as_ref().map(|pin| pin.describe()).unwrap_or_default();
                format!("rolled `{name}` back to {summary} ({digest:.19})")
            }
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
            Self::PlanCanaryStarted {
                name,
                digest,
                share,
                ..
            } => {
                let digest = digest.to_string();
                format!("started a canary of plan `{name}` at {share} ({digest:.19})")
            }
            Self::PlanCanaryShareSet { name, share } => {
                format!("set the canary of plan `{name}` to {share}")
            }
            Self::PlanCanaryPromoted { name } => format!("promoted the canary of plan `{name}`"),
            Self::PlanCanaryRolledBack { name } => {
                format!("rolled back the canary of plan `{name}`")
            }
            Self::PlanRolledBack { name, digest } => {
                format!("rolled plan `{name}` back to {:.19}", digest.to_string())
            }
            Self::PlanRemoved { name } => format!("removed plan `{name}`"),
            Self::ScheduleSet { name, schedule } => format!(
                "set schedule `{name}`: plan `{}`, {}, overlap {}, missed {}",
                schedule.plan, schedule.timing, schedule.overlap, schedule.missed
            ),
            Self::SchedulePaused { name } => format!("paused schedule `{name}`"),
            Self::ScheduleResumed { name } => format!("resumed schedule `{name}`"),
            Self::ScheduleRemoved { name } => format!("removed schedule `{name}`"),
            Self::KeyCreated { name, key } => {
                format!("made the key `{name}`: {}", to_json(&key.grant))
            }
            Self::KeyRevoked { name } => format!("revoked the key `{name}`"),
            Self::Restored {
                suspends_keys: false,
            } => "restored the ledger from a backup".into(),
            Self::Restored {
                suspends_keys: true,
            } => "restored the ledger from a backup, and suspended its keys".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These are the changes that the ledger in `tests/recorded` lacks.
    #[test]
    fn stored_changes_are_read_whole() {
        for body in [
            r#"{"type":"agent_drifted","name":"a","digest":"d","by":"muster"}"#,
            r#"{"type":"drift_reviewed","name":"a","digest":"d","by":"operator"}"#,
            r#"{"type":"drift_ended","name":"a","by":"muster"}"#,
            r#"{"type":"version_drifted","name":"a","pin":3,"digest":"d","by":"muster"}"#,
            r#"{"type":"version_drift_ended","name":"a","pin":3,"by":"muster"}"#,
            r#"{"type":"running_tasks_moved","name":"a","by":"operator"}"#,
            r#"{"type":"rollout_ended","name":"a","by":"operator"}"#,
            r#"{"type":"agent_enabled","name":"a","by":"ann"}"#,
            r#"{"type":"context_refused","pin":3,"by":"muster"}"#,
            r#"{"type":"restored","by":"operator"}"#,
            r#"{"type":"schedule_set","name":"s","schedule":{"plan":"p","timing":{"every":{"seconds":5}},"overlap":"skip","missed":"latest"},"by":"ann"}"#,
            r#"{"type":"schedule_set","name":"s","schedule":{"plan":"p","timing":{"cron":{"line":"@daily","zone":"UTC"}},"overlap":"allow","missed":"none"},"by":"ann"}"#,
            r#"{"type":"schedule_paused","name":"s","by":"ann"}"#,
            r#"{"type":"schedule_resumed","name":"s","by":"ann"}"#,
            r#"{"type":"schedule_removed","name":"s","by":"ann"}"#,
            r#"{"type":"restored","suspends_keys":true,"by":"operator"}"#,
            r#"{"type":"agent_paused","name":"a","by":"operator"}"#,
            r#"{"type":"agent_resumed","name":"a","by":"operator"}"#,
            r#"{"type":"names_tasks_early","pin":3,"by":"muster"}"#,
        ] {
            assert_eq!(
                to_json(&serde_json::from_str::<RegistryEntry>(body).unwrap()),
                body
            );
        }
        let seen = r#"{"unusable":{"card":"{}","digest":"d","why":"it has no name"}}"#;
        assert_eq!(
            to_json(&serde_json::from_str::<ObservedCard>(seen).unwrap()),
            seen
        );
    }
}
