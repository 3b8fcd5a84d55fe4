//! Posts each task's updates to its callers' webhooks: in order, at least once, and across
//! restarts.
//!
//! No queue of messages is stored. The ledger keeps a row for each webhook, with its encrypted
//! address, the id of the last update that it was sent, and when it is next *due*. The updates are
//! made again from the task's events whenever they are needed; see `front::updates`.
//!
//! # Who calls what
//!
//! 1. When a caller registers a webhook, the A2A handler makes its row with [`webhook_row`], and
//!    has the service store that. A new webhook is due at once.
//! 2. `muster serve` runs [`deliver`]. That loop asks the ledger which webhooks are due, and spawns
//!    a [`WebhookDelivery`] for each.
//! 3. The delivery claims its webhook, reads a batch of updates, and posts them one at a time. It
//!    records each one in the ledger before it posts the next. A webhook's first update is a
//!    snapshot of the task.
//! 4. The delivery ends by recording when the webhook is due again:
//!
//! | What happened | The webhook is due |
//! |---|---|
//! | It has been sent all that there is so far | When the task gets another record |
//! | There is more, but the batch or the time is used up | At once, behind the others |
//! | A post failed | After a pause that doubles with each failure |
//! | It has been sent the task's end, or its caller's key is revoked | Never |
//!
//! # What must hold
//!
//! - A webhook has one delivery at a time. [`DeliveryScheduler`] sees to that within a process, and
//!   the claim does between nodes. That keeps its updates in order.
//! - An update is recorded only after it was posted. A crash between the two repeats it, under the
//!   same id.
//! - An update is skipped only after about a day of failures. Each later one then gets one try,
//!   until the receiver accepts one.
//! - The webhook and its caller's key are checked before each post. So once either is gone, at most
//!   the post that was under way still arrives.
//! - A slow receiver costs others little. No task's state is in memory during a post, and no caller
//!   can have all the deliveries.

mod address;
mod batch;
mod delivery;

pub(super) use address::webhook_row;

use crate::service::Outbox;
use a2a_server::Webhooks;
use delivery::WebhookDelivery;
use muster_base::Moment;
use muster_ledger::{DueWebhook, WebhookKey};
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

/// How many deliveries may run at once in this process.
const MAX_DELIVERIES: usize = 256;
/// How often to look for due webhooks while deliveries are running.
const BUSY_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How often to look while none is running. PostgreSQL sends a notification instead.
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How often to look past the webhooks of the callers that are at their limit.
const SECOND_QUERY_INTERVAL: Duration = Duration::from_millis(200);

/// Delivers to webhooks until it is dropped. The next server repeats any post that this cuts short.
pub async fn deliver(outbox: Outbox, sender: Webhooks) {
    let mut scheduler = DeliveryScheduler {
        outbox,
        sender,
        running: HashMap::new(),
    };
    let mut last_second_query = Instant::now();
    loop {
        scheduler.forget_finished();
        let callers_at_limit = scheduler.start_due(&[]).await;
        // Those callers' webhooks may fill the whole list, and hide everyone else's. A query that
        // leaves them out is slower, so it is made less often.
        if !callers_at_limit.is_empty() && last_second_query.elapsed() >= SECOND_QUERY_INTERVAL {
            scheduler.start_due(&callers_at_limit).await;
            last_second_query = Instant::now();
        }
        if scheduler.running.is_empty() {
            scheduler.outbox.wait_for_due(IDLE_POLL_INTERVAL).await;
        } else {
            sleep(BUSY_POLL_INTERVAL).await;
        }
    }
}

/// Starts deliveries, and shares [`MAX_DELIVERIES`] fairly between callers.
///
/// A caller may start another only while it has fewer running than there is capacity left. So one
/// caller alone gets half of the capacity, a second can get half of the rest, and so on.
struct DeliveryScheduler {
    outbox: Outbox,
    sender: Webhooks,
    running: HashMap<WebhookKey, RunningDelivery>,
}

struct RunningDelivery {
    /// The caller of the webhook's task.
    caller: String,
    handle: AbortOnDropHandle<()>,
}

impl DeliveryScheduler {
    fn forget_finished(&mut self) {
        self.running
            .retain(|_, delivery| !delivery.handle.is_finished());
    }

    /// Starts as many of the due deliveries as it may. Returns the callers that are then at their
    /// limit.
    async fn start_due(&mut self, except_callers: &[String]) -> Vec<String> {
        let due = self.outbox.due(now(), MAX_DELIVERIES, except_callers).await;
        // If the store is failing, those who write to it report that.
        let due = due.unwrap_or_default();

        let mut running_by_caller = self.count_by_caller();
        for DueWebhook { key, caller } in due {
            let count = running_by_caller.entry(caller.clone()).or_default();
            if *count < self.free_capacity() && !self.running.contains_key(&key) {
                *count += 1;
                self.start(key, caller);
            }
        }
        running_by_caller.retain(|_, count| *count >= self.free_capacity());
        running_by_caller.into_keys().collect()
    }

    fn start(&mut self, key: WebhookKey, caller: String) {
        let delivery = WebhookDelivery {
            outbox: self.outbox.clone(),
            sender: self.sender.clone(),
            key,
        };
        let handle = AbortOnDropHandle::new(tokio::spawn(delivery.run()));
        self.running.insert(key, RunningDelivery { caller, handle });
    }

    fn count_by_caller(&self) -> HashMap<String, usize> {
        let mut counts = HashMap::new();
        for delivery in self.running.values() {
            *counts.entry(delivery.caller.clone()).or_default() += 1;
        }
        counts
    }

    fn free_capacity(&self) -> usize {
        MAX_DELIVERIES - self.running.len()
    }
}

fn now() -> Moment {
    jiff::Timestamp::now().into()
}
