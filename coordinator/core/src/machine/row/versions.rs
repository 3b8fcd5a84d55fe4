//! The versions of plans and agents that a task is on.

use muster_base::{Digest, PinId};
use serde::{Deserialize, Serialize};

/// The first 64 bits of a plan's digest. They tell a plan's versions apart, and keep a row short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ShortDigest(u64);

impl From<Digest> for ShortDigest {
    fn from(digest: Digest) -> Self {
        let first_bytes = std::array::from_fn(|index| digest.0[index]);
        Self(u64::from_be_bytes(first_bytes))
    }
}

/// The plans and the pins that a task has. Most tasks of one plan have the same, so the ledger can
/// count tasks by this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredVersions", into = "StoredVersions")]
pub struct TaskVersions {
    /// Its own plan, and then the stored plans that it runs.
    pub plans: Vec<ShortDigest>,
    /// Its pin for each agent that it may call, whether or not it has called that yet.
    pub pins: Vec<PinId>,
    /// The pins under which an attempt is open: running, asking or being stopped. The task may have
    /// left such a pin since.
    pub busy_pins: Vec<PinId>,
    /// Once it has settled: the pins under which a resolution of its work could start an undo.
    pub undo_pins: Vec<PinId>,
}

impl TaskVersions {
    /// Reads the `spent` of a listed task. `None` if format 1 wrote the row, which does not say.
    pub fn of_row(spent: Option<&str>) -> Option<Self> {
        #[derive(Deserialize)]
        struct Row {
            #[serde(rename = "@")]
            versions: TaskVersions,
        }
        let row: Row = serde_json::from_str(spent?).ok()?;
        Some(row.versions)
    }

    /// Whether this is the task's own plan, or one that it runs.
    pub fn has_plan(&self, digest: Digest) -> bool {
        self.plans.contains(&digest.into())
    }
}

/// The fields in their stored order, which must not change.
#[derive(Serialize, Deserialize)]
struct StoredVersions(Vec<ShortDigest>, Vec<PinId>, Vec<PinId>, Vec<PinId>);

impl From<StoredVersions> for TaskVersions {
    fn from(StoredVersions(plans, pins, busy_pins, undo_pins): StoredVersions) -> Self {
        Self {
            plans,
            pins,
            busy_pins,
            undo_pins,
        }
    }
}

impl From<TaskVersions> for StoredVersions {
    fn from(task: TaskVersions) -> Self {
        Self(task.plans, task.pins, task.busy_pins, task.undo_pins)
    }
}
