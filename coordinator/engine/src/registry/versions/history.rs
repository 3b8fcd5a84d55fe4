//! What has happened to each agent's and plan's name, and where a rollback leads from there.
//!
//! A history is folded with the rest of the catalogue, so it covers every stored format, and
//! outlasts the removal of its name. A writer decides on a rollback from the same snapshot that it
//! appends to.

use super::Share;
use crate::registry::{Catalogue, Pace, RegistryChange};
use muster_base::{AgentName, Caller, Digest, Moment, PinId, PlanName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Default)]
pub struct Histories {
    pub agents: BTreeMap<AgentName, History<PinAndPace>>,
    pub plans: BTreeMap<PlanName, History<Digest>>,
}

/// A version of an agent, with the flags that it had at the time.
#[derive(Clone)]
pub struct PinAndPace {
    pub pin_id: PinId,
    pub pace: Pace,
}

/// The changes to one name, oldest first. `V` says which version a change was about.
#[derive(Clone)]
pub struct History<V> {
    entries: Vec<HistoryEntry<V>>,
}

#[derive(Clone)]
pub struct HistoryEntry<V> {
    pub at: Moment,
    pub by: Caller,
    pub action: HistoryAction,
    pub revision: usize,
    pub version: V,
}

/// What was done with a version.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum HistoryAction {
    /// It became the present version.
    Added,
    /// It was present already, and got other flags or comments.
    Updated,
    /// It became a canary, or got another share as one.
    Canary { share: Share },
    /// It was a canary, and became the present version.
    Promoted,
    /// It was a canary, and was ended.
    CanaryRolledBack,
    /// It became the present version again, in place of the revision `from` if there was one.
    RolledBack { from: Option<usize> },
    /// It was the present version when its name was removed.
    Removed,
}

impl HistoryAction {
    fn makes_present(self) -> bool {
        matches!(
            self,
            Self::Added | Self::Updated | Self::Promoted | Self::RolledBack { .. }
        )
    }

    fn is_rollback(self) -> bool {
        matches!(self, Self::CanaryRolledBack | Self::RolledBack { .. })
    }
}

impl<V> Default for History<V> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
        }
    }
}

impl<V: Clone> History<V> {
    pub fn entries(&self) -> &[HistoryEntry<V>] {
        &self.entries
    }

    /// The entries that made a version the present one, newest first.
    pub fn once_present(&self) -> impl Iterator<Item = &HistoryEntry<V>> {
        let entries = self.entries.iter().rev();
        entries.filter(|entry| entry.action.makes_present())
    }

    /// The entry of the present version. `None` if the name has been removed.
    pub fn present(&self) -> Option<&HistoryEntry<V>> {
        let entries = self.entries.iter().rev();
        entries
            .take_while(|entry| entry.action != HistoryAction::Removed)
            .find(|entry| entry.action.makes_present())
    }

    /// The newest entry about a revision.
    pub fn latest_of(&self, revision: usize) -> Option<&HistoryEntry<V>> {
        self.entries
            .iter()
            .rfind(|entry| entry.revision == revision)
    }

    /// The highest revision that there is.
    pub fn revision_count(&self) -> usize {
        let revisions = self.entries.iter().map(|entry| entry.revision);
        revisions.max().unwrap_or(0)
    }

    /// The rollback that was the last change of version, if that was one.
    pub fn last_rollback(&self) -> Option<&HistoryEntry<V>> {
        self.entries
            .iter()
            .rfind(|entry| entry.action != HistoryAction::Updated)
            .filter(|entry| entry.action.is_rollback())
    }

    /// The revision that a rollback leads to by default: the last to be present before this one,
    /// unless that has been rolled back since it was last added.
    pub fn fallback(&self) -> Option<usize> {
        let mut rejected = Vec::from_iter(self.present().map(|entry| entry.revision));
        for entry in self.entries.iter().rev() {
            if entry.action.makes_present() && !rejected.contains(&entry.revision) {
                return Some(entry.revision);
            }
            match entry.action {
                HistoryAction::CanaryRolledBack => rejected.push(entry.revision),
                HistoryAction::RolledBack { from } => rejected.extend(from),
                _ => {}
            }
        }
        None
    }

    fn record(&mut self, change: VersionChange<V>, at: Moment, by: Caller) -> Option<()> {
        let present = self.present().map(|entry| entry.revision);
        let version_of = |entry: &HistoryEntry<V>| (entry.revision, entry.version.clone());
        let is_canary =
            |entry: &&HistoryEntry<V>| matches!(entry.action, HistoryAction::Canary { .. });
        let canary = || self.entries.iter().rfind(is_canary).map(version_of);
        let (action, (revision, version)) = match change {
            VersionChange::Added(new) if present == Some(new.0) => (HistoryAction::Updated, new),
            VersionChange::Added(new) => (HistoryAction::Added, new),
            VersionChange::RolledBack(old) => (HistoryAction::RolledBack { from: present }, old),
            VersionChange::CanaryStarted(new, share) => (HistoryAction::Canary { share }, new),
            VersionChange::Promoted(new) => (HistoryAction::Promoted, new),
            VersionChange::OfCanary(action) => (action, canary()?),
            VersionChange::Removed => (HistoryAction::Removed, version_of(self.present()?)),
        };
        self.entries.push(HistoryEntry {
            at,
            by,
            action,
            revision,
            version,
        });
        Some(())
    }
}

/// A change to the registry, in terms that fit both agents and plans. A version comes with its
/// revision.
enum VersionChange<V> {
    Added((usize, V)),
    RolledBack((usize, V)),
    CanaryStarted((usize, V), Share),
    Promoted((usize, V)),
    OfCanary(HistoryAction),
    Removed,
}

