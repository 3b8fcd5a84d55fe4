//! What each caller's tasks take of the process, so that no caller can take it all.

use super::memory_pool::LARGE;
use crate::runtime::driver::parking;
use crate::runtime::{Runtime, RuntimeError, locked};
use muster_base::{Caller, counted};
use muster_core::machine::State;
use std::collections::HashMap;
use std::sync::Arc;

/// What a task takes apart from its state: its driver, its mailbox and a connector.
const OVERHEAD: usize = 10 << 10;
/// A caller may have this many times what it leaves free. One that is alone gets four fifths.
const LEAD: usize = 4;

#[derive(Clone, Copy, Default)]
struct Load {
    tasks: usize,
    /// Large states are not counted here, since they can be unloaded.
    bytes: usize,
}

#[derive(Default)]
pub(crate) struct Shares {
    by_caller: HashMap<Caller, Load>,
    bytes: usize,
}

/// One task's part of its caller's share, until it is dropped.
pub(crate) struct Share {
    runtime: Arc<Runtime>,
    caller: Caller,
    bytes: usize,
}

impl Share {
    pub(crate) fn of(runtime: &Arc<Runtime>, state: &State) -> Self {
        let bytes = OVERHEAD + state.footprint().min(LARGE);
        let mut shares = locked(&runtime.shares);
        shares.bytes += bytes;
        let load = shares.by_caller.entry(state.caller.clone()).or_default();
        load.tasks += 1;
        load.bytes += bytes;
        Self {
            runtime: Arc::clone(runtime),
            caller: state.caller.clone(),
            bytes,
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut shares = locked(&self.runtime.shares);
        shares.bytes -= self.bytes;
        let load = shares.by_caller.entry(self.caller.clone()).or_default();
        load.tasks -= 1;
        load.bytes -= self.bytes;
        if load.tasks == 0 {
            shares.by_caller.remove(&self.caller);
        }
    }
}

/// Whether a caller that has `own` may take `more`, of the `free` that is left.
fn is_fair(own: usize, more: usize, free: usize) -> bool {
    own == 0 || own + more <= LEAD * free.saturating_sub(more)
}

impl Runtime {
    /// Refuses a new task if there is no room for it, or if what is left must be kept for other callers.
    pub(crate) fn check_share(&self, caller: &Caller) -> Result<(), RuntimeError> {
        let seated = parking::SEATS - self.seats.available_permits();
        let running = locked(&self.live).len().saturating_sub(seated);
        let (own, all_bytes) = {
            let shares = locked(&self.shares);
            (
                shares.by_caller.get(caller).copied().unwrap_or_default(),
                shares.bytes,
            )
        };
        let free_tasks = self.capacity.tasks.saturating_sub(running);
        let free_bytes = self.memory.for_small_tasks().saturating_sub(all_bytes);
        if free_tasks == 0 {
            return Err(RuntimeError::Busy(format!(
                "it runs {} (`--max-tasks`)",
                counted(self.capacity.tasks, "task")
            )));
        } else if free_bytes == 0 {
            return Err(self.memory.full());
        }
        // Anonymous callers count as one, and have nobody to leave room for. The operator may use all there is.
        let is_one_of_many = matches!(caller, Caller::Key(_) | Caller::Subject(_));
        if is_one_of_many
            && !(is_fair(own.tasks.min(running), 1, free_tasks)
                && is_fair(own.bytes, OVERHEAD, free_bytes))
        {
            return Err(RuntimeError::Busy(format!(
                "`{caller}` runs {}, and the rest of `--max-tasks` and `--max-memory` is kept for other callers",
                counted(own.tasks, "task")
            )));
        }
        Ok(())
    }

    /// Whether the caller has so few of the running tasks that it cannot be the cause of an overload.
    pub(crate) fn has_few_tasks(&self, caller: &Caller) -> bool {
        let own = locked(&self.shares)
            .by_caller
            .get(caller)
            .map_or(0, |load| load.tasks);
        own * (LEAD + 1) < locked(&self.live).len() && own < super::limiter::FEW_TASKS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_greedy_caller_leaves_a_fifth_of_what_it_finds() {
        let mut free = 20_000;
        let taken = [(); 4].map(|()| {
            let own = (0..).find(|own| !is_fair(*own, 1, free - own)).unwrap();
            free -= own;
            own
        });
        assert_eq!(taken, [16_000, 3200, 640, 128]);
    }
}
