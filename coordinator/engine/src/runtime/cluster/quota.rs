//! Cluster quotas, the node's half: how much of an agent's limits to ask for, and how to use it.
//!
//! An agent's `max_concurrent` and `rate` hold for the whole cluster, but asking the database
//! before each send would be too slow. So each node has a [`NodeQuota`] for each agent, spends it
//! locally, and syncs it in the background. The ledger's `quota.rs` has the two messages, the
//! database's half, and an example. Like the limiter that holds it, this half reads no clock. Each
//! destination of an agent has a quota of its own.
//!
//! The two limits are shared in different ways:
//!
//! - **Permits** are held. At each sync the node requests its [fair share](fair_share), from its
//!   own demand and what the last grant said of the others'.
//! - **A rate** is booked. A node that has a send ready books a stretch of the agent's time, and
//!   sends at the full rate during that. At `50/s`, for example, it books 100 ms for five sends. If
//!   other nodes have booked the next 300 ms, those five go at 300, 320, 340, 360 and 380 ms.
//!
//! # Who calls what
//!
//! All calls come through the agent's limiter.
//!
//! 1. After each change, the limiter calls [`NodeQuota::record_demand`]. If
//!    [`NodeQuota::needs_early_sync`], it wakes the [sync loop](super::quota_sync).
//! 2. That loop calls [`NodeQuota::begin_sync`], and sends the request to the database.
//! 3. It passes the answer to [`NodeQuota::finish_sync`].
//! 4. The limiter gives out permits up to [`NodeQuota::permits`]. Under a rate, each one also takes
//!    [`NodeQuota::try_use_booked_send`].
//!
//! A draining node calls [`NodeQuota::begin_return`] in step 2 instead, and
//! [`NodeQuota::hand_over`] for each task that it leaves with work still running.
//!
//! # What must hold
//!
//! - Permits are given up here before the database hears of it, and are used only after it has
//!   granted them. So those of all nodes never add up to more than the limit.
//! - After a sync that fails, the node has no permits until one succeeds.
//! - A booked send goes about on time or not at all, since later times are other nodes'.

use crate::registry::Pace;
use muster_ledger::{QuotaGrant, QuotaRequest};
use std::time::{Duration, Instant};

/// A node keeps spare permits for this long after it has last had work for the agent.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
/// At a high rate, up to this much time is booked at once. At a low rate, it is one send's.
const MAX_BOOKING: Duration = Duration::from_millis(100);
/// A booking lasts this long past its last send's time, or a tenth of the rate's interval if that
/// is longer. Sends that have not gone by then are lost.
const MIN_BOOKING_GRACE: Duration = Duration::from_millis(50);
/// The permits of a task that is handed over stay in use for this long, so that its next owner has
/// time to count them.
const HANDOVER_TIME: Duration = Duration::from_secs(1);

/// This node's part of one agent's limits.
#[derive(Default)]
pub(crate) struct NodeQuota {
    /// How many permits the node may have in use.
    permits: u64,
    booking: Option<BookedSends>,
    /// The most permits that the node could have used at once since the last sync.
    peak_demand: u64,
    /// When a sync last found any demand for permits. `None` once the node is idle.
    last_busy_at: Option<Instant>,
    last_grant: QuotaGrant,
    /// Whether the database may have permits recorded for this node. While it may, the node must
    /// keep syncing, if only to give them back.
    is_registered: bool,
    handovers: Vec<Handover>,
}

/// What is left of a stretch of the agent's time that this node has booked.
struct BookedSends {
    next_at: Instant,
    remaining: u32,
    expires_at: Instant,
}

/// The permits of a task that this node has left to another.
struct Handover {
    permits: u64,
    expires_at: Instant,
}

/// The limiter's current load, from which this node asks for its share of the quota.
#[derive(Clone, Copy)]
pub(crate) struct LocalDemand {
    /// Permits in use.
    pub in_use: u64,
    /// Children that wait for a permit.
    pub queued_children: u64,
    /// A task waits, and nothing but the rate holds it back.
    pub waits_only_for_rate: bool,
}

