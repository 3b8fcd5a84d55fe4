//! Cluster quotas: how the nodes of a cluster share one agent's limits.
//!
//! An agent's `max_concurrent` and `rate` hold for the whole cluster. Asking the database before
//! each send would be too slow, so each node holds a part of the limit, spends it locally, and
//! syncs with the database in the background. SQLite has no such protocol.
//!
//! This module has the two messages. `postgres/quota.rs` carries them, and `muster.allot` in
//! `postgres/nodes.sql` arbitrates. The node's half, which works out how much to ask for, is in the
//! engine's `runtime/cluster`.
//!
//! # One sync
//!
//! A node syncs about every 50 ms for each agent that it uses, and sooner if it needs more time.
//!
//! 1. The node works out its fair part of the permits, from its own demand and from what the last
//!    [`QuotaGrant`] said of the others'. If that is less than it has, it stops handing out the
//!    excess now.
//! 2. It sends a [`QuotaRequest`] through `PostgresStore::request_quota`.
//! 3. The database, under a lock for that agent, grants as many of the requested permits as no
//!    other node has. It also books the requested time, after all time that is booked already.
//! 4. The node uses the granted permits until its next sync, and sends at the agent's rate during
//!    the booked time. If the request fails, the node has no permits until one succeeds.
//!
//! For example, with a limit of 5, node A requests 4 and gets 4, and node B requests 4 and gets 1.
//! A now sees B's demand, and requests only 2, but still has 3 in use. So B's next request for 4
//! gets 2, and B gets a third permit only after A has reported that it is free.
//!
//! # What must hold
//!
//! - The permits of all live nodes never add up to more than the limit. That is because a node
//!   gives a permit up before it reports so, and uses one only after it has been granted.
//! - A permit in use counts against the limit, even if the node is granted fewer.
//! - The permits of a node that is gone stay taken for a while, because its calls may still run at
//!   the agent until new owners count them: 3 s after an eviction, and 1 s if the node left.
//! - Under one rate, booked times never overlap. Time that a node does not use is lost.
//! - An evicted node is granted nothing.

use std::time::Duration;

/// What a node asks of one agent's limits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct QuotaRequest {
    /// The agent's limit on permits for the whole cluster, or 0 if it has none.
    pub limit: u64,
    /// How many permits this node has in use now.
    pub in_use: u64,
    /// How many permits this node asks to have, including those in use.
    pub requested: u64,
    /// How many permits this node could use. The other nodes work out their fair parts from this.
    pub demand: u64,
    /// How much of the agent's time to book for sends. Zero books none.
    pub time_to_book: Duration,
    /// The time between two sends at the agent's rate.
    pub send_interval: Duration,
}

/// The database's answer to a [`QuotaRequest`].
#[derive(Clone, Copy, Default)]
pub struct QuotaGrant {
    /// How many permits this node may have in use until its next sync.
    pub permits: u64,
    /// How many permits the other nodes could use, in all.
    pub others_demand: u64,
    /// How much of that demand comes from nodes with a lower id. With it, all nodes can divide the
    /// limit in the same order.
    pub demand_ahead: u64,
    /// How long it is until the booked time begins.
    pub wait: Duration,
    /// A pseudo-random number that changes each second, and is the same for all nodes. It decides
    /// who gets the remainder when the limit does not divide evenly.
    pub tie_breaker: u64,
}
