//! Keeps this node's [allowances](super::quota) in step with the other nodes'.

use crate::runtime::limits::limiter::AgentLimiter;
use crate::runtime::{Runtime, locked};
use futures::future::join_all;
use muster_base::AgentName;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

const SOONEST: Duration = Duration::from_millis(2);
const USUAL: Duration = Duration::from_millis(50);

impl Runtime {
    /// While `drain` lasts, and once after it, gives back the places that are no longer in use.
    pub(crate) async fn give_back_during(self: &Arc<Self>, drain: impl Future<Output = ()>) {
        let mut drain = std::pin::pin!(drain);
        while timeout(USUAL, &mut drain).await.is_err() {
            self.bid().await;
        }
        self.bid().await;
    }

    pub(crate) async fn bid_for_allowances(self: Arc<Self>) {
        while !self.is_draining() {
            let has_bid = self.bid().await;
            sleep(SOONEST).await;
            let pause = timeout(
                if has_bid { USUAL } else { Duration::MAX },
                self.wants_to_bid.notified(),
            );
            self.draining.run_until_cancelled(pause).await;
        }
    }

    /// Says whether there was anything to say.
    async fn bid(self: &Arc<Self>) -> bool {
        let Some(cluster) = self.ledger.cluster() else {
            return false;
        };
        let (catalogue, now) = (self.registry.catalogue(), Instant::now());
        let peers = (!self.is_draining()).then(|| self.ledger.lease.serving_nodes());
        let bid = |(agent, gate): (&AgentName, &mut AgentLimiter)| {
            gate.set_pace(
                &catalogue
                    .agents
                    .get(agent)
                    .map(|agent| agent.pace.clone())
                    .unwrap_or_default(),
            );
            Some((agent.clone(), gate.bid(peers, now)?))
        };
        let bids: Vec<_> = locked(&self.gates).iter_mut().filter_map(bid).collect();
        let answers = join_all(
            bids.iter()
                .map(|(agent, bid)| cluster.request_quota(agent.as_str(), *bid)),
        )
        .await;
        for ((agent, bid), answer) in bids.iter().zip(&answers) {
            self.at_gate(agent, |gate, now| {
                gate.settle(*bid, answer.as_ref().ok().copied(), now)
            });
        }
        // A store that fails is reported by those who write to it.
        if answers.iter().any(Result::is_err) {
            sleep(USUAL).await;
        }
        !bids.is_empty()
    }
}
