//! Shares each task's [drafts](muster_core::drafts) among the parts of this process that write and
//! read them.
//!
//! A task's driver, its connectors and its subscribers each hold the task's [`SharedDrafts`], and
//! the last to let go frees the text. Any of them may come first. For example, a subscriber may
//! wait for a task that is yet to be resumed.
//!
//! A writer changes the drafts and wakes the subscribers. It never waits for them, and keeps
//! nothing for them: each reads what it lacks through its own [`DraftFeed`].
//!
//! In a cluster, the [`relay`] is the writer for a task that runs on another node.

mod mirror;
mod relay;

use super::{Runtime, locked};
use mirror::{CatchUpWaiter, MirrorSignals};
use muster_base::TaskId;
use muster_core::drafts::{DraftChange, Drafts, TranscriptCursor};
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use tokio::sync::{Notify, watch};

/// The drafts that anyone in this process holds.
#[derive(Clone, Default)]
pub(super) struct DraftsByTask(Arc<DraftsInUse>);

#[derive(Default)]
struct DraftsInUse {
    by_task: Mutex<HashMap<TaskId, Weak<SharedDrafts>>>,
    /// Wakes the relay.
    added: Notify,
}

impl DraftsByTask {
    pub(super) fn get_or_create(&self, task: TaskId) -> Arc<SharedDrafts> {
        let mut by_task = locked(&self.0.by_task);
        if let Some(shared) = by_task.get(&task).and_then(Weak::upgrade) {
            return shared;
        }
        let shared = Arc::new(SharedDrafts {
            task,
            drafts: watch::Sender::default(),
            local_edits: AtomicU64::new(0),
            signals: MirrorSignals::default(),
            listed_in: self.clone(),
        });
        by_task.insert(task, Arc::downgrade(&shared));
        self.0.added.notify_one();
        shared
    }

    fn subscribe(&self, task: TaskId, cursor: TranscriptCursor) -> DraftFeed {
        let shared = self.get_or_create(task);
        DraftFeed {
            cursor,
            drafts: shared.drafts.subscribe(),
            shared,
        }
    }
}

pub(crate) struct SharedDrafts {
    task: TaskId,
    drafts: watch::Sender<Drafts>,
    /// How often a driver or a connector has written. It rises only while `drafts` is locked.
    local_edits: AtomicU64,
    signals: MirrorSignals,
    listed_in: DraftsByTask,
}

impl SharedDrafts {
    pub(crate) fn update(&self, change: impl FnOnce(&mut Drafts)) {
        self.drafts.send_modify(|drafts| {
            self.local_edits.fetch_add(1, Relaxed);
            change(drafts);
        });
    }
}

impl Drop for SharedDrafts {
    fn drop(&mut self) {
        let mut by_task = locked(&self.listed_in.0.by_task);
        // Someone may have made a new entry since the last holder let go of this one.
        let is_unused = |entry: &Weak<Self>| entry.strong_count() == 0;
        if by_task.get(&self.task).is_some_and(is_unused) {
            by_task.remove(&self.task);
        }
    }
}

/// One subscriber's changes to a task's drafts.
pub struct DraftFeed {
    pub cursor: TranscriptCursor,
    drafts: watch::Receiver<Drafts>,
    shared: Arc<SharedDrafts>,
}

impl DraftFeed {
    /// The next change, if there is one now.
    pub fn try_next(&mut self) -> Option<DraftChange> {
        let drafts = self.drafts.borrow_and_update();
        self.cursor.read(&drafts.transcript)
    }

    /// Waits for the next change, which never comes once the task has ended. Nothing is lost if
    /// the wait is dropped.
    pub async fn next(&mut self) -> DraftChange {
        loop {
            if let Some(change) = self.try_next() {
                return change;
            }
            // This cannot fail, since the feed keeps the sender alive.
            let _ = self.drafts.changed().await;
        }
    }
}

impl Runtime {
    /// The changes to a task's drafts after `cursor`, wherever in a cluster the task runs.
    pub fn subscribe_to_drafts(&self, task: TaskId, cursor: TranscriptCursor) -> DraftFeed {
        self.drafts.subscribe(task, cursor)
    }
}
