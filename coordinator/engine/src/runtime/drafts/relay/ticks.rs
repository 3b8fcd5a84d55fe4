//! The loop that runs the [relay](super) against the database. On SQLite it has nothing to do.

use super::Relay;
use crate::runtime::Runtime;
use muster_ledger::{LedgerError, TaskLocation};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::{sleep, sleep_until, timeout};

/// A chunk waits for at most one tick at its owner, and one at the listening node.
const TICK_INTERVAL: Duration = Duration::from_millis(20);
/// For a node that only waits for its last batches to be read or to expire.
const CLEANUP_INTERVAL: Duration = Duration::from_millis(500);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// One silent connection must not stop the relay for good.
const TICK_TIMEOUT: Duration = Duration::from_secs(10);

impl Runtime {
    /// Relays until the runtime closes. While this process has no drafts in use and no batch in the
    /// table, it does not touch the database.
    pub(crate) async fn relay_drafts(self: Arc<Self>) {
        if self.ledger.cluster().is_some() {
            let closed = &self.shutdown.closed;
            closed.run_until_cancelled(self.keep_relaying()).await;
        }
    }

    async fn keep_relaying(&self) {
        let mut relay = Relay::new(self.drafts.clone());
        let mut was_failing = false;
        loop {
            if relay.backlogs.is_empty() {
                self.drafts.wait_until_in_use().await;
            } else {
                let _ = timeout(CLEANUP_INTERVAL, self.drafts.wait_until_in_use()).await;
            }
            let next_tick = tokio::time::Instant::now() + TICK_INTERVAL;
            let result = timeout(TICK_TIMEOUT, self.relay_once(&mut relay))
                .await
                .unwrap_or_else(|_| Err(LedgerError::Store("the database does not answer".into())));
            let Err(error) = result else {
                was_failing = false;
                sleep_until(next_tick).await;
                continue;
            };

            // The lease logs a lost database itself.
            if !was_failing && self.ledger.lease.check().is_ok() {
                tracing::warn!("drafts cannot pass between nodes for now: {error}");
            }
            was_failing = true;
            // This frees the drafts that nobody needs, however long the outage lasts.
            relay.begin_tick(|task| self.tasks.has_driver(task), Instant::now());
            relay.listener.start_afresh();
            sleep(RETRY_INTERVAL).await;
        }
    }

    async fn relay_once(&self, relay: &mut Relay) -> Result<(), LedgerError> {
        let Some(cluster) = self.ledger.cluster() else {
            return Ok(());
        };
        let incoming = cluster.read_relay().await?;
        let now = Instant::now();
        relay.begin_tick(|task| self.tasks.has_driver(task), now);
        let mut handled = Vec::new();
        for batch in incoming {
            relay.receive(batch.sender, &batch.body, now);
            handled.push(batch.id);
        }

        let tasks = relay.listener.tasks_to_locate(now);
        if !tasks.is_empty() {
            let here = TaskLocation::Node(self.ledger.lease.me());
            for (task, location) in cluster.locate_tasks(&tasks).await? {
                if location != here {
                    relay.set_location(task, location);
                }
            }
        }

        let batches = relay.take_batches(now);
        if !handled.is_empty() || !batches.is_empty() || !relay.backlogs.is_empty() {
            relay.backlogs = cluster.post_to_relay(&handled, &batches).await?;
        }
        Ok(())
    }
}
