//! What both stores' writers have in common: what they are given, and how they fill a commit.

use crate::{Append, Head, OwnerId, Record};
use std::time::Duration;
use tokio::sync::mpsc;

pub(super) const QUEUE: usize = 4096;
const MAX_JOBS: usize = 512;
const MAX_BYTES: usize = 8 << 20;
const PAUSE_FOR_EACH_JOB: Duration = Duration::from_micros(2500);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);
/// One pause is at most one part in so many of the time that tasks have lately taken between their commits.
const PARTS: u32 = 8;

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
pub(super) fn fill<Job>(
    first: Job,
    queue: &mut mpsc::Receiver<Job>,
    size: impl Fn(&Job) -> usize,
) -> (Vec<Job>, bool) {
    let (mut bytes, mut batch) = (size(&first), vec![first]);
    while batch.len() < MAX_JOBS && bytes < MAX_BYTES {
        let Ok(next) = queue.try_recv() else {
            return (batch, false);
        };
        bytes += size(&next);
        batch.push(next);
    }
    (batch, true)
}

/// Every commit has a fixed cost, so after a shared one the next is given time to fill, as far as tasks will not feel it.
#[derive(Default)]
pub(super) struct Pacer {
    /// A running mean, over the latest appends.
    bearable: Duration,
}

impl Pacer {
    pub(super) fn pause_after<'a>(
        &mut self,
        batch: impl Iterator<Item = &'a Append>,
        was_full: bool,
    ) -> Duration {
        let mut appends = 0u32;
        for append in batch {
            appends += 1;
            if let Some(interval) = append.since_last {
                self.bearable = (self.bearable * 3 + LONGEST_PAUSE.min(interval / PARTS)) / 4;
            }
        }
        if was_full {
            Duration::ZERO
        } else {
            self.bearable
                .min(PAUSE_FOR_EACH_JOB * appends.saturating_sub(1))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::{append, new_task};

    /// In whole milliseconds, after many batches like this one.
    fn pause(appends: usize, interval_ms: u64, was_full: bool) -> u64 {
        let one = Append {
            since_last: Some(Duration::from_millis(interval_ms)),
            ..append(new_task(None), 1, 1)
        };
        let mut pacer = Pacer::default();
        let pauses =
            (0..50).map(|_| pacer.pause_after(std::iter::repeat_n(&one, appends), was_full));
        (pauses.max().unwrap().as_secs_f64() * 1000.0).round() as u64
    }

    #[test]
    fn only_tasks_that_share_commits_and_take_long_anyway_are_kept_waiting() {
        assert_eq!(
            [
                pause(1, 5000, false),
                pause(64, 1, false),
                pause(512, 5000, true)
            ],
            [0; 3]
        );
        assert_eq!(
            [
                pause(3, 5000, false),
                pause(64, 32, false),
                pause(64, 5000, false)
            ],
            [5, 4, 10]
        );
    }
}