impl Catalogue {
    /// Adds a change that has just been applied to the history of its name, if it is about versions.
    pub(in crate::registry) fn add_to_history(
        &mut self,
        change: &RegistryChange,
        at: Moment,
        by: Caller,
    ) {
        if let Some((name, change)) = self.agent_version_change(change) {
            let history = self.histories.agents.entry(name.clone()).or_default();
            history.record(change, at, by);
        } else if let Some((name, change)) = self.plan_version_change(change) {
            let history = self.histories.plans.entry(name.clone()).or_default();
            history.record(change, at, by);
        }
    }

    fn agent_version_change<'a>(
        &self,
        change: &'a RegistryChange,
    ) -> Option<(&'a AgentName, VersionChange<PinAndPace>)> {
        let version_of = |pin_id: PinId, pace: &Pace| {
            let pace = pace.clone();
            Some((self.agent_revision(pin_id)?, PinAndPace { pin_id, pace }))
        };
        let pinned = |pace: &Pace| version_of(PinId(self.version()), pace);
        Some(match change {
            RegistryChange::AgentPinned { name, pace, .. } => {
                (name, VersionChange::Added(pinned(pace)?))
            }
            RegistryChange::AgentRolledBack { name, pace, .. } => {
                (name, VersionChange::RolledBack(pinned(pace)?))
            }
            RegistryChange::AgentCanaryStarted {
                name, pace, share, ..
            } => (name, VersionChange::CanaryStarted(pinned(pace)?, *share)),
            RegistryChange::AgentCanaryShareSet { name, share } => {
                let action = HistoryAction::Canary { share: *share };
                (name, VersionChange::OfCanary(action))
            }
            RegistryChange::AgentCanaryPromoted { name, .. } => {
                let agent = self.agents.get(name)?;
                let version = version_of(agent.pin_id, &agent.pace)?;
                (name, VersionChange::Promoted(version))
            }
            RegistryChange::AgentCanaryRolledBack { name, .. } => {
                let action = HistoryAction::CanaryRolledBack;
                (name, VersionChange::OfCanary(action))
            }
            RegistryChange::AgentRemoved { name } => (name, VersionChange::Removed),
            _ => return None,
        })
    }

    fn plan_version_change<'a>(
        &self,
        change: &'a RegistryChange,
    ) -> Option<(&'a PlanName, VersionChange<Digest>)> {
        let stored =
            |name: &PlanName, digest: &Digest| Some((self.plan_revision(name, *digest)?, *digest));
        Some(match change {
            RegistryChange::PlanAdded { name, digest, .. } => {
                (name, VersionChange::Added(stored(name, digest)?))
            }
            RegistryChange::PlanRolledBack { name, digest } => {
                (name, VersionChange::RolledBack(stored(name, digest)?))
            }
            RegistryChange::PlanCanaryStarted {
                name,
                digest,
                share,
                ..
            } => {
                let version = stored(name, digest)?;
                (name, VersionChange::CanaryStarted(version, *share))
            }
            RegistryChange::PlanCanaryShareSet { name, share } => {
                let action = HistoryAction::Canary { share: *share };
                (name, VersionChange::OfCanary(action))
            }
            RegistryChange::PlanCanaryPromoted { name } => {
                let version = stored(name, &self.plans.get(name)?.digest)?;
                (name, VersionChange::Promoted(version))
            }
            RegistryChange::PlanCanaryRolledBack { name } => {
                let action = HistoryAction::CanaryRolledBack;
                (name, VersionChange::OfCanary(action))
            }
            RegistryChange::PlanRemoved { name } => (name, VersionChange::Removed),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A number adds that revision, `<N` rolls back to it, `cN` makes it a canary, and `pN`
    /// promotes it. `end` is done to the canary, and `remove` to the name.
    fn history(steps: &str) -> History<()> {
        let mut history = History::default();
        for step in steps.split(' ') {
            let version = || {
                (
                    step.trim_start_matches(['<', 'c', 'p']).parse().unwrap(),
                    (),
                )
            };
            let change = match step {
                "end" => VersionChange::OfCanary(HistoryAction::CanaryRolledBack),
                "remove" => VersionChange::Removed,
                _ if step.starts_with('<') => VersionChange::RolledBack(version()),
                _ if step.starts_with('p') => VersionChange::Promoted(version()),
                _ if step.starts_with('c') => {
                    VersionChange::CanaryStarted(version(), "10%".parse().unwrap())
                }
                _ => VersionChange::Added(version()),
            };
            let recorded = history.record(change, Moment::default(), Caller::Operator);
            recorded.unwrap();
        }
        history
    }

    #[test]
    fn a_rollback_never_leads_by_default_to_a_version_that_was_rolled_back() {
        for (steps, fallback) in [
            ("1", None),
            ("1 1", None),
            ("1 2 2", Some(1)),
            ("1 2 1", Some(2)),
            ("1 2 <1", None),
            ("1 2 3 <2", Some(1)),
            ("1 2 <1 3", Some(1)),
            ("1 2 <1 2 3", Some(2)),
            ("1 2 <1 remove 1", None),
            ("1 c2 p2", Some(1)),
            ("1 c2 end 3", Some(1)),
            ("1 2 c1 end", None),
            ("1 2 remove", Some(2)),
        ] {
            assert_eq!(history(steps).fallback(), fallback, "{steps}");
        }
    }

    #[test]
    fn a_rollback_stays_the_last_change_until_another_version_comes() {
        for (steps, is_last) in [
            ("1 2 <1", true),
            ("1 2 <1 1", true),
            ("1 2 c3 end", true),
            ("1 2 <1 3", false),
            ("1 2 <1 c3", false),
        ] {
            assert_eq!(history(steps).last_rollback().is_some(), is_last, "{steps}");
        }
    }
}
