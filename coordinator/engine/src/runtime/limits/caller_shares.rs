//! Counts what each caller's tasks take of the process, so that no caller can take it all.
//!
//! There are no fixed shares. A caller may take up to four times what it leaves free, of both
//! `--max-tasks` and the memory for small tasks. So the first greedy caller gets four fifths, the
//! next gets four fifths of the rest, and a newcomer still finds room.

use super::limiter::FEW_TASKS;
use super::memory_pool::LARGE_BYTES;
use crate::runtime::{Runtime, RuntimeError, locked};
use muster_base::{Caller, counted};
use muster_core::machine::State;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

/// What a task takes apart from its state: its driver, its mailbox and a connector.
const TASK_OVERHEAD_BYTES: usize = 32 << 10;
/// A caller may have this many times what it leaves free.
const MAX_USED_TO_FREE_RATIO: usize = 4;

#[derive(Default)]
pub(crate) struct CallerShares(Mutex<UsageTable>);

#[derive(Default)]
struct UsageTable {
    /// Only callers that have a task in memory.
    by_caller: HashMap<Caller, CallerUsage>,
    total_bytes: usize,
}

impl UsageTable {
    fn usage_of(&self, caller: &Caller) -> CallerUsage {
        self.by_caller.get(caller).copied().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Default)]
struct CallerUsage {
    tasks: usize,
    /// A large state counts only as `LARGE_BYTES` here, since it can be unloaded.
    bytes: usize,
}

/// Counts one task against its caller's share, until it is dropped.
pub(crate) struct CallerCharge {
    runtime: Arc<Runtime>,
    caller: Caller,
    bytes: usize,
}

impl CallerCharge {
    pub(crate) fn new(runtime: &Arc<Runtime>, state: &State) -> Self {
        let bytes = TASK_OVERHEAD_BYTES + state.memory().footprint().min(LARGE_BYTES);
        let mut table = locked(&runtime.caller_shares.0);
        table.total_bytes += bytes;
        let usage = table.by_caller.entry(state.caller.clone()).or_default();
        usage.tasks += 1;
        usage.bytes += bytes;
        Self {
            runtime: Arc::clone(runtime),
            caller: state.caller.clone(),
            bytes,
        }
    }
}

impl Drop for CallerCharge {
    fn drop(&mut self) {
        let mut table = locked(&self.runtime.caller_shares.0);
        table.total_bytes -= self.bytes;
        let usage = table.by_caller.entry(self.caller.clone()).or_default();
        usage.tasks -= 1;
        usage.bytes -= self.bytes;
        if usage.tasks == 0 {
            table.by_caller.remove(&self.caller);
        }
    }
}

/// Whether a caller that has `used` may take `wanted` more, out of the `free` that is left. A
/// caller that has nothing always may.
fn is_fair(used: usize, wanted: usize, free: usize) -> bool {
    used == 0 || used + wanted <= MAX_USED_TO_FREE_RATIO * free.saturating_sub(wanted)
}

impl Runtime {
    /// Refuses a new task if the process is full, or if what is left must be kept for other
    /// callers.
    pub(crate) fn check_caller_share(&self, caller: &Caller) -> Result<(), RuntimeError> {
        // Resident tasks only wait for a person, so they do not count against `--max-tasks`.
        let resident_tasks = self.resident_task_count();
        let running_tasks = self.tasks.driver_count().saturating_sub(resident_tasks);
        let table = locked(&self.caller_shares.0);
        let usage = table.usage_of(caller);
        let total_bytes = table.total_bytes;
        drop(table);

        let free_tasks = self.capacity.tasks.saturating_sub(running_tasks);
        if free_tasks == 0 {
            let tasks = counted(self.capacity.tasks, "task");
            let why = format!("it runs {tasks} (`--max-tasks`)");
            return Err(RuntimeError::Busy(why));
        }
        let max_bytes = self.memory.max_small_task_bytes();
        let free_bytes = max_bytes.saturating_sub(total_bytes);
        if free_bytes == 0 {
            return Err(self.memory.out_of_memory());
        }

        // Anonymous callers count as one, and have nobody to leave room for. The operator may use
        // all there is.
        let must_share = matches!(caller, Caller::Key(_) | Caller::Subject(_));
        let is_within_share = is_fair(usage.tasks.min(running_tasks), 1, free_tasks)
            && is_fair(usage.bytes, TASK_OVERHEAD_BYTES, free_bytes);
        if must_share && !is_within_share {
            let tasks = counted(usage.tasks, "task");
            return Err(RuntimeError::Busy(format!(
                "`{caller}` runs {tasks}, and the rest of `--max-tasks` and `--max-memory` \
                 is kept for other callers"
            )));
        }
        Ok(())
    }

    /// Whether the caller has too few tasks to be the cause of an agent's overload: less than a
    /// fifth of those in memory, and fewer than [`FEW_TASKS`].
    pub(crate) fn has_few_tasks(&self, caller: &Caller) -> bool {
        let own_tasks = locked(&self.caller_shares.0).usage_of(caller).tasks;
        let is_small_part = own_tasks * (MAX_USED_TO_FREE_RATIO + 1) < self.tasks.driver_count();
        is_small_part && own_tasks < FEW_TASKS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_greedy_caller_leaves_a_fifth_of_what_it_finds() {
        let mut free = 20_000;
        let mut taken_by_caller = [0; 4];
        for taken in &mut taken_by_caller {
            while is_fair(*taken, 1, free) {
                *taken += 1;
                free -= 1;
            }
        }
        assert_eq!(taken_by_caller, [16_000, 3200, 640, 128]);
    }
}
