//! Tasks as `ListTasks` shows them. A large one is folded at most once for each change, and not for each page that it is on.

use super::task;
use super::task::Parts;
use crate::service::{TaskStateOps, TaskSummary};
use a2a_types::Task;
use muster_base::{Cache, Cached, TaskId, new_cache, to_json};
use muster_core::machine::{State, footprint_of_text};
use muster_engine::runtime::{LARGE_BYTES, RuntimeError, WaitUntil};
use std::sync::Arc;

const CACHE_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub(super) struct Snapshot {
    pub task: Task,
    /// That of a small task is not measured, and counts as nothing.
    pub bytes: usize,
}

impl Snapshot {
    fn of(state: &State, parts: Parts) -> Self {
        let task = task::snapshot(state, parts);
        let bytes = if state.memory().footprint() < LARGE_BYTES {
            0
        } else {
            footprint_of_text(to_json(&task).as_bytes())
        };
        Self { task, bytes }
    }

    fn is_worth_keeping(&self) -> bool {
        (1..CACHE_BYTES as usize / 16).contains(&self.bytes)
    }
}

impl Cached for Snapshot {
    fn bytes(&self) -> usize {
        self.bytes
    }
}

/// By the task, how many records it had, and what was asked for.
pub(super) struct Snapshots(Arc<Cache<(TaskId, u32, Parts), Snapshot>>);

impl Snapshots {
    /// It takes the usual snapshot of each large task that comes to rest in this process, which spares even the first fold.
    pub(super) fn new(states: TaskStateOps<'_>) -> Self {
        let (kept, parts) = (
            Arc::new(new_cache(CACHE_BYTES)),
            Parts {
                history: 0,
                artifacts: false,
            },
        );
        let snapshots = Self(Arc::clone(&kept));
        states.watch_large_tasks(move |state, records| {
            if let Some(snapshot) =
                Some(Snapshot::of(state, parts)).filter(Snapshot::is_worth_keeping)
            {
                kept.insert((state.id, records, parts), snapshot.into());
            }
        });
        snapshots
    }

    pub(super) async fn of(
        &self,
        states: TaskStateOps<'_>,
        listed: &TaskSummary,
        parts: Parts,
    ) -> Result<Snapshot, RuntimeError> {
        // Those who miss together wait for the first.
        let vacancy = match self
            .0
            .get_value_or_guard_async(&(listed.id, listed.records, parts))
            .await
        {
            Ok(known) => return Ok(Snapshot::clone(&known)),
            Err(vacancy) => vacancy,
        };
        let snapshot = states
            .read(listed.id, WaitUntil::Now, move |state| {
                Snapshot::of(state, parts)
            })
            .await?;
        if snapshot.is_worth_keeping() {
            let _ = vacancy.insert(snapshot.clone().into());
        }
        Ok(snapshot)
    }
}
