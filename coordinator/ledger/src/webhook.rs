//! The outbox: each task's webhooks, and how far delivery to each has got.
//!
//! No notification is stored. The server derives them from the task's events, so the store keeps
//! only the id of the last one delivered, and when the webhook is next due. Webhooks are kept
//! beside the chain and not in it, because they hold secrets and can be deleted.
//!
//! # Who calls what
//!
//! 1. A webhook is added with its task, or by [`Ledger::put_webhook`](crate::Ledger::put_webhook).
//!    It is due at once.
//! 2. The server finds it with [`Ledger::due_webhooks`](crate::Ledger::due_webhooks), and takes it
//!    with [`Ledger::claim_delivery`](crate::Ledger::claim_delivery).
//! 3. The server posts events, and stores each [`DeliveryOutcome`] with
//!    [`Ledger::record_delivery`](crate::Ledger::record_delivery).
//! 4. A webhook that has caught up is *idle*: it has no due time. The next append to its chain
//!    makes it due again, in the same transaction, so it misses no record.

use crate::ChainId;
use muster_base::Moment;

#[derive(Clone)]
pub struct Webhook {
    /// It is unique within its task.
    pub id: String,
    /// The webhook's configuration without its secrets, which may be shown to callers.
    pub public_view: String,
    /// All that is needed to post to the webhook. It is deleted once nothing is left to send.
    pub secret: String,
    /// The id of the event at which delivery starts.
    pub first_event: u64,
}

/// The primary key of a webhook's row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct WebhookKey(pub(crate) i64);

pub struct DueWebhook {
    pub key: WebhookKey,
    /// The caller of the webhook's task.
    pub caller: String,
}

/// A due webhook, and how far delivery to it has got.
pub struct WebhookProgress {
    pub chain: ChainId,
    pub secret: String,
    /// The id of the event at which delivery starts.
    pub first_event: u64,
    /// The id of the last event that was delivered or missed, if there has been one.
    pub last_event: Option<u64>,
    /// How many tries have failed since the last success.
    pub failures: u32,
}

/// The result of a try at delivering to a webhook.
pub enum DeliveryOutcome {
    /// The webhook accepted the event with this id.
    Accepted(u64),
    /// The event with this id is skipped after too many failures. The count of failures is kept, so
    /// each later event gets one try, until the webhook accepts one.
    Missed(u64),
    /// The next event was not accepted, and is to be tried again.
    Failed { retry_at: Moment },
    /// All events from the chain's first `records` records have been delivered. The webhook is idle
    /// until the chain has more.
    CaughtUp { records: u32 },
    /// There is more to deliver, and the webhook is due again at this time.
    ContinueAt(Moment),
    /// There will never be more to deliver, or the webhook has been abandoned.
    Finished,
}
