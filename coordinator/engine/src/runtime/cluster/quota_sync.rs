//! Carries this node's [quota](super::quota) requests to the database, and the grants back.
//!
//! [`Runtime::keep_quotas_in_sync`] does this in one loop for all agents. Once the node
//! drains, [`Runtime::return_quotas_during`] takes over. On SQLite, neither has anything to do.

use crate::registry::Destination;
use crate::runtime::Runtime;
use futures::future::join_all;
use muster_ledger::QuotaRequest;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

/// The usual time between syncs, while the node uses any agent that has limits.
const SYNC_INTERVAL: Duration = Duration::from_millis(50);
/// The least time between syncs, when a limiter asks for an early one.
const MIN_SYNC_INTERVAL: Duration = Duration::from_millis(2);

impl Runtime {
    /// Syncs until the process begins to drain. While it has nothing to request, it does not touch
    /// the database, and sleeps until a limiter wakes it.
    pub(crate) async fn keep_quotas_in_sync(self: Arc<Self>) {
        while !self.is_draining() {
            let request_count = self.sync_quotas().await;
            sleep(MIN_SYNC_INTERVAL).await;
            let max_pause = if request_count > 0 {
                SYNC_INTERVAL
            } else {
                Duration::MAX
            };
            let pause = timeout(max_pause, self.limiters.quota_sync_wanted.notified());
            self.shutdown.draining.run_until_cancelled(pause).await;
        }
    }

    /// Runs `drain`. Meanwhile, and once afterwards, returns the permits that are no longer in use.
    pub(crate) async fn return_quotas_during(self: &Arc<Self>, drain: impl Future<Output = ()>) {
        let mut drain = std::pin::pin!(drain);
        while timeout(SYNC_INTERVAL, &mut drain).await.is_err() {
            self.sync_quotas().await;
        }
        self.sync_quotas().await;
    }

    /// Does one sync for all agents at once, and returns how many requests that took.
    async fn sync_quotas(self: &Arc<Self>) -> usize {
        let Some(cluster) = self.ledger.cluster() else {
            return 0;
        };
        let requests = self.begin_quota_syncs();
        let calls = requests.iter().map(|(destination, request)| async move {
            cluster.request_quota(&destination.key(), *request).await
        });
        let results = join_all(calls).await;
        for ((destination, request), result) in requests.iter().zip(&results) {
            let grant = result.as_ref().ok().copied();
            self.with_limiter(destination, |limiter, now| {
                limiter.finish_quota_sync(*request, grant, now);
            });
        }
        // A failure only slows the syncs down. Those who commit to the store will log it.
        if results.iter().any(Result::is_err) {
            sleep(SYNC_INTERVAL).await;
        }
        requests.len()
    }

    /// Gives each limiter its destination's present pace, and collects the requests of those that have
    /// one.
    fn begin_quota_syncs(&self) -> Vec<(Destination, QuotaRequest)> {
        let catalogue = self.registry.catalogue();
        let now = Instant::now();
        let is_draining = self.is_draining();
        let nodes = self.ledger.lease.serving_nodes();
        let mut requests = Vec::new();
        for (destination, limiter) in self.limiters.lock().iter_mut() {
            limiter.set_pace(&catalogue.pace_at(destination));
            let request = if is_draining {
                limiter.begin_quota_return(now)
            } else {
                limiter.begin_quota_sync(nodes, now)
            };
            if let Some(request) = request {
                requests.push((destination.clone(), request));
            }
        }
        requests
    }
}
