//! What both stores' writers have in common: what they are given, and how they fill a commit.

use super::{Append, Head, OwnerId, Record};
use std::time::Duration;
use tokio::sync::mpsc;

pub(super) const QUEUE: usize = 4096;
const MAX_JOBS: usize = 512;
const MAX_BYTES: usize = 8 << 20;
const PAUSE_FOR_EACH_JOB: Duration = Duration::from_micros(400);
const LONGEST_PAUSE: Duration = Duration::from_millis(4);
/// A batch with so many tasks' records is no crowd, and is followed by no pause.
const FEW_JOBS: usize = 3;

/// An append whose drafts have been hashed into records, so that the one writer does nothing but write.
pub(super) struct Linked {
    pub append: Append,
    pub records: Vec<Record>,
    pub head: Head,
    pub by: OwnerId,
    /// Its one record says that the chain's payloads are gone, and they go with it.
    pub erases: bool,
}

impl Linked {
    pub(super) fn bytes(&self) -> usize {
        self.records.iter().map(Record::size).sum()
    }
}

/// `first` and whatever waits behind it, and whether that is as much as one commit takes.
pub(super) fn fill<Job>(first: Job, queue: &mut mpsc::Receiver<Job>, size: impl Fn(&Job) -> usize) -> (Vec<Job>, bool) {
    let (mut bytes, mut batch) = (size(&first), vec![first]);
    while batch.len() < MAX_JOBS && bytes < MAX_BYTES {
        let Ok(next) = queue.try_recv() else { return (batch, false) };
        bytes += size(&next);
        batch.push(next);
    }
    (batch, true)
}

/// Every commit has a fixed cost, so after a crowded one the next is given time to fill.
pub(super) fn pause_after(appends: usize, was_full: bool) -> Duration {
    let crowd = if was_full { 0 } else { appends.saturating_sub(FEW_JOBS) };
    LONGEST_PAUSE.min(PAUSE_FOR_EACH_JOB * crowd as u32)
}
