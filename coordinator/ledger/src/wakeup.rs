//! Wake-ups: how a process learns that it is worth looking in the store again.
//!
//! Processes share nothing but the store, so they find work by polling it. Each background loop of
//! the engine and the server has this shape:
//!
//! 1. Query the store for one kind of work, such as [`Ledger::orphans`](crate::Ledger::orphans).
//! 2. Do that work.
//! 3. Call [`Ledger::wait_for`](crate::Ledger::wait_for) with the matching [`Wakeup`], and repeat.
//!
//! SQLite is cheap to query, so there step 3 only sleeps. On PostgreSQL, one shared poll checks all
//! the conditions, and a loop sleeps until its own holds; see `postgres/wakeups.rs`.
//!
//! # What must hold
//!
//! - A wake-up is only a hint. It carries no data and may be spurious, so the loop's own query
//!   decides what there is to do.
//! - Wake-ups are level-triggered: a condition is reported again for as long as it holds. So a loop
//!   that was busy misses nothing.

use std::time::Duration;

/// How often the store is checked for changes to a task that another process owns.
pub(crate) const CHAIN_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A condition in the store that a background loop waits for.
#[derive(Clone, Copy)]
pub enum Wakeup {
    /// One of this process's tasks has an inbox entry, or the registry has changed.
    InboxOrRegistry {
        /// The length of the registry's chain, as far as this process has read it.
        registry: u32,
    },
    /// Some task waits for a new owner.
    Orphan,
    /// Some webhook is due for a delivery.
    DueWebhook,
    /// Some parked task has an inbox entry, or its wake time has come.
    ParkedDue,
}
