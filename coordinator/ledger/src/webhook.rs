//! The outbox. What a webhook is owed follows from its task's events, so the store keeps only how far it has got.
//!
//! Webhooks stand beside the chain and not in it, because they hold secrets, and can be deleted.

use crate::ChainId;
use muster_base::Moment;

#[derive(Clone)]
pub struct Webhook {
    pub id: String,
    /// What may be shown of it.
    pub shown: String,
    /// All that is needed to post to it. It is dropped once there is nothing left to send.
    pub secret: String,
    /// The id of the event that it starts with.
    pub first: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct WebhookKey(pub(super) i64);

pub struct DueWebhook {
    pub key: WebhookKey,
    /// Its task's.
    pub caller: String,
}

/// A webhook that may still be owed something.
pub struct Delivery {
    pub chain: ChainId,
    pub secret: String,
    pub first: u64,
    /// The id of the last event that it has taken.
    pub last: Option<u64>,
    /// How often the next has been tried.
    pub failures: u32,
}

pub enum Delivered {
    Event(u64),
    /// It will not take this event. Its failures stand, so each later one is tried once, until one is taken.
    Missed(u64),
    Failed {
        retry_at: Moment,
    },
    /// Everything that follows from so many records. It is due again when there are more.
    AllOf {
        records: u32,
    },
    /// There is more, and it is due again at this time.
    ForNow(Moment),
    /// It is owed nothing more, or has been given up.
    Finally,
}
