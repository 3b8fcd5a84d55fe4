//! Feeds each agent's [breaker](super::breaker). It passes on the outcomes of sends, and probes the
//! agent for as long as the breaker is not closed.
//!
//! Every change to a breaker goes through [`Runtime::update_breaker`]. That keeps one probe loop
//! running for each breaker that is not closed, without which the breaker might never close again.

use super::breaker::{Breaker, ChildKey};
use crate::connectors;
use crate::runtime::Runtime;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use muster_base::{AgentName, format_duration};
use muster_core::machine::{Observation, Obstacle};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::{sleep, sleep_until};

/// The time between probes starts at this, and doubles up to the maximum.
const FIRST_PROBE_INTERVAL: Duration = Duration::from_millis(250);
const MAX_PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// An agent that has answered no probe in this time counts as down, until it answers one.
const CHECK_TIMEOUT: Duration = Duration::from_secs(3);
const CHECK_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What must follow from a change to a breaker, once the limiters' lock has been released.
struct BreakerChange {
    went_down_or_came_back: bool,
    needs_probe_loop: bool,
}

impl Runtime {
    /// Changes an agent's breaker. If that starts or ends an outage, it is logged, and the tasks
    /// that wait are told.
    pub(crate) fn update_breaker(
        self: &Arc<Self>,
        agent: &AgentName,
        update: impl FnOnce(&mut Breaker, Instant),
    ) {
        let change = self.with_limiter(agent, |limiter, now| {
            let was_down_since = limiter.breaker().outage().map(|outage| outage.since);
            limiter.update_breaker(|breaker| update(breaker, now), now);
            let outage = limiter.breaker().outage();
            match (was_down_since, outage) {
                (None, Some(outage)) => {
                    tracing::warn!(%agent, cause = ?outage.cause, "it is down, so its work waits");
                }
                (Some(since), None) => {
                    tracing::info!(%agent, "it is back, after {}", format_duration(now - since));
                }
                _ => {}
            }
            let change = BreakerChange {
                went_down_or_came_back: was_down_since.is_some() != outage.is_some(),
                needs_probe_loop: !limiter.breaker().is_closed() && !limiter.has_probe_loop,
            };
            if change.needs_probe_loop {
                limiter.has_probe_loop = true;
            }
            change
        });
        if change.went_down_or_came_back {
            self.limiters.bump_outage_version();
        }
        if change.needs_probe_loop {
            self.spawn_probe_loop(agent.clone());
        }
    }

    /// Tells the agent's limiter what the `first` observation after a send shows about the agent.
    pub(crate) fn record_send_outcome(
        self: &Arc<Self>,
        agent: &AgentName,
        child: ChildKey,
        first: &Observation,
    ) {
        match first {
            Observation::NotStarted {
                detail,
                obstacle: Obstacle::Unreachable,
            }
            | Observation::Outage(detail) => {
                self.update_breaker(agent, |breaker, now| {
                    breaker.send_failed(child, detail, now)
                });
            }
            Observation::NotStarted {
                obstacle: Obstacle::Busy(retry_after),
                ..
            } => {
                self.with_limiter(agent, |limiter, now| limiter.slow_down(*retry_after, now));
                self.update_breaker(agent, |breaker, _| breaker.send_answered());
            }
            Observation::Acknowledged(_) | Observation::Finished(..) => {
                self.update_breaker(agent, |breaker, _| breaker.send_accepted());
            }
            Observation::BadRequestWithSchema(_) => {
                self.update_breaker(agent, |breaker, _| breaker.schema_refused());
            }
            _ => self.update_breaker(agent, |breaker, _| breaker.send_answered()),
        }
    }

    /// Has the agent probed because of `cause`, waits for the result, and says whether it is down.
    pub(crate) async fn check_whether_down(
        self: &Arc<Self>,
        agent: &AgentName,
        cause: &str,
    ) -> bool {
        self.update_breaker(agent, |breaker, now| breaker.start_check(cause, now));
        while self.limiters.is_checking(agent) {
            sleep(CHECK_POLL_INTERVAL).await;
        }
        self.limiters.outage_cause(agent).is_some()
    }

    fn spawn_probe_loop(self: &Arc<Self>, agent: AgentName) {
        let runtime = Arc::clone(self);
        self.shutdown.helpers.spawn(async move {
            let probing = runtime.probe_until_closed(&agent);
            runtime.shutdown.closed.run_until_cancelled(probing).await;
        });
    }

    /// Probes the agent until its breaker has closed. Probes may overlap, so one that hangs does
    /// not hold up the next.
    async fn probe_until_closed(self: &Arc<Self>, agent: &AgentName) {
        let started_at = Instant::now();
        let mut probes = FuturesUnordered::new();
        let mut next_probe_at = started_at;
        let mut interval = FIRST_PROBE_INTERVAL;
        loop {
            tokio::select! {
                Some(result) = probes.next() => {
                    self.update_breaker(agent, |breaker, now| breaker.probe_finished(result, now));
                }
                () = sleep_until(next_probe_at.into()) => {
                    let catalogue = self.registry.catalogue();
                    match catalogue.agents.get(agent) {
                        Some(registered) if !registered.disabled => {
                            let client = self.clients.client_for(agent, registered.pin_id, &registered.pin);
                            probes.push(async move { connectors::probe(&client).await });
                        }
                        // The agent has been removed or disabled, so it must not be contacted.
                        _ => self.update_breaker(agent, |breaker, _| breaker.close()),
                    }
                    next_probe_at = Instant::now() + interval;
                    interval = MAX_PROBE_INTERVAL.min(interval * 2);
                }
            }
            if started_at.elapsed() > CHECK_TIMEOUT && self.limiters.is_checking(agent) {
                self.update_breaker(agent, |breaker, now| {
                    breaker.probe_finished(Err("it does not answer".into()), now);
                });
            }
            // The test and the flag share one hold of the lock. So if the breaker trips again just
            // afterwards, `update_breaker` starts a new loop.
            let is_closed = self.with_limiter(agent, |limiter, _| {
                let is_closed = limiter.breaker().is_closed();
                limiter.has_probe_loop = !is_closed;
                is_closed
            });
            if is_closed {
                return;
            }
        }
    }
}
