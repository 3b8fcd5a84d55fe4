//! Group commit: the part that both stores share.
//!
//! Every commit has a fixed cost, mostly the wait for the disk. So each process has one writer,
//! which puts the appends of many tasks into one transaction.
//!
//! # Who calls what
//!
//! 1. The task that appends hashes its own records, in [`HashedAppend::new`]. That keeps the work
//!    off the writer, which all tasks share.
//! 2. It puts the append on the writer's queue, and waits for a reply.
//! 3. The writer takes the first job, and with [`fill`] all that is waiting behind it. It never
//!    waits for a batch to fill.
//! 4. The writer commits the batch, and replies to each job. See `sqlite/write.rs` and
//!    `postgres/write.rs`.
//! 5. The writer pauses for as long as the [`CommitPacer`] says, so that the next batch is fuller.
//!
//! # What must hold
//!
//! - No append is reported as written before its commit is on disk.
//! - One job's refusal or error does not fail the others. If a batch fails because of what is in
//!   it, the writer tries each job alone.
//! - The queue and each batch are bounded. When the queue is full, appending waits.
//! - A task that runs alone never waits for a pause.

use crate::{Append, AppendTarget, ChainId, Head, OwnerId, Record};
use std::time::Duration;
use tokio::sync::mpsc;

/// How many jobs may wait for a store's writer, or for SQLite's readers.
pub(crate) const QUEUE_CAPACITY: usize = 4096;
const MAX_BATCH_JOBS: usize = 512;
/// A batch ends with the job that brings it to this size.
const MAX_BATCH_BYTES: usize = 8 << 20;

/// How much pause each append after a batch's first one earns.
const PAUSE_PER_APPEND: Duration = Duration::from_micros(2500);
const MAX_PAUSE: Duration = Duration::from_millis(10);
/// A task is taken not to notice a pause of the time between its commits, divided by this.
const INTERVAL_DIVISOR: u32 = 8;
/// Each new sample makes up one part in this many of the pacer's moving average.
const SMOOTHING: u32 = 4;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AppendKind {
    Ordinary,
    /// The append's one record says that the chain's payloads are gone. The store removes them in
    /// the same transaction.
    Erasure,
}

/// An append whose records have been numbered and hashed, ready for the writer.
pub(crate) struct HashedAppend {
    /// Its own `records` are empty: they have moved to the field below.
    pub append: Append,
    pub chain: ChainId,
    pub records: Vec<Record>,
    /// The chain's head after these records.
    pub head: Head,
    pub writer: OwnerId,
    pub kind: AppendKind,
}

/// What an append stores in its chain's row, besides the head and the epoch. `None` is SQL's null.
pub(crate) struct ChainColumns<'a> {
    pub owner: Option<i64>,
    pub wake: Option<i64>,
    pub state: Option<&'static str>,
    pub updated: Option<i64>,
    /// Null stands for 0, which keeps a task that needs nothing out of the index of needs.
    pub needs: Option<u8>,
    pub spent: Option<&'a str>,
}

impl HashedAppend {
    pub(crate) fn new(mut append: Append, writer: OwnerId, kind: AppendKind) -> Self {
        let (chain, mut head) = match &append.target {
            AppendTarget::New { chain, .. } => (*chain, Head::default()),
            AppendTarget::After(position) => (position.chain, position.head),
        };
        let mut records = Vec::with_capacity(append.records.len());
        for new in append.records.drain(..) {
            records.push(head.push(chain, new));
        }
        Self {
            append,
            chain,
            records,
            head,
            writer,
            kind,
        }
    }

    pub(crate) fn size_in_bytes(&self) -> usize {
        self.records.iter().map(Record::size).sum()
    }

    pub(crate) fn columns(&self) -> ChainColumns<'_> {
        let ownership = self.append.ownership;
        let status = self.append.status.as_ref();
        ChainColumns {
            owner: ownership.owner(self.writer).map(|owner| owner.0),
            wake: ownership.wake_time().map(|time| time.0),
            state: status.map(|status| status.state),
            updated: status.map(|status| status.updated.0),
            needs: status.map(|status| status.needs).filter(|bits| *bits != 0),
            spent: status.and_then(|status| status.spent.as_deref()),
        }
    }
}

