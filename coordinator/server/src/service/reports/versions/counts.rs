//! Counts the tasks that could still use each version of an agent or a plan.
//!
//! An operator shuts a version down once its count is 0. So a task counts wherever it *could* send:
//! from its first commit until it settles, whether or not it has reached the step, and also while
//! it is parked. On a version that it has left, it counts while a call is open there, or may have
//! to be undone there.
//!
//! The rows that format 1 wrote do not say which versions their tasks are on. The first count to
//! meet one folds its task, and completes the row. Any number of processes may do that at once.

use crate::service::error::is_unreadable_task;
use crate::service::{ReportOps, ServiceError};
use futures::future::try_join_all;
use muster_base::{Digest, PinId};
use muster_core::machine::{State, TaskVersions};
use muster_engine::runtime::{WaitUntil, program_of};
use muster_ledger::ChainPosition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How many rows of format 1 are completed at a time, so that they can share a commit.
const BATCH_SIZE: usize = 100;

/// How many tasks could still use one version.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskCount {
    /// Tasks that have not settled.
    pub open: u64,
    /// Settled tasks with unresolved work, whose resolution could start an undo on this version.
    pub unresolved: u64,
}

/// The tasks that may still send something, at one moment. One of these serves for any number of
/// agents and plans.
pub(in crate::service) struct VersionCounts {
    pub(super) open: Vec<(TaskVersions, u64)>,
    settled: Vec<(TaskVersions, u64)>,
    /// Unsettled tasks of format 1 that are too damaged to say which versions they are on.
    pub unreadable: u64,
}

impl VersionCounts {
    /// The tasks that could still make a call under any of these pins. Each counts once.
    pub(in crate::service) fn on_pins(&self, pins: &[PinId]) -> TaskCount {
        let has_any = |of_task: &[PinId]| of_task.iter().any(|pin| pins.contains(pin));
        TaskCount {
            open: sum(&self.open, |task| {
                has_any(&task.pins) || has_any(&task.busy_pins) || has_any(&task.undo_pins)
            }),
            unresolved: sum(&self.settled, |task| has_any(&task.undo_pins)),
        }
    }

    /// The tasks that have an attempt open under any of these pins. Only those still use a version
    /// that the registry has given up.
    pub(super) fn busy_on_pins(&self, pins: &[PinId]) -> TaskCount {
        TaskCount {
            open: sum(&self.open, |task| {
                task.busy_pins.iter().any(|pin| pins.contains(pin))
            }),
            unresolved: 0,
        }
    }

    /// The tasks that have this plan as their own, or run it as a step.
    pub(in crate::service) fn on_plan(&self, digest: Digest) -> TaskCount {
        TaskCount {
            open: sum(&self.open, |task| task.has_plan(digest)),
            unresolved: sum(&self.settled, |task| {
                task.has_plan(digest) && !task.undo_pins.is_empty()
            }),
        }
    }
}

fn sum(groups: &[(TaskVersions, u64)], is_counted: impl Fn(&TaskVersions) -> bool) -> u64 {
    let counted = groups.iter().filter(|(versions, _)| is_counted(versions));
    counted.map(|(_, tasks)| tasks).sum()
}

impl ReportOps<'_> {
    /// Reads the row of each task that is unsettled or needs a person, and no other.
    pub(in crate::service) async fn version_counts(self) -> Result<VersionCounts, ServiceError> {
        let ledger = &self.runtime.ledger;
        let mut groups = ledger.count_by_versions().await?;
        if groups.iter().any(|group| group.versions.is_none()) {
            for batch in ledger.lacking_versions().await?.chunks(BATCH_SIZE) {
                try_join_all(batch.iter().map(|task| self.complete_old_row(*task))).await?;
            }
            groups = ledger.count_by_versions().await?;
        }

        let mut counts = VersionCounts {
            open: Vec::new(),
            settled: Vec::new(),
            unreadable: 0,
        };
        for group in groups {
            let tasks = u64::from(group.tasks);
            let versions = group.versions.as_deref().map(serde_json::from_str);
            match (versions, group.settled) {
                (Some(Ok(versions)), false) => counts.open.push((versions, tasks)),
                (Some(Ok(versions)), true) => counts.settled.push((versions, tasks)),
                (_, false) => counts.unreadable += tasks,
                // A damaged task cannot be resolved, so it starts no undo.
                (_, true) => {}
            }
        }
        Ok(counts)
    }

    /// If the task has gone on since `position` was read, its own commit has completed the row.
    async fn complete_old_row(self, position: ChainPosition) -> Result<(), ServiceError> {
        let Some(id) = position.chain.task() else {
            return Ok(());
        };
        // Format 1's tasks began before this process did, so its catalogue has their plans.
        let catalogue = self.service.catalogue().current();
        let accounts = move |state: &State| {
            program_of(state, &catalogue).map(|program| state.accounts().for_row(&program))
        };
        let folded = self.runtime.inspect(id, WaitUntil::Now, accounts).await;
        match folded.and_then(|accounts| accounts) {
            Ok(spent) => Ok(self.runtime.ledger.replace_spent(position, spent).await?),
            Err(error) if is_unreadable_task(&error) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}
