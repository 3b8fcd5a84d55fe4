//! A task's state and events, for code that makes a view of its own, such as the A2A handler.
//!
//! Nothing here checks who is asking. Errors are the runtime's, so that a reader can tell a damaged
//! task or a lack of memory from other failures.

use crate::service::TaskStateOps;
use muster_base::TaskId;
use muster_core::drafts::TranscriptCursor;
use muster_core::machine::State;
use muster_engine::runtime::{DraftFeed, Follower, RuntimeError, WaitUntil};

impl TaskStateOps<'_> {
    /// Waits for `until`, and returns what `view` makes of the task's committed state. At a
    /// shutdown it stops waiting, so `until` may not hold.
    pub(crate) async fn read<T: Send + 'static>(
        self,
        id: TaskId,
        until: WaitUntil,
        view: impl Fn(&State) -> T + Clone + Send + 'static,
    ) -> Result<T, RuntimeError> {
        self.runtime.inspect(id, until, view).await
    }

    /// Keeps a task running until it has settled, or only waits for a person, a signal or the end
    /// of a long sleep.
    pub async fn wait_until_at_rest(self, id: TaskId) -> Result<(), RuntimeError> {
        self.read(id, WaitUntil::AtRest, |_| ()).await
    }

    /// The changes to the task's drafts after `cursor`.
    pub(crate) fn drafts(self, id: TaskId, cursor: TranscriptCursor) -> DraftFeed {
        self.runtime.subscribe_to_drafts(id, cursor)
    }

    /// A follower that has folded the task's first event.
    pub(crate) async fn follow(self, id: TaskId) -> Result<Follower, RuntimeError> {
        let (follower, _first_event) = Follower::open(self.runtime, id).await?;
        Ok(follower)
    }

    /// As [`Self::follow`], for a reader that goes on to fold many events without a pause. Keep the
    /// guard until that is done: it lets only one long task be folded at a time.
    pub(crate) async fn follow_to_fold(
        self,
        id: TaskId,
    ) -> Result<(Follower, impl Send + use<>), RuntimeError> {
        Follower::open_to_fold(self.runtime, id).await
    }

    /// Waits until the task has more than `records` records, and resumes it if its owner has died.
    /// Returns false if this process has stopped running tasks.
    pub(crate) async fn wait_past(self, id: TaskId, records: u32) -> Result<bool, RuntimeError> {
        self.runtime.wait_for_more_records(id, records).await
    }

    /// From now on, `watcher` is called with each large task that settles or is parked in this
    /// process, and with the number of its records.
    pub(crate) fn watch_large_tasks(self, watcher: impl Fn(&State, u32) + Send + 'static) {
        self.runtime.watch_large_tasks(watcher);
    }
}