impl LocalDemand {
    /// How many permits the node could use now.
    fn total(self) -> u64 {
        self.in_use + self.queued_children
    }
}

/// How many of an agent's `limit` permits to request, as one of `nodes`, for this `demand`.
///
/// If there are enough for all, each node gets its demand and an equal part of the spare ones, so
/// that it can start new work without a sync. If not, each gets a part in proportion to its demand.
fn fair_share(limit: u64, demand: u64, nodes: u64, last_grant: QuotaGrant) -> u64 {
    let total_demand = demand + last_grant.others_demand;
    if total_demand <= limit {
        let spare = limit - total_demand;
        return demand + spare / nodes;
    }
    // Lay the nodes' demands end to end, in the order of their ids, and scale that line down to the
    // limit. A node's share is the distance between its two ends, each rounded down, so the shares
    // add up to the limit exactly. The offset changes each second, and moves the rounding about.
    // So even with one permit and three nodes, each gets it some of the time.
    let offset = last_grant.tie_breaker % total_demand;
    let scale = |point: u64| {
        let scaled = u128::from(point + offset) * u128::from(limit) / u128::from(total_demand);
        scaled as u64
    };
    let start = last_grant.demand_ahead;
    scale(start + demand) - scale(start)
}

/// How many sends fit into `time`, and at least one.
fn sends_in(time: Duration, interval: Duration) -> u32 {
    let sends = time.as_nanos().checked_div(interval.as_nanos());
    sends.unwrap_or(1).max(1) as u32
}

/// Spending the quota.
impl NodeQuota {
    pub(crate) fn permits(&self) -> u64 {
        self.permits
    }

    /// When the next booked send may go. `None` if the booking is used up or has expired.
    pub(crate) fn next_booked_send(&self, now: Instant) -> Option<Instant> {
        let booking = self.booking.as_ref()?;
        let is_usable = booking.remaining > 0 && now <= booking.expires_at;
        is_usable.then_some(booking.next_at)
    }

    /// Uses a booked send if one is due, and returns whether it did. `next_due` is given the time
    /// at which that send was due, and returns the time for the one after it.
    pub(crate) fn try_use_booked_send(
        &mut self,
        now: Instant,
        next_due: impl FnOnce(Instant) -> Instant,
    ) -> bool {
        let is_due = self.next_booked_send(now).is_some_and(|time| time <= now);
        if is_due && let Some(booking) = &mut self.booking {
            booking.next_at = next_due(booking.next_at);
            booking.remaining -= 1;
        }
        is_due
    }

    pub(crate) fn drop_booking(&mut self) {
        self.booking = None;
    }
}

/// Syncing the quota.
impl NodeQuota {
    /// Remembers the peak, so that work which comes and goes between two syncs still counts.
    pub(crate) fn record_demand(&mut self, demand: LocalDemand) {
        self.peak_demand = self.peak_demand.max(demand.total());
    }

    /// Whether work is waiting for a sync: the node needs its first permits, or more booked time.
    pub(crate) fn needs_early_sync(&self, pace: &Pace, demand: LocalDemand, now: Instant) -> bool {
        let needs_first_permits =
            pace.max_concurrent.is_some() && self.peak_demand > 0 && !self.is_registered;
        needs_first_permits || self.time_to_book(pace, demand, now).is_some()
    }

    /// Works out the next request, and at once gives up any permits beyond it. `None` if the node
    /// has nothing to request and nothing to give back.
    pub(crate) fn begin_sync(
        &mut self,
        pace: &Pace,
        demand: LocalDemand,
        nodes: u64,
        now: Instant,
    ) -> Option<QuotaRequest> {
        let limit = pace.max_concurrent.map_or(0, |limit| limit.get().into());
        let peak_demand = std::mem::take(&mut self.peak_demand).max(demand.total());
        let rate = pace.rate.as_ref();
        // As it stands, this request gives all permits back.
        let mut request = QuotaRequest {
            limit,
            in_use: 0,
            requested: 0,
            demand: peak_demand.min(limit),
            time_to_book: self.time_to_book(pace, demand, now).unwrap_or_default(),
            send_interval: rate.map(|rate| rate.interval).unwrap_or_default(),
        };

        let was_registered = self.is_registered;
        self.update_registration(request.demand, now);
        if self.is_registered {
            let share = fair_share(limit, request.demand, nodes, self.last_grant);
            let kept = self.permits_to_keep_for_booking(demand, request.time_to_book, now);
            request.in_use = demand.in_use;
            request.requested = share.max(kept);
        }
        self.permits = self.permits.min(request.requested);

        let is_needed = was_registered || self.is_registered || !request.time_to_book.is_zero();
        is_needed.then_some(request)
    }

