//! Shutting down without putting a send in doubt.

use super::{Runtime, locked};
use muster_base::counted;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// A shutdown waits this long for a store that takes no commit.
pub(super) const PATIENCE_WITH_THE_STORE: Duration = Duration::from_secs(30);
const FIRST_REPORT: Duration = Duration::from_secs(2);
const BETWEEN_REPORTS: Duration = Duration::from_secs(30);
const LEASE_POLL: Duration = Duration::from_secs(1);

impl Runtime {
    /// Stops making attempts, and waits for open sends to be answered or to reach their deadlines. It cancels nothing.
    pub async fn drain(self: &Arc<Self>, patience: Option<Duration>) {
        self.ledger.lease.set_serving(false);
        self.draining.cancel();
        self.drivers.close();
        self.helpers.close();
        let drain = async {
            tokio::select! {
                _ = timeout(patience.unwrap_or(Duration::MAX), self.drivers.wait()) => {}
                () = self.report_open_sends() => {}
                () = self.until_the_database_is_lost() => {}
            }
            self.closed.cancel();
            // A commit that waits for a lost database ends only when the node leaves.
            let _ = self.ledger.lease.unless_lost(self.drivers.wait()).await;
        };
        self.give_back_during(drain).await;
        self.ledger.leave().await;
        self.drivers.wait().await;
        self.helpers.wait().await;
        self.telemetry
            .tracer
            .iter()
            .for_each(|tracer| tokio::task::block_in_place(|| tracer.finish()));
    }

    /// Runs until it is dropped.
    async fn report_open_sends(&self) {
        sleep(FIRST_REPORT).await;
        loop {
            for (agent, gate) in locked(&self.gates)
                .iter()
                .filter(|(_, gate)| gate.load().sends > 0)
            {
                let sends = counted(gate.load().sends as usize, "open send");
                tracing::warn!(
                    "waiting for {sends} to `{agent}`; a second signal leaves now, and puts those in doubt"
                );
            }
            sleep(BETWEEN_REPORTS).await;
        }
    }

    /// Returns once the database has been lost for too long.
    async fn until_the_database_is_lost(&self) {
        let mut last_seen = Instant::now();
        while last_seen.elapsed() < PATIENCE_WITH_THE_STORE {
            sleep(LEASE_POLL).await;
            if self.ledger.lease.check().is_ok() {
                last_seen = Instant::now();
            }
        }
    }
}
