//! Tasks as `ListTasks` shows them. A large one is folded once for each change, and not for each page that it is on.

use super::task::{self, Parts};
use crate::base::{Cache, Cached, TaskId, cache, to_json};
use crate::machine::{State, footprint_of_text};
use crate::runtime::{LARGE, Runtime, RuntimeError, Until};
use crate::service::TaskSummary;
use a2a_types::Task;
use std::sync::Arc;

const CACHE_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub(super) struct Snapshot {
    pub task: Task,
    /// That of a small task is not measured, and counts as nothing.
    pub bytes: usize,
}

impl Cached for Snapshot {
    fn bytes(&self) -> usize {
        self.bytes
    }
}

/// By the task, how many records it had, and what was asked for.
pub(super) struct Snapshots(Cache<(TaskId, u32, Parts), Snapshot>);

impl Default for Snapshots {
    fn default() -> Self {
        Self(cache(CACHE_BYTES))
    }
}

impl Snapshots {
    pub(super) async fn of(
        &self,
        runtime: &Arc<Runtime>,
        listed: &TaskSummary,
        parts: Parts,
    ) -> Result<Snapshot, RuntimeError> {
        // Those who miss together wait for the first.
        let vacancy = match self.0.get_value_or_guard_async(&(listed.id, listed.records, parts)).await {
            Ok(known) => return Ok(Snapshot::clone(&known)),
            Err(vacancy) => vacancy,
        };
        let view = move |state: &State| {
            let task = task::snapshot(state, parts);
            let bytes = if state.footprint() < LARGE { 0 } else { footprint_of_text(to_json(&task).as_bytes()) };
            Snapshot { task, bytes }
        };
        let snapshot = runtime.look(listed.id, Until::Now, view).await?;
        if (1..CACHE_BYTES as usize / 16).contains(&snapshot.bytes) {
            let _ = vacancy.insert(snapshot.clone().into());
        }
        Ok(snapshot)
    }
}
