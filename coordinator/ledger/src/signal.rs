//! Signals, the waits for them, and how the two are paired.
//!
//! A *signal* is word from outside, such as a payment. A task that waits for one has an open
//! *wait*. Either may come first, so both are rows. A signal suits a wait if they have the same
//! [`SignalAddress`]. The store pairs them by making an *offer*.
//!
//! ```text
//!            a wait is free            the task's append
//!   pending ───────────────▶ offered ───────────────────▶ used, or rejected
//!    │   ▲                      │
//!    │   └──────────────────────┘ the wait closes, or its task is damaged or erased
//!    ▼
//!   expired
//! ```
//!
//! # Who calls what
//!
//! 1. Any process calls [`Ledger::send_signal`](crate::Ledger::send_signal).
//! 2. A task's owner opens and ends waits with the [`WaitChange`]s of an append.
//! 3. Whichever of those completes a pair makes the offer, in its own transaction. It also posts
//!    [`OFFER_NOTICE`] to the task's inbox, which wakes the task.
//! 4. The owner reads [`Ledger::offers`](crate::Ledger::offers), decides, and answers each with
//!    [`WaitChange::Use`] or [`WaitChange::Reject`].
//! 5. A server calls [`Ledger::expire_signals`](crate::Ledger::expire_signals) and
//!    [`Ledger::repair_offers`](crate::Ledger::repair_offers) from time to time.
//!
//! # What must hold
//!
//! - After each transaction, no pending signal suits a free wait. So a signal that becomes pending
//!   need only look for one wait, and a wait that becomes free for one signal. Each takes the
//!   oldest.
//! - A signal is offered to one wait at a time, and a wait has one offer at a time.
//! - Only the task's fenced append uses a signal. That append fails unless the signal is still
//!   offered to that wait, so no signal is used twice.
//! - A wait that ends without answering its offer gives the signal back, so none is lost.
//! - A signal that is used or rejected no longer has its body.
//! - An append with no [`WaitChange`] runs none of this, unless it is an erasure.
//!
//! Each store's folder `signals` has the queries. PostgreSQL's also explains the locking.

use crate::ChainId;
use muster_base::{Caller, Digest, Moment};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The body of the inbox entry that tells a task to read its offers.
pub const OFFER_NOTICE: &str = r#"{"type":"signal_offered"}"#;

/// The most signals that one transaction expires, and the most that it deletes.
pub(crate) const SWEEP_ROWS: i64 = 1000;

/// What a signal and a wait must have in common.
#[derive(Clone)]
pub struct SignalAddress {
    /// `PLAN/NAME`.
    pub topic: String,
    /// Whose tasks it is for. A wait always has one. A signal with none suits the tasks that were
    /// started without a key or an issuer: the local operator's, and anonymous callers'.
    pub caller: Option<Caller>,
    pub key: String,
}

impl SignalAddress {
    /// What the indexes hold. It does not tell the local operator from an anonymous caller, so a
    /// query compares [`Self::stored_caller`] too.
    pub(crate) fn digest(&self) -> [u8; 16] {
        let caller = match &self.caller {
            None | Some(Caller::Operator | Caller::Anonymous | Caller::Muster) => "",
            Some(caller) => caller.as_str(),
        };
        let fields = [&self.topic, caller, &self.key];
        Digest::of_fields(&fields.map(str::as_bytes)).first_half()
    }

    /// The `caller` column, which is empty for none.
    pub(crate) fn stored_caller(&self) -> &str {
        self.caller.as_ref().map_or("", Caller::as_str)
    }
}

/// Reverses [`SignalAddress::stored_caller`].
pub(crate) fn caller_from_column(stored: Option<String>) -> Option<Caller> {
    stored.filter(|name| !name.is_empty()).map(Caller::from)
}

