//! The process's [limiters](super::limiter), one for each destination of each agent, behind one lock.
//!
//! A limiter does nothing by itself. [`Runtime::with_limiter`] makes it live: after each change it
//! serves the wait queue, and sets a timer if the next task only has to wait for a time. So any
//! change that may free a permit must go through it, or tasks may wait for ever.

use super::limiter::AgentLimiter;
use crate::registry::Destination;
use crate::runtime::{Runtime, locked};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;
use tokio::sync::{Notify, watch};

#[derive(Default)]
pub(crate) struct AgentLimiters {
    /// A limiter is made when it is first needed, and is never removed.
    by_destination: Mutex<HashMap<Destination, AgentLimiter>>,
    /// Goes up by one whenever any destination goes down, comes back, or can be left for another.
    outage_version: watch::Sender<u64>,
    /// How many [`UncountedWork`] guards there are.
    uncounted_work: watch::Sender<usize>,
    /// Wakes the quota sync before its usual time.
    pub quota_sync_wanted: Notify,
}

impl AgentLimiters {
    /// To change a limiter, use [`Runtime::with_limiter`] instead.
    ///
    /// The one exception is `begin_quota_syncs` in `cluster/quota_sync.rs`, which sets every
    /// limiter's pace and begins its sync under this lock. A limiter that makes a request has its
    /// queue served when the result comes back, through `with_limiter`. If it makes none, a new
    /// pace is still acted on, because a change to the registry has the waiting tasks ask again.
    pub(crate) fn lock(&self) -> MutexGuard<'_, HashMap<Destination, AgentLimiter>> {
        locked(&self.by_destination)
    }

    /// The first of `destinations` that is [overloaded](AgentLimiter::is_overloaded).
    pub(crate) fn first_overloaded(
        &self,
        mut destinations: impl Iterator<Item = Destination>,
    ) -> Option<Destination> {
        let limiters = self.lock();
        destinations.find(|one| limiters.get(one).is_some_and(AgentLimiter::is_overloaded))
    }

    /// Whether the destination has accepted a send since this process began.
    pub(crate) fn has_accepted_work(&self, destination: &Destination) -> bool {
        self.lock()
            .get(destination)
            .is_some_and(|limiter| limiter.breaker().has_accepted_work())
    }

    /// Whether a probe has yet to show if the destination is down.
    pub(super) fn is_checking(&self, destination: &Destination) -> bool {
        self.lock()
            .get(destination)
            .is_some_and(|limiter| limiter.breaker().is_checking())
    }

    /// Why the destination is down, if it is.
    pub(super) fn outage_cause(&self, destination: &Destination) -> Option<String> {
        let limiters = self.lock();
        let outage = limiters.get(destination)?.breaker().outage()?;
        Some(outage.cause.clone())
    }

    pub(super) fn outage_version(&self) -> u64 {
        *self.outage_version.borrow()
    }

    /// Tells the waiting tasks that some agent has gone down or come back.
    pub(super) fn bump_outage_version(&self) {
        self.outage_version.send_modify(|version| *version += 1);
    }

    pub(super) async fn wait_for_outage_version_after(&self, seen: u64) {
        let mut versions = self.outage_version.subscribe();
        let _ = versions.wait_for(|version| *version > seen).await;
    }

    pub(super) fn has_uncounted_work(&self) -> bool {
        *self.uncounted_work.borrow() > 0
    }

    pub(super) async fn wait_until_all_work_is_counted(&self) {
        let mut counts = self.uncounted_work.subscribe();
        let _ = counts.wait_for(|count| *count == 0).await;
    }
}

/// A guard that stands for work which may be running at agents, but which no limiter has counted
/// yet. Just after a restart, for example, the limiters are empty until the old tasks are folded.
///
/// While any such guard exists, nothing is sent to an agent that has a `max_concurrent`.
pub(crate) struct UncountedWork {
    guard_count: watch::Sender<usize>,
}

impl UncountedWork {
    pub(crate) fn new(limiters: &AgentLimiters) -> Self {
        limiters.uncounted_work.send_modify(|count| *count += 1);
        Self {
            guard_count: limiters.uncounted_work.clone(),
        }
    }
}

impl Drop for UncountedWork {
    fn drop(&mut self) {
        // Only the last guard to go wakes the waiting tasks.
        self.guard_count.send_if_modified(|count| {
            *count -= 1;
            *count == 0
        });
    }
}

impl Runtime {
    /// Changes a destination's limiter, and then wakes the tasks that this has freed a permit for.
    ///
    /// `change` is given the present time. It runs under the lock of all limiters, so it must not
    /// reach for a limiter itself.
    pub(crate) fn with_limiter<T>(
        self: &Arc<Self>,
        destination: &Destination,
        change: impl FnOnce(&mut AgentLimiter, Instant) -> T,
    ) -> T {
        let mut limiters = self.limiters.lock();
        let now = Instant::now();
        let limiter = limiters
            .entry(destination.clone())
            .or_insert_with(|| self.new_limiter(destination));
        let result = change(limiter, now);

        if let Some(retry_at) = limiter.serve_queue(now)
            && limiter.timer_at.is_none_or(|timer_at| retry_at < timer_at)
        {
            limiter.timer_at = Some(retry_at);
            self.serve_queue_at(destination.clone(), retry_at);
        }
        limiter.record_demand(now);
        if limiter.needs_early_quota_sync(now) {
            self.limiters.quota_sync_wanted.notify_one();
        }
        result
    }

    fn new_limiter(&self, destination: &Destination) -> AgentLimiter {
        // Each request for a permit sets the pace, but work that is taken over from another owner
        // must count against it before any such request.
        let pace = self.registry.catalogue().pace_at(destination);
        match self.ledger.cluster() {
            Some(_) => AgentLimiter::in_cluster(pace),
            None => AgentLimiter::standalone(pace),
        }
    }

    /// Sets a timer. It is never cancelled, since serving the queue once too often does no harm.
    fn serve_queue_at(self: &Arc<Self>, destination: Destination, time: Instant) {
        let runtime = Arc::downgrade(self);
        tokio::spawn(async move {
            tokio::time::sleep_until(time.into()).await;
            let Some(runtime) = runtime.upgrade() else {
                return;
            };
            // `with_limiter` does the serving, and sets the next timer.
            runtime.with_limiter(&destination, |limiter, _| {
                if limiter.timer_at == Some(time) {
                    limiter.timer_at = None;
                }
            });
        });
    }
}
