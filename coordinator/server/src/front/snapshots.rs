//! A cache of tasks as `ListTasks` shows them.
//!
//! To show a task, its events must be folded, which is slow for a large one. With the cache, a
//! large task is folded at most once for each change, and not for each page that it is on.

use super::task::{self, SnapshotOptions};
use crate::service::{TaskStateOps, TaskSummary};
use a2a_types::Task;
use muster_base::{Cache, Cached, TaskId, new_cache, to_json};
use muster_core::machine::{State, footprint_of_text};
use muster_engine::runtime::{LARGE_BYTES, RuntimeError, WaitUntil};
use std::sync::Arc;

const CACHE_BYTES: u64 = 16 << 20;
/// A snapshot of this size or more would push out too many others.
const MAX_CACHED_BYTES: usize = CACHE_BYTES as usize / 16;
/// What `ListTasks` shows unless it is asked for more.
const DEFAULT_OPTIONS: SnapshotOptions = SnapshotOptions {
    history_length: 0,
    include_artifacts: false,
};

#[derive(Clone)]
pub(super) struct TaskSnapshot {
    pub task: Task,
    /// The memory that `task` takes. It is not measured for a small task, and is then 0.
    pub bytes: usize,
}

impl TaskSnapshot {
    fn new(state: &State, options: SnapshotOptions) -> Self {
        let task = task::snapshot(state, options);
        let bytes = if state.memory().footprint() < LARGE_BYTES {
            0
        } else {
            footprint_of_text(to_json(&task).as_bytes())
        };
        Self { task, bytes }
    }

    /// A small task is cheap to fold again, so it is not cached.
    fn is_worth_caching(&self) -> bool {
        (1..MAX_CACHED_BYTES).contains(&self.bytes)
    }
}

impl Cached for TaskSnapshot {
    fn bytes(&self) -> usize {
        self.bytes
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct SnapshotKey {
    task: TaskId,
    /// How many records the task had. Any change adds one, so no entry needs to be invalidated.
    records: u32,
    options: SnapshotOptions,
}

pub(super) struct SnapshotCache(Arc<Cache<SnapshotKey, TaskSnapshot>>);

impl SnapshotCache {
    /// The cache takes a snapshot of each large task that settles or is parked in this process,
    /// while its state is still in memory. That saves even the first fold.
    pub(super) fn new(states: TaskStateOps<'_>) -> Self {
        let entries = Arc::new(new_cache(CACHE_BYTES));
        let snapshots = Self(Arc::clone(&entries));
        states.watch_large_tasks(move |state, records| {
            let listed = TaskSnapshot::new(state, DEFAULT_OPTIONS);
            if listed.is_worth_caching() {
                let key = SnapshotKey {
                    task: state.id,
                    records,
                    options: DEFAULT_OPTIONS,
                };
                entries.insert(key, Arc::new(listed));
            }
        });
        snapshots
    }

    pub(super) async fn get_or_load(
        &self,
        states: TaskStateOps<'_>,
        summary: &TaskSummary,
        options: SnapshotOptions,
    ) -> Result<TaskSnapshot, RuntimeError> {
        let key = SnapshotKey {
            task: summary.id,
            records: summary.records,
            options,
        };
        // Of the requests that miss at the same time, one gets the vacancy and the others wait.
        let vacancy = match self.0.get_value_or_guard_async(&key).await {
            Ok(cached) => return Ok(TaskSnapshot::clone(&cached)),
            Err(vacancy) => vacancy,
        };
        let view = move |state: &State| TaskSnapshot::new(state, options);
        let listed = states.read(summary.id, WaitUntil::Now, view).await?;
        if listed.is_worth_caching() {
            let _ = vacancy.insert(Arc::new(listed.clone()));
        }
        Ok(listed)
    }
}
