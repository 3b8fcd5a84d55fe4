//! The inbox: how a command reaches a task from a process that does not own it.
//!
//! Only its owner may append to a task's chain, and processes have no addresses of one another. So
//! a cancel, a reply or a decision that arrives elsewhere travels through the `inbox` table. An
//! entry's body is opaque here; the engine stores a serialized command in it. The SQL calls an
//! entry a "letter".
//!
//! # Who calls what
//!
//! 1. Any process calls [`Ledger::post_to_inbox`](crate::Ledger::post_to_inbox).
//! 2. The task's owner finds the entry in one of three ways:
//!    - A live owner polls [`Ledger::inbox_of_owner`](crate::Ledger::inbox_of_owner), paced by
//!      [`Wakeup::InboxOrRegistry`](crate::Wakeup::InboxOrRegistry).
//!    - For parked tasks, servers poll the inbox of
//!      [`OwnerId::PARKED`](crate::OwnerId::PARKED), and claim the tasks that they find there.
//!    - A process that claims a task calls
//!      [`Ledger::inbox_of_chain`](crate::Ledger::inbox_of_chain) before it decides anything.
//! 3. The owner decides, and names the entry in [`Append::consumed`](crate::Append::consumed).
//!
//! # What must hold
//!
//! - Reading an entry does not remove it. It is deleted in the same transaction as the records that
//!   answer it, so a crash cannot lose a command.
//! - An owner may see an entry more than once, and PostgreSQL may store it twice after a lost
//!   connection. So every command must be safe to apply twice.
//! - A chain that has no owner has no entries, and only an erasure deletes an entry unanswered. An
//!   append that would release a chain with such an entry leaves the writer its owner, and a post
//!   to a released chain says that it was not stored. So a command that races with the settling of
//!   its task stays with either the owner or its sender.
//!
//! Each store's `inbox.rs` has the queries.

use crate::ChainPosition;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InboxEntryId(pub(crate) i64);

/// A command that waits for a task's owner.
pub struct InboxEntry {
    pub id: InboxEntryId,
    /// The task that the command is for.
    pub to: ChainPosition,
    pub body: String,
}
