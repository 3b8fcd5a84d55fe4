//! The two polls by which a node learns what other nodes have written.
//!
//! Nodes poll because `NOTIFY` makes all commits queue for one lock, and `LISTEN` does not pass
//! through a pooler. Each poll is one statement however many wait on it, so a further node costs
//! the database next to nothing.
//!
//! # Who calls what
//!
//! - [`poll_wakeups`] checks for every kind of [`Wakeup`](crate::Wakeup), and publishes the result.
//!   A background loop waits in [`PostgresStore::wait_for`] until a result has its own kind.
//! - [`poll_watched_chains`] reads the rows of all chains that someone on this node is following. A
//!   follower waits in [`PostgresStore::wait_for_change`] until its chain's head or owner differs.
//!
//! # What must hold
//!
//! - A poll that fails wakes all who wait on it. Each then runs its own query, and reports its own
//!   error.
//! - `wait_for` ignores the result that was published before it was called. So a loop whose
//!   condition stays true runs once for each poll, and does not spin.

use super::connection::params;
use super::read::{POSITION_COLUMNS, decode_position};
use super::{NodeContext, PostgresStore};
use crate::wakeup::CHAIN_POLL_INTERVAL;
use crate::{ChainPosition, LedgerResult, Wakeup};
use muster_base::Moment;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

const WAKEUP_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// One silent connection must not hold up all who wait.
const WAKEUP_POLL_TIMEOUT: Duration = Duration::from_secs(2);

/// The result of one poll for wake-ups.
#[derive(Clone, Copy)]
pub(super) struct WakeupPoll {
    has_inbox_entries: bool,
    registry_length: i64,
    has_orphans: bool,
    has_due_webhooks: bool,
    has_parked_due: bool,
}

impl WakeupPoll {
    /// Stands in for the result of a poll that failed.
    pub(super) const WAKE_ALL: Self = Self {
        has_inbox_entries: true,
        registry_length: 0,
        has_orphans: true,
        has_due_webhooks: true,
        has_parked_due: true,
    };

    pub(super) fn triggers(self, wakeup: Wakeup) -> bool {
        match wakeup {
            Wakeup::InboxOrRegistry { registry: known } => {
                self.has_inbox_entries || self.registry_length != i64::from(known)
            }
            Wakeup::Orphan => self.has_orphans,
            Wakeup::DueWebhook => self.has_due_webhooks,
            Wakeup::ParkedDue => self.has_parked_due,
        }
    }
}

/// Runs until it is dropped.
pub(super) async fn poll_wakeups(node: Arc<NodeContext>) {
    loop {
        sleep(WAKEUP_POLL_INTERVAL).await;
        let poll = poll_wakeups_once(&node).await;
        node.latest_poll
            .send_replace(poll.unwrap_or(WakeupPoll::WAKE_ALL));
    }
}

/// `None` if the poll fails or times out.
async fn poll_wakeups_once(node: &NodeContext) -> Option<WakeupPoll> {
    let me = node.lease.me();
    let now = Moment::from(jiff::Timestamp::now());
    // The SQL calls wake-ups `signs`, inbox entries `letters`, and due parked tasks `stirring`.
    let sql = "SELECT * FROM muster.signs($1, $2)";
    let answer = timeout(WAKEUP_POLL_TIMEOUT, node.query(sql, params![me.0, now.0])).await;
    let Ok(Ok(rows)) = answer else {
        return None;
    };
    let row = rows.first()?;
    Some(WakeupPoll {
        has_inbox_entries: row.get(0),
        registry_length: row.get(1),
        has_orphans: row.get(2),
        has_due_webhooks: row.get(3),
        has_parked_due: row.get(4),
    })
}

/// Someone who waits for a chain to change. Dropping this wakes them.
pub(super) struct ChainWatcher {
    last_seen: ChainPosition,
    wake_on_drop: oneshot::Sender<()>,
}

/// Runs until it is dropped.
pub(super) async fn poll_watched_chains(node: Arc<NodeContext>) {
    let mut watchers = Vec::new();
    loop {
        sleep(CHAIN_POLL_INTERVAL).await;
        watchers.append(&mut *node.new_watchers.lock().await);
        watchers.retain(|watcher| !watcher.wake_on_drop.is_closed());
        if watchers.is_empty() {
            continue;
        }

        let keys: Vec<_> = watchers
            .iter()
            .map(|watcher| watcher.last_seen.row.key)
            .collect();
        let sql = format!("SELECT {POSITION_COLUMNS} FROM muster.chains WHERE key = ANY ($1)");
        // After an error there are no rows, so every watcher is woken.
        let rows = node.query(&sql, params![keys]).await.unwrap_or_default();
        let current: HashMap<i64, ChainPosition> = rows
            .iter()
            .map(decode_position)
            .map(|position| (position.row.key, position))
            .collect();
        let is_unchanged = |seen: &ChainPosition| {
            let now = current.get(&seen.row.key);
            now.is_some_and(|now| now.head == seen.head && now.owner == seen.owner)
        };
        watchers.retain(|watcher| is_unchanged(&watcher.last_seen));
    }
}

impl PostgresStore {
    pub(crate) async fn wait_for(&self, wakeup: Wakeup) {
        let mut polls = self.node.latest_poll.subscribe();
        while polls.changed().await.is_ok() {
            if polls.borrow_and_update().triggers(wakeup) {
                return;
            }
        }
    }

    pub(crate) async fn wait_for_change(&self, last_seen: ChainPosition) -> LedgerResult<()> {
        let (wake_on_drop, woken) = oneshot::channel();
        let watcher = ChainWatcher {
            last_seen,
            wake_on_drop,
        };
        self.node.new_watchers.lock().await.push(watcher);
        let _ = woken.await;
        Ok(())
    }
}