    /// A node stays registered while it has demand for permits, and for [`IDLE_TIMEOUT`] after.
    fn update_registration(&mut self, permit_demand: u64, now: Instant) {
        let has_gone_idle = self
            .last_busy_at
            .is_some_and(|busy_at| now >= busy_at + IDLE_TIMEOUT);
        if permit_demand > 0 {
            self.last_busy_at = Some(now);
        } else if has_gone_idle {
            self.last_busy_at = None;
        }
        self.is_registered = self.last_busy_at.is_some();
    }

    /// A booked send would be lost if its permit went to another node before its time came. So a
    /// node that waits for one keeps a permit free for it, whatever its fair share is.
    fn permits_to_keep_for_booking(
        &self,
        demand: LocalDemand,
        time_to_book: Duration,
        now: Instant,
    ) -> u64 {
        let has_booking = !time_to_book.is_zero() || self.next_booked_send(now).is_some();
        if demand.queued_children > 0 && has_booking {
            self.permits.min(demand.in_use + 1)
        } else {
            0
        }
    }

    /// How much of the agent's time to book. Unused time is lost to all nodes, so this is `None`
    /// unless a send is ready and the last booking is over, and it covers only what is queued.
    fn time_to_book(&self, pace: &Pace, demand: LocalDemand, now: Instant) -> Option<Duration> {
        let interval = pace.rate.as_ref()?.interval;
        let has_send_ready = demand.queued_children > 0 && demand.waits_only_for_rate;
        if !has_send_ready || self.next_booked_send(now).is_some() {
            return None;
        }
        let sends = u64::from(sends_in(MAX_BOOKING, interval)).min(demand.queued_children);
        Some(interval * sends as u32)
    }

    /// Takes in the answer to `request`. `grant` is `None` if the request failed.
    pub(crate) fn finish_sync(
        &mut self,
        pace: &Pace,
        request: QuotaRequest,
        grant: Option<QuotaGrant>,
        now: Instant,
    ) {
        self.last_grant = grant.unwrap_or_default();
        self.permits = self.last_grant.permits;
        let Some(grant) = grant else {
            // Whether the request reached the database is unknown, so it may still have permits
            // recorded for this node.
            self.is_registered = true;
            return;
        };

        let interval = request.send_interval;
        let rate = pace.rate.as_ref();
        let is_rate_unchanged = rate.is_some_and(|rate| rate.interval == interval);
        if is_rate_unchanged && !request.time_to_book.is_zero() {
            let sends = sends_in(request.time_to_book, interval);
            let first_send_at = now + grant.wait;
            let last_send_at = first_send_at + interval * (sends - 1);
            self.booking = Some(BookedSends {
                next_at: first_send_at,
                remaining: sends,
                expires_at: last_send_at + MIN_BOOKING_GRACE.max(interval / 10),
            });
        }
    }
}

/// Leaving the cluster.
impl NodeQuota {
    /// A task that holds `permits` is being left to another node.
    pub(crate) fn hand_over(&mut self, permits: u64, now: Instant) {
        self.handovers.push(Handover {
            permits,
            expires_at: now + HANDOVER_TIME,
        });
    }

