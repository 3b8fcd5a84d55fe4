//! What the [relay](super::relay) needs of a task's shared drafts, and what it offers to those who
//! follow a task that runs on another node.

use super::{DraftFeed, DraftsByTask, SharedDrafts};
use crate::runtime::locked;
use muster_base::TaskId;
use muster_core::drafts::{DraftChange, TranscriptCursor};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

/// How long a question is held back for an owner that does not answer.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(1);

/// A subscriber who waits for the mirror to catch up with the owner. Dropping this wakes it.
pub(super) type CatchUpWaiter = oneshot::Sender<()>;

#[derive(Default)]
pub(super) struct MirrorSignals {
    /// The waiters that the relay has not picked up yet. `None` unless it listens to an owner.
    waiters: Mutex<Option<Vec<CatchUpWaiter>>>,
    ended: CancellationToken,
}

impl DraftsByTask {
    pub(super) fn all(&self) -> Vec<Arc<SharedDrafts>> {
        let by_task = locked(&self.0.by_task);
        by_task.values().filter_map(Weak::upgrade).collect()
    }

    pub(super) async fn wait_until_in_use(&self) {
        while locked(&self.0.by_task).is_empty() {
            self.0.added.notified().await;
        }
    }

    /// Returns when the relay learns that the task has ended, which is usually before the poll of
    /// its chain does. It never returns if the relay knew that already, or does not mirror the task.
    pub(crate) async fn wait_for_remote_end(&self, task: TaskId) {
        let drafts = locked(&self.0.by_task).get(&task).and_then(Weak::upgrade);
        // Waiting must not keep the drafts in use.
        match drafts.map(|drafts| drafts.signals.ended.clone()) {
            Some(ended) if !ended.is_cancelled() => ended.cancelled().await,
            _ => std::future::pending().await,
        }
    }
}

impl SharedDrafts {
    pub(super) fn has_subscribers(&self) -> bool {
        self.drafts.receiver_count() > 0
    }

    pub(super) fn has_ended(&self) -> bool {
        self.drafts.borrow().transcript.is_closed()
    }

    /// All the changes that `cursor` lacks at this moment.
    pub(super) fn read_all(&self, cursor: &mut TranscriptCursor) -> Vec<DraftChange> {
        let drafts = self.drafts.borrow();
        std::iter::from_fn(|| cursor.read(&drafts.transcript)).collect()
    }

    pub(super) fn local_edits(&self) -> u64 {
        self.local_edits.load(Relaxed)
    }

    /// Applies the owner's changes in one step. They would not fit if this process has written to
    /// the drafts since it counted `local_edits`. Then it returns false, and changes nothing.
    pub(super) fn mirror(&self, changes: Vec<DraftChange>, local_edits: u64) -> bool {
        self.drafts.send_if_modified(|drafts| {
            if self.local_edits() != local_edits {
                return false;
            }
            for change in changes {
                drafts.transcript.mirror(change);
            }
            true
        })
    }

    /// Drops the text of a task that has ended on another node, and wakes its followers.
    pub(super) fn end_mirror(&self) {
        self.drafts.send_modify(|drafts| drafts.transcript.close());
        self.signals.ended.cancel();
    }

    /// From the first call on, subscribers may wait for the mirror to catch up.
    pub(super) fn take_catch_up_waiters(&self) -> Vec<CatchUpWaiter> {
        let waiters = locked(&self.signals.waiters).replace(Vec::new());
        waiters.unwrap_or_default()
    }

    pub(super) fn refuse_catch_up_waiters(&self) {
        *locked(&self.signals.waiters) = None;
    }

    /// `None` if there is no owner on another node to ask.
    pub(super) fn request_catch_up(&self) -> Option<oneshot::Receiver<()>> {
        let (waiter, woken) = oneshot::channel();
        locked(&self.signals.waiters).as_mut()?.push(waiter);
        Some(woken)
    }
}

impl DraftFeed {
    /// If the task runs on another node, waits briefly for all that has been said there so far.
    /// Drafts and stored events travel apart, so a question could otherwise overtake its lead-in.
    pub async fn catch_up(&self) {
        if let Some(woken) = self.shared.request_catch_up() {
            let _ = tokio::time::timeout(CATCH_UP_TIMEOUT, woken).await;
        }
    }
}
