//! Empties the write-ahead log. That needs the write lock, so it never waits for a reader: it tries again later.

use super::{BUSY_TIMEOUT, Sqlite};
use crate::LedgerError;
use rusqlite::Connection;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// A log that has grown past this is cut back. It is twice the size at which a checkpoint begins.
pub(super) const LONGEST_LOG: i64 = 64 << 20;
/// Enough for the reads of a moment to end.
const READER_PATIENCE: Duration = Duration::from_millis(10);
const PAUSE: Duration = Duration::from_millis(250);
const CHECK: Duration = Duration::from_secs(1);

/// For the writer's connection, between two commits. False if a reader or another process was in the way.
pub(super) fn truncate(connection: &Connection) -> rusqlite::Result<bool> {
    connection.busy_timeout(READER_PATIENCE)?;
    let is_busy = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| {
        row.get::<_, bool>(0)
    });
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(!is_busy?)
}

impl Sqlite {
    pub(crate) async fn forget_old_pages(&self) -> Result<bool, LedgerError> {
        let began = Instant::now();
        while !self.truncate_log().await? {
            if began.elapsed() > BUSY_TIMEOUT {
                self.holds_erased_pages.store(true, Relaxed);
                return Ok(false);
            }
            sleep(PAUSE).await;
        }
        Ok(true)
    }

    pub(crate) async fn keep_log_short(&self) {
        let file = Self::file(&self.owner.directory).with_extension("db-wal");
        loop {
            sleep(CHECK).await;
            let is_long = std::fs::metadata(&file).is_ok_and(|log| log.len() > LONGEST_LOG as u64);
            let was_owed = self.holds_erased_pages.swap(false, Relaxed);
            // A store that fails is reported by those who write to it.
            if (is_long || was_owed) && !self.truncate_log().await.unwrap_or(false) {
                self.holds_erased_pages.fetch_or(was_owed, Relaxed);
            }
        }
    }
}
