//! Erases the content of settled tasks that are older than `--retention`.

use crate::service::Service;
use muster_ledger::LedgerError;
use std::sync::Arc;
use std::time::Duration;

const MAX_PAUSE_BETWEEN_SWEEPS: Duration = Duration::from_secs(60);

/// Runs until it is dropped.
pub(super) async fn retain_for(service: Arc<Service>, period: Duration) {
    // Whether SQLite's write-ahead log is known to hold no erased content. At the start it may:
    // the last server may have stopped between an erasure and the purge.
    let mut is_log_clean = false;
    loop {
        if service.runtime.ledger.lease.is_leader() {
            is_log_clean = match sweep(&service, period, is_log_clean).await {
                Ok(is_clean) => is_clean,
                Err(error) => {
                    tracing::warn!("old tasks could not be erased: {error}");
                    false
                }
            };
        }
        tokio::time::sleep(MAX_PAUSE_BETWEEN_SWEEPS.min(period)).await;
    }
}

/// Erases the old tasks, and purges the log if it needs that. Returns whether the log is clean.
async fn sweep(
    service: &Service,
    period: Duration,
    was_log_clean: bool,
) -> Result<bool, LedgerError> {
    let erased = service.erasure().erase_older_than(period).await?;
    if was_log_clean && erased == 0 {
        return Ok(true);
    }
    service.runtime.ledger.purge_old_pages().await
}
