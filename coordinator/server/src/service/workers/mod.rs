//! The jobs that a server runs in the background.
//!
//! A method here that returns a future starts nothing by itself. The server spawns the future,
//! which borrows nothing, and drops it to stop the job. In a cluster, only the leader checks cards,
//! notifies approvers, starts the tasks of schedules and erases old tasks.

pub(super) mod approval_notifier;
mod card_watch;
mod retention;
mod scheduler;

use super::WorkerOps;
use std::sync::Arc;
use std::time::Duration;

impl WorkerOps<'_> {
    /// Checks each agent's card for drift, usually once in each `interval`.
    pub fn watch_cards(self, interval: Duration) -> impl Future<Output = ()> + use<> {
        card_watch::watch_cards(Arc::clone(self.service), interval)
    }

    /// Erases each settled task once it has gone without an update for `period`.
    pub fn retain_for(self, period: Duration) -> impl Future<Output = ()> + use<> {
        retention::retain_for(Arc::clone(self.service), period)
    }

    /// Starts the tasks of schedules as their ticks come.
    pub fn run_schedules(self) -> impl Future<Output = ()> + use<> {
        scheduler::run_schedules(Arc::clone(self.service))
    }

    /// Deletes the inputs and histories that no schedule uses, if a crash has left any behind.
    pub fn sweep_schedules(self) -> impl Future<Output = ()> + use<> {
        scheduler::sweep_schedules(Arc::clone(self.service))
    }

    /// Drops the signals that no task has waited for in time, and forgets those that ended long ago.
    pub fn sweep_signals(self) -> impl Future<Output = ()> + use<> {
        super::signals::keep_sweeping(Arc::clone(self.service))
    }

    /// Logs what is wrong with the settings of the OpenID issuers, and then ends.
    pub fn check_issuers(self) -> impl Future<Output = ()> + use<> {
        let service = Arc::clone(self.service);
        async move { service.auth().check_issuers().await }
    }

    /// Shrinks SQLite's write-ahead log whenever a long read has made it grow.
    pub fn keep_log_short(self) -> impl Future<Output = ()> + use<> {
        Arc::clone(&self.runtime.ledger).keep_log_short()
    }

    /// Returns the memory that large tasks have freed to the operating system.
    pub fn release_memory(self) -> impl Future<Output = ()> + use<> {
        let runtime = Arc::clone(self.runtime);
        async move { runtime.memory.keep_releasing_freed_memory().await }
    }

    /// From now on, this process resumes the tasks of owners that have died, and wakes parked
    /// tasks. The job starts at once, and ends when the service is drained.
    pub fn adopt_orphans(self) {
        self.runtime.adopt_orphans();
    }
}