    /// The request of a node that is draining. It asks for nothing, and reports what is still in
    /// use. `None` if the node has nothing to give back.
    pub(crate) fn begin_return(
        &mut self,
        demand: LocalDemand,
        now: Instant,
    ) -> Option<QuotaRequest> {
        self.handovers.retain(|handover| now < handover.expires_at);
        let handed_over: u64 = self.handovers.iter().map(|handover| handover.permits).sum();
        self.is_registered.then_some(QuotaRequest {
            in_use: demand.in_use + handed_over,
            ..QuotaRequest::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ready_to_send(queued_children: u64) -> LocalDemand {
        LocalDemand {
            in_use: 0,
            queued_children,
            waits_only_for_rate: true,
        }
    }

    /// What each of three nodes with these demands works out as its share.
    fn shares(limit: u64, demands: [u64; 3], tie_breaker: u64) -> [u64; 3] {
        let total_demand: u64 = demands.iter().sum();
        [0, 1, 2].map(|node| {
            let grant = QuotaGrant {
                others_demand: total_demand - demands[node],
                demand_ahead: demands[..node].iter().sum(),
                tie_breaker,
                ..QuotaGrant::default()
            };
            fair_share(limit, demands[node], 3, grant)
        })
    }

    #[test]
    fn the_shares_add_up_to_the_limit_and_nobody_starves() {
        for (limit, demands) in [
            (1, [1, 1, 1]),
            (2, [2, 1, 2]),
            (10, [10, 1, 7]),
            (7, [0, 7, 7]),
        ] {
            let total_demand: u64 = demands.iter().sum();
            let mut sums_by_node = [0; 3];
            for tie_breaker in 0..total_demand {
                let shares = shares(limit, demands, tie_breaker);
                assert_eq!(shares.iter().sum::<u64>(), limit);
                for (sum, share) in sums_by_node.iter_mut().zip(shares) {
                    *sum += share;
                }
            }
            assert_eq!(sums_by_node, demands.map(|demand| limit * demand));
        }
    }

    #[test]
    fn spare_permits_are_shared_equally() {
        let grant = QuotaGrant {
            others_demand: 6,
            ..QuotaGrant::default()
        };
        assert_eq!(fair_share(100, 4, 3, grant), 34);
    }

    #[test]
    fn a_permit_is_kept_for_a_booked_send_and_for_a_task_that_has_just_been_handed_over() {
        let pace = Pace {
            rate: "1/s".parse().ok(),
            max_concurrent: 1.try_into().ok(),
        };
        let now = Instant::now();
        let mut quota = NodeQuota::default();
        let demand = ready_to_send(5);
        let first = quota.begin_sync(&pace, demand, 3, now).unwrap();
        // By this grant, the one permit is another node's fair share.
        let grant = QuotaGrant {
            permits: 1,
            others_demand: 2,
            wait: Duration::from_secs(2),
            ..QuotaGrant::default()
        };
        quota.finish_sync(&pace, first, Some(grant), now);
        let with_booking = quota.begin_sync(&pace, demand, 3, now).unwrap();
        assert_eq!(with_booking.requested, 1);

        quota.drop_booking();
        let not_ready = LocalDemand {
            waits_only_for_rate: false,
            ..demand
        };
        let without_booking = quota.begin_sync(&pace, not_ready, 3, now).unwrap();
        assert_eq!(without_booking.requested, 0);

        quota.hand_over(1, now);
        let mut in_use_at = |time| quota.begin_return(demand, time).unwrap().in_use;
        assert_eq!(in_use_at(now), 1);
        assert_eq!(in_use_at(now + HANDOVER_TIME), 0);
    }

    #[test]
    fn a_booked_send_goes_on_time_or_not_at_all() {
        let pace = Pace {
            rate: "50/s".parse().ok(),
            max_concurrent: None,
        };
        let start = Instant::now();
        let at = |ms| start + Duration::from_millis(ms);
        let mut quota = NodeQuota::default();
        let request = quota.begin_sync(&pace, ready_to_send(9), 2, at(0)).unwrap();
        assert_eq!(request.time_to_book, MAX_BOOKING);

        let grant = QuotaGrant {
            wait: Duration::from_millis(300),
            ..QuotaGrant::default()
        };
        quota.finish_sync(&pace, request, Some(grant), at(0));
        let next_due = |due| due + Duration::from_millis(20);
        let sent =
            [299, 300, 319, 320, 430, 431].map(|ms| quota.try_use_booked_send(at(ms), next_due));
        assert_eq!(sent, [false, true, false, true, true, false]);
    }
}
