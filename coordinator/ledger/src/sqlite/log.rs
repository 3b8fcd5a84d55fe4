//! Empties SQLite's write-ahead log: after an erasure, and when a long read has made it grow.
//!
//! The log can be emptied only while nobody reads from it, and doing so holds the write lock. So
//! waiting for a long read would block all commits; this gives up and tries again later.

use super::{BUSY_TIMEOUT, SqliteStore};
use crate::LedgerResult;
use rusqlite::Connection;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// A log that has grown past this is cut back. It is twice the size at which a checkpoint begins.
pub(super) const MAX_LOG_BYTES: i64 = 64 << 20;
/// Long enough for ordinary reads to end.
const READER_TIMEOUT: Duration = Duration::from_millis(10);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const SIZE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// The writer calls this between two commits. Returns false if a reader or another process was
/// using the log.
pub(super) fn truncate(connection: &Connection) -> rusqlite::Result<bool> {
    connection.busy_timeout(READER_TIMEOUT)?;
    let was_busy = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| {
        row.get::<_, bool>(0)
    });
    // The usual timeout is restored even if the checkpoint failed.
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(!was_busy?)
}

impl SqliteStore {
    /// Tries for a while to empty the log. If it cannot, it returns false, and leaves the job to
    /// [`Self::keep_log_short`].
    pub(crate) async fn purge_old_pages(&self) -> LedgerResult<bool> {
        let started = Instant::now();
        while !self.truncate_log().await? {
            if started.elapsed() > BUSY_TIMEOUT {
                self.log_has_erased_pages.store(true, Relaxed);
                return Ok(false);
            }
            sleep(RETRY_PAUSE).await;
        }
        Ok(true)
    }

    /// Runs until it is dropped.
    pub(crate) async fn keep_log_short(&self) {
        let log_file = Self::file(&self.owner.directory).with_extension("db-wal");
        loop {
            sleep(SIZE_CHECK_INTERVAL).await;
            let is_too_long =
                std::fs::metadata(&log_file).is_ok_and(|log| log.len() > MAX_LOG_BYTES as u64);
            let had_erased_pages = self.log_has_erased_pages.swap(false, Relaxed);
            if !is_too_long && !had_erased_pages {
                continue;
            }
            // An error is not logged here, because a failing store is reported by its writers.
            let is_truncated = self.truncate_log().await.unwrap_or(false);
            if had_erased_pages && !is_truncated {
                self.log_has_erased_pages.store(true, Relaxed);
            }
        }
    }
}