/// What an append does to one of its task's waits, which are numbered within the task.
#[derive(Clone)]
pub enum WaitChange {
    Open {
        wait: u32,
        address: SignalAddress,
    },
    /// The task has taken the signal that was offered. That ends the wait.
    Use {
        wait: u32,
        signal: Uuid,
    },
    /// The task has refused the signal that was offered. The wait stays open.
    Reject {
        wait: u32,
        signal: Uuid,
    },
    /// The wait has ended without a signal.
    Close {
        wait: u32,
    },
}

#[derive(Clone)]
pub struct NewSignal {
    /// Sending the same id again stores nothing, which makes a send safe to repeat.
    pub id: Uuid,
    pub address: SignalAddress,
    pub sender: Caller,
    /// The sender's own name for the signal. It is unique within a topic and a caller.
    pub idempotency_key: Option<String>,
    /// A digest of the key and the body. It distinguishes a repeat from a reused idempotency key.
    pub content: Digest,
    pub body: String,
    pub sent_at: Moment,
    /// From this time on it is offered to no wait.
    pub expires_at: Moment,
    /// Whether to store it even if no wait is free for it.
    pub may_be_early: bool,
}

/// An amount of signals that still have their bodies.
#[derive(Clone, Copy)]
pub struct SignalQuota {
    pub signals: u32,
    pub bytes: u32,
}

/// How much one topic may hold. A signal that has a free wait is taken regardless.
#[derive(Clone, Copy)]
pub struct SignalLimits {
    pub per_caller: SignalQuota,
    pub all_callers: SignalQuota,
}

pub enum SendOutcome {
    Stored(StoredSignal),
    /// An earlier signal has the same idempotency key and the same content.
    Repeated(StoredSignal),
    /// An earlier signal has the same idempotency key, and other content.
    Conflict,
    /// No wait is free for it, and it may not be early.
    NotAwaited,
    /// It would pass [`SignalLimits::per_caller`].
    CallerFull,
    /// It would pass [`SignalLimits::all_callers`].
    TopicFull,
}

/// Where a signal stands.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SignalState {
    /// No task waits for it yet.
    Pending,
    /// It is on its way to a task that waits for it.
    Offered,
    /// It has ended a task's wait.
    Used,
    /// It failed the `expect` or the `check` of the step that it was offered to.
    Rejected,
    /// No task waited for it in time.
    Expired,
}

impl SignalState {
    /// A word that no Muster writes is read as `Expired`, since no wait is offered such a signal.
    pub(crate) fn from_column(stored: &str) -> Self {
        stored.parse().unwrap_or(Self::Expired)
    }
}

/// A signal without its body.
#[derive(Clone, Debug)]
pub struct StoredSignal {
    /// It rises with each signal. See [`SignalFilter::before`].
    pub number: i64,
    pub id: Uuid,
    pub topic: String,
    pub caller: Option<Caller>,
    pub sender: Caller,
    pub idempotency_key: Option<String>,
    pub key: String,
    /// A signal whose time is over is `Expired` here, even before a sweep has found it.
    pub state: SignalState,
    pub sent_at: Moment,
    pub expires_at: Moment,
    /// The task that it is offered to, or that has used or rejected it.
    pub task: Option<ChainId>,
}

/// A signal that waits for a task's answer.
pub struct Offer {
    pub wait: u32,
    pub signal: Uuid,
    pub sender: Caller,
    pub body: String,
    pub sent_at: Moment,
}

#[derive(Clone, Default)]
pub struct SignalFilter {
    pub plan: Option<String>,
    pub name: Option<String>,
    pub key: Option<String>,
    pub caller: Option<String>,
    pub state: Option<SignalState>,
    /// Only signals with a lower [number](StoredSignal::number), for the next page.
    pub before: Option<i64>,
}

/// How many signals a sweep has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SweptSignals {
    pub expired: u64,
    pub deleted: u64,
}

/// The wall clock, by which signals expire.
pub(crate) fn now() -> Moment {
    jiff::Timestamp::now().into()
}
