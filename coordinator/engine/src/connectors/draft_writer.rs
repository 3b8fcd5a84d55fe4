//! How a connector passes on what its agent has said so far.

use crate::runtime::SharedDrafts;
use muster_core::drafts::{DraftKey, DraftReader};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Writes the draft of one attempt whose step streams.
pub struct DraftWriter {
    key: DraftKey,
    reader: Mutex<DraftReader>,
    drafts: Arc<SharedDrafts>,
}

impl DraftWriter {
    pub(crate) fn new(key: DraftKey, reader: DraftReader, drafts: Arc<SharedDrafts>) -> Self {
        Self {
            key,
            reader: Mutex::new(reader),
            drafts,
        }
    }

    /// `read` shows the reader something that has arrived. Whatever that adds to the draft goes to
    /// the task's subscribers.
    pub(super) fn write(&self, read: impl FnOnce(&mut DraftReader)) {
        let mut reader = self.reader();
        read(&mut reader);
        for edit in reader.take_edits() {
            self.drafts.update(|drafts| drafts.edit(self.key, edit));
        }
    }

    pub(super) fn needs_history(&self) -> bool {
        self.reader().needs_history()
    }

    fn reader(&self) -> MutexGuard<'_, DraftReader> {
        self.reader.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