/// The jobs of one commit.
pub(crate) struct CommitBatch<J> {
    pub jobs: Vec<J>,
    pub end: BatchEnd,
}

/// Why a batch took no more jobs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BatchEnd {
    QueueEmpty,
    Full,
}

/// Makes a batch of `first` and whatever is already waiting behind it.
pub(crate) fn fill<J>(
    first: J,
    queue: &mut mpsc::Receiver<J>,
    size_in_bytes: impl Fn(&J) -> usize,
) -> CommitBatch<J> {
    let mut bytes = size_in_bytes(&first);
    let mut jobs = vec![first];
    let end = loop {
        if jobs.len() >= MAX_BATCH_JOBS || bytes >= MAX_BATCH_BYTES {
            break BatchEnd::Full;
        }
        let Ok(next) = queue.try_recv() else {
            break BatchEnd::QueueEmpty;
        };
        bytes += size_in_bytes(&next);
        jobs.push(next);
    };
    CommitBatch { jobs, end }
}

/// Decides how long the writer pauses after a commit, so that the next one is shared by more tasks.
///
/// It pauses only if the last commit was shared, and only for as long as tasks will not notice. For
/// example, 64 tasks that each commit every 32 ms get a pause of 4 ms.
#[derive(Default)]
pub(crate) struct CommitPacer {
    /// A moving average of the pause that the latest appends' tasks would not notice.
    tolerable_pause: Duration,
}

impl CommitPacer {
    /// Adds a batch's appends to the average, and returns the pause that should follow its commit.
    pub(crate) fn record_batch<'a>(
        &mut self,
        appends: impl Iterator<Item = &'a Append>,
        end: BatchEnd,
    ) -> Duration {
        let mut count = 0u32;
        for append in appends {
            count += 1;
            if let Some(interval) = append.since_last_commit {
                let sample = MAX_PAUSE.min(interval / INTERVAL_DIVISOR);
                self.tolerable_pause =
                    (self.tolerable_pause * (SMOOTHING - 1) + sample) / SMOOTHING;
            }
        }
        match end {
            // More jobs are probably waiting already.
            BatchEnd::Full => Duration::ZERO,
            BatchEnd::QueueEmpty => {
                let earned = PAUSE_PER_APPEND * count.saturating_sub(1);
                earned.min(self.tolerable_pause)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::{new_task, one_record};

    /// The pause that the pacer reaches after many such batches, in whole milliseconds.
    fn pause_ms(appends: usize, interval_ms: u64, end: BatchEnd) -> u64 {
        let append = Append {
            since_last_commit: Some(Duration::from_millis(interval_ms)),
            ..one_record(new_task(None))
        };
        let mut pacer = CommitPacer::default();
        let mut longest = Duration::ZERO;
        for _ in 0..50 {
            let pause = pacer.record_batch(std::iter::repeat_n(&append, appends), end);
            longest = longest.max(pause);
        }
        (longest.as_secs_f64() * 1000.0).round() as u64
    }

    #[test]
    fn only_tasks_that_share_commits_and_take_long_anyway_are_kept_waiting() {
        // No pause for a lone task, for fast tasks, or after a full batch.
        assert_eq!(pause_ms(1, 5000, BatchEnd::QueueEmpty), 0);
        assert_eq!(pause_ms(64, 1, BatchEnd::QueueEmpty), 0);
        assert_eq!(pause_ms(512, 5000, BatchEnd::Full), 0);

        // The pause is bounded by the batch's size, by the tasks' interval, and by the maximum.
        assert_eq!(pause_ms(3, 5000, BatchEnd::QueueEmpty), 5);
        assert_eq!(pause_ms(64, 32, BatchEnd::QueueEmpty), 4);
        assert_eq!(pause_ms(64, 5000, BatchEnd::QueueEmpty), 10);
    }
}
